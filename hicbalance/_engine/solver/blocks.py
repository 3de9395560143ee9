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
PIECE = 1 << 15
LEAST_SHARE = 1 << 18  # A shorter loop is over before another thread has woken.


class Blocks:
    """Consecutive ranges of a vector, given by `offsets`; a block may be empty.

    Reductions return one value a block, and coefficients are one value a block.
    """

    def __init__(self, offsets: ArrayLike, threads: ThreadPool = ONE_THREAD) -> None:
        self.offsets: Indices = np.asarray(offsets, dtype=np.int64)
        self.count = len(self.offsets) - 1
        self.size = int(self.offsets[-1])
        self._threads, self.progress = threads, threads.progress
        self._cuts = np.union1d(self.offsets, np.arange(0, self.size, PIECE))
        self._owner = np.searchsorted(self.offsets, self._cuts[:-1], side="right") - 1
        shares = max(1, min(threads.size, self.size // LEAST_SHARE))
        edges = np.searchsorted(self._cuts, np.linspace(0, self.size, shares + 1))
        self._shares = list(pairwise(edges.tolist()))

    def dot(self, a: Vector, b: Vector) -> Vector:
        """Return the sum of a·b."""
        sums = np.bincount(self._owner, self._run(_dot, a, b), self.count)
        return sums.astype(np.float64, copy=False)

    def sum(self, a: Vector) -> Vector:
        """Return the sum of a."""
        sums = np.bincount(self._owner, self._run(_sum, a), self.count)
        return sums.astype(np.float64, copy=False)

    def peak(self, a: Vector, unit: Vector | None = None) -> Vector:
        """Return the largest |a|, or |a / unit|; NaN if there is one."""
        peaks = np.zeros(self.count)
        pieces = self._run(_peak, a, a if unit is None else unit, unit is not None)
        with np.errstate(invalid="ignore"):
            np.maximum.at(peaks, self._owner, pieces)
        return peaks

    def update(self, y: Vector, keep: Vector | float, add: Vector | float, x: Vector) -> None:
        """Set y to keep·y + add·x."""
        ones = np.ones(self.count)
        self._run(_update, y, (keep * ones)[self._owner], (add * ones)[self._owner], x)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Repeat each block's value for each of its unknowns."""
        return np.repeat(values, np.diff(self.offsets))

    def each(self, loop: Callable[..., object], *arrays: NDArray[Any]) -> None:
        """Call an elementwise `loop` on matching slices of the arrays, on threads."""

        def work(share: tuple[int, int]) -> None:
            span = slice(self._cuts[share[0]], self._cuts[share[1]])
            loop(*(array[span] for array in arrays))

        self._threads.map(work, self._shares)

    def compute(self, formula: Callable[..., Vector], *arrays: NDArray[Any]) -> Vector:
        """Evaluate an elementwise NumPy `formula`, in slices whose temporaries stay in cache."""

        def loop(out: Vector, *parts: NDArray[Any]) -> None:
            for lo in range(0, len(out), PIECE):
                out[lo : lo + PIECE] = formula(*(part[lo : lo + PIECE] for part in parts))

        result = np.empty(self.size)
        self.each(loop, result, *arrays)
        return result

    def _run(self, loop: Callable[..., None], *arguments: object) -> Vector:
        out = np.empty(len(self._owner))
        self._threads.map(lambda share: loop(self._cuts, *share, out, *arguments), self._shares)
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
        p, q = keep[piece], add[piece]
        for k in range(np.uint64(cuts[piece]), np.uint64(cuts[piece + 1])):
            y[k] = p * y[k] + q * x[k]
