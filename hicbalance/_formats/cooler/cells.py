"""Write the cells of a new .scool. As in cooler's, each has links to one bin table at the root."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5g
from isal import isal_zlib

from hicbalance._contacts.extent import Values
from hicbalance._contacts.level import Level
from hicbalance._formats.cooler.create import CoolerWriter, attributes_of
from hicbalance._formats.cooler.packing import CHUNK
from hicbalance._formats.record import COORDINATES
from hicbalance._formats.safe.hdf5.direct import (
    add_attributes,
    add_dataset,
    dataset_properties,
    limit_cache,
)
from hicbalance._formats.safe.hdf5.overlay import drafting
from hicbalance._formats.sources import ASSEMBLY, Heading
from hicbalance._threads import ThreadPool

_IDS = np.dtype(np.int64)
_GZIP_LEVEL = 4  # h5py's default. It only counts for a program that rewrites a chunk.
# No link then lies across two sectors, which would make a store go through a copy of the file.
_ADDRESS_BYTES = 8
# These attributes of a cell are also true of the file.
_SHARED = (
    "format-url", "generated-by", "creation-date", ASSEMBLY,
    "bin-type", "bin-size", "nchroms", "nbins",
)  # fmt: skip


class ScoolWriter(CoolerWriter):
    """All the cells must have the bins of the first."""

    cells = 0

    def write_cell(self, name: str, heading: Heading, level: Level) -> None:
        if not self.cells:
            self._write_tables("", heading, level)
            self.edit(_begin, heading, level)
        self.edit(_add_cell, name, heading, level)
        if level.size > CHUNK:
            types = {"bin1_id": _IDS, "bin2_id": _IDS, **level.types}
            self._write_pixels(f"/cells/{name}", level, types, 1)
        self.cells += 1

    def finish(self) -> None:
        self.edit(_finish, self.cells)


@contextmanager
def creating_cells(path: Path, names: Sequence[str], threads: ThreadPool) -> Iterator[ScoolWriter]:
    with drafting(path, alignment_threshold=1, alignment_interval=_ADDRESS_BYTES) as draft:
        draft.edit(limit_cache, sum(len(name.encode()) + _ADDRESS_BYTES for name in names))
        yield ScoolWriter(draft, threads)


def _begin(file: h5py.File, heading: Heading, level: Level) -> None:
    own = attributes_of(heading, level)
    file.attrs.update({"metadata": "{}", **heading.root})
    file.attrs.update({key: own[key] for key in _SHARED})
    file.attrs.update({"format": "HDF5::SCOOL", "format-version": 1})
    file.create_group("cells")


def _finish(file: h5py.File, cells: int) -> None:
    del file["indexes"]  # The cells keep their links to the chromosomes' offsets.
    file.attrs["ncells"] = cells


def _add_cell(file: h5py.File, name: str, heading: Heading, level: Level) -> None:
    """Write all of a cell, but for pixels that fill more than a chunk."""
    root = file.id
    cell = file.create_group(f"cells/{name}").id
    add_attributes(cell, attributes_of(heading, level))
    cell.links.create_hard(b"chroms", root, b"chroms")
    # The group is the cell's own, so that it can take the cell's weights.
    bins = h5g.create(cell, b"bins")
    for column in COORDINATES:
        bins.links.create_hard(column.encode(), root, f"bins/{column}".encode())
    indexes = h5g.create(cell, b"indexes")
    indexes.links.create_hard(b"chrom_offset", root, b"indexes/chrom_offset")
    _add_column(indexes, "bin1_offset", level.offsets)
    pixels = h5g.create(cell, b"pixels")
    if level.size <= CHUNK:
        _add_column(pixels, "bin1_id", level.rows(0, level.size).astype(_IDS))
        _add_column(pixels, "bin2_id", level.columns(0, level.size).astype(_IDS))
        _add_column(pixels, "count", level.values("count", 0, level.size, level.types["count"]))


def _add_column(group: Any, name: str, values: Values) -> None:
    """Cut the chunks to fit, since a reader inflates a whole chunk however few values it holds."""
    grain = min(max(1, len(values)), CHUNK)
    properties = dataset_properties()
    properties.set_chunk((grain,))
    properties.set_shuffle()
    properties.set_deflate(_GZIP_LEVEL)
    dataset = add_dataset(group, name, len(values), values.dtype, properties)
    for lo in range(0, len(values), grain):
        part = values[lo : lo + grain]
        planes = np.zeros((values.itemsize, grain), np.uint8)
        planes[:, : len(part)] = part.view(np.uint8).reshape(len(part), -1).T
        dataset.write_direct_chunk((lo,), isal_zlib.compress(planes.data, 2))
