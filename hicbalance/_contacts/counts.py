"""Whether the values of a map are counts of contacts, and what one contact is worth."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._contacts.pixels import Pixels, ValidPixels, are_whole
from hicbalance._jit import kernel


class CountSummary(NamedTuple):
    """The positive values in a run of pixels."""

    whole: bool
    pixels: int
    smallest: float
    smallest_pixels: int  # So many pixels have the smallest value.

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        counts = pixels.counts
        whole = isinstance(pixels, ValidPixels) or are_whole(counts)
        positive, smallest, ties = _survey(counts)
        return cls(whole, positive, smallest, ties)


def one_contact(runs: Sequence[CountSummary]) -> float | None:
    """Return the value of one contact, or None if the map does not hold counts.

    Most pixels of a shallow map have one contact, so the map shows any constant that it has been
    multiplied by. Pipelines do that to bring samples or cells to one total.
    """
    smallest = min((run.smallest for run in runs), default=np.inf)
    smallest_pixels = sum(run.smallest_pixels for run in runs if run.smallest == smallest)
    pixels = sum(run.pixels for run in runs)
    if 2 * smallest_pixels > pixels:
        return smallest
    if all(run.whole for run in runs):
        return 1.0
    return None


def as_contacts(values: Vector, one_contact: float) -> Vector:
    """Turn the values of a scaled map back into contacts."""
    if one_contact == 1:
        return values
    # Without rounding, bins that have equal numbers of contacts could differ in the last bits.
    return np.round(values / one_contact, 3)


@kernel
def _survey(counts: Vector) -> tuple[int, float, int]:
    """Return the number of positive counts, the smallest of them, and how often that occurs."""
    # Positive floats sort as their bits do, and only an integer minimum vectorises.
    none = np.float64(np.inf).view(np.int64)
    bits = counts.view(np.int64)
    least = none
    positive = 0
    for k in range(len(bits)):
        least = min(least, bits[k] if bits[k] > 0 else none)
        positive += bits[k] > 0
    ties = 0
    for k in range(len(bits)):
        ties += bits[k] == least
    return positive, np.int64(least).view(np.float64), ties
