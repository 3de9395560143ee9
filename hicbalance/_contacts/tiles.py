"""A contact matrix that this process holds as tiles, and the passes that threads make over it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hicbalance._arrays import MAX_WHOLE_IN_SINGLE, Ids, Indices, Mask, Vector
from hicbalance._contacts import kernels
from hicbalance._contacts.base import MAX_CACHED_BINS, Answer, Coverage, Operands
from hicbalance._contacts.layout import ASIDE, COLUMN, FORM, KIND, ONES, ROW, SIZE, Geometry
from hicbalance._contacts.schedule import rounds
from hicbalance._contacts.storage import Batch, SegmentStore
from hicbalance._engine.support.forest import Forest
from hicbalance._threads import ThreadPool

# Links are drawn from about this many pixels at a time, which bounds each thread's buffer.
PIXELS_PER_DRAW = 1 << 19

# A schedule is a list of rounds, a round is a list of tasks, and a task is a list of batches.
Schedule = list[list[list[Batch]]]


class Tiles:
    """The segments that `table` lists and `store` keeps. It implements `Contacts`."""

    def __init__(
        self,
        bins: int,
        geometry: Geometry,
        table: Indices,
        store: SegmentStore,
        threads: ThreadPool,
        ignored: Vector,
    ) -> None:
        self.ignored = ignored
        self._bins = bins
        self._geometry = geometry
        self._store = store
        self._threads = threads
        is_aside = (table[:, KIND] & ASIDE) > 0
        self._table_with_aside = table
        self._table = table[~is_aside] if is_aside.any() else table
        self._schedule = self._schedule_of(self._table)

    def close(self) -> None:
        self._store.close()

    def multiply(self, operands: Operands) -> None:
        self._multiply(self._schedule, operands, binary=False)

    def tally(self, kept: Mask, *, aside: bool = False) -> Coverage:
        table = self._table_with_aside if aside else self._table
        is_ones = (table[:, KIND] & FORM) == ONES
        ones = self._schedule_of(table[is_ones])
        others = self._schedule_of(table[~is_ones])

        # A bin has no more partners than there are bins, so their count stays exact.
        single = MAX_CACHED_BINS < self._bins <= MAX_WHOLE_IN_SINGLE
        partners = np.zeros((self._bins, 2), dtype=np.float32 if single else np.float64)
        partners[:, 0] = kept
        # Most pixels have a count of 1. They add the same to both measures, so one visit will do.
        self._multiply(ones, partners, binary=True)
        sums = partners.astype(np.float64)
        self._multiply(others, partners, binary=True)
        self._multiply(others, sums, binary=False)
        kept_partners = np.multiply(partners[:, 1], kept, dtype=np.float64)
        return Coverage(sums[:, 1] * kept, kept_partners)

    def connect(self, x: Vector, threshold: float) -> Forest:
        forest = Forest(self._bins)
        settled = x == 0
        on_diagonal = self._table[:, ROW] == self._table[:, COLUMN]
        # The tiles on the diagonal settle nearly every bin, and the rest can then be skipped.
        # They share no bin, so threads share no tree.
        schedule = self._schedule_of(self._table[on_diagonal])
        self._run(schedule, kernels.connect, x, threshold, forest.parent, settled)
        settled |= forest.parts().odd
        rest = self._touching(self._table[~on_diagonal], ~settled)
        for batch in self._store.batches(rest):
            views = self._store.fetch(batch)
            kernels.connect(batch.table, *views, x, threshold, forest.parent, settled)
        return forest

    def count_links(self, labels: Ids) -> Indices:
        links = np.zeros(self._bins, dtype=np.int64)
        table = self._touching(self._table, labels[:, 0] >= 0)
        self._run(self._schedule_of(table), kernels.count_links, labels, links)
        return links

    def first_links(self, needs: Ids) -> list[Ids]:
        wanted = int(np.maximum(needs[:, 0], 0).sum())

        def draw(task: list[Batch]) -> list[Ids]:
            return [self._first_links(batch, needs, wanted) for batch in task]

        drawn = []
        for tasks in self._schedule:
            for of_task in self._threads.map(draw, tasks):
                drawn += of_task
        return drawn

    def sample_links(self, labels: Ids, rates: Vector, seed: int) -> list[Ids]:
        table = self._touching(self._table, labels[:, 0] >= 0)
        draw_numbers = np.cumsum(table[:, SIZE]) // PIXELS_PER_DRAW
        cuts = np.flatnonzero(np.diff(draw_numbers)) + 1
        batches = []
        for part in np.split(table, cuts):
            batches += self._store.batches(part)
        return self._threads.map(partial(self._sample_links, labels, rates, seed), batches)

    def ask(self, question: Callable[..., Answer], *arguments: object) -> list[Answer]:
        batches = self._store.batches(self._table)
        fetched = ((batch.table, *self._store.fetch(batch)) for batch in batches)
        return [question(fetched, *arguments)]

    def _first_links(self, batch: Batch, needs: Ids, wanted: int) -> Ids:
        pixels = int(batch.table[:, SIZE].sum())
        out = np.empty((min(pixels, wanted), 2), dtype=np.int32)
        count = kernels.first_links(batch.table, *self._store.fetch(batch), needs, out)
        out.resize((count, 2), refcheck=False)
        return out

    def _sample_links(self, labels: Ids, rates: Vector, seed: int, batch: Batch) -> Ids:
        views = self._store.fetch(batch)
        pixels = int(batch.table[:, SIZE].sum())
        room = min(2 * pixels, PIXELS_PER_DRAW)
        while True:
            out = np.empty((room, 2), dtype=np.int32)
            drawn = kernels.sample_links(batch.table, *views, labels, rates, seed, out)
            if drawn <= room:
                return out[:drawn].copy()
            room = drawn

    def _touching(self, table: Indices, bins: Mask) -> Indices:
        """Select the segments that may hold a pixel of one of the bins."""
        width = self._geometry.width
        band_has_bins = np.logical_or.reduceat(bins, np.arange(0, self._bins, width))
        in_rows = band_has_bins[table[:, ROW] // width]
        in_columns = band_has_bins[table[:, COLUMN] // width]
        selected: Indices = table[in_rows | in_columns]
        return selected

    def _schedule_of(self, table: Indices) -> Schedule:
        schedule = []
        for tasks in rounds(table, self._geometry, self._threads.size):
            schedule.append([self._store.batches(task) for task in tasks])
        return schedule

    def _multiply(self, schedule: Schedule, operands: Operands, *, binary: bool) -> None:
        self._run(schedule, kernels.multiply, operands.reshape(-1), binary)

    def _run(self, schedule: Schedule, loop: Callable[..., None], *arguments: object) -> None:
        """Call a kernel on every batch. All the tasks of a round end before the next begins."""

        def work(task: list[Batch]) -> None:
            for batch in task:
                loop(batch.table, *self._store.fetch(batch), *arguments)

        for tasks in schedule:
            self._threads.map(work, tasks)
