"""Finding and opening matrices, in whichever format a file has."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import h5py

from hicbalance._contacts.pixels import PixelSource
from hicbalance._errors import InputError, StorageError
from hicbalance._formats.address import Address, Entry
from hicbalance._formats.base import Format, Matrix
from hicbalance._formats.cooler.matrix import COOLER
from hicbalance._formats.juicer.matrix import JUICER
from hicbalance._formats.safe import staged

# The last takes any file, and says what is wrong with one that is no map.
FORMATS = (JUICER, COOLER)


def format_of(path: Path) -> Format:
    return next(kind for kind in FORMATS if kind.claims(path))


def is_hic(path: Path) -> bool:
    return format_of(path) is JUICER


def find_matrices(address: Address, resolutions: Sequence[int] | None = None) -> list[Entry]:
    return format_of(address.path).find(address, resolutions)


def find_one(address: Address, resolutions: Sequence[int] | None = None) -> Address:
    """Return the address of the only whole matrix there."""
    entries = [entry for entry in find_matrices(address, resolutions) if not entry.flaw]
    if len(entries) > 1:
        raise InputError(
            f"names {len(entries):,} matrices where one is needed. "
            f"Choose one, as in {Address(address.path, entries[0].group)}",
            address,
        )
    return Address(address.path, entries[0].group)


def open_matrix(address: Address) -> AbstractContextManager[Matrix]:
    return format_of(address.path).open(address)


@contextmanager
def open_pixels(address: Address, cis_only: bool = False) -> Iterator[PixelSource]:
    with open_matrix(address) as matrix:
        yield matrix.pixels(cis_only)


@contextmanager
def staged_text(target: Path, inputs: Sequence[Path]) -> Iterator[Path]:
    """Stage a page or table, which may replace an earlier one but never a map."""
    with staged(target, force=True, inputs=inputs) as temporary:
        # `-o *.mcool` makes the first map the output, and it is then no input.
        if target.exists() and h5py.is_hdf5(target):
            raise StorageError("is an HDF5 file. Choose another output.", target)
        if is_hic(target):
            raise StorageError("is a .hic file. Choose another output.", target)
        yield temporary
