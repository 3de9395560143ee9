"""What a filter is, and what filtering gives."""

from collections.abc import Callable
from typing import NamedTuple

from hicbalance._arrays import Bytes, Mask
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._contacts.base import Coverage

Cut = tuple[Mask, float, float]  # The bins that it takes, and the range of the cutoffs.


class Filter(NamedTuple):
    """It runs unless its option is 0. `cut` gets that option's value, and may find no cutoff."""

    cut: Callable[[Coverage, Problem, float], Cut | None]
    reason: Reason
    relax: str  # What to do to the option to keep more bins.
    unit: str = "contacts"
    side: int = -1  # It masks what lies below its cutoff or, if this is 1, above.


class Cutoff(NamedTuple):
    """What one filter asks of a bin, and how many non-empty bins it takes.

    `least` and `most` are in partners for ``min_nnz`` and in contacts for the others. They
    differ for ``mad_max`` and ``mad_high``, whose cutoffs depend on the chromosome.
    """

    option: str
    least: float
    most: float
    removes: int


class Filtered(NamedTuple):
    """A mask: the reason for each bin, 0 where it may get a weight."""

    reasons: Bytes
    cutoffs: tuple[Cutoff, ...]
    occupied: Mask  # The non-empty bins.
    median_partners: float  # Among them.
