"""Shrunk weights: balancing after each bin is given some contacts with an imaginary one.

The equation is x∘(A·x + pseudo) = totals. It minimises ½·xᵀA·x + pseudo·x − totals·log x, which
is strictly convex in log x, so a solution always exists and no bin is unbalanceable.
"""

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.filters import FILTERS, Filtered
from hicbalance._balance.methods.base import Claim, Method, Unsolvable, Weights
from hicbalance._balance.methods.exact import no_contacts
from hicbalance._balance.methods.shrink.visibility import Visibility, fit_visibility
from hicbalance._balance.methods.solving import (
    SOLVER_OPTIONS,
    standard_errors,
    stopping,
    to_weights,
)
from hicbalance._balance.model import ContactModel, product
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._balance.settings import Fitted
from hicbalance._contacts.base import Contacts
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.newton import newton
from hicbalance._errors import InputError, flag


def weigh(
    contacts: Contacts, mask: Filtered, problem: Problem, blocks: Blocks
) -> Weights | Unsolvable:
    if not problem.whole_counts:
        raise InputError(
            f"{flag('method', 'shrink')} needs raw counts, and these are not whole numbers, so "
            "they have no Poisson error to correct. Use the raw map, or "
            f"{flag('method', 'exact')}."
        )
    allowed = passed = mask.reasons == Reason.KEPT.value
    # A bin may be empty by chance, but it would fail any filter that asks for contacts.
    if all(FILTERS[cutoff.option].side > 0 for cutoff in mask.cutoffs):
        allowed = passed | (mask.reasons == Reason.EMPTY.value)
    if problem.excluded is not None:
        allowed = allowed & (problem.excluded == 0)
    if not passed.any() or not (prior := _fit(contacts, allowed, problem)):
        return no_contacts(passed, problem)
    blocks.progress.stage("solving")
    kept, pseudo, totals = prior.kept, prior.pseudo, np.where(prior.kept, prior.totals, 1.0)
    sums, wanted = product(contacts, kept.astype(np.float64)), problem.row_totals(kept, blocks)
    with np.errstate(invalid="ignore"):  # An empty block has no scale.
        scale = blocks.sum(sums * kept) / wanted
    solution = newton(
        ContactModel(contacts, blocks, kept, totals, pseudo, problem.memory),
        _guess(sums, blocks.spread(np.fmax(scale, 1e-3)), prior),
        stopping(problem.options, scale),
        lambda step: blocks.progress.step(step.step, step.error),
    )
    weights = to_weights(solution, kept, totals, scale, problem, blocks)
    # Real rows fall short of their targets by what the imaginary bin takes. Any multiple of x
    # meets the same equation with its terms rescaled, so give them the usual mean.
    x = np.nan_to_num(weights.values)
    real = blocks.dot(x, product(contacts, x))
    gain = blocks.spread(np.sqrt(np.divide(wanted, real, np.ones(blocks.count), where=real > 0)))
    values, pseudo, totals = weights.values * gain, pseudo * gain, totals * gain**2
    trust = None if problem.reference is None else prior.fit.trust
    return weights._replace(
        values=values,
        stderr=standard_errors(contacts, values, totals, pseudo**2 / prior.fit.shape),
        dropped=Reason.IMPROBABLE,
        fitted=Fitted(prior.strength, prior.fit.width, prior.fit.pull, trust),
        terms={"pseudo": pseudo, "totals": totals},
    )


def errors(claim: Claim) -> Vector:
    return (claim.sums + claim.terms["pseudo"] * claim.weights) / claim.terms["totals"] - 1


SHRINK = Method(
    weigh,
    errors,
    options=(*SOLVER_OPTIONS, "shrink_strength", "prior"),
    terms=("pseudo", "totals"),
)


def _fit(contacts: Contacts, allowed: Mask, problem: Problem) -> Visibility | None:
    options = problem.options
    return fit_visibility(
        product(contacts, allowed.astype(np.float64)) * allowed,
        problem.genome.offsets,
        allowed,
        cis_only=options.cis_only,
        trans_only=options.trans_only,
        targets=problem.unit_targets(allowed),
        reference=problem.reference,
        strength=options.shrink_strength,
    )


def _guess(sums: Vector, scale: Vector, prior: Visibility) -> Vector:
    """Solve each bin's own equation, as if its partners had the average weight."""
    pull = sums / np.sqrt(scale) + prior.pseudo
    return np.log(np.divide(prior.totals, pull, np.ones(len(sums)), where=prior.kept))
