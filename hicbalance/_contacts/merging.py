"""Keeping a sum of many small tables from growing with their number."""

from contextlib import closing

from hicbalance._contacts.load import add_to_sorter
from hicbalance._contacts.sorting import Sorter
from hicbalance._threads import ThreadPool

# Fewer tables than this are not worth a merge of their own.
TABLES_PER_MERGE = 64


class Merger:
    """Merges a sorter from time to time. Cells repeat each other's pixels, so it shrinks."""

    def __init__(self, sorter: Sorter, threads: ThreadPool) -> None:
        self._sorter = sorter
        self._threads = threads
        self._tables = 0
        self._merged_pixels = 0

    def after_table(self) -> None:
        """Sum the sorter's repeats, once it has twice the pixels that the last merge left."""
        sorter = self._sorter
        self._tables += 1
        if self._tables % TABLES_PER_MERGE != 0:
            return
        if sorter.taken <= 2 * self._merged_pixels:
            return
        with closing(sorter.level(self._threads)) as merged:
            sorter.restart()
            add_to_sorter(merged, sorter, self._threads)
            self._merged_pixels = merged.size
