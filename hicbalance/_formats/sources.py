"""What a new file is made from: the stored resolutions of an input, in any format.

Each format implements `Source`. The classes after it wrap sources, to name their assembly, to
reorder their chromosomes or to sum them.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import h5py
import numpy as np

from hicbalance._arrays import Bytes, Ids, Indices
from hicbalance._balance.genome import Genome
from hicbalance._balance.zoom import merge_bins
from hicbalance._contacts.budget import Room
from hicbalance._contacts.extent import ValueSummary
from hicbalance._contacts.level import Level
from hicbalance._contacts.load import add_to_sorter
from hicbalance._contacts.merging import Merger
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import InputError, NoContacts, some
from hicbalance._formats.address import Address, naming
from hicbalance._threads import ThreadPool

# cooler stores lengths in 32 bits, so no chromosome may have more bases than this.
MAX_COOLER_BASES = (1 << 31) - 1
ASSEMBLY = "genome-assembly"
UNKNOWN_ASSEMBLY = "unknown"
# These attributes describe one file or resolution, and would be false of another.
_NOT_INHERITED = re.compile(
    r"format(-version|-url)?|generated-by|creation-date|storage-mode|bin-(type|size)|sum"
    r"|n(chroms|bins|nz|cells)|max-zoom|\d+"
)

# These are named tables on how the pixels were got, such as the rows of each pairs file.
Facts = Mapping[str, Sequence[dict[str, Any]]]


@dataclass(frozen=True, eq=False)
class MapMetadata:
    """Everything about one resolution except its pixels."""

    genome: Genome
    attributes: Mapping[str, Any] = field(default_factory=dict)
    # These are the chromosomes' declared lengths, which may reach beyond their last bins.
    lengths: Indices | None = None
    # These are HiC-Pro's ids of the bins.
    ids: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    # These are the attributes of the file around it.
    root: Mapping[str, Any] = field(default_factory=dict)

    @property
    def chromosome_lengths(self) -> Indices:
        lengths = np.zeros(len(self.genome.names), np.int64)
        has_bins = np.diff(self.genome.offsets) > 0
        last_bins = self.genome.offsets[1:][has_bins] - 1
        lengths[has_bins] = self.genome.ends[last_bins]
        return lengths if self.lengths is None else np.maximum(lengths, self.lengths)

    @property
    def chromosomes(self) -> dict[str, int]:
        return dict(zip(self.genome.names, self.chromosome_lengths.tolist(), strict=True))

    def breadth(self, size: int) -> int:
        """Measure the map in the unit of its `size`: bases, or the finest variable bins."""
        genome = self.genome
        return int(self.chromosome_lengths.sum()) if genome.binsize else genome.bins * size

    def noting(self, facts: Facts) -> "MapMetadata":
        """Add to the metadata, which cooler keeps as JSON."""
        try:
            old = json.loads(self.attributes.get("metadata", "{}"))
        except (TypeError, ValueError):
            old = str(self.attributes["metadata"])
        if not isinstance(old, dict):
            old = {"metadata": old}
        new = old | dict(facts)
        return replace(self, attributes={**self.attributes, "metadata": json.dumps(new)})

    def for_bins(self, genome: Genome) -> "MapMetadata":
        """Return the heading of a coarser resolution."""
        return MapMetadata(genome, inherited(self.attributes), self.lengths, root=self.root)


def inherited(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: attributes[key] for key in attributes if not _NOT_INHERITED.fullmatch(key)}


class Copyable(Protocol):
    """A column of an input, whose compressed chunks a new file can take as they are."""

    dataset: h5py.Dataset

    def raw_chunks(self, lo: int, hi: int) -> list[Bytes]: ...


class Loaded(NamedTuple):
    """The pixels of one resolution, and what else can be taken from its file while that is open."""

    level: Level
    # This has the extent of each field, as it was read.
    totals: Mapping[str, ValueSummary]
    # These columns of the input can be copied without being inflated.
    copies: Mapping[str, Copyable] = MappingProxyType({})
    # This adds the input's further columns and attributes to a group that has been written.
    carry: Callable[[h5py.File, str], None] | None = None
    # These name the further columns, which no coarser resolution has a place for.
    extra_columns: Sequence[str] = ()
    facts: Facts = MappingProxyType({})


class Source(Protocol):
    """One stored resolution of an input."""

    @property
    def address(self) -> Address: ...

    def heading(self) -> MapMetadata: ...

    def load(self, bins: int, room: Room, threads: ThreadPool) -> AbstractContextManager[Loaded]:
        """Read the pixels. The caller closes their table."""


class Summable(ABC):
    """A `Source` that can add its pixels straight to a sum.

    That spares it a sorted table of its own, which would cost memory for each bin.
    """

    @abstractmethod
    def add_to(self, sorter: Sorter, threads: ThreadPool) -> Facts: ...


def known_assembly(name: object) -> str | None:
    """Return the name of an assembly, unless it is one of the ways to say that there is none."""
    text = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    return None if text.strip().lower() in ("", UNKNOWN_ASSEMBLY, "none", "null") else text


def require_ascii(source: object, names: Iterable[str]) -> None:
    for name in names:
        if not (name.isascii() and name.isprintable()):
            raise InputError(f"a cooler needs plain ASCII names. Rename {name!r}.", source)


def require_storable(source: Path, lengths: dict[str, int]) -> None:
    """Refuse chromosomes that cooler's tables would mangle."""
    require_ascii(source, lengths)
    for name, length in lengths.items():
        if length > MAX_COOLER_BASES:
            raise InputError(
                f"{name!r} is longer than the {MAX_COOLER_BASES:,} bases that a cooler "
                "allows. Split it.",
                source,
            )


class Named(NamedTuple):
    """A `Source` that is given the name of an assembly."""

    source: Source
    assembly: str

    @property
    def address(self) -> Address:
        return self.source.address

    def heading(self) -> MapMetadata:
        heading = self.source.heading()
        named = {ASSEMBLY: self.assembly}
        root = {**heading.root, **named} if ASSEMBLY in heading.root else heading.root
        return replace(heading, attributes={**heading.attributes, **named}, root=root)

    def load(self, bins: int, room: Room, threads: ThreadPool) -> AbstractContextManager[Loaded]:
        return self.source.load(bins, room, threads)


class Rearranged(NamedTuple):
    """A `Source` of a map's counts on these chromosomes, in their order. Others are left out."""

    source: Source
    lengths: Mapping[str, int]

    @property
    def address(self) -> Address:
        return self.source.address

    def heading(self) -> MapMetadata:
        old = self.source.heading()
        genome, _ = self._bins(old.genome)
        return replace(old.for_bins(genome), lengths=None)

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        genome = self.source.heading().genome
        old, facts = _load_level(self.source, genome.bins, room, threads)
        _, parents = self._bins(genome)
        with Sorter(bins, room) as sorter:
            _add_level(old, self.address, parents, sorter, threads)
            level = sorter.level(threads)
        others = [name for name in genome.names if name not in self.lengths]
        if others:
            threads.progress.warn(f"{self.address}: left out the contacts of {some(others, 3)}.")
        yield Loaded(level, level.extents, facts=facts)

    def _bins(self, old: Genome) -> tuple[Genome, Ids]:
        """Return the new bin table, and each old bin's place in it or -1."""
        spans = dict(zip(old.names, pairwise(old.offsets.tolist()), strict=True))
        parents = np.full(old.bins, -1, np.int32)
        starts = []
        ends = []
        offsets = [0]
        for name, length in self.lengths.items():
            if name in spans:
                own = slice(*spans[name])
                starts.append(old.starts[own])
                ends.append(old.ends[own])
                parents[own] = offsets[-1] + np.arange(len(starts[-1]))
            else:
                empty = Genome.even({name: length}, old.binsize or length)
                starts.append(empty.starts)
                ends.append(empty.ends)
            offsets.append(offsets[-1] + len(starts[-1]))
        table = np.array(offsets), np.concatenate(starts), np.concatenate(ends)
        return Genome(tuple(self.lengths), *table, old.binsize), parents


class Summed(NamedTuple):
    """A `Source` of the counts of several, each of which is coarsened by its factor."""

    parts: Sequence[tuple[Source, int]]

    @property
    def address(self) -> Address:
        return self.parts[0][0].address

    def heading(self) -> MapMetadata:
        """Return the sum's heading, and refuse inputs that differ. Two are held at a time."""
        first = _coarsened(*self.parts[0])
        shared = dict(first.attributes)
        for part, factor in self.parts[1:]:
            heading = _coarsened(part, factor)
            difference = heading.genome.difference(first.genome)
            if difference:
                raise InputError(
                    f"is not on the assembly of {self.address}: {difference}.", part.address
                )
            # What is true of one input alone, such as its count of rows, is false of the sum.
            for key in shared.keys() - {ASSEMBLY}:
                if str(heading.attributes.get(key)) != str(shared[key]):
                    del shared[key]
        return replace(first, attributes=shared)

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        only_part, only_factor = self.parts[0]
        if len(self.parts) == 1 and only_factor == 1 and not isinstance(only_part, Summable):
            threads.progress.matrix(str(self.address))
            level, facts = _load_counts(only_part, bins, room, threads)
        else:
            level, facts = self._sum(bins, room, threads)
        yield Loaded(level, level.extents, facts=facts)

    def _sum(self, bins: int, room: Room, threads: ThreadPool) -> tuple[Level, Facts]:
        facts: dict[str, list[dict[str, Any]]] = {}
        empty: list[NoContacts] = []
        with Sorter(bins, room) as sorter:
            merger = Merger(sorter, threads)
            for part, factor in threads.progress.each("summing", self.parts, "inputs"):
                threads.progress.matrix(str(part.address))
                try:
                    own_facts = self._add(part, factor, sorter, threads)
                except NoContacts as error:
                    # An empty input is an error only if all are.
                    empty.append(error.with_traceback(None))
                    if len(empty) == len(self.parts):
                        raise empty[0] from None
                    threads.progress.warn(str(error))
                    continue
                for name, rows in own_facts.items():
                    facts.setdefault(name, []).extend(rows)
                merger.after_table()
            return sorter.level(threads), facts

    def _add(self, part: Source, factor: int, sorter: Sorter, threads: ThreadPool) -> Facts:
        if isinstance(part, Summable) and factor == 1:
            return part.add_to(sorter, threads)
        _, parents = merge_bins(part.heading().genome, factor)
        level, facts = _load_level(part, len(parents), sorter.room, threads)
        if not level.size and len(self.parts) > 1:
            threads.progress.warn(f"{part.address}: has no contacts.")
        _add_level(level, part.address, parents, sorter, threads)
        return facts


def _load_counts(source: Source, bins: int, room: Room, threads: ThreadPool) -> tuple[Level, Facts]:
    """Load the counts of a source's upper triangle, as a sum of that source alone would have."""
    level, facts = _load_level(source, bins, room, threads)
    if len(level.types) == 1 and not level.square:
        return level, facts
    with Sorter(bins, room) as sorter:
        _add_level(level, source.address, None, sorter, threads)
        return sorter.level(threads), facts


def _coarsened(source: Source, factor: int) -> MapMetadata:
    heading = source.heading()
    genome = heading.genome
    # Bins that are declared as variable may prove to have one size.
    if factor > 1 or not genome.binsize:
        genome, _ = merge_bins(genome, factor)
    return heading.for_bins(genome)


def _load_level(source: Source, bins: int, room: Room, threads: ThreadPool) -> tuple[Level, Facts]:
    """Load pixels that are bound for a sorter, which has the other half of the room."""
    with source.load(bins, room._replace(resident=room.resident // 2), threads) as loaded:
        if loaded.extra_columns:
            threads.progress.warn(
                f"{source.address}: not carried over: {', '.join(loaded.extra_columns)}."
            )
        return loaded.level, loaded.facts


def _add_level(
    level: Level, address: Address, parents: Ids | None, sorter: Sorter, threads: ThreadPool
) -> None:
    threads.progress.stage("summing", level.size)
    with closing(level), naming(address):
        add_to_sorter(level, sorter, threads, parents)
