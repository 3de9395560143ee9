"""The loop that turns a list's rows into keys. It takes plain rows, and hands back the others.

Text is searched 64 bytes at a time, and a contig is found by a hash of its name.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import boolean, types
from numba.extending import intrinsic
from numpy import uint64 as U  # Numba checks a signed index for being negative.
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Indices, Vector, wide
from hicbalance._formats.lists.formats import ABSENT, Places
from hicbalance._jit import inline, kernel

# What becomes of a row. Those from ODD on are handed back.
CAUSES = ("kept", "unmapped", "duplicate", "unknown_contig", "low_mapq", "same_fragment")
KEPT, UNMAPPED, DUPLICATE, UNKNOWN, LOW_MAPQ, SAME_FRAGMENT, ODD, OUTSIDE = range(8)
# A tally goes on with these.
LINES = 8
NUMBERED = 9  # Rows that number a real fragment.
DOUBTFUL = 10  # Rows that lie within one fragment, unless the numbers prove to be dummies.
MOVED = 11  # Rows that were moved to a contig's end.
MOVED_DOUBTFUL = 12
TALLY_SIZE = 13
LEAST_REAL_FRAGMENT = 2  # Lists that were made without a restriction map number 0 and 1.
STRIDE = 64  # Bytes that are searched at once. So many must follow the text.
UU = U(int.from_bytes(b"UU"))
DD = U(int.from_bytes(b"DD"))
Words = NDArray[np.uint64]


class Rules(NamedTuple):
    """How to read a row, besides the places of its fields."""

    separator: int
    newline: int
    least_fields: int  # A row with fewer was cut, perhaps within a position.
    most_fields: int  # A row with more has a further column, or is two rows.
    origin: int  # The first position of a contig.
    overhang: int
    min_mapq: int
    keeps_duplicates: bool
    is_tidy: bool = False  # Whether the rows were written here, so that no name is padded.


class Names(NamedTuple):
    """Open-addressed slots: each one's hash, its spelling's number or `ABSENT`, and its contig."""

    hashes: Words
    spellings: Indices
    contigs: Indices


class Bins(NamedTuple):
    lengths: Indices
    offsets: Indices
    size: int
    shift: int  # Of a key's row.


class Found(NamedTuple):
    """What the parser fills in. Rows that are `DOUBTFUL` are written from the back."""

    keys: Indices  # Of rows without a score.
    sides: Indices  # Of rows with a score: contig, position and any end, twice over.
    scores: Vector
    tally: Indices
    others: Indices  # The start, number and state of each line that is handed back.
    used: Bytes  # Marks each slot of `Names` that a row has.


def name_table(ids: Mapping[str, int]) -> Names:
    """Take the contig of each spelling."""
    spelled = [name.encode() for name in ids]
    text = np.frombuffer(b"".join([*spelled, bytes(8)]), np.uint8)
    ends = np.cumsum([0, *map(len, spelled)])
    size = 4 << len(ids).bit_length()
    hashes = np.zeros(size, np.uint64)
    spellings = np.full(size, ABSENT)
    _fill(text, ends, hashes, spellings)
    contigs = np.array([*ids.values(), ABSENT])[spellings]
    return Names(hashes, spellings, contigs)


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


@intrinsic  # type: ignore[untyped-decorator]
def _matches(_: Any, text: Any, at: Any, byte: Any) -> Any:
    """Set a bit for each of the next `STRIDE` bytes that is `byte`, with vector instructions."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), STRIDE)
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())
        zero = ir.Constant(ir.IntType(32), 0)
        first = builder.insert_element(ir.Constant(vector, None), arguments[2], zero)
        lanes = ir.Constant(ir.VectorType(ir.IntType(32), STRIDE), None)
        repeated = builder.shuffle_vector(first, first, lanes)
        equal = builder.icmp_unsigned("==", builder.load(address, align=1), repeated)
        return builder.bitcast(equal, ir.IntType(STRIDE))

    return types.uint64(text, at, types.uint8), build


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
def _fill(text: Bytes, ends: Indices, hashes: Words, spellings: Indices) -> None:
    for k in range(len(ends) - 1):
        value, slot = _slot(text, U(ends[k]), U(ends[k + 1]), hashes)
        hashes[slot], spellings[slot] = value, k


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


@kernel
def _is_padded(text: Bytes, lo: U, hi: U) -> bool:
    """Tell a field that is empty, or has a space, a quote or no ASCII at either end."""
    if hi <= lo:
        return True
    first = text[lo]
    last = text[hi - U(1)]
    return bool(min(first, last) <= ord('"') or max(first, last) > 127)


@kernel
def _is_unmapped(text: Bytes, lo: U, hi: U) -> bool:
    """pairtools writes ! for the contig, and BEDPE a point."""
    return bool(hi == lo + U(1) and (text[lo] == ord("!") or text[lo] == ord(".")))


@kernel
def _is_strand(text: Bytes, lo: U, hi: U) -> bool:
    sign = text[lo]
    is_sign = (sign == ord("+")) | (sign == ord("-")) | (sign == ord("."))
    return bool(is_sign & (hi == lo + U(1)))


@kernel
def _state_by_type(text: Bytes, lo: U, hi: U) -> int:
    """Return what a pair type makes of its row. A number there is some other column."""
    if hi <= lo:
        return KEPT
    begins_dd = _word_at(text, lo) & U(0xDFDF) == DD
    if begins_dd:
        return DUPLICATE if hi == lo + U(2) else ODD
    if _is_padded(text, lo, hi) or ord("0") <= text[lo] <= ord("9"):
        return ODD
    return KEPT


@kernel
def parse(
    text: Bytes, start: int, stop: int,
    places: Places, rules: Rules, names: Names, bins: Bins, out: Found,
) -> tuple[int, int, int]:  # fmt: skip
    """Read whole lines. Return how many are written from the front, from the back, and to others.

    The first line on an unknown contig is handed back too, as an example.
    """
    p = places
    one = U(1)
    separator = np.uint8(rules.separator)
    newline = np.uint8(rules.newline)
    hashes, contigs = names.hashes, names.contigs
    lengths = bins.lengths
    offsets = bins.offsets
    per_base = 1 / bins.size
    keys, sides, scores, tally, others, used = out
    fields = max(p) + 1
    # Field k runs from bounds[k] up to the separator before bounds[k + 1].
    bounds = np.zeros(fields + 2, np.uint64)
    # A read's name may begin with #, and no other field of a row does.
    has_read_name = p.chrom1 == 1 and p.pos2 < 6
    at = U(start)
    line = 0
    front = 0
    back = 0
    handed = 0

    while at < stop:
        bounds[0] = end = at
        count = 0
        while True:
            newlines = _matches(text, end, newline)
            separators = _matches(text, end, separator) & (newlines ^ (newlines - one))
            while separators:
                count += 1
                bounds[U(min(count, fields + 1))] = end + U(_trailing_zeros(separators)) + one
                separators &= separators - one
            if newlines:
                break
            end += U(STRIDE)
        end += U(_trailing_zeros(newlines))
        hi = end - one if end > at and text[end - one] == 13 else end
        count += 1
        bounds[U(min(count, fields + 1))] = hi + one
        filled = count  # Empty fields at the end are no further columns.
        while filled > rules.most_fields and text[hi - one] == separator:
            filled = filled - 1
            hi = hi - one

        state = ODD
        fits = count >= rules.least_fields and filled <= rules.most_fields
        if fits and 0 <= p.strand2 < count:
            fits = _is_strand(text, bounds[U(p.strand1)], bounds[U(p.strand1 + 1)] - one)
            fits &= _is_strand(text, bounds[U(p.strand2)], bounds[U(p.strand2 + 1)] - one)
        if fits and (text[at] != ord("#") or has_read_name):
            lo1 = bounds[U(p.chrom1)]
            hi1 = bounds[U(p.chrom1 + 1)] - one
            lo2 = bounds[U(p.chrom2)]
            hi2 = bounds[U(p.chrom2 + 1)] - one
            slot1 = _slot(text, lo1, hi1, hashes)[1]
            slot2 = _slot(text, lo2, hi2, hashes)[1]
            a = contigs[slot1]
            b = contigs[slot2]
            x = _number(text, bounds, p.pos1)
            y = _number(text, bounds, p.pos2)
            end1 = x
            end2 = y
            mapq = 0
            fragment1 = 0
            fragment2 = 1
            score, by_type = 1.0, KEPT
            if p.end1 >= 0:
                end1 = _number(text, bounds, p.end1)
                end2 = _number(text, bounds, p.end2)
            if p.mapq1 >= 0:
                mapq = min(_number(text, bounds, p.mapq1), _number(text, bounds, p.mapq2))
            if p.fragment1 >= 0:
                fragment1 = _number(text, bounds, p.fragment1)
                fragment2 = _number(text, bounds, p.fragment2)
                tally[NUMBERED] += max(fragment1, fragment2) >= LEAST_REAL_FRAGMENT
            if p.score >= 0:
                score = _decimal(text, bounds[U(p.score)], bounds[U(p.score + 1)] - one)
            if 0 <= p.pair_type < count:
                lo = bounds[U(p.pair_type)]
                hi = bounds[U(p.pair_type + 1)] - one
                if hi != lo + U(2) or _word_at(text, lo) & U(0xFFFF) != UU:  # The usual one.
                    by_type = _state_by_type(text, lo, hi)
            is_unknown = min(a, b) < 0
            is_unreadable = min(x, y, end1 - x, end2 - y, mapq, fragment1, fragment2) < 0
            in_one_fragment = a == b and fragment1 == fragment2

            if is_unknown and (_is_unmapped(text, lo1, hi1) or _is_unmapped(text, lo2, hi2)):
                state = UNMAPPED
            elif is_unreadable or score < 0 or by_type == ODD:
                state = ODD
            elif by_type == DUPLICATE and not rules.keeps_duplicates:
                state = DUPLICATE
            elif is_unknown:
                is_padded = _is_padded(text, lo1, hi1) or _is_padded(text, lo2, hi2)
                state = ODD if is_padded and not rules.is_tidy else UNKNOWN
            elif mapq < rules.min_mapq:
                state = LOW_MAPQ
            elif in_one_fragment and fragment1 >= LEAST_REAL_FRAGMENT:
                state = SAME_FRAGMENT
            else:
                x = x - rules.origin
                y = y - rules.origin
                last1 = lengths[U(a)] - 1
                last2 = lengths[U(b)] - 1
                beyond = max(x - last1, y - last2)
                state = OUTSIDE if min(x, y) < 0 or beyond > rules.overhang else KEPT

            if state == KEPT:
                # Threads share the marks, so each is written only once.
                if not (used[slot1] & used[slot2]):
                    used[slot1] = used[slot2] = 1
                to = U(len(keys) - 1 - back if in_one_fragment else front)
                if p.score >= 0:
                    sides[to, 0], sides[to, 1], sides[to, 2] = a, x, end1
                    sides[to, 3], sides[to, 4], sides[to, 5] = b, y, end2
                    scores[to] = score
                else:
                    if beyond > 0:
                        x = min(x, last1)
                        y = min(y, last2)
                        tally[MOVED] += 1
                        tally[MOVED_DOUBTFUL] += in_one_fragment
                    # Unlike an integer division, this takes a few cycles. The half makes it exact.
                    i = offsets[U(a)] + np.int64((x + 0.5) * per_base)
                    j = offsets[U(b)] + np.int64((y + 0.5) * per_base)
                    keys[to] = min(i, j) << bins.shift | max(i, j)
                if in_one_fragment:
                    tally[DOUBTFUL] += 1
                    back += score > 0
                else:
                    front += score > 0
        if state >= ODD or (state == UNKNOWN and not tally[UNKNOWN]):
            others[handed, 0], others[handed, 1], others[handed, 2] = at, line, state
            handed += 1
        tally[U(state)] += 1
        at = end + one
        line += 1
    tally[LINES] += line
    return front, back, handed
