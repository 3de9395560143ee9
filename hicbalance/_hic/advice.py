"""What to tell the user when balancing fails or looks doubtful."""

import numpy as np

from hicbalance._arrays import Bytes, Mask, Vector
from hicbalance._engine.solver.newton import Outcome, Solution
from hicbalance._hic.filters import FILTERS
from hicbalance._hic.filters.base import Filtered
from hicbalance._hic.options import flag
from hicbalance._hic.problem import Problem
from hicbalance._hic.reasons import Reason, count_masked

LARGE_SHARE = 0.25
EXTREME_SPREAD = 1e4
_REMEDIES = {option: f"{rule.relax} {flag(option)}" for option, rule in FILTERS.items()}
_CHOICES = {
    "outside": "--include or --chroms",
    "blacklisted": "--blacklist",
    "no_target": "--targets",
}


def why_empty(filtered: Filtered, reasons: Bytes, problem: Problem) -> str:
    masked = count_masked(reasons)
    choices = " and ".join(option for label, option in _CHOICES.items() if label in masked)
    if choices and masked.keys() <= {*_CHOICES, "empty"}:
        return f"no bin with contacts is left by {choices}. Check the regions against the map."
    if not filtered.occupied:
        kind = "cis contacts" if problem.options.cis_only else "contacts"
        if not problem.ignore_diags:
            return f"the matrix has no {kind}."
        return (
            f"the matrix has no {kind} outside the {problem.ignore_diags} ignored diagonals. "
            "If it has any within them, use a finer resolution or lower --ignore-diags."
        )
    harshest = max(filtered.cutoffs, key=lambda cutoff: cutoff.removes, default=None)
    remedy = "Use a coarser resolution."
    facts = f"median {filtered.median_partners:g} partners a bin"
    if harshest and harshest.removes:
        remedy = f"Use a coarser resolution, or {_REMEDIES[harshest.option]}."
        facts += f"; {flag(harshest.option)} is {getattr(problem.options, harshest.option):g}"
    if passed := masked.get(Reason.UNBALANCEABLE.label):
        bins = "the one bin that passes" if passed == 1 else f"the {passed:,} bins that pass"
        return f"{bins} the filters cannot be balanced, for lack of contacts ({facts}). {remedy}"
    return f"no bin passes the filters ({facts}). {remedy}"


def why_trans_is_impossible(kept: Mask, problem: Problem) -> str | None:
    """Explain if one chromosome needs as many trans contacts as all the others can give."""
    genome = problem.genome
    by_bin = kept if problem.targets is None else kept * problem.targets
    needs = np.bincount(genome.chromosome_ids(), by_bin, len(genome.names))
    largest, total = int(needs.argmax()), needs.sum()
    excess = 2 * needs[largest] / total - 1
    if excess < -1e-12 or (abs(excess) <= 1e-12 and np.count_nonzero(needs) == 2):
        return None
    what = "kept bins" if problem.targets is None else "kept bins' targets"
    return (
        f"no trans-only weights exist: {genome.names[largest] or 'one chromosome'} holds "
        f"{needs[largest] / total:.0%} of the {what}, so the other chromosomes cannot match its "
        "contacts. Balance genome-wide, or choose with --chroms so that each holds under half."
    )


def why_unconverged(solution: Solution, failed: Mask, problem: Problem) -> str:
    worst = int(np.argmax(np.where(failed, np.nan_to_num(solution.errors, nan=np.inf), -1)))
    error, options = solution.errors[worst], problem.options
    where = f" on {problem.genome.names[worst]}" if options.cis_only else ""
    if failed.sum() > 1:
        where += f" and {failed.sum() - 1:,} more"
    tolerance = "rtol" if not error <= options.rtol else "tol"
    state = (
        f"not converged{where} after {len(solution.history) - 1} steps (worst row error "
        f"{error:.1e}; {flag(tolerance)} is {getattr(options, tolerance):g})"
    )
    if solution.outcomes[worst] == Outcome.OUT_OF_STEPS:
        return f"{state}. Raise --max-iters."
    return f"{state}: rounding lets no step lower it. Raise {flag(tolerance)}, or --min-nnz."


def filter_warnings(filtered: Filtered, reasons: Bytes) -> list[str]:
    """Name each filter that takes a large share of the non-empty bins."""
    takings = [(flag(c.option), c.removes, _REMEDIES[c.option]) for c in filtered.cutoffs]
    unbalanceable = int(np.count_nonzero(reasons == Reason.UNBALANCEABLE.value))
    takings.append(("the balanceability test", unbalanceable, "lower --min-nnz"))
    return [
        f"{name} masks {count / filtered.occupied:.0%} of the non-empty bins. "
        f"Use a coarser resolution, or {remedy}."
        for name, count, remedy in takings
        if count > LARGE_SHARE * filtered.occupied
    ]


def spread_warnings(weights: Vector, problem: Problem) -> list[str]:
    offsets = problem.block_offsets
    starts = offsets[:-1][np.diff(offsets) > 0]
    spread = np.fmax.reduce(np.fmax.reduceat(weights, starts) / np.fmin.reduceat(weights, starts))
    if not spread > EXTREME_SPREAD:
        return []
    return [
        f"the weights span a factor of {spread:.0e}, so a few contacts dominate some rows. "
        "Use a coarser resolution, or raise --min-nnz."
    ]
