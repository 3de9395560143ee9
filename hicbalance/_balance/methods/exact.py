"""Exact balancing: drop the unbalanceable bins, and make every other row meet its target.

Most maps have no unbalanceable bin, and for them the solution is its own proof of that
(`proves_solvable`). So unless some bin has very few partners, the solver first gets a short trial.
The slower test for unbalanceable bins runs only if the trial gives no proof. The mask is the same
either way.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance import advice
from hicbalance._balance.filters import Filtered
from hicbalance._balance.methods.base import Claim, Method, Unsolvable, Weights
from hicbalance._balance.methods.solving import (
    ROUNDING_ERROR,
    SOLVER_OPTIONS,
    run_solver,
    standard_errors,
    stopping,
    to_weights,
)
from hicbalance._balance.model import ContactModel
from hicbalance._balance.problem import Problem, trans_factors
from hicbalance._balance.reasons import Reason
from hicbalance._balance.wavelets import WaveletPreconditioner, pays_off
from hicbalance._contacts.base import Contacts
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.newton import Solution
from hicbalance._engine.support.forest import equalise_sides, proves_solvable

# If some bin has no more partners than this, the trial would most likely be wasted.
FEW_PARTNERS = 2
# If all have so many, hardly any bin is unbalanceable, so the filters alone give the mask.
MANY_PARTNERS = 30
# This is the message of weights that have been put off.
PUT_OFF = "not solved yet"
# An ordinary map converges well within these.
MAX_TRIAL_STEPS = 12
MAX_TRIAL_PASSES = 80
# Balanced pixels above this always take part in the proof.
MAX_PROOF_THRESHOLD = 1e-3


class LinkedBins(NamedTuple):
    """Bins that each have a contact with another of them."""

    bins: Mask
    sums: Vector  # These are the row sums among these bins.
    fewest_partners: float
    is_dense: bool  # This tells whether the preconditioner of `wavelets.py` pays off.


class Attempt(NamedTuple):
    """One run of the solver."""

    kept: Mask
    solution: Solution
    targets: Vector  # They have a mean of 1 over the kept bins, and are 1 elsewhere.
    scale: Vector  # For each block, this is the raw counts per balanced count.


def _weigh(
    contacts: Contacts, mask: Filtered, problem: Problem, blocks: Blocks, mask_first: bool = False
) -> Weights | Unsolvable:
    """With `mask_first` the weights may be put off, since a group wants only the mask for now."""
    passed = mask.reasons == Reason.KEPT.value
    if not passed.any():
        return Unsolvable()
    linked = with_partners(contacts, passed)
    if not linked.bins.any():
        return no_contacts(passed, problem)
    if problem.options.trans_only:
        cause = advice.why_trans_is_impossible(linked.bins, problem)
        if cause:
            return Unsolvable(cause)
    elif mask_first and linked.fewest_partners >= MANY_PARTNERS:
        return _put_off(linked, blocks)

    attempt = _solve(contacts, problem, linked, blocks)
    if attempt is None:
        return Unsolvable()
    kept, solution, targets, scale = attempt
    weights = to_weights(solution, kept, targets, scale, problem, blocks)
    if not weights.kept.any():
        return Unsolvable(weights.message, ran_away=True)
    if not weights.converged.all():
        return weights

    warnings = advice.spread_warnings(weights.values, problem)
    weights = weights._replace(ran_away=bool(warnings))
    if problem.whole_counts:
        stderr = standard_errors(contacts, weights.values, targets, problem.one_contact)
        weights = weights._replace(stderr=stderr)
        warnings += advice.noise_warnings(problem.decision.depth)
    return weights._replace(warnings=tuple(warnings))


def _errors(claim: Claim) -> Vector:
    targets = claim.problem.targets
    if targets is None:
        return claim.sums - 1
    return claim.sums / targets - 1


EXACT = Method(_weigh, _errors, SOLVER_OPTIONS)
EXACT_MASK_FIRST = EXACT._replace(weigh=partial(_weigh, mask_first=True))


def no_contacts(passed: Mask, problem: Problem) -> Unsolvable:
    """Explain that the bins which passed the filters have no contact with each other."""
    if problem.options.trans_only and passed.any():
        return Unsolvable(advice.why_trans_is_impossible(passed, problem))
    return Unsolvable()


def with_partners(contacts: Contacts, bins: Mask) -> LinkedBins:
    """Measure the matrix of `bins`, leaving out those that have no contact in it."""
    coverage = contacts.tally(bins)
    linked = coverage.partners > 0
    fewest = float(coverage.partners.min(where=linked, initial=np.inf))
    return LinkedBins(linked, coverage.sums, fewest, pays_off(coverage.partners))


def _put_off(linked: LinkedBins, blocks: Blocks) -> Weights:
    """Return weights that have the right mask, and whose values mean nothing."""
    unknown = np.full(blocks.count, np.nan)
    converged = np.zeros(blocks.count, dtype=bool)
    return Weights(linked.sums, linked.bins, unknown, unknown, converged, message=PUT_OFF)


def _solve(
    contacts: Contacts, problem: Problem, linked: LinkedBins, blocks: Blocks
) -> Attempt | None:
    """Solve for the bins that can be balanced. Return None if there are none."""
    if linked.fewest_partners > FEW_PARTNERS:
        trial = _attempt(contacts, problem, linked, blocks, is_trial=True)
        blocks.progress.stage("proving that no bin is unbalanceable")
        if trial.solution.converged and _is_proof(contacts, trial, blocks):
            return trial
        del trial
    from hicbalance._engine.support.symmetric import balanceable

    blocks.progress.stage("finding unbalanceable bins")
    bins = balanceable(contacts, linked.bins, problem.targets)
    if not bins.any():
        return None
    if (bins != linked.bins).any():
        linked = with_partners(contacts, bins)
    attempt = _attempt(contacts, problem, linked, blocks, is_trial=False)
    # In a bipartite part, one side's weights can rise if the other's fall. Make them alike.
    parts = contacts.connect(bins.astype(np.float64), 0.0).parts()
    equalise_sides(attempt.solution.theta, parts, bins)
    return attempt


def _attempt(
    contacts: Contacts, problem: Problem, linked: LinkedBins, blocks: Blocks, *, is_trial: bool
) -> Attempt:
    blocks.progress.stage("solving")
    kept = linked.bins
    profile = problem.unit_targets(kept)
    targets = np.ones(blocks.size) if profile is None else np.where(kept, profile, 1.0)
    with np.errstate(invalid="ignore"):  # An empty block has no scale.
        scale = blocks.sum(linked.sums) / blocks.sum(targets * kept)
    stop = stopping(problem.options, scale)
    if is_trial:
        max_steps = min(stop.max_steps, MAX_TRIAL_STEPS)
        stop = replace(stop, max_steps=max_steps, max_passes=MAX_TRIAL_PASSES)
    start = _start(problem, linked, blocks, targets, scale)
    wavelets = None
    if linked.is_dense:
        x = blocks.compute(_masked_weights, start, kept)
        wavelets = WaveletPreconditioner.measure(contacts, x, blocks.offsets)
        del x
    model = ContactModel(contacts, blocks, kept, targets, memory=problem.memory, wavelets=wavelets)
    solution = run_solver(model, start, stop)
    return Attempt(kept, solution, targets, scale)


def _start(
    problem: Problem, linked: LinkedBins, blocks: Blocks, targets: Vector, scale: Vector
) -> Vector:
    """Return the first θ, from the problem's own guess at the weights if it has one."""
    start = problem.start
    if start is None:
        bin_scales = blocks.spread(np.nan_to_num(scale, nan=1.0))
        return blocks.compute(_guess, linked.sums, targets, bin_scales)
    if problem.options.trans_only:
        start = start / trans_factors(problem.genome)
    return np.log(start, out=np.zeros(blocks.size), where=linked.bins)


def _guess(sums: Vector, targets: Vector, scale: Vector) -> Vector:
    """Guess θ from how much heavier a row is than it should be."""
    excess = np.where(sums > 0, sums / (targets * scale), 1.0)
    return -np.log(excess) - 0.5 * np.log(scale)


def _is_proof(contacts: Contacts, attempt: Attempt, blocks: Blocks) -> bool:
    """Tell whether the pixels that outweigh the remaining error prove that a solution exists."""
    solution = attempt.solution
    misfit = blocks.compute(_misfit, solution.eta, attempt.targets)
    # The proof needs pixels of over twice the total misfit.
    threshold = min(2.01 * float(misfit.sum()), MAX_PROOF_THRESHOLD)
    x = blocks.compute(_masked_weights, solution.theta, attempt.kept)
    parts = contacts.connect(x, threshold).parts()
    return proves_solvable(parts, attempt.kept, misfit, threshold)


def _misfit(eta: Vector, targets: Vector) -> Vector:
    return np.abs(eta - targets) + ROUNDING_ERROR * targets


def _masked_weights(theta: Vector, kept: Mask) -> Vector:
    return np.exp(theta) * kept
