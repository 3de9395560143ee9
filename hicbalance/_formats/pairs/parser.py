"""The compiled loop that turns the rows of a pairs file into pixel keys.

It takes rows as programs write them, and hands any other line back to Python. Text is searched 64
bytes at a time, numbers are read eight digits at a time, and a contig is found by a hash of its
name. In the kernels, a field is the text from `lo` up to `hi`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import boolean, types
from numba.extending import intrinsic
from numpy import uint64 as U  # Indices are unsigned, since Numba tests signed ones for being < 0.
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Indices, Vector, as_int64
from hicbalance._formats.pairs.formats import ABSENT, FieldColumns
from hicbalance._formats.pairs.spacing import MIN_BIN_BASES
from hicbalance._jit import inline, kernel

# What becomes of a row. Each fate is also the index of its count in a tally.
KEPT = 0
UNMAPPED = 1
DUPLICATE = 2
UNKNOWN_CONTIG = 3
LOW_MAPQ = 4
SAME_FRAGMENT = 5
# The names of those fates in the summary of an input.
FATE_NAMES = ("kept", "unmapped", "duplicate", "unknown_contig", "low_mapq", "same_fragment")
# Lines with the following fates are handed back.
UNTIDY = 6
OUTSIDE_CONTIG = 7
BINS_AMONG_READS = 8
READS_AMONG_BINS = 9
# A tally has these further counts.
LINES = 10
WITH_REAL_FRAGMENT = 11
DOUBTFUL = 12  # Kept rows that lie within one fragment, unless the fragment numbers are dummies.
MOVED = 13  # Rows that were moved to a contig's end.
MOVED_DOUBTFUL = 14
TALLY_SIZE = 15

# Files that were made without a restriction map have the dummy fragment numbers 0 and 1.
MIN_REAL_FRAGMENT = 2
# So many bytes are searched at once, and so many must follow the text.
STRIDE_BYTES = 64
MAX_DIGITS = 16
# A greater score is a fault, and sums of such scores could overflow.
_MAX_SCORE = 1e100
# A run of reads is taken for bins at such odds against chance. Only one in a million files of a
# billion reads has such a run, and a few pixels make one.
_MIN_ODDS_FOR_BINS = 1e15

_UU = U(int.from_bytes(b"UU"))
_DD = U(int.from_bytes(b"DD"))
_TWO_BYTES = U(0xFFFF)
_TWO_BYTES_IN_UPPER_CASE = U(0xDFDF)
_LOWER_CASE_BIT = 32
_EIGHT_ZERO_DIGITS = U(0x3030303030303030)

Uint64s = NDArray[np.uint64]


class Rules(NamedTuple):
    """How to read a row, apart from the places of its fields."""

    separator: int
    newline: int
    min_fields: int  # A row with fewer was cut, perhaps within a position.
    max_fields: int  # A row with more has a further column, or is two rows.
    origin: int  # The position of a contig's first base.
    overhang: int  # How many bases past a contig's end a position may lie.
    min_mapq: int
    keeps_duplicates: bool
    type_may_be_number: bool  # Whether the first rows have a number where a pair type belongs.
    is_tidy: bool = False  # Whether the rows have been tidied, so that no name is padded.
    # The following rules find the rows of another format, in files that were joined.
    count_place: int = ABSENT  # Where a format with the same coordinates has its count.
    expects_reads: bool = False  # Whether intervals that are bins would make a number a count.
    expected_binsize: int = 0  # The bin size of the first rows, if all intervals must be bins.


class NameTable(NamedTuple):
    """A hash table of contig names, with open addressing. Each array has one value per slot."""

    hashes: Uint64s  # An empty slot has 0.
    spellings: Indices  # The number of the slot's spelling, or `ABSENT`.
    contigs: Indices  # The number of the slot's contig, or `ABSENT`.


class KeyLayout(NamedTuple):
    """What turns two positions into the key of their pixel."""

    lengths: Indices  # The bases of each contig.
    offsets: Indices  # The first bin of each contig.
    binsize: int
    row_shift: int  # A key is the pixel's row, shifted by so many bits, and then its column.


class ParsedRows(NamedTuple):
    """The arrays that the parser fills. It writes `DOUBTFUL` rows from the back."""

    keys: Indices  # The pixel of each row, if the rows have no score.
    sides: Indices  # The contig, position and end of both sides, if they have one.
    scores: Vector
    tally: Indices
    handed_back: Indices  # The offset, line number and fate of each line that is handed back.
    used_slots: Bytes  # Marks each slot of the `NameTable` whose spelling occurs in a kept row.


def name_table(ids: Mapping[str, int]) -> NameTable:
    """Build the hash table, given the number of the contig for each spelling."""
    encoded = [name.encode() for name in ids]
    padding = bytes(8)  # Names are read eight bytes at a time.
    text = np.frombuffer(b"".join([*encoded, padding]), np.uint8)
    ends = np.cumsum([0, *map(len, encoded)])
    # The size is a power of two, and at most a quarter of the slots are filled.
    slots = 4 << len(ids).bit_length()
    hashes = np.zeros(slots, np.uint64)
    spellings = np.full(slots, ABSENT)
    _fill_slots(text, ends, hashes, spellings)
    # As an index, `ABSENT` picks the last value.
    contigs = np.array([*ids.values(), ABSENT])[spellings]
    return NameTable(hashes, spellings, contigs)


@intrinsic  # type: ignore[untyped-decorator]
def _trailing_zeros(_: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(boolean, False))

    return word(word), build


@inline
def _word_at(data: Bytes, at: np.uint64) -> np.uint64:
    """Read eight bytes, the first of them lowest. The compiler makes one load of this."""
    word = np.uint64(0)
    for k in range(8):
        word |= np.uint64(data[at + np.uint64(k)]) << np.uint64(8 * k)
    return word


@intrinsic  # type: ignore[untyped-decorator]
def _matches(_: Any, text: Any, at: Any, byte: Any) -> Any:
    """Set a bit for each of the next 64 bytes that equals `byte`, with vector instructions."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        text_value, at_value, byte_value = arguments
        vector_type = ir.VectorType(ir.IntType(8), STRIDE_BYTES)
        array = context.make_array(signature.args[0])(context, builder, text_value)
        address = builder.gep(array.data, [at_value])
        vector_address = builder.bitcast(address, vector_type.as_pointer())

        # Put the byte in the first lane, and then copy that lane to all.
        first_lane = ir.Constant(ir.IntType(32), 0)
        single = builder.insert_element(ir.Constant(vector_type, None), byte_value, first_lane)
        all_from_first = ir.Constant(ir.VectorType(ir.IntType(32), STRIDE_BYTES), None)
        repeated = builder.shuffle_vector(single, single, all_from_first)

        loaded = builder.load(vector_address, align=1)
        equal = builder.icmp_unsigned("==", loaded, repeated)
        return builder.bitcast(equal, ir.IntType(STRIDE_BYTES))

    return types.uint64(text, at, types.uint8), build


@kernel
def _find_slot(text: Bytes, lo: U, hi: U, hashes: Uint64s) -> tuple[U, U]:
    """Return a name's hash, and the slot that has this hash or is free for it."""
    value = hi - lo
    while lo < hi:
        # The shift drops the bytes that lie past the name's end.
        surplus_bytes = U(8) - min(U(8), hi - lo)
        word = _word_at(text, lo) << (U(8) * surplus_bytes)
        value = (value ^ (value >> U(29)) ^ word) * U(0x9E3779B97F4A7C15)
        value = (value ^ (value >> U(32))) * U(0xD6E8FEB86659FD93)
        lo += U(8)
    value |= U(1)  # No hash may be 0, which marks an empty slot.
    slot_mask = U(len(hashes) - 1)
    slot = (value >> U(32)) & slot_mask
    while hashes[slot] and hashes[slot] != value:
        slot = (slot + U(1)) & slot_mask
    return value, slot


@kernel
def _fill_slots(text: Bytes, ends: Indices, hashes: Uint64s, spellings: Indices) -> None:
    for k in range(len(ends) - 1):
        value, slot = _find_slot(text, U(ends[k]), U(ends[k + 1]), hashes)
        hashes[slot] = value
        spellings[slot] = k


@kernel
def _read_integer(text: Bytes, lo: U, hi: U) -> int:
    """Read up to 16 digits, the last eight of them at once. Return -1 for anything else."""
    if hi <= lo or hi - lo > U(MAX_DIGITS):
        return -1
    leading = 0
    is_wrong = False
    while hi - lo > U(8):
        digit = as_int64(text[lo]) - ord("0")
        leading = 10 * leading + digit
        is_wrong = is_wrong or not 0 <= digit <= 9
        lo += U(1)

    # Each byte of the word becomes one digit's value. The shift pads the number with leading zeros.
    word = _word_at(text, lo) ^ _EIGHT_ZERO_DIGITS
    word <<= U(8) * (U(8) - (hi - lo))
    # A byte is over 9 if it has a bit in its upper half, either as it is or with 6 added.
    over_nine = (word | (word + U(0x0606060606060606))) & U(0xF0F0F0F0F0F0F0F0)
    if is_wrong or over_nine:
        return -1
    # Combine neighbours into numbers of two, then four and then eight digits.
    word = (word * U(10) + (word >> U(8))) & U(0x00FF00FF00FF00FF)
    word = (word * U(100) + (word >> U(16))) & U(0x0000FFFF0000FFFF)
    word = (word * U(10_000) + (word >> U(32))) & U(0xFFFFFFFF)
    return int(leading * 10**8 + np.int64(word))


@inline
def _integer_at(text: Bytes, bounds: Uint64s, place: int) -> int:
    return _read_integer(text, bounds[U(place)], bounds[U(place + 1)] - U(1))


@kernel
def _read_decimal(text: Bytes, lo: U, hi: U) -> float:
    """Read digits, which may have a point and an exponent. Return -1 for anything else."""
    value = 0.0
    exponent = 0
    digits = 0
    is_past_point = False
    while lo < hi and (text[lo] | _LOWER_CASE_BIT) != ord("e"):
        if text[lo] == ord(".") and not is_past_point:
            is_past_point = True
        elif ord("0") <= text[lo] <= ord("9"):
            value = 10 * value + (text[lo] - ord("0"))
            exponent -= is_past_point
            digits += 1
        else:
            return -1.0
        lo += U(1)

    if lo < hi:
        lo += U(1)  # This skips the e.
        is_negative = text[lo] == ord("-")
        if is_negative or text[lo] == ord("+"):
            lo += U(1)
        power = _read_integer(text, lo, hi)
        if power < 0:
            return -1.0
        exponent += -power if is_negative else power

    # A negative power of ten is not exact as a float, so divide by the positive one.
    if exponent < 0:
        value /= 10.0 ** float(-exponent)
    else:
        value *= 10.0 ** float(exponent)
    return value if digits and value < _MAX_SCORE else -1.0


@kernel
def _is_padded(text: Bytes, lo: U, hi: U) -> bool:
    """Tell whether a field is empty, or has a space, a quote or a non-ASCII byte at either end."""
    if hi <= lo:
        return True
    first = text[lo]
    last = text[hi - U(1)]
    return bool(min(first, last) <= ord('"') or max(first, last) > 127)


@kernel
def _is_unmapped(text: Bytes, lo: U, hi: U) -> bool:
    """Tell the contig of an unmapped read, which is ! for pairtools and a point in BEDPE."""
    return bool(hi == lo + U(1) and (text[lo] == ord("!") or text[lo] == ord(".")))


@kernel
def _is_strand(text: Bytes, lo: U, hi: U) -> bool:
    sign = text[lo]
    # Strands are random, so `or` would cost a mispredicted branch where `|` costs none.
    is_sign = (sign == ord("+")) | (sign == ord("-")) | (sign == ord("."))
    return bool(is_sign & (hi == lo + U(1)))


@kernel
def _fate_by_type(text: Bytes, lo: U, hi: U, may_be_number: bool) -> int:
    """Return what a pair type makes of its row. An unexpected number there may be a count."""
    if hi <= lo:
        return KEPT
    if (_word_at(text, lo) & _TWO_BYTES_IN_UPPER_CASE) == _DD:
        return DUPLICATE if hi == lo + U(2) else UNTIDY
    is_number = ord("0") <= text[lo] <= ord("9")
    if _is_padded(text, lo, hi) or (is_number and not may_be_number):
        return UNTIDY
    return KEPT


@kernel
def _odds_of_bin(start: int, end: int) -> float:
    """Return the odds against a read fitting a grid of its own width as this interval does.

    They are 0 if the interval does not fit. A bin may count from 1, or include its end.
    """
    width = end - start
    if width + 1 < MIN_BIN_BASES:
        return 0.0
    if start % width == 0 or start % (width + 1) <= 1:
        return width / 3
    return 0.0


@kernel
def _is_read(start: int, end: int, contig_length: int, binsize: int) -> bool:
    """Tell whether an interval is neither a bin of this or another size, nor a contig's last."""
    return start % binsize > 1 and end < contig_length and _odds_of_bin(start, end) == 0


@kernel
def parse(
    text: Bytes,
    start: int,
    stop: int,
    places: FieldColumns,
    rules: Rules,
    names: NameTable,
    layout: KeyLayout,
    out: ParsedRows,
) -> tuple[int, int, int]:
    """Parse the whole lines from `start` to `stop` into `out`.

    Return how many rows were written from the front, how many from the back, and how many lines
    were handed back. Some rows that need no tidying are handed back too, since they may be of
    another format: for each number of fields, the first on an unknown contig, and the first with a
    number at `rules.count_place`.

    This loop sets the speed of reading. It is one function because passing its many arrays to
    helpers would make Numba count references on every row.
    """
    one = U(1)
    separator = np.uint8(rules.separator)
    newline = np.uint8(rules.newline)
    hashes = names.hashes
    contigs = names.contigs
    lengths = layout.lengths
    offsets = layout.offsets
    bins_per_base = 1 / layout.binsize
    keys, sides, scores, tally, handed_back, used_slots = out
    # Field k runs from bounds[k] up to the separator before bounds[k + 1]. The fields that are not
    # needed all share the last entry.
    last_bound = max(max(places), rules.count_place) + 2
    bounds = np.zeros(last_bound + 1, np.uint64)
    # A read's name may begin with #, and no other first field does.
    has_read_name = places.chrom1 == 1 and places.pos2 <= 5
    at = U(start)
    line = 0
    front = 0
    back = 0
    handed = 0
    # Bit k is set once an example with k fields has been handed back.
    unknown_examples = U(0)
    count_examples = U(0)
    # These describe the current run of rows whose intervals look like bins.
    odds_of_bins = 1.0
    previous_pos1 = 0
    previous_pos2 = 0

    while at < stop:
        # Find the fields, and the end of the line.
        bounds[0] = at
        end = at
        count = 0
        while True:
            newlines = _matches(text, end, newline)
            up_to_newline = newlines ^ (newlines - one)
            separators = _matches(text, end, separator) & up_to_newline
            while separators:
                count += 1
                bounds[U(min(count, last_bound))] = end + U(_trailing_zeros(separators)) + one
                separators &= separators - one
            if newlines:
                break
            end += U(STRIDE_BYTES)
        end += U(_trailing_zeros(newlines))
        hi = end
        if end > at and text[end - one] == ord("\r"):
            hi = end - one
        count += 1
        bounds[U(min(count, last_bound))] = hi + one
        # Empty fields at the end do not count as further columns.
        filled = count
        while filled > rules.max_fields and text[hi - one] == separator:
            filled -= 1
            hi -= one

        fate = UNTIDY
        fits = count >= rules.min_fields and filled <= rules.max_fields
        if fits and 0 <= places.strand2 < count:
            fits = _is_strand(text, bounds[U(places.strand1)], bounds[U(places.strand1 + 1)] - one)
            fits &= _is_strand(text, bounds[U(places.strand2)], bounds[U(places.strand2 + 1)] - one)
        if fits and (text[at] != ord("#") or has_read_name):
            # Read the fields. Those that the format lacks get values that pass every filter.
            lo1 = bounds[U(places.chrom1)]
            hi1 = bounds[U(places.chrom1 + 1)] - one
            lo2 = bounds[U(places.chrom2)]
            hi2 = bounds[U(places.chrom2 + 1)] - one
            _, slot1 = _find_slot(text, lo1, hi1, hashes)
            _, slot2 = _find_slot(text, lo2, hi2, hashes)
            contig1 = contigs[slot1]
            contig2 = contigs[slot2]
            pos1 = _integer_at(text, bounds, places.pos1)
            pos2 = _integer_at(text, bounds, places.pos2)
            end1 = pos1
            end2 = pos2
            mapq = 0
            fragment1 = 0
            fragment2 = 1
            score = 1.0
            fate_by_type = KEPT
            if places.end1 >= 0:
                end1 = _integer_at(text, bounds, places.end1)
                end2 = _integer_at(text, bounds, places.end2)
            if places.mapq1 >= 0:
                mapq1 = _integer_at(text, bounds, places.mapq1)
                mapq2 = _integer_at(text, bounds, places.mapq2)
                mapq = min(mapq1, mapq2)
            if places.fragment1 >= 0:
                fragment1 = _integer_at(text, bounds, places.fragment1)
                fragment2 = _integer_at(text, bounds, places.fragment2)
                tally[WITH_REAL_FRAGMENT] += max(fragment1, fragment2) >= MIN_REAL_FRAGMENT
            if places.score >= 0:
                lo = bounds[U(places.score)]
                hi = bounds[U(places.score + 1)] - one
                score = _read_decimal(text, lo, hi)
            if 0 <= places.pair_type < count:
                lo = bounds[U(places.pair_type)]
                hi = bounds[U(places.pair_type + 1)] - one
                # Nearly every row has the type UU, which needs no call.
                if hi != lo + U(2) or (_word_at(text, lo) & _TWO_BYTES) != _UU:
                    fate_by_type = _fate_by_type(text, lo, hi, rules.type_may_be_number)

            # Decide the row's fate. A number that could not be read is -1.
            is_unknown = min(contig1, contig2) < 0
            smallest = min(pos1, pos2, end1 - pos1, end2 - pos2, mapq, fragment1, fragment2)
            in_one_fragment = contig1 == contig2 and fragment1 == fragment2
            if is_unknown and (_is_unmapped(text, lo1, hi1) or _is_unmapped(text, lo2, hi2)):
                # A leading point may instead be the read name in a row of another format. In an
                # unmapped row, it is followed by -1, a point or 0.
                leads_with_point = places.chrom1 == 0 and text[lo1] == ord(".")
                if leads_with_point and text[bounds[U(places.pos1)]] > ord("0"):
                    fate = UNTIDY
                else:
                    fate = UNMAPPED
            elif smallest < 0 or score < 0 or fate_by_type == UNTIDY:
                fate = UNTIDY
            elif fate_by_type == DUPLICATE and not rules.keeps_duplicates:
                fate = DUPLICATE
            elif is_unknown:
                is_padded = _is_padded(text, lo1, hi1) or _is_padded(text, lo2, hi2)
                fate = UNTIDY if is_padded and not rules.is_tidy else UNKNOWN_CONTIG
            elif mapq < rules.min_mapq:
                fate = LOW_MAPQ
            elif in_one_fragment and fragment1 >= MIN_REAL_FRAGMENT:
                fate = SAME_FRAGMENT
            else:
                pos1 -= rules.origin
                pos2 -= rules.origin
                last1 = lengths[U(contig1)] - 1
                last2 = lengths[U(contig2)] - 1
                bases_beyond = max(pos1 - last1, pos2 - last2)
                if min(pos1, pos2) < 0 or bases_beyond > rules.overhang:
                    fate = OUTSIDE_CONTIG
                else:
                    fate = KEPT

                if rules.expected_binsize:
                    is_read1 = _is_read(pos1, end1, last1 + 1, rules.expected_binsize)
                    is_read2 = _is_read(pos2, end2, last2 + 1, rules.expected_binsize)
                    if fate == KEPT and (is_read1 or is_read2):
                        fate = READS_AMONG_BINS
                elif rules.expects_reads:
                    odds1 = _odds_of_bin(pos1, end1)
                    odds2 = _odds_of_bin(pos2, end2) if odds1 else 0.0
                    if not odds2:
                        odds_of_bins = 1.0
                    else:
                        # A position that is repeated, as in duplicates, is no further evidence.
                        if pos1 != previous_pos1:
                            odds_of_bins *= odds1
                        if pos2 != previous_pos2 and pos2 != pos1:
                            odds_of_bins *= odds2
                        if odds_of_bins > _MIN_ODDS_FOR_BINS:
                            fate = BINS_AMONG_READS
                    previous_pos1 = pos1
                    previous_pos2 = pos2

            if fate == KEPT:
                # All threads share these marks, and writing them on every row would slow them all.
                if not (used_slots[slot1] & used_slots[slot2]):
                    used_slots[slot1] = 1
                    used_slots[slot2] = 1
                to = U(len(keys) - 1 - back if in_one_fragment else front)
                if places.score >= 0:
                    sides[to, 0] = contig1
                    sides[to, 1] = pos1
                    sides[to, 2] = end1
                    sides[to, 3] = contig2
                    sides[to, 4] = pos2
                    sides[to, 5] = end2
                    scores[to] = score
                else:
                    if bases_beyond > 0:
                        pos1 = min(pos1, last1)
                        pos2 = min(pos2, last2)
                        tally[MOVED] += 1
                        tally[MOVED_DOUBTFUL] += in_one_fragment
                    # A product is much faster than an integer division. The half makes it exact.
                    bin1 = offsets[U(contig1)] + np.int64((pos1 + 0.5) * bins_per_base)
                    bin2 = offsets[U(contig2)] + np.int64((pos2 + 0.5) * bins_per_base)
                    keys[to] = (min(bin1, bin2) << layout.row_shift) | max(bin1, bin2)
                # A row with the score 0 is overwritten by the next one.
                if in_one_fragment:
                    tally[DOUBTFUL] += 1
                    back += score > 0
                else:
                    front += score > 0

        is_example = False
        if fate == UNKNOWN_CONTIG:
            width_bit = one << U(min(count, 63))
            is_example = not unknown_examples & width_bit
            unknown_examples |= width_bit
        elif 0 <= rules.count_place < count and fate < UNTIDY:
            width_bit = one << U(min(count, 63))
            if not count_examples & width_bit:
                lo = bounds[U(rules.count_place)]
                hi = bounds[U(rules.count_place + 1)] - one
                if _read_decimal(text, lo, hi) >= 0:
                    is_example = True
                    count_examples |= width_bit
        if fate >= UNTIDY or is_example:
            handed_back[handed, 0] = at
            handed_back[handed, 1] = line
            handed_back[handed, 2] = fate
            handed += 1
        tally[U(fate)] += 1
        at = end + one
        line += 1
    tally[LINES] += line
    return front, back, handed
