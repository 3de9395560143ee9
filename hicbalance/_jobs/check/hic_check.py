"""Finding the chromosomes of a .hic file that lack a vector, or have one that does not fit."""

from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Vector
from hicbalance._balance.advice import bias_warning
from hicbalance._balance.audit import Convention, has_weight
from hicbalance._balance.filters import apply_filters
from hicbalance._balance.model import product
from hicbalance._balance.options import Options
from hicbalance._balance.reasons import Reason
from hicbalance._contacts.layout import Mode
from hicbalance._errors import flag
from hicbalance._formats.address import Address
from hicbalance._formats.juicer.matrix import HicMatrix, as_record, join, open_resolution
from hicbalance._formats.juicer.names import (
    FILLABLE,
    JUICERS,
    OURS,
    mode_of,
    name_chromosomes,
    stem,
)
from hicbalance._jobs.check.cooler_check import FOREIGN_RTOL, ROUNDING_RTOL
from hicbalance._jobs.check.earlier_shrink import earlier_shrink_error
from hicbalance._jobs.check.fits import SHRUNK_RTOL, Fit, best_fit, shrunk_fit
from hicbalance._jobs.check.verdicts import NOTHING_TO_BALANCE, State, Verdict
from hicbalance._jobs.request import make_request
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Sample
from hicbalance._threads import ThreadPool

# Vectors stored in single precision are rounded. That affects the two factors of each pixel, both
# in a row and in the row that it is compared with.
SINGLE_PRECISION_RTOL = 4 * 2.0**-24


class _Gaps(NamedTuple):
    """What a file lacks for the vectors of one name. Chromosomes are given by their numbers."""

    # The chromosomes without a vector to which a run would give one.
    missing: set[int]
    # The other chromosomes without a vector.
    unbalanceable: set[int]
    lacks_expected: bool


def judge_vectors(address: Address, name: str, rtol: float | None, threads: ThreadPool) -> Verdict:
    """Judge the vectors `name` at one resolution of a .hic file."""
    with open_resolution(address) as matrix:
        name = matrix.resolve(name)
        if absent := _judge_absent(matrix, name):
            return absent
        rtol = _tolerance(matrix, name, rtol)
        usable = matrix.usable(matrix.vectors(name))

        fit = None
        if usable:
            genome, values = matrix.lay_out(usable)
            record = as_record(name, values)
            open_pixels = partial(matrix.pixels, genome=genome)
            fit = best_fit(record, genome, open_pixels, rtol, threads)
            if _may_be_shrunk(name, fit, usable, rtol):
                if shrunk := shrunk_fit(record, genome, open_pixels, threads):
                    fit = shrunk
                elif earlier := _judge_earlier_in_any_mode(matrix, name, threads):
                    return earlier

        chromosomes = list(matrix.header.lengths)
        without_vector = set(range(len(chromosomes))) - usable.keys()
        missing = _missing_among(without_vector, address, matrix, name, fit, threads)
        if not fit and not missing:
            return NOTHING_TO_BALANCE
        gaps = _Gaps(
            missing=missing,
            unbalanceable=without_vector - missing,
            lacks_expected=bool(usable) and not matrix.has_expected(name),
        )
        verdict = _conclude(name, chromosomes, gaps, fit, rtol)
        return verdict._replace(kept=_count_weights(matrix, usable))


def _judge_absent(matrix: HicMatrix, name: str) -> Verdict | None:
    """Return a verdict if no resolution has such vectors, or if Juicer made none this fine."""
    resolutions = {norm.resolution for norm, _ in matrix.footer.vectors if norm.name == name}
    if not resolutions:
        detail = f"there are no vectors '{name}'"
        if others := matrix.columns():
            detail += f". Use {flag('name')} with {' or '.join(others)}"
        return Verdict("missing", detail)
    # Juicer makes its genome-wide and trans-only vectors only for the coarser resolutions.
    may_stop_early = stem(name) in JUICERS and mode_of(name) != "cis"
    finest = min(resolutions)
    if may_stop_early and matrix.resolution < finest:
        return Verdict("missing", f"'{name}' goes only down to {finest:,} bp", excused=True)
    return None


def _tolerance(matrix: HicMatrix, name: str, rtol: float | None) -> float:
    """Return the relative error that a row may have, with an allowance for rounding."""
    if rtol is None:
        # Rows are compared with each other and not with their target, which can double the error.
        rtol = 2 * Options.rtol if name in OURS.values() else FOREIGN_RTOL
    if matrix.header.value_code == "f":
        return rtol + SINGLE_PRECISION_RTOL
    return rtol + ROUNDING_RTOL


def _may_be_shrunk(name: str, fit: Fit, vectors: dict[int, Vector], rtol: float) -> bool:
    """Tell whether a fit is so poor that the equation of `shrink` is worth another pass."""
    if stem(name) in FILLABLE:
        # Juicer's own vectors often miss on some chromosome, so only the longest one counts.
        longest = max(vectors, key=lambda chromosome: len(vectors[chromosome]))
        return bool(fit.errors[longest] > rtol)
    return fit.worst_error > rtol


def _count_weights(matrix: HicMatrix, vectors: dict[int, Vector]) -> int:
    count = 0
    for chromosome, vector in vectors.items():
        without_padding = vector[: matrix.sizes[chromosome]]
        count += int(has_weight(without_padding).sum())
    return count


def _conclude(
    name: str, chromosomes: list[str], gaps: _Gaps, fit: Fit | None, rtol: float
) -> Verdict:
    """Put what has been found into a state and a sentence."""
    faults = []
    if gaps.missing:
        faults.append(f"is missing for {name_chromosomes(chromosomes, gaps.missing)}")
    if gaps.lacks_expected:
        faults.append("has no expected values")
    state: State = "missing" if faults else "ok"

    if fit and fit.worst_error > rtol:
        unfit = name_chromosomes(chromosomes, np.flatnonzero(fit.errors > rtol))
        # KR and SCALE promise equal sums. Another name may stand for an equation unknown here.
        if stem(name) in FILLABLE or fit.typical_error <= rtol:
            state = "unconverged"
            faults.append(f"is not converged for {unfit}")
        else:
            state = "unverified"
            faults.append(
                f"cannot be verified for {unfit}: it is unconverged, or depends on options that "
                "the file cannot record"
            )

    warnings = []
    if unweighted := name_chromosomes(chromosomes, gaps.unbalanceable):
        warnings.append(
            f"'{name}' has no weights for {unweighted}: no contacts, or none to balance. "
            "The default also masks what is absent or off target."
        )
    detail = name
    if faults:
        detail += " " + ", and ".join(faults)
    if not fit:
        return Verdict(state, detail, warnings=tuple(warnings))
    if state == "unverified":
        detail += f" (nearest convention: {fit})"
    else:
        detail += f" ({fit})"
    return Verdict(
        state, detail, error=fit.worst_error, convention=fit.convention, warnings=tuple(warnings)
    )


def _judge_earlier_in_any_mode(matrix: HicMatrix, name: str, threads: ThreadPool) -> Verdict | None:
    """Try `judge_earlier_shrink` in each mode that the vectors' name leaves open."""
    if not matrix.has_expected(name):
        return None
    name_tells_mode = name in OURS.values() or mode_of(name) != "cis"
    modes: list[Mode] = [mode_of(name)] if name_tells_mode else ["genome", "cis"]
    for mode in modes:
        with _runner_for(mode, threads) as runner:
            if verdict := judge_earlier_shrink(matrix, name, runner):
                return verdict
    return None


def judge_earlier_shrink(matrix: HicMatrix, name: str, runner: Runner) -> Verdict | None:
    """Pass the vectors with a warning, if an earlier release shrank them under these options."""
    problem = runner.problem(matrix)
    weights = np.nan_to_num(1 / join(matrix.vectors(name), matrix.sizes))
    if not weights.any():
        return None
    table = matrix.pixels(problem.options.cis_only)
    with closing(runner.load(table, problem, None).contacts) as contacts:
        error = earlier_shrink_error(weights, problem, partial(product, contacts))
    if error > SHRUNK_RTOL:
        return None
    convention = Convention(problem.options.mode, problem.ignore_diags, divisive=True, plain=True)
    detail = f"{name} ({convention}, {flag('method', 'shrink')})"
    kept = int(np.count_nonzero(weights))
    return Verdict("ok", detail, kept, error, convention, warnings=(bias_warning(),))


def _missing_among(
    chromosomes: set[int],
    address: Address,
    matrix: HicMatrix,
    name: str,
    fit: Fit | None,
    threads: ThreadPool,
) -> set[int]:
    """Return those of some chromosomes without a vector that ought to have one."""
    mode = fit.convention.mode if fit else mode_of(name)
    ignore_diags = fit.convention.ignore_diags if fit else None
    # The default of any release may have made the vectors, and the earliest was cooler's. So a
    # chromosome is missing only if both that and today's default would balance it.
    presets: list[str | None] = ["cooler", None]
    if stem(name) in JUICERS and not ignore_diags:
        presets = ["juicer"]
    for preset in presets:
        with _runner_for(mode, threads, preset=preset, ignore_diags=ignore_diags) as runner:
            chromosomes = _balanceable(chromosomes, address, matrix, runner)
    return chromosomes


def _balanceable(
    chromosomes: set[int], address: Address, matrix: HicMatrix, runner: Runner
) -> set[int]:
    """Return those of some chromosomes on which a run would give a bin a weight."""
    genome = runner.problem(matrix).genome

    def with_kept_bins(reasons: Bytes) -> set[int]:
        of_kept_bins = genome.chromosome_ids()[reasons == Reason.KEPT.value]
        return chromosomes.intersection(np.unique(of_kept_bins).tolist())

    with_contacts = matrix.with_contacts(cis_only=runner.options.cis_only)
    if chromosomes.isdisjoint(with_contacts):
        return set()
    # The filters usually settle it, in one pass and with no need to hold the pixels.
    problem, coverage = runner.decide(Sample(address))
    if not with_kept_bins(apply_filters(coverage, problem).reasons):
        return set()
    result = runner.balance(Sample(address)).result
    return with_kept_bins(result.reasons)


def _runner_for(mode: Mode, threads: ThreadPool, **options: object) -> Runner:
    request = make_request(
        cis_only=mode == "cis", trans_only=mode == "trans", nproc=threads.size, **options
    )
    return Runner(request, threads.progress)
