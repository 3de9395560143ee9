"""Reading a column of numbers from HDF5, on many threads where its storage allows.

h5py inflates under one lock. For the usual storage, gzip with or without the shuffle filter,
the chunks are instead listed once, read from the file and inflated by libdeflate.
"""

import os
from array import array
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import deflate
import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from hicbalance._arrays import Bytes, Indices
from hicbalance._errors import InputError
from hicbalance._jit import kernel
from hicbalance._jit.libdeflate import SLACK, crc32, inflate

GZIP = h5py.h5z.FILTER_DEFLATE
SHUFFLE = h5py.h5z.FILTER_SHUFFLE
MAX_CHUNK_VALUES = 1 << 28
# Values that are not small integers are inflated about this many bytes at a time.
INFLATED_BATCH_BYTES = 1 << 20
# A dataset without chunks is read this many values at a time.
UNCHUNKED_STRIDE = 1 << 20
# Chunks with no more than this between them are read from the file in one call.
MAX_GAP_BYTES = 1 << 14
# At most so many chunks are read at once, since each takes kilobytes of its own in HDF5.
MAX_CHUNKS_PER_READ = 1 << 10
# Deflate cannot make a chunk longer than twice its size and this much.
MAX_DEFLATE_OVERHEAD_BYTES = 1024
# The shuffle filter is undone by a kernel for these types, which hold nearly all ids and counts.
_KERNEL_TYPES = ("<i4", "<u4", "<i8", "<u8")
_CORRUPT_INDEX = "has a corrupt list of chunks"


class _ChunkIndex(NamedTuple):
    """What HDF5 lists of each stored chunk."""

    firsts: NDArray[np.uint64]  # This is the index of its first value.
    skipped: NDArray[np.uint64]  # This has a bit for each filter that was not applied to it.
    places: NDArray[np.uint64]  # This is its offset in the file.
    lengths: NDArray[np.uint64]


class _Stored(NamedTuple):
    """Compressed chunks, as `inflate` and `crc32` take them."""

    data: Bytes
    streams: Indices  # Each chunk has a row: its start in `data`, its length, its inflated size.


class ChunkReader:
    """One dataset of an open file. `unwritten` counts the values that its fill value supplies."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset = dataset
        self.name = dataset.name
        self._dtype: np.dtype[Any] = dataset.dtype
        chunk_shape = dataset.chunks
        self.grain: int = chunk_shape[0] if chunk_shape else 1
        if self.grain > MAX_CHUNK_VALUES:
            raise InputError(
                f"{self.name} has chunks of over {MAX_CHUNK_VALUES:,} values, the limit"
            )
        self._stride = self.grain * MAX_CHUNKS_PER_READ if chunk_shape else UNCHUNKED_STRIDE
        # If we can inflate the chunks ourselves, this has each one's place and length in the file.
        self._chunks: Indices | None = None
        properties = dataset.id.get_create_plist()
        filters = filters_of(dataset)
        self._shuffled = SHUFFLE in filters

        self.unwritten = 0
        if chunk_shape:
            self._examine_chunks(filters)
        elif dataset.is_virtual:
            self._require_sources()
        elif dataset.id.get_storage_size() < len(dataset) * dataset.id.get_type().get_size():
            self.unwritten = len(dataset)
        # HDF5 hands out zeros for what a writer never got to, unless that writer chose a value.
        has_own_fill = properties.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
        is_filled = has_own_fill and properties.get_fill_time() != h5py.h5d.FILL_TIME_NEVER
        if self.unwritten and not is_filled:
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
                checksum = crc32(*stored, checksum)
            else:
                values = self._through_h5py(first, last)
                _convert(values, part)
                checksum = deflate.crc32(values.data, checksum)
        return out, checksum

    def checksum(self, lo: int, hi: int) -> int:
        """Return the checksum that `read` would, without inflating if that can be avoided."""
        checksum = 0
        for first, last in self._strides(lo, hi):
            if self.plain:
                stored = self._stored(first, last)
                checksum = crc32(*stored, checksum)
            else:
                values = self._through_h5py(first, last)
                checksum = deflate.crc32(values.data, checksum)
        return checksum

    def raw_chunks(self, lo: int, hi: int) -> list[Bytes]:
        """Return the chunks that hold a range of a `plain` dataset's values, as they are stored."""
        data, streams = self._stored(lo, hi)
        return [data[start : start + length] for start, length, _ in streams.tolist()]

    def damage(self, what: str) -> InputError:
        return InputError(f"{self.name} {what}. The file is damaged: restore or rebuild it.")

    def _strides(self, lo: int, hi: int) -> Iterable[tuple[int, int]]:
        """Cut a range into parts that are read at once, and that share no chunk."""
        if lo >= hi:
            return []
        chunk_start = lo - lo % self.grain
        cuts = range(chunk_start + self._stride, hi, self._stride)
        return pairwise([lo, *cuts, hi])

    def _decode(self, stored: _Stored, lo: int, out: NDArray[Any]) -> None:
        """Write the values from `lo` on to `out`. The first stored chunk holds value `lo`."""
        data, streams = stored
        if self._shuffled and self._dtype.str in _KERNEL_TYPES:
            is_done = _unshuffle(data, streams, self.grain, lo % self.grain, out)
            if is_done:
                return
        chunk_bytes = self.grain * self._dtype.itemsize
        chunks_per_batch = max(1, INFLATED_BATCH_BYTES // chunk_bytes)
        origin = lo - lo % self.grain
        for number in range(0, len(streams), chunks_per_batch):
            first = origin + number * self.grain
            batch = streams[number : number + chunks_per_batch]
            values = self._inflate(_Stored(data, batch), first)
            start = max(first, lo)
            part = out[start - lo : first + len(values) - lo]
            _convert(values[start - first :][: len(part)], part)

    def _inflate(self, stored: _Stored, first: int) -> NDArray[Any]:
        """Return all the values of some chunks, which begin at value `first`."""
        chunks = len(stored.streams)
        raw = np.empty(chunks * self.grain * self._dtype.itemsize, np.uint8)
        sound_chunks = inflate(*stored, raw, False)
        if sound_chunks < chunks:
            position = first + sound_chunks * self.grain
            raise self.damage(f"has a corrupt chunk at value {position:,}")
        if self._shuffled:
            by_plane = raw.reshape(chunks, -1, self.grain)
            raw = by_plane.transpose(0, 2, 1).ravel()
        return raw.view(self._dtype)

    def _list_chunks(self) -> _ChunkIndex:
        """List the chunks that hold values of the dataset, in order."""
        numbers = array("Q")

        def note(chunk: Any) -> None:
            (first,), skipped, place, length = chunk
            numbers.extend((first, skipped, place, length))

        self.dataset.id.chunk_iter(note)
        table = np.frombuffer(numbers, np.uint64).reshape(-1, 4)
        firsts = table[:, 0]
        # A search of HDF5's index can miss a chunk that is listed out of order.
        if (firsts[1:] <= firsts[:-1]).any() or (firsts % np.uint64(self.grain)).any():
            raise self.damage(_CORRUPT_INDEX)
        in_use = np.count_nonzero(firsts < len(self.dataset))
        return _ChunkIndex(*table[:in_use].T)

    def _examine_chunks(self, filters: list[int]) -> None:
        """Count the unwritten values, and keep the chunks' places if we can inflate them."""
        dataset = self.dataset
        firsts, skipped, places, lengths = self._list_chunks()
        padding = 0  # The last chunk has room for so many values beyond the end.
        if len(firsts):
            padding = max(0, int(firsts[-1]) + self.grain - len(dataset))
        written = len(firsts) * self.grain - padding
        self.unwritten = len(dataset) - written
        if filters not in ([GZIP], [SHUFFLE, GZIP]) or self._dtype.hasobject:
            return

        chunk_bytes = self.grain * dataset.id.get_type().get_size()
        # HDF5 trusts the length of a chunk that is marked as not compressed.
        gzip_bit = np.uint64(1 << filters.index(GZIP))
        is_uncompressed = (skipped & gzip_bit) > 0
        if (lengths[is_uncompressed] != chunk_bytes).any():
            raise self.damage(_CORRUPT_INDEX)
        if (lengths > 2 * chunk_bytes + MAX_DEFLATE_OVERHEAD_BYTES).any():
            raise self.damage(_CORRUPT_INDEX)

        # A writer may leave a partial last chunk unfiltered, and only its length shows that.
        ends_unfiltered = padding > 0 and lengths[-1] == chunk_bytes
        if self.unwritten or skipped.any() or ends_unfiltered:
            return
        file = dataset.file
        is_ordinary_file = file.driver == "sec2" and file.mode == "r" and not file.userblock_size
        if is_ordinary_file and _stored_as_read(dataset):
            self._descriptor = file.id.get_vfd_handle()
            if (places >= os.fstat(self._descriptor).st_size).any():
                raise self.damage(_CORRUPT_INDEX)
            self._chunks = np.column_stack([places, lengths]).view(np.int64)

    def _require_sources(self) -> None:
        """Refuse a virtual dataset that has lost a file, which HDF5 would read as zeros."""
        own_folder = Path(self.dataset.file.filename).parent
        names = {source.file_name for source in self.dataset.virtual_sources()}
        for name in names - {"."}:  # A dot stands for the dataset's own file.
            # HDF5 looks for the path and for its last part, beside this file and where it runs.
            path = Path(name)
            places = [own_folder / path, own_folder / path.name, path, Path(path.name)]
            if not any(place.exists() for place in places):
                raise InputError(f"{self.name} is kept in {name}, which is missing. Restore it.")

    def _stored(self, lo: int, hi: int) -> _Stored:
        """Read the chunks that hold a range of values, with one call for each run of neighbours."""
        assert self._chunks is not None
        first_chunk = lo // self.grain
        last_chunk = (hi - 1) // self.grain
        places, lengths = self._chunks[first_chunk : last_chunk + 1].T
        gaps = places[1:] - places[:-1] - lengths[:-1]
        is_near = (gaps >= 0) & (gaps <= MAX_GAP_BYTES)
        # The gaps within a run are read too, and take room in the buffer.
        starts = np.append(0, np.cumsum(lengths[:-1] + gaps * is_near))
        data = np.empty(starts[-1] + lengths[-1] + SLACK, np.uint8)

        begins_run = np.append(True, ~is_near)
        run_bounds = pairwise([*starts[begins_run].tolist(), len(data)])
        for place, (start, end) in zip(places[begins_run].tolist(), run_bounds, strict=True):
            count = os.preadv(self._descriptor, [data[start:end].data], place)
            data[start + count : end] = 0  # The file may end first.
        sizes = np.full(len(starts), self.grain * self._dtype.itemsize)
        return _Stored(data, np.column_stack([starts, lengths, sizes]))

    def _through_h5py(self, lo: int, hi: int) -> NDArray[Any]:
        try:
            values: NDArray[Any] = self.dataset[lo:hi]
        except OSError as error:
            raise InputError(
                f"{self.name} cannot be read: it is corrupt, or needs an HDF5 filter plugin "
                f"({error})"
            ) from error
        return values


def filters_of(dataset: h5py.Dataset) -> list[int]:
    """Return the codes of a dataset's filters, in the order in which a writer applies them."""
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(k)[0] for k in range(properties.get_nfilters())]


def _stored_as_read(dataset: h5py.Dataset) -> bool:
    """Tell whether `dtype` describes the stored bytes. It is only what h5py converts them to."""
    stored = dataset.id.get_type()
    dtype = dataset.dtype
    if isinstance(stored, h5py.h5t.TypeEnumID) and dtype.kind != "b":
        stored = stored.get_super()
    return bool(stored == h5py.h5t.py_create(dtype))


def _convert(values: NDArray[Any], out: NDArray[Any]) -> None:
    """Copy values. Ids that are too large for `out` are clipped, so that they stay invalid."""
    if out.dtype.kind == "i" and not np.can_cast(values.dtype, out.dtype):
        lowest = 0 if values.dtype.kind == "u" else -1
        values = np.clip(values, lowest, np.iinfo(out.dtype).max)
    with np.errstate(over="ignore", invalid="ignore"):
        out[:] = values


@kernel
def _unshuffle(data: Bytes, streams: Indices, plane: int, skip: int, out: NDArray[Any]) -> bool:
    """Inflate shuffled chunks of little-endian integers, leaving out the first `skip` values.

    A chunk has the first bytes of its `plane` values, then their second bytes, and so on. Return
    False if a chunk is corrupt, or some value is not from 0 to 2³¹ − 1.
    """
    second = np.uint64(plane)
    third = np.uint64(2 * plane)
    fourth = np.uint64(3 * plane)
    chunk = np.empty(streams[0, 2], np.uint8)
    excess = np.uint8(0)  # This gathers the bits beyond the first 31 of every value.
    done = 0
    for row in range(len(streams)):
        if not inflate(data, streams[row : row + 1], chunk, np.bool_(False)):  # type: ignore[arg-type]
            return False
        part = out[done : done + plane - skip]
        for k in range(len(part)):
            at = np.uint64(skip + k)
            low = np.int32(chunk[at]) | (np.int32(chunk[at + second]) << 8)
            high = (np.int32(chunk[at + third]) << 16) | (np.int32(chunk[at + fourth]) << 24)
            part[k] = np.int32(low | high)
            excess = np.uint8(excess | (chunk[at + fourth] & 0x80))
        for rest in range(np.uint64(4 * plane), np.uint64(len(chunk))):
            excess = np.uint8(excess | chunk[rest])
        done += len(part)
        skip = 0
    return bool(excess == 0)
