"""The e-projection on any poset, as a problem for the Newton solver.

It finds the distribution whose η has given values on a subset of the elements, and whose θ is that
of a base distribution everywhere else. The unknowns are the changes of θ on the subset. Matrix
balancing is the special case in which η fixes the row and column sums.

The package's `__init__.py` defines η, θ, ζ and μ. The method is that of Sugiyama, Nakahara and
Tsuda (2017), and ⊥ is the bottom element.

The distribution is left unnormalised, with θ(⊥) as one more unknown and η(⊥) = 1 as its target.
A ζ that sums over long chains ruins the conditioning, so both preconditioners undo those sums.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from hicbalance._arrays import Indices, Vector
from hicbalance._engine.posets.orders import Order
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.newton import Stopping, newton
from hicbalance._engine.solver.sketch import MIN_FACTOR_BYTES, Costs, Sketch
from hicbalance._errors import ConvergenceError

# A projection that has not converged after this many passes is given up.
MAX_PROJECTION_PASSES = 100_000
# A dense solve costs one product per unknown, so it is tried only after that many products of
# conjugate gradients, and never before this many.
MIN_PRODUCTS_BEFORE_DENSE = 50

Transform = Callable[[Vector], Vector]


@dataclass(frozen=True)
class ProjectionPoint:
    """The problem at one θ, with the unnormalised distribution `p`. It is the solver's `Point`."""

    model: "Projection"
    p: Vector
    eta: Vector
    mass: Vector
    approximate_inverse: Transform

    def jacobian(self, vector: Vector, out: Vector) -> None:
        out[:] = self.model.to_subset(self.p * self.model.from_subset(vector))

    def precondition(self, vector: Vector, out: Vector) -> None:
        out[:] = self.approximate_inverse(vector)

    def sketch(self, most: int) -> Sketch | None:
        """Return the whole Jacobian if it fits in `most` entries, so that it is solved densely."""
        size = len(self.eta)
        if size * (size - 1) // 2 > most:
            return None
        jacobian = np.eye(size)
        for row in jacobian:
            self.jacobian(row, out=row)
        diagonal = np.maximum(jacobian.diagonal(), 1e-100 * self.model.targets)
        scales = diagonal**-0.5
        rows, columns = np.array(np.triu_indices(size, 1), np.int32)
        values = jacobian[rows, columns] * scales[rows] * scales[columns]
        return Sketch(rows, columns, values, scales, passes=size)


class Projection:
    """The distributions exp(base + Zθ), among which the solver looks for the one with the targets.

    Z holds the columns of ζᵀ for the elements of `subset`, of which the first is the bottom.
    """

    def __init__(self, order: Order, base: Vector, subset: Indices, targets: Vector) -> None:
        self.order = order
        self.base = base
        self.subset = subset
        self.targets = targets
        self.blocks = Blocks([0, len(subset)])
        patience = max(MIN_PRODUCTS_BEFORE_DENSE, len(subset))
        self.costs = Costs(
            patience=patience,
            renewal=patience // 2,
            entries=len(subset) ** 2 // 2,
            room=lambda: MIN_FACTOR_BYTES,
        )
        self._support = base > -np.inf
        self._uses_inverse_metric = 2 * len(subset) > order.size and bool(self._support.all())
        if not self._uses_inverse_metric:
            self._lower, self._upper = _pair_with_heaviest_above(order, subset, targets)

    def from_subset(self, vector: Vector, inverse: bool = False) -> Vector:
        """Return Z·vector, which has a value per element. With `inverse`, use μ in place of ζᵀ."""
        padded = np.zeros(self.order.size)
        padded[self.subset] = vector
        return self.order.transform(padded, inverse=inverse, transpose=not inverse)

    def to_subset(self, values: Vector, inverse: bool = False) -> Vector:
        """Multiply by the transpose of `from_subset`. For a distribution that gives its η."""
        return self.order.transform(values, inverse=inverse, transpose=inverse)[self.subset]

    def at(self, theta: Vector) -> ProjectionPoint:
        p = np.exp(self.base + self.from_subset(theta))
        eta = self.to_subset(p)
        if self._uses_inverse_metric:
            preconditioner = self._inverse_metric(p)
        else:
            preconditioner = self._inverse_diagonal_of_differences(eta)
        mass = eta[:1]  # The bottom's η is the sum of p.
        return ProjectionPoint(self, p, eta, mass, preconditioner)

    def reach(self, direction: Vector) -> Vector:
        """Return the most that a step along `direction` changes any log probability."""
        log_changes = np.abs(self.from_subset(direction))
        return np.array([log_changes.max(where=self._support, initial=0.0)])

    def _inverse_metric(self, p: Vector) -> Transform:
        """Return the preconditioner for a subset that holds most elements.

        It is the Jacobian's inverse, except for a term whose rank is the number of other elements.
        """
        floored = np.maximum(p, 1e-12 * p.max())

        def apply(vector: Vector) -> Vector:
            changes = self.from_subset(vector, inverse=True)
            return self.to_subset(changes / floored, inverse=True)

        return apply

    def _inverse_diagonal_of_differences(self, eta: Vector) -> Transform:
        """Return the preconditioner for a small subset.

        From each η it subtracts the largest η above it, and takes the Jacobian of these differences
        to be diagonal. On the grid of matrix balancing, that turns cumulative sums back into row
        and column sums.
        """
        lower = self._lower
        upper = self._upper

        def differences(vector: Vector) -> Vector:
            result = vector.copy()
            result[lower] -= vector[upper]
            return result

        floor = 1e-12 * np.maximum(eta, 1e-100 * self.targets)
        diagonal = np.maximum(differences(eta), floor)

        def apply(vector: Vector) -> Vector:
            scaled = differences(vector) / diagonal
            # This is the transpose of `differences`, which keeps the whole map symmetric.
            return scaled - np.bincount(upper, scaled[lower], len(scaled))

        return apply


def _pair_with_heaviest_above(
    order: Order, subset: Indices, targets: Vector
) -> tuple[Indices, Indices]:
    """Pair each unknown that has others above it with the one of them whose target is largest."""
    by_target = np.argsort(targets, kind="stable")
    ranks = np.full(order.size, -1)
    ranks[subset[by_target]] = np.arange(len(subset))
    best_rank_above = order.greatest_above(ranks)[subset]
    lower = np.flatnonzero(best_rank_above >= 0)
    upper = by_target[best_rank_above[lower]]
    return lower, upper


def project(
    order: Order, bases: Sequence[Vector], subset: Indices, targets: Vector, rtol: float
) -> Vector:
    """Return the distribution with η = `targets` on `subset`, and the bases' θ elsewhere.

    The `bases` are logs of distributions whose θ differ only on the subset. Any of them leads to
    the same answer, and the search starts from the nearest.
    """
    subset = np.append(0, subset)
    targets = np.append(1.0, targets)
    normalised = [base - logsumexp(base) for base in bases]

    def objective(log_p: Vector) -> float:
        theta = order.transform(log_p, inverse=True, transpose=True)
        return -float(targets @ theta[subset])

    base = min(normalised, key=objective) if len(normalised) > 1 else normalised[0]
    model = Projection(order, base, subset, targets)
    stopping = Stopping(rtol, max_passes=MAX_PROJECTION_PASSES)
    solution = newton(model, np.zeros(len(subset)), stopping)
    if not solution.converged:
        worst = int(np.argmax(np.abs(solution.eta - targets) / targets))
        raise ConvergenceError(
            f"No projection found: η at element {subset[worst]} stopped at "
            f"{solution.eta[worst]:.12g}, not {targets[worst]:.12g}. Either no distribution on "
            "this support has the targets, or its probabilities span too wide a range for rtol."
        )
    return model.at(solution.theta).p
