"""Sort more pixels than fit in memory, through a scratch file."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from hicbalance._arrays import Indices, Vector

_SLAB_PIXELS = 1 << 18
_RECORD = np.dtype([("key", np.int64), ("count", np.float64)])


class PixelSorter:
    """Takes counts in any order, under the key row × `stride` + anything less than `stride`."""

    def __init__(self, scratch: BinaryIO, rows: int, stride: int) -> None:
        self._scratch = scratch
        self._stride = stride
        self._row_sizes = np.zeros(rows, np.int64)
        self._run_ends = [0]

    def __len__(self) -> int:
        return self._run_ends[-1]

    def add(self, keys: Indices, counts: Vector) -> None:
        """Store a batch as one sorted run."""
        if not len(keys):
            return
        order = np.argsort(keys, kind="stable")
        run = np.empty(len(keys), _RECORD)
        run["key"], run["count"] = keys[order], counts[order]
        np.add.at(self._row_sizes, keys // self._stride, 1)
        self._scratch.write(run.data)
        self._run_ends.append(len(self) + len(run))

    def slabs(self) -> Iterator[tuple[Indices, Vector]]:
        """Yield everything in order of key, whole rows at a time."""
        slab_of_row = (np.cumsum(self._row_sizes) - self._row_sizes) // _SLAB_PIXELS
        borders = (np.flatnonzero(np.diff(slab_of_row)) + 1) * self._stride
        pieces: list[list[tuple[int, int]]] = [[] for _ in range(len(borders) + 1)]
        for start, stop in zip(self._run_ends, self._run_ends[1:], strict=False):
            inner = np.searchsorted(self._read(start, stop)["key"], borders)
            cuts = np.r_[start, start + inner, stop]
            for slab in np.flatnonzero(np.diff(cuts)):
                pieces[slab].append((int(cuts[slab]), int(cuts[slab + 1])))
        for spans in filter(None, pieces):
            records = np.concatenate([self._read(*span) for span in spans])
            order = np.argsort(records["key"], kind="stable")
            yield records["key"][order], records["count"][order]

    def _read(self, start: int, stop: int) -> np.ndarray:
        self._scratch.seek(start * _RECORD.itemsize)
        return np.frombuffer(self._scratch.read((stop - start) * _RECORD.itemsize), _RECORD)
