"""A growing sample of a matrix's non-zeros, as a directed graph from rows to columns."""

from collections.abc import Sequence

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask
from hicbalance._jit import kernel


class Sample:
    """Row i's columns are `columns[starts[i]:starts[i + 1]]`."""

    def __init__(self, size: int) -> None:
        self.starts: Indices = np.zeros(size + 1, dtype=np.int64)
        self.columns: Ids = np.zeros(0, dtype=np.int32)

    def add(self, batches: Sequence[Ids]) -> None:
        """Add entries, given as arrays of (row, column) pairs, and their mirror images.

        Without those, a column with few partners would seldom be in the sample.
        """
        ends = np.diff(self.starts, prepend=0)
        for batch in batches:
            _count(batch, ends[1:])
        np.cumsum(ends, out=ends)
        columns = np.empty(ends[-1], dtype=np.int32)
        cursors = ends[:-1].copy()
        rows = np.arange(len(cursors), dtype=np.int32)
        _carry_over(self.starts, self.columns, rows, cursors, columns)
        for batch in batches:
            _place(batch, cursors, columns)
        self.starts, self.columns = ends, columns

    def keep(self, kept: Mask) -> None:
        """Drop the entries whose row or column is not kept."""
        self.columns = self.columns[: _compact(self.starts, self.columns, kept)]

    def merged(self, leaders: Ids) -> "Sample":
        """Return the sample with each row's entries handed to its leader."""
        merged = Sample(len(leaders))
        np.add.at(merged.starts[1:], leaders, np.diff(self.starts))
        np.cumsum(merged.starts, out=merged.starts)
        merged.columns = np.empty_like(self.columns)
        _carry_over(self.starts, self.columns, leaders, merged.starts.copy(), merged.columns)
        return merged


@kernel
def strong_components(starts: Indices, heads: Ids, alias: Ids) -> Ids:
    """Label the strongly connected components, where an edge to h leads to `alias[h]`.

    This is Tarjan's algorithm, without recursion.
    """
    size = len(starts) - 1
    # 0 if unseen, the lowest discovery time reached while on the stack, then −1 − component.
    low = np.zeros(size, np.int32)
    stack = np.empty(size, np.int32)
    path = np.empty((size, 3), np.int32)  # Node, discovery time, edges followed.
    clock = found = height = 0
    for origin in range(size):
        depth, node = 0, origin if low[origin] == 0 else -1
        while node >= 0 or depth:
            if node >= 0:
                clock += 1
                low[node], stack[height] = clock, node
                path[depth, 0], path[depth, 1], path[depth, 2] = node, clock, 0
                depth, height = depth + 1, height + 1
            top, node = path[depth - 1, 0], -1
            for edge in range(starts[top] + path[depth - 1, 2], starts[top + 1]):
                head = alias[heads[edge]]
                if low[head] == 0:
                    node, path[depth - 1, 2] = head, edge - starts[top]
                    break
                if 0 < low[head] < low[top]:
                    low[top] = low[head]
            if node < 0:
                depth -= 1
                if low[top] == path[depth, 1]:
                    while low[top] > 0:
                        height -= 1
                        low[stack[height]] = -1 - found
                    found += 1
    for node in range(size):
        low[node] = -1 - low[node]
    return low


@kernel
def mark_exits(starts: Indices, columns: Ids, of_row: Ids, of_column: Ids, exits: Mask) -> None:
    """Set `exits` for each label whose rows have a column with another label."""
    for row in range(len(of_row)):
        for edge in range(starts[row], starts[row + 1]):
            if of_column[columns[edge]] != of_row[row]:
                exits[of_row[row]] = True


@kernel
def _count(pairs: Ids, counts: Indices) -> None:
    for k in range(len(pairs)):
        counts[pairs[k, 0]] += 1
        counts[pairs[k, 1]] += 1


@kernel
def _place(pairs: Ids, cursors: Indices, columns: Ids) -> None:
    for k in range(len(pairs)):
        for end in range(2):
            columns[cursors[pairs[k, end]]] = pairs[k, 1 - end]
            cursors[pairs[k, end]] += 1


@kernel
def _carry_over(starts: Indices, old: Ids, heirs: Ids, cursors: Indices, columns: Ids) -> None:
    for row in range(len(heirs)):
        for edge in range(starts[row], starts[row + 1]):
            columns[cursors[heirs[row]]] = old[edge]
            cursors[heirs[row]] += 1


@kernel
def _compact(starts: Indices, columns: Ids, kept: Mask) -> int:
    size = first = 0
    for row in range(len(kept)):
        last = starts[row + 1]
        for edge in range(first, last):
            if kept[row] and kept[columns[edge]]:
                columns[size] = columns[edge]
                size += 1
        first, starts[row + 1] = last, size
    return size
