"""The filters. Each sees the whole map, and none sees another's mask."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Indices, Mask, Vector
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._contacts.base import Coverage

Cut = tuple[Mask, float, float]  # The bins that it takes, and the range of the cutoffs.


class Filter(NamedTuple):
    """It runs unless its option is 0. `cut` gets that option's value, and may find no cutoff."""

    cut: Callable[[Coverage, Problem, float], Cut | None]
    reason: Reason
    relax: str  # What to do to the option to keep more bins.
    unit: str = "contacts"
    side: int = -1  # It masks what lies below its cutoff or, if this is 1, above.


class Cutoff(NamedTuple):
    """What one filter asks of a bin, and how many non-empty bins it takes.

    `least` and `most` are in partners for ``min_nnz`` and in contacts for the others. They
    differ for ``mad_max`` and ``mad_high``, whose cutoffs depend on the chromosome.
    """

    option: str
    least: float
    most: float
    removes: int


class Filtered(NamedTuple):
    """A mask: the reason for each bin, 0 where it may get a weight."""

    reasons: Bytes
    cutoffs: tuple[Cutoff, ...]
    occupied: Mask  # The non-empty bins.
    median_partners: float  # Among them.


def apply_filters(coverage: Coverage, problem: Problem) -> Filtered:
    """Give each bin the first reason that applies: the user's own, then the filters in order."""
    occupied = coverage.sums > 0
    reasons = np.zeros(len(occupied), dtype=np.uint8)
    cutoffs = []

    def mask(bins: Mask, reason: Reason) -> None:
        reasons[bins & (reasons == 0)] = reason

    if problem.included is not None:
        mask(~problem.included, Reason.OUTSIDE)
    if problem.blacklist is not None:
        mask(problem.blacklist, Reason.BLACKLISTED)
    if problem.targets is not None:
        mask(problem.targets == 0, Reason.NO_TARGET)
    mask(~occupied, Reason.EMPTY)
    for option, rule in FILTERS.items() if occupied.any() else ():
        value = float(getattr(problem.options, option))
        if value and (cut := rule.cut(coverage, problem, value)):
            mask(cut[0], rule.reason)
            cutoffs.append(Cutoff(option, *cut[1:], int(np.count_nonzero(cut[0] & occupied))))
    if problem.excluded is not None:
        reasons = np.where(problem.excluded, problem.excluded, reasons)
    partners = median(coverage.partners[occupied]) if occupied.any() else 0.0
    return Filtered(reasons, tuple(cutoffs), occupied, partners)


def few_partners(coverage: Coverage, _: Problem, limit: float) -> Cut:
    return coverage.partners < limit, limit, limit


def low_count(coverage: Coverage, _: Problem, limit: float) -> Cut:
    return coverage.sums < limit, limit, limit


def low_percentile(coverage: Coverage, problem: Problem, percent: float) -> Cut:
    """Cut at the row sum below which lie `percent` of the non-empty bins, as iced finds it."""
    positive = coverage.sums[coverage.sums > 0]
    rank = int(len(positive) * (percent / 100))
    return low_count(coverage, problem, float(np.partition(positive, rank)[rank]))


def far_below(coverage: Coverage, problem: Problem, mads: float) -> Cut | None:
    return _far(coverage, problem, -mads)


def far_above(coverage: Coverage, problem: Problem, mads: float) -> Cut | None:
    return _far(coverage, problem, mads)


def _far(coverage: Coverage, problem: Problem, mads: float) -> Cut | None:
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


# By their options, in the order in which they give reasons.
FILTERS = {
    "min_nnz": Filter(few_partners, Reason.FEW_PARTNERS, "lower", "partners"),
    "min_count": Filter(low_count, Reason.LOW_COUNT, "lower"),
    "min_percentile": Filter(low_percentile, Reason.LOW_COUNT, "lower"),
    "mad_max": Filter(far_below, Reason.MAD, "raise"),
    "mad_high": Filter(far_above, Reason.MAD_HIGH, "raise", side=1),
}
