"""Stretches of chromosomes, both as coordinates and as spans of bins.

Spans are an array with a row for each, which holds its first bin and the bin after its last.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from hicbalance._arrays import Indices, Mask
from hicbalance._balance.genome import Genome
from hicbalance._jit import kernel

# A message names this many stretches, and counts the rest.
MAX_NAMED_STRETCHES = 5


class Stretch(NamedTuple):
    """A region in zero-based, half-open coordinates. It prints in the form that --include reads."""

    chromosome: str
    start: int
    end: int

    @classmethod
    def of(cls, genome: Genome, first_bin: int, stop_bin: int) -> Self:
        """Return the coordinates of a span of bins on one chromosome."""
        chromosome = int(np.searchsorted(genome.offsets, first_bin, side="right")) - 1
        start = int(genome.starts[first_bin])
        end = int(genome.ends[stop_bin - 1])
        return cls(genome.names[chromosome], start, end)

    def __str__(self) -> str:
        # The one chromosome of a bare matrix has no name.
        return f"{self.chromosome}:{self.start:,}-{self.end:,}".removeprefix(":")


def name_stretches(stretches: Sequence[Stretch | str], most: int = MAX_NAMED_STRETCHES) -> str:
    """List stretches or chromosomes for a message."""
    text = " ".join(str(stretch) for stretch in stretches[:most])
    if len(stretches) > most:
        text += f" and {len(stretches) - most:,} more"
    return text


def stretches_of(bins: Mask, genome: Genome) -> list[Stretch]:
    """Return the coordinates of each run of marked bins."""
    spans = runs(bins, genome.offsets)
    return [Stretch.of(genome, start, stop) for start, stop in spans.tolist()]


def touched(stretches: Sequence[Stretch], genome: Genome) -> Mask:
    """Mark the bins that overlap any of the stretches."""
    bins = np.zeros(genome.bins, dtype=bool)
    for name, start, end in stretches:
        if name in genome.names:
            span = genome.between(name, start, end)
            bins[span.start : span.stop] = True
    return bins


def runs(marked: Mask, offsets: Indices) -> Indices:
    """Return the span of each run of marked bins. A run ends where its chromosome does."""
    # Entry i tells whether bins i - 1 and i belong to one run.
    joined = np.r_[False, marked[1:] & marked[:-1], False]
    joined[offsets] = False
    firsts = np.flatnonzero(marked & ~joined[:-1])
    lasts = np.flatnonzero(marked & ~joined[1:])
    return np.column_stack([firsts, lasts + 1])


def span_lengths(spans: Indices) -> Indices:
    return np.asarray(spans[:, 1] - spans[:, 0])


def marked_bins(spans: Indices, bins: int) -> Mask:
    """Mark the bins of some spans, which must not overlap."""
    steps = np.zeros(bins + 1, dtype=np.int8)
    steps[spans[:, 0]] += 1
    steps[spans[:, 1]] -= 1
    return steps[:-1].cumsum(dtype=np.int8) > 0


def mostly(marked: Mask, offsets: Indices, window: int) -> Indices:
    """Return the spans over which most bins of a sliding window are marked.

    Spans that are no longer than half the window are left out.
    """
    majorities = _majorities(marked, offsets, int(window) // 2)
    spans = runs(majorities, offsets)
    return spans[2 * span_lengths(spans) > window]


@kernel
def _majorities(marked: Mask, offsets: Indices, radius: int) -> Mask:
    """Tell for each bin whether most bins within `radius` on its chromosome are marked."""
    majorities = np.empty_like(marked)
    for k in range(len(offsets) - 1):
        marks = marked[offsets[k] : offsets[k + 1]]
        out = majorities[offsets[k] : offsets[k + 1]]
        if not len(marks):
            continue
        lead = 0  # The marked bins in the window, minus the unmarked ones.
        for i in range(-radius, len(marks)):
            if i + radius < len(marks):
                lead += 2 * marks[i + radius] - 1
            if i > radius:
                lead -= 2 * marks[i - radius - 1] - 1
            out[max(i, 0)] = lead > 0
    return majorities
