"""Read the setting `resolutions`, which takes whatever `--resolutions` does.

A resolution is an int, in bp. A progression is a text, such as 10000N, B or 4DN. The workflow
needs the sizes itself, to compare those of two samples and to find one that divides them all.
"""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

_BP_PER_PREFIX = {"": 1, "K": 10**3, "M": 10**6}
_RESOLUTION = re.compile(
    r"""
    (?: (?P<number> [0-9]{1,18} (?:\.[0-9]+)? ) [ ]? (?: (?P<prefix>[KM]) (?:BP?)? | BP )? )?
    (?P<progression> [BN]? )
    """,
    re.VERBOSE,
)


def parse_resolution(term: str) -> int | str:
    """Turn 100kb into 100000, and the progression 10kn into 10000N."""
    text = term.upper()
    if text in ("4DN", "B", "N"):
        return text
    match = _RESOLUTION.fullmatch(text)
    size = Decimal(0)
    if match and match["number"]:
        size = Decimal(match["number"]) * _BP_PER_PREFIX[match["prefix"] or ""]
    if not size or size % 1:
        raise ValueError(
            f"{term!r} is neither a bin size, such as 5000 or 10kb, nor a progression, such as "
            "10000N or 4DN."
        )
    if match["progression"]:
        return f"{int(size)}{match['progression']}"
    return int(size)


def in_order(resolutions: Iterable[int | str]) -> list[int | str]:
    """Sort the sizes and then the progressions, so that a new order reruns no sample."""
    distinct = set(resolutions)
    sizes = sorted(term for term in distinct if isinstance(term, int))
    progressions = sorted(term for term in distinct if isinstance(term, str))
    return [*sizes, *progressions]


def common_divisor(resolutions: Sequence[int | str]) -> int | None:
    """Return the largest size that divides them all, or None if that depends on the input."""
    starts = [str(term).replace("4DN", "1000").rstrip("BN") for term in resolutions]
    # A bare B or N starts at the input's own resolution.
    if not starts or "" in starts:
        return None
    return math.gcd(*map(int, starts))
