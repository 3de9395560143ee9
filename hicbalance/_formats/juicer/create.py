"""Write a whole file: the header, blocks and vectors as they come, and the lists last."""

import struct
from collections.abc import Collection, Mapping
from contextlib import closing
from itertools import pairwise
from typing import BinaryIO

import numpy as np

from hicbalance._arrays import Indices, Vector
from hicbalance._contacts.coarsen import coarsen
from hicbalance._contacts.level import Level
from hicbalance._errors import InputError
from hicbalance._formats.juicer.blocks import LISTED
from hicbalance._formats.juicer.encode import NUMBER, Grid, encode, make_grid
from hicbalance._formats.juicer.expected import Expected
from hicbalance._formats.juicer.footer import BP, Norm, Span
from hicbalance._formats.juicer.header import MAGIC, Header
from hicbalance._formats.juicer.update import pack_array, pack_expected, pack_index, padding
from hicbalance._formats.sources import LONGEST, Heading
from hicbalance._threads import ThreadPool
from hicbalance._version import __version__

DEFAULT_VERSION = 9
OVERVIEW_BINS = 500  # juicebox.js takes this for granted.
LARGEST_COUNT = float(np.finfo(np.float32).max)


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


class HicWriter:
    """Takes the levels in order, finest first."""

    def __init__(self, file: BinaryIO, header: Header, threads: ThreadPool) -> None:
        self._file, self.header, self._threads = file, header, threads
        self._lengths = np.fromiter(header.lengths.values(), np.int64)
        self._lists: dict[int, dict[tuple[int, int], bytes]] = {}  # Of blocks, by level and pair.
        self._grids: dict[int, tuple[int, Indices]] = {}
        self._master: dict[tuple[int, int], Span] = {}
        self._expected: dict[Norm, bytes] = {}
        self._vectors: dict[tuple[Norm, int], Span] = {}

    def write(self, size: int, heading: Heading, level: Level) -> None:
        if (most := level.extents["count"].most) > LARGEST_COUNT or 0 < most < 1 / LARGEST_COUNT:
            raise InputError(f"a .hic file cannot hold counts such as {most:g}. Write an .mcool.")
        if not self._lists:
            self._begin(heading, level)
        self._threads.progress.stage("writing", level.size)
        grid = make_grid(
            level, heading.genome.offsets, self._lengths // size + 1, self.header.version
        )
        place = self.header.resolutions[::-1].index(size)
        self._lists[size] = self._blocks(level, grid, place, size)
        self._grids[size] = grid.side, grid.columns

    def store(self, norm: Norm, vectors: Mapping[int, Vector], expected: Expected) -> None:
        """Add a normalisation. The raw counts' expected values have an empty name."""
        self._expected[norm] = pack_expected(self.header, norm, expected)
        for k, vector in vectors.items():
            self._vectors[norm, k + 1] = self._append(pack_array(self.header, vector))

    def finish(self) -> None:
        sizes = self.header.resolutions[::-1]
        for a, b in sorted({pair for lists in self._lists.values() for pair in lists}):
            parts = [struct.pack("<3i", a + 1, b + 1, len(sizes))]
            for place, size in enumerate(sizes):  # Readers fail on a matrix that lacks a level.
                side, columns = self._grids[size]
                empty = _level(place, 0, size, side, max(columns[a], columns[b]), 0)
                parts.append(self._lists[size].get((a, b), empty))
            self._master[a + 1, b + 1] = self._append(b"".join(parts))
        master = [b"%d_%d\0" % pair + struct.pack("<qi", *at) for pair, at in self._master.items()]
        raw = [entry[1:] for norm, entry in self._expected.items() if not norm.name]
        named = [entry for norm, entry in self._expected.items() if norm.name]
        first = _listed(master) + _listed(raw)
        footer = self._append(
            struct.pack(f"<{self.header.long}", len(first)) + first + _listed(named)
        )
        index = self._append(pack_index(self.header, self._vectors))
        self._append(padding(self.header))
        self._file.seek(len(MAGIC) + 4)
        pointers = struct.pack("<q", footer.position), struct.pack("<xqq", *index)
        self._file.write(
            self.header.assembly.join(pointers) if self.header.version > 8 else pointers[0]
        )

    def _begin(self, heading: Heading, level: Level) -> None:
        """Write the header, and the whole genome in kilobases, which Juicebox opens with."""
        header, genome, kilobases = self.header, heading.genome, int(self._lengths.sum()) // 1000
        software = f"software\0hicbalance-{__version__}\0".encode()
        named = {"All": max(1, kilobases), **header.lengths}.items()
        self._append(
            MAGIC
            + struct.pack("<iq", header.version, 0)
            + header.assembly
            + bytes(17 if header.version > 8 else 1)
            + _listed([software, b"metadata\0%b\0" % _text(heading, "metadata", "{}")])
            + _listed(
                [name.encode() + struct.pack(f"<x{header.long}", length) for name, length in named]
            )
            + _listed([struct.pack("<i", size) for size in header.resolutions[::-1]])
            + _listed([])
        )
        size, origins = max(1, kilobases // OVERVIEW_BINS), self._lengths.cumsum() - self._lengths
        places = (
            origins[genome.chromosome_ids()] + (genome.starts.astype(np.int64) + genome.ends) // 2
        )
        bins, parents = kilobases // size + 1, (places // 1000 // size).astype(np.int32)
        with closing(
            Level(bins, False, {"count": level.types["count"]}, level.room, level.size)
        ) as whole:
            coarsen(level, parents, whole, self._threads)
            grid = make_grid(whole, np.array([0, bins]), np.array([bins]), header.version, bins + 1)
            lists = self._blocks(whole, grid, 0, size).values()
        # juicebox.js fetches all that lies before the first matrix, so this one comes early.
        self._master[0, 0] = self._append(
            struct.pack("<2i", 0, 0) + _listed([*lists] or [_level(0, 0, size, bins + 1, 1, 0)])
        )

    def _blocks(
        self, level: Level, grid: Grid, place: int, size: int
    ) -> dict[tuple[int, int], bytes]:
        """Append a level's blocks, and return each pair's entry for that level."""
        start, sizes = self._file.tell(), list[int]()
        tables, totals = [np.zeros((0, 3), np.int64)], [np.zeros(0)]
        for table, sums, blocks in encode(level, grid, self._threads):
            self._file.write(b"".join(blocks))
            tables.append(table)
            totals.append(sums)
            sizes += map(len, blocks)
        table, total, listed = (
            np.concatenate(tables),
            np.concatenate(totals),
            np.empty(len(sizes), LISTED),
        )
        listed["number"], listed["size"] = table[:, NUMBER], sizes
        listed["position"] = start + np.cumsum(listed["size"], dtype=np.int64) - listed["size"]
        order = np.lexsort(table.T[::-1])
        pairs, total, listed = table[order, :NUMBER], total[order], listed[order]
        firsts = np.flatnonzero(np.diff(pairs, axis=0, prepend=-1).any(axis=1)).tolist()
        entries = {}
        for (a, b), (lo, hi) in zip(
            pairs[firsts].tolist(), pairwise([*firsts, len(pairs)]), strict=True
        ):
            across, contacts = max(grid.columns[a], grid.columns[b]), total[lo:hi].sum()
            entries[a, b] = (
                _level(place, contacts, size, grid.side, across, hi - lo) + listed[lo:hi].tobytes()
            )
        return entries

    def _append(self, data: bytes) -> Span:
        return Span(self._file.tell(), self._file.write(data))


def _text(heading: Heading, key: str, default: str) -> bytes:
    """Return an attribute, which is bytes already if HDF5 had it as text of a fixed length."""
    value = heading.attributes.get(key, default)
    text = value if isinstance(value, bytes) else str(value).encode(errors="replace")
    return text.replace(b"\0", b"")


def _level(place: int, total: float, size: int, side: int, columns: int, blocks: int) -> bytes:
    return BP + struct.pack(
        "<xif12x4i", place, min(total, LARGEST_COUNT), size, side, columns, blocks
    )


def _listed(items: Collection[bytes]) -> bytes:
    return struct.pack("<i", len(items)) + b"".join(items)
