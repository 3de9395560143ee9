"""Recognising the vectors that 0.2.0 and 0.3.0 stored in .hic files with `shrink`.

A cooler holds the terms of their equation, and a .hic file cannot. They meet

    row sum + a · weight · √(neighbours) = t

with one a and t for each block. `neighbours` is the relative coverage around a bin, under an
exponential of some width, and pulled towards 1. Trans-only weights have no root.
"""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._balance.absent import absent_chromosomes
from hicbalance._balance.methods.shrink.gaps import short_gaps
from hicbalance._balance.methods.shrink.means import block_ratios, without_pile_ups
from hicbalance._balance.problem import Problem
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._jit import kernel
from hicbalance._jobs.check.fits import SHRUNK_RTOL, shrink_errors

# The choices that those releases had.
WIDTHS = 2.0 ** np.arange(-1, 7)
PULLS = 4.0 ** np.arange(-1, 6)
TRIAL_BINS = 4096  # Enough to tell the choices apart, before one is tried on the whole map.


def fitted_error(weights: Vector, problem: Problem, multiply: Callable[[Vector], Vector]) -> float:
    """Return the worst relative error of a row in that equation. `weights` are 0 where masked."""
    genome = problem.genome
    kept = weights > 0
    sums = weights * multiply(weights)
    blocks = Blocks(problem.block_offsets)
    owners = blocks.spread(np.arange(blocks.count))
    if shrink_errors(weights[kept], sums[kept], owners[kept]).max() <= SHRUNK_RTOL:
        return np.inf  # The neighbours play no part, so these are not such weights.
    # A shallow map had no filters, so all bins counted but those of absent chromosomes. Those are
    # among the ones without weights. On a deep map, the bins that counted are about the kept ones.
    blank = genome.by_chromosome(kept) == 0
    absent = blank & absent_chromosomes(multiply(np.ones(genome.bins)), problem)
    sizes = np.diff(genome.offsets)
    errors: list[float] = []
    for allowed in (np.repeat(~absent, sizes), np.repeat(~blank, sizes), kept):
        if errors and errors[-1] <= SHRUNK_RTOL:
            break
        coverage = multiply(allowed.astype(np.float64)) * allowed
        errors.append(
            _error(weights, sums, coverage, owners, problem) if coverage.any() else np.inf
        )
    return min(errors)


def _error(
    weights: Vector, sums: Vector, coverage: Vector, owners: Indices, problem: Problem
) -> float:
    blocks = Blocks(problem.block_offsets)
    offsets = problem.genome.offsets
    kept = np.flatnonzero(weights)
    power = 1.0 if problem.options.trans_only else 0.5
    relative, live = _relative_coverage(coverage, offsets, blocks)
    around = {
        width: (_smooth(relative, offsets, width), _smooth(live.astype(np.float64), offsets, width))
        for width in WIDTHS
    }

    def worst(width: float, pull: float, bins: Indices) -> float:
        seen, expected = around[width]
        neighbours = (seen[bins] + pull) / (expected[bins] + pull)
        shares = weights[bins] * neighbours**power
        return float(shrink_errors(shares, sums[bins], owners[bins]).max())

    trials = {choice: worst(*choice, kept[:TRIAL_BINS]) for choice in product(WIDTHS, PULLS)}
    width, pull = min(trials, key=trials.__getitem__)
    return worst(width, pull, kept)


def _relative_coverage(coverage: Vector, offsets: Indices, blocks: Blocks) -> tuple[Vector, Mask]:
    """Also return the bins that were taken to be mappable."""
    occupied = coverage > 0
    enclosed = short_gaps(~occupied, offsets, 1.0)
    gaps = np.count_nonzero(occupied[:-1] & enclosed[1:])
    chance = float((gaps + 0.5) / (occupied.sum() + 1))
    live = occupied | short_gaps(~occupied, offsets, chance)
    ones = np.ones(len(coverage))
    counts = without_pile_ups(coverage, ones, occupied)
    means = block_ratios(counts, ones, live, blocks)
    return np.divide(counts, means, out=np.zeros(len(counts)), where=means > 0), live


@kernel
def _smooth(values: Vector, offsets: Indices, width: float) -> Vector:
    """Sum each bin's neighbours on its chromosome, under a two-sided exponential."""
    sums = np.zeros(len(values))
    decay = math.exp(-1 / width)
    for k in range(len(offsets) - 1):
        before = after = 0.0
        for step in range(offsets[k + 1] - offsets[k]):
            i = offsets[k] + step
            j = offsets[k + 1] - 1 - step
            sums[i] += before
            sums[j] += after
            # The tiny term keeps the sums out of the subnormal numbers, which are slow.
            before = before * decay + values[i] + 1e-100
            after = after * decay + values[j] + 1e-100
    return sums
