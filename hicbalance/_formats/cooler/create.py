"""Write the levels of a new .cool or .mcool.

Chunks are compressed on threads and handed to HDF5 as they are to be stored. Each holds a fixed
run of values, so the file does not depend on the number of threads.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hicbalance._contacts.extent import Extent, Values
from hicbalance._contacts.level import Level
from hicbalance._formats.cooler.packing import CHUNK, pack
from hicbalance._formats.record import Record
from hicbalance._formats.safe import WeightColumn
from hicbalance._formats.safe.hdf5.overlay import Draft, drafting
from hicbalance._formats.safe.hdf5.weight_column import write_column
from hicbalance._formats.sources import LONGEST, Heading
from hicbalance._threads import ThreadPool
from hicbalance._version import __version__

_ENUM_BYTES = 60_000  # HDF5 keeps an enum's names in a header of 64 KiB.
_IDS, _SHORT = np.dtype(np.int64), np.dtype(np.int32)
_BANDS_A_THREAD = 4  # That are compressed before they are written.
_COPY_BYTES = 1 << 24  # To copy at a time, counted as if inflated.


class CoolerWriter:
    def __init__(self, draft: Draft, threads: ThreadPool) -> None:
        self.edit, self._threads, self._progress = draft.edit, threads, threads.progress
        self._start_sync = draft.start_sync

    def write(
        self, group: str, heading: Heading, level: Level, copies: Mapping[str, h5py.Dataset]
    ) -> dict[str, Extent]:
        """Write a level, and return what each column of values comes to as it is stored.

        The pixel columns in `copies` have the level's values, in chunks that can stay as they are.
        """
        root = group.rstrip("/")
        self._progress.stage("writing", level.size)
        self._write_tables(root, heading, level)
        types = {"bin1_id": _IDS, "bin2_id": _IDS, **level.types}
        for name, dataset in copies.items():
            self._copy(f"{root}/pixels/{name}", dataset, 1 / len(types))
        stored = {name: level.extents[name] if name in copies else Extent() for name in level.types}
        fresh = {name: dtype for name, dtype in types.items() if name not in copies}
        for name, extent in self._write_pixels(root, level, fresh, len(fresh) / len(types)):
            stored[name] = stored[name].joined(extent)
        self.edit(_describe, group, heading, level)
        self._start_sync()
        return stored

    def store(self, group: str, record: Record) -> None:
        column = WeightColumn(group, record.name, record.weights, record.attributes, record.extras)
        self.edit(lambda file: write_column(file[group], column))

    def _write_tables(self, root: str, heading: Heading, level: Level) -> None:
        genome, lengths = heading.genome, heading.chromosome_lengths
        names = np.array([name.encode() for name in genome.names])
        labels = {name: k for k, name in enumerate(genome.names) if name}
        listed = len(labels) == len(names) and names.nbytes + 12 * len(names) < _ENUM_BYTES
        place = _SHORT if lengths.max() <= LONGEST else _IDS
        columns = {
            "chroms/length": (lengths, place),
            "bins/chrom": (
                genome.chromosome_ids(),
                h5py.enum_dtype(labels, _SHORT) if listed else _SHORT,
            ),
            "bins/start": (genome.starts, place),
            "bins/end": (genome.ends, place),
            "indexes/chrom_offset": (genome.offsets, _IDS),
            "indexes/bin1_offset": (level.offsets, _IDS),
        }
        packed = self._threads.map(lambda column: pack(*column), list(columns.values()))

        def write(file: h5py.File) -> None:
            file.create_dataset(f"{root}/chroms/name", data=names, compression="gzip", shuffle=True)
            for (name, (values, dtype)), chunks in zip(columns.items(), packed, strict=True):
                _create(file, f"{root}/{name}", len(values), dtype)
                _put(file, f"{root}/{name}", 0, chunks)
            if not listed:
                file[f"{root}/bins/chrom"].attrs["enum_path"] = "/chroms/name"

        self.edit(write)

    def _write_pixels(
        self, root: str, level: Level, types: Mapping[str, np.dtype[Any]], share: float
    ) -> Iterator[tuple[str, Extent]]:
        band, extents = max(1, level.room.band // CHUNK) * CHUNK, list[tuple[str, Extent]]()

        def values_of(name: str, lo: int, hi: int) -> Values:
            if name not in level.types:
                return (level.rows if name == "bin1_id" else level.columns)(lo, hi)
            short = types[name].kind in "iu" and level.extents[name].fits(_SHORT)
            values = level.values(name, lo, hi, _SHORT if short else types[name])
            extents.append((name, Extent.of(values)))
            return values

        def compress(lo: int) -> list[list[bytes]]:
            hi = min(lo + band, level.size)
            self._progress.advance(int(share * (hi - lo)))
            return [pack(values_of(name, lo, hi), dtype) for name, dtype in types.items()]

        def write(file: h5py.File, lo: int, bands: Sequence[list[list[bytes]]]) -> None:
            for name, parts in zip(types, zip(*bands, strict=True), strict=False):
                _put(file, f"{root}/pixels/{name}", lo, [chunk for part in parts for chunk in part])

        for name, dtype in types.items():
            self.edit(_create, f"{root}/pixels/{name}", level.size, dtype)
        stride = band * _BANDS_A_THREAD * level.room.nproc
        waiting: list[Callable[[], Any]] = []
        for lo in range(0, level.size if types else 0, stride):
            starts = range(lo, min(lo + stride, level.size), band)
            # One thread writes the last round's chunks while the others begin on these.
            jobs = waiting + [partial(compress, start) for start in starts]
            done = self._threads.map(lambda job: job(), jobs, level.room.nproc)
            waiting = [partial(self.edit, write, lo, done[len(waiting) :])]
        for job in waiting:
            job()
        return iter(extents)

    def _copy(self, path: str, dataset: h5py.Dataset, share: float) -> None:
        (grain,), size = dataset.chunks, len(dataset)
        self.edit(_create, path, size, dataset.dtype, grain, dataset.shuffle)
        stride = grain * max(1, _COPY_BYTES // (grain * dataset.dtype.itemsize + 1024))
        for lo in range(0, size, stride):
            hi, read = min(lo + stride, size), dataset.id.read_direct_chunk
            self.edit(_put, path, lo, [read((at,))[1] for at in range(lo, hi, grain)])
            self._progress.advance(int(share * (hi - lo)))


@contextmanager
def creating(path: Path, threads: ThreadPool, *, nested: bool) -> Iterator[CoolerWriter]:
    """Create a file, as an .mcool if `nested`."""
    with drafting(path) as draft:
        if nested:
            draft.edit(
                lambda file: file.attrs.update({"format": "HDF5::MCOOL", "format-version": 2})
            )
        yield CoolerWriter(draft, threads)


def _create(
    file: h5py.File, path: str, size: int, dtype: Any, grain: int = CHUNK, shuffle: bool = True
) -> None:
    file.create_dataset(
        path, (size,), dtype, maxshape=(None,), chunks=(grain,), compression="gzip", shuffle=shuffle
    )


def _put(file: h5py.File, path: str, lo: int, chunks: Sequence[bytes]) -> None:
    dataset = file[path]
    write, (grain,) = dataset.id.write_direct_chunk, dataset.chunks
    for k, chunk in enumerate(chunks):
        write((lo + k * grain,), chunk)


def _describe(file: h5py.File, group: str, heading: Heading, level: Level) -> None:
    # Where the level is the root, its own attributes win over those of the file that it was in.
    file.attrs.update({key: value for key, value in heading.root.items() if key not in file.attrs})
    file[group].attrs.update(attributes_of(heading, level, is_root=group == "/"))


def attributes_of(heading: Heading, level: Level, *, is_root: bool = False) -> dict[str, Any]:
    genome, total = heading.genome, level.extents.get("count", Extent()).total
    whole = level.types.get("count", _IDS).kind != "f" and abs(total) < 2**63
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
