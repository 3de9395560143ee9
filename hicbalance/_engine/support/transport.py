"""Maximum flow from rows to columns, kept up to date while the graph changes.

Row i and column i each handle `amounts[i]`. With equal amounts this is a maximum matching.
SciPy's routines would start afresh after every change, which on millions of rows costs
seconds a round.
"""

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask
from hicbalance._engine.support.graph import Sample
from hicbalance._jit import kernel

# Columns of the table of shipments. Those into one column form a linked list.
ROW, LOAD, NEXT = 0, 1, 2
NONE = -1
# Columns of the search's queue: a row, its tree's first entry, and how it was reached.
NODE, TREE, PARENT, VIA, SHIPMENT = range(5)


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
        size = len(self._first)
        queue = np.empty((size, 5), dtype=np.int32)
        while True:
            rows, columns = self._supply > self._crumb, np.zeros(size, dtype=bool)
            paths, lacking = _augment(
                sample.starts, sample.columns, self._supply, self._demand,
                self._first, self._shipments, self._spare, queue, rows, columns, self._crumb,
            )  # fmt: skip
            if lacking:
                self._reserve(lacking + size // 2)
            elif not paths:
                return rows, columns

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
    starts: Indices, columns: Ids, supply: Ids, demand: Ids, first: Ids, shipments: Ids,
    spare: Indices, queue: Ids, seen_rows: Mask, seen_columns: Mask, crumb: int,
) -> tuple[int, int]:  # fmt: skip
    """Grow a breadth-first tree from each of `seen_rows` at once, and ship along one path of each.

    The trees share no row, so one sweep of the graph serves them all. Return the number of
    paths, and how many unused shipments were needed if there were too few.
    """
    length = paths = 0
    for row in range(len(supply)):
        if seen_rows[row]:
            queue[length, NODE], queue[length, TREE] = row, length
            length += 1
    spent, at = np.zeros(length, np.bool_), -1
    while at + 1 < length:
        at += 1
        row, tree = queue[at, NODE], queue[at, TREE]
        if spent[tree]:
            continue
        for edge in range(starts[row], starts[row + 1]):
            column = columns[edge]
            if seen_columns[column] or demand[column] == 0:
                continue
            origin = queue[tree, NODE]
            load, hops, entry = min(supply[origin], demand[column]), 1, at
            while entry != tree:
                load = min(load, shipments[queue[entry, SHIPMENT], LOAD])
                hops, entry = hops + 1, queue[entry, PARENT]
            if hops > spare[1]:
                return paths, hops
            supply[origin] -= load
            demand[column] -= load
            _ship(first, shipments, spare, row, column, load)
            entry = at
            while entry != tree:
                parent, via = queue[entry, PARENT], queue[entry, VIA]
                _ship(first, shipments, spare, queue[entry, NODE], via, -load)
                _ship(first, shipments, spare, queue[parent, NODE], via, load)
                entry = parent
            paths += 1
            if at != tree or supply[origin] <= crumb:
                spent[tree] = True
                break
        if spent[tree]:
            continue
        for edge in range(starts[row], starts[row + 1]):
            column = columns[edge]
            shipment = NONE if seen_columns[column] else first[column]
            seen_columns[column] = True
            while shipment != NONE:
                rival = shipments[shipment, ROW]
                if not seen_rows[rival] and shipments[shipment, LOAD] > crumb:
                    seen_rows[rival] = True
                    queue[length, NODE], queue[length, TREE] = rival, tree
                    queue[length, PARENT], queue[length, VIA] = at, column
                    queue[length, SHIPMENT] = shipment
                    length += 1
                shipment = shipments[shipment, NEXT]
    return paths, 0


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
