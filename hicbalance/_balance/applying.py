"""Multiplying a caller's raw map by weights, after checking that both have the same bins."""

from typing import Any

import numpy as np

from hicbalance._arrays import Indices, Vector, unambiguous
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import MAX_BINS
from hicbalance._errors import InputError

PIXEL_TABLE_COLUMNS = frozenset({"bin1_id", "bin2_id", "count"})


def apply_weights(weights: Vector, genome: Genome, contacts: Any) -> Any:
    """Return the balanced form of a Cooler, a pixel table, or a dense or sparse matrix."""
    is_cooler = hasattr(contacts, "pixels") and hasattr(contacts, "bins")
    if is_cooler:
        _require_same_bins(genome, contacts)
        contacts = contacts.pixels()[:]
    if is_pixel_table(contacts):
        factors = weights[pixel_ids(contacts, genome)].prod(axis=1)
        return contacts.assign(balanced=contacts["count"] * factors)
    return _apply_to_matrix(weights, contacts)


def _require_same_bins(genome: Genome, clr: Any) -> None:
    bins = clr.bins()[["chrom", "start", "end"]][:]
    if len(bins) != genome.bins:
        raise InputError(
            f"the Cooler has {len(bins):,} bins, and the weights are for {genome.bins:,}"
        )
    _require_same_coordinates(genome, bins, np.arange(genome.bins), suffix="")


def _apply_to_matrix(weights: Vector, matrix: Any) -> Any:
    size = len(weights)
    # What `Cooler.matrix()` returns has the right shape, but only fetches parts on request.
    is_selector = hasattr(matrix, "fetch")
    if np.shape(matrix) != (size, size) or is_selector:
        raise InputError(
            f"apply takes a Cooler, the whole matrix, {size:,} by {size:,}, or a table of bin1_id, "
            f"bin2_id and count. This {type(matrix).__name__} has the shape {np.shape(matrix)}."
        )
    is_sparse = hasattr(matrix, "tocoo")
    if is_sparse:
        entries = matrix.tocoo().astype(np.float64)
        _require_raw(entries.data)
        entries.data = entries.data * weights[entries.row] * weights[entries.col]
        return entries.asformat(matrix.format)
    counts = np.asarray(unambiguous(matrix, "the matrix"))
    _require_raw(counts)
    return counts * weights[:, None] * weights


def _require_raw(counts: Any) -> None:
    if np.isnan(counts).any():
        raise InputError("the matrix has NaN, as a balanced one does. Give the raw counts.")


def is_pixel_table(value: Any) -> bool:
    return hasattr(value, "iloc") and PIXEL_TABLE_COLUMNS.issubset(value.keys())


def pixel_ids(table: Any, genome: Genome | None) -> Indices:
    """Return the two bin ids of each row of a pixel table. Refuse any that the genome lacks."""
    given = table[["bin1_id", "bin2_id"]].to_numpy()
    size = genome.bins if genome else MAX_BINS
    if given.size:
        are_whole = given.dtype.kind in "iu"
        if not are_whole or given.min() < 0 or given.max() >= size:
            raise InputError(f"bin ids must be whole numbers from 0 to {size - 1}")
    ids: Indices = given.astype(np.int64)
    if genome:
        _require_same_coordinates(genome, table, ids[:, 0], suffix="1")
        _require_same_coordinates(genome, table, ids[:, 1], suffix="2")
    return ids


def _require_same_coordinates(genome: Genome, table: Any, ids: Indices, *, suffix: str) -> None:
    """Compare any columns such as ``chrom1`` and ``start1`` with the bins that `ids` name."""
    if not has_coordinates(genome):
        return
    chromosomes = np.array(genome.names, object)[genome.chromosome_ids()]
    coordinates = {"chrom": chromosomes, "start": genome.starts, "end": genome.ends}
    for name, expected in coordinates.items():
        column = name + suffix
        if column not in table:
            continue
        given = table[column].astype(str if name == "chrom" else int)
        if (given != expected[ids]).any():
            raise InputError(f"the table is for other bins: the column {column} differs")


def has_coordinates(genome: Genome) -> bool:
    """Tell real bins from those that stand in for a matrix that was given without any."""
    return genome.names != ("",)
