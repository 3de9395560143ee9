"""Means of the coverage that a pile-up does not move."""

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._engine.solver.blocks import Blocks

# A bin with over twice the coverage of the 99th percentile is a pile-up of mismapped reads. One
# can hold more contacts than the rest of the map.
PILE_UP_PERCENTILE = 99
PILE_UP_FOLD = 2


def without_pile_ups(values: Vector, units: Vector, among: Mask) -> Vector:
    """Cap the values, judging each in its own unit. The bins `among` set the cap."""
    rates = values[among] / units[among]
    rank = (len(rates) - 1) * PILE_UP_PERCENTILE // 100
    rates.partition(rank)
    return np.minimum(values, PILE_UP_FOLD * float(rates[rank]) * units)


def block_ratios(top: Vector, bottom: Vector, among: Mask, blocks: Blocks) -> Vector:
    """Give each bin its block's ratio of sums over `among`, or 0 if the block has no such bin."""
    tops = blocks.sum(top * among)
    bottoms = blocks.sum(bottom * among)
    ratios = np.divide(tops, bottoms, out=np.zeros(blocks.count), where=bottoms > 0)
    return blocks.spread(ratios)
