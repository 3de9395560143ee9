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
        """Multiply by ζ, which sums over everything above, or by its inverse or transpose."""

    def greatest_above(self, scores: Indices) -> Indices:
        """Return the greatest score strictly above each element, or −1."""


class GridOrder:
    """A product of chains, in C order. Its ζ is a cumulative sum along each axis."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.size = math.prod(shape)
        self._views = [
            (math.prod(shape[:axis]), side, math.prod(shape[axis + 1 :]))
            for axis, side in enumerate(shape)
        ]

    def transform(self, vector: Vector, inverse: bool = False, transpose: bool = False) -> Vector:
        result = np.array(vector, np.float64)
        for view in self._views:
            _sweep(result.reshape(view), inverse, transpose)
        return result

    def greatest_above(self, scores: Indices) -> Indices:
        inclusive, strict = scores.copy(), np.full(self.size, -1)
        for view in self._views:
            flipped = inclusive.reshape(view)[:, ::-1]
            np.maximum.accumulate(flipped, axis=1, out=flipped)
        for view in self._views:
            lower = strict.reshape(view)[:, :-1]
            np.maximum(lower, inclusive.reshape(view)[:, 1:], out=lower)
        return strict


@kernel
def _sweep(array: Vector, inverse: bool, transpose: bool) -> None:
    """Take running sums, or differences, along the middle axis."""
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
        lower, upper = edges[edges[:, 0] != edges[:, 1]].T
        _require_bottom(upper, self.size)
        links = np.ones(len(lower), bool)
        graph = sparse.csr_array((links, (lower, upper)), shape=(self.size, self.size))
        _require_no_cycle(graph)
        above = [
            csgraph.breadth_first_order(graph, element, return_predecessors=False)[1:]
            for element in range(self.size)
        ]
        counts = np.array([len(elements) for elements in above])
        self._starts, self._above = np.append(0, np.cumsum(counts)), np.concatenate(above)
        # An element has more above it than any of those have.
        self._upwards = np.argsort(-counts, kind="stable")

    def transform(self, vector: Vector, inverse: bool = False, transpose: bool = False) -> Vector:
        result = np.array(vector, np.float64)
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
    """Multiply or divide by the triangular ζ in place, taking elements in a safe `sequence`."""
    sign = -1.0 if inverse else 1.0
    for element in sequence:
        for other in above[starts[element] : starts[element + 1]]:
            to, source = (other, element) if transpose else (element, other)
            x[to] += sign * x[source]


def _require_bottom(upper: Indices, size: int) -> None:
    covering = np.unique(upper)
    if len(covering) and covering[0] == 0:
        raise InputError("An edge leads to element 0, which must be the bottom. Renumber them.")
    if len(covering) < size - 1:
        missing = np.setdiff1d(np.arange(1, len(covering) + 2), covering)[0]
        raise InputError(
            f"Element {missing} is not above element 0, the bottom. Add the edge (0, {missing})."
        )


def _require_no_cycle(graph: sparse.csr_array) -> None:
    _, labels = csgraph.connected_components(graph, connection="strong")
    cyclic = np.bincount(labels)[labels] > 1
    if cyclic.any():
        one, other = np.flatnonzero(labels == labels[np.argmax(cyclic)])[:2]
        raise InputError(f"Elements {one} and {other} lie on a cycle, which no order can have.")
