"""Write a new, unbalanced cooler from a stream of sorted pixels.

cooler's own writer imports pandas and Dask, which would take 100 MB of the run's `--memory`,
and must be told the type of the counts before it has seen them.
"""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Indices
from hicbalance._contacts.pixels import Triplets
from hicbalance._errors import InputError
from hicbalance._hic.genome import Genome
from hicbalance._version import __version__

_LARGEST = np.iinfo(np.int32).max
_ENUM_BYTES = 60_000  # HDF5 keeps an enum's names in a header of 64 KiB.
_CHUNK = 1 << 14
_FILTERS = {"compression": "gzip", "shuffle": True}


def require_storable(source: Path, lengths: dict[str, int]) -> None:
    """Refuse chromosomes that cooler's tables would mangle."""
    for name, length in lengths.items():
        if not (name.isascii() and name.isprintable()):
            raise InputError(f"{source}: a cooler needs plain ASCII names. Rename {name!r}.")
        if length > _LARGEST:
            raise InputError(
                f"{source}: {name!r} is longer than the {_LARGEST:,} bases that a cooler "
                "allows. Split it."
            )


def create_cooler(
    group: h5py.Group, genome: Genome, pixels: Iterable[Triplets], assembly: str | None = None
) -> None:
    """Fill an empty group from the upper triangle, given in order and without duplicates."""
    names, chrom = np.array(genome.names, "S"), genome.chromosome_ids()
    lengths = np.zeros(len(names), np.int64)
    np.maximum.at(lengths, chrom, genome.ends)
    _store(group, "chroms/name", names, names.dtype)
    _store(group, "chroms/length", lengths, np.int32)
    if names.nbytes + 12 * len(names) < _ENUM_BYTES:
        labels = {name: k for k, name in enumerate(genome.names)}
        _store(group, "bins/chrom", chrom, h5py.enum_dtype(labels, np.int32))
    else:
        _store(group, "bins/chrom", chrom, np.int32).attrs["enum_path"] = "/chroms/name"
    _store(group, "bins/start", genome.starts, np.int32)
    _store(group, "bins/end", genome.ends, np.int32)
    row_sizes, total = _write_pixels(group.create_group("pixels"), genome.bins, pixels)
    _store(group, "indexes/chrom_offset", genome.offsets, np.int64)
    _store(group, "indexes/bin1_offset", np.r_[0, np.cumsum(row_sizes)], np.int64)
    group.attrs.update(
        {
            "format": "HDF5::Cooler",
            "format-version": 3,
            "format-url": "https://github.com/open2c/cooler",
            "generated-by": f"hicbalance-{__version__}",
            "creation-date": datetime.now().isoformat(),
            "genome-assembly": assembly or "unknown",
            "metadata": "{}",
            "storage-mode": "symmetric-upper",
            "bin-type": "fixed" if genome.binsize else "variable",
            "bin-size": genome.binsize or "null",
            "nchroms": len(names),
            "nbins": genome.bins,
            "nnz": row_sizes.sum(),
            "sum": total,
        }
    )


def _write_pixels(
    table: h5py.Group, bins: int, pixels: Iterable[Triplets]
) -> tuple[Indices, int | float]:
    """Store integer counts if all are whole. Return the pixels of each row, and their total."""
    columns = [_growing(table, name, np.int64) for name in ("bin1_id", "bin2_id")]
    counts = _growing(table, "count", np.int32)
    row_sizes, total = np.zeros(bins, np.int64), 0.0
    for batch in pixels:
        fits = (batch.counts == np.rint(batch.counts)) & (np.abs(batch.counts) <= _LARGEST)
        if counts.dtype == np.int32 and not fits.all():
            del table["count"]  # It stays readable while it is open.
            whole, counts = counts, _growing(table, "count", np.float64)
            for start in range(0, len(whole), _CHUNK):
                _append(counts, whole[start : start + _CHUNK])
        for column, values in zip((*columns, counts), batch, strict=True):
            _append(column, values)
        np.add.at(row_sizes, batch.rows, 1)
        total += batch.counts.sum()
    return row_sizes, int(total) if counts.dtype == np.int32 else total


def _store(group: h5py.Group, name: str, values: NDArray[Any], dtype: Any) -> h5py.Dataset:
    return group.create_dataset(name, data=values.astype(dtype), **_FILTERS)


def _growing(group: h5py.Group, name: str, dtype: type) -> h5py.Dataset:
    return group.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(_CHUNK,), **_FILTERS)


def _append(dataset: h5py.Dataset, values: NDArray[Any]) -> None:
    start = len(dataset)
    dataset.resize((start + len(values),))
    dataset[start:] = values.astype(dataset.dtype)
