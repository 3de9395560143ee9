"""Which empty bins are empty only by chance."""

import math

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._balance.stretches import marked_bins, runs

# cooltools gives an insulation score only where 66% of a window's pixels are valid. With a larger
# share of the bins masked than this, most windows have fewer.
MAX_MASKED_SHARE = 1 - math.sqrt(0.66)
# A run of empty bins that is less likely than this is a gap in the assembly, or a repeat.
MIN_GAP_CHANCE = 0.002


def chance_of_empty(contacts: Vector) -> float:
    """Estimate the share of the mappable bins that have no contact, by Chao's (1984) method.

    It goes by the bins with one contact and with two, so unmappable bins do not count.
    """
    ones = np.count_nonzero(contacts == 1)
    twos = np.count_nonzero(contacts == 2)
    unseen = ones * (ones - 1) / (2 * (twos + 1))
    return float(unseen / (unseen + np.count_nonzero(contacts)))


def short_gaps(empty: Mask, offsets: Indices, chance: float) -> Mask:
    """Find the runs of empty bins that chance explains, but for those at the end of a contig."""
    gaps = runs(empty, offsets)
    gaps = gaps[~np.isin(gaps, offsets).any(axis=1)]
    starts, ends = gaps.T
    likely = chance ** (ends - starts) > MIN_GAP_CHANCE
    return marked_bins(gaps[likely], len(empty))


def likely_gaps(empty: Mask, offsets: Indices, expected: Vector) -> Mask:
    """Find the runs of empty bins that chance explains, given each bin's expected contacts."""
    gaps = runs(empty, offsets)
    starts, ends = gaps.T
    totals = np.r_[0, expected.cumsum()]
    chances = np.exp(totals[starts] - totals[ends])
    return marked_bins(gaps[chances > MIN_GAP_CHANCE], len(empty))
