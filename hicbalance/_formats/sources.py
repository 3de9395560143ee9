"""What a new file's levels are made from: the stored levels of an input, in any format."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import h5py
import numpy as np

from hicbalance._arrays import Indices
from hicbalance._balance.genome import Genome
from hicbalance._contacts.extent import Extent
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import MAX_PIXELS, Triplets
from hicbalance._contacts.room import Room
from hicbalance._errors import InputError
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

_INHERITED = ("genome-assembly", "metadata")


@dataclass(frozen=True, eq=False)
class Heading:
    """All that a level is but its pixels. `lengths` may give the chromosomes' own."""

    genome: Genome
    attributes: Mapping[str, Any] = field(default_factory=dict)
    lengths: Indices | None = None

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
    def heading(self) -> Heading: ...

    def load(
        self, bins: int, room: Room, scratch: Path, threads: ThreadPool, progress: Progress
    ) -> AbstractContextManager[Loaded]:
        """Read the pixels. `scratch` is a folder to sort them in. The caller closes the level."""


@dataclass(frozen=True)
class Stream:
    """A `Source` that delivers the upper triangle in order, given a folder for scratch files."""

    path: Path
    heading: Callable[[], Heading]
    pixels: Callable[[Path], Iterable[Triplets]]

    @contextmanager
    def load(
        self, bins: int, room: Room, scratch: Path, threads: ThreadPool, progress: Progress
    ) -> Iterator[Loaded]:
        progress.stage("converting")
        level = Level(bins, False, {"count": np.dtype(np.int32)}, room, MAX_PIXELS)
        with level.filling():
            for number, (rows, columns, counts) in enumerate(self.pixels(scratch)):
                ids = (np.clip(part, -1, bins).astype(np.int32) for part in (rows, columns))
                level.put(number, next(ids), next(ids), [counts])
        if not level.ordered:
            raise InputError("its pixels are out of order. It may be damaged.", self.path)
        if level.types["count"] != np.int32:  # Text and .hic files have floats.
            level.types["count"] = np.dtype(np.float64)
        yield Loaded(level, level.extents)
