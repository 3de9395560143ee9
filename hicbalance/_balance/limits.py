"""Grading a mammalian library by its shares of long-range cis contacts and of trans contacts."""

from typing import Literal, NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Vector
from hicbalance._balance.distances import Library, first_far_diagonal, is_mammalian
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import Pixels
from hicbalance._jit import kernel

# A library is usable, or good, if this share of all its contacts are in cis and beyond 20 kb.
MIN_FAR_SHARE = 0.15
GOOD_FAR_SHARE = 0.40
FAR_SOURCE = "Rao et al. 2014, as in 4DN's pairsqc"
# A quarter or more of a mammal's cis contacts lie within 20 kb. So a library with more in trans
# than this cannot reach `MIN_FAR_SHARE`, and that shows with bins of any size.
MAX_TRANS_SHARE = 0.80
TRANS_SOURCE = "derived from Rao et al. 2014"
# From this many contacts on, the standard error of a share is under two percentage points.
MIN_CONTACTS = 1000
# A map with cis contacts on less of the genome than this is an extract of some chromosomes. It
# has lost trans contacts, or the cis contacts of the others, so its shares mean nothing.
MIN_COVERED_SHARE = 0.8


class Concern(NamedTuple):
    """A reason to warn of a sample: a figure, the limit that it crosses, and the limit's source."""

    kind: Literal["poor", "departs", "swapped"]
    figure: str
    value: float
    limit: float
    source: str
    message: str


class Grade(NamedTuple):
    """A library's grade. `word` is None where no limit applies, and `detail` then says why."""

    word: Literal["good", "usable", "poor"] | None
    detail: str
    concerns: tuple[Concern, ...] = ()


def grade(library: Library) -> Grade:
    exemption = _why_no_limit_applies(library)
    if exemption:
        return Grade(None, exemption)
    concerns = _crossed_limits(library.cis_share, library.far_share)
    if concerns:
        return Grade("poor", "; ".join(each.message for each in concerns), concerns)

    # With coarse bins only a lower bound of the share is known, and a low bound proves nothing.
    far = library.least_far_share
    if np.isnan(far) or far < MIN_FAR_SHARE:
        return Grade(None, "the bins are too coarse to count the contacts beyond 20 kb")
    amount = f"at least {far:.1%}" if np.isnan(library.far_share) else f"{far:.1%}"
    detail = (
        f"{amount} of its contacts are in cis beyond 20 kb, where {MIN_FAR_SHARE:.0%} is the "
        f"least and {GOOD_FAR_SHARE:.0%} is good ({FAR_SOURCE})"
    )
    return Grade("good" if far >= GOOD_FAR_SHARE else "usable", detail)


def _why_no_limit_applies(library: Library) -> str | None:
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


def _crossed_limits(cis_share: float, far_share: float) -> tuple[Concern, ...]:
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
    """A nearly free test of whether a library may be poor, from three sums of its pixels.

    Give `add` every run of pixels once, from any thread.
    """

    def __init__(self, genome: Genome, square: bool) -> None:
        self._square = square
        self._chromosome_ends = genome.per_bin(genome.offsets[1:].astype(np.int32))
        self._first_far = first_far_diagonal(genome)
        self._sums: list[tuple[float, float, float]] = []

    @classmethod
    def of(cls, genome: Genome, square: bool) -> "Screen | None":
        """Return a screen, unless no limit applies to the genome."""
        return cls(genome, square) if is_mammalian(genome) else None

    def add(self, pixels: Pixels) -> None:
        sums = _sum_kinds(
            pixels.rows,
            pixels.columns,
            pixels.counts,
            self._square,
            self._chromosome_ends,
            self._first_far or 0,
        )
        self._sums.append(sums)

    @property
    def crosses_a_limit(self) -> bool:
        total, cis, far = np.reshape(self._sums, (-1, 3)).sum(axis=0)
        if not total:
            return False
        far_share = far / total if self._first_far else np.nan
        return bool(_crossed_limits(cis / total, far_share))


@kernel
def _sum_kinds(
    rows: Ids, columns: Ids, counts: Vector, square: bool, chromosome_ends: Ids, first_far: int
) -> tuple[float, float, float]:
    """Sum all contacts, those in cis, and those in cis from the diagonal `first_far` on."""
    total = 0.0
    cis = 0.0
    far = 0.0
    for k in range(len(rows)):
        i = min(rows[k], columns[k])
        j = max(rows[k], columns[k])
        count = 0.0 if square & (rows[k] > columns[k]) else counts[k]
        in_cis = count if j < chromosome_ends[np.uint32(i)] else 0.0
        total += count
        cis += in_cis
        far += in_cis if j - i >= first_far else 0.0
    return total, cis, far
