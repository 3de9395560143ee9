"""Maximum flow from rows to columns, kept up to date while the graph changes.

Row i and column i each handle `amounts[i]`. With equal amounts this is a maximum matching.
SciPy's routines would start afresh after every change, which on millions of rows costs
seconds a round.
"""

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask
from hicbalance._engine.graph import Sample
from hicbalance._jit import kernel

# Columns of the table of shipments. Those into one column form a linked list.
ROW, LOAD, NEXT = 0, 1, 2
NONE = -1
STARVED = -1


class Transport:
    """A flow in whole units. A load of at most `crumb` units is taken for rounding error."""

    def __init__(self, amounts: Ids, crumb: int) -> None:
        self._crumb = crumb
        self._supply, self._demand = amounts.copy(), amounts.copy()
        self._first = np.full(len(amounts), NONE, dtype=np.int32)
        self._shipments = np.empty((0, 3), dtype=np.int32)
        self._spare = np.array([NONE, 0])  # The first unused shipment, and how many there are.
        self._reserve(len(amounts) + 16)

    def maximise(self, sample: Sample) -> tuple[Mask, Mask]:
        """Ship all that the sample allows.

        Return the rows and the columns that alternating paths reach from unsatisfied rows.
        """
        while True:
            seen = np.zeros((2, len(self._first)), dtype=np.int32)
            needed = _augment(
                sample.starts, sample.columns, self._supply, self._demand,
                self._first, self._shipments, self._spare, seen, self._crumb,
            )  # fmt: skip
            if not needed:
                return seen[0] == STARVED, seen[1] == STARVED
            self._reserve(needed + len(self._first) // 2)

    def keep(self, kept: Mask) -> None:
        """Withdraw the rows and columns that are not kept."""
        _withdraw(kept, self._supply, self._demand, self._first, self._shipments, self._spare)

    def clusters(self) -> tuple[Ids, Ids]:
        """Name the sets of rows and columns that shipments connect, each by one of its rows.

        A shipment can be followed both ways, so each set lies within one strong component.
        """
        return _clusters(self._first, self._shipments, self._crumb)

    def _reserve(self, count: int) -> None:
        size = len(self._shipments)
        fresh = np.zeros((count, 3), dtype=np.int32)
        fresh[:, NEXT] = np.arange(size + 1, size + count + 1)
        fresh[-1, NEXT] = self._spare[0]
        self._shipments = np.concatenate([self._shipments, fresh])
        self._spare[:] = size, self._spare[1] + count


@kernel
def _augment(
    starts: Indices, columns: Ids, supply: Ids, demand: Ids,
    first: Ids, shipments: Ids, spare: Indices, seen: Ids, crumb: int,
) -> int:  # fmt: skip
    """Search breadth first from each row with supply left. Return any shipments it lacks."""
    size = len(supply)
    queue = np.empty((size, 4), np.int32)  # Row, and the entry, column and shipment it came by.
    search = 0
    for origin in range(size):
        while supply[origin] > crumb and seen[0, origin] != STARVED:
            search += 1
            queue[0, 0], seen[0, origin] = origin, search
            at, length, goal = 0, 1, NONE
            while at < length and goal == NONE:
                row = queue[at, 0]
                for edge in range(starts[row], starts[row + 1]):
                    if demand[columns[edge]] > 0:
                        goal = columns[edge]
                        break
                if goal != NONE:
                    break
                for edge in range(starts[row], starts[row + 1]):
                    column = columns[edge]
                    if seen[1, column] == search or seen[1, column] == STARVED:
                        continue
                    seen[1, column] = search
                    shipment = first[column]
                    while shipment != NONE:
                        rival = shipments[shipment, ROW]
                        fresh = seen[0, rival] != search and seen[0, rival] != STARVED
                        if fresh and shipments[shipment, LOAD] > crumb:
                            seen[0, rival] = search
                            queue[length, 0], queue[length, 1] = rival, at
                            queue[length, 2], queue[length, 3] = column, shipment
                            length += 1
                        shipment = shipments[shipment, NEXT]
                at += 1
            if goal == NONE:
                # No later path can leave this set either, so no search need enter it again.
                for entry in range(length):
                    row = queue[entry, 0]
                    seen[0, row] = STARVED
                    for edge in range(starts[row], starts[row + 1]):
                        seen[1, columns[edge]] = STARVED
                continue
            load, hops, entry = min(supply[origin], demand[goal]), 1, at
            while entry:
                load = min(load, shipments[queue[entry, 3], LOAD])
                hops, entry = hops + 1, queue[entry, 1]
            if hops > spare[1]:
                return hops
            supply[origin] -= load
            demand[goal] -= load
            _ship(first, shipments, spare, queue[at, 0], goal, load)
            while at:
                _ship(first, shipments, spare, queue[at, 0], queue[at, 2], -load)
                _ship(first, shipments, spare, queue[queue[at, 1], 0], queue[at, 2], load)
                at = queue[at, 1]
    return 0


@kernel
def _ship(first: Ids, shipments: Ids, spare: Indices, row: int, column: int, load: int) -> None:
    """Add to the load from a row to a column, opening or closing its shipment."""
    before, shipment = NONE, first[column]
    while shipment != NONE and shipments[shipment, ROW] != row:
        before, shipment = shipment, shipments[shipment, NEXT]
    if shipment == NONE:
        shipment = spare[0]
        spare[0], spare[1] = shipments[shipment, NEXT], spare[1] - 1
        shipments[shipment, ROW], shipments[shipment, LOAD] = row, load
        shipments[shipment, NEXT], first[column] = first[column], shipment
        return
    shipments[shipment, LOAD] += load
    if shipments[shipment, LOAD] == 0:
        if before == NONE:
            first[column] = shipments[shipment, NEXT]
        else:
            shipments[before, NEXT] = shipments[shipment, NEXT]
        shipments[shipment, NEXT] = spare[0]
        spare[0], spare[1] = shipment, spare[1] + 1


@kernel
def _withdraw(
    kept: Mask, supply: Ids, demand: Ids, first: Ids, shipments: Ids, spare: Indices
) -> None:
    for column in range(len(kept)):
        shipment = first[column]
        while shipment != NONE:
            row, load = shipments[shipment, ROW], shipments[shipment, LOAD]
            shipment = shipments[shipment, NEXT]
            if not (kept[row] and kept[column]):
                supply[row] += load
                demand[column] += load
                _ship(first, shipments, spare, row, np.int32(column), -load)  # type: ignore[arg-type]
    for index in range(len(kept)):
        if not kept[index]:
            supply[index] = demand[index] = 0


@kernel
def _clusters(first: Ids, shipments: Ids, crumb: int) -> tuple[Ids, Ids]:
    of_row, of_column = np.empty_like(first), np.empty_like(first)
    for index in range(len(first)):
        of_row[index] = of_column[index] = index
    for column in range(len(first)):
        shipment, leader = first[column], NONE
        while shipment != NONE:
            if shipments[shipment, LOAD] > crumb:
                row = shipments[shipment, ROW]
                while of_row[row] != row:
                    of_row[row] = of_row[of_row[row]]
                    row = of_row[row]
                if leader != NONE:
                    of_row[max(row, leader)] = min(row, leader)
                leader = row if leader == NONE else min(row, leader)
                of_column[column] = leader
            shipment = shipments[shipment, NEXT]
    for row in range(len(first)):
        of_row[row] = of_row[of_row[row]]
    for column in range(len(first)):
        of_column[column] = of_row[of_column[column]]
    return of_row, of_column
