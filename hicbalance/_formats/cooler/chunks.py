"""Reading a column of numbers from HDF5, on many threads where its storage allows.

h5py inflates under one lock. For the usual storage, gzip with or without the shuffle filter,
the chunks are instead listed once, read from the file and inflated by libdeflate.
"""

import os
from array import array
from collections.abc import Iterable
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
from hicbalance._jit.libdeflate import SLACK, crc32, inflate

GZIP, SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
MAX_CHUNK = 1 << 28  # Values.
BATCH = 1 << 20  # Bytes to inflate at a time, where they are no small integers.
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
                self._decode(*stored, first, part)
                checksum = crc32(*stored, checksum)
            else:
                values = self._through_h5py(first, last)
                _convert(values, part)
                checksum = deflate.crc32(values.data, checksum)
        return out, checksum

    def checksum(self, lo: int, hi: int) -> int:
        """Return the checksum that `read` would, without inflating if that can be avoided."""
        checksum = 0
        for span in self._strides(lo, hi):
            if self.plain:
                checksum = crc32(*self._stored(*span), checksum)
            else:
                checksum = deflate.crc32(self._through_h5py(*span).data, checksum)
        return checksum

    def damage(self, what: str) -> InputError:
        return InputError(f"{self.name} {what}. The file is damaged: restore or rebuild it.")

    def _strides(self, lo: int, hi: int) -> Iterable[tuple[int, int]]:
        cuts = range(lo - lo % self.grain + self._stride, hi, self._stride)
        return pairwise([lo, *cuts, hi] if lo < hi else [])

    def _decode(self, data: Bytes, streams: Indices, lo: int, out: NDArray[Any]) -> None:
        quick = self._shuffled and self._dtype.str in ("<i4", "<u4", "<i8", "<u8")
        if quick and _unshuffle(data, streams, self.grain, lo % self.grain, out):
            return
        size, origin = self.grain * self._dtype.itemsize, lo - lo % self.grain
        for k in range(0, len(streams), together := max(1, BATCH // size)):
            first, batch = origin + k * self.grain, streams[k : k + together]
            raw = np.empty(len(batch) * size, np.uint8)
            if (sound := inflate(data, batch, raw, False)) < len(batch):
                raise self.damage(f"has a corrupt chunk at value {first + sound * self.grain:,}")
            if self._shuffled:
                raw = raw.reshape(len(batch), -1, self.grain).transpose(0, 2, 1).ravel()
            skip = max(0, lo - first)
            part = out[first + skip - lo : first + together * self.grain - lo]
            _convert(raw.view(self._dtype)[skip : skip + len(part)], part)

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

    def _stored(self, lo: int, hi: int) -> tuple[Bytes, Indices]:
        """Read the chunks, neighbours in one call, and list them as `inflate` takes them."""
        assert self._chunks is not None
        places, lengths = self._chunks[lo // self.grain : -(-hi // self.grain)].T
        gaps = places[1:] - places[:-1] - lengths[:-1]
        apart = (gaps < 0) | (gaps > WIDEST_GAP)
        starts = np.r_[0, np.cumsum(lengths[:-1] + gaps * ~apart)]
        data, firsts = np.empty(starts[-1] + lengths[-1] + SLACK, np.uint8), np.r_[True, apart]
        bounds = pairwise([*starts[firsts].tolist(), len(data)])
        for place, (start, end) in zip(places[firsts].tolist(), bounds, strict=True):
            data[start + os.preadv(self._descriptor, [data[start:end].data], place) : end] = 0
        sizes = np.full(len(starts), self.grain * self._dtype.itemsize)
        return data, np.column_stack([starts, lengths, sizes])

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
def _unshuffle(data: Bytes, streams: Indices, plane: int, skip: int, out: NDArray[Any]) -> bool:
    """Inflate and join little-endian integers. Return False unless all are from 0 to 2³¹ − 1."""
    one, two, three = np.uint64(plane), np.uint64(2 * plane), np.uint64(3 * plane)
    chunk, excess, done = np.empty(streams[0, 2], np.uint8), np.uint8(0), 0
    for row in range(len(streams)):
        if not inflate(data, streams[row : row + 1], chunk, np.bool_(False)):  # type: ignore[arg-type]
            return False
        part = out[done : done + plane - skip]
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
