"""Preconditioned conjugate gradients on a Jacobian, for all blocks in shared products."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._engine.solver.protocol import Model, Point

# Below this curvature, relative to the preconditioner's, a direction is in the null space.
FLAT = 1e-14
SPENT = 1e-30  # Below this share of its first energy, a residual has nothing left to give.


class Factor(Protocol):
    """A stronger preconditioner than a point's own: the inverse of J, raised by a `shift`."""

    shift: float

    def solve(self, vector: Vector, out: Vector) -> None: ...


class LinearSolution(NamedTuple):
    direction: Vector
    residual: Vector
    solved: Mask
    products: int
    met_flat: bool  # Whether some block ended at a direction in the null space.
    gave_up: bool


def conjugate_gradients(
    model: Model,
    point: Point,
    residual: Vector,
    forcing: Vector,
    max_products: int,
    factor: Factor | None = None,
    give_up: Callable[[int, Vector], bool] | None = None,
) -> LinearSolution:
    """Solve J·direction = residual, overwriting `residual`.

    A block is done once its worst residual, relative to the targets, has shrunk by its
    `forcing` factor; one with a factor of 1 or more is left at zero. The worst entry is
    used, not the usual norm, because it is what the outer iteration is judged by.
    `give_up` is shown the products and the direction so far, whenever there is more to do.
    """
    blocks = model.blocks
    direction, search, work = np.zeros(blocks.size), np.zeros(blocks.size), np.empty(blocks.size)
    error = blocks.peak(residual, model.targets)
    goal = forcing * error
    active = error > goal
    energy = np.ones(blocks.count)
    precondition = factor.solve if factor else point.precondition
    flat, spent = (FLAT / factor.shift, SPENT) if factor else (FLAT, 0.0)
    products, met_flat, gave_up = 0, False, False
    while active.any() and products < max_products and not gave_up:
        precondition(residual, work)
        previous, energy = energy, blocks.dot(residual, work)
        if not products:
            floor = spent * energy
        active &= energy > floor
        blocks.update(search, _ratio(energy, previous, active), active.astype(np.float64), work)
        point.jacobian(search, work)
        products += 1
        curvature = blocks.dot(search, work)
        curved = curvature > flat * energy
        met_flat |= bool((active & ~curved).any())
        active &= curved
        length = _ratio(energy, curvature, active)
        blocks.update(direction, 1.0, length, search)
        blocks.update(residual, 1.0, -length, work)
        error = blocks.peak(residual, model.targets)
        active &= error > goal
        gave_up = bool(give_up and active.any() and give_up(products, direction))
    return LinearSolution(direction, residual, error <= goal, products, met_flat, gave_up)


def _ratio(top: Vector, bottom: Vector, active: Mask) -> Vector:
    ratio = np.zeros_like(top)
    np.divide(top, bottom, out=ratio, where=active & (bottom > 0))
    return ratio
