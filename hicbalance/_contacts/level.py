"""The sorted pixel table of one resolution of a new file.

It is held from when it is loaded or coarsened until it has been written, balanced, and used to make
the coarser resolutions.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices
from hicbalance._contacts.budget import Room
from hicbalance._contacts.extent import Values, ValueSummary
from hicbalance._contacts.pixels import Pixels, RunOrder, ValidPixels, are_in_order
from hicbalance._contacts.storage import SegmentStore, Slot
from hicbalance._jit import kernel

# This bounds what a pixel takes for each field: its value, its column, and padding.
MAX_FIELD_BYTES = 16
MIN_CAPACITY_BYTES = 4096
# The ids of so many bins fit three bytes.
MAX_THREE_BYTE_BINS = 1 << 24


class _Piece(NamedTuple):
    """A run of the table, as one thread delivered it."""

    size: int
    order: RunOrder
    # The first two have the low 16 bits of the pixels' columns, and the bits above those. Each
    # other one has a field.
    arrays: list[Slot]
    extents: list[ValueSummary]  # There is one for each field.


class Level:
    """Pixels in order and without repeats. Once it is filled, it is a `PixelSource`.

    A *field* is a column of values, such as `count`. `types` has the type in which each field is
    to be written. Here it is kept in the narrowest type that loses nothing, in memory while there
    is room and then in a temporary file. The rows are not kept, since `offsets` gives them.
    """

    grain = 1
    distinct = True
    warnings = ()

    def __init__(
        self, bins: int, square: bool, types: Mapping[str, np.dtype[Any]], room: Room, most: int
    ) -> None:
        """`most` is the greatest number of pixels that there can be."""
        self.bins = bins
        self.square = square
        self.types = dict(types)
        self.room = room
        self.size = 0
        self.ordered = True
        # The pixels of row r run from offsets[r] to offsets[r + 1]. Until the table is filled,
        # offsets[r + 1] is their number.
        self.offsets: Indices = np.zeros(bins + 1, np.int64)
        self.extents = dict.fromkeys(types, ValueSummary())
        # On all but the very largest maps, a column then takes three bytes and not four.
        self._high_type = np.dtype(np.uint8 if bins <= MAX_THREE_BYTE_BINS else np.uint16)
        most_bytes = MAX_FIELD_BYTES * len(types) * most + MIN_CAPACITY_BYTES
        self._store = SegmentStore(min(room.resident, most_bytes), room.tmpdir, room.spares, most)
        self._pieces_by_number: dict[int, _Piece] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        self._store.close()

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Take pieces within this context, and join them in the order of their numbers after it."""
        with ExitStack() as on_error:
            on_error.callback(self.close)
            yield
            on_error.pop_all()
        numbers = sorted(self._pieces_by_number)
        self._pieces = [self._pieces_by_number[number] for number in numbers]
        self._starts = np.cumsum([0] + [piece.size for piece in self._pieces])
        self.ordered &= are_in_order([piece.order for piece in self._pieces])
        np.cumsum(self.offsets, out=self.offsets)
        self.size = int(self.offsets[-1])
        for index, name in enumerate(self.types):
            extent = ValueSummary()
            for piece in self._pieces:
                extent = extent.joined(piece.extents[index])
            self.extents[name] = extent
            self.types[name] = extent.widened(self.types[name])

    def put(self, number: int, rows: Ids, columns: Ids, values: Sequence[Values]) -> None:
        """Take a piece, from any thread. If a pixel is out of place, `ordered` becomes false."""
        if _any_misplaced(rows, columns, self.bins, self.square):
            self.ordered = False
        elif len(rows):
            row_numbers = np.arange(rows[0], rows[-1] + 2, dtype=rows.dtype)
            sizes = np.diff(np.searchsorted(rows, row_numbers))
            self.put_rows(number, int(rows[0]), sizes, columns, values)

    def put_rows(
        self, number: int, first_row: int, sizes: Indices, columns: Ids, values: Sequence[Values]
    ) -> None:
        """Take a piece that is known to be in order. `sizes` counts the pixels of its rows."""
        arrays = [
            self._store.keep(columns, np.dtype(np.uint16)),
            self._store.keep(columns >> 16, self._high_type),
        ]
        extents = []
        for field in values:
            extent = ValueSummary.of(field)
            extents.append(extent)
            arrays.append(self._store.keep(field, extent.narrow(field.dtype)))
        last_row = first_row + len(sizes) - 1
        order = RunOrder(True, (first_row, int(columns[0])), (last_row, int(columns[-1])))
        with self._lock:
            self._pieces_by_number[number] = _Piece(len(columns), order, arrays, extents)
            self.offsets[first_row + 1 : last_row + 2] += sizes

    def rows(self, lo: int, hi: int) -> Ids:
        first_row = int(np.searchsorted(self.offsets, lo, "right")) - 1
        rows = np.empty(hi - lo, np.int32)
        _repeat_rows(self.offsets, first_row, lo, rows)
        return rows

    def columns(self, lo: int, hi: int) -> Ids:
        columns = np.empty(hi - lo, np.int32)
        for piece, own, out in self._parts(lo, hi):
            low = self._store.get(piece.arrays[0], own.start, own.stop)
            high = self._store.get(piece.arrays[1], own.start, own.stop)
            _join_halves(low, high, columns[out])
        return columns

    def values(self, name: str, lo: int, hi: int, dtype: np.dtype[Any]) -> Values:
        field_number = list(self.types).index(name)
        values: Values = np.empty(hi - lo, dtype)
        for piece, own, out in self._parts(lo, hi):
            values[out] = self._store.get(piece.arrays[2 + field_number], own.start, own.stop)
        return values

    def read(self, lo: int, hi: int) -> Pixels:
        # The solver must see the counts as the file will have them, and a short float rounds them.
        written_type = self.types["count"]
        dtype = written_type if written_type.kind == "f" else np.dtype(float)
        counts = self.values("count", lo, hi, dtype).astype(float, copy=False)
        rows = self.rows(lo, hi)
        columns = self.columns(lo, hi)
        extent = self.extents["count"]
        if self.ordered and extent.whole and extent.least >= 0:
            return ValidPixels(rows, columns, counts)
        return Pixels(rows, columns, counts)

    def describe(self, index: int) -> str:
        rows, columns, counts, _ = self.read(index, index + 1)
        return f"pixel {index:,} (bin1_id {rows[0]}, bin2_id {columns[0]}, count {counts[0]:g})"

    def _parts(self, lo: int, hi: int) -> Iterator[tuple[_Piece, slice, slice]]:
        """Yield each piece with pixels in a range, and where those are in it and in the range."""
        piece_number = int(np.searchsorted(self._starts, lo, "right")) - 1
        position = lo
        while position < hi:
            piece = self._pieces[piece_number]
            piece_start = int(self._starts[piece_number])
            end = min(hi, piece_start + piece.size)
            in_piece = slice(position - piece_start, end - piece_start)
            yield piece, in_piece, slice(position - lo, end - lo)
            piece_number += 1
            position = end


def load_compiler() -> None:
    """Have Numba take its memory now, so that what is left of a budget can be measured."""
    _repeat_rows(np.zeros(1, np.int64), 0, 0, np.empty(0, np.int32))


@kernel
def _join_halves(low: Values, high: Values, columns: Ids) -> None:
    for k in range(len(columns)):
        columns[k] = (np.int32(high[k]) << 16) | low[k]


@kernel
def _repeat_rows(offsets: Indices, row: int, lo: int, rows: Ids) -> None:
    """Write the row of each pixel from `lo` on. That pixel is in `row`."""
    done = 0
    while done < len(rows):
        end = min(offsets[row + 1] - lo, len(rows))
        rows[done:end] = row
        row += 1
        done = end


@kernel
def _any_misplaced(rows: Ids, columns: Ids, bins: int, square: bool) -> bool:
    """Tell whether a pixel is outside the stored triangle or square, out of order, or repeated."""
    found: Any = False
    for k in range(len(rows)):
        found |= (np.uint32(rows[k]) >= bins) | (np.uint32(columns[k]) >= bins)
        found |= (columns[k] < rows[k]) & (not square)
    for k in range(len(rows) - 1):
        key = (rows[k] << 32) + columns[k]
        next_key = (rows[k + 1] << 32) + columns[k + 1]
        found |= next_key <= key
    return bool(found)
