"""--method and --scale, each against its definition worked out densely."""

import io
import json
import shutil
from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from maps import chromosome_slices, random_map, rewrite_pixels, stored, write_cool
from matplotlib.figure import Figure
from scipy import optimize

import hicbalance

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
SIZES = [45, 40, 35]
CHROM = np.repeat(np.arange(3), SIZES)
SHALLOW = random_map(120, depth=1.5)
METHODS = ["exact", "shrink", "vc", "vc-sqrt"]
CASES = [
    {},
    {"cis_only": True},
    {"trans_only": True},
    {"blacklist": [3, 4], "chroms": "chr1,chr3", "ignore_diags": 0},
    {"targets": np.repeat([1.0, 2, 0, 1.5], 30), "cis_only": True},
]


def balanced_pixels(matrix, options):
    index = np.arange(len(matrix))
    used = np.abs(np.subtract.outer(index, index)) >= options.get("ignore_diags", 2)
    if options.get("cis_only") or options.get("trans_only"):
        used &= np.equal.outer(CHROM, CHROM) == ("cis_only" in options)
    return matrix * used


def without_factors(weights, options):
    """Undo the factors that cooler puts on trans-only weights."""
    if "trans_only" not in options:
        return weights
    return weights / (1 - np.array(SIZES)[CHROM] / 120)


def term(file, key):
    """A term is an array only where it differs between the bins of a block."""
    if key in file["hicbalance/weight"]:
        values = file["hicbalance/weight"][key][:]
        assert len(np.unique(values[values > 0].round(9))) > len(SIZES)
        return values
    return np.broadcast_to(file["bins/weight"].attrs[key], len(SIZES))[CHROM]


@pytest.fixture
def path(tmp_path):
    return write_cool(tmp_path / "map.cool", SHALLOW, SIZES)


@pytest.mark.parametrize("options", CASES)
def test_shrunk_weights_minimise_their_objective(path, options):
    hicbalance.balance_file(path, method="shrink", **options)
    weights = without_factors(stored(path)[0], options)
    kept = np.isfinite(weights)
    with h5py.File(path) as file:
        pseudo, totals = (term(file, key)[kept] for key in ("pseudo", "totals"))
    matrix = balanced_pixels(SHALLOW, options)[np.ix_(kept, kept)]

    def objective(theta):
        x = np.exp(theta)
        return x @ matrix @ x / 2 + pseudo @ x - totals @ theta, x * (matrix @ x + pseudo) - totals

    found = optimize.minimize(objective, np.zeros(kept.sum()), jac=True, options={"gtol": 1e-9})
    np.testing.assert_allclose(weights[kept], np.exp(found.x), rtol=1e-5)
    assert (weights[kept] * (matrix @ weights[kept])).mean() == pytest.approx(1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", CASES)
def test_var_is_the_variance_of_the_row_sums(path, method, options):
    result = hicbalance.balance(path, method=method, min_nnz=3, **options)
    x = np.nan_to_num(without_factors(result.weights, options))
    targets = options.get("targets", np.ones(120))[x > 0]
    sums = np.full(120, np.nan)
    sums[x > 0] = (x * (balanced_pixels(SHALLOW, options) @ x))[x > 0] / targets * targets.mean()
    parts = chromosome_slices(SIZES if "cis_only" in options else [120])
    expected = np.array([np.nanvar(sums[part]) for part in parts]) * result.stats["scale"] ** 2
    np.testing.assert_allclose(result.stats["var"], expected, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_cooler_prints_the_attributes(path, method):
    (result,) = hicbalance.balance_file(path, method=method).values()
    assert "hicbalance_format: 4" in cooler.fileops.pprint_attr_tree(path, None)
    assert hicbalance.load(path).history == result.history


@pytest.mark.parametrize("method", ["exact", "shrink"])
@pytest.mark.parametrize("depth", [20, 300])
def test_intervals_cover_planted_biases(method, depth):
    rng = np.random.default_rng(1)
    bias = rng.lognormal(0, 0.3, 1000)
    upper = np.triu(rng.poisson(np.outer(bias, bias) * depth / 1000), 2)
    result = hicbalance.balance(upper + upper.T, method=method)
    misses = np.log(result.weights * bias)
    inside = np.abs(misses - np.nanmean(misses)) < 1.645 * result.stderr
    assert 0.85 < inside.sum() / result.kept < 0.97
    np.testing.assert_array_equal(np.isnan(result.to_frame()["stderr"]), np.isnan(result.weights))


def test_on_a_deep_map_shrinking_changes_nothing():
    matrix = random_map(120, depth=5000)
    shrunk = hicbalance.balance(matrix, method="shrink").weights
    exact = hicbalance.balance(matrix, blacklist=np.isnan(shrunk), mad_max=0).weights
    np.testing.assert_allclose(shrunk, exact, rtol=0.01)


def test_shrink_follows_a_given_strength_and_given_filters(path, cli):
    weak, strong = (hicbalance.balance(path, method="shrink", shrink_strength=s) for s in (1, 1e4))
    assert np.nanstd(np.log(strong.weights)) < np.nanstd(np.log(weak.weights)) / 2
    assert "few_partners" not in cli("cool", path, "--method", "shrink").out
    attrs = stored(path)[1]
    assert attrs["min_nnz"] == 0
    assert attrs["mad_max"] == 5
    assert attrs["shrink_strength"] == 0.5
    assert not attrs["shrink_strength_fitted"]
    again = cli("cool", path, "--method", "shrink", "--shrink-strength", 5)
    assert "another --shrink-strength" in again.errors[0]
    assert "another --method" in cli("cool", path, "--method", "exact").errors[0]
    # The declared default, once named, is the user's own filter.
    assert "few_partners" in cli("cool", path, "-f", "--min-nnz", 10, "--method", "shrink").out
    assert hicbalance.balance(path, method="shrink", min_nnz=10).masked["few_partners"] > 0


@pytest.mark.parametrize(("method", "power"), [("vc", 1), ("vc-sqrt", 0.5)])
@pytest.mark.parametrize("options", CASES[:3])
def test_vc_is_a_power_of_coverage(path, method, power, options):
    result = hicbalance.balance(path, method=method, **options)
    weights = without_factors(result.weights, options)
    products = weights * balanced_pixels(SHALLOW, options).sum(axis=1) ** power
    for part in chromosome_slices(SIZES if "cis_only" in options else [120]):
        assert np.nanmax(products[part]) == pytest.approx(np.nanmin(products[part]))
    assert np.isnan(result.stderr).all()


@pytest.mark.parametrize("method", ["vc", "vc-sqrt"])
def test_vc_matches_juicers(corpus, method):
    uri = f"{corpus}/fly_4dn_hic2cool083.mcool::/resolutions/100000"
    juicers = {"preset": "juicer"}
    bins = cooler.Cooler(uri).bins()[:]
    theirs = bins[method.upper().replace("-", "_")]
    ours = hicbalance.balance(uri, method=method, scale="counts", **juicers).weights
    np.testing.assert_allclose(1 / ours, theirs.where(theirs > 0), rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", CASES)
@pytest.mark.slow
def test_counts_keep_the_total_and_every_column_is_checked(path, cli, method, options):
    options = options | {"method": method, "min_nnz": 3}
    unit = hicbalance.balance(path, **options).weights
    hicbalance.balance_file(path, scale="counts", **options)
    weights, attrs = stored(path)
    x = np.nan_to_num(weights)
    matrix = balanced_pixels(SHALLOW, options)
    assert x @ matrix @ x == pytest.approx((x > 0) @ matrix @ (x > 0))
    assert np.nanstd((weights / unit)[:45]) < 1e-12
    assert attrs["hicbalance_format"] == 4
    assert cli("check", path).code == 0
    with Path(path).open("rb") as file:
        before = file.read()
        hicbalance.balance_file(path, scale="counts", **options)
        assert file.seek(0) == 0
        assert file.read() == before
    with pytest.raises(hicbalance.InputError, match="another scale="):
        hicbalance.balance_file(path, **options)
    with h5py.File(path, "r+") as file:
        file["bins/weight"][np.isfinite(weights).argmax()] *= 1 + 1e-5
    assert "stale" in cli("check", path).errors[0]


@pytest.mark.parametrize("method", METHODS[1:])
def test_other_methods_are_read_by_cooler_and_go_stale(path, cli, tmp_path, method):
    assert cli("cool", path, "--method", method, "--json", tmp_path / "s.json").code == 0
    result = json.loads((tmp_path / "s.json").read_text())["matrices"][0]["result"]
    assert result["settings"]["method"] == method
    assert (result["stderr"] is None) == ("vc" in method)
    weights = stored(path)[0]
    expected = SHALLOW * np.outer(weights, weights)
    np.testing.assert_allclose(cooler.Cooler(path).matrix()[:], expected)
    assert cli("check", path).out.endswith(f"--method {method}\n")
    rewrite_pixels(path, lambda table: table.assign(count=2 * table["count"]))
    assert "stale" in cli("check", path).errors[0]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (
            ["--shrink-strength", 3, "--method=exact"],
            "--shrink-strength needs --method shrink, not exact",
        ),
        (
            ["--method", "vc", "--rtol", 1e-3],
            "--rtol needs --method exact or --method shrink, not vc",
        ),
        (["--method", "shrink", "--shrink-strength", 0], "--shrink-strength must be"),
        (["--method", "ice"], "--method"),
    ],
)
def test_an_option_of_another_method_is_refused(path, cli, flags, words):
    ran = cli("cool", path, *flags)
    assert ran.code == 2
    assert words in ran.err


def test_noise_is_named_only_where_the_default_would_have_avoided_it():
    shallow = random_map(600, depth=1)
    (warning,) = hicbalance.balance(shallow, method="exact").warnings
    assert "mostly noise" in warning
    assert warning.endswith('Use method="auto".')
    assert hicbalance.balance(shallow).warnings == ()
    assert hicbalance.balance(random_map(600, depth=1.5), method="exact").warnings == ()


def test_fractions_have_no_poisson_error():
    factors = np.random.default_rng(0).uniform(0.9, 1, 120)
    fractions = SHALLOW * np.outer(factors, factors)
    result = hicbalance.balance(fractions, min_nnz=3)
    assert result.warnings == ()
    assert np.isnan(result.stderr).all()
    with pytest.raises(hicbalance.InputError, match="not whole numbers"):
        hicbalance.balance(fractions, method="shrink")
    assert hicbalance.balance(SHALLOW * 1.0, method="shrink").converged


def test_standard_errors_are_exported_on_request(path, cli, tmp_path):
    (result,) = hicbalance.balance_file(path, method="shrink").values()
    assert cli("export", path).out.startswith("chrom\tstart\tend\tweight\treason\n")
    table = pd.read_table(io.StringIO(cli("export", path, "--stderr").out))
    np.testing.assert_allclose(table["stderr"], result.stderr)
    assert cli("export", path, "--stderr", "--format", "bed").code == 2
    hicbalance.balance_file(path, method="vc", force=True)
    assert "has no standard errors" in cli("export", path, "--stderr").errors[0]


@pytest.mark.slow
@pytest.mark.parametrize(("method", "words"), [("exact", "noisy weights"), ("shrink", "(shrink)")])
def test_the_report_knows_the_method(path, cli, tmp_path, method, words):
    copy = shutil.copyfile(path, tmp_path / "copy.cool")
    assert cli("cool", copy, "--method", method, "--report", tmp_path / "r.html").code == 0
    assert words in (tmp_path / "r.html").read_text()
    ax = hicbalance.plot.weights(copy, ax=Figure().add_subplot())
    (band,) = [each for each in ax.collections if "90%" in each.get_label()]
    with h5py.File(copy) as file:
        stderr = file["hicbalance/weight/stderr"][:].astype(float)
        high = file["bins/weight"][:] * np.exp(1.645 * stderr)
    assert max(p.vertices[:, 1].max() for p in band.get_paths()) == pytest.approx(np.nanmax(high))
