"""An array times one factor a margin, as a problem for the Newton solver.

The cells are grouped by one margin, which is met exactly at every θ by rescaling each group to
its total. That takes its unknowns out of the problem (J becomes a Schur complement, still one
pass), halves the CG steps on a matrix, and keeps every cell finite however long a step is.
A symmetric array has no margin to spare: it has no totals, and its groups are only batches.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.scaling.cells import Cells, absorb, product, weigh
from hicbalance._engine.solver.blocks import Blocks

NOTHING: Vector = np.empty(0)
# A pass multiplies by exp(θ − anchor), so it takes no exponential a cell. When that could move
# a log p further than this, the anchor moves to θ.
DRIFT = 100.0
# Rescaling cancels most of a smooth direction, so θ may move this much further than a log p.
SMOOTHNESS = 30.0


@dataclass(frozen=True)
class ScaledPoint:
    cells: Cells
    totals: Vector
    p: Vector
    eta: Vector
    mass: Vector
    diagonal: Vector

    def jacobian(self, vector: Vector, out: Vector) -> None:
        out.fill(0.0)
        product(self.cells, self.p, self.totals, vector, out)

    def precondition(self, vector: Vector, out: Vector) -> None:
        np.divide(vector, self.diagonal, out=out)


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
    ) -> None:
        self.cells, self.totals, self.targets = cells, totals, targets
        self.blocks = Blocks([0, len(targets)])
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
        return ScaledPoint(self.cells, self.totals, p, eta, np.array([mass]), diagonal)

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

    def start(self, theta: Vector, parts: Sequence[slice]) -> Vector:
        """Correct each margin once, at one pass each: a starting point for Newton."""
        theta = theta.copy()
        for part in parts:
            theta[part] += self.correction(self.eta(theta), part)
        return theta

    def reach(self, direction: Vector) -> Vector:
        reach = len(self.cells.owners) * self.blocks.peak(direction)
        return reach / SMOOTHNESS if len(self.totals) else reach

    def _weigh(self, theta: Vector, p: Vector) -> tuple[Vector, Vector]:
        drift = len(self.cells.owners) * np.abs(theta - self._anchor).max(initial=0.0)
        if self._stale or drift > DRIFT:
            if self._anchored is self._values:
                self._anchored = np.empty(len(self._values))
            absorb(self.cells, self._values, self._power, theta, self._anchored, self._shifts)
            self._anchor, self._stale = theta.copy(), False
        eta, sums = np.zeros(len(theta)), np.empty(len(self.cells.groups) - 1)
        weigh(self.cells, self._anchored, np.exp(theta - self._anchor), self.totals, sums, eta, p)
        return eta, sums
