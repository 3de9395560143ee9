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
from hicbalance._formats.juicer.matrix import find_resolutions, open_resolution
from hicbalance._formats.safe import staged


def is_hic(path: Path) -> bool:
    """Tell a .hic file by its contents, since release 0.1.0 could give a cooler that suffix."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


def is_map(path: Path) -> bool:
    return is_hic(path) or (path.is_file() and h5py.is_hdf5(path))


def find_matrices(address: Address, resolutions: Sequence[int] | None = None) -> list[Entry]:
    """List the matrices at or below an address, and raise unless at least one is complete.

    If `resolutions` are given, only those are listed.
    """
    if is_hic(address.path):
        return find_resolutions(address, resolutions)
    # The reader of coolers also says what is wrong with a file that is not a map at all.
    return find_coolers(address, resolutions)


def find_one(address: Address, resolutions: Sequence[int] | None = None) -> Address:
    """Return the address of the only complete matrix there."""
    entries = [entry for entry in find_matrices(address, resolutions) if not entry.flaw]
    first = Address(address.path, entries[0].group)
    if len(entries) > 1:
        raise InputError(
            f"names {len(entries):,} matrices where one is needed. Choose one, as in {first}",
            address,
        )
    return first


def open_matrix(address: Address) -> AbstractContextManager[Matrix]:
    """Open a matrix. Any error that is raised while it is open is given its name."""
    return open_resolution(address) if is_hic(address.path) else open_cooler(address)


@contextmanager
def open_pixels(address: Address, cis_only: bool = False) -> Iterator[PixelSource]:
    with open_matrix(address) as matrix:
        yield matrix.pixels(cis_only)


@contextmanager
def staged_text(target: Path, inputs: Sequence[Path]) -> Iterator[Path]:
    """Stage a report page or a JSON summary. It may replace an earlier one, but no other file."""
    with staged(target, force=True, inputs=inputs) as temporary:
        # `--report *.pairs` makes the first pairs file the output, so it is not among the inputs.
        if target.exists():
            _require_page_or_summary(target)
        yield temporary


def _require_page_or_summary(path: Path) -> None:
    with path.open("rb") as file:
        first_character = file.read(64).lstrip()[:1]
    if is_map(path):
        kind = "a .hic" if is_hic(path) else "an HDF5"
        raise StorageError(f"is {kind} file. Choose another output.", path)
    has_fitting_start = first_character in (b"", b"<", b"{")
    has_fitting_suffix = path.suffix.lower() in (".html", ".htm", ".json")
    if not (has_fitting_start or has_fitting_suffix):
        raise StorageError("is no page or summary. Choose another output.", path)
