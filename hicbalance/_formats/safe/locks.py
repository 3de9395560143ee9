"""Take the whole-file `flock` that HDF5 takes: shared to read, exclusive to write."""

import errno
import fcntl
import logging
import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hicbalance._errors import OptionError, StorageError, cause, flag

# This is long enough for another job on the same file to read the deepest maps.
DEFAULT_TIMEOUT_SECONDS = 300.0
# A handle that the calling program holds is unlikely to close while the program waits for us.
OWN_PROCESS_TIMEOUT_SECONDS = 1.0
# The user is told about a wait that lasts longer than this.
_SILENT_WAIT_SECONDS = 2
# The pause between two tries grows with the wait. So a short wait ends promptly, and a long one
# takes little processor time.
_MIN_PAUSE_SECONDS = 0.002
_MAX_PAUSE_SECONDS = 0.1
_PAUSE_SHARE_OF_WAIT = 0.1

# HDF5 takes these values of HDF5_USE_FILE_LOCKING for no locks, and for locks without exception.
_LOCKING_OFF = ("FALSE", "0")
_LOCKING_ON = ("TRUE", "1")

_log = logging.getLogger("hicbalance")
# For each descriptor that `locked` has open, this has the thread that opened it.
_opening_threads: dict[int, int] = {}


@contextmanager
def locked(path: Path, *, write: bool) -> Iterator[int]:
    """Yield a locked descriptor of the file. A failure to open it is a plain OSError."""
    access = os.O_RDWR if write else os.O_RDONLY
    while True:
        # Without O_NONBLOCK, opening a named pipe would hang.
        descriptor = os.open(path, access | os.O_NONBLOCK)
        try:
            _opening_threads[descriptor] = threading.get_ident()
            _wait_for_lock(path, descriptor, write=write)
            # The file may have been replaced by a rename while we waited.
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                yield descriptor
                return
        finally:
            # Closing is not enough: a process forked meanwhile would keep the lock alive.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            _opening_threads.pop(descriptor, None)
            os.close(descriptor)


def require_locks(path: Path, descriptor: int) -> None:
    """Raise StorageError if storing would fail for lack of locks. This does not wait for one."""
    _try_lock(path, descriptor, fcntl.LOCK_SH, write=True)


def _wait_for_lock(path: Path, descriptor: int, *, write: bool) -> None:
    kind = fcntl.LOCK_EX if write else fcntl.LOCK_SH
    timeout = _timeout_seconds()
    start = time.monotonic()
    announced = False
    # The caller is blamed only once it has held the file for a while, because a single look can
    # catch another thread just as it opens or closes the file.
    caller_holds_since = 0.0
    while not _try_lock(path, descriptor, kind, write=write):
        waited = time.monotonic() - start
        if not _held_by_caller(descriptor):
            caller_holds_since = waited
        elif waited - caller_holds_since >= OWN_PROCESS_TIMEOUT_SECONDS or waited >= timeout:
            raise _own_handle_error(path, write=write)
        if waited >= timeout:
            raise _timeout_error(path, timeout, write=write)
        if waited >= _SILENT_WAIT_SECONDS and not announced:
            _log.warning("%s: locked by another program; waiting up to %g s.", path, timeout)
            announced = True
        pause = _MIN_PAUSE_SECONDS + _PAUSE_SHARE_OF_WAIT * waited
        time.sleep(min(pause, _MAX_PAUSE_SECONDS))


def _own_handle_error(path: Path, *, write: bool) -> StorageError:
    # Any handle keeps a writer out, but only one that writes keeps a reader out.
    state = "open" if write else "open for writing"
    return StorageError(
        f"this process has the file {state}, which locks it. "
        "Close its h5py or hictkpy handles first.",
        path,
    )


def _timeout_error(path: Path, timeout: float, *, write: bool) -> StorageError:
    way_out = "Close it there, or raise HICBALANCE_LOCK_TIMEOUT"
    if write:
        way_out += f", or use {flag('output')} to balance a copy"
    return StorageError(
        "still locked by another program (a viewer, a notebook or a job) "
        f"after {timeout:g} s. {way_out}.",
        path,
    )


def _try_lock(path: Path, descriptor: int, kind: int, *, write: bool) -> bool:
    """Try once to take a lock, and return whether the work may go on."""
    setting = os.environ.get("HDF5_USE_FILE_LOCKING")
    if setting in _LOCKING_OFF:
        # Even without locks we do not write while the caller has the file open, because HDF5
        # would go on serving that handle from a cache that is out of date.
        return kind == fcntl.LOCK_SH or not _held_by_caller(descriptor)
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        is_unsupported = error.errno == errno.ENOSYS
        if is_unsupported and _may_go_without_lock(setting, write=write):
            return True
        raise StorageError(
            f"its file system gives no locks ({cause(error)}). Set "
            "HDF5_USE_FILE_LOCKING=FALSE, and let only one job at a time use the file.",
            path,
        ) from error
    return True


def _may_go_without_lock(setting: str | None, *, write: bool) -> bool:
    """Tell whether to go on where the file system does not implement locks.

    By default HDF5 does, and so do we for reading. But two writers without a lock would wreck a
    file, so writing needs the user's consent.
    """
    if setting == "BEST_EFFORT":
        return True
    return not write and setting not in _LOCKING_ON


def _held_by_caller(descriptor: int) -> bool:
    """Tell whether this process has the file open, other than for our work on another thread."""
    others = _other_descriptors(descriptor)
    if not others:
        return False
    our_threads = {_opening_threads.get(other) for other in others} - {None}
    return not our_threads or threading.get_ident() in our_threads


def _other_descriptors(descriptor: int) -> list[int]:
    """List the other descriptors that this process has of the same file."""
    status = os.fstat(descriptor)
    others = []
    # A system may lack this folder, and a descriptor may be closed while we look at it.
    with suppress(OSError):
        for entry in Path("/dev/fd").iterdir():
            other = int(entry.name)
            with suppress(OSError):
                if other != descriptor and os.path.samestat(status, os.fstat(other)):
                    others.append(other)
    return others


def _timeout_seconds() -> float:
    text = os.environ.get("HICBALANCE_LOCK_TIMEOUT")
    if not text:
        return DEFAULT_TIMEOUT_SECONDS
    with suppress(ValueError):
        seconds = float(text)
        if 0 <= seconds < math.inf:
            return seconds
    raise OptionError(f"HICBALANCE_LOCK_TIMEOUT is {text!r}. Set it to a number of seconds.")
