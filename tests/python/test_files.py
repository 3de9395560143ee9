"""The public functions on files: storing, loading, checking, converting and reporting."""

import gzip
import pickle
import shutil
from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import bin_table, pixel_table, random_map, rewrite_pixels, stored, write_cool
from matplotlib.figure import Figure

import hicbalance
from hicbalance import InputError

SIZES = [50, 30]
MATRIX = random_map(80, depth=100)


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


def test_stale_unconverged_and_array_results_are_not_stored(path):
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
    unbalanced = hicbalance.check(path)
    assert unbalanced["state"].tolist() == ["missing"]
    assert unbalanced["passed"].tolist() == [False]
    hicbalance.balance_file(path)
    assert hicbalance.check([path, cooler.Cooler(str(path))])["passed"].tolist() == [True, True]
    text = tmp_path / "w.gz"
    hicbalance.export(path, text, format="fithic")
    from_command = cli("export", path, "--format", "fithic").out
    assert gzip.decompress(text.read_bytes()).decode() == from_command
    with pytest.raises(hicbalance.StorageError, match="force=True"):
        hicbalance.export(path, text)
    page = tmp_path / "page.html"
    hicbalance.report(path, page)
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


@pytest.mark.slow
def test_a_result_is_exported_and_reported_without_being_stored(tmp_path):
    dense = random_map(60)
    out = tmp_path / "out.html"
    table = tmp_path / "out.tsv"
    path = write_cool(tmp_path / "a.cool", dense)
    results = (
        hicbalance.balance(path),
        hicbalance.balance(dense, bins={"chr1": 60_000}, resolution=1000),
    )
    for result, pictures in zip(results, (2, 1), strict=True):
        hicbalance.export(result, table, force=True)
        np.testing.assert_allclose(pd.read_table(table)["weight"], result.weights)
        hicbalance.report(result, out)
        assert "The matrix is balanced." in out.read_text()
        assert out.read_text().count("<img") == pictures
    with pytest.raises(hicbalance.InputError, match="needs pixels"):
        hicbalance.export(results[1], table, format="expected", force=True)
    write_cool(path, random_map(60, 1))
    hicbalance.report(results[0], out)
    assert "weights do not fit" in out.read_text()
