"""Memory that one resolution of a job has finished with, kept for the next.

The system clears each new page, which takes about as long as filling it with pixels.
"""

import mmap
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hicbalance._arrays import Bytes
from hicbalance._contacts.machine import available_bytes

# Clearing less than this takes no time worth saving.
MIN_SPARE_BYTES = 1 << 25
# Idle memory is kept only while this many times as much is free, so that it makes nothing spill.
MIN_FREE_FOLD = 2


@dataclass(eq=False)
class _Region:
    memory: mmap.mmap
    filled: int  # About so many of its first bytes have been written, and so take up memory.


class Spares:
    """Lends buffers, and takes each back once nothing refers to it."""

    def __init__(self) -> None:
        self._idle: list[_Region] = []
        self._lock = threading.RLock()  # A buffer may come back in the middle of any call.
        self._closed = False

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._idle.clear()

    def lend(self, capacity: int, likely: int) -> Bytes:
        """Return `capacity` bytes, of which about the first `likely` are going to be written."""
        likely = min(likely, capacity)
        if likely < MIN_SPARE_BYTES:
            return np.empty(capacity, dtype=np.uint8)
        region = self._take(capacity, likely)
        # Every view of this array refers to it, so it outlives them all.
        buffer = np.frombuffer(region.memory, np.uint8, capacity)
        weakref.finalize(buffer, self._take_back, region)
        return buffer

    def _take(self, capacity: int, likely: int) -> _Region:
        with self._lock:
            fitting = [region for region in self._idle if len(region.memory) >= capacity]
            if not fitting:
                self._idle.clear()
                return _Region(_map(capacity), likely)
            region = min(fitting, key=lambda region: abs(region.filled - likely))
            self._idle.remove(region)
        # The pages beyond those that will be written go back to the system.
        end = likely - likely % mmap.PAGESIZE
        if end < len(region.memory):
            region.memory.madvise(mmap.MADV_DONTNEED, end)
        region.filled = likely
        return region

    def _take_back(self, region: _Region) -> None:
        with self._lock:
            idle = region.filled + sum(other.filled for other in self._idle)
            if not self._closed and available_bytes() >= MIN_FREE_FOLD * idle:
                self._idle.append(region)


def _map(size: int) -> mmap.mmap:
    try:
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError from error
    with suppress(AttributeError, OSError):  # Only Linux has these pages, and may refuse them.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory
