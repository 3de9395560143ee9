"""Standing in for cooler: the same masks and weights, in a column that other tools read."""

import inspect
import warnings

import cooler
import h5py
import numpy as np
import pytest
from cooler._balance import ConvergenceWarning
from hypothesis import given, settings
from hypothesis import strategies as st
from maps import random_map, row_sums, stored, write_cool

import hicbalance

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
SIZES = [45, 40, 35]
TIGHT = {"tol": 1e-16, "max_iters": 2000}


@pytest.fixture(scope="module")
def clr(tmp_path_factory):
    path = tmp_path_factory.mktemp("cooler") / "map.cool"
    return cooler.Cooler(write_cool(path, random_map(sum(SIZES)), SIZES))


@pytest.mark.slow
@settings(max_examples=20)
@given(
    st.sampled_from([{}, {"cis_only": True}, {"trans_only": True}]),
    st.fixed_dictionaries(
        {},
        optional={
            "ignore_diags": st.sampled_from([False, 0, 1, 3]),
            "mad_max": st.integers(2, 6),
            "min_nnz": st.integers(10, 22),
            "min_count": st.integers(0, 90),
            "blacklist": st.lists(st.integers(0, 119), min_size=1, max_size=5),
        },
    ),
)
def test_masks_and_weights_are_coolers(clr, mode, options):
    ours, stats = hicbalance.balance_cooler(clr, **mode, **options)
    theirs, their_stats = cooler.balance_cooler(clr, **mode, **options, **TIGHT)
    assert np.all(their_stats["converged"])
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    assert list(stats) == list(their_stats)
    assert all(np.shape(stats[key]) == np.shape(their_stats[key]) for key in stats)


def test_the_signature_is_coolers():
    def shape(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert shape(hicbalance.balance_cooler) == shape(cooler.balance_cooler)


@pytest.mark.parametrize("cis_only", [False, True])
def test_scale_keeps_the_total_count(clr, cis_only):
    matrix = clr.matrix(balance=False)[:]
    mode = "cis" if cis_only else "genome"
    weights, _ = hicbalance.balance_cooler(clr, cis_only=cis_only, rescale_marginals=False)
    raw = row_sums(matrix, weights * 0 + 1, 2, SIZES, mode)
    assert row_sums(matrix, weights, 2, SIZES, mode).sum() == pytest.approx(raw.sum(), rel=1e-8)


def test_x0_masks_bins_and_is_left_alone(clr):
    x0 = np.linspace(0.5, 2, sum(SIZES))
    x0[[3, 50]] = 0, np.nan
    before = x0.copy()
    weights, _ = hicbalance.balance_cooler(clr, x0=x0)
    np.testing.assert_array_equal(x0, before)
    np.testing.assert_allclose(weights, cooler.balance_cooler(clr, x0=x0, **TIGHT)[0], rtol=1e-6)


def test_unconverged_weights_warn_and_overwrite_as_in_cooler(sample):
    clr = cooler.Cooler(f"{sample}::resolutions/100000")
    hicbalance.balance_cooler(clr, store=True)
    with pytest.warns(ConvergenceWarning, match="Raise max_iters="):
        weights, stats = hicbalance.balance_cooler(clr, store=True, max_iters=1)
    assert not stats["converged"]
    np.testing.assert_array_equal(clr.bins()["weight"][:], weights)
    weights[0] = 1  # This must not raise, since cooler's array is writable too.


def test_tol_bounds_the_variance_even_when_rtol_is_loose(clr):
    matrix = clr.matrix(balance=False)[:]
    for tol in (1e-2, 1e-14):
        result = hicbalance.balance(clr, rtol=0.1, tol=tol)
        variance = (row_sums(matrix, result.weights) * result.stats["scale"]).var()
        assert variance < tol
        assert result.stats["var"] == pytest.approx(variance, rel=1e-2, abs=1e-20)
    assert hicbalance.balance(clr, tol=0).converged


def test_attributes_stay_in_the_header_where_old_hdf5_can_copy_them(sample, cli):
    """Otherwise `cooler cp` crashes on h5py 3.11 and earlier."""
    for flags in ([], ["--cis-only"], ["--trans-only"]):
        assert cli("cool", sample, "-r", 100_000, "--force", *flags).code == 0
        with h5py.File(sample) as file:
            column = file["resolutions/100000/bins/weight"]
            assert len(column.attrs) > 8
            assert h5py.h5o.get_info(column.id).meta_size.attr.heap_size == 0


@pytest.mark.slow
@pytest.mark.parametrize("mode", [[], ["--cis-only"]])
@pytest.mark.hictkpy
def test_other_tools_read_the_weights(sample, cli, mode):
    assert cli("cool", sample, *mode).code == 0
    uri = f"{sample}::/resolutions/100000"
    clr = cooler.Cooler(uri)
    weights, _ = stored(uri)
    expected = clr.matrix(balance=False)[:] * np.outer(weights, weights)
    np.testing.assert_allclose(clr.matrix(balance=True)[:], expected)

    hictkpy = pytest.importorskip("hictkpy")
    file = hictkpy.File(str(sample), 100_000)
    assert file.avail_normalizations() == ["weight"]
    theirs = file.fetch(normalization="weight").to_numpy()
    np.testing.assert_allclose(np.nan_to_num(theirs), np.nan_to_num(expected))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # cooltools trips pandas's deprecations.
        cooltools = pytest.importorskip("cooltools")
        decay = cooltools.expected_cis(clr, smooth=False, aggregate_smoothed=False)
        insulation = cooltools.insulation(clr, [500_000])
    third = decay.query("region1 == 'chr1' and dist == 3")["balanced.avg"].item()
    assert third == pytest.approx(np.nanmean(np.diagonal(expected[:140, :140], 3)))
    np.testing.assert_array_equal(insulation["is_bad_bin"], np.isnan(weights))
    assert insulation["log2_insulation_score_500000"].notna().mean() > 0.8
