"""Sinkhorn–Knopp, or iterative proportional fitting: the baseline that Newton is measured by."""

from collections.abc import Sequence

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.scaling.scaled import ScaledArray
from hicbalance._engine.solver.newton import Outcome, Solution, Step, Stopping


def sinkhorn(
    model: ScaledArray, parts: Sequence[slice], start: Vector, stopping: Stopping
) -> Solution:
    """Rescale one part of the unknowns after another, at one pass each. A step is a full round."""
    theta = start.copy()
    eta = model.eta(theta)
    history: list[Step] = []
    while True:
        errors = model.blocks.peak(eta - model.targets, model.targets)
        history.append(Step(len(history), float(errors[0]), 1 + len(history) * len(parts)))
        outcomes = np.where(errors <= stopping.rtol, Outcome.CONVERGED, Outcome.OUT_OF_STEPS)
        if outcomes[0] == Outcome.CONVERGED or history[-1].passes >= stopping.max_passes:
            return Solution(theta, eta, errors, outcomes, tuple(history))
        for part in parts:
            theta[part] += model.correction(eta, part)
            eta = model.eta(theta)
