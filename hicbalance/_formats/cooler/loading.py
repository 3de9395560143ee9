"""Loading a matrix of a cooler file, to make a new file from it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import h5py
import numpy as np

from hicbalance._arrays import Ids
from hicbalance._contacts.budget import BYTES_PER_BAND_PIXEL, Room, overhead, require_room
from hicbalance._contacts.extent import Values, ValueSummary
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import (
    MAX_COUNT,
    MAX_PIXELS,
    Pixels,
    cut_into_spans,
    refuse_invalid,
)
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.cooler.chunks import GZIP, SHUFFLE, ChunkReader, filters_of
from hicbalance._formats.cooler.container import find_coolers, resolution_of
from hicbalance._formats.cooler.matrix import open_cooler
from hicbalance._formats.cooler.tables import PixelTable, column
from hicbalance._formats.record import COORDINATES
from hicbalance._formats.safe.hdf5.weight_column import EXTRAS_GROUP
from hicbalance._formats.sources import Loaded, MapMetadata, inherited
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

ID_COLUMNS = ("bin1_id", "bin2_id")
_TABLES = ("bins", "chroms", "pixels", "indexes")


class Taking(NamedTuple):
    """What to take from a cooler."""

    fields: Sequence[str]  # These columns of the pixel table are needed.
    all_fields: bool  # With this, its other columns of numbers are taken too.
    stale: Collection[str]  # All columns of the bin table but these are taken.
    memory: int | None
    # If the new file is balanced, a count that the solver would refuse must not vanish in a sum.
    balanced: bool


def cooler_sources(
    address: Address, taking: Taking, progress: Progress
) -> Iterator[tuple[int, "CoolerSource"]]:
    """Yield the matrices with their sizes. Variable bins have the size 1, as they do for cooler."""
    entries = find_coolers(address)
    for entry in entries:
        matrix = Address(address.path, entry.group)
        if entry.flaw:
            progress.warn(f"{matrix}: skipped, because it is {entry.state}: {entry.flaw}.")
            continue
        # In an .mcool the group's name gives the size. The few bins of a coarse resolution show
        # none, or a false one.
        named_size = resolution_of(entry) if len(entries) > 1 else None
        size = named_size or entry.binsize or 1
        yield size, CoolerSource(matrix, taking)


class CoolerSource(NamedTuple):
    """It implements `Source`."""

    address: Address
    taking: Taking

    def heading(self) -> MapMetadata:
        """Read all but the pixels. What cannot be converted is refused here, before any work."""
        with open_cooler(self.address) as matrix:
            other_bytes = matrix.footprint
            if self.taking.balanced:
                other_bytes += overhead(matrix.bins)
            require_room(self.taking.memory, matrix.bins, other_bytes)
            group = matrix.group
            genome = matrix.genome()
            self._columns(group)
            genome.ends  # noqa: B018  (refuses lost coordinates now, with the file's name)
            lengths = None
            stored_lengths = group["chroms"].get("length")
            if getattr(stored_lengths, "shape", None) == (len(genome.names),):
                lengths = stored_lengths[:].astype(int)
            root = inherited(group.file.attrs) if group.name != "/" else {}
            return MapMetadata(genome, dict(group.attrs), lengths, root=root)

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        progress = threads.progress
        with open_cooler(self.address) as matrix:
            columns = self._columns(matrix.group)
            table = _Table(matrix.pixels(), columns, bins, room, self.taking.balanced)
            if table.band > room.band:
                require_room(self.taking.memory, bins, table.buffer_bytes)
            progress.stage("loading", table.size)
            level = table.as_it_stands(threads)
            if level.ordered:
                totals = level.extents
                copies = table.copyable
            else:
                level.close()
                progress.stage("sorting", table.size)
                level, totals = table.sorted(threads)
                copies = {}
                repeats = table.size - level.size
                summed = f", and {repeats:,} duplicates were summed" if repeats else ""
                progress.warn(f"{self.address}: the pixels had to be sorted{summed}.")
            own, lost = self._extras(matrix.group, columns)
            if lost:
                progress.warn(f"{self.address}: not carried over: {', '.join(lost)}.")
            yield Loaded(level, totals, copies, partial(_carry, matrix.group, own), own)

    def _extras(self, group: h5py.Group, taken: Collection[str]) -> tuple[list[str], list[str]]:
        """List what only this resolution has a place for, and what the new file has none for."""
        usual_columns = {
            "bins": {*COORDINATES, *self.taking.stale},
            "chroms": {"name", "length"},
            "pixels": {*ID_COLUMNS, *self.taking.fields},
        }
        own = []
        lost = sorted(set(group) - {*_TABLES, EXTRAS_GROUP})
        for table, usual in usual_columns.items():
            for name in sorted(set(group[table]) - usual):
                if table == "pixels":
                    is_carried = name in taken
                else:  # A link can lead nowhere.
                    is_carried = isinstance(group[table].get(name), h5py.Dataset)
                if is_carried:
                    own.append(f"{table}/{name}")
                else:
                    lost.append(f"{table}/{name}")
        if group.name != "/":
            top_group = group.name.split("/")[1]
            others = set(group.file) - {*_TABLES, top_group}
            # Old multi-resolution files have their other resolutions in groups named 0, 1, 2…
            lost += [f"/{name}" for name in sorted(others) if not name.isdecimal()]
        if not self.taking.balanced:
            lost += [f"bins/{name}" for name in sorted(self.taking.stale) if name in group["bins"]]
        return own, lost

    def _columns(self, group: h5py.Group) -> dict[str, h5py.Dataset]:
        """Return the columns of the pixel table that are taken, with the ids first."""
        table = group["pixels"]
        shape = table["count"].shape
        fields = [name for name in table if name not in ID_COLUMNS]
        numeric = [name for name in fields if _is_numeric_column(table, name, shape)]
        for name in self.taking.fields:
            if name not in numeric:
                raise InputError(
                    f"the pixels have no numbers named {name!r}. "
                    f"Choose a {flag('fields')} from {', '.join(numeric)}."
                )
        names = [*ID_COLUMNS, *self.taking.fields]
        if self.taking.all_fields:
            names += [name for name in numeric if name not in names]
        return {name: column(group, f"pixels/{name}", "iufb", MAX_PIXELS) for name in names}


class _Table:
    """Reads a pixel table. Its values may be any numbers, unless it `checks_counts`."""

    def __init__(
        self,
        pixels: PixelTable,
        columns: Mapping[str, h5py.Dataset],
        bins: int,
        room: Room,
        checks_counts: bool,
    ) -> None:
        self._pixels = pixels
        self._bins = bins
        self._room = room
        self._checks_counts = checks_counts
        self.size = pixels.size
        self._types = {}
        self._readers = {}
        self.copyable = {}  # These columns have chunks that a new file can take as they are.
        # A chunk is inflated whole, so a band is never smaller than one.
        self.band = room.band
        for name, dataset in columns.items():
            if name not in ID_COLUMNS:
                self._types[name] = dataset.dtype.newbyteorder("=")
            if self.size:
                reader = ChunkReader(dataset)
                self._readers[name] = reader
                self.band = max(self.band, reader.grain)
                if reader.plain:
                    self.copyable[name] = reader
        self.buffer_bytes = BYTES_PER_BAND_PIXEL * len(self._types) * min(self.band, self.size)
        self._spans = cut_into_spans(0, self.size, self.band)

    def as_it_stands(self, threads: ThreadPool) -> Level:
        """Load the table without sorting it, and give up as soon as it proves not `ordered`."""
        level = Level(self._bins, self._pixels.square, self._types, self._room, self.size)

        def work(span: tuple[int, int]) -> None:
            lo, hi = span
            if level.ordered:
                level.put(lo, *self._read(lo, hi))
                threads.progress.advance(hi - lo)

        affordable_threads = 1 + self._room.resident // max(1, self.buffer_bytes)
        with level.filling():
            threads.map(work, self._spans, min(self._room.nproc, affordable_threads))
        return level

    def sorted(self, threads: ThreadPool) -> tuple[Level, dict[str, ValueSummary]]:
        """Sort the table, mirror what strays below the diagonal, and sum the repeats.

        Also return the extent of each field as it was read.
        """
        square = self._pixels.square
        with Sorter(self._bins, self._room) as sorter:
            for lo, hi in self._spans:
                rows, columns, values = self._read(lo, hi)
                if square:
                    sorter.add(lo, rows, columns, *values)
                else:
                    sorter.add(lo, np.minimum(rows, columns), np.maximum(rows, columns), *values)
                threads.progress.advance(hi - lo)
            level = sorter.level(threads, self._types, square=square)
            return level, dict(zip(self._types, sorter.totals, strict=True))

    def _read(self, lo: int, hi: int) -> tuple[Ids, Ids, list[Values]]:
        rows, _ = self._readers["bin1_id"].read(lo, hi, np.int32)
        columns, _ = self._readers["bin2_id"].read(lo, hi, np.int32)
        values = {}
        for name, dtype in self._types.items():
            values[name], _ = self._readers[name].read(lo, hi, _as_read(dtype))
        # As unsigned numbers, negative ids are too large.
        largest_id = max(rows.view(np.uint32).max(), columns.view(np.uint32).max())
        counts = values["count"] if self._checks_counts else np.zeros(1)
        has_good_counts = counts.min() >= 0 and float(counts.max()) <= MAX_COUNT
        if largest_id >= self._bins or not has_good_counts:
            refuse_invalid(self._pixels, lo, Pixels(rows, columns, counts), self._bins)
        return rows, columns, list(values.values())


def _as_read(stored: np.dtype[Any]) -> np.dtype[Any]:
    """Choose one of a few types, since each needs its own compiled loops."""
    if stored.kind != "f":
        for integer in (np.int32, np.int64, np.uint64):
            if np.can_cast(stored, integer):
                return np.dtype(integer)
    return np.dtype(np.float64)


def _is_numeric_column(table: h5py.Group, name: str, shape: tuple[int, ...]) -> bool:
    data = table.get(name)
    return isinstance(data, h5py.Dataset) and data.shape == shape and data.dtype.kind in "iufb"


def _carry(old: h5py.Group, own: Sequence[str], file: h5py.File, group: str) -> None:
    """Copy the attributes of what is written, the further columns, and our records of those."""
    new = file[group]
    for table in _TABLES:
        _copy_attributes(old, new, table)
        for name in new[table]:
            _copy_attributes(old, new, f"{table}/{name}")
    for path in own:
        table, name = path.split("/")
        if table == "pixels":  # Its further columns have been written with the counts.
            continue
        _copy_dataset(old[path], new, path)
        record = old.get(f"{EXTRAS_GROUP}/{name}")
        if table == "bins" and record:
            new.copy(record, f"{EXTRAS_GROUP}/{name}")


def _copy_attributes(old: h5py.Group, new: h5py.Group, path: str) -> None:
    attributes = getattr(old.get(path), "attrs", {})
    for key in attributes:
        if key != "enum_path":  # The writer decides anew whether the chromosomes are an enum.
            new[path].attrs[key] = attributes[key]


def _copy_dataset(data: h5py.Dataset, new: h5py.Group, path: str) -> None:
    """Copy a dataset so that the new file needs no filter plugin and no other file."""
    has_usual_filters = set(filters_of(data)) <= {GZIP, SHUFFLE}
    if has_usual_filters and not data.is_virtual and not data.external:
        new.copy(data, path)
    else:
        copy = new.create_dataset(path, data=data[()], dtype=data.dtype)
        copy.attrs.update(data.attrs)
