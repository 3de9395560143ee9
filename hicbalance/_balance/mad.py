"""cooler's MAD filter, with the default's allowances for draft assemblies and for lost copies.

Each bin's coverage is divided by the median of its chromosome. The MAD is the median absolute
deviation of the logs of these ratios, and a bin is masked if it lies too many MADs from the centre.
"""

import math
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector, median
from hicbalance._balance.problem import Problem
from hicbalance._balance.stretches import Stretch, mostly, span_lengths

# A contig with no more non-empty bins than this is too short for a median of its own.
MAX_SMALL_CONTIG_BINS = 15
# At a coarse resolution real chromosomes have as few bins. So a small contig must also be this many
# times smaller than the largest.
MIN_SMALL_CONTIG_FOLD = 5
# A map with this many contigs is a draft whatever their sizes: no karyotype in common use has them.
MIN_DRAFT_CONTIGS = 200
# Small contigs with a smaller share of the bins than this, such as chrM, do not move the MAD.
MIN_DRAFT_SHARE = 0.05
# The large contigs set the MAD alone, if they have more bins than this to estimate it from.
MIN_MAD_BINS = 45

# A lost copy is a run of at least this many bins, with a low running median over as many. Shorter
# runs at half the coverage are common beside centromeres and repeats.
MIN_LOSS_BINS = 21
# A bin is low below this share of its chromosome's median. The limit lies nearer to 1 than to a
# half, since a long loss pulls that median down.
LOW_COVERAGE_SHARE = 0.8
# A lost copy has between these shares of the coverage of the rest. One copy of two leaves about
# half, and contacts with the rest raise that.
MIN_LOSS_SHARE = 0.35
MAX_LOSS_SHARE = 0.68
# A lost copy has even coverage. Repeats and gaps scatter by more than this many of the map's MADs.
MAX_LOSS_SCATTER_MADS = 2.0
# A loss of over this share of a chromosome is compared with the rest of it, and not the whole.
LONG_LOSS_SHARE = 0.2
# A lost copy is reported only if the map's scatter, from chance and bias together, cannot explain
# it. Repeats in diploid maps of human, mouse and fly reach 5 MADs over 22 bins and 2 MADs over 500.
# So its coverage must drop by this many MADs.
MIN_DROP_MADS = 3.0
# That drop, times the root of its length in units of `MIN_LOSS_BINS`, must also reach this.
MIN_RUN_MADS = 7.0

# A cutoff of e to this power is beyond any count, and still finite.
_MAX_LOG_CUTOFF = 300.0


class Outliers(NamedTuple):
    """What the MAD filter has found."""

    bins: Mask
    cutoffs: Vector  # Each bin's cutoff in the map's own counts. It has none unless this is > 0.
    lost_copies: list[Stretch]  # Only those that are certain enough to report are listed.


class _LostCopy(NamedTuple):
    bins: Indices  # Its non-empty bins.
    relative_coverage: float  # Its median coverage over that of its chromosome.


def mad_filter(sums: Vector, problem: Problem, mads: float) -> Outliers:
    """Find the bins that lie over `mads` MADs above the median, or below it if that is negative."""
    targets = problem.targets
    sums = problem.in_contacts(sums)
    if targets is not None:
        sums = np.divide(sums, targets, out=np.zeros(len(sums)), where=targets > 0)
    medians, typical = _medians_and_typical_bins(sums, problem)
    relative = sums / medians
    logs = np.log(relative[typical])
    centre = median(logs)
    mad = median(np.abs(logs - centre))
    if mad == 0 and problem.options.method == "shrink":
        # Most bins have a single contact, so the map does not show how far its bins may scatter.
        return Outliers(np.zeros(len(sums), dtype=bool), np.zeros(len(sums)), [])

    reported = []
    if problem.options.adaptive and mads < 0:
        for lost in _lost_copies(relative, problem.genome.offsets, mad):
            # The bins of a lost copy are compared with its own median.
            span = slice(lost.bins[0], lost.bins[-1] + 1)
            medians[span] *= lost.relative_coverage
            relative[span] /= lost.relative_coverage
            if _is_beyond_doubt(lost, mad):
                reported.append(Stretch.of(problem.genome, span.start, span.stop))

    cutoff = np.exp(min(centre + mads * mad, _MAX_LOG_CUTOFF))
    outliers = relative < cutoff if mads < 0 else relative > cutoff
    cutoffs = medians * (cutoff * problem.one_contact)
    if targets is not None:
        cutoffs *= targets
    return Outliers(outliers, cutoffs, reported)


def _medians_and_typical_bins(sums: Vector, problem: Problem) -> tuple[Vector, Mask]:
    """Return the median that each bin is compared with, and the bins that set the MAD."""
    medians = problem.genome.medians(sums)
    occupied = sums > 0
    if not problem.options.adaptive:
        return medians, occupied
    small = _bins_of_small_contigs(occupied, problem)
    if not small.any():
        return medians, occupied

    # The bins of small contigs are close to their own median, which would drive the MAD to 0.
    large = occupied & ~small
    has_large = np.count_nonzero(large) > MIN_MAD_BINS
    typical = large if has_large else occupied
    if problem.options.cis_only and has_large:
        # Small contigs have far fewer cis contacts than large ones, so they keep their own medians.
        return medians, typical
    widths = problem.genome.widths()
    full_bin_median = median((sums / widths)[typical])
    medians[small] = full_bin_median * widths[small]
    return medians, typical


def _bins_of_small_contigs(occupied: Mask, problem: Problem) -> Mask:
    """Mark the bins of small contigs, but only if they are as many as in a draft assembly."""
    sizes = problem.genome.by_chromosome(occupied)
    is_small = sizes <= MAX_SMALL_CONTIG_BINS
    if np.count_nonzero(sizes) < MIN_DRAFT_CONTIGS:
        is_small &= MIN_SMALL_CONTIG_FOLD * sizes <= sizes.max()
    is_draft = sizes[is_small].sum() > MIN_DRAFT_SHARE * sizes.sum()
    return problem.genome.per_bin(is_small & is_draft)


def _lost_copies(relative: Vector, offsets: Indices, mad: float) -> list[_LostCopy]:
    """Find the long, even stretches at about half the coverage."""
    # Positions from here on count only the non-empty bins.
    occupied = np.flatnonzero(relative > 0)
    coverage = relative[occupied]
    bounds = np.searchsorted(occupied, offsets)
    low_spans = mostly(coverage < LOW_COVERAGE_SHARE, bounds, MIN_LOSS_BINS)
    low_spans = low_spans[span_lengths(low_spans) >= MIN_LOSS_BINS]
    chromosomes = np.searchsorted(bounds, low_spans[:, 0], "right") - 1
    chromosome_spans = np.column_stack([bounds[chromosomes], bounds[chromosomes + 1]])

    found = []
    for span, chromosome_span in zip(low_spans.tolist(), chromosome_spans.tolist(), strict=True):
        start, stop = span
        chromosome_start, chromosome_stop = chromosome_span
        inside = median(coverage[start:stop].copy())
        outside = 1.0
        if stop - start > LONG_LOSS_SHARE * (chromosome_stop - chromosome_start):
            rest = np.r_[coverage[chromosome_start:start], coverage[stop:chromosome_stop]]
            outside = median(rest)
        if not MIN_LOSS_SHARE < inside / outside < MAX_LOSS_SHARE:
            continue
        scatter = median(np.abs(np.log(coverage[start:stop] / inside)))
        if scatter < MAX_LOSS_SCATTER_MADS * mad:
            found.append(_LostCopy(occupied[start:stop], inside))
    return found


def _is_beyond_doubt(lost: _LostCopy, mad: float) -> bool:
    drop_in_mads = -math.log(lost.relative_coverage) / mad
    windows = len(lost.bins) / MIN_LOSS_BINS
    return drop_in_mads >= MIN_DROP_MADS and drop_in_mads * math.sqrt(windows) >= MIN_RUN_MADS
