"""The filters. Each sees the whole map, and none sees another's mask."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Mask, median
from hicbalance._balance.absent import absent_chromosomes
from hicbalance._balance.capture import has_scattered_baits
from hicbalance._balance.mad import mad_filter
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._balance.stretches import Stretch
from hicbalance._contacts.base import Coverage


class Cut(NamedTuple):
    """The bins that a filter takes, the range of its cutoffs, and stretches that it has spared."""

    bins: Mask
    least: float
    most: float
    spared: Sequence[Stretch] = ()


class Filter(NamedTuple):
    """It runs unless its option is 0. `cut` gets that option's value, and may find no cutoff."""

    cut: Callable[[Coverage, Problem, float], Cut | None]
    reason: Reason
    relax: str  # What to do to the option to keep more bins.
    unit: str = "contacts"
    side: int = -1  # It masks what lies below its cutoff or, if this is 1, above.
    asks_for_contacts: bool = True  # Whether an empty bin fails it, even if empty by chance.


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
    lost_copies: Sequence[Stretch]
    absent: Sequence[str]  # The chromosomes that are masked as absent.
    scattered_baits: bool


def apply_filters(coverage: Coverage, problem: Problem) -> Filtered:
    """Give each bin the first reason that applies: the user's own, then the filters in order."""
    occupied = coverage.sums > 0
    reasons = np.zeros(len(occupied), dtype=np.uint8)
    cutoffs, lost = [], list[Stretch]()

    def mask(bins: Mask, reason: Reason) -> None:
        reasons[bins & (reasons == 0)] = reason

    if problem.included is not None:
        mask(~problem.included, Reason.OUTSIDE)
    if problem.captured is not None:
        mask(~problem.captured, Reason.OFF_TARGET)
    if problem.blacklist is not None:
        mask(problem.blacklist, Reason.BLACKLISTED)
    if problem.targets is not None:
        mask(problem.targets == 0, Reason.NO_TARGET)
    mask(~occupied, Reason.EMPTY)
    judged = reasons == 0
    for option, rule in FILTERS.items() if occupied.any() else ():
        value = getattr(problem.options, option)
        if value and (cut := rule.cut(coverage, problem, float(value))):
            mask(cut.bins, rule.reason)
            removes = int(np.count_nonzero(cut.bins & occupied))
            cutoffs.append(Cutoff(option, cut.least, cut.most, removes))
            lost += cut.spared
    absent = []
    if problem.options.adaptive and problem.options.chroms is None and judged.any():
        missing = absent_chromosomes(problem.in_contacts(coverage.sums), problem)
        judged &= np.repeat(missing, np.diff(problem.genome.offsets))
        reasons[judged] = Reason.ABSENT
        owners = np.flatnonzero(problem.genome.by_chromosome(judged))
        absent = [problem.genome.names[k] for k in owners]
    if problem.excluded is not None:
        reasons = np.where(problem.excluded, problem.excluded, reasons)
    baits = False
    if problem.seeks_capture and problem.captured is None:
        depth = problem.decision.depth * problem.one_contact
        baits = has_scattered_baits(coverage.sums, depth, problem.genome)
    partners = median(coverage.partners[occupied]) if occupied.any() else 0.0
    return Filtered(reasons, tuple(cutoffs), occupied, partners, lost, absent, baits)


def few_partners(coverage: Coverage, _: Problem, limit: float) -> Cut:
    return Cut(coverage.partners < limit, limit, limit)


def low_count(coverage: Coverage, _: Problem, limit: float) -> Cut:
    return Cut(coverage.sums < limit, limit, limit)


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
    beyond, limits, spared = mad_filter(coverage.sums, problem, mads)
    if problem.targets is not None:
        beyond &= problem.targets > 0  # A bin with no target has no cutoff.
    limits = limits[(limits > 0) & (limits < np.inf)]
    return Cut(beyond, float(limits.min()), float(limits.max()), spared) if len(limits) else None


# By their options, in the order in which they give reasons.
FILTERS = {
    "min_nnz": Filter(few_partners, Reason.FEW_PARTNERS, "lower", "partners"),
    "min_count": Filter(low_count, Reason.LOW_COUNT, "lower"),
    "min_percentile": Filter(low_percentile, Reason.LOW_COUNT, "lower"),
    "mad_max": Filter(far_below, Reason.MAD, "raise", asks_for_contacts=False),
    "mad_high": Filter(far_above, Reason.MAD_HIGH, "raise", side=1, asks_for_contacts=False),
}
