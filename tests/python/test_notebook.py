"""The public functions, as someone in a notebook uses them."""

import gzip
import importlib.util
import inspect
import pickle
import pydoc
import shutil
from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import bin_table, pixel_table, random_map, rewrite_pixels, stored, write_cool
from matplotlib.figure import Figure
from scipy import sparse

import hicbalance
from hicbalance import InputError

SIZES = [50, 30]
MATRIX = random_map(80, depth=100)
LENGTHS = pd.Series({"chr1": 50_000, "chr2": 30_000})


@pytest.fixture
def path(tmp_path):
    return Path(write_cool(tmp_path / "map.cool", MATRIX, SIZES))


@pytest.mark.parametrize("options", [{}, {"cis_only": True, "method": "shrink", "scale": "counts"}])
def test_a_result_is_stored_later_and_loads_back(path, cli, monkeypatch, options):
    monkeypatch.chdir(path.parent)
    result = pickle.loads(pickle.dumps(hicbalance.balance("map.cool", **options)))
    monkeypatch.chdir("/")
    result.store()
    loaded = hicbalance.load(cooler.Cooler(str(path)))
    assert loaded.to_frame().equals(result.to_frame())
    assert loaded.history == result.history
    assert loaded.status == "converged"
    assert cli("check", path).code == 0
    before = path.read_bytes()
    result.store()
    hicbalance.balance_file(path, **options)
    assert path.read_bytes() == before
    other = hicbalance.balance_file(path, mad_max=2, dry_run=True)["/"]
    with pytest.raises(InputError, match="Use force=True to replace it, or name="):
        other.store()
    other.store(force=True)
    np.testing.assert_array_equal(stored(path)[0], other.weights)


def test_what_cannot_be_stored_later(path):
    result = hicbalance.balance(path)
    rewrite_pixels(path, lambda table: table.assign(count=table["count"] + (table.index == 9)))
    with pytest.raises(hicbalance.StorageError, match="pixels changed"):
        result.store()
    with pytest.raises(InputError, match="came from an array"):
        hicbalance.balance(MATRIX).store()
    with pytest.warns(hicbalance.HicBalanceWarning), pytest.raises(hicbalance.ConvergenceError):
        hicbalance.balance(path, max_iters=1).store()
    assert "weight" not in cooler.Cooler(str(path)).bins()[:1]


@pytest.mark.filterwarnings("ignore:.*masked as absent")
def test_a_hic_file_through_every_function(corpus, tmp_path):
    path = shutil.copyfile(corpus / "fly_4dn_v9.hic", tmp_path / "fly.hic")
    result = hicbalance.balance(path, resolution=100_000)
    result.store()
    with pytest.warns(hicbalance.HicBalanceWarning, match="chrM"):
        assert hicbalance.check(path, resolutions=100_000)["state"].tolist() == ["ok"]
    ratios = hicbalance.load(path, resolution=100_000).weights / result.weights
    assert np.nanmax(ratios) == pytest.approx(np.nanmin(ratios), rel=1e-6)
    converted = hicbalance.convert(path, tmp_path / "fly.mcool", resolutions=100_000)
    np.testing.assert_allclose(converted["/resolutions/100000"].weights, result.weights, rtol=1e-7)


def test_another_tools_divisive_column_loads_as_multipliers(path):
    weights = hicbalance.balance(path).weights
    with h5py.File(path, "r+") as file:
        file["bins/KR"] = 1 / weights
    loaded = hicbalance.load(path, name="KR")
    np.testing.assert_allclose(loaded.weights, weights)
    assert loaded.masked == {"unrecorded": np.isnan(weights).sum()}
    assert "another tool's" in repr(loaded)
    ax = hicbalance.plot.weights(loaded, ax=Figure().add_subplot())
    assert ax.get_ylabel() == "weight"


@pytest.mark.slow
def test_functions_do_what_the_commands_do(path, tmp_path, cli):
    assert hicbalance.check(path)[["state", "passed"]].values.tolist() == [["missing", False]]
    hicbalance.balance_file(path)
    assert hicbalance.check([path, cooler.Cooler(str(path))])["passed"].tolist() == [True, True]
    hicbalance.export(path, text := tmp_path / "w.gz", format="fithic")
    assert (
        gzip.decompress(text.read_bytes()).decode() == cli("export", path, "--format", "fithic").out
    )
    with pytest.raises(hicbalance.StorageError, match="force=True"):
        hicbalance.export(path, text)
    hicbalance.report(path, page := tmp_path / "page.html")
    assert "The matrix is balanced." in page.read_text()
    with pytest.raises(hicbalance.StorageError, match="is also an input"):
        hicbalance.report(path, path)


def test_balance_file_names_the_assembly_only_of_a_converted_map(path, tmp_path):
    hic = tmp_path / "map.hic"
    hicbalance.convert(path, hic, balance=False)
    hicbalance.balance_file(hic, output=tmp_path / "new.cool", assembly="hg38")
    assert cooler.Cooler(f"{tmp_path}/new.cool").info["genome-assembly"] == "hg38"
    for source in (hic, path):
        with pytest.raises(InputError, match="assembly= is for a new map"):
            hicbalance.balance_file(source, assembly="hg38")


def test_convert_takes_hicpro(path, tmp_path):
    bins = tmp_path / "abs.bed"
    matrix = tmp_path / "raw.matrix"
    bin_table(SIZES).assign(id=range(80)).to_csv(bins, sep="\t", header=False, index=False)
    pixel_table(MATRIX).to_csv(matrix, sep="\t", header=False, index=False)
    (result,) = hicbalance.convert(
        matrix, tmp_path / "new.cool", bins=bins, preset="hicpro"
    ).values()
    expected = hicbalance.balance(path, ignore_diags=0, min_nnz=0, mad_max=0, min_percentile=2)
    np.testing.assert_allclose(result.weights, expected.weights)
    with pytest.raises(InputError, match="--bins NAME_abs"):
        hicbalance.convert(matrix, tmp_path / "other.cool")


@pytest.mark.parametrize(
    "given",
    [
        {"bins": bin_table(SIZES)},
        {"bins": LENGTHS, "resolution": 1000},
        {"bins": LENGTHS.to_dict(), "resolution": 1e3},
    ],
)
def test_an_array_with_bins_is_as_good_as_a_file(path, given):
    regions = pd.DataFrame({"chrom": ["chr2"], "start": [1500], "end": [4000], "name": ["x"]})
    options = {"cis_only": True, "blacklist": regions, "ignore_dist": 3000}
    result = hicbalance.balance(sparse.csr_array(MATRIX), **given, **options)
    expected = hicbalance.balance(path, **options | {"blacklist": [51, 52, 53]})
    pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame(), check_dtype=False)
    ax = hicbalance.plot.contact_map(MATRIX, result, region="chr2", ax=Figure().add_subplot())
    np.testing.assert_allclose(
        ax.images[0].get_array().filled(np.nan), result.apply(MATRIX)[50:, 50:]
    )


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"bins": LENGTHS}, "need a resolution"),
        ({"bins": bin_table([50, 29])}, "80 rows for 79 bins"),
        ({"bins": bin_table(SIZES)[::-1]}, "in order"),
        ({"bins": [50, 30]}, "bins must be a table"),
        ({"resolution": 1000}, "resolution needs a path"),
        ({"blacklist": bin_table([2])}, "give it bins="),
        ({"bins": bin_table(SIZES), "include": pd.DataFrame({"chr": []})}, "needs the columns"),
        (
            {"bins": bin_table(SIZES), "include": bin_table([2]).assign(end=np.nan)},
            "include, row 0: the end is missing",
        ),
        ({"bins": bin_table(SIZES), "targets": bin_table([2]).assign(a=1, b=2)}, "targets_column="),
    ],
)
def test_bins_and_frames_that_do_not_fit(given, words):
    with pytest.raises(InputError, match=words):
        hicbalance.balance(MATRIX, **given)


def test_a_track_is_a_profile(path):
    profile = np.where(np.arange(80) == 7, np.nan, np.repeat([2.0, 3.0], 40))
    expected = hicbalance.balance(path, targets=profile).weights
    track = bin_table(SIZES).assign(cn=profile).sample(frac=1, random_state=0)
    for given in ({"targets": track}, {"targets": track.assign(gc=0.4), "targets_column": "cn"}):
        np.testing.assert_allclose(hicbalance.balance(path, **given).weights, expected)


def test_apply_gives_what_cooler_gives(path):
    (result,) = hicbalance.balance_file(path).values()
    clr = cooler.Cooler(str(path))
    np.testing.assert_allclose(result.apply(MATRIX), clr.matrix()[:])
    balanced = result.apply(sparse.csr_matrix(MATRIX))
    assert isinstance(balanced, sparse.csr_matrix)
    np.testing.assert_allclose(balanced.toarray(), clr.matrix(sparse=True)[:].toarray())
    pd.testing.assert_frame_equal(result.apply(clr.pixels()[:]), clr.matrix(as_pixels=True)[:])
    for wrong in (MATRIX[:9, :9], clr.pixels()[:].assign(bin1_id=-1)):
        with pytest.raises(InputError):
            result.apply(wrong)


@pytest.mark.parametrize(
    "name", ["balance", "balance_file", "balance_together", "zoomify", "convert"]
)
def test_options_are_visible_and_misspellings_are_mended(name):
    function = getattr(hicbalance, name)
    assert inspect.signature(function).parameters["ignore_diags"].default == 2
    assert "Mask bins with fewer partners than this." in pydoc.render_doc(function)
    with pytest.raises(TypeError, match=r"no option 'min_nzz'. Did you mean 'min_nnz'"):
        function("a.cool", min_nzz=3)


def test_type_checkers_see_the_present_options():
    script = Path(__file__).parents[2] / "scripts" / "type_options.py"
    spec = importlib.util.spec_from_file_location("type_options", script)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert module.TARGET.read_text() == module.text(), f"run {script}"


def test_commands_and_paths_in_a_message_stay_as_they_are(tmp_path):
    matrix = tmp_path / "a --force -o.matrix"
    matrix.write_text("1\t2\t3\n")
    with pytest.raises(hicbalance.InputError) as raised:
        hicbalance.balance_file(matrix)
    assert str(raised.value).startswith(f"{matrix}: ")
    assert f"`hicbalance hicpro '{matrix}' --bins NAME_abs.bed -o out.cool`" in str(raised.value)


def test_an_error_keeps_its_subject_through_a_pickle(path, tmp_path):
    with pytest.raises(hicbalance.StorageError) as raised:
        hicbalance.report(path, tmp_path / "absent" / "page.html")
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert str(raised.value).startswith(f"{tmp_path}/absent/page.html: the directory")


def test_messages_follow_the_caller(path, cli):
    assert "--min-nnz is 999" in cli("cool", path, "--min-nnz", 999).err
    with pytest.warns(hicbalance.HicBalanceWarning, match="min_nnz=999"):
        assert "--" not in hicbalance.balance(path, min_nnz=999).message
    with pytest.raises(hicbalance.ConvergenceError, match="min_nnz=999"):
        hicbalance.balance_file(path, min_nnz=999)


def test_a_result_shows_itself_and_progress_is_on_request(path, capsys):
    result = hicbalance.balance(path)
    assert capsys.readouterr() == ("", "")
    assert f"bins kept      {result.kept} of 80" in repr(result)
    hicbalance.balance(path, progress=True)
    assert "reading" in capsys.readouterr().err
    with pytest.warns(hicbalance.HicBalanceWarning):
        odd = hicbalance.balance(MATRIX, bins={"<b>": 50, "c": 30}, resolution=1, trans_only=True)
    assert "&lt;b&gt; holds" in odd._repr_html_()


@pytest.mark.parametrize("square", [False, True])
def test_a_pixel_table_is_balanced_as_its_file_is(tmp_path, square):
    path = write_cool(tmp_path / "a.cool", random_map(60), [35, 25], square=square)
    clr = cooler.Cooler(str(path))
    table = clr.pixels()[:].sample(frac=1, random_state=0)
    bins = clr.bins()[:]
    result = hicbalance.balance(table, bins=bins, cis_only=True)
    np.testing.assert_allclose(result.weights, hicbalance.balance(path, cis_only=True).weights)
    assert len(hicbalance.balance(table).apply(table)) == len(table)
    for bad, cause in ({"count": -1}, "row 0"), ({"bin2_id": 60}, "0 to 59"), ({"count": "a"}, "n"):
        with pytest.raises(hicbalance.InputError, match=cause):
            hicbalance.balance(table.assign(**bad), bins=bins)


@pytest.mark.slow
def test_a_result_is_exported_and_reported_without_being_stored(tmp_path):
    dense = random_map(60)
    out = tmp_path / "out.html"
    path = write_cool(tmp_path / "a.cool", dense)
    results = (
        hicbalance.balance(path),
        hicbalance.balance(dense, bins={"chr1": 60_000}, resolution=1000),
    )
    for result, pictures in zip(results, (2, 1), strict=True):
        hicbalance.export(result, table := tmp_path / "out.tsv", force=True)
        np.testing.assert_allclose(pd.read_table(table)["weight"], result.weights)
        hicbalance.report(result, out)
        assert "The matrix is balanced." in out.read_text()
        assert out.read_text().count("<img") == pictures
    with pytest.raises(hicbalance.InputError, match="needs pixels"):
        hicbalance.export(results[1], table, format="expected", force=True)
    write_cool(path, random_map(60, 1))
    hicbalance.report(results[0], out)
    assert "weights do not fit" in out.read_text()
