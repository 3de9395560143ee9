"""Finding and opening matrices, in whichever format a file has."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import h5py

from hicbalance._contacts.pixels import PixelSource
from hicbalance._errors import InputError, StorageError
from hicbalance._formats.address import Address, Entry
from hicbalance._formats.base import Matrix
from hicbalance._formats.cooler.container import find_coolers
from hicbalance._formats.cooler.matrix import open_cooler
from hicbalance._formats.juicer.header import MAGIC
from hicbalance._formats.juicer.matrix import find_levels, open_level
from hicbalance._formats.safe import staged


def is_hic(path: Path) -> bool:
    """Go by the contents, since release 0.1.0 could write a cooler under the name .hic."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


def is_map(path: Path) -> bool:
    return is_hic(path) or (path.is_file() and h5py.is_hdf5(path))


def find_matrices(address: Address, resolutions: Sequence[int] | None = None) -> list[Entry]:
    """List the matrices at or below an address, at these resolutions if any. One is whole."""
    # Any other file is taken for a cooler, whose reader says what is wrong with one that is no map.
    return (find_levels if is_hic(address.path) else find_coolers)(address, resolutions)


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
    """Errors raised while the matrix is open are given its name."""
    return open_level(address) if is_hic(address.path) else open_cooler(address)


@contextmanager
def open_pixels(address: Address, cis_only: bool = False) -> Iterator[PixelSource]:
    with open_matrix(address) as matrix:
        yield matrix.pixels(cis_only)


@contextmanager
def staged_text(target: Path, inputs: Sequence[Path]) -> Iterator[Path]:
    """Stage a page or a summary, which may replace an earlier one but nothing else."""
    with staged(target, force=True, inputs=inputs) as temporary:
        # `--report *.pairs` makes the first list the output, and it is then no input.
        if target.exists():
            with target.open("rb") as file:
                marked = file.read(64).lstrip()[:1] in b"<{"
            if is_map(target):
                kind = "a .hic" if is_hic(target) else "an HDF5"
                raise StorageError(f"is {kind} file. Choose another output.", target)
            if not (marked or target.suffix.lower() in (".html", ".htm", ".json")):
                raise StorageError("is no page or summary. Choose another output.", target)
        yield temporary
