"""What a new file's levels are made from: the stored levels of an input, in any format."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Protocol

import h5py
import numpy as np

from hicbalance._contacts.extent import Extent
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import MAX_PIXELS, Triplets
from hicbalance._contacts.room import Room
from hicbalance._errors import InputError
from hicbalance._formats.cooler.create import Heading
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool


class Loaded(NamedTuple):
    """A level, with what can be taken over from its file while that is open."""

    level: Level
    totals: Mapping[str, Extent]  # Of each column of values, as it was read.
    copies: Mapping[str, h5py.Dataset] = MappingProxyType({})  # See `CoolerWriter.write`.
    carry: Callable[[h5py.File, str], None] | None = None  # Adds the rest to a written group.


class Source(Protocol):
    def heading(self) -> Heading: ...

    def load(
        self, bins: int, room: Room, scratch: Path, pool: ThreadPool, progress: Progress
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
        self, bins: int, room: Room, scratch: Path, pool: ThreadPool, progress: Progress
    ) -> Iterator[Loaded]:
        progress.stage("converting")
        level = Level(bins, False, {"count": np.dtype(np.int32)}, room, MAX_PIXELS)
        with level.filling():
            for number, (rows, columns, counts) in enumerate(self.pixels(scratch)):
                ids = (np.clip(part, -1, bins).astype(np.int32) for part in (rows, columns))
                level.put(number, next(ids), next(ids), [counts])
        if not level.ordered:
            raise InputError(f"{self.path}: its pixels are out of order. It may be damaged.")
        if level.types["count"] != np.int32:  # Text and .hic files have floats.
            level.types["count"] = np.dtype(np.float64)
        yield Loaded(level, level.extents)
