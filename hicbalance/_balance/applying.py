"""Multiplying a caller's raw map by weights, once it is clear that they belong together."""

from typing import Any

import numpy as np

from hicbalance._arrays import Indices, Vector, unambiguous
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import MAX_BINS
from hicbalance._errors import InputError


def apply_weights(weights: Vector, genome: Genome, contacts: Any) -> Any:
    size = len(weights)
    if hasattr(contacts, "pixels") and hasattr(contacts, "bins"):  # A Cooler.
        bins = contacts.bins()[["chrom", "start", "end"]][:]
        if len(bins) != size:
            raise InputError(f"the Cooler has {len(bins):,} bins, and the weights are for {size:,}")
        _require_places(genome, bins, np.arange(size), "")
        contacts = contacts.pixels()[:]
    if is_pixel_table(contacts):
        ids = pixel_ids(contacts, genome)
        return contacts.assign(balanced=contacts["count"] * weights[ids].prod(axis=1))
    if np.shape(contacts) != (size, size) or hasattr(contacts, "fetch"):
        raise InputError(
            f"apply takes a Cooler, the whole matrix, {size:,} by {size:,}, or a table of bin1_id, "
            f"bin2_id and count. This {type(contacts).__name__} has the shape {np.shape(contacts)}."
        )
    entries = contacts.tocoo().astype(np.float64) if hasattr(contacts, "tocoo") else None
    counts = np.asarray(unambiguous(contacts, "the matrix")) if entries is None else entries.data
    if np.isnan(counts).any():
        raise InputError("the matrix has NaN, as a balanced one does. Give the raw counts.")
    if entries is None:
        return counts * weights[:, None] * weights
    entries.data = counts * weights[entries.row] * weights[entries.col]
    return entries.asformat(contacts.format)


def is_pixel_table(value: Any) -> bool:
    return hasattr(value, "iloc") and {"bin1_id", "bin2_id", "count"} <= set(value.keys())


def pixel_ids(table: Any, genome: Genome | None) -> Indices:
    """Return a pair of bins for each row, once they are found to be the genome's."""
    ids, size = table[["bin1_id", "bin2_id"]].to_numpy(), genome.bins if genome else MAX_BINS
    if ids.size and (ids.dtype.kind not in "iu" or ids.min() < 0 or ids.max() >= size):
        raise InputError(f"bin ids must be whole numbers from 0 to {size - 1}")
    pairs: Indices = ids.astype(np.int64)
    if genome:
        for side in (0, 1):
            _require_places(genome, table, pairs[:, side], str(side + 1))
    return pairs


def _require_places(genome: Genome, table: Any, ids: Any, side: str) -> None:
    """Compare whichever coordinates a table has with those of its bins. A bare matrix has none."""
    names = np.array(genome.names, object)[genome.chromosome_ids()]
    for name, ours in {"chrom": names, "start": genome.starts, "end": genome.ends}.items():
        given = genome.names != ("",) and name + side in table
        if given and (table[name + side].astype(str if ours is names else int) != ours[ids]).any():
            raise InputError(f"the table is for other bins: the column {name + side} differs")
