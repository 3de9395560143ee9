"""The order in which threads go through the tiles of a matrix.

In this order no two threads write to one bin at a time, and their number does not change a bit of
the result. Tile (I, J) adds to the bands I and J. Tiles with the same I xor J share no band, so
they can run at once. If every band meets its tiles in rising order of I xor J, each sum is formed
in one order however the work is shared out.

The same holds for groups of 2ᵏ bands, which need fewer pauses. A *round* pairs each group with one
other, and a *task* is the tiles of one such pair.
"""

from itertools import pairwise

import numpy as np

from hicbalance._arrays import Indices
from hicbalance._contacts.layout import COLUMN, ROW, SIZE, Geometry, next_power_of_two

# Less work than this is not worth waking a thread for.
PIXELS_PER_TASK = 1 << 16


def rounds(table: Indices, geometry: Geometry, nproc: int) -> list[list[Indices]]:
    """Split segments, given in the order of their shards, into rounds of independent tasks."""
    if not len(table):
        return []
    groups = _count_groups(_pixels(table), nproc)
    bands_per_group = max(1, geometry.bands // groups)

    row_bands = table[:, ROW] // geometry.width
    column_bands = table[:, COLUMN] // geometry.width
    xors = row_bands ^ column_bands
    round_numbers = xors // bands_per_group
    task_numbers = round_numbers * geometry.bands + row_bands // bands_per_group
    order = np.lexsort((_interleave(xors, row_bands), task_numbers))
    table = table[order]
    round_numbers = round_numbers[order]
    cuts = np.flatnonzero(np.diff(task_numbers[order])) + 1

    tasks_by_round: dict[int, list[Indices]] = {}
    for lo, hi in pairwise([0, *cuts, len(table)]):
        tasks_by_round.setdefault(round_numbers[lo], []).append(table[lo:hi])
    # The largest tasks go first, so that the threads finish at about the same time.
    return [sorted(tasks, key=_pixels, reverse=True) for tasks in tasks_by_round.values()]


def _pixels(table: Indices) -> int:
    return int(table[:, SIZE].sum())


def _count_groups(pixels: int, nproc: int) -> int:
    """Choose as few groups of bands as will keep all threads busy.

    Each round moves the vectors between the cores' caches, so fewer rounds are better. A thread
    gets one task per round if that comes out even, and otherwise two or more.
    """
    if nproc == 1:
        return 1
    tasks_per_thread = 1 if nproc == next_power_of_two(nproc) else 2
    wanted = 2 * tasks_per_thread * nproc
    affordable = int((pixels / PIXELS_PER_TASK) ** 0.5)
    return next_power_of_two(max(1, min(wanted, affordable)))


def _interleave(high: Indices, low: Indices) -> Indices:
    """Mix the bits of two numbers. In this order a task finishes small squares of tiles first."""
    mixed = np.zeros_like(high)
    bits = int((high | low).max()).bit_length()
    for bit in range(bits):
        mixed |= ((high >> bit) & 1) << (2 * bit + 1)
        mixed |= ((low >> bit) & 1) << (2 * bit)
    return mixed
