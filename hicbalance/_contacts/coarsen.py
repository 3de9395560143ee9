"""Making a coarser resolution: summing sorted pixels into wider bins, some rows at a time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from hicbalance._arrays import Ids, Indices
from hicbalance._contacts.extent import Values
from hicbalance._contacts.level import Level
from hicbalance._jit import inline, kernel
from hicbalance._threads import ThreadPool

WORD_BITS = 64


class _Rows(NamedTuple):
    """The pixels of consecutive coarse rows."""

    columns: Ids
    fields: list[Values]

    def joined(self, other: "_Rows") -> "_Rows":
        columns = np.concatenate([self.columns, other.columns])
        fields = [np.concatenate(pair) for pair in zip(self.fields, other.fields, strict=True)]
        return _Rows(columns, fields)


def coarsen(fine: Level, parents: Ids, coarse: Level, threads: ThreadPool) -> None:
    """Fill `coarse`, in which the fine bin k is part of the bin `parents[k]`."""
    first_children = np.searchsorted(parents, np.arange(coarse.bins + 1, dtype=np.int32))
    # The fine pixels of coarse row r run from bounds[r] to bounds[r + 1].
    bounds = fine.offsets[first_children]
    band = coarse.room.band

    def read(lo: int, hi: int) -> _Rows:
        columns = fine.columns(lo, hi)
        _translate(columns, parents)
        fields = [fine.values(name, lo, hi, fine.extents[name].wide) for name in coarse.types]
        threads.progress.advance(hi - lo)
        return _Rows(columns, fields)

    def sum_one_row(lo: int, hi: int) -> tuple[Indices, _Rows]:
        """One row can hold any share of the map, so it is summed in instalments."""
        summed = None
        for start in range(lo, hi, band):
            pixels = read(start, min(start + band, hi))
            if summed:
                pixels = summed.joined(pixels)
            sizes, summed = _sum_repeats(np.array([0, len(pixels.columns)]), pixels, coarse.bins)
        assert summed
        return sizes, summed

    def work(rows: tuple[int, int]) -> None:
        first_row, end_row = rows
        lo = int(bounds[first_row])
        hi = int(bounds[end_row])
        if end_row - first_row == 1:
            sizes, summed = sum_one_row(lo, hi)
        else:
            row_bounds = bounds[first_row : end_row + 1] - lo
            sizes, summed = _sum_repeats(row_bounds, read(lo, hi), coarse.bins)
        coarse.put_rows(first_row, first_row, sizes, summed.columns, summed.fields)

    with coarse.filling():
        threads.map(work, _runs_of_rows(bounds, band), coarse.room.nproc)


def _runs_of_rows(bounds: Indices, size: int) -> Sequence[tuple[int, int]]:
    """Cut the rows into runs of under twice `size` pixels, and single rows that may have more."""
    long_rows = np.flatnonzero(np.diff(bounds) > size)
    regular_cuts = np.searchsorted(bounds, np.arange(0, bounds[-1], size))
    end = len(bounds) - 1
    cuts = np.unique(np.concatenate([regular_cuts, long_rows, long_rows + 1, [end]]))
    runs = pairwise(cuts.tolist())
    return [(first, last) for first, last in runs if bounds[last] > bounds[first]]


def _sum_repeats(bounds: Indices, pixels: _Rows, bins: int) -> tuple[Indices, _Rows]:
    """Sort each row by column and sum its repeats. Return the rows' new sizes, and their pixels."""
    sizes = np.empty(len(bounds) - 1, np.int64)
    distinct = np.empty_like(pixels.columns)
    slots = pixels.columns  # The kernel overwrites the columns with the slots.
    count = _rank_columns(bounds, slots, distinct, sizes, bins)
    fields = []
    for values in pixels.fields:
        sums = np.zeros(count, values.dtype)
        _add_to_slots(slots, values, sums)
        fields.append(sums)
    return sizes, _Rows(distinct[:count], fields)


@intrinsic  # type: ignore[untyped-decorator]
def _count_bits(_: Any, word: Any) -> Any:
    """Count the bits that are set, with the processor's own instruction."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(*arguments)

    return word(word), generate


@inline
def _word_of(position: np.uint64) -> np.uint64:
    """Return the number of the word of a bitmap that holds this position."""
    return position >> np.uint64(6)


@inline
def _bit_of(position: np.uint64) -> np.uint64:
    """Return a word in which only this position's bit is set."""
    return np.uint64(1) << (position & np.uint64(WORD_BITS - 1))


@inline
def _lowest_position(word: np.uint64, word_number: int | np.uint64) -> np.uint64:
    """Return the position in a bitmap of the lowest bit that is set in one of its words."""
    bits_below = ~word & (word - np.uint64(1))
    return (np.uint64(word_number) << np.uint64(6)) | np.uint64(_count_bits(bits_below))


@inline
def _without_lowest(word: np.uint64) -> np.uint64:
    return word & (word - np.uint64(1))


@kernel
def _translate(ids: Ids, parents: Ids) -> None:
    for k in range(len(ids)):
        ids[k] = parents[np.uint32(ids[k])]


@kernel
def _rank_columns(bounds: Indices, slots: Ids, distinct: Ids, sizes: Indices, bins: int) -> int:
    """List each row's distinct columns in order, and return how many there are in all.

    `slots` comes in with each pixel's column, and leaves with that column's index in `distinct`.

    A row's columns are marked in a bitmap, where the rank of one is the number of bits before it.
    Unlike a merge, that has no comparisons for the processor to mispredict. Two smaller bitmaps
    tell which words are in use, so that a short row of a large map takes little time.
    """
    marks = np.zeros(bins // WORD_BITS + 1, np.uint64)
    used_words = np.zeros(bins // WORD_BITS**2 + 1, np.uint64)
    used_blocks = np.zeros(bins // WORD_BITS**3 + 1, np.uint64)
    first_slots = np.empty(len(marks), np.uint32)  # Of each word of `marks`.
    done = np.uint64(0)
    for row in range(len(sizes)):
        own = slots[bounds[row] : bounds[row + 1]]
        start = done

        # Mark the row's columns.
        for k in range(len(own)):
            column = np.uint64(own[k])
            word = _word_of(column)
            block = _word_of(word)
            marks[word] |= _bit_of(column)
            used_words[block] |= _bit_of(word)
            used_blocks[_word_of(block)] |= _bit_of(block)

        # Visit the words in order to give each its first slot, clearing the smaller bitmaps.
        tops = len(used_blocks) if len(own) else 0
        for top in range(tops):
            while used_blocks[top]:
                block = _lowest_position(used_blocks[top], top)
                used_blocks[top] = _without_lowest(used_blocks[top])
                words = used_words[block]
                used_words[block] = 0
                while words:
                    word = _lowest_position(words, block)
                    words = _without_lowest(words)
                    first_slots[word] = done
                    done += _count_bits(marks[word])

        # Rank each column within its word.
        for k in range(len(own)):
            column = np.uint64(own[k])
            word = _word_of(column)
            marks_below = marks[word] & (_bit_of(column) - np.uint64(1))
            slot = first_slots[word] + _count_bits(marks_below)
            distinct[slot] = column
            own[k] = slot

        # Clear the marks for the next row.
        for slot in range(start, done):
            marks[_word_of(np.uint64(distinct[slot]))] = 0
        sizes[row] = done - start
    return np.int64(done)  # type: ignore[return-value]


@kernel
def _add_to_slots(slots: Ids, values: Values, sums: Values) -> None:
    for k in range(len(slots)):
        is_number = values[k] == values[k]  # cooler's sums skip NaN.
        if is_number:
            sums[np.uint32(slots[k])] += values[k]
