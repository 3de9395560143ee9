"""Reading a column of numbers from HDF5, on many threads where its storage allows.

h5py inflates under one lock. For the usual storage, gzip with or without the shuffle filter,
the chunks are instead listed once, read from the file and inflated by libdeflate.
"""

import os
from contextlib import suppress
from itertools import pairwise
from typing import Any

import deflate
import h5py
import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Indices
from hicbalance._errors import InputError
from hicbalance._jit import kernel

GZIP, SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
MAX_CHUNK = 1 << 28  # Values.
BATCH = 1 << 18  # Bytes to unshuffle in one call: enough to spare the GIL, and still in cache.
# libdeflate copies byte by byte once it nears the end of its input, and the last few bytes of a
# shuffled chunk stand for most of its zeros. Spare bytes behind the stream keep it fast.
SLACK = bytes(64)
WIDEST_GAP = 1 << 14  # Between chunks that are read together.


class ChunkReader:
    """One dataset of an open file."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.name = dataset, dataset.name
        self._dtype: np.dtype[Any] = dataset.dtype
        chunks = dataset.chunks
        self.grain: int = chunks[0] if chunks else 1
        if self.grain > MAX_CHUNK:
            raise InputError(f"{self.name} has chunks of over {MAX_CHUNK:,} values, the limit")
        self._chunks: Indices | None = None  # Each chunk's place and length in the file.
        plist = dataset.id.get_create_plist()
        filters = [plist.get_filter(k)[0] for k in range(plist.get_nfilters())]
        self._shuffled = SHUFFLE in filters
        if chunks:
            self._list_chunks(filters)
        elif dataset.id.get_storage_size() < dataset.nbytes and not dataset.is_virtual:
            raise self._damage("declares more values than it stores")

    def read(self, lo: int, hi: int, dtype: type) -> tuple[NDArray[Any], int]:
        """Return the values, clipped if `dtype` is too narrow, and a checksum of their storage."""
        out: NDArray[Any] = np.empty(hi - lo, dtype=dtype)
        if self._chunks is None:
            values = self._through_h5py(lo, hi)
            _convert(values, out)
            return out, deflate.crc32(values.data)
        stored, size = self._stored(lo, hi), self.grain * self._dtype.itemsize
        quick = self._shuffled and self._dtype.str in ("<i4", "<u4", "<i8", "<u8")
        together, origin = max(1, BATCH // size), lo - lo % self.grain
        for k in range(0, len(stored), together):
            first = origin + k * self.grain
            raw = self._inflate(stored[k : k + together], first)
            skip = max(0, lo - first)
            part = out[first + skip - lo : first + together * self.grain - lo]
            if not (quick and _unshuffle(raw, self.grain, skip, part)):
                if self._shuffled:
                    raw = raw.reshape(len(raw), -1, self.grain).transpose(0, 2, 1)
                _convert(raw.ravel().view(self._dtype)[skip : skip + len(part)], part)
        return out, deflate.crc32(b"".join(stored))

    def checksum(self, lo: int, hi: int) -> int:
        """Return the checksum that `read` would, without inflating if that can be avoided."""
        if self._chunks is None:
            return deflate.crc32(self._through_h5py(lo, hi).data)
        return deflate.crc32(b"".join(self._stored(lo, hi)))

    def _inflate(self, stored: list[memoryview], first: int) -> Bytes:
        """Return the bytes of neighbouring chunks, one row each."""
        size, chunks = self.grain * self._dtype.itemsize, []
        for k, chunk in enumerate(stored):
            with suppress(deflate.DeflateError):
                chunks.append(deflate.zlib_decompress(b"".join((chunk, SLACK)), size))
            if len(chunks) == k or len(chunks[k]) != size:
                raise self._damage(f"has a corrupt chunk at value {first + k * self.grain:,}")
        return np.frombuffer(bytearray().join(chunks), np.uint8).reshape(-1, size)

    def _list_chunks(self, filters: list[int]) -> None:
        dataset, listed = self.dataset, list[int]()
        dataset.id.chunk_iter(lambda chunk: listed.extend((*chunk[0], *chunk[1:])))
        table = np.array(listed, dtype=np.uint64).reshape(-1, 4)
        table = table[np.argsort(table[:, 0])]
        firsts, skipped, places, lengths = table[table[:, 0] < len(dataset)].T
        # HDF5 would hand out zeros for a missing chunk.
        if (
            len(firsts) != -(-len(dataset) // self.grain)
            or (firsts != self.grain * np.arange(len(firsts), dtype=np.uint64)).any()
        ):
            raise self._damage("declares more values than it stores")
        file, size = dataset.file, self.grain * self._dtype.itemsize
        if filters not in ([GZIP], [SHUFFLE, GZIP]):
            return
        # HDF5 trusts the length of a chunk that is marked as not compressed.
        plain = skipped >> np.uint64(filters.index(GZIP)) & np.uint64(1) > 0
        if (lengths[plain] != size).any() or (lengths > 2 * size + 1024).any():
            raise self._damage("has a corrupt list of chunks")
        ordinary = file.driver == "sec2" and file.mode == "r" and not file.userblock_size
        if ordinary and not skipped.any():
            self._descriptor = file.id.get_vfd_handle()
            if (places >= os.fstat(self._descriptor).st_size).any():
                raise self._damage("has a corrupt list of chunks")
            self._chunks = np.column_stack([places, lengths]).astype(np.int64)

    def _stored(self, lo: int, hi: int) -> list[memoryview]:
        """Return each chunk's stored bytes, reading neighbours in one call."""
        assert self._chunks is not None
        chunks = self._chunks[lo // self.grain : -(-hi // self.grain)]
        starts, ends = chunks[:, 0].tolist(), chunks.sum(axis=1).tolist()
        gaps = chunks[1:, 0] - chunks[:-1].sum(axis=1)
        cuts = (np.flatnonzero((gaps < 0) | (gaps > WIDEST_GAP)) + 1).tolist()
        stored: list[memoryview] = []
        for first, last in pairwise([0, *cuts, len(chunks)]):
            origin = starts[first]
            data = memoryview(os.pread(self._descriptor, ends[last - 1] - origin, origin))
            stored += (data[starts[k] - origin : ends[k] - origin] for k in range(first, last))
        return stored

    def _through_h5py(self, lo: int, hi: int) -> NDArray[Any]:
        try:
            values: NDArray[Any] = self.dataset[lo:hi]
        except OSError as error:
            raise InputError(
                f"{self.name} cannot be read: it is corrupt, or needs an HDF5 filter plugin "
                f"({error})"
            ) from error
        return values

    def _damage(self, what: str) -> InputError:
        return InputError(f"{self.name} {what}. The file is damaged: restore or rebuild it.")


def _convert(values: NDArray[Any], out: NDArray[Any]) -> None:
    if out.dtype.kind == "i" and not np.can_cast(values.dtype, out.dtype):
        lowest = 0 if values.dtype.kind == "u" else -1
        values = np.clip(values, lowest, np.iinfo(out.dtype).max)
    with np.errstate(over="ignore", invalid="ignore"):
        out[:] = values


@kernel
def _unshuffle(raw: Bytes, plane: int, skip: int, out: NDArray[Any]) -> bool:
    """Join shuffled little-endian integers. Return False unless all are from 0 to 2³¹ − 1."""
    one, two, three = np.uint64(plane), np.uint64(2 * plane), np.uint64(3 * plane)
    excess, done = np.uint8(0), 0
    for row in range(len(raw)):
        chunk, part = raw[row], out[done : done + plane - skip]
        for k in range(len(part)):
            at = np.uint64(skip + k)
            low = np.int32(chunk[at]) | np.int32(chunk[at + one]) << 8
            high = np.int32(chunk[at + two]) << 16 | np.int32(chunk[at + three]) << 24
            part[k] = np.int32(low | high)
            excess = np.uint8(excess | chunk[at + three] & 128)
        for rest in range(np.uint64(4 * plane), np.uint64(len(chunk))):
            excess = np.uint8(excess | chunk[rest])
        done, skip = done + len(part), 0
    return bool(excess == 0)
