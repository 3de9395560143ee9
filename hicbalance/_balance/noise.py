"""The sampling error of log weights, and whether it rivals their spread."""

import math

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.model import product
from hicbalance._balance.problem import Problem
from hicbalance._contacts.base import Contacts
from hicbalance._errors import flag

# A weight also inherits its partners' errors, which the formula leaves out. This is measured:
# on thinned maps, it brings nominal 90% intervals from 87% to 91%.
INHERITED = 1.15
RIVALS = 0.5  # The share of the spread from which shrinking pays.
NEGLIGIBLE = 0.1  # An error that is harmless however even the weights are.
ENOUGH = 400.0  # Contacts a bin for a negligible error, once merging has put half on the diagonals.
FEWEST_BINS = 20  # A coarser map with fewer has too few partners to pass the filters.
SAMPLE = 1 << 16  # Bins enough to judge a map by.


def standard_errors(
    contacts: Contacts, weights: Vector, totals: Vector, prior_variance: Vector | float = 0.0
) -> Vector:
    """Return the Poisson error of each log weight, where row i's equation sums to totals[i]."""
    with np.errstate(over="ignore", invalid="ignore"):  # Weights that ran away have no error.
        squares = product(contacts, np.nan_to_num(weights * weights, copy=False), rough=True)
        return INHERITED * weights * np.sqrt(squares + prior_variance) / totals


def noise_warnings(weights: Vector, stderr: Vector, scale: Vector, problem: Problem) -> list[str]:
    """Warn if exact weights are mostly noise. `scale` is each block's contacts a bin."""
    bins = np.flatnonzero(np.isfinite(stderr))
    if not len(bins := bins[:: 1 + len(bins) // SAMPLE]):
        return []
    blocks, logs = np.searchsorted(problem.block_offsets, bins, "right") - 1, np.log(weights[bins])
    logs -= (np.bincount(blocks, logs) / np.maximum(1, np.bincount(blocks)))[blocks]
    error, spread = float(np.median(stderr[bins])), float(logs.std())
    if error < max(RIVALS * spread, NEGLIGIBLE):
        return []
    merged, size = max(2.0, ENOUGH / float(np.median(scale[blocks]))), problem.genome.binsize
    coarser = f"bins {math.ceil(merged):,} times as large"
    if size:
        unit = 10 ** math.floor(math.log10(size * merged))
        rounded = next(unit * step for step in (1, 2, 5, 10) if unit * step >= size * merged)
        coarser, merged = f"a coarser resolution of {rounded:,} bp", rounded / size
    if np.diff(problem.block_offsets).max() < FEWEST_BINS * merged:
        coarser = "a deeper map"
    return [
        f"the weights are mostly noise: their sampling error is {error:.2f}, and their whole "
        f"spread {spread:.2f} (in log units). Use {flag('method', 'shrink')}, or {coarser}."
    ]
