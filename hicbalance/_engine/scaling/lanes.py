"""Passes over an array's cells on threads, with the same bits on any number of them."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.scaling.cells import Cells
from hicbalance._threads import ThreadPool

Value = TypeVar("Value")

MOST_LANES = 16
LEAST_CELLS = 1 << 18  # Fewer are done before another thread has woken.
CELLS_AN_UNKNOWN = 8  # With fewer, adding up the lanes' vectors would be much of a pass.


class Lane(NamedTuple):
    groups: slice
    cells: Cells
    totals: Vector


class Lanes:
    """Runs of groups with about as many cells each. Their number depends on the array alone."""

    def __init__(self, cells: Cells, totals: Vector, unknowns: int, threads: ThreadPool) -> None:
        self.cells, self.totals, self._threads = cells, totals, threads
        lines = int(cells.groups[-1])
        affordable = lines * cells.width // max(LEAST_CELLS, CELLS_AN_UNKNOWN * unknowns)
        count = 1 << min(max(affordable, 1), MOST_LANES).bit_length() - 1
        edges = np.searchsorted(cells.groups, np.arange(count + 1) * lines // count).tolist()
        self._lanes = [
            Lane(slice(lo, hi), cells._replace(groups=cells.groups[lo : hi + 1]), totals[lo:hi])
            for lo, hi in pairwise(edges)
        ]
        self._vectors = np.empty((count - 1, unknowns))

    def map(self, job: Callable[[Lane], Value]) -> list[Value]:
        return self._threads.map(job, self._lanes)

    def add_up(self, job: Callable[[Lane, Vector], None], out: Vector) -> None:
        """Have `job` add to a vector of zeros in each lane, and write their sum to `out`."""
        vectors = [out, *self._vectors]

        def work(number: int) -> None:
            vectors[number].fill(0.0)
            job(self._lanes[number], vectors[number])

        self._threads.map(work, range(len(vectors)))
        for vector in self._vectors:
            out += vector
