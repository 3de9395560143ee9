"""A symmetric NumPy or SciPy matrix as a pixel table."""

from typing import Any

import numpy as np

from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import MAX_BINS, Pixels
from hicbalance._errors import InputError

ASYMMETRY = 1e-10  # The relative difference allowed between an entry and its mirror image.


class ArrayTable:
    """A `PixelSource` on the upper triangle of a matrix, which is left as it is."""

    square = distinct = False
    warnings = ()
    grain = 1

    def __init__(self, matrix: Any) -> None:
        from scipy import sparse

        whole = sparse.csr_array(_square(matrix).astype(np.float64))
        whole.sum_duplicates()
        _require_valid(whole)
        self._upper = sparse.triu(whole, format="coo")
        self.bins: int = whole.shape[0]
        self.size: int = self._upper.nnz

    def read(self, lo: int, hi: int) -> Pixels:
        upper = self._upper
        rows, columns = (ids[lo:hi].astype(np.int32) for ids in (upper.row, upper.col))
        return Pixels(rows, columns, upper.data[lo:hi])

    def describe(self, index: int) -> str:
        upper = self._upper
        return f"entry [{upper.row[index]}, {upper.col[index]}] = {upper.data[index]}"


class ArrayMatrix:
    """A `Matrix` around an array, which is converted only while its pixels are wanted."""

    footprint = 0

    def __init__(self, matrix: Any, genome: Genome | None = None) -> None:
        self._matrix = _square(matrix)
        self.bins: int = self._matrix.shape[0]
        self._genome = self.genome_key = genome or Genome.unnamed(self.bins)
        if self._genome.bins != self.bins:
            raise InputError(f"the matrix has {self.bins:,} rows for {self._genome.bins:,} bins")

    def genome(self) -> Genome:
        return self._genome

    def pixels(self, cis_only: bool = False) -> ArrayTable:
        return ArrayTable(self._matrix)

    def columns(self) -> list[str]:
        return []

    def record(self, name: str) -> None:
        return None


def _square(matrix: Any) -> Any:
    from scipy import sparse

    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix)
    shape = matrix.shape
    if len(shape) != 2 or matrix.dtype.kind not in "iufb":
        raise InputError("the source must be a path, a Cooler, or a matrix of numbers")
    if shape[0] != shape[1] or not 0 < shape[0] <= MAX_BINS:
        raise InputError(
            f"the matrix must be square, with 1 to {MAX_BINS:,} rows, and is "
            f"{shape[0]:,} by {shape[1]:,}. balance_matrix takes rectangular ones."
        )
    return matrix


def _require_valid(matrix: Any) -> None:
    bad = ~(np.isfinite(matrix.data) & (matrix.data >= 0))
    if bad.any():
        entries, k = matrix.tocoo(), bad.argmax()
        raise InputError(
            f"entry [{entries.row[k]}, {entries.col[k]}] = {entries.data[k]} is invalid: "
            "counts must be finite and not negative"
        )
    unequal = (abs(matrix - matrix.T) > ASYMMETRY * matrix).tocoo()
    if unequal.nnz:
        i, j = sorted((int(unequal.row[0]), int(unequal.col[0])))
        raise InputError(
            f"the matrix is not symmetric: [{i}, {j}] is {matrix[i, j]:g} and [{j}, {i}] is "
            f"{matrix[j, i]:g}. Give both triangles, or use balance_matrix."
        )
