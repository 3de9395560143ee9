"""The levels of a multi-resolution map: which there are, what each is made from, and its bins.

A level's size is its bin size. With variable bins it is how many of the original bins make one.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import count, takewhile

import numpy as np

from hicbalance._arrays import Ids, Indices
from hicbalance._balance.genome import Genome
from hicbalance._errors import InputError, OptionError, flag

TILE = 256  # A progression stops where the whole map fits one of HiGlass's tiles.
_TERM = re.compile(r"(0*[1-9][0-9]{0,17})?([bn]?)")


def expand(terms: Sequence[str], base: int, breadth: int, warn: Callable[[str], None]) -> set[int]:
    """Read sizes, and cooler's progressions: B, N, 1000B, 1000N and 4DN.

    `breadth` is the size at which the whole map would be one bin.
    """
    stop = -(-breadth // TILE)
    sizes: set[int] = set()
    for term in (term.strip() for listed in terms for term in listed.split(",")):
        if term.lower() == "4dn":
            sizes, term = sizes | {1000, 2000}, "5000n"
        if not term or not (match := _TERM.fullmatch(term.lower())):
            raise OptionError(
                f"{flag('resolutions')} takes bin sizes in bp and progressions, separated by "
                f"commas, as in 5000,10000N, B or 4DN. {term!r} is neither."
            )
        start, style = int(match[1] or base), match[2]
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
    binsize = common_width(ends - starts, offsets)
    return Genome(genome.names, offsets, starts, ends, binsize), np.cumsum(
        leads, dtype=np.int32
    ) - 1


def common_width(widths: Indices, offsets: Indices) -> int | None:
    """Return the bin size if it is fixed. As for cooler, one bin a chromosome does not show it."""
    inner = np.delete(widths, offsets[1:][np.diff(offsets) > 0] - 1)
    return int(inner[0]) if len(inner) and inner.min() == widths.max() else None
