"""Store weight columns so that the file is a sound cooler after every single write.

h5py makes its changes on an overlay in memory. They then reach the file in synced stages:

1. Append the new bytes, and after them a stand-in for each matrix (see `standins`).
2. Move the end of the file, in the superblock, past both.
3. Divert each matrix to its stand-in, with one small write.
4. Patch the old blocks, which no reader can reach now.
5. Admit new strings to each heap that other objects share, with one small write.
6. Lead each matrix back to its own groups, with one small write.
7. Write the final superblock, and cut off the stand-ins.

So there is no journal and no recovery, and the finished file holds only what HDF5 wrote.
If one of the small writes cannot be kept within a sector, the stages go to a copy of the file.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import h5py
import numpy as np

from hicbalance._errors import HicBalanceError, StorageError, UnsafeError, cause
from hicbalance._formats.safe.access import (
    Stamp,
    can_tear,
    exclusive,
    make_room,
    reading,
    require_unchanged,
    stamp,
    write_synced,
)
from hicbalance._formats.safe.hdf5.overlay import Overlay, Reader, Write
from hicbalance._formats.safe.hdf5.standins import Matrices, StandIns
from hicbalance._formats.safe.hdf5.structures import Superblock, used_heaps
from hicbalance._formats.safe.hdf5.weight_column import (
    WeightColumn,
    address,
    arrays_of,
    matrix_group,
    write_column,
)
from hicbalance._formats.safe.staging import change_through_copy
from hicbalance._signals import deferred_signals


@dataclass(frozen=True)
class Schedule:
    """A store as writes. The file is sound after any part of a stage, given the stages before."""

    appended: Sequence[Write]  # Past the end of the data, where no reader looks.
    stages: Sequence[Sequence[Write]]
    size: int  # Of the finished file.
    can_tear: bool  # If so, all this holds only after whole writes.


def store(path: Path, columns: Sequence[WeightColumn]) -> dict[Stamp, Stamp]:
    """Add or replace the columns. Raises StorageError, or whatever a `verify` raises.

    Return the file's new stamp under its old one: the pixels of the two are the same.
    """
    columns = [_prepared(path, column) for column in columns]
    while columns:
        with exclusive(path) as descriptor:
            now = stamp(path)
            if _verified_under_our_lock(path, columns, now):
                return {now: _change(path, descriptor, columns, now)}
        # Verify under a shared lock instead. The next round notices any write in between.
        with reading(path) as file:
            now = stamp(path)
            _verify(file, columns, now)
        columns = [replace(column, stamp=now) for column in columns]
    return {}


def _prepared(path: Path, column: WeightColumn) -> WeightColumn:
    if column.name in ("", ".", "chrom", "start", "end") or {"/", "\0"} & set(column.name):
        raise StorageError(f"{column.name!r} cannot name weights. Choose another name.", path)
    return replace(
        column,
        weights=np.ascontiguousarray(column.weights, np.float64),
        extras={key: np.ascontiguousarray(values) for key, values in column.extras.items()},
    )


def _verified_under_our_lock(path: Path, columns: Sequence[WeightColumn], now: Stamp) -> bool:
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


def _verify(file: h5py.File, columns: Sequence[WeightColumn], now: Stamp) -> None:
    for column in columns:
        if column.stamp != now:
            column.verify(file)


def _change(path: Path, descriptor: int, columns: Sequence[WeightColumn], now: Stamp) -> Stamp:
    """Return the stamp of the changed file, taken while that is locked."""
    # An exception from a signal handler must not pass through HDF5's calls to the overlay.
    with deferred_signals():
        try:
            schedule = _schedule(partial(os.pread, descriptor), columns)
        except UnsafeError as error:
            raise StorageError(f"nothing was stored: {error}.", path) from error
        except HicBalanceError:
            raise
        except Exception as error:
            raise StorageError(f"nothing was stored ({cause(error)}).", path) from error
    require_unchanged(path, now)
    if schedule.can_tear:
        return change_through_copy(path, chain(schedule.appended, *schedule.stages), schedule.size)
    # As one step, or a signal between the two would leave appended bytes that nothing uses.
    with deferred_signals():
        _write(path, descriptor, schedule)
    return Stamp.of(os.fstat(descriptor))


def _write(path: Path, descriptor: int, schedule: Schedule) -> None:
    size = os.fstat(descriptor).st_size
    try:
        write_synced(descriptor, schedule.appended)
    except BaseException as error:
        with suppress(OSError):
            os.ftruncate(descriptor, size)
        if not isinstance(error, OSError):
            raise
        way_out = make_room(sum(len(write.data) for write in schedule.appended))
        raise StorageError(
            f"no weights were stored ({cause(error)}); the file is as it was. {way_out}", path
        ) from error
    try:
        for stage in schedule.stages:
            write_synced(descriptor, stage)
        os.ftruncate(descriptor, schedule.size)
    except OSError as error:
        raise StorageError(
            f"storing stopped partway ({cause(error)}). The file is sound, and each "
            "matrix has its old weights or its new ones. Run again.",
            path,
        ) from error


def _schedule(source: Reader, columns: Sequence[WeightColumn]) -> Schedule:
    """Work out the writes that add or replace the columns. The arrays must be contiguous."""
    superblock = Superblock.read(source)
    old_end = superblock.end

    result = Overlay(source, old_end, arrays_of(columns))
    with result.opened("r+") as file:
        for group, own in _by_matrix(file, columns):
            for column in own:
                column.admit(group)
                write_column(group, column)
    size = Superblock.read(result.get).end

    with Overlay(source, old_end).opened("r") as file:
        matrices = _by_matrix(file, columns)
        stand_ins = StandIns(source, superblock, matrices, max(old_end, size))
        outlines = {own[0].group: _outline(group) for group, own in matrices}
    grow = superblock.changed(stand_ins.end, stand_ins.extension)
    stubs = [*stand_ins.matrix_stubs, *stand_ins.alias_stubs]
    _rehearse(source, [*stand_ins.appended, grow, *stubs], outlines)

    def final(writes: Sequence[Write]) -> list[Write]:
        return [Write(offset, result.get(len(data), offset)) for offset, data in writes]

    heaps = [*used_heaps(source, superblock, result.changes(grow.end, min(old_end, size)))]
    strings = [write for heap in final(heaps) if (write := heap.trimmed(source)).data]
    # Aliases first: one may have lost its last link, and a new column may lie in its place.
    returns = [strings, *map(final, (stand_ins.alias_stubs, stand_ins.matrix_stubs, [grow]))]
    # The patches must not undo the diversion, nor touch what readers see of a heap.
    for write in (grow, *stubs, *heaps):
        result.put(write)
    patches = result.changes(grow.end, min(old_end, size))
    appended = [*result.changes(old_end, size), *stand_ins.appended]
    stages = [stage for stage in ([grow], stubs, patches, *returns) if stage]
    return Schedule(appended, stages, size, any(can_tear(*write) for write in chain(*returns)))


def _by_matrix(file: h5py.File, columns: Sequence[WeightColumn]) -> Matrices:
    """Sort the columns by matrix, by whichever path. Of two with one name, the last counts."""
    found: dict[int, tuple[h5py.Group, dict[str, WeightColumn]]] = {}
    for column in columns:
        group = matrix_group(file, column.group)
        found.setdefault(address(group), (group, {}))[1][column.name] = column
    return [(group, list(named.values())) for group, named in found.values()]


def _outline(matrix: h5py.Group) -> set[tuple[str, object]]:
    parts = {"link": matrix.id, "attribute": matrix.attrs, "column": matrix["bins"].id}
    return {(kind, name) for kind, names in parts.items() for name in names}


def _rehearse(
    source: Reader, writes: Sequence[Write], outlines: dict[str, set[tuple[str, object]]]
) -> None:
    """Have HDF5 read the stand-ins before the file depends on them: we encoded them ourselves."""
    diverted = Overlay(source, 0)
    for write in writes:
        diverted.put(write)
    with diverted.opened("r") as file:
        for path, outline in outlines.items():
            if not outline <= _outline(file[path]):
                raise UnsafeError(f"the group {path} is laid out in a way that we do not know")
