"""Turning a level into compressed blocks, a run of rows at a time.

A block is written with the run that holds its last row. Its pixels in earlier runs wait for that
one. A stripe is the blocks of one chromosome that begin at the same row, or the same midpoint.
"""

import threading
import zlib
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import deflate
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._contacts.budget import PER_BAND_PIXEL
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import read_checked
from hicbalance._contacts.sorting import sort_order
from hicbalance._contacts.storage import SegmentStore, Slot
from hicbalance._formats.juicer.grid import (
    SQUARE,
    STRIPE_PIXELS,
    Grid,
    cut_rows,
    depth_of,
)
from hicbalance._formats.juicer.records import ROWS
from hicbalance._jit import inline, kernel
from hicbalance._threads import ThreadPool

SHORT = 32_767  # From here on a span or a count takes four bytes.
TINY_BYTES = 128  # So few are not worth starting a compressor for.
INFLATION = 9  # straw's buffer is ten times a block's compressed size.
RUNS_A_THREAD = 8  # Their blocks are held until they can be written in order.
DEPTH_BITS = 5
MOST_WORDS_A_PIXEL = 18  # Of two bytes. A pixel takes so many in a block of its own.
# The columns of a table of blocks: two chromosomes, the number, and the first and last raw word.
FIRST, SECOND, NUMBER, START, END = range(5)

Words = NDArray[np.uint16]


class Encoded(NamedTuple):
    """Blocks, in order of their first chromosomes."""

    table: Indices
    totals: Vector  # Of each block, with cis pixels off the diagonal counted twice.
    blocks: list[bytes]


class _Waiting(NamedTuple):
    """A part of two stored arrays."""

    keys: Slot
    records: Slot
    lo: int
    hi: int


def encode(level: Level, grid: Grid, threads: ThreadPool) -> Iterator[Encoded]:
    """Yield the blocks of an upper triangle, in order."""
    room = level.room
    width = min(room.nproc, 1 + room.resident // (4 * PER_BAND_PIXEL * STRIPE_PIXELS))
    with closing(SegmentStore(room.resident // 2, room.tmpdir)) as store:
        encoder = _Encoder(level, grid, store)
        runs = range(encoder.runs)
        for first in runs[:: RUNS_A_THREAD * width]:
            batch = runs[first : first + RUNS_A_THREAD * width]
            yield from threads.map(encoder.encode, batch, width)
            threads.progress.advance(encoder.pixels_in(batch))


class _Encoder:
    """Encodes runs of rows on any threads, provided that they are started in order.

    A pixel is a key and a record. The key has its stripe, depth and column, so that sorting brings
    a block's pixels together. The record has its row, and its count in single precision.
    """

    def __init__(self, level: Level, grid: Grid, store: SegmentStore) -> None:
        self._level, self._grid, self._store = level, grid, store
        self._cuts = cut_rows(level, grid)
        self._column_bits = level.bins.bit_length()
        # A longer chromosome's side may be half as wide, which gives twice the stripes.
        self._first_stripes = 2 * (np.cumsum(grid.columns) - grid.columns)
        self.runs = len(self._cuts) - 1
        self._waiting: list[dict[int, _Waiting]] = [{} for _ in range(self.runs)]
        # Each tells that a run and all before it have handed on their pixels.
        self._handed_on = [threading.Event() for _ in range(self.runs)]

    def pixels_in(self, runs: range) -> int:
        lo, hi = self._level.offsets[self._cuts[[runs.start, runs.stop]]]
        return int(hi - lo)

    def encode(self, run: int) -> Encoded:
        try:
            keys, records = self._read(run)
            if run:
                self._handed_on[run - 1].wait()
        finally:
            self._handed_on[run].set()
        if earlier := [part for _, part in sorted(self._waiting[run].items())]:
            earlier_keys = [self._store.get(p.keys, p.lo, p.hi) for p in earlier]
            earlier_records = [self._store.get(p.records, p.lo, p.hi) for p in earlier]
            keys = np.concatenate([*earlier_keys, keys])
            records = np.concatenate([*earlier_records, records])
        keys, order = sort_order(keys)
        records = records.take(order)
        # The system lends pages only once they are written, so room for the most blocks is free.
        words = np.empty(MOST_WORDS_A_PIXEL * len(keys), np.uint16)
        table = np.empty((len(keys), 5), np.int64)
        totals = np.empty(len(keys))
        count = _write_blocks(keys, records, self._grid, self._column_bits, words, table, totals)
        raw = words.view(np.uint8).data
        blocks = [_compress(raw[2 * lo : 2 * hi]) for lo, hi in table[:count, START:].tolist()]
        return Encoded(table[:count, :START].copy(), totals[:count].copy(), blocks)

    def _read(self, run: int) -> tuple[Indices, Indices]:
        """Return the keys and records that a run writes itself, and hand the others on."""
        level = self._level
        end = self._cuts[run + 1]
        lo, hi = level.offsets[self._cuts[run : run + 2]].tolist()
        rows, columns, counts, _ = read_checked(level, lo, hi, level.bins)[0]
        keys = np.empty(hi - lo, np.int64)
        records = np.empty(hi - lo, np.int64)
        last_rows = np.empty(hi - lo, np.int32)
        own = _make_keys(
            rows, columns, counts, self._grid, self._first_stripes, self._column_bits, end,
            keys, records, last_rows,
        )  # fmt: skip
        if own < len(keys):
            self._hand_on(run, keys[own:][::-1], records[own:][::-1], last_rows[own:][::-1])
        return keys[:own], records[:own]

    def _hand_on(self, run: int, keys: Indices, records: Indices, last_rows: Ids) -> None:
        last_rows_in_order, order = sort_order(last_rows.astype(np.int64))
        kept_keys = self._store.keep(keys[order], keys.dtype)
        kept_records = self._store.keep(records[order], records.dtype)
        bounds = np.searchsorted(last_rows_in_order, self._cuts)
        for home in np.flatnonzero(np.diff(bounds)).tolist():
            lo, hi = bounds[home : home + 2].tolist()
            self._waiting[home][run] = _Waiting(kept_keys, kept_records, lo, hi)


def _compress(raw: memoryview) -> bytes:
    if len(raw) <= TINY_BYTES:
        return bytes(deflate.zlib_compress(raw, 0))
    packed = isal_zlib.compress(raw, 3)
    if INFLATION * len(packed) > len(raw):
        return packed
    # Without repeats, each byte takes a bit or more.
    modest = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return modest.compress(raw) + modest.flush()


@kernel
def _make_keys(
    rows: Ids, columns: Ids, counts: Vector, grid: Grid, first_stripes: Indices, column_bits: int,
    end: int, keys: Indices, records: Indices, last_rows: Ids,
) -> int:  # fmt: skip
    """Fill the arrays from the front with the pixels whose blocks end before the row `end`.

    Return their number. The others fill them from the back, each with its block's last row.
    """
    owners, offsets, spans, sides, _, version = grid
    # These reads miss the cache. In a loop of their own, they need not wait for each other.
    seconds = np.empty(len(rows), np.uint32)
    for k in range(len(rows)):
        seconds[k] = owners[np.uint32(columns[k])]
    own = 0
    back = len(rows) - 1
    for k in range(len(rows)):
        row = rows[k]
        column = columns[k]
        first = np.uint32(owners[np.uint32(row)])
        second = seconds[k]
        side = sides[first if spans[first] >= spans[second] else second]
        origin = offsets[first]
        diagonal = (first == second) & (version > 8)
        place = (row + column * diagonal) >> diagonal
        depth = depth_of(column - row, side) if diagonal else SQUARE
        along = np.int64(np.uint32(place - origin) // np.uint32(side))
        last_row = min(origin + (along + 1) * side, offsets[first + 1]) - 1
        is_own = last_row < end
        at = np.uint64(own if is_own else back)
        stripe = first_stripes[first] + along
        keys[at] = ((stripe << DEPTH_BITS | depth) << column_bits) | column
        records[at] = np.int64(row) << 32 | np.float32(counts[k]).view(np.uint32)
        last_rows[at] = last_row
        own += is_own
        back -= not is_own
    return own


@inline
def _count_of(record: int) -> float:
    return np.uint32(record).view(np.float32)  # type: ignore[return-value]


@inline
def _put(words: Words, at: int, value: Any, wide: bool) -> int:
    """Write a number in two bytes or in four, and return the place after it."""
    # A branch here would make Numba count references to the array. If the number takes two bytes,
    # the second write replaces the first.
    words[np.uint64(at + wide)] = value >> 16
    words[np.uint64(at)] = value
    return at + 1 + wide


@kernel
def _write_blocks(
    keys: Indices, records: Indices, grid: Grid, column_bits: int,
    words: Words, table: Indices, totals: Vector,
) -> int:  # fmt: skip
    """Write sorted pixels as blocks, and return how many those are."""
    lo = at = count = 0
    while lo < len(keys):
        row = records[lo] >> 32
        column = keys[lo] & (1 << column_bits) - 1
        depth = keys[lo] >> column_bits & (1 << DEPTH_BITS) - 1
        first = grid.owners[row]
        second = grid.owners[column]
        longer = first if grid.spans[first] >= grid.spans[second] else second
        side = grid.sides[longer]
        across = grid.columns[longer]
        x = row - grid.offsets[first]
        y = column - grid.offsets[second]
        columns_left = grid.offsets[second + 1] - column
        if depth == SQUARE:
            number = y // side * across + x // side
            columns_left = min(columns_left, side - y % side)
        else:
            number = depth * across + (x + y) // 2 // side
        hi = lo + 1
        while hi < len(keys) and keys[hi] < keys[lo] + columns_left:
            hi += 1
        table[count, FIRST], table[count, SECOND], table[count, NUMBER] = first, second, number
        table[count, START] = at
        at, total = _write_block(keys[lo:hi], records[lo:hi], x, y, grid.version, words, at)
        if first == second:
            total = 2 * total - _on_diagonal(keys[lo:hi], records[lo:hi], column_bits)
        table[count, END], totals[count] = at, total
        lo = hi
        count = count + 1
    return count


@kernel
def _on_diagonal(keys: Indices, records: Indices, column_bits: int) -> float:
    total = 0.0
    mask = (1 << column_bits) - 1
    for k in range(len(keys)):
        total += _count_of(records[k]) * (keys[k] & mask == records[k] >> 32)
    return total


@kernel
def _write_block(
    keys: Indices, records: Indices, x: int, y: int, version: int, words: Words, at: int
) -> tuple[int, float]:
    """Write a block whose first pixel is (x, y). Return the place after it, and its total.

    The format has a line for each y, which is our column, with a record for each x.
    """
    least = most = records[0] >> 32
    total, float_counts = 0.0, False
    for k in range(len(keys)):
        least = min(least, records[k] >> 32)
        most = max(most, records[k] >> 32)
        value = _count_of(records[k])
        total += value
        float_counts |= (value >= SHORT) | (value != np.floor(value))
    wide_x = most - least >= SHORT
    wide_y = keys[-1] - keys[0] >= SHORT
    at = _put(words, at, len(keys), True)
    at = _put(words, at, x + least - (records[0] >> 32), True)
    at = _put(words, at, y, True)
    if version > 8:
        at = _put(words, at, float_counts | wide_x << 8 | wide_y << 16 | ROWS << 24, True)
    else:
        at = _put(words, at, float_counts | ROWS << 8, False)
    lines_at = at
    at += 1 + wide_y
    lines = length = length_at = 0
    first_key = keys[0]
    previous = -1
    # In a sparse block it is anyone's guess where a line begins. So each pixel writes a line's y,
    # and moves past it only if it does begin one.
    for k in range(len(keys)):
        begins = keys[k] != previous
        previous = keys[k]
        after_y = _put(words, at, keys[k] - first_key, wide_y)
        lines += begins
        length = length * (not begins) + 1
        length_at += begins * (after_y - length_at)
        at += begins * (2 + wide_y + wide_x)
        _put(words, length_at, length, wide_x)
        at = _put(words, at, (records[k] >> 32) - least, wide_x)
        stored = records[k] if float_counts else np.int64(_count_of(records[k]))
        at = _put(words, at, stored, float_counts)
    _put(words, lines_at, lines, wide_y)
    return at, total
