"""A matrix in a cooler file, as the base of a new one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import h5py
import numpy as np

from hicbalance._arrays import Ids
from hicbalance._contacts.budget import PER_BAND_PIXEL, Room, overhead, require_room
from hicbalance._contacts.extent import Extent, Values
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import MAX_COUNT, MAX_PIXELS, Pixels, refuse_invalid
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.cooler.chunks import GZIP, SHUFFLE, ChunkReader
from hicbalance._formats.cooler.container import find_coolers, level_of
from hicbalance._formats.cooler.matrix import open_cooler
from hicbalance._formats.cooler.tables import PixelTable, column
from hicbalance._formats.record import COORDINATES
from hicbalance._formats.safe.hdf5.weight_column import EXTRAS_GROUP
from hicbalance._formats.sources import Heading, Loaded, inherited
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

ID_COLUMNS = ("bin1_id", "bin2_id")
_TABLES = ("bins", "chroms", "pixels", "indexes")


class Taking(NamedTuple):
    """These `fields` of the pixel table are taken, or `all_fields` if they are numbers.

    The columns of the bin table go with them, except those that are `stale`.
    """

    fields: Sequence[str]
    all_fields: bool
    stale: Collection[str]
    memory: int | None
    balanced: bool  # Then a count that the solver would refuse must not vanish in a sum.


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
        # In an .mcool the name tells: the few bins of a coarse level show no size, or a false one.
        named = level_of(entry) if entries[1:] else None
        yield named or entry.binsize or 1, CoolerSource(matrix, taking)


class CoolerSource(NamedTuple):
    address: Address
    taking: Taking

    def heading(self) -> Heading:
        with open_cooler(self.address) as matrix:
            memory, more = self.taking.memory, overhead(matrix.bins) if self.taking.balanced else 0
            require_room(memory, matrix.bins, matrix.footprint + more)
            group, genome = matrix.group, matrix.genome()
            self._columns(group)
            genome.ends  # noqa: B018  (refuses lost coordinates now, with the file's name)
            stored = group["chroms"].get("length")
            usable = getattr(stored, "shape", None) == (len(genome.names),)
            lengths = stored[:].astype(int) if usable else None
            root = inherited(group.file.attrs) if group.name != "/" else {}
            return Heading(genome, dict(group.attrs), lengths, root=root)

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        with open_cooler(self.address) as matrix:
            columns = self._columns(matrix.group)
            table = _Table(matrix.pixels(), columns, bins, room, self.taking.balanced)
            if table.band > room.band:
                require_room(self.taking.memory, bins, table.buffers)
            threads.progress.stage("loading", table.size)
            level, copies = table.in_order(threads), table.plain
            totals = level.extents
            if not level.ordered:
                level.close()
                threads.progress.stage("sorting", table.size)
                (level, totals), copies = table.sorted(threads), {}
                repeats = table.size - level.size
                summed = f", and {repeats:,} duplicates were summed" if repeats else ""
                threads.progress.warn(f"{self.address}: the pixels had to be sorted{summed}.")
            own, lost = self._extras(matrix.group, columns)
            if lost:
                threads.progress.warn(f"{self.address}: not carried over: {', '.join(lost)}.")
            yield Loaded(level, totals, copies, partial(_carry, matrix.group, own), own)

    def _extras(self, group: h5py.Group, taken: Collection[str]) -> tuple[list[str], list[str]]:
        """List what only this level has a place for, and what the new file has none for."""
        usual = {"bins": (*COORDINATES, *self.taking.stale), "chroms": ("name", "length")}
        usual["pixels"] = (*ID_COLUMNS, *self.taking.fields)
        own, lost = list[str](), sorted(set(group) - {*_TABLES, EXTRAS_GROUP})
        for table, names in usual.items():
            for name in sorted(set(group[table]) - set(names)):
                whole = isinstance(group[table].get(name), h5py.Dataset)  # A link can lead nowhere.
                fits = name in taken if table == "pixels" else whole
                (own if fits else lost).append(f"{table}/{name}")
        if group.name != "/":
            others = set(group.file) - {*_TABLES, group.name.split("/")[1]}
            lost += [f"/{name}" for name in sorted(others) if not name.isdecimal()]
        if not self.taking.balanced:
            lost += [f"bins/{name}" for name in sorted(self.taking.stale) if name in group["bins"]]
        return own, lost

    def _columns(self, group: h5py.Group) -> dict[str, h5py.Dataset]:
        table, size = group["pixels"], group["pixels/count"].shape
        present = [
            name for name in table if name not in ID_COLUMNS and _is_column(table, name, size)
        ]
        if absent := [name for name in self.taking.fields if name not in present]:
            raise InputError(
                f"the pixels have no numbers named {absent[0]!r}. "
                f"Choose a {flag('fields')} from {', '.join(present)}."
            )
        more = present if self.taking.all_fields else ()
        names = dict.fromkeys([*ID_COLUMNS, *self.taking.fields, *more])
        return {name: column(group, f"pixels/{name}", "iufb", MAX_PIXELS) for name in names}


class _Table:
    """Reads a pixel table whose values may be any numbers, but for counts if it is `strict`."""

    def __init__(
        self, pixels: PixelTable, columns: Mapping[str, h5py.Dataset],
        bins: int, room: Room, strict: bool,
    ) -> None:  # fmt: skip
        self._strict = strict
        self._pixels, self._bins, self._room, self.size = pixels, bins, room, pixels.size
        self._types = {
            name: data.dtype.newbyteorder("=")
            for name, data in columns.items()
            if name not in ID_COLUMNS
        }
        self._readers = {name: ChunkReader(data) for name, data in columns.items() if self.size}
        self.plain = {
            name: reader.dataset for name, reader in self._readers.items() if reader.plain
        }
        # A chunk is inflated whole, however large its writer made it.
        self.band = band = max([room.band, *(reader.grain for reader in self._readers.values())])
        self.buffers = PER_BAND_PIXEL * len(self._types) * min(band, self.size)
        self._spans = [(lo, min(lo + band, self.size)) for lo in range(0, self.size, band)]

    def in_order(self, threads: ThreadPool) -> Level:
        """Take the table as it stands, and give up as soon as it proves not to be `ordered`."""
        level = Level(self._bins, self._pixels.square, self._types, self._room, self.size)

        affordable = self._room.resident // max(1, self.buffers)

        def work(span: tuple[int, int]) -> None:
            if level.ordered:
                level.put(span[0], *self._read(*span))
                threads.progress.advance(span[1] - span[0])

        with level.filling():
            threads.map(work, self._spans, min(self._room.nproc, 1 + affordable))
        return level

    def sorted(self, threads: ThreadPool) -> tuple[Level, dict[str, Extent]]:
        """Sort the table, mirror what strays below the diagonal, and sum the repeats."""
        with Sorter(self._bins, self._room) as sorter:
            for lo, hi in self._spans:
                i, j, values = self._read(lo, hi)
                i, j = (i, j) if self._pixels.square else (np.minimum(i, j), np.maximum(i, j))
                sorter.add(lo, i, j, *values)
                threads.progress.advance(hi - lo)
            level = sorter.level(threads, self._types, square=self._pixels.square)
            return level, dict(zip(self._types, sorter.totals, strict=True))

    def _read(self, lo: int, hi: int) -> tuple[Ids, Ids, list[Values]]:
        rows, columns = (self._readers[name].read(lo, hi, np.int32)[0] for name in ID_COLUMNS)
        values = {n: self._readers[n].read(lo, hi, _as_read(t))[0] for n, t in self._types.items()}
        counts = values["count"] if self._strict else np.zeros(1)
        # As unsigned numbers, negative ids are too large.
        largest = max(rows.view(np.uint32).max(), columns.view(np.uint32).max())
        if largest >= self._bins or not 0 <= counts.min() <= float(counts.max()) <= MAX_COUNT:
            refuse_invalid(self._pixels, lo, Pixels(rows, columns, counts), self._bins)
        return rows, columns, list(values.values())


def _as_read(stored: np.dtype[Any]) -> np.dtype[Any]:
    """Choose one of a few types, since each needs its own compiled loops."""
    choices = ("f8",) if stored.kind == "f" else ("i4", "i8", "u8")
    return np.dtype(next((name for name in choices if np.can_cast(stored, name)), "f8"))


def _is_column(table: h5py.Group, name: str, shape: tuple[int, ...]) -> bool:
    data = table.get(name)
    return isinstance(data, h5py.Dataset) and data.shape == shape and data.dtype.kind in "iufb"


def _carry(old: h5py.Group, own: Sequence[str], file: h5py.File, group: str) -> None:
    """Copy the attributes of what is written, the further columns, and our records of those."""
    new = file[group]
    for path in [*_TABLES, *(f"{table}/{name}" for table in _TABLES for name in new[table])]:
        attributes = getattr(old.get(path), "attrs", {})
        new[path].attrs.update({key: attributes[key] for key in attributes if key != "enum_path"})
    for path in own:
        table, name = path.split("/")
        if table == "pixels":
            continue
        storage = (data := old[path]).id.get_create_plist()
        filters = {storage.get_filter(k)[0] for k in range(storage.get_nfilters())}
        if filters <= {GZIP, SHUFFLE} and not (data.is_virtual or data.external):
            new.copy(data, path)
        else:
            new.create_dataset(path, data=data[()], dtype=data.dtype).attrs.update(data.attrs)
        if table == "bins" and (record := old.get(f"{EXTRAS_GROUP}/{name}")):
            new.copy(record, f"{EXTRAS_GROUP}/{name}")
