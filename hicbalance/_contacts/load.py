"""Reading a pixel table, once, into tiles."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from hicbalance._arrays import Indices
from hicbalance._contacts.budget import Allowance
from hicbalance._contacts.layout import START, Geometry, Selection, Sorter, fill, segment_bytes
from hicbalance._contacts.pixels import Pixels, PixelSource, are_whole, read_checked
from hicbalance._contacts.storage import SegmentStore
from hicbalance._contacts.tiles import Tiles
from hicbalance._errors import InputError
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool, Value


class ShardSummary(NamedTuple):
    """What was seen of one shard."""

    span: tuple[int, int]
    checksum: int
    ordered: bool
    first: tuple[int, int]
    last: tuple[int, int]
    skew: float  # See `_skew`.
    total: float
    whole: bool  # Whether every count is a whole number.


def load(
    source: PixelSource,
    spans: Sequence[tuple[int, int]],
    selection: Selection,
    geometry: Geometry,
    allowance: Allowance,
    threads: ThreadPool,
    progress: Progress,
) -> tuple[Tiles, list[ShardSummary]]:
    """Read the shards in `spans`."""
    with Loader(selection, geometry, allowance, threads) as loader:
        summaries = loader.add(source, spans, progress)
        return loader.finish(), summaries


class Loader:
    """Fills tiles from one table or more. As a context manager, it frees them after an error."""

    def __init__(
        self, selection: Selection, geometry: Geometry, allowance: Allowance, threads: ThreadPool
    ) -> None:
        # Freeing one large block makes glibc keep smaller ones, such as each shard's buffers,
        # instead of handing them back to the system and faulting them in again.
        np.empty(30 << 20, dtype=np.uint8)
        self._selection, self._geometry, self._threads = selection, geometry, threads
        self._store = SegmentStore(allowance.resident, allowance.tmpdir)
        self._readers, self._tables = allowance.readers, [np.zeros((0, 5), dtype=np.int64)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error:
            self._store.close()

    def add(
        self, source: PixelSource, spans: Sequence[tuple[int, int]], progress: Progress
    ) -> list[ShardSummary]:
        sorter, bins = Sorter(self._selection, self._geometry, source.square), self._selection.bins

        def keep(pixels: Pixels) -> Indices:
            segments, table = sorter.plan(pixels)
            size = int(segment_bytes(table).sum())
            table[:, START] += self._store.put(size, partial(fill, pixels, segments, table))
            return table

        shards = read_shards(source, spans, bins, keep, self._threads, self._readers, progress)
        self._tables += [table for table, _ in shards]
        return [summary for _, summary in shards]

    def finish(self) -> Tiles:
        table, self._tables = np.concatenate(self._tables), []
        return Tiles(self._selection.bins, self._geometry, table, self._store, self._threads)


def read_shards(
    source: PixelSource,
    spans: Sequence[tuple[int, int]],
    bins: int,
    visit: Callable[[Pixels], Value],
    threads: ThreadPool,
    readers: int,
    progress: Progress,
) -> list[tuple[Value, ShardSummary]]:
    """Give each shard's checked pixels to `visit`, on up to `readers` threads."""

    def read(span: tuple[int, int]) -> tuple[Value, ShardSummary]:
        pixels, ordered = read_checked(source, *span, bins)
        value, whole = visit(pixels), are_whole(pixels.counts)
        progress.advance(span[1] - span[0])
        first, last = ((int(pixels.rows[k]), int(pixels.columns[k])) for k in (0, -1))
        skew = _skew(pixels) if source.square else (0.0, 0.0)
        return value, ShardSummary(span, pixels.checksum, ordered, first, last, *skew, whole)

    return threads.map(read, spans, readers)


def in_order(summaries: Sequence[ShardSummary]) -> bool:
    """Tell whether the whole table is sorted, which rules out repeated pixels."""
    return all(summary.ordered for summary in summaries) and all(
        before.last < after.first for before, after in pairwise(summaries)
    )


def require_symmetry(summaries: Sequence[ShardSummary]) -> None:
    if abs(sum(seen.skew for seen in summaries)) > 1e-13 * sum(seen.total for seen in summaries):
        raise InputError(
            "the matrix is stored square and is not symmetric, so one weight a bin cannot "
            "balance it. hicbalance.balance_matrix scales rows and columns separately."
        )


def _skew(pixels: Pixels) -> tuple[float, float]:
    """Sum the counts with random factors that cancel between a pixel and its mirror image."""
    rows, columns = pixels.rows.astype(np.int64), pixels.columns.astype(np.int64)
    keys = (np.minimum(rows, columns) << 32 | np.maximum(rows, columns)).view(np.uint64)
    for _ in range(2):
        keys = (keys ^ keys >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    factors = np.sign(columns - rows) * (1 + keys / 2.0**64)
    return float((factors * pixels.counts).sum()), float(pixels.counts.sum())
