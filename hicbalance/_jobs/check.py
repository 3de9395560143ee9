"""Whether a stored column still balances its matrix."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.audit import Convention, RowSums, row_sums
from hicbalance._balance.coverage import Tally
from hicbalance._balance.filters import FILTERS, apply_filters
from hicbalance._balance.genome import Genome
from hicbalance._balance.problem import Problem, trans_factors
from hicbalance._balance.reasons import Reason
from hicbalance._contacts.base import Coverage
from hicbalance._contacts.pixels import Pixels
from hicbalance._contacts.stream import stream
from hicbalance._errors import HicBalanceError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.base import Genomes, Matrix
from hicbalance._formats.files import find_matrices, is_hic, open_matrix
from hicbalance._formats.record import Record
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

# cooler's default tolerance leaves the rows of a sound sparse map up to about 1% off.
FOREIGN_RTOL = 1e-2
ROUNDING = 1e-11  # Our sums here are added in another order than the solver's.


class Verdict(NamedTuple):
    """`excused` marks what is only a warning if another matrix of the file passes.

    `mask_holds` means that the filters give exactly the recorded reasons.
    """

    state: Literal[
        "ok", "missing", "empty", "unconverged", "stale", "unverified", "unreadable", "half written"
    ]
    detail: str
    kept: int = 0
    error: float = np.nan
    convention: Convention | None = None
    excused: bool = False
    mask_holds: bool = False
    warnings: tuple[str, ...] = ()


def check_file(
    address: Address,
    resolutions: Sequence[int] | None,
    name: str,
    rtol: float | None,
    threads: ThreadPool,
    progress: Progress,
) -> Iterator[tuple[Address, Verdict]]:
    genomes = Genomes()
    for entry in find_matrices(address, resolutions):
        at = Address(address.path, entry.group)
        if entry.flaw:
            yield at, Verdict(entry.state, entry.flaw, excused=True)
            continue
        progress.matrix(str(at))
        try:
            if is_hic(at.path):
                from hicbalance._jobs.juicer.check import judge_level

                yield at, judge_level(at, name, rtol, threads, progress)
                continue
            with open_matrix(at) as matrix:
                genome = genomes.of(matrix)
                if record := matrix.record(name):
                    verdict = judge(matrix, genome, record, rtol, threads, progress)
                else:
                    verdict = Verdict("missing", f"there is no column '{name}'")
        except HicBalanceError as error:
            verdict = Verdict("unreadable", error.without(at))
        yield at, verdict


def file_passes(verdicts: Sequence[Verdict]) -> bool:
    states = {verdict.state for verdict in verdicts if not verdict.excused}
    return states == {"ok"}


def judge(
    matrix: Matrix,
    genome: Genome,
    record: Record,
    rtol: float | None,
    threads: ThreadPool,
    progress: Progress,
) -> Verdict:
    """Recompute the row sums and the mask. By default ours must meet their own `rtol`."""
    size = int(record.kept.sum())
    if not size:
        if record.status == "impossible":
            kind = "trans-only" if record.conventions[0].mode == "trans" else "usable"
            return Verdict("empty", f"the map has no {kind} weights")
        if record.status == "empty":
            return Verdict("empty", "no bin could be balanced at this resolution", excused=True)
        return Verdict("empty", "every weight is NaN")
    if rtol is None:
        rtol = FOREIGN_RTOL if record.rtol is None else record.rtol + ROUNDING
    if not record.is_whole:
        what = "targets" if record.has_targets else "terms"
        return Verdict("stale", f"the {what} that it was balanced to are not in the file", size)
    table, problem = matrix.pixels(), record.problem(genome, record.conventions[0])
    balanced = RowSums(genome, table.square, record.weights, record.conventions)
    tally = None if record.reasons is None else Tally(problem.selection, table.square)

    def visit(pixels: Pixels) -> None:
        balanced.add(pixels)
        if tally:
            tally.add(pixels)

    progress.stage("checking", table.size)
    ordered = stream(table, genome.bins, visit, threads, progress)
    if record.ours:
        (convention,) = record.conventions

        def coverage(bins: Mask) -> Vector:
            ones = np.where(bins, trans_factors(genome) if convention.mode == "trans" else 1.0, 0.0)
            return row_sums(table, genome, threads, progress, ones, convention)

        with np.errstate(all="ignore"):
            error = _worst(
                record.errors(problem, balanced.under(convention), coverage)[record.kept]
            )
        detail = str(convention) + f", {flag('method', record.method)}" * (record.method != "exact")
        detail += f", {flag('pooled', True)}" * record.pooled
        verdict = Verdict("ok", detail, size, error, convention)
    else:
        verdict = _best_fit(record, balanced, genome, table.square)
    if not record.converged:
        detail = f"recorded as not converged ({verdict.detail})"
        return verdict._replace(state="unconverged", detail=detail)
    if not verdict.error <= rtol:
        cause = "the rows do not have equal sums (nearest convention: "
        cause = "the pixels or weights have changed (" if record.ours else cause
        return verdict._replace(state="stale", detail=f"{cause}{verdict.detail})")
    return _judge_mask(verdict, record, tally.coverage, problem, ordered) if tally else verdict


def _worst(errors: Vector) -> float:
    return float(np.nan_to_num(np.abs(errors), nan=np.inf, posinf=np.inf).max())


def _best_fit(record: Record, balanced: RowSums, genome: Genome, square: bool) -> Verdict:
    """Find the convention under which another tool's rows are most even."""
    size, fits = int(record.kept.sum()), []
    for convention in record.conventions:
        sums = balanced.under(convention)
        # cooler leaves a weight on a bin whose partners are all masked. It multiplies nothing.
        judged = record.kept & (sums != 0)
        offsets = genome.offsets if convention.mode == "cis" else genome.offsets[[0, -1]]
        with np.errstate(all="ignore"):
            error = min(
                _worst((sums / level - 1)[judged]) if 2 * judged.sum() > size else np.inf
                for level in record.levels(convention, sums * judged, offsets, square)
            )
        fits.append((error, convention, size - int(judged.sum())))
    error, convention, stranded = min(fits, key=lambda fit: fit[0])
    detail = f"; {stranded:,} bins have a weight but no kept partner" * (stranded > 0)
    return Verdict("ok", f"{convention}{detail}", size, error, convention)


def _judge_mask(
    verdict: Verdict, record: Record, coverage: Coverage, problem: Problem, ordered: bool
) -> Verdict:
    """Even rows say nothing of masked bins, which may have gained contacts since."""
    assert record.reasons is not None
    if np.array_equal(apply_filters(coverage, problem).reasons, record.reasons):
        return verdict._replace(mask_holds=True)
    # Neither rounding at a cutoff nor repeated pixels, which add partners here, may condemn it.
    sides = np.where(record.reasons == Reason.MAD_HIGH.value, 1, -1) * ~record.kept
    doubted = coverage._replace(sums=coverage.sums * (1 + 1e-9 * sides))
    filters = {rule.reason for rule in FILTERS.values() if ordered or rule.unit == "contacts"}
    filters = set() if record.pooled else filters  # They judged the pool.
    passing = apply_filters(doubted, problem).reasons == Reason.KEPT.value
    revived = passing & np.isin(record.reasons, list(filters))
    revived |= (record.reasons == Reason.EMPTY.value) & (coverage.sums > 0)
    if not revived.any():
        return verdict
    detail = f"{revived.sum():,} masked bins have gained contacts, or now pass the filters"
    return verdict._replace(state="stale", detail=detail)
