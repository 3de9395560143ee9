"""Tables that list a symmetric matrix: each pixel once, in either triangle, or else in both."""

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._contacts.extent import Values
from hicbalance._contacts.sorting import Sorter

MIRROR_RTOL = 1e-6  # Two images of a pixel may have been rounded to single precision apart.
_NONE = -1


class Unequal(Exception):
    """Has the bins of a pixel whose two images differ."""


class Triangles:
    """Takes one triangle of a table. Within a class, all pixels are listed twice or none is."""

    def __init__(self, classes: int = 1) -> None:
        self._mirrored = np.zeros(classes, bool)
        self._lone = np.full((classes, 2), _NONE)  # A pixel of each class that is listed once.

    @staticmethod
    def add(sorter: Sorter, number: int, rows: Indices, columns: Indices, counts: Vector) -> None:
        """Give a batch to a sorter, with a column of values for each triangle."""
        above = counts * (rows <= columns)
        below = counts * (rows > columns)
        sorter.add(number, np.minimum(rows, columns), np.maximum(rows, columns), above, below)

    def fold(self, rows: Ids, columns: Ids, sums: list[Values], classes: Indices) -> Values:
        """Return the counts of pixels that the sorter has merged. Call it from one thread."""
        above, below = sums
        mirrored = (above > 0) & (below > 0)
        unequal = mirrored & ~np.isclose(above, below, rtol=MIRROR_RTOL, atol=0)
        if unequal.any():
            raise Unequal(rows[unequal][0], columns[unequal][0])
        self._mirrored[classes[mirrored]] = True
        lone = np.flatnonzero(~mirrored & (rows != columns))
        found, first = np.unique(classes[lone], return_index=True)
        self._lone[found] = np.column_stack([rows[lone[first]], columns[lone[first]]])
        mixed = self._mirrored & (self._lone[:, 0] != _NONE)
        if mixed.any():
            raise Unequal(*self._lone[mixed][0])
        return np.where(above > 0, above, below)
