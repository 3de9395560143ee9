"""Sorting the pixels of a shard into segments, in the layout that `layout.py` describes.

It takes two steps. `Tiler.plan` finds where each pixel goes, and so how many bytes the shard needs.
Once those have been set aside, `fill` writes the pixels.
"""

from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Ids, Indices, Vector
from hicbalance._contacts.layout import (
    ASIDE,
    COLUMN,
    DIAGONAL,
    FORM,
    KIND,
    KINDS,
    NARROW,
    ONES,
    PLACE_BYTES,
    ROW,
    SEGMENT_TABLE_COLUMNS,
    SIZE,
    START,
    WIDE,
    Geometry,
    Selection,
    TilePlaces,
    Views,
    place_bytes,
    segment_bytes,
    value_bytes,
)
from hicbalance._contacts.pixels import Pixels
from hicbalance._jit import kernel

# A pixel's key is the number of its tile times KINDS, plus its kind.
NO_KEY = -1  # This is the key of a pixel that takes no part.
# Each key in a shard's range gets a slot. Only a shard that is scattered over a very large map
# spans more keys than this, and then only the keys that it uses get one.
MAX_SLOTS = 1 << 19
MAX_NARROW_COUNT = 255


class Placement(NamedTuple):
    """Where the pixels of one shard go.

    A pixel's turn is found apart from the writing. A loop that took each address from a counter
    that it had just raised would wait for every step, and take half as long again.
    """

    slots: Ids  # For each pixel, a number that stands for its segment, or 0 if it is dropped.
    turns: Ids  # For each pixel, how many pixels of its segment come before it.
    segment_slots: Indices  # For each segment, its slot.
    table: Indices  # The segments, laid out from byte 0.


class Tiler:
    """Finds the segments of each shard of one matrix."""

    def __init__(self, selection: Selection, geometry: Geometry, square: bool) -> None:
        self._selection = selection
        self._geometry = geometry
        self._square = square
        offsets = selection.chrom_offsets
        # Each bin has the first bin of the next chromosome here.
        self._chrom_ends = np.repeat(offsets[1:].astype(np.int32), np.diff(offsets))

    def plan(self, pixels: Pixels) -> Placement:
        slots = self._keys(pixels)
        key_of_slot = _to_slots(slots)
        sizes = np.zeros(1 + len(key_of_slot), dtype=np.int32)
        turns = np.empty_like(slots)
        _count_turns(slots, sizes, turns)
        used = 1 + np.flatnonzero(sizes[1:])
        table = self._table(key_of_slot[used - 1], sizes[used])
        return Placement(slots, turns, used, table)

    def _keys(self, pixels: Pixels) -> Ids:
        rows, columns, counts, _ = pixels
        selection = self._selection
        bands, width, _ = self._geometry
        diagonals = min(selection.ignore_diags, selection.bins)
        keys = np.empty(len(rows), dtype=np.int32)
        _classify(rows, columns, counts, keys, bands, width, diagonals, self._square)
        if selection.mode != "genome":
            _apply_mode(rows, columns, keys, self._chrom_ends, selection.mode == "cis")
        if selection.included is not None:
            is_included = selection.included[rows] & selection.included[columns]
            keys[~is_included] = NO_KEY
        return keys

    def _table(self, keys: Indices, sizes: Ids) -> Indices:
        """Describe the segments that have these keys and sizes, one after another."""
        bands, width, _ = self._geometry
        tiles, kinds = np.divmod(keys, KINDS)
        row_bands, column_bands = np.divmod(tiles, bands)
        table = np.empty((len(keys), SEGMENT_TABLE_COLUMNS), dtype=np.int64)
        table[:, SIZE] = sizes
        table[:, KIND] = kinds
        table[:, ROW] = row_bands * width
        table[:, COLUMN] = column_bands * width
        lengths = segment_bytes(table)
        table[:, START] = np.cumsum(lengths) - lengths
        return table


def fill(pixels: Pixels, placement: Placement, buffer: Bytes) -> None:
    """Write a shard into `buffer`, as `Tiler.plan` laid it out."""
    rows, columns, counts, _ = pixels
    slots, turns, segment_slots, table = placement
    if not len(table):
        return
    views = Views.of(buffer)

    def by_slot(by_segment: Indices, otherwise: int = 0) -> Indices:
        values = np.full(1 + segment_slots[-1], otherwise, dtype=np.int64)
        values[segment_slots] = by_segment
        return values

    first_places = by_slot(table[:, START] // PLACE_BYTES)
    corners = by_slot(table[:, ROW] + (table[:, COLUMN] << 16))
    _put_places(rows, columns, slots, turns, first_places, corners, views.places)

    # Every count is written as a byte, which saves a branch that the processor cannot predict.
    # The counts of a segment that is not narrow all land on its spare byte.
    forms = table[:, KIND] & FORM
    first_bytes = table[:, START] + place_bytes(table)
    spare_bytes = first_bytes + value_bytes(table)
    is_narrow = forms == NARROW
    firsts = by_slot(np.where(is_narrow, first_bytes, spare_bytes), otherwise=spare_bytes[0])
    steps = by_slot(is_narrow.astype(np.int64))
    _put_narrow(counts, slots, turns, firsts, steps, views.narrow)

    is_wide = forms >= WIDE
    if is_wide.any():
        first_values = np.where(is_wide, first_bytes // views.wide.itemsize, -1)
        firsts = by_slot(first_values, otherwise=-1)
        _put_wide(rows, columns, counts, slots, turns, firsts, views.wide)


def _to_slots(keys: Ids) -> Indices:
    """Replace the keys by slots from 1, and NO_KEY by 0. Return the key of each slot from 1."""
    highest = int(keys.max(initial=NO_KEY))
    lowest = 0
    if highest != NO_KEY:
        # As an unsigned number, NO_KEY is larger than any key.
        lowest = int(keys.view(np.uint32).min())
    if highest - lowest <= MAX_SLOTS:
        _shift(keys, lowest - 1)
        return np.arange(lowest, highest + 1)
    used = keys != NO_KEY
    distinct, ranks = np.unique(keys[used], return_inverse=True)
    keys[used] = ranks + 1
    keys[~used] = 0
    return distinct.astype(np.int64)


@kernel
def _classify(
    rows: Ids,
    columns: Ids,
    counts: Vector,
    keys: Ids,
    bands: int,
    width: int,
    diagonals: int,
    square: bool,
) -> None:
    """Write each pixel's key. Of a table that has both triangles, only the upper one is kept."""
    bands_per_bin = 1 / width  # Unlike an integer division, a product with this vectorises.
    for k in range(len(keys)):
        i = min(rows[k], columns[k])
        j = max(rows[k], columns[k])
        count = counts[k]
        row_band = np.int32((i + 0.5) * bands_per_bin)
        column_band = np.int32((j + 0.5) * bands_per_bin)
        form = ONES if count == 1 else NARROW
        if (count > MAX_NARROW_COUNT) | (count != np.floor(count)):
            form = WIDE
        if i == j:
            form = DIAGONAL
        is_mirror_image = square & (rows[k] > columns[k])
        is_dropped = (count == 0) | (j - i < diagonals) | is_mirror_image
        key = (row_band * bands + column_band) * KINDS + form
        keys[k] = NO_KEY if is_dropped else key


@kernel
def _apply_mode(rows: Ids, columns: Ids, keys: Ids, chrom_ends: Ids, cis_only: bool) -> None:
    """In cis-only mode, drop the trans pixels. In trans-only mode, set the cis pixels aside."""
    # NO_KEY has every bit set, so it stays NO_KEY whichever bits are added.
    cis_bits = 0 if cis_only else ASIDE
    trans_bits = NO_KEY if cis_only else 0
    for k in range(len(keys)):
        i = min(rows[k], columns[k])
        j = max(rows[k], columns[k])
        is_cis = j < chrom_ends[np.uint32(i)]
        keys[k] |= cis_bits if is_cis else trans_bits


@kernel
def _shift(keys: Ids, base: int) -> None:
    for k in range(len(keys)):
        keys[k] = max(keys[k] - np.int32(base), 0)


@kernel
def _count_turns(slots: Ids, sizes: Ids, turns: Ids) -> None:
    for k in range(len(slots)):
        slot = np.uint32(slots[k])
        turn = sizes[slot]
        turns[k] = turn
        sizes[slot] = turn + 1


@kernel
def _put_places(
    rows: Ids,
    columns: Ids,
    slots: Ids,
    turns: Ids,
    firsts: Indices,
    corners: Indices,
    places: TilePlaces,
) -> None:
    for k in range(len(slots)):
        slot = np.uint32(slots[k])
        if slot:
            i = min(rows[k], columns[k])
            j = max(rows[k], columns[k])
            within_tile = i + (j << 16) - corners[slot]
            places[np.uint64(firsts[slot] + turns[k])] = 2 * within_tile


@kernel
def _put_narrow(
    counts: Vector, slots: Ids, turns: Ids, firsts: Indices, steps: Indices, narrow: Bytes
) -> None:
    for k in range(len(slots)):
        slot = np.uint32(slots[k])
        address = firsts[slot] + steps[slot] * turns[k]
        narrow[np.uint64(address)] = np.int32(counts[k])


@kernel
def _put_wide(
    rows: Ids, columns: Ids, counts: Vector, slots: Ids, turns: Ids, firsts: Indices, wide: Vector
) -> None:
    for k in range(len(slots)):
        first = firsts[np.uint32(slots[k])]
        if first >= 0:
            value = counts[k] / 2 if rows[k] == columns[k] else counts[k]
            wide[np.uint64(first + turns[k])] = value
