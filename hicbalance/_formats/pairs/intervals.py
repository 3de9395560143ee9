"""Telling bins from reads, in rows that give each side as a contig, a start and an end."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from hicbalance._errors import InputError, flag
from hicbalance._formats.text.columns import TableColumn

_POSITION = TableColumn("position", int)


class Interval(NamedTuple):
    contig: str
    start: int
    end: int


class SidePlaces(NamedTuple):
    """The columns of one side of a row, counted from 0."""

    contig: int
    start: int
    end: int


# BEDPE and bg2 both begin with these six columns.
_LEADING_SIDES = (SidePlaces(0, 1, 2), SidePlaces(3, 4, 5))


def read_intervals(
    rows: Sequence[list[str]], sides: Sequence[SidePlaces] = _LEADING_SIDES
) -> list[Interval]:
    """Return the distinct intervals of some rows, sorted."""
    found = set()
    for cells in rows:
        for side in sides:
            try:
                start = int(_POSITION.parse(cells[side.start]))
                end = int(_POSITION.parse(cells[side.end]))
                found.add(Interval(cells[side.contig], start, end))
            except (ValueError, IndexError):
                continue  # The parser will refuse this row later, with its line number.
    return sorted(found)


def are_ordered(rows: Sequence[list[str]]) -> bool:
    """Tell whether most ends follow their starts. A strand that is written as 0 or 16 does not."""
    found = read_intervals(rows)
    ordered = sum(interval.start <= interval.end for interval in found)
    return ordered > 0 and 2 * ordered >= len(found)


def common_size(found: Sequence[Interval]) -> int | None:
    """Return the bin size, if the intervals are bins of one size. Starts may count from 0 or 1."""
    for origin in (0, 1):
        step = math.gcd(*(interval.start - origin for interval in found))
        widths = (interval.end - interval.start + origin for interval in found)
        widest = max(widths, default=0)
        if widest <= 1 or 0 < step < widest:
            continue
        # An end may be the bin's last base, and the widest bin may be a contig's short last one.
        possible_sizes = (widest, widest + 1, step)
        return next(size for size in possible_sizes if step % size == 0)
    return None


def are_bins(rows: Sequence[list[str]]) -> bool:
    """Tell whether the intervals are bins, so that a number after them is a count.

    After the intervals of reads, a number is a name or a score. Raise if they could be either.
    """
    if not are_ordered(rows):
        return False
    found = read_intervals(rows)
    if common_size(found):
        return True
    # Bins never overlap, and restriction fragments do not share one length as reads do.
    if _any_overlap(found) or _most_have_one_width(found):
        return False
    raise InputError(
        "its intervals may be reads or bins of varying size, so column 7 may or may not be a "
        f"count. Give {flag('format', 'bedpe')} or {flag('format', 'bg2')}."
    )


def _any_overlap(found: Sequence[Interval]) -> bool:
    """Look for an overlap in sorted intervals. Inclusive ends let neighbours share one base."""
    return any(
        before.contig == after.contig and after.start < before.end - 1
        for before, after in pairwise(found)
    )


def _most_have_one_width(found: Sequence[Interval]) -> bool:
    widths = Counter(interval.end - interval.start for interval in found)
    return 2 * max(widths.values()) > len(found)
