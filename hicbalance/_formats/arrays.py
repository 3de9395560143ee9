"""Maps that are Python objects: a symmetric matrix or a pixel table, and the bins of either."""

from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from hicbalance._arrays import Mask, Vector, unambiguous
from hicbalance._balance.applying import is_pixel_table, pixel_ids
from hicbalance._balance.genome import Genome
from hicbalance._balance.zoom import common_width
from hicbalance._contacts.pixels import MAX_BINS, Pixels
from hicbalance._errors import InputError
from hicbalance._formats.base import HeldMatrix

# An entry may differ by this share from its mirror image, as it does after rounding.
MAX_RELATIVE_ASYMMETRY = 1e-10
# No chromosome is this long, and sums of shorter lengths cannot overflow.
MAX_CHROMOSOME_BASES = 10**15


class ArrayTable:
    """A `PixelSource` for the upper triangle of a symmetric matrix. The matrix is not changed."""

    square = False
    distinct = False
    warnings = ()
    grain = 1

    def __init__(self, matrix: Any) -> None:
        self._matrix = _as_square_matrix(matrix)
        self.bins: int = self._matrix.shape[0]

    @cached_property
    def _upper(self) -> Any:
        from scipy import sparse

        whole = sparse.csr_array(self._matrix.astype(np.float64))
        whole.sum_duplicates()
        _require_valid_entries(whole)
        _require_symmetric_matrix(whole)
        return sparse.triu(whole, format="coo")

    @property
    def size(self) -> int:
        return int(self._upper.nnz)

    def read(self, lo: int, hi: int) -> Pixels:
        upper = self._upper
        rows = upper.row[lo:hi].astype(np.int32)
        columns = upper.col[lo:hi].astype(np.int32)
        return Pixels(rows, columns, upper.data[lo:hi])

    def describe(self, index: int) -> str:
        return _describe_entry(self._upper, index)


def array_matrix(matrix: Any, genome: Genome | None = None) -> HeldMatrix:
    """Wrap a dense or sparse matrix, or a pixel table. Without a genome it is one chromosome."""
    if is_pixel_table(matrix):
        matrix = _matrix_of_pixels(matrix, genome)
    table = ArrayTable(matrix)
    if genome is None:
        genome = Genome.unnamed(table.bins)
    if genome.bins != table.bins:
        raise InputError(f"the matrix has {table.bins:,} rows for {genome.bins:,} bins")
    return HeldMatrix(genome, table)


def mirrored(entries: Any) -> Any:
    """Fill in the other triangle of a matrix in COO format, if it has only one."""
    from scipy import sparse

    has_upper = (entries.row < entries.col).any()
    has_lower = (entries.row > entries.col).any()
    if has_upper and has_lower:
        return entries
    return entries + entries.T - sparse.diags(entries.diagonal())


def _matrix_of_pixels(table: Any, genome: Genome | None) -> Any:
    from scipy import sparse

    if table["count"].dtype.kind not in "iufb":
        raise InputError("the column count must hold numbers")
    ids = pixel_ids(table, genome)
    counts = table["count"].to_numpy(float, na_value=np.nan)
    is_invalid = _is_invalid_count(counts)
    if is_invalid.any():
        row = is_invalid.argmax()
        raise InputError(f"row {row} is invalid: counts must be finite and not negative")
    size = genome.bins if genome else int(ids.max(initial=0)) + 1
    return mirrored(sparse.coo_matrix((counts, ids.T), shape=(size, size)))


def _as_square_matrix(matrix: Any) -> Any:
    from scipy import sparse

    if not sparse.issparse(matrix):
        matrix = np.asarray(unambiguous(matrix, "the matrix"))
    if len(matrix.shape) != 2 or matrix.dtype.kind not in "iufb":
        raise InputError(
            "the source must be a path, a Cooler, a pixel table or a matrix of numbers"
        )
    rows, columns = matrix.shape
    if rows != columns or not 0 < rows <= MAX_BINS:
        raise InputError(
            f"the matrix must be square, with 1 to {MAX_BINS:,} rows, and is "
            f"{rows:,} by {columns:,}. balance_matrix takes rectangular ones."
        )
    return matrix


def _is_invalid_count(counts: Vector) -> Mask:
    return ~(np.isfinite(counts) & (counts >= 0))


def _describe_entry(entries: Any, index: int) -> str:
    return f"entry [{entries.row[index]}, {entries.col[index]}] = {entries.data[index]}"


def _require_valid_entries(matrix: Any) -> None:
    is_invalid = _is_invalid_count(matrix.data)
    if is_invalid.any():
        entry = _describe_entry(matrix.tocoo(), int(is_invalid.argmax()))
        raise InputError(f"{entry} is invalid: counts must be finite and not negative")


def _require_symmetric_matrix(matrix: Any) -> None:
    unequal = (abs(matrix - matrix.T) > MAX_RELATIVE_ASYMMETRY * matrix).tocoo()
    if not unequal.nnz:
        return
    row, column = sorted([int(unequal.row[0]), int(unequal.col[0])])
    raise InputError(
        f"the matrix is not symmetric: [{row}, {column}] is {matrix[row, column]:g} and "
        f"[{column}, {row}] is {matrix[column, row]:g}. Give both triangles, or use balance_matrix."
    )


def is_frame(value: object) -> bool:
    """Recognise a pandas data frame by its attributes, since pandas is slow to import."""
    return hasattr(value, "columns") and hasattr(value, "iloc")


def is_size_table(value: object) -> bool:
    """Recognise a mapping or a pandas Series, either of which may hold chromosome sizes."""
    is_series = hasattr(value, "to_dict") and not is_frame(value)
    return isinstance(value, Mapping) or is_series


def read_size_table(table: Any, keyword: str) -> dict[str, int]:
    """Return the lengths in a mapping or Series by chromosome. Errors name the `keyword`."""
    lengths: dict[str, int] = {}
    for key, value in table.items():
        name = str(key)
        if not _is_chromosome_length(value):
            raise InputError(
                f"{keyword} gives {name!r} the length {value}, and must give a whole number of "
                "bases from 1 up"
            )
        if lengths.setdefault(name, int(value)) != value:
            raise InputError(f"{keyword} gives {name!r} two lengths. Keep one.")
    if not lengths:
        raise InputError(f"{keyword} is empty. Give each chromosome's name and length.")
    return lengths


def _is_chromosome_length(value: Any) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return bool(is_number and 1 <= value < MAX_CHROMOSOME_BASES and value == int(value))


def to_genome(bins: Any, resolution: int | None) -> Genome:
    """Read a bin table, or cut chromosome sizes into bins of the resolution."""
    if is_frame(bins):
        if resolution is not None:
            raise InputError("a bin table has its own resolution. Leave that argument out.")
        return _genome_of_bin_table(bins)
    if not is_size_table(bins):
        raise InputError("bins must be a table of chrom, start and end, or each chromosome's size")
    lengths = read_size_table(bins, "bins")
    if resolution is None or resolution < 1:
        raise InputError("chromosome sizes need a resolution, the size of a bin in bp")
    return Genome.even(lengths, resolution)


def _genome_of_bin_table(frame: Any) -> Genome:
    from hicbalance._formats.text.bed import read_bed

    bed = read_bed(frame, "bins")
    rows = bed.rows()
    # Chromosomes are numbered in the order in which they first appear.
    chromosome_ids = rows["contig"].copy()
    starts = rows["start"].copy()
    ends = rows["end"].copy()

    id_steps = np.diff(chromosome_ids, prepend=-1)
    overlaps_previous = (id_steps == 0) & (starts < np.roll(ends, 1))
    if not len(frame) or (id_steps < 0).any() or overlaps_previous.any():
        raise InputError(
            "bins must list each chromosome's bins together, in order, with no overlap"
        )

    offsets = np.append(np.flatnonzero(id_steps), len(frame))
    binsize = common_width(ends - starts, offsets)
    ranks_in_chromosome = np.arange(len(frame)) - offsets[chromosome_ids]
    if binsize and not np.array_equal(starts, ranks_in_chromosome * binsize):
        binsize = None  # The bins are of one size, but there are gaps between them.
    return Genome(tuple(bed.names), offsets, starts, ends, binsize or None)
