"""The compressed blocks of one resolution, as a pixel table that any thread may read."""

import zlib

import deflate
import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Indices
from hicbalance._contacts.pixels import MAX_PIXELS, Pixels
from hicbalance._errors import InputError
from hicbalance._formats.juicer.cursor import Cursor, damage, read_at
from hicbalance._formats.juicer.footer import BP, FRAG, read_matrices
from hicbalance._formats.juicer.header import Header
from hicbalance._formats.juicer.records import unpack

_LISTED = np.dtype([("number", "<i4"), ("position", "<i8"), ("size", "<i4")])
# x and y are the chromosomes, counted from the first real one.
_BLOCK = np.dtype([("position", "i8"), ("size", "i4"), ("x", "i4"), ("y", "i4")])
PEEK = 512  # Compressed bytes that nearly always hold a block's first number.
MOST_INFLATION = 1032  # Of DEFLATE.
# A record takes at most this, in a row of its own. Writers use the dense form only if smaller.
RECORD_BYTES, SPARE_BYTES = 16, 1 << 16

Blocks = NDArray[np.void]


def list_blocks(descriptor: int, header: Header, resolution: int, *, cis_only: bool) -> Blocks:
    """List the blocks, in order of the earlier of their two chromosomes."""
    matrices, parts = read_matrices(descriptor, header), [np.zeros(0, _BLOCK)]
    whole, total = Cursor(descriptor, 0, "list of blocks"), 0
    for pair in sorted(matrices, key=sorted):
        if cis_only and pair[0] != pair[1]:
            continue
        listed = _listed(Cursor(descriptor, matrices[pair], "list of blocks"), pair, resolution)
        if len(listed := listed[listed["size"] != 0]):
            positions, sizes = listed["position"], listed["size"].astype(np.int64)
            whole.require_inside(int(positions.min()), int(sizes.min()))
            whole.require_inside(0, int((positions.clip(max=whole.left) + sizes).max()))
            whole.require_inside(0, total := total + int(sizes.sum()))  # Blocks share no bytes.
            part = np.empty(len(listed), _BLOCK)
            part["position"], part["size"] = positions, sizes
            part["x"], part["y"] = (number - header.first for number in pair)
            parts.append(part)
    return np.concatenate(parts)


def _listed(cursor: Cursor, pair: tuple[int, int], resolution: int) -> Blocks:
    cursor.require(cursor.numbers("ii") == pair, "is not where the footer says")
    for _ in range(cursor.count(39)):
        unit, (size,) = cursor.name(), cursor.numbers("20xi8x")
        cursor.require(unit in (BP, FRAG), "has a unit that is neither BP nor FRAG")
        length = _LISTED.itemsize * cursor.count(_LISTED.itemsize)
        if (unit, size) == (BP, resolution):
            return np.frombuffer(cursor.take(length), _LISTED)
        cursor.skip(length)
    return np.zeros(0, _LISTED)


class BlockTable:
    """A `PixelSource`, for a genome whose chromosomes begin at the bins in `offsets`."""

    square = False
    distinct = True

    def __init__(self, descriptor: int, header: Header, blocks: Blocks, offsets: Indices) -> None:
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

    @property
    def warnings(self) -> tuple[str, ...]:
        """What one pass over the table has left out."""
        if not self._lost:
            return ()
        total = sum(contacts for contacts, _ in self._lost)
        first, *others = sorted({k for _, chromosomes in self._lost for k in chromosomes})
        where = f"{self._names[first]!r}" + f" and {len(others):,} more" * bool(others)
        return (
            f"left out {total:,.10g} contact{'s' * (total != 1)} at or past the end of a "
            f"chromosome ({where}), where there is no bin.",
        )

    def read(self, lo: int, hi: int) -> Pixels:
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
        if lost.any():
            self._lost.append((float(lost.sum()), np.flatnonzero(lost).tolist()))
        return Pixels(*out, deflate.crc32(b"".join(stored)))

    def checksum(self, lo: int, hi: int) -> int:
        """Return the checksum that `read` would, without inflating."""
        return deflate.crc32(b"".join(self._stored(self._covering(lo, hi)[0])))

    def describe(self, index: int) -> str:
        (row,), (column,), (count,), _ = self.read(index, index + 1)
        return f"the pixel of bins {row} and {column}, with the count {count:g},"

    def _covering(self, lo: int, hi: int) -> tuple[Blocks, Indices]:
        """Return the blocks that hold a run of pixels, and the bounds of theirs."""
        start, stop = self.firsts.searchsorted(lo, "right") - 1, self.firsts.searchsorted(hi)
        return self.blocks[start:stop], self.firsts[start : stop + 1]

    def _stored(self, blocks: Blocks) -> list[bytes]:
        return [read_at(self._descriptor, position, size) for position, size, *_ in blocks.tolist()]

    def _peek(self, position: int, size: int) -> int:
        """Return a block's number of records, which only the block itself holds."""
        for length in (min(size, PEEK), size):
            try:
                start = zlib.decompressobj().decompress(
                    read_at(self._descriptor, position, length), 4
                )
            except zlib.error:
                break
            records = int.from_bytes(start, "little", signed=True)
            if len(start) == 4 and 0 <= 2 * records <= MOST_INFLATION * size:
                return records
        raise _corrupt(position)


def _corrupt(position: int) -> InputError:
    return damage(f"the block at byte {position:,} is corrupt")
