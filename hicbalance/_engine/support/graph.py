"""A growing subset of a symmetric matrix's non-zeros, as a graph of rows and columns.

Index i is node 2i as a row and node 2i + 1 as a column.
"""

from collections.abc import Sequence

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask
from hicbalance._jit import inline, kernel

UNSEEN, GONE = -1, -2


class Subgraph:
    """Index i's partners are `partners[starts[i]:starts[i + 1]]`.

    A search lists the nodes it meets in `trail[0]`, with its notes in the other rows, and
    `place` holds each one's position there. It sets them back to UNSEEN when it ends, so
    that a short search costs little however large the graph. Dropped nodes are GONE.
    """

    def __init__(self, kept: Mask) -> None:
        self.starts: Indices = np.zeros(len(kept) + 1, dtype=np.int64)
        self.partners: Ids = np.zeros(0, dtype=np.int32)
        self.place: Ids = np.where(kept, np.int32(UNSEEN), np.int32(GONE)).repeat(2)
        self.trail: Ids = np.empty((4, 2 * len(kept)), dtype=np.int32)

    def add(self, batches: Sequence[Ids]) -> None:
        """Add entries, given as arrays of (row, column) pairs, and their mirror images."""
        cursors = np.zeros_like(self.starts)
        for batch in batches:
            _count(batch, cursors[1:])
        np.cumsum(cursors, out=cursors)
        self.partners.resize(len(self.partners) + cursors[-1], refcheck=False)
        _make_room(self.starts, self.partners, cursors)
        for batch in batches:
            _insert(batch, cursors, self.partners)

    def drop(self, indices: Ids) -> Ids:
        """Drop indices, and return those that lose a partner."""
        return _drop(self.starts, self.partners, self.place, self.trail[0], indices)


@inline
def across(node: int, partner: int) -> int:
    """Return a partner's column if the node is a row, and otherwise its row."""
    return 2 * partner + 1 - (node & 1)


@kernel
def forget(place: Ids, nodes: Ids) -> None:
    for node in nodes:
        place[node] = UNSEEN


@kernel
def _count(pairs: Ids, counts: Indices) -> None:
    for k in range(len(pairs)):
        counts[pairs[k, 0]] += 1
        counts[pairs[k, 1]] += 1


@kernel
def _make_room(starts: Indices, partners: Ids, shifts: Indices) -> None:
    """Move each list up by its shift, and replace that by the list's new end."""
    last = starts[-1]
    starts[-1] += shifts[-1]
    for index in range(len(starts) - 2, -1, -1):
        first, shift = starts[index], shifts[index]
        for edge in range(last - 1, first - 1, -1):
            partners[np.uint64(edge + shift)] = partners[np.uint64(edge)]
        starts[index], shifts[index], last = first + shift, last + shift, first


@kernel
def _insert(pairs: Ids, cursors: Indices, partners: Ids) -> None:
    for k in range(len(pairs)):
        for end in range(2):
            partners[cursors[pairs[k, end]]] = pairs[k, 1 - end]
            cursors[pairs[k, end]] += 1


@kernel
def _drop(starts: Indices, partners: Ids, place: Ids, bereft: Ids, indices: Ids) -> Ids:
    for index in indices:
        place[2 * index] = place[2 * index + 1] = GONE
    count = 0
    for index in indices:
        for edge in range(starts[index], starts[index + 1]):
            if place[2 * partners[edge]] == UNSEEN:
                place[2 * partners[edge]], bereft[count] = count, partners[edge]
                count += 1
    for at in range(count):
        place[2 * bereft[at]] = UNSEEN
    return bereft[:count].copy()
