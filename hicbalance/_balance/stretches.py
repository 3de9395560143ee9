"""Stretches of chromosomes, as coordinates and as runs of bins."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from hicbalance._arrays import Indices, Mask
from hicbalance._balance.genome import Genome
from hicbalance._jit import kernel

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


def name_stretches(stretches: Sequence[Stretch | str], most: int = LISTED) -> str:
    more = f" and {len(stretches) - most:,} more" if len(stretches) > most else ""
    return " ".join(map(str, stretches[:most])) + more


def stretches_of(bins: Mask, genome: Genome) -> list[Stretch]:
    return [Stretch.of(genome, lo, hi) for lo, hi in runs(bins, genome.offsets).tolist()]


def touched(stretches: Sequence[Stretch], genome: Genome) -> Mask:
    bins = np.zeros(genome.bins, dtype=bool)
    for name, start, end in stretches:
        if name in genome.names:
            span = genome.between(name, start, end)
            bins[span.start : span.stop] = True
    return bins


def runs(marked: Mask, offsets: Indices) -> Indices:
    """Return the start and the end of each run of marked bins on one chromosome."""
    joined = np.r_[False, marked[1:] & marked[:-1], False]
    joined[offsets] = False
    starts, lasts = np.flatnonzero(marked & ~joined[:-1]), np.flatnonzero(marked & ~joined[1:])
    return np.column_stack([starts, lasts + 1])


def marked_bins(spans: Indices, bins: int) -> Mask:
    """Mark the bins of some runs, which must not overlap."""
    steps = np.zeros(bins + 1, dtype=np.int8)
    steps[spans[:, 0]] += 1
    steps[spans[:, 1]] -= 1
    return steps[:-1].cumsum(dtype=np.int8) > 0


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
