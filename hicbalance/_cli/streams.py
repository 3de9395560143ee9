"""Standard output and error that can close or fill up without costing the job its files."""

import io
import os
import sys
from typing import Any, TextIO

_STANDARD_OUTPUT = 1
_STANDARD_ERROR = 2


class OutputLost(Exception):
    """Standard output has failed, in a command that writes nothing else."""


class GuardedFile(io.FileIO):
    """A descriptor that remembers its first failed write, and discards all writes after it."""

    failure: OSError | None = None
    # Whether a failed write also raises `OutputLost`, and so stops the command.
    stops_command = False

    def write(self, data: Any, /) -> int:
        if self.failure is None:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
                if self.stops_command:
                    raise OutputLost from error
        return len(data)


def guard_streams() -> GuardedFile:
    """Replace `sys.stdout` and `sys.stderr`, and return the file behind the first."""
    _occupy_standard_descriptors()
    output = GuardedFile(_STANDARD_OUTPUT, "w", closefd=False)
    errors = GuardedFile(_STANDARD_ERROR, "w", closefd=False)
    sys.stdout = _text_stream(output, like=sys.stdout)
    sys.stderr = _text_stream(errors, like=sys.stderr)
    return output


def _occupy_standard_descriptors() -> None:
    """Open /dev/null as each standard stream that is closed.

    Otherwise a map could be opened as descriptor 2, and some library's warning written into it.
    """
    # The system always hands out the lowest descriptor that is free.
    descriptor = os.open(os.devnull, os.O_RDWR)
    while descriptor <= _STANDARD_ERROR:
        os.set_inheritable(descriptor, True)
        descriptor = os.open(os.devnull, os.O_RDWR)
    os.close(descriptor)


def _text_stream(file: GuardedFile, like: Any) -> TextIO:
    """Return a text stream on the file, with the encoding and buffering of another."""
    buffer = io.BufferedWriter(file)
    if like is None:
        # The descriptor was closed when Python started.
        return io.TextIOWrapper(buffer, "utf-8", "backslashreplace")
    line_buffering = like.line_buffering or like.write_through
    return io.TextIOWrapper(buffer, like.encoding, like.errors, line_buffering=line_buffering)
