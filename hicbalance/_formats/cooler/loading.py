"""A matrix in a cooler file, as the base of a new one."""

import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hicbalance._arrays import Ids
from hicbalance._contacts.budget import require_room
from hicbalance._contacts.extent import Extent, Values
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import MAX_PIXELS
from hicbalance._contacts.room import PER_BAND_PIXEL, Room
from hicbalance._errors import InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.base import Genomes
from hicbalance._formats.cooler.chunks import GZIP, SHUFFLE, ChunkReader
from hicbalance._formats.cooler.matrix import open_cooler
from hicbalance._formats.cooler.tables import PixelTable, column
from hicbalance._formats.record import COORDINATES
from hicbalance._formats.safe.hdf5.columns import EXTRAS
from hicbalance._formats.sorting import PixelSorter
from hicbalance._formats.sources import Heading, Loaded
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

ID_COLUMNS = ("bin1_id", "bin2_id")


@dataclass(frozen=True)
class CoolerSource:
    """A `Source` of these `fields` of the pixel table, or of `all_fields` if they are numbers.

    The columns of the bin table go with it, except those that are `stale`.
    """

    address: Address
    fields: Sequence[str]
    all_fields: bool
    stale: Collection[str]
    memory: int | None

    def heading(self) -> Heading:
        with open_cooler(self.address) as matrix:
            group, genome = matrix.group, Genomes(self.memory).of(matrix)
            self._columns(group)
            genome.ends  # noqa: B018  (refuses lost coordinates now, with the file's name)
            stored = group["chroms"].get("length")
            usable = getattr(stored, "shape", None) == (len(genome.names),)
            return Heading(genome, dict(group.attrs), stored[:].astype(int) if usable else None)

    @contextmanager
    def load(
        self, bins: int, room: Room, scratch: Path, threads: ThreadPool, progress: Progress
    ) -> Iterator[Loaded]:
        with open_cooler(self.address) as matrix:
            table = _Table(matrix.pixels(), self._columns(matrix.group), bins, room)
            if table.band > room.band:
                require_room(self.memory, bins, table.buffers)
            progress.stage("loading", table.size)
            level, copies = table.in_order(threads, progress), table.plain
            totals = level.extents
            if not level.ordered:
                level.close()
                progress.stage("sorting", table.size)
                (level, totals), copies = table.sorted(scratch, progress), {}
                repeats = table.size - level.size
                summed = f", and {repeats:,} duplicates were summed" if repeats else ""
                progress.warn(f"{self.address}: the pixels had to be sorted{summed}.")
            yield Loaded(level, totals, copies, partial(_carry, matrix.group, self.stale))

    def _columns(self, group: h5py.Group) -> dict[str, h5py.Dataset]:
        table, size = group["pixels"], group["pixels/count"].shape
        present = [
            name for name in table if name not in ID_COLUMNS and _is_column(table, name, size)
        ]
        if absent := [name for name in self.fields if name not in present]:
            raise InputError(
                f"the pixels have no numbers named {absent[0]!r}. "
                f"Choose a {flag('fields')} from {', '.join(present)}."
            )
        names = dict.fromkeys([*ID_COLUMNS, *self.fields, *(present if self.all_fields else ())])
        return {name: column(group, f"pixels/{name}", "iufb", MAX_PIXELS) for name in names}


class _Table:
    """Reads a pixel table whose values, unlike the solver's, may be any numbers."""

    def __init__(
        self, pixels: PixelTable, columns: Mapping[str, h5py.Dataset], bins: int, room: Room
    ) -> None:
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

    def in_order(self, threads: ThreadPool, progress: Progress) -> Level:
        """Take the table as it stands, and give up as soon as it proves not to be `ordered`."""
        level = Level(self._bins, self._pixels.square, self._types, self._room, self.size)

        affordable = self._room.resident // max(1, self.buffers)

        def work(span: tuple[int, int]) -> None:
            if level.ordered:
                level.put(span[0], *self._read(*span))
                progress.advance(span[1] - span[0])

        with level.filling():
            threads.map(work, self._spans, min(self._room.nproc, 1 + affordable))
        return level

    def sorted(self, folder: Path, progress: Progress) -> tuple[Level, dict[str, Extent]]:
        """Sort the table, mirror what strays below the diagonal, and sum the repeats."""
        bins, square = self._bins, self._pixels.square
        level = Level(bins, square, self._types, self._room, self.size)
        extents = [Extent()] * len(self._types)
        with level.filling(), tempfile.TemporaryFile(dir=folder) as scratch:
            sorter = PixelSorter(scratch, bins, bins, list(map(_as_read, self._types.values())))
            for lo, hi in self._spans:
                i, j, values = self._read(lo, hi)
                i, j = (i, j) if square else (np.minimum(i, j), np.maximum(i, j))
                sorter.add(i.astype(np.int64) * bins + j, *values)
                extents = [e.joined(Extent.of(v)) for e, v in zip(extents, values, strict=True)]
                progress.advance(hi - lo)
            for number, (keys, *values) in enumerate(sorter.slabs()):
                firsts = np.flatnonzero(np.diff(keys, prepend=-1))
                rows, columns = (part.astype(np.int32) for part in np.divmod(keys[firsts], bins))
                sums = [_sum_runs(v, firsts, e) for v, e in zip(values, extents, strict=True)]
                level.put(number, rows, columns, sums)
        return level, dict(zip(self._types, extents, strict=True))

    def _read(self, lo: int, hi: int) -> tuple[Ids, Ids, list[Values]]:
        rows, columns = (self._readers[name].read(lo, hi, np.int32)[0] for name in ID_COLUMNS)
        # As unsigned numbers, negative ids are too large.
        outside = np.maximum(rows.view(np.uint32), columns.view(np.uint32)) >= self._bins
        if outside.any():
            pixel = self._pixels.describe(lo + int(outside.argmax()))
            raise InputError(f"{pixel} is invalid: bin ids must be from 0 to {self._bins - 1}")
        values = [
            self._readers[name].read(lo, hi, _as_read(t))[0] for name, t in self._types.items()
        ]
        return rows, columns, values


def _as_read(stored: np.dtype[Any]) -> np.dtype[Any]:
    """Choose one of a few types, since each needs its own compiled loops."""
    choices = ("f8",) if stored.kind == "f" else ("i4", "i8", "u8")
    return np.dtype(next((name for name in choices if np.can_cast(stored, name)), "f8"))


def _sum_runs(values: Values, firsts: Values, extent: Extent) -> Values:
    sizes = np.diff(firsts, append=len(values))
    skipped = np.isnan(values) & np.repeat(sizes > 1, sizes)
    sums: Values = np.add.reduceat(np.where(skipped, 0, values).astype(extent.wide), firsts)
    return sums


def _is_column(table: h5py.Group, name: str, shape: tuple[int, ...]) -> bool:
    data = table.get(name)
    return isinstance(data, h5py.Dataset) and data.shape == shape and data.dtype.kind in "iufb"


def _carry(old: h5py.Group, stale: Collection[str], file: h5py.File, group: str) -> None:
    """Copy the other columns of the bin and chromosome tables, and our records of them."""
    for table, skipped in (("bins", (*COORDINATES, *stale)), ("chroms", ("name", "length"))):
        for name in sorted(set(old[table]) - set(skipped)):
            path, target = f"{table}/{name}", f"{group}/{table}/{name}"
            if not isinstance(data := old.get(path), h5py.Dataset):  # A link can lead nowhere.
                continue
            storage = data.id.get_create_plist()
            filters = {storage.get_filter(k)[0] for k in range(storage.get_nfilters())}
            if filters <= {GZIP, SHUFFLE} and not (data.is_virtual or data.external):
                file.copy(data, target)
            else:
                file.create_dataset(target, data=data[()], dtype=data.dtype).attrs.update(
                    data.attrs
                )
            if table == "bins" and (record := old.get(f"{EXTRAS}/{name}")):
                file.copy(record, f"{group}/{EXTRAS}/{name}")
