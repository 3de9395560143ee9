"""Pixels as a source delivers them, the checks before a kernel sees them, and streaming them."""

import threading
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, NoReturn, Protocol, Self

import numpy as np

from hicbalance._arrays import Ids, Vector
from hicbalance._errors import InputError
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

# The key of a tile, and the two nodes that a bin has in a forest, must each fit 31 bits.
MAX_BINS = 1 << 29
MAX_PIXELS = 1 << 40
# This leaves room to add the counts up, and to square the sums.
MAX_COUNT = 1e150
# A thread reads this many pixels at a time.
SHARD_PIXELS = 1 << 19
# A stream is visited in order, so more readers than this would only wait for their turn.
MAX_STREAM_READERS = 4


class Pixels(NamedTuple):
    """A run of a pixel table. Ids that do not fit 32 bits are clipped, and so are out of range."""

    rows: Ids
    columns: Ids
    counts: Vector
    checksum: int = 0  # This is the checksum of the stored bytes, where there are any.


class ValidPixels(Pixels):
    """Pixels that we have built ourselves. They are in range and in order, with whole counts."""


class PixelSource(Protocol):
    """A pixel table that any thread may read."""

    @property
    def size(self) -> int: ...

    @property
    def square(self) -> bool:
        """Whether both triangles are stored."""

    @property
    def grain(self) -> int:
        """How many pixels must be decoded to get at one."""

    @property
    def distinct(self) -> bool:
        """Whether its format rules out repeated pixels, so that their order does not matter."""

    @property
    def warnings(self) -> tuple[str, ...]:
        """A warning for each thing that reading has had to leave out."""

    def read(self, lo: int, hi: int) -> Pixels: ...

    def describe(self, index: int) -> str:
        """Name a pixel with its values as stored, for a message."""


class RunOrder(NamedTuple):
    """What is needed of each run of a table to tell whether the whole table is sorted."""

    ordered: bool  # The run itself is sorted, with no repeats.
    first: tuple[int, int]  # This is the row and the column of its first pixel.
    last: tuple[int, int]

    @classmethod
    def of(cls, pixels: Pixels, ordered: bool) -> Self:
        first = int(pixels.rows[0]), int(pixels.columns[0])
        last = int(pixels.rows[-1]), int(pixels.columns[-1])
        return cls(ordered, first, last)


def are_in_order(runs: Sequence[RunOrder]) -> bool:
    """Tell whether consecutive runs make a sorted table without repeats."""
    if not all(run.ordered for run in runs):
        return False
    return all(before.last < after.first for before, after in pairwise(runs))


def cut_into_spans(lo: int, hi: int, step: int) -> list[tuple[int, int]]:
    """Cut a range of a pixel table into runs of `step` pixels. The last may be shorter."""
    return [(start, min(start + step, hi)) for start in range(lo, hi, step)]


def read_checked(source: PixelSource, lo: int, hi: int, bins: int) -> tuple[Pixels, bool]:
    """Read pixels and refuse invalid ones. Also tell whether they are sorted, with no repeats."""
    pixels = source.read(lo, hi)
    if isinstance(pixels, ValidPixels):
        return pixels, True
    invalid, unsorted = _inspect(pixels.rows, pixels.columns, pixels.counts, bins, source.square)
    if invalid:
        refuse_invalid(source, lo, pixels, bins)
    return pixels, not unsorted


def refuse_invalid(source: PixelSource, lo: int, pixels: Pixels, bins: int) -> NoReturn:
    """Name the first invalid one of some pixels, which begin at `lo` in the source."""
    rows, columns, counts, _ = pixels
    has_bad_bin = (np.minimum(rows, columns) < 0) | (np.maximum(rows, columns) >= bins)
    has_good_count = (counts >= 0) & (counts <= MAX_COUNT)
    first = int(np.argmax(has_bad_bin | ~has_good_count))
    if has_bad_bin[first]:
        cause = f"bin ids must be from 0 to {bins - 1}"
    else:
        cause = f"counts must be numbers from 0 to {MAX_COUNT:g}"
    raise InputError(f"{source.describe(lo + first)} is invalid: {cause}")


@kernel
def _inspect(rows: Ids, columns: Ids, counts: Vector, bins: int, square: bool) -> tuple[int, int]:
    """Tell whether any pixel is invalid, and whether any is out of order.

    The loops have no branches, so that they vectorise.
    """
    invalid = 0
    unsorted = 0
    for k in range(len(rows)):
        invalid |= min(rows[k], columns[k]) < 0
        invalid |= max(rows[k], columns[k]) >= bins
        invalid |= not ((counts[k] >= 0) & (counts[k] <= MAX_COUNT))
        unsorted |= (rows[k] > columns[k]) & (not square)
    for k in range(len(rows) - 1):
        unsorted |= rows[k + 1] < rows[k]
        unsorted |= (rows[k + 1] == rows[k]) & (columns[k + 1] <= columns[k])
    return invalid, unsorted


@kernel
def are_whole(counts: Vector) -> bool:
    fractions = 0
    for k in range(len(counts)):
        fractions += counts[k] != np.floor(counts[k])
    return fractions == 0


def stream(
    source: PixelSource,
    bins: int,
    visit: Callable[[Pixels], None],
    threads: ThreadPool,
    readers: int = MAX_STREAM_READERS,
) -> bool:
    """Give every run of checked pixels to `visit`, one at a time and in order.

    A table that stores both triangles gives both. Return whether it is sorted, with no repeats.
    """
    step = max(SHARD_PIXELS, 2 * source.grain)
    starts = range(0, source.size, step)
    visited = {lo: threading.Event() for lo in starts}

    def work(lo: int) -> RunOrder:
        hi = min(lo + step, source.size)
        try:
            pixels, ordered = read_checked(source, lo, hi, bins)
            if lo:
                visited[lo - step].wait()
            visit(pixels)
        finally:
            visited[lo].set()
        threads.progress.advance(len(pixels.rows))
        return RunOrder.of(pixels, ordered)

    runs = threads.map(work, starts, min(readers, MAX_STREAM_READERS))
    return are_in_order(runs)
