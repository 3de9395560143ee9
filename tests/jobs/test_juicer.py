"""Vectors stored in .hic files, against dense sums, Juicer's own values and two readers."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
from hics import LENGTHS, Norms, both_readers, contacts, dense, offsets, write_hic

import hicbalance
from hicbalance._formats.address import Address
from hicbalance._formats.juicer.expected import normalise_divisors
from hicbalance._formats.juicer.matrix import open_resolution
from hicbalance._threads import ONE_THREAD

# The small maps here are shallow, which gives warnings.
pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
FLY = "fly_4dn_v9.hic"
STRAW = "human_straw_v8.hic"
CHR22 = "human_chr22_9levels.hic"
MODES = {"NEWTON": ["--cis-only"], "GW_NEWTON": [], "INTER_NEWTON": ["--trans-only"]}
GRID = np.arange(offsets(100)[-1])
OWNERS = np.searchsorted(offsets(100), GRID, "right")
CIS = OWNERS[:, None] == OWNERS
DISTANCE = np.abs(GRID[:, None] - GRID)


@pytest.fixture(params=[8, 9])
def hic(request, tmp_path):
    return write_hic(tmp_path / "a.hic", version=request.param)


@pytest.fixture
def real(corpus, tmp_path):
    return lambda name: shutil.copyfile(corpus / name, tmp_path / name)


def normalised(path, name):
    vector = Norms(path).joined(name, 100)
    return np.nan_to_num(dense(contacts(), 100) / np.outer(vector, vector)), ~np.isnan(vector)


@pytest.mark.parametrize("name", MODES)
def test_vectors_divide_balance_and_keep_the_total(name, hic, cli):
    assert cli("hic", hic, *MODES[name], "--mad-max", 0, "--min-nnz", 3).code == 0
    assert list(hic.parent.iterdir()) == [hic]
    assert {key: len(vector) for key, vector in Norms(hic).vectors.items()} == {
        (name, "BP", size, k): length // size + 1
        for size in (100, 200)
        for k, length in enumerate(LENGTHS.values(), 1)
    }
    matrix, kept = normalised(hic, name)
    used = {"NEWTON": CIS, "GW_NEWTON": CIS | ~CIS, "INTER_NEWTON": ~CIS}[name]
    assert kept.sum() > 50
    blocks = [kept]
    if name == "NEWTON":
        blocks = [kept & (k == OWNERS) for k in (1, 2, 3)]
    for part in blocks:
        sums = (matrix * used * (DISTANCE >= 2))[part].sum(axis=1)
        np.testing.assert_allclose(sums, sums.mean(), rtol=3e-7)
        raw = (dense(contacts(), 100) * used)[np.ix_(part, part)]
        np.testing.assert_allclose((matrix * used)[part].sum(), raw.sum(), rtol=3e-7)
    checked = cli("check", hic)
    assert checked.code == 0
    assert checked.out.count(f" {name} (") == 2
    assert checked.err.count("has no weights for tiny") == 1
    assert f"::/resolutions/100, 200: '{name}' has no weights for tiny" in checked.err


@pytest.mark.slow
@both_readers
@pytest.mark.parametrize(
    ("file", "chrom", "size"),
    [(FLY, "chr3R", 100_000), (STRAW, "7", 2_500_000), (CHR22, "22", 50_000)],
)
def test_readers_get_even_rows_and_observed_over_expected(reader, file, chrom, size, real, cli):
    path = real(file)
    old = Norms(path)
    assert cli("hic", path, "--preset", "juicer", "-r", size).code == 0
    assert cli("hic", path, "-r", size).code == 0
    with open_resolution(Address(path)) as matrix:
        norms = Norms(path)
        number = list(matrix.header.lengths).index(chrom) + 1
    np.testing.assert_equal({key: norms.vectors[key] for key in old.vectors}, old.vectors)
    for name in ("GW_NEWTON", "NEWTON"):
        observed, ratios = (reader(path, chrom, size, name, kind) for kind in ("observed", "oe"))
        cells = [cell for cell, value in observed.items() if np.isfinite(value)]
        (i, j) = np.transpose(cells)
        values = np.array([observed[cell] for cell in cells])
        expected, factors = norms.expected[name, "BP", size]
        expected = expected[np.minimum(j - i, len(expected) - 1)] / factors[number]
        np.testing.assert_allclose([ratios[cell] for cell in cells], values / expected, rtol=1e-6)
    sums = np.bincount(np.r_[i, j], np.r_[values, values * (i != j)])
    assert np.count_nonzero(sums) > 60
    np.testing.assert_allclose(sums[sums > 0], sums.max(), rtol=1e-6)


@both_readers
def test_readers_cope_with_chromosomes_and_resolutions_that_have_no_weights(reader, tmp_path, cli):
    path = write_hic(tmp_path / "a.hic", resolutions=[5000, 100])
    assert cli("hic", path, "--cis-only", "--chroms", "two").code == 0
    assert cli("hic", path, "--preset", "juicer", "--name", "kr").code == 0
    for kind in ("observed", "oe"):
        for size in (100, 5000):
            assert not np.isfinite([*reader(path, "one", size, "NEWTON", kind).values()]).any()
        assert len(reader(path, "one", 5000, "KR", kind)) <= 1


@pytest.mark.parametrize(
    ("file", "name"), [(STRAW, "KR"), (STRAW, "SCALE"), (STRAW, "VC"), (CHR22, "KR")]
)
def test_expected_values_match_juicers(file, name, corpus):
    stored = Norms(corpus / file).expected
    sizes = [size for key, _, size in stored if key == name and len(stored[key, "BP", size][0])]
    assert sizes
    for size in sizes:
        with open_resolution(Address(corpus / file, f"/resolutions/{size}")) as matrix:
            genome, vector = matrix.lay_out(matrix.vectors(name))
            work = size, matrix.pixels(True, genome), genome, 1, ONE_THREAD
            every = range(len(genome.names))
            ((_, ours),) = normalise_divisors(matrix.header, *work, [(vector, "cis", every)])
        values, factors = stored[name, "BP", size]
        np.testing.assert_allclose(ours.values, values, rtol=1e-9)
        assert {k + 1: factor for k, factor in ours.factors.items()} == pytest.approx(factors, 1e-9)


@pytest.mark.parametrize("damage", ["removed", "NaN", "short"])
def test_fill_restores_juicers_vector_and_leaves_the_others(damage, real, cli):
    path = real(STRAW)
    key = ("KR", "BP", 2_500_000, 7)
    norms = Norms(path)
    juicers = Norms(path)
    vector = norms.vectors.pop(key)
    if damage != "removed":
        norms.vectors[key] = vector * np.nan if damage == "NaN" else vector[:10]
    norms.save()
    assert "KR is missing for 7 " in cli("check", path, "--name", "KR").errors[0]
    assert cli("hic", path, "--fill", "--name", "KR").code == 0
    filled = Norms(path)
    restored = filled.vectors.pop(key)
    np.testing.assert_allclose(restored, juicers.vectors.pop(key)[: len(restored)], rtol=1e-5)
    np.testing.assert_equal(filled.vectors, juicers.vectors)
    (values, factors) = filled.expected.pop(key[:3])
    theirs = juicers.expected.pop(key[:3])
    np.testing.assert_allclose(values, theirs[0], rtol=1e-6)
    assert factors == pytest.approx(theirs[1])
    np.testing.assert_equal(filled.expected, juicers.expected)
    assert cli("check", path, "--name", "KR").code == 0
    before = path.read_bytes()
    assert "up to date" in cli("hic", path, "--fill", "--name", "KR").out
    assert path.read_bytes() == before


@pytest.mark.slow
def test_fill_solves_the_resolution_that_juicer_gave_up_on(real, cli):
    path = real(CHR22)
    levels = ["-r", "5000,10000", "--name", "KR"]
    (error,) = cli("check", path, *levels).errors
    assert "/5000: missing: KR is missing for 22" in error
    ran = cli("hic", path, "--fill", *levels)
    assert ran.code == 0
    assert ran.out.count("stored") == 1
    assert ran.out.count("up to date") == 1
    assert cli("check", path, *levels).code == 0


def test_fill_adds_whole_resolutions_and_lost_expected_values(hic, cli):
    hicbalance.balance_file(hic, name="scale", fill=True, resolutions=200)
    assert cli("check", hic, "--name", "SCALE").errors[0].count("missing for one, two, three") == 1
    norms = Norms(hic)
    expected = norms.expected.pop(("SCALE", "BP", 200))
    norms.save()
    assert "no expected values" in cli("check", hic, "--name", "SCALE", "-r", 200).errors[0]
    ran = cli("hic", hic, "--fill", "--name", "SCALE", "-q")
    assert ran.code == 0
    assert ran.err == ""
    assert cli("check", hic, "--name", "SCALE").code == 0
    np.testing.assert_allclose(Norms(hic).expected["SCALE", "BP", 200][0], expected[0], rtol=1e-6)


def test_a_chromosome_that_cannot_be_balanced_is_only_a_warning(tmp_path, cli):
    rows = contacts()
    star = [[2, 0, 2, 300, 1], [2, 0, 2, 600, 1]]
    path = write_hic(tmp_path / "a.hic", np.r_[rows[(rows[:, 0] != 2) | (rows[:, 2] != 2)], star])
    for action in ("stored", "up to date"):
        ran = cli("hic", path, "--fill", "--name", "KR", "-r", 100)
        assert ran.code == 0
        assert ran.err.count("warning") == 1
        assert ran.out.count(action) == 1
        assert "no bin of three can be balanced" in ran.err
    ran = cli("check", path, "--name", "KR", "-r", 100)
    assert ran.code == 0
    assert "no weights for three, tiny" in ran.err


def test_a_bin_that_juicer_balanced_past_the_end_counts_in_a_check(tmp_path, cli):
    rows = np.array([[1, 0, 1, 100, 4], [1, 0, 1, 2000, 9], [1, 100, 1, 2000, 1]])
    norms = Norms(write_hic(tmp_path / "a.hic", rows, resolutions=[100]))
    vector = np.full(21, np.nan)
    vector[[0, 1, 20]] = 6, 2 / 3, 3 / 2  # Every pixel becomes 1.
    norms.vectors["KR", "BP", 100, 2] = vector
    norms.expected["KR", "BP", 100] = np.ones(20), {}
    norms.save()
    assert cli("check", norms.path, "--name", "KR", "--rtol", 1e-12).code == 0


def test_a_rerun_changes_no_byte_and_other_vectors_need_force(hic, cli):
    assert cli("hic", hic, "-r", 200).code == 0
    ran = cli("hic", hic)
    assert ran.out.count("up to date") == 1
    assert ran.out.count("stored") == 1
    before = hic.read_bytes()
    for flags in ([], ["--force"], ["-p", 1, "--rtol", 1e-10]):
        assert cli("hic", hic, *flags).out.count("up to date") == 2
    ran = cli("hic", hic, "--ignore-diags", 1)
    assert ran.code == 1
    assert len(ran.errors) == 1
    assert "'GW_NEWTON' exist, and differ" in ran.err
    assert [path.read_bytes() for path in hic.parent.iterdir()] == [before]
    assert cli("hic", hic, "--ignore-diags", 1, "--force").code == 0
    assert cli("check", hic).out.count("--ignore-diags 1") == 2
    assert len(Norms(hic).expected) == 2


def test_a_copy_gets_what_the_file_would(hic, cli):
    before = hic.read_bytes()
    copy = hic.with_name("copy.HIC")
    assert f"{copy}::/resolutions/100" in cli("hic", hic, "-o", copy, "--name", "Mine").out
    assert "already exists" in cli("hic", hic, "-o", copy).errors[0]
    hicbalance.balance_file(hic, dry_run=True)
    hicbalance.balance_file(hic, output=hic.with_suffix(".mcool"), preset="juicer")
    assert hic.read_bytes() == before
    results = hicbalance.balance_file(hic, name="mine")
    assert hic.read_bytes() == copy.read_bytes()
    alone = hicbalance.balance(hic, resolution=100)
    np.testing.assert_array_equal(results["/resolutions/100"].weights, alone.weights)
    ratios = (alone.weights * Norms(hic).joined("MINE", 100))[alone.reasons == 0]
    np.testing.assert_allclose(ratios, ratios[0], rtol=2e-7)


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--fill", "--name", "mine"], 2, "is for KR, SCALE, VC, VC_SQRT"),
        (["--fill", "--name", "KR", "--force"], 2, "Give one"),
        (["--fill", "--name", "KR", "--trans-only"], 2, "cis-only"),
        (["--fill", "--name", "KR", "-o", "a.mcool"], 2, "cannot be used to convert"),
        (["--name", "none"], 2, "NONE"),
        (["--name", "two words"], 2, "one word"),
        (["--scale", "unit"], 2, "keep the total count"),
        (["--shared-mask"], 2, "needs two or more"),
        (["-r", 300], 1, "Choose from 100, 200"),
        (["--chroms", "chr1"], 1, "the map has 'one'"),
        (["-r", 100, "--memory", "1M"], 1, "too little memory"),
        (["--min-nnz", 1000], 1, "no matrix got weights"),
        (["-r", 100, "--max-iters", 1], 1, "--max-iters"),
        (["--json", "a.hic"], 1, "also an input"),
    ],
)
def test_a_refusal_leaves_the_file_alone(flags, code, cause, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = write_hic(tmp_path / "a.hic").read_bytes()
    ran = cli("hic", "a.hic", *flags)
    assert ran.code == code
    assert len(ran.errors) == 1
    assert cause in ran.errors[0]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("version", [5, 6, 7, 10])
def test_other_versions_are_refused_untouched(version, tmp_path, cli):
    path = write_hic(tmp_path / "a.hic", version=version)
    before = path.read_bytes()
    for flags in ([], ["-o", tmp_path / "copy.hic"]):
        assert f"version {version} " in cli("hic", path, *flags).errors[0]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    assert cli("hic", path, "-o", tmp_path / "a.mcool").code == (version not in (6, 7))


def test_other_commands_do_not_write_to_it(hic, sample, cli):
    before = hic.read_bytes()
    assert "Use `hicbalance hic " in cli("cool", hic).errors[0]
    assert "is a .hic file" in cli("report", sample, "-o", hic).errors[0]
    assert hic.read_bytes() == before


@pytest.mark.parametrize(
    ("method", "verdict"),
    [("vc", "(coverage"), ("vc-sqrt", "(square root"), ("shrink", "--method shrink")],
)
def test_every_method_is_stored_and_check_says_what_it_can(method, verdict, hic, cli):
    assert cli("hic", hic, "--method", method, "-r", 100).code == 0
    result = hicbalance.balance(hic, resolution=100, method=method, scale="counts")
    np.testing.assert_allclose(
        *(w / np.nanmean(w) for w in (1 / Norms(hic).joined("GW_NEWTON", 100), result.weights)),
        3e-7,
    )
    ran = cli("check", hic, "-r", 100)
    assert verdict in ran.out
    assert ran.code == 0


def test_vanilla_coverage_is_juicers(real, cli):
    path = real(STRAW)
    assert cli("hic", path, "--preset", "juicer", "--method", "vc").code == 0
    vectors = Norms(path).vectors
    for number in range(1, 25):
        ours, theirs = (vectors[name, "BP", 2_500_000, number] for name in ("NEWTON", "VC"))
        np.testing.assert_allclose(np.nan_to_num(ours), theirs[: len(ours)], rtol=1e-9)


@pytest.mark.parametrize("name", ["NEWTON", "KR"])
def test_check_lists_the_chromosomes_at_fault(name, hic, cli):
    assert "there are no vectors 'NEWTON'" in cli("check", hic).errors[0]
    assert cli("hic", hic, "--preset", "juicer", "--name", name, "-r", 100).code == 0
    flags = ["-r", 100, "--name", name.lower()]
    assert cli("check", hic, *flags, "--rtol", 1e-8).code == 0
    norms = Norms(hic)
    del norms.vectors[name, "BP", 100, 2]
    norms.vectors[name, "BP", 100, 3][7] *= 1.05 if name == "KR" else 1 + 1e-5
    norms.save()
    (error,) = cli("check", hic, *flags).errors
    assert f"{name} is missing for two, and is not converged for three (cis-only" in error


@pytest.mark.parametrize(
    ("file", "name"), [(STRAW, "KR"), (STRAW, "SCALE"), (STRAW, "VC_SQRT"), (FLY, "ICE")]
)
def test_other_tools_vectors_pass_and_are_exported_as_they_are(file, name, corpus, cli):
    assert cli("check", corpus / file, "--name", name).code == 0
    lines = cli("export", corpus / file, "--name", name, "--format", "juicer").out.splitlines()
    lo, hi = next(pairwise(k for k, line in enumerate(lines) if line.startswith("vector")))
    stored = Norms(corpus / file).vectors[name, "BP", int(lines[0].split()[3]), 1]
    stored = np.where(stored > 0, stored, np.nan)[: hi - lo - 1]
    np.testing.assert_allclose(np.array(lines[lo + 1 : hi], float), stored, rtol=1e-14)


def test_the_text_for_addnorm_has_juicers_length_and_a_warning(hic, cli):
    target = hic.with_suffix(".mcool")
    assert cli("hic", hic, "-o", target, "-r", 100).code == 0
    ran = cli("export", target, "--format", "juicer")
    sizes = [len(part.splitlines()) - 1 for part in ran.out.split("vector")[1:]]
    assert sizes == [length // 100 + 1 for length in LENGTHS.values()]
    assert "addNorm" in ran.err


@pytest.mark.slow
def test_the_report_the_summary_and_the_plots_read_a_hic_file(tmp_path, cli):
    from matplotlib.figure import Figure

    hic = write_hic(tmp_path / "a.hic")
    page = tmp_path / "a.html"
    summary = tmp_path / "a.json"
    flags = ["--trans-only", "--min-nnz", 3, "-r", 100]
    assert cli("hic", hic, *flags, "--report", page, "--json", summary).code == 0
    assert "The matrix is balanced" in page.read_text()
    assert [m["action"] for m in json.loads(summary.read_text())["matrices"]] == ["stored"]
    ax = hicbalance.plot.weights(f"{hic}::/resolutions/100", ax=Figure().add_subplot())
    assert ax.has_data()


@pytest.mark.slow
def test_dask_workers_read_the_blocks(tmp_path):
    distributed = pytest.importorskip("distributed")
    hic = write_hic(tmp_path / "a.hic", np.r_[contacts(), [[1, 0, 1, 2000, 1]]])
    local = hicbalance.balance(hic, resolution=100, cis_only=True)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.Client(n_workers=1, set_as_default=False, **options) as client,
        pytest.warns(hicbalance.HicBalanceWarning) as caught,
    ):
        results = hicbalance.balance_file(hic, cis_only=True, client=client, chunksize=256)
    np.testing.assert_allclose(results["/resolutions/100"].weights, local.weights, rtol=1e-9)
    said = " ".join(str(warning.message) for warning in caught)
    assert "left out 1 contact " in said
    assert "without Dask" not in said
