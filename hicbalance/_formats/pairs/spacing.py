"""Finding the bin size of a table of pixels from the spacing of its positions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices
from hicbalance._formats.pairs.formats import ABSENT, FieldColumns, RowFields
from hicbalance._formats.pairs.intervals import SidePlaces, common_size, read_intervals

# The positions of a few reads can share a smaller factor than this by chance.
MIN_BIN_BASES = 10
# Fewer positions too often fit coarser bins than their own: any two fit their difference.
MIN_CONCLUSIVE_POSITIONS = 6


class PositionGrid(NamedTuple):
    """Bins of one size. A position lies `offset` into its bin: 0 for starts, half for midpoints."""

    size: int
    offset: int


class Spacing:
    """Finds the largest step that divides the distance between any two of the added positions."""

    def __init__(self) -> None:
        self.step = 0
        self._examples: set[int] = set()

    @property
    def is_conclusive(self) -> bool:
        """Whether there were enough distinct positions for the step to be no coincidence."""
        return len(self._examples) >= MIN_CONCLUSIVE_POSITIONS

    def add(self, positions: Indices) -> None:
        if not self.is_conclusive:
            smallest = np.unique(positions)[:MIN_CONCLUSIVE_POSITIONS]
            self._examples.update(smallest.tolist())
        if not len(positions) or self.step == 1:
            return
        anchor = min(self._examples)
        distances = positions - anchor
        if not self.step or (distances % self.step).any():
            self.step = math.gcd(self.step, int(np.gcd.reduce(distances)))
        # The anchor may have moved since the earlier positions were added.
        for example in self._examples:
            self.step = math.gcd(self.step, example - anchor)

    def grid(self, wanted_size: int = 0) -> PositionGrid | None:
        """Return the bins that the positions lie on, or None if they are positions of reads.

        Too few positions to be conclusive are taken for the starts of bins that divide
        `wanted_size`.
        """
        first = min(self._examples, default=0)
        if self.is_conclusive:
            found = PositionGrid(self.step, first % self.step)
        else:
            found = PositionGrid(math.gcd(self.step, first, wanted_size), 0)
        return found if found.size >= MIN_BIN_BASES else None


def sampled_binsize(rows: Sequence[RowFields], places: FieldColumns) -> int | None:
    """Return the bin size that the first rows show. The whole table may prove to be finer."""
    if places.end1 != ABSENT:
        side1 = SidePlaces(places.chrom1, places.pos1, places.end1)
        side2 = SidePlaces(places.chrom2, places.pos2, places.end2)
        return common_size(read_intervals(rows, (side1, side2)))

    side1 = SidePlaces(places.chrom1, places.pos1, places.pos1)
    side2 = SidePlaces(places.chrom2, places.pos2, places.pos2)
    points = read_intervals(rows, (side1, side2))
    # The last position of a contig may be the midpoint of a short bin, so first try without those.
    last = {point.contig: point.start for point in points}
    inner_positions = [point.start for point in points if point.start != last[point.contig]]
    all_positions = [point.start for point in points]
    for positions in (inner_positions, all_positions):
        spacing = Spacing()
        spacing.add(np.array(positions, np.int64))
        if spacing.is_conclusive:
            grid = spacing.grid()
            return grid.size if grid else None
    return None
