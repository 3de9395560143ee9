"""Pixels as a source delivers them, and the checks that stand between them and the kernels."""

from typing import NamedTuple, Protocol

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._errors import InputError
from hicbalance._jit import kernel

# A tile's number and a bin's two forest nodes must each fit 31 bits.
MAX_BINS = 1 << 29
MAX_PIXELS = 1 << 40
MAX_COUNT = 1e150  # Leaves room to add counts up, and to square the sums.


class Pixels(NamedTuple):
    """A run of a pixel table. Ids that do not fit 32 bits are clipped, and so out of range."""

    rows: Ids
    columns: Ids
    counts: Vector
    checksum: int = 0  # Of the stored bytes, where there are any.


class Triplets(NamedTuple):
    """A batch of pixels on its way to a new file."""

    rows: Indices
    columns: Indices
    counts: Vector


class PixelSource(Protocol):
    """A pixel table that any thread may read."""

    @property
    def size(self) -> int: ...

    @property
    def square(self) -> bool:
        """Whether both triangles are stored."""

    @property
    def grain(self) -> int:
        """How many pixels must be decoded to get at one."""

    @property
    def distinct(self) -> bool:
        """Whether its format rules out repeated pixels, so that their order does not matter."""

    @property
    def warnings(self) -> tuple[str, ...]:
        """What reading it has had to leave out."""

    def read(self, lo: int, hi: int) -> Pixels: ...

    def describe(self, index: int) -> str:
        """Name a pixel with its values as stored."""


def read_checked(source: PixelSource, lo: int, hi: int, bins: int) -> tuple[Pixels, bool]:
    """Read pixels, refusing bad ones, and tell whether they are sorted with no repeats."""
    pixels = source.read(lo, hi)
    rows, columns, counts, _ = pixels
    bad, disorder = _inspect(rows, columns, counts, bins, source.square)
    if bad:
        outside = (np.minimum(rows, columns) < 0) | (np.maximum(rows, columns) >= bins)
        first = int(np.argmax(outside | ~((counts >= 0) & (counts <= MAX_COUNT))))
        cause = (
            f"bin ids must be from 0 to {bins - 1}"
            if outside[first]
            else f"counts must be numbers from 0 to {MAX_COUNT:g}"
        )
        raise InputError(f"{source.describe(lo + first)} is invalid: {cause}")
    return pixels, not disorder


@kernel
def _inspect(rows: Ids, columns: Ids, counts: Vector, bins: int, square: bool) -> tuple[int, int]:
    bad = disorder = 0
    for k in range(len(rows)):
        bad |= (min(rows[k], columns[k]) < 0) | (max(rows[k], columns[k]) >= bins)
        bad |= not ((counts[k] >= 0) & (counts[k] <= MAX_COUNT))
        disorder |= (rows[k] > columns[k]) & (not square)
    for k in range(len(rows) - 1):
        behind = (rows[k + 1] == rows[k]) & (columns[k + 1] <= columns[k])
        disorder |= (rows[k + 1] < rows[k]) | behind
    return bad, disorder


@kernel
def are_whole(counts: Vector) -> bool:
    fractions = 0
    for k in range(len(counts)):
        fractions += counts[k] != np.floor(counts[k])
    return fractions == 0
