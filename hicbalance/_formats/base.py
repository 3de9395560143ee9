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

# The start and stop of each span of a pixel table, with its checksum.
Checksums = Sequence[tuple[tuple[int, int], int]]
CHANGED = (
    "the bins or pixels changed while they were being balanced, so nothing was stored. Run again."
)


class Matrix(Protocol):
    """One matrix, which can be used only while its file is open."""

    @property
    def bins(self) -> int: ...

    @property
    def footprint(self) -> int:
        """The bytes of memory that reading it takes, apart from its bins and pixels."""

    @property
    def genome_key(self) -> Hashable:
        """A key that is equal for matrices that share one bin table."""

    def genome(self) -> Genome: ...

    def pixels(self, cis_only: bool = False) -> PixelSource:
        """Return the pixels. With `cis_only`, those between chromosomes may be left out."""

    def columns(self) -> list[str]:
        """List the names under which it may hold weights."""

    def record(self, name: str) -> Record | None: ...


class HeldMatrix(NamedTuple):
    """A `Matrix` in memory: an array, a resolution just built, or the `weights` of a result."""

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
        if self.weights is None:
            return None
        return replace(self.weights, name=name)


class Origin(NamedTuple):
    """Identifies the pixels that weights were made from. They may be stored only beside those."""

    stamp: Stamp
    checksums: Checksums
    whole_counts: bool = True


class Genomes:
    """Reads bin tables that fit in `memory`. It keeps the last, since a file's cells share one."""

    def __init__(self, memory: int | None = None) -> None:
        self._memory = memory
        self._last_key: Hashable = None
        self._last_genome: Genome | None = None

    def of(self, matrix: Matrix) -> Genome:
        require_room(self._memory, matrix.bins, matrix.footprint)
        key = matrix.genome_key
        if self._last_genome is None or self._last_key != key:
            # Free the old table before the new one is read. A key may be a table too.
            self._last_key = None
            self._last_genome = None
            self._last_genome = matrix.genome()
            self._last_key = key
        return self._last_genome
