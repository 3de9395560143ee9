"""An order for the tiles in which threads neither collide nor change a bit of the result.

Tile (I, J) adds to bands I and J. Tiles with the same I xor J share no band, so they can run
at once, and if every band meets its tiles in rising order of I xor J, each sum is formed in
one order however the work is shared out. The same holds for groups of 2ᵏ bands, which need
fewer pauses: a round pairs each group with one other, and a task is one such pair.
"""

from itertools import pairwise

import numpy as np

from hicbalance._arrays import Indices
from hicbalance._contacts.layout import COLUMN, ROW, SIZE, Geometry

PIXELS_PER_TASK = 1 << 16  # Less work than this is not worth waking a thread for.


def rounds(table: Indices, geometry: Geometry, nproc: int) -> list[list[Indices]]:
    """Split segments, given in the order of their shards, into rounds of independent tasks."""
    if not len(table):
        return []
    affordable = int((table[:, SIZE].sum() / PIXELS_PER_TASK) ** 0.5)
    # Each round moves the vectors between the cores' caches, so there are as few as will keep
    # all threads busy: one task each if that comes out even, and otherwise two or more.
    groups = (2 if nproc.bit_count() == 1 else 4) * nproc
    wanted = 1 if nproc == 1 else max(1, min(groups, affordable))
    shift = max(0, (geometry.bands - 1).bit_length() - (wanted - 1).bit_length())
    row = table[:, ROW] // geometry.width
    xor = row ^ (table[:, COLUMN] // geometry.width)
    task = (xor >> shift) * geometry.bands + (row >> shift)
    order = np.lexsort((_interleave(xor, row), task))
    table, task = table[order], task[order]
    plan: dict[int, list[Indices]] = {}
    for lo, hi in pairwise([0, *(np.flatnonzero(np.diff(task)) + 1), len(table)]):
        plan.setdefault(task[lo] // geometry.bands, []).append(table[lo:hi])
    return [sorted(tasks, key=lambda part: -part[:, SIZE].sum()) for tasks in plan.values()]


def _interleave(high: Indices, low: Indices) -> Indices:
    """Mix the bits of two numbers. In this order a task finishes small squares of tiles first."""
    mixed = np.zeros_like(high)
    for bit in range(int((high | low).max()).bit_length()):
        mixed |= (high >> bit & 1) << (2 * bit + 1) | (low >> bit & 1) << (2 * bit)
    return mixed
