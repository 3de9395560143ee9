"""What the default's MAD filter allows for: drafts and lost copies."""

import numpy as np
import pytest
from maps import bin_table
from planted import BINS, balance, between, planted
from scipy import sparse

import hicbalance
from hicbalance import Reason

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
POOR = np.where(np.arange(BINS) == 550, 0.3, 1)


def same_mask_as_cooler(matrix, sizes, **options):
    ours = balance(matrix, sizes, min_nnz=0, **options)
    theirs = balance(matrix, sizes, min_nnz=0, preset="cooler", **options)
    return np.array_equal(ours.reasons, theirs.reasons) and ours.cutoffs == theirs.cutoffs


@pytest.mark.parametrize("length", [1, 2, 5, 10])
@pytest.mark.parametrize("real", [[300], [300, 200]])
def test_a_draft_keeps_its_real_chromosomes(length, real):
    matrix = planted(3000)[0]
    end = sum(real)
    whole = balance(matrix)
    draft = balance(matrix, real + [length] * ((BINS - end) // length))
    shares = [np.isfinite(result.weights[:end]).mean() for result in (whole, draft)]
    assert abs(shares[0] - shares[1]) < 0.03


@pytest.mark.parametrize("sizes", [[300] + [1] * 300, [1] * 600, [10] + [1] * 590])
def test_small_contigs_are_judged_against_the_genome(sizes):
    result = balance(planted(3000, POOR)[0], sizes)
    assert result.reasons[550] == Reason.MAD
    assert result.kept > 570


def test_one_contig_of_a_few_bins_does_not_set_the_spread_of_a_draft():
    dose = np.random.default_rng(0).lognormal(0, 0.3, BINS)
    dose[280:320] = 1
    matrix = planted(3000, dose, spread=0.02)[0]
    assert balance(matrix, [2] * 145 + [20] + [2] * 145).kept > 570


@pytest.mark.parametrize(
    "sizes", [[12] * 50, [300, 290, 10], [300] + [30] * 10], ids=["coarse", "chrM", "scaffolds"]
)
def test_what_is_not_a_draft_gets_coolers_mask(sizes):
    assert same_mask_as_cooler(planted(3000, POOR)[0], sizes)


def test_in_cis_small_contigs_are_not_held_against_large_ones():
    result = balance(planted(30_000)[0], [300] + [15] * 20, cis_only=True, min_nnz=0)
    assert np.isfinite(result.weights[300:]).mean() > 0.9


def test_a_contig_shorter_than_a_bin_is_judged_by_its_length():
    widths = np.where(between(500, BINS), np.linspace(0.05, 1, BINS)[::-1] + 0.02, 1).round(3)
    bins = bin_table([500] + [1] * 100)
    bins["end"] = bins["start"] + (1000 * widths).astype(int)
    seen = widths * np.where(np.arange(BINS) == 510, 0.2, 1)
    means = 300 * np.outer(*[seen * np.random.default_rng(0).lognormal(0, 0.1, BINS)] * 2)
    upper = np.triu(np.random.default_rng(1).poisson(means))
    result = hicbalance.balance(upper + upper.T, bins=bins)
    assert np.isfinite(result.weights[500:]).mean() > 0.9
    assert np.isnan(result.weights[510])


def with_dose(lo, hi, dose, depth=5000, spread=0.08):
    doses = np.ones(BINS)
    doses[lo:hi] = dose
    return planted(depth, doses, spread=spread, cis=np.minimum)[0]


def is_announced(result):
    return any("lost copy" in warning for warning in result.warnings)


@pytest.mark.parametrize(("lo", "hi"), [(0, 60), (100, 130), (380, 440), (0, 140)])
def test_a_lost_copy_is_kept_and_mentioned_but_a_poor_bin_in_it_is_not(lo, hi):
    matrix = with_dose(lo, hi, np.where(np.arange(hi - lo) == 15, 0.1, 0.5))
    result = balance(matrix)
    assert np.isfinite(result.weights[lo:hi]).mean() > 0.9
    assert result.reasons[lo + 15] == Reason.MAD
    assert is_announced(result)
    assert np.isfinite(balance(matrix, preset="cooler").weights[lo:hi]).mean() < 0.6


def test_a_loss_of_nearly_half_a_chromosome_is_held_against_the_rest():
    assert not same_mask_as_cooler(with_dose(0, 148, 0.5, spread=0.15), [300, 200, 100])


@pytest.mark.parametrize(
    ("hi", "dose"),
    [(115, 0.5), (160, 0.2), (160, 0.72), (160, np.tile([0.25, 0.4, 0.6, 0.75], 15))],
    ids=["short", "too low", "too high", "uneven"],
)
def test_what_is_not_a_lost_copy_gets_coolers_mask(hi, dose):
    assert same_mask_as_cooler(with_dose(100, hi, dose, spread=0.04), [300, 200, 100])


def test_a_short_loss_that_bias_explains_is_not_announced():
    matrix = with_dose(100, 126, 0.5, spread=0.2)
    assert not same_mask_as_cooler(matrix, [300, 200, 100])
    assert not is_announced(balance(matrix))


@pytest.mark.parametrize("depth", [7, 200])
def test_a_long_loss_is_announced_only_where_its_bins_stand_out_from_chance(depth):
    dose = np.where(np.arange(5000) // 600 == 3, 0.5, 1)
    ends = np.random.default_rng(0).choice(5000, (2, depth * 2500), p=dose / dose.sum())
    matrix = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (5000, 5000))
    bins = bin_table([5000])
    assert is_announced(hicbalance.balance(matrix + matrix.T, bins=bins)) == (depth > 100)


@pytest.mark.slow
def test_a_real_diploid_map_announces_no_loss(corpus):
    assert hicbalance.balance(corpus / "mouse_scc1ctrl_10kb.cool", max_iters=0).warnings == ()
