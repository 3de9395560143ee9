"""Whether a tensor has an exact scaling, judged by where Newton's method is heading.

That depends only on which cells are positive, so the test scales a tensor of ones. A small
residual settles nothing: it also falls while factors run away and cells vanish. But if d is
Newton's step at p, then p·(1 + Zd) meets the targets. If that is positive in every cell, a
scaling exists. If none exists, each step asks some cell to lose all it has.
"""

from itertools import combinations

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.scaling.cells import steepest_fall
from hicbalance._engine.scaling.entries import place
from hicbalance._engine.scaling.formulation import Formulation
from hicbalance._engine.scaling.scaled import ScaledArray, ScaledPoint
from hicbalance._engine.solver.linear import LinearSolver
from hicbalance._engine.solver.newton import ROUNDING, Ending, Stopping, newton
from hicbalance._errors import ConvergenceError
from hicbalance._threads import ThreadPool

# Cells well above the residual pass at a loose tolerance, which spares most tensors the rest.
TOLERANCES = (1e-3, 1e-6, 1e-9)
FORCING = 1e-3
CLEARANCE = 100.0
FATAL_FALL = 0.5
ROUNDS = 20
STEPS_A_ROUND = 3


def require_bounded_factors(form: Formulation) -> None:
    """Raise if the factors of this problem run away."""
    if not _plainly_scalable(form):
        with ThreadPool() as threads:
            _require_positive_cells(form, form.model(np.sign(form.values), threads=threads))


def _require_positive_cells(form: Formulation, model: ScaledArray) -> None:
    theta = np.zeros(model.blocks.size)
    for part in form.parts:  # One round of Sinkhorn's method is the start for Newton's.
        theta[part] += model.correction(model.eta(theta), part)
    for rtol in TOLERANCES:
        theta, point = _approach(form, model, theta, rtol)
        residual = point.eta - model.targets
        error = model.blocks.peak(residual, model.targets)
        forcing = np.maximum(FORCING, ROUNDING / np.maximum(error, ROUNDING))
        step = LinearSolver(model).solve(point, residual, forcing, Stopping.max_products)
        fall, cell = steepest_fall(model.cells, point.p, model.totals, step.direction)
        smallest = point.p.min(where=form.values > 0, initial=np.inf)
        if fall < FATAL_FALL and smallest > CLEARANCE * np.abs(residual).max():
            return
    if fall >= FATAL_FALL:
        name = form.free[0].entries.name
        raise ConvergenceError(
            f"{name} has no exact scaling: its factors run away, because the sums can be met "
            f"only with zero at {name}{place(form.locate(cell))}, and perhaps elsewhere. "
            + _advice(form)
        )


def _approach(
    form: Formulation, model: ScaledArray, theta: Vector, rtol: float
) -> tuple[Vector, ScaledPoint]:
    """Meet the targets to `rtol`, or raise."""
    for _ in range(ROUNDS):
        solution = newton(model, theta, Stopping(rtol, max_steps=STEPS_A_ROUND))
        theta, point = solution.theta, model.at(solution.theta)
        if solution.converged:
            return theta, point
        # By duality the objective is at least the entropy of any tensor that meets the targets.
        impossible = point.mass[0] - model.blocks.dot(model.targets, theta)[0] < -1.0
        if impossible or solution.endings[0] == Ending.STALLED:
            break
    worst = int(np.argmax(np.abs(point.eta / model.targets - 1)))
    verdict = "has" if impossible else "seems to have"
    raise ConvergenceError(
        f"{form.free[0].entries.name} {verdict} no scaling: its factors run away while the sum "
        f"of {form.describe(worst)} misses its target by a relative {solution.errors[0]:.2g}. "
        + _advice(form)
    )


def _advice(form: Formulation) -> str:
    other = "keep fewer margins" if form.exact else "give the sparsest indices a target of zero"
    return f"Too many cells are zero for these targets: use coarser bins, or {other}."


def _plainly_scalable(form: Formulation) -> bool:
    """Tell whether a constant tensor, or the product of the targets, is a witness."""
    if not form.free:
        return True
    entries = form.free[0].entries
    if entries.coords is not None or not entries.values.all():
        return False
    margins = [*form.free, *([form.exact] if form.exact else [])]
    disjoint = not any(set(a.axes) & set(b.axes) for a, b in combinations(margins, 2))
    return disjoint or all(np.ptp(margin.targets) == 0 for margin in margins)
