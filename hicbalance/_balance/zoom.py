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
LIKE_BASES = 1000  # From here on, a factor for variable bins was probably meant as a length.
_PREFIXES = {"k": 10**3, "m": 10**6}
_TERM = re.compile(r"(?:([0-9]{1,18}(?:\.[0-9]+)?) ?(([km])(?:bp?)?|bp)?)?([bn]?)")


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
    number, unit, prefix, style = match.groups()
    size = Decimal(number or 0) * _PREFIXES.get(prefix, 1)
    # Without a unit, 5.000 may well be five thousand.
    doubtful = not unit and re.search(r"\.[0-9]{3}", term)
    return (0, None) if doubtful or size % 1 or (number and not size) else (int(size), style)


def find_region(genome: Genome, region: str | tuple[str, int, int | None]) -> range:
    """Return the bins that chr2, chr2:10M-15M, chr2:10,000,000- or such a triple touches."""
    name, start, end = _region(genome, region) if isinstance(region, str) else region
    if name not in genome.names:
        raise InputError(f"there is no chromosome {name!r}")
    bins = genome.between(name, start or 0, end)
    if not bins or (end is not None and end <= (start or 0)):
        raise InputError(f"no bin lies in {region}")
    return bins


def _region(genome: Genome, text: str) -> tuple[str, int, int | None]:
    if text in genome.names or ":" not in text:  # A name can itself hold a colon.
        return text, 0, None
    name, _, span = text.rpartition(":")
    # Commas may only part thousands: 1,5M could be a decimal.
    start, dash, end = re.sub(r",(?=\d{3}(?!\d))", "", span).replace("\u2013", "-").partition("-")
    places = [(0, "") if re.fullmatch("0[kKmM]?b?", t) else _parse(t) for t in (start, end or "0")]
    if not dash or any(style != "" for _, style in places):
        raise InputError(f"{text!r} is not a region like chr2:10M-15M")
    return name, places[0][0], places[1][0] if end else None


def expand(
    terms: Sequence[str],
    base: int,
    breadth: int,
    warn: Callable[[str], None],
    variable: bool = False,
) -> set[int]:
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
        if variable and base < LIKE_BASES <= start:
            said = f"the bins vary in size, so {flag('resolutions', start)} joins {start:,} of them"
            if start > stop or not term.lower().rstrip("bn").isdecimal():
                raise InputError(f"{said}, and is no size in bp. Give factors, such as 2,5,10.")
            warn(f"{said}, and is no size in bp.")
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
    size = genome.binsize * factor if genome.binsize else common_width(ends - starts, offsets)
    return Genome(genome.names, offsets, starts, ends, size), np.cumsum(leads, dtype=np.int32) - 1


def common_width(widths: Indices, offsets: Indices) -> int | None:
    """Return the bin size if it is fixed. As for cooler, one bin a chromosome does not show it."""
    inner = np.delete(widths, offsets[1:][np.diff(offsets) > 0] - 1)
    return int(inner[0]) if len(inner) and inner.min() == widths.max() else None
