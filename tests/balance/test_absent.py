"""A chromosome that has only stray reads is masked, and named."""

import numpy as np
import pytest
from maps import bin_table
from planted import BINS, SIZES, balance, between, planted

import hicbalance
from hicbalance import Reason

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
ON_CHR3 = between(500, BINS)


def with_dose(depth, dose):
    return planted(depth, np.where(ON_CHR3, dose, 1), cis=np.minimum)[0]


@pytest.mark.parametrize("method", ["auto", "exact", "shrink", "vc", "vc-sqrt"])
@pytest.mark.parametrize("depth", [3, 40, 20_000])
def test_stray_reads_are_masked_under_every_method(method, depth):
    result = balance(with_dose(depth, 0.03), method=method, min_nnz=0)
    assert set(result.reasons[ON_CHR3]) - {Reason.EMPTY} == {Reason.ABSENT}
    (line,) = [warning for warning in result.warnings if "absent" in warning]
    assert "coverage: chr3." in line


@pytest.mark.parametrize("dose", [0.15, 0.5])
@pytest.mark.parametrize("depth", [8, 2000])
def test_a_single_copy_or_less_stays(dose, depth):
    result = balance(with_dose(depth, dose))
    assert "absent" not in result.masked


@pytest.mark.parametrize("options", [{"chroms": "chr1,chr2,chr3"}, {"preset": "cooler"}])
def test_chroms_or_a_preset_keeps_an_absent_chromosome(options):
    result = balance(with_dose(20_000, 0.03), **options)
    assert np.isfinite(result.weights[ON_CHR3]).mean() > 0.9
    assert result.warnings == ()


def test_empty_bins_of_an_absent_chromosome_are_masked_where_other_empty_bins_stay():
    upper = np.triu(np.random.default_rng(0).poisson(0.8 / 500, (BINS, BINS)), 2)
    upper[:, 500:] = 0
    upper[[10, 20, 30], [550, 552, 554]] = 1
    result = balance(upper + upper.T)
    assert result.masked["absent"] == 3
    assert result.kept > 450
    assert np.isnan(result.weights[ON_CHR3]).all()


def test_a_low_target_explains_low_coverage():
    result = balance(with_dose(20_000, 0.03), targets=np.where(ON_CHR3, 0.03, 1))
    assert np.isfinite(result.weights[ON_CHR3]).mean() > 0.9


def test_a_small_included_part_is_judged_by_its_own_size():
    upper = np.triu(np.random.default_rng(0).poisson(0.004, (BINS, BINS)))
    included = between(0, 300) | (ON_CHR3 & (np.arange(BINS) % 17 == 0))
    assert "absent" not in balance(upper + upper.T, include=included).masked


def test_a_chromosome_that_is_hard_to_map_stays():
    mappable = between(0, 512)
    result = balance(planted(2000, mappable * np.where(ON_CHR3, 0.5, 1), cis=np.minimum)[0])
    assert np.isfinite(result.weights[500:512]).mean() > 0.8


def test_a_contig_may_lack_contacts_by_chance():
    matrix = planted(3)[0]
    matrix[-5:] = matrix[:, -5:] = 0
    matrix[-1, 9] = matrix[9, -1] = 1
    assert np.isfinite(balance(matrix, [300, 295, 5]).weights[-1])


def test_a_contig_shorter_than_a_bin_is_not_absent():
    bins = bin_table([300, 299, 1])
    bins.loc[BINS - 1, "end"] = 40
    matrix = planted(20_000, np.where(between(BINS - 1, BINS), 0.04, 1))[0]
    assert np.isfinite(hicbalance.balance(matrix, bins=bins).weights[-1])


def test_in_cis_only_a_long_chromosome_is_absent_but_not_a_short_contig():
    assert balance(with_dose(20_000, 0.03), SIZES, cis_only=True).masked["absent"] == 100
    even = np.full((BINS, BINS), 30) + np.random.default_rng(0).poisson(5, BINS) * np.eye(BINS)
    result = balance(even + planted(100)[0], [582, 18], cis_only=True, mad_max=0)
    assert np.isfinite(result.weights[582:]).all()


def test_the_flys_y_is_masked(corpus):
    result = hicbalance.balance(corpus / "fly_4dn_v9.hic", resolution=100_000)
    assert result.to_frame().query("chrom == 'chrY'")["weight"].isna().all()
    assert np.nanmax(result.weights) < 20 * np.nanmedian(result.weights)
