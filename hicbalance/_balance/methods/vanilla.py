"""Juicer's vanilla coverage: a weight is a power of the bin's target over its contacts.

As in Juicer, a bin's contacts with bins that a filter masks still count.
"""

from functools import partial

import numpy as np

from hicbalance._arrays import Bytes, Mask, Vector
from hicbalance._balance.filters import Filtered
from hicbalance._balance.methods.base import Claim, Method, Unsolvable, Weights
from hicbalance._balance.methods.exact import no_contacts, with_partners
from hicbalance._balance.methods.solving import row_variance
from hicbalance._balance.model import product
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import CHOSEN, Reason
from hicbalance._contacts.base import Contacts
from hicbalance._engine.solver.blocks import Blocks


def vanilla(power: float) -> Method:
    return Method(partial(_weigh, power), partial(_errors, power))


def _weigh(
    power: float, contacts: Contacts, mask: Filtered, problem: Problem, blocks: Blocks
) -> Weights | Unsolvable:
    passed = mask.reasons == Reason.KEPT.value
    linked = with_partners(contacts, passed)
    kept = linked.bins
    if not kept.any():
        return no_contacts(passed, problem)
    coverage = product(contacts, _counted_bins(mask.reasons).astype(np.float64))
    x = _powers(power, coverage, kept, problem)

    # One factor for each block gives its rows the mean that is wanted.
    wanted_totals = problem.row_totals(kept, blocks)
    with np.errstate(invalid="ignore"):  # An empty block has no scale.
        partners = product(contacts, x)
        squared_factors = blocks.spread(wanted_totals / blocks.dot(x, partners))
        scale = blocks.sum(linked.sums) / wanted_totals
    balanced_sums = np.where(kept, x * partners * squared_factors, 0.0)
    variance = row_variance(balanced_sums, kept, scale, problem, blocks)
    values = np.where(kept, x * np.sqrt(squared_factors), np.nan)
    return Weights(values, kept, scale, variance, converged=np.ones(blocks.count, dtype=bool))


def _errors(power: float, claim: Claim) -> Vector:
    """Each weight must be its power of the coverage, and each block must have the right total."""
    problem = claim.problem
    blocks = Blocks(problem.block_offsets)
    kept = claim.weights > 0
    counted = np.ones(len(kept), bool) if claim.reasons is None else _counted_bins(claim.reasons)
    x = _powers(power, claim.coverage(counted), kept, problem)
    factors = blocks.spread(blocks.sum(claim.weights) / blocks.sum(x))
    weight_errors = abs(claim.weights / (factors * x) - 1)
    total_errors = abs(blocks.sum(claim.sums) / problem.row_totals(kept, blocks) - 1)
    return np.asarray(np.maximum(weight_errors, blocks.spread(total_errors)))


def _counted_bins(reasons: Bytes) -> Mask:
    """Return the bins whose contacts count, which are all but those that the user left out."""
    return np.isin(reasons, CHOSEN, invert=True)


def _powers(power: float, coverage: Vector, kept: Mask, problem: Problem) -> Vector:
    targets = 1.0 if problem.targets is None else problem.targets
    ratios = np.divide(targets, coverage, np.zeros(len(kept)), where=kept)
    return np.asarray(ratios**power)
