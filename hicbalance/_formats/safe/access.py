"""Open a user's file or say why that fails, and write to it."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Self

import h5py

from hicbalance._errors import HicBalanceError, InputError, StorageError, cause, flag
from hicbalance._formats.safe.foreign import describe_other
from hicbalance._formats.safe.hdf5.direct import limit_cache
from hicbalance._formats.safe.locks import locked, require_locks

SECTOR = 512  # The bytes that any disk writes whole or not at all.
_KEPT_OPEN = ContextVar[Mapping[Path, h5py.File]]("kept_open", default=MappingProxyType({}))


class Stamp(NamedTuple):
    """What the file system knows of a file's contents. A write moves it."""

    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def stamp(path: Path) -> Stamp:
    """Return the file's stamp. Take it while the file is open for reading."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{cause(error)}.", path) from error
    return Stamp.of(status)


@contextmanager
def shared(path: Path) -> Iterator[None]:
    """Keep writers out of a file, after waiting for any that is at work."""
    with ExitStack() as stack:
        try:
            mode = path.stat().st_mode
            if not stat.S_ISREG(mode):
                kind = "a directory" if stat.S_ISDIR(mode) else "a pipe or a device"
                raise InputError(f"is {kind}, not a file.", path)
            stack.enter_context(locked(path, write=False))
        except HicBalanceError:
            raise
        except FileNotFoundError as error:
            raise InputError("no such file.", path) from error
        except OSError as error:
            raise InputError(f"cannot be read ({cause(error)}).", path) from error
        yield


@contextmanager
def exclusive(path: Path) -> Iterator[int]:
    """Yield a descriptor to write to, once no one else has the file open."""
    with ExitStack() as stack:
        try:
            descriptor = stack.enter_context(locked(path, write=True))
        except HicBalanceError:
            raise
        except OSError as error:
            raise _unwritable(path, error) from error
        yield descriptor


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    """Open an HDF5 file read-only. An interrupted store leaves nothing to repair first."""
    kept = _KEPT_OPEN.get().get(path)
    if kept is not None:
        yield kept
        return
    # HDF5 notes a file's size before it locks it, so without a lock of our own
    # a sibling's store could slip in between and make the file look truncated.
    with shared(path):
        try:
            file = h5py.File(path, "r")
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{_diagnosis(path, error)}", path) from error
        with file:
            yield file


@contextmanager
def kept_open(paths: Iterable[Path]) -> Iterator[None]:
    """Have `reading` reuse one handle for each file. Nothing can be stored in them meanwhile."""
    with ExitStack() as stack:
        files = {path: stack.enter_context(reading(path)) for path in paths}
        for file in files.values():
            limit_cache(file)
        stack.callback(_KEPT_OPEN.reset, _KEPT_OPEN.set(files))
        yield


def require_writable(path: Path) -> None:
    """Raise StorageError unless the file can be opened for writing, and locked."""
    try:
        # Only opening tells: permission bits miss ACLs, read-only mounts and immutable files.
        descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    except FileNotFoundError as error:
        raise InputError("no such file.", path) from error
    except OSError as error:
        raise _unwritable(path, error) from error
    try:
        require_locks(path, descriptor)
    finally:
        os.close(descriptor)


def require_unchanged(path: Path, locked_at: Stamp) -> None:
    if stamp(path)[:3] != locked_at[:3]:
        raise StorageError(
            "nothing was stored: another program is writing to it without a lock. "
            "Let only one job at a time use the file.",
            path,
        )


def can_tear(offset: int, data: bytes | memoryview) -> bool:
    """Could a kill or a power cut leave only a part of this write?"""
    return offset % SECTOR + len(data) > SECTOR


def write_at(descriptor: int, offset: int, data: bytes | memoryview) -> None:
    view, done = memoryview(data), 0
    while done < len(view):
        done += os.pwrite(descriptor, view[done:], offset + done)


def write_synced(descriptor: int, writes: Iterable[tuple[int, bytes | memoryview]]) -> None:
    """Make one stage of a store: it is on the disk before the next begins."""
    for offset, data in writes:
        write_at(descriptor, offset, data)
    # Network file systems report a full quota only here.
    os.fsync(descriptor)


def make_room(size: int) -> str:
    """Say what to do when so many bytes could not be appended."""
    megabytes = max(size / 1e6, 0.1)
    return f"Make room for {megabytes:,.1f} MB, or write to another disk with {flag('output')}."


def _unwritable(path: Path, error: OSError) -> StorageError:
    way_out = f"Use {flag('output')} to balance a copy."
    return StorageError(f"cannot be written ({cause(error)}). {way_out}", path)


def _diagnosis(path: Path, error: Exception) -> str:
    text, size = str(error), stamp(path).size
    if size == 0:
        return "is empty (0 bytes), not an HDF5 file."
    if "file signature not found" in text:
        return describe_other(path)
    if sizes := re.search(r"truncated file.*stored_eo[fa] = (\d+)", text):
        return f"is truncated ({size:,} of {int(sizes[1]):,} bytes). Copy or download it again."
    if "already open for write" in text:
        return "is marked as open for writing. If its writer has died, run `h5clear -s` on it."
    return f"cannot be read as HDF5; it may be truncated or damaged ({cause(error)})."
