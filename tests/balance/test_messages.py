"""A message blames the cause that masked the bins, and its advice works."""

import json
import re

import cooler
import numpy as np
import pytest
from maps import bin_table, random_map, write_cool

import hicbalance

DENSE = np.round(200 / (1 + np.abs(np.subtract.outer(np.arange(100), np.arange(100))))).astype(int)
quiet = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")


@quiet
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"targets": np.arange(100) < 40}, "targets= masks 60% of the non-empty bins."),
        ({"blacklist": np.arange(80)}, "blacklist= masks 80% of the non-empty bins."),
        ({"min_percentile": 40}, "min_percentile= masks 40% of the non-empty bins. Lower"),
    ],
)
def test_a_cause_that_takes_most_bins_is_named_alone(options, words):
    result = hicbalance.balance(DENSE, **{"mad_max": 50} | options)
    (warning,) = result.warnings
    assert warning.startswith(words)
    assert {c.option: c.removes for c in result.cutoffs}["mad_max"] == 0


@quiet
def test_bins_stranded_by_a_blacklist_blame_the_blacklist():
    message = hicbalance.balance(DENSE, blacklist=np.arange(98), mad_max=0).message
    assert message.endswith("blacklist= masks 98). Shorten the blacklist.")
    assert "min_nnz=" not in message


@quiet
@pytest.mark.parametrize(
    ("bins", "options", "advice"),
    [
        (4, {}, "Use a finer resolution, or lower min_nnz= and lower ignore_diags=."),
        (11, {}, "Use a finer resolution, or lower min_nnz=."),
        (100, {"min_nnz": 99}, "Use a finer resolution, or lower min_nnz=."),
        (100, {"min_count": 1e6}, "Use a coarser resolution, or lower min_count=."),
        (100, {"min_nnz": 99, "min_count": 1e6}, "lower min_nnz= and lower min_count=."),
    ],
)
def test_following_the_advice_gives_weights(bins, options, advice):
    matrix = DENSE[:bins, :bins]
    assert hicbalance.balance(matrix, **options).message.endswith(advice)
    lowered = dict.fromkeys(re.findall(r"lower (\w+)=", advice), 0)
    assert hicbalance.balance(matrix, **options | lowered).converged


def test_a_map_with_no_trans_only_weights_has_no_unbalanceable_bins(tmp_path, cli):
    path = write_cool(tmp_path / "map.cool", DENSE, [70, 30])
    ran = cli("cool", path, "--trans-only", "--mad-max", 0, "--convergence-policy", "store_nan")
    assert ran.out.endswith("no_solution 100\n")
    assert "no trans-only weights" in cli("check", path).errors[0]


def test_nothing_is_called_stored_in_an_output_that_is_not_written(sample, tmp_path, cli):
    copy = tmp_path / "copy.mcool"
    summary = tmp_path / "s.json"
    ran = cli("cool", sample, "-o", copy, "--min-nnz", 10**6, "--json", summary)
    assert ran.code == 1
    assert not copy.exists()
    assert ran.out.count("empty, discarded") == 3
    assert {m["action"] for m in json.loads(summary.read_text())["matrices"]} == {"discarded"}


def test_options_that_cannot_apply_are_named(sample, cli):
    with pytest.warns(hicbalance.HicBalanceWarning, match="cis_only changes nothing"):
        hicbalance.balance(random_map(60), cis_only=True)
    clr = cooler.Cooler(f"{sample}::/resolutions/500000")
    with pytest.warns(hicbalance.HicBalanceWarning, match="trans_only is ignored"):
        hicbalance.balance_cooler(clr, cis_only=True, trans_only=True)
    ran = cli("cool", sample, "--check", "--cis-only", "--json", "s.json")
    assert "with --check, these have no effect: --cis-only, --json." in ran.err
    assert "no effect: --output" in cli("cool", sample, "--dry-run", "-o", "copy.mcool").err
    assert cli("cool", sample, "--targets-column", "cn").code == 2


def test_targets_column_chooses_the_profile(tmp_path, cli):
    path = write_cool(tmp_path / "map.cool", DENSE)
    table = tmp_path / "calls.tsv"
    table.write_text("chrom start end a b\nchr1 0 50000 9 1\nchr1 50000 100000 9 2\n")
    expected = hicbalance.balance(DENSE, targets=np.repeat([1, 2], 50)).weights
    for column in ("b", 5):
        ran = cli("cool", path, "--stdout", "--targets", table, "--targets-column", column)
        np.testing.assert_array_equal([float(w or "nan") for w in ran.out.splitlines()], expected)


def poor_chromosome(shares, sizes):
    """Return the warnings for a map in which these shares of each chromosome's bins are poor."""
    poor = np.concatenate(
        [np.arange(size) * 0.618 % 1 < share for size, share in zip(sizes, shares, strict=True)]
    )
    seen = np.where(poor, 1, 4)
    matrix = np.outer(seen, seen)
    limit = 2.5 * seen.sum()
    result = hicbalance.balance(matrix, bins=bin_table(sizes), mad_max=0, min_count=limit)
    return [warning for warning in result.warnings if "median chromosome" in warning]


@quiet
@pytest.mark.parametrize(
    ("shares", "sizes", "named"),
    [
        ([0, 0, 0.3], [100] * 3, True),
        ([0, 0, 0.15], [100] * 3, False),
        ([0.5, 0.5, 0.72], [200] * 3, False),
        ([0.3, 0.3, 0.52], [55] * 3, False),
        ([0, 0, 0, 0.5], [300, 300, 300, 55], False),
        ([0, 0, 0, 0.5], [100, 100, 100, 40], False),
        ([0, 0.5], [100] * 2, False),
    ],
    ids=["poor", "a little", "all are poor", "by chance", "a scaffold", "few bins", "two"],
)
def test_a_chromosome_that_loses_far_more_is_named(shares, sizes, named):
    assert len(poor_chromosome(shares, sizes)) == named


@quiet
def test_a_cause_that_takes_few_bins_is_not_named():
    assert hicbalance.balance(DENSE, blacklist=np.arange(40), mad_max=0).warnings == ()
    assert hicbalance.balance(DENSE, min_percentile=15, mad_max=0).warnings == ()


@quiet
def test_a_sample_without_contacts_does_not_blame_the_pools_bins():
    _, empty = hicbalance.balance_together([DENSE, 0 * DENSE], pooled=True)
    assert empty.status == "empty"
    assert empty.message.startswith("this sample has no contacts")
