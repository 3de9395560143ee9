"""What a new file's levels are made from: the stored levels of an input, in any format."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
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
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import InputError
from hicbalance._formats.address import Address, naming
from hicbalance._threads import ThreadPool

LONGEST = (1 << 31) - 1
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
    return {key: value for key, value in attributes.items() if not _OWN.fullmatch(key)}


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


def require_storable(source: Path, lengths: dict[str, int]) -> None:
    """Refuse chromosomes that cooler's tables would mangle."""
    for name, length in lengths.items():
        if not (name.isascii() and name.isprintable()):
            raise InputError(f"a cooler needs plain ASCII names. Rename {name!r}.", source)
        if length > LONGEST:
            raise InputError(
                f"{name!r} is longer than the {LONGEST:,} bases that a cooler allows. Split it.",
                source,
            )


class Summed(NamedTuple):
    """A `Source` of the counts of several, each of which is coarsened by its factor."""

    parts: Sequence[tuple[Source, int]]

    @property
    def address(self) -> Address:
        return self.parts[0][0].address

    def heading(self) -> Heading:
        first, *others = (_coarsened(part.heading(), factor)[0] for part, factor in self.parts)
        for other, (part, _) in zip(others, self.parts[1:], strict=True):
            if difference := other.genome.difference(first.genome):
                raise InputError(
                    f"is not on the assembly of {self.address}: {difference}.",
                    part.address,
                )
        # What is true of one input alone, such as its count of rows, is false of the sum.
        shared = {
            key: value
            for key, value in first.attributes.items()
            if key == "genome-assembly"
            or all(str(heading.attributes.get(key)) == str(value) for heading in others)
        }
        return replace(first, attributes=shared)

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        facts: dict[str, list[dict[str, Any]]] = {}
        with Sorter(bins, room) as sorter:
            for part, factor in self.parts:
                threads.progress.matrix(str(part.address))
                parents = _coarsened(part.heading(), factor)[1]
                with part.load(
                    len(parents), room._replace(resident=room.resident // 2), threads
                ) as loaded:
                    level = loaded.level
                if lost := ", ".join(loaded.own):
                    threads.progress.warn(f"{part.address}: not carried over: {lost}.")
                for name, rows in loaded.facts.items():
                    facts.setdefault(name, []).extend(rows)
                if len(self.parts) == factor == len(level.types) == 1 and not level.square:
                    break  # There is nothing to sum.
                threads.progress.stage("summing", level.size)
                with closing(level), naming(part.address):
                    pour(level, sorter, threads, parents)
            else:
                level = sorter.level(threads)
        yield Loaded(level, level.extents, facts=facts)


def _coarsened(heading: Heading, factor: int) -> tuple[Heading, Ids]:
    genome, parents = merge_bins(heading.genome, factor)
    return heading.for_bins(genome), parents
