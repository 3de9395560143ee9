"""The limits that a mammalian library is held to, and the maps that they apply to."""

from typing import Literal, NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Vector
from hicbalance._balance.distances import Library, first_far_diagonal, is_mammalian
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import Pixels
from hicbalance._jit import kernel

# Shares of all contacts that are in cis and beyond 20 kb.
MIN_FAR_SHARE = 0.15
GOOD_FAR_SHARE = 0.40
FAR_SOURCE = "Rao et al. 2014, as in 4DN's pairsqc"
# A quarter or more of a mammal's cis contacts lie within 20 kb. So a library with more in trans
# than this cannot reach `MIN_FAR_SHARE`, and that shows with bins of any size.
MAX_TRANS_SHARE = 0.80
TRANS_SOURCE = "derived from Rao et al. 2014"
# From this many contacts on, the standard error of a share is under two points.
MIN_CONTACTS = 1000
# An extract of some chromosomes has lost trans contacts, or the cis contacts of the others.
MIN_COVERED_SHARE = 0.8


class Concern(NamedTuple):
    """Why a sample is named: one of its figures, the limit that it crosses, and whose that is."""

    kind: Literal["poor", "departs", "swapped"]
    figure: str
    value: float
    limit: float
    source: str
    message: str


class Grade(NamedTuple):
    """`word` is None where no limit applies, and `detail` then says why."""

    word: Literal["good", "usable", "poor"] | None
    detail: str
    concerns: tuple[Concern, ...] = ()


def grade(library: Library) -> Grade:
    if exemption := _exemption(library):
        return Grade(None, exemption)
    if concerns := _crossed(library.cis_share, library.far_share):
        return Grade("poor", "; ".join(each.message for each in concerns), concerns)
    far = library.least_far_share
    if not far >= MIN_FAR_SHARE:
        return Grade(None, "the bins are too coarse to count the contacts beyond 20 kb")
    amount = f"at least {far:.1%}" if np.isnan(library.far_share) else f"{far:.1%}"
    detail = (
        f"{amount} of its contacts are in cis beyond 20 kb, where {MIN_FAR_SHARE:.0%} is the "
        f"least and {GOOD_FAR_SHARE:.0%} is good ({FAR_SOURCE})"
    )
    return Grade("good" if far >= GOOD_FAR_SHARE else "usable", detail)


def _exemption(library: Library) -> str | None:
    if not library.mammalian:
        return "the limits are for a whole mammalian genome, assembled into chromosomes"
    if library.contacts < MIN_CONTACTS:
        return f"there are under {MIN_CONTACTS:,} contacts"
    if library.covered_share < MIN_COVERED_SHARE:
        return "much of the genome has no cis contacts, so the map is not a whole library"
    if is_cis_only(library):
        return "there are no trans contacts, so the map is not a whole library"
    return None


def is_cis_only(library: Library) -> bool:
    return bool(np.isclose(library.cis_share, 1, rtol=0, atol=1e-9))


def _crossed(cis_share: float, far_share: float) -> tuple[Concern, ...]:
    concerns = []
    if far_share < MIN_FAR_SHARE:
        message = (
            f"{far_share:.1%} of its contacts are in cis beyond 20 kb, and the least for a mammal "
            f"is {MIN_FAR_SHARE:.0%} ({FAR_SOURCE})"
        )
        concerns.append(
            Concern("poor", "share_beyond_20kb", far_share, MIN_FAR_SHARE, FAR_SOURCE, message)
        )
    trans_share = 1 - cis_share
    if trans_share > MAX_TRANS_SHARE:
        message = (
            f"{trans_share:.1%} of its contacts are in trans, and the most for a mammal is "
            f"{MAX_TRANS_SHARE:.0%} ({TRANS_SOURCE})"
        )
        concerns.append(
            Concern("poor", "trans_share", trans_share, MAX_TRANS_SHARE, TRANS_SOURCE, message)
        )
    return tuple(concerns)


class Screen:
    """Three sums of a map's pixels, which cost next to nothing and tell if it may be poor.

    Give `add` every run of pixels once, from any thread.
    """

    def __init__(self, genome: Genome, square: bool) -> None:
        self._square = square
        self._ends = np.repeat(genome.offsets[1:].astype(np.int32), np.diff(genome.offsets))
        self._first_far = first_far_diagonal(genome)
        self._sums: list[tuple[float, float, float]] = []

    @classmethod
    def of(cls, genome: Genome, square: bool) -> "Screen | None":
        """Return a screen, unless no limit applies to the genome."""
        return cls(genome, square) if is_mammalian(genome) else None

    def add(self, pixels: Pixels) -> None:
        self._sums.append(_sum_kinds(*pixels[:3], self._square, self._ends, self._first_far or 0))

    @property
    def crosses_a_limit(self) -> bool:
        total, cis, far = np.reshape(self._sums, (-1, 3)).sum(axis=0)
        if not total:
            return False
        return bool(_crossed(cis / total, far / total if self._first_far else np.nan))


@kernel
def _sum_kinds(
    rows: Ids, columns: Ids, counts: Vector, square: bool, ends: Ids, first_far: int
) -> tuple[float, float, float]:
    total = cis = far = 0.0
    for k in range(len(rows)):
        i = min(rows[k], columns[k])
        j = max(rows[k], columns[k])
        count = 0.0 if square & (rows[k] > columns[k]) else counts[k]
        in_cis = count if j < ends[np.uint32(i)] else 0.0
        total += count
        cis += in_cis
        far += in_cis if j - i >= first_far else 0.0
    return total, cis, far
