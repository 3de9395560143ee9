"""Balancing one contact matrix."""

from typing import Any

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._contacts.base import Contacts
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._hic import advice
from hicbalance._hic.filters import Filtered, apply_filters
from hicbalance._hic.methods.exact import RESOLUTION, Solved, solve, with_partners
from hicbalance._hic.problem import Problem, trans_factors
from hicbalance._hic.reasons import Reason
from hicbalance._hic.result import Result, Status
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool


def balance(contacts: Contacts, problem: Problem, pool: ThreadPool, progress: Progress) -> Result:
    progress.stage("filtering")
    everything = np.ones(problem.genome.bins, dtype=bool)
    filtered = apply_filters(contacts.tally(everything, aside=True), problem)
    passed = filtered.reasons == Reason.KEPT.value
    if not passed.any():
        return _without_weights(filtered, problem)
    kept = with_partners(contacts, passed)
    if problem.options.trans_only:
        cause = advice.why_trans_is_impossible(kept.bins if kept.bins.any() else passed, problem)
        if cause:
            return _without_weights(filtered, problem, cause)
    blocks = Blocks(problem.block_offsets, pool)
    solved = solve(contacts, problem, kept, blocks, progress) if kept.bins.any() else None
    if solved is None:
        return _without_weights(filtered, problem)
    return _with_weights(filtered, solved, problem, blocks)


def _without_weights(filtered: Filtered, problem: Problem, cause: str | None = None) -> Result:
    reasons = filtered.reasons
    reasons[reasons == Reason.KEPT.value] = Reason.UNBALANCEABLE
    unknown = np.full(len(problem.block_offsets) - 1, np.nan)
    return Result(
        weights=np.full(len(reasons), np.nan),
        reasons=reasons,
        status="impossible" if cause else "empty",
        message=cause or advice.why_empty(filtered, reasons, problem),
        cutoffs=filtered.cutoffs,
        stats=_stats(problem, unknown, unknown.copy(), np.zeros(len(unknown), dtype=bool)),
        _genome=problem.genome,
    )


def _with_weights(filtered: Filtered, solved: Solved, problem: Problem, blocks: Blocks) -> Result:
    solution, options, reasons = solved.solution, problem.options, filtered.reasons
    reasons[(reasons == Reason.KEPT.value) & ~solved.kept] = Reason.UNBALANCEABLE
    weights = blocks.compute(
        lambda theta, kept: np.where(kept, np.exp(theta), np.nan), solution.theta, solved.kept
    )
    if options.trans_only:
        weights *= trans_factors(problem.genome)
    variance = _variance(solved, blocks)
    # Rounding sets a floor under the variance, which a very deep map can lift above `tol`.
    even = (variance < options.tol) | (solution.errors <= 10 * RESOLUTION)
    converged = (solution.errors <= options.rtol) & even
    status: Status = "converged" if converged.all() else "unconverged"
    warnings = advice.filter_warnings(filtered, reasons)
    if converged.all():
        warnings += advice.spread_warnings(weights, problem)
    return Result(
        weights=weights,
        reasons=reasons,
        status=status,
        message="" if converged.all() else advice.why_unconverged(solution, ~converged, problem),
        error=solution.history[-1].error,
        history=solution.history,
        cutoffs=filtered.cutoffs,
        warnings=tuple(warnings),
        stats=_stats(problem, solved.scale, variance, converged),
        _genome=problem.genome,
        _targets=problem.unit_targets(solved.kept),
    )


def _variance(solved: Solved, blocks: Blocks) -> Vector:
    """Return cooler's measure: the variance of the kept row sums, in squared counts."""
    errors = blocks.compute(lambda eta, t: eta / t - 1, solved.solution.eta, solved.targets)
    sizes = np.maximum(1, blocks.sum(solved.kept.astype(np.float64)))
    relative = blocks.dot(errors, errors) / sizes - (blocks.sum(errors) / sizes) ** 2
    return np.maximum(relative, 0) * np.nan_to_num(solved.scale) ** 2


def _stats(problem: Problem, scale: Vector, variance: Vector, converged: Mask) -> dict[str, Any]:
    found: dict[str, Any] = {"scale": scale, "var": variance, "converged": converged}
    if not problem.options.cis_only:
        found = {name: values[0].item() for name, values in found.items()}
    return problem.settings() | found | {"divisive_weights": False}
