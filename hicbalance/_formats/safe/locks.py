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

# Long enough for a sibling job to read the deepest maps.
DEFAULT_TIMEOUT = 300.0
# A handle that the calling program holds is unlikely to close while the program waits for us.
OWN_PROCESS_TIMEOUT = 1.0

_log = logging.getLogger("hicbalance")
# The thread behind each descriptor that `locked` has open.
_threads: dict[int, int] = {}


@contextmanager
def locked(path: Path, *, write: bool) -> Iterator[int]:
    """Yield a descriptor of the file, locked. A failure to open it is a plain OSError."""
    while True:
        # O_NONBLOCK, or opening a named pipe would hang.
        descriptor = os.open(path, (os.O_RDWR if write else os.O_RDONLY) | os.O_NONBLOCK)
        try:
            _threads[descriptor] = threading.get_ident()
            _wait(path, descriptor, write=write)
            # The file may have been replaced by a rename while we waited.
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                yield descriptor
                return
        finally:
            # Closing is not enough: a process forked meanwhile would keep the lock alive.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            _threads.pop(descriptor, None)
            os.close(descriptor)


def require_locks(path: Path, descriptor: int) -> None:
    """Raise StorageError if a store would stop for lack of locks. Does not wait."""
    _try(path, descriptor, fcntl.LOCK_SH, write=True)


def _wait(path: Path, descriptor: int, *, write: bool) -> None:
    timeout, start, announced = _timeout(), time.monotonic(), False
    own_since = 0.0
    while not _try(path, descriptor, fcntl.LOCK_EX if write else fcntl.LOCK_SH, write=write):
        waited = time.monotonic() - start
        # It must stay true for a while: one look can catch another thread opening or closing.
        if not _held_by_caller(descriptor):
            own_since = waited
        elif waited - own_since >= OWN_PROCESS_TIMEOUT or waited >= timeout:
            raise StorageError(
                f"this process has the file open{'' if write else ' for writing'}, "
                "which locks it. Close its h5py or hictkpy handles first.",
                path,
            )
        if waited >= timeout:
            raise StorageError(
                f"still locked by another program (a viewer, a notebook or a job) after "
                f"{timeout:g} s. Close it there, or raise HICBALANCE_LOCK_TIMEOUT"
                + (f", or use {flag('output')} to balance a copy." if write else "."),
                path,
            )
        if waited >= 2 and not announced:
            _log.warning("%s: locked by another program; waiting up to %g s.", path, timeout)
            announced = True
        time.sleep(min(0.1, 0.002 + waited / 10))


def _try(path: Path, descriptor: int, kind: int, *, write: bool) -> bool:
    setting = os.environ.get("HDF5_USE_FILE_LOCKING")
    if setting in ("FALSE", "0"):
        # HDF5 would go on serving the caller's open handle from a cache that is out of date.
        return kind == fcntl.LOCK_SH or not _held_by_caller(descriptor)
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        # By default HDF5 goes on after ENOSYS. So do we to read, but two unlocked writers
        # would wreck a file, so writing needs the user's word.
        excused = setting == "BEST_EFFORT" or not (write or setting in ("TRUE", "1"))
        if not (excused and error.errno == errno.ENOSYS):
            raise StorageError(
                f"its file system gives no locks ({cause(error)}). Set "
                "HDF5_USE_FILE_LOCKING=FALSE, and let only one job at a time use the file.",
                path,
            ) from error
    return True


def _held_by_caller(descriptor: int) -> bool:
    """Is the file open elsewhere in this process, other than for our work on another thread?"""
    status, others = os.fstat(descriptor), []
    with suppress(OSError):
        for entry in Path("/dev/fd").iterdir():
            other = int(entry.name)
            with suppress(OSError):
                if other != descriptor and os.path.samestat(status, os.fstat(other)):
                    others.append(other)
    threads = {_threads.get(other) for other in others} - {None}
    return bool(others) and (not threads or threading.get_ident() in threads)


def _timeout() -> float:
    text = os.environ.get("HICBALANCE_LOCK_TIMEOUT")
    if not text:
        return DEFAULT_TIMEOUT
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise OptionError(f"HICBALANCE_LOCK_TIMEOUT is {text!r}. Set it to a number of seconds.")
