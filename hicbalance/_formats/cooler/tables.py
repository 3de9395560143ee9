"""The bin table and the pixel table of one matrix in a cooler file."""

import math
from collections.abc import Iterable, Iterator

import h5py
import numpy as np

from hicbalance._arrays import Indices
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import MAX_BINS, MAX_PIXELS, Pixels
from hicbalance._errors import InputError
from hicbalance._formats.cooler.chunks import MOST_CHUNKS, ChunkReader
from hicbalance._formats.cooler.container import PIXEL_COLUMNS, binsize_of

MAX_CONTIGS = 1 << 24
MAX_NAME = 1 << 10
_BATCH = 1 << 14  # Values.
_LARGEST, _PERIOD = (1 << 31) - 1, 1 << 32
PER_CONTIG = 200  # A string, its places in tables, and a block of the solver.
PER_NAME_BYTE = 4  # Python widens a whole string to fit its widest character.
PER_CHUNK, PER_CHUNK_LISTING = 16, 48
CHUNK_COPIES = 5  # Stored and inflated, each once more when joined, and unshuffled.


class PixelTable:
    """A `PixelSource` on a matrix's group, valid while its file is open."""

    distinct = False
    warnings = ()

    def __init__(self, group: h5py.Group) -> None:
        rows, columns, counts = (
            column(group, f"pixels/{name}", "iufb" if name == "count" else "iu", MAX_PIXELS)
            for name in PIXEL_COLUMNS
        )
        if not len(rows) == len(columns) == len(counts):
            raise InputError("the columns of the pixel table differ in length")
        # cooler leaves the columns of an empty matrix at their first size, never written.
        unwritten = str(group.attrs.get("nnz")) == "0" and not counts.id.get_storage_size()
        self.size = 0 if unwritten else len(counts)
        self.square = text(group.attrs.get("storage-mode")) == "square"
        self._readers = [ChunkReader(data) for data in (rows, columns, counts) if self.size]
        # Where neither id is written, one pixel repeats, as often as a tiny file cares to declare.
        if sum(reader.unwritten for reader in self._readers[:2]) > self.size + 1:
            raise self._readers[0].damage("declares more values than it stores")
        self.grain = max((reader.grain for reader in self._readers), default=1)

    def read(self, lo: int, hi: int) -> Pixels:
        (rows, a), (columns, b), (counts, c) = (
            reader.read(lo, hi, dtype)
            for reader, dtype in zip(self._readers, (np.int32, np.int32, np.float64), strict=True)
        )
        return Pixels(rows, columns, counts, a << 64 | b << 32 | c)

    def describe(self, index: int) -> str:
        row, col, count = (reader.dataset[index] for reader in self._readers)
        return f"pixel {index:,} (bin1_id {row}, bin2_id {col}, count {count})"

    def matches(self, checksums: Iterable[tuple[tuple[int, int], int]]) -> bool:
        """Tell whether the table is the one whose spans gave these checksums."""
        end = 0
        for (lo, end), expected in checksums:
            if end > self.size:
                return False
            a, b, c = (reader.checksum(lo, end) for reader in self._readers)
            if a << 64 | b << 32 | c != expected:
                return False
        return end == self.size


def count_bins(group: h5py.Group) -> int:
    return len(column(group, "bins/chrom", "iu", MAX_BINS))


def read_genome(group: h5py.Group) -> Genome:
    """Read the bin table. Chromosome bounds come from the table: an index can be stale."""
    names = tuple(_names(_name_column(group)))
    bins = count_bins(group)
    if not bins:
        raise InputError("the matrix has no bins")
    parts = [column(group, f"bins/{name}", "iu", MAX_BINS) for name in ("chrom", "start", "end")]
    if any(len(part) != bins for part in parts):
        raise InputError("the columns of the bin table differ in length")
    owners, starts, ends = (_coordinates(part) for part in parts)
    if owners[0] < 0 or owners[-1] >= len(names) or (owners[1:] < owners[:-1]).any():
        raise InputError("the bins are not in the order of the chromosome table")
    offsets = np.searchsorted(owners, np.arange(len(names) + 1))
    return _unwrapped(Genome(names, offsets, starts, ends, binsize_of(group)))


def _name_column(group: h5py.Group) -> h5py.Dataset:
    names = column(group, "chroms/name", "SO", MAX_CONTIGS)
    _require_short(names.dtype.itemsize)
    return names


def batches(data: h5py.Dataset) -> Iterator[slice]:
    """Cut a column into spans that take little memory to read, and share no chunk."""
    grain = data.chunks[0] if data.chunks else _BATCH
    step = grain * max(1, min(MOST_CHUNKS, _BATCH // grain))
    return (slice(lo, min(lo + step, len(data))) for lo in range(0, len(data), step))


def column(group: h5py.Group, name: str, kinds: str, limit: int) -> h5py.Dataset:
    """Return a dataset after checking its shape, type and declared size."""
    data = group.get(name)
    if not isinstance(data, h5py.Dataset) or data.ndim != 1 or data.dtype.kind not in kinds:
        what = "names" if "S" in kinds else "numbers" if "f" in kinds else "integers"
        raise InputError(f"{name} is not a column of {what}")
    if data.shape[0] > limit:
        raise InputError(f"{name} declares {data.shape[0]:,} values; the limit is {limit:,}")
    return data


def text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _names(data: h5py.Dataset) -> Iterator[str]:
    reader = ChunkReader(data)
    if reader.unwritten:
        raise reader.damage("declares more values than it stores")
    for span in batches(data):
        names = reader.read(span.start, span.stop, data.dtype)[0] if reader.plain else data[span]
        _require_short(max(map(len, names)))
        yield from map(text, names)


def _require_short(length: int) -> None:
    if length > MAX_NAME:
        raise InputError(f"chromosome names are longer than {MAX_NAME:,} bytes, the limit")


def _coordinates(data: h5py.Dataset) -> np.ndarray:
    reader = ChunkReader(data)
    values, _ = reader.read(0, len(data), np.int32)
    if values.min() < 0 or values.max() == _LARGEST:  # Perhaps clipped.
        values, _ = reader.read(0, len(data), np.int64)
    return values


class _Unplaced(Genome):
    """Bins whose coordinates are lost. Balancing needs none, so only asking for them fails."""

    _lost: str

    def __init__(self, stored: Genome, lost: str) -> None:
        vars(self).update(vars(stored), _lost=lost)

    @property
    def starts(self) -> Indices:
        raise InputError(
            f"the coordinates of {self._lost!r} cannot be recovered: they run backwards, or were "
            "cut off at 2,147,483,647. Store bins/start and bins/end again, as 64-bit integers."
        )

    @property
    def ends(self) -> Indices:
        return self.starts


def _unwrapped(stored: Genome) -> Genome:
    """Restore coordinates past 2³¹, which cooler wraps around, from the steps between bins."""
    starts, ends = stored.starts, stored.ends
    # HDF5, unlike NumPy, cuts a value off at the largest that fits.
    cut = (starts == _LARGEST) & (ends == _LARGEST)
    suspect = (starts < 0) | (ends < starts) | cut
    if not suspect.any():
        return stored
    starts, ends = starts.astype(np.int64), ends.astype(np.int64)
    for k in np.unique(stored.chromosome_ids()[suspect]):
        span = slice(stored.offsets[k], stored.offsets[k + 1])
        steps: Indices = np.diff(starts[span], prepend=0) % _PERIOD
        widths = (ends[span] - starts[span]) % _PERIOD
        # A longer step might as well be one backwards, or have gone round more than once.
        if cut[span].any() or max(steps.max(), widths.max()) > max(_LARGEST, stored.binsize or 0):
            return _Unplaced(stored, stored.names[k])
        starts[span] = np.cumsum(steps)
        ends[span] = starts[span] + widths
    return Genome(stored.names, stored.offsets, starts, ends, stored.binsize)


def footprint(group: h5py.Group) -> int:
    """Return the memory that a matrix's declared sizes call for, before any of it is read.

    That is its names, chunk lists and attributes, and the dearest step in reading a column.
    """
    names, file_size = _name_column(group), group.file.id.get_filesize()
    # Names of variable length lie in the file as they are.
    letters = min(len(names) * MAX_NAME, file_size) if names.dtype.hasobject else names.nbytes
    if not names.id.get_storage_size() and not names.is_virtual:
        letters = 0  # They are refused unread, and more memory would not help.
    kept, passing = PER_CONTIG * len(names) + PER_NAME_BYTE * letters, 0
    for data in _datasets(group):
        attributes = (data.attrs.get_id(name) for name in data.attrs)
        kept += 2 * sum(math.prod(a.shape or ()) * a.get_type().get_size() for a in attributes)
        if shape := data.chunks:
            grain = math.prod(shape)
            chunks = min(-(-data.size // grain), file_size)  # No file has more chunks than bytes.
            inflating = CHUNK_COPIES * grain * data.id.get_type().get_size()
            kept += PER_CHUNK * chunks
            passing = max(passing, PER_CHUNK_LISTING * chunks, inflating)
    return int(kept + passing)


def _datasets(group: h5py.Group) -> Iterator[h5py.Dataset]:
    """Yield every dataset that a job may read."""
    found = [group.get(f"pixels/{name}") for name in PIXEL_COLUMNS] + [group.get("chroms/name")]
    for table in (group.get("bins"), *_members(group.get("hicbalance"))):
        found += _members(table)
    return (data for data in found if isinstance(data, h5py.Dataset))


def _members(table: object) -> list[object]:
    return [table.get(name) for name in table] if isinstance(table, h5py.Group) else []
