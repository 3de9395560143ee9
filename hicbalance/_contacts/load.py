"""Reading a whole pixel table once, on threads: into tiles for the solver, or into a sorter."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._contacts.budget import Allowance
from hicbalance._contacts.counts import CountSummary, as_contacts
from hicbalance._contacts.layout import (
    SEGMENT_TABLE_COLUMNS,
    START,
    Geometry,
    Selection,
    segment_bytes,
)
from hicbalance._contacts.pixels import (
    Pixels,
    PixelSource,
    RunOrder,
    are_in_order,
    cut_into_spans,
    read_checked,
)
from hicbalance._contacts.sorting import Sorter
from hicbalance._contacts.storage import SegmentStore
from hicbalance._contacts.tiles import Tiles
from hicbalance._contacts.tiling import Tiler, fill
from hicbalance._errors import InputError
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

# Once glibc has freed a block of this size, it keeps smaller ones for reuse, such as each shard's
# buffers. Otherwise it would hand them back to the system, which would clear them each time.
MALLOC_PRIMER_BYTES = 30 << 20
# Rounding leaves a symmetric matrix with a skew of up to this share of its total.
MAX_SKEW_SHARE = 1e-13


class ShardSummary(NamedTuple):
    """What was seen of one shard."""

    span: tuple[int, int]
    checksum: int
    order: RunOrder
    # These two come from `measure_skew`, and are 0 unless both triangles are stored.
    skew: float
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
    """Read the shards in `spans` into tiles, and show each shard to `watch`."""
    np.empty(MALLOC_PRIMER_BYTES, dtype=np.uint8)
    store = SegmentStore(allowance.resident, allowance.tmpdir, allowance.spares, source.size)
    tiler = Tiler(selection, geometry, source.square)
    tables: dict[int, Indices] = {}
    ignored = np.zeros(selection.bins)
    ignored_lock = threading.Lock()

    def keep(lo: int, pixels: Pixels) -> None:
        placement = tiler.plan(pixels)
        table = placement.table
        size = int(segment_bytes(table).sum())
        table[:, START] += store.put(size, partial(fill, pixels, placement))
        tables[lo] = table
        rows, columns, counts, _ = pixels
        with ignored_lock:
            _add_ignored(rows, columns, counts, placement.slots, source.square, ignored)
        if watch:
            watch(pixels)

    with ExitStack() as on_error:
        on_error.callback(store.close)
        summaries = read_shards(source, spans, selection.bins, keep, threads, allowance.readers)
        on_error.pop_all()
    no_segments = np.zeros((0, SEGMENT_TABLE_COLUMNS), np.int64)
    table = np.concatenate([no_segments] + [tables[lo] for lo, _ in spans])
    return Tiles(selection.bins, geometry, table, store, threads, ignored), summaries


def add_to_sorter(
    source: PixelSource,
    sorter: Sorter,
    threads: ThreadPool,
    parents: Ids | None = None,
    one_contact: float = 1.0,
) -> list[ShardSummary]:
    """Add a table's upper triangle to a sorter.

    With `parents`, bin k becomes bin `parents[k]`, or is dropped if that is −1. Counts that have
    been multiplied by a constant, `one_contact`, are added as they were before.
    """
    first_batch = sorter.batches
    step = max(sorter.room.band, source.grain)
    spans = cut_into_spans(0, source.size, step)

    def add(lo: int, pixels: Pixels) -> None:
        rows, columns, counts, _ = pixels
        counts = as_contacts(counts, one_contact)
        wanted = counts > 0
        if source.square:
            wanted &= rows <= columns
        if parents is not None:
            rows = parents[rows]
            columns = parents[columns]
        lower = np.minimum(rows, columns)
        higher = np.maximum(rows, columns)
        wanted &= lower >= 0
        sorter.add(first_batch + lo // step, lower[wanted], higher[wanted], counts[wanted])

    bins = sorter.bins if parents is None else len(parents)
    summaries = read_shards(source, spans, bins, add, threads, sorter.room.nproc)
    require_symmetry(summaries)
    return summaries


def read_shards(
    source: PixelSource,
    spans: Sequence[tuple[int, int]],
    bins: int,
    visit: Callable[[int, Pixels], None],
    threads: ThreadPool,
    readers: int,
) -> list[ShardSummary]:
    """Give each shard's start and its checked pixels to `visit`, on up to `readers` threads."""

    def read(span: tuple[int, int]) -> ShardSummary:
        lo, hi = span
        pixels, ordered = read_checked(source, lo, hi, bins)
        visit(lo, pixels)
        threads.progress.advance(hi - lo)
        skew, total = measure_skew(pixels) if source.square else (0.0, 0.0)
        order = RunOrder.of(pixels, ordered)
        return ShardSummary(span, pixels.checksum, order, skew, total, CountSummary.of(pixels))

    return threads.map(read, spans, readers)


def in_order(summaries: Sequence[ShardSummary]) -> bool:
    """Tell whether the whole table is sorted, which rules out repeated pixels."""
    return are_in_order([summary.order for summary in summaries])


def require_symmetry(summaries: Sequence[ShardSummary]) -> None:
    skew = sum(summary.skew for summary in summaries)
    total = sum(summary.total for summary in summaries)
    if abs(skew) > MAX_SKEW_SHARE * total:
        raise InputError(
            "the matrix is stored square and is not symmetric, so one triangle cannot stand "
            "for it. hicbalance.balance_matrix scales rows and columns separately."
        )


def measure_skew(pixels: Pixels) -> tuple[float, float]:
    """Return the skew of some pixels, and their total.

    The skew is the sum of the counts, each with a random factor. A pixel and its mirror image have
    opposite factors, so the skews of a whole matrix cancel if it is symmetric.
    """
    rows = pixels.rows.astype(np.int64)
    columns = pixels.columns.astype(np.int64)
    keys = (np.minimum(rows, columns) << 32) | np.maximum(rows, columns)
    hashes = keys.view(np.uint64)
    for _ in range(2):
        hashes ^= hashes >> np.uint64(29)
        hashes *= np.uint64(0xBF58476D1CE4E5B9)
    factors = np.sign(columns - rows) * (1 + hashes / 2.0**64)
    skew = (factors * pixels.counts).sum()
    return float(skew), float(pixels.counts.sum())


@kernel
def _add_ignored(
    rows: Ids, columns: Ids, counts: Vector, slots: Ids, square: bool, sums: Vector
) -> None:
    """Add the pixels that have no slot to the sums of their bins."""
    # They are listed first, without a branch, since the processor cannot predict which they are.
    ignored = np.empty(len(slots) + 1, np.uint32)
    count = np.uint64(0)
    for k in range(len(slots)):
        ignored[count] = k
        count += np.uint64(slots[k] == 0)
    for k in ignored[:count]:
        sums[np.uint32(rows[k])] += counts[k]
        # A table with both triangles lists the mirror image itself.
        has_mirror = (rows[k] != columns[k]) & (not square)
        sums[np.uint32(columns[k])] += counts[k] * has_mirror
