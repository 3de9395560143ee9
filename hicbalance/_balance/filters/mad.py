"""cooler's MAD-max filter, and its mirror image for bins with too many contacts."""

from itertools import pairwise

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._balance.filters.base import Cut
from hicbalance._balance.problem import Problem
from hicbalance._contacts.base import Coverage


def far_below(coverage: Coverage, problem: Problem, mads: float) -> Cut | None:
    return _cut(coverage, problem, -mads)


def far_above(coverage: Coverage, problem: Problem, mads: float) -> Cut | None:
    return _cut(coverage, problem, mads)


def _cut(coverage: Coverage, problem: Problem, mads: float) -> Cut | None:
    beyond, limits = mad_filter(coverage.sums, problem.genome.offsets, mads, problem.targets)
    if problem.targets is not None:
        beyond &= problem.targets > 0  # A bin with no target has no cutoff.
    limits = limits[(limits > 0) & (limits < np.inf)]
    return (beyond, float(limits.min()), float(limits.max())) if len(limits) else None


def mad_filter(
    sums: Vector, chrom_offsets: Indices, mads: float, targets: Vector | None = None
) -> tuple[Mask, Vector]:
    """Return the bins beyond `mads` from the median, up or down, and each one's cutoff."""
    if targets is not None:
        sums = np.divide(sums, targets, out=np.zeros(len(sums)), where=targets > 0)
    parts = (sums[lo:hi] for lo, hi in pairwise(chrom_offsets.tolist()))
    medians = np.repeat([median(part[part > 0]) for part in parts], np.diff(chrom_offsets))
    relative = sums / medians
    logs = np.log(relative[relative > 0])
    centre = median(logs)
    cutoff = np.exp(min(centre + mads * median(np.abs(logs - centre)), 300.0))
    beyond = relative < cutoff if mads < 0 else relative > cutoff
    return beyond, medians * (cutoff if targets is None else cutoff * targets)


def median(values: Vector) -> float:
    """Return what np.median does, or NaN, several times faster. Reorders `values`."""
    if not len(values):
        return np.nan
    middle = len(values) // 2
    values.partition(middle)
    upper = values[middle]
    return float(upper if len(values) % 2 else (values[:middle].max() + upper) / 2)
