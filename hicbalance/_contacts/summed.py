"""The sum of several pixel tables, which is never written to a file of its own.

Tiles add up repeated pixels by themselves, so tables can simply be loaded on top of each other.
Many small tables over few bins take less room when they are first added into one dense triangle.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._contacts.budget import PER_SEGMENT, allot
from hicbalance._contacts.layout import KINDS, WIDEST_BAND, Geometry, Selection
from hicbalance._contacts.load import Loader, ShardSummary, read_shards, require_symmetry
from hicbalance._contacts.pixels import Pixels, PixelSource
from hicbalance._contacts.tiles import Tiles
from hicbalance._jit import kernel
from hicbalance._progress import SILENT, Progress
from hicbalance._threads import ONE_THREAD, ThreadPool

FEW_TABLES = 16
TILED_PIXEL = 5  # Bytes.


class Summand(NamedTuple):
    size: int
    grain: int
    open: Callable[[], AbstractContextManager[PixelSource]]


def load_sum(
    tables: Sequence[Summand],
    selection: Selection,
    memory: int | None,
    tmpdir: Path | None,
    threads: ThreadPool,
    progress: Progress,
) -> tuple[Tiles, list[list[ShardSummary]]]:
    """Return the tiles, and what was seen of each table."""
    bins, pixels = selection.bins, sum(table.size for table in tables)
    grain, cells = max(table.grain for table in tables), bins * (bins + 1) // 2
    geometry = Geometry.of(bins, max(table.size for table in tables), grain)
    if len(tables) > FEW_TABLES:  # Each table opens a segment in every tile, so have few tiles.
        bands = 1 << (-(-bins // WIDEST_BAND) - 1).bit_length()
        geometry = Geometry(bands, -(-bins // bands), geometry.shard)
    segments = sum(min(table.size, KINDS * geometry.bands**2 // 4) for table in tables)
    allowance = allot(memory, bins, pixels, geometry, threads.size, tmpdir, PER_SEGMENT * segments)
    triangle = None
    if (8 + TILED_PIXEL) * cells < min(TILED_PIXEL * pixels, allowance.resident):
        triangle, geometry = _Triangle(bins), Geometry.of(bins, cells, grain)
        allowance = allowance._replace(resident=allowance.resident - 8 * cells)
    progress.stage("pooling", pixels)
    seen = []
    with Loader(selection, geometry, allowance, threads) as loader:
        for table in tables:
            with table.open() as source:
                spans = geometry.spans(0, source.size)
                if triangle:
                    seen.append(triangle.add(source, spans, progress))
                else:
                    seen.append(loader.add(source, spans, progress))
                require_symmetry(seen[-1])
        if triangle:
            loader.add(triangle, geometry.spans(0, cells), SILENT)
        tiles = loader.finish()
        if not triangle:
            tiles.find_repeats()  # A partner that several tables share is one partner.
    return tiles, seen


class _Triangle:
    """Every cell of the upper triangle, row by row. It implements `PixelSource`."""

    square, distinct, grain, warnings = False, True, 1, ()

    def __init__(self, bins: int) -> None:
        self._starts: Indices = np.r_[0, np.cumsum(np.arange(bins, 0, -1))]
        self._bins, self.size = bins, int(self._starts[-1])
        self._counts = np.zeros(self.size)

    def add(
        self, source: PixelSource, spans: Sequence[tuple[int, int]], progress: Progress
    ) -> list[ShardSummary]:
        def visit(pixels: Pixels) -> None:
            _add(*pixels[:3], source.square, self._starts, self._counts)

        shards = read_shards(source, spans, self._bins, visit, ONE_THREAD, 1, progress)
        return [summary for _, summary in shards]

    def read(self, lo: int, hi: int) -> Pixels:
        cells = np.arange(lo, hi)
        rows = np.searchsorted(self._starts, cells, "right") - 1
        columns = rows + cells - self._starts[rows]
        return Pixels(rows.astype(np.int32), columns.astype(np.int32), self._counts[lo:hi])

    def describe(self, index: int) -> str:
        return f"the pooled count {self._counts[index]}"


@kernel
def _add(
    rows: Ids, columns: Ids, counts: Vector, square: bool, starts: Indices, cells: Vector
) -> None:
    for k in range(len(rows)):
        i, j = min(rows[k], columns[k]), max(rows[k], columns[k])
        if not (square and rows[k] > columns[k]):
            cells[starts[i] + j - i] += counts[k]
