"""Writing the resolutions of a new .cool or .mcool.

Chunks are compressed on threads and handed to HDF5 as they are to be stored. Each holds a fixed
run of values, so the file does not depend on the number of threads.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from hicbalance._arrays import Bytes
from hicbalance._contacts.extent import INT64_LIMIT, Values, ValueSummary
from hicbalance._contacts.level import Level
from hicbalance._formats.cooler.packing import CHUNK_VALUES, pack
from hicbalance._formats.record import Record
from hicbalance._formats.safe import WeightColumn
from hicbalance._formats.safe.hdf5.overlay import Draft, drafting
from hicbalance._formats.safe.hdf5.weight_column import write_column
from hicbalance._formats.sources import MAX_COOLER_BASES, Copyable, MapMetadata
from hicbalance._threads import ThreadPool
from hicbalance._version import __version__

_INT32 = np.dtype(np.int32)
_INT64 = np.dtype(np.int64)
# HDF5 keeps the names of an enum in a header of 64 KiB, where each takes up to 12 bytes more.
_MAX_ENUM_BYTES = 60_000
_BYTES_PER_ENUM_NAME = 12
# Each thread compresses so many bands of pixels before they are written.
_BANDS_PER_THREAD = 4
# Chunks are copied about this many bytes at a time, counted as if they were inflated.
_COPY_BYTES = 1 << 24
_BYTES_PER_COPIED_CHUNK = 1024  # Python and HDF5 need this much for a chunk, however small it is.


class _PackedBand(NamedTuple):
    """A run of the pixel table, ready to be written. Both mappings go by the column's name."""

    chunks: dict[str, list[bytes]]
    extents: dict[str, ValueSummary]


class CoolerWriter:
    """Writes coolers into a new file. `edit` calls a function with that file, open."""

    def __init__(self, draft: Draft, threads: ThreadPool) -> None:
        self.edit = draft.edit
        self._start_sync = draft.start_sync
        self._threads = threads
        self._progress = threads.progress

    def write(
        self, group: str, heading: MapMetadata, level: Level, copies: Mapping[str, Copyable]
    ) -> dict[str, ValueSummary]:
        """Write one resolution, and return the extent of each field as it was stored.

        `copies` are columns of an input that have the same values, in chunks that can be copied.
        """
        root = group.rstrip("/")
        self._progress.stage("writing", level.size)
        self._write_tables(root, heading, level)
        types = {"bin1_id": _INT64, "bin2_id": _INT64, **level.types}
        for name, column in copies.items():
            self._copy(f"{root}/pixels/{name}", column, share=1 / len(types))
        uncopied = {name: dtype for name, dtype in types.items() if name not in copies}
        written = self._write_pixels(root, level, uncopied, share=len(uncopied) / len(types))
        self.edit(_describe, group, heading, level)
        self._start_sync()
        return level.extents | written

    def store(self, group: str, record: Record) -> None:
        column = WeightColumn(group, record.name, record.weights, record.attributes, record.extras)
        self.edit(lambda file: write_column(file[group], column))

    def _write_tables(self, root: str, heading: MapMetadata, level: Level) -> None:
        """Write the tables of chromosomes and of bins, and the indexes."""
        genome = heading.genome
        lengths = heading.chromosome_lengths
        names = np.array([name.encode() for name in genome.names])
        labels = {name: k for k, name in enumerate(genome.names) if name}
        enum_bytes = names.nbytes + _BYTES_PER_ENUM_NAME * len(names)
        has_enum = len(labels) == len(names) and enum_bytes < _MAX_ENUM_BYTES
        chrom_type = h5py.enum_dtype(labels, _INT32) if has_enum else _INT32
        position_type = _INT32 if lengths.max() <= MAX_COOLER_BASES else _INT64
        columns = {
            "chroms/length": (lengths, position_type),
            "bins/chrom": (genome.chromosome_ids(), chrom_type),
            "bins/start": (genome.starts, position_type),
            "bins/end": (genome.ends, position_type),
            "indexes/chrom_offset": (genome.offsets, _INT64),
            "indexes/bin1_offset": (level.offsets, _INT64),
        }
        packed = self._threads.map(lambda column: pack(*column), list(columns.values()))

        def write(file: h5py.File) -> None:
            file.create_dataset(f"{root}/chroms/name", data=names, compression="gzip", shuffle=True)
            for name, chunks in zip(columns, packed, strict=True):
                values, dtype = columns[name]
                _create(file, f"{root}/{name}", len(values), dtype)
                _put(file, f"{root}/{name}", 0, chunks)
            if not has_enum:
                file[f"{root}/bins/chrom"].attrs["enum_path"] = "/chroms/name"

        self.edit(write)

    def _write_pixels(
        self, root: str, level: Level, types: Mapping[str, np.dtype[Any]], share: float
    ) -> dict[str, ValueSummary]:
        """Compress and write some columns, which are this `share` of the stage's progress."""
        extents = {name: ValueSummary() for name in types if name in level.types}
        if not types:
            return extents
        band = max(1, level.room.band // CHUNK_VALUES) * CHUNK_VALUES
        round_size = band * _BANDS_PER_THREAD * level.room.nproc

        def compress(lo: int) -> _PackedBand:
            hi = min(lo + band, level.size)
            self._progress.advance(int(share * (hi - lo)))
            return _pack_band(level, types, lo, hi)

        def write(file: h5py.File, lo: int, bands: Sequence[_PackedBand]) -> None:
            for name in types:
                chunks = [chunk for packed in bands for chunk in packed.chunks[name]]
                _put(file, f"{root}/pixels/{name}", lo, chunks)

        for name, dtype in types.items():
            self.edit(_create, f"{root}/pixels/{name}", level.size, dtype)
        # One thread writes the chunks of the last round while the others begin on the next.
        writing: list[Callable[[], Any]] = []
        for lo in range(0, level.size, round_size):
            starts = range(lo, min(lo + round_size, level.size), band)
            compressing = [partial(compress, start) for start in starts]
            done = self._threads.map(operator.call, writing + compressing, level.room.nproc)
            bands = done[len(writing) :]
            for packed in bands:
                for name, extent in packed.extents.items():
                    extents[name] = extents[name].joined(extent)
            writing = [partial(self.edit, write, lo, bands)]
        for job in writing:
            job()
        return extents

    def _copy(self, path: str, column: Copyable, share: float) -> None:
        """Copy a column's chunks without inflating them."""
        dataset = column.dataset
        (grain,) = dataset.chunks
        size = len(dataset)
        self.edit(_create, path, size, dataset.dtype, grain, dataset.shuffle)
        chunk_bytes = grain * dataset.dtype.itemsize + _BYTES_PER_COPIED_CHUNK
        stride = grain * max(1, _COPY_BYTES // chunk_bytes)
        for lo in range(0, size, stride):
            hi = min(lo + stride, size)
            self.edit(_put, path, lo, column.raw_chunks(lo, hi))
            self._progress.advance(int(share * (hi - lo)))


def _pack_band(level: Level, types: Mapping[str, np.dtype[Any]], lo: int, hi: int) -> _PackedBand:
    packed = _PackedBand({}, {})
    for name, dtype in types.items():
        values: Values
        if name == "bin1_id":
            values = level.rows(lo, hi)
        elif name == "bin2_id":
            values = level.columns(lo, hi)
        else:
            # `pack` is fastest with 32-bit integers, whatever type they are stored as.
            fits_int32 = dtype.kind in "iu" and level.extents[name].fits(_INT32)
            values = level.values(name, lo, hi, _INT32 if fits_int32 else dtype)
            packed.extents[name] = ValueSummary.of(values)
        packed.chunks[name] = pack(values, dtype)
    return packed


@contextmanager
def creating(path: Path, threads: ThreadPool, *, nested: bool) -> Iterator[CoolerWriter]:
    """Create a file, as an .mcool if `nested`."""
    with drafting(path) as draft:
        if nested:
            attributes = {"format": "HDF5::MCOOL", "format-version": 2}
            draft.edit(lambda file: file.attrs.update(attributes))
        yield CoolerWriter(draft, threads)


def _create(
    file: h5py.File,
    path: str,
    size: int,
    dtype: Any,
    grain: int = CHUNK_VALUES,
    shuffle: bool = True,
) -> None:
    file.create_dataset(
        path, (size,), dtype, maxshape=(None,), chunks=(grain,), compression="gzip", shuffle=shuffle
    )


def _put(file: h5py.File, path: str, lo: int, chunks: Sequence[bytes | Bytes]) -> None:
    dataset = file[path]
    (grain,) = dataset.chunks
    for k, chunk in enumerate(chunks):
        dataset.id.write_direct_chunk((lo + k * grain,), chunk)


def _describe(file: h5py.File, group: str, heading: MapMetadata, level: Level) -> None:
    # Where the cooler is the root, its own attributes win over those of the file that it was in.
    file.attrs.update({key: value for key, value in heading.root.items() if key not in file.attrs})
    file[group].attrs.update(attributes_of(heading, level, is_root=group == "/"))


def attributes_of(heading: MapMetadata, level: Level, *, is_root: bool = False) -> dict[str, Any]:
    """Return a cooler's attributes. An input's own replace our provenance, but not the facts."""
    genome = heading.genome
    total = level.extents.get("count", ValueSummary()).total
    has_integers = level.types.get("count", _INT64).kind != "f"
    whole = has_integers and abs(total) < INT64_LIMIT
    provenance = {
        "format-version": 3,
        "format-url": "https://github.com/open2c/cooler",
        "generated-by": f"hicbalance-{__version__}",
        "creation-date": datetime.now().isoformat(),
        "genome-assembly": "unknown",
        "metadata": "{}",
    }
    facts = {
        "format": "HDF5::Cooler",
        "storage-mode": "square" if level.square else "symmetric-upper",
        "bin-type": "fixed" if genome.binsize else "variable",
        "bin-size": genome.binsize or "null",
        "nchroms": len(genome.names),
        "nbins": genome.bins,
        "nnz": level.size,
        "sum": int(total) if whole else float(total),
    }
    outer = heading.root if is_root else {}
    return {**provenance, **outer, **heading.attributes, **facts}
