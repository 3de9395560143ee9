"""The zeta and Möbius transforms of grids and of orders given by a graph."""

import math
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hicbalance._arrays import Indices, Vector
from hicbalance._errors import InputError
from hicbalance._jit import kernel


class Order(Protocol):
    """A partial order on 0 … size − 1, whose bottom is 0."""

    @property
    def size(self) -> int: ...

    def transform(self, vector: Vector, inverse: bool = False, transpose: bool = False) -> Vector:
        """Multiply by ζ, which gives each element the sum over all at or above it.

        With `transpose` the sum is over all at or below. With `inverse` the sums are undone.
        """

    def greatest_above(self, scores: Indices) -> Indices:
        """Return for each element the greatest score of any strictly above it, or −1 if none."""


class GridOrder:
    """The cells of an array in C order, where one is below another if it is so along every axis.

    Its ζ is a cumulative sum along each axis in turn.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.size = math.prod(shape)
        # For each axis there is a shape of three dimensions that has it in the middle.
        self._views = []
        for axis, side in enumerate(shape):
            before = math.prod(shape[:axis])
            after = math.prod(shape[axis + 1 :])
            self._views.append((before, side, after))

    def transform(self, vector: Vector, inverse: bool = False, transpose: bool = False) -> Vector:
        result = np.array(vector, np.float64)
        for view in self._views:
            _sweep(result.reshape(view), inverse, transpose)
        return result

    def greatest_above(self, scores: Indices) -> Indices:
        at_or_above = scores.copy()
        for view in self._views:
            downwards = at_or_above.reshape(view)[:, ::-1]
            np.maximum.accumulate(downwards, axis=1, out=downwards)
        # Whatever is strictly above a cell is at or above its next neighbour along some axis.
        strictly_above = np.full(self.size, -1)
        for view in self._views:
            cells = strictly_above.reshape(view)[:, :-1]
            neighbours = at_or_above.reshape(view)[:, 1:]
            np.maximum(cells, neighbours, out=cells)
        return strictly_above


@kernel
def _sweep(array: Vector, inverse: bool, transpose: bool) -> None:
    """Take running sums along the middle axis in place, or with `inverse` differences."""
    outer, side, inner = array.shape
    sign = -1.0 if inverse else 1.0
    for i in range(outer):
        for step in range(1, side):
            # Sums read entries that are already done, and differences those that are not.
            j = step if transpose != inverse else side - step
            to, source = (j, j - 1) if transpose else (j - 1, j)
            for k in range(inner):
                array[i, to, k] += sign * array[i, source, k]


class GraphOrder:
    """The order that a directed acyclic graph generates. It stores each comparable pair."""

    def __init__(self, edges: Indices) -> None:
        self.size = int(edges.max(initial=0)) + 1
        is_loop = edges[:, 0] == edges[:, 1]
        lower, upper = edges[~is_loop].T
        _require_bottom(upper, self.size)
        links = np.ones(len(lower), bool)
        graph = sparse.csr_array((links, (lower, upper)), shape=(self.size, self.size))
        _require_no_cycle(graph)

        above = []
        for element in range(self.size):
            reached = csgraph.breadth_first_order(graph, element, return_predecessors=False)
            above.append(reached[1:])  # The search begins with the element itself.
        counts = np.array([len(elements) for elements in above])
        # The elements strictly above x are `_above[_starts[x]:_starts[x + 1]]`.
        self._starts = np.append(0, np.cumsum(counts))
        self._above = np.concatenate(above)
        # An element has more above it than any of those have, so this puts it before all of them.
        self._upwards = np.argsort(-counts, kind="stable")

    def transform(self, vector: Vector, inverse: bool = False, transpose: bool = False) -> Vector:
        result = np.array(vector, np.float64)
        # Sums must read entries that are not yet changed, and their inverse those that are done.
        sequence = self._upwards if transpose == inverse else self._upwards[::-1].copy()
        _substitute(self._starts, self._above, sequence, result, inverse, transpose)
        return result

    def greatest_above(self, scores: Indices) -> Indices:
        greatest = np.full(self.size, -1)
        below = np.repeat(np.arange(self.size), np.diff(self._starts))
        np.maximum.at(greatest, below, scores[self._above])
        return greatest


@kernel
def _substitute(
    starts: Indices, above: Indices, sequence: Indices, x: Vector, inverse: bool, transpose: bool
) -> None:
    """Multiply x by the triangular ζ or its inverse in place, taking elements in `sequence`."""
    sign = -1.0 if inverse else 1.0
    for element in sequence:
        for other in above[starts[element] : starts[element + 1]]:
            to, source = (other, element) if transpose else (element, other)
            x[to] += sign * x[source]


def _require_bottom(upper: Indices, size: int) -> None:
    """Raise unless an edge leads to every element but 0. `upper` has the edges' upper ends."""
    reached = np.unique(upper)
    if len(reached) and reached[0] == 0:
        raise InputError("An edge leads to element 0, which must be the bottom. Renumber them.")
    if len(reached) < size - 1:
        missing = np.setdiff1d(np.arange(1, len(reached) + 2), reached)[0]
        raise InputError(
            f"Element {missing} is not above element 0, the bottom. Add the edge (0, {missing})."
        )


def _require_no_cycle(graph: sparse.csr_array) -> None:
    _, labels = csgraph.connected_components(graph, connection="strong")
    is_on_cycle = np.bincount(labels)[labels] > 1
    if is_on_cycle.any():
        component = labels[np.argmax(is_on_cycle)]
        one, other = np.flatnonzero(labels == component)[:2]
        raise InputError(f"Elements {one} and {other} lie on a cycle, which no order can have.")
