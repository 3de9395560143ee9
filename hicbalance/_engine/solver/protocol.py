"""What a problem must offer the Newton solver.

A problem has cells with values p = p₀·exp(Zθ), where Z is the sparse zeta matrix that says
which unknowns lie below which cells. The solver looks for the θ at which η = Zᵀp equals the
targets, by minimising the convex objective Σp − targets·θ. J = ∂η/∂θ is the Jacobian.

For a Hi-C map the cells are its pixels, θ is the log weights, and η is the balanced row sums.
"""

from typing import Protocol, runtime_checkable

from hicbalance._arrays import Vector
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.sketch import Costs, Sketch


class Point(Protocol):
    """A problem evaluated at one θ."""

    @property
    def eta(self) -> Vector:
        """The expectation coordinates, such as row sums."""

    @property
    def mass(self) -> Vector:
        """Σp of each block: the function whose gradient is η."""

    def jacobian(self, vector: Vector, out: Vector) -> None:
        """Write (∂η/∂θ)·vector to `out`."""

    def precondition(self, vector: Vector, out: Vector) -> None:
        """Write a symmetric positive approximation of (∂η/∂θ)⁻¹·vector to `out`."""

    def sketch(self, most: int) -> Sketch | None:
        """Return ∂η/∂θ in at most `most` entries, if it can be."""


@runtime_checkable
class Predicting(Protocol):
    """A point that can tell η after a short step from the Jacobian's products alone."""

    def predict(self, direction: Vector, linear_eta: Vector) -> tuple[Vector, Point] | None:
        """Return θ and the point there. `linear_eta` is η + J·direction, and is overwritten."""


class Model(Protocol):
    """A problem. Its blocks share passes but do not influence each other."""

    @property
    def blocks(self) -> Blocks: ...

    @property
    def targets(self) -> Vector:
        """The η to reach, all positive."""

    @property
    def costs(self) -> Costs: ...

    def at(self, theta: Vector) -> Point:
        """Evaluate the problem, in one pass."""

    def reach(self, direction: Vector) -> Vector:
        """Bound, for each block, how far a step along `direction` moves any log p."""
