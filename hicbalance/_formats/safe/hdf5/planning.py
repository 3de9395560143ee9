"""Work out every write of a store, in memory, before the first is made."""

from collections.abc import Sequence
from dataclasses import dataclass

import h5py

from hicbalance._errors import UnsafeError
from hicbalance._formats.safe.hdf5.columns import Column, write_column
from hicbalance._formats.safe.hdf5.overlay import Overlay, Source, Write
from hicbalance._formats.safe.hdf5.places import address, matrix_group
from hicbalance._formats.safe.hdf5.standins import Matrices, StandIns
from hicbalance._formats.safe.hdf5.superblock import Superblock


@dataclass(frozen=True)
class Plan:
    """A store as writes. The file is sound after any part of a stage, given the stages before."""

    appended: Sequence[Write]  # Past the end of the data, where no reader looks.
    stages: Sequence[Sequence[Write]]
    size: int  # Of the finished file.


def plan_store(source: Source, columns: Sequence[Column]) -> Plan:
    """Plan to add or replace the columns. The arrays must be contiguous."""
    superblock = Superblock.read(source)
    old_end = superblock.end

    arrays = [array for column in columns for array in (column.weights, *column.extras.values())]
    result = Overlay(source, old_end, arrays)
    with result.opened("r+") as file:
        for group, own in _by_matrix(file, columns):
            for column in own:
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

    # Aliases first: one may have lost its last link, and a new column may lie in its place.
    returns = [final(stand_ins.alias_stubs), final(stand_ins.matrix_stubs), final([grow])]
    # The patches must not undo the diversion.
    for write in (grow, *stubs):
        result.put(write)
    patches = result.changes(grow.end, min(old_end, size))
    appended = [*result.changes(old_end, size), *stand_ins.appended]
    return Plan(appended, [stage for stage in ([grow], stubs, patches, *returns) if stage], size)


def _by_matrix(file: h5py.File, columns: Sequence[Column]) -> Matrices:
    """Sort the columns by matrix, by whichever path. Of two with one name, the last counts."""
    found: dict[int, tuple[h5py.Group, dict[str, Column]]] = {}
    for column in columns:
        group = matrix_group(file, column.group)
        found.setdefault(address(group), (group, {}))[1][column.name] = column
    return [(group, list(named.values())) for group, named in found.values()]


def _outline(matrix: h5py.Group) -> set[tuple[str, object]]:
    parts = {"link": matrix.id, "attribute": matrix.attrs, "column": matrix["bins"].id}
    return {(kind, name) for kind, names in parts.items() for name in names}


def _rehearse(
    source: Source, writes: Sequence[Write], outlines: dict[str, set[tuple[str, object]]]
) -> None:
    """Have HDF5 read the stand-ins before the file depends on them: we encoded them ourselves."""
    diverted = Overlay(source, 0)
    for write in writes:
        diverted.put(write)
    with diverted.opened("r") as file:
        for path, outline in outlines.items():
            if not outline <= _outline(file[path]):
                raise UnsafeError(f"the group {path} is laid out in a way that we do not know")
