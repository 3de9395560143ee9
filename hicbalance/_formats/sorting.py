"""Sort more pixels than fit in memory, through a scratch file."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hicbalance._arrays import Indices

_SLAB_PIXELS = 1 << 18
_CUT = np.dtype(np.int64)


class PixelSorter:
    """Takes values in any order, under the key row × `stride` + anything less than `stride`.

    `types` has the type of each column of values.
    """

    def __init__(
        self, scratch: BinaryIO, rows: int, stride: int, types: Sequence[DTypeLike] = (float,)
    ) -> None:
        self._scratch = scratch
        self._stride = stride
        self._names = ["key", *map(str, range(len(types)))]
        self._record = np.dtype(list(zip(self._names, [np.int64, *types], strict=True)))
        self._row_sizes = np.zeros(rows, np.int64)
        self._run_ends = [0]

    def __len__(self) -> int:
        return self._run_ends[-1]

    def add(self, keys: Indices, *values: NDArray[Any]) -> None:
        """Store a batch as one sorted run."""
        if not len(keys):
            return
        order = np.argsort(keys, kind="stable")
        run = np.empty(len(keys), self._record)
        for name, column in zip(self._names, (keys, *values), strict=True):
            run[name] = column[order]
        np.add.at(self._row_sizes, keys // self._stride, 1)
        self._scratch.write(run.data)
        self._run_ends.append(len(self) + len(run))

    def slabs(self) -> Iterator[list[NDArray[Any]]]:
        """Yield the keys and each column of values in order of key, whole rows at a time."""
        slab_of_row = (np.cumsum(self._row_sizes) - self._row_sizes) // _SLAB_PIXELS
        borders = (np.flatnonzero(np.diff(slab_of_row)) + 1) * self._stride
        # Where each run is cut goes to the file too, since there are runs × slabs such places.
        tables = []
        for start, stop in zip(self._run_ends, self._run_ends[1:], strict=False):
            inner = np.searchsorted(self._records(start, stop)["key"], borders)
            tables.append(self._scratch.seek(0, os.SEEK_END))
            self._scratch.write(np.r_[start, start + inner, stop].astype(_CUT).data)
        for slab in range(len(borders) + 1 if tables else 0):
            spans = (self._read(table + slab * _CUT.itemsize, 2, _CUT) for table in tables)
            records = np.concatenate([self._records(*span.tolist()) for span in spans])
            order = np.argsort(records["key"], kind="stable")
            if len(order):
                yield [records[name][order] for name in self._names]

    def _records(self, start: int, stop: int) -> NDArray[Any]:
        return self._read(start * self._record.itemsize, stop - start, self._record)

    def _read(self, offset: int, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        self._scratch.seek(offset)
        return np.frombuffer(self._scratch.read(count * dtype.itemsize), dtype)
