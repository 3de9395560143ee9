"""Cooler files: a matrix with its columns, and where a record's parts are kept."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from hicbalance._arrays import Indices
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import MAX_BINS
from hicbalance._errors import InputError, StorageError
from hicbalance._formats import safe
from hicbalance._formats.address import Address, Entry, naming
from hicbalance._formats.base import CHANGED, Matrix, Origin
from hicbalance._formats.cooler.container import binsize_of, coolers_in
from hicbalance._formats.cooler.tables import (
    PixelTable,
    batches,
    column,
    count_bins,
    footprint,
    read_genome,
    text,
)
from hicbalance._formats.record import COORDINATES, EXTRAS, Record, is_ours


class CoolerMatrix:
    """A matrix's group. It implements `Matrix`."""

    def __init__(self, group: h5py.Group) -> None:
        self.group = group

    @property
    def bins(self) -> int:
        return count_bins(self.group)

    @property
    def footprint(self) -> int:
        return footprint(self.group)

    @property
    def genome_key(self) -> Hashable:
        parts = ("chroms/name", "bins/chrom", "bins/start", "bins/end")
        places = tuple(h5py.h5g.get_objinfo(self.group.id, part.encode()).objno for part in parts)
        return h5py.h5f.get_name(self.group.id), places, binsize_of(self.group)

    def genome(self) -> Genome:
        return read_genome(self.group)

    def pixels(self, cis_only: bool = False) -> PixelTable:
        return PixelTable(self.group)

    def columns(self) -> list[str]:
        return sorted(set(self.group["bins"]) - set(COORDINATES))

    def record(self, name: str) -> Record | None:
        if name not in self.columns():
            return None
        stored = getattr(self.group["bins"].get(name), "attrs", {})  # A link can lead nowhere.
        attributes = {key: _plain(value) for key, value in stored.items()}
        # Tools that copy a bin table keep the column and its attributes, and leave the extras.
        present = set(self.group.get(f"hicbalance/{name}", ())) if is_ours(attributes) else set()
        extras = {
            key: self._per_bin(f"hicbalance/{name}/{key}", dtype)
            for key, dtype in EXTRAS.items()
            if key in present
        }
        return Record.parse(name, self._per_bin(f"bins/{name}", np.float64), attributes, extras)

    def siblings(self) -> list[tuple[Entry, "CoolerMatrix"]]:
        """List the matrices of its file, through the handle that it has."""
        file = self.group.file
        return [(entry, CoolerMatrix(file[entry.group])) for entry in coolers_in(file)]

    def _per_bin(self, path: str, dtype: type) -> Any:
        data = column(self.group, path, "iuf", MAX_BINS)
        if len(data) != self.bins:
            raise InputError(f"{path} has {len(data):,} values for {self.bins:,} bins")
        values: Any = np.empty(len(data), dtype)
        for span in batches(data):
            values[span] = data[span]
        return values


@contextmanager
def open_cooler(address: Address) -> Iterator[CoolerMatrix]:
    with naming(address), safe.reading(address.path) as file:
        yield CoolerMatrix(file[address.group or "/"])


def is_cooler(source: object) -> bool:
    """Go by its parts, since the package is slow to import."""
    return all(hasattr(source, part) for part in ("filename", "root", "store", "pixels"))


def address_of_cooler(clr: Any) -> tuple[Address, CoolerMatrix | None]:
    """Return a Cooler's address, and its matrix if it wraps a file that is already open."""
    address = Address(Path(clr.filename), "/" + clr.root.strip("/"))
    if isinstance(clr.store, h5py.Group):
        if not clr.store:
            raise InputError("the Cooler's file has been closed. Make a new Cooler.", address)
        return address, CoolerMatrix(clr.store[clr.root])
    # A Cooler remembers its bin size and chromosomes from when it was made.
    with open_cooler(address) as matrix:
        now = type(clr)(matrix.group)
        same = (now.binsize, now.shape) == (clr.binsize, clr.shape)
    if not (same and now.chromsizes.equals(clr.chromsizes)):
        raise InputError("has been replaced since the Cooler was made. Make a new one.", address)
    return address, None


class Pending(NamedTuple):
    """A column on its way to the matrix at `group`. `admit` raises if it must not go there."""

    group: str
    record: Record
    offsets: Indices  # Of the chromosomes that it was balanced over.
    origin: Origin
    admit: Callable[[Matrix], None]


def store_columns(path: Path, columns: Sequence[Pending]) -> dict[safe.Stamp, safe.Stamp]:
    """Add or replace the columns, or raise and leave the file whole."""
    return safe.store(path, [_to_column(path, pending) for pending in columns])


def _to_column(path: Path, pending: Pending) -> safe.WeightColumn:
    group, record, offsets, origin, _ = pending

    def verify(file: h5py.File) -> None:
        with naming(Address(path, group)):
            if (
                (matrix := file.get(group)) is None
                or count_bins(matrix) != len(record.weights)
                or not np.array_equal(read_genome(matrix).offsets, offsets)
                or not PixelTable(matrix).matches(origin.checksums)
            ):
                raise StorageError(CHANGED)

    def admit(matrix: h5py.Group) -> None:
        with naming(Address(path, group)):
            pending.admit(CoolerMatrix(matrix))

    parts = record.name, record.weights, record.attributes, record.extras
    return safe.WeightColumn(group, *parts, origin.stamp, verify, admit)


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return text(value)
    return value.item() if isinstance(value, np.generic) else value
