"""Balancing one contact matrix: measure, adapt, mask, weigh, conclude."""

from dataclasses import replace

import numpy as np

from hicbalance._arrays import median
from hicbalance._balance import losses
from hicbalance._balance.advice import SHALLOW, why_trans_is_impossible
from hicbalance._balance.filters import Filtered
from hicbalance._balance.methods import METHODS, settle
from hicbalance._balance.methods.base import Method, Unsolvable, Weights
from hicbalance._balance.methods.exact import EXACT
from hicbalance._balance.model import product
from hicbalance._balance.problem import Problem, trans_factors
from hicbalance._balance.reasons import Reason
from hicbalance._balance.result import BlockStats, Result
from hicbalance._balance.settings import Fitted, Settings
from hicbalance._balance.stretches import find_capture
from hicbalance._contacts.base import Contacts, Coverage
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._threads import ThreadPool

MANY_BINS = 100  # A map with fewer is too coarse to be of use, if its bins lack partners.
DEEP_BIN = 1000  # Contacts, in the rule for a map's resolution of Rao et al. (2014).


def balance(
    contacts: Contacts,
    problem: Problem,
    threads: ThreadPool,
    method: Method | None = None,
) -> Result:
    """Run every stage, by the method of the options unless another is given."""
    used, mask, weights = weigh(contacts, problem, threads, method)
    if isinstance(weights, Weights):
        weights = rescale(weights, contacts, used, Blocks(used.block_offsets, threads))
    return conclude(mask, weights, problem, used)


def weigh(
    contacts: Contacts,
    problem: Problem,
    threads: ThreadPool,
    method: Method | None = None,
) -> tuple[Problem, Filtered, Weights | Unsolvable]:
    threads.progress.stage("filtering")
    used, coverage = adapt(contacts, problem, measure(contacts, problem))
    chosen, blocks = method or METHODS[used.options.method], Blocks(used.block_offsets, threads)
    mask = chosen.mask(coverage, used)
    del coverage  # Two vectors less during the solve.
    weights = chosen.weigh(contacts, mask, used, blocks)
    free = problem.options.method == "auto" and not problem.decided and problem.whole_counts
    if free and chosen is EXACT and weights.ran_away:
        # The map is deep on the whole, but some bins hang on a few contacts.
        return weigh(
            contacts, replace(problem, decided=replace(problem.options, method="shrink")), threads
        )
    return used, mask, weights


def measure(contacts: Contacts, problem: Problem) -> Coverage:
    """Return every bin's coverage, as the filters see it."""
    return contacts.tally(np.ones(problem.genome.bins, dtype=bool), aside=True)


def adapt(contacts: Contacts, problem: Problem, coverage: Coverage) -> tuple[Problem, Coverage]:
    """Return the problem that suits a map with this coverage, and the coverage under it."""
    totals = problem.in_contacts(coverage.sums + contacts.ignored)
    if problem.seeks_capture:
        captured = find_capture(coverage.sums, problem.genome, lambda b: contacts.tally(b).sums)
        if captured is not None:
            problem, coverage = replace(problem, captured=captured), contacts.tally(captured)
    sums, shrinkable = coverage.sums, problem.whole_counts
    if problem.options.trans_only:  # The filters see the cis contacts too.
        sums = product(contacts, np.ones(len(sums)))
        # No method mends a chromosome that outweighs the rest, and the exact one says so.
        shrinkable &= not (sums.any() and why_trans_is_impossible(sums > 0, problem))
    depth = median(problem.in_contacts(sums[sums > 0])) if sums.any() else 0.0
    options = settle(problem.decided or problem.options, depth, shrinkable)
    if problem.options.min_nnz is None and options.min_nnz and options.adaptive:
        options = replace(
            options, min_nnz=_fair_partners(options.min_nnz, coverage, problem, depth)
        )
    wanted = problem.selection.included
    deep = totals[totals > 0 if wanted is None else wanted & (totals > 0)] >= DEEP_BIN
    share = float(deep.mean()) if len(deep) else 0.0
    return replace(problem, options=options, depth=depth, deep_share=share), coverage


def _fair_partners(usual: int, coverage: Coverage, problem: Problem, depth: float) -> int:
    """Ask for fewer where bins are so coarse that few others are within their reach."""
    if (capture := problem.capture) is not None:
        return min(usual, int(capture.sum()) // 3)
    if depth < SHALLOW or not problem.whole_counts:  # The map may be shallow.
        return usual
    partners = coverage.partners[coverage.sums > 0]
    if len(partners) < MANY_BINS or np.mean(partners < usual) <= losses.LARGE_SHARE:
        return usual
    return min(usual, int(np.quantile(partners, 0.9)) // 3)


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


def conclude(
    mask: Filtered, weights: Weights | Unsolvable, asked: Problem, problem: Problem
) -> Result:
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
            _settings=Settings.of(asked, problem, Fitted()),
            _blocks=BlockStats(unknown, unknown, np.zeros(len(unknown), dtype=bool)),
            _genome=problem.genome,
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
        _settings=Settings.of(asked, problem, weights.fitted),
        _blocks=BlockStats(weights.scale, weights.variance, weights.converged),
        _genome=problem.genome,
        _targets=problem.unit_targets(weights.kept),
        # Half precision keeps three digits, in a quarter of the space.
        _stderr=None if weights.stderr is None else weights.stderr.clip(0, 6e4).astype(np.float16),
        _terms=weights.terms,
    )
