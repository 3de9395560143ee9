"""Juicer's vanilla coverage: a weight is a power of the bin's target over its contacts.

As in Juicer, a bin's contacts with bins that a filter masks still count.
"""

from functools import partial

import numpy as np

from hicbalance._arrays import Mask, Vector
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
    kept, sums, _fewest = with_partners(contacts, passed := mask.reasons == Reason.KEPT.value)
    if not kept.any():
        return no_contacts(passed, problem)
    coverage = product(contacts, np.isin(mask.reasons, CHOSEN, invert=True).astype(np.float64))
    x, wanted = _powers(power, coverage, kept, problem), problem.row_totals(kept, blocks)
    with np.errstate(invalid="ignore"):  # An empty block has no scale.
        partners = product(contacts, x)
        squares = blocks.spread(wanted / blocks.dot(x, partners))
        scale = blocks.sum(sums) / wanted
    balanced_sums = np.where(kept, x * partners * squares, 0.0)
    variance = row_variance(balanced_sums, kept, scale, problem, blocks)
    values = np.where(kept, x * np.sqrt(squares), np.nan)
    return Weights(values, kept, scale, variance, converged=np.ones(blocks.count, dtype=bool))


def _errors(power: float, claim: Claim) -> Vector:
    problem, kept = claim.problem, claim.weights > 0
    blocks, reasons = Blocks(problem.block_offsets), claim.reasons
    allowed = np.ones(len(kept), bool) if reasons is None else np.isin(reasons, CHOSEN, invert=True)
    x = _powers(power, claim.coverage(allowed), kept, problem)
    factors = blocks.spread(blocks.sum(claim.weights) / blocks.sum(x))
    levels = blocks.spread(blocks.sum(claim.sums) / problem.row_totals(kept, blocks))
    return np.asarray(np.maximum(abs(claim.weights / (factors * x) - 1), abs(levels - 1)))


def _powers(power: float, coverage: Vector, kept: Mask, problem: Problem) -> Vector:
    targets = 1.0 if problem.targets is None else problem.targets
    return np.asarray(np.divide(targets, coverage, np.zeros(len(kept)), where=kept) ** power)
