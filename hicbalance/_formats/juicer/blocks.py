"""The compressed blocks of one resolution, as a pixel table that any thread may read."""

import zlib
from contextlib import suppress

import deflate
import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Indices, Vector
from hicbalance._contacts.load import measure_skew
from hicbalance._contacts.pixels import MAX_PIXELS, Pixels
from hicbalance._errors import InputError, some
from hicbalance._formats.juicer.cursor import Cursor, damage, read_at
from hicbalance._formats.juicer.footer import BP, FRAG, Span, read_matrices
from hicbalance._formats.juicer.header import Header
from hicbalance._formats.juicer.records import DENSE, decode, unpack

INDEX_ENTRY = np.dtype([("number", "<i4"), ("position", "<i8"), ("size", "<i4")])
# x and y are the chromosomes, counted from the first real one.
_BLOCK = np.dtype([("position", "i8"), ("size", "i4"), ("x", "i4"), ("y", "i4")])
PEEK = 512  # Compressed bytes that nearly always hold a block's heading.
SINGLE = 2.0**-23  # The precision of a count.
ZLIB = b"x"  # The first byte of a block.
MOST_INFLATION = 1032  # Of DEFLATE.
# A record takes at most this, in a row of its own.
RECORD_BYTES, SPARE_BYTES = 16, 1 << 16

BlockIndex = NDArray[np.void]


def list_blocks(descriptor: int, header: Header, resolution: int, *, cis_only: bool) -> BlockIndex:
    """List the blocks, in order of the earlier of their two chromosomes."""
    matrices, parts = read_matrices(descriptor, header), [np.zeros(0, _BLOCK)]
    whole, total = Cursor(descriptor, 0, "list of blocks"), 0
    for pair in sorted(matrices, key=sorted):
        if cis_only and pair[0] != pair[1]:
            continue
        if len(listed := _listed(descriptor, matrices[pair], header, resolution)):
            whole.require_inside(0, total := total + int(listed["size"].sum(dtype=np.int64)))
            part = np.empty(len(listed), _BLOCK)
            part["position"], part["size"] = listed["position"], listed["size"]
            part["x"], part["y"] = (number - header.first for number in pair)
            parts.append(part)
    _require_apart(whole, blocks := np.concatenate(parts))
    return blocks


def _listed(descriptor: int, record: Span, header: Header, resolution: int) -> BlockIndex:
    """Return one level's blocks. No checksum covers a record, so all its parts must agree."""
    cursor, levels = Cursor(descriptor, record.position + 8, "list of blocks"), {}
    for _ in range(cursor.count(39)):
        unit, (size,) = cursor.name(), cursor.numbers("20xi8x")
        cursor.require(unit in (BP, FRAG), "has a unit that is neither BP nor FRAG")
        cursor.require((unit, size) not in levels, f"has the resolution {size:,} twice")
        levels[unit, size] = cursor.take(INDEX_ENTRY.itemsize * cursor.count(INDEX_ENTRY.itemsize))
    if (BP, resolution) not in levels:
        known = all(size in header.resolutions for unit, size in levels if unit == BP)
        cursor.require(known, "has a resolution that the header lacks")
    every = np.frombuffer(b"".join(levels.values()), INDEX_ENTRY)
    _require_apart(cursor, filled := every[every["size"] != 0])
    # The footer may give a record too few bytes, or count its blocks in.
    if cursor.position < sum(record):
        inside = (filled["position"] >= cursor.position) & (filled["position"] < sum(record))
        cursor.require(inside.any(), "is shorter than the footer says")
    for position in every["position"][every["size"] == 0].tolist():
        unclaimed = position not in filled["position"]
        cursor.require(not unclaimed or read_at(descriptor, position, 1) != ZLIB, "omits a block")
    listed: BlockIndex = np.frombuffer(levels.get((BP, resolution), b""), INDEX_ENTRY)
    return listed.compress(listed["size"] != 0)


def _require_apart(cursor: Cursor, blocks: BlockIndex) -> None:
    if len(blocks):
        order = blocks["position"].argsort(kind="stable")
        positions, sizes = blocks["position"][order], blocks["size"][order]
        cursor.require_inside(int(positions[0]), int(sizes.min()))
        cursor.require_inside(int(positions[-1]), int(sizes[-1]))
        cursor.require((np.diff(positions) >= sizes[:-1]).all(), "has blocks that overlap")


class BlockTable:
    """A `PixelSource`, for a genome whose chromosomes begin at the bins in `offsets`."""

    square = False
    distinct = True

    def __init__(
        self, descriptor: int, header: Header, blocks: BlockIndex, offsets: Indices
    ) -> None:
        self._descriptor, self._version, self._names = descriptor, header.version, [*header.lengths]
        self._offsets = offsets
        places = zip(blocks["position"], blocks["size"], strict=True)
        records = np.fromiter((self._peek(int(at), int(size)) for at, size in places), np.int64)
        self.blocks = blocks[records > 0]
        self.firsts: Indices = np.r_[0, np.cumsum(records[records > 0])]  # Of each block's pixels.
        self.size = int(self.firsts[-1])
        if self.size > MAX_PIXELS:
            raise InputError(f"has over {MAX_PIXELS:,} pixels, the limit")
        # A whole block is inflated to get at a part, but only that part is decoded.
        self.grain = int(records.max(initial=2)) // 2
        self._lost: list[tuple[float, list[int]]] = []  # Contacts, and their chromosomes.
        self._mirrored: dict[int, bool] = {}

    @property
    def warnings(self) -> tuple[str, ...]:
        """What one pass over the table has left out."""
        if not self._lost:
            return ()
        total = sum(contacts for contacts, _ in self._lost)
        places = sorted({k for _, chromosomes in self._lost for k in chromosomes})
        where = some([self._names[k] for k in places], 1, repr)
        return (
            f"left out {total:,.10g} contact{'s' * (total != 1)} at or past the end of a "
            f"chromosome ({where}), where there is no bin.",
        )

    def read(self, lo: int, hi: int) -> Pixels:
        pixels, lost = self._decode(lo, hi)
        if lost.any():
            self._lost.append((float(lost.sum()), np.flatnonzero(lost).tolist()))
        rows, columns, counts, _ = pixels
        if len(below := np.flatnonzero(rows > columns)):
            owners = self._offsets.searchsorted(rows[below], "right") - 1
            mirrored = [k for k in np.unique(owners).tolist() if self._is_mirrored(k)]
            rows[below], columns[below] = columns[below], rows[below]
            repeats = below[np.isin(owners, mirrored)]
            rows[repeats], columns[repeats], counts[repeats] = 0, 0, 0
        return pixels

    def _is_mirrored(self, k: int) -> bool:
        """Tell whether a chromosome's lower triangle repeats the upper one, or stands for it."""
        if k not in self._mirrored:
            sums = np.zeros(3)
            for at in np.flatnonzero((self.blocks["x"] == k) & (self.blocks["y"] == k)):
                pixels, _ = self._decode(*self.firsts[at : at + 2])
                sums += *measure_skew(pixels), pixels.counts[pixels.rows < pixels.columns].sum()
            skew, total, upper = sums
            if upper and abs(skew) > SINGLE * total:
                raise InputError(
                    f"lists both triangles of {self._names[k]!r}, and they differ, so its "
                    "counts are unclear. Make the file again from one triangle."
                )
            self._mirrored[k] = bool(upper)
        return self._mirrored[k]

    def _decode(self, lo: int, hi: int) -> tuple[Pixels, Vector]:
        """Return the pixels in either triangle, and the contacts that each chromosome loses."""
        blocks, firsts = self._covering(lo, hi)
        stored, raw, starts = self._stored(blocks), bytearray(), [0]
        try:
            for data, records in zip(stored, np.diff(firsts).tolist(), strict=True):
                raw += deflate.zlib_decompress(data, RECORD_BYTES * records + SPARE_BYTES)
                starts.append(len(raw))
        except deflate.DeflateError:
            raise _corrupt(blocks["position"][len(starts) - 1]) from None
        out = np.empty(hi - lo, np.int32), np.empty(hi - lo, np.int32), np.empty(hi - lo)
        pairs, lost = np.column_stack([blocks["x"], blocks["y"]]), np.zeros(len(self._names))
        run = np.frombuffer(raw, np.uint8), np.array(starts), firsts - lo, pairs
        if (sound := unpack(*run, self._version, self._offsets, *out, lost)) < len(blocks):
            raise _corrupt(blocks["position"][sound])
        return Pixels(*out, deflate.crc32(b"".join(stored))), lost

    def checksum(self, lo: int, hi: int) -> int:
        """Return the checksum that `read` would, without inflating."""
        return deflate.crc32(b"".join(self._stored(self._covering(lo, hi)[0])))

    def describe(self, index: int) -> str:
        (row,), (column,), (count,), _ = self.read(index, index + 1)
        return f"the pixel of bins {row} and {column}, with the count {count:g},"

    def _covering(self, lo: int, hi: int) -> tuple[BlockIndex, Indices]:
        """Return the blocks that hold a run of pixels, and the bounds of theirs."""
        start, stop = self.firsts.searchsorted(lo, "right") - 1, self.firsts.searchsorted(hi)
        return self.blocks[start:stop], self.firsts[start : stop + 1]

    def _stored(self, blocks: BlockIndex) -> list[bytes]:
        return [read_at(self._descriptor, position, size) for position, size, *_ in blocks.tolist()]

    def _peek(self, position: int, size: int) -> int:
        """Return how many pixels to allow for a block, which only the block itself tells."""
        form = 15 if self._version > 8 else 13  # Its place. A dense block's cells follow it.
        with suppress(zlib.error, deflate.DeflateError):
            for length in (min(size, PEEK), size):
                data = read_at(self._descriptor, position, length)
                if len(start := zlib.decompressobj().decompress(data, form + 5)) == form + 5:
                    break
            dense = self._version > 6 and len(start) == form + 5 and start[form] == DENSE
            declared = int.from_bytes(start[-4:] if dense else start[:4], "little", signed=True)
            if len(start) >= 4 and 0 <= 2 * declared <= MOST_INFLATION * size:
                if declared and not dense:
                    return declared
                # `pre -m` declares too few records in a dense block, and a 0 may be damage.
                data = read_at(self._descriptor, position, size)
                raw = bytearray(deflate.zlib_decompress(data, 4 * declared + SPARE_BYTES))
                nowhere = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)
                found = decode(np.frombuffer(raw, np.uint8), self._version, 0, *nowhere)
                if 0 <= found <= declared:  # A thinly filled block takes the memory of more.
                    return max(found, declared * 4 // RECORD_BYTES)
        raise _corrupt(position)


def _corrupt(position: int) -> InputError:
    return damage(f"the block at byte {position:,} is corrupt")
