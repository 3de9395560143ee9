"""Passes for maps that are hard to solve. They take log weights, which no range overflows.

Each is a question for `Contacts.ask`. A masked bin has a log weight of −inf. These passes take
an exponential a pixel, on one thread, so other maps never run them.
"""

from collections.abc import Iterable

import numpy as np

from hicbalance._arrays import Bytes, Ids, Indices, Vector
from hicbalance._contacts.kernels import TilePlaces, _ends, _open, _value
from hicbalance._contacts.layout import FORM, KIND
from hicbalance._engine.solver.sketch import OCTAVES, octave
from hicbalance._jit import inline, kernel

Batches = Iterable[tuple[Indices, TilePlaces, Bytes, Vector]]  # Segments, and their buffer's views.


def multiply(batches: Batches, theta: Vector, vector: Vector) -> Vector:
    """Multiply the balanced matrix by a vector."""
    out = np.zeros(len(theta))
    for batch in batches:
        _multiply(*batch, theta, vector, out)
    return out


def steepest(batches: Batches, theta: Vector, direction: Vector) -> Vector:
    """Return how fast the log of any pixel in each row of the triangle moves along `direction`."""
    out = np.zeros(len(theta))
    for batch in batches:
        _steepest(*batch, theta, direction, out)
    return out


def count_octaves(batches: Batches, theta: Vector) -> Indices:
    """Count the balanced pixels of each octave."""
    return _rank(batches, theta, octaves=0, most=0)[0]


def heaviest(batches: Batches, theta: Vector, octaves: int, most: int) -> tuple[Ids, Vector]:
    """List the balanced pixels of the first octaves, of which there are at most `most`."""
    return _rank(batches, theta, octaves, most)[1:]


def _rank(batches: Batches, theta: Vector, octaves: int, most: int) -> tuple[Indices, Ids, Vector]:
    counts = np.zeros(OCTAVES + 1, np.int64)
    ends, values, found = np.empty((2, most), np.int32), np.empty(most), 0
    for batch in batches:
        found = _rank_pixels(*batch, theta, octaves, counts, ends, values, found)
    return counts, ends[:, :found], values[:found]


@inline
def _balanced(count: float, log: float) -> float:
    return count * np.exp(min(log, 700.0))  # type: ignore[no-any-return]


@kernel
def _multiply(
    table: Indices, places: TilePlaces, narrow: Bytes, wide: Vector,
    theta: Vector, vector: Vector, out: Vector,
) -> None:  # fmt: skip
    for segment in range(len(table)):
        at, size, corner, first = _open(table, segment)
        form = table[segment, KIND] & FORM
        for k in range(size):
            i, j = _ends(places, at + k, corner)
            p = _balanced(_value(narrow, wide, form, first, k), theta[i] + theta[j])
            out[i] += p * vector[j]
            out[j] += p * vector[i]


@kernel
def _steepest(
    table: Indices, places: TilePlaces, narrow: Bytes, wide: Vector,
    theta: Vector, direction: Vector, out: Vector,
) -> None:  # fmt: skip
    for segment in range(len(table)):
        at, size, corner, _ = _open(table, segment)
        for k in range(size):
            i, j = _ends(places, at + k, corner)
            if theta[i] + theta[j] > -np.inf:
                out[i] = max(out[i], abs(direction[i] + direction[j]))


@kernel
def _rank_pixels(
    table: Indices, places: TilePlaces, narrow: Bytes, wide: Vector,
    theta: Vector, octaves: int, counts: Indices, ends: Ids, values: Vector, found: int,
) -> int:  # fmt: skip
    for segment in range(len(table)):
        at, size, corner, first = _open(table, segment)
        form = table[segment, KIND] & FORM
        for k in range(size):
            i, j = _ends(places, at + k, corner)
            p = _balanced(_value(narrow, wide, form, first, k), theta[i] + theta[j])
            counts[octave(p)] += 1
            if octave(p) < octaves and found < len(values):
                ends[0, found], ends[1, found], values[found] = i, j, p
                found += 1
    return found
