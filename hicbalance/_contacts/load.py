"""Reading a pixel table, once: into tiles, or into a sorter."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._contacts.budget import Allowance
from hicbalance._contacts.counts import CountSummary, as_contacts
from hicbalance._contacts.layout import START, Geometry, Selection, Tiler, fill, segment_bytes
from hicbalance._contacts.pixels import Pixels, PixelSource, read_checked
from hicbalance._contacts.sorting import Sorter
from hicbalance._contacts.storage import SegmentStore
from hicbalance._contacts.tiles import Tiles
from hicbalance._errors import InputError
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool


class ShardSummary(NamedTuple):
    """What was seen of one shard."""

    span: tuple[int, int]
    checksum: int
    ordered: bool
    first: tuple[int, int]
    last: tuple[int, int]
    skew: float  # See `measure_skew`.
    total: float
    values: CountSummary


def load_shards(
    source: PixelSource,
    spans: Sequence[tuple[int, int]],
    selection: Selection,
    geometry: Geometry,
    allowance: Allowance,
    threads: ThreadPool,
    watch: Callable[[Pixels], None] | None = None,
) -> tuple[Tiles, list[ShardSummary]]:
    """Read the shards in `spans`, and show each to `watch`."""
    # Freeing one large block makes glibc keep smaller ones, such as each shard's buffers,
    # instead of handing them back to the system and faulting them in again.
    np.empty(30 << 20, dtype=np.uint8)
    store = SegmentStore(allowance.resident, allowance.tmpdir, allowance.spares, source.size)
    tables: dict[int, Indices] = {}
    tiler, bins = Tiler(selection, geometry, source.square), selection.bins

    ignored, turn = np.zeros(bins), threading.Lock()

    def keep(lo: int, pixels: Pixels) -> None:
        placement = tiler.plan(pixels)
        table = tables[lo] = placement.table
        size = int(segment_bytes(table).sum())
        table[:, START] += store.put(size, partial(fill, pixels, placement))
        with turn:
            _add_ignored(*pixels[:3], placement.slots, source.square, ignored)
        if watch:
            watch(pixels)

    with ExitStack() as on_error:
        on_error.callback(store.close)
        summaries = read_shards(source, spans, bins, keep, threads, allowance.readers)
        on_error.pop_all()
    table = np.concatenate([np.zeros((0, 5), np.int64), *(tables[lo] for lo, _ in spans)])
    return Tiles(bins, geometry, table, store, threads, ignored), summaries


def pour(
    source: PixelSource,
    sorter: Sorter,
    threads: ThreadPool,
    parents: Ids | None = None,
    one_contact: float = 1.0,
) -> list[ShardSummary]:
    """Add a table's upper triangle to a sorter. Bin k becomes `parents[k]`, or is dropped at -1.

    Counts that have been multiplied by a constant, `one_contact`, are added as they were before.
    """
    first, step = sorter.batches, max(sorter.room.band, source.grain)
    spans = [(lo, min(lo + step, source.size)) for lo in range(0, source.size, step)]

    def add(lo: int, pixels: Pixels) -> None:
        rows, columns, counts, _ = pixels
        if one_contact != 1:
            counts = as_contacts(counts, one_contact)
        wanted = (counts > 0) & (rows <= columns if source.square else True)
        if parents is not None:
            rows = parents[rows]
            columns = parents[columns]
        lower = np.minimum(rows, columns)
        higher = np.maximum(rows, columns)
        wanted &= lower >= 0
        sorter.add(first + lo // step, lower[wanted], higher[wanted], counts[wanted])

    bins = sorter.bins if parents is None else len(parents)
    require_symmetry(seen := read_shards(source, spans, bins, add, threads, sorter.room.nproc))
    return seen


def read_shards(
    source: PixelSource,
    spans: Sequence[tuple[int, int]],
    bins: int,
    visit: Callable[[int, Pixels], None],
    threads: ThreadPool,
    readers: int,
) -> list[ShardSummary]:
    """Give each shard's start and checked pixels to `visit`, on up to `readers` threads."""

    def read(span: tuple[int, int]) -> ShardSummary:
        pixels, ordered = read_checked(source, *span, bins)
        visit(span[0], pixels)
        threads.progress.advance(span[1] - span[0])
        first, last = ((int(pixels.rows[k]), int(pixels.columns[k])) for k in (0, -1))
        skew = measure_skew(pixels) if source.square else (0.0, 0.0)
        return ShardSummary(
            span, pixels.checksum, ordered, first, last, *skew, CountSummary.of(pixels)
        )

    return threads.map(read, spans, readers)


def in_order(summaries: Sequence[ShardSummary]) -> bool:
    """Tell whether the whole table is sorted, which rules out repeated pixels."""
    return all(summary.ordered for summary in summaries) and all(
        before.last < after.first for before, after in pairwise(summaries)
    )


def require_symmetry(summaries: Sequence[ShardSummary]) -> None:
    if abs(sum(seen.skew for seen in summaries)) > 1e-13 * sum(seen.total for seen in summaries):
        raise InputError(
            "the matrix is stored square and is not symmetric, so one triangle cannot stand "
            "for it. hicbalance.balance_matrix scales rows and columns separately."
        )


def measure_skew(pixels: Pixels) -> tuple[float, float]:
    """Sum the counts with random factors that cancel between a pixel and its mirror image."""
    rows, columns = pixels.rows.astype(np.int64), pixels.columns.astype(np.int64)
    keys = (np.minimum(rows, columns) << 32 | np.maximum(rows, columns)).view(np.uint64)
    for _ in range(2):
        keys = (keys ^ keys >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    factors = np.sign(columns - rows) * (1 + keys / 2.0**64)
    return float((factors * pixels.counts).sum()), float(pixels.counts.sum())


@kernel
def _add_ignored(
    rows: Ids, columns: Ids, counts: Vector, slots: Ids, square: bool, sums: Vector
) -> None:
    for k in range(len(slots)):
        if slots[k] == 0:
            sums[np.uint32(rows[k])] += counts[k]
            sums[np.uint32(columns[k])] += counts[k] * (rows[k] != columns[k] and not square)
