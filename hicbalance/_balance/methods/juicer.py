"""Exact balancing as Juicer's KR does it, without the bins that have next to no contacts.

Such a bin gets a huge weight, and its few pixels then outweigh whole diagonals. In a .hic file all
chromosomes share one curve of expected values, so one bin can spoil observed/expected everywhere.
"""

from dataclasses import replace

import numpy as np

from hicbalance._arrays import Mask
from hicbalance._balance.filters import Filtered
from hicbalance._balance.methods.base import Unsolvable, Weights
from hicbalance._balance.methods.exact import EXACT
from hicbalance._balance.problem import Problem, trans_factors
from hicbalance._balance.reasons import Reason
from hicbalance._contacts.base import Contacts
from hicbalance._engine.solver.blocks import Blocks

# This is Juicer's limit. At its scale, which keeps the total count, a typical bin's divisor is 1.
MIN_DIVISOR = 0.01


def without_faint_bins(
    contacts: Contacts,
    mask: Filtered,
    weights: Weights | Unsolvable,
    problem: Problem,
    blocks: Blocks,
) -> tuple[Filtered, Weights | Unsolvable]:
    """Mask the bins whose divisors are too small and solve again, until there are none."""
    while isinstance(weights, Weights):
        faint = _faint_bins(weights, blocks)
        if not faint.any():
            break
        reasons = mask.reasons.copy()
        reasons[faint] = Reason.FAINT
        mask = mask._replace(reasons=reasons)
        start = np.where(weights.kept, weights.values, 1.0)
        if problem.options.trans_only:
            start *= trans_factors(problem.genome)
        weights = EXACT.weigh(contacts, mask, replace(problem, start=start), blocks)
    return mask, weights


def _faint_bins(weights: Weights, blocks: Blocks) -> Mask:
    divisors = 1 / (weights.values * blocks.spread(np.sqrt(weights.scale)))
    return np.asarray(blocks.spread(weights.converged) & (divisors < MIN_DIVISOR))
