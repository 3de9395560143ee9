"""Coverage as the filters see it, gathered from pixels that stream past."""

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._contacts.base import Coverage
from hicbalance._contacts.layout import Selection
from hicbalance._contacts.pixels import Pixels
from hicbalance._jit import kernel


class Tally:
    """Give `add` every run of pixels once. A repeated pixel counts as another partner."""

    def __init__(self, selection: Selection, square: bool) -> None:
        bins, offsets = selection.bins, selection.chrom_offsets
        ends = np.repeat(offsets[1:], np.diff(offsets))
        reach = ends if selection.mode == "cis" else np.full(bins, bins)
        included = np.ones(bins, dtype=bool) if selection.included is None else selection.included
        self._rule = square, selection.ignore_diags, reach, included
        self._totals = np.zeros((bins, 2))

    def add(self, pixels: Pixels) -> None:
        _tally(pixels.rows, pixels.columns, pixels.counts, *self._rule, self._totals)

    @property
    def coverage(self) -> Coverage:
        return Coverage(self._totals[:, 0].copy(), self._totals[:, 1].copy())


@kernel
def _tally(
    rows: Ids, columns: Ids, counts: Vector,
    square: bool, diagonals: int, reach: Indices, included: Mask, totals: Vector,
) -> None:  # fmt: skip
    for k in range(len(rows)):
        i, j = min(rows[k], columns[k]), max(rows[k], columns[k])
        if square and rows[k] > columns[k]:
            continue
        if counts[k] > 0 and j - i >= diagonals and j < reach[i] and included[i] and included[j]:
            totals[i, 0] += counts[k]
            totals[i, 1] += 1
            if i != j:
                totals[j, 0] += counts[k]
                totals[j, 1] += 1
