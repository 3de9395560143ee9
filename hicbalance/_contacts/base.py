"""What the layers above may ask of a contact matrix, wherever its pixels are."""

from typing import NamedTuple, Protocol

from hicbalance._arrays import Mask, Vector
from hicbalance._engine.forest import Forest
from hicbalance._engine.support import Pattern


class Coverage(NamedTuple):
    """Each bin's row sum, and its number of non-zero pixels."""

    sums: Vector
    partners: Vector


class Contacts(Pattern, Protocol):
    """A symmetric matrix that answers by passes over its pixels."""

    def tally(self, kept: Mask, *, aside: bool = False) -> Coverage:
        """Measure the matrix of the kept bins; with `aside`, as the filters see it."""

    def multiply(self, pairs: Vector) -> None:
        """Add A·x to y, where `pairs` has the columns x and y."""

    def connect(self, x: Vector, threshold: float) -> Forest:
        """Join the bins whose pixels, balanced by x, exceed the threshold."""

    def close(self) -> None:
        """Let go of the pixels."""
