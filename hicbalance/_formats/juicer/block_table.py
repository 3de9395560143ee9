"""Present the compressed blocks of one resolution as a pixel table that any thread may read."""

import zlib
from typing import NamedTuple

import deflate
import numpy as np

from hicbalance._arrays import Indices, Vector
from hicbalance._contacts.load import measure_skew
from hicbalance._contacts.pixels import MAX_PIXELS, Pixels
from hicbalance._errors import InputError, some
from hicbalance._formats.juicer.block_lists import StructuredArray
from hicbalance._formats.juicer.cursor import damage_error, read_at
from hicbalance._formats.juicer.decode import (
    CELL_COUNT_BYTES,
    DAMAGED,
    DENSE_FORM,
    HEADING_BYTES_BEFORE_9,
    HEADING_BYTES_IN_9,
    NARROW_BYTES,
    RECORD_COUNT_BYTES,
    WIDE_BYTES,
    decode_block,
    decode_blocks,
)
from hicbalance._formats.juicer.header import Header

# So many compressed bytes nearly always hold a block's heading.
PEEK_BYTES = 512
# Counts are stored as float32, so two triangles that agree may differ by this share of their total.
_COUNT_PRECISION = 2.0**-23
# No DEFLATE stream inflates to more than so many times its size.
_MAX_DEFLATE_RATIO = 1032
# A record takes this much if all its numbers are wide, and it is in a row of its own.
_MAX_RECORD_BYTES = 16
# A block may inflate to this much beyond its records, for its heading and any empty rows.
_SPARE_BYTES = 1 << 16


class _Loss(NamedTuple):
    """The contacts that one read has left out, because they lie past the end of a chromosome."""

    contacts: float
    chromosomes: list[int]


class BlockTable:
    """A `PixelSource`, for a genome whose chromosomes begin at the bins in `offsets`.

    Some of its pixels are blanks, with a count of zero in the first bin. They take the place of
    records that are left out, so that every other pixel keeps its index.
    """

    square = False
    distinct = True

    def __init__(
        self, descriptor: int, header: Header, blocks: StructuredArray, offsets: Indices
    ) -> None:
        self._descriptor = descriptor
        self._version = header.version
        self._names = list(header.lengths)
        self._offsets = offsets
        self._losses: list[_Loss] = []
        self._is_mirrored: dict[int, bool] = {}

        block_pixels = np.empty(len(blocks), np.int64)
        spans = zip(blocks["position"], blocks["size"], strict=True)
        for index, (position, size) in enumerate(spans):
            block_pixels[index] = self._pixels_in_block(int(position), int(size))
        has_pixels = block_pixels > 0
        self.blocks = blocks[has_pixels]
        # Block k has the pixels from `_bounds[k]` up to `_bounds[k + 1]`.
        self._bounds: Indices = np.append(0, np.cumsum(block_pixels[has_pixels]))
        self.size = int(self._bounds[-1])
        if self.size > MAX_PIXELS:
            raise InputError(f"has over {MAX_PIXELS:,} pixels, the limit")
        # A whole block is inflated to get at a part of it, but only that part is decoded.
        self.grain = int(block_pixels.max(initial=2)) // 2

    @property
    def warnings(self) -> tuple[str, ...]:
        """Say what has been left out. The total is right after one pass over the table."""
        if not self._losses:
            return ()
        total = sum(loss.contacts for loss in self._losses)
        chromosomes: set[int] = set()
        for loss in self._losses:
            chromosomes.update(loss.chromosomes)
        names = [self._names[chromosome] for chromosome in sorted(chromosomes)]
        noun = "contact" if total == 1 else "contacts"
        message = (
            f"left out {total:,.10g} {noun} at or past the end of a "
            f"chromosome ({some(names, 1, repr)}), where there is no bin."
        )
        return (message,)

    def read(self, lo: int, hi: int) -> Pixels:
        pixels, lost = self._decode(lo, hi)
        if lost.any():
            self._losses.append(_Loss(float(lost.sum()), np.flatnonzero(lost).tolist()))
        self._fold_into_upper_triangle(pixels)
        return pixels

    def checksum(self, lo: int, hi: int) -> int:
        """Return the checksum that `read` would give, without inflating anything."""
        blocks, _ = self._covering(lo, hi)
        return _checksum(self._read_compressed(blocks))

    def describe(self, index: int) -> str:
        pixel = self.read(index, index + 1)
        return (
            f"the pixel of bins {pixel.rows[0]} and {pixel.columns[0]}, "
            f"with the count {pixel.counts[0]:g},"
        )

    def _fold_into_upper_triangle(self, pixels: Pixels) -> None:
        """Move pixels from below the diagonal, or blank them if they repeat those above it."""
        rows, columns, counts, _ = pixels
        below = np.flatnonzero(rows > columns)
        if len(below) == 0:
            return
        owners = self._offsets.searchsorted(rows[below], "right") - 1
        mirrored = [
            owner for owner in np.unique(owners).tolist() if self._has_both_triangles(owner)
        ]
        old_rows = rows[below]
        rows[below] = columns[below]
        columns[below] = old_rows
        repeats = below[np.isin(owners, mirrored)]
        rows[repeats] = 0
        columns[repeats] = 0
        counts[repeats] = 0

    def _has_both_triangles(self, chromosome: int) -> bool:
        """Tell whether a chromosome's lower triangle repeats an upper one, or is all there is."""
        if chromosome in self._is_mirrored:
            return self._is_mirrored[chromosome]
        is_cis = (self.blocks["first"] == chromosome) & (self.blocks["second"] == chromosome)
        skew = 0.0
        total = 0.0
        upper_total = 0.0
        for block in np.flatnonzero(is_cis):
            pixels, _ = self._decode(self._bounds[block], self._bounds[block + 1])
            block_skew, block_total = measure_skew(pixels)
            skew += block_skew
            total += block_total
            upper_total += pixels.counts[pixels.rows < pixels.columns].sum()
        has_upper = bool(upper_total)
        if has_upper and abs(skew) > _COUNT_PRECISION * total:
            raise InputError(
                f"lists both triangles of {self._names[chromosome]!r}, and they differ, so its "
                "counts are unclear. Make the file again from one triangle."
            )
        self._is_mirrored[chromosome] = has_upper
        return has_upper

    def _decode(self, lo: int, hi: int) -> tuple[Pixels, Vector]:
        """Return pixels as they lie in either triangle, and the contacts lost per chromosome."""
        blocks, bounds = self._covering(lo, hi)
        compressed = self._read_compressed(blocks)
        inflated = bytearray()
        starts = [0]
        block_pixels = np.diff(bounds).tolist()
        for index, data in enumerate(compressed):
            max_bytes = _MAX_RECORD_BYTES * block_pixels[index] + _SPARE_BYTES
            try:
                inflated += deflate.zlib_decompress(data, max_bytes)
            except deflate.DeflateError:
                raise _corrupt_block_error(blocks["position"][index]) from None
            starts.append(len(inflated))

        rows = np.empty(hi - lo, np.int32)
        columns = np.empty(hi - lo, np.int32)
        counts = np.empty(hi - lo)
        lost = np.zeros(len(self._names))
        decoded = decode_blocks(
            np.frombuffer(inflated, np.uint8),
            np.array(starts),
            bounds - lo,
            np.column_stack([blocks["first"], blocks["second"]]),
            self._version,
            self._offsets,
            rows,
            columns,
            counts,
            lost,
        )
        if decoded < len(blocks):
            raise _corrupt_block_error(blocks["position"][decoded])
        return Pixels(rows, columns, counts, _checksum(compressed)), lost

    def _covering(self, lo: int, hi: int) -> tuple[StructuredArray, Indices]:
        """Return the blocks that hold a run of pixels, and the bounds of those blocks' pixels."""
        start = self._bounds.searchsorted(lo, "right") - 1
        stop = self._bounds.searchsorted(hi)
        return self.blocks[start:stop], self._bounds[start : stop + 1]

    def _read_compressed(self, blocks: StructuredArray) -> list[bytes]:
        spans = zip(blocks["position"].tolist(), blocks["size"].tolist(), strict=True)
        return [read_at(self._descriptor, position, size) for position, size in spans]

    def _pixels_in_block(self, position: int, size: int) -> int:
        """Return how many pixels to allow for a block. Only the block itself tells."""
        try:
            declared, is_dense = self._declared_size(position, size)
            # Even a cell of a dense block takes the bytes of a narrow count.
            if not 0 <= NARROW_BYTES * declared <= _MAX_DEFLATE_RATIO * size:
                raise _corrupt_block_error(position)
            if declared and not is_dense:
                return declared
            # Here the records must be counted. Juicer's `pre -m` declares too few in a dense
            # block, and a declared 0 may be damage.
            found = self._count_records(position, size, WIDE_BYTES * declared + _SPARE_BYTES)
        except (zlib.error, deflate.DeflateError):
            raise _corrupt_block_error(position) from None
        if not 0 <= found <= declared:
            raise _corrupt_block_error(position)
        # A dense block with few records still inflates to all its cells. It counts as enough
        # pixels for that memory to be allowed for.
        return max(found, WIDE_BYTES * declared // _MAX_RECORD_BYTES)

    def _declared_size(self, position: int, size: int) -> tuple[int, bool]:
        """Return the records that a block declares, or its cells, and whether it is dense."""
        heading_bytes = HEADING_BYTES_IN_9 if self._version >= 9 else HEADING_BYTES_BEFORE_9
        wanted_bytes = heading_bytes + CELL_COUNT_BYTES
        start = self._inflate_start(position, min(size, PEEK_BYTES), wanted_bytes)
        if len(start) < wanted_bytes:
            start = self._inflate_start(position, size, wanted_bytes)
        if len(start) < RECORD_COUNT_BYTES:
            return DAMAGED, False
        has_form = self._version > 6 and len(start) == wanted_bytes
        is_dense = has_form and start[heading_bytes - 1] == DENSE_FORM
        field = start[heading_bytes:] if is_dense else start[:RECORD_COUNT_BYTES]
        return int.from_bytes(field, "little", signed=True), is_dense

    def _inflate_start(self, position: int, size: int, max_bytes: int) -> bytes:
        data = read_at(self._descriptor, position, size)
        return zlib.decompressobj().decompress(data, max_bytes)

    def _count_records(self, position: int, size: int, max_bytes: int) -> int:
        """Decode a whole block into an output with no room, only to count its records."""
        data = read_at(self._descriptor, position, size)
        inflated = bytearray(deflate.zlib_decompress(data, max_bytes))
        raw = np.frombuffer(inflated, np.uint8)
        no_bins = np.empty(0, np.int32)
        return decode_block(raw, self._version, 0, no_bins, no_bins, np.empty(0))


def _checksum(compressed_blocks: list[bytes]) -> int:
    return deflate.crc32(b"".join(compressed_blocks))


def _corrupt_block_error(position: int) -> InputError:
    return damage_error(f"the block at byte {position:,} is corrupt")
