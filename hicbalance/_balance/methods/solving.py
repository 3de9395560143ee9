"""What the methods that call the Newton solver share: when to stop, how it went, how surely."""

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance import advice
from hicbalance._balance.methods.base import Weights
from hicbalance._balance.model import DOUBLE_RANGE, product
from hicbalance._balance.options import Options
from hicbalance._balance.problem import Problem
from hicbalance._contacts.base import Contacts
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.newton import Solution, Stopping

SOLVER_OPTIONS = ("rtol", "tol", "max_iters")
RESOLUTION = 1e-13  # The smallest relative error that rounding lets a long sum show.
# A weight also inherits its partners' errors, which the formula leaves out. This is measured:
# on thinned maps, it brings nominal 90% intervals from 87% to 91%.
INHERITED = 1.15


def stopping(options: Options, scale: Vector) -> Stopping:
    # The variance of scale × row sums is below tol once every relative error is below this.
    with np.errstate(divide="ignore", invalid="ignore"):
        for_tol = np.fmax(0.99 * np.sqrt(options.tol) / scale, RESOLUTION)
    return Stopping(np.minimum(options.rtol, for_tol), options.max_iters)


def to_weights(
    solution: Solution, kept: Mask, targets: Vector, scale: Vector, problem: Problem, blocks: Blocks
) -> Weights:
    unusable = _out_of_range(solution.theta, kept, blocks)
    usable = kept & ~blocks.spread(unusable) if unusable.any() else kept
    values = blocks.compute(lambda t, on: np.exp(np.where(on, t, np.nan)), solution.theta, usable)
    errors = blocks.compute(lambda eta, target: eta / target - 1, solution.eta, targets)
    variance = _variance(errors, kept, scale, blocks)
    # Rounding sets a floor under the variance, which a very deep map can lift above `tol`.
    even = (variance < problem.options.tol) | (solution.errors <= 10 * RESOLUTION)
    done = (solution.errors <= problem.options.rtol) & even
    if unusable.any():
        message = advice.why_out_of_range(solution, kept, unusable, problem)
    else:
        message = "" if done.all() else advice.why_unconverged(solution, ~done, problem)
    return Weights(values, usable, scale, variance, done & ~unusable, solution.history, message)


def _out_of_range(theta: Vector, kept: Mask, blocks: Blocks) -> Mask:
    """Find the blocks in which the product of two weights overflows, or one weight underflows."""
    if not blocks.peak(theta).max() > DOUBLE_RANGE:
        return np.zeros(blocks.count, dtype=bool)
    outside = kept & ((theta > DOUBLE_RANGE) | (theta < -2 * DOUBLE_RANGE))
    return blocks.sum(outside.astype(np.float64)) > 0


def row_variance(
    sums: Vector, kept: Mask, scale: Vector, problem: Problem, blocks: Blocks
) -> Vector:
    """Return cooler's `var` for balanced row sums that are not equal."""
    targets = problem.unit_targets(kept)
    if targets is not None:
        sums = np.divide(sums, targets, out=np.zeros(len(sums)), where=kept)
    errors = blocks.compute(lambda total, counts: (total - 1) * counts, sums, kept)
    return _variance(errors, kept, scale, blocks)


def _variance(errors: Vector, kept: Mask, scale: Vector, blocks: Blocks) -> Vector:
    """Return the variance of the kept row sums in squared counts, from their relative errors."""
    sizes = np.maximum(1, blocks.sum(kept.astype(np.float64)))
    relative = blocks.dot(errors, errors) / sizes - (blocks.sum(errors) / sizes) ** 2
    return np.asarray(np.maximum(relative, 0) * np.nan_to_num(scale) ** 2)


def standard_errors(
    contacts: Contacts,
    weights: Vector,
    totals: Vector,
    one_contact: float,
    prior_variance: Vector | float = 0.0,
) -> Vector:
    """Return the Poisson error of each log weight, where row i's equation sums to totals[i]."""
    with np.errstate(over="ignore", invalid="ignore"):  # Weights that ran away have no error.
        squares = product(contacts, np.nan_to_num(weights * weights, copy=False), rough=True)
        return INHERITED * weights * np.sqrt(one_contact * squares + prior_variance) / totals
