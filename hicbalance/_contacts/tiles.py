"""A contact matrix held by this process.

Its tiles run in an order in which threads neither collide nor change a bit of the result.
Tile (I, J) adds to bands I and J. Tiles with the same I xor J share no band, so they can run
at once, and if every band meets its tiles in rising order of I xor J, each sum is formed in
one order however the work is shared out. The same holds for groups of 2ᵏ bands, which need
fewer pauses: a round pairs each group with one other, and a task is one such pair.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._contacts import kernels
from hicbalance._contacts.base import CACHED_BINS, Answer, Coverage, Operands
from hicbalance._contacts.layout import ASIDE, COLUMN, FORM, KIND, ONES, ROW, SIZE, Geometry
from hicbalance._contacts.storage import Batch, SegmentStore
from hicbalance._engine.support.forest import Forest
from hicbalance._threads import ThreadPool

PIXELS_PER_TASK = 1 << 16  # Less work than this is not worth waking a thread for.

TilePlan = list[list[list[Batch]]]  # Rounds of tasks of batches.


class Tiles:
    """The segments in `table`, kept in `store`. It implements `Contacts`."""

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
        self._bins, self._geometry, self._store, self._threads = bins, geometry, store, threads
        aside = table[:, KIND] & ASIDE > 0
        self._everything = table
        self._table = table[~aside] if aside.any() else table
        self._plan = self._arrange(self._table)

    def close(self) -> None:
        self._store.close()

    def multiply(self, operands: Operands) -> None:
        self._run(self._plan, kernels.multiply, operands.reshape(-1), False)

    def tally(self, kept: Mask, *, aside: bool = False) -> Coverage:
        table = self._everything if aside else self._table
        ones = table[:, KIND] & FORM == ONES
        # Most pixels are ones, which add the same to both measures and are visited once.
        exact_in_single = CACHED_BINS < self._bins <= 1 << 24
        counts = np.zeros((self._bins, 2), dtype=np.float32 if exact_in_single else np.float64)
        counts[:, 0] = kept
        self._run(self._arrange(table[ones]), kernels.multiply, counts.reshape(-1), True)
        sums, others = counts.astype(np.float64), self._arrange(table[~ones])
        self._run(others, kernels.multiply, counts.reshape(-1), True)
        self._run(others, kernels.multiply, sums.reshape(-1), False)
        partners = np.multiply(counts[:, 1], kept, dtype=np.float64)
        return Coverage(sums[:, 1] * kept, partners)

    def connect(self, x: Vector, threshold: float) -> Forest:
        forest, settled = Forest(self._bins), x == 0
        diagonal = self._table[:, ROW] == self._table[:, COLUMN]
        # The tiles on the diagonal settle nearly every bin, and the rest can then be skipped.
        # They share no bin, so threads share no tree.
        plan = self._arrange(self._table[diagonal])
        self._run(plan, kernels.connect, x, threshold, forest.parent, settled)
        settled |= forest.parts().odd
        rest = self._touching(self._table[~diagonal], ~settled)
        for batch in self._store.batches(rest):
            views = self._store.fetch(batch)
            kernels.connect(batch.table, *views, x, threshold, forest.parent, settled)
        return forest

    def count_links(self, labels: Ids) -> Indices:
        links = np.zeros(self._bins, dtype=np.int64)
        plan = self._arrange(self._touching(self._table, labels[:, 0] >= 0))
        self._run(plan, kernels.count_links, labels, links)
        return links

    def first_links(self, needs: Ids) -> list[Ids]:
        def draw(batch: Batch) -> Ids:
            out = np.empty((min(int(batch.table[:, SIZE].sum()), most), 2), dtype=np.int32)
            count = kernels.first_links(batch.table, *self._store.fetch(batch), needs, out)
            out.resize((count, 2), refcheck=False)
            return out

        most, drawn = int(np.maximum(needs[:, 0], 0).sum()), []
        for tasks in self._plan:
            drawn += self._threads.map(lambda task: [draw(batch) for batch in task], tasks)
        return [pairs for task in drawn for pairs in task]

    def sample_links(self, labels: Ids, rates: Vector, seed: int) -> list[Ids]:
        def draw(batch: Batch) -> Ids:
            views = self._store.fetch(batch)
            room = min(2 * int(batch.table[:, SIZE].sum()), 1 << 19)
            while True:
                out = np.empty((room, 2), dtype=np.int32)
                room = kernels.sample_links(batch.table, *views, labels, rates, seed, out)
                if room <= len(out):
                    return out[:room].copy()

        table = self._touching(self._table, labels[:, 0] >= 0)
        cuts = np.flatnonzero(np.diff(np.cumsum(table[:, SIZE]) >> 19)) + 1
        batches = [batch for part in np.split(table, cuts) for batch in self._store.batches(part)]
        return self._threads.map(draw, batches)

    def ask(self, question: Callable[..., Answer], *arguments: object) -> list[Answer]:
        batches = self._store.batches(self._table)
        return [question(((b.table, *self._store.fetch(b)) for b in batches), *arguments)]

    def _touching(self, table: Indices, bins: Mask) -> Indices:
        """Select the segments that may hold a pixel of one of the bins."""
        width = self._geometry.width
        bands = np.logical_or.reduceat(bins, np.arange(0, self._bins, width))
        selected: Indices = table[bands[table[:, ROW] // width] | bands[table[:, COLUMN] // width]]
        return selected

    def _arrange(self, table: Indices) -> TilePlan:
        plan = rounds(table, self._geometry, self._threads.size)
        return [[self._store.batches(task) for task in tasks] for tasks in plan]

    def _run(self, plan: TilePlan, loop: Callable[..., None], *arguments: object) -> None:
        def work(task: list[Batch]) -> None:
            for batch in task:
                loop(batch.table, *self._store.fetch(batch), *arguments)

        for tasks in plan:
            self._threads.map(work, tasks)


def rounds(table: Indices, geometry: Geometry, nproc: int) -> list[list[Indices]]:
    """Split segments, given in the order of their shards, into rounds of independent tasks."""
    if not len(table):
        return []
    affordable = int((table[:, SIZE].sum() / PIXELS_PER_TASK) ** 0.5)
    # Each round moves the vectors between the cores' caches, so there are as few as will keep
    # all threads busy: one task each if that comes out even, and otherwise two or more.
    groups = (2 if nproc.bit_count() == 1 else 4) * nproc
    wanted = 1 if nproc == 1 else max(1, min(groups, affordable))
    shift = max(0, (geometry.bands - 1).bit_length() - (wanted - 1).bit_length())
    row = table[:, ROW] // geometry.width
    xor = row ^ (table[:, COLUMN] // geometry.width)
    task = (xor >> shift) * geometry.bands + (row >> shift)
    order = np.lexsort((_interleave(xor, row), task))
    table, task = table[order], task[order]
    plan: dict[int, list[Indices]] = {}
    for lo, hi in pairwise([0, *(np.flatnonzero(np.diff(task)) + 1), len(table)]):
        plan.setdefault(task[lo] // geometry.bands, []).append(table[lo:hi])
    return [sorted(tasks, key=lambda part: -part[:, SIZE].sum()) for tasks in plan.values()]


def _interleave(high: Indices, low: Indices) -> Indices:
    """Mix the bits of two numbers. In this order a task finishes small squares of tiles first."""
    mixed = np.zeros_like(high)
    for bit in range(int((high | low).max()).bit_length()):
        mixed |= (high >> bit & 1) << (2 * bit + 1) | (low >> bit & 1) << (2 * bit)
    return mixed
