"""What the layers above may ask of a contact matrix, wherever its pixels are."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Mask, Vector
from hicbalance._engine.support.forest import Forest
from hicbalance._engine.support.symmetric import Pattern

Answer = TypeVar("Answer")
# The input x and the output y of a product, as two columns in single or double precision.
Operands = NDArray[np.floating[Any]]

# The vectors of a map with more bins than this do not fit the processor's cache. A pass over its
# pixels then waits for memory, and is up to twice as fast in single precision.
MAX_CACHED_BINS = 1 << 17


class Coverage(NamedTuple):
    """Each bin's row sum, and its number of non-zero pixels."""

    sums: Vector
    partners: Vector


class Contacts(Pattern, Protocol):
    """A symmetric matrix A. It answers each question by a pass over its pixels."""

    @property
    def ignored(self) -> Vector:
        """Each bin's contacts in the pixels that are not balanced, such as the first diagonals."""

    def tally(self, kept: Mask, *, aside: bool = False) -> Coverage:
        """Measure the coverage of the kept bins among themselves.

        With `aside`, also count the pixels that only the filters see. Those are the cis pixels
        of a map that is balanced in trans-only mode.
        """

    def multiply(self, operands: Operands) -> None:
        """Add A·x to y, where `operands` has the columns x and y."""

    def connect(self, x: Vector, threshold: float) -> Forest:
        """Join each two bins whose pixel, balanced by the weights x, exceeds the threshold."""

    def ask(self, question: Callable[..., Answer], *arguments: object) -> list[Answer]:
        """Call `question(batches, *arguments)` in each process that holds pixels.

        `log_passes.py` has such questions.
        """

    def close(self) -> None:
        """Free the pixels."""
