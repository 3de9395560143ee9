"""Write the cells of a new .scool file. As with cooler, each links to one bin table at the root."""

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
from hicbalance._formats.cooler.packing import CHUNK_VALUES
from hicbalance._formats.record import COORDINATES
from hicbalance._formats.safe.hdf5.direct import (
    add_attributes,
    add_dataset,
    dataset_properties,
    limit_cache,
)
from hicbalance._formats.safe.hdf5.overlay import drafting
from hicbalance._formats.sources import ASSEMBLY, MapMetadata
from hicbalance._threads import ThreadPool

_BIN_ID_TYPE = np.dtype(np.int64)
# A dataset declares h5py's default level, which only a program that rewrites a chunk would use.
# We compress the chunks ourselves, with ISA-L.
_DECLARED_GZIP_LEVEL = 4
_ISAL_LEVEL = 2
# Objects are aligned to the size of an address, so that no link lies across two disk sectors.
# Otherwise, storing weights later could need a copy of the whole file.
_ALIGNMENT_BYTES = 8
# HDF5 ends each name in a group with a zero and pads it, which adds up to so many bytes.
_NAME_PADDING_BYTES = 8
# These attributes of a cell are also true of the file.
_FILE_ATTRIBUTES = (
    "format-url",
    "generated-by",
    "creation-date",
    ASSEMBLY,
    "bin-type",
    "bin-size",
    "nchroms",
    "nbins",
)


class ScoolWriter(CoolerWriter):
    """Writes cells one after another. They must all have the bins of the first."""

    cells = 0

    def write_cell(self, name: str, heading: MapMetadata, level: Level) -> None:
        if not self.cells:
            self._write_tables("", heading, level)
            self.edit(_describe_file, heading, level)
        self.edit(_add_cell, name, heading, level)
        if level.size > CHUNK_VALUES:
            types = {"bin1_id": _BIN_ID_TYPE, "bin2_id": _BIN_ID_TYPE, **level.types}
            self._write_pixels(f"/cells/{name}", level, types, 1)
        self.cells += 1

    def finish(self) -> None:
        self.edit(_finish_file, self.cells)


@contextmanager
def creating_cells(path: Path, names: Sequence[str], threads: ThreadPool) -> Iterator[ScoolWriter]:
    """Create an .scool file for the cells with these names, and yield its writer."""
    name_bytes = sum(len(name.encode()) + _NAME_PADDING_BYTES for name in names)
    with drafting(path, alignment_threshold=1, alignment_interval=_ALIGNMENT_BYTES) as draft:
        draft.edit(limit_cache, name_bytes)
        yield ScoolWriter(draft, threads)


def _describe_file(file: h5py.File, heading: MapMetadata, level: Level) -> None:
    cell_attributes = attributes_of(heading, level)
    file.attrs.update({"metadata": "{}", **heading.root})
    file.attrs.update({key: cell_attributes[key] for key in _FILE_ATTRIBUTES})
    file.attrs.update({"format": "HDF5::SCOOL", "format-version": 1})
    file.create_group("cells")


def _finish_file(file: h5py.File, cells: int) -> None:
    # The root of an .scool file has no indexes. The cells keep their own links to `chrom_offset`.
    del file["indexes"]
    file.attrs["ncells"] = cells


def _add_cell(file: h5py.File, name: str, heading: MapMetadata, level: Level) -> None:
    """Write a cell. Its pixels are left to the caller if they fill more than one chunk."""
    root = file.id
    cell = file.create_group(f"cells/{name}").id
    add_attributes(cell, attributes_of(heading, level))
    cell.links.create_hard(b"chroms", root, b"chroms")
    # Only the columns of the bin table are shared, so that its group can take the cell's weights.
    bins = h5g.create(cell, b"bins")
    for column in COORDINATES:
        bins.links.create_hard(column.encode(), root, f"bins/{column}".encode())
    indexes = h5g.create(cell, b"indexes")
    indexes.links.create_hard(b"chrom_offset", root, b"indexes/chrom_offset")
    _add_column(indexes, "bin1_offset", level.offsets)
    pixels = h5g.create(cell, b"pixels")
    if level.size <= CHUNK_VALUES:
        _add_column(pixels, "bin1_id", level.rows(0, level.size).astype(_BIN_ID_TYPE))
        _add_column(pixels, "bin2_id", level.columns(0, level.size).astype(_BIN_ID_TYPE))
        _add_column(pixels, "count", level.values("count", 0, level.size, level.types["count"]))


def _add_column(group: Any, name: str, values: Values) -> None:
    """Write a compressed column into `group`, which is the id of a group."""
    # A short column gets a short chunk, because a reader inflates a whole chunk however few values
    # it holds.
    chunk_values = min(max(1, len(values)), CHUNK_VALUES)
    properties = dataset_properties()
    properties.set_chunk((chunk_values,))
    properties.set_shuffle()
    properties.set_deflate(_DECLARED_GZIP_LEVEL)
    dataset = add_dataset(group, name, len(values), values.dtype, properties)
    for lo in range(0, len(values), chunk_values):
        part = values[lo : lo + chunk_values]
        # A shuffled chunk has the first byte of every value, then every second byte, and so on.
        value_bytes = part.view(np.uint8).reshape(len(part), values.itemsize)
        shuffled = np.zeros((values.itemsize, chunk_values), np.uint8)
        shuffled[:, : len(part)] = value_bytes.T
        dataset.write_direct_chunk((lo,), isal_zlib.compress(shuffled.data, _ISAL_LEVEL))
