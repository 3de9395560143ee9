"""Read the bin table and the pixel table of one matrix in a cooler file."""

import math
from collections.abc import Iterable, Iterator

import h5py
import numpy as np

from hicbalance._arrays import Indices
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import MAX_BINS, MAX_PIXELS, Pixels
from hicbalance._errors import InputError
from hicbalance._formats.cooler.chunks import MAX_CHUNKS_PER_READ, ChunkReader
from hicbalance._formats.cooler.container import PIXEL_COLUMNS, binsize_of
from hicbalance._formats.safe.hdf5.weight_column import EXTRAS_GROUP

# No real file comes near these limits. They keep a damaged number from taking all the memory.
MAX_CONTIGS = 1 << 24
MAX_NAME_BYTES = 1 << 10
# A column that is read in batches gives about so many values at a time.
_BATCH_VALUES = 1 << 14

# These are the kinds of NumPy type that each sort of column may have.
_NAME_KINDS = "SO"
_INTEGER_KINDS = "iu"
NUMBER_KINDS = "iuf"
_COUNT_KINDS = "iufb"

_INT32_MAX = (1 << 31) - 1
_INT32_PERIOD = 1 << 32
_CHECKSUM_BITS = 32

# The remaining constants estimate memory for `footprint`.
# A contig takes a string, its places in tables, and a block of the solver.
_BYTES_PER_CONTIG = 200
# Python widens a whole string to fit its widest character, which can take four bytes.
_BYTES_PER_NAME_BYTE = 4
# An attribute is held once by HDF5 and once by us.
_ATTRIBUTE_COPIES = 2
# A chunk takes the first of these in the list of chunks, and the second while that list is made.
_BYTES_PER_LISTED_CHUNK = 16
_BYTES_PER_CHUNK_WHILE_LISTING = 48
# A chunk is held as stored and as inflated, each of those once more when joined, and unshuffled.
_CHUNK_COPIES = 5


class PixelTable:
    """The pixels of a matrix, as a `PixelSource` that is valid while its file is open."""

    distinct = False
    warnings = ()

    def __init__(self, group: h5py.Group) -> None:
        rows = column(group, "pixels/bin1_id", _INTEGER_KINDS, MAX_PIXELS)
        columns = column(group, "pixels/bin2_id", _INTEGER_KINDS, MAX_PIXELS)
        counts = column(group, "pixels/count", _COUNT_KINDS, MAX_PIXELS)
        if not len(rows) == len(columns) == len(counts):
            raise InputError("the columns of the pixel table differ in length")
        # cooler leaves the columns of an empty matrix at their first size, and never writes them.
        is_empty = str(group.attrs.get("nnz")) == "0" and not counts.id.get_storage_size()
        self.size = 0 if is_empty else len(counts)
        self.square = decode_text(group.attrs.get("storage-mode")) == "square"
        self.grain = 1
        if self.size == 0:
            return

        self._rows = ChunkReader(rows)
        self._columns = ChunkReader(columns)
        self._counts = ChunkReader(counts)
        # Wherever neither id is written, the fill values give the same pixel again. So a tiny file
        # could declare any number of pixels.
        if self._rows.unwritten + self._columns.unwritten > self.size + 1:
            raise self._rows.damage("declares more values than it stores")
        self.grain = max(self._rows.grain, self._columns.grain, self._counts.grain)

    def read(self, lo: int, hi: int) -> Pixels:
        rows, rows_checksum = self._rows.read(lo, hi, np.int32)
        columns, columns_checksum = self._columns.read(lo, hi, np.int32)
        counts, counts_checksum = self._counts.read(lo, hi, np.float64)
        checksum = _join_checksums(rows_checksum, columns_checksum, counts_checksum)
        return Pixels(rows, columns, counts, checksum)

    def describe(self, index: int) -> str:
        bin1 = self._rows.dataset[index]
        bin2 = self._columns.dataset[index]
        count = self._counts.dataset[index]
        return f"pixel {index:,} (bin1_id {bin1}, bin2_id {bin2}, count {count})"

    def matches(self, checksums: Iterable[tuple[tuple[int, int], int]]) -> bool:
        """Tell whether this is the table whose spans, in order, gave these checksums."""
        checked_up_to = 0
        for (lo, hi), expected in checksums:
            if hi > self.size or self._checksum(lo, hi) != expected:
                return False
            checked_up_to = hi
        return checked_up_to == self.size

    def _checksum(self, lo: int, hi: int) -> int:
        return _join_checksums(
            self._rows.checksum(lo, hi),
            self._columns.checksum(lo, hi),
            self._counts.checksum(lo, hi),
        )


def _join_checksums(*checksums: int) -> int:
    joined = 0
    for checksum in checksums:
        joined = (joined << _CHECKSUM_BITS) | checksum
    return joined


def column(group: h5py.Group, name: str, kinds: str, limit: int) -> h5py.Dataset:
    """Return a dataset, after checking that it is a column of at most `limit` values.

    `kinds` are the kinds of NumPy type that it may have.
    """
    data = group.get(name)
    if not isinstance(data, h5py.Dataset) or data.ndim != 1 or data.dtype.kind not in kinds:
        raise InputError(f"{name} is not a column of {_describe_kinds(kinds)}")
    if data.shape[0] > limit:
        raise InputError(f"{name} declares {data.shape[0]:,} values; the limit is {limit:,}")
    return data


def _describe_kinds(kinds: str) -> str:
    if "S" in kinds:
        return "names"
    return "numbers" if "f" in kinds else "integers"


def batches(data: h5py.Dataset) -> Iterator[slice]:
    """Cut a column into spans that take little memory to read, and that share no chunk."""
    chunk_values = data.chunks[0] if data.chunks else _BATCH_VALUES
    chunks_per_batch = max(1, min(MAX_CHUNKS_PER_READ, _BATCH_VALUES // chunk_values))
    step = chunk_values * chunks_per_batch
    for lo in range(0, len(data), step):
        yield slice(lo, min(lo + step, len(data)))


def decode_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def count_bins(group: h5py.Group) -> int:
    return len(_bin_column(group, "chrom"))


def read_genome(group: h5py.Group) -> Genome:
    """Read the bin table.

    The chromosomes' bounds come from that table too, because the stored index can be out of date.
    """
    names = tuple(_read_names(_name_column(group)))
    bins = count_bins(group)
    if bins == 0:
        raise InputError("the matrix has no bins")
    datasets = [_bin_column(group, name) for name in ("chrom", "start", "end")]
    if any(len(data) != bins for data in datasets):
        raise InputError("the columns of the bin table differ in length")
    owners, starts, ends = (_read_integers(data) for data in datasets)
    is_sorted = (owners[:-1] <= owners[1:]).all()
    if not is_sorted or owners[0] < 0 or owners[-1] >= len(names):
        raise InputError("the bins are not in the order of the chromosome table")
    offsets = np.searchsorted(owners, np.arange(len(names) + 1))
    stored = Genome(names, offsets, starts, ends, binsize_of(group))
    return _with_true_coordinates(stored)


def _bin_column(group: h5py.Group, name: str) -> h5py.Dataset:
    return column(group, f"bins/{name}", _INTEGER_KINDS, MAX_BINS)


def _name_column(group: h5py.Group) -> h5py.Dataset:
    names = column(group, "chroms/name", _NAME_KINDS, MAX_CONTIGS)
    _require_short_names(names.dtype.itemsize)
    return names


def _read_names(data: h5py.Dataset) -> Iterator[str]:
    reader = ChunkReader(data)
    if reader.unwritten:
        raise reader.damage("declares more values than it stores")
    for span in batches(data):
        if reader.plain:
            names, _ = reader.read(span.start, span.stop, data.dtype)
        else:
            names = data[span]
        _require_short_names(max(map(len, names)))
        yield from map(decode_text, names)


def _require_short_names(longest_bytes: int) -> None:
    if longest_bytes > MAX_NAME_BYTES:
        raise InputError(f"chromosome names are longer than {MAX_NAME_BYTES:,} bytes, the limit")


def _read_integers(data: h5py.Dataset) -> np.ndarray:
    """Read a column as int32, or as int64 if it may have values that do not fit."""
    reader = ChunkReader(data)
    values, _ = reader.read(0, len(data), np.int32)
    may_be_clipped = values.min() < 0 or values.max() == _INT32_MAX
    if may_be_clipped:
        values, _ = reader.read(0, len(data), np.int64)
    return values


class _GenomeWithoutCoordinates(Genome):
    """Bins whose coordinates are lost. Balancing needs none, so only asking for them fails."""

    _damaged_chromosome: str

    def __init__(self, stored: Genome, damaged_chromosome: str) -> None:
        # The fields are set directly, because a `Genome` is frozen and two of them are properties.
        vars(self).update(vars(stored), _damaged_chromosome=damaged_chromosome)

    @property
    def starts(self) -> Indices:
        raise self._error()

    @property
    def ends(self) -> Indices:
        raise self._error()

    def _error(self) -> InputError:
        return InputError(
            f"the coordinates of {self._damaged_chromosome!r} cannot be recovered: they run "
            f"backwards, or were cut off at {_INT32_MAX:,}. Store bins/start and bins/end again, "
            "as 64-bit integers."
        )


def _with_true_coordinates(stored: Genome) -> Genome:
    """Restore coordinates past 2³¹, which cooler stores wrapped around.

    The steps from one bin to the next survive the wrapping, so they are added up again.
    """
    # NumPy wraps a value that is too large, but HDF5 cuts it off at the largest that fits.
    is_cut_off = (stored.starts == _INT32_MAX) & (stored.ends == _INT32_MAX)
    is_suspect = (stored.starts < 0) | (stored.ends < stored.starts) | is_cut_off
    if not is_suspect.any():
        return stored
    starts = stored.starts.astype(np.int64)
    ends = stored.ends.astype(np.int64)
    # A longer step than this could as well be a step backwards, or have wrapped more than once.
    max_step = max(_INT32_MAX, stored.binsize or 0)
    for chromosome in np.unique(stored.chromosome_ids()[is_suspect]):
        span = slice(stored.offsets[chromosome], stored.offsets[chromosome + 1])
        steps: Indices = np.diff(starts[span], prepend=0) % _INT32_PERIOD
        widths = (ends[span] - starts[span]) % _INT32_PERIOD
        if is_cut_off[span].any() or steps.max() > max_step or widths.max() > max_step:
            return _GenomeWithoutCoordinates(stored, stored.names[chromosome])
        starts[span] = np.cumsum(steps)
        ends[span] = starts[span] + widths
    return Genome(stored.names, stored.offsets, starts, ends, stored.binsize)


def footprint(group: h5py.Group) -> int:
    """Return the bytes of memory that a matrix's declared sizes call for, before any is read.

    Its names, attributes and lists of chunks are held throughout. To those is added the largest
    amount that is needed for a moment, while one column is read.
    """
    file_bytes = group.file.id.get_filesize()
    held = _memory_for_names(_name_column(group), file_bytes)
    momentary = 0
    for data in _readable_datasets(group):
        held += _ATTRIBUTE_COPIES * _attribute_bytes(data)
        chunk_shape = data.chunks
        if not chunk_shape:
            continue
        chunk_values = math.prod(chunk_shape)
        declared_chunks = (data.size + chunk_values - 1) // chunk_values
        # Only written chunks are listed, and no file has more of those than it has bytes.
        chunks = min(declared_chunks, file_bytes)
        held += _BYTES_PER_LISTED_CHUNK * chunks
        for_listing = _BYTES_PER_CHUNK_WHILE_LISTING * chunks
        for_inflating = _CHUNK_COPIES * chunk_values * data.id.get_type().get_size()
        momentary = max(momentary, for_listing, for_inflating)
    return int(held + momentary)


def _memory_for_names(names: h5py.Dataset, file_bytes: int) -> int:
    if not names.id.get_storage_size() and not names.is_virtual:
        # Names that were never written are refused unread, so more memory would not help.
        name_bytes = 0
    elif names.dtype.hasobject:
        # Names of variable length are never compressed, so the file's size bounds them.
        name_bytes = min(len(names) * MAX_NAME_BYTES, file_bytes)
    else:
        name_bytes = names.nbytes
    return _BYTES_PER_CONTIG * len(names) + _BYTES_PER_NAME_BYTE * name_bytes


def _attribute_bytes(data: h5py.Dataset) -> int:
    total = 0
    for name in data.attrs:
        attribute = data.attrs.get_id(name)
        values = math.prod(attribute.shape or ())
        total += values * attribute.get_type().get_size()
    return total


def _readable_datasets(group: h5py.Group) -> list[h5py.Dataset]:
    """List every dataset of a matrix that a job may read."""
    found = [group.get(f"pixels/{name}") for name in PIXEL_COLUMNS]
    found.append(group.get("chroms/name"))
    found += _members(group.get("bins"))
    for extras in _members(group.get(EXTRAS_GROUP)):
        found += _members(extras)
    return [data for data in found if isinstance(data, h5py.Dataset)]


def _members(group: object) -> list[object]:
    """List the members of a group. Anything else has none."""
    if not isinstance(group, h5py.Group):
        return []
    return [group.get(name) for name in group]
