"""An array times one factor a margin, as a problem for the Newton solver.

The cells are grouped by one margin, which is met exactly at every θ by rescaling each group to
its total. That takes its unknowns out of the problem (J becomes a Schur complement, still one
pass), halves the CG steps on a matrix, and keeps every cell finite however long a step is.
A symmetric array has no margin to spare: it has no totals, and its groups are only batches.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.scaling.cells import Cells, absorb, product, rank_cells, weigh
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.sketch import LEAST_ROOM, Costs, Sketch, heaviest_octaves
from hicbalance._threads import ONE_THREAD, ThreadPool, Value

NOTHING: Vector = np.empty(0)
# A pass multiplies by exp(θ − anchor), so it takes no exponential a cell. When that could move
# a log p further than this, the anchor moves to θ.
DRIFT = 100.0
# Rescaling cancels most of a smooth direction, so θ may move this much further than a log p.
SMOOTHNESS = 30.0
PATIENCE, RENEWAL = 50, 10
SKETCH_A_SUM, LEAST_SKETCH = 32, 1 << 18
MOST_LANES = 16
LEAST_CELLS = 1 << 18  # Fewer are done before another thread has woken.
CELLS_AN_UNKNOWN = 8  # With fewer, adding up the lanes' vectors would be much of a pass.


class Lane(NamedTuple):
    groups: slice
    cells: Cells
    totals: Vector


class Lanes:
    """Runs of groups with about as many cells each, which threads share out.

    Their number depends on the array alone, so a pass gives the same bits on any threads.
    """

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


@dataclass(frozen=True)
class ScaledPoint:
    lanes: Lanes
    p: Vector
    eta: Vector
    mass: Vector
    diagonal: Vector

    def jacobian(self, vector: Vector, out: Vector) -> None:
        self.lanes.add_up(
            lambda lane, own: product(lane.cells, self.p, lane.totals, vector, own), out
        )

    def precondition(self, vector: Vector, out: Vector) -> None:
        np.divide(vector, self.diagonal, out=out)

    def sketch(self, most: int) -> Sketch:
        """Link the sums of the heaviest cells. The groups get rows too, which keeps it sparse."""
        cells, totals = self.lanes.cells, self.lanes.totals
        octaves, inverses = np.empty(len(self.p), np.uint8), 1 / self.diagonal
        counts = self.lanes.map(
            lambda lane: rank_cells(lane.cells, self.p, lane.totals, inverses, octaves)
        )
        pairs = list(combinations(range(len(cells.owners) + bool(len(totals))), 2))
        heavy, _ = heaviest_octaves(np.sum(counts, axis=0), most // len(pairs))
        chosen = np.flatnonzero(octaves < heavy)
        lines, along = np.divmod(chosen, cells.width)
        sums = list(cells.owners[:, lines] + along * cells.strides.astype(np.int64)[:, None])
        if len(totals):
            sums.append(len(self.eta) - 1 + np.searchsorted(cells.groups, lines, side="right"))
        rows, columns = np.hstack([np.array([sums[a], sums[b]], np.int32) for a, b in pairs])
        scales = np.append(self.diagonal, totals) ** -0.5
        values = np.tile(self.p[chosen], len(pairs)) * scales[rows] * scales[columns]
        return Sketch(rows, columns, values, scales, passes=1)


class ScaledArray:
    """The cells values**power · exp(Zθ).

    Without a `power`, the values are used as they stand, and must be far from overflow.
    """

    def __init__(
        self,
        cells: Cells,
        values: Vector,
        totals: Vector,
        targets: Vector,
        power: float | None = None,
        threads: ThreadPool = ONE_THREAD,
    ) -> None:
        self.cells, self.totals, self.targets = cells, totals, targets
        self.blocks = Blocks([0, len(targets)], threads)
        entries = max(SKETCH_A_SUM * (len(targets) + len(totals)), LEAST_SKETCH)
        self.costs = Costs(PATIENCE, RENEWAL, entries, lambda: max(LEAST_ROOM, 8 * values.nbytes))
        self._lanes = Lanes(cells, totals, len(targets), threads)
        self._values, self._power = values, power or 1.0
        self._anchor = np.zeros(len(targets))
        self._anchored = values
        self._shifts = np.zeros(len(totals))
        self._stale = power is not None

    def at(self, theta: Vector) -> ScaledPoint:
        p = np.empty(len(self._values))
        eta, sums = self._weigh(theta, p)
        mass = (self.totals * (np.log(sums) + self._shifts) if len(self.totals) else sums).sum()
        diagonal = np.maximum(eta, 1e-100 * self.targets)
        return ScaledPoint(self._lanes, p, eta, np.array([mass]), diagonal)

    def eta(self, theta: Vector) -> Vector:
        """Return η alone, without storing the cells."""
        return self._weigh(theta, NOTHING)[0]

    def log_sums(self, theta: Vector) -> Vector:
        """Return the log of each group's sum before it is rescaled."""
        return np.log(self._weigh(theta, NOTHING)[1]) + self._shifts

    def correction(self, eta: Vector, part: slice) -> Vector:
        """Return Sinkhorn's change to one margin's θ."""
        # In a symmetric array a cell lies above several unknowns of the one margin.
        repeats = 1 if len(self.totals) else len(self.cells.owners)
        return -np.log(np.maximum(eta[part] / self.targets[part], 1e-300)) / repeats

    def reach(self, direction: Vector) -> Vector:
        reach = len(self.cells.owners) * self.blocks.peak(direction)
        return reach / SMOOTHNESS if len(self.totals) else reach

    def _weigh(self, theta: Vector, p: Vector) -> tuple[Vector, Vector]:
        drift = len(self.cells.owners) * np.abs(theta - self._anchor).max(initial=0.0)
        if self._stale or drift > DRIFT:
            if self._anchored is self._values:
                self._anchored = np.empty(len(self._values))
            given = self._values, self._power, theta, self._anchored
            self._lanes.map(lambda lane: absorb(lane.cells, *given, self._shifts[lane.groups]))
            self._anchor, self._stale = theta.copy(), False
        eta, sums = np.empty(len(theta)), np.empty(len(self.cells.groups) - 1)
        arrays = self._anchored, np.exp(theta - self._anchor)
        self._lanes.add_up(
            lambda lane, own: weigh(lane.cells, *arrays, lane.totals, sums[lane.groups], own, p),
            eta,
        )
        return eta, sums
