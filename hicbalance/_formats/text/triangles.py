"""Taking one triangle of a symmetric matrix, from a table that has each pixel once or twice."""

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._contacts.extent import Values
from hicbalance._contacts.sorting import Sorter

# A pixel and its mirror image may each have been rounded to single precision.
MIRROR_RTOL = 1e-6
_NO_BIN = -1


class UnequalTriangles(Exception):
    """A table has both triangles, and they differ at this pixel."""

    def __init__(self, row: int, column: int) -> None:
        super().__init__(row, column)
        self.row = row
        self.column = column


class Triangles:
    """Checks and folds the two triangles of a table.

    The caller sorts pixels into classes, such as contigs. Within one class, either every pixel has
    its mirror image or none has.
    """

    def __init__(self, classes: int = 1) -> None:
        self._has_mirrored = np.zeros(classes, bool)
        # The row and column of one pixel in each class that lacks its mirror image.
        self._lone_pixels = np.full((classes, 2), _NO_BIN)

    @staticmethod
    def add(sorter: Sorter, number: int, rows: Indices, columns: Indices, counts: Vector) -> None:
        """Give a batch to a sorter, with one column of values for each triangle."""
        above = counts * (rows <= columns)
        below = counts * (rows > columns)
        sorter.add(number, np.minimum(rows, columns), np.maximum(rows, columns), above, below)

    def fold(self, rows: Ids, columns: Ids, sums: list[Values], classes: Indices) -> Values:
        """Return the counts of pixels that the sorter has merged. Call it from one thread."""
        above, below = sums
        mirrored = (above > 0) & (below > 0)
        unequal = mirrored & ~np.isclose(above, below, rtol=MIRROR_RTOL, atol=0)
        if unequal.any():
            raise UnequalTriangles(rows[unequal][0], columns[unequal][0])
        self._has_mirrored[classes[mirrored]] = True

        lone = np.flatnonzero(~mirrored & (rows != columns))
        lone_classes, first_of_class = np.unique(classes[lone], return_index=True)
        examples = lone[first_of_class]
        self._lone_pixels[lone_classes] = np.column_stack([rows[examples], columns[examples]])

        has_lone = self._lone_pixels[:, 0] != _NO_BIN
        mixed = self._has_mirrored & has_lone
        if mixed.any():
            row, column = self._lone_pixels[mixed][0]
            raise UnequalTriangles(row, column)
        return np.where(above > 0, above, below)
