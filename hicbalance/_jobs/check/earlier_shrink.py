"""Recognising the vectors that 0.2.0 and 0.3.0 stored in .hic files with `shrink`.

A cooler records the terms of their equation, but a .hic file cannot. The equation is

    row sum + a · weight · √(neighbours) = t

with one a and one t for each block. `neighbours` is the relative coverage around a bin, smoothed
with an exponential of some width and pulled towards 1. For trans-only weights it has no square
root. This module searches for terms under which the equation holds.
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

# The widths, in bins, and the pulls towards 1 from which those releases chose.
WIDTHS = 2.0 ** np.arange(-1, 7)
PULLS = 4.0 ** np.arange(-1, 6)
# This many bins tell the choices apart. Only the best choice is then tried on the whole map.
TRIAL_BINS = 4096


def earlier_shrink_error(
    weights: Vector, problem: Problem, multiply: Callable[[Vector], Vector]
) -> float:
    """Return the worst relative error of a row in the equation of those releases.

    `weights` are 0 for masked bins, and `multiply` multiplies the matrix by a vector.
    """
    genome = problem.genome
    kept = weights > 0
    sums = weights * multiply(weights)
    blocks = Blocks(problem.block_offsets)
    block_ids = blocks.spread(np.arange(blocks.count))
    plain_error = shrink_errors(weights[kept], sums[kept], block_ids[kept]).max()
    if plain_error <= SHRUNK_RTOL:
        # The equation holds without the neighbours, so those releases did not make the weights.
        return np.inf

    # The file does not say which bins counted towards the coverage, so there are three guesses.
    # A shallow map had no filters: all bins counted but those of absent chromosomes, which are
    # among the chromosomes without weights. On a deep map, about the kept bins counted.
    is_unweighted = genome.by_chromosome(kept) == 0
    is_absent = is_unweighted & absent_chromosomes(multiply(np.ones(genome.bins)), problem)
    sizes = np.diff(genome.offsets)
    guesses = [np.repeat(~is_absent, sizes), np.repeat(~is_unweighted, sizes), kept]
    least_error = np.inf
    for counted in guesses:
        coverage = multiply(counted.astype(np.float64)) * counted
        if coverage.any():
            error = _error_of_best_choice(weights, sums, coverage, block_ids, problem)
            least_error = min(least_error, error)
        if least_error <= SHRUNK_RTOL:
            break
    return least_error


def _error_of_best_choice(
    weights: Vector, sums: Vector, coverage: Vector, block_ids: Indices, problem: Problem
) -> float:
    """Find the width and the pull that fit best, and return the worst error under them."""
    blocks = Blocks(problem.block_offsets)
    offsets = problem.genome.offsets
    kept = np.flatnonzero(weights)
    power = 1.0 if problem.options.trans_only else 0.5
    relative, mappable = _relative_coverage(coverage, offsets, blocks)
    observed = {}
    expected = {}
    for width in WIDTHS:
        observed[width] = _smooth(relative, offsets, width)
        expected[width] = _smooth(mappable.astype(np.float64), offsets, width)

    def worst_error(width: float, pull: float, bins: Indices) -> float:
        neighbours = (observed[width][bins] + pull) / (expected[width][bins] + pull)
        terms = weights[bins] * neighbours**power
        return float(shrink_errors(terms, sums[bins], block_ids[bins]).max())

    trial_bins = kept[:TRIAL_BINS]
    trial_errors = {}
    for width, pull in product(WIDTHS, PULLS):
        trial_errors[width, pull] = worst_error(width, pull, trial_bins)
    width, pull = min(trial_errors, key=lambda choice: trial_errors[choice])
    return worst_error(width, pull, kept)


def _relative_coverage(coverage: Vector, offsets: Indices, blocks: Blocks) -> tuple[Vector, Mask]:
    """Return each bin's coverage over its block's mean, and the bins taken to be mappable."""
    occupied = coverage > 0
    # An empty bin is mappable if it lies in a gap short enough to be empty by chance.
    in_gap = short_gaps(~occupied, offsets, 1.0)
    gaps = np.count_nonzero(occupied[:-1] & in_gap[1:])
    chance_of_gap = float((gaps + 0.5) / (occupied.sum() + 1))
    mappable = occupied | short_gaps(~occupied, offsets, chance_of_gap)

    ones = np.ones(len(coverage))
    counts = without_pile_ups(coverage, ones, occupied)
    means = block_ratios(counts, ones, mappable, blocks)
    relative = np.divide(counts, means, out=np.zeros(len(counts)), where=means > 0)
    return relative, mappable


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
