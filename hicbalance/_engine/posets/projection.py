"""The e-projection on any poset, as a problem for the Newton solver.

The distribution is left unnormalised, with θ(⊥) as one more unknown and η(⊥) = 1 as its target.
A ζ that sums over long chains ruins the conditioning, so both preconditioners undo it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from hicbalance._arrays import Indices, Vector
from hicbalance._engine.posets.orders import Order
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.newton import Stopping, newton
from hicbalance._engine.solver.sketch import LEAST_ROOM, Costs, Sketch
from hicbalance._errors import ConvergenceError

MOST_PASSES = 100_000
LEAST_PATIENCE = 50

Transform = Callable[[Vector], Vector]


@dataclass(frozen=True)
class ProjectionPoint:
    model: "Projection"
    p: Vector
    eta: Vector
    mass: Vector
    approximate_inverse: Transform

    def jacobian(self, vector: Vector, out: Vector) -> None:
        out[:] = self.model.expect(self.p * self.model.lift(vector))

    def precondition(self, vector: Vector, out: Vector) -> None:
        out[:] = self.approximate_inverse(vector)

    def sketch(self, most: int) -> Sketch | None:
        """Return all of J, at one product a column: the paper's own dense solve."""
        size = len(self.eta)
        if size * (size - 1) // 2 > most:
            return None
        matrix = np.eye(size)
        for row in matrix:
            self.jacobian(row, row)
        scales = np.maximum(matrix.diagonal(), 1e-100 * self.model.targets) ** -0.5
        rows, columns = np.array(np.triu_indices(size, 1), np.int32)
        values = matrix[rows, columns] * scales[rows] * scales[columns]
        return Sketch(rows, columns, values, scales, passes=size)


class Projection:
    """The distributions exp(base + Zθ), where Z is ζ on `subset`, which starts with the bottom."""

    def __init__(self, order: Order, base: Vector, subset: Indices, targets: Vector) -> None:
        self.order, self.base, self.subset, self.targets = order, base, subset, targets
        self.blocks = Blocks([0, len(subset)])
        patience = max(LEAST_PATIENCE, len(subset))
        self.costs = Costs(patience, patience // 2, len(subset) ** 2 // 2, lambda: LEAST_ROOM)
        self._support = base > -np.inf
        self._mostly_free = 2 * len(subset) > order.size and bool(self._support.all())
        if not self._mostly_free:
            ranked = np.argsort(targets, kind="stable")
            ranks = np.full(order.size, -1)
            ranks[subset[ranked]] = np.arange(len(subset))
            heaviest = order.greatest_above(ranks)[subset]
            self._lower = np.flatnonzero(heaviest >= 0)
            self._upper = ranked[heaviest[self._lower]]

    def lift(self, vector: Vector, inverse: bool = False) -> Vector:
        """Return Z·vector, or with `inverse` the same columns of μ times it."""
        full = np.zeros(self.order.size)
        full[self.subset] = vector
        return self.order.transform(full, inverse=inverse, transpose=not inverse)

    def expect(self, cells: Vector, inverse: bool = False) -> Vector:
        """The transpose of `lift`."""
        return self.order.transform(cells, inverse=inverse, transpose=inverse)[self.subset]

    def at(self, theta: Vector) -> ProjectionPoint:
        p = np.exp(self.base + self.lift(theta))
        eta = self.expect(p)
        inverse = self._inverse_metric(p) if self._mostly_free else self._differences(eta)
        return ProjectionPoint(self, p, eta, eta[:1], inverse)

    def reach(self, direction: Vector) -> Vector:
        return np.array([np.abs(self.lift(direction)).max(where=self._support, initial=0.0)])

    def _inverse_metric(self, p: Vector) -> Transform:
        """J⁻¹, but for a term whose rank is the number of elements outside the subset."""
        floored = np.maximum(p, 1e-12 * p.max())
        return lambda vector: self.expect(self.lift(vector, True) / floored, True)

    def _differences(self, eta: Vector) -> Transform:
        """The diagonal, once each unknown has given up the cells of the heaviest one above it.

        On the grid of matrix balancing, that turns cumulative sums back into row and column sums.
        """
        lower, upper = self._lower, self._upper

        def difference(vector: Vector) -> Vector:
            result = vector.copy()
            result[lower] -= vector[upper]
            return result

        diagonal = np.maximum(difference(eta), 1e-12 * np.maximum(eta, 1e-100 * self.targets))

        def apply(vector: Vector) -> Vector:
            scaled = difference(vector) / diagonal
            return scaled - np.bincount(upper, scaled[lower], len(scaled))

        return apply


def project(
    order: Order, bases: Sequence[Vector], subset: Indices, targets: Vector, rtol: float
) -> Vector:
    """Return the distribution with η = `targets` on `subset`, and a base's θ elsewhere.

    The `bases` are logs of members of that one family; the search starts at the nearest.
    """
    subset, targets = np.append(0, subset), np.append(1.0, targets)
    starts = [base - logsumexp(base) for base in bases]

    def objective(start: Vector) -> float:
        return -float(targets @ order.transform(start, inverse=True, transpose=True)[subset])

    base = min(starts, key=objective) if len(starts) > 1 else starts[0]
    model = Projection(order, base, subset, targets)
    solution = newton(model, np.zeros(len(subset)), Stopping(rtol, max_passes=MOST_PASSES))
    if not solution.converged:
        worst = int(np.argmax(np.abs(solution.eta - targets) / targets))
        raise ConvergenceError(
            f"No projection found: η at element {subset[worst]} stopped at "
            f"{solution.eta[worst]:.12g}, not {targets[worst]:.12g}. Either no distribution on "
            "this support has the targets, or its probabilities span too wide a range for rtol."
        )
    return model.at(solution.theta).p
