"""--mad-high, and the warning for a chromosome that loses many bins."""

import cooler
import numpy as np
import pandas as pd
import pytest
from maps import random_map, stored, write_cool
from matplotlib.figure import Figure

import hicbalance
from hicbalance import Reason, plot

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")


def test_mad_high_masks_collapsed_repeats(tmp_path, cli):
    repeats = np.where(np.isin(np.arange(100), [7, 80]), 9, 1)
    matrix = random_map(100, depth=100) * np.outer(repeats, repeats)
    path = write_cool(tmp_path / "map.cool", matrix, [60, 40])
    sums = (np.triu(matrix, 2) + np.tril(matrix, -2)).sum(axis=1)
    logs = np.log(np.concatenate([part / np.median(part) for part in np.split(sums, [60])]))
    scores = (logs - np.median(logs)) / np.median(np.abs(logs - np.median(logs)))
    for mads in (2, 6):
        reasons = hicbalance.balance(path, mad_high=mads).reasons
        np.testing.assert_array_equal(reasons == Reason.MAD_HIGH, scores > mads)
    assert np.flatnonzero(scores > 6).tolist() == [7, 80]
    table = cli("cool", path, "--mad-high", 6, "--dry-run").out
    (row,) = [line for line in table.splitlines() if "--mad-high" in line]
    assert row.endswith(" 2")
    assert "mad_high 2" in cli("cool", path, "--mad-high", 6).out
    assert cli("check", path).code == 0
    assert stored(path)[1]["hicbalance_format"] == 4
    assert "up to date" in cli("cool", path, "--mad-high", 6).out
    assert "another --mad-high" in cli("cool", path).errors[0]
    labels = plot.coverage(path, ax=Figure().add_subplot()).get_legend_handles_labels()[1]
    assert {"cutoff: mad_high=6", "high coverage"} <= set(labels)


@pytest.mark.parametrize(
    ("name", "size", "warned"),
    [("chrX", 200, True), ("chrY", 200, False), ("MT", 200, False), ("scaffold_1", 55, False)],
)
def test_a_poor_chromosome_is_named(tmp_path, name, size, warned):
    seen = np.r_[np.ones(900), np.full(size, 0.3)]
    upper = np.triu(np.random.default_rng(0).poisson(0.03 * np.outer(seen, seen)))
    bins = cooler.binnify(1000 * pd.Series({"a": 300, "b": 300, "c": 300, name: size}), 1000)
    path = write_cool(tmp_path / "map.cool", upper + upper.T, bins=bins)
    warnings = hicbalance.balance(path, method="exact").warnings
    found = [warning for warning in warnings if warning.startswith(f"{name} keeps")]
    assert len(found) == warned
    assert all("min_nnz= masks most of the rest" in warning for warning in found)


@pytest.mark.slow
def test_the_x_of_a_male_mouse_is_named(corpus):
    result = hicbalance.balance(corpus / "mouse_scc1ctrl_10kb.cool", method="exact")
    (warning,) = [each for each in result.warnings if " keeps " in each]
    bins = result.to_frame().query("reason != 'empty'")
    shares = bins["weight"].notna().groupby(bins["chrom"], observed=True).mean()
    assert warning.startswith(f"chrX keeps {shares['chrX']:.0%} of its non-empty bins")
    assert f"chromosome {shares.filter(regex='chr[0-9]').median():.0%}: min_nnz=" in warning
