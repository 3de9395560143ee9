"""Reading a column of numbers from HDF5, on many threads where its storage allows.

h5py inflates under one lock. For the usual storage, gzip with or without the shuffle filter,
the chunks are instead listed once, read from the file and inflated by libdeflate.
"""

import os
from array import array
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import deflate
import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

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
MOST_CHUNKS = 1 << 10  # To read at once: each takes memory of its own, kilobytes in HDF5.


class ChunkReader:
    """One dataset of an open file. `unwritten` counts the values that its fill value supplies."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.name = dataset, dataset.name
        self._dtype: np.dtype[Any] = dataset.dtype
        chunks = dataset.chunks
        self.grain: int = chunks[0] if chunks else 1
        if self.grain > MAX_CHUNK:
            raise InputError(f"{self.name} has chunks of over {MAX_CHUNK:,} values, the limit")
        self._stride = self.grain * MOST_CHUNKS if chunks else BATCH
        self._chunks: Indices | None = None  # Each chunk's place and length in the file.
        plist = dataset.id.get_create_plist()
        filters = [plist.get_filter(k)[0] for k in range(plist.get_nfilters())]
        self._shuffled = SHUFFLE in filters
        self.unwritten = 0
        if chunks:
            self._list_chunks(filters)
        elif dataset.is_virtual:
            self._require_sources()
        elif dataset.id.get_storage_size() < len(dataset) * dataset.id.get_type().get_size():
            self.unwritten = len(dataset)
        # HDF5 hands out zeros for what a writer never got to, unless that writer chose a value.
        chosen = plist.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
        if self.unwritten and not (chosen and plist.get_fill_time() != h5py.h5d.FILL_TIME_NEVER):
            raise self.damage("declares more values than it stores")

    @property
    def plain(self) -> bool:
        """Whether every chunk is stored and gzipped, perhaps shuffled, and holds NumPy's bytes."""
        return self._chunks is not None

    def read(self, lo: int, hi: int, dtype: DTypeLike) -> tuple[NDArray[Any], int]:
        """Return the values, clipped if `dtype` is too narrow, and a checksum of their storage."""
        out: NDArray[Any] = np.empty(hi - lo, dtype=dtype)
        checksum = 0
        for first, last in self._strides(lo, hi):
            part = out[first - lo : last - lo]
            if self.plain:
                stored = self._stored(first, last)
                self._decode(stored, first, part)
                checksum = deflate.crc32(b"".join(stored), checksum)
            else:
                values = self._through_h5py(first, last)
                _convert(values, part)
                checksum = deflate.crc32(values.data, checksum)
        return out, checksum

    def checksum(self, lo: int, hi: int) -> int:
        """Return the checksum that `read` would, without inflating if that can be avoided."""
        checksum = 0
        for span in self._strides(lo, hi):
            data = b"".join(self._stored(*span)) if self.plain else self._through_h5py(*span).data
            checksum = deflate.crc32(data, checksum)
        return checksum

    def damage(self, what: str) -> InputError:
        return InputError(f"{self.name} {what}. The file is damaged: restore or rebuild it.")

    def _strides(self, lo: int, hi: int) -> Iterable[tuple[int, int]]:
        cuts = range(lo - lo % self.grain + self._stride, hi, self._stride)
        return pairwise([lo, *cuts, hi] if lo < hi else [])

    def _decode(self, stored: list[memoryview], lo: int, out: NDArray[Any]) -> None:
        quick = self._shuffled and self._dtype.str in ("<i4", "<u4", "<i8", "<u8")
        together = max(1, BATCH // (self.grain * self._dtype.itemsize))
        origin = lo - lo % self.grain
        for k in range(0, len(stored), together):
            first = origin + k * self.grain
            raw = self._inflate(stored[k : k + together], first)
            skip = max(0, lo - first)
            part = out[first + skip - lo : first + together * self.grain - lo]
            if not (quick and _unshuffle(raw, self.grain, skip, part)):
                if self._shuffled:
                    raw = raw.reshape(len(raw), -1, self.grain).transpose(0, 2, 1)
                _convert(raw.ravel().view(self._dtype)[skip : skip + len(part)], part)

    def _inflate(self, stored: list[memoryview], first: int) -> Bytes:
        """Return the bytes of neighbouring chunks, one row each."""
        size, chunks = self.grain * self._dtype.itemsize, []
        for k, chunk in enumerate(stored):
            with suppress(deflate.DeflateError):
                chunks.append(deflate.zlib_decompress(b"".join((chunk, SLACK)), size))
            if len(chunks) == k or len(chunks[k]) != size:
                raise self.damage(f"has a corrupt chunk at value {first + k * self.grain:,}")
        return np.frombuffer(bytearray().join(chunks), np.uint8).reshape(-1, size)

    def _list_chunks(self, filters: list[int]) -> None:
        dataset, listed, grain = self.dataset, array("Q"), np.uint64(self.grain)
        dataset.id.chunk_iter(lambda chunk: listed.extend((*chunk[0], *chunk[1:])))
        table = np.frombuffer(listed, np.uint64).reshape(-1, 4)
        # A search of HDF5's index can miss a chunk that is listed out of order.
        if (table[1:, 0] <= table[:-1, 0]).any() or (table[:, 0] % grain).any():
            raise self.damage("has a corrupt list of chunks")
        firsts, skipped, places, lengths = table[: (table[:, 0] < len(dataset)).sum()].T
        spare = max(0, int(firsts[-1]) + self.grain - len(dataset)) if len(firsts) else 0
        self.unwritten = len(dataset) - (len(firsts) * self.grain - spare)
        if filters not in ([GZIP], [SHUFFLE, GZIP]) or self._dtype.hasobject:
            return
        file, size = dataset.file, self.grain * dataset.id.get_type().get_size()
        # HDF5 trusts the length of a chunk that is marked as not compressed.
        bare = skipped >> np.uint64(filters.index(GZIP)) & np.uint64(1) > 0
        if (lengths[bare] != size).any() or (lengths > 2 * size + 1024).any():
            raise self.damage("has a corrupt list of chunks")
        # A writer may leave a partial last chunk unfiltered, and only its length shows that.
        irregular = self.unwritten or skipped.any() or (spare and lengths[-1] == size)
        ordinary = file.driver == "sec2" and file.mode == "r" and not file.userblock_size
        if ordinary and not irregular and _stored_as_read(dataset):
            self._descriptor = file.id.get_vfd_handle()
            if (places >= os.fstat(self._descriptor).st_size).any():
                raise self.damage("has a corrupt list of chunks")
            self._chunks = np.column_stack([places, lengths]).view(np.int64)

    def _require_sources(self) -> None:
        """Refuse a virtual dataset that has lost a file, which HDF5 would read as zeros."""
        folders = Path(self.dataset.file.filename).parent, Path()
        for name in {source.file_name for source in self.dataset.virtual_sources()} - {"."}:
            places = [folder / path for folder in folders for path in (name, Path(name).name)]
            if not any(map(Path.exists, places)):
                raise InputError(f"{self.name} is kept in {name}, which is missing. Restore it.")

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


def _stored_as_read(dataset: h5py.Dataset) -> bool:
    """Tell whether `dtype` describes the stored bytes. It is only what h5py converts them to."""
    stored, dtype = dataset.id.get_type(), dataset.dtype
    if isinstance(stored, h5py.h5t.TypeEnumID) and dtype.kind != "b":
        stored = stored.get_super()
    return bool(stored == h5py.h5t.py_create(dtype))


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
