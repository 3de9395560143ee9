"""One matrix on its way through a job: where it is, what is to be done, and what became of it."""

import math
import os
import pickle
import tempfile
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self

from hicbalance._balance.capture import Enrichment
from hicbalance._balance.distances import Library
from hicbalance._balance.genome import Genome
from hicbalance._balance.problem import Problem
from hicbalance._balance.result import Result, with_details
from hicbalance._balance.zoom import bin_sizes
from hicbalance._errors import HicBalanceError, InputError, OptionError, StorageError, cause, flag
from hicbalance._formats.address import Address, Entry, naming
from hicbalance._formats.arrays import array_matrix, to_genome
from hicbalance._formats.base import Genomes, HeldMatrix, Matrix, Origin
from hicbalance._formats.cooler.matrix import CoolerMatrix, address_of_cooler, is_cooler
from hicbalance._formats.files import find_matrices, find_one, is_map, open_matrix
from hicbalance._formats.record import Record
from hicbalance._formats.safe import Stamp, stamp

Action = Literal[
    "built", "stored", "stored NaN", "up to date", "dry run", "discarded", "failed", "skipped"
]
STORED = ("stored", "stored NaN")
NO_CONTACTS = "has no contacts."  # The warning of such a cell, by which it is counted.


@dataclass(eq=False)
class WholeMap:
    """A file, a sum or a pool, with all its resolutions. Their tasks share one of these.

    Its `enrichment` is found once, by the first of them to be balanced.
    """

    parts: Sequence["Sample"]  # A matrix of each file that may hold a finer resolution.
    enrichment: Enrichment | None = None


class Sample(NamedTuple):
    """A matrix in a file, or one that is `held` in memory and that `address` only names.

    The weights of a `result` stand in for every column that it has.
    """

    address: Address
    held: Matrix | None = None
    result: Result | None = None
    known_as: Path | None = None  # The name that its file is to get, while that is a draft.
    whole: WholeMap | None = None  # Without one, the map is that of its own file.

    @classmethod
    def behind(cls, result: Result) -> Self:
        held = None if result.home.source else HeldMatrix(result.details.genome, None)
        return cls(result.home.source or Address(Path("the matrix")), held, result)

    @property
    def label(self) -> Address:
        return self.address._replace(path=self.known_as or self.address.path)

    @property
    def has_pixels(self) -> bool:
        return not (isinstance(self.held, HeldMatrix) and self.held.table is None)

    @classmethod
    def of(
        cls, source: Any, resolution: object = None, bins: Any = None, label: str = "the matrix"
    ) -> Self:
        """Take what a Python caller has: a path, a Cooler, or an array and perhaps its bins."""
        sizes = bin_sizes(resolution)
        if len(sizes) > 1:
            raise OptionError("resolution must be one bin size")
        if bins is not None and not is_array(source):
            raise OptionError("bins is for an array: a file has its own")
        if isinstance(source, str | os.PathLike):
            return cls(find_one(Address.parse(source), sizes))
        if sizes and bins is None:
            raise OptionError("resolution needs a path to choose from, or chromosome sizes as bins")
        if is_cooler(source):
            return cls(*address_of_cooler(source))
        genome = None if bins is None else to_genome(bins, sizes[0] if sizes else None)
        return cls(Address(Path(label)), array_matrix(source, genome))

    @contextmanager
    def open(self) -> Iterator[Matrix]:
        with (
            naming(self.address),
            nullcontext(self.held) if self.held else open_matrix(self.address) as matrix,
        ):
            if not (result := self.result):
                yield matrix
                return
            if difference := Genomes().of(matrix).difference(result.details.genome):
                raise InputError(f"the Result is for other bins: {difference}.")
            table = matrix.pixels() if self.has_pixels else None
            yield HeldMatrix(result.details.genome, table, Record.of(result, ""))

    def resolutions(self) -> dict[int | str, "Sample"]:
        """Return the resolutions of its file, finest first. Cells and arrays have none.

        They go by their bin size, or with variable bins by their group.
        """
        path = self.address.path
        held: dict[Entry, Matrix | None] = {}
        if isinstance(self.held, CoolerMatrix):
            held.update(self.held.siblings())
        elif not (self.held or self.address.is_cell) and is_map(path):
            held = dict.fromkeys(find_matrices(Address(path)))
        entries = [entry for entry in held if not entry.flaw]
        if not are_resolutions(path, entries):
            return {}
        # Bins of no fixed size are those of a coarse level, or else the names are in order already.
        entries.sort(key=lambda entry: entry.binsize or math.inf)
        return {
            entry.binsize or entry.group: Sample(Address(path, entry.group), held[entry])
            for entry in entries
        }

    def stamp(self) -> Stamp:
        return Stamp(0, 0, 0, 0) if self.held else stamp(self.address.path)


def are_resolutions(path: Path, entries: Sequence[Entry]) -> bool:
    """Tell whether the matrices of a file are one map, and not several samples or cells."""
    sizes = [entry.binsize for entry in entries if entry.binsize]
    has_cells = any(Address(path, entry.group).is_cell for entry in entries)
    return len(set(sizes)) == len(sizes) and not has_cells


def is_array(source: object) -> bool:
    return not (isinstance(source, str | os.PathLike) or is_cooler(source))


def address_of(source: Any) -> Address:
    if is_array(source):
        raise InputError(f"give a path or a Cooler, and not a {type(source).__name__}")
    return address_of_cooler(source)[0] if is_cooler(source) else Address.parse(source)


def addresses_of(sources: Any) -> list[Address]:
    return [address_of(source) for source in as_list(sources)]


def as_list(sources: Any) -> list[Any]:
    sources = sources.values() if isinstance(sources, Mapping) else sources
    several = is_array(sources) and isinstance(sources, Iterable)
    if not (sources := [*sources] if several else [sources]):
        raise InputError("give one source or more")
    return list(sources)


class Balanced(NamedTuple):
    """A result, and what is needed to store it only beside the pixels that it came from."""

    result: Result
    origin: Origin


def is_empty_cell(address: Address, origin: Origin) -> bool:
    return address.is_cell and not origin.checksums


class Task(NamedTuple):
    sample: Sample
    binsize: int | None = None
    flaw: str | None = None  # Why it is skipped.
    problem: Problem | None = None  # In place of the one that the request gives.
    size: int = 0  # Of a new level. With variable bins it is not their size.
    ready: Balanced | HicBalanceError | None = None  # What a group or a notebook has found.


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of one matrix. `result` is None if it was not solved."""

    address: Address
    binsize: int | None
    action: Action
    result: Result | None = None
    origin: Origin | None = None
    error: HicBalanceError | None = None
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0
    library: Library | None = None  # Of a cell that was only built. A result has its own.

    @property
    def has_weights(self) -> bool:
        return self.result is not None and self.result.kept > 0 and self.error is None

    def warned(self, *messages: str) -> Self:
        return replace(self, warnings=(*dict.fromkeys([*self.warnings, *messages]),))

    def failed(self, error: HicBalanceError) -> Self:
        return replace(self, action="failed", error=error)


# A job yields each outcome once it is final, and the error of any file that fails as a whole
# while others go on. If it raises, no output file has been written.
Job = Generator[Outcome | HicBalanceError]


class Spool:
    """A mapping from matrices to their results. Its file has no name."""

    def __init__(self, tmpdir: Path | None) -> None:
        self._tmpdir = tmpdir
        self._places: dict[Address, tuple[int, Genome]] = {}

    @cached_property
    def _file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._tmpdir, buffering=0)

    def close(self) -> None:
        if "_file" in vars(self):
            self._file.close()

    def __setitem__(self, address: Address, result: Result) -> None:
        try:
            # A bin table is shared by many results, and stays in memory.
            self._places[address] = self._file.seek(0, os.SEEK_END), result.details.genome
            with open(self._file.fileno(), "wb", closefd=False) as buffered:
                pickle.dump(with_details(result, genome=Genome.unnamed(1)), buffered, protocol=5)
        except OSError as error:
            raise StorageError(
                f"cannot keep weights in {self._tmpdir or tempfile.gettempdir()} ({cause(error)}). "
                f"Choose a {flag('tmpdir')} with room for about 40 bytes a bin and sample."
            ) from error

    def __getitem__(self, address: Address) -> Result:
        place, genome = self._places[address]
        self._file.seek(place)
        with open(self._file.fileno(), "rb", closefd=False) as buffered:
            result: Result = pickle.load(buffered)
        return with_details(result, genome=genome)

    def park(self, outcome: Outcome) -> Outcome:
        """Return the outcome without its result, which `fetch` puts back."""
        if outcome.result:
            self[outcome.address] = outcome.result
        return replace(outcome, result=None)

    def fetch(self, outcome: Outcome) -> Outcome:
        parked = outcome.address in self._places
        return replace(outcome, result=self[outcome.address]) if parked else outcome
