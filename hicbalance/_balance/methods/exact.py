"""Exact balancing: drop the unbalanceable bins, and make every other row meet its target.

Most maps have no unbalanceable bin, and for them the solution is its own proof of that
(`proves_solvable`). So unless some bin hangs by a thread, the solver is tried first, on a
short leash, and the exact test runs only if that proof fails. The mask is the same either way.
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
    RESOLUTION,
    SOLVER_OPTIONS,
    standard_errors,
    stopping,
    to_weights,
)
from hicbalance._balance.model import ContactModel
from hicbalance._balance.problem import Problem, trans_factors
from hicbalance._balance.reasons import Reason
from hicbalance._contacts.base import Contacts
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.newton import Solution, newton
from hicbalance._engine.support.forest import level_sides, proves_solvable

FEW_PARTNERS = 2
MANY_PARTNERS = 30  # With so many, hardly any bin is unbalanceable, so the filters give the mask.
PUT_OFF = "not solved yet"
LEASH_STEPS, LEASH_PASSES = 12, 80
HEAVY = 1e-3  # Balanced pixels above this always take part in the proof.


class Kept(NamedTuple):
    """A set of bins, their row sums among themselves, and their least number of partners."""

    bins: Mask
    sums: Vector
    fewest_partners: float


class Attempt(NamedTuple):
    kept: Mask
    solution: Solution
    targets: Vector  # Of mean 1 over the kept bins, and 1 elsewhere.
    scale: Vector  # For each block: raw counts per balanced count.


def weigh(
    contacts: Contacts, mask: Filtered, problem: Problem, blocks: Blocks, mask_first: bool = False
) -> Weights | Unsolvable:
    """With `mask_first` the weights may be put off, since a group wants only the mask for now."""
    passed = mask.reasons == Reason.KEPT.value
    if not passed.any():
        return Unsolvable()
    kept = with_partners(contacts, passed)
    if problem.options.trans_only:
        cause = advice.why_trans_is_impossible(kept.bins if kept.bins.any() else passed, problem)
        if cause:
            return Unsolvable(cause)
    elif mask_first and MANY_PARTNERS <= kept.fewest_partners < np.inf:
        unknown = np.full(blocks.count, np.nan)
        return Weights(kept.sums, kept.bins, unknown, unknown, unknown > 0, message=PUT_OFF)
    solved = solve(contacts, problem, kept, blocks) if kept.bins.any() else None
    if solved is None:
        return Unsolvable()
    weights = to_weights(
        solved.solution, solved.kept, solved.targets, solved.scale, problem, blocks
    )
    if not weights.kept.any():
        return Unsolvable(weights.message, ran_away=True)
    if not weights.converged.all():
        return weights
    warnings = advice.spread_warnings(weights.values, problem)
    weights = weights._replace(ran_away=bool(warnings))
    if problem.whole_counts:
        stderr = standard_errors(contacts, weights.values, solved.targets, problem.one_contact)
        warnings += advice.noise_warnings(problem.decision.depth)
        weights = weights._replace(stderr=stderr)
    return weights._replace(warnings=tuple(warnings))


def errors(claim: Claim) -> Vector:
    targets = claim.problem.targets
    return claim.sums / (1.0 if targets is None else targets) - 1


EXACT = Method(weigh, errors, SOLVER_OPTIONS)
EXACT_MASK_FIRST = EXACT._replace(weigh=partial(weigh, mask_first=True))


def no_contacts(passed: Mask, problem: Problem) -> Unsolvable:
    """Explain that the bins which passed the filters have no contact with each other."""
    in_trans = problem.options.trans_only and passed.any()
    return Unsolvable(advice.why_trans_is_impossible(passed, problem) if in_trans else None)


def with_partners(contacts: Contacts, bins: Mask) -> Kept:
    """Measure the matrix of `bins`, leaving out those that have no contact in it."""
    coverage = contacts.tally(bins)
    linked = coverage.partners > 0
    fewest = float(coverage.partners.min(where=linked, initial=np.inf))
    return Kept(linked, coverage.sums, fewest)


def solve(contacts: Contacts, problem: Problem, kept: Kept, blocks: Blocks) -> Attempt | None:
    """Return None if no bin can be balanced."""
    if kept.fewest_partners > FEW_PARTNERS:
        solved = _newton(contacts, problem, kept, blocks, leashed=True)
        blocks.progress.stage("proving that no bin is unbalanceable")
        if solved.solution.converged and _is_proof(contacts, solved, blocks):
            return solved
        del solved
    from hicbalance._engine.support.symmetric import balanceable

    blocks.progress.stage("finding unbalanceable bins")
    bins = balanceable(contacts, kept.bins, problem.targets)
    if not bins.any():
        return None
    if (bins != kept.bins).any():
        kept = with_partners(contacts, bins)
    solved = _newton(contacts, problem, kept, blocks, leashed=False)
    parts = contacts.connect(bins.astype(np.float64), 0.0).parts()
    level_sides(solved.solution.theta, parts, bins)
    return solved


def _newton(
    contacts: Contacts,
    problem: Problem,
    kept: Kept,
    blocks: Blocks,
    *,
    leashed: bool,
) -> Attempt:
    blocks.progress.stage("solving")
    options, profile = problem.options, problem.unit_targets(kept.bins)
    targets = np.ones(blocks.size) if profile is None else np.where(kept.bins, profile, 1.0)
    with np.errstate(invalid="ignore"):  # An empty block has no scale.
        scale = blocks.sum(kept.sums) / blocks.sum(targets * kept.bins)
    stop = stopping(options, scale)
    if leashed:
        stop = replace(stop, max_steps=min(options.max_iters, LEASH_STEPS), max_passes=LEASH_PASSES)
    solution = newton(
        ContactModel(contacts, blocks, kept.bins, targets, memory=problem.memory),
        _start(problem, kept, blocks, targets, scale),
        stop,
        lambda step: blocks.progress.step(step.step, step.error),
    )
    return Attempt(kept.bins, solution, targets, scale)


def _start(problem: Problem, kept: Kept, blocks: Blocks, targets: Vector, scale: Vector) -> Vector:
    if problem.start is not None:
        start = problem.start / (trans_factors(problem.genome) if problem.options.trans_only else 1)
        return np.log(start, out=np.zeros(blocks.size), where=kept.bins)
    return blocks.compute(_guess, kept.sums, targets, blocks.spread(np.nan_to_num(scale, nan=1.0)))


def _guess(sums: Vector, targets: Vector, scale: Vector) -> Vector:
    """Guess θ from how much heavier a row is than it should be."""
    excess = np.where(sums > 0, sums / (targets * scale), 1.0)
    return -np.log(excess) - 0.5 * np.log(scale)


def _is_proof(contacts: Contacts, solved: Attempt, blocks: Blocks) -> bool:
    misfit = blocks.compute(_misfit, solved.solution.eta, solved.targets)
    threshold = min(2.01 * float(misfit.sum()), HEAVY)
    x = blocks.compute(lambda theta, kept: np.exp(theta) * kept, solved.solution.theta, solved.kept)
    return proves_solvable(contacts.connect(x, threshold).parts(), solved.kept, misfit, threshold)


def _misfit(eta: Vector, targets: Vector) -> Vector:
    return np.abs(eta - targets) + RESOLUTION * targets
