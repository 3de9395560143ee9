"""Preconditioned conjugate gradients on a Jacobian J. All blocks share each product."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._engine.solver.protocol import Model, Point

# Below this curvature, relative to the preconditioner's, a direction is in the null space.
MIN_CURVATURE = 1e-14
# With a factor, a residual whose energy is below this share of its first is only rounding.
MIN_ENERGY_SHARE = 1e-30


class Factor(Protocol):
    """A stronger preconditioner than a point's own. It inverts J with `shift` on its diagonal."""

    shift: float

    def solve(self, vector: Vector, out: Vector) -> None: ...


class LinearSolution(NamedTuple):
    direction: Vector
    residual: Vector
    solved: Mask
    products: int
    met_flat: bool  # This tells whether some block ended at a direction in the null space.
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

    Whenever there is more to do, `give_up` is shown the number of products and the direction so
    far, and may end the solve.
    """
    blocks = model.blocks
    if factor:
        precondition = factor.solve
        min_curvature = MIN_CURVATURE / factor.shift
        min_energy_share = MIN_ENERGY_SHARE
    else:
        precondition = point.precondition
        min_curvature = MIN_CURVATURE
        min_energy_share = 0.0

    direction = np.zeros(blocks.size)
    search = np.zeros(blocks.size)
    work = np.empty(blocks.size)
    error = blocks.peak(residual, model.targets)
    goal = forcing * error
    active = error > goal
    # The energy is the residual's squared length, as the preconditioner measures it.
    energy = np.ones(blocks.count)
    products = 0
    met_flat = False
    gave_up = False
    while active.any() and products < max_products and not gave_up:
        precondition(residual, work)
        previous_energy = energy
        energy = blocks.dot(residual, work)
        if products == 0:
            min_energy = min_energy_share * energy
        active &= energy > min_energy
        momentum = _ratio(energy, previous_energy, active)
        blocks.update(search, momentum, active.astype(np.float64), work)

        point.jacobian(search, work)
        products += 1
        curvature = blocks.dot(search, work)
        is_curved = curvature > min_curvature * energy
        met_flat |= bool((active & ~is_curved).any())
        active &= is_curved

        length = _ratio(energy, curvature, active)
        blocks.update(direction, 1.0, length, search)
        blocks.update(residual, 1.0, -length, work)
        error = blocks.peak(residual, model.targets)
        active &= error > goal
        if give_up and active.any():
            gave_up = give_up(products, direction)
    return LinearSolution(direction, residual, error <= goal, products, met_flat, gave_up)


def _ratio(top: Vector, bottom: Vector, active: Mask) -> Vector:
    """Divide in the active blocks, and give the others 0."""
    ratio = np.zeros_like(top)
    np.divide(top, bottom, out=ratio, where=active & (bottom > 0))
    return ratio
