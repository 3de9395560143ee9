"""What a problem offers when conjugate gradients are slow: its Jacobian's heaviest entries."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._jit import inline

OCTAVES = 32  # An entry below 2⁻³² of the diagonal is never worth keeping.
LEAST_ROOM = 1 << 28  # In bytes, for a problem that has no bound on memory.


class Sketch(NamedTuple):
    """A positive semidefinite S, for which S ≈ scales∘J∘scales.

    S is the identity, plus each of the `values` at (row, column) and again at (column, row).
    It may have more rows than there are unknowns; J is then what eliminating those leaves.
    """

    rows: Ids
    columns: Ids
    values: Vector
    scales: Vector
    passes: int  # What it took.


class Costs(NamedTuple):
    """When a sketch pays, and how large it may be."""

    patience: int  # The products of one solve after which a sketch is tried.
    renewal: int  # And those after which an old one is replaced.
    entries: int  # The size of a first sketch.
    room: Callable[[], int]  # The bytes that it may take.
    claim: Callable[[int], None] | None = None  # Raises unless so many of them are free now.


@inline
def octave(share: float) -> int:
    """Count the halvings from 1 down to `share`, up to OCTAVES."""
    exponent = np.int64(np.float64(share).view(np.int64) >> 52) & 0x7FF
    return min(max(1022 - exponent, 0), OCTAVES)  # type: ignore[return-value]


def heaviest_octaves(counts: Indices, most: int) -> tuple[int, int]:
    """Return how many of the first octaves hold at most `most` entries, and what they hold."""
    totals = np.append(0, np.cumsum(counts[:OCTAVES]))
    octaves = int(np.searchsorted(totals, most, side="right")) - 1
    return octaves, int(totals[octaves])
