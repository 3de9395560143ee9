"""Sinkhorn–Knopp, or iterative proportional fitting: Newton's baseline, and its start."""

from collections.abc import Sequence

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.scaling.scaled import ScaledArray
from hicbalance._engine.solver.newton import Outcome, Solution, Step, Stopping


def sinkhorn(
    model: ScaledArray,
    parts: Sequence[slice],
    start: Vector,
    stopping: Stopping,
    least_gain: float = 0.0,
) -> Solution:
    """Rescale one part of the unknowns after another, at one pass each. A step is a full round.

    Stop early after a round that divides the error by less than `least_gain`.
    """
    theta = start.copy()
    eta = model.eta(theta)
    history: list[Step] = []
    while True:
        errors = model.blocks.peak(eta - model.targets, model.targets)
        history.append(Step(len(history), float(errors[0]), 1 + len(history) * len(parts)))
        outcomes = np.where(errors <= stopping.rtol, Outcome.CONVERGED, Outcome.OUT_OF_STEPS)
        gained = len(history) == 1 or history[-2].error > least_gain * history[-1].error
        slow = least_gain and not gained
        if outcomes[0] == Outcome.CONVERGED or slow or history[-1].passes >= stopping.max_passes:
            return Solution(theta, eta, errors, outcomes, tuple(history))
        for part in parts:
            theta[part] += model.correction(eta, part)
            eta = model.eta(theta)
