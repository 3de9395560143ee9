"""The filters, which mask bins before balancing.

Each filter sees the coverage of the whole map, and none sees what another has masked.
"""

from collections.abc import Callable, Iterator, Sequence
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
    """The bins that one filter masks, with its lowest and its highest cutoff."""

    bins: Mask
    least: float
    most: float
    lost_copies: Sequence[Stretch] = ()  # The filter has kept these despite their low coverage.


class Filter(NamedTuple):
    """A filter, which runs unless its option is 0.

    `cut` is given the value of that option, and returns None if it finds no cutoff.
    """

    cut: Callable[[Coverage, Problem, float], Cut | None]
    reason: Reason
    relax: str  # The verb for changing the option so that more bins are kept.
    unit: str = "contacts"
    side: int = -1  # This is -1 if it masks what lies below its cutoff, and 1 if above.
    asks_for_contacts: bool = True  # Whether an empty bin fails it, even if empty by chance.


class Cutoff(NamedTuple):
    """What one filter asks of a bin, and how many non-empty bins it masks.

    `least` and `most` are in partners for ``min_nnz`` and in contacts for the others. They
    differ for ``mad_max`` and ``mad_high``, whose cutoffs depend on the chromosome.
    """

    option: str
    least: float
    most: float
    removes: int


class Filtered(NamedTuple):
    """The mask that the filters give, and what they have noticed about the map."""

    reasons: Bytes  # Each bin's `Reason`, which is KEPT where it may get a weight.
    cutoffs: tuple[Cutoff, ...]
    occupied: Mask  # The non-empty bins.
    median_partners: float  # The median over the non-empty bins.
    lost_copies: Sequence[Stretch]
    absent: Sequence[str]  # The chromosomes that are masked as absent.
    scattered_baits: bool


def apply_filters(coverage: Coverage, problem: Problem) -> Filtered:
    """Give each bin the first reason that applies: the user's own, then the filters in order."""
    occupied = coverage.sums > 0
    reasons = _chosen_reasons(problem)
    _mask(reasons, ~occupied, Reason.EMPTY)
    candidates = reasons == 0

    cutoffs = []
    lost_copies: list[Stretch] = []
    median_partners = 0.0
    if occupied.any():
        median_partners = median(coverage.partners[occupied])
        for option, cut in _cuts(coverage, problem):
            _mask(reasons, cut.bins, FILTERS[option].reason)
            removes = int(np.count_nonzero(cut.bins & occupied))
            cutoffs.append(Cutoff(option, cut.least, cut.most, removes))
            lost_copies += cut.lost_copies

    absent = _mask_absent_chromosomes(reasons, candidates, coverage, problem)
    if problem.excluded is not None:
        reasons = np.where(problem.excluded, problem.excluded, reasons)

    scattered_baits = False
    if problem.seeks_capture and problem.captured is None:
        depth = problem.decision.depth * problem.one_contact
        scattered_baits = has_scattered_baits(coverage.sums, depth, problem.genome)
    return Filtered(
        reasons, tuple(cutoffs), occupied, median_partners, lost_copies, absent, scattered_baits
    )


def _mask(reasons: Bytes, bins: Mask, reason: Reason) -> None:
    """Give a reason to those of the bins that have none yet."""
    reasons[bins & (reasons == 0)] = reason


def _chosen_reasons(problem: Problem) -> Bytes:
    """Mask the bins that the user, or the design of a capture, leaves out."""
    reasons = np.zeros(problem.genome.bins, dtype=np.uint8)
    if problem.included is not None:
        _mask(reasons, ~problem.included, Reason.OUTSIDE)
    if problem.captured is not None:
        _mask(reasons, ~problem.captured, Reason.OFF_TARGET)
    if problem.blacklist is not None:
        _mask(reasons, problem.blacklist, Reason.BLACKLISTED)
    if problem.targets is not None:
        _mask(reasons, problem.targets == 0, Reason.NO_TARGET)
    return reasons


def _cuts(coverage: Coverage, problem: Problem) -> Iterator[tuple[str, Cut]]:
    """Run the filters that are switched on, and yield the option and the cut of each."""
    for option, rule in FILTERS.items():
        value = getattr(problem.options, option)
        if not value:
            continue
        cut = rule.cut(coverage, problem, float(value))
        if cut is not None:
            yield option, cut


def _mask_absent_chromosomes(
    reasons: Bytes, candidates: Mask, coverage: Coverage, problem: Problem
) -> list[str]:
    """Mask the `candidates` on absent chromosomes, and return those chromosomes' names.

    This reason replaces that of a filter. Chromosomes that the user has named are never absent.
    """
    if not problem.options.adaptive or problem.options.chroms is not None or not candidates.any():
        return []
    genome = problem.genome
    is_absent = absent_chromosomes(problem.in_contacts(coverage.sums), problem)
    absent_bins = candidates & genome.per_bin(is_absent)
    reasons[absent_bins] = Reason.ABSENT
    return [genome.names[k] for k in np.flatnonzero(genome.by_chromosome(absent_bins))]


def few_partners(coverage: Coverage, _: Problem, limit: float) -> Cut:
    return Cut(coverage.partners < limit, limit, limit)


def low_count(coverage: Coverage, _: Problem, limit: float) -> Cut:
    return Cut(coverage.sums < limit, limit, limit)


def low_percentile(coverage: Coverage, problem: Problem, percent: float) -> Cut:
    """Cut at the row sum below which lie `percent` of the non-empty bins, as iced finds it."""
    positive = coverage.sums[coverage.sums > 0]
    rank = int(len(positive) * (percent / 100))
    limit = float(np.partition(positive, rank)[rank])
    return low_count(coverage, problem, limit)


def far_below(coverage: Coverage, problem: Problem, mads: float) -> Cut | None:
    return _mad_cut(coverage, problem, -mads)


def far_above(coverage: Coverage, problem: Problem, mads: float) -> Cut | None:
    return _mad_cut(coverage, problem, mads)


def _mad_cut(coverage: Coverage, problem: Problem, mads: float) -> Cut | None:
    outliers, cutoffs, lost_copies = mad_filter(coverage.sums, problem, mads)
    if problem.targets is not None:
        outliers &= problem.targets > 0  # A bin with no target has no cutoff.
    cutoffs = cutoffs[(cutoffs > 0) & (cutoffs < np.inf)]
    if not len(cutoffs):
        return None
    return Cut(outliers, float(cutoffs.min()), float(cutoffs.max()), lost_copies)


# The filters, under the names of their options. A bin that fails several gets the first's reason.
FILTERS = {
    "min_nnz": Filter(few_partners, Reason.FEW_PARTNERS, "lower", "partners"),
    "min_count": Filter(low_count, Reason.LOW_COUNT, "lower"),
    "min_percentile": Filter(low_percentile, Reason.LOW_COUNT, "lower"),
    "mad_max": Filter(far_below, Reason.MAD, "raise", asks_for_contacts=False),
    "mad_high": Filter(far_above, Reason.MAD_HIGH, "raise", side=1, asks_for_contacts=False),
}
