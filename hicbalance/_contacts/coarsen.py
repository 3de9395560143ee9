"""Summing a level's pixels into wider bins, a band of rows at a time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from hicbalance._arrays import Ids, Indices
from hicbalance._contacts.extent import Values
from hicbalance._contacts.level import Level
from hicbalance._jit import inline, kernel
from hicbalance._threads import ThreadPool

Words = NDArray[np.uint64]


def coarsen(fine: Level, parents: Ids, coarse: Level, threads: ThreadPool) -> None:
    """Fill `coarse`, in which the fine bin k is part of the bin `parents[k]`."""
    bounds = fine.offsets[np.searchsorted(parents, np.arange(coarse.bins + 1, dtype=np.int32))]
    band = coarse.room.band

    def read(lo: int, hi: int) -> list[Values]:
        ids = fine.columns(lo, hi)
        _translate(ids, parents)
        threads.progress.advance(hi - lo)
        return [ids, *(fine.values(name, lo, hi, fine.extents[name].wide) for name in coarse.types)]

    def work(rows: tuple[int, int]) -> None:
        first, last = rows
        lo, hi = int(bounds[first]), int(bounds[last])
        step = band if last - first == 1 else hi - lo
        ends = np.minimum(bounds[first : last + 1] - lo, step)
        sizes, merged = _merge(ends, read(lo, min(lo + step, hi)), coarse.bins)
        # One row can hold any share of the map, so it is summed in instalments.
        for at in range(lo + step, hi, step):
            more = read(at, min(at + step, hi))
            joined = [np.concatenate(pair) for pair in zip(merged, more, strict=True)]
            sizes, merged = _merge(np.array([0, len(joined[0])]), joined, coarse.bins)
        coarse.put_rows(first, first, sizes, merged[0], merged[1:])

    with coarse.filling():
        threads.map(work, _bands(bounds, band), coarse.room.nproc)


def _bands(bounds: Indices, size: int) -> list[tuple[int, int]]:
    """Cut the rows into runs of under twice `size` pixels, and single rows that may have more."""
    long = np.flatnonzero(np.diff(bounds) > size)
    regular = np.searchsorted(bounds, np.arange(0, bounds[-1], size))
    cuts = np.unique(np.r_[regular, long, long + 1, len(bounds) - 1]).tolist()
    return [(first, last) for first, last in pairwise(cuts) if bounds[last] > bounds[first]]


def _merge(bounds: Indices, table: Sequence[Values], bins: int) -> tuple[Indices, list[Values]]:
    """Sort each row by id and sum its repeats. Return the rows' new sizes, and the new table."""
    slots, sizes = table[0], np.empty(len(bounds) - 1, np.int64)
    ids = np.empty_like(slots)
    count = _place(bounds, slots, ids, sizes, bins)
    sums = [np.zeros(count, values.dtype) for values in table[1:]]
    for values, out in zip(table[1:], sums, strict=True):
        _add(slots, values, out)
    return sizes, [ids[:count], *sums]


@intrinsic  # type: ignore[untyped-decorator]
def _ones(_: Any, word: Any) -> Any:
    """Count the bits that are set."""
    return word(word), lambda _, builder, __, arguments: builder.ctpop(*arguments)


@inline
def _bit(place: np.uint64) -> np.uint64:
    return np.uint64(1) << (place & np.uint64(63))


@inline
def _lowest(word: np.uint64, above: int | np.uint64) -> np.uint64:
    """Return the place of the lowest bit of the word with the number `above`."""
    return np.uint64(above) << np.uint64(6) | np.uint64(_ones(~word & (word - np.uint64(1))))


@kernel
def _translate(ids: Ids, parents: Ids) -> None:
    for k in range(len(ids)):
        ids[k] = parents[np.uint32(ids[k])]


@kernel
def _place(bounds: Indices, slots: Ids, ids: Ids, sizes: Indices, bins: int) -> int:
    """List each row's distinct ids in order, and turn `slots` from ids into places in that list.

    A row's ids are marked in a bitmap, where the rank of one is the number of bits before it.
    Unlike a merge, that has no comparisons for the processor to mispredict. Two smaller bitmaps
    tell which words are in use, so that a short row of a large map takes little time.
    """
    six, one = np.uint64(6), np.uint64(1)
    marks, before = np.zeros(bins // 64 + 1, np.uint64), np.empty(bins // 64 + 1, np.uint32)
    words, blocks = np.zeros(bins // 64**2 + 1, np.uint64), np.zeros(bins // 64**3 + 1, np.uint64)
    done = np.uint64(0)
    for row in range(len(sizes)):
        part, start = slots[bounds[row] : bounds[row + 1]], done
        for k in range(len(part)):
            place = np.uint64(part[k])
            marks[place >> six] |= _bit(place)
            words[place >> six >> six] |= _bit(place >> six)
            blocks[place >> six >> six >> six] |= _bit(place >> six >> six)
        for top in range(len(blocks) if len(part) else 0):
            while blocks[top]:
                block = _lowest(blocks[top], top)
                blocks[top] &= blocks[top] - one
                used, words[block] = words[block], 0
                while used:
                    word = _lowest(used, block)
                    used &= used - one
                    before[word] = done
                    done += _ones(marks[word])
        for k in range(len(part)):
            place = np.uint64(part[k])
            slot = before[place >> six] + _ones(marks[place >> six] & (_bit(place) - one))
            ids[slot], part[k] = place, slot
        for slot in range(start, done):
            marks[np.uint64(ids[slot]) >> six] = 0
        sizes[row] = done - start
    return np.int64(done)  # type: ignore[return-value]


@kernel
def _add(slots: Ids, values: Values, sums: Values) -> None:
    for k in range(len(slots)):
        if values[k] == values[k]:  # cooler's sums skip NaN.
            sums[np.uint32(slots[k])] += values[k]
