"""Find the log factors of a scaling problem, by either method and at any range of values."""

import math
import warnings
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Literal

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.scaling.entries import Margin
from hicbalance._engine.scaling.formulation import Formulation
from hicbalance._engine.scaling.scaled import NOTHING, ScaledArray
from hicbalance._engine.solver.newton import Ending, Solution, Step, Stopping, newton
from hicbalance._errors import HicBalanceWarning, OptionError
from hicbalance._threads import ThreadPool

Algorithm = Literal["newton", "sinkhorn"]

# Values that span more than this, in logs, make J singular to rounding far from the solution.
# So a root of them is balanced first, roughly, and then squared until they are whole again.
WIDE = 30.0
ROUGH = 1e-2
SAFE = 100.0  # Values with larger logs cannot be multiplied as they stand.
LEAST_GAIN = 3.0  # A round of sweeps that divides the error by this much beats Newton's steps.


@dataclass(frozen=True)
class Controls:
    """The options that matrices and tensors share."""

    method: Algorithm = "newton"
    rtol: float = 1e-8
    max_passes: int = 100_000

    def __post_init__(self) -> None:
        if self.method not in ("newton", "sinkhorn"):
            raise OptionError(f"method is {self.method!r}; choose 'newton' or 'sinkhorn'.")
        require_tolerance(self.rtol)
        if not (isinstance(self.max_passes, Integral) and self.max_passes >= 1):
            raise OptionError(f"max_passes is {self.max_passes!r}, but must be a positive integer.")


def require_tolerance(rtol: object) -> None:
    """Check a relative tolerance."""
    if not (isinstance(rtol, Real) and 0 < float(rtol) < 1):
        raise OptionError(f"rtol is {rtol!r}, but must be a number between 0 and 1.")


def solve(form: Formulation, controls: Controls) -> tuple[dict[Margin, Vector], Solution]:
    """Return each margin's log factors, and how the solver ended. Warn if it fell short."""
    with ThreadPool() as threads:
        model, solution = _anneal(form, controls, threads)
        log_sums = model.log_sums(solution.theta) if form.exact else NOTHING
    if not solution.converged:
        stalled = solution.endings[0] == Ending.STALLED
        advice = "It stalled: raise rtol or try 'sinkhorn'" if stalled else "Raise max_passes"
        warnings.warn(
            f"Not converged: after {solution.history[-1].passes:,} passes a sum is off its target "
            f"by a relative {solution.errors[0]:.2g} (rtol is {controls.rtol:g}). {advice}.",
            HicBalanceWarning,
            stacklevel=3,
        )
    factors = {}
    for margin, live, part in zip(form.free, form.live, form.parts, strict=True):
        logs = np.where(margin.targets > 0, np.nan, -np.inf)
        logs[live] = solution.theta[part]
        factors[margin] = logs
    if form.exact is None:
        # The solver's sums count a cell once for each axis; the user's are their mean.
        order = len(form.cells.owners)
        logs += (math.log(order) + math.log(form.unit)) / order
    else:
        live = form.exact.targets > 0
        logs = np.full(live.shape, -np.inf)
        logs[live] = np.log(form.exact.targets[live]) - log_sums
        factors[form.exact] = logs
    return factors, solution


def _anneal(
    form: Formulation, controls: Controls, threads: ThreadPool
) -> tuple[ScaledArray, Solution]:
    values = form.values
    top, bottom = math.log(values.max()), math.log(values.min(where=values > 0, initial=np.inf))
    roots = math.ceil(math.log2(max(1.0, (top - bottom) / WIDE)))
    raw = not roots and max(top, -bottom) < SAFE
    theta = np.zeros(sum(part.stop - part.start for part in form.parts))
    if form.exact is None and not raw:
        theta -= top / 2**roots / len(form.cells.owners)
    history: list[Step] = []
    for root in range(roots, -1, -1):
        model = form.model(values, None if raw else 0.5**root, threads)
        spent = history[-1].passes if history else 0
        allowed = max(1, controls.max_passes - spent)
        stopping = Stopping(max(ROUGH, controls.rtol) if root else controls.rtol, allowed, allowed)
        if controls.method == "sinkhorn":
            solution = _sinkhorn(model, form.parts, theta, stopping)
        else:
            solution = _sweeps_then_newton(model, form.parts, theta, stopping)
        first = len(history)
        history += [Step(first + s.step, s.error, spent + s.passes) for s in solution.history]
        theta = 2 * solution.theta
    return model, replace(solution, history=tuple(history))


def _sweeps_then_newton(
    model: ScaledArray, parts: list[slice], theta: Vector, stopping: Stopping
) -> Solution:
    """The sweeps count as the start, so that the steps in the history are Newton's."""
    swept = _sinkhorn(model, parts, theta, stopping, LEAST_GAIN)
    _, error, spent = swept.history[-1]
    if swept.converged:
        return replace(swept, history=(Step(0, error, spent),))
    solution = newton(model, swept.theta, replace(stopping, max_passes=stopping.max_passes - spent))
    history = tuple(step._replace(passes=spent + step.passes) for step in solution.history)
    return replace(solution, history=history)


def _sinkhorn(
    model: ScaledArray,
    parts: list[slice],
    start: Vector,
    stopping: Stopping,
    least_gain: float = 0.0,
) -> Solution:
    """Run Sinkhorn–Knopp, or iterative proportional fitting: Newton's baseline, and its start.

    A step rescales each part of the unknowns in turn, at one pass each. Stop early after one
    that divides the error by less than `least_gain`.
    """
    theta = start.copy()
    eta = model.eta(theta)
    history: list[Step] = []
    while True:
        errors = model.blocks.peak(eta - model.targets, model.targets)
        history.append(Step(len(history), float(errors[0]), 1 + len(history) * len(parts)))
        endings = np.where(errors <= stopping.rtol, Ending.CONVERGED, Ending.OUT_OF_STEPS)
        gained = len(history) == 1 or history[-2].error > least_gain * history[-1].error
        slow = least_gain and not gained
        if endings[0] == Ending.CONVERGED or slow or history[-1].passes >= stopping.max_passes:
            return Solution(theta, eta, errors, endings, tuple(history))
        for part in parts:
            theta[part] += model.correction(eta, part)
            eta = model.eta(theta)
