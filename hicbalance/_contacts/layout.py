"""The compact layout in which the solver holds a matrix.

The bins are cut into equal *bands*, whose number is a power of two. The pixels between two bands
are a *tile*. The input's pixel table is read in runs of rows, which are called *shards*.

A *segment* holds the pixels of one shard that are in one tile and of one kind. It has their places
in the tile first, and then their values. A *place* is a row and a column of 16 bits each. Both are
doubled, because they index an array that has two numbers per bin.

The *form* of a segment says how its values are stored:

- ONES: every count is 1, which is the commonest case, and no values are stored.
- NARROW: whole counts up to 255 take one byte each.
- WIDE: any other values take eight bytes each.
- DIAGONAL: pixels on the main diagonal are stored like WIDE ones, but halved. A product can then
  add every pixel to both its row and its column.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Indices, Mask, Vector
from hicbalance._contacts.pixels import SHARD_PIXELS, cut_into_spans

Mode = Literal["genome", "cis", "trans"]
TilePlaces = NDArray[np.uint32]

# These are the columns of a table that has one row per segment.
START = 0  # The address of the segment's first byte.
SIZE = 1  # Its number of pixels.
ROW = 2  # The first row of its tile.
COLUMN = 3  # The first column of its tile.
KIND = 4  # Its form, plus ASIDE if its pixels count for the filters but are not balanced.
SEGMENT_TABLE_COLUMNS = 5

ONES = 0
NARROW = 1
WIDE = 2
DIAGONAL = 3
FORM = 0b011  # These bits of a kind are its form.
ASIDE = 0b100
KINDS = 8

PLACE_BYTES = 4
VALUE_BYTES_BY_FORM = np.array([0, 1, 8, 8])

# The vectors of both bands of a tile then fit a core's cache, and a doubled place fits 16 bits.
MAX_BAND_BINS = 1 << 15
# A map is cut into more bands than its width calls for, so that threads can share the tiles. These
# limits keep each band worth the cost of handing it to a thread.
MAX_BANDS_FOR_THREADS = 128
PIXELS_PER_BAND = 1 << 17
BINS_PER_BAND = 4096
# A shard starts a segment in every band, and very short segments are slow to go through.
USUAL_SEGMENT_PIXELS = 2048
MIN_SEGMENT_PIXELS = 256


@dataclass(frozen=True, eq=False)
class Selection:
    """Which pixels of a matrix are balanced."""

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
    width: int  # The bins in a band.
    shard: int  # The pixels in a shard.

    @classmethod
    def of(cls, bins: int, pixels: int, grain: int, chunksize: int | None = None) -> Self:
        """Cut up a map whose file stores `grain` pixels in each compressed chunk."""
        for_threads = max(1, pixels // PIXELS_PER_BAND, bins // BINS_PER_BAND)
        for_threads = min(for_threads, MAX_BANDS_FOR_THREADS)
        for_cache = math.ceil(bins / MAX_BAND_BINS)
        bands = next_power_of_two(max(for_threads, for_cache))
        width = max(1, math.ceil(bins / bands))

        shard = max(SHARD_PIXELS, USUAL_SEGMENT_PIXELS * bands)
        if chunksize:
            shard = min(shard, chunksize)
        # Two neighbouring shards both inflate the chunk in which they meet.
        shard = max(shard, MIN_SEGMENT_PIXELS * bands, 2 * grain)
        return cls(bands, width, shard)

    def spans(self, lo: int, hi: int) -> list[tuple[int, int]]:
        """Cut a range of the pixel table into shards."""
        return cut_into_spans(lo, hi, self.shard)


class Views(NamedTuple):
    """One buffer of segments, seen as each of the types that it holds."""

    places: TilePlaces
    narrow: Bytes
    wide: Vector

    @classmethod
    def of(cls, buffer: Bytes) -> Self:
        return cls(buffer.view(np.uint32), buffer, buffer.view(np.float64))


def next_power_of_two(number: int) -> int:
    """Return the smallest power of two that is at least `number`."""
    return 1 << (number - 1).bit_length()


def place_bytes(table: Indices) -> Indices:
    """Return the bytes that each segment has before its values."""
    return _aligned(PLACE_BYTES * table[:, SIZE])


def value_bytes(table: Indices) -> Indices:
    forms = table[:, KIND] & FORM
    lengths: Indices = VALUE_BYTES_BY_FORM[forms] * table[:, SIZE]
    return lengths


def segment_bytes(table: Indices) -> Indices:
    """Return each segment's length. One spare byte follows its values, for `tiling.py`."""
    return place_bytes(table) + _aligned(value_bytes(table) + 1)


def _aligned(lengths: Indices) -> Indices:
    """Round up to a multiple of 8 bytes, at which values of any type may begin."""
    return (lengths + 7) & ~7
