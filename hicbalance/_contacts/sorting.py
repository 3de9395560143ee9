"""Sorting pixels that come in any order, and summing their repeats, within a bound on memory.

Each batch is sorted and summed on its own, which makes it a *run*. Runs are kept in memory or
spilled. Then threads merge them, a range of keys at a time. Sums are formed in the order of the
batches' numbers, so the timing of the threads does not change them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices
from hicbalance._contacts.budget import BYTES_PER_BAND_PIXEL, Room
from hicbalance._contacts.extent import Values, ValueSummary
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import MAX_PIXELS
from hicbalance._contacts.storage import SegmentStore, Slot
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

# One key in so many stays in memory as a sample, and the ranges are cut by those.
KEYS_PER_SAMPLE = 512
# A range should take this many pixels from each run, for a read to be worth its system call.
PIXELS_PER_READ = 4096
ABOVE_ALL_KEYS = 1 << 62

# This turns the rows, columns and sums of a range into the fields of a table.
Fold = Callable[[Ids, Ids, list[Values]], list[Values]]
# This takes the number of a range, and its rows, columns and sums.
Visit = Callable[[int, Ids, Ids, list[Values]], None]


class _Run(NamedTuple):
    size: int
    samples: Indices
    keys: Slot
    values: list[Slot]
    extents: list[ValueSummary]
    taken: int  # The size of its batch, before the repeats were summed.


class _RunPart(NamedTuple):
    run: _Run
    lo: int
    hi: int


class Sorter(ExitStack):
    """Takes batches of pixels from any thread, and merges them. Use it as a context manager.

    A pixel's key is its row, moved up by `shift` bits, plus its column.
    """

    def __init__(self, bins: int, room: Room) -> None:
        super().__init__()
        self.bins = bins
        self.room = room
        self.shift = bins.bit_length()
        self._store = self._new_store()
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
    def totals(self) -> list[ValueSummary]:
        """The extent of each column of values, over all batches."""
        by_run = [run.extents for run in self._runs_in_order()]
        by_column = zip(*by_run, strict=True)
        return [reduce(ValueSummary.joined, extents) for extents in by_column]

    def add(self, number: int, rows: Values, columns: Values, *values: Values) -> None:
        keys = (rows.astype(np.int64) << self.shift) | columns
        self.add_keys(number, keys, *values)

    def add_keys(self, number: int, keys: Indices, *values: Values) -> None:
        """Take a batch, and overwrite `keys`. With no values, each key counts as one contact."""
        taken = len(keys)
        if not taken:
            return
        extents = [ValueSummary.of(column) for column in values]
        widened = [
            column.astype(extent.wide) for column, extent in zip(values, extents, strict=True)
        ]
        keys, sums = _summed(keys, widened)
        del widened
        slots = []
        for column in sums:
            extent = ValueSummary.of(column)
            slots.append(self._store.keep(column, extent.narrow(column.dtype)))
            if not values:
                extents.append(extent)
        key_slot = self._store.keep(keys, keys.dtype)
        samples = keys[::KEYS_PER_SAMPLE].copy()
        self._runs[number] = _Run(len(keys), samples, key_slot, slots, extents, taken)

    def forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._runs.pop(number, None)

    def restart(self) -> None:
        """Forget every batch."""
        self._store.close()
        self._store = self._new_store()
        self._runs = {}

    def level(
        self,
        threads: ThreadPool,
        types: Mapping[str, np.dtype[Any]] | None = None,
        *,
        square: bool = False,
        fold: Fold | None = None,
    ) -> Level:
        """Merge the batches into a table. `fold` may turn the sums into its fields."""
        types = types or {"count": np.dtype(np.int32)}
        level = Level(self.bins, square, types, self.room, MAX_PIXELS)

        def put(number: int, rows: Ids, columns: Ids, sums: list[Values]) -> None:
            fields = fold(rows, columns, sums) if fold else sums
            level.put(number, rows, columns, fields)

        with level.filling():
            self.merge(threads, put)
        return level

    def merge(self, threads: ThreadPool, visit: Visit) -> None:
        """Give `visit` the number, the distinct pixels and the sums of each range of keys."""
        runs = self._runs_in_order()
        if not runs:
            return
        borders = self._borders(runs)
        sum_types = [extent.wide for extent in self.totals]

        def find_borders(run: _Run) -> Indices:
            keys = self._store.get(run.keys, 0, run.size)
            return np.asarray(np.searchsorted(keys, borders))

        threads.progress.stage("merging", sum(run.size for run in runs))
        cuts = np.array(threads.map(find_borders, runs, self.room.nproc))

        def merge_range(number: int) -> None:
            starts = cuts[:, number]
            ends = cuts[:, number + 1]
            present = np.flatnonzero(starts < ends).tolist()
            parts = [_RunPart(runs[k], int(starts[k]), int(ends[k])) for k in present]
            if not parts:
                return
            keys, sums = self._join(parts, sum_types)
            threads.progress.advance(len(keys))
            if len(parts) > 1:
                keys, sums = _summed(keys, sums)
            rows, columns = np.empty((2, len(keys)), np.int32)
            _split_keys(keys, self.shift, rows, columns)
            visit(number, rows, columns, sums)

        threads.map(merge_range, range(len(borders) - 1), self.room.nproc)

    def _new_store(self) -> SegmentStore:
        # The other half of the room is for the merged table.
        return SegmentStore(self.room.resident // 2, self.room.tmpdir)

    def _runs_in_order(self) -> list[_Run]:
        return [self._runs[number] for number in sorted(self._runs)]

    def _borders(self, runs: Sequence[_Run]) -> Indices:
        """Cut the keys into ranges that have about as many pixels each."""
        room = self.room
        bytes_per_pixel = 2 * BYTES_PER_BAND_PIXEL * len(runs[0].values)
        affordable = room.resident // (bytes_per_pixel * room.nproc)
        wanted = PIXELS_PER_READ * len(runs)
        range_pixels = max(room.band, min(wanted, affordable))
        step = range_pixels // KEYS_PER_SAMPLE
        samples = np.sort(np.concatenate([run.samples for run in runs]))
        return np.concatenate([[0], samples[step::step], [ABOVE_ALL_KEYS]])

    def _join(
        self, parts: Sequence[_RunPart], types: Sequence[np.dtype[Any]]
    ) -> tuple[Indices, list[Values]]:
        """Return the keys and the values of some parts of runs, one part after another."""
        keys = np.concatenate([self._store.get(run.keys, lo, hi) for run, lo, hi in parts])
        columns = []
        for index, dtype in enumerate(types):
            pieces = [self._store.get(run.values[index], lo, hi) for run, lo, hi in parts]
            columns.append(np.concatenate(pieces, dtype=dtype, casting="unsafe"))
        return keys, columns


def sort_order(keys: Indices) -> tuple[Indices, Indices]:
    """Return the keys in order, and where each was. Equal ones keep their order.

    `keys` may be overwritten.
    """
    least = int(keys.min(initial=ABOVE_ALL_KEYS))
    most = int(keys.max(initial=least))
    key_bits = (most - least).bit_length()
    index_bits = len(keys).bit_length()
    if key_bits + index_bits >= 64:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    # Plain numbers sort many times faster than their indices, so the index joins the key.
    _attach_indices(keys, least, index_bits)
    keys.sort()
    order = np.empty(len(keys), np.int64)
    _detach_indices(keys, least, index_bits, order)
    return keys, order


def _summed(keys: Indices, values: Sequence[Values]) -> tuple[Indices, list[Values]]:
    """Return the distinct keys in order, and the sums of their values, or else their numbers."""
    if not values:
        keys.sort()
        counts = np.empty(len(keys), np.int32)
        size = _count_repeats(keys, counts)
        return keys[:size], [counts[:size]]
    keys, order = sort_order(keys)
    sums = []
    for column in values:
        out = np.empty_like(column)
        _sum_repeats(keys, order, column, out)
        sums.append(out)
    size = _count_repeats(keys, np.empty(len(keys), np.int32))
    return keys[:size], [column[:size] for column in sums]


@kernel
def _attach_indices(keys: Indices, least: int, bits: int) -> None:
    for k in range(len(keys)):
        keys[k] = ((keys[k] - least) << bits) | k


@kernel
def _detach_indices(keys: Indices, least: int, bits: int, order: Indices) -> None:
    index_mask = (1 << bits) - 1
    for k in range(len(keys)):
        order[k] = keys[k] & index_mask
        keys[k] = (keys[k] >> bits) + least


@kernel
def _count_repeats(keys: Indices, counts: Ids) -> int:
    """Move the distinct keys to the front, count the repeats of each, and return their number.

    Every key is written, new or not, since the processor could not predict a branch.
    """
    slot = np.uint64(0)
    key = keys[0]
    count = 0
    for k in range(len(keys)):
        is_new = keys[k] != key
        key = keys[k]
        slot += np.uint64(is_new)
        count = 1 if is_new else count + 1
        keys[slot] = key
        counts[slot] = count
    return int(slot + np.uint64(1))


@kernel
def _sum_repeats(keys: Indices, order: Indices, values: Values, sums: Values) -> None:
    """Write the sum of each distinct key's values. As in cooler's sums, NaN is skipped."""
    slot = np.uint64(0)
    total = values[order[0]]
    sums[0] = total
    for k in range(1, len(keys)):
        is_new = keys[k] != keys[k - 1]
        value = values[np.uint64(order[k])]
        # Only NaN differs from itself.
        added = total + value if value == value else total
        total = value if is_new or total != total else added
        slot += np.uint64(is_new)
        sums[slot] = total


@kernel
def _split_keys(keys: Indices, shift: int, rows: Ids, columns: Ids) -> None:
    column_mask = (1 << shift) - 1
    for k in range(len(keys)):
        rows[k] = keys[k] >> shift
        columns[k] = keys[k] & column_mask
