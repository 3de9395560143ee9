"""The connected components, or *parts*, of a symmetric matrix's graph, and which are bipartite.

The graph has a node for each index and an edge for each non-zero. A part is bipartite if it has no
cycle of odd length. Its weights are then not unique: one side can be multiplied by any constant, if
the other is divided by it.
"""

from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Mask, Vector
from hicbalance._jit import inline, kernel


class Parts(NamedTuple):
    """The connected parts. Each array has one entry per index.

    Two parts that both have odd cycles may be listed apart even if an entry joins them.
    """

    part: Ids  # The lowest index of its part.
    odd: Mask  # Whether its part has a cycle of odd length.
    side: Mask  # The side that it lies on, if its part is bipartite.


class Forest:
    """A union–find structure in which index i is node 2i as a row and node 2i + 1 as a column.

    A part has an odd cycle exactly when its rows and columns fall into one tree. A tree's
    root is its lowest node, so the two trees of a bipartite part have roots r and r xor 1.
    """

    def __init__(self, size: int) -> None:
        self.parent: Ids = np.arange(2 * size, dtype=np.int32)

    def merge(self, parent: Ids) -> None:
        """Join whatever another forest has joined, given that forest's `parent`."""
        _merge(self.parent, parent)

    def parts(self) -> Parts:
        _flatten(self.parent)
        row_roots = self.parent[::2]
        column_roots = self.parent[1::2]
        return Parts(
            part=row_roots >> 1, odd=row_roots == column_roots, side=row_roots > column_roots
        )


@inline
def link(parent: Ids, i: int, j: int) -> bool:
    """Add the entry (i, j). Return True if both ends already lie in parts with odd cycles.

    Such parts are left apart: nothing is learnt by joining them, and small parts make
    `proves_solvable` sharper.
    """
    a = _root(parent, 2 * i)
    b = _root(parent, 2 * j)
    # For a root r, `r | 1` is the column node of the part's lowest index. The part has an odd cycle
    # if that node has joined the tree of the row node, and so is no longer a root.
    if parent[a | 1] != a | 1 and parent[b | 1] != b | 1:
        return True
    # Join row i to column j, and then column i to row j.
    for flip in range(2):
        _join(parent, a ^ flip, b ^ flip ^ 1)
    return False


def proves_solvable(parts: Parts, kept: Mask, misfit: Vector, threshold: float) -> bool:
    """Tell whether a nearly balanced matrix proves that an exactly balanced one exists.

    `parts` must be built only from balanced entries above `threshold`. `misfit` bounds how
    far each row sum is from its target. A spanning tree and one odd cycle can absorb any
    misfit of their part, with no entry moving by more than twice the total. If that leaves
    them all positive, some matrix with the same non-zeros has exactly the wanted sums, and
    then so does a scaling of this one.
    """
    if (kept & ~parts.odd).any():
        return False
    if 2 * misfit.sum() < threshold:
        return True  # This saves summing each part on its own.
    worst_part_misfit = np.bincount(parts.part, misfit).max()
    return bool(2 * worst_part_misfit < threshold)


def equalise_sides(theta: Vector, parts: Parts, kept: Mask) -> None:
    """Give both sides of each bipartite part the same mean log weight, in place.

    That changes no balanced entry, and makes the weights independent of the solver's path.
    """
    members = np.flatnonzero(kept & ~parts.odd)
    if not members.size:
        return
    _, part_numbers = np.unique(parts.part[members], return_inverse=True)
    sides = 2 * part_numbers + parts.side[members]
    means = np.bincount(sides, theta[members]) / np.bincount(sides)
    opposite_sides = sides ^ 1
    theta[members] -= (means[sides] - means[opposite_sides]) / 2


@kernel
def _root(parent: Ids, node: int) -> int:
    """Return the root of a node's tree, and halve the path to it on the way."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _join(parent: Ids, a: int, b: int) -> None:
    root_a = _root(parent, a)
    root_b = _root(parent, b)
    parent[max(root_a, root_b)] = min(root_a, root_b)


@kernel
def _merge(parent: Ids, other: Ids) -> None:
    for node in range(len(parent)):
        _join(parent, node, other[node])


@kernel
def _flatten(parent: Ids) -> None:
    """Point every node at its root. One sweep is enough, since a parent comes before its child."""
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]
