"""Cutting a level into the compressed blocks of a version 9 file.

Each chromosome's bins are cut into stripes of `side`. A trans block lies in the stripe of its rows.
A cis block runs along the diagonal, in the stripe of its pixels' midpoints, and is twice as thick
at each step away. So some of a stripe's pixels come from earlier rows, and are set aside first.
"""

import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any, NamedTuple

import deflate
import numpy as np
from isal import isal_zlib

from hicbalance._arrays import Bytes, Ids, Indices, Vector
from hicbalance._contacts.budget import PER_BAND_PIXEL
from hicbalance._contacts.extent import Values
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import read_checked
from hicbalance._contacts.sorting import sort_order
from hicbalance._contacts.storage import SegmentStore, Slot
from hicbalance._jit import inline, kernel
from hicbalance._threads import ThreadPool

STRIPE = 1 << 19  # The most pixels in the rows of a stripe, unless it is the narrowest already.
SIDES = 1 << np.arange(4, 21)
MOST_COLUMNS = 46_000  # Of blocks, so that their numbers fit 32 bits.
TRANS = 31  # Stands for the depth of a trans block.
SHORT = 32_767  # From here on a span or a count takes four bytes.
TINY = 128  # Bytes that are not worth starting a compressor for.
INFLATION = 9  # straw's buffer is ten times a block's compressed size.
# The columns of a table of blocks: two chromosomes, the number, and the first and last raw byte.
FIRST, SECOND, NUMBER, START, END = range(5)


class Grid(NamedTuple):
    """The blocks of one level."""

    side: int
    owners: Ids  # Each bin's chromosome.
    offsets: Indices  # Each chromosome's first bin.
    stripes: Indices  # Each chromosome's first stripe.
    columns: Indices  # The blocks across each chromosome. A pair has the larger of its two.
    version: int


class Encoded(NamedTuple):
    table: Indices
    totals: Vector  # Of each block, with cis pixels off the diagonal counted twice.
    blocks: list[bytes]


def make_grid(
    level: Level, offsets: Indices, spans: Indices, version: int, side: int | None = None
) -> Grid:
    """Take the widest side at which no stripe is large. `spans` has each chromosome's places."""
    if side is None:
        sides = SIDES[(spans.max() // MOST_COLUMNS < SIDES) & (max(2 * spans.max(), 17) > SIDES)]
        sides = sides[(sides < SHORT) | (version > 8)]
        totals = level.offsets
        heaviest = np.array([np.diff(np.r_[totals[::s], totals[-1]]).max() for s in sides])
        side = int(sides[(heaviest <= STRIPE) | (sides == sides[0])][-1])
    owners = np.repeat(np.arange(len(spans), dtype=np.int32), np.diff(offsets))
    stripes = np.r_[0, np.cumsum(-(-np.diff(offsets) // side))]
    return Grid(side, owners, offsets, stripes, spans // side + 1, version)


def encode(level: Level, grid: Grid, threads: ThreadPool) -> Iterator[Encoded]:
    """Yield the blocks of an upper triangle, a run of stripes at a time and in order."""
    counts = np.diff(grid.stripes)
    within = np.arange(grid.stripes[-1]) - np.repeat(grid.stripes[:-1], counts)
    bounds = np.r_[
        level.offsets[np.repeat(grid.offsets[:-1], counts) + within * grid.side], level.size
    ]
    cuts = np.unique(
        np.r_[0, np.searchsorted(bounds, np.arange(0, level.size, STRIPE)), len(within)]
    )
    parts, room = list(pairwise(cuts.tolist())), level.room
    width = min(room.nproc, 1 + room.resident // (4 * PER_BAND_PIXEL * STRIPE))
    waiting: list[dict[int, tuple[list[Slot], int, int]]] = [{} for _ in parts]

    def read(number: int) -> tuple[list[Values], Indices]:
        lo, hi = (int(bounds[stripe]) for stripe in parts[number])
        rows, columns, values, _ = read_checked(level, lo, hi, level.bins)[0]
        return [rows, columns, values], _stripes(rows, columns, grid)

    def set_aside(number: int) -> None:
        pixels, stripes = read(number)
        if len(later := np.flatnonzero(stripes >= parts[number][1])):
            homes, order = sort_order(np.searchsorted(cuts, stripes[later], "right") - 1)
            kept = [store.keep(column[later[order]], column.dtype) for column in pixels]
            for lo, hi in pairwise([*np.flatnonzero(np.diff(homes, prepend=-1)), len(homes)]):
                waiting[homes[lo]][number] = kept, int(lo), int(hi)

    def work(number: int) -> Encoded:
        pixels, stripes = read(number)
        threads.progress.advance(len(stripes))
        own, earlier = (
            stripes < parts[number][1],
            [span for _, span in sorted(waiting[number].items())],
        )
        rows, columns, values = (
            np.concatenate(
                [*(store.get(kept[k], lo, hi) for kept, lo, hi in earlier), pixels[k][own]]
            )
            for k in range(3)
        )
        keys, order = sort_order(_keys(rows, columns, grid, parts[number][0], level.bins))
        # The system lends pages only once they are written, so room for the most blocks is free.
        raw, table = np.empty(40 * len(keys), np.uint8), np.empty((len(keys), 5), np.int64)
        totals = np.empty(len(keys))
        size = _encode(keys, rows[order], values[order], grid, level.bins, raw, table, totals)
        blocks = [_compress(raw.data[lo:hi]) for lo, hi in table[:size, START:].tolist()]
        return Encoded(table[:size, :START].copy(), totals[:size].copy(), blocks)

    with closing(SegmentStore(room.resident // 2, room.tmpdir)) as store:
        threads.map(set_aside, range(len(parts) - 1), width)
        for first in range(0, len(parts), 4 * width):
            yield from threads.map(work, range(first, min(first + 4 * width, len(parts))), width)


def _compress(raw: memoryview) -> bytes:
    packed = isal_zlib.compress(raw, 2) if len(raw) > TINY else bytes(deflate.zlib_compress(raw, 0))
    if INFLATION * len(packed) > len(raw):
        return packed
    # Without repeats, each byte takes a bit or more.
    modest = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return modest.compress(raw) + modest.flush()


@inline
def _stripe(row: int, column: int, grid: Grid) -> int:
    owner = grid.owners[np.uint32(row)]
    place = (
        (row + column) >> 1 if grid.version > 8 and owner == grid.owners[np.uint32(column)] else row
    )
    return int(grid.stripes[owner] + (place - grid.offsets[owner] + 0.5) * (1 / grid.side))


@kernel
def _stripes(rows: Ids, columns: Ids, grid: Grid) -> Indices:
    stripes = np.empty(len(rows), np.int64)
    for k in range(len(rows)):
        stripes[k] = _stripe(rows[k], columns[k], grid)
    return stripes


@kernel
def _keys(rows: Ids, columns: Ids, grid: Grid, first: int, bins: int) -> Indices:
    """Give the pixels keys that sort them by stripe, then by depth, and then by column."""
    keys, unit = np.empty(len(rows), np.int64), np.sqrt(2.0) * grid.side
    for k in range(len(rows)):
        depth = TRANS
        if (
            grid.version > 8
            and grid.owners[np.uint32(rows[k])] == grid.owners[np.uint32(columns[k])]
        ):
            depth, reach = 0, 1 + (columns[k] - rows[k]) / unit
            while reach >= 2:
                depth, reach = depth + 1, reach / 2
        keys[k] = ((_stripe(rows[k], columns[k], grid) - first) * 32 + depth) * bins + columns[k]
    return keys


@inline
def _put(raw: Bytes, at: int, value: Any, width: int) -> int:
    for byte in range(4):
        raw[np.uint64(at + byte)] = value >> 8 * byte
    return at + width


@kernel
def _encode(
    keys: Indices, rows: Ids, counts: Vector, grid: Grid, bins: int,
    raw: Bytes, table: Indices, totals: Vector,
) -> int:  # fmt: skip
    """Write sorted pixels as blocks of rows, in which x is our row and y our column."""
    lo = at = size = 0
    while lo < len(keys):
        depth, top = keys[lo] // bins % 32, keys[lo] % bins
        a, b, origin = grid.owners[rows[lo]], grid.owners[top], keys[lo] - top
        x, y, across = (
            rows[lo] - grid.offsets[a],
            top - grid.offsets[b],
            max(grid.columns[a], grid.columns[b]),
        )
        number, end = depth * across + (x + y) // 2 // grid.side, grid.offsets[b + 1]
        if depth == TRANS:
            number = y // grid.side * across + x // grid.side
            end = min(end, top + grid.side - y % grid.side)
        hi, left, right, lines, total, wide = lo, rows[lo], rows[lo], 0, 0.0, False
        while hi < len(keys) and keys[hi] < origin + end:
            left, right = min(left, rows[hi]), max(right, rows[hi])
            lines += hi == lo or keys[hi] != keys[hi - 1]
            total += counts[hi] * (2 if a == b and rows[hi] != keys[hi] - origin else 1)
            wide |= counts[hi] >= SHORT or counts[hi] != np.floor(counts[hi])
            hi += 1
        x_width, y_width = (
            2 + 2 * (right - left >= SHORT),
            2 + 2 * (keys[hi - 1] - keys[lo] >= SHORT),
        )
        table[size, FIRST], table[size, SECOND], table[size, NUMBER], table[size, START] = (
            a,
            b,
            number,
            at,
        )
        flags = wide | x_width // 4 << 8 | y_width // 4 << 16 | 1 << 24
        for field in (hi - lo, left - grid.offsets[a], y, flags):
            at = _put(raw, at, field, 4)
        if grid.version == 8:
            at = _put(raw, at - 3, 1, 1)
        at, k = _put(raw, at, lines, y_width), lo
        while k < hi:
            stop = k + 1
            while stop < hi and keys[stop] == keys[k]:
                stop += 1
            at = _put(raw, _put(raw, at, keys[k] - keys[lo], y_width), stop - k, x_width)
            for record in range(k, stop):
                count = np.float32(counts[record])
                at = _put(raw, at, rows[record] - left, x_width)
                at = _put(raw, at, count.view(np.int32) if wide else np.int32(count), 2 + 2 * wide)
            k = stop
        table[size, END], totals[size] = at, total
        lo, size = hi, size + 1
    return size
