"""Whether a cooler's column still balances its matrix."""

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

# cooler's default tolerance leaves the rows of a sound sparse map up to about 1% off.
FOREIGN_RTOL = 1e-2
ROUNDING = 1e-11  # Our sums here are added in another order than the solver's.


def judge(
    matrix: Matrix,
    genome: Genome,
    record: Record,
    rtol: float | None,
    threads: ThreadPool,
) -> Verdict:
    """Recompute the row sums and the mask. By default ours must meet their own `rtol`."""
    if not (size := int(record.kept.sum())):
        if record.status == "impossible":
            kind = "trans-only" if record.conventions[0].mode == "trans" else "usable"
            return Verdict("empty", f"the map has no {kind} weights")
        return (
            NOTHING_TO_BALANCE
            if record.status == "empty"
            else Verdict("empty", "every weight is NaN")
        )
    if rtol is None:
        rtol = FOREIGN_RTOL if record.rtol is None else record.rtol + ROUNDING
    if not record.is_whole:
        what = "targets" if record.has_targets else "terms"
        return Verdict("stale", f"the {what} that it was balanced to are not in the file", size)
    if record.ours:
        verdict = _judge_ours(matrix, genome, record, rtol, threads)
        verdict = verdict._replace(warnings=record.warnings)
    else:
        fit = best_fit(record, genome, matrix.pixels, rtol, threads)
        verdict = Verdict("ok", str(fit), size, float(fit.errors.max()), fit.convention)
    if not record.converged:
        detail = f"recorded as not converged ({verdict.detail})"
        return verdict._replace(state="unconverged", detail=detail)
    if not verdict.error <= rtol:
        cause = "the rows do not have equal sums (nearest convention: "
        cause = "the pixels or weights have changed (" if record.ours else cause
        return verdict._replace(state="stale", detail=f"{cause}{verdict.detail})")
    return verdict


def _judge_ours(
    matrix: Matrix, genome: Genome, record: Record, rtol: float,
    threads: ThreadPool,
) -> Verdict:  # fmt: skip
    table, (convention,) = matrix.pixels(), record.conventions
    problem = record.problem(genome, convention)
    balanced = RowSums(genome, table.square, record.weights, [convention])
    tally = None if record.reasons is None else Tally(problem.selection, table.square)

    def visit(pixels: Pixels) -> None:
        balanced.add(pixels)
        if tally:
            tally.add(pixels)

    def coverage(bins: Mask) -> Vector:
        ones = np.where(bins, trans_factors(genome) if convention.mode == "trans" else 1.0, 0.0)
        return row_sums(table, genome, threads, ones, convention)

    threads.progress.stage("checking", table.size)
    ordered = stream(table, genome.bins, visit, threads)
    with np.errstate(all="ignore"):
        errors = np.abs(record.errors(problem, balanced.under(convention), coverage)[record.kept])
    error, words = float(np.where(np.isnan(errors), np.inf, errors).max()), [str(convention)]
    if record.method != "exact":
        words.append(flag("method", record.method))
    if record.pooled:
        words.append(flag("pooled", True))
    verdict = Verdict("ok", ", ".join(words), len(errors), error, convention)
    if tally and record.converged and error <= rtol:
        return _judge_mask(verdict, record, tally.coverage, problem, ordered)
    return verdict


def _judge_mask(
    verdict: Verdict, record: Record, coverage: Coverage, problem: Problem, ordered: bool
) -> Verdict:
    """Even rows say nothing of masked bins, which may have gained contacts since."""
    assert record.reasons is not None
    reasons = apply_filters(coverage, problem).reasons
    if np.array_equal(reasons, record.reasons):
        return verdict._replace(mask_holds=True)
    # Neither rounding at a cutoff nor repeated pixels, which add partners here, may condemn it.
    sides = np.where(record.reasons == Reason.MAD_HIGH.value, 1, -1) * ~record.kept
    doubted = coverage._replace(sums=coverage.sums * (1 + 1e-9 * sides))
    filters = {rule.reason for rule in FILTERS.values() if ordered or rule.unit == "contacts"}
    filters = set() if record.pooled else filters  # They judged the pool.
    passing = apply_filters(doubted, problem).reasons == Reason.KEPT.value
    # The doubt itself breaks ties among whole counts, which can let other bins pass.
    passing &= reasons == Reason.KEPT.value
    revived = passing & np.isin(record.reasons, list(filters))
    revived |= (record.reasons == Reason.EMPTY.value) & (coverage.sums > 0)
    if not revived.any():
        return verdict
    detail = f"{revived.sum():,} masked bins have gained contacts, or now pass the filters"
    return verdict._replace(state="stale", detail=detail)
