"""Turn the pixels of one resolution into compressed blocks, a run of rows at a time.

A block can reach over several runs. It is written by the run that holds its last row, and each
earlier run hands its pixels of that block on to that one. `block_grid` explains stripes and depths.

On the way a pixel is two int64 values. From the highest bits down, its key holds its stripe, its
depth and its column, so that sorting by key brings the pixels of a block together. Its payload
holds its row in the upper half, and its count as a float32 in the lower half.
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
from hicbalance._contacts.budget import BYTES_PER_BAND_PIXEL
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import read_checked
from hicbalance._contacts.sorting import sort_order
from hicbalance._contacts.storage import SegmentStore, Slot
from hicbalance._formats.juicer.block_grid import (
    SQUARE_DEPTH,
    STRIPE_PIXELS,
    BlockGrid,
    cut_rows,
    depth_of,
)
from hicbalance._formats.juicer.decode import ROWS_FORM
from hicbalance._jit import inline, kernel
from hicbalance._threads import ThreadPool

# From this value on, a count or a distance within a block takes four bytes instead of two.
MIN_WIDE_VALUE = 32_767
# A block of no more bytes than this is not worth starting a compressor for.
MAX_UNCOMPRESSED_BYTES = 128
# A block must inflate less than this, because straw's buffer is ten times its compressed size.
MAX_INFLATION = 9
_ISAL_LEVEL = 3
# Each thread is given so many runs at once. Their blocks are held until they can be written.
RUNS_PER_THREAD = 8

DEPTH_BITS = 5
DEPTH_MASK = (1 << DEPTH_BITS) - 1
ROW_SHIFT = 32

# Every field of a block takes two or four bytes, so blocks are written as words of two bytes.
WordBuffer = NDArray[np.uint16]
WORD_BYTES = 2
# A pixel takes no more words than this, even in a block of its own.
MAX_WORDS_PER_PIXEL = 18

# `_write_blocks` describes each block in a row of a table, which has these columns.
FIRST_CHROMOSOME = 0
SECOND_CHROMOSOME = 1
BLOCK_NUMBER = 2
START_WORD = 3
END_WORD = 4
TABLE_COLUMNS = 5


class EncodedBlocks(NamedTuple):
    """Compressed blocks, in order of their first chromosomes. Each field has an item per block."""

    first_chromosomes: Indices
    second_chromosomes: Indices
    numbers: Indices
    # In these sums of counts, a cis pixel off the diagonal counts twice.
    totals: Vector
    compressed: list[bytes]


class _HandedPixels(NamedTuple):
    """Pixels that wait for a later run. They lie from `lo` up to `hi` in two stored arrays."""

    keys: Slot
    payloads: Slot
    lo: int
    hi: int


def encode(level: Level, grid: BlockGrid, threads: ThreadPool) -> Iterator[EncodedBlocks]:
    """Yield the blocks of an upper triangle, in order."""
    room = level.room
    # The threads beyond the first may take a quarter of the memory, and waiting pixels a half.
    bytes_per_run = BYTES_PER_BAND_PIXEL * STRIPE_PIXELS
    workers = min(room.nproc, 1 + room.resident // (4 * bytes_per_run))
    batch_size = RUNS_PER_THREAD * workers
    with closing(SegmentStore(room.resident // 2, room.tmpdir)) as store:
        encoder = _Encoder(level, grid, store)
        for first_run in range(0, encoder.runs, batch_size):
            batch = range(first_run, min(first_run + batch_size, encoder.runs))
            yield from threads.map(encoder.encode, batch, workers)
            threads.progress.advance(encoder.pixels_in(batch))


class _Encoder:
    """Encodes runs of rows on any threads, provided that the runs are started in order."""

    def __init__(self, level: Level, grid: BlockGrid, store: SegmentStore) -> None:
        self._level = level
        self._grid = grid
        self._store = store
        self._row_bounds = cut_rows(level, grid)
        self.runs = len(self._row_bounds) - 1
        self._column_bits = level.bins.bit_length()
        # A matrix takes the side of its longer chromosome, which may be half as wide as that of
        # the shorter. So each chromosome gets numbers for twice as many stripes as its own.
        self._first_stripes = 2 * (np.cumsum(grid.columns) - grid.columns)
        # For each run, this has the pixels that wait for it, under the run that they came from.
        self._waiting: list[dict[int, _HandedPixels]] = [{} for _ in range(self.runs)]
        # A run's event is set once that run and all before it have handed on their pixels.
        self._handed_on = [threading.Event() for _ in range(self.runs)]

    def pixels_in(self, runs: range) -> int:
        lo = self._level.offsets[self._row_bounds[runs.start]]
        hi = self._level.offsets[self._row_bounds[runs.stop]]
        return int(hi - lo)

    def encode(self, run: int) -> EncodedBlocks:
        try:
            keys, payloads = self._read(run)
            if run > 0:
                self._handed_on[run - 1].wait()
        finally:
            # This is set even after a failure, or the later runs would wait for ever.
            self._handed_on[run].set()
        waiting = self._waiting[run]
        if waiting:
            parts = [waiting[sender] for sender in sorted(waiting)]
            earlier_keys = [self._store.get(part.keys, part.lo, part.hi) for part in parts]
            earlier_payloads = [self._store.get(part.payloads, part.lo, part.hi) for part in parts]
            keys = np.concatenate([*earlier_keys, keys])
            payloads = np.concatenate([*earlier_payloads, payloads])
        keys, order = sort_order(keys)
        payloads = payloads.take(order)
        return self._encode_sorted(keys, payloads)

    def _encode_sorted(self, keys: Indices, payloads: Indices) -> EncodedBlocks:
        # These have room for a block per pixel. That costs nothing, because the system provides
        # a page of memory only once it is written.
        words = np.empty(MAX_WORDS_PER_PIXEL * len(keys), np.uint16)
        table = np.empty((len(keys), TABLE_COLUMNS), np.int64)
        totals = np.empty(len(keys))
        blocks = _write_blocks(keys, payloads, self._grid, self._column_bits, words, table, totals)
        table = table[:blocks]

        raw = words.view(np.uint8).data
        byte_spans = (WORD_BYTES * table[:, START_WORD:]).tolist()
        # The columns are copied, so that the large arrays can be freed.
        return EncodedBlocks(
            first_chromosomes=table[:, FIRST_CHROMOSOME].copy(),
            second_chromosomes=table[:, SECOND_CHROMOSOME].copy(),
            numbers=table[:, BLOCK_NUMBER].copy(),
            totals=totals[:blocks].copy(),
            compressed=[_compress(raw[start:end]) for start, end in byte_spans],
        )

    def _read(self, run: int) -> tuple[Indices, Indices]:
        """Return the keys and payloads that a run writes itself, and hand the others on."""
        level = self._level
        end_row = self._row_bounds[run + 1]
        lo = int(level.offsets[self._row_bounds[run]])
        hi = int(level.offsets[end_row])
        pixels, _ = read_checked(level, lo, hi, level.bins)
        keys = np.empty(hi - lo, np.int64)
        payloads = np.empty(hi - lo, np.int64)
        last_rows = np.empty(hi - lo, np.int32)
        own = _make_keys(
            pixels.rows,
            pixels.columns,
            pixels.counts,
            self._grid,
            self._first_stripes,
            self._column_bits,
            end_row,
            keys,
            payloads,
            last_rows,
        )
        if own < len(keys):
            # The other pixels were filled in from the back, so this puts them in order again.
            self._hand_on(run, keys[own:][::-1], payloads[own:][::-1], last_rows[own:][::-1])
        return keys[:own], payloads[:own]

    def _hand_on(self, run: int, keys: Indices, payloads: Indices, last_rows: Ids) -> None:
        """Store pixels for the runs that hold the last rows of their blocks."""
        sorted_last_rows, order = sort_order(last_rows.astype(np.int64))
        stored_keys = self._store.keep(keys[order], keys.dtype)
        stored_payloads = self._store.keep(payloads[order], payloads.dtype)
        bounds = np.searchsorted(sorted_last_rows, self._row_bounds)
        for receiver in np.flatnonzero(np.diff(bounds)).tolist():
            lo, hi = bounds[receiver : receiver + 2].tolist()
            self._waiting[receiver][run] = _HandedPixels(stored_keys, stored_payloads, lo, hi)


def _compress(raw: memoryview) -> bytes:
    if len(raw) <= MAX_UNCOMPRESSED_BYTES:
        return bytes(deflate.zlib_compress(raw, 0))
    compressed = isal_zlib.compress(raw, _ISAL_LEVEL)
    if len(raw) < MAX_INFLATION * len(compressed):
        return compressed
    # With Huffman codes alone each byte takes at least a bit, so it inflates at most eightfold.
    compressor = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return compressor.compress(raw) + compressor.flush()


@kernel
def _make_keys(
    rows: Ids,
    columns: Ids,
    counts: Vector,
    grid: BlockGrid,
    first_stripes: Indices,
    column_bits: int,
    end_row: int,
    keys: Indices,
    payloads: Indices,
    last_rows: Ids,
) -> int:
    """Give each pixel a key, a payload, and the last row of its block.

    The pixels whose blocks end before `end_row` fill the three arrays from the front, and their
    number is returned. The other pixels fill them from the back.
    """
    owners, offsets, juicer_bins, sides, _, version = grid
    # These reads miss the cache. In a loop of their own, they need not wait for each other.
    seconds = np.empty(len(rows), np.uint32)
    for k in range(len(rows)):
        seconds[k] = owners[np.uint32(columns[k])]
    front = 0
    back = len(rows) - 1
    for k in range(len(rows)):
        row = rows[k]
        column = columns[k]
        first = np.uint32(owners[np.uint32(row)])
        second = seconds[k]
        longer = first if juicer_bins[first] >= juicer_bins[second] else second
        side = sides[longer]
        origin = offsets[first]

        # The stripe depends on the midpoint in a block along the diagonal, and otherwise on the
        # row. Arithmetic with the flag chooses between the two without a branch.
        along_diagonal = (first == second) & (version >= 9)
        position = (row + column * along_diagonal) >> along_diagonal
        depth = depth_of(column - row, side) if along_diagonal else SQUARE_DEPTH
        stripe_in_chromosome = np.int64(np.uint32(position - origin) // np.uint32(side))
        stripe_end = origin + (stripe_in_chromosome + 1) * side
        last_row = min(stripe_end, offsets[first + 1]) - 1

        is_own = last_row < end_row
        at = np.uint64(front if is_own else back)
        stripe = first_stripes[first] + stripe_in_chromosome
        stripe_and_depth = (stripe << DEPTH_BITS) | depth
        keys[at] = (stripe_and_depth << column_bits) | column
        count_bits = np.float32(counts[k]).view(np.uint32)
        payloads[at] = (np.int64(row) << ROW_SHIFT) | count_bits
        last_rows[at] = last_row
        front += is_own
        back -= not is_own
    return front


@inline
def _row_of(payload: int) -> int:
    return payload >> ROW_SHIFT


@inline
def _count_of(payload: int) -> float:
    return np.uint32(payload).view(np.float32)  # type: ignore[return-value]


@inline
def _put(words: WordBuffer, at: int, value: Any, wide: bool) -> int:
    """Write a number as one word, or as two if it is `wide`. Return the place after it."""
    # A branch here would make Numba count references to the array. So the upper half is always
    # written, and for a narrow number the lower half then replaces it.
    words[np.uint64(at + wide)] = value >> 16
    words[np.uint64(at)] = value
    return at + 1 + wide


@kernel
def _write_blocks(
    keys: Indices,
    payloads: Indices,
    grid: BlockGrid,
    column_bits: int,
    words: WordBuffer,
    table: Indices,
    totals: Vector,
) -> int:
    """Write sorted pixels as blocks, each with a row in `table`. Return the number of blocks."""
    column_mask = (1 << column_bits) - 1
    lo = 0
    at = 0
    blocks = 0
    while lo < len(keys):
        row = _row_of(payloads[lo])
        column = keys[lo] & column_mask
        depth = (keys[lo] >> column_bits) & DEPTH_MASK
        first = grid.owners[row]
        second = grid.owners[column]
        longer = first if grid.juicer_bins[first] >= grid.juicer_bins[second] else second
        side = grid.sides[longer]
        blocks_across = grid.columns[longer]
        x = row - grid.offsets[first]
        y = column - grid.offsets[second]

        # A block ends with its second chromosome, and a square one also with its side.
        columns_left = grid.offsets[second + 1] - column
        if depth == SQUARE_DEPTH:
            number = (y // side) * blocks_across + x // side
            columns_left = min(columns_left, side - y % side)
        else:
            midpoint = (x + y) // 2
            number = depth * blocks_across + midpoint // side
        hi = lo + 1
        while hi < len(keys) and keys[hi] < keys[lo] + columns_left:
            hi += 1

        table[blocks, FIRST_CHROMOSOME] = first
        table[blocks, SECOND_CHROMOSOME] = second
        table[blocks, BLOCK_NUMBER] = number
        table[blocks, START_WORD] = at
        at, total = _write_block(keys[lo:hi], payloads[lo:hi], x, y, grid.version, words, at)
        if first == second:
            total = 2 * total - _diagonal_total(keys[lo:hi], payloads[lo:hi], column_bits)
        table[blocks, END_WORD] = at
        totals[blocks] = total
        lo = hi
        blocks += 1
    return blocks


@kernel
def _diagonal_total(keys: Indices, payloads: Indices, column_bits: int) -> float:
    total = 0.0
    column_mask = (1 << column_bits) - 1
    for k in range(len(keys)):
        on_diagonal = (keys[k] & column_mask) == _row_of(payloads[k])
        total += _count_of(payloads[k]) * on_diagonal
    return total


@kernel
def _write_block(
    keys: Indices, payloads: Indices, x: int, y: int, version: int, words: WordBuffer, at: int
) -> tuple[int, float]:
    """Write a block whose first pixel is (x, y). Return the place after it, and its total.

    The block has the form of rows that `decode` reads. The format has one of its rows for each y,
    which is a column of our matrix, so here they are called lines.
    """
    first_row = _row_of(payloads[0])
    min_row = first_row
    max_row = first_row
    total = 0.0
    wide_counts = False
    for k in range(len(keys)):
        min_row = min(min_row, _row_of(payloads[k]))
        max_row = max(max_row, _row_of(payloads[k]))
        count = _count_of(payloads[k])
        total += count
        wide_counts |= (count >= MIN_WIDE_VALUE) | (count != np.floor(count))
    wide_x = max_row - min_row >= MIN_WIDE_VALUE
    wide_y = keys[-1] - keys[0] >= MIN_WIDE_VALUE

    # The pixels are sorted by column, so the first has the smallest y.
    min_x = x + min_row - first_row
    at = _put(words, at, len(keys), True)
    at = _put(words, at, min_x, True)
    at = _put(words, at, y, True)
    # The flags and the form take a byte each, and are written as one number.
    if version >= 9:
        at = _put(words, at, wide_counts | (wide_x << 8) | (wide_y << 16) | (ROWS_FORM << 24), True)
    else:
        at = _put(words, at, wide_counts | (ROWS_FORM << 8), False)
    # The number of lines is filled in at the end.
    lines_at = at
    at += 1 + wide_y

    lines = 0
    line_length = 0
    line_length_at = 0
    first_key = keys[0]
    previous_key = -1
    # In a sparse block the processor cannot predict where a line begins, so this loop has no
    # branch for that. Every pixel writes the y of a new line, but moves past it only if it does
    # begin one. Every pixel also writes the length that its line has so far.
    for k in range(len(keys)):
        begins_line = keys[k] != previous_key
        previous_key = keys[k]
        after_y = _put(words, at, keys[k] - first_key, wide_y)
        lines += begins_line
        line_length = line_length * (not begins_line) + 1
        line_length_at += begins_line * (after_y - line_length_at)
        at += begins_line * (2 + wide_y + wide_x)
        _put(words, line_length_at, line_length, wide_x)
        at = _put(words, at, _row_of(payloads[k]) - min_row, wide_x)
        # The lower half of a payload is the float32 that a wide count needs.
        stored_count = payloads[k] if wide_counts else np.int64(_count_of(payloads[k]))
        at = _put(words, at, stored_count, wide_counts)
    _put(words, lines_at, lines, wide_y)
    return at, total
