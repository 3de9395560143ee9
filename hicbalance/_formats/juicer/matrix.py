"""Juicer's files: a resolution is a matrix, and a name's vectors are its column."""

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
from hicbalance._contacts.load import pour
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import InputError
from hicbalance._formats.address import Address, Entry, naming
from hicbalance._formats.juicer.blocks import BlockTable, list_blocks
from hicbalance._formats.juicer.footer import Footer, Norm, read_footer, read_matrices, read_vector
from hicbalance._formats.juicer.header import Header, open_hic
from hicbalance._formats.juicer.names import OURS, UNNAMED, mode_of
from hicbalance._formats.record import Record
from hicbalance._formats.sources import Heading, Loaded, Source, require_storable
from hicbalance._threads import ThreadPool

Vectors = Mapping[int, Vector]  # Divisors, by their chromosome's place in the genome.


class HicMatrix:
    """One resolution of an open file. It implements `Matrix`."""

    footprint = 0

    def __init__(self, descriptor: int, header: Header, resolution: int) -> None:
        self._descriptor, self.header, self.resolution = descriptor, header, resolution

    @cached_property
    def footer(self) -> Footer:
        return read_footer(self._descriptor, self.header)

    @cached_property
    def sizes(self) -> Indices:
        """Each chromosome's number of bins."""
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
        """Number the bins as usual, or as in a `genome` from `lay_out`."""
        blocks = list_blocks(self._descriptor, self.header, self.resolution, cis_only=cis_only)
        offsets = genome.offsets if genome else np.r_[0, np.cumsum(self.sizes)]
        return BlockTable(self._descriptor, self.header, blocks, offsets)

    def with_contacts(self, *, cis_only: bool) -> set[int]:
        """Return the chromosomes that have a matrix."""
        pairs = read_matrices(self._descriptor, self.header)
        wanted = (pair for pair in pairs if pair[0] == pair[1] or not cis_only)
        return {number - self.header.first for pair in wanted for number in pair}

    def columns(self) -> list[str]:
        norms = {norm for norm, _ in self.footer.vectors}
        return sorted(norm.name for norm in norms if norm == Norm(norm.name, self.resolution))

    def resolve(self, name: str) -> str:
        """Return the stored name that a user means, judging by the whole file."""
        present = {norm.name for norm, _ in self.footer.vectors}
        meant = [name, name.upper(), *(OURS.values() if name == UNNAMED else ())]
        fallback = OURS["cis"] if name == UNNAMED else name.upper()
        return next((each for each in meant if each in present), fallback)

    def vectors(self, name: str) -> dict[int, Vector]:
        """Read the vectors of exactly this name. They may be longer than their chromosomes."""
        norm, stored = Norm(name, self.resolution), self.footer.vectors
        return {
            k: read_vector(self._descriptor, self.header, span, 2 * size + 16)
            for k, size in enumerate(self.sizes.tolist())
            if (span := stored.get((norm, k + self.header.first)))
        }

    def usable(self, vectors: Vectors) -> dict[int, Vector]:
        """Leave out those with no weight, and those so short that readers refuse them."""
        return {k: v for k, v in vectors.items() if len(v) >= self.sizes[k] and has_weight(v).any()}

    def has_expected(self, name: str) -> bool:
        return any(norm == Norm(name, self.resolution) for norm, _ in self.footer.expected)

    def lay_out(self, vectors: Vectors) -> tuple[Genome, Vector]:
        """Join the vectors, adding the bins past a chromosome's end that Juicer has balanced."""
        sizes = self.sizes.copy()
        for k, vector in vectors.items():
            sizes[k] = max(sizes[k], np.flatnonzero(has_weight(vector)).max(initial=-1) + 1)
        return self.header.genome(self.resolution, sizes), join(vectors, sizes)

    def record(self, name: str) -> Record | None:
        vectors = self.vectors(name := self.resolve(name))
        return as_record(name, join(vectors, self.sizes)) if vectors else None

    def basis(self, name: str) -> Hashable:
        """Return what changes whenever the vectors of a name do, or the chromosomes."""
        norm = Norm(name, self.resolution)
        spans = tuple((k, span) for (of, k), span in self.footer.vectors.items() if of == norm)
        return self.genome_key, spans


def as_record(name: str, divisors: Vector) -> Record:
    """Describe joined vectors, with the conventions to try for them, likeliest first."""
    modes = sorted(OURS, key=lambda mode: mode != mode_of(name))
    conventions = [
        Convention(mode, band, divisive=True, plain=True) for mode in modes for band in (0, 2, 1, 3)
    ]
    record = Record.parse(name, divisors, {}, {})
    return replace(record, divisive=True, conventions=conventions, in_hic=True)


def join(vectors: Vectors, sizes: Indices) -> Vector:
    joined, starts = np.full(sizes.sum(), np.nan), np.cumsum(sizes) - sizes
    for k, vector in vectors.items():
        part = vector[: sizes[k]]
        joined[starts[k] : starts[k] + len(part)] = np.where(has_weight(part), part, np.nan)
    return joined


def find_levels(address: Address, resolutions: Sequence[int] | None = None) -> list[Entry]:
    with open_hic(address.path) as (_, header), naming(address.path):
        return _levels(header, address.group, resolutions)


@contextmanager
def open_level(address: Address) -> Iterator[HicMatrix]:
    with naming(address), open_hic(address.path) as (descriptor, header):
        resolution = _levels(header, address.group, None)[0].binsize
        assert resolution
        yield HicMatrix(descriptor, header, resolution)


def _levels(header: Header, group: str | None, resolutions: Sequence[int] | None) -> list[Entry]:
    entries = [Entry(f"/resolutions/{size}", size) for size in header.choose(resolutions)]
    if chosen := [entry for entry in entries if group in (None, "/", "/resolutions", entry.group)]:
        return chosen
    raise InputError(f"no matrix at {group}. It has {', '.join(e.group for e in entries)}.")


class HicSource(NamedTuple):
    address: Address
    memory: int | None = None

    def heading(self) -> Heading:
        with open_level(self.address) as matrix:
            require_room(self.memory, matrix.bins, overhead(matrix.bins))
            require_storable(self.address.path, matrix.header.lengths)
            assembly = matrix.header.assembly.decode(errors="replace")
            return Heading(matrix.genome(), {"genome-assembly": assembly} if assembly else {})

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        with Sorter(bins, room) as sorter, open_level(self.address) as matrix:
            threads.progress.stage("converting", (table := matrix.pixels()).size)
            pour(table, sorter, threads)
            level = sorter.level(threads)
        for message in table.warnings:
            threads.progress.warn(f"{self.address.path}: at {matrix.resolution:,} bp, {message}")
        yield Loaded(level, level.extents)


def hic_sources(address: Address, memory: int | None = None) -> dict[int, Source]:
    """The coarsest level's heading is read to make a plan, before it is known what that needs."""
    levels = {at.binsize or 0: address._replace(group=at.group) for at in find_levels(address)}
    return {k: HicSource(at, memory if k < max(levels) else None) for k, at in levels.items()}
