"""The loop that turns a list's rows into keys. It takes plain rows, and hands back the others.

Text is searched eight bytes at a time, and a contig is found by a hash of its name.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import boolean
from numba.extending import intrinsic
from numpy import uint64 as U  # Numba checks a signed index for being negative.
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Indices, Vector, wide
from hicbalance._jit import inline, kernel

# What becomes of a row. Those from ODD on are handed back.
CAUSES = ("kept", "unmapped", "duplicate", "unknown_contig", "low_mapq", "same_fragment")
KEPT, UNMAPPED, DUPLICATE, UNKNOWN, LOW_MAPQ, SAME_FRAGMENT, ODD, OUTSIDE = range(8)
ABSENT = -1
BANG, DD = ord("!"), U(int.from_bytes(b"DD"))
Words = NDArray[np.uint64]


class Rules(NamedTuple):
    """The places of a row's fields, from 0 and perhaps `ABSENT`, and how to read them."""

    chrom1: int
    pos1: int
    chrom2: int
    pos2: int
    score: int = ABSENT
    kind: int = ABSENT
    mapq1: int = ABSENT
    mapq2: int = ABSENT
    fragment1: int = ABSENT
    fragment2: int = ABSENT
    separator: int = 9
    newline: int = 10
    origin: int = 1  # The first position of a contig.
    min_mapq: int = 0
    least_fragment: int = 0  # Lower numbers are dummies.
    width: int = 0  # A row with fewer fields was cut, perhaps within a position.


def name_table(ids: Mapping[bytes, int]) -> tuple[Words, Indices]:
    """Return open-addressed slots: each one's hash, and its contig or `ABSENT`."""
    size = 4 << len(ids).bit_length()
    hashes, contigs = np.zeros(size, np.uint64), np.full(size, ABSENT)
    text, ends = np.frombuffer(b"".join([*ids, bytes(8)]), np.uint8), np.cumsum([0, *map(len, ids)])
    _fill(text, ends, np.fromiter(ids.values(), np.int64), hashes, contigs)
    return hashes, contigs


@intrinsic  # type: ignore[untyped-decorator]
def _trailing_zeros(_: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(boolean, False))

    return word(word), build


@inline
def _word_at(data: Bytes, at: np.uint64) -> np.uint64:
    """Read eight bytes, which the compiler does in one load."""
    word = np.uint64(0)
    for k in range(8):
        word |= np.uint64(data[at + np.uint64(k)]) << np.uint64(8 * k)
    return word


@inline
def _matches(word: U, byte: int) -> U:
    """Set the top bit of the first byte that is `byte`. Later bits mean nothing."""
    rest = word ^ U(byte) * U(0x0101010101010101)
    return (rest - U(0x0101010101010101)) & ~rest & U(0x8080808080808080)


@kernel
def _find(text: Bytes, at: U, one: int, other: int) -> U:
    while True:
        word = _word_at(text, at)
        found = _matches(word, one) | _matches(word, other)
        if found:
            return at + (U(_trailing_zeros(found)) >> U(3))
        at += U(8)


@kernel
def _slot(text: Bytes, lo: U, hi: U, hashes: Words) -> tuple[U, U]:
    """Return a name's hash, and the slot that has it or is free for it."""
    value = hi - lo
    while lo < hi:
        word = _word_at(text, lo) << U(8) * (U(8) - min(U(8), hi - lo))
        value = (value ^ value >> U(29) ^ word) * U(0x9E3779B97F4A7C15)
        value, lo = (value ^ value >> U(32)) * U(0xD6E8FEB86659FD93), lo + U(8)
    value, last = value | U(1), U(len(hashes) - 1)
    slot = value >> U(32) & last
    while hashes[slot] and hashes[slot] != value:
        slot = slot + U(1) & last
    return value, slot


@kernel
def _fill(text: Bytes, ends: Indices, ids: Indices, hashes: Words, contigs: Indices) -> None:
    for k in range(len(ids)):
        value, slot = _slot(text, U(ends[k]), U(ends[k + 1]), hashes)
        hashes[slot], contigs[slot] = value, ids[k]


@kernel
def _whole(text: Bytes, lo: U, hi: U) -> int:
    """Read up to 16 digits, the last eight of them at once. Return -1 for anything else."""
    if hi <= lo or hi - lo > U(16):
        return -1
    high, wrong = 0, False
    while hi - lo > U(8):
        digit = wide(text[lo]) - 48
        high, wrong, lo = 10 * high + digit, wrong or not 0 <= digit <= 9, lo + U(1)
    word = (_word_at(text, lo) ^ U(0x3030303030303030)) << U(8) * (U(8) - (hi - lo))
    if wrong or (word | word + U(0x0606060606060606)) & U(0xF0F0F0F0F0F0F0F0):
        return -1
    word = (word * U(10) + (word >> U(8))) & U(0x00FF00FF00FF00FF)
    word = (word * U(100) + (word >> U(16))) & U(0x0000FFFF0000FFFF)
    return int(high * 10**8 + np.int64((word * U(10_000) + (word >> U(32))) & U(0xFFFFFFFF)))


@inline
def _number(text: Bytes, bounds: Words, place: int) -> int:
    return _whole(text, bounds[U(place)], bounds[U(place + 1)] - U(1))


@kernel
def _decimal(text: Bytes, lo: U, hi: U) -> float:
    """Read digits, with any point and exponent. Return -1 for anything else."""
    value, shift, digits, pointed = 0.0, 0, 0, False
    while lo < hi and (text[lo] | 32) != ord("e"):
        if text[lo] == ord(".") and not pointed:
            pointed = True
        elif 48 <= text[lo] <= 57:
            value, shift, digits = 10 * value + (text[lo] - 48), shift - pointed, digits + 1
        else:
            return -1.0
        lo += U(1)
    if lo < hi:
        minus = text[lo + U(1)] == ord("-")
        power = _whole(text, lo + U(2) if minus or text[lo + U(1)] == ord("+") else lo + U(1), hi)
        if power < 0:
            return -1.0
        shift += -power if minus else power
    value = value / 10.0 ** float(-shift) if shift < 0 else value * 10.0 ** float(shift)
    return value if digits and value < 1e100 else -1.0


@inline
def _is_padded(text: Bytes, lo: U, hi: U) -> bool:
    return bool(hi <= lo or min(text[lo], text[hi - U(1)]) <= ord('"'))


@kernel
def parse(
    text: Bytes, start: int, stop: int, rules: Rules, hashes: Words, contigs: Indices,
    lengths: Indices, offsets: Indices, binsize: int, shift: int,
    keys: Indices, scores: Vector, tally: Indices, others: Indices,
) -> tuple[int, int]:  # fmt: skip
    """Read whole lines. Return the numbers of `keys` and of `others`, and add to the `tally`.

    `others` gets the start, number and state of each line that is handed back, and of the first
    on an unknown contig. `tally` ends with the number of lines.
    """
    r, at, line, found, handed = rules, U(start), 0, U(0), 0
    needed = max(r.chrom1, r.pos1, r.chrom2, r.pos2, r.score, r.mapq1, r.mapq2, r.fragment2) + 1
    fields, needed, per_base = max(needed, r.kind + 1), max(needed, r.width), 1 / binsize
    # Field k runs from bounds[k] up to the separator before bounds[k + 1].
    bounds, one = np.zeros(fields + 1, np.uint64), U(1)

    while at < stop:
        bounds[0], count, end = at, 0, at
        while count < fields:
            end = _find(text, bounds[U(count)], r.separator, r.newline)
            count += 1
            bounds[U(count)] = end + one
            if text[end] == r.newline:
                bounds[U(count)] -= U(end > at and text[end - one] == 13)
                break
        else:
            end, count = _find(text, end, r.newline, r.newline), fields + 1
        state = ODD
        # A read's name may begin with #, and no other field of a row does.
        if count >= needed and (text[at] != ord("#") or (r.chrom1 == 1 and r.pos2 < 6)):
            lo1, hi1 = bounds[U(r.chrom1)], bounds[U(r.chrom1 + 1)] - one
            lo2, hi2 = bounds[U(r.chrom2)], bounds[U(r.chrom2 + 1)] - one
            a = contigs[_slot(text, lo1, hi1, hashes)[1]]
            b = contigs[_slot(text, lo2, hi2, hashes)[1]]
            x, y = _number(text, bounds, r.pos1), _number(text, bounds, r.pos2)
            mapq, near, far = 0, 0, 1
            if r.mapq1 >= 0:
                mapq = min(_number(text, bounds, r.mapq1), _number(text, bounds, r.mapq2))
            if r.fragment1 >= 0:
                near, far = _number(text, bounds, r.fragment1), _number(text, bounds, r.fragment2)
            score = 1.0
            if r.score >= 0:
                score = _decimal(text, bounds[U(r.score)], bounds[U(r.score + 1)] - one)
            kind = _word_at(text, bounds[U(r.kind)]) if 0 <= r.kind < count else U(0)
            letters = (
                bounds[U(r.kind + 1)] - bounds[U(r.kind)] - one if 0 <= r.kind < count else U(0)
            )
            if (hi1 == lo1 + one and text[lo1] == BANG) or (hi2 == lo2 + one and text[lo2] == BANG):
                state = UNMAPPED
            elif min(x, y, mapq, near, far, score) < 0 or (letters > 2 and kind & U(0xDD) == 0):
                state = ODD  # The last test finds a pair type behind a space or a quote.
            elif letters == 2 and kind & U(0xDFDF) == DD:
                state = DUPLICATE
            elif min(a, b) < 0:
                padded = _is_padded(text, lo1, hi1) or _is_padded(text, lo2, hi2)
                state = ODD if padded else UNKNOWN
            elif mapq < r.min_mapq:
                state = LOW_MAPQ
            elif a == b and near == far >= r.least_fragment:
                state = SAME_FRAGMENT
            elif U(x - r.origin) >= U(lengths[U(a)]) or U(y - r.origin) >= U(lengths[U(b)]):
                state = OUTSIDE
            else:
                # Unlike an integer division, this takes a few cycles. The half makes it exact.
                i = offsets[U(a)] + np.int64((x - r.origin + 0.5) * per_base)
                j = offsets[U(b)] + np.int64((y - r.origin + 0.5) * per_base)
                state, keys[found] = KEPT, min(i, j) << shift | max(i, j)
                if r.score >= 0:
                    scores[found] = score
                found += U(score > 0)
        if state >= ODD or (state == UNKNOWN and not tally[UNKNOWN]):
            others[handed, 0], others[handed, 1], others[handed, 2] = at, line, state
            handed += 1
        tally[U(state)] += 1
        at, line = end + one, line + 1
    tally[-1] += line
    return int(found), handed
