"""File objects for h5py: one holds its changes in memory, and one writes a new file."""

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

# Called with a size and an offset, like `os.pread`.
Reader = Callable[[int, int], bytes]

_SMALL = 1 << 16


class Write(NamedTuple):
    """Bytes, and where in the file they go."""

    offset: int
    data: bytes | memoryview

    @property
    def end(self) -> int:
        return self.offset + len(self.data)

    def within(self, start: int, stop: int) -> "Write":
        """Return the part between two offsets, which may be empty."""
        first = max(start, self.offset)
        span = slice(first - self.offset, max(first, stop) - self.offset)
        return Write(first, memoryview(self.data)[span])

    def trimmed(self, source: Reader) -> "Write":
        """Return the part from the first to the last byte that it changes, which may be empty."""
        old = source(len(self.data), self.offset)
        changed = np.flatnonzero(np.frombuffer(self.data, np.uint8) != np.frombuffer(old, np.uint8))
        first, last = changed[[0, -1]].tolist() if len(changed) else (0, -1)
        return self.within(self.offset + first, self.offset + last + 1)


class Overlay:
    """A file object that reads through to `source` and keeps what is written to itself.

    When HDF5 writes one of `arrays` whole, the array is remembered instead of copied.
    """

    def __init__(self, source: Reader, size: int, arrays: Iterable[np.ndarray] = ()) -> None:
        self.size = size
        self._source = source
        self._arrays = {(array.ctypes.data, array.nbytes): array for array in arrays}
        self._writes: list[Write] = []  # Sorted, and disjoint.
        self._position = 0
        self._failure: BaseException | None = None

    @contextmanager
    def opened(self, mode: str, **settings: Any) -> Iterator[h5py.File]:
        """Open the overlay with h5py."""
        try:
            with h5py.File(self, mode, **settings) as file:
                yield file
        finally:
            # h5py can lose an error that is raised while it closes an object.
            failure, self._failure = self._failure, None
            # If the overlay kept it, its traceback would keep HDF5's hold on the overlay alive,
            # and HDF5 would crash on releasing that after Python has shut down.
            if failure is not None:
                raise failure

    def get(self, size: int, offset: int) -> bytes:
        """Return the current bytes at an offset, with zeros past the end."""
        result = bytearray(self._source(size, offset).ljust(size, b"\0"))
        for write in self._writes[self._touching(offset, offset + size)]:
            part = write.within(offset, offset + size)
            result[part.offset - offset : part.end - offset] = part.data
        return bytes(result)

    def put(self, write: Write) -> None:
        """Lay a write over the earlier ones."""
        span = self._touching(write.offset, write.end)
        old, parts = self._writes[span], [write]
        if old:
            parts = [old[0].within(0, write.offset), write, old[-1].within(write.end, old[-1].end)]
        self._writes[span] = [part for part in parts if len(part.data)]
        self.size = max(self.size, write.end)

    def changes(self, start: int, stop: int) -> list[Write]:
        """Return the writes between two offsets, with small neighbours joined."""
        runs: list[list[Write]] = []
        for write in self._writes[self._touching(start, stop)]:
            part = write.within(start, stop)
            last = runs[-1][-1] if runs else None
            if last and last.end == part.offset and max(len(last.data), len(part.data)) < _SMALL:
                runs[-1].append(part)
            else:
                runs.append([part])
        return [
            Write(run[0].offset, b"".join(part.data for part in run)) if run[1:] else run[0]
            for run in runs
        ]

    def _touching(self, start: int, stop: int) -> slice:
        first = bisect_right(self._writes, start, key=lambda write: write.end)
        return slice(first, bisect_left(self._writes, stop, first, key=lambda write: write.offset))

    # The rest is what h5py asks of a file object.

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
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
            array = None
            if size >= _SMALL:
                array = self._arrays.get((np.frombuffer(buffer, np.uint8).ctypes.data, size))
            data = bytes(buffer) if array is None else array.data.cast("B")
            self.put(Write(self._position, data))
        except BaseException as error:
            # Not raised here: HDF5 cannot close a file after a failed write.
            self._failure = error
        self._position += size
        return size

    def truncate(self, size: int) -> int:
        self.size = size
        return size

    def flush(self) -> None:
        """Do nothing: the changes stay in memory."""


class Draft(Overlay):
    """A new file, which is written through until that fails, and from then on to memory.

    After a failed write HDF5 cannot close a file, and may crash the process as it exits. So the
    error is raised only once HDF5 has returned.
    """

    file: h5py.File

    def __init__(self, descriptor: int) -> None:
        super().__init__(partial(os.pread, descriptor), 0)
        self._descriptor = descriptor
        self.syncer, self.syncs = ThreadPoolExecutor(1), list[Future[None]]()

    def start_sync(self) -> None:
        """Have the disk take what is written while the job goes on, and not only at its end."""
        if not self.syncs or self.syncs[-1].done():
            self.syncs.append(self.syncer.submit(os.fsync, self._descriptor))

    def edit(self, change: Callable[..., object], *arguments: Any) -> None:
        """Call `change` with the open file. It must write a bounded amount, and keep no object."""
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
            self._failure = error.with_traceback(None)  # Its frame holds HDF5's buffer.
        if self._failure:
            return super().write(buffer)
        self._position += size
        self.size = max(self.size, self._position)
        return size


@contextmanager
def drafting(path: Path, **settings: Any) -> Iterator[Draft]:
    """Create a file, with h5py's `settings`. Raises OSError if any of it cannot be written."""
    with path.open("x+b", buffering=0) as raw:
        draft, stack = Draft(raw.fileno()), ExitStack()
        try:
            with deferred_signals():
                draft.file = stack.enter_context(draft.opened("w", **settings))
            yield draft
        finally:
            with deferred_signals():
                stack.close()
            draft.syncer.shutdown()
        for sync in draft.syncs:
            sync.result()  # The system reports a failure once, so a later sync would not.
        raw.truncate(draft.size)
