"""What a problem offers when conjugate gradients are slow: its Jacobian's heaviest entries."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._jit import inline

# Entries are ranked by their octave, which is the number of halvings from the diagonal's 1 down to
# them. An entry below 2⁻³² is never worth keeping.
OCTAVES = 32
# A problem that has no bound on its memory may use at least this many bytes for a sketch.
MIN_FACTOR_BYTES = 1 << 28


class Sketch(NamedTuple):
    """A positive semidefinite S, for which S ≈ scales∘J∘scales.

    S is the identity, plus each of the `values` at (row, column) and again at (column, row).
    It may have more rows than there are unknowns; J is then what eliminating those leaves.
    """

    rows: Ids
    columns: Ids
    values: Vector
    scales: Vector
    passes: int  # Making it took so many passes over the data.


class Costs(NamedTuple):
    """When a sketch pays, and how large it may be."""

    patience: int  # A sketch is tried after so many products of one solve.
    renewal: int  # A sketch from an earlier step is replaced after so many products.
    entries: int  # The first sketch has at most so many entries.
    room: Callable[[], int]  # This returns the bytes that a sketch and its factor may take.
    claim: Callable[[int], None] | None = None  # This raises unless so many bytes are free now.


@inline
def octave(share: float) -> int:
    """Count the halvings from 1 down to `share`, up to OCTAVES."""
    # A double has its exponent in the 11 bits from bit 52. That is 1022 for values just below 1.
    bits = np.float64(share).view(np.int64)
    exponent = np.int64(bits >> 52) & 0x7FF
    halvings = max(1022 - exponent, 0)
    return min(halvings, OCTAVES)  # type: ignore[return-value]


def heaviest_octaves(counts: Indices, most: int) -> tuple[int, int]:
    """Return how many of the first octaves hold at most `most` entries, and what they hold."""
    totals = np.append(0, np.cumsum(counts[:OCTAVES]))
    octaves = int(np.searchsorted(totals, most, side="right")) - 1
    return octaves, int(totals[octaves])
