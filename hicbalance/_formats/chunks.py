"""Reading a column of numbers from HDF5, on many threads where its storage allows.

h5py inflates under one lock. For the usual storage, gzip with or without the shuffle filter,
the chunks are instead listed once, read from the file and inflated by libdeflate.
"""

import os
from collections.abc import Iterator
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
        checksum, size = 0, self.grain * self._dtype.itemsize
        quick = self._shuffled and self._dtype.str in ("<i4", "<u4", "<i8", "<u8")
        for first, stored in self._stored(lo, hi):
            checksum = deflate.crc32(stored, checksum)
            try:
                raw = np.frombuffer(deflate.zlib_decompress(stored, size), np.uint8)
            except deflate.DeflateError:
                raw = np.zeros(0, np.uint8)
            if len(raw) != size:
                raise self._damage(f"has a corrupt chunk at value {first:,}")
            skip = max(0, lo - first)
            part = out[first + skip - lo : first + self.grain - lo]
            if not (quick and _unshuffle(raw, self.grain, skip, part)):
                if self._shuffled:
                    raw = raw.reshape(-1, self.grain).T.ravel()
                _convert(raw.view(self._dtype)[skip : skip + len(part)], part)
        return out, checksum

    def checksum(self, lo: int, hi: int) -> int:
        """Return the checksum that `read` would, without inflating if that can be avoided."""
        if self._chunks is None:
            return deflate.crc32(self._through_h5py(lo, hi).data)
        checksum = 0
        for _, stored in self._stored(lo, hi):
            checksum = deflate.crc32(stored, checksum)
        return checksum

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

    def _stored(self, lo: int, hi: int) -> Iterator[tuple[int, memoryview]]:
        """Yield each chunk's first index and stored bytes, reading neighbours in one call."""
        assert self._chunks is not None
        start = lo // self.grain
        chunks = self._chunks[start : -(-hi // self.grain)]
        ends = chunks.sum(axis=1)
        gaps = chunks[1:, 0] - ends[:-1]
        first = start * self.grain
        for run in np.split(chunks, np.flatnonzero((gaps < 0) | (gaps > 8192)) + 1):
            origin = int(run[0, 0])
            data = memoryview(os.pread(self._descriptor, int(run[-1].sum()) - origin, origin))
            for place, length in run.tolist():
                yield first, data[place - origin : place - origin + length]
                first += self.grain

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
    excess = np.uint8(0)
    for k in range(len(out)):
        at = np.uint64(skip + k)
        low = np.int32(raw[at]) | np.int32(raw[at + one]) << 8
        out[k] = np.int32(low | np.int32(raw[at + two]) << 16 | np.int32(raw[at + three]) << 24)
        excess = np.uint8(excess | raw[at + three] & 128)
    for at in range(np.uint64(4 * plane), np.uint64(len(raw))):  # type: ignore[assignment]
        excess = np.uint8(excess | raw[at])
    return bool(excess == 0)
