"""What to tell the user when the solver fails, or when its weights look doubtful."""

import math

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.problem import Problem
from hicbalance._engine.solver.newton import Ending, Solution
from hicbalance._errors import flag, flag_is

# Where the largest weight is over this many times the smallest, a few contacts dominate some rows.
# In sound maps it is up to a few hundred times.
MAX_SPREAD_FOLD = 1e4
# With fewer contacts than this in the median bin, cooler's filters mask good bins, and exact
# weights often do not exist. From here up, `exact` and `shrink` give the same pileups.
MIN_EXACT_CONTACTS = 50
# A filter that masks over this share of the non-empty bins does not suit the map. On an ordinary
# map, cooler's filters mask up to a sixth.
MAX_FILTERED_SHARE = 0.25
# Two totals of targets that differ by less than this share of their sum differ only by rounding.
MAX_TIED_SHARE = 1e-12


def why_trans_is_impossible(kept: Mask, problem: Problem) -> str | None:
    """Explain why no trans-only weights exist, or return None if no chromosome is too large.

    Every trans contact of a chromosome has its other end on another one. So if one chromosome
    needs as many as all the others together, those can have no contacts with each other.
    """
    genome = problem.genome
    if problem.targets is None:
        bin_needs: Mask | Vector = kept
        measure = "kept bins"
    else:
        bin_needs = kept * problem.targets
        measure = "kept bins' targets"
    needs = np.bincount(genome.chromosome_ids(), bin_needs, len(genome.names))
    largest = int(needs.argmax())
    total = needs.sum()

    excess_over_rest = 2 * needs[largest] / (total or 1) - 1
    if excess_over_rest < -MAX_TIED_SHARE:
        return None
    if abs(excess_over_rest) <= MAX_TIED_SHARE and np.count_nonzero(needs) == 2:
        return None  # Two equal chromosomes match each other.
    name = genome.names[largest] or "one chromosome"
    return (
        f"no trans-only weights exist: {name} holds {needs[largest] / total:.0%} of the {measure}, "
        "so the other chromosomes cannot match its contacts. Balance genome-wide, or choose "
        f"chromosomes with {flag('chroms')} so that each holds under half."
    )


def why_unconverged(solution: Solution, failed: Mask, problem: Problem) -> str:
    """Say how far the worst of the `failed` blocks got, and which option would let it converge."""
    options = problem.options
    errors = np.nan_to_num(solution.errors, nan=np.inf)
    worst = int(np.argmax(np.where(failed, errors, -1)))
    error = solution.errors[worst]
    missed_option = "tol" if error <= options.rtol else "rtol"
    tolerance = flag_is(missed_option, getattr(options, missed_option))
    steps = len(solution.history) - 1
    state = (
        f"not converged{_where(worst, failed, problem)} after {steps} steps "
        f"(worst row error {error:.1e}; {tolerance})"
    )
    if solution.endings[worst] != Ending.OUT_OF_STEPS:
        return (
            f"{state}: rounding errors prevent any further progress. Raise {flag(missed_option)}."
        )
    if solution.cramped:
        return (
            f"{state}: the map is ill-conditioned, and the solver for such maps needs more memory. "
            f"Raise {flag('memory')}."
        )
    return f"{state}. Raise {flag('max_iters')}."


def why_out_of_range(solution: Solution, kept: Mask, failed: Mask, problem: Problem) -> str:
    """Explain that the weights of the `failed` blocks are too extreme for floating point."""
    block = int(np.argmax(failed))
    start, stop = problem.block_offsets[block : block + 2]
    log_weights = solution.theta[start:stop][kept[start:stop]]
    spread = _power_of_ten(np.ptp(log_weights))
    largest = _power_of_ten(log_weights.max())
    span = "would span" if solution.endings[block] == Ending.CONVERGED else "already span"
    return (
        f"no usable weights exist{_where(block, failed, problem)}: they {span} a factor of "
        f"{spread}, up to {largest}, and float64 cannot hold their products. This happens along a "
        "chain of bins that have contacts only with their near neighbours. "
        f"Use {flag('method', 'shrink')}, or a coarser resolution."
    )


def _where(block: int, failed: Mask, problem: Problem) -> str:
    """Return words such as " on chr2 and 3 more", or none if the genome is balanced as a whole."""
    words = ""
    if problem.options.cis_only:
        words += f" on {problem.genome.names[block]}"
    others = failed.sum() - 1
    if others > 0:
        words += f" and {others:,} more"
    return words


def _power_of_ten(log: float) -> str:
    """Spell the number with this natural log, which may be too large for a float."""
    return f"1e{log / math.log(10):+03.0f}"


def spread_warnings(weights: Vector, problem: Problem) -> list[str]:
    """Warn if the weights of any one block differ too widely."""
    offsets = problem.block_offsets
    starts = offsets[:-1][np.diff(offsets) > 0]
    largest = np.fmax.reduceat(weights, starts)
    smallest = np.fmin.reduceat(weights, starts)
    with np.errstate(over="ignore"):
        spread = np.fmax.reduce(largest / smallest)
    if spread > MAX_SPREAD_FOLD:
        return [
            f"the weights span a factor of {spread:.0e}, so a few contacts dominate some rows. "
            f"Use {flag('method', 'shrink')}."
        ]
    return []


def bias_warning() -> str:
    return (
        "an earlier release shrank these weights too strongly, so their pileups are biased. "
        f"Balance again with {flag('force', True)}."
    )


def noise_warnings(depth: float) -> list[str]:
    """Warn of exact weights on a map so shallow that the default would have shrunk them."""
    if depth >= MIN_EXACT_CONTACTS:
        return []
    return [
        f"the weights are mostly noise, since the median bin has only {depth:.0f} contacts. "
        f"Use {flag('method', 'auto')}."
    ]
