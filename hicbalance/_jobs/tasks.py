"""One matrix on its way through a job: where it is, what is to be done, and what became of it."""

import math
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from hicbalance._balance.capture import Enrichment
from hicbalance._balance.distances import Library
from hicbalance._balance.problem import Problem
from hicbalance._balance.result import Result
from hicbalance._balance.zoom import bin_sizes
from hicbalance._errors import HicBalanceError, InputError, OptionError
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
# The actions that write a column or vectors.
STORED = ("stored", "stored NaN")
# The warning about an empty cell. The closing summary counts such cells by this text.
NO_CONTACTS = "has no contacts."


@dataclass(eq=False)
class WholeMap:
    """A file, a sum or a pool, with all its resolutions. Their tasks share one of these."""

    # One matrix from each file that is part of the map. Those files may hold finer resolutions.
    parts: Sequence["Sample"]
    # The regions that stand out. The first resolution to be balanced finds them for all.
    enrichment: Enrichment | None = None
    # The finest resolution that has been screened for a poor library has so many bins.
    screened_bins: int = 0


class Sample(NamedTuple):
    """A matrix in a file or in memory."""

    address: Address
    # The matrix itself, if it is in memory or open already. `address` then only names it.
    held: Matrix | None = None
    # Weights that stand in for whichever of the matrix's columns is asked for.
    result: Result | None = None
    # The name that the file is going to get, while it is still a draft.
    known_as: Path | None = None
    # The map that the matrix belongs to. None stands for the map in its own file.
    whole: WholeMap | None = None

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
            address, held = address_of_cooler(source)
            return cls(address, held)
        genome = None
        if bins is not None:
            binsize = sizes[0] if sizes else None
            genome = to_genome(bins, binsize)
        return cls(Address(Path(label)), held=array_matrix(source, genome))

    @classmethod
    def behind(cls, result: Result) -> Self:
        """Return the matrix that a result came from. That of an array has no pixels any more."""
        if result.home.source:
            return cls(result.home.source, result=result)
        without_pixels = HeldMatrix(result.details.genome, None)
        return cls(Address(Path("the matrix")), held=without_pixels, result=result)

    @property
    def label(self) -> Address:
        """The address by which the user knows the matrix."""
        return self.address._replace(path=self.known_as or self.address.path)

    @property
    def has_pixels(self) -> bool:
        if isinstance(self.held, HeldMatrix):
            return self.held.table is not None
        return True

    @contextmanager
    def open(self) -> Iterator[Matrix]:
        """Open the matrix. Any error of ours that is raised meanwhile names it."""
        with (
            naming(self.address),
            nullcontext(self.held) if self.held else open_matrix(self.address) as matrix,
        ):
            if self.result:
                yield self._with_weights(matrix, self.result)
            else:
                yield matrix

    def _with_weights(self, matrix: Matrix, result: Result) -> Matrix:
        genome = result.details.genome
        if difference := Genomes().of(matrix).difference(genome):
            raise InputError(f"the Result is for other bins: {difference}.")
        table = matrix.pixels() if self.has_pixels else None
        return HeldMatrix(genome, table, Record.of(result, ""))

    def resolutions(self) -> dict[int | str, "Sample"]:
        """Return the resolutions of its file, finest first. Cells and arrays have none.

        The keys are bin sizes. A matrix with bins of several sizes has its group as its key.
        """
        path = self.address.path
        held: dict[Entry, Matrix | None] = {}
        if isinstance(self.held, CoolerMatrix):
            held.update(self.held.siblings())
        elif not self.held and not self.address.is_cell and is_map(path):
            held = dict.fromkeys(find_matrices(Address(path)))
        entries = [entry for entry in held if not entry.flaw]
        if not are_resolutions(path, entries):
            return {}
        # A matrix without a bin size goes last, since it is a very coarse one. If none has a bin
        # size, the groups are in order already.
        entries.sort(key=lambda entry: entry.binsize or math.inf)
        samples: dict[int | str, Sample] = {}
        for entry in entries:
            key = entry.binsize or entry.group
            samples[key] = Sample(Address(path, entry.group), held[entry])
        return samples

    def stamp(self) -> Stamp:
        """Return what changes when its file does. A held matrix has a constant stamp."""
        if self.held:
            return Stamp(0, 0, 0, 0)
        return stamp(self.address.path)


def are_resolutions(path: Path, entries: Sequence[Entry]) -> bool:
    """Tell whether the matrices of a file are one map, and not several samples or cells."""
    sizes = [entry.binsize for entry in entries if entry.binsize]
    sizes_are_distinct = len(set(sizes)) == len(sizes)
    has_cells = any(Address(path, entry.group).is_cell for entry in entries)
    return sizes_are_distinct and not has_cells


def is_array(source: object) -> bool:
    """Tell whether a Python caller's source is something other than a path or a Cooler."""
    return not (isinstance(source, str | os.PathLike) or is_cooler(source))


def address_of(source: Any) -> Address:
    """Return the address of a path, a `path::group` or a Cooler."""
    if is_array(source):
        raise InputError(f"give a path or a Cooler, and not a {type(source).__name__}")
    if is_cooler(source):
        address, _ = address_of_cooler(source)
        return address
    return Address.parse(source)


def addresses_of(sources: Any) -> list[Address]:
    return [address_of(source) for source in as_list(sources)]


def as_list(sources: Any) -> list[Any]:
    """List what a Python caller gave: one source, an iterable of them, or a mapping to them."""
    if isinstance(sources, Mapping):
        sources = sources.values()
    are_several = is_array(sources) and isinstance(sources, Iterable)
    listed = list(sources) if are_several else [sources]
    if not listed:
        raise InputError("give one source or more")
    return listed


class Balanced(NamedTuple):
    """A result, and the checksums that let it be stored only beside the pixels it came from."""

    result: Result
    origin: Origin


def is_empty_cell(address: Address, origin: Origin) -> bool:
    return address.is_cell and not origin.checksums


class Task(NamedTuple):
    """A matrix that the loop in `run.py` is to balance and store."""

    sample: Sample
    binsize: int | None = None
    # Why the matrix is skipped, if it is.
    flaw: str | None = None
    # A problem to solve in place of the one that the request gives.
    problem: Problem | None = None
    # The resolution that names the matrix in a new file. It exists even where `binsize` does not.
    size: int = 0
    # The answer, if it is known already: from a group's solve, or from a Python caller's Result.
    ready: Balanced | HicBalanceError | None = None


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
    # The library's figures for a cell that was built but not balanced. A result holds its own.
    library: Library | None = None

    @property
    def has_weights(self) -> bool:
        return self.result is not None and self.result.kept > 0 and self.error is None

    def warned(self, *messages: str) -> Self:
        """Return a copy with these warnings added, each of them once."""
        distinct = dict.fromkeys([*self.warnings, *messages])
        return replace(self, warnings=tuple(distinct))

    def failed(self, error: HicBalanceError) -> Self:
        return replace(self, action="failed", error=error)


# A job yields each outcome once it is final. If a whole file fails while others go on, the job
# yields that file's error. If the job raises, no output file has been written.
Job = Generator[Outcome | HicBalanceError]
