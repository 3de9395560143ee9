"""A sorted pixel table, held between its making and its uses: storing, balancing, coarsening."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices
from hicbalance._contacts.budget import Room
from hicbalance._contacts.extent import Extent, Values
from hicbalance._contacts.pixels import Pixels, Sound
from hicbalance._contacts.storage import SegmentStore, Slot
from hicbalance._jit import kernel


class _Part(NamedTuple):
    size: int
    first: tuple[int, int]
    last: tuple[int, int]
    arrays: list[Slot]  # The ids, and then each field.
    extents: list[Extent]


class Level:
    """Pixels in order and without repeats. Once it is filled, it is a `PixelSource`.

    `types` has the type in which each column of values is to be stored. Here they are kept in the
    narrowest that loses nothing, in memory while there is room and then in a temporary file.
    """

    grain, distinct = 1, True
    warnings = ()

    def __init__(
        self, bins: int, square: bool, types: Mapping[str, np.dtype[Any]], room: Room, most: int
    ) -> None:
        """`most` is the greatest number of pixels that there can be."""
        self.bins, self.square, self.types, self.room = bins, square, dict(types), room
        self.size, self.ordered = 0, True
        self.offsets: Indices = np.zeros(bins + 1, np.int64)  # Of each row's pixels.
        self.extents = dict.fromkeys(types, Extent())
        capacity = min(room.resident, 16 * len(types) * most + 4096)
        self._store = SegmentStore(capacity, room.tmpdir, room.spares, most)
        self._numbered: dict[int, _Part] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        self._store.close()

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Take pieces. Then join them by their numbers, and widen each type that is outgrown."""
        with ExitStack() as on_error:
            on_error.callback(self.close)
            yield
            on_error.pop_all()
        self._pieces = pieces = [piece for _, piece in sorted(self._numbered.items())]
        self.ordered &= all(before.last < after.first for before, after in pairwise(pieces))
        self._starts = np.cumsum([0, *(piece.size for piece in pieces)])
        self.size = int(np.cumsum(self.offsets, out=self.offsets)[-1])
        for k, name in enumerate(self.types):
            extent = reduce(Extent.joined, (piece.extents[k] for piece in pieces), Extent())
            self.extents[name], self.types[name] = extent, extent.widened(self.types[name])

    def put(self, number: int, rows: Ids, columns: Ids, values: Sequence[Values]) -> None:
        """Take a piece, from any thread. One with a pixel out of place clears `ordered`."""
        if _misplaced(rows, columns, self.bins, self.square):
            self.ordered = False
        elif len(rows):
            spanned = np.arange(rows[0], rows[-1] + 2, dtype=rows.dtype)
            sizes = np.diff(np.searchsorted(rows, spanned))
            self.put_rows(number, int(rows[0]), sizes, columns, values)

    def put_rows(
        self, number: int, row: int, sizes: Indices, columns: Ids, values: Sequence[Values]
    ) -> None:
        """Take a piece that is known to be in order, with `sizes` pixels in the rows from `row`."""
        arrays, extents = [self._store.keep(columns, columns.dtype)], [*map(Extent.of, values)]
        for array, extent in zip(values, extents, strict=True):
            arrays.append(self._store.keep(array, extent.narrow(array.dtype)))
        first, last = (row, int(columns[0])), (row + len(sizes) - 1, int(columns[-1]))
        with self._lock:
            self._numbered[number] = _Part(len(columns), first, last, arrays, extents)
            self.offsets[row + 1 : row + 1 + len(sizes)] += sizes

    def rows(self, lo: int, hi: int) -> Ids:
        rows = np.empty(hi - lo, np.int32)
        _spread(self.offsets, int(np.searchsorted(self.offsets, lo, "right")) - 1, lo, rows)
        return rows

    def columns(self, lo: int, hi: int) -> Ids:
        return self._gather(0, lo, hi, np.dtype(np.int32))

    def values(self, name: str, lo: int, hi: int, dtype: np.dtype[Any]) -> Values:
        return self._gather(1 + list(self.types).index(name), lo, hi, dtype)

    def read(self, lo: int, hi: int) -> Pixels:
        # The solver must see the counts as they are stored, and a short float rounds them.
        stored = self.types["count"]
        counts = self.values("count", lo, hi, stored if stored.kind == "f" else np.dtype(float))
        extent = self.extents["count"]
        kind = Sound if self.ordered and extent.whole and extent.least >= 0 else Pixels
        return kind(self.rows(lo, hi), self.columns(lo, hi), counts.astype(float, copy=False))

    def describe(self, index: int) -> str:
        (row,), (column,), (count,) = self.read(index, index + 1)[:3]
        return f"pixel {index:,} (bin1_id {row}, bin2_id {column}, count {count:g})"

    def _gather(self, which: int, lo: int, hi: int, dtype: np.dtype[Any]) -> Values:
        out: Values = np.empty(hi - lo, dtype)
        k, at = int(np.searchsorted(self._starts, lo, "right")) - 1, lo
        while at < hi:
            start, end = int(self._starts[k]), min(hi, int(self._starts[k + 1]))
            kept = self._pieces[k].arrays[which]
            out[at - lo : end - lo] = self._store.get(kept, at - start, end - start)
            k, at = k + 1, end
        return out


def load_compiler() -> None:
    """Have Numba take its memory now, so that what is left of a budget can be measured."""
    _spread(np.zeros(1, np.int64), 0, 0, np.empty(0, np.int32))


@kernel
def _spread(offsets: Indices, row: int, lo: int, rows: Ids) -> None:
    done = 0
    while done < len(rows):
        end = min(offsets[row + 1] - lo, len(rows))
        rows[done:end] = row
        row, done = row + 1, end


@kernel
def _misplaced(rows: Ids, columns: Ids, bins: int, square: bool) -> bool:
    found: Any = False
    for k in range(len(rows)):
        found |= (np.uint32(rows[k]) >= bins) | (np.uint32(columns[k]) >= bins)
        found |= (columns[k] < rows[k]) & (not square)
    for k in range(len(rows) - 1):
        found |= (rows[k + 1] << 32) + columns[k + 1] <= (rows[k] << 32) + columns[k]
    return bool(found)
