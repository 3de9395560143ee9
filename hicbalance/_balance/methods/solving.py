"""What the methods that call the Newton solver share.

That is when to stop, how to turn a solution into weights, and how certain those weights are.
"""

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance import advice
from hicbalance._balance.methods.base import Weights
from hicbalance._balance.model import MAX_DOUBLE_THETA, ContactModel, product
from hicbalance._balance.options import Options
from hicbalance._balance.problem import Problem
from hicbalance._contacts.base import Contacts
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.newton import Solution, Step, Stopping, newton

SOLVER_OPTIONS = ("rtol", "tol", "max_iters")
# Rounding limits the relative accuracy of a long sum to this.
ROUNDING_ERROR = 1e-13
# A weight also inherits its partners' errors, which the formula leaves out. This factor is
# measured: on downsampled maps, it brings nominal 90% intervals from 87% to 91%.
INHERITED_ERROR_FACTOR = 1.15


def stopping(options: Options, scale: Vector) -> Stopping:
    """Meet both tolerances: our `rtol` on each row, and cooler's `tol` on their variance.

    `scale` is cooler's too. It has the mean raw row sum of each block, which is each chromosome
    in cis-only mode, and otherwise the whole map.
    """
    # The variance of scale × row sums is below `tol` once every relative error is below this.
    with np.errstate(divide="ignore", invalid="ignore"):
        rtol_for_variance = 0.99 * np.sqrt(options.tol) / scale
    rtol_for_variance = np.fmax(rtol_for_variance, ROUNDING_ERROR)
    return Stopping(np.minimum(options.rtol, rtol_for_variance), options.max_iters)


def run_solver(model: ContactModel, start: Vector, stop: Stopping) -> Solution:
    """Run Newton's method, and show its steps on the progress display."""

    def show(step: Step) -> None:
        model.blocks.progress.step(step.step, step.error)

    return newton(model, start, stop, show)


def to_weights(
    solution: Solution, kept: Mask, targets: Vector, scale: Vector, problem: Problem, blocks: Blocks
) -> Weights:
    """Turn a solution into weights, and tell which blocks have converged.

    A block whose weights are too large or too small for double precision gets NaN.
    """
    options = problem.options
    out_of_range = _out_of_range(solution.theta, kept, blocks)
    usable = kept
    if out_of_range.any():
        usable = kept & ~blocks.spread(out_of_range)
    values = blocks.compute(_weights_or_nan, solution.theta, usable)
    errors = blocks.compute(_relative_errors, solution.eta, targets)
    variance = _variance(errors, kept, scale, blocks)

    # Rounding sets a floor under the variance, which a very deep map can lift above `tol`.
    is_at_rounding = solution.errors <= 10 * ROUNDING_ERROR
    meets_tol = (variance < options.tol) | is_at_rounding
    done = (solution.errors <= options.rtol) & meets_tol
    message = ""
    if out_of_range.any():
        message = advice.why_out_of_range(solution, kept, out_of_range, problem)
    elif not done.all():
        message = advice.why_unconverged(solution, ~done, problem)
    converged = done & ~out_of_range
    return Weights(values, usable, scale, variance, converged, solution.history, message)


def _weights_or_nan(theta: Vector, usable: Mask) -> Vector:
    return np.exp(np.where(usable, theta, np.nan))


def _relative_errors(sums: Vector, targets: Vector) -> Vector:
    return sums / targets - 1


def _out_of_range(theta: Vector, kept: Mask, blocks: Blocks) -> Mask:
    """Find the blocks in which the product of two weights overflows, or one weight underflows."""
    if not blocks.peak(theta).max() > MAX_DOUBLE_THETA:
        return np.zeros(blocks.count, dtype=bool)
    is_outside = (theta > MAX_DOUBLE_THETA) | (theta < -2 * MAX_DOUBLE_THETA)
    return blocks.sum((kept & is_outside).astype(np.float64)) > 0


def row_variance(
    sums: Vector, kept: Mask, scale: Vector, problem: Problem, blocks: Blocks
) -> Vector:
    """Return cooler's `var` for a method whose balanced row sums are not equal."""
    targets = problem.unit_targets(kept)
    if targets is not None:
        sums = np.divide(sums, targets, out=np.zeros(len(sums)), where=kept)
    errors = blocks.compute(_excess_of_kept, sums, kept)
    return _variance(errors, kept, scale, blocks)


def _excess_of_kept(sums: Vector, kept: Mask) -> Vector:
    return (sums - 1) * kept


def _variance(errors: Vector, kept: Mask, scale: Vector, blocks: Blocks) -> Vector:
    """Return the variance of the kept row sums in squared counts, from their relative errors."""
    sizes = np.maximum(1, blocks.sum(kept.astype(np.float64)))
    mean_square = blocks.dot(errors, errors) / sizes
    mean = blocks.sum(errors) / sizes
    relative_variance = np.maximum(mean_square - mean**2, 0)
    return np.asarray(relative_variance * np.nan_to_num(scale) ** 2)


def standard_errors(
    contacts: Contacts,
    weights: Vector,
    totals: Vector,
    one_contact: float,
    prior_variance: Vector | float = 0.0,
) -> Vector:
    """Return the Poisson error of each log weight, where row i's equation sums to totals[i].

    `one_contact` is the value that a pixel with a single contact has in this map.
    """
    # Weights that have diverged overflow here, and their standard errors mean nothing.
    with np.errstate(over="ignore", invalid="ignore"):
        squared_weights = np.nan_to_num(weights * weights, copy=False)
        variance = product(contacts, squared_weights, rough=True)
        del squared_weights
        variance *= one_contact
        variance += prior_variance
        return INHERITED_ERROR_FACTOR * weights * np.sqrt(variance) / totals
