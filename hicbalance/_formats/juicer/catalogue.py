"""The records of a new file's matrices, which list their blocks at every resolution.

A draft assembly has millions of blocks. So their entries wait in a temporary file, and the records
are made for a few chromosomes at a time.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Indices
from hicbalance._formats.juicer.blocks import INDEX_ENTRY, BlockIndex
from hicbalance._formats.juicer.footer import BP
from hicbalance._formats.juicer.grid import Grid

BLOCKS_AT_ONCE = 1 << 15
LARGEST_COUNT = float(np.finfo(np.float32).max)
ENTRY = np.dtype([("first", "i4"), ("second", "i4"), ("total", "f8"), ("listed", INDEX_ENTRY)])
_MATRIX = np.dtype([("first", "<i4"), ("second", "<i4"), ("levels", "<i4")])
_LEVEL = np.dtype(
    [
        ("unit", "S3"),
        ("place", "<i4"),
        ("total", "<f4"),
        ("statistics", "<f4", 3),
        ("resolution", "<i4"),
        ("side", "<i4"),
        ("columns", "<i4"),
        ("blocks", "<i4"),
    ]
)


class Records(NamedTuple):
    """The records of some matrices, one after another."""

    data: bytes
    pairs: Indices  # The header's numbers for the two chromosomes of each.
    sizes: Indices  # In bytes.


class _Level(NamedTuple):
    resolution: int
    spans: Indices
    sides: Indices
    columns: Indices
    position: int  # Of its entries in the temporary file.
    starts: Indices  # Each chromosome's first entry, among the level's.


class Catalogue:
    """Takes the levels finest first. The header gives its first chromosome the number `first`."""

    def __init__(self, spool: IO[bytes], first: int) -> None:
        self._spool, self._first = spool, first
        self._levels: list[_Level] = []  # Coarsest first, as in the header.

    def add(self, resolution: int, grid: Grid, batches: Iterable[BlockIndex]) -> None:
        """Take a level's entries, in order of their first chromosomes."""
        position = self._spool.tell()
        counts = np.zeros(len(grid.spans), np.int64)
        for entries in batches:
            self._spool.write(entries.tobytes())
            counts += np.bincount(entries["first"], minlength=len(counts))
        starts = np.append(0, np.cumsum(counts))
        level = _Level(resolution, grid.spans, grid.sides, grid.columns, position, starts)
        self._levels.insert(0, level)

    def records(self) -> Iterator[Records]:
        """Yield a record for each pair of chromosomes that has a block, in order."""
        before = np.sum([level.starts for level in self._levels], axis=0)
        _, cuts = np.unique(before[:-1] // BLOCKS_AT_ONCE, return_index=True)
        for lo, hi in pairwise([*cuts.tolist(), len(before) - 1]):
            if before[hi] > before[lo]:
                yield self._records([self._read(level, lo, hi) for level in self._levels])

    def empty_record(self) -> Records:
        """Return the first chromosome's cis matrix, with no blocks."""
        pairs = np.zeros((1, 2), np.int64)
        return self._pack(pairs, self._headings(pairs), np.zeros(0, INDEX_ENTRY))

    def _read(self, level: _Level, lo: int, hi: int) -> BlockIndex:
        start, stop = (ENTRY.itemsize * level.starts[[lo, hi]]).tolist()
        self._spool.seek(level.position + start)
        return np.frombuffer(self._spool.read(stop - start), ENTRY)

    def _records(self, by_level: list[BlockIndex]) -> Records:
        entries = np.concatenate(by_level)
        places = np.repeat(np.arange(len(by_level)), [len(part) for part in by_level])
        keys = entries["first"].astype(np.int64) << 32 | entries["second"]
        keys, matrices = np.unique(keys, return_inverse=True)
        pairs = np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
        # Readers fail on a matrix that lacks a level, so each gets them all.
        headings = self._headings(pairs)
        lists = matrices * len(by_level) + places
        totals = np.bincount(lists, entries["total"], headings.size)
        headings["total"] = np.minimum(totals, LARGEST_COUNT).reshape(headings.shape)
        headings["blocks"] = np.bincount(lists, minlength=headings.size).reshape(headings.shape)
        order = np.lexsort([entries["listed"]["number"], lists])
        return self._pack(pairs, headings, entries["listed"][order])

    def _headings(self, pairs: Indices) -> BlockIndex:
        """Return a row for each matrix, with a heading for each level."""
        headings = np.zeros((len(pairs), len(self._levels)), _LEVEL)
        first, second = pairs.T
        for place, level in enumerate(self._levels):
            longer = np.where(level.spans[first] >= level.spans[second], first, second)
            column = headings[:, place]
            column["unit"], column["place"], column["resolution"] = BP, place, level.resolution
            column["side"] = level.sides[longer]
            column["columns"] = level.columns[longer]
        return headings

    def _pack(self, pairs: Indices, headings: BlockIndex, listed: BlockIndex) -> Records:
        """Interleave the three kinds of bytes: a matrix's start, a level's heading, its list."""
        pairs = pairs + self._first
        levels = len(self._levels)
        starts = np.empty(len(pairs), _MATRIX)
        starts["first"], starts["second"] = pairs.T
        starts["levels"] = levels
        lengths = np.empty((len(pairs), 1 + 2 * levels), np.int64)
        lengths[:, 0] = _MATRIX.itemsize
        lengths[:, 1::2] = _LEVEL.itemsize
        lengths[:, 2::2] = INDEX_ENTRY.itemsize * headings["blocks"].astype(np.int64)
        pattern = np.array([0] + [1, 2] * levels, np.uint8)
        kinds = np.repeat(np.tile(pattern, len(pairs)), lengths.ravel())
        data: Bytes = np.empty(len(kinds), np.uint8)
        for kind, part in enumerate([starts, headings, listed]):
            data[kinds == kind] = np.frombuffer(part.tobytes(), np.uint8)
        return Records(data.tobytes(), pairs, lengths.sum(axis=1))
