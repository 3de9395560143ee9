"""The methods of a sample that is balanced with a group.

The group's *pool* is the sum of its samples. A sample may take the pool's weights as they are, or
use the pool as a prior for weights of its own.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.filters import Filtered
from hicbalance._balance.methods.base import Claim, Method, Unsolvable, Weights
from hicbalance._balance.methods.shrink.method import SHRINK
from hicbalance._balance.methods.solving import row_variance
from hicbalance._balance.model import product
from hicbalance._balance.problem import Problem
from hicbalance._contacts.base import Contacts, Coverage
from hicbalance._engine.solver.blocks import Blocks

# A sample's own row sums are stored under this name, so that it can be checked without the others.
ROW_SUMS = "row_sums"


class Pool(NamedTuple):
    problem: Problem  # This is the problem as it was decided for the pool.
    mask: Filtered
    weights: Weights | Unsolvable
    coverage: Vector  # These are each bin's contacts in the pixels that are balanced.


def errors(claim: Claim) -> Vector:
    """Compare the row sums under shared weights with those that were stored."""
    stored = claim.terms[ROW_SUMS]
    return np.where(stored > 0, claim.sums / stored - 1, claim.sums)


def borrowing(pool: Pool) -> Method:
    """Return the method that gives a sample the pool's mask and weights."""

    def mask(_coverage: Coverage, _problem: Problem) -> Filtered:
        return pool.mask

    return Method(partial(_scale_pool_weights, pool.weights), errors, mask=mask)


def _scale_pool_weights(
    weights: Weights | Unsolvable,
    contacts: Contacts,
    _mask: Filtered,
    problem: Problem,
    blocks: Blocks,
) -> Weights | Unsolvable:
    """Multiply the pool's weights by the one factor that gives the sample's rows their mean."""
    if isinstance(weights, Unsolvable):
        return weights
    kept = weights.kept
    x = np.nan_to_num(weights.values)
    sums = x * product(contacts, x)
    if not sums.any():
        cause = "this sample has no contacts among the bins that the pool keeps. Leave it out."
        return Unsolvable(cause, is_empty=True)
    squared_factor = problem.row_totals(kept, blocks).sum() / sums.sum()
    sums *= squared_factor
    raw_totals = blocks.sum(kept * product(contacts, kept.astype(float)))
    with np.errstate(invalid="ignore"):  # An empty block has no scale.
        scale = raw_totals / blocks.sum(sums)
    return weights._replace(
        values=weights.values * np.sqrt(squared_factor),
        scale=scale,
        variance=row_variance(sums, kept, scale, problem, blocks),
        terms={ROW_SUMS: sums},
    )


def leaning(pool: Pool) -> Method:
    """Return the method that shrinks a sample towards the visibility in the rest of the pool."""
    if isinstance(pool.weights, Unsolvable):
        return SHRINK
    pseudo = pool.weights.terms["pseudo"]
    totals = pool.weights.terms["totals"]
    # By the pool's equation, this is A·x: each bin's real contacts, weighted by their partners.
    real = np.maximum(totals / pool.weights.values - pseudo, 0)

    def weigh(
        contacts: Contacts, mask: Filtered, problem: Problem, blocks: Blocks
    ) -> Weights | Unsolvable:
        bins = len(real)
        own = problem.in_contacts(product(contacts, np.ones(bins)))
        own_share = np.divide(own, pool.coverage, np.zeros(bins), where=pool.coverage > 0)
        visibility = (real * (1 - own_share) + pseudo) / totals
        return SHRINK.weigh(contacts, mask, replace(problem, reference=visibility), blocks)

    return SHRINK._replace(weigh=weigh)
