"""The filters. Each sees the whole map, and none sees another's mask."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Indices, Mask, Vector
from hicbalance._balance.genome import Genome
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._balance.stretches import Stretch, mostly
from hicbalance._contacts.base import Coverage
from hicbalance._errors import InputError

# A contig is small if it has so few non-empty bins, and is far smaller than the largest or is one
# of very many. Small contigs are many if they have this share of the bins.
SMALL, FAR_SMALLER, VERY_MANY, MANY = 15, 5, 200, 0.05
# A lost copy is a run of bins with a low running median, at about half of the rest's coverage.
WINDOW, LOW, HALF = 21, 0.8, (0.35, 0.68)
UNEVEN = 2.0  # In the map's own MADs. Repeats and gaps scatter more than this.
NOTABLE = 12, 0.15  # A stretch is mentioned if so many of its bins, and this share, are saved.
# A chromosome is absent with this share of the contacts that it would have, if those are so many
# that chance does not explain it.
STRAY, NO_CHANCE = 0.1, 20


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
    if problem.options.adaptive and judged.any():
        # Other methods keep such bins if they pass cooler's filters, which shrink goes without.
        judged &= (reasons > 0) | (problem.options.method == "shrink")
        reasons[judged & _absent(coverage.sums, problem)] = Reason.ABSENT
    if problem.excluded is not None:
        reasons = np.where(problem.excluded, problem.excluded, reasons)
    partners = median(coverage.partners[occupied]) if occupied.any() else 0.0
    return Filtered(reasons, tuple(cutoffs), occupied, partners, lost)


def _absent(sums: Vector, problem: Problem) -> Mask:
    """Find the chromosomes that have only stray reads, as chrY has in a female.

    One that is merely hard to map has few bins with contacts too, but those have the usual number.
    """
    offsets, included = problem.genome.offsets, problem.selection.included
    shares = _widths(problem.genome) * (1.0 if problem.targets is None else problem.targets)
    shares = shares if included is None else shares * included
    seen, sizes = _by_chromosome(sums, offsets), _by_chromosome(shares, offsets)
    expected = sizes * (seen.sum() / (sizes[seen > 0].sum() or 1))
    absent = (seen > 0) & (seen < STRAY * expected) & (expected > NO_CHANCE)
    if problem.options.cis_only:  # A short contig has few cis contacts by nature.
        absent &= np.diff(offsets) > NO_CHANCE
    if absent.any():
        usual = sums >= max(2.0, 2 * STRAY * median(sums[sums > 0]))
        absent &= 2 * _by_chromosome(usual, offsets) < _by_chromosome(sums > 0, offsets)
    return np.repeat(absent, np.diff(offsets))


def _by_chromosome(values: Vector | Mask, offsets: Indices) -> Vector:
    totals, filled = np.zeros(len(offsets) - 1), np.diff(offsets) > 0
    totals[filled] = np.add.reduceat(values, offsets[:-1][filled], dtype=np.float64)
    return totals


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


def mad_filter(sums: Vector, problem: Problem, mads: float) -> tuple[Mask, Vector, list[Stretch]]:
    """Return the bins beyond `mads` from the median, each one's cutoff, and any lost copies."""
    offsets, targets, options = problem.genome.offsets, problem.targets, problem.options
    if targets is not None:
        sums = np.divide(sums, targets, out=np.zeros(len(sums)), where=targets > 0)
    parts = (sums[lo:hi] for lo, hi in pairwise(offsets.tolist()))
    medians, typical = np.repeat([median(p[p > 0]) for p in parts], np.diff(offsets)), sums > 0
    if options.adaptive and (small := _small_contigs(typical, offsets)).any():
        # Their bins are close to their own median, which would drive the MAD to 0.
        if (large := typical & ~small).sum() > 3 * SMALL:
            typical = large
        if not options.cis_only or typical is not large:
            widths = _widths(problem.genome)
            medians[small] = median((sums / widths)[typical]) * widths[small]
    relative = sums / medians
    logs = np.log(relative[typical])
    centre = median(logs)
    spread = median(np.abs(logs - centre))
    cutoff, spared = np.exp(min(centre + mads * spread, 300.0)), []
    lost = _lost_copies(relative, offsets, spread) if options.adaptive and mads < 0 else []
    for bins, level in lost:
        saved = (relative[bins] < cutoff) & (relative[bins] >= cutoff * level)
        if saved.sum() >= max(NOTABLE[0], NOTABLE[1] * len(bins)):
            spared.append(Stretch.of(problem.genome, bins[0], bins[-1] + 1))
        span = slice(bins[0], bins[-1] + 1)
        medians[span], relative[span] = medians[span] * level, relative[span] / level
    beyond = relative < cutoff if mads < 0 else relative > cutoff
    return beyond, medians * (cutoff if targets is None else cutoff * targets), spared


def _small_contigs(occupied: Mask, offsets: Indices) -> Mask:
    """Return the bins of small contigs if those are many, as in a draft assembly."""
    sizes = _by_chromosome(occupied, offsets)
    small = sizes <= SMALL
    if np.count_nonzero(sizes) < VERY_MANY:
        small &= FAR_SMALLER * sizes <= sizes.max()
    return np.repeat(small & (sizes[small].sum() > MANY * sizes.sum()), np.diff(offsets))


def _widths(genome: Genome) -> Vector:
    """Return each bin's share of the full size. A contig that is shorter has fewer contacts."""
    with suppress(InputError):  # The coordinates may be lost.
        if genome.binsize:
            return np.asarray(np.maximum(genome.ends - genome.starts, 1) / genome.binsize)
    return np.ones(genome.bins)


def _lost_copies(relative: Vector, offsets: Indices, spread: float) -> list[tuple[Indices, float]]:
    """Find the long, even stretches at half the coverage. Return their non-empty bins and level."""
    bins = np.flatnonzero(relative > 0)
    values, bounds, found = relative[bins], np.searchsorted(bins, offsets), []
    low = mostly(values < LOW, bounds, WINDOW)
    for lo, hi in low[low[:, 1] - low[:, 0] >= WINDOW].tolist():
        first, last = bounds[np.searchsorted(bounds, lo, "right") - 1 :][:2]
        level, rest = median(part := values[lo:hi].copy()), 1.0
        if 5 * (hi - lo) > last - first:  # So long a loss pulls its chromosome's median down.
            rest = median(np.r_[values[first:lo], values[hi:last]])
        even = median(np.abs(np.log(part / level))) < UNEVEN * spread
        if even and HALF[0] < level / rest < HALF[1]:
            found.append((bins[lo:hi], level))
    return found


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
