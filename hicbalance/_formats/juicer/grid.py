"""How each matrix of a level is cut into blocks, and which block a pixel is in.

x is a pixel's bin on the first chromosome, and y its bin on the second. A block is a square, except
in the cis matrices of version 9. There it runs along the diagonal, holds the pixels whose midpoints
lie in a stretch of `side` bins, and is twice as thick at each step of depth away from the diagonal.
"""

from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices
from hicbalance._contacts.level import Level
from hicbalance._jit import inline

STRIPE_PIXELS = 3 << 18  # The most in the rows of one block, unless its side is the least already.
# The blocks overhang a matrix by less than 1 / 32 of its bins. Juicebox draws the overhang.
LEAST_SIDE_BINS = 32
# Version 8 has two bytes for a place within a block.
MOST_SIDE_BINS = {8: 32_766, 9: 1 << 20}
MOST_COLUMNS = 46_000  # Of blocks, so that their numbers fit 32 bits.
SQUARE = 31  # Stands for the depth of a square block.


class Grid(NamedTuple):
    """All but `owners` have a value for each chromosome. A matrix follows the longer of its two."""

    owners: Ids  # Each bin's chromosome.
    offsets: Indices  # The first bin.
    spans: Indices  # The bins by Juicer's count, which has one more at an exact multiple.
    sides: Indices  # The bins across a block.
    columns: Indices  # The blocks across the chromosome.
    version: int


def make_grid(level: Level, offsets: Indices, spans: Indices, version: int) -> Grid:
    """Fit the blocks to each chromosome, since Juicebox takes side × columns for its length."""
    columns = -(-spans // _widest_side(level, int(spans.max()), version))
    # hictk never returns from a cis matrix whose side is 1.
    sides = np.maximum(2, -(-spans // columns))
    owners = np.repeat(np.arange(len(spans), dtype=np.int32), np.diff(offsets))
    return Grid(owners, offsets, spans, sides, columns, version)


def _widest_side(level: Level, longest: int, version: int) -> int:
    side = MOST_SIDE_BINS[version]
    while side // 2 >= LEAST_SIDE_BINS and longest < MOST_COLUMNS * (side // 2):
        stripes = np.diff(level.offsets[::side], append=level.size)
        if stripes.max() <= STRIPE_PIXELS:
            break
        side //= 2
    return side


def cut_rows(level: Level, grid: Grid) -> Indices:
    """Return the bounds of runs of rows, each of whole stripes and about `STRIPE_PIXELS` pixels."""
    places = np.arange(level.bins) - grid.offsets[grid.owners]
    starts = np.flatnonzero(places % grid.sides[grid.owners] == 0)
    _, firsts = np.unique(level.offsets[starts] // STRIPE_PIXELS, return_index=True)
    return np.append(starts[firsts], level.bins)


@inline
def depth_of(distance: int, side: int) -> int:
    """Return floor(log2(1 + distance / √2 / side)), without a branch for the processor to miss."""
    reach = np.float64(1 + distance / (np.sqrt(2.0) * side))
    return int((reach.view(np.int64) >> 52) - 1023)
