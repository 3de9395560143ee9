"""What a job is, and what it tells of each matrix."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol, Self

from hicbalance._balance.result import Result
from hicbalance._errors import ConvergenceError, HicBalanceError
from hicbalance._formats.address import Address
from hicbalance._formats.base import Origin

Action = Literal[
    "built", "stored", "stored NaN", "up to date", "dry run", "discarded", "failed", "skipped"
]


class NoWeights(ConvergenceError):
    """Every matrix of a file failed or was empty, and each has said why."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of one matrix. `result` is None if it was not solved."""

    address: Address
    binsize: int | None
    action: Action
    result: Result | None = None
    error: HicBalanceError | None = None
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0
    origin: Origin | None = None  # After a dry run, for storing later.

    @property
    def has_weights(self) -> bool:
        return self.result is not None and self.result.kept > 0 and self.error is None

    def warned(self, message: str) -> Self:
        return replace(self, warnings=(*self.warnings, message))

    def in_file(self, path: Path) -> Self:
        """Name it after the file that is to hold its weights."""
        return replace(self, address=self.address._replace(path=path))


class Job(Protocol):
    """One file's work."""

    several: bool  # Whether it has more than one matrix. Known once the first outcome is.
    succeeded: bool  # Whether the file came through. Known at the end.

    def run(self) -> Generator[Outcome]:
        """Yield each outcome once it is final, then raise if the file as a whole failed."""
