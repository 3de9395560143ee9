"""The resolutions of a multi-resolution map: which are wanted, what each is made from, its bins.

The *size* of a resolution is its bin size. With variable bins it is how many of the original bins
make one. Regions such as chr2:10M-15M are read here too, since they write lengths in the same way.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal
from itertools import count
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices
from hicbalance._balance.genome import Genome
from hicbalance._errors import InputError, OptionError, flag

# A progression stops where the whole map fits one of HiGlass's tiles, which have so many bins.
HIGLASS_TILE_BINS = 256
# With variable bins, a factor of this or more was probably meant as a length in bases.
MIN_LENGTH_LIKE_FACTOR = 1000
# cooler's 4DN stands for these sizes, and the progression after them.
_4DN_SIZES = {1000, 2000}
_4DN_PROGRESSION = "5000n"

_BASES_BY_PREFIX = {"k": 10**3, "m": 10**6}
_TERM = re.compile(
    r"""
    (?:
        (?P<number> [0-9]{1,18} (?:\.[0-9]+)? ) [ ]?
        (?P<unit> (?P<prefix>[km]) (?:bp?)? | bp )?
    )?
    (?P<progression> [bn]? )
    """,
    re.VERBOSE,
)
_THOUSANDS_COMMA = re.compile(r",(?=\d{3}(?!\d))")
_ZERO = re.compile("0[kKmM]?b?")


class _Term(NamedTuple):
    """A size such as 5kb, or a progression such as 5000N."""

    size: int  # This is 0 for a progression that names no first size.
    progression: str  # This is b for doubling, n for 1, 2, 5, 10…, or empty for a single size.


def terms_of(given: object) -> tuple[str, ...]:
    """Split one value or several at their commas."""
    values = np.ravel(np.array(given, dtype=object))
    text = ",".join(str(value) for value in values)
    return tuple(term.strip() for term in text.split(","))


def bin_sizes(given: object) -> list[int]:
    """Read sizes such as 5000, 5kb and 1Mb, to choose among stored matrices. None chooses all."""
    if given is None:
        return []
    sizes = []
    for text in dict.fromkeys(terms_of(given)):
        size = _parse_length(text)
        if size is None:
            raise OptionError(
                f"{flag('resolutions')} takes bin sizes, separated by commas, as in 10000,50kb. "
                f"{text!r} is none."
            )
        sizes.append(size)
    return sizes


def _parse_term(text: str) -> _Term | None:
    match = _TERM.fullmatch(text.lower())
    if not text or not match:
        return None
    if not match["number"]:
        return _Term(0, match["progression"])
    # Without a unit, 5.000 may well be five thousand.
    if not match["unit"] and re.search(r"\.[0-9]{3}", text):
        return None
    size = Decimal(match["number"]) * _BASES_BY_PREFIX.get(match["prefix"], 1)
    if size == 0 or size % 1 != 0:
        return None
    return _Term(int(size), match["progression"])


def _parse_length(text: str) -> int | None:
    """Read a positive number of bases."""
    term = _parse_term(text)
    if term is None or term.progression:
        return None
    return term.size


def find_region(genome: Genome, region: str | tuple[str, int, int | None]) -> range:
    """Return the bins that chr2, chr2:10M-15M, chr2:10,000,000- or such a triple touches."""
    name, start, end = _parse_region(genome, region) if isinstance(region, str) else region
    if name not in genome.names:
        raise InputError(f"there is no chromosome {name!r}")
    start = start or 0
    bins = genome.between(name, start, end)
    is_backwards = end is not None and end <= start
    if not bins or is_backwards:
        raise InputError(f"no bin lies in {region}")
    return bins


def _parse_region(genome: Genome, text: str) -> tuple[str, int, int | None]:
    if text in genome.names or ":" not in text:  # A name can itself hold a colon.
        return text, 0, None
    name, _, span = text.rpartition(":")
    # A comma is dropped only where it parts thousands, since 1,5M could be a decimal.
    span = _THOUSANDS_COMMA.sub("", span)
    span = span.replace("\N{EN DASH}", "-")
    start_text, dash, end_text = span.partition("-")
    start = _parse_position(start_text)
    end = _parse_position(end_text)
    if not dash or start is None or (end_text and end is None):
        raise InputError(f"{text!r} is not a region like chr2:10M-15M")
    return name, start, end


def _parse_position(text: str) -> int | None:
    return 0 if _ZERO.fullmatch(text) else _parse_length(text)


def expand(
    terms: Sequence[str],
    base: int,
    breadth: int,
    warn: Callable[[str], None],
    variable: bool = False,
) -> set[int]:
    """Read sizes, and cooler's progressions: B, N, 1000B, 1000N and 4DN.

    `base` is the finest stored size, and `breadth` is the size at which the map would be one bin.
    """
    coarsest = (breadth + HIGLASS_TILE_BINS - 1) // HIGLASS_TILE_BINS
    sizes: set[int] = set()
    for text in terms:
        if text.lower() == "4dn":
            sizes |= _4DN_SIZES
            text = _4DN_PROGRESSION
        term = _parse_term(text)
        if term is None:
            raise OptionError(
                f"{flag('resolutions')} takes bin sizes and progressions, separated by "
                f"commas, as in 5kb,10000N, B or 4DN. {text!r} is neither."
            )
        start = term.size or base
        if variable and base < MIN_LENGTH_LIKE_FACTOR <= start:
            _question_factor(text, start, coarsest, warn)
        if not term.progression:
            sizes.add(start)
        elif start <= coarsest:
            sizes.update(_progression(start, term.progression, coarsest))
        else:
            warn(
                f"{flag('resolutions', text)} adds no resolution: at {start} the map is under "
                f"{HIGLASS_TILE_BINS} bins wide already."
            )
    return sizes


def _question_factor(text: str, factor: int, coarsest: int, warn: Callable[[str], None]) -> None:
    """Warn of a factor for variable bins that looks like a length, or refuse it if it is one."""
    message = (
        f"the bins vary in size, so {flag('resolutions', factor)} joins {factor:,} of them, and "
        "is no size in bp."
    )
    has_unit = not text.lower().rstrip("bn").isdecimal()
    if has_unit or factor > coarsest:
        raise InputError(f"{message} Give factors, such as 2,5,10.")
    warn(message)


def _progression(start: int, letter: str, coarsest: int) -> Iterator[int]:
    for step in count():
        if letter == "b":
            size = start * 2**step
        else:
            decade, place = divmod(step, 3)
            size = start * (1, 2, 5)[place] * 10**decade
        if size > coarsest:
            return
        yield size


def lineage(stored: Collection[int], wanted: Collection[int]) -> dict[int, int | None]:
    """List the sizes to go through, finest first, each with the size that it is made from.

    That is the coarsest one that divides it, or None if it is stored and only has to be loaded.
    """
    parents: dict[int, int | None] = {}
    for size in sorted(wanted):
        divisors = [other for other in (*stored, *parents) if size % other == 0]
        if not divisors:
            present = ", ".join(str(other) for other in sorted(stored))
            raise InputError(
                f"the resolution {size} is not a multiple of any that it has ({present}). "
                f"Choose from {present} and their multiples."
            )
        parent = max(divisors)
        parents[size] = None if size in stored else parent
        # A stored parent has to be loaded, even if it is not wanted.
        parents.setdefault(parent, None)
    return dict(sorted(parents.items()))


def merge_bins(genome: Genome, factor: int) -> tuple[Genome, Ids]:
    """Join every `factor` bins of each chromosome. Also return each old bin's new id."""
    chromosome_starts = np.repeat(genome.offsets[:-1], np.diff(genome.offsets))
    is_first = (np.arange(genome.bins) - chromosome_starts) % factor == 0
    del chromosome_starts
    firsts = np.flatnonzero(is_first)
    lasts = np.append(firsts[1:], genome.bins) - 1
    starts = genome.starts[firsts]
    ends = genome.ends[lasts]
    offsets = np.searchsorted(firsts, genome.offsets)
    binsize = genome.binsize * factor if genome.binsize else common_width(ends - starts, offsets)
    new_ids = np.cumsum(is_first, dtype=np.int32) - 1
    return Genome(genome.names, offsets, starts, ends, binsize), new_ids


def common_width(widths: Indices, offsets: Indices) -> int | None:
    """Return the bin size, if it is fixed.

    The last bin of a chromosome may be shorter. So, as in cooler, a map whose chromosomes are one
    bin each has no bin size.
    """
    has_bins = np.diff(offsets) > 0
    last_bins = offsets[1:][has_bins] - 1
    inner_widths = np.delete(widths, last_bins)
    if len(inner_widths) and inner_widths.min() == widths.max():
        return int(inner_widths[0])
    return None
