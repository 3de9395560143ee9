"""Make the matrix records of a new file. A record lists a matrix's blocks at every resolution.

A draft assembly has millions of blocks. So their entries wait in a temporary file, and the records
are made for a few chromosomes at a time.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import IO, NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Indices
from hicbalance._formats.juicer.block_grid import BlockGrid
from hicbalance._formats.juicer.block_lists import LISTED_BLOCK, RESOLUTION_HEADING, StructuredArray
from hicbalance._formats.juicer.footer import BP

# The entries of about so many blocks are in memory together.
BLOCKS_AT_ONCE = 1 << 15
# The format stores counts and their totals as float32.
LARGEST_COUNT = float(np.finfo(np.float32).max)
# This is kept of a written block: its two chromosomes, its contacts, and its part of the record.
BLOCK_ENTRY = np.dtype(
    [("first", "i4"), ("second", "i4"), ("total", "f8"), ("listed", LISTED_BLOCK)]
)
_RECORD_START = np.dtype([("first", "<i4"), ("second", "<i4"), ("resolutions", "<i4")])

# Each byte of a record belongs to one of these three kinds of part.
_START_PART = 0
_HEADING_PART = 1
_LIST_PART = 2


class MatrixRecords(NamedTuple):
    """The records of some matrices, one after another."""

    data: bytes
    # Each record has a row here, with the numbers that the header gives its two chromosomes.
    pairs: Indices
    # Each record takes so many bytes.
    sizes: Indices


class _Resolution(NamedTuple):
    """What the records need to know of one resolution. Three of the arrays are its grid's."""

    resolution: int
    juicer_bins: Indices
    sides: Indices
    columns: Indices
    # Its entries begin at this byte of the temporary file.
    position: int
    # So many of its entries come before those of each chromosome.
    entries_before: Indices


class BlockCatalogue:
    """Collects the entries of written blocks in `spool`, and then makes records of them.

    `first_number` is the number that the header gives to chromosome 0 of the entries.
    """

    def __init__(self, spool: IO[bytes], first_number: int) -> None:
        self._spool = spool
        self._first_number = first_number
        # These are kept coarsest first, which is their order in the header.
        self._resolutions: list[_Resolution] = []

    def add(self, resolution: int, grid: BlockGrid, batches: Iterable[StructuredArray]) -> None:
        """Take the entries of the next coarser resolution, in order of their first chromosomes."""
        position = self._spool.tell()
        chromosomes = len(grid.juicer_bins)
        entry_counts = np.zeros(chromosomes, np.int64)
        for entries in batches:
            self._spool.write(entries.tobytes())
            entry_counts += np.bincount(entries["first"], minlength=chromosomes)
        entries_before = np.append(0, np.cumsum(entry_counts))
        added = _Resolution(
            resolution, grid.juicer_bins, grid.sides, grid.columns, position, entries_before
        )
        self._resolutions.insert(0, added)

    def records(self) -> Iterator[MatrixRecords]:
        """Yield a record for each pair of chromosomes that has a block, in order."""
        entries_before = np.sum([each.entries_before for each in self._resolutions], axis=0)
        chromosomes = len(entries_before) - 1
        batch_of_chromosome = entries_before[:-1] // BLOCKS_AT_ONCE
        _, batch_starts = np.unique(batch_of_chromosome, return_index=True)
        for lo, hi in pairwise([*batch_starts.tolist(), chromosomes]):
            if entries_before[hi] > entries_before[lo]:
                yield self._make_records(lo, hi)

    def empty_record(self) -> MatrixRecords:
        """Return a record with no blocks, for the cis matrix of the first chromosome."""
        pairs = np.zeros((1, 2), np.int64)
        return self._pack(pairs, self._headings(pairs), np.zeros(0, LISTED_BLOCK))

    def _read_entries(self, resolution: _Resolution, lo: int, hi: int) -> StructuredArray:
        """Read back the entries whose first chromosome is from `lo` up to `hi`."""
        start = BLOCK_ENTRY.itemsize * int(resolution.entries_before[lo])
        stop = BLOCK_ENTRY.itemsize * int(resolution.entries_before[hi])
        self._spool.seek(resolution.position + start)
        return np.frombuffer(self._spool.read(stop - start), BLOCK_ENTRY)

    def _make_records(self, lo: int, hi: int) -> MatrixRecords:
        """Make the records of the matrices whose first chromosome is from `lo` up to `hi`."""
        parts = [self._read_entries(resolution, lo, hi) for resolution in self._resolutions]
        entries = np.concatenate(parts)
        resolution_of_entry = np.repeat(np.arange(len(parts)), [len(part) for part in parts])

        pair_keys = entries["first"].astype(np.int64) << 32 | entries["second"]
        pair_keys, matrix_of_entry = np.unique(pair_keys, return_inverse=True)
        pairs = np.column_stack([pair_keys >> 32, pair_keys & 0xFFFFFFFF])

        # Readers fail on a matrix that lacks a resolution, so each gets a heading for every one.
        headings = self._headings(pairs)
        heading_of_entry = matrix_of_entry * len(parts) + resolution_of_entry
        totals = np.bincount(heading_of_entry, entries["total"], minlength=headings.size)
        block_counts = np.bincount(heading_of_entry, minlength=headings.size)
        headings["total"] = np.minimum(totals, LARGEST_COUNT).reshape(headings.shape)
        headings["blocks"] = block_counts.reshape(headings.shape)

        # Juicer bisects a list of blocks, so their numbers must rise within each.
        order = np.lexsort([entries["listed"]["number"], heading_of_entry])
        return self._pack(pairs, headings, entries["listed"][order])

    def _headings(self, pairs: Indices) -> StructuredArray:
        """Return a row for each matrix, with a heading for each resolution and no blocks yet."""
        headings = np.zeros((len(pairs), len(self._resolutions)), RESOLUTION_HEADING)
        first, second = pairs.T
        for place, resolution in enumerate(self._resolutions):
            bins = resolution.juicer_bins
            longer = np.where(bins[first] >= bins[second], first, second)
            column = headings[:, place]
            column["unit"] = BP
            column["place"] = place
            column["resolution"] = resolution.resolution
            column["side"] = resolution.sides[longer]
            column["columns"] = resolution.columns[longer]
        return headings

    def _pack(
        self, pairs: Indices, headings: StructuredArray, listed: StructuredArray
    ) -> MatrixRecords:
        """Lay out records: each has a start, and then a heading and a list for each resolution."""
        numbers = pairs + self._first_number
        matrices, resolutions = headings.shape
        starts = np.empty(matrices, _RECORD_START)
        starts["first"] = numbers[:, 0]
        starts["second"] = numbers[:, 1]
        starts["resolutions"] = resolutions

        # To avoid a loop over the records, label every byte with the kind of part that it is in.
        kinds = np.array([_START_PART] + [_HEADING_PART, _LIST_PART] * resolutions, np.uint8)
        list_bytes = LISTED_BLOCK.itemsize * headings["blocks"].astype(np.int64)
        part_bytes = np.empty((matrices, len(kinds)), np.int64)
        part_bytes[:, kinds == _START_PART] = _RECORD_START.itemsize
        part_bytes[:, kinds == _HEADING_PART] = RESOLUTION_HEADING.itemsize
        part_bytes[:, kinds == _LIST_PART] = list_bytes
        kind_of_byte = np.repeat(np.tile(kinds, matrices), part_bytes.ravel())

        data: Bytes = np.empty(len(kind_of_byte), np.uint8)
        contents = {_START_PART: starts, _HEADING_PART: headings, _LIST_PART: listed}
        for kind, parts in contents.items():
            data[kind_of_byte == kind] = np.frombuffer(parts.tobytes(), np.uint8)
        return MatrixRecords(data.tobytes(), numbers, part_bytes.sum(axis=1))
