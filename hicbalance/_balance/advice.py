"""What to tell the user when balancing fails or looks doubtful."""

import math

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.problem import Problem
from hicbalance._engine.solver.newton import Ending, Solution
from hicbalance._errors import flag, flag_is

# Where weights span more than this, a few contacts dominate some rows. Those of sound maps span
# up to a few hundred.
MAX_SPREAD_FOLD = 1e4
# With fewer contacts in the median bin, cooler's filters mask good bins, and exact weights often
# do not exist. From here up, `exact` and `shrink` give the same pileups.
MIN_EXACT_CONTACTS = 50
# cooler's filters mask up to a sixth of an ordinary map's non-empty bins. One that masks over this
# share does not suit the map.
MAX_FILTERED_SHARE = 0.25


def why_trans_is_impossible(kept: Mask, problem: Problem) -> str | None:
    """Explain if one chromosome needs as many trans contacts as all the others can give."""
    genome = problem.genome
    by_bin = kept if problem.targets is None else kept * problem.targets
    needs = np.bincount(genome.chromosome_ids(), by_bin, len(genome.names))
    largest, total = int(needs.argmax()), needs.sum()
    excess = 2 * needs[largest] / (total or 1) - 1
    if excess < -1e-12 or (abs(excess) <= 1e-12 and np.count_nonzero(needs) == 2):
        return None
    what = "kept bins" if problem.targets is None else "kept bins' targets"
    return (
        f"no trans-only weights exist: {genome.names[largest] or 'one chromosome'} holds "
        f"{needs[largest] / total:.0%} of the {what}, so the other chromosomes cannot match its "
        f"contacts. Balance genome-wide, or choose with {flag('chroms')} so that each holds under "
        "half."
    )


def why_unconverged(solution: Solution, failed: Mask, problem: Problem) -> str:
    worst = int(np.argmax(np.where(failed, np.nan_to_num(solution.errors, nan=np.inf), -1)))
    error, options = solution.errors[worst], problem.options
    where = _where(worst, failed, problem)
    tolerance = "rtol" if not error <= options.rtol else "tol"
    state = (
        f"not converged{where} after {len(solution.history) - 1} steps (worst row error "
        f"{error:.1e}; {flag_is(tolerance, getattr(options, tolerance))})"
    )
    if solution.endings[worst] == Ending.OUT_OF_STEPS and solution.cramped:
        return (
            f"{state}: the map is ill-conditioned, and its factor did not fit. "
            f"Raise {flag('memory')}."
        )
    if solution.endings[worst] == Ending.OUT_OF_STEPS:
        return f"{state}. Raise {flag('max_iters')}."
    return f"{state}: rounding lets no step lower it. Raise {flag(tolerance)}."


def why_out_of_range(solution: Solution, kept: Mask, failed: Mask, problem: Problem) -> str:
    first = int(np.argmax(failed))
    span = slice(*problem.block_offsets[first : first + 2])
    theta = solution.theta[span][kept[span]]
    verb = "would" if solution.endings[first] == Ending.CONVERGED else "already"
    return (
        f"no usable weights exist{_where(first, failed, problem)}: they {verb} span a factor of "
        f"{_power_of_ten(np.ptp(theta))}, up to {_power_of_ten(theta.max())}, and float64 cannot "
        "hold their products. An imbalance builds up along a chain of bins that have only near "
        f"contacts. Use {flag('method', 'shrink')}, or a coarser resolution."
    )


def _where(block: int, failed: Mask, problem: Problem) -> str:
    where = f" on {problem.genome.names[block]}" if problem.options.cis_only else ""
    return where + (f" and {failed.sum() - 1:,} more" if failed.sum() > 1 else "")


def _power_of_ten(log: float) -> str:
    return f"1e{log / math.log(10):+03.0f}"


def spread_warnings(weights: Vector, problem: Problem) -> list[str]:
    offsets = problem.block_offsets
    starts = offsets[:-1][np.diff(offsets) > 0]
    tops, bottoms = np.fmax.reduceat(weights, starts), np.fmin.reduceat(weights, starts)
    with np.errstate(over="ignore"):
        spread = np.fmax.reduce(tops / bottoms)
    if not spread > MAX_SPREAD_FOLD:
        return []
    return [
        f"the weights span a factor of {spread:.0e}, so a few contacts dominate some rows. "
        f"Use {flag('method', 'shrink')}."
    ]


def bias_warning() -> str:
    return (
        "an earlier release shrank these weights too strongly, so their pileups are biased. "
        f"Balance again with {flag('force', True)}."
    )


def noise_warnings(depth: float) -> list[str]:
    """Warn of exact weights where the default would not have chosen them."""
    if depth >= MIN_EXACT_CONTACTS:
        return []
    return [
        f"the weights are mostly noise, since the median bin has only {depth:.0f} contacts. "
        f"Use {flag('method', 'auto')}."
    ]
