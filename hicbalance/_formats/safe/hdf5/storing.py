"""Store columns of weights so that the file is a sound cooler after every single write.

h5py makes its changes on an overlay in memory. They then reach the file in stages, and each stage
is synced before the next begins:

1. Append the new bytes, and after them a stand-in for each matrix (see `standins`).
2. Move the end of the file, which the superblock records, past both.
3. Divert readers from each matrix to its stand-in, with one small write.
4. Patch the old blocks, which no reader can reach now.
5. Make the new strings visible in each heap that other objects share, with one small write.
6. Lead readers back to each matrix's own groups, with one small write.
7. Write the final superblock, and cut off the stand-ins.

So there is no journal and no recovery, and the finished file holds only what HDF5 wrote.
If one of the small writes would cross the boundary of a disk sector, a power cut could tear it.
The stages are then applied to a copy of the file, which replaces the original.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
    full_disk_advice,
    reading,
    require_unchanged,
    stamp,
    write_synced,
)
from hicbalance._formats.safe.hdf5.members import header_address
from hicbalance._formats.safe.hdf5.overlay import Overlay, Reader, Write
from hicbalance._formats.safe.hdf5.standins import MatrixColumns, StandIns
from hicbalance._formats.safe.hdf5.superblock import Superblock
from hicbalance._formats.safe.hdf5.weight_column import (
    WeightColumn,
    arrays_of,
    matrix_group,
    write_column,
)
from hicbalance._formats.safe.staging import change_through_copy
from hicbalance._signals import deferred_signals

# Weights under one of these names would replace the bin table itself, or its coordinates.
_RESERVED_NAMES = ("", ".", "chrom", "start", "end")

# HDF5 keeps the strings of all objects in global heaps. A heap begins with these bytes, which are
# its signature and version, and then has its size. Its records are padded to a multiple of 8.
_HEAP_START = b"GCOL\1\0\0\0"
_HEAP_ALIGNMENT_BYTES = 8

# This has the kind and the name of each link, attribute and column that a matrix has.
_Outline = set[tuple[str, object]]


@dataclass(frozen=True)
class WriteSchedule:
    """The writes that store some columns, in stages.

    The file is sound after any part of a stage, provided that the earlier stages are complete.
    """

    # This is stage 1. It lies past the end of the data, where no reader looks.
    appended: Sequence[Write]
    later_stages: Sequence[Sequence[Write]]
    final_size: int
    # If this is true, the file would not be sound after only a part of one of the small writes.
    can_tear: bool


def store(path: Path, columns: Sequence[WeightColumn]) -> dict[Stamp, Stamp]:
    """Add or replace the columns. Raise StorageError, or whatever a column's `verify` raises.

    Return a dictionary from the file's old stamp to its new one. Both stand for the same pixels.
    """
    if not columns:
        return {}
    columns = [_prepared(path, column) for column in columns]
    while True:
        with exclusive(path) as descriptor:
            now = stamp(path)
            if _try_verify_under_our_lock(path, columns, now):
                new_stamp = _change_file(path, descriptor, columns, now)
                return {now: new_stamp}
        # Verify under a shared lock instead. The next round notices any write in between.
        with reading(path) as file:
            now = stamp(path)
            _verify(file, columns, now)
        columns = [replace(column, stamp=now) for column in columns]


def _prepared(path: Path, column: WeightColumn) -> WeightColumn:
    """Check a column's name, and make its arrays contiguous, as an overlay needs them."""
    name = column.name
    if name in _RESERVED_NAMES or "/" in name or "\0" in name:
        raise StorageError(f"{name!r} cannot name weights. Choose another name.", path)
    return replace(
        column,
        weights=np.ascontiguousarray(column.weights, np.float64),
        extras={key: np.ascontiguousarray(values) for key, values in column.extras.items()},
    )


def _try_verify_under_our_lock(path: Path, columns: Sequence[WeightColumn], now: Stamp) -> bool:
    """Raise if the pixels have changed. Return False if our own lock keeps HDF5 from looking."""
    if all(column.stamp == now for column in columns):
        return True
    try:
        file = h5py.File(path, "r", locking=False)
    except BlockingIOError:
        # HDF5_USE_FILE_LOCKING=TRUE overrides the argument `locking`.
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


def _change_file(path: Path, descriptor: int, columns: Sequence[WeightColumn], now: Stamp) -> Stamp:
    """Store the columns in a locked file. Return its new stamp, taken while it is still locked."""
    # An exception from a signal handler must not pass through HDF5's calls to the overlay.
    with deferred_signals():
        try:
            schedule = _make_schedule(partial(os.pread, descriptor), columns)
        except UnsafeError as error:
            raise StorageError(f"nothing was stored: {error}.", path) from error
        except HicBalanceError:
            raise
        except Exception as error:
            raise StorageError(f"nothing was stored ({cause(error)}).", path) from error
    require_unchanged(path, now)
    if schedule.can_tear:
        writes = chain(schedule.appended, *schedule.later_stages)
        return change_through_copy(path, writes, schedule.final_size)
    # A signal waits for all the stages. After the first alone, it would leave unused bytes behind.
    with deferred_signals():
        _write_in_place(path, descriptor, schedule)
    return Stamp.of(os.fstat(descriptor))


def _write_in_place(path: Path, descriptor: int, schedule: WriteSchedule) -> None:
    old_size = os.fstat(descriptor).st_size
    try:
        write_synced(descriptor, schedule.appended)
    except BaseException as error:
        with suppress(OSError):
            os.ftruncate(descriptor, old_size)
        if not isinstance(error, OSError):
            raise
        advice = full_disk_advice(sum(len(write.data) for write in schedule.appended))
        raise StorageError(
            f"no weights were stored ({cause(error)}); the file is as it was. {advice}", path
        ) from error
    try:
        for stage in schedule.later_stages:
            write_synced(descriptor, stage)
        os.ftruncate(descriptor, schedule.final_size)
    except OSError as error:
        raise StorageError(
            f"storing stopped partway ({cause(error)}). The file is sound, and each "
            "matrix has its old weights or its new ones. Run again.",
            path,
        ) from error


def _make_schedule(source: Reader, columns: Sequence[WeightColumn]) -> WriteSchedule:
    """Work out the writes that add or replace the columns. Nothing is written to the file yet."""
    superblock = Superblock.read(source)
    old_end = superblock.end
    edited = _edit_in_memory(source, old_end, columns)
    new_end = Superblock.read(edited.get).end

    with Overlay(source, old_end).opened("r") as file:
        matrices = _by_matrix(file, columns)
        stand_ins = StandIns(source, superblock, matrices, start=max(old_end, new_end))
        outlines = {matrix.columns[0].group: _outline(matrix.group) for matrix in matrices}
    grown_superblock = superblock.changed(stand_ins.end, stand_ins.extension)
    stubs = [*stand_ins.matrix_stubs, *stand_ins.alias_stubs]
    _check_stand_ins(source, [*stand_ins.appended, grown_superblock, *stubs], outlines)

    # The blocks to patch lie after the superblock, and belong to both the old and the new file.
    patched_start = grown_superblock.end
    patched_end = min(old_end, new_end)
    heaps = list(_heaps_in_use(source, superblock, edited.changes(patched_start, patched_end)))
    heap_changes = [heap.trimmed(source) for heap in _as_edited(edited, heaps)]
    closing_stages = [
        [change for change in heap_changes if change.data],
        # Aliases are restored before matrices. One may have lost its last link, and a new column
        # may now lie in its place.
        _as_edited(edited, stand_ins.alias_stubs),
        _as_edited(edited, stand_ins.matrix_stubs),
        _as_edited(edited, [grown_superblock]),
    ]

    # The patches must neither undo the diversion nor touch what readers see of a heap. So those
    # bytes are laid over the edits, now that the closing stages have their final values.
    for write in (grown_superblock, *stubs, *heaps):
        edited.put(write)
    patches = edited.changes(patched_start, patched_end)

    stages = [[grown_superblock], stubs, patches, *closing_stages]
    return WriteSchedule(
        appended=[*edited.changes(old_end, new_end), *stand_ins.appended],
        later_stages=[stage for stage in stages if stage],
        final_size=new_end,
        # The small writes that open the diversion cover the same bytes as those that close it.
        can_tear=any(can_tear(write.offset, write.data) for write in chain(*closing_stages)),
    )


def _edit_in_memory(source: Reader, size: int, columns: Sequence[WeightColumn]) -> Overlay:
    """Have h5py store the columns in an overlay of the file."""
    edited = Overlay(source, size, arrays_of(columns))
    with edited.opened("r+") as file:
        for matrix in _by_matrix(file, columns):
            for column in matrix.columns:
                column.admit(matrix.group)
                write_column(matrix.group, column)
    return edited


def _as_edited(edited: Overlay, writes: Iterable[Write]) -> list[Write]:
    """Return writes to the same places, with the bytes that the edited file has there."""
    return [Write(write.offset, edited.get(len(write.data), write.offset)) for write in writes]


def _by_matrix(file: h5py.File, columns: Sequence[WeightColumn]) -> list[MatrixColumns]:
    """Group the columns by matrix, even if they name it by different paths.

    If a matrix gets two columns of one name, the last one counts.
    """
    groups: dict[int, h5py.Group] = {}
    columns_by_name: dict[int, dict[str, WeightColumn]] = {}
    for column in columns:
        group = matrix_group(file, column.group)
        address = header_address(group)
        if address not in groups:
            groups[address] = group
            columns_by_name[address] = {}
        columns_by_name[address][column.name] = column
    return [
        MatrixColumns(group, list(columns_by_name[address].values()))
        for address, group in groups.items()
    ]


def _heaps_in_use(
    source: Reader, superblock: Superblock, patches: Iterable[Write]
) -> Iterator[Write]:
    """Yield the old bytes of each heap that the patches rewrite, without its free space.

    The record that describes the free space is included, because readers parse it.
    """
    for patch in patches:
        for match in re.finditer(_HEAP_START, patch.data):
            offset = patch.offset + match.start()
            heading = source(len(_HEAP_START) + superblock.length_size, offset)
            # The old file may have had something else here.
            if not heading.startswith(_HEAP_START):
                continue
            heap_size = int.from_bytes(heading[len(_HEAP_START) :], "little")
            heap = source(heap_size, offset)
            # Free space is all zeros, but so is the padding of the last record.
            used = len(heap.rstrip(b"\0"))
            used += -used % _HEAP_ALIGNMENT_BYTES
            yield Write(offset, heap[:used])


def _outline(matrix: h5py.Group) -> _Outline:
    outline: _Outline = set()
    outline.update(("link", name) for name in matrix.id)
    outline.update(("attribute", name) for name in matrix.attrs)
    bins = matrix["bins"]
    outline.update(("column", name) for name in bins.id)
    return outline


def _check_stand_ins(
    source: Reader, writes: Sequence[Write], outlines: Mapping[str, _Outline]
) -> None:
    """Have HDF5 read the stand-ins that we encoded, before the file depends on them.

    After the `writes`, each matrix must still show all that is in its outline.
    """
    diverted = Overlay(source, 0)
    for write in writes:
        diverted.put(write)
    with diverted.opened("r") as file:
        for path, outline in outlines.items():
            if not outline <= _outline(file[path]):
                raise UnsafeError(f"the group {path} is laid out in a way that we do not know")
