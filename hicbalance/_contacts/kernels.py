"""Compiled loops over segments, in the layout that `layout.py` describes.

Each kernel takes a table of segments and the three views of their buffer. Indices are unsigned,
which spares Numba's test for negative ones.
"""

from typing import Any

import numpy as np
from numpy import uint64

from hicbalance._arrays import Bytes, Ids, Indices, Mask, Vector
from hicbalance._contacts.layout import (
    COLUMN,
    DIAGONAL,
    FORM,
    KIND,
    NARROW,
    ONES,
    PLACE_BYTES,
    ROW,
    SIZE,
    START,
    WIDE,
    TilePlaces,
)
from hicbalance._engine.support.forest import link
from hicbalance._jit import inline, kernel

# Neighbours in a segment add to the same row, and each would wait for the one before. Walking four
# quarters of the segment at once keeps the processor busy.
STREAMS = 4


@inline
def open_segment(table: Indices, segment: int) -> Any:
    """Return a segment's first place, its size, its tile's corner and its values' first byte."""
    start = table[segment, START]
    size = table[segment, SIZE]
    corner = uint64(table[segment, ROW]), uint64(table[segment, COLUMN])
    place_bytes = (PLACE_BYTES * size + 7) & ~7
    return uint64(start >> 2), uint64(size), corner, uint64(start + place_bytes)


@inline
def _unpack(place: Any) -> Any:
    """Return twice the row and twice the column that a pixel has within its tile."""
    return uint64(place) & uint64(0xFFFF), uint64(place) >> uint64(16)


@inline
def bins_at(places: TilePlaces, index: Any, corner: Any) -> Any:
    """Return the two bins of a pixel."""
    doubled_row, doubled_column = _unpack(places[index])
    row = corner[0] + (doubled_row >> uint64(1))
    column = corner[1] + (doubled_column >> uint64(1))
    return row, column


@inline
def value_at(narrow: Bytes, wide: Vector, form: Any, first_byte: Any, k: Any) -> Any:
    """Return the stored value of a segment's k-th pixel."""
    if form >= WIDE:
        return wide[(first_byte >> uint64(3)) + k]
    return 1.0 if form == ONES else np.float64(narrow[first_byte + k])


@inline
def _add_pixel(rows: Vector, columns: Vector, places: TilePlaces, k: Any, value: Any) -> None:
    """Add a pixel to the y of both its bins. Each bin's y follows its x."""
    i, j = _unpack(places[k])
    to_row = value * columns[j]
    to_column = value * rows[i]
    rows[i + uint64(1)] += to_row
    columns[j + uint64(1)] += to_column


@kernel
def multiply(
    table: Indices, places: TilePlaces, narrow: Bytes, wide: Vector, operands: Vector, binary: bool
) -> None:
    """Add A·x to y, where `operands` is x₀, y₀, x₁, y₁…, so that one cache line holds both.

    `operands` may be single or double precision. If `binary`, every pixel counts as one.
    """
    real = operands.dtype.type
    for segment in range(len(table)):
        first_place, size, corner, first_byte = open_segment(table, segment)
        form = table[segment, KIND] & FORM
        rows = operands[uint64(2) * corner[0] :]
        columns = operands[uint64(2) * corner[1] :]
        own_places = places[first_place:]
        own_narrow = narrow[first_byte:]
        own_wide = wide[first_byte >> uint64(3) :]
        # The few pixels of the main diagonal are all left to the last loop.
        quarter = uint64(0 if form == DIAGONAL else size // uint64(STREAMS))
        if binary or form == ONES:
            for step in range(quarter):
                for stream in range(STREAMS):
                    k = step + uint64(stream) * quarter
                    _add_pixel(rows, columns, own_places, k, real(1))
        else:
            for step in range(quarter):
                for stream in range(STREAMS):
                    k = step + uint64(stream) * quarter
                    value = real(own_narrow[k]) if form == NARROW else real(own_wide[k])
                    _add_pixel(rows, columns, own_places, k, value)
        for rest in range(quarter * uint64(STREAMS), size):
            if binary:
                value = real(0.5 if form == DIAGONAL else 1)
            else:
                value = real(value_at(narrow, wide, form, first_byte, rest))
            _add_pixel(rows, columns, own_places, rest, value)


@kernel
def connect(
    table: Indices,
    places: TilePlaces,
    narrow: Bytes,
    wide: Vector,
    x: Vector,
    threshold: float,
    parent: Ids,
    settled: Mask,
) -> None:
    """Add to a forest the pixels whose balanced value exceeds the threshold.

    A bin is `settled` once more pixels can tell nothing new of it, as when it is on an odd cycle.
    """
    for segment in range(len(table)):
        first_place, size, corner, first_byte = open_segment(table, segment)
        form = table[segment, KIND] & FORM
        for k in range(size):
            i, j = bins_at(places, first_place + k, corner)
            if settled[i] & settled[j]:
                continue
            balanced = x[i] * x[j] * value_at(narrow, wide, form, first_byte, k)
            if balanced > threshold and link(parent, np.int64(i), np.int64(j)):  # type: ignore[arg-type]
                settled[i] = True
                settled[j] = True


@inline
def _is_link(labels: Ids, i: Any, j: Any) -> Any:
    """Tell whether row i and column j both have labels, and different ones."""
    row_label = labels[i, 0]
    column_label = labels[j, 1]
    return (row_label >= 0) & (column_label >= 0) & (row_label != column_label)


@kernel
def count_links(
    table: Indices, places: TilePlaces, narrow: Bytes, wide: Vector, labels: Ids, links: Indices
) -> None:
    """Add each row's number of links to `links`, counting both triangles."""
    for segment in range(len(table)):
        first_place, size, corner, _ = open_segment(table, segment)
        for k in range(size):
            i, j = bins_at(places, first_place + k, corner)
            if _is_link(labels, i, j):
                links[i] += 1
            if _is_link(labels, j, i) and i != j:
                links[j] += 1


@kernel
def first_links(
    table: Indices, places: TilePlaces, narrow: Bytes, wide: Vector, needs: Ids, out: Ids
) -> int:
    """Write to `out` the pixels that their row still wants, or that their column cannot pass up.

    `needs` has two numbers per bin: the pixels that it wants, and those that are still to come.
    A bin that wants −1 is left out. Return the number of pixels written.
    """
    drawn = 0
    for segment in range(len(table)):
        first_place, size, corner, _ = open_segment(table, segment)
        for k in range(size):
            i, j = bins_at(places, first_place + k, corner)
            row_wants = needs[i, 0]
            column_wants = needs[j, 0]
            # This is negative if either bin is left out, and 0 if neither wants a pixel.
            either_wants = row_wants | column_wants
            if either_wants <= 0:
                continue
            if row_wants or column_wants >= needs[j, 1]:
                needs[i, 0] = max(row_wants - 1, 0)
                needs[j, 0] = max(column_wants - 1, 0)
                out[drawn, 0] = i
                out[drawn, 1] = j
                drawn += 1
            needs[i, 1] -= 1
            if i != j:
                needs[j, 1] -= 1
    return drawn


@inline
def _random_share(i: Any, j: Any, seed: int) -> Any:
    """Hash an entry to a number from 0 up to 1, which does not depend on the order of the draws."""
    bits = (i << uint64(32) | j) + uint64(seed) * uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ (bits >> uint64(32))) * uint64(0xD6E8FEB86659FD93)
    return np.int64(bits >> uint64(11)) * 2.0**-53


@kernel
def sample_links(
    table: Indices,
    places: TilePlaces,
    narrow: Bytes,
    wide: Vector,
    labels: Ids,
    rates: Vector,
    seed: int,
    out: Ids,
) -> int:
    """Draw each link at its row's rate. Write as many as fit, and return how many were drawn."""
    drawn = 0
    for segment in range(len(table)):
        first_place, size, corner, _ = open_segment(table, segment)
        for k in range(size):
            i, j = bins_at(places, first_place + k, corner)
            # A pixel off the diagonal also stands for its mirror image.
            entries = 1 if i == j else 2
            for _ in range(entries):
                if _is_link(labels, i, j) and _random_share(i, j, seed) < rates[i]:
                    if drawn < len(out):
                        out[drawn, 0] = i
                        out[drawn, 1] = j
                    drawn += 1
                i, j = j, i
    return drawn
