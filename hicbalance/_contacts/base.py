"""What the layers above may ask of a contact matrix, wherever its pixels are."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Mask, Vector
from hicbalance._engine.support.forest import Forest
from hicbalance._engine.support.symmetric import Pattern

Answer = TypeVar("Answer")
Operands = NDArray[np.floating[Any]]
# With more bins a pass waits for memory, and is up to twice as fast in single precision.
CACHED_BINS = 1 << 17


class Coverage(NamedTuple):
    """Each bin's row sum, and its number of non-zero pixels."""

    sums: Vector
    partners: Vector


class Contacts(Pattern, Protocol):
    """A symmetric matrix that answers by passes over its pixels."""

    @property
    def ignored(self) -> Vector:
        """Each bin's contacts in the pixels that take no part, such as the first diagonals."""

    def tally(self, kept: Mask, *, aside: bool = False) -> Coverage:
        """Measure the matrix of the kept bins; with `aside`, as the filters see it."""

    def multiply(self, operands: Operands) -> None:
        """Add A·x to y, where `operands` has the columns x and y."""

    def connect(self, x: Vector, threshold: float) -> Forest:
        """Join the bins whose pixels, balanced by x, exceed the threshold."""

    def ask(self, question: Callable[..., Answer], *arguments: object) -> list[Answer]:
        """Call `question(batches, *arguments)` wherever pixels are held, as `logs.py` shows."""

    def close(self) -> None:
        """Let go of the pixels."""
