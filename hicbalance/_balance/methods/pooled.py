"""What a sample takes from the pool of its group: the pool's weights, or a prior."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.filters import Filtered
from hicbalance._balance.methods.base import Claim, Method, Unsolvable, Weights
from hicbalance._balance.methods.shrink.method import SHRINK
from hicbalance._balance.methods.solving import row_variance
from hicbalance._balance.model import product
from hicbalance._balance.problem import Problem
from hicbalance._contacts.base import Contacts
from hicbalance._engine.solver.blocks import Blocks

ROW_SUMS = "row_sums"  # The sample's own, by which its column can be checked without the others.


class Pool(NamedTuple):
    problem: Problem  # As it was decided for the pool.
    mask: Filtered
    weights: Weights | Unsolvable
    coverage: Vector  # In the pixels that are balanced.


def errors(claim: Claim) -> Vector:
    stored = claim.terms[ROW_SUMS]
    return np.where(stored > 0, claim.sums / stored - 1, claim.sums)


def borrowing(pool: Pool) -> Method:
    """The pool's mask and weights, times the one factor that gives a sample's rows their mean."""

    def weigh(
        contacts: Contacts, _: Filtered, problem: Problem, blocks: Blocks
    ) -> Weights | Unsolvable:
        if isinstance(weights := pool.weights, Unsolvable):
            return weights
        x, kept = np.nan_to_num(weights.values), weights.kept
        if not (sums := x * product(contacts, x)).any():
            cause = "this sample has no contacts among the bins that the pool keeps. Leave it out."
            return Unsolvable(cause, is_empty=True)
        sums *= (square := problem.row_totals(kept, blocks).sum() / sums.sum())
        with np.errstate(invalid="ignore"):  # An empty block has no scale.
            scale = blocks.sum(kept * product(contacts, kept.astype(float))) / blocks.sum(sums)
        values = weights.values * np.sqrt(square)
        variance = row_variance(sums, kept, scale, problem, blocks)
        terms = {ROW_SUMS: sums}
        return weights._replace(values=values, scale=scale, variance=variance, terms=terms)

    return Method(weigh, errors, mask=lambda *_: pool.mask)


def leaning(pool: Pool) -> Method:
    """Shrinking towards the visibility in the pool, less the sample's own part in it."""
    if isinstance(weights := pool.weights, Unsolvable):
        return SHRINK
    pseudo, totals = weights.terms["pseudo"], weights.terms["totals"]
    real = np.maximum(totals / weights.values - pseudo, 0)  # A·x, by the pool's equation.

    def weigh(
        contacts: Contacts, mask: Filtered, problem: Problem, blocks: Blocks
    ) -> Weights | Unsolvable:
        own = problem.in_contacts(product(contacts, np.ones(len(real))))
        share = np.divide(own, pool.coverage, np.zeros(len(own)), where=pool.coverage > 0)
        problem = replace(problem, reference=(real * (1 - share) + pseudo) / totals)
        return SHRINK.weigh(contacts, mask, problem, blocks)

    return SHRINK._replace(weigh=weigh)
