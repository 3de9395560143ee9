"""Keeping small pixel tables on disk between two passes, so that a cell is opened only once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hicbalance._contacts.extent import ValueSummary
from hicbalance._contacts.pixels import Pixels, PixelSource
from hicbalance._contacts.storage import SegmentStore, Slot

# Opening a table costs as much as inflating some 30,000 pixels, so larger ones are read again.
MAX_CACHED_PIXELS = 1 << 16


def keep_narrowed(store: SegmentStore, values: NDArray[Any]) -> Slot:
    """Put an array into a store, in the narrowest type that holds its values."""
    narrowest = ValueSummary.of(values).narrow(values.dtype)
    return store.keep(values, narrowest)


class CachedPixels(NamedTuple):
    """A `PixelSource` that reads a copy of another's pixels from a store."""

    store: SegmentStore
    rows: Slot
    columns: Slot
    counts: Slot
    size: int
    grain: int
    square: bool
    distinct: bool = False
    warnings: tuple[str, ...] = ()

    def read(self, lo: int, hi: int) -> Pixels:
        rows = self.store.get(self.rows, lo, hi).astype(np.int32)
        columns = self.store.get(self.columns, lo, hi).astype(np.int32)
        counts = self.store.get(self.counts, lo, hi).astype(np.float64)
        return Pixels(rows, columns, counts)

    def describe(self, index: int) -> str:
        return f"pixel {index:,}"


class CachingReader:
    """A `PixelSource` that passes on another's pixels.

    If the table is small and is read in one piece, `cached` then holds a copy of it.
    """

    def __init__(self, table: PixelSource, store: SegmentStore) -> None:
        self._table = table
        self._store = store
        self.size = table.size
        self.grain = table.grain
        self.square = table.square
        self.distinct = table.distinct
        self.warnings = table.warnings
        self.cached: CachedPixels | None = None

    def read(self, lo: int, hi: int) -> Pixels:
        pixels = self._table.read(lo, hi)
        is_whole_table = hi - lo == self.size
        if is_whole_table and self.size <= MAX_CACHED_PIXELS:
            self.cached = CachedPixels(
                store=self._store,
                rows=keep_narrowed(self._store, pixels.rows),
                columns=keep_narrowed(self._store, pixels.columns),
                counts=keep_narrowed(self._store, pixels.counts),
                size=self.size,
                grain=self.grain,
                square=self.square,
            )
        return pixels

    def describe(self, index: int) -> str:
        return self._table.describe(index)
