"""A growing subset of a symmetric matrix's non-zeros, as a bipartite graph of rows and columns.

Index i is node 2i as a row and node 2i + 1 as a column. So throughout this package `node >> 1` is a
node's index, `node & 1` is 1 for a column, and `node ^ 1` is its mirror image on the other side.
"""

from collections.abc import Sequence

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask
from hicbalance._jit import inline, kernel

# A node that is not among the current search's visits has one of these as its position.
UNSEEN = -1
DROPPED = -2


class Subgraph:
    """The graph, with the working space that every search of it shares.

    Index i's partners are `partners[starts[i]:starts[i + 1]]`.

    A search lists the nodes that it meets in `visits[0]`, and may keep notes on them in the other
    three rows. `position` holds each node's place in that list. When a search ends, it sets the
    positions of just those nodes back to UNSEEN, so a short search costs little in a large graph.
    """

    def __init__(self, kept: Mask) -> None:
        self.starts: Indices = np.zeros(len(kept) + 1, dtype=np.int64)
        self.partners: Ids = np.zeros(0, dtype=np.int32)
        self.position: Ids = np.where(kept, np.int32(UNSEEN), np.int32(DROPPED)).repeat(2)
        self.visits: Ids = np.empty((4, 2 * len(kept)), dtype=np.int32)

    def add(self, batches: Sequence[Ids]) -> None:
        """Add entries, given as arrays of (row, column) pairs, and their mirror images."""
        # To save memory one array holds first each index's number of new partners, then how far
        # its list must move up, and then where its next new partner goes.
        cursors = np.zeros_like(self.starts)
        for batch in batches:
            _count(batch, cursors[1:])
        np.cumsum(cursors, out=cursors)
        self.partners.resize(len(self.partners) + cursors[-1], refcheck=False)
        _make_room(self.starts, self.partners, cursors)
        for batch in batches:
            _insert(batch, cursors, self.partners)

    def drop(self, indices: Ids) -> Ids:
        """Drop indices, and return the remaining ones that lose a partner."""
        return _drop(self.starts, self.partners, self.position, self.visits[0], indices)


@inline
def across(node: int, partner: int) -> int:
    """Return a partner's column if the node is a row, and otherwise its row."""
    return 2 * partner + 1 - (node & 1)


@kernel
def forget(position: Ids, nodes: Ids) -> None:
    """Mark the nodes of a finished search as unseen again."""
    for node in nodes:
        position[node] = UNSEEN


@kernel
def _count(pairs: Ids, counts: Indices) -> None:
    for k in range(len(pairs)):
        counts[pairs[k, 0]] += 1
        counts[pairs[k, 1]] += 1


@kernel
def _make_room(starts: Indices, partners: Ids, shifts: Indices) -> None:
    """Move each list of partners up by its shift, and replace the shift by the list's new end."""
    old_end = starts[-1]
    starts[-1] += shifts[-1]
    for index in range(len(starts) - 2, -1, -1):
        old_start = starts[index]
        shift = shifts[index]
        for edge in range(old_end - 1, old_start - 1, -1):
            partners[np.uint64(edge + shift)] = partners[np.uint64(edge)]
        starts[index] = old_start + shift
        shifts[index] = old_end + shift
        old_end = old_start


@kernel
def _insert(pairs: Ids, cursors: Indices, partners: Ids) -> None:
    for k in range(len(pairs)):
        for end in range(2):
            index = pairs[k, end]
            partners[cursors[index]] = pairs[k, 1 - end]
            cursors[index] += 1


@kernel
def _drop(starts: Indices, partners: Ids, position: Ids, neighbours: Ids, indices: Ids) -> Ids:
    """Mark the indices as dropped, and list their partners once each in the space `neighbours`."""
    for index in indices:
        position[2 * index] = DROPPED
        position[2 * index + 1] = DROPPED
    count = 0
    for index in indices:
        for edge in range(starts[index], starts[index + 1]):
            partner = partners[edge]
            if position[2 * partner] == UNSEEN:
                position[2 * partner] = count
                neighbours[count] = partner
                count += 1
    for k in range(count):
        position[2 * neighbours[k]] = UNSEEN
    return neighbours[:count].copy()
