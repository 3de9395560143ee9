"""Write a new .hic file: the header, then blocks and vectors as they come, and the lists last."""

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
from hicbalance._balance.genome import Genome
from hicbalance._contacts.coarsen import coarsen
from hicbalance._contacts.level import Level
from hicbalance._errors import InputError
from hicbalance._formats.juicer.block_grid import BlockGrid, make_grid
from hicbalance._formats.juicer.block_lists import StructuredArray
from hicbalance._formats.juicer.cursor import LIST_COUNT_BYTES
from hicbalance._formats.juicer.encode import encode
from hicbalance._formats.juicer.expected import Expected
from hicbalance._formats.juicer.footer import Norm, Span
from hicbalance._formats.juicer.footer_bytes import (
    pack_count,
    pack_expected,
    pack_index_entry,
    pack_length,
    pack_list,
    pack_master_entry,
    pack_pointers,
    pack_raw_expected,
    pack_string,
    pack_vector,
    padding,
)
from hicbalance._formats.juicer.header import (
    FOOTER_POINTER_OFFSET,
    INDEX_POINTER_BYTES,
    MAGIC,
    OVERVIEW_NAME,
    Header,
)
from hicbalance._formats.juicer.matrix_records import (
    BLOCK_ENTRY,
    LARGEST_COUNT,
    BlockCatalogue,
    MatrixRecords,
)
from hicbalance._formats.sources import MapMetadata
from hicbalance._threads import ThreadPool
from hicbalance._version import __version__

DEFAULT_VERSION = 9
# juicebox.js assumes that the overview has this many bins, whatever the file says.
OVERVIEW_BINS = 500
# The overview measures the genome in kilobases.
_OVERVIEW_UNIT_BASES = 1000
# A list that waits for the end of the file moves from memory to a temporary file at this size.
MAX_HELD_BYTES = 1 << 21
# Version 8 states the size of the master index and the raw expected values together in an int32.
# This limit on the longest chromosome's bins, summed over the resolutions, leaves half for each.
MAX_BINS_IN_VERSION_8 = 1 << 27
# Resolutions are stored as int32, and Juicer and straw compute positions in that type too.
_MAX_INT32 = (1 << 31) - 1
# The assembly's name lies between the header's pointers. With a name this short they are in one
# sector, so that vectors can be added later without copying the file.
_MAX_ASSEMBLY_BYTES = 200
_OR_MCOOL = "or write an .mcool"


def make_header(heading: MapMetadata, base: int, sizes: Collection[int], version: int) -> Header:
    """Return the header of a new file, or refuse what the format or its readers cannot hold.

    `base` is the resolution of the heading's bins, and `sizes` are the resolutions to be written.
    """
    genome = heading.genome
    assembly = _attribute_bytes(heading, "genome-assembly", "unknown")[:_MAX_ASSEMBLY_BYTES]
    lengths = dict(zip(genome.names, heading.chromosome_lengths.tolist(), strict=True))
    if not _has_even_bins(genome, base, sizes):
        raise InputError(
            f"a .hic file needs bins of one size. Bin the contacts again, {_OR_MCOOL}."
        )
    if max(sizes) > _MAX_INT32:
        raise InputError(f"a .hic file has bins of at most {_MAX_INT32:,} bp. Choose finer ones.")
    longest = max(lengths.values())
    longest_bins = sum(longest // size + 1 for size in sizes)
    if version == 8 and longest_bins > MAX_BINS_IN_VERSION_8:
        raise InputError(
            f"version 8 cannot hold the vectors of bins of {min(sizes):,} bp. Choose coarser ones, "
            "or version 9."
        )
    _require_readable_chromosomes(lengths, assembly)
    # The two positions are not known until the file is finished.
    return Header(
        version=version,
        footer_position=0,
        assembly=assembly,
        index_position=0,
        first_number=1,
        lengths=lengths,
        resolutions=sorted(sizes),
    )


def _has_even_bins(genome: Genome, base: int, resolutions: Collection[int]) -> bool:
    """Tell whether the bins are those of the resolution `base`.

    The last bin of a chromosome may be too long, if it lies within one bin at every resolution.
    """
    bin_in_chromosome = np.arange(genome.bins) - genome.offsets[genome.chromosome_ids()]
    if not np.array_equal(genome.starts, bin_in_chromosome * base):
        return False
    long_bins = np.flatnonzero(genome.ends - genome.starts > base)
    is_last = np.isin(long_bins + 1, genome.offsets)
    if not is_last.all():
        return False
    first_bases = genome.starts[long_bins]
    last_bases = genome.ends[long_bins] - 1
    return all(np.array_equal(first_bases // size, last_bases // size) for size in resolutions)


def _require_readable_chromosomes(lengths: Mapping[str, int], assembly: bytes) -> None:
    our_names: dict[str, str] = {}
    for name, length in lengths.items():
        if length > _MAX_INT32:
            raise InputError(
                f"{name!r} has over {_MAX_INT32:,} bases, too many for Juicer. "
                f"Split it, {_OR_MCOOL}."
            )
        if not name:
            raise InputError(
                f"a .hic file needs a name for each chromosome. Give one, {_OR_MCOOL}."
            )
        if OVERVIEW_NAME.lower() in name.lower():
            raise InputError(
                f"Juicer would take {name!r} for the whole genome, because the name contains "
                f"'all'. Rename it, {_OR_MCOOL}."
            )
        juicer_name = _as_juicer_reads(name, assembly)
        if juicer_name in our_names:
            raise InputError(
                f"Juicer would confuse {our_names[juicer_name]!r} and {name!r}. "
                f"Rename one, {_OR_MCOOL}."
            )
        our_names[juicer_name] = name


def _as_juicer_reads(name: str, assembly: bytes) -> str:
    """Return the name by which Juicer knows a chromosome."""
    if assembly.lower() == b"hg19":
        name = name.strip().upper().replace("CHR", "")
    return "M" if name.upper() == "MT" else name


class _FooterList:
    """One of the footer's lists. They grow with the contigs, so they wait in temporary files."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._count = 0
        self.size = LIST_COUNT_BYTES

    def append(self, item: bytes) -> None:
        self.extend([item])

    def extend(self, items: Iterable[bytes]) -> None:
        for item in items:
            self._count += 1
            self.size += self._spool.write(item)

    def copy_to(self, file: BinaryIO) -> None:
        file.write(pack_count(self._count))
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file)


class HicWriter(ExitStack):
    """Writes the resolutions in order, finest first. Use it as a context manager."""

    def __init__(self, file: BinaryIO, header: Header, threads: ThreadPool, tmpdir: Path) -> None:
        super().__init__()
        self._file = file
        self.header = header
        self._threads = threads
        self._tmpdir = tmpdir
        self._lengths = header.length_array()
        self._overview_length = int(self._lengths.sum()) // _OVERVIEW_UNIT_BASES
        self._catalogue = BlockCatalogue(self._new_spool(), header.first_number)
        self._master_index = _FooterList(self._new_spool())
        self._raw_expected = _FooterList(self._new_spool())
        self._expected = _FooterList(self._new_spool())
        self._vector_index = _FooterList(self._new_spool())

    def write(self, size: int, heading: MapMetadata, level: Level) -> None:
        """Write the pixels of the resolution `size`."""
        largest = level.extents["count"].most
        if largest > LARGEST_COUNT or 0 < largest < 1 / LARGEST_COUNT:
            raise InputError(
                f"a .hic file cannot hold counts such as {largest:g}. Write an .mcool."
            )
        if size == self.header.resolutions[0]:
            self._write_header(heading)
            # juicebox.js fetches all that lies before the first matrix, so this one comes early.
            self._write_overview(heading, level)
        self._threads.progress.stage("writing", level.size)
        juicer_bins = self._lengths // size + 1
        grid = make_grid(level, heading.genome.offsets, juicer_bins, self.header.version)
        self._catalogue.add(size, grid, self._write_blocks(level, grid))

    def store_raw(self, size: int, expected: Expected) -> None:
        """Add the expected values of the raw counts at the resolution `size`."""
        self._raw_expected.append(pack_raw_expected(self.header, Norm("", size), expected))

    def store(
        self, names: Sequence[str], size: int, vectors: Mapping[int, Vector], expected: Expected
    ) -> None:
        """Add a normalisation. Its vectors are written once, however many names lead to them."""
        header = self.header
        spans = {}
        for chromosome, vector in vectors.items():
            spans[header.first_number + chromosome] = self._append(pack_vector(header, vector))
        for name in names:
            norm = Norm(name, size)
            self._expected.append(pack_expected(header, norm, expected))
            self._vector_index.extend(
                pack_index_entry(header, norm, number, span) for number, span in spans.items()
            )

    def finish(self) -> None:
        """Write the matrix records and the footer, and point the header to them."""
        for records in self._catalogue.records():
            self._write_records(records)
        raw_size = self._master_index.size + self._raw_expected.size
        if self.header.version == 8 and raw_size > _MAX_INT32:
            raise InputError("version 8 cannot list so many pairs of contigs. Choose version 9.")

        footer_position = self._file.tell()
        self._append(pack_length(self.header, raw_size))
        self._master_index.copy_to(self._file)
        self._raw_expected.copy_to(self._file)
        self._expected.copy_to(self._file)
        index = Span(self._file.tell(), self._vector_index.size)
        self._vector_index.copy_to(self._file)
        self._append(padding(self.header))

        self._file.seek(FOOTER_POINTER_OFFSET)
        self._file.write(pack_pointers(self.header, footer_position, index))

    def _write_header(self, heading: MapMetadata) -> None:
        """Write the header, with zeros where `finish` puts the pointers."""
        header = self.header
        self._append(MAGIC + struct.pack("<iq", header.version, 0))
        self._append(pack_string(header.assembly))
        if header.version >= 9:
            self._append(bytes(INDEX_POINTER_BYTES))

        software = f"hicbalance-{__version__}".encode()
        metadata = _attribute_bytes(heading, "metadata", "{}")
        attributes = [
            pack_string(b"software") + pack_string(software),
            pack_string(b"metadata") + pack_string(metadata),
        ]
        self._append(pack_list(attributes))

        lengths = {OVERVIEW_NAME: max(1, self._overview_length), **header.lengths}
        chromosomes = [
            pack_string(name.encode()) + pack_length(header, length)
            for name, length in lengths.items()
        ]
        self._append(pack_list(chromosomes))

        resolutions = [struct.pack("<i", size) for size in reversed(header.resolutions)]
        fragment_resolutions: list[bytes] = []
        self._append(pack_list(resolutions))
        self._append(pack_list(fragment_resolutions))

    def _write_overview(self, heading: MapMetadata, level: Level) -> None:
        """Write the matrix of the whole genome, which Juicebox shows first."""
        genome = heading.genome
        resolution = max(1, self._overview_length // OVERVIEW_BINS)
        bins = self._overview_length // resolution + 1
        # Each of our bins goes to the bin of the overview that holds its midpoint.
        chromosome_starts = self._lengths.cumsum() - self._lengths
        midpoints = (genome.starts.astype(np.int64) + genome.ends) // 2
        midpoints += chromosome_starts[genome.chromosome_ids()]
        overview_bins = (midpoints // _OVERVIEW_UNIT_BASES // resolution).astype(np.int32)

        catalogue = BlockCatalogue(io.BytesIO(), first_number=0)
        types = {"count": level.types["count"]}
        with closing(Level(bins, False, types, level.room, level.size)) as overview:
            coarsen(level, overview_bins, overview, self._threads)
            grid = make_grid(overview, np.array([0, bins]), np.array([bins]), self.header.version)
            catalogue.add(resolution, grid, self._write_blocks(overview, grid))
        # Juicebox needs this record even if the map has no contacts.
        record = next(catalogue.records(), catalogue.empty_record())
        self._write_records(record)

    def _write_blocks(self, level: Level, grid: BlockGrid) -> Iterator[StructuredArray]:
        """Append the blocks of a resolution, and yield their entries for the catalogue."""
        for blocks in encode(level, grid, self._threads):
            written = self._append(b"".join(blocks.compressed))
            sizes = np.array([len(data) for data in blocks.compressed], np.int64)
            entries = np.empty(len(sizes), BLOCK_ENTRY)
            entries["first"] = blocks.first_chromosomes
            entries["second"] = blocks.second_chromosomes
            entries["total"] = blocks.totals
            listed = entries["listed"]
            listed["number"] = blocks.numbers
            listed["size"] = sizes
            listed["position"] = written.position + sizes.cumsum() - sizes
            yield entries

    def _write_records(self, records: MatrixRecords) -> None:
        """Append matrix records, and enter them in the master index."""
        written = self._append(records.data)
        positions = written.position + records.sizes.cumsum() - records.sizes
        rows = np.column_stack([records.pairs, positions, records.sizes]).tolist()
        self._master_index.extend(
            pack_master_entry(first, second, position, size)
            for first, second, position, size in rows
        )

    def _append(self, data: bytes) -> Span:
        position = self._file.tell()
        size = self._file.write(data)
        return Span(position, size)

    def _new_spool(self) -> IO[bytes]:
        return self.enter_context(SpooledTemporaryFile(MAX_HELD_BYTES, dir=str(self._tmpdir)))


def _attribute_bytes(heading: MapMetadata, key: str, default: str) -> bytes:
    """Return an attribute as bytes, without any zero byte that would end the string early."""
    value = heading.attributes.get(key, default)
    # HDF5 gives text of a fixed length as bytes already.
    text = value if isinstance(value, bytes) else str(value).encode(errors="replace")
    return text.replace(b"\0", b"")
