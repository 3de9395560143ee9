"""cooler's MAD filter, and what the default allows for in it: drafts and lost copies."""

import math
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector, median
from hicbalance._balance.problem import Problem
from hicbalance._balance.stretches import Stretch, mostly

# A contig with no more non-empty bins than this is too short for a median of its own.
MAX_SMALL_CONTIG_BINS = 15
# At a coarse resolution real chromosomes have as few bins. So a small contig is also this many
# times smaller than the largest, unless the map has more contigs than any karyotype in common use.
MIN_SMALL_CONTIG_FOLD = 5
MIN_DRAFT_CONTIGS = 200
# With a smaller share of the bins, as chrM has, small contigs do not move the MAD.
MIN_DRAFT_SHARE = 0.05
# The large contigs set the MAD alone, if they have more bins than this to estimate it from.
MIN_MAD_BINS = 45

# A lost copy is a run of at least this many bins, with a low running median over as many. Shorter
# runs at half the coverage are common beside centromeres and repeats.
MIN_LOSS_BINS = 21
# A bin is low below this share of its chromosome's median. It lies nearer to 1 than to a half,
# since a long loss pulls that median down.
LOW_COVERAGE_SHARE = 0.8
# One copy of two leaves about half of the rest's coverage. Contacts with the rest raise that.
MIN_LOSS_SHARE = 0.35
MAX_LOSS_SHARE = 0.68
# A loss is even. Repeats and gaps scatter by more than this many of the map's own MADs.
MAX_LOSS_SCATTER_MADS = 2.0
# A loss of over this share of a chromosome is held against the rest of it, and not the whole.
LONG_LOSS_SHARE = 0.2
# A loss is announced only if the scatter of the map, from chance and bias together, explains
# neither its bins nor its length. Repeats in diploid maps of human, mouse and fly reach 5 MADs over
# 22 bins and 2 MADs over 500. The second limit is on the drop times the root of its windows.
MIN_DROP_MADS = 3.0
MIN_RUN_MADS = 7.0

_MAX_LOG = 300.0  # A cutoff of e to this power is beyond any count, and still finite.


class Outliers(NamedTuple):
    bins: Mask
    cutoffs: Vector  # Each bin's, in the map's own counts. It has none unless that is positive.
    lost_copies: list[Stretch]  # Those that are worth announcing.


class _Loss(NamedTuple):
    bins: Indices  # The non-empty ones.
    level: float  # Its coverage over its chromosome's median.


def mad_filter(sums: Vector, problem: Problem, mads: float) -> Outliers:
    """Find the bins that lie beyond so many MADs from the median: above it, or else below."""
    targets = problem.targets
    sums = problem.in_contacts(sums)
    if targets is not None:
        sums = np.divide(sums, targets, out=np.zeros(len(sums)), where=targets > 0)
    medians, typical = _yardsticks(sums, problem)
    relative = sums / medians
    logs = np.log(relative[typical])
    centre = median(logs)
    spread = median(np.abs(logs - centre))
    if spread == 0 and problem.options.method == "shrink":
        # Most bins have a single contact, so the map does not show how far its bins may scatter.
        return Outliers(np.zeros(len(sums), dtype=bool), np.zeros(len(sums)), [])
    announced = []
    if problem.options.adaptive and mads < 0:
        for loss in _lost_copies(relative, problem.genome.offsets, spread):
            span = slice(loss.bins[0], loss.bins[-1] + 1)
            medians[span] *= loss.level
            relative[span] /= loss.level
            if _is_beyond_doubt(loss, spread):
                announced.append(Stretch.of(problem.genome, span.start, span.stop))
    cutoff = np.exp(min(centre + mads * spread, _MAX_LOG))
    beyond = relative < cutoff if mads < 0 else relative > cutoff
    cutoffs = medians * (cutoff * problem.one_contact)
    return Outliers(beyond, cutoffs if targets is None else cutoffs * targets, announced)


def _yardsticks(sums: Vector, problem: Problem) -> tuple[Vector, Mask]:
    """Return the median that each bin is held against, and the bins that set the MAD."""
    medians = problem.genome.medians(sums)
    occupied = sums > 0
    if not problem.options.adaptive:
        return medians, occupied
    small = _small_contigs(occupied, problem)
    if not small.any():
        return medians, occupied
    # The bins of small contigs are close to their own median, which would drive the MAD to 0.
    large = occupied & ~small
    has_large = np.count_nonzero(large) > MIN_MAD_BINS
    typical = large if has_large else occupied
    # Small contigs have far fewer cis contacts than large ones, so those are no measure for them.
    if not (problem.options.cis_only and has_large):
        widths = problem.genome.widths()
        medians[small] = median((sums / widths)[typical]) * widths[small]
    return medians, typical


def _small_contigs(occupied: Mask, problem: Problem) -> Mask:
    """Return the bins of small contigs if those are many, as in a draft assembly."""
    sizes = problem.genome.by_chromosome(occupied)
    small = sizes <= MAX_SMALL_CONTIG_BINS
    if np.count_nonzero(sizes) < MIN_DRAFT_CONTIGS:
        small &= MIN_SMALL_CONTIG_FOLD * sizes <= sizes.max()
    is_draft = sizes[small].sum() > MIN_DRAFT_SHARE * sizes.sum()
    return np.repeat(small & is_draft, np.diff(problem.genome.offsets))


def _lost_copies(relative: Vector, offsets: Indices, spread: float) -> list[_Loss]:
    """Find the long, even stretches at about half the coverage."""
    bins = np.flatnonzero(relative > 0)
    values = relative[bins]
    bounds = np.searchsorted(bins, offsets)
    low = mostly(values < LOW_COVERAGE_SHARE, bounds, MIN_LOSS_BINS)
    low = low[low[:, 1] - low[:, 0] >= MIN_LOSS_BINS]
    owners = np.searchsorted(bounds, low[:, 0], "right") - 1
    spans = np.column_stack([low, bounds[owners], bounds[owners + 1]])
    found = []
    for lo, hi, first, last in spans.tolist():
        level = median(values[lo:hi].copy())
        rest = 1.0
        if hi - lo > LONG_LOSS_SHARE * (last - first):
            rest = median(np.r_[values[first:lo], values[hi:last]])
        if MIN_LOSS_SHARE < level / rest < MAX_LOSS_SHARE:
            scatter = median(np.abs(np.log(values[lo:hi] / level)))
            if scatter < MAX_LOSS_SCATTER_MADS * spread:
                found.append(_Loss(bins[lo:hi], level))
    return found


def _is_beyond_doubt(loss: _Loss, spread: float) -> bool:
    drop = -math.log(loss.level) / spread
    windows = len(loss.bins) / MIN_LOSS_BINS
    return drop >= MIN_DROP_MADS and drop * math.sqrt(windows) >= MIN_RUN_MADS
