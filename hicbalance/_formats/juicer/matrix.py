"""Present a .hic file as jobs see any file: a resolution is a matrix, with columns of weights.

The vectors that have one name, one per chromosome, together make a column.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices, Vector
from hicbalance._balance.audit import Convention, has_weight
from hicbalance._balance.genome import Genome
from hicbalance._contacts.budget import Room, overhead, require_room
from hicbalance._contacts.load import add_to_sorter
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import InputError
from hicbalance._formats.address import Address, Entry, naming
from hicbalance._formats.juicer.block_lists import list_blocks
from hicbalance._formats.juicer.block_table import BlockTable
from hicbalance._formats.juicer.footer import Footer, Norm, read_footer, read_matrices, read_vector
from hicbalance._formats.juicer.header import Header, open_hic
from hicbalance._formats.juicer.names import OURS, UNNAMED, mode_of
from hicbalance._formats.record import Record
from hicbalance._formats.sources import Loaded, MapMetadata, Source, require_storable
from hicbalance._threads import ThreadPool

# These are vectors of divisors, each under the place of its chromosome in the genome.
Vectors = Mapping[int, Vector]

# Juicer's vectors may be longer than their chromosomes. One is read up to twice the bins of its
# chromosome and this many values more, so that a damaged length cannot fill the memory.
_SPARE_VECTOR_VALUES = 16
# A vector does not record how many diagonals were ignored. Juicer ignores none, and cooler two.
_LIKELY_IGNORED_DIAGONALS = (0, 2, 1, 3)
# An address with one of these groups means every resolution, as it does in an .mcool file.
_GROUPS_OF_WHOLE_FILE = (None, "/", "/resolutions")


class HicMatrix:
    """One resolution of an open file. It implements `Matrix`."""

    footprint = 0

    def __init__(self, descriptor: int, header: Header, resolution: int) -> None:
        self._descriptor = descriptor
        self.header = header
        self.resolution = resolution

    @cached_property
    def footer(self) -> Footer:
        return read_footer(self._descriptor, self.header)

    @cached_property
    def sizes(self) -> Indices:
        """The number of bins of each chromosome."""
        return self.header.bins(self.resolution)

    @property
    def bins(self) -> int:
        return int(self.sizes.sum())

    @property
    def genome_key(self) -> Hashable:
        return tuple(self.header.lengths.items()), self.resolution

    def genome(self) -> Genome:
        return self.header.genome(self.resolution)

    def pixels(self, cis_only: bool = False, genome: Genome | None = None) -> BlockTable:
        """Return the pixels. Their bins are numbered as usual, or as in a genome from `lay_out`."""
        blocks = list_blocks(self._descriptor, self.header, self.resolution, cis_only=cis_only)
        offsets = genome.offsets if genome else np.append(0, np.cumsum(self.sizes))
        return BlockTable(self._descriptor, self.header, blocks, offsets)

    def with_contacts(self, *, cis_only: bool) -> set[int]:
        """Return the places in the genome of the chromosomes that have a matrix."""
        numbers: set[int] = set()
        for first, second in read_matrices(self._descriptor, self.header):
            if first == second or not cis_only:
                numbers.update((first, second))
        return {number - self.header.first_number for number in numbers}

    def columns(self) -> list[str]:
        norms = {norm for norm, _ in self.footer.vectors}
        return sorted(norm.name for norm in norms if norm == self._norm(norm.name))

    def resolve(self, name: str) -> str:
        """Return the stored name that a user means by `name`, judging by all the resolutions.

        If the file has no such vectors, return the name that new ones would get.
        """
        present = {norm.name for norm, _ in self.footer.vectors}
        candidates = [name, name.upper()]
        if name == UNNAMED:
            candidates.extend(OURS.values())
        for candidate in candidates:
            if candidate in present:
                return candidate
        return OURS["cis"] if name == UNNAMED else name.upper()

    def vectors(self, name: str) -> dict[int, Vector]:
        """Read the vectors of exactly this name. They may be longer than their chromosomes."""
        norm = self._norm(name)
        vectors = {}
        for chromosome, bins in enumerate(self.sizes.tolist()):
            span = self.footer.vectors.get((norm, self.header.first_number + chromosome))
            if span is not None:
                max_values = 2 * bins + _SPARE_VECTOR_VALUES
                vectors[chromosome] = read_vector(self._descriptor, self.header, span, max_values)
        return vectors

    def usable(self, vectors: Vectors) -> dict[int, Vector]:
        """Leave out the vectors with no weight, and those so short that readers refuse them."""
        return {
            chromosome: vector
            for chromosome, vector in vectors.items()
            if len(vector) >= self.sizes[chromosome] and has_weight(vector).any()
        }

    def has_expected(self, name: str) -> bool:
        wanted = self._norm(name)
        return any(norm == wanted for norm, _ in self.footer.expected)

    def lay_out(self, vectors: Vectors) -> tuple[Genome, Vector]:
        """Return a bin table that holds every weight of the vectors, and the joined vectors.

        Juicer may have balanced bins past the end of a chromosome. The table then has those too.
        """
        sizes = self.sizes.copy()
        for chromosome, vector in vectors.items():
            last_weighted = np.flatnonzero(has_weight(vector)).max(initial=-1)
            sizes[chromosome] = max(sizes[chromosome], last_weighted + 1)
        return self.header.genome(self.resolution, sizes), join(vectors, sizes)

    def record(self, name: str) -> Record | None:
        stored_name = self.resolve(name)
        vectors = self.vectors(stored_name)
        if not vectors:
            return None
        return as_record(stored_name, join(vectors, self.sizes))

    def basis(self, name: str) -> Hashable:
        """Return a value that changes whenever the chromosomes or this name's vectors do.

        A new vector is never written over an old one, so it is enough to know where they lie.
        """
        wanted = self._norm(name)
        spans = []
        for (norm, chromosome), span in self.footer.vectors.items():
            if norm == wanted:
                spans.append((chromosome, span))
        return self.genome_key, tuple(spans)

    def _norm(self, name: str) -> Norm:
        return Norm(name, self.resolution)


def as_record(name: str, divisors: Vector) -> Record:
    """Describe joined vectors, with the conventions that they may follow, likeliest first."""
    named_mode = mode_of(name)
    other_modes = [mode for mode in OURS if mode != named_mode]
    conventions = []
    for mode in (named_mode, *other_modes):
        for diagonals in _LIKELY_IGNORED_DIAGONALS:
            conventions.append(Convention(mode, diagonals, divisive=True, plain=True))
    record = Record.parse(name, divisors, attrs={}, extras={})
    return replace(record, divisive=True, conventions=conventions, in_hic=True)


def join(vectors: Vectors, sizes: Indices) -> Vector:
    """Join vectors into one column, in which a bin without a weight has NaN."""
    joined = np.full(sizes.sum(), np.nan)
    starts = np.cumsum(sizes) - sizes
    for chromosome, vector in vectors.items():
        part = vector[: sizes[chromosome]]
        start = starts[chromosome]
        joined[start : start + len(part)] = np.where(has_weight(part), part, np.nan)
    return joined


def find_resolutions(address: Address, resolutions: Sequence[int] | None = None) -> list[Entry]:
    """List the resolutions at an address, finest first, as the groups of an .mcool file."""
    with open_hic(address.path) as (_, header), naming(address.path):
        return _entries(header, address.group, resolutions)


@contextmanager
def open_resolution(address: Address) -> Iterator[HicMatrix]:
    """Open the resolution that an address names, or the finest one if it names none."""
    with naming(address), open_hic(address.path) as (descriptor, header):
        entry = _entries(header, address.group, None)[0]
        assert entry.binsize
        yield HicMatrix(descriptor, header, entry.binsize)


def _entries(header: Header, group: str | None, resolutions: Sequence[int] | None) -> list[Entry]:
    entries = [Entry(f"/resolutions/{size}", size) for size in header.choose(resolutions)]
    if group in _GROUPS_OF_WHOLE_FILE:
        return entries
    chosen = [entry for entry in entries if entry.group == group]
    if not chosen:
        present = ", ".join(entry.group for entry in entries)
        raise InputError(f"no matrix at {group}. It has {present}.")
    return chosen


class HicSource(NamedTuple):
    """One resolution of a .hic file, as a `Source` from which a new file is made."""

    address: Address
    memory: int | None = None

    def heading(self) -> MapMetadata:
        with open_resolution(self.address) as matrix:
            require_room(self.memory, matrix.bins, overhead(matrix.bins))
            require_storable(self.address.path, matrix.header.lengths)
            assembly = matrix.header.assembly.decode(errors="replace")
            attributes = {"genome-assembly": assembly} if assembly else {}
            return MapMetadata(matrix.genome(), attributes)

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        with Sorter(bins, room) as sorter, open_resolution(self.address) as matrix:
            table = matrix.pixels()
            threads.progress.stage("converting", table.size)
            add_to_sorter(table, sorter, threads)
            level = sorter.level(threads)
        for message in table.warnings:
            threads.progress.warn(f"{self.address.path}: at {matrix.resolution:,} bp, {message}")
        yield Loaded(level, level.extents)


def hic_sources(address: Address, memory: int | None = None) -> dict[int, Source]:
    """Return a source for each resolution at an address.

    The coarsest has no bound on its memory. Its heading is read to plan the job, and only the
    plan tells how much memory the job needs.
    """
    entries = find_resolutions(address)
    sources: dict[int, Source] = {}
    for entry in entries:
        assert entry.binsize
        is_coarsest = entry is entries[-1]
        bound = None if is_coarsest else memory
        sources[entry.binsize] = HicSource(address._replace(group=entry.group), bound)
    return sources
