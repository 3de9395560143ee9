"""Whether a tensor has an exact scaling, judged by where Newton's method is heading.

If there is none, the factors run away: they grow without bound, to push some cells towards zero.
The sums may still come ever closer to their targets, so a small residual settles nothing.

But if d is Newton's step at the cells p, then p·(1 + Zd) meets the targets. If that is positive in
every cell, a scaling exists. If none exists, each step asks some cell to lose all that it has.

The answer depends only on which cells are positive, so the test scales a tensor of ones.
"""

from itertools import combinations

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.scaling.entries import spell_index
from hicbalance._engine.scaling.formulation import Formulation
from hicbalance._engine.scaling.passes import steepest_fall
from hicbalance._engine.scaling.scaled import ScaledArray, ScaledPoint
from hicbalance._engine.solver.linear import LinearSolver
from hicbalance._engine.solver.newton import ROUNDING, Ending, Stopping, newton
from hicbalance._errors import ConvergenceError
from hicbalance._threads import ThreadPool

# The test is tried at each of these tolerances. Most tensors pass at the first, and skip the rest.
TOLERANCES = (1e-3, 1e-6, 1e-9)
# The step that is tested is solved to this relative residual, or as far as rounding allows.
TEST_STEP_RTOL = 1e-3
# To pass, every cell must be this many times the largest residual, or the step's error may hide it.
MIN_CELL_OVER_RESIDUAL_FOLD = 100.0
# A cell that is vanishing loses all of its value in a step, and any other cell nearly none.
VANISHING_LOSS_SHARE = 0.5
# Newton's method runs in short rounds, so that a hopeless problem is noticed between them.
MAX_ROUNDS = 20
STEPS_PER_ROUND = 3


def require_bounded_factors(form: Formulation) -> None:
    """Raise if the factors of this problem run away."""
    if _is_plainly_scalable(form):
        return
    with ThreadPool() as threads:
        ones = form.model(np.sign(form.values), threads=threads)
        _require_no_vanishing_cell(form, ones)


def _require_no_vanishing_cell(form: Formulation, model: ScaledArray) -> None:
    theta = np.zeros(model.blocks.size)
    for part in form.parts:  # One sweep of Sinkhorn's method is the start for Newton's.
        theta[part] += model.correction(model.eta(theta), part)

    for rtol in TOLERANCES:
        theta, point = _meet_targets(form, model, theta, rtol)
        residual = point.eta - model.targets
        error = model.blocks.peak(residual, model.targets)
        step_rtol = np.maximum(TEST_STEP_RTOL, ROUNDING / np.maximum(error, ROUNDING))
        step = LinearSolver(model).solve(point, residual, step_rtol, Stopping.max_products)
        loss, cell = steepest_fall(model.cells, point.p, model.totals, step.direction)
        smallest_cell = point.p.min(where=form.values > 0, initial=np.inf)
        is_clear = smallest_cell > MIN_CELL_OVER_RESIDUAL_FOLD * np.abs(residual).max()
        if loss < VANISHING_LOSS_SHARE and is_clear:
            return

    if loss >= VANISHING_LOSS_SHARE:
        name = form.free[0].entries.name
        raise ConvergenceError(
            f"{name} has no exact scaling: its factors run away, because the sums can be met "
            f"only with zero at {name}{spell_index(form.locate(cell))}, and perhaps elsewhere. "
            f"{_advice(form)}"
        )


def _meet_targets(
    form: Formulation, model: ScaledArray, theta: Vector, rtol: float
) -> tuple[Vector, ScaledPoint]:
    """Return a θ that meets the targets to `rtol`, and the point there. Raise if none is found."""
    for _ in range(MAX_ROUNDS):
        solution = newton(model, theta, Stopping(rtol, max_steps=STEPS_PER_ROUND))
        theta = solution.theta
        point = model.at(theta)
        if solution.converged:
            return theta, point
        # By duality the objective is at least the entropy of any tensor that meets the targets.
        # So a clearly negative objective proves that there is no such tensor.
        objective = point.mass[0] - model.blocks.dot(model.targets, theta)[0]
        is_impossible = objective < -1.0
        if is_impossible or solution.endings[0] == Ending.STALLED:
            break
    worst = int(np.argmax(np.abs(point.eta / model.targets - 1)))
    verdict = "has" if is_impossible else "seems to have"
    raise ConvergenceError(
        f"{form.free[0].entries.name} {verdict} no scaling: its factors run away while the sum "
        f"of {form.describe(worst)} misses its target by a relative {solution.errors[0]:.2g}. "
        f"{_advice(form)}"
    )


def _advice(form: Formulation) -> str:
    other = "keep fewer margins" if form.exact else "give the sparsest indices a target of zero"
    return f"Too many cells are zero for these targets: use coarser bins, or {other}."


def _is_plainly_scalable(form: Formulation) -> bool:
    """Tell whether a positive tensor with the wanted sums can be written down directly.

    That settles it for an input without zeros, which can be scaled to the sums of any such tensor.
    """
    if not form.free:
        return True
    entries = form.free[0].entries
    if entries.coords is not None or not entries.values.all():
        return False
    margins = list(form.free)
    if form.exact:
        margins.append(form.exact)
    if all(set(one.axes).isdisjoint(other.axes) for one, other in combinations(margins, 2)):
        return True  # The outer product of the targets has these sums.
    # A constant tensor has them, if each margin's targets are all equal.
    return all(np.ptp(margin.targets) == 0 for margin in margins)
