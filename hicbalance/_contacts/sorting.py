"""The one way in for unsorted pixels.

Each batch is sorted and its repeats are summed, before it is kept in memory or spilled. Then
ranges of keys are merged on threads. Sums follow the batches' numbers, and not their timing.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices
from hicbalance._contacts.budget import PER_BAND_PIXEL, Room
from hicbalance._contacts.extent import Extent, Values
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import MAX_PIXELS
from hicbalance._contacts.storage import SegmentStore, Slot
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

SAMPLED = 512  # One key in so many stays in memory, to cut the ranges by.
PIECE = 4096  # The pixels that a range should take from each run, for a read to be worth its call.

Fold = Callable[[Ids, Ids, list[Values]], list[Values]]
Visit = Callable[[int, Ids, Ids, list[Values]], None]


class _Run(NamedTuple):
    size: int
    samples: Indices
    keys: Slot
    values: list[Slot]
    extents: list[Extent]
    taken: int


class Sorter(ExitStack):
    """Use it as a context manager. A pixel's key is its row, `shift` bits up, and its column."""

    def __init__(self, bins: int, room: Room) -> None:
        super().__init__()
        self.bins, self.room, self.shift = bins, room, bins.bit_length()
        self._store = SegmentStore(room.resident // 2, room.tmpdir)
        self._runs: dict[int, _Run] = {}
        self.callback(lambda: self._store.close())

    @property
    def batches(self) -> int:
        """The first number that no batch has, for another table to go on from."""
        return max(self._runs, default=-1) + 1

    @property
    def taken(self) -> int:
        """The number of pixels so far, with their repeats."""
        return sum(run.taken for run in self._runs.values())

    @property
    def totals(self) -> list[Extent]:
        """What each column of values comes to."""
        columns = zip(*(run.extents for _, run in sorted(self._runs.items())), strict=True)
        return [reduce(Extent.joined, extents) for extents in columns]

    def add(self, number: int, rows: Values, columns: Values, *values: Values) -> None:
        self.add_keys(number, rows.astype(np.int64) << self.shift | columns, *values)

    def add_keys(self, number: int, keys: Indices, *values: Values) -> None:
        """Take a batch from any thread, and overwrite it. With no values, each key counts one."""
        if not len(keys):
            return
        extents, taken = [Extent.of(column) for column in values], len(keys)
        keys, sums = _summed(keys, [v.astype(e.wide) for v, e in zip(values, extents, strict=True)])
        narrow = [Extent.of(column) for column in sums]
        kept = [self._store.keep(v, e.narrow(v.dtype)) for v, e in zip(sums, narrow, strict=True)]
        held, samples = self._store.keep(keys, keys.dtype), keys[::SAMPLED].copy()
        self._runs[number] = _Run(len(keys), samples, held, kept, extents or narrow, taken)

    def forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._runs.pop(number, None)

    def restart(self) -> None:
        """Forget every batch."""
        self._store.close()
        self._store, self._runs = SegmentStore(self.room.resident // 2, self.room.tmpdir), {}

    def level(
        self,
        threads: ThreadPool,
        types: Mapping[str, np.dtype[Any]] | None = None,
        *,
        square: bool = False,
        fold: Fold | None = None,
    ) -> Level:
        """Merge the batches. `fold` may turn each range's sums into the level's values."""
        types = types or {"count": np.dtype(np.int32)}
        level = Level(self.bins, square, types, self.room, MAX_PIXELS)

        def put(number: int, rows: Ids, columns: Ids, sums: list[Values]) -> None:
            level.put(number, rows, columns, fold(rows, columns, sums) if fold else sums)

        with level.filling():
            self.merge(threads, put)
        return level

    def merge(self, threads: ThreadPool, visit: Visit) -> None:
        """Give `visit` the number, the distinct pixels and the sums of each range of keys."""
        room, runs = self.room, [run for _, run in sorted(self._runs.items())]
        if not runs:
            return
        affordable = room.resident // (2 * PER_BAND_PIXEL * len(runs[0].values) * room.nproc)
        step = max(room.band, min(PIECE * len(runs), affordable)) // SAMPLED
        samples = np.sort(np.concatenate([run.samples for run in runs]))
        borders, wide = np.r_[0, samples[step::step], 1 << 62], [e.wide for e in self.totals]

        def cut(run: _Run) -> Indices:
            return np.asarray(np.searchsorted(self._store.get(run.keys, 0, run.size), borders))

        def merge(number: int) -> None:
            present = np.flatnonzero(cuts[:, number] < cuts[:, number + 1]).tolist()
            spans = [(runs[k], int(cuts[k, number]), int(cuts[k, number + 1])) for k in present]
            if not spans:
                return
            keys = np.concatenate([self._store.get(run.keys, lo, hi) for run, lo, hi in spans])
            sums = [
                np.concatenate(parts, dtype=dtype, casting="unsafe")
                for k, dtype in enumerate(wide)
                if (parts := [self._store.get(run.values[k], lo, hi) for run, lo, hi in spans])
            ]
            threads.progress.advance(len(keys))
            keys, sums = _summed(keys, sums) if spans[1:] else (keys, sums)
            rows, columns = np.empty((2, len(keys)), np.int32)
            _split(keys, self.shift, rows, columns)
            visit(number, rows, columns, sums)

        threads.progress.stage("merging", sum(run.size for run in runs))
        cuts = np.array(threads.map(cut, runs, room.nproc))
        threads.map(merge, range(len(borders) - 1), room.nproc)


def sort_order(keys: Indices) -> tuple[Indices, Indices]:
    """Return the keys in order, and where each was. Equal ones keep their order."""
    least, bits = int(keys.min(initial=1 << 62)), len(keys).bit_length()
    if (int(keys.max(initial=least)) - least).bit_length() + bits >= 64:
        return keys[order := np.argsort(keys, kind="stable")], order
    # Plain numbers sort many times faster than their indices, so the index joins the key.
    _pack(keys, least, bits)
    keys.sort()
    _unpack(keys, least, bits, order := np.empty(len(keys), np.int64))
    return keys, order


def _summed(keys: Indices, values: Sequence[Values]) -> tuple[Indices, list[Values]]:
    """Return the distinct keys in order, and the sums of their values or else their numbers."""
    if not values:
        keys.sort()
        counts = np.empty(len(keys), np.int32)
        size = _count(keys, counts)
        return keys[:size], [counts[:size]]
    keys, order = sort_order(keys)
    sums = [np.empty_like(column) for column in values]
    for column, out in zip(values, sums, strict=True):
        _add(keys, order, column, out)
    size = _count(keys, np.empty(len(keys), np.int32))
    return keys[:size], [column[:size] for column in sums]


@kernel
def _pack(keys: Indices, least: int, bits: int) -> None:
    for k in range(len(keys)):
        keys[k] = keys[k] - least << bits | k


@kernel
def _unpack(keys: Indices, least: int, bits: int, order: Indices) -> None:
    for k in range(len(keys)):
        order[k], keys[k] = keys[k] & (1 << bits) - 1, (keys[k] >> bits) + least


@kernel
def _count(keys: Indices, counts: Ids) -> int:
    """Move the distinct keys to the front, without a branch, and count each one's repeats."""
    at, last, count = np.uint64(0), keys[0], 0
    for k in range(len(keys)):
        new = keys[k] != last
        at, last, count = at + np.uint64(new), keys[k], 1 if new else count + 1
        keys[at], counts[at] = last, count
    return int(at + np.uint64(1))


@kernel
def _add(keys: Indices, order: Indices, values: Values, sums: Values) -> None:
    at, total = np.uint64(0), values[order[0]]
    sums[0] = total
    for k in range(1, len(keys)):
        new, value = keys[k] != keys[k - 1], values[np.uint64(order[k])]
        # As in cooler's sums, NaN is skipped.
        total = value if new or total != total else total + value if value == value else total
        at += np.uint64(new)
        sums[at] = total


@kernel
def _split(keys: Indices, shift: int, rows: Ids, columns: Ids) -> None:
    for k in range(len(keys)):
        rows[k], columns[k] = keys[k] >> shift, keys[k] & (1 << shift) - 1
