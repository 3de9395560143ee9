"""The bins that a table of pixels has, as its positions show them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices
from hicbalance._formats.lists.formats import ABSENT, Places, RowFields
from hicbalance._formats.lists.intervals import common_size, read_intervals

# The positions of a few reads can share a smaller factor by chance.
MIN_BIN_BASES = 10
# Fewer positions fit coarser bins than their own too often: two always fit their difference.
MIN_TELLING_POSITIONS = 6


class PositionGrid(NamedTuple):
    """Bins of one size. A position lies `offset` into its bin: 0 for starts, half for midpoints."""

    size: int
    offset: int


class Spacing:
    """Learns the largest step on which all the positions that it is shown lie."""

    def __init__(self) -> None:
        self.step = 0
        self._some: set[int] = set()

    @property
    def is_telling(self) -> bool:
        return len(self._some) >= MIN_TELLING_POSITIONS

    def add(self, positions: Indices) -> None:
        if not self.is_telling:
            self._some.update(np.unique(positions)[:MIN_TELLING_POSITIONS].tolist())
        if not len(positions) or self.step == 1:
            return
        differences = positions - min(self._some)
        if not self.step or (differences % self.step).any():
            self.step = math.gcd(self.step, int(np.gcd.reduce(differences)))
        self.step = math.gcd(self.step, *(position - min(self._some) for position in self._some))

    def grid(self, wanted: int = 0) -> PositionGrid | None:
        """Return the bins, if there are any. A few positions are taken to give a `wanted` size."""
        first = min(self._some, default=0)
        if self.is_telling:
            found = PositionGrid(self.step, first % self.step)
        else:
            found = PositionGrid(math.gcd(self.step, first, wanted), 0)
        return found if found.size >= MIN_BIN_BASES else None


def sampled_binsize(rows: Sequence[RowFields], places: Places) -> int | None:
    """Return a size that the first rows can give. The whole table may prove to have finer bins."""
    if places.end1 != ABSENT:
        sides = (places.chrom1, places.pos1, places.end1), (places.chrom2, places.pos2, places.end2)
        return common_size(read_intervals(rows, sides))
    sides = (places.chrom1, places.pos1, places.pos1), (places.chrom2, places.pos2, places.pos2)
    points = read_intervals(rows, sides)
    # The last position of each contig may be the midpoint of a short bin.
    last = {point.contig: point.start for point in points}
    inner = [point.start for point in points if point.start != last[point.contig]]
    for positions in (inner, [point.start for point in points]):
        spacing = Spacing()
        spacing.add(np.array(positions, np.int64))
        if spacing.is_telling:
            grid = spacing.grid()
            return grid.size if grid else None
    return None
