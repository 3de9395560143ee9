"""Balancing one contact matrix: decide what kind of map it is, mask, weigh and conclude."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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

# Rao et al. (2014) define a map's resolution by the share of its bins with this many contacts.
DEEP_BIN_CONTACTS = 1000
# Standard errors are kept in half precision, which has three digits and ends just above this.
MAX_STDERR = 6e4


class Settled(NamedTuple):
    """What has been settled for a matrix beforehand, by its whole map or by its group."""

    enrichment: Enrichment | None = None
    # These replace the problem's options, as when a group agrees on a method.
    options: Options | None = None
    # This replaces the method that the options name.
    method: Method | None = None
    # With this the weights may be put off, since a group wants only the mask for now.
    mask_first: bool = False


NOTHING_SETTLED = Settled()


class Weighed(NamedTuple):
    problem: Problem  # This is the problem as it was decided.
    mask: Filtered
    weights: Weights | Unsolvable
    deep_share: float  # This share of the non-empty bins has 1,000 contacts of any kind.


def balance(
    contacts: Contacts,
    problem: Problem,
    threads: ThreadPool,
    one_contact: float | None,
    settled: Settled = NOTHING_SETTLED,
) -> Result:
    """Run every stage.

    `one_contact` is the value of a pixel with one contact, or None if the pixels are not counts.
    """
    weighed = weigh(contacts, problem, threads, one_contact, settled)
    if isinstance(weighed.weights, Unsolvable):
        return _result_without_weights(weighed, weighed.weights, problem)
    blocks = Blocks(problem.block_offsets, threads)
    rescaled = _rescale(weighed.weights, contacts, weighed.problem, blocks)
    weighed = weighed._replace(weights=rescaled)  # This frees the unscaled weights.
    return _result_with_weights(weighed, rescaled, problem)


def weigh(
    contacts: Contacts,
    problem: Problem,
    threads: ThreadPool,
    one_contact: float | None,
    settled: Settled = NOTHING_SETTLED,
) -> Weighed:
    """Decide on a method, mask bins, and find weights under which the rows have a mean of 1."""
    threads.progress.stage("filtering")
    asked = replace(problem, options=settled.options or problem.options)
    decided, coverage = decide(contacts, asked, one_contact, settled.enrichment)
    method = settled.method or METHODS[decided.options.method]
    is_exact = method is EXACT
    if is_exact and settled.mask_first:
        method = EXACT_MASK_FIRST
    mask = method.mask(coverage, decided)
    deep_share = _deep_share(contacts, coverage, decided)
    del coverage  # This frees two vectors for the solve.

    blocks = Blocks(decided.block_offsets, threads)
    weights = method.weigh(contacts, mask, decided, blocks)
    if is_exact and problem.options.preset == "juicer":
        mask, weights = without_faint_bins(contacts, mask, weights, decided, blocks)

    may_shrink = asked.options.method == "auto" and decided.whole_counts
    if is_exact and weights.ran_away and may_shrink:
        # The map is deep on the whole, but the weights of some bins hang on a few contacts.
        shrinking = Settled(decided.decision.enrichment, replace(problem.options, method="shrink"))
        return weigh(contacts, problem, threads, one_contact, shrinking)
    return Weighed(decided, mask, weights, deep_share)


def _deep_share(contacts: Contacts, coverage: Coverage, problem: Problem) -> float:
    if problem.captured is not None:
        # The coverage of a capture leaves out contacts with off-target bins, which count here.
        coverage = contacts.tally(np.ones(problem.genome.bins, dtype=bool))
    totals = problem.in_contacts(coverage.sums + contacts.ignored)
    counted = totals > 0
    included = problem.selection.included
    if included is not None:
        counted &= included
    if not counted.any():
        return 0.0
    return float(np.mean(totals[counted] >= DEEP_BIN_CONTACTS))


def _rescale(weights: Weights, contacts: Contacts, problem: Problem, blocks: Blocks) -> Weights:
    """Apply cooler's trans-only factors, and the --scale option."""
    options = problem.options
    values = weights.values
    if options.trans_only:
        values = values * trans_factors(problem.genome)
    if options.scale == "unit":
        return weights._replace(values=values)

    gains = np.sqrt(weights.scale)
    if options.trans_only:
        # The trans-only factors have changed the total.
        x = np.nan_to_num(values)
        total = (x * product(contacts, x)).sum()
        gains *= np.sqrt(problem.row_totals(weights.kept, blocks) / total)
        weights = weights._replace(fitted=weights.fitted._replace(gain=float(gains[0])))
    gains = np.where(gains > 0, gains, 1.0)  # An empty block has no scale.
    return weights._replace(values=values * blocks.spread(gains))


def _settings(weighed: Weighed, asked: Problem, fitted: Fitted) -> Settings:
    fitted = fitted._replace(share_with_1000=weighed.deep_share)
    return Settings.of(asked, weighed.problem, fitted)


def _result_without_weights(weighed: Weighed, failure: Unsolvable, asked: Problem) -> Result:
    problem, mask = weighed.problem, weighed.mask
    is_impossible = bool(failure.cause) and not failure.is_empty
    reasons = mask.reasons.copy()
    passed = reasons == Reason.KEPT.value
    reasons[passed] = Reason.NO_SOLUTION if is_impossible else Reason.UNBALANCEABLE
    block_count = len(problem.block_offsets) - 1
    unknown = np.full(block_count, np.nan)
    details = Details(
        genome=problem.genome,
        blocks=BlockStats(unknown, unknown, converged=np.zeros(block_count, dtype=bool)),
        settings=_settings(weighed, asked, Fitted()),
    )
    return Result(
        weights=np.full(len(reasons), np.nan),
        reasons=reasons,
        status="impossible" if is_impossible else "empty",
        message=failure.cause or losses.why_empty(mask, reasons, problem),
        cutoffs=mask.cutoffs,
        details=details,
    )


def _result_with_weights(weighed: Weighed, weights: Weights, asked: Problem) -> Result:
    problem, mask = weighed.problem, weighed.mask
    reasons = mask.reasons.copy()
    # A bin that passed the filters and has no weight was found to be unbalanceable.
    reasons[reasons == Reason.KEPT.value] = Reason.UNBALANCEABLE
    reasons[weights.kept] = Reason.KEPT
    stderr: NDArray[Any] | None = None
    if weights.stderr is not None:
        stderr = weights.stderr.clip(0, MAX_STDERR).astype(np.float16)
    details = Details(
        genome=problem.genome,
        blocks=BlockStats(weights.scale, weights.variance, weights.converged),
        settings=_settings(weighed, asked, weights.fitted),
        findings=tuple(losses.findings(mask, problem)),
        targets=problem.unit_targets(weights.kept),
        stderr=stderr,
        terms=weights.terms,
    )
    return Result(
        weights=weights.values,
        reasons=reasons,
        status="converged" if weights.converged.all() else "unconverged",
        message=weights.message,
        error=weights.history[-1].error if weights.history else 0.0,
        history=weights.history,
        cutoffs=mask.cutoffs,
        warnings=(*losses.loss_warnings(mask, reasons, problem), *weights.warnings),
        details=details,
    )
