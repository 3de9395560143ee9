"""Connected parts of a symmetric matrix, and which of them are bipartite."""

from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Mask, Vector
from hicbalance._jit import inline, kernel


class Parts(NamedTuple):
    """For each index: its part, whether that has an odd cycle, and if not, its side."""

    part: Ids
    odd: Mask
    side: Mask


class Forest:
    """Union–find over rows and columns: index i is node 2i as a row and 2i + 1 as a column.

    A part has an odd cycle exactly when its rows and columns fall into one tree. A tree's
    root is its lowest node, so the two trees of a bipartite part have roots r and r xor 1.
    """

    def __init__(self, size: int) -> None:
        self.parent: Ids = np.arange(2 * size, dtype=np.int32)

    def merge(self, parent: Ids) -> None:
        """Join whatever another forest has joined."""
        _merge(self.parent, parent)

    def parts(self) -> Parts:
        _flatten(self.parent)
        rows, columns = self.parent[::2], self.parent[1::2]
        return Parts(rows >> 1, rows == columns, rows > columns)


@inline
def link(parent: Ids, i: int, j: int) -> bool:
    """Add the entry (i, j). Return True if both ends already lie in parts with odd cycles.

    Such parts are left apart: nothing is learnt by joining them, and small parts make
    `proves_solvable` sharper.
    """
    a, b = _root(parent, 2 * i), _root(parent, 2 * j)
    if parent[a | 1] != a | 1 and parent[b | 1] != b | 1:
        return True
    for flip in range(2):
        _join(parent, a ^ flip, b ^ flip ^ 1)
    return False


def proves_solvable(parts: Parts, kept: Mask, misfit: Vector, threshold: float) -> bool:
    """Tell whether a nearly balanced matrix proves that an exactly balanced one exists.

    `parts` must be connected by balanced entries above `threshold`, and `misfit` bounds how
    far each row sum is from its target. A spanning tree and one odd cycle can absorb any
    misfit of their part, with no entry moving by more than twice the total. If that leaves
    them all positive, some matrix with the same non-zeros has exactly the wanted sums, and
    then so does a scaling of this one.
    """
    if (kept & ~parts.odd).any():
        return False
    return bool(2 * misfit.sum() < threshold) or bool(
        2 * np.bincount(parts.part, misfit).max() < threshold
    )


def level_sides(theta: Vector, parts: Parts, kept: Mask) -> None:
    """Give both sides of each bipartite part the same mean θ, which changes no product."""
    members = np.flatnonzero(kept & ~parts.odd)
    if not members.size:
        return
    sides = 2 * np.unique(parts.part[members], return_inverse=True)[1] + parts.side[members]
    means = np.bincount(sides, theta[members]) / np.bincount(sides)
    theta[members] -= (means[sides] - means[sides ^ 1]) / 2


@kernel
def _root(parent: Ids, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _join(parent: Ids, a: int, b: int) -> None:
    a, b = _root(parent, a), _root(parent, b)
    parent[max(a, b)] = min(a, b)


@kernel
def _merge(parent: Ids, other: Ids) -> None:
    for node in range(len(parent)):
        _join(parent, node, other[node])


@kernel
def _flatten(parent: Ids) -> None:
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]
