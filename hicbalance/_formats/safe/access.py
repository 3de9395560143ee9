"""Open, lock and write to a user's file, or say plainly why that fails."""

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

# Any disk writes a sector of this size either whole or not at all.
SECTOR_BYTES = 512
# Advice to free some space names at least this much, which would otherwise be rounded to zero.
_MIN_ADVISED_MEGABYTES = 0.1
# `kept_open` puts its handles here, where `reading` finds them.
_KEPT_OPEN = ContextVar[Mapping[Path, h5py.File]]("kept_open", default=MappingProxyType({}))


class Stamp(NamedTuple):
    """What the file system knows about a file's contents. Any write changes it."""

    inode: int
    size: int
    modified_ns: int
    # A change of the owner, the permissions or the links moves this time too.
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def has_same_contents(self, other: "Stamp") -> bool:
        """Compare two stamps, ignoring changes that leave the contents alone."""
        return (
            self.inode == other.inode
            and self.size == other.size
            and self.modified_ns == other.modified_ns
        )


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
            raise _unwritable_error(path, error) from error
        yield descriptor


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    """Open an HDF5 file read-only. An interrupted store leaves nothing to repair first."""
    kept = _KEPT_OPEN.get().get(path)
    if kept is not None:
        yield kept
        return
    # HDF5 notes a file's size before it locks the file. Without a lock of our own, another job
    # could store weights between the two steps, and the file would then look truncated.
    with shared(path):
        try:
            file = h5py.File(path, "r")
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(_explain_open_failure(path, error), path) from error
        with file:
            yield file


@contextmanager
def kept_open(paths: Iterable[Path]) -> Iterator[None]:
    """Have `reading` reuse one handle for each file. Nothing can be stored in them meanwhile."""
    with ExitStack() as stack:
        files = {path: stack.enter_context(reading(path)) for path in paths}
        for file in files.values():
            limit_cache(file)
        token = _KEPT_OPEN.set(files)
        stack.callback(_KEPT_OPEN.reset, token)
        yield


def require_writable(path: Path) -> None:
    """Raise StorageError unless the file can be opened for writing, and locked."""
    try:
        # The file must really be opened, because its permission bits do not show access control
        # lists, read-only mounts or immutable files.
        descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    except FileNotFoundError as error:
        raise InputError("no such file.", path) from error
    except OSError as error:
        raise _unwritable_error(path, error) from error
    try:
        require_locks(path, descriptor)
    finally:
        os.close(descriptor)


def require_unchanged(path: Path, locked_at: Stamp) -> None:
    """Raise StorageError if a file has been written to since we locked it."""
    if not stamp(path).has_same_contents(locked_at):
        raise StorageError(
            "nothing was stored: another program is writing to it without a lock. "
            "Let only one job at a time use the file.",
            path,
        )


def can_tear(offset: int, data: bytes | memoryview) -> bool:
    """Tell whether a kill or a power cut could leave only a part of this write on the disk."""
    return offset % SECTOR_BYTES + len(data) > SECTOR_BYTES


def write_at(descriptor: int, offset: int, data: bytes | memoryview) -> None:
    """Write all the data, even if the system takes only a part at a time."""
    view = memoryview(data)
    done = 0
    while done < len(view):
        done += os.pwrite(descriptor, view[done:], offset + done)


def write_synced(descriptor: int, writes: Iterable[tuple[int, bytes | memoryview]]) -> None:
    """Make the writes of one stage, and wait until they are on the disk."""
    for offset, data in writes:
        write_at(descriptor, offset, data)
    # Network file systems report a full quota only here.
    os.fsync(descriptor)


def full_disk_advice(size: int) -> str:
    """Say what to do when so many bytes could not be appended."""
    megabytes = max(size / 1e6, _MIN_ADVISED_MEGABYTES)
    return f"Make room for {megabytes:,.1f} MB, or write to another disk with {flag('output')}."


def _unwritable_error(path: Path, error: OSError) -> StorageError:
    way_out = f"Use {flag('output')} to balance a copy."
    return StorageError(f"cannot be written ({cause(error)}). {way_out}", path)


def _explain_open_failure(path: Path, error: Exception) -> str:
    """Turn the error that HDF5 gave on opening a file into its cause and the way out."""
    text = str(error)
    size = stamp(path).size
    if size == 0:
        return "is empty (0 bytes), not an HDF5 file."
    if "file signature not found" in text:
        return describe_other(path)
    truncation = re.search(r"truncated file.*stored_eo[fa] = (\d+)", text)
    if truncation:
        full_size = int(truncation[1])
        return f"is truncated ({size:,} of {full_size:,} bytes). Copy or download it again."
    if "already open for write" in text:
        return "is marked as open for writing. If its writer has died, run `h5clear -s` on it."
    return f"cannot be read as HDF5; it may be truncated or damaged ({cause(error)})."
