"""What a job may ask of a file format. `files.py` tells the formats apart."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from hicbalance._balance.genome import Genome
from hicbalance._contacts.budget import require_room
from hicbalance._contacts.pixels import PixelSource
from hicbalance._errors import InputError
from hicbalance._formats.record import Record
from hicbalance._formats.safe import Stamp

Checksums = Sequence[tuple[tuple[int, int], int]]  # One for each span of a pixel table.
CHANGED = (
    "the bins or pixels changed while they were being balanced, so nothing was stored. Run again."
)


class Matrix(Protocol):
    """One matrix, valid while its file is open."""

    @property
    def bins(self) -> int: ...

    @property
    def footprint(self) -> int:
        """The bytes that reading it takes, beyond those for its bins and pixels."""

    @property
    def genome_key(self) -> Hashable:
        """Equal for matrices that share one bin table."""

    def genome(self) -> Genome: ...

    def pixels(self, cis_only: bool = False) -> PixelSource:
        """With `cis_only` it may leave out those between chromosomes."""

    def columns(self) -> list[str]:
        """List the names under which it may hold weights."""

    def record(self, name: str) -> Record | None: ...


class HeldMatrix(NamedTuple):
    """A `Matrix` in memory: an array, a level that was just built, or the `weights` of a result."""

    genome_key: Genome
    table: PixelSource | None
    weights: Record | None = None
    footprint: int = 0

    @property
    def bins(self) -> int:
        return self.genome_key.bins

    def genome(self) -> Genome:
        return self.genome_key

    def pixels(self, cis_only: bool = False) -> PixelSource:
        if self.table is None:
            raise InputError("this needs pixels, and the Result of an array holds none")
        return self.table

    def columns(self) -> list[str]:
        return []

    def record(self, name: str) -> Record | None:
        return self.weights and replace(self.weights, name=name)


class Origin(NamedTuple):
    """What was read to make some weights, which are stored only beside the same pixels."""

    stamp: Stamp
    checksums: Checksums
    whole_counts: bool = True


class Genomes:
    """Reads bin tables that fit in `memory`, and remembers the last: cells of a file share it."""

    def __init__(self, memory: int | None = None) -> None:
        self._memory = memory
        self._last: tuple[Hashable, Genome] | None = None

    def of(self, matrix: Matrix) -> Genome:
        require_room(self._memory, matrix.bins, matrix.footprint)
        key = matrix.genome_key
        if self._last is None or self._last[0] != key:
            self._last = None
            self._last = key, matrix.genome()
        return self._last[1]
