"""A new HDF5 file that a full disk or a signal cannot wedge.

After a failed write HDF5 cannot close a file, and may crash the process as it exits. So it writes
through a file object that never fails, and the error is raised once HDF5 has returned.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py

from hicbalance._formats.safe.hdf5.overlay import Overlay
from hicbalance._formats.safe.signals import deferred_signals


class Draft(Overlay):
    """Writes through to a file until that fails, and from then on to memory."""

    file: h5py.File

    def __init__(self, descriptor: int) -> None:
        super().__init__(partial(os.pread, descriptor), 0)
        self._descriptor = descriptor

    def edit(self, change: Callable[..., object], *arguments: Any) -> None:
        """Call `change` with the open file. It must write a bounded amount, and keep no object."""
        # An exception from a signal handler must not pass through HDF5's calls to this object.
        with deferred_signals():
            change(self.file, *arguments)
        if self._failure:
            raise self._failure

    def write(self, buffer: memoryview) -> int:
        done, size = 0, len(buffer)
        try:
            while done < size and not self._failure:
                done += os.pwrite(
                    self._descriptor, memoryview(buffer)[done:], self._position + done
                )
        except OSError as error:
            self._failure = error.with_traceback(None)  # Its frame holds HDF5's buffer.
        if self._failure:
            return super().write(buffer)
        self._position += size
        self.size = max(self.size, self._position)
        return size


@contextmanager
def drafting(path: Path) -> Iterator[Draft]:
    """Create a file. Raises OSError if any of it cannot be written."""
    with path.open("x+b", buffering=0) as raw:
        draft, stack = Draft(raw.fileno()), ExitStack()
        try:
            with deferred_signals():
                draft.file = stack.enter_context(draft.opened("w"))
            yield draft
        finally:
            with deferred_signals():
                stack.close()
        raw.truncate(draft.size)
