"""Balancing one contact matrix: decide, mask, weigh, conclude."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hicbalance._balance import losses
from hicbalance._balance.capture import Enrichment
from hicbalance._balance.decision import decide
from hicbalance._balance.filters import Filtered
from hicbalance._balance.methods import METHODS
from hicbalance._balance.methods.base import Method, Unsolvable, Weights
from hicbalance._balance.methods.exact import EXACT, EXACT_MASK_FIRST
from hicbalance._balance.methods.juicer import without_faint_bins
from hicbalance._balance.model import product
from hicbalance._balance.options import Options
from hicbalance._balance.problem import Problem, trans_factors
from hicbalance._balance.reasons import Reason
from hicbalance._balance.result import BlockStats, Details, Result
from hicbalance._balance.settings import Fitted, Settings
from hicbalance._contacts.base import Contacts, Coverage
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._threads import ThreadPool

DEEP_BIN = 1000  # Contacts, in the rule for a map's resolution of Rao et al. (2014).


class Lead(NamedTuple):
    """What has been settled for a matrix by its whole map, or by its group."""

    enrichment: Enrichment | None = None
    options: Options | None = None  # In place of the problem's, as when a group agrees on a method.
    method: Method | None = None  # In place of the one that the options name.
    mask_first: bool = False  # Whether the weights may be put off, since a group wants the mask.


NO_LEAD = Lead()


class Weighed(NamedTuple):
    problem: Problem  # As it was decided.
    mask: Filtered
    weights: Weights | Unsolvable
    deep_share: float  # Of the non-empty bins, with 1,000 contacts of any kind.


def balance(
    contacts: Contacts,
    problem: Problem,
    threads: ThreadPool,
    one_contact: float | None,
    lead: Lead = NO_LEAD,
) -> Result:
    """Run every stage. `one_contact` is its value, or None if the pixels are not counts."""
    weighed = weigh(contacts, problem, threads, one_contact, lead)
    if isinstance(weighed.weights, Weights):
        blocks = Blocks(problem.block_offsets, threads)
        rescaled = rescale(weighed.weights, contacts, weighed.problem, blocks)
        weighed = weighed._replace(weights=rescaled)
    return conclude(weighed, problem)


def weigh(
    contacts: Contacts,
    problem: Problem,
    threads: ThreadPool,
    one_contact: float | None,
    lead: Lead = NO_LEAD,
) -> Weighed:
    threads.progress.stage("filtering")
    led = replace(problem, options=lead.options or problem.options)
    used, coverage = decide(contacts, led, one_contact, lead.enrichment)
    method = lead.method or METHODS[used.options.method]
    is_exact = method is EXACT
    if is_exact and lead.mask_first:
        method = EXACT_MASK_FIRST
    mask = method.mask(coverage, used)
    deep_share = _deep_share(contacts, coverage, used)
    del coverage  # Two vectors less during the solve.
    blocks = Blocks(used.block_offsets, threads)
    weights = method.weigh(contacts, mask, used, blocks)
    if is_exact and problem.options.preset == "juicer":
        mask, weights = without_faint_bins(contacts, mask, weights, used, blocks)
    if is_exact and weights.ran_away and led.options.method == "auto" and used.whole_counts:
        # The map is deep on the whole, but some bins hang on a few contacts.
        shrinking = Lead(used.decision.enrichment, replace(problem.options, method="shrink"))
        return weigh(contacts, problem, threads, one_contact, shrinking)
    return Weighed(used, mask, weights, deep_share)


def _deep_share(contacts: Contacts, coverage: Coverage, problem: Problem) -> float:
    if problem.captured is not None:  # Contacts with off-target bins count too.
        coverage = contacts.tally(np.ones(problem.genome.bins, dtype=bool))
    totals = problem.in_contacts(coverage.sums + contacts.ignored)
    counted = totals > 0
    if (included := problem.selection.included) is not None:
        counted &= included
    return float(np.mean(totals[counted] >= DEEP_BIN)) if counted.any() else 0.0


def rescale(weights: Weights, contacts: Contacts, problem: Problem, blocks: Blocks) -> Weights:
    """Apply cooler's trans-only factors, and --scale."""
    options, values, gains = problem.options, weights.values, np.sqrt(weights.scale)
    if options.trans_only:
        values = values * trans_factors(problem.genome)
    if options.scale == "unit":
        return weights._replace(values=values)
    if options.trans_only:  # The factors have changed the total.
        x = np.nan_to_num(values)
        gains *= np.sqrt(
            problem.row_totals(weights.kept, blocks) / (x * product(contacts, x)).sum()
        )
        weights = weights._replace(fitted=weights.fitted._replace(gain=float(gains[0])))
    return weights._replace(values=values * blocks.spread(np.where(gains > 0, gains, 1.0)))


def conclude(weighed: Weighed, asked: Problem) -> Result:
    problem, mask, weights, deep_share = weighed
    reasons = mask.reasons.copy()
    fitted = weights.fitted if isinstance(weights, Weights) else Fitted()
    settings = Settings.of(asked, problem, fitted._replace(share_with_1000=deep_share))
    if isinstance(weights, Unsolvable):
        impossible = weights.cause and not weights.is_empty
        left = Reason.NO_SOLUTION if impossible else Reason.UNBALANCEABLE
        reasons[reasons == Reason.KEPT.value] = left
        unknown = np.full(len(problem.block_offsets) - 1, np.nan)
        return Result(
            weights=np.full(len(reasons), np.nan),
            reasons=reasons,
            status="impossible" if impossible else "empty",
            message=weights.cause or losses.why_empty(mask, reasons, problem),
            cutoffs=mask.cutoffs,
            details=Details(
                settings=settings,
                blocks=BlockStats(unknown, unknown, np.zeros(len(unknown), dtype=bool)),
                genome=problem.genome,
            ),
        )
    reasons[reasons == Reason.KEPT.value] = Reason.UNBALANCEABLE
    reasons[weights.kept] = Reason.KEPT
    return Result(
        weights=weights.values,
        reasons=reasons,
        status="converged" if weights.converged.all() else "unconverged",
        message=weights.message,
        error=weights.history[-1].error if weights.history else 0.0,
        history=weights.history,
        cutoffs=mask.cutoffs,
        warnings=(*losses.loss_warnings(mask, reasons, problem), *weights.warnings),
        details=Details(
            findings=tuple(losses.findings(mask, problem)),
            settings=settings,
            blocks=BlockStats(weights.scale, weights.variance, weights.converged),
            genome=problem.genome,
            targets=problem.unit_targets(weights.kept),
            # Half precision keeps three digits, in a quarter of the space.
            stderr=None
            if weights.stderr is None
            else weights.stderr.clip(0, 6e4).astype(np.float16),
            terms=weights.terms,
        ),
    )
