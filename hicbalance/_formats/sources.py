"""What a new file's levels are made from: the stored levels of an input, in any format."""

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

from hicbalance._arrays import Ids, Indices
from hicbalance._balance.genome import Genome
from hicbalance._balance.zoom import merge_bins
from hicbalance._contacts.budget import Room
from hicbalance._contacts.extent import Extent
from hicbalance._contacts.level import Level
from hicbalance._contacts.load import pour
from hicbalance._contacts.merging import Merger
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import InputError, NoContacts, some
from hicbalance._formats.address import Address, naming
from hicbalance._threads import ThreadPool

LONGEST = (1 << 31) - 1
ASSEMBLY, UNKNOWN_ASSEMBLY = "genome-assembly", "unknown"
# Attributes that describe one file or level, and would be false of another.
_OWN = re.compile(
    r"format(-version|-url)?|generated-by|creation-date|storage-mode|bin-(type|size)|sum"
    r"|n(chroms|bins|nz|cells)|max-zoom|\d+"
)

Facts = Mapping[str, Sequence[dict[str, Any]]]  # Tables on how the pixels were got, by their names.


@dataclass(frozen=True, eq=False)
class Heading:
    """All that a level is but its pixels. `lengths` may give the chromosomes' own."""

    genome: Genome
    attributes: Mapping[str, Any] = field(default_factory=dict)
    lengths: Indices | None = None
    ids: Indices = field(default_factory=lambda: np.zeros(0, np.int64))  # HiC-Pro's, of the bins.
    root: Mapping[str, Any] = field(default_factory=dict)  # The attributes of the file around it.

    @property
    def chromosome_lengths(self) -> Indices:
        lengths = np.zeros(len(self.genome.names), np.int64)
        filled = np.diff(self.genome.offsets) > 0
        lengths[filled] = self.genome.ends[self.genome.offsets[1:][filled] - 1]
        return lengths if self.lengths is None else np.maximum(lengths, self.lengths)

    @property
    def chromosomes(self) -> dict[str, int]:
        return dict(zip(self.genome.names, self.chromosome_lengths.tolist(), strict=True))

    def breadth(self, size: int) -> int:
        """Measure the map in the unit of its `size`: bases, or the finest variable bins."""
        genome = self.genome
        return int(self.chromosome_lengths.sum()) if genome.binsize else genome.bins * size

    def noting(self, facts: Facts) -> "Heading":
        """Add to the metadata, which cooler keeps as JSON."""
        try:
            old = json.loads(self.attributes.get("metadata", "{}"))
        except (TypeError, ValueError):
            old = str(self.attributes["metadata"])
        new = (old if isinstance(old, dict) else {"metadata": old}) | dict(facts)
        return replace(self, attributes={**self.attributes, "metadata": json.dumps(new)})

    def for_bins(self, genome: Genome) -> "Heading":
        """Return the heading of a coarser level."""
        return Heading(genome, inherited(self.attributes), self.lengths, root=self.root)


def inherited(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: attributes[key] for key in attributes if not _OWN.fullmatch(key)}


class Loaded(NamedTuple):
    """A level, with what can be taken over from its file while that is open."""

    level: Level
    totals: Mapping[str, Extent]  # Of each column of values, as it was read.
    copies: Mapping[str, h5py.Dataset] = MappingProxyType({})  # See `CoolerWriter.write`.
    carry: Callable[[h5py.File, str], None] | None = None  # Adds the rest to a written group.
    own: Sequence[str] = ()  # What no coarser level has a place for.
    facts: Facts = MappingProxyType({})


class Source(Protocol):
    @property
    def address(self) -> Address: ...

    def heading(self) -> Heading: ...

    def load(self, bins: int, room: Room, threads: ThreadPool) -> AbstractContextManager[Loaded]:
        """Read the pixels. The caller closes the level."""


class Poured(ABC):
    """A `Source` that joins a sum without a level of its own, which costs memory for each bin."""

    @abstractmethod
    def pour(self, sorter: Sorter, threads: ThreadPool) -> Facts: ...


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
        if length > LONGEST:
            raise InputError(
                f"{name!r} is longer than the {LONGEST:,} bases that a cooler allows. Split it.",
                source,
            )


class Named(NamedTuple):
    """A `Source` under the name of an assembly."""

    source: Source
    assembly: str

    @property
    def address(self) -> Address:
        return self.source.address

    def heading(self) -> Heading:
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

    def heading(self) -> Heading:
        old = self.source.heading()
        return replace(old.for_bins(self._bins(old.genome)[0]), lengths=None)

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        genome = self.source.heading().genome
        old, facts = _load_level(self.source, genome.bins, room, threads)
        with Sorter(bins, room) as sorter:
            _pour_level(old, self.address, self._bins(genome)[1], sorter, threads)
            level = sorter.level(threads)
        others = [name for name in genome.names if name not in self.lengths]
        if others:
            threads.progress.warn(f"{self.address}: left out the contacts of {some(others, 3)}.")
        yield Loaded(level, level.extents, facts=facts)

    def _bins(self, old: Genome) -> tuple[Genome, Ids]:
        """Return the new table, and each old bin's place in it or -1."""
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

    def heading(self) -> Heading:
        """Only two bin tables are held at a time."""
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
        facts: dict[str, list[dict[str, Any]]] = {}
        empty: list[NoContacts] = []
        with Sorter(bins, room) as sorter:
            merger = Merger(sorter, threads)
            for part, factor in threads.progress.each("summing", self.parts, "inputs"):
                threads.progress.matrix(str(part.address))
                if isinstance(part, Poured) and factor == 1:
                    try:
                        own = part.pour(sorter, threads)
                    except NoContacts as error:
                        empty.append(error.with_traceback(None))
                        if len(empty) == len(self.parts):
                            raise empty[0] from None
                        threads.progress.warn(str(error))
                        continue
                else:
                    parents = merge_bins(part.heading().genome, factor)[1]
                    level, own = _load_level(part, len(parents), room, threads)
                    if len(self.parts) == factor == len(level.types) == 1 and not level.square:
                        facts = {name: list(rows) for name, rows in own.items()}
                        break  # There is nothing to sum.
                    if not level.size and len(self.parts) > 1:
                        threads.progress.warn(f"{part.address}: has no contacts.")
                    _pour_level(level, part.address, parents, sorter, threads)
                for name, rows in own.items():
                    facts.setdefault(name, []).extend(rows)
                merger.after_table()
            else:
                level = sorter.level(threads)
        yield Loaded(level, level.extents, facts=facts)


def _coarsened(source: Source, factor: int) -> Heading:
    heading = source.heading()
    is_ready = factor == 1 and heading.genome.binsize
    return heading.for_bins(heading.genome if is_ready else merge_bins(heading.genome, factor)[0])


def _load_level(source: Source, bins: int, room: Room, threads: ThreadPool) -> tuple[Level, Facts]:
    """Load pixels that are bound for a sorter, which has the other half of the room."""
    with source.load(bins, room._replace(resident=room.resident // 2), threads) as loaded:
        if loaded.own:
            threads.progress.warn(f"{source.address}: not carried over: {', '.join(loaded.own)}.")
        return loaded.level, loaded.facts


def _pour_level(
    level: Level, address: Address, parents: Ids, sorter: Sorter, threads: ThreadPool
) -> None:
    threads.progress.stage("summing", level.size)
    with closing(level), naming(address):
        pour(level, sorter, threads, parents)
