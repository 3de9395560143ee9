"""Which chromosomes of a .hic file lack a vector, or have one that does not fit."""

from contextlib import closing
from functools import partial

import numpy as np

from hicbalance._arrays import Bytes, Vector
from hicbalance._balance.advice import bias_warning
from hicbalance._balance.audit import Convention, has_weight
from hicbalance._balance.filters import apply_filters
from hicbalance._balance.model import product
from hicbalance._balance.options import Options
from hicbalance._balance.reasons import Reason
from hicbalance._balance.result import Result
from hicbalance._contacts.layout import Mode
from hicbalance._errors import flag
from hicbalance._formats.address import Address
from hicbalance._formats.juicer.expected import VECTOR_TOLERANCE, divisors, vectors_agree
from hicbalance._formats.juicer.matrix import HicMatrix, as_record, join, open_level
from hicbalance._formats.juicer.names import (
    FILLABLE,
    JUICERS,
    OURS,
    mode_of,
    name_chromosomes,
    stem,
)
from hicbalance._jobs.check.cooler_check import FOREIGN_RTOL, ROUNDING
from hicbalance._jobs.check.fits import SHRUNK_RTOL, best_fit, shrunk_fit
from hicbalance._jobs.check.fitted import fitted_error
from hicbalance._jobs.check.verdicts import NOTHING_TO_BALANCE, Verdict
from hicbalance._jobs.request import make_request
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Sample
from hicbalance._threads import ThreadPool

SINGLE = 4 * 2.0**-24  # Two rounded factors, in a row and in the one that it is held against.


def judge_level(at: Address, name: str, rtol: float | None, threads: ThreadPool) -> Verdict:
    with open_level(at) as matrix:
        name, names = matrix.resolve(name), list(matrix.header.lengths)
        stored = matrix.vectors(name)
        if not (levels := {n.resolution for n, _ in matrix.footer.vectors if n.name == name}):
            others = " or ".join(matrix.columns())
            advice = f". Use {flag('name')} with {others}" if others else ""
            return Verdict("missing", f"there are no vectors '{name}'{advice}")
        if stem(name) in JUICERS and mode_of(name) != "cis" and matrix.resolution < min(levels):
            detail = f"'{name}' goes only down to {min(levels):,} bp"
            return Verdict("missing", detail, excused=True)
        if rtol is None:  # Twice, since rows are held against each other and not their target.
            rtol = 2 * Options.rtol if name in OURS.values() else FOREIGN_RTOL
        rtol += SINGLE if matrix.header.real == "f" else ROUNDING
        usable, fit = matrix.usable(stored), None
        if usable:
            genome, values = matrix.lay_out(usable)
            pixels = partial(matrix.pixels, genome=genome)
            fit = best_fit(as_record(name, values), genome, pixels, rtol, threads)
        kept = sum(int(has_weight(v[: matrix.sizes[k]]).sum()) for k, v in usable.items())
        # Juicer's own vectors often miss on a chromosome, and are not worth another look.
        longest = [max(usable, key=lambda k: len(usable[k]))] if usable else []
        doubted = fit and fit.errors[longest if stem(name) in FILLABLE else ...].max() > rtol
        if doubted and (shrunk := shrunk_fit(as_record(name, values), genome, pixels, threads)):
            fit = shrunk
        elif doubted and matrix.has_expected(name):
            earlier = _judge_earlier(matrix, name, threads)
            if earlier:
                return earlier
        missing = blank = set(range(len(names))) - usable.keys()
        mode, diagonals = fit.convention[:2] if fit else (mode_of(name), None)
        juicers = stem(name) in JUICERS and not diagonals
        # Any release's default may have made them, so only what both would balance is missing.
        for preset in ["juicer"] if juicers else ["cooler", None]:
            with _runner(mode, threads, preset=preset, ignore_diags=diagonals) as runner:
                missing = _balanceable(at, matrix, missing, runner)
        lacks_expected = bool(usable) and not matrix.has_expected(name)
    if not (fit or missing):
        return NOTHING_TO_BALANCE
    faults = [f"is missing for {name_chromosomes(names, missing)}"] if missing else []
    faults += ["has no expected values"] * lacks_expected
    verdict, how = Verdict("missing" if faults else "ok", "", kept), ""
    if hopeless := name_chromosomes(names, blank - missing):
        warning = (
            f"'{name}' has no weights for {hopeless}: no contacts, or none to balance. "
            "The default also masks what is absent or off target."
        )
        verdict = verdict._replace(warnings=(warning,))
    if fit:
        verdict = verdict._replace(error=float(fit.errors.max()), convention=fit.convention)
        how = f" ({fit})"
        off = name_chromosomes(names, np.flatnonzero(fit.errors > rtol))
        # KR and SCALE promise equal sums. Another name may stand for an equation unknown here.
        if off and (stem(name) in FILLABLE or fit.typical <= rtol):
            faults.append(f"is not converged for {off}")
            verdict = verdict._replace(state="unconverged")
        elif off:
            cause = "it is unconverged, or depends on options that the file cannot record"
            faults.append(f"cannot be verified for {off}: {cause}")
            verdict, how = verdict._replace(state="unverified"), f" (nearest convention: {fit})"
    return verdict._replace(detail=f"{name} {', and '.join(faults)}".rstrip() + how)


def _judge_earlier(matrix: HicMatrix, name: str, threads: ThreadPool) -> Verdict | None:
    tells_mode = name in OURS.values() or mode_of(name) != "cis"
    modes: list[Mode] = [mode_of(name)] if tells_mode else ["genome", "cis"]
    for mode in modes:
        with _runner(mode, threads) as runner:
            if verdict := judge_fitted(matrix, name, runner):
                return verdict
    return None


def judge_fitted(matrix: HicMatrix, name: str, runner: Runner) -> Verdict | None:
    """Pass the vectors with a warning, if an earlier release shrank them under these options."""
    problem = runner.problem(matrix)
    weights = np.nan_to_num(1 / join(matrix.vectors(name), matrix.sizes))
    if not weights.any():
        return None
    table = matrix.pixels(problem.options.cis_only)
    with closing(runner.load(table, problem, None).contacts) as contacts:
        error = fitted_error(weights, problem, partial(product, contacts))
    if not error <= SHRUNK_RTOL:
        return None
    convention = Convention(problem.options.mode, problem.ignore_diags, True, plain=True)
    detail = f"{name} ({convention}, {flag('method', 'shrink')})"
    kept = int(np.count_nonzero(weights))
    return Verdict("ok", detail, kept, error, convention, warnings=(bias_warning(),))


def are_vectors_of(result: Result, stored: dict[int, Vector], matrix: HicMatrix) -> bool:
    """Tell whether stored vectors are a result's weights, at whatever scale."""
    assert result.details.settings
    mode, weights = result.details.settings.used.mode, result.weights
    new = divisors(matrix.header, matrix.resolution, result.details.genome, weights, mode)
    factor = None
    for k, vector in new.items():
        first = int(has_weight(vector).argmax()) if len(vector) else 0
        comparable = has_weight(vector).any() and first < len(stored.get(k, ()))
        if comparable and stored[k][first] > 0:
            factor = factor if factor and mode != "cis" else stored[k][first] / vector[first]
            new[k] = vector * factor
    return vectors_agree(stored, new, VECTOR_TOLERANCE)


def _runner(mode: Mode, threads: ThreadPool, **given: object) -> Runner:
    modes = {"cis_only": mode == "cis", "trans_only": mode == "trans"}
    return Runner(make_request(**modes, nproc=threads.size, **given), threads.progress)


def _balanceable(at: Address, matrix: HicMatrix, chromosomes: set[int], runner: Runner) -> set[int]:
    """Return those of the chromosomes that a run would give a weight."""
    problem, cis_only = runner.problem(matrix), runner.options.cis_only

    def with_kept_bins(reasons: Bytes) -> set[int]:
        owners = problem.genome.chromosome_ids()[reasons == Reason.KEPT.value]
        return chromosomes.intersection(np.unique(owners).tolist())

    if not chromosomes & matrix.with_contacts(cis_only=cis_only):
        return set()
    # The filters usually settle it, in one pass and with no need to hold the pixels.
    decided, coverage = runner.decide(Sample(at))
    if not with_kept_bins(apply_filters(coverage, decided).reasons):
        return set()
    return with_kept_bins(runner.balance(Sample(at)).result.reasons)
