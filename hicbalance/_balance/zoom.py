"""The levels of a multi-resolution map: which there are, what each is made from, and its bins.

A level's size is its bin size. With variable bins it is how many of the original bins make one.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal
from itertools import count, takewhile

import numpy as np

from hicbalance._arrays import Ids, Indices
from hicbalance._balance.genome import Genome
from hicbalance._errors import InputError, OptionError, flag

TILE = 256  # A progression stops where the whole map fits one of HiGlass's tiles.
_UNITS = {
    "": 1,
    "bp": 1,
    "k": 10**3,
    "kb": 10**3,
    "kbp": 10**3,
    "m": 10**6,
    "mb": 10**6,
    "mbp": 10**6,
}
_TERM = re.compile(rf"(?:([0-9]{{1,18}}(?:\.[0-9]+)?) ?({'|'.join(sorted(_UNITS)[::-1])}))?([bn]?)")


def terms_of(given: object) -> tuple[str, ...]:
    """Split one value or several at their commas. 1e4 is read as 10000."""
    listed = ",".join(map(str, np.ravel(np.array(given, dtype=object))))
    return tuple(term.strip() for term in listed.split(","))


def bin_sizes(given: object) -> list[int]:
    """Read sizes such as 5000, 5kb and 1Mb, to choose among stored matrices. None chooses all."""
    terms = {term: _parse(term) for term in (() if given is None else terms_of(given))}
    for term, (size, style) in terms.items():
        if style or not size:
            raise OptionError(
                f"{flag('resolutions')} takes bin sizes, separated by commas, as in 10000,50kb. "
                f"{term!r} is none."
            )
    return [size for size, _ in terms.values()]


def _parse(term: str) -> tuple[int, str | None]:
    """Return a size or 0, and the letter of a progression. The letter is None for nonsense."""
    if not term or not (match := _TERM.fullmatch(term.lower())):
        return 0, None
    size = Decimal(match[1] or 0) * _UNITS[match[2] or ""]
    # Without a unit, 5.000 may well be five thousand.
    doubtful = not match[2] and re.search(r"\.[0-9]{3}", term)
    return (0, None) if doubtful or size % 1 or (match[1] and not size) else (int(size), match[3])


def expand(terms: Sequence[str], base: int, breadth: int, warn: Callable[[str], None]) -> set[int]:
    """Read sizes, and cooler's progressions: B, N, 1000B, 1000N and 4DN.

    `breadth` is the size at which the whole map would be one bin.
    """
    stop = -(-breadth // TILE)
    sizes: set[int] = set()
    for term in terms:
        if term.lower() == "4dn":
            sizes, term = sizes | {1000, 2000}, "5000n"
        start, style = _parse(term)
        if style is None:
            raise OptionError(
                f"{flag('resolutions')} takes bin sizes and progressions, separated by "
                f"commas, as in 5kb,10000N, B or 4DN. {term!r} is neither."
            )
        start = start or base
        found = set(takewhile(stop.__ge__, _progression(start, style))) if style else {start}
        if not found:
            warn(
                f"{flag('resolutions', term)} adds no level: at {start} the map is under {TILE} "
                "bins wide already."
            )
        sizes |= found
    return sizes


def _progression(start: int, style: str) -> Iterator[int]:
    for k in count():
        yield start * (2**k if style == "b" else (1, 2, 5)[k % 3] * 10 ** (k // 3))


def lineage(stored: Collection[int], wanted: Collection[int]) -> dict[int, int | None]:
    """List the levels to go through, finest first, with the parent of each that is not stored."""
    parents: dict[int, int | None] = {}
    for size in sorted(wanted):
        if not (divisors := [other for other in (*stored, *parents) if size % other == 0]):
            present = ", ".join(map(str, sorted(stored)))
            raise InputError(
                f"the resolution {size} is not a multiple of any that it has ({present}). "
                f"Choose from {present} and their multiples."
            )
        parents[size] = None if size in stored else max(divisors)
        parents.setdefault(max(divisors), None)
    return dict(sorted(parents.items()))


def merge_bins(genome: Genome, factor: int) -> tuple[Genome, Ids]:
    """Join every `factor` bins of each chromosome. Also return each old bin's new id."""
    places = np.arange(genome.bins) - np.repeat(genome.offsets[:-1], np.diff(genome.offsets))
    leads = places % factor == 0
    firsts = np.flatnonzero(leads)
    starts, ends = genome.starts[firsts], genome.ends[np.r_[firsts[1:], genome.bins] - 1]
    offsets = np.searchsorted(firsts, genome.offsets)
    merged = Genome(genome.names, offsets, starts, ends, common_width(ends - starts, offsets))
    return merged, np.cumsum(leads, dtype=np.int32) - 1


def common_width(widths: Indices, offsets: Indices) -> int | None:
    """Return the bin size if it is fixed. As for cooler, one bin a chromosome does not show it."""
    inner = np.delete(widths, offsets[1:][np.diff(offsets) > 0] - 1)
    return int(inner[0]) if len(inner) and inner.min() == widths.max() else None
