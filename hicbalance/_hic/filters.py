"""cooler's filters. Each sees the whole map, and none sees another's mask."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Indices, Mask, Vector
from hicbalance._contacts.base import Coverage
from hicbalance._hic.problem import Problem
from hicbalance._hic.reasons import Reason


class Cutoff(NamedTuple):
    """What one filter asks of a bin, and how many non-empty bins fall short of it.

    `least` and `most` are in partners for ``min_nnz`` and in contacts for the others. They
    differ for ``mad_max``, whose cutoff depends on the chromosome.
    """

    option: str
    least: float
    most: float
    removes: int


class Filtered(NamedTuple):
    reasons: Bytes
    cutoffs: tuple[Cutoff, ...]
    occupied: int  # Non-empty bins.
    median_partners: float  # Among them.


def apply_filters(coverage: Coverage, problem: Problem) -> Filtered:
    """Give each bin the first reason that applies: the user's own, then the filters in order."""
    options, sums = problem.options, coverage.sums
    occupied = sums > 0
    reasons = np.zeros(len(sums), dtype=np.uint8)
    cutoffs = []

    def mask(bins: Mask, reason: Reason) -> None:
        reasons[bins & (reasons == 0)] = reason

    def cut(bins: Mask, reason: Reason, option: str, least: float, most: float) -> None:
        mask(bins, reason)
        cutoffs.append(Cutoff(option, least, most, int(np.count_nonzero(bins & occupied))))

    if problem.included is not None:
        mask(~problem.included, Reason.OUTSIDE)
    if problem.blacklist is not None:
        mask(problem.blacklist, Reason.BLACKLISTED)
    if problem.targets is not None:
        mask(problem.targets == 0, Reason.NO_TARGET)
    mask(~occupied, Reason.EMPTY)
    if not occupied.any():
        return Filtered(reasons, (), 0, 0.0)
    if limit := float(options.min_nnz):
        cut(coverage.partners < limit, Reason.FEW_PARTNERS, "min_nnz", limit, limit)
    if limit := options.min_count:
        cut(sums < limit, Reason.LOW_COUNT, "min_count", limit, limit)
    if options.min_percentile:
        limit = percentile_cutoff(sums, options.min_percentile)
        cut(sums < limit, Reason.LOW_COUNT, "min_percentile", limit, limit)
    if options.mad_max:
        low, limits = mad_filter(sums, problem.genome.offsets, options.mad_max, problem.targets)
        if len(limits := limits[limits > 0]):
            cut(low, Reason.MAD, "mad_max", float(limits.min()), float(limits.max()))
    partners = _median(coverage.partners[occupied])
    return Filtered(reasons, tuple(cutoffs), int(np.count_nonzero(occupied)), partners)


def percentile_cutoff(sums: Vector, percent: float) -> float:
    """Return the row sum below which lie `percent` of the non-empty bins, as iced finds it."""
    positive = sums[sums > 0]
    rank = int(len(positive) * (percent / 100))
    return float(np.partition(positive, rank)[rank])


def mad_filter(
    sums: Vector, chrom_offsets: Indices, mad_max: float, targets: Vector | None = None
) -> tuple[Mask, Vector]:
    """Return the bins that the MAD filter masks, and each bin's cutoff in contacts."""
    if targets is not None:
        sums = np.divide(sums, targets, out=np.zeros(len(sums)), where=targets > 0)
    parts = (sums[lo:hi] for lo, hi in pairwise(chrom_offsets.tolist()))
    medians = np.repeat([_median(part[part > 0]) for part in parts], np.diff(chrom_offsets))
    relative = sums / medians
    logs = np.log(relative[relative > 0])
    centre = _median(logs)
    cutoff = np.exp(centre - mad_max * _median(np.abs(logs - centre)))
    return relative < cutoff, medians * (cutoff if targets is None else cutoff * targets)


def _median(values: Vector) -> float:
    """Return what np.median does, or NaN, several times faster. Reorders `values`."""
    if not len(values):
        return np.nan
    middle = len(values) // 2
    values.partition(middle)
    upper = values[middle]
    return float(upper if len(values) % 2 else (values[:middle].max() + upper) / 2)
