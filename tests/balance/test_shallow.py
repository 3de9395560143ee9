"""Weights for shallow maps, judged by what people compute from them."""

import cooler
import numpy as np
import pytest
from maps import bin_table, pixel_table, stored, write_cool
from planted import BINS, SIZES, balance, between, planted
from scipy import sparse

import hicbalance
from hicbalance import Reason

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
WIDE = 20_000  # Bins, for a pileup with little noise.
VISIBILITY = np.random.default_rng(0).lognormal(0, 0.35, WIDE)


def draw(depth, seed=0, visibility=VISIBILITY):
    """Every pair of bins meets as often as their visibilities say, so a right pileup is 1."""
    rng = np.random.default_rng(seed + 1)
    size = len(visibility)
    ends = rng.choice(size, (2, int(depth * size / 2)), p=visibility / visibility.sum())
    matrix = sparse.csr_array((np.ones(ends.shape[1], np.int32), tuple(ends)), (size, size))
    return matrix + matrix.T


def pileup(matrix, weights):
    """Return the mean pixel between the most visible bins, over that between any bins."""
    x = np.nan_to_num(weights)
    anchors = x * (np.quantile(VISIBILITY, 0.8) < VISIBILITY)
    means = [v @ matrix @ v / np.count_nonzero(v) ** 2 for v in (anchors, x)]
    return means[0] / means[1]


def error(weights):
    return np.nanstd(np.log(weights * VISIBILITY))


@pytest.mark.parametrize(("depth", "method"), [(5, "shrink"), (45, "shrink"), (60, "exact")])
def test_the_default_leaves_no_visibility_in_a_pileup(depth, method):
    matrix = draw(depth)
    result = hicbalance.balance(matrix)
    assert result.stats["method"] == method
    assert result.warnings == ()
    assert result.kept > 0.97 * WIDE
    assert pileup(matrix, result.weights) == pytest.approx(1, abs=0.5 / depth + 0.02)
    np.testing.assert_array_equal(result.weights, hicbalance.balance(matrix, method=method).weights)


def test_a_high_strength_is_precise_and_biased():
    matrix = draw(10)
    usual = hicbalance.balance(matrix)
    strong = hicbalance.balance(matrix, shrink_strength=8)
    assert error(strong.weights) < 0.7 * error(usual.weights)
    assert pileup(matrix, strong.weights) > 1.3


def test_a_pile_up_does_not_weaken_the_shrinking():
    matrix = planted(5)[0]
    usual = balance(matrix).weights
    matrix[10, 500] = matrix[500, 10] = 10**9
    assert np.nanmedian(np.abs(np.log(balance(matrix).weights / usual))) < 0.05


def test_fewer_contacts_give_a_larger_standard_error():
    matrix = draw(4)
    contacts = matrix.sum(axis=1)
    stderr = hicbalance.balance(matrix).stderr
    typical = [np.nanmedian(stderr[contacts == count]) for count in (1, 2, 3, 8)]
    assert typical == sorted(typical, reverse=True)
    assert typical[0] > 0.7


@pytest.mark.parametrize("depth", [20, 3000])
def test_poor_bins_are_masked_at_every_depth(depth):
    poor = np.arange(BINS) % 20 == 7
    result = balance(planted(depth, np.where(poor, 0.1, 1))[0], method="shrink")
    assert np.isnan(result.weights[poor]).mean() > 0.9
    assert np.isfinite(result.weights[~poor]).mean() > 0.97


def test_single_contacts_are_not_masked_for_lack_of_a_spread():
    matrix = planted(0.5, np.where(between(500, BINS), 2.5, 1))[0]
    assert "mad" not in balance(matrix).masked


@pytest.mark.parametrize(("depth", "stay"), [(0.5, True), (1.3, True), (2.5, False), (6, False)])
def test_empty_bins_stay_only_where_insulation_needs_them(depth, stay):
    visibility = VISIBILITY.copy()
    visibility[5000:5100] = visibility[:3] = 0
    matrix = sparse.triu(draw(depth, visibility=visibility), 2)
    matrix = matrix + matrix.T
    kept = np.isfinite(hicbalance.balance(matrix).weights)
    empty = matrix.sum(axis=1) == 0
    assert not kept[visibility == 0].any()
    if stay:
        assert kept[empty].mean() > 0.9
    else:
        assert not kept[empty].any()
    assert kept.mean() ** 2 > 0.66  # cooltools needs that share of a window's pixels.
    assert np.isnan(hicbalance.balance(matrix, min_nnz=1).weights[empty]).all()


def test_a_shared_mask_leaves_shallow_samples_enough_bins_for_insulation():
    results = hicbalance.balance_together([draw(3, seed, VISIBILITY[:4000]) for seed in range(6)])
    assert results[0].kept > 0.9 * 4000


@pytest.mark.parametrize("seed", [2, 3])
def test_check_passes_a_shared_mask_whose_counts_tie_at_a_threshold(tmp_path, cli, seed):
    # With a median of 15, many bins have exactly the 0.8 of it at which a lost copy begins.
    stretches = np.repeat(np.random.default_rng(seed).choice([1, 1, 1, 0.65], 100), 40)
    visibility = stretches * VISIBILITY[:4000]
    paths = [
        write_cool(tmp_path / f"{depth}.cool", draw(depth, seed, visibility)) for depth in (16, 1)
    ]
    assert cli("cool", *paths, "--shared-mask", "--min-nnz", 1).code == 0
    assert cli("check", *paths).code == 0


def test_scattered_dead_bins_of_a_deeper_map_are_masked():
    dead = np.arange(BINS) % 3 == 1
    np.testing.assert_array_equal(balance(planted(40, ~dead)[0]).reasons == Reason.EMPTY, dead)


@pytest.mark.parametrize("depth", [1, 10, 40])
@pytest.mark.parametrize("factor", [np.int32(10), np.float32(0.37), 1e-6])
def test_a_shallow_map_times_a_constant_is_the_same_map(tmp_path, cli, depth, factor):
    matrix = planted(depth, spread=0.3)[0]
    plain = balance(matrix)
    path = write_cool(tmp_path / "a.cool", matrix.astype(type(factor)) * factor, SIZES)
    (scaled,) = hicbalance.balance_file(path).values()
    np.testing.assert_allclose(scaled.weights * np.sqrt(factor), plain.weights, rtol=1e-5)
    np.testing.assert_allclose(scaled.stderr, plain.stderr, rtol=2e-3)
    assert scaled.stats["median_contacts"] == plain.stats["median_contacts"]
    assert cli("check", path).code == 0
    assert "up to date" in cli("cool", path).out


def test_a_deep_map_is_not_measured_by_its_rarest_value():
    matrix = planted(30_000)[0]
    assert matrix.min(where=matrix > 0, initial=9) == 1
    assert "one_contact" not in balance(matrix * 10).stats


@pytest.mark.parametrize("options", [{"prior": "pooled"}, {"pooled": True}])
def test_cells_with_scaled_counts_are_pooled_by_their_contacts(options):
    cells = [draw(6, seed, VISIBILITY[:2000]) for seed in range(3)]
    factors = [0.37, 1, 12]
    plain = hicbalance.balance_together(cells, **options)
    scaled = [cell * factor for cell, factor in zip(cells, factors, strict=True)]
    results = hicbalance.balance_together(scaled, **options)
    for result, expected, factor in zip(results, plain, factors, strict=True):
        np.testing.assert_allclose(result.weights * np.sqrt(factor), expected.weights, rtol=1e-6)


@pytest.fixture
def prior(tmp_path):
    """Return a function that writes a prior whose weights are one over a visibility."""

    def write(visibility):
        bins = bin_table([len(visibility)]).assign(weight=1 / visibility)
        path = str(tmp_path / "prior.cool")
        cooler.create_cooler(path, bins, pixel_table(np.eye(2)))
        return path

    return write


@pytest.mark.parametrize(("noise", "gain"), [(0, 0.35), (0.15, 0.85), (0.4, 1)])
def test_a_prior_shrinks_as_far_as_it_predicts(prior, noise, gain):
    matrix = draw(20)
    guess = VISIBILITY * np.random.default_rng(9).lognormal(0, noise, WIDE)
    helped = hicbalance.balance(matrix, prior=prior(guess))
    alone = hicbalance.balance(matrix)
    # These anchors stand out twice as far as those of real maps.
    assert pileup(matrix, helped.weights) == pytest.approx(1, abs=0.07)
    assert error(helped.weights) < gain * error(alone.weights)
    misses = np.log(helped.weights * VISIBILITY)
    covered = np.abs(misses - np.nanmean(misses)) < 1.645 * helped.stderr
    assert covered.sum() > 0.85 * helped.kept


def test_a_prior_of_the_wrong_amplitude_is_followed_in_part(prior):
    result = hicbalance.balance(draw(20), prior=prior(VISIBILITY**2))
    assert result.stats["shrink_trust"] == 0.5


def test_bins_that_the_prior_masks_are_not_shrunk_towards_the_mean(prior):
    matrix = draw(20)
    unknown = np.quantile(VISIBILITY, 0.8) < VISIBILITY
    result = hicbalance.balance(matrix, prior=prior(np.where(unknown, np.nan, VISIBILITY)))
    assert result.stats["shrink_strength"] > 5
    assert pileup(matrix, result.weights) == pytest.approx(1, abs=0.07)


def test_a_prior_keeps_the_bins_that_are_empty_by_chance_and_no_deletion(prior):
    visibility = VISIBILITY.copy()
    visibility[5000:5010] = 0
    matrix = draw(4, visibility=visibility)
    kept = np.isfinite(hicbalance.balance(matrix, prior=prior(VISIBILITY)).weights)
    assert kept[matrix.sum(axis=1) == 0].mean() > 0.9
    assert not kept[5000:5010].any()


@pytest.mark.parametrize("where", ["sample", "prior"])
def test_a_pile_up_in_either_map_costs_no_trust(prior, where):
    visibilities = {"sample": VISIBILITY[:3000].copy(), "prior": VISIBILITY[:3000].copy()}
    visibilities[where][:25] *= 30 if where == "sample" else 1e4
    matrix = draw(20, visibility=visibilities["sample"])
    result = hicbalance.balance(matrix, prior=prior(visibilities["prior"]))
    assert result.stats["shrink_strength"] > 2


def test_a_named_strength_overrides_what_a_prior_earns(prior):
    result = hicbalance.balance(draw(20), prior=prior(VISIBILITY), shrink_strength=3)
    assert result.stats["shrink_strength"] == 3
    assert not result.stats["shrink_strength_fitted"]


def test_unrelated_priors_earn_no_trust(prior):
    visibility = VISIBILITY[:300]
    matrix = draw(30, visibility=visibility)
    rng = np.random.default_rng(5)
    alone = hicbalance.balance(matrix).weights
    for _ in range(12):
        result = hicbalance.balance(matrix, prior=prior(rng.lognormal(0, 0.05, 300)))
        assert result.stats["shrink_trust"] == 0
        np.testing.assert_array_equal(result.weights, alone)


def test_any_small_map_gets_sound_weights_or_a_reason(prior):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        size = int(rng.choice([3, 6, 20, 90]))
        seen = rng.lognormal(0, rng.choice([0, 0.3, 3]), size) * (rng.random(size) < 0.8)
        upper = np.triu(rng.poisson(np.outer(seen, seen) * rng.choice([0.02, 1, 1e6])))
        options = {"cis_only": seed % 2 == 0, "ignore_diags": seed % 3}
        if rng.random() < 0.5:
            options["targets"] = rng.lognormal(0, 1, size) * (rng.random(size) < 0.9)
        if rng.random() < 0.5:
            options["prior"] = prior(np.where(seen > 0, seen, 1) ** rng.choice([1, 5]))
        bins = None if "prior" in options else bin_table([size // 3, size - size // 3])
        result = hicbalance.balance(upper + upper.T, bins=bins, method="shrink", **options)
        assert result.status in ("converged", "empty"), seed
        np.testing.assert_array_equal(result.weights > 0, result.reasons == 0)


def test_constant_terms_take_no_space_and_survive_a_copy_of_the_column(tmp_path, cli):
    path = write_cool(tmp_path / "a.cool", planted(10)[0], SIZES)
    hicbalance.balance_file(path)
    with cooler.Cooler(path).open("r+") as group:
        assert set(group["hicbalance/weight"]) == {"reasons", "stderr"}
        del group["hicbalance"]
    assert stored(path)[1]["pseudo"] > 0
    assert cli("check", path).code == 0
