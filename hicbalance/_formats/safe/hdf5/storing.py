"""Store weight columns so that the file is a sound cooler after every single write.

h5py makes its changes on an overlay in memory. They then reach the file in synced stages:

1. Append the new bytes, and after them a stand-in for each matrix (see `standins`).
2. Move the end of the file, in the superblock, past both.
3. Divert each matrix to its stand-in, with one small write.
4. Patch the old blocks, which no reader can reach now.
5. Lead each matrix back to its own groups, with one small write.
6. Write the final superblock, and cut off the stand-ins.

So there is no journal and no recovery, and the finished file holds only what HDF5 wrote.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from hicbalance._errors import StorageError, UnsafeError, cause, flag
from hicbalance._formats.safe.access import Stamp, exclusive, reading, stamp
from hicbalance._formats.safe.hdf5 import disk
from hicbalance._formats.safe.hdf5.columns import Column
from hicbalance._formats.safe.hdf5.planning import Plan, plan_store
from hicbalance._formats.safe.signals import deferred_signals


def store(path: Path, columns: Sequence[Column]) -> None:
    """Add or replace the columns. Raises StorageError, or whatever a `verify` raises."""
    columns = [_prepared(path, column) for column in columns]
    while columns:
        with exclusive(path) as descriptor:
            now = stamp(path)
            if _verified_under_our_lock(path, columns, now):
                _change(path, descriptor, columns, now)
                return
        # Verify under a shared lock instead. The next round notices any write in between.
        with reading(path) as file:
            now = stamp(path)
            _verify(file, columns, now)
        columns = [replace(column, stamp=now) for column in columns]


def _prepared(path: Path, column: Column) -> Column:
    if column.name in ("", ".", "chrom", "start", "end") or {"/", "\0"} & set(column.name):
        raise StorageError(f"{column.name!r} cannot name weights. Choose another name.", path)
    return replace(
        column,
        weights=np.ascontiguousarray(column.weights, np.float64),
        extras={key: np.ascontiguousarray(values) for key, values in column.extras.items()},
    )


def _verified_under_our_lock(path: Path, columns: Sequence[Column], now: Stamp) -> bool:
    if all(column.stamp == now for column in columns):
        return True
    try:
        file = h5py.File(path, "r", locking=False)
    except BlockingIOError:
        # HDF5_USE_FILE_LOCKING=TRUE overrides `locking`, and HDF5 has met our own lock.
        return False
    except OSError as error:
        raise StorageError(
            f"changed since it was read, and cannot be opened ({cause(error)}).", path
        ) from error
    with file:
        _verify(file, columns, now)
    return True


def _verify(file: h5py.File, columns: Sequence[Column], now: Stamp) -> None:
    for column in columns:
        if column.stamp != now:
            column.verify(file)


def _change(path: Path, descriptor: int, columns: Sequence[Column], now: Stamp) -> None:
    # An exception from a signal handler must not pass through HDF5's calls to the overlay.
    with deferred_signals():
        try:
            plan = plan_store(partial(os.pread, descriptor), columns)
        except UnsafeError as error:
            raise StorageError(f"nothing was stored: {error}.", path) from error
        except Exception as error:
            raise StorageError(f"nothing was stored ({cause(error)}).", path) from error
    if stamp(path)[:3] != now[:3]:
        raise StorageError(
            "nothing was stored: another program is writing to it without a lock. "
            "Let only one job at a time use the file.",
            path,
        )
    # As one step, or a signal between the two would leave appended bytes that nothing uses.
    with deferred_signals():
        _write(path, descriptor, plan)


def _write(path: Path, descriptor: int, plan: Plan) -> None:
    try:
        disk.append(descriptor, plan)
    except OSError as error:
        needed = sum(len(write.data) for write in plan.appended) / 1e6
        raise StorageError(
            f"no weights were stored ({cause(error)}); the file is as it was. "
            f"Make room for {max(needed, 0.1):,.1f} MB, or write to another disk with "
            f"{flag('output')}.",
            path,
        ) from error
    try:
        disk.commit(descriptor, plan)
    except OSError as error:
        raise StorageError(
            f"storing stopped partway ({cause(error)}). The file is sound, and each "
            "matrix has its old weights or its new ones. Run again.",
            path,
        ) from error
