"""Checking that a cooler's column of weights still balances its matrix."""

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.audit import RowSums, Tally, row_sums
from hicbalance._balance.filters import FILTERS, apply_filters
from hicbalance._balance.genome import Genome
from hicbalance._balance.problem import Problem, trans_factors
from hicbalance._balance.reasons import Reason
from hicbalance._contacts.base import Coverage
from hicbalance._contacts.pixels import Pixels, stream
from hicbalance._errors import flag
from hicbalance._formats.base import Matrix
from hicbalance._formats.record import Record
from hicbalance._jobs.check.fits import best_fit
from hicbalance._jobs.check.verdicts import NOTHING_TO_BALANCE, Verdict
from hicbalance._threads import ThreadPool

# The tolerance for another tool's weights. cooler's default leaves the rows of a sound sparse map
# up to about 1% off.
FOREIGN_RTOL = 1e-2
# The check adds up each row in another order than the solver did, so it rounds differently.
ROUNDING_RTOL = 1e-11
# A bin whose coverage is this close to a filter's cutoff may fall on either side by rounding.
CUTOFF_RTOL = 1e-9


def judge(
    matrix: Matrix,
    genome: Genome,
    record: Record,
    rtol: float | None,
    threads: ThreadPool,
) -> Verdict:
    """Recompute the row sums and the mask of a column.

    Without `rtol`, a column of ours must meet the tolerance that it was solved to.
    """
    kept = int(record.kept.sum())
    if not kept:
        return _judge_empty(record)
    if not record.is_whole:
        lacking = "targets" if record.has_targets else "terms"
        return Verdict("stale", f"the {lacking} that it was balanced to are not in the file", kept)
    if rtol is None:
        rtol = FOREIGN_RTOL if record.rtol is None else record.rtol + ROUNDING_RTOL

    if record.ours:
        verdict = _judge_ours(matrix, genome, record, rtol, threads)
    else:
        fit = best_fit(record, genome, matrix.pixels, rtol, threads)
        verdict = Verdict("ok", str(fit), kept, fit.worst_error, fit.convention)

    if not record.converged:
        detail = f"recorded as not converged ({verdict.detail})"
        return verdict._replace(state="unconverged", detail=detail)
    if verdict.error <= rtol:
        return verdict
    if record.ours:
        detail = f"the pixels or weights have changed ({verdict.detail})"
    else:
        detail = f"the rows do not have equal sums (nearest convention: {verdict.detail})"
    return verdict._replace(state="stale", detail=detail)


def _judge_empty(record: Record) -> Verdict:
    """Say why a column has no weights."""
    if record.status == "empty":
        return NOTHING_TO_BALANCE
    if record.status == "impossible":
        kind = "trans-only" if record.conventions[0].mode == "trans" else "usable"
        return Verdict("empty", f"the map has no {kind} weights")
    return Verdict("empty", "every weight is NaN")


def _judge_ours(
    matrix: Matrix, genome: Genome, record: Record, rtol: float, threads: ThreadPool
) -> Verdict:
    """Measure how far the rows are from the recorded equation. If they meet it, test the mask."""
    table = matrix.pixels()
    (convention,) = record.conventions
    problem = record.problem(genome, convention)
    balanced = RowSums(genome, table.square, record.weights, [convention])
    tally = None
    if record.reasons is not None:
        tally = Tally(problem.selection, table.square)

    def visit(pixels: Pixels) -> None:
        balanced.add(pixels)
        if tally:
            tally.add(pixels)

    def coverage_among(bins: Mask) -> Vector:
        factors = trans_factors(genome) if convention.mode == "trans" else 1.0
        weights = np.where(bins, factors, 0.0)
        return row_sums(table, genome, threads, weights, convention)

    threads.progress.stage("checking", table.size)
    is_sorted = stream(table, genome.bins, visit, threads)
    with np.errstate(all="ignore"):
        errors = record.errors(problem, balanced.under(convention), coverage_among)
        errors = np.abs(errors[record.kept])
    errors[np.isnan(errors)] = np.inf
    worst_error = float(errors.max())

    settings = [str(convention)]
    if record.method != "exact":
        settings.append(flag("method", record.method))
    if record.pooled:
        settings.append(flag("pooled", True))
    detail = ", ".join(settings)
    verdict = Verdict("ok", detail, len(errors), worst_error, convention, warnings=record.warnings)
    if tally and record.converged and worst_error <= rtol:
        return _judge_mask(verdict, record, tally.coverage, problem, is_sorted)
    return verdict


def _judge_mask(
    verdict: Verdict, record: Record, coverage: Coverage, problem: Problem, is_sorted: bool
) -> Verdict:
    """Look for masked bins that should now have a weight.

    Equal row sums say nothing of the masked bins, which may have gained contacts since.
    """
    assert record.reasons is not None
    reasons = apply_filters(coverage, problem).reasons
    if np.array_equal(reasons, record.reasons):
        return verdict._replace(mask_holds=True)

    # A bin must pass both with and without the nudge. The nudge breaks ties among whole counts,
    # which can itself let other bins pass.
    passes_now = reasons == Reason.KEPT.value
    nudged = _nudged_towards_masking(coverage, record)
    passes_now &= apply_filters(nudged, problem).reasons == Reason.KEPT.value
    was_filtered = np.isin(record.reasons, _repeatable_reasons(record, is_sorted))
    was_empty = record.reasons == Reason.EMPTY.value
    revived = was_filtered & passes_now
    revived |= was_empty & (coverage.sums > 0)
    if not revived.any():
        return verdict
    detail = f"{revived.sum():,} masked bins have gained contacts, or now pass the filters"
    return verdict._replace(state="stale", detail=detail)


def _nudged_towards_masking(coverage: Coverage, record: Record) -> Coverage:
    """Move each masked bin a little towards failing, so that rounding cannot make it pass."""
    direction = np.where(record.reasons == Reason.MAD_HIGH.value, 1, -1)
    direction[record.kept] = 0
    return coverage._replace(sums=coverage.sums * (1 + CUTOFF_RTOL * direction))


def _repeatable_reasons(record: Record, is_sorted: bool) -> list[Reason]:
    """List the reasons of the filters that the check can run as the balancing ran them."""
    if record.pooled:
        # The filters were applied to the pool, and not to this matrix.
        return []
    # An unsorted table may repeat pixels, and the check would count each as another partner.
    return [rule.reason for rule in FILTERS.values() if is_sorted or rule.unit == "contacts"]
