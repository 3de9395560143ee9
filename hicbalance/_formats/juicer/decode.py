"""Decode inflated blocks into pixels.

A block begins with its number of records. Version 6 then lists x, y and a count for each record.
Later versions go on with the rest of a heading: the smallest x and y, the widths of the numbers,
and the form. The form is either rows of (x, count), or a dense rectangle with a mark in each
empty cell. x is a bin of the matrix's first chromosome, and y a bin of its second.
"""

import numpy as np

from hicbalance._arrays import Bytes, Ids, Indices, Vector
from hicbalance._jit import inline, kernel

# A number in a block has one of two widths in bytes. A wide count is a float32.
NARROW_BYTES = 2
WIDE_BYTES = 4

RECORD_COUNT_BYTES = 4
VERSION_6_RECORD_BYTES = 12

# The heading of a block has its fields at these offsets. Its last byte is the form.
MIN_X_OFFSET = 4
MIN_Y_OFFSET = 8
WIDE_COUNTS_OFFSET = 12
HEADING_BYTES_BEFORE_9 = 14
# Only version 9 has these two flags.
WIDE_X_OFFSET = 13
WIDE_Y_OFFSET = 14
HEADING_BYTES_IN_9 = 16

ROWS_FORM = 1
DENSE_FORM = 2

# A dense rectangle begins with its number of cells as an int32, and its width as an int16.
CELL_COUNT_BYTES = 4
DENSE_HEADING_BYTES = 6
# This marks an empty cell among narrow counts. Among wide counts the mark is NaN.
EMPTY_CELL = -32768

# The kernels return this in place of a number of records.
DAMAGED = -1
_INT32_MAX = 0x7FFFFFFF


@inline
def _int16_at(raw: Bytes, at: int) -> int:
    # An unsigned index spares Numba the test for a negative one.
    low = raw[np.uint64(at)]
    high = np.uint16(raw[np.uint64(at + 1)])
    return int(np.int16(low | high << 8))


@inline
def _int32_at(raw: Bytes, at: int) -> int:
    low = _int16_at(raw, at) & 0xFFFF
    high = _int16_at(raw, at + 2)
    return low | high << 16


@inline
def _integer_at(raw: Bytes, at: int, width: int) -> int:
    return _int16_at(raw, at) if width == NARROW_BYTES else _int32_at(raw, at)


@inline
def _count_at(raw: Bytes, at: int, width: int) -> float:
    if width == NARROW_BYTES:
        return float(_int16_at(raw, at))
    return float(np.int32(_int32_at(raw, at)).view(np.float32))


@inline
def _clipped(position: int) -> int:
    """Fit a bin into an int32 so that one outside its chromosome stays outside."""
    return max(-1, min(position, _INT32_MAX))


@kernel
def decode_blocks(
    raw: Bytes,
    starts: Indices,
    first_pixels: Indices,
    pairs: Ids,
    version: int,
    offsets: Indices,
    rows: Ids,
    columns: Ids,
    counts: Vector,
    lost: Vector,
) -> int:
    """Decode a run of blocks into pixels. Return how many blocks precede the first corrupt one.

    Block k begins at byte `starts[k]`, lies on the chromosomes `pairs[k]`, and fills the output
    from `first_pixels[k]` on. If that is negative, the block's first records are not wanted.
    A record outside its chromosome becomes a pixel with no count, and its contacts are added to
    `lost` for that chromosome.
    """
    for k in range(len(pairs)):
        lo = max(0, first_pixels[k])
        hi = first_pixels[k + 1]
        skip = max(0, -first_pixels[k])
        xs = rows[lo:hi]
        ys = columns[lo:hi]
        values = counts[lo:hi]
        found = decode_block(raw[starts[k] : starts[k + 1]], version, skip, xs, ys, values)
        if not 0 <= found <= hi - first_pixels[k]:
            return k
        # A block may hold fewer records than it declares. Other readers accept that too.
        for unused in range(max(0, found - skip), len(xs)):
            xs[unused] = 0
            ys[unused] = 0
            values[unused] = 0.0
        _to_genome_bins(xs, ys, values, pairs[k, 0], pairs[k, 1], offsets, lost)
    return len(pairs)


@kernel
def decode_block(raw: Bytes, version: int, skip: int, xs: Ids, ys: Ids, counts: Vector) -> int:
    """Write a block's records, but for the first `skip`, for as long as they fit the output.

    Return the number of records in the whole block, or `DAMAGED`.
    """
    declared = _int32_at(raw, 0)
    if version == 6:
        total = (len(raw) - RECORD_COUNT_BYTES) // VERSION_6_RECORD_BYTES
        for k in range(min(len(xs), total - skip)):
            at = RECORD_COUNT_BYTES + VERSION_6_RECORD_BYTES * (skip + k)
            xs[k] = _int32_at(raw, at)
            ys[k] = _int32_at(raw, at + WIDE_BYTES)
            counts[k] = _count_at(raw, at + 2 * WIDE_BYTES, WIDE_BYTES)
        return total if total == declared else DAMAGED

    heading_bytes = HEADING_BYTES_IN_9 if version >= 9 else HEADING_BYTES_BEFORE_9
    if len(raw) < heading_bytes:
        return DAMAGED if declared else 0
    min_x = _int32_at(raw, MIN_X_OFFSET)
    min_y = _int32_at(raw, MIN_Y_OFFSET)
    count_width = WIDE_BYTES if raw[WIDE_COUNTS_OFFSET] else NARROW_BYTES
    form = raw[heading_bytes - 1]
    body = raw[heading_bytes:]
    if form == DENSE_FORM:
        return _decode_dense(body, min_x, min_y, count_width, skip, xs, ys, counts)
    if form != ROWS_FORM:
        return DAMAGED
    x_width = WIDE_BYTES if version >= 9 and raw[WIDE_X_OFFSET] else NARROW_BYTES
    y_width = WIDE_BYTES if version >= 9 and raw[WIDE_Y_OFFSET] else NARROW_BYTES
    return _decode_rows(body, min_x, min_y, x_width, y_width, count_width, skip, xs, ys, counts)


@kernel
def _decode_rows(
    raw: Bytes,
    min_x: int,
    min_y: int,
    x_width: int,
    y_width: int,
    count_width: int,
    skip: int,
    xs: Ids,
    ys: Ids,
    counts: Vector,
) -> int:
    """Decode the number of rows, and then each row: its y, its length and its records."""
    if len(raw) < y_width:
        return DAMAGED
    record_bytes = x_width + count_width
    at = y_width
    # The next record goes to this place in the output. It is negative while records are skipped.
    place = -skip
    for _ in range(_integer_at(raw, 0, y_width)):
        if at + y_width + x_width > len(raw):
            return DAMAGED
        y = _clipped(min_y + _integer_at(raw, at, y_width))
        length = _integer_at(raw, at + y_width, x_width)
        at += y_width + x_width
        if length < 0 or at + length * record_bytes > len(raw):
            return DAMAGED
        for k in range(max(0, -place), min(length, len(xs) - place)):
            out = np.uint64(place + k)
            record_at = at + k * record_bytes
            xs[out] = _clipped(min_x + _integer_at(raw, record_at, x_width))
            ys[out] = y
            counts[out] = _count_at(raw, record_at + x_width, count_width)
        at += length * record_bytes
        place += length
    return place + skip


@kernel
def _decode_dense(
    raw: Bytes,
    min_x: int,
    min_y: int,
    count_width: int,
    skip: int,
    xs: Ids,
    ys: Ids,
    counts: Vector,
) -> int:
    """Decode a rectangle of counts, which is stored row by row."""
    if len(raw) < DENSE_HEADING_BYTES:
        return DAMAGED
    cells = _int32_at(raw, 0)
    row_length = _int16_at(raw, CELL_COUNT_BYTES)
    if row_length < 1 or not 0 <= cells * count_width <= len(raw) - DENSE_HEADING_BYTES:
        return DAMAGED
    # The next record goes to this place in the output. It is negative while records are skipped.
    place = -skip
    for cell in range(cells):
        count = _count_at(raw, DENSE_HEADING_BYTES + cell * count_width, count_width)
        if np.isnan(count) or (count_width == NARROW_BYTES and count == EMPTY_CELL):
            continue
        if 0 <= place < len(xs):
            xs[place] = _clipped(min_x + cell % row_length)
            ys[place] = _clipped(min_y + cell // row_length)
            counts[place] = count
        place += 1
    return place + skip


@kernel
def _to_genome_bins(
    xs: Ids, ys: Ids, counts: Vector, first: int, second: int, offsets: Indices, lost: Vector
) -> None:
    """Turn bins of the chromosomes `first` and `second` into rows and columns of the whole map.

    Trans pixels go to the upper triangle. Cis pixels stay in the triangle that they are in.
    """
    x_bins = offsets[first + 1] - offsets[first]
    y_bins = offsets[second + 1] - offsets[second]
    for k in range(len(xs)):
        if 0 <= xs[k] < x_bins and 0 <= ys[k] < y_bins:
            i = offsets[first] + xs[k]
            j = offsets[second] + ys[k]
            xs[k] = i if first <= second else j
            ys[k] = j if first <= second else i
        else:
            overrun = second if 0 <= xs[k] < x_bins else first
            lost[overrun] += counts[k]
            xs[k] = 0
            ys[k] = 0
            counts[k] = 0.0
