"""Finding the log factors of a scaling problem, by either method and at any range of values."""

import math
import warnings
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Literal

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.scaling.entries import Margin
from hicbalance._engine.scaling.formulation import Formulation
from hicbalance._engine.scaling.scaled import NO_VALUES, ScaledArray
from hicbalance._engine.solver.newton import Ending, Solution, Step, Stopping, newton
from hicbalance._errors import HicBalanceWarning, OptionError
from hicbalance._threads import ThreadPool

Algorithm = Literal["newton", "sinkhorn"]

# If the values' logs span more than this, the Jacobian is singular to rounding far from the
# solution. Such an array is balanced in stages.
MAX_LOG_RANGE = 30.0
# A stage before the last only has to give the next a good start, so it stops at this error.
EARLY_STAGE_RTOL = 1e-2
# Values whose logs are larger than this, either way, cannot be multiplied as they stand.
MAX_DIRECT_LOG = 100.0
# Sinkhorn's sweeps are cheaper than Newton's steps as long as each divides the error by this much.
MIN_SWEEP_GAIN_FOLD = 3.0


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
    """Raise unless this is a valid relative tolerance."""
    if not (isinstance(rtol, Real) and 0 < float(rtol) < 1):
        raise OptionError(f"rtol is {rtol!r}, but must be a number between 0 and 1.")


def find_factors(form: Formulation, controls: Controls) -> tuple[dict[Margin, Vector], Solution]:
    """Return each margin's log factors, and how the solver ended. Warn if it did not converge."""
    with ThreadPool() as threads:
        model, solution = _solve_in_stages(form, controls, threads)
        group_log_sums = model.log_sums(solution.theta) if form.exact else NO_VALUES
    if not solution.converged:
        # The warning points at the caller of the public function.
        warnings.warn(_why_unconverged(solution, controls), HicBalanceWarning, stacklevel=3)

    log_factors = {}
    for margin, has_unknown, part in zip(form.free, form.has_unknown, form.parts, strict=True):
        # A sum without an unknown is either empty, and so masked, or has a target of zero.
        logs = np.where(margin.targets > 0, np.nan, -np.inf)
        logs[has_unknown] = solution.theta[part]
        log_factors[margin] = logs

    if form.exact is None:
        # The solver's sums count a cell once for each axis, and the user's are their mean. The
        # axes share that factor equally, along with the unit of the targets.
        order = form.sums_per_cell
        log_factors[form.free[0]] += (math.log(order) + math.log(form.unit)) / order
    else:
        targets = form.exact.targets
        is_positive = targets > 0
        logs = np.full(targets.shape, -np.inf)
        logs[is_positive] = np.log(targets[is_positive]) - group_log_sums
        log_factors[form.exact] = logs
    return log_factors, solution


def _why_unconverged(solution: Solution, controls: Controls) -> str:
    if solution.endings[0] == Ending.STALLED:
        advice = "It stalled: raise rtol or try 'sinkhorn'"
    else:
        advice = "Raise max_passes"
    return (
        f"Not converged: after {solution.history[-1].passes:,} passes a sum is off its target "
        f"by a relative {solution.errors[0]:.2g} (rtol is {controls.rtol:g}). {advice}."
    )


def _solve_in_stages(
    form: Formulation, controls: Controls, threads: ThreadPool
) -> tuple[ScaledArray, Solution]:
    """Balance a root of the values whose range is narrow, and square it until they are whole.

    Each stage starts from the square of the last one's factors. Most arrays need only one stage.
    """
    values = form.values
    largest_log = math.log(values.max())
    smallest_log = math.log(values.min(where=values > 0, initial=np.inf))
    excess_range = max(1.0, (largest_log - smallest_log) / MAX_LOG_RANGE)
    square_roots = math.ceil(math.log2(excess_range))
    needs_logs = square_roots > 0 or max(largest_log, -smallest_log) >= MAX_DIRECT_LOG

    theta = np.zeros(sum(part.stop - part.start for part in form.parts))
    if form.exact is None and needs_logs:
        # Nothing rescales the cells of a symmetric array, so start with the largest at 1.
        theta -= largest_log / 2**square_roots / form.sums_per_cell

    solve = _sinkhorn if controls.method == "sinkhorn" else _sweeps_then_newton
    history: list[Step] = []
    for roots_left in range(square_roots, -1, -1):
        power = 0.5**roots_left if needs_logs else None
        model = form.model(values, power, threads)
        earlier_steps = len(history)
        earlier_passes = history[-1].passes if history else 0
        passes_left = max(1, controls.max_passes - earlier_passes)
        rtol = max(EARLY_STAGE_RTOL, controls.rtol) if roots_left else controls.rtol
        stopping = Stopping(rtol, max_steps=passes_left, max_passes=passes_left)
        solution = solve(model, form.parts, theta, stopping)
        for step, error, passes in solution.history:
            history.append(Step(earlier_steps + step, error, earlier_passes + passes))
        theta = 2 * solution.theta
    return model, replace(solution, history=tuple(history))


def _sweeps_then_newton(
    model: ScaledArray, parts: list[slice], theta: Vector, stopping: Stopping
) -> Solution:
    """Run Sinkhorn's sweeps while they gain quickly, and then Newton's method.

    The sweeps count as part of the start, so that all steps in the history are Newton's.
    """
    swept = _sinkhorn(model, parts, theta, stopping, MIN_SWEEP_GAIN_FOLD)
    _, error, sweep_passes = swept.history[-1]
    if swept.converged:
        return replace(swept, history=(Step(0, error, sweep_passes),))
    remaining = replace(stopping, max_passes=stopping.max_passes - sweep_passes)
    solution = newton(model, swept.theta, remaining)
    history = tuple(step._replace(passes=sweep_passes + step.passes) for step in solution.history)
    return replace(solution, history=history)


def _sinkhorn(
    model: ScaledArray,
    parts: list[slice],
    start: Vector,
    stopping: Stopping,
    min_gain: float | None = None,
) -> Solution:
    """Run Sinkhorn–Knopp, which for tensors is called iterative proportional fitting.

    A sweep rescales each margin to its targets in turn, at one pass each. With `min_gain`, stop
    after the first sweep that does not divide the error by more than that.
    """
    theta = start.copy()
    eta = model.eta(theta)
    history: list[Step] = []
    while True:
        errors = model.blocks.peak(eta - model.targets, model.targets)
        error = float(errors[0])
        sweeps = len(history)
        passes = 1 + sweeps * len(parts)
        history.append(Step(sweeps, error, passes))

        is_gaining = min_gain is None or sweeps == 0 or history[-2].error > min_gain * error
        endings = np.where(errors <= stopping.rtol, Ending.CONVERGED, Ending.OUT_OF_STEPS)
        if endings[0] == Ending.CONVERGED or not is_gaining or passes >= stopping.max_passes:
            return Solution(theta, eta, errors, endings, tuple(history))
        for part in parts:
            theta[part] += model.correction(eta, part)
            eta = model.eta(theta)
