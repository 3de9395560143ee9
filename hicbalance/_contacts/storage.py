"""Where segments are kept: in memory while there is room, then in a temporary file."""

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

USUAL_PIXEL_BYTES = 5  # Four for its place, and one for its count.
STAGE = 1 << 20  # Spilled segments come back in batches of about this size, to stay in cache.


class Batch(NamedTuple):
    """Segments for one kernel call. If spilled, `reads` has their (offset, start, end) rows."""

    table: Indices
    reads: Indices | None = None


class Slot(NamedTuple):
    """A plain array in the store."""

    address: int
    dtype: np.dtype[Any]


class SegmentStore:
    """One range of addresses, whose first `capacity` bytes are memory and the rest a file."""

    def __init__(
        self, capacity: int, tmpdir: Path | None, spares: Spares | None = None, pixels: int = 0
    ) -> None:
        """With `spares` it reuses as much memory as so many `pixels` are likely to fill."""
        self._capacity = capacity & ~7
        # The system lends pages only once they are written, so spare capacity is free.
        if spares:
            self._memory = Views.of(spares.lend(self._capacity, USUAL_PIXEL_BYTES * pixels))
        else:
            self._memory = Views.of(np.empty(self._capacity, dtype=np.uint8))
        self._tmpdir = tmpdir
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self.resident = self.spilled = 0

    def close(self) -> None:
        self._memory = Views.of(np.empty(0, dtype=np.uint8))
        if self._file:
            self._file.close()

    def put(self, size: int, fill: Callable[[Bytes], None]) -> int:
        """Have `fill` write `size` bytes, and return their address."""
        with self._lock:
            fits = not self.spilled and self.resident + size <= self._capacity
            if fits:
                start, self.resident = self.resident, self.resident + size
            else:
                start, self.spilled = self.spilled, self.spilled + size
        if fits:
            fill(self._memory.narrow[start : start + size])
            return start
        buffer = np.empty(size, dtype=np.uint8)
        fill(buffer)
        self._spill(buffer, start)
        return self._capacity + start

    def keep(self, array: Values, dtype: np.dtype[Any]) -> Slot:
        def fill(buffer: Bytes) -> None:
            buffer.view(dtype)[: len(array)] = array

        return Slot(self.put((len(array) * dtype.itemsize + 7) & ~7, fill), dtype)

    def get(self, kept: Slot, lo: int, hi: int) -> Values:
        """Return a part of an array, which must not be changed."""
        address, size = kept.address + lo * kept.dtype.itemsize, (hi - lo) * kept.dtype.itemsize
        if address < self._capacity:
            return self._memory.narrow[address : address + size].view(kept.dtype)
        return self._read([(address - self._capacity, 0, size)]).view(kept.dtype)

    def batches(self, table: Indices) -> list[Batch]:
        """Split segments into batches, keeping their order."""
        away = table[:, START] >= self._capacity
        if not away.any():
            return [Batch(table)]
        lengths = segment_bytes(table)
        stages = np.where(away, np.cumsum(lengths * away) // STAGE, -1)
        batches = []
        for lo, hi in pairwise([0, *(np.flatnonzero(np.diff(stages)) + 1), len(table)]):
            if not away[lo]:
                batches.append(Batch(table[lo:hi]))
                continue
            staged, ends = table[lo:hi].copy(), np.cumsum(lengths[lo:hi])
            staged[:, START] = ends - lengths[lo:hi]
            offsets = table[lo:hi, START] - self._capacity
            batches.append(Batch(staged, np.column_stack([offsets, staged[:, START], ends])))
        return batches

    def fetch(self, batch: Batch) -> Views:
        """Return the buffer that the batch's table refers to."""
        return self._memory if batch.reads is None else Views.of(self._read(batch.reads.tolist()))

    def _read(self, reads: Sequence[Sequence[int]]) -> Bytes:
        assert self._file
        buffer = np.empty(reads[-1][2], dtype=np.uint8)
        view, descriptor = buffer.data, self._file.fileno()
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
                # The file has no name, so it goes with the process however that ends.
                self._file = self._file or tempfile.TemporaryFile(dir=self._tmpdir)  # noqa: SIM115
            done = 0
            while done < len(buffer):
                done += os.pwrite(self._file.fileno(), buffer.data[done:], offset + done)
        except OSError as error:
            raise self._failure(error) from error

    def _failure(self, error: OSError) -> StorageError:
        return StorageError(
            f"cannot spill pixels to {self._tmpdir or tempfile.gettempdir()}: {error.strerror}. "
            f"Choose a {flag('tmpdir')} with room for about 5 bytes a pixel, or raise "
            f"{flag('memory')}."
        )
