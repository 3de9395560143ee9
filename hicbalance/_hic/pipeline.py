"""Balancing one contact matrix: coverage, then a mask, then weights, then a result."""

from typing import Any

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._contacts.base import Contacts, Coverage
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._hic import advice, losses
from hicbalance._hic.filters.base import Filtered
from hicbalance._hic.methods import METHODS
from hicbalance._hic.methods.base import Unsolvable, Weights
from hicbalance._hic.problem import Problem
from hicbalance._hic.reasons import Reason
from hicbalance._hic.result import Result
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool


def balance(contacts: Contacts, problem: Problem, pool: ThreadPool, progress: Progress) -> Result:
    method = METHODS["exact"]
    progress.stage("filtering")
    mask = method.mask(measure(contacts, problem), problem)
    weights = method.weigh(contacts, mask, problem, Blocks(problem.block_offsets, pool), progress)
    return conclude(mask, weights, problem)


def measure(contacts: Contacts, problem: Problem) -> Coverage:
    """Return every bin's coverage, as the filters see it."""
    return contacts.tally(np.ones(problem.genome.bins, dtype=bool), aside=True)


def conclude(mask: Filtered, weights: Weights | Unsolvable, problem: Problem) -> Result:
    reasons = mask.reasons.copy()
    if isinstance(weights, Unsolvable):
        left = Reason.NO_SOLUTION if weights.cause else Reason.UNBALANCEABLE
        reasons[reasons == Reason.KEPT.value] = left
        unknown = np.full(len(problem.block_offsets) - 1, np.nan)
        return Result(
            weights=np.full(len(reasons), np.nan),
            reasons=reasons,
            status="impossible" if weights.cause else "empty",
            message=weights.cause or losses.why_empty(mask, reasons, problem),
            cutoffs=mask.cutoffs,
            stats=_stats(problem, unknown, unknown.copy(), np.zeros(len(unknown), dtype=bool)),
            _genome=problem.genome,
        )
    reasons[(reasons == Reason.KEPT.value) & ~weights.kept] = Reason.UNBALANCEABLE
    warnings = losses.loss_warnings(mask, reasons, problem)
    if converged := weights.converged.all():
        warnings += advice.spread_warnings(weights.values, problem)
    return Result(
        weights=weights.values,
        reasons=reasons,
        status="converged" if converged else "unconverged",
        message=weights.message,
        error=weights.history[-1].error,
        history=weights.history,
        cutoffs=mask.cutoffs,
        warnings=tuple(warnings),
        stats=_stats(problem, weights.scale, weights.variance, weights.converged),
        _genome=problem.genome,
        _targets=problem.unit_targets(weights.kept),
    )


def _stats(problem: Problem, scale: Vector, variance: Vector, converged: Mask) -> dict[str, Any]:
    found: dict[str, Any] = {"scale": scale, "var": variance, "converged": converged}
    if not problem.options.cis_only:
        found = {name: values[0].item() for name, values in found.items()}
    return problem.settings() | found | {"divisive_weights": False}
