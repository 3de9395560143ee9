"""Small pixel tables that wait on disk between two passes, so that a cell is opened only once."""

from typing import NamedTuple

import numpy as np

from hicbalance._contacts.extent import Extent
from hicbalance._contacts.pixels import Pixels, PixelSource
from hicbalance._contacts.storage import SegmentStore, Slot

# Opening a table costs as much as inflating some 30,000 pixels, so larger ones are read again.
MAX_PARKED_PIXELS = 1 << 16
_TYPES = (np.int32, np.int32, np.float64)


class Parked(NamedTuple):
    """A `PixelSource` with the pixels and the grain of another."""

    store: SegmentStore
    slots: list[Slot]
    size: int
    grain: int
    square: bool
    distinct: bool = False
    warnings: tuple[str, ...] = ()

    def read(self, lo: int, hi: int) -> Pixels:
        rows, columns, counts = (
            self.store.get(slot, lo, hi).astype(dtype)
            for slot, dtype in zip(self.slots, _TYPES, strict=True)
        )
        return Pixels(rows, columns, counts)

    def describe(self, index: int) -> str:
        return f"pixel {index:,}"


class Parking:
    """A `PixelSource` that passes another's pixels on, and parks them if they are read at once."""

    def __init__(self, table: PixelSource, store: SegmentStore) -> None:
        self._table = table
        self._store = store
        self.size, self.grain, self.square = table.size, table.grain, table.square
        self.distinct, self.warnings = table.distinct, table.warnings
        self.parked: Parked | None = None

    def read(self, lo: int, hi: int) -> Pixels:
        pixels = self._table.read(lo, hi)
        if hi - lo == self.size <= MAX_PARKED_PIXELS:
            slots = []
            for values in pixels[:3]:
                slots.append(self._store.keep(values, Extent.of(values).narrow(values.dtype)))
            self.parked = Parked(self._store, slots, self.size, self.grain, self.square)
        return pixels

    def describe(self, index: int) -> str:
        return self._table.describe(index)
