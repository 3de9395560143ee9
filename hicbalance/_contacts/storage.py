"""Where segments and arrays are kept: in memory while there is room, then in a temporary file."""

import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Indices
from hicbalance._contacts.extent import Values
from hicbalance._contacts.layout import START, Views, segment_bytes
from hicbalance._contacts.spares import Spares
from hicbalance._errors import StorageError, flag

# A pixel takes four bytes for its place, and one for its count.
USUAL_PIXEL_BYTES = 5
# A count of 1 takes no byte in a tile, and a sorted table has only three bytes for a column.
MIN_PIXEL_BYTES = 4
# Spilled segments are read back in batches of about this size, which stay in the cache.
SPILLED_BATCH_BYTES = 1 << 20
# Everything begins at a multiple of this, so that it can be viewed as any type.
ALIGNMENT_BYTES = 8


class Batch(NamedTuple):
    """The segments for one call of a kernel."""

    table: Indices
    # If they are spilled, each has a row here: its offset in the file, and its start and its end
    # in the buffer that they are read into.
    reads: Indices | None = None


class Slot(NamedTuple):
    """Where a plain array is in the store."""

    address: int
    dtype: np.dtype[Any]


class SegmentStore:
    """One range of addresses, whose first `capacity` bytes are memory and the rest a file."""

    def __init__(
        self, capacity: int, tmpdir: Path | None, spares: Spares | None = None, pixels: int = 0
    ) -> None:
        """With `spares`, it reuses as much memory as so many `pixels` are sure to fill."""
        self._capacity = capacity - capacity % ALIGNMENT_BYTES
        # The system provides a page only once it is written, so unused capacity is free.
        if spares:
            buffer = spares.lend(self._capacity, MIN_PIXEL_BYTES * pixels)
        else:
            buffer = np.empty(self._capacity, dtype=np.uint8)
        self._memory = Views.of(buffer)
        self._tmpdir = tmpdir
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        # These count the bytes in memory, and those in the file.
        self.resident = 0
        self.spilled = 0

    def close(self) -> None:
        self._memory = Views.of(np.empty(0, dtype=np.uint8))
        if self._file:
            self._file.close()

    def put(self, size: int, fill: Callable[[Bytes], None]) -> int:
        """Have `fill` write `size` bytes, and return their address."""
        with self._lock:
            fits = not self.spilled and self.resident + size <= self._capacity
            if fits:
                start = self.resident
                self.resident += size
            else:
                start = self.spilled
                self.spilled += size
        if fits:
            fill(self._memory.narrow[start : start + size])
            return start
        buffer = np.empty(size, dtype=np.uint8)
        fill(buffer)
        self._spill(buffer, start)
        return self._capacity + start

    def keep(self, array: Values, dtype: np.dtype[Any]) -> Slot:
        """Store a copy of an array, converted to `dtype`."""

        def fill(buffer: Bytes) -> None:
            buffer.view(dtype)[: len(array)] = array

        size = len(array) * dtype.itemsize
        padding = -size % ALIGNMENT_BYTES
        return Slot(self.put(size + padding, fill), dtype)

    def get(self, slot: Slot, lo: int, hi: int) -> Values:
        """Return a part of a stored array. The caller must not change it."""
        address = slot.address + lo * slot.dtype.itemsize
        size = (hi - lo) * slot.dtype.itemsize
        if address < self._capacity:
            stored = self._memory.narrow[address : address + size]
        else:
            stored = self._read([(address - self._capacity, 0, size)])
        return stored.view(slot.dtype)

    def batches(self, table: Indices) -> list[Batch]:
        """Split segments into batches that are in memory or in the file, keeping their order."""
        is_spilled = table[:, START] >= self._capacity
        if not is_spilled.any():
            return [Batch(table)]
        lengths = segment_bytes(table)
        spilled_so_far = np.cumsum(lengths * is_spilled)
        batch_numbers = np.where(is_spilled, spilled_so_far // SPILLED_BATCH_BYTES, -1)
        cuts = np.flatnonzero(np.diff(batch_numbers)) + 1
        batches = []
        for lo, hi in pairwise([0, *cuts, len(table)]):
            if is_spilled[lo]:
                batches.append(self._spilled_batch(table[lo:hi], lengths[lo:hi]))
            else:
                batches.append(Batch(table[lo:hi]))
        return batches

    def fetch(self, batch: Batch) -> Views:
        """Return the buffer that the batch's table refers to."""
        if batch.reads is None:
            return self._memory
        return Views.of(self._read(batch.reads.tolist()))

    def _spilled_batch(self, table: Indices, lengths: Indices) -> Batch:
        """Give segments new addresses, one after another in a buffer of their own."""
        offsets = table[:, START] - self._capacity
        ends = np.cumsum(lengths)
        starts = ends - lengths
        moved = table.copy()
        moved[:, START] = starts
        return Batch(moved, np.column_stack([offsets, starts, ends]))

    def _read(self, reads: Sequence[Sequence[int]]) -> Bytes:
        assert self._file
        _, _, size = reads[-1]
        buffer = np.empty(size, dtype=np.uint8)
        view = buffer.data
        descriptor = self._file.fileno()
        try:
            for offset, start, end in reads:
                if os.preadv(descriptor, [view[start:end]], offset) != end - start:
                    raise OSError(0, "the spill file was cut short")
        except OSError as error:
            raise self._failure(error) from error
        return buffer

    def _spill(self, buffer: Bytes, offset: int) -> None:
        try:
            with self._lock:
                if not self._file:
                    # The file has no name, so it goes with the process however that ends.
                    self._file = tempfile.TemporaryFile(dir=self._tmpdir)  # noqa: SIM115
            done = 0
            while done < len(buffer):
                done += os.pwrite(self._file.fileno(), buffer.data[done:], offset + done)
        except OSError as error:
            raise self._failure(error) from error

    def _failure(self, error: OSError) -> StorageError:
        folder = self._tmpdir or tempfile.gettempdir()
        return StorageError(
            f"cannot spill pixels to {folder}: {error.strerror}. Choose a {flag('tmpdir')} with "
            f"room for about {USUAL_PIXEL_BYTES} bytes per pixel, or raise {flag('memory')}."
        )
