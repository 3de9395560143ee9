"""Decoding inflated blocks.

A block begins with its number of records. Version 6 then lists x, y and a count for each. Later
versions give an origin and the widths of their numbers, and then either rows of (x, count) or a
dense rectangle with a mark in its empty cells. x lies on the matrix's first chromosome.
"""

import numpy as np

from hicbalance._arrays import Bytes, Ids, Indices, Vector
from hicbalance._jit import inline, kernel

ROWS, DENSE = 1, 2
EMPTY = -32768  # Among whole counts. Among others it is NaN.
DAMAGED = -1


@inline
def _short(raw: Bytes, at: int) -> int:
    return int(np.int16(raw[np.uint64(at)] | np.uint16(raw[np.uint64(at + 1)]) << 8))


@inline
def _int(raw: Bytes, at: int) -> int:
    return _short(raw, at) & 0xFFFF | _short(raw, at + 2) << 16


@inline
def _whole(raw: Bytes, at: int, width: int) -> int:
    return _short(raw, at) if width == 2 else _int(raw, at)


@inline
def _count(raw: Bytes, at: int, width: int) -> float:
    if width == 2:
        return float(_short(raw, at))
    return float(np.int32(_int(raw, at)).view(np.float32))


@inline
def _narrow(position: int) -> int:
    return max(-1, min(position, 0x7FFFFFFF))


@kernel
def unpack(
    raw: Bytes, starts: Indices, firsts: Indices, pairs: Ids, version: int, offsets: Indices,
    rows: Ids, columns: Ids, counts: Vector, lost: Vector,
) -> int:  # fmt: skip
    """Decode a run of blocks into pixels. Return how many blocks precede the first corrupt one.

    Block k begins at `starts[k]`, and has the pixels from `firsts[k]` on. A record outside its
    chromosome becomes a pixel with no count, and its contacts are `lost` to that chromosome.
    """
    for k in range(len(pairs)):
        lo, hi, skip = max(0, firsts[k]), firsts[k + 1], max(0, -firsts[k])
        xs, ys, values = rows[lo:hi], columns[lo:hi], counts[lo:hi]
        found = decode(raw[starts[k] : starts[k + 1]], version, skip, xs, ys, values)
        if not 0 <= found <= hi - firsts[k]:
            return k
        # Other readers also go by the rows, if they hold fewer records than the block declares.
        for unused in range(max(0, found - skip), len(xs)):
            xs[unused], ys[unused], values[unused] = 0, 0, 0.0
        _place(xs, ys, values, pairs[k, 0], pairs[k, 1], offsets, lost)
    return len(pairs)


@kernel
def decode(raw: Bytes, version: int, skip: int, xs: Ids, ys: Ids, counts: Vector) -> int:
    """Write the records from number `skip` on, while they fit. Return how many the block has."""
    if version == 6:
        total = (len(raw) - 4) // 12
        for k in range(min(len(xs), total - skip)):
            at = 4 + 12 * (skip + k)
            xs[k], ys[k], counts[k] = _int(raw, at), _int(raw, at + 4), _count(raw, at + 8, 4)
        return total if total == _int(raw, 0) else DAMAGED
    at = 16 if version > 8 else 14
    if len(raw) < at:
        return DAMAGED if _int(raw, 0) else 0
    x, y, count_width = _int(raw, 4), _int(raw, 8), 4 if raw[12] else 2
    if raw[at - 1] == DENSE:
        return _dense(raw[at:], x, y, count_width, skip, xs, ys, counts)
    if raw[at - 1] != ROWS:
        return DAMAGED
    x_width = 4 if version > 8 and raw[13] else 2
    y_width = 4 if version > 8 and raw[14] else 2
    return _rows(raw[at:], x, y, x_width, y_width, count_width, skip, xs, ys, counts)


@kernel
def _rows(
    raw: Bytes, x: int, y: int, x_width: int, y_width: int, count_width: int,
    skip: int, xs: Ids, ys: Ids, counts: Vector,
) -> int:  # fmt: skip
    if len(raw) < y_width:
        return DAMAGED
    at, step, done = y_width, x_width + count_width, -skip
    for _ in range(_whole(raw, 0, y_width)):
        if at + y_width + x_width > len(raw):
            return DAMAGED
        row, size = _narrow(y + _whole(raw, at, y_width)), _whole(raw, at + y_width, x_width)
        at += y_width + x_width
        if size < 0 or at + size * step > len(raw):
            return DAMAGED
        for k in range(max(0, -done), min(size, len(xs) - done)):
            out, record = np.uint64(done + k), at + k * step
            xs[out], ys[out] = _narrow(x + _whole(raw, record, x_width)), row
            counts[out] = _count(raw, record + x_width, count_width)
        at, done = at + size * step, done + size
    return done + skip


@kernel
def _dense(
    raw: Bytes, x: int, y: int, count_width: int, skip: int, xs: Ids, ys: Ids, counts: Vector
) -> int:
    if len(raw) < 6:
        return DAMAGED
    cells, width, done = _int(raw, 0), _short(raw, 4), -skip
    if width < 1 or not 0 <= cells * count_width <= len(raw) - 6:
        return DAMAGED
    for cell in range(cells):
        count = _count(raw, 6 + cell * count_width, count_width)
        if np.isnan(count) or (count_width == 2 and count == EMPTY):
            continue
        if 0 <= done < len(xs):
            xs[done], ys[done] = _narrow(x + cell % width), _narrow(y + cell // width)
            counts[done] = count
        done += 1
    return done + skip


@kernel
def _place(
    xs: Ids, ys: Ids, counts: Vector, x: int, y: int, offsets: Indices, lost: Vector
) -> None:
    """Turn places on the chromosomes x and y into rows and columns.

    Those between chromosomes go to the upper triangle, and the others stay in theirs.
    """
    x_bins, y_bins = offsets[x + 1] - offsets[x], offsets[y + 1] - offsets[y]
    for k in range(len(xs)):
        if 0 <= xs[k] < x_bins and 0 <= ys[k] < y_bins:
            i, j = offsets[x] + xs[k], offsets[y] + ys[k]
            xs[k], ys[k] = (i, j) if x <= y else (j, i)
        else:
            lost[y if 0 <= xs[k] < x_bins else x] += counts[k]
            xs[k], ys[k], counts[k] = 0, 0, 0.0
