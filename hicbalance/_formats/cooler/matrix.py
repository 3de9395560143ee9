"""Read the columns of weights of a matrix in a cooler file, and store new ones."""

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
    NUMBER_KINDS,
    PixelTable,
    batches,
    column,
    count_bins,
    decode_text,
    footprint,
    read_genome,
)
from hicbalance._formats.record import COORDINATES, EXTRAS, Record, is_ours
from hicbalance._formats.safe.hdf5.weight_column import EXTRAS_GROUP

# These datasets make up the bin table. The cells of an .scool file share them by hard links.
_GENOME_DATASETS = (b"chroms/name", b"bins/chrom", b"bins/start", b"bins/end")


class CoolerMatrix:
    """One matrix of an open cooler file. It implements `Matrix`."""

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
        group_id = self.group.id
        filename = h5py.h5f.get_name(group_id)
        places = tuple(h5py.h5g.get_objinfo(group_id, path).objno for path in _GENOME_DATASETS)
        return filename, places, binsize_of(self.group)

    def genome(self) -> Genome:
        return read_genome(self.group)

    def pixels(self, cis_only: bool = False) -> PixelTable:
        return PixelTable(self.group)

    def columns(self) -> list[str]:
        return sorted(set(self.group["bins"]) - set(COORDINATES))

    def record(self, name: str) -> Record | None:
        if name not in self.columns():
            return None
        # A link that leads nowhere has no attributes. Reading the weights then says what is wrong.
        dataset = self.group["bins"].get(name)
        stored = {} if dataset is None else dataset.attrs
        attributes = {key: _as_python_value(value) for key, value in stored.items()}
        extras = self._read_extras(name) if is_ours(attributes) else {}
        weights = self._read_per_bin(f"bins/{name}", np.float64)
        return Record.parse(name, weights, attributes, extras)

    def siblings(self) -> list[tuple[Entry, "CoolerMatrix"]]:
        """List all the matrices of the same file, without opening the file again."""
        file = self.group.file
        return [(entry, CoolerMatrix(file[entry.group])) for entry in coolers_in(file)]

    def _read_extras(self, name: str) -> dict[str, Any]:
        """Read the arrays beside one of our columns. A tool that copies the column drops them."""
        path = f"{EXTRAS_GROUP}/{name}"
        present = set(self.group.get(path, ()))
        extras = {}
        for key, dtype in EXTRAS.items():
            if key in present:
                extras[key] = self._read_per_bin(f"{path}/{key}", dtype)
        return extras

    def _read_per_bin(self, path: str, dtype: type) -> Any:
        data = column(self.group, path, NUMBER_KINDS, MAX_BINS)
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
    """Recognise a `cooler.Cooler` by its attributes, because that package is slow to import."""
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
        fresh = type(clr)(matrix.group)
        has_same_bins = fresh.binsize == clr.binsize and fresh.shape == clr.shape
    if not has_same_bins or not fresh.chromsizes.equals(clr.chromsizes):
        raise InputError("has been replaced since the Cooler was made. Make a new one.", address)
    return address, None


class Pending(NamedTuple):
    """A column that waits to be stored in the matrix at `group`."""

    group: str
    record: Record
    # The chromosomes began at these bins when the matrix was balanced.
    offsets: Indices
    origin: Origin
    # This is called with the matrix while the file is locked. It raises to refuse the column.
    admit: Callable[[Matrix], None]


def store_columns(path: Path, columns: Sequence[Pending]) -> dict[safe.Stamp, safe.Stamp]:
    """Add or replace the columns, or raise and leave the file whole."""
    return safe.store(path, [_as_weight_column(path, pending) for pending in columns])


def _as_weight_column(path: Path, pending: Pending) -> safe.WeightColumn:
    address = Address(path, pending.group)

    def verify(file: h5py.File) -> None:
        with naming(address):
            if not _is_unchanged(file.get(pending.group), pending):
                raise StorageError(CHANGED)

    def admit(matrix: h5py.Group) -> None:
        with naming(address):
            pending.admit(CoolerMatrix(matrix))

    return safe.WeightColumn(
        group=pending.group,
        name=pending.record.name,
        weights=pending.record.weights,
        attrs=pending.record.attributes,
        extras=pending.record.extras,
        stamp=pending.origin.stamp,
        verify=verify,
        admit=admit,
    )


def _is_unchanged(matrix: h5py.Group | None, pending: Pending) -> bool:
    """Tell whether a matrix still has the bins and the pixels that were balanced."""
    if matrix is None or count_bins(matrix) != len(pending.record.weights):
        return False
    if not np.array_equal(read_genome(matrix).offsets, pending.offsets):
        return False
    return PixelTable(matrix).matches(pending.origin.checksums)


def _as_python_value(value: Any) -> Any:
    """Turn an attribute that h5py gives as bytes or as a NumPy scalar into Python's own type."""
    if isinstance(value, bytes):
        return decode_text(value)
    if isinstance(value, np.generic):
        return value.item()
    return value
