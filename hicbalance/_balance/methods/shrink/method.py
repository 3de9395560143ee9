"""Shrunk weights: balancing after pseudocounts are added to each bin.

The pseudocounts are contacts with an imaginary bin whose weight is fixed.

The equation is x∘(A·x + pseudo) = totals. It minimises ½·xᵀA·x + pseudo·x − totals·log x, which
is strictly convex in log x, so a solution always exists and no bin is unbalanceable.
"""

from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.filters import FILTERS, Filtered
from hicbalance._balance.methods.base import Claim, Method, Unsolvable, Weights
from hicbalance._balance.methods.exact import no_contacts
from hicbalance._balance.methods.shrink import gaps
from hicbalance._balance.methods.shrink.means import block_ratios, without_pile_ups
from hicbalance._balance.methods.shrink.prior import Prediction, predict
from hicbalance._balance.methods.solving import (
    SOLVER_OPTIONS,
    row_variance,
    run_solver,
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
from hicbalance._errors import InputError, flag

# So many pseudocounts are enough for a solution to exist. More would leave some of each bin's
# visibility in the map, where a pileup adds it up: at 10 contacts per bin, 2 pseudocounts make the
# pileup of loop anchors a tenth too high.
PSEUDOCOUNTS = 0.5


class _Equation(NamedTuple):
    """The terms of the equation, for the bins that are kept."""

    kept: Mask
    pseudo: Vector
    totals: Vector
    start: Vector  # This is a guess at log x.
    # `pseudo` is a guess at each bin's visibility, and this is the relative variance of that guess.
    doubt: Vector | float
    strength: float


class _Pseudocounts(NamedTuple):
    """How many pseudocounts the bins get, and the visibility that those stand for."""

    counts: Vector | float
    visibility: Vector | float
    doubt: Vector | float
    strength: float  # This is the count that is reported: that of a bin which a prior knows.


def _weigh(
    contacts: Contacts, mask: Filtered, problem: Problem, blocks: Blocks
) -> Weights | Unsolvable:
    if not problem.whole_counts:
        raise InputError(
            f"{flag('method', 'shrink')} needs raw counts, and these are not whole numbers, so "
            "they have no Poisson error to correct. Use the raw map, or "
            f"{flag('method', 'exact')}."
        )
    passed = mask.reasons == Reason.KEPT.value
    coverage = product(contacts, passed.astype(np.float64)) * passed
    if not coverage.any():
        return no_contacts(passed, problem)
    allowed = passed | _eligible_empty_bins(mask, problem)
    profile = problem.unit_targets(passed)
    targets = np.ones(len(passed)) if profile is None else profile
    prediction = None
    if problem.reference is not None:
        prediction = predict(
            contacts, problem.reference, allowed, targets, problem.one_contact, blocks
        )
    kept = _kept_bins(coverage, allowed, targets, prediction, problem, blocks)
    equation = _equation(coverage, kept, targets, prediction, problem, blocks)
    raw_totals = blocks.sum(coverage)
    del coverage, targets  # This frees two vectors for the solve.
    weights = _solve(contacts, equation, raw_totals, problem, blocks)
    if problem.reference is None:
        return weights
    trust = prediction.trust if prediction else 0.0
    return weights._replace(fitted=weights.fitted._replace(shrink_trust=trust))


def _errors(claim: Claim) -> Vector:
    sums_with_pseudocounts = claim.sums + claim.terms["pseudo"] * claim.weights
    return sums_with_pseudocounts / claim.terms["totals"] - 1


SHRINK = Method(
    _weigh,
    _errors,
    options=(*SOLVER_OPTIONS, "shrink_strength", "prior"),
    terms=("pseudo", "totals"),
)


def _eligible_empty_bins(mask: Filtered, problem: Problem) -> Mask:
    """Return the empty bins that no filter, absent chromosome or group rules out."""
    empty: Mask = mask.reasons == Reason.EMPTY.value
    if any(FILTERS[cutoff.option].asks_for_contacts for cutoff in mask.cutoffs):
        empty[:] = False
    if mask.absent:
        is_absent = problem.genome.by_chromosome(mask.reasons == Reason.ABSENT.value) > 0
        empty &= ~problem.genome.per_bin(is_absent)
    if problem.excluded is not None:
        empty &= problem.excluded == 0
    return empty


def _kept_bins(
    coverage: Vector,
    allowed: Mask,
    targets: Vector,
    prediction: Prediction | None,
    problem: Problem,
    blocks: Blocks,
) -> Mask:
    """Keep the bins with contacts. An empty one adds bias, so it needs a reason to stay."""
    offsets = problem.genome.offsets
    occupied = coverage > 0
    empty = allowed & ~occupied
    contacts = problem.in_contacts(coverage)
    kept = occupied
    chance = gaps.chance_of_empty(contacts)
    # A shared mask loses every bin that is empty in any sample.
    lost_share = 1 - (1 - chance) ** problem.sharers
    if lost_share > gaps.MAX_MASKED_SHARE:
        kept = kept | gaps.short_gaps(empty, offsets, chance)
    if prediction:
        shares = prediction.visibility * targets
        capped = without_pile_ups(contacts, shares, occupied)
        expected = shares * block_ratios(capped, shares, prediction.knows, blocks)
        mappable = empty & prediction.knows & (expected > 0)
        kept = kept | gaps.likely_gaps(mappable, offsets, expected)
    return kept


def _equation(
    coverage: Vector,
    kept: Mask,
    targets: Vector,
    prediction: Prediction | None,
    problem: Problem,
    blocks: Blocks,
) -> _Equation:
    """Scale the terms so that real rows sum to about their targets."""
    capped = without_pile_ups(coverage, targets, coverage > 0)
    mean = block_ratios(capped, targets, kept, blocks)
    mean[~kept] = 1.0
    strength = problem.options.shrink_strength or PSEUDOCOUNTS
    pseudocounts = _Pseudocounts(strength, visibility=1.0, doubt=1 / strength, strength=strength)
    if prediction:
        # The bins that the prior knows need not be as visible as the others, on average.
        shares = prediction.visibility * targets
        known_mean = block_ratios(capped, shares, kept & prediction.knows, blocks)
        pseudocounts = _with_prior(pseudocounts, prediction, known_mean / mean, problem)
    added = np.broadcast_to(pseudocounts.counts * problem.one_contact, blocks.size)
    visibility = np.broadcast_to(pseudocounts.visibility, blocks.size)
    pseudo = blocks.compute(_pseudo, kept, added, visibility, mean)
    totals = blocks.compute(_totals, kept, targets, added, mean)
    start = blocks.compute(_start, kept, coverage, mean, pseudo, totals)
    return _Equation(kept, pseudo, totals, start, pseudocounts.doubt, pseudocounts.strength)


def _pseudo(kept: Mask, added: Vector, visibility: Vector, mean: Vector) -> Vector:
    return kept * added * visibility / np.sqrt(mean)


def _totals(kept: Mask, targets: Vector, added: Vector, mean: Vector) -> Vector:
    return np.where(kept, targets + added / mean, 1.0)


def _start(kept: Mask, coverage: Vector, mean: Vector, pseudo: Vector, totals: Vector) -> Vector:
    """Let each bin solve its own equation, as if its partners had the average weight."""
    partners = np.where(kept, coverage / np.sqrt(mean) + pseudo, 1.0)
    return np.log(totals / partners)


def _with_prior(
    plain: _Pseudocounts, prediction: Prediction, known_visibility: Vector, problem: Problem
) -> _Pseudocounts:
    """Give the bins that a prior knows its visibility, and the pseudocounts that it has earned.

    `known_visibility` is the mean visibility of those bins, relative to all of their block.
    """
    is_known = prediction.knows & (known_visibility > 0)
    strength = problem.options.shrink_strength or PSEUDOCOUNTS + prediction.pseudocounts
    earned = max(0.0, strength - PSEUDOCOUNTS)
    variance = strength - earned + earned**2 * prediction.unexplained
    return _Pseudocounts(
        counts=np.where(is_known, strength, plain.counts),
        visibility=np.where(is_known, prediction.visibility * known_visibility, plain.visibility),
        doubt=np.where(is_known, variance / strength**2, plain.doubt),
        strength=strength,
    )


def _real_sums(eta: Vector, pseudo: Vector, weights: Vector) -> Vector:
    """Take what the imaginary bin holds off each row. A masked row, with a NaN weight, has 0."""
    return np.fmax(eta - pseudo * weights, 0.0)


def _solve(
    contacts: Contacts, equation: _Equation, raw_totals: Vector, problem: Problem, blocks: Blocks
) -> Weights:
    """`raw_totals` has the sum of each block's raw rows."""
    blocks.progress.stage("solving")
    kept, pseudo, totals = equation.kept, equation.pseudo, equation.totals
    wanted = problem.row_totals(kept, blocks)
    with np.errstate(invalid="ignore"):  # An empty block has no scale.
        scale = raw_totals / wanted
    model = ContactModel(contacts, blocks, kept, totals, pseudo, problem.memory)
    solution = run_solver(model, equation.start, stopping(problem.options, scale))
    del model
    weights = to_weights(solution, kept, totals, scale, problem, blocks)
    # Real rows fall short of their targets by what the imaginary bin takes. Any multiple of x
    # meets the same equation with its terms rescaled, so give them the usual mean.
    sums = blocks.compute(_real_sums, solution.eta, pseudo, weights.values)
    del solution
    real_totals = blocks.sum(sums)
    shortfall = np.divide(wanted, real_totals, np.ones(blocks.count), where=real_totals > 0)
    squared_gain = blocks.spread(shortfall)
    gain = np.sqrt(squared_gain)
    values = weights.values * gain
    pseudo = pseudo * gain
    totals = totals * squared_gain
    prior_variance = pseudo**2 * equation.doubt
    return weights._replace(
        values=values,
        variance=row_variance(sums * squared_gain, kept, scale, problem, blocks),
        stderr=standard_errors(contacts, values, totals, problem.one_contact, prior_variance),
        fitted=Fitted(shrink_strength=equation.strength),
        terms={"pseudo": pseudo, "totals": totals},
    )
