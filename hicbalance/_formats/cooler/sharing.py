"""Use the cells of an .scool file as sources, and read the bin table that they share only once."""

from collections.abc import Hashable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

from hicbalance._contacts.budget import Room
from hicbalance._formats.address import Address
from hicbalance._formats.cooler.matrix import open_cooler
from hicbalance._formats.sources import Loaded, MapMetadata, Source, inherited
from hicbalance._threads import ThreadPool


class _Cell(NamedTuple):
    """A source whose heading has been read already."""

    source: Source
    known_heading: MapMetadata

    @property
    def address(self) -> Address:
        return self.source.address

    def heading(self) -> MapMetadata:
        return self.known_heading

    def load(self, bins: int, room: Room, threads: ThreadPool) -> AbstractContextManager[Loaded]:
        return self.source.load(bins, room, threads)


class SharedBins:
    """Remembers the last bin table that was read, and reuses it for each cell that links to it."""

    def __init__(self) -> None:
        self._genome_key: Hashable = None
        self._heading: MapMetadata | None = None

    def cell(self, source: Source) -> Source:
        """Return the same cell as a source that needs no bin table of its own."""
        with open_cooler(source.address) as matrix:
            genome_key = matrix.genome_key
            attributes = inherited(matrix.group.attrs)
        if self._heading is None or genome_key != self._genome_key:
            heading = source.heading()
            # Some writers give each cell its own copy of the table. Equal copies are not kept, or
            # memory would grow with the number of cells.
            if self._heading is not None and not heading.genome.difference(self._heading.genome):
                heading = replace(heading, genome=self._heading.genome)
            self._genome_key = genome_key
            self._heading = heading
        return _Cell(source, replace(self._heading, attributes=attributes))
