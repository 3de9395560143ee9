"""Preconditioned conjugate gradients on a Jacobian, for all blocks in shared products."""

from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._engine.solver.protocol import Model, Point

# Below this curvature, relative to the preconditioner's, a direction is in the null space.
FLAT = 1e-14


class LinearSolution(NamedTuple):
    direction: Vector
    solved: Mask
    products: int


def conjugate_gradients(
    model: Model, point: Point, residual: Vector, forcing: Vector, max_products: int
) -> LinearSolution:
    """Solve J·direction = residual, overwriting `residual`.

    A block is done once its worst residual, relative to the targets, has shrunk by its
    `forcing` factor; one with a factor of 1 or more is left at zero. The worst entry is
    used, not the usual norm, because it is what the outer iteration is judged by.
    """
    blocks = model.blocks
    direction, search, work = np.zeros(blocks.size), np.zeros(blocks.size), np.empty(blocks.size)
    error = blocks.peak(residual, model.targets)
    goal = forcing * error
    active = error > goal
    energy = np.ones(blocks.count)
    products = 0
    while active.any() and products < max_products:
        point.precondition(residual, work)
        previous, energy = energy, blocks.dot(residual, work)
        blocks.update(search, _ratio(energy, previous, active), active.astype(np.float64), work)
        point.jacobian(search, work)
        products += 1
        curvature = blocks.dot(search, work)
        active &= curvature > FLAT * energy
        length = _ratio(energy, curvature, active)
        blocks.update(direction, 1.0, length, search)
        blocks.update(residual, 1.0, -length, work)
        error = blocks.peak(residual, model.targets)
        active &= error > goal
    return LinearSolution(direction, error <= goal, products)


def _ratio(top: Vector, bottom: Vector, active: Mask) -> Vector:
    ratio = np.zeros_like(top)
    np.divide(top, bottom, out=ratio, where=active & (bottom > 0))
    return ratio
