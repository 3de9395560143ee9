"""Write a whole file: the header, blocks and vectors as they come, and the lists last."""

import io
import shutil
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, BinaryIO

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._contacts.coarsen import coarsen
from hicbalance._contacts.level import Level
from hicbalance._errors import InputError
from hicbalance._formats.juicer.blocks import BlockIndex
from hicbalance._formats.juicer.catalogue import ENTRY, LARGEST_COUNT, Catalogue, Records
from hicbalance._formats.juicer.encode import FIRST, NUMBER, SECOND, encode
from hicbalance._formats.juicer.expected import Expected
from hicbalance._formats.juicer.footer import Norm, Span
from hicbalance._formats.juicer.grid import Grid, make_grid
from hicbalance._formats.juicer.header import MAGIC, Header
from hicbalance._formats.juicer.update import (
    POINTERS,
    pack_array,
    pack_expected,
    pack_index_entry,
    pack_pointers,
    padding,
)
from hicbalance._formats.sources import LONGEST, Heading
from hicbalance._threads import ThreadPool
from hicbalance._version import __version__

DEFAULT_VERSION = 9
OVERVIEW_BINS = 500  # juicebox.js takes this for granted.
HELD_BYTES = 1 << 21  # Of each list that waits for the end of the file. More go to a file.
# On the longest chromosome, at all resolutions together. Version 8 gives the size of their expected
# values and of the master index in 31 bits, and this leaves half of that for each.
MOST_BINS_IN_VERSION_8 = 1 << 27


def make_header(heading: Heading, base: int, sizes: Collection[int], version: int) -> Header:
    """Refuse what the format or its readers cannot hold. The heading has bins of `base`."""
    genome, assembly = heading.genome, _text(heading, "genome-assembly", "unknown")[:200]
    lengths = dict(zip(genome.names, heading.chromosome_lengths.tolist(), strict=True))
    places = np.arange(genome.bins) - genome.offsets[genome.chromosome_ids()]
    instead = "or write an .mcool"
    # A chromosome's last bin may be too long, if it fits into the last of each level.
    long = np.flatnonzero(genome.ends - genome.starts > base)
    fits = np.isin(long + 1, genome.offsets).all() and all(
        np.array_equal(genome.starts[long] // size, (genome.ends[long] - 1) // size)
        for size in sizes
    )
    if not (fits and np.array_equal(genome.starts, places * base)):
        raise InputError(f"a .hic file needs bins of one size. Bin the contacts again, {instead}.")
    if max(sizes) > LONGEST:
        raise InputError(f"a .hic file has bins of at most {LONGEST:,} bp. Choose finer ones.")
    longest_bins = sum(max(lengths.values()) // size + 1 for size in sizes)
    if version == 8 and longest_bins > MOST_BINS_IN_VERSION_8:
        raise InputError(
            f"version 8 cannot hold the vectors of bins of {min(sizes):,} bp. Choose coarser ones, "
            "or version 9."
        )
    seen: dict[str, str] = {}
    for name, length in lengths.items():
        if length > LONGEST:
            raise InputError(
                f"{name!r} has over {LONGEST:,} bases, too many for Juicer. Split it, {instead}."
            )
        if not name:
            raise InputError(f"a .hic file needs a name for each chromosome. Give one, {instead}.")
        if "all" in name.lower():
            raise InputError(
                f"Juicer would take {name!r} for the whole genome. Rename it, {instead}."
            )
        java = name.strip().upper().replace("CHR", "") if assembly.lower() == b"hg19" else name
        java = "M" if java.upper() == "MT" else java
        if seen.setdefault(java, name) != name:
            raise InputError(
                f"Juicer would confuse {seen[java]!r} and {name!r}. Rename one, {instead}."
            )
    return Header(version, 0, assembly, 0, 1, lengths, sorted(sizes))


class _List:
    """One of the footer's lists, which grow with the contigs and are written last."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._count = spool, 0
        self.size = 4  # In bytes, with the count that leads it.

    def extend(self, items: Iterable[bytes]) -> None:
        for item in items:
            self._count += 1
            self.size += self._spool.write(item)

    def copy_to(self, file: BinaryIO) -> None:
        file.write(struct.pack("<i", self._count))
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file)


class HicWriter(ExitStack):
    """Takes the levels in order, finest first. Use it as a context manager."""

    def __init__(self, file: BinaryIO, header: Header, threads: ThreadPool, tmpdir: Path) -> None:
        super().__init__()
        self._file = file
        self.header = header
        self._threads = threads
        self._tmpdir = tmpdir
        self._lengths = np.fromiter(header.lengths.values(), np.int64)
        self._catalogue = Catalogue(self._spool(), header.first)
        self._master = _List(self._spool())
        self._raw_expected = _List(self._spool())
        self._expected = _List(self._spool())
        self._index = _List(self._spool())

    def write(self, size: int, heading: Heading, level: Level) -> None:
        most = level.extents["count"].most
        if most > LARGEST_COUNT or 0 < most < 1 / LARGEST_COUNT:
            raise InputError(f"a .hic file cannot hold counts such as {most:g}. Write an .mcool.")
        if size == self.header.resolutions[0]:
            self._write_header(heading)
            # juicebox.js fetches all that lies before the first matrix, so this one comes early.
            self._write_overview(heading, level)
        self._threads.progress.stage("writing", level.size)
        spans = self._lengths // size + 1
        grid = make_grid(level, heading.genome.offsets, spans, self.header.version)
        self._catalogue.add(size, grid, self._write_blocks(level, grid))

    def store_raw(self, size: int, expected: Expected) -> None:
        """Add the expected values of the raw counts, whose entry has no name."""
        entry = pack_expected(self.header, Norm("", size), expected)
        self._raw_expected.extend([entry.removeprefix(b"\0")])

    def store(
        self, names: Sequence[str], size: int, vectors: Mapping[int, Vector], expected: Expected
    ) -> None:
        """Add a normalisation. Its vectors are written once, however many names lead to them."""
        header = self.header
        spans = {}
        for k, vector in vectors.items():
            spans[k + header.first] = self._append(pack_array(header, vector))
        for name in names:
            norm = Norm(name, size)
            self._expected.extend([pack_expected(header, norm, expected)])
            self._index.extend(pack_index_entry(header, norm, *item) for item in spans.items())

    def finish(self) -> None:
        file, header = self._file, self.header
        for records in self._catalogue.records():
            self._write_records(records)
        raw_size = self._master.size + self._raw_expected.size
        if header.version == 8 and raw_size > LONGEST:
            raise InputError("version 8 cannot list so many pairs of contigs. Choose version 9.")
        footer = self._append(struct.pack(f"<{header.long}", raw_size))
        for part in (self._master, self._raw_expected, self._expected):
            part.copy_to(file)
        index = Span(file.tell(), self._index.size)
        self._index.copy_to(file)
        self._append(padding(header))
        file.seek(POINTERS)
        file.write(pack_pointers(header, footer.position, index))

    def _write_header(self, heading: Heading) -> None:
        header = self.header
        self._append(MAGIC + struct.pack("<iq", header.version, 0) + header.assembly + b"\0")
        if header.version > 8:
            self._append(struct.pack("<qq", 0, 0))  # The position and size of the index.
        software = f"software\0hicbalance-{__version__}\0".encode()
        metadata = b"metadata\0%b\0" % _text(heading, "metadata", "{}")
        self._append(_listed([software, metadata]))
        lengths = {"All": max(1, int(self._lengths.sum()) // 1000), **header.lengths}
        layout = struct.Struct(f"<x{header.long}")
        self._append(_listed([name.encode() + layout.pack(n) for name, n in lengths.items()]))
        self._append(_listed([struct.pack("<i", size) for size in header.resolutions[::-1]]))
        self._append(_listed([]))  # The resolutions in fragments.

    def _write_overview(self, heading: Heading, level: Level) -> None:
        """Write the whole genome in kilobases, which Juicebox opens with."""
        genome = heading.genome
        kilobases = int(self._lengths.sum()) // 1000
        size = max(1, kilobases // OVERVIEW_BINS)
        bins = kilobases // size + 1
        origins = self._lengths.cumsum() - self._lengths
        midpoints = (genome.starts.astype(np.int64) + genome.ends) // 2
        places = origins[genome.chromosome_ids()] + midpoints
        parents = (places // 1000 // size).astype(np.int32)
        catalogue = Catalogue(io.BytesIO(), 0)
        types = {"count": level.types["count"]}
        with closing(Level(bins, False, types, level.room, level.size)) as whole:
            coarsen(level, parents, whole, self._threads)
            grid = make_grid(whole, np.array([0, bins]), np.array([bins]), self.header.version)
            catalogue.add(size, grid, self._write_blocks(whole, grid))
        self._write_records(next(catalogue.records(), catalogue.empty_record()))

    def _write_blocks(self, level: Level, grid: Grid) -> Iterator[BlockIndex]:
        """Append a level's blocks, and yield their entries."""
        for table, totals, blocks in encode(level, grid, self._threads):
            sizes = np.array([len(block) for block in blocks], np.int64)
            entries = np.empty(len(blocks), ENTRY)
            entries["first"] = table[:, FIRST]
            entries["second"] = table[:, SECOND]
            entries["total"] = totals
            listed = entries["listed"]
            listed["number"] = table[:, NUMBER]
            listed["size"] = sizes
            listed["position"] = self._append(b"".join(blocks)).position + sizes.cumsum() - sizes
            yield entries

    def _write_records(self, records: Records) -> None:
        sizes = records.sizes
        positions = self._append(records.data).position + sizes.cumsum() - sizes
        rows = np.column_stack([records.pairs, positions, sizes]).tolist()
        self._master.extend(
            b"%d_%d\0" % (first, second) + struct.pack("<qi", position, size)
            for first, second, position, size in rows
        )

    def _append(self, data: bytes) -> Span:
        return Span(self._file.tell(), self._file.write(data))

    def _spool(self) -> IO[bytes]:
        return self.enter_context(SpooledTemporaryFile(HELD_BYTES, dir=str(self._tmpdir)))


def _text(heading: Heading, key: str, default: str) -> bytes:
    """Return an attribute, which is bytes already if HDF5 had it as text of a fixed length."""
    value = heading.attributes.get(key, default)
    text = value if isinstance(value, bytes) else str(value).encode(errors="replace")
    return text.replace(b"\0", b"")


def _listed(items: Collection[bytes]) -> bytes:
    return struct.pack("<i", len(items)) + b"".join(items)
