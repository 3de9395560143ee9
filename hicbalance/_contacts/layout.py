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


class Tiler:
    """Sorts the pixels of each shard into segments."""

    def __init__(self, selection: Selection, geometry: Geometry, square: bool) -> None:
        self._selection, self._geometry, self._square = selection, geometry, square
        offsets = selection.chrom_offsets
        self._chrom_ends = np.repeat(offsets[1:].astype(np.int32), np.diff(offsets))

    def plan(self, pixels: Pixels) -> tuple[Ids, Indices]:
        """Return each pixel's segment, −1 for none, and the segments, laid out from byte 0."""
        bands, width, _ = self._geometry
        keys = np.empty(len(pixels.rows), dtype=np.int32)
        diagonals = min(self._selection.ignore_diags, self._selection.bins)
        _classify(*pixels[:3], keys, bands, width, diagonals, self._square)
        if self._selection.mode != "genome":
            _part_cis(*pixels[:2], keys, self._chrom_ends, self._selection.mode == "cis")
        if (included := self._selection.included) is not None:
            keys[~(included[pixels.rows] & included[pixels.columns])] = -1
        names, sizes = _number(keys)
        table = np.empty((len(names), 5), dtype=np.int64)
        table[:, SIZE], table[:, KIND] = sizes, names % KINDS
        table[:, ROW] = names // KINDS // bands * width
        table[:, COLUMN] = names // KINDS % bands * width
        lengths = segment_bytes(table)
        table[:, START] = np.cumsum(lengths) - lengths
        return keys, table


def fill(pixels: Pixels, segments: Ids, table: Indices, buffer: Bytes) -> None:
    """Write a shard into `buffer`, as `Tiler.plan` laid it out."""
    values = table[:, START] + _padded(4 * table[:, SIZE])
    places, step = table[:, START] // 4, VALUE_BYTES[table[:, KIND] & FORM]
    cursors = np.column_stack([places, values, step, table[:, ROW] + (table[:, COLUMN] << 16)])
    _scatter(*pixels[:3], segments, cursors, *Views.of(buffer))


def _padded(lengths: Indices) -> Indices:
    return (lengths + 7) & ~7


def _number(keys: Ids) -> tuple[Indices, Indices]:
    """Replace the keys by their ranks. Return the distinct keys and how often each occurs."""
    highest = int(keys.max(initial=-1))
    if highest < 0:
        return np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64)
    lowest = int(keys.view(np.uint32).min())
    if highest - lowest > max(len(keys), 1 << 16):  # Scattered over a very large map.
        used = keys >= 0
        distinct, ranks, counts = np.unique(keys[used], return_inverse=True, return_counts=True)
        keys[used] = ranks
        return distinct.astype(np.int64), counts
    sizes = np.zeros(highest - lowest + 2, dtype=np.int64)
    _rank(keys, lowest - 1, sizes, np.empty(len(sizes), dtype=np.int32))
    names = np.flatnonzero(sizes[1:])
    return names + lowest, sizes[1:][names]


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
def _rank(keys: Ids, base: int, sizes: Indices, ranks: Ids) -> None:
    for k in range(len(keys)):
        sizes[np.uint64(max(keys[k] - base, 0))] += 1
    ranks[0] = rank = -1
    for slot in range(1, len(sizes)):
        rank += sizes[slot] > 0
        ranks[slot] = rank
    for k in range(len(keys)):
        keys[k] = ranks[np.uint64(max(keys[k] - base, 0))]


@kernel
def _scatter(
    rows: Ids, columns: Ids, counts: Vector, segments: Ids, cursors: Indices,
    places: NDArray[np.uint32], narrow: Bytes, wide: Vector,
) -> None:  # fmt: skip
    flat = cursors.reshape(-1)
    for k in range(len(segments)):
        if segments[k] < 0:
            continue
        at, one = np.uint64(4 * segments[k]), np.uint64(1)
        i, j = min(rows[k], columns[k]), max(rows[k], columns[k])
        place, value = flat[at], flat[at + one]
        step, corner = flat[at + np.uint64(2)], flat[at + np.uint64(3)]
        flat[at], flat[at + one] = place + 1, value + step
        places[np.uint64(place)] = 2 * (i + (j << 16) - corner)
        if step == 8:
            wide[np.uint64(value >> 3)] = counts[k] / 2 if i == j else counts[k]
        else:  # Ones all go to their segment's spare byte, which saves a hard branch.
            narrow[np.uint64(value)] = np.int32(counts[k])
