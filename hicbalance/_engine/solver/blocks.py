"""Vector arithmetic on independent blocks of unknowns, with the same bits on any threads."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hicbalance._arrays import Indices, Vector
from hicbalance._jit import kernel
from hicbalance._threads import ONE_THREAD, ThreadPool

# Sums are taken over pieces of this length and then added in order. Threads only share out
# the pieces, so their number cannot change a result.
PIECE_LENGTH = 1 << 15
# A thread's share of a vector is at least this long. A shorter loop is over before it has woken.
MIN_SHARE_LENGTH = 1 << 18


class Blocks:
    """Consecutive ranges of a vector, given by `offsets`; a block may be empty.

    Reductions return one value per block, and coefficients are one value per block.
    """

    def __init__(self, offsets: ArrayLike, threads: ThreadPool = ONE_THREAD) -> None:
        self.offsets: Indices = np.asarray(offsets, dtype=np.int64)
        self.count = len(self.offsets) - 1
        self.size = int(self.offsets[-1])
        self._threads = threads
        self.progress = threads.progress
        # The vector is cut into pieces, each of which belongs to one block.
        self._cuts = np.union1d(self.offsets, np.arange(0, self.size, PIECE_LENGTH))
        self._owner = np.searchsorted(self.offsets, self._cuts[:-1], side="right") - 1
        # Each thread's share is a range of the pieces.
        share_count = max(1, min(threads.size, self.size // MIN_SHARE_LENGTH))
        edges = np.searchsorted(self._cuts, np.linspace(0, self.size, share_count + 1))
        self._shares = list(pairwise(edges.tolist()))

    def dot(self, a: Vector, b: Vector) -> Vector:
        """Return the sum of a·b."""
        return self._add_pieces(self._run(_dot, a, b))

    def sum(self, a: Vector) -> Vector:
        """Return the sum of a."""
        return self._add_pieces(self._run(_sum, a))

    def peak(self, a: Vector, unit: Vector | None = None) -> Vector:
        """Return the largest |a|, or |a / unit|; NaN if there is one."""
        peaks = np.zeros(self.count)
        divides = unit is not None
        # The kernel needs an array for the unit, even if it does not divide by it.
        pieces = self._run(_peak, a, unit if divides else a, divides)
        with np.errstate(invalid="ignore"):
            np.maximum.at(peaks, self._owner, pieces)
        return peaks

    def update(self, y: Vector, keep: Vector | float, add: Vector | float, x: Vector) -> None:
        """Set y to keep·y + add·x."""
        self._run(_update, y, self._by_piece(keep), self._by_piece(add), x)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Repeat each block's value for each of its unknowns."""
        return np.repeat(values, np.diff(self.offsets))

    def each(self, loop: Callable[..., object], *arrays: NDArray[Any]) -> None:
        """Call an elementwise `loop` on matching slices of the arrays, on threads."""

        def work(share: tuple[int, int]) -> None:
            first, last = share
            span = slice(self._cuts[first], self._cuts[last])
            loop(*(array[span] for array in arrays))

        self._threads.map(work, self._shares)

    def compute(self, formula: Callable[..., Vector], *arrays: NDArray[Any]) -> Vector:
        """Evaluate an elementwise NumPy `formula`, in slices whose temporaries stay in cache."""

        def loop(out: Vector, *parts: NDArray[Any]) -> None:
            for lo in range(0, len(out), PIECE_LENGTH):
                piece = slice(lo, lo + PIECE_LENGTH)
                out[piece] = formula(*(part[piece] for part in parts))

        result = np.empty(self.size)
        self.each(loop, result, *arrays)
        return result

    def _by_piece(self, by_block: Vector | float) -> Vector:
        values: Vector = (by_block * np.ones(self.count))[self._owner]
        return values

    def _add_pieces(self, by_piece: Vector) -> Vector:
        sums = np.bincount(self._owner, by_piece, self.count)
        return sums.astype(np.float64, copy=False)

    def _run(self, loop: Callable[..., None], *arguments: object) -> Vector:
        """Call one of the kernels below on each thread's pieces. Return its value for each."""
        out = np.empty(len(self._owner))

        def work(share: tuple[int, int]) -> None:
            first, last = share
            loop(self._cuts, first, last, out, *arguments)

        self._threads.map(work, self._shares)
        return out


@kernel
def _dot(cuts: Indices, first: int, last: int, out: Vector, a: Vector, b: Vector) -> None:
    for piece in range(first, last):
        total = 0.0
        for k in range(np.uint64(cuts[piece]), np.uint64(cuts[piece + 1])):
            total += a[k] * b[k]
        out[piece] = total


@kernel
def _sum(cuts: Indices, first: int, last: int, out: Vector, a: Vector) -> None:
    for piece in range(first, last):
        total = 0.0
        for k in range(np.uint64(cuts[piece]), np.uint64(cuts[piece + 1])):
            total += a[k]
        out[piece] = total


@kernel
def _peak(
    cuts: Indices, first: int, last: int, out: Vector, a: Vector, unit: Vector, divide: bool
) -> None:
    for piece in range(first, last):
        # Without their sign, floats sort as their bits do, with NaN on top, and an integer
        # maximum vectorises where a float maximum does not.
        top = np.int64(0)
        for k in range(np.uint64(cuts[piece]), np.uint64(cuts[piece + 1])):
            size = np.float64(abs(a[k] / unit[k] if divide else a[k]))
            top = max(top, size.view(np.int64))
        out[piece] = np.int64(top).view(np.float64)


@kernel
def _update(
    cuts: Indices, first: int, last: int, _: Vector, y: Vector, keep: Vector, add: Vector, x: Vector
) -> None:
    for piece in range(first, last):
        p = keep[piece]
        q = add[piece]
        for k in range(np.uint64(cuts[piece]), np.uint64(cuts[piece + 1])):
            y[k] = p * y[k] + q * x[k]
