"""File objects for h5py to write to.

An `Overlay` holds the changes to an existing file in memory. A `Draft` writes a new file, and
keeps a failed write from crashing HDF5.
"""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from hicbalance._formats.safe.access import write_at
from hicbalance._signals import deferred_signals

# A reader is called with a size and an offset, like `os.pread`.
Reader = Callable[[int, int], bytes]

# Writes below this size are cheap to copy and to join. Larger ones are kept as views.
_MIN_LARGE_WRITE_BYTES = 1 << 16


class Write(NamedTuple):
    """Bytes, and where in the file they go."""

    offset: int
    data: bytes | memoryview

    @property
    def end(self) -> int:
        return self.offset + len(self.data)

    def within(self, start: int, stop: int) -> "Write":
        """Return the part between two offsets of the file, which may be empty."""
        start = max(start, self.offset)
        stop = max(start, stop)
        part = memoryview(self.data)[start - self.offset : stop - self.offset]
        return Write(start, part)

    def trimmed(self, source: Reader) -> "Write":
        """Return the part from the first to the last byte that it changes, which may be empty."""
        old = np.frombuffer(source(len(self.data), self.offset), np.uint8)
        new = np.frombuffer(self.data, np.uint8)
        changed = np.flatnonzero(new != old)
        if len(changed) == 0:
            return Write(self.offset, b"")
        first = self.offset + int(changed[0])
        last = self.offset + int(changed[-1])
        return self.within(first, last + 1)


class Overlay:
    """A file object that reads from `source`, and keeps in memory whatever is written to it.

    When HDF5 writes one of `arrays` whole, the overlay refers to that array instead of copying it.
    """

    def __init__(self, source: Reader, size: int, arrays: Iterable[np.ndarray] = ()) -> None:
        self.size = size
        self._source = source
        # An array is recognised by its address in memory and its size.
        self._arrays = {(array.ctypes.data, array.nbytes): array for array in arrays}
        # These are in order of their offsets, and never overlap.
        self._writes: list[Write] = []
        self._position = 0
        self._failure: BaseException | None = None

    @contextmanager
    def opened(self, mode: str, **settings: Any) -> Iterator[h5py.File]:
        """Open the overlay with h5py."""
        try:
            with h5py.File(self, mode, **settings) as file:
                yield file
        finally:
            # h5py can lose an error that is raised while it closes an object, so it is raised here.
            # The overlay must forget it. Otherwise its traceback would keep HDF5's reference to the
            # overlay alive, and HDF5 would crash on releasing that after Python has shut down.
            failure = self._failure
            self._failure = None
            if failure is not None:
                raise failure

    def get(self, size: int, offset: int) -> bytes:
        """Return the current bytes at an offset, with zeros past the end."""
        stop = offset + size
        result = bytearray(self._source(size, offset).ljust(size, b"\0"))
        for write in self._writes[self._overlapping(offset, stop)]:
            part = write.within(offset, stop)
            result[part.offset - offset : part.end - offset] = part.data
        return bytes(result)

    def put(self, write: Write) -> None:
        """Lay a write over the earlier ones."""
        span = self._overlapping(write.offset, write.end)
        covered = self._writes[span]
        parts = [write]
        if covered:
            uncovered_start = covered[0].within(0, write.offset)
            uncovered_end = covered[-1].within(write.end, covered[-1].end)
            parts = [uncovered_start, write, uncovered_end]
        self._writes[span] = [part for part in parts if len(part.data)]
        self.size = max(self.size, write.end)

    def changes(self, start: int, stop: int) -> list[Write]:
        """Return the writes between two offsets, with small neighbours joined."""
        runs: list[list[Write]] = []
        for write in self._writes[self._overlapping(start, stop)]:
            part = write.within(start, stop)
            if runs and _are_small_neighbours(runs[-1][-1], part):
                runs[-1].append(part)
            else:
                runs.append([part])
        return [_joined(run) for run in runs]

    def _overlapping(self, start: int, stop: int) -> slice:
        """Return the slice of `_writes` that have a byte between two offsets."""
        lo = bisect_right(self._writes, start, key=lambda write: write.end)
        hi = bisect_left(self._writes, stop, lo, key=lambda write: write.offset)
        return slice(lo, hi)

    def _keep(self, buffer: memoryview) -> bytes | memoryview:
        """Return the bytes of a buffer in a form that stays valid after HDF5 has reused it."""
        if len(buffer) >= _MIN_LARGE_WRITE_BYTES:
            memory_address = np.frombuffer(buffer, np.uint8).ctypes.data
            array = self._arrays.get((memory_address, len(buffer)))
            if array is not None:
                return array.data.cast("B")
        return bytes(buffer)

    # h5py needs the remaining methods in any file object.

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_CUR:
            offset += self._position
        elif whence == os.SEEK_END:
            offset += self.size
        self._position = offset
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        try:
            data = self.get(size, self._position)
        except BaseException as error:
            self._failure = error
            raise
        self._position += size
        return data

    def write(self, buffer: memoryview) -> int:
        size = len(buffer)
        try:
            self.put(Write(self._position, self._keep(buffer)))
        except BaseException as error:
            # The error is raised later, because HDF5 cannot close a file after a failed write.
            self._failure = error
        self._position += size
        return size

    def truncate(self, size: int) -> int:
        self.size = size
        return size

    def flush(self) -> None:
        """Do nothing: the changes stay in memory."""


def _are_small_neighbours(first: Write, second: Write) -> bool:
    larger_bytes = max(len(first.data), len(second.data))
    return first.end == second.offset and larger_bytes < _MIN_LARGE_WRITE_BYTES


def _joined(run: list[Write]) -> Write:
    """Join adjacent writes into one. A single write is not copied."""
    if len(run) == 1:
        return run[0]
    return Write(run[0].offset, b"".join(part.data for part in run))


class Draft(Overlay):
    """A new file. Writes go to the disk until one fails, and from then on to memory.

    After a failed write HDF5 cannot close a file, and may crash the process as it exits. So HDF5
    never sees the error, which is raised only once HDF5 has returned.
    """

    file: h5py.File

    def __init__(self, descriptor: int) -> None:
        super().__init__(partial(os.pread, descriptor), 0)
        self._descriptor = descriptor
        self.sync_thread = ThreadPoolExecutor(1)
        self.syncs: list[Future[None]] = []

    def start_sync(self) -> None:
        """Sync the file in the background, so that less is left to wait for at the end."""
        if not self.syncs or self.syncs[-1].done():
            self.syncs.append(self.sync_thread.submit(os.fsync, self._descriptor))

    def edit(self, change: Callable[..., object], *arguments: Any) -> None:
        """Call `change` with the open file and the arguments, and raise any failure to write.

        It must write a bounded amount, because after a failure all of that goes to memory. It must
        not keep an object of the file, because closing one can write too.
        """
        # An exception from a signal handler must not pass through HDF5's calls to this object.
        with deferred_signals():
            change(self.file, *arguments)
        if self._failure:
            raise self._failure

    def write(self, buffer: memoryview) -> int:
        size = len(buffer)
        try:
            if not self._failure:
                write_at(self._descriptor, self._position, buffer)
        except OSError as error:
            # The traceback is dropped, because its frames refer to HDF5's buffer.
            self._failure = error.with_traceback(None)
        if self._failure:
            return super().write(buffer)
        self._position += size
        self.size = max(self.size, self._position)
        return size


@contextmanager
def drafting(path: Path, **settings: Any) -> Iterator[Draft]:
    """Create a file with h5py's `settings`. Raise OSError if any of it cannot be written."""
    with path.open("x+b", buffering=0) as raw:
        draft = Draft(raw.fileno())
        stack = ExitStack()
        try:
            with deferred_signals():
                draft.file = stack.enter_context(draft.opened("w", **settings))
            yield draft
        finally:
            with deferred_signals():
                stack.close()
            draft.sync_thread.shutdown()
        # The system reports a failure to write only once, so a later sync would not repeat it.
        for sync in draft.syncs:
            sync.result()
        raw.truncate(draft.size)
