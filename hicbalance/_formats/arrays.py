"""What a notebook has: a symmetric matrix or a pixel table, and its bins or chromosome sizes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from hicbalance._arrays import unambiguous
from hicbalance._balance.applying import is_pixel_table, pixel_ids
from hicbalance._balance.genome import Genome
from hicbalance._balance.zoom import common_width
from hicbalance._contacts.pixels import MAX_BINS, Pixels
from hicbalance._errors import InputError
from hicbalance._formats.base import HeldMatrix

ASYMMETRY = 1e-10  # The relative difference allowed between an entry and its mirror image.


class ArrayTable:
    """A `PixelSource` on the upper triangle of a matrix, which is left as it is."""

    square = distinct = False
    warnings = ()
    grain = 1

    def __init__(self, matrix: Any) -> None:
        self._matrix = _square(matrix)
        self.bins: int = self._matrix.shape[0]

    @cached_property
    def _upper(self) -> Any:
        from scipy import sparse

        whole = sparse.csr_array(self._matrix.astype(np.float64))
        whole.sum_duplicates()
        _require_valid(whole)
        return sparse.triu(whole, format="coo")

    @property
    def size(self) -> int:
        return int(self._upper.nnz)

    def read(self, lo: int, hi: int) -> Pixels:
        upper = self._upper
        rows, columns = (ids[lo:hi].astype(np.int32) for ids in (upper.row, upper.col))
        return Pixels(rows, columns, upper.data[lo:hi])

    def describe(self, index: int) -> str:
        upper = self._upper
        return f"entry [{upper.row[index]}, {upper.col[index]}] = {upper.data[index]}"


def array_matrix(matrix: Any, genome: Genome | None = None) -> HeldMatrix:
    table = ArrayTable(_from_pixels(matrix, genome) if is_pixel_table(matrix) else matrix)
    if genome and genome.bins != table.bins:
        raise InputError(f"the matrix has {table.bins:,} rows for {genome.bins:,} bins")
    return HeldMatrix(genome or Genome.unnamed(table.bins), table)


def mirrored(entries: Any) -> Any:
    """Fill in the other triangle of a matrix in COO format, if it has only one."""
    from scipy import sparse

    if (entries.row < entries.col).any() and (entries.row > entries.col).any():
        return entries
    return entries + entries.T - sparse.diags(entries.diagonal())


def _from_pixels(table: Any, genome: Genome | None) -> Any:
    from scipy import sparse

    if table["count"].dtype.kind not in "iufb":
        raise InputError("the column count must hold numbers")
    ids, counts = pixel_ids(table, genome), table["count"].to_numpy(float, na_value=np.nan)
    if (bad := ~(np.isfinite(counts) & (counts >= 0))).any():
        raise InputError(f"row {bad.argmax()} is invalid: counts must be finite and not negative")
    size = genome.bins if genome else int(ids.max(initial=0)) + 1
    return mirrored(sparse.coo_matrix((counts, ids.T), shape=(size, size)))


def _square(matrix: Any) -> Any:
    from scipy import sparse

    if not sparse.issparse(matrix):
        matrix = np.asarray(unambiguous(matrix, "the matrix"))
    shape = matrix.shape
    if len(shape) != 2 or matrix.dtype.kind not in "iufb":
        raise InputError(
            "the source must be a path, a Cooler, a pixel table or a matrix of numbers"
        )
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


def is_frame(value: object) -> bool:
    """Go by its parts, since pandas is slow to import."""
    return hasattr(value, "columns") and hasattr(value, "iloc")


def to_genome(bins: Any, resolution: int | None) -> Genome:
    """Read a bin table, or cut chromosome sizes into bins of the resolution."""
    if is_frame(bins):
        if resolution is not None:
            raise InputError("a bin table has its own resolution. Leave that argument out.")
        return _from_table(bins)
    lengths = dict(bins) if isinstance(bins, Mapping) or hasattr(bins, "to_dict") else {}
    if not lengths or not all(isinstance(n, int | np.integer) and n > 0 for n in lengths.values()):
        raise InputError("bins must be a table of chrom, start and end, or each chromosome's size")
    if resolution is None or resolution < 1:
        raise InputError("chromosome sizes need a resolution, the size of a bin in bp")
    return Genome.even({str(name): int(size) for name, size in lengths.items()}, resolution)


def _from_table(frame: Any) -> Genome:
    from hicbalance._formats.text.bed import read_bed

    bins = read_bed(frame, "bins")
    contigs, starts, ends = (bins.rows()[field].copy() for field in ("contig", "start", "end"))
    steps = np.diff(contigs, prepend=-1)
    if not len(frame) or (steps < 0).any() or ((steps == 0) & (starts < np.roll(ends, 1))).any():
        raise InputError(
            "bins must list each chromosome's bins together, in order, with no overlap"
        )
    offsets = np.append(np.flatnonzero(steps), len(frame))
    size = common_width(ends - starts, offsets)
    even = size and np.array_equal(starts, (np.arange(len(frame)) - offsets[contigs]) * size)
    return Genome(tuple(bins.names), offsets, starts, ends, size if even else None)
