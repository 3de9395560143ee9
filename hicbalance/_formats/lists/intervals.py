"""Rows that begin with contig, start and end twice over: do they hold bins, or reads?"""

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


def read_intervals(
    rows: Sequence[list[str]], sides: Sequence[Sequence[int]] = ((0, 1, 2), (3, 4, 5))
) -> list[Interval]:
    """Return the distinct intervals in order. `sides` has the places of their three fields."""
    found = set()
    for cells in rows:
        for contig, start, end in sides:
            try:
                ends = [int(_POSITION.parse(cells[place])) for place in (start, end)]
                found.add(Interval(cells[contig], *ends))
            except (ValueError, IndexError):
                continue  # The parser will name the line.
    return sorted(found)


def are_ordered(rows: Sequence[list[str]]) -> bool:
    """Tell starts and ends from a position and a strand that is written as a number."""
    found = read_intervals(rows)
    ordered = sum(interval.start <= interval.end for interval in found)
    return ordered > 0 and 2 * ordered >= len(found)


def common_size(found: Sequence[Interval]) -> int | None:
    """Return the size of the bins, if these are bins of one size. Starts may count from 1."""
    for origin in (0, 1):
        step = math.gcd(*(interval.start - origin for interval in found))
        widest = max((interval.end - interval.start + origin for interval in found), default=0)
        if widest <= 1 or 0 < step < widest:
            continue
        # An end may be the bin's last base, and the widest bin may be a contig's short last one.
        sizes = (widest, widest + 1, step)
        return next(size for size in sizes if step % size == 0)
    return None


def are_bins(rows: Sequence[list[str]]) -> bool:
    """Tell whether a number after the intervals is a pixel's count, or a read's name or score."""
    if not are_ordered(rows):
        return False
    found = read_intervals(rows)
    if common_size(found):
        return True
    overlap = any(a.contig == b.contig and b.start < a.end - 1 for a, b in pairwise(found))
    widths = Counter(interval.end - interval.start for interval in found)
    # Bins never overlap, and restriction fragments do not have one length as reads do.
    if overlap or 2 * max(widths.values()) > len(found):
        return False
    raise InputError(
        "its intervals may be reads or bins of varying size, so column 7 may or may not be a "
        f"count. Give {flag('format', 'bedpe')} or {flag('format', 'bg2')}."
    )
