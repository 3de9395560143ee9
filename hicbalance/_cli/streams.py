"""Standard streams that can close or fill up without costing a file."""

import io
import os
import sys
from typing import Any, TextIO


class OutputLost(Exception):
    """Standard output failed, in a command that writes nothing else."""


class Outlet(io.FileIO):
    """Keeps its first failure and drops the rest, so that the job can finish its files."""

    failure: OSError | None = None
    raises = False

    def write(self, data: Any, /) -> int:
        if self.failure is None:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
                if self.raises:
                    raise OutputLost from error
        return len(data)


def guard_streams() -> Outlet:
    """Replace standard output and error, and return the outlet of the first."""
    # Otherwise a map could be opened as descriptor 2, and receive some library's warning.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    output, errors = (Outlet(number, "w", closefd=False) for number in (1, 2))
    sys.stdout, sys.stderr = _like(sys.stdout, output), _like(sys.stderr, errors)
    return output


def _like(stream: Any, outlet: Outlet) -> TextIO:
    buffer = io.BufferedWriter(outlet)
    if stream is None:  # Its descriptor was closed when Python started.
        return io.TextIOWrapper(buffer, "utf-8", "backslashreplace")
    by_line = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=by_line)
