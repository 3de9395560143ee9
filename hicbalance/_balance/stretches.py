"""Stretches of chromosomes that stand out: a copy that is lost, and the regions of a capture."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._balance.genome import Genome
from hicbalance._jit import kernel

# A capture has a few stretches, each of several bins, with many times the coverage of the rest.
MOST_CAPTURED, ENRICHMENT = 20, 10.0
WINDOWS = 3 ** np.arange(2, 10)  # In bins. A stretch has over half as many as its window.
# A contig with this share of its bins enriched, or a short one with half of it, is no part of a
# capture but an organelle, a plasmid or the only chromosome that was kept.
WHOLE = 0.8
LISTED = 5  # Stretches in a message.


class Stretch(NamedTuple):
    """Zero-based and half-open. It prints as --include reads it."""

    chromosome: str
    start: int
    end: int

    @classmethod
    def of(cls, genome: Genome, lo: int, hi: int) -> Self:
        owner = int(np.searchsorted(genome.offsets, lo, side="right")) - 1
        return cls(genome.names[owner], int(genome.starts[lo]), int(genome.ends[hi - 1]))

    def __str__(self) -> str:
        return f"{self.chromosome}:{self.start:,}-{self.end:,}".removeprefix(":")


def listed(stretches: Sequence[Stretch | str], most: int = LISTED) -> str:
    more = f" and {len(stretches) - most:,} more" if len(stretches) > most else ""
    return " ".join(map(str, stretches[:most])) + more


def stretches_of(bins: Mask, genome: Genome) -> list[Stretch]:
    return [Stretch.of(genome, lo, hi) for lo, hi in runs(bins, genome.offsets).tolist()]


def touched(stretches: Sequence[Stretch], genome: Genome) -> Mask:
    bins, owners = np.zeros(genome.bins, dtype=bool), genome.chromosome_ids()
    for name, start, end in stretches:
        on = owners == (genome.names.index(name) if name in genome.names else -1)
        bins |= on & (genome.ends > start) & (genome.starts < end)
    return bins


def runs(marked: Mask, offsets: Indices) -> Indices:
    """Return the start and the end of each run of marked bins on one chromosome."""
    joined = np.r_[False, marked[1:] & marked[:-1], False]
    joined[offsets] = False
    starts, lasts = np.flatnonzero(marked & ~joined[:-1]), np.flatnonzero(marked & ~joined[1:])
    return np.column_stack([starts, lasts + 1])


def mostly(marked: Mask, offsets: Indices, window: int) -> Indices:
    """Return the runs, of half a window or more, in which a running median of the marks is set."""
    found = runs(_majorities(marked, offsets, int(window) // 2), offsets)
    return found[2 * (found[:, 1] - found[:, 0]) > window]


@kernel
def _majorities(marked: Mask, offsets: Indices, reach: int) -> Mask:
    most = np.empty_like(marked)
    for k in range(len(offsets) - 1):
        own, out = marked[offsets[k] : offsets[k + 1]], most[offsets[k] : offsets[k + 1]]
        lead = 0  # Of the marked bins over the others, in the window.
        for i in range(-reach if len(own) else 0, len(own)):
            lead += 2 * own[i + reach] - 1 if i + reach < len(own) else 0
            lead -= 2 * own[i - reach - 1] - 1 if i > reach else 0
            out[max(i, 0)] = lead > 0
    return most


def is_concentrated(sums: Vector) -> bool:
    """Tell cheaply whether a map could be a capture, at any resolution."""
    return bool(4 * sums[sums > 2 * sums.mean()].sum() > sums.sum())


def find_capture(
    sums: Vector, genome: Genome, among: Callable[[Mask], Vector], aside: float = 0.0
) -> Mask | None:
    """Find a few stretches that most contacts have an end in.

    `among` gives the coverage that some bins have among themselves. `aside` is that of contigs
    which are enriched as a whole, and are left out of `sums`.
    """
    if not is_concentrated(sums):
        return None
    ordered = np.sort(sums)
    high = ordered[np.searchsorted(ordered.cumsum(), 0.75 * ordered.sum())]
    owners = genome.chromosome_ids()
    present = np.bincount(owners, sums)[owners] > 0
    low = sums[present & (sums < high / 4)]
    if not low.any() or high < ENRICHMENT * low.mean():
        return None
    marked = sums > max(np.sqrt(high * low.mean()), high / 8)
    sizes = np.bincount(owners)
    shares = np.where(5 * sizes < sizes.max(), WHOLE / 2, WHOLE)
    whole = (np.bincount(owners, marked) > shares * np.bincount(owners, sums > 0))[owners]
    if whole.any():
        # Beside an organelle the rest may be a capture. Beside the real chromosomes it is scraps.
        aside += sums[whole].sum()
        if aside > sums[~whole].sum() or 4 * whole.sum() > present.sum():
            return None
        return find_capture(sums * ~whole, genome, among, aside)
    totals, choices = np.r_[0, sums.cumsum()], []
    # Wider windows bridge the gaps between a region's baits. The narrowest that will do is taken.
    for window in WINDOWS[genome.bins > WINDOWS]:
        if len(found := mostly(marked, genome.offsets, window)) <= MOST_CAPTURED:
            choices.append((float(np.sum(totals[found[:, 1]] - totals[found[:, 0]])), found))
    if 4 * (most := max((held for held, _ in choices), default=0)) < totals[-1]:
        return None
    captured = np.zeros(genome.bins, dtype=bool)
    for lo, hi in next(found for held, found in choices if held > 0.95 * most):
        captured[lo:hi] = True
    touching = sums[captured].sum() - among(captured).sum() / 2
    stands_out = sums[captured].mean() > ENRICHMENT * sums[present & ~captured].mean()
    return captured if stands_out and touching > totals[-1] / 4 else None
