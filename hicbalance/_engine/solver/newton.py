"""The Newton solver. `protocol.py` explains θ, η and the objective.

It departs from the textbook in six ways:

- Far from the solution, the right-hand side is −η·log(η/target), which is Newton's step for log η.
  It corrects a row that is 1,000 times too heavy in one step instead of seven.
- Inner solves are only as tight as the current error, and the final tolerance, can use.
- Near the solution the objective's change drowns in rounding, so there a step is accepted
  if it lowers the error.
- Between the first step and the last, a problem may predict η instead of evaluating it.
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
from hicbalance._engine.solver.protocol import Model, Point, Predicting

# One step may move the log of a cell by this much at most.
MAX_LOG_STEP = 10.0
# A step is accepted if the objective falls by this share of what its slope promises.
SUFFICIENT_DECREASE = 1e-4
MAX_HALVINGS = 20
# Rounding blurs the objective by this share of the mass, and by more after a predicted step.
ROUNDING = 1e-13
PREDICTED_ROUNDING = 1e-7

# An inner solve shrinks its residual by the *forcing* factor, which is at most this.
LOOSEST_FORCING = 0.1
# The last inner solve aims at this share of the tolerance, since the problem is not quite linear.
TOLERANCE_MARGIN = 0.8
# If a solve this many times tighter would end the run, it is cheaper than another step.
MAX_EXTRA_TIGHTNESS = 30

# The logarithmic right-hand side need not lie in the range of a singular Jacobian. So it is used
# only above this error, never with a factor, and it is given up after this many products.
MIN_LOGARITHMIC_ERROR = 0.05
MAX_LOGARITHMIC_PRODUCTS = 30
# Above this error, the rounding in a predicted η cannot mislead the next step.
MIN_PREDICTED_ERROR = 1e-4


class Ending(IntEnum):
    """How a block ended."""

    CONVERGED = 0
    OUT_OF_STEPS = 1  # More steps may help.
    STALLED = 2  # No step helps: the tolerance is below rounding, or there is no solution.


@dataclass(frozen=True)
class Stopping:
    """When to stop. Inner solves tighten as error**forcing_power, where 1 is quadratic."""

    rtol: float | Vector = 1e-8
    max_steps: int = 200
    max_passes: int = 1_000_000
    max_products: int = 2_000  # This limit is for each inner solve.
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
    """Where the solver ended. `errors` and `endings` have one entry per block."""

    theta: Vector
    eta: Vector
    errors: Vector
    endings: NDArray[np.int64]
    history: tuple[Step, ...]
    cramped: bool = False  # This tells whether inner solves were slow for lack of memory.

    @property
    def converged(self) -> bool:
        return bool((self.endings == Ending.CONVERGED).all())


class _State(NamedTuple):
    theta: Vector
    point: Point
    gradient: Vector
    errors: Vector  # Each block's worst relative error.
    predicted: bool = False


class _Move(NamedTuple):
    """What one Newton step did."""

    state: _State
    moved: Mask  # These blocks took the step.
    passes: int


def newton(
    model: Model, start: Vector, stopping: Stopping, watch: Callable[[Step], None] | None = None
) -> Solution:
    """Find the θ at which the model's η meets its targets. `watch` is shown each step."""
    state = _evaluate(model, start)
    passes = 1
    stalled = ~np.isfinite(state.errors)
    history: list[Step] = []
    linear = LinearSolver(model)
    while True:
        step = Step(len(history), float(state.errors.max(initial=0.0)), passes)
        history.append(step)
        if watch:
            watch(step)
        active = (state.errors > stopping.rtol) & ~stalled
        steps_left = stopping.max_steps - step.step
        if not active.any() or steps_left <= 0 or passes >= stopping.max_passes:
            break
        max_products = min(stopping.max_products, stopping.max_passes - passes)
        state, moved, step_passes = _take_step(
            model, linear, state, active, stopping, max_products, is_last=steps_left == 1
        )
        stalled |= active & ~moved
        passes += step_passes

    endings = np.full(len(stalled), Ending.OUT_OF_STEPS)
    endings[stalled] = Ending.STALLED
    endings[state.errors <= stopping.rtol] = Ending.CONVERGED
    eta = state.point.eta
    return Solution(state.theta, eta, state.errors, endings, tuple(history), linear.cramped)


def _take_step(
    model: Model,
    linear: LinearSolver,
    state: _State,
    active: Mask,
    stopping: Stopping,
    max_products: int,
    *,
    is_last: bool,
) -> _Move:
    forcing = _forcing(state, active, stopping)
    direction, linear_eta, products = _direction(model, linear, state, forcing, max_products)
    # A run must end at a point that was evaluated, so one that may end here does not predict.
    if not is_last and products < max_products:
        predicted = _predict(model, state, direction, linear_eta, forcing, stopping)
        if predicted:
            return _Move(predicted, active, products)
    del linear_eta  # This frees a vector for the line search.
    move = _line_search(model, state, direction, active)
    return move._replace(passes=products + move.passes)


def _evaluate(model: Model, theta: Vector, point: Point | None = None) -> _State:
    point = point or model.at(theta)
    gradient = model.blocks.compute(np.subtract, point.eta, model.targets)
    errors = model.blocks.peak(gradient, model.targets)
    return _State(theta, point, gradient, errors)


def _forcing(state: _State, active: Mask, stopping: Stopping) -> Vector:
    """Choose the factor by which each block's residual is to shrink. It is 1 for idle blocks."""
    errors = np.where(active, state.errors, 1.0)
    usual = np.minimum(LOOSEST_FORCING, errors**stopping.forcing_power)
    final = TOLERANCE_MARGIN * stopping.rtol / errors
    forcing = np.where(usual < MAX_EXTRA_TIGHTNESS * final, final, usual)
    return np.where(active, forcing, 1.0)


def _direction(
    model: Model, linear: LinearSolver, state: _State, forcing: Vector, max_products: int
) -> tuple[Vector, Vector, int]:
    """Return the direction, η + J·direction, and the number of products that it took."""
    blocks = model.blocks
    point = state.point
    active = forcing < 1
    wasted_products = 0
    is_far = (state.errors[active] > MIN_LOGARITHMIC_ERROR).any()
    if is_far and not linear.factor:
        right_side = blocks.compute(_logarithmic_right_side, point.eta, model.targets)
        linear_eta = blocks.compute(np.add, point.eta, right_side)
        limit = min(max_products, MAX_LOGARITHMIC_PRODUCTS)
        found = conjugate_gradients(model, point, right_side, forcing, limit)
        goes_downhill = blocks.dot(state.gradient, found.direction) < 0
        if (found.solved & goes_downhill)[active].all():
            blocks.update(linear_eta, 1.0, -1.0, found.residual)
            return found.direction, linear_eta, found.products
        wasted_products = found.products
        del right_side, linear_eta, found

    found = linear.solve(point, state.gradient, forcing, max_products)
    # The residual is targets − η − J·direction, and its vector is reused.
    linear_eta = found.residual
    blocks.update(linear_eta, -1.0, 1.0, model.targets)
    return found.direction, linear_eta, wasted_products + found.products


def _logarithmic_right_side(eta: Vector, targets: Vector) -> Vector:
    positive_eta = np.maximum(eta, 1e-300 * targets)
    return eta * np.log(targets / positive_eta)


def _predict(
    model: Model,
    state: _State,
    direction: Vector,
    linear_eta: Vector,
    forcing: Vector,
    stopping: Stopping,
) -> _State | None:
    """Take a whole step without a pass, if it halves every error and leaves some error large."""
    if not isinstance(state.point, Predicting):
        return None
    active = forcing < 1
    least_error = np.maximum(MIN_PREDICTED_ERROR, stopping.rtol)
    expected_errors = forcing * state.errors
    if not (expected_errors > least_error)[active].any():
        return None
    prediction = state.point.predict(direction, linear_eta)
    if not prediction:
        return None
    theta, point = prediction
    trial = _evaluate(model, theta, point)
    halves_errors = (2 * trial.errors < state.errors)[active].all()
    is_still_far = (trial.errors > least_error)[active].any()
    if halves_errors and is_still_far:
        return trial._replace(predicted=True)
    return None


def _line_search(model: Model, state: _State, direction: Vector, active: Mask) -> _Move:
    """Halve the step of each active block until it is accepted. The blocks share their passes."""
    blocks = model.blocks
    slope = blocks.dot(state.gradient, direction)
    linear_term = blocks.dot(model.targets, direction)
    # A mass that is a sum of logs can be near zero without rounding any less.
    magnitude = np.maximum(np.abs(state.point.mass), 0.5 * blocks.sum(model.targets))
    noise = (PREDICTED_ROUNDING if state.predicted else ROUNDING) * magnitude

    lengths = MAX_LOG_STEP / np.maximum(model.reach(direction), MAX_LOG_STEP)
    goes_downhill = slope < 0
    lengths[~(active & goes_downhill)] = 0.0
    trials = 0
    while True:
        theta = blocks.compute(np.positive, state.theta)  # This is a copy, made on threads.
        blocks.update(theta, 1.0, lengths, direction)
        trial = _evaluate(model, theta)
        trials += 1

        change = trial.point.mass - state.point.mass - lengths * linear_term
        is_measurable = -lengths * slope > noise
        lowers_objective = change <= SUFFICIENT_DECREASE * lengths * slope
        lowers_error = (trial.errors < state.errors) & (change <= noise)
        accepted = np.where(is_measurable, lowers_objective, lowers_error)
        rejected = (lengths > 0) & ~accepted
        if not rejected.any():
            return _Move(trial, lengths > 0, trials)
        lengths[rejected] *= 0.5 if trials < MAX_HALVINGS else 0.0
