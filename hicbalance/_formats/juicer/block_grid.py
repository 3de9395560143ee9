"""Decide how the matrices of a new file are cut into blocks, at one resolution.

x is a pixel's bin on the first chromosome, and y its bin on the second. A block is a square of
`side` bins, except in the cis matrices of version 9. There a block runs along the diagonal, and
holds pixels whose midpoints (x + y) / 2 lie within a stretch of `side` bins. Its depth counts the
blocks between it and the diagonal, and with each step of depth a block is twice as thick.

A stripe is all the blocks of one chromosome that begin at the same row, or at the same midpoint.
"""

from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices
from hicbalance._contacts.level import Level
from hicbalance._jit import inline

# A stripe is encoded in memory, so blocks are made narrower until none has more pixels than this.
STRIPE_PIXELS = 3 << 18
# Juicebox draws the part of the blocks that overhangs a matrix. With a side of at least this, that
# part is less than 1/32 of the bins.
MIN_SIDE_BINS = 32
# The limit depends on the version, because version 8 has an int16 for a place within a block.
MAX_SIDE_BINS = {8: 32_766, 9: 1 << 20}
# With more columns of blocks than this, the blocks' numbers would not fit an int32.
MAX_BLOCK_COLUMNS = 46_000
# hictk never returns from a cis matrix whose side is 1.
_MIN_READABLE_SIDE_BINS = 2
# A square block has no depth. It is marked with this one, which no block on a diagonal reaches.
SQUARE_DEPTH = 31

_FLOAT64_MANTISSA_BITS = 52
_FLOAT64_EXPONENT_BIAS = 1023


class BlockGrid(NamedTuple):
    """The blocks of each chromosome. A matrix takes those of the longer of its two."""

    # This has the chromosome of each bin. The other arrays have a value per chromosome.
    owners: Ids
    # A chromosome begins at this bin of the genome.
    offsets: Indices
    # Juicer counts one bin more than we do if a length is an exact multiple of the resolution.
    juicer_bins: Indices
    # A block is so many bins across.
    sides: Indices
    # The chromosome is so many blocks across.
    columns: Indices
    version: int


def make_grid(level: Level, offsets: Indices, juicer_bins: Indices, version: int) -> BlockGrid:
    """Fit the blocks to each chromosome, because Juicebox takes side × columns for its length."""
    widest_side = _widest_side(level, int(juicer_bins.max()), version)
    columns = (juicer_bins + widest_side - 1) // widest_side
    sides = (juicer_bins + columns - 1) // columns
    sides = np.maximum(sides, _MIN_READABLE_SIDE_BINS)
    chromosomes = np.arange(len(juicer_bins), dtype=np.int32)
    owners = np.repeat(chromosomes, np.diff(offsets))
    return BlockGrid(owners, offsets, juicer_bins, sides, columns, version)


def _widest_side(level: Level, longest_bins: int, version: int) -> int:
    """Halve the side until every stripe is small enough, or until it may not be narrower."""
    side = MAX_SIDE_BINS[version]
    while True:
        half = side // 2
        if half < MIN_SIDE_BINS or longest_bins >= MAX_BLOCK_COLUMNS * half:
            return side
        stripe_pixels = np.diff(level.offsets[::side], append=level.size)
        if stripe_pixels.max() <= STRIPE_PIXELS:
            return side
        side = half


def cut_rows(level: Level, grid: BlockGrid) -> Indices:
    """Return the bounds of runs of rows. A run is whole stripes, with about `STRIPE_PIXELS`."""
    bin_in_chromosome = np.arange(level.bins) - grid.offsets[grid.owners]
    stripe_starts = np.flatnonzero(bin_in_chromosome % grid.sides[grid.owners] == 0)
    run_of_stripe = level.offsets[stripe_starts] // STRIPE_PIXELS
    _, first_stripes = np.unique(run_of_stripe, return_index=True)
    return np.append(stripe_starts[first_stripes], level.bins)


@inline
def depth_of(distance: int, side: int) -> int:
    """Return floor(log2(1 + distance / √2 / side)), the depth of a cis pixel in version 9.

    That is the exponent of a float. Reading it takes no branch that the processor could mispredict.
    """
    reach = np.float64(1 + distance / (np.sqrt(2.0) * side))
    stored_exponent = reach.view(np.int64) >> _FLOAT64_MANTISSA_BITS
    return int(stored_exponent - _FLOAT64_EXPONENT_BIAS)
