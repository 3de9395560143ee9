"""Write a new, unbalanced cooler from a stream of sorted pixels."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Indices, Vector
from hicbalance._errors import InputError
from hicbalance._hic.genome import Genome

_LARGEST = np.iinfo(np.int32).max


class Triplets(NamedTuple):
    """A batch of pixels."""

    rows: Indices
    columns: Indices
    counts: Vector


class _NotIntegers(Exception):
    """A count turned up that a 32-bit integer cannot hold."""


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
    path: Path,
    group: str,
    genome: Genome,
    pixels: Callable[[], Iterable[Triplets]],
    assembly: str | None = None,
) -> None:
    """Add a matrix to an HDF5 file, with integer counts if they are all whole.

    `pixels()` gives the upper triangle in order, without duplicates. It may be called twice.
    """
    import cooler
    import pandas as pd

    chrom = pd.Categorical.from_codes(genome.chromosome_ids(), genome.names)
    bins = pd.DataFrame({"chrom": chrom, "start": genome.starts, "end": genome.ends})

    def write(dtype: type) -> None:
        cooler.create.create(
            f"{path}::{group}",
            bins,
            _columns(pixels(), dtype),
            dtypes={"count": dtype},
            assembly=assembly,
            mode="a",
            boundscheck=False,
            triucheck=False,
            dupcheck=False,
        )

    # Fractions show early if at all, so starting again is cheaper than a pass to look for them.
    try:
        write(np.int32)
    except _NotIntegers:
        write(np.float64)
    # cooler infers the bin size, and cannot where no chromosome has a second bin.
    with h5py.File(path, "r+") as file:
        file[group].attrs["bin-type"] = "fixed" if genome.binsize else "variable"
        file[group].attrs["bin-size"] = genome.binsize or "null"


def _columns(batches: Iterable[Triplets], dtype: type) -> Iterator[dict[str, NDArray[Any]]]:
    # Without a batch, cooler would leave its preallocated zeros in the table.
    yield dict.fromkeys(("bin1_id", "bin2_id", "count"), np.empty(0, dtype))
    for rows, columns, counts in batches:
        if dtype is np.int32 and not np.all((counts == np.rint(counts)) & (counts <= _LARGEST)):
            raise _NotIntegers
        yield {"bin1_id": rows, "bin2_id": columns, "count": counts.astype(dtype)}
