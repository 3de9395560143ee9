"""Loops over segments. Each takes a table of segments and the three views of their buffer.

Indices are unsigned, which spares Numba's test for negative ones.
"""

from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Ids, Indices, Mask, Vector
from hicbalance._contacts.layout import (
    COLUMN,
    DIAGONAL,
    FORM,
    KIND,
    NARROW,
    ONES,
    ROW,
    SIZE,
    START,
    WIDE,
)
from hicbalance._engine.support.forest import link
from hicbalance._jit import inline, kernel

TilePlaces = NDArray[np.uint32]
# Neighbours in a segment add to the same row, and each would wait for the last. Walking four
# quarters of the segment at once keeps the processor busy.
STREAMS = 4


@inline
def _open(table: Indices, segment: int) -> Any:
    """Return a segment's first place, size, first row and column, and its values' first byte."""
    start, size = table[segment, START], table[segment, SIZE]
    corner = uint64(table[segment, ROW]), uint64(table[segment, COLUMN])
    return uint64(start >> 2), uint64(size), corner, uint64(start + ((4 * size + 7) & ~7))


@inline
def _halves(place: Any) -> Any:
    return uint64(place) & uint64(0xFFFF), uint64(place) >> uint64(16)


@inline
def _ends(places: TilePlaces, at: Any, corner: Any) -> Any:
    row, column = _halves(places[at])
    return corner[0] + (row >> uint64(1)), corner[1] + (column >> uint64(1))


@inline
def _exchange(rows: Vector, columns: Vector, places: TilePlaces, k: Any, value: Any) -> None:
    i, j = _halves(places[k])
    to_i, to_j = value * columns[j], value * rows[i]
    rows[i + uint64(1)] += to_i
    columns[j + uint64(1)] += to_j


@kernel
def multiply(
    table: Indices, places: TilePlaces, narrow: Bytes, wide: Vector, operands: Vector, binary: bool
) -> None:
    """Add A·x to y, where `operands` is x₀, y₀, x₁, y₁…, so that one cache line holds both.

    `operands` may be single or double precision. If `binary`, every pixel counts as one.
    """
    real = operands.dtype.type
    for segment in range(len(table)):
        at, size, corner, values = _open(table, segment)
        form = table[segment, KIND] & FORM
        rows, columns = operands[corner[0] + corner[0] :], operands[corner[1] + corner[1] :]
        own, small, large = places[at:], narrow[values:], wide[values >> uint64(3) :]
        quarter = uint64(0 if form == DIAGONAL else size // uint64(STREAMS))
        if binary or form == ONES:
            for step in range(quarter):
                for stream in range(STREAMS):
                    _exchange(rows, columns, own, step + uint64(stream) * quarter, real(1))
        else:
            for step in range(quarter):
                for stream in range(STREAMS):
                    k = step + uint64(stream) * quarter
                    value = real(small[k]) if form == NARROW else real(large[k])
                    _exchange(rows, columns, own, k, value)
        for rest in range(quarter * uint64(STREAMS), size):
            if binary:
                value = real(0.5 if form == DIAGONAL else 1)
            else:
                value = real(_value(narrow, wide, form, values, rest))
            _exchange(rows, columns, own, rest, value)


@inline
def _value(narrow: Bytes, wide: Vector, form: Any, first_byte: Any, k: Any) -> Any:
    if form >= WIDE:
        return wide[(first_byte >> uint64(3)) + k]
    return 1.0 if form == ONES else np.float64(narrow[first_byte + k])


@kernel
def connect(
    table: Indices, places: TilePlaces, narrow: Bytes, wide: Vector,
    x: Vector, threshold: float, parent: Ids, settled: Mask,
) -> None:  # fmt: skip
    """Add to a forest the pixels whose balanced value exceeds the threshold."""
    for segment in range(len(table)):
        at, size, corner, values = _open(table, segment)
        form = table[segment, KIND] & FORM
        for k in range(size):
            i, j = _ends(places, at + k, corner)
            if settled[i] & settled[j]:
                continue
            heavy = x[i] * x[j] * _value(narrow, wide, form, values, k) > threshold
            if heavy and link(parent, np.int64(i), np.int64(j)):  # type: ignore[arg-type]
                settled[i] = settled[j] = True


@inline
def _is_link(labels: Ids, i: Any, j: Any) -> Any:
    return (labels[i, 0] >= 0) & (labels[j, 1] >= 0) & (labels[i, 0] != labels[j, 1])


@kernel
def count_links(
    table: Indices, places: TilePlaces, narrow: Bytes, wide: Vector, labels: Ids, links: Indices
) -> None:
    for segment in range(len(table)):
        at, size, corner, _ = _open(table, segment)
        for k in range(size):
            i, j = _ends(places, at + k, corner)
            if _is_link(labels, i, j):
                links[i] += 1
            if _is_link(labels, j, i) and i != j:
                links[j] += 1


@kernel
def first_links(
    table: Indices, places: TilePlaces, narrow: Bytes, wide: Vector, needs: Ids, out: Ids
) -> int:
    """Write to `out` the pixels that their row still wants, or their column cannot pass up.

    `needs` has each bin's number of pixels wanted and still to come, or −1 wanted to shun it.
    """
    drawn = 0
    for segment in range(len(table)):
        at, size, corner, _ = _open(table, segment)
        for k in range(size):
            i, j = _ends(places, at + k, corner)
            ours, theirs = needs[i, 0], needs[j, 0]
            if (ours | theirs) < 0 or not (ours | theirs):
                continue
            if ours or theirs >= needs[j, 1]:
                needs[i, 0], needs[j, 0] = max(ours - 1, 0), max(theirs - 1, 0)
                out[drawn, 0], out[drawn, 1] = i, j
                drawn += 1
            needs[i, 1] -= 1
            needs[j, 1] -= i != j
    return drawn


@inline
def _lot(i: Any, j: Any, seed: int) -> Any:
    """Hash an entry to a number from 0 up to 1."""
    bits = (i << uint64(32) | j) + uint64(seed) * uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ (bits >> uint64(32))) * uint64(0xD6E8FEB86659FD93)
    return np.int64(bits >> uint64(11)) * 2.0**-53


@kernel
def sample_links(
    table: Indices, places: TilePlaces, narrow: Bytes, wide: Vector,
    labels: Ids, rates: Vector, seed: int, out: Ids,
) -> int:  # fmt: skip
    """Write drawn links to `out`, as many as fit, and return how many were drawn."""
    drawn = 0
    for segment in range(len(table)):
        at, size, corner, _ = _open(table, segment)
        for k in range(size):
            i, j = _ends(places, at + k, corner)
            for _ in range(1 if i == j else 2):
                if _is_link(labels, i, j) and _lot(i, j, seed) < rates[i]:
                    if drawn < len(out):
                        out[drawn, 0], out[drawn, 1] = i, j
                    drawn += 1
                i, j = j, i
    return drawn
