"""`hicbalance hicpro`, checked against iced and cooler."""

import cooler
import iced
import numpy as np
import pytest
from maps import audit
from scipy import sparse

UNFILTERED = ["--preset", "hicpro", "--min-percentile", 0]


@pytest.fixture
def upper():
    rng = np.random.default_rng(0)
    bias = rng.uniform(0.4, 2, 120)
    bias[[5, 17, 40]] = 0, 0.02, 0.05
    return np.triu(rng.poisson(20 * np.outer(bias, bias)))


@pytest.fixture
def hicpro(upper, cli, tmp_path, monkeypatch):
    """Run the command on a small matrix in the current folder, with ids from `base`."""
    monkeypatch.chdir(tmp_path)

    def run(*flags, base=1):
        iced.io.write_counts("in.matrix", upper, base)
        rows = (f"c{k // 60}\t{k % 60 * 10}\t{k % 60 * 10 + 10}\t{k + base}\n" for k in range(120))
        (tmp_path / "abs.bed").write_text("".join(rows))
        return cli("hicpro", "in.matrix", "--bins", "abs.bed", "-o", "out.cool", *flags)

    return run


def weights(path):
    return cooler.Cooler(str(path)).bins()["weight"][:].to_numpy()


def test_an_output_has_the_layout_that_its_name_promises(hicpro):
    for name, flags, groups in [
        ("a.mcool", [], ["/resolutions/10"]),
        ("b.cool", ["-r", 10], ["/"]),
    ]:
        assert hicpro("-o", name, *flags).code == 0
        assert cooler.fileops.list_coolers(name) == groups
    assert "a .cool holds one resolution" in hicpro("-o", "c.cool", "-r", "10,20").errors[0]


def test_the_default_weights_are_coolers(hicpro):
    assert hicpro().code == 0
    expected, _ = cooler.balance_cooler(cooler.Cooler("out.cool"), tol=1e-12)
    np.testing.assert_allclose(weights("out.cool"), expected, rtol=1e-6)


@pytest.mark.parametrize(("base", "name"), [(0, "iced.matrix"), (1, "iced.matrix.gz")])
def test_the_preset_writes_what_hicpros_step_does(base, name, upper, hicpro):
    assert hicpro("--preset", "hicpro", "--iced", name, base=base).code == 0
    filtered = iced.filter.filter_low_counts(
        upper.astype(float), percentage=0.02, sparsity=False, remove_all_zeros_loci=True
    )
    matrix, bias = iced.normalization.ICE_normalization(filtered, eps=1e-11, output_bias=True)
    iced.io.write_counts("theirs.matrix", matrix, base)
    np.testing.assert_allclose(np.loadtxt(name), np.loadtxt("theirs.matrix"), 1e-7, 2e-6)
    np.testing.assert_allclose(np.loadtxt(f"{name}.biases"), bias.ravel(), rtol=1e-7)
    assert np.flatnonzero(np.isnan(bias)).tolist() == [5, 17, 40]


def test_a_flag_overrides_the_preset_even_with_its_usual_default(hicpro):
    assert hicpro("--ignore-diags", 2, "--preset", "hicpro").code == 0
    with cooler.Cooler("out.cool").open() as file:
        stored = file["bins/weight"].attrs
        assert stored["ignore_diags"] == 2
        assert stored["mad_max"] == 0
        assert stored["min_percentile"] == 2


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--iced", "iced", "--min-nnz", 500], 1, "error: out.cool: no bin passes"),
        (["--iced", "in.matrix", "--force"], 1, "in.matrix: is also an input"),
        (["--iced", "old"], 1, "old.biases: already exists"),
        (["--iced", "./out.cool"], 2, "different files"),
        (["--iced", "iced", "--bins", "old.biases"], 1, "line 1: the start is missing"),
    ],
)
def test_a_failure_writes_nothing(flags, code, cause, hicpro, tmp_path):
    (tmp_path / "old.biases").write_text("1.0\n")
    ran = hicpro(*flags)
    assert ran.code == code
    assert len(ran.errors) == 1
    assert cause in ran.errors[0]
    assert {path.name for path in tmp_path.iterdir()} == {"in.matrix", "abs.bed", "old.biases"}


@pytest.mark.parametrize("policy", ["store_nan", "discard"])
def test_a_lenient_policy_keeps_the_conversion(policy, upper, hicpro, tmp_path):
    lenient = ["--min-nnz", 500, "--convergence-policy", policy]
    assert "--iced needs weights" in hicpro(*lenient, "--iced", "iced").errors[0]
    assert hicpro(*lenient).code == 0
    assert cooler.Cooler("out.cool").info["sum"] == upper.sum()


def test_e_coli_biases_match_the_published_ones(corpus, cli, tmp_path):
    # The published biases were made as if the ids began at 0, so the first belongs to no bin.
    published = np.loadtxt(corpus / "ecoli_hicpro_iced.biases")[1:]
    bins = corpus / "ecoli_hicpro_abs.bed"
    blacklist = tmp_path / "masked.bed"
    bin_lines = np.array(bins.read_text().splitlines())
    blacklist.write_text("\n".join(bin_lines[np.isnan(published)]))
    files = ["--bins", bins, "-o", tmp_path / "out.cool", "--iced", tmp_path / "iced"]
    ran = cli(
        "hicpro", corpus / "ecoli_hicpro.matrix", *files, *UNFILTERED, "--blacklist", blacklist
    )
    assert ran.code == 0
    biases = np.loadtxt(tmp_path / "iced.biases")
    np.testing.assert_allclose(biases * np.nanmedian(published / biases), published, rtol=1e-3)


def test_yeast_with_ids_from_0_and_starts_from_1(corpus, cli, tmp_path):
    matrix = corpus / "yeast_duan2009.matrix"
    target = tmp_path / "out.cool"
    assert cli("hicpro", matrix, "--bins", corpus / "yeast_duan2009.bed", "-o", target).code == 0
    result = cooler.Cooler(str(target))
    lengths = iced.io.load_lengths(corpus / "yeast_duan2009.bed")
    expected = iced.io.load_counts(matrix, lengths, base=0)
    found = sparse.triu(result.matrix(balance=False, sparse=True)[:])
    np.testing.assert_array_equal(found.toarray(), expected.toarray())
    assert result.binsize == 10_000
    assert result.chromsizes.tolist() == (lengths * 10_000).tolist()


def test_resolutions_make_an_mcool_of_just_those(upper, hicpro):
    assert hicpro("-r", "20,50", "-o", "out.mcool", "--min-nnz", 3).code == 0
    assert cooler.fileops.list_coolers("out.mcool") == ["/resolutions/20", "/resolutions/50"]
    for factor in (2, 5):
        level = cooler.Cooler(f"out.mcool::/resolutions/{10 * factor}")
        blocks = upper.reshape(120 // factor, factor, -1, factor).sum(axis=(1, 3))
        np.testing.assert_array_equal(np.triu(level.matrix(balance=False)[:]), blocks)
        assert audit(level.uri)[1] <= 1e-8
    assert "not a multiple of any that it has (10)" in hicpro("-r", 25).errors[0]


def test_the_iced_matrix_has_the_inputs_resolution_whatever_else_is_written(hicpro, tmp_path):
    assert "Add 10 to -r" in hicpro("-r", 20, "--iced", "many").errors[0]
    assert hicpro("-r", "10,20", "-o", "out.mcool", "--iced", "many").code == 0
    assert hicpro("--iced", "one").code == 0
    assert (tmp_path / "many").read_text() == (tmp_path / "one").read_text()
