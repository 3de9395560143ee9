"""Passes for maps that are hard to solve. They take θ, the log weights, which cannot overflow.

Each public function is a question for `Contacts.ask`. A masked bin has a log weight of −inf. These
passes take one exponential per pixel, on one thread, so ordinary maps never run them.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Ids, Indices, Vector
from hicbalance._contacts.kernels import bins_at, open_segment, value_at
from hicbalance._contacts.layout import FORM, KIND, TilePlaces
from hicbalance._engine.solver.sketch import OCTAVES, octave
from hicbalance._jit import inline, kernel

# Each batch is a table of segments and the three views of their buffer.
Batches = Iterable[tuple[Indices, TilePlaces, Bytes, Vector]]

# The exponential of a much larger number overflows.
MAX_EXPONENT = 700.0


class _Ranking(NamedTuple):
    counts: Indices  # The number of pixels in each octave.
    bins: Ids  # The rows, and below them the columns, of the pixels in the wanted octaves.
    values: Vector


def multiply_balanced(batches: Batches, theta: Vector, vector: Vector) -> Vector:
    """Multiply the balanced matrix by a vector."""
    out = np.zeros(len(theta))
    for batch in batches:
        _multiply(*batch, theta, vector, out)
    return out


def steepest(batches: Batches, theta: Vector, direction: Vector) -> Vector:
    """Return, for each row, the most that a step along `direction` moves the log of a pixel."""
    out = np.zeros(len(theta))
    for batch in batches:
        _steepest(*batch, theta, direction, out)
    return out


def count_octaves(batches: Batches, theta: Vector) -> Indices:
    """Count the balanced pixels of each octave."""
    return _rank(batches, theta, octaves=0, most=0).counts


def heaviest(batches: Batches, theta: Vector, octaves: int, most: int) -> tuple[Ids, Vector]:
    """List the balanced pixels of the first octaves, of which there are at most `most`."""
    ranking = _rank(batches, theta, octaves, most)
    return ranking.bins, ranking.values


def _rank(batches: Batches, theta: Vector, octaves: int, most: int) -> _Ranking:
    counts = np.zeros(OCTAVES + 1, np.int64)
    bins = np.empty((2, most), np.int32)
    values = np.empty(most)
    found = 0
    for batch in batches:
        found = _rank_pixels(*batch, theta, octaves, counts, bins, values, found)
    return _Ranking(counts, bins[:, :found], values[:found])


@inline
def _balanced(count: float, log_factor: float) -> float:
    return count * np.exp(min(log_factor, MAX_EXPONENT))  # type: ignore[no-any-return]


@kernel
def _multiply(
    table: Indices,
    places: TilePlaces,
    narrow: Bytes,
    wide: Vector,
    theta: Vector,
    vector: Vector,
    out: Vector,
) -> None:
    for segment in range(len(table)):
        first_place, size, corner, first_byte = open_segment(table, segment)
        form = table[segment, KIND] & FORM
        for k in range(size):
            i, j = bins_at(places, first_place + k, corner)
            count = value_at(narrow, wide, form, first_byte, k)
            balanced = _balanced(count, theta[i] + theta[j])
            out[i] += balanced * vector[j]
            out[j] += balanced * vector[i]


@kernel
def _steepest(
    table: Indices,
    places: TilePlaces,
    narrow: Bytes,
    wide: Vector,
    theta: Vector,
    direction: Vector,
    out: Vector,
) -> None:
    for segment in range(len(table)):
        first_place, size, corner, _ = open_segment(table, segment)
        for k in range(size):
            i, j = bins_at(places, first_place + k, corner)
            if theta[i] + theta[j] > -np.inf:
                out[i] = max(out[i], abs(direction[i] + direction[j]))


@kernel
def _rank_pixels(
    table: Indices,
    places: TilePlaces,
    narrow: Bytes,
    wide: Vector,
    theta: Vector,
    octaves: int,
    counts: Indices,
    bins: Ids,
    values: Vector,
    found: int,
) -> int:
    """Count every pixel, and list those of the first octaves after the `found` that are listed."""
    for segment in range(len(table)):
        first_place, size, corner, first_byte = open_segment(table, segment)
        form = table[segment, KIND] & FORM
        for k in range(size):
            i, j = bins_at(places, first_place + k, corner)
            count = value_at(narrow, wide, form, first_byte, k)
            balanced = _balanced(count, theta[i] + theta[j])
            counts[octave(balanced)] += 1
            if octave(balanced) < octaves and found < len(values):
                bins[0, found] = i
                bins[1, found] = j
                values[found] = balanced
                found += 1
    return found
