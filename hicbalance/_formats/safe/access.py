"""Open a user's file, or say why it cannot be opened."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py

from hicbalance._errors import InputError, StorageError


class Stamp(NamedTuple):
    """What the file system knows of a file's contents. Any write moves it."""

    inode: int
    size: int
    modified: int
    changed: int


def stamp(path: Path) -> Stamp:
    """Return the file's stamp. Take it while the file is open for reading."""
    status = path.stat()
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    """Open an HDF5 file read-only."""
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error}).") from error
    with file:
        yield file


def require_writable(path: Path) -> None:
    """Raise StorageError unless weights could be stored in the file."""
    if not os.access(path, os.W_OK):
        raise StorageError(f"{path}: cannot be written. Use -o to balance a copy.")
