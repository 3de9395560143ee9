"""What a new file's levels are made from: the stored levels of an input, in any format."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import h5py
import numpy as np

from hicbalance._arrays import Indices
from hicbalance._balance.genome import Genome
from hicbalance._contacts.budget import Room
from hicbalance._contacts.extent import Extent
from hicbalance._contacts.level import Level
from hicbalance._errors import InputError
from hicbalance._formats.address import Address
from hicbalance._threads import ThreadPool

LONGEST = (1 << 31) - 1
_INHERITED = ("genome-assembly", "metadata")


@dataclass(frozen=True, eq=False)
class Heading:
    """All that a level is but its pixels. `lengths` may give the chromosomes' own."""

    genome: Genome
    attributes: Mapping[str, Any] = field(default_factory=dict)
    lengths: Indices | None = None
    ids: Indices = field(default_factory=lambda: np.zeros(0, np.int64))  # HiC-Pro's, of the bins.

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

    def for_bins(self, genome: Genome) -> "Heading":
        """Return the heading of a coarser level."""
        kept = {key: self.attributes[key] for key in _INHERITED if key in self.attributes}
        return Heading(genome, kept, self.lengths)


class Loaded(NamedTuple):
    """A level, with what can be taken over from its file while that is open."""

    level: Level
    totals: Mapping[str, Extent]  # Of each column of values, as it was read.
    copies: Mapping[str, h5py.Dataset] = MappingProxyType({})  # See `CoolerWriter.write`.
    carry: Callable[[h5py.File, str], None] | None = None  # Adds the rest to a written group.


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
