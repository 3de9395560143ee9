"""An array times one factor per margin, as a problem for the Newton solver.

The cells are grouped by one margin, which is met exactly at every θ by rescaling each group to
its total. That takes its unknowns out of the problem: the Jacobian becomes a Schur complement,
whose product is still one pass. It also halves the CG steps on a matrix, and keeps every cell
finite however long a step is.

A symmetric array has no margin to spare. So it has no totals, and its groups are only batches.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from hicbalance._arrays import Indices, Vector
from hicbalance._engine.scaling.passes import (
    Cells,
    absorb,
    add_jacobian_product,
    rank_cells,
    scale_cells,
)
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.sketch import MIN_FACTOR_BYTES, Costs, Sketch, heaviest_octaves
from hicbalance._threads import ONE_THREAD, ThreadPool

LaneResult = TypeVar("LaneResult")

# A kernel is given this in place of an array that it is to do without.
NO_VALUES: Vector = np.empty(0)

# The values are stored already scaled to some earlier θ, the anchor. A pass then multiplies by
# exp(θ − anchor), and needs no exponential per cell. When that could move the log of a cell further
# than this, the anchor moves to θ.
MAX_LOG_DRIFT = 100.0
# Rescaling the groups cancels most of a smooth direction, so θ may move this many times further
# than the log of a cell may.
SMOOTH_STEP_FOLD = 30.0

# A linear solve tries a sketch of the Jacobian after this many products.
PRODUCTS_BEFORE_SKETCH = 50
# It replaces a sketch from an earlier step after this many.
PRODUCTS_BEFORE_RENEWAL = 10
# A first sketch has this many entries per sum, but may always have the second number.
SKETCH_ENTRIES_PER_SUM = 32
MIN_SKETCH_ENTRIES = 1 << 18

# Each lane has a vector of all unknowns to itself, so their number is limited.
MAX_LANES = 16
# A lane has at least this many cells. Fewer are done before another thread has woken.
LEAST_CELLS = 1 << 18
# With fewer cells per unknown in a lane, adding up the lanes' vectors would be much of a pass.
MIN_CELLS_PER_UNKNOWN = 8


class Lane(NamedTuple):
    """A run of groups, which one thread works through."""

    groups: slice
    cells: Cells
    totals: Vector


class Lanes:
    """The cells, cut into lanes of about equal size for the threads to share.

    The number of lanes depends on the array alone, so a pass gives the same bits on any threads.
    """

    def __init__(self, cells: Cells, totals: Vector, unknowns: int, threads: ThreadPool) -> None:
        self.cells = cells
        self.totals = totals
        self._threads = threads

        lines = int(cells.groups[-1])
        count = _count_lanes(lines * cells.width, unknowns)
        first_lines = np.arange(count + 1) * lines // count
        first_groups = np.searchsorted(cells.groups, first_lines).tolist()
        self._lanes = []
        for start, stop in pairwise(first_groups):
            own_cells = cells._replace(groups=cells.groups[start : stop + 1])
            self._lanes.append(Lane(slice(start, stop), own_cells, totals[start:stop]))
        self._vectors = np.empty((count - 1, unknowns))  # The first lane writes to the output.

    def map(self, job: Callable[[Lane], LaneResult]) -> list[LaneResult]:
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


def _count_lanes(cells: int, unknowns: int) -> int:
    """Return the largest power of two that leaves each lane enough work."""
    worthwhile = cells // max(LEAST_CELLS, MIN_CELLS_PER_UNKNOWN * unknowns)
    count = 1
    while 2 * count <= min(worthwhile, MAX_LANES):
        count *= 2
    return count


@dataclass(frozen=True)
class ScaledPoint:
    """The problem at one θ, with the scaled cells `p`. It is the solver's `Point`."""

    lanes: Lanes
    p: Vector
    eta: Vector
    mass: Vector
    diagonal: Vector  # This is η, kept above zero. It stands in for the Jacobian's diagonal.

    def jacobian(self, vector: Vector, out: Vector) -> None:
        def multiply(lane: Lane, lane_out: Vector) -> None:
            add_jacobian_product(lane.cells, self.p, lane.totals, vector, lane_out)

        self.lanes.add_up(multiply, out)

    def precondition(self, vector: Vector, out: Vector) -> None:
        np.divide(vector, self.diagonal, out=out)

    def sketch(self, most: int) -> Sketch:
        """Approximate the Jacobian by linking every two sums that share one of the heaviest cells.

        The groups get rows too, after the unknowns. Eliminating them would make the sketch dense.
        """
        sums_per_cell = len(self.lanes.cells.owners)
        if len(self.lanes.totals):
            sums_per_cell += 1
        pairs = list(combinations(range(sums_per_cell), 2))
        chosen = self._heaviest_cells(most // len(pairs))
        sums = self._sums_of(chosen)
        rows, columns = np.hstack([np.array([sums[a], sums[b]], np.int32) for a, b in pairs])
        scales = np.append(self.diagonal, self.lanes.totals) ** -0.5
        values = np.tile(self.p[chosen], len(pairs)) * scales[rows] * scales[columns]
        return Sketch(rows, columns, values, scales, passes=1)

    def _heaviest_cells(self, most: int) -> Indices:
        """Choose up to `most` cells, by the shares that they have in their sums."""
        octaves = np.empty(len(self.p), np.uint8)
        inverse_sums = 1 / self.diagonal

        def rank(lane: Lane) -> Indices:
            return rank_cells(lane.cells, self.p, lane.totals, inverse_sums, octaves)

        cells_per_octave = np.sum(self.lanes.map(rank), axis=0)
        octaves_taken, _ = heaviest_octaves(cells_per_octave, most)
        return np.flatnonzero(octaves < octaves_taken)

    def _sums_of(self, chosen: Indices) -> list[Indices]:
        """Return for each margin the row of the sketch that each of the cells belongs to."""
        cells = self.lanes.cells
        lines, along_line = np.divmod(chosen, cells.width)
        strides = cells.strides.astype(np.int64)[:, None]
        sums = list(cells.owners[:, lines] + along_line * strides)
        if len(self.lanes.totals):
            groups = np.searchsorted(cells.groups, lines, side="right") - 1
            sums.append(len(self.eta) + groups)
        return sums


class ScaledArray:
    """The cells values**power · exp(Zθ), with each group rescaled to its total.

    It is the solver's `Model`. Without a `power`, the values are used as they stand, and must be
    far from overflow.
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
        self.cells = cells
        self.totals = totals
        self.targets = targets
        self.blocks = Blocks([0, len(targets)], threads)
        sums = len(targets) + len(totals)
        self.costs = Costs(
            patience=PRODUCTS_BEFORE_SKETCH,
            renewal=PRODUCTS_BEFORE_RENEWAL,
            entries=max(SKETCH_ENTRIES_PER_SUM * sums, MIN_SKETCH_ENTRIES),
            room=lambda: max(MIN_FACTOR_BYTES, 8 * values.nbytes),
        )
        self._lanes = Lanes(cells, totals, len(targets), threads)
        self._values = values
        self._power = power or 1.0

        self._anchor = np.zeros(len(targets))
        self._anchored_values = values
        self._log_divisors = np.zeros(len(totals))  # Anchoring divides each group by a constant.
        self._needs_anchoring = power is not None

    def at(self, theta: Vector) -> ScaledPoint:
        p = np.empty(len(self._values))
        eta, group_sums = self._scale(theta, p)
        if len(self.totals):
            # With the groups rescaled, this is the function whose gradient is η.
            mass = (self.totals * (np.log(group_sums) + self._log_divisors)).sum()
        else:
            mass = group_sums.sum()
        diagonal = np.maximum(eta, 1e-100 * self.targets)
        return ScaledPoint(self._lanes, p, eta, np.array([mass]), diagonal)

    def eta(self, theta: Vector) -> Vector:
        """Return η alone, without storing the cells."""
        eta, _ = self._scale(theta, NO_VALUES)
        return eta

    def log_sums(self, theta: Vector) -> Vector:
        """Return the log of each group's sum before it is rescaled."""
        _, group_sums = self._scale(theta, NO_VALUES)
        return np.log(group_sums) + self._log_divisors

    def correction(self, eta: Vector, part: slice) -> Vector:
        """Return Sinkhorn's change to one margin's θ."""
        # In a symmetric array each cell is multiplied by several unknowns of the one margin.
        repeats = 1 if len(self.totals) else len(self.cells.owners)
        excess = np.maximum(eta[part] / self.targets[part], 1e-300)
        return -np.log(excess) / repeats

    def reach(self, direction: Vector) -> Vector:
        reach = len(self.cells.owners) * self.blocks.peak(direction)
        return reach / SMOOTH_STEP_FOLD if len(self.totals) else reach

    def _scale(self, theta: Vector, p: Vector) -> tuple[Vector, Vector]:
        """Return η, and each group's sum before rescaling. Write the cells to `p`, unless empty."""
        drift = len(self.cells.owners) * np.abs(theta - self._anchor).max(initial=0.0)
        if self._needs_anchoring or drift > MAX_LOG_DRIFT:
            self._anchor_at(theta)
        values = self._anchored_values
        factors = np.exp(theta - self._anchor)
        eta = np.empty(len(theta))
        group_sums = np.empty(len(self.cells.groups) - 1)

        def scale(lane: Lane, lane_eta: Vector) -> None:
            lane_sums = group_sums[lane.groups]
            scale_cells(lane.cells, values, factors, lane.totals, lane_sums, lane_eta, p)

        self._lanes.add_up(scale, eta)
        return eta, group_sums

    def _anchor_at(self, theta: Vector) -> None:
        if self._anchored_values is self._values:  # The user's array must not be written to.
            self._anchored_values = np.empty(len(self._values))

        def anchor(lane: Lane) -> None:
            divisors = self._log_divisors[lane.groups]
            absorb(lane.cells, self._values, self._power, theta, self._anchored_values, divisors)

        self._lanes.map(anchor)
        self._anchor = theta.copy()
        self._needs_anchoring = False
