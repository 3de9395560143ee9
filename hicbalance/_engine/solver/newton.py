"""The Newton solver.

It departs from the textbook in six ways:

- Far from the solution the right-hand side is −η·log(η/target), Newton's step for log η,
  which corrects a row that is 1,000 times too heavy in one step instead of seven.
- Inner solves are only as tight as the current error, and the final tolerance, can use.
- Near the solution the objective's change drowns in rounding, so there a step is accepted
  if it lowers the error.
- Between the first step and the last, a problem may foresee η instead of evaluating it.
- Slow inner solves switch to a factor of the Jacobian's heaviest entries (`linear.py`).
- Each block has its own step length and status.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Mask, Vector
from hicbalance._engine.solver.cg import conjugate_gradients
from hicbalance._engine.solver.linear import LinearSolver
from hicbalance._engine.solver.protocol import Foreseeing, Model, Point

LONGEST_REACH = 10.0  # The most that one step may move a log p.
SUFFICIENT_DECREASE = 1e-4
MOST_HALVINGS = 20
ROUNDING, FORESEEN_ROUNDING = 1e-13, 1e-7  # Of the objective, relative to the mass.
LOOSEST_FORCING = 0.1
# The logarithmic right-hand side need not lie in the range of a singular Jacobian, so it is
# used only above this error, never with a factor, and given up after this many products.
FAR = 0.05
FAR_PRODUCTS = 30
FORESEEN = 1e-4  # Above this error, the rounding in a foreseen η cannot mislead the next step.


class Ending(IntEnum):
    """How a block ended."""

    CONVERGED = 0
    OUT_OF_STEPS = 1  # More steps may help.
    STALLED = 2  # No step helps: the tolerance is below rounding, or there is no solution.


@dataclass(frozen=True)
class Stopping:
    """When to stop. Inner solves tighten as error**forcing_power; 1 is quadratic."""

    rtol: float | Vector = 1e-8
    max_steps: int = 200
    max_passes: int = 1_000_000
    max_products: int = 2_000  # In one inner solve.
    forcing_power: float = 0.75


class Step(NamedTuple):
    """The state after one Newton step; step 0 is the starting point.

    `error` is the worst relative error of any sum, and `passes` counts the passes over the
    data so far.
    """

    step: int
    error: float
    passes: int


@dataclass(frozen=True)
class Solution:
    """Where the solver ended. `errors` and `endings` have one entry a block."""

    theta: Vector
    eta: Vector
    errors: Vector
    endings: NDArray[np.int64]
    history: tuple[Step, ...]
    cramped: bool = False  # Whether inner solves were slow for lack of memory.

    @property
    def converged(self) -> bool:
        return bool((self.endings == Ending.CONVERGED).all())


class _State(NamedTuple):
    theta: Vector
    point: Point
    gradient: Vector
    errors: Vector
    foreseen: bool = False


def newton(
    model: Model, start: Vector, stopping: Stopping, watch: Callable[[Step], None] | None = None
) -> Solution:
    """Find the θ at which the model's η meets its targets."""
    state = _evaluate(model, start)
    stalled = ~np.isfinite(state.errors)
    passes = 1
    total = model.blocks.sum(model.targets)
    history: list[Step] = []
    linear = LinearSolver(model)
    while True:
        history.append(Step(len(history), float(state.errors.max(initial=0.0)), passes))
        if watch:
            watch(history[-1])
        active = (state.errors > stopping.rtol) & ~stalled
        if not active.any() or len(history) > stopping.max_steps or passes >= stopping.max_passes:
            break
        allowed = min(stopping.max_products, stopping.max_passes - passes)
        forcing = _forcing(state, active, stopping)
        direction, sums, products = _direction(model, linear, state, forcing, allowed)
        goes_on = len(history) < stopping.max_steps and products < allowed
        foreseen = _foresee(model, state, direction, sums, forcing, stopping) if goes_on else None
        del sums  # Each is a vector less from here on.
        if foreseen:
            state, moved, trials = foreseen, active, 0
        else:
            state, moved, trials = _line_search(model, state, direction, active, total)
        del direction, foreseen
        stalled |= active & ~moved
        passes += products + trials
    endings = np.select(
        [state.errors <= stopping.rtol, stalled],
        [Ending.CONVERGED, Ending.STALLED],
        Ending.OUT_OF_STEPS,
    )
    eta = state.point.eta
    return Solution(state.theta, eta, state.errors, endings, tuple(history), linear.cramped)


def _evaluate(model: Model, theta: Vector, point: Point | None = None) -> _State:
    point = point or model.at(theta)
    gradient = model.blocks.compute(np.subtract, point.eta, model.targets)
    return _State(theta, point, gradient, model.blocks.peak(gradient, model.targets))


def _forcing(state: _State, active: Mask, stopping: Stopping) -> Vector:
    errors = np.where(active, state.errors, 1.0)
    enough = 0.8 * stopping.rtol / errors
    wanted = np.minimum(LOOSEST_FORCING, errors**stopping.forcing_power)
    # Going a little further now is cheaper than another step.
    return np.where(active, np.where(wanted < 30 * enough, enough, wanted), 1.0)


def _direction(
    model: Model, linear: LinearSolver, state: _State, forcing: Vector, allowed: int
) -> tuple[Vector, Vector, int]:
    """Return the direction, η + J·direction, and the products that it took."""
    blocks, point = model.blocks, state.point
    spent = 0
    if not linear.factor and (state.errors[forcing < 1] > FAR).any():
        pull = blocks.compute(_logarithmic_pull, point.eta, model.targets)
        aim = blocks.compute(np.add, point.eta, pull)
        bold = conjugate_gradients(model, point, pull, forcing, min(allowed, FAR_PRODUCTS))
        usable = bold.solved & (blocks.dot(state.gradient, bold.direction) < 0)
        if (usable | (forcing >= 1)).all():
            blocks.update(aim, 1.0, -1.0, bold.residual)
            return bold.direction, aim, bold.products
        spent = bold.products
        del pull, aim, bold
    plain = linear.solve(point, state.gradient, forcing, allowed)
    blocks.update(plain.residual, -1.0, 1.0, model.targets)
    return plain.direction, plain.residual, spent + plain.products


def _logarithmic_pull(eta: Vector, targets: Vector) -> Vector:
    return eta * np.log(targets / np.maximum(eta, 1e-300 * targets))


def _foresee(
    model: Model, state: _State, direction: Vector, sums: Vector,
    forcing: Vector, stopping: Stopping,
) -> _State | None:  # fmt: skip
    """Take a whole step with no pass, if it halves every error and is not the last but one."""
    active, floor = forcing < 1, np.maximum(FORESEEN, stopping.rtol)
    if not (
        isinstance(state.point, Foreseeing) and (active & (forcing * state.errors > floor)).any()
    ):
        return None
    if not (found := state.point.foresee(direction, sums)):
        return None
    trial = _evaluate(model, *found)._replace(foreseen=True)
    halved = (2 * trial.errors < state.errors)[active].all()
    return trial if halved and (trial.errors > floor)[active].any() else None


def _line_search(
    model: Model, state: _State, direction: Vector, active: Mask, total: Vector
) -> tuple[_State, Mask, int]:
    """Backtrack in every active block at once. Also return which moved, and the passes used."""
    blocks = model.blocks
    slope = blocks.dot(state.gradient, direction)
    gain = blocks.dot(model.targets, direction)
    # A mass that is a sum of logs can be near zero without rounding any less.
    noise = ROUNDING * np.maximum(np.abs(state.point.mass), 0.5 * total)
    noise *= FORESEEN_ROUNDING / ROUNDING if state.foreseen else 1
    lengths = LONGEST_REACH / np.maximum(model.reach(direction), LONGEST_REACH)
    lengths[~(active & (slope < 0))] = 0.0
    trials = 0
    while True:
        theta = blocks.compute(np.positive, state.theta)
        blocks.update(theta, 1.0, lengths, direction)
        trial = _evaluate(model, theta)
        trials += 1
        change = trial.point.mass - state.point.mass - lengths * gain
        accepted = np.where(
            -lengths * slope > noise,
            change <= SUFFICIENT_DECREASE * lengths * slope,
            (trial.errors < state.errors) & (change <= noise),
        )
        rejected = (lengths > 0) & ~accepted
        if not rejected.any():
            return trial, lengths > 0, trials
        lengths[rejected] *= 0.5 if trials < MOST_HALVINGS else 0.0
