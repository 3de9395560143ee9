"""The cells of an .scool as sources. They share one bin table, which is read once."""

from collections.abc import Hashable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

from hicbalance._contacts.budget import Room
from hicbalance._formats.address import Address
from hicbalance._formats.cooler.matrix import open_cooler
from hicbalance._formats.sources import Heading, Loaded, Source, inherited
from hicbalance._threads import ThreadPool


class _Cell(NamedTuple):
    source: Source
    known: Heading

    @property
    def address(self) -> Address:
        return self.source.address

    def heading(self) -> Heading:
        return self.known

    def load(self, bins: int, room: Room, threads: ThreadPool) -> AbstractContextManager[Loaded]:
        return self.source.load(bins, room, threads)


class SharedBins:
    """Remembers the last bin table, and lends it to each cell that links to the same."""

    def __init__(self) -> None:
        self._last: tuple[Hashable, Heading] | None = None

    def cell(self, source: Source) -> Source:
        with open_cooler(source.address) as matrix:
            key = matrix.genome_key
            attributes = inherited(matrix.group.attrs)
        if self._last is None or self._last[0] != key:
            heading = source.heading()
            # Some writers give each cell a table of its own, which must not stay for every cell.
            if self._last and not heading.genome.difference(self._last[1].genome):
                heading = replace(heading, genome=self._last[1].genome)
            self._last = key, heading
        return _Cell(source, replace(self._last[1], attributes=attributes))
