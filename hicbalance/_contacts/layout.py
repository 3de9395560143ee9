"""The compact layout, and how a run of pixels is put into it.

The bins are cut into a power of two of equal bands, and so the upper triangle into tiles.
The pixel table is cut into shards. A segment holds one shard's pixels of one tile and one
kind: first their places in the tile, then their values. A place is a row and a column of 16
bits each, doubled because they index pairs of numbers. A count of one, the commonest, takes no
more room, a whole count below 256 takes a byte, and any other value eight. A pixel on the
main diagonal is stored halved, so that the product can add every pixel to both its ends.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Ids, Indices, Mask, Vector
from hicbalance._contacts.pixels import SHARD, Pixels
from hicbalance._jit import kernel

Mode = Literal["genome", "cis", "trans"]

# Columns of a table of segments: first byte, pixels, first row and column of the tile, kind.
START, SIZE, ROW, COLUMN, KIND = range(5)
# A kind is a form, plus ASIDE for pixels that count for the filters but are not balanced.
ONES, NARROW, WIDE, DIAGONAL = range(4)
FORM, ASIDE, KINDS = 3, 4, 8
VALUE_BYTES = np.array([0, 1, 8, 8])  # By form.

WIDEST_BAND = 1 << 15  # Both ends of a tile then fit a core's cache.
PIXELS_PER_BAND = 1 << 17
# Only a shard that is scattered over a very large map spans more keys, and its keys are sorted.
MOST_SLOTS = 1 << 19


@dataclass(frozen=True, eq=False)
class Selection:
    """Which pixels take part."""

    chrom_offsets: Indices
    ignore_diags: int
    mode: Mode
    included: Mask | None = None

    @property
    def bins(self) -> int:
        return int(self.chrom_offsets[-1])


class Geometry(NamedTuple):
    """How a map is cut up. It never depends on the machine, so neither do the results."""

    bands: int
    width: int
    shard: int

    @classmethod
    def of(cls, bins: int, pixels: int, grain: int, chunksize: int | None = None) -> Self:
        for_threads = min(128, max(1, pixels // PIXELS_PER_BAND, bins // 4096))
        bands = 1 << (max(for_threads, -(-bins // WIDEST_BAND)) - 1).bit_length()
        shard = max(SHARD, 2048 * bands)
        # Each shard opens a segment in every band, and decodes a chunk that the next needs too.
        shard = max(min(shard, chunksize or shard), 256 * bands, 2 * grain)
        return cls(bands, max(1, -(-bins // bands)), shard)

    def spans(self, lo: int, hi: int) -> list[tuple[int, int]]:
        return [(at, min(at + self.shard, hi)) for at in range(lo, hi, self.shard)]


class Views(NamedTuple):
    """One buffer of segments, seen as each of the types it holds."""

    places: NDArray[np.uint32]
    narrow: Bytes
    wide: Vector

    @classmethod
    def of(cls, buffer: Bytes) -> Self:
        return cls(buffer.view(np.uint32), buffer, buffer.view(np.float64))


def segment_bytes(table: Indices) -> Indices:
    sizes = table[:, SIZE]
    lengths: Indices = _padded(4 * sizes) + _padded(VALUE_BYTES[table[:, KIND] & FORM] * sizes + 1)
    return lengths


class Placement(NamedTuple):
    """Where the pixels of one shard go.

    A pixel's turn is found apart from the writing. A loop that took each address from a counter
    that it had just raised would wait for every step, and take half as long again.
    """

    slots: Ids  # Each pixel's: 0 if it takes no part, and otherwise one for each segment.
    turns: Ids  # How many pixels of its slot come before it.
    used: Indices  # The slot of each segment.
    table: Indices  # The segments, laid out from byte 0.


class Tiler:
    """Sorts the pixels of each shard into segments."""

    def __init__(self, selection: Selection, geometry: Geometry, square: bool) -> None:
        self._selection, self._geometry, self._square = selection, geometry, square
        offsets = selection.chrom_offsets
        self._chrom_ends = np.repeat(offsets[1:].astype(np.int32), np.diff(offsets))

    def plan(self, pixels: Pixels) -> Placement:
        bands, width, _ = self._geometry
        keys = np.empty(len(pixels.rows), dtype=np.int32)
        diagonals = min(self._selection.ignore_diags, self._selection.bins)
        _classify(*pixels[:3], keys, bands, width, diagonals, self._square)
        if self._selection.mode != "genome":
            _part_cis(*pixels[:2], keys, self._chrom_ends, self._selection.mode == "cis")
        if (included := self._selection.included) is not None:
            keys[~(included[pixels.rows] & included[pixels.columns])] = -1
        names = _to_slots(keys)
        sizes = np.zeros(1 + len(names), dtype=np.int32)
        turns = np.empty_like(keys)
        _count_turns(keys, sizes, turns)
        used = 1 + np.flatnonzero(sizes[1:])
        names, sizes = names[used - 1], sizes[used]
        table = np.empty((len(names), 5), dtype=np.int64)
        table[:, SIZE], table[:, KIND] = sizes, names % KINDS
        table[:, ROW] = names // KINDS // bands * width
        table[:, COLUMN] = names // KINDS % bands * width
        lengths = segment_bytes(table)
        table[:, START] = np.cumsum(lengths) - lengths
        return Placement(keys, turns, used, table)


def fill(pixels: Pixels, placement: Placement, buffer: Bytes) -> None:
    """Write a shard into `buffer`, as `Tiler.plan` laid it out."""
    slots, turns, used, table = placement
    if not len(table):
        return
    views = Views.of(buffer)

    def by_slot(values: Indices, otherwise: int = 0) -> Indices:
        spread = np.full(1 + used[-1], otherwise, dtype=np.int64)
        spread[used] = values
        return spread

    corners = by_slot(table[:, ROW] + (table[:, COLUMN] << 16))
    _put_places(*pixels[:2], slots, turns, by_slot(table[:, START] // 4), corners, views.places)
    forms = table[:, KIND] & FORM
    first_bytes = table[:, START] + _padded(4 * table[:, SIZE])
    # Other counts than narrow ones go to their segment's spare byte, which saves a hard branch.
    spare_bytes = first_bytes + VALUE_BYTES[forms] * table[:, SIZE]
    is_narrow = forms == NARROW
    firsts = by_slot(np.where(is_narrow, first_bytes, spare_bytes), spare_bytes[0])
    _put_narrow(pixels.counts, slots, turns, firsts, by_slot(1 * is_narrow), views.narrow)
    if (forms >= WIDE).any():
        firsts = by_slot(np.where(forms >= WIDE, first_bytes // 8, -1), -1)
        _put_wide(*pixels[:3], slots, turns, firsts, views.wide)


def _padded(lengths: Indices) -> Indices:
    return (lengths + 7) & ~7


def _to_slots(keys: Ids) -> Indices:
    """Replace the keys by small numbers, and −1 by 0. Return the key of each number from 1."""
    highest = int(keys.max(initial=-1))
    lowest = int(keys.view(np.uint32).min()) if highest >= 0 else 0
    if highest - lowest > MOST_SLOTS:
        used = keys >= 0
        distinct, ranks = np.unique(keys[used], return_inverse=True)
        keys[used] = ranks + 1
        keys[~used] = 0
        return distinct.astype(np.int64)
    _shift(keys, lowest - 1)
    return np.arange(lowest, highest + 1)


@kernel
def _classify(
    rows: Ids, columns: Ids, counts: Vector, keys: Ids,
    bands: int, width: int, diagonals: int, square: bool,
) -> None:  # fmt: skip
    per_bin = 1 / width  # Unlike an integer division, this vectorises.
    for k in range(len(keys)):
        i, j, count = min(rows[k], columns[k]), max(rows[k], columns[k]), counts[k]
        tile = np.int32((i + 0.5) * per_bin) * bands + np.int32((j + 0.5) * per_bin)
        wide = (count > 255) | (count != np.floor(count))
        form = DIAGONAL if i == j else WIDE if wide else ONES if count == 1 else NARROW
        dropped = (count == 0) | (j - i < diagonals) | (square & (rows[k] > columns[k]))
        keys[k] = -1 if dropped else tile * KINDS + form


@kernel
def _part_cis(rows: Ids, columns: Ids, keys: Ids, chrom_ends: Ids, only: bool) -> None:
    for k in range(len(keys)):
        cis = max(rows[k], columns[k]) < chrom_ends[np.uint32(min(rows[k], columns[k]))]
        keys[k] |= (cis - 1) if only else ASIDE * cis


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
    rows: Ids, columns: Ids, slots: Ids, turns: Ids,
    firsts: Indices, corners: Indices, places: NDArray[np.uint32],
) -> None:  # fmt: skip
    for k in range(len(slots)):
        slot = np.uint32(slots[k])
        if slot:
            i = min(rows[k], columns[k])
            j = max(rows[k], columns[k])
            places[np.uint64(firsts[slot] + turns[k])] = 2 * (i + (j << 16) - corners[slot])


@kernel
def _put_narrow(
    counts: Vector, slots: Ids, turns: Ids, firsts: Indices, steps: Indices, narrow: Bytes
) -> None:
    for k in range(len(slots)):
        slot = np.uint32(slots[k])
        narrow[np.uint64(firsts[slot] + steps[slot] * turns[k])] = np.int32(counts[k])


@kernel
def _put_wide(
    rows: Ids, columns: Ids, counts: Vector, slots: Ids, turns: Ids, firsts: Indices, wide: Vector
) -> None:
    for k in range(len(slots)):
        first = firsts[np.uint32(slots[k])]
        if first >= 0:
            value = counts[k] / 2 if rows[k] == columns[k] else counts[k]
            wide[np.uint64(first + turns[k])] = value
