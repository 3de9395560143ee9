"""Pixels as a source delivers them, the checks before a kernel sees them, and streaming them."""

import threading
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, NoReturn, Protocol

import numpy as np

from hicbalance._arrays import Ids, Vector
from hicbalance._errors import InputError
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

# A tile's number and a bin's two forest nodes must each fit 31 bits.
MAX_BINS = 1 << 29
MAX_PIXELS = 1 << 40
SHARD = 1 << 19  # Pixels that a thread reads at a time.
MAX_COUNT = 1e150  # Leaves room to add counts up, and to square the sums.
READERS = 4  # For a stream. More would only wait for their turn.


class Pixels(NamedTuple):
    """A run of a pixel table. Ids that do not fit 32 bits are clipped, and so out of range."""

    rows: Ids
    columns: Ids
    counts: Vector
    checksum: int = 0  # Of the stored bytes, where there are any.


class Sound(Pixels):
    """Pixels that we have built ourselves: in range, in order, and with whole counts."""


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
        """What reading it has had to leave out."""

    def read(self, lo: int, hi: int) -> Pixels: ...

    def describe(self, index: int) -> str:
        """Name a pixel with its values as stored."""


def read_checked(source: PixelSource, lo: int, hi: int, bins: int) -> tuple[Pixels, bool]:
    """Read pixels, refusing bad ones, and tell whether they are sorted with no repeats."""
    if isinstance(pixels := source.read(lo, hi), Sound):
        return pixels, True
    bad, disorder = _inspect(*pixels[:3], bins, source.square)
    if bad:
        refuse_invalid(source, lo, pixels, bins)
    return pixels, not disorder


def refuse_invalid(source: PixelSource, lo: int, pixels: Pixels, bins: int) -> NoReturn:
    rows, columns, counts, _ = pixels
    outside = (np.minimum(rows, columns) < 0) | (np.maximum(rows, columns) >= bins)
    first = int(np.argmax(outside | ~((counts >= 0) & (counts <= MAX_COUNT))))
    cause = (
        f"bin ids must be from 0 to {bins - 1}"
        if outside[first]
        else f"counts must be numbers from 0 to {MAX_COUNT:g}"
    )
    raise InputError(f"{source.describe(lo + first)} is invalid: {cause}")


@kernel
def _inspect(rows: Ids, columns: Ids, counts: Vector, bins: int, square: bool) -> tuple[int, int]:
    bad = disorder = 0
    for k in range(len(rows)):
        bad |= (min(rows[k], columns[k]) < 0) | (max(rows[k], columns[k]) >= bins)
        bad |= not ((counts[k] >= 0) & (counts[k] <= MAX_COUNT))
        disorder |= (rows[k] > columns[k]) & (not square)
    for k in range(len(rows) - 1):
        behind = (rows[k + 1] == rows[k]) & (columns[k + 1] <= columns[k])
        disorder |= (rows[k + 1] < rows[k]) | behind
    return bad, disorder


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
    readers: int = READERS,
) -> bool:
    """Give every run of checked pixels to `visit`, one at a time and in order.

    From square storage come both triangles. Return whether the table is sorted, with no repeats.
    """
    size = max(SHARD, 2 * source.grain)
    done = {lo: threading.Event() for lo in range(0, source.size, size)}

    def work(lo: int) -> tuple[bool, tuple[int, int], tuple[int, int]]:
        try:
            pixels, ordered = read_checked(source, lo, min(lo + size, source.size), bins)
            if lo:
                done[lo - size].wait()
            visit(pixels)
        finally:
            done[lo].set()
        threads.progress.advance(len(pixels.rows))
        first, last = ((int(pixels.rows[k]), int(pixels.columns[k])) for k in (0, -1))
        return ordered, first, last

    runs = threads.map(work, list(done), min(readers, READERS))
    return all(run[0] for run in runs) and all(a[2] < b[1] for a, b in pairwise(runs))
