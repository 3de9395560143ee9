"""Read fields from a file that may be damaged. No length is used before it is checked."""

import os
import struct
from typing import Any

from hicbalance._errors import InputError, cause

# The file is read this much at a time. No name may be longer.
BUFFER_BYTES = 1 << 14
# Nearly every name is shorter than this, so its end is looked for in so many bytes first.
USUAL_NAME_BYTES = 64
# Nearly every list begins with its number of items, as an int32.
LIST_COUNT_BYTES = 4
_NO_LIMIT = 1 << 62


def damage_error(flaw: str) -> InputError:
    return InputError(f"{flaw}. The file is damaged or cut short: copy or download it again.")


def read_at(descriptor: int, position: int, size: int) -> bytes:
    """Return exactly `size` bytes, or raise InputError."""
    try:
        data = os.pread(descriptor, size, position)
    except OSError as error:
        raise InputError(f"cannot be read ({cause(error)}).") from error
    if len(data) < size:
        raise damage_error(f"it ends before byte {position + size:,}")
    return data


class Cursor:
    """A position in a file, which moves on as fields are read.

    `part` is what error messages call this part of the file, such as "header".
    """

    def __init__(self, descriptor: int, position: int, part: str) -> None:
        self._descriptor = descriptor
        self._part = part
        self._file_size = os.fstat(descriptor).st_size
        self._buffer = b""
        self._buffer_position = 0
        self.position = 0
        self.skip(position)

    @property
    def bytes_left(self) -> int:
        return self._file_size - self.position

    def require(self, condition: object, flaw: str) -> None:
        """Unless the condition holds, report that this part of the file has the flaw."""
        if not condition:
            raise damage_error(f"its {self._part} {flaw}")

    def require_inside(self, position: int, size: int) -> None:
        if position < 0 or size < 0 or position + size > self._file_size:
            raise damage_error(
                f"its {self._part} reaches outside the file's {self._file_size:,} bytes"
            )

    def skip(self, size: int) -> None:
        self.require_inside(self.position, size)
        self.position += size

    def take(self, size: int) -> bytes:
        self.require_inside(self.position, size)
        start = self._fill_buffer(size)
        self.position += size
        return self._buffer[start : start + size]

    def peek(self, max_size: int) -> bytes:
        """Return the next bytes without moving on. At the end of the file there may be fewer."""
        size = min(max_size, self.bytes_left)
        start = self._fill_buffer(size)
        return self._buffer[start : start + size]

    def numbers(self, codes: str) -> tuple[Any, ...]:
        """Read little-endian numbers, whose types are given as `struct` codes."""
        layout = f"<{codes}"
        data = self.take(struct.calcsize(layout))
        return struct.unpack(layout, data)

    def number(self, code: str) -> int:
        value: int = self.numbers(code)[0]
        return value

    def count(self, min_item_bytes: int, code: str = "i", limit: int = _NO_LIMIT) -> int:
        """Read the length of a list, and check that the file has room for so many items."""
        count = self.number(code)
        self.require_inside(self.position, count * min_item_bytes)
        self.require(count <= limit, f"has a list of {count:,} items, and the limit is {limit:,}")
        return count

    def name(self) -> bytes:
        """Read a short string, and return it without its zero byte."""
        for size in (USUAL_NAME_BYTES, BUFFER_BYTES):
            start = self._fill_buffer(min(size, self.bytes_left))
            end = self._buffer.find(b"\0", start)
            if end >= 0:
                return self.take(end + 1 - start)[:-1]
        raise damage_error(f"its {self._part} has a name with no end")

    def skip_text(self) -> None:
        """Move past a string of any length."""
        while True:
            start = self._fill_buffer(min(1, self.bytes_left))
            end = self._buffer.find(b"\0", start)
            if end >= 0:
                self.skip(end + 1 - start)
                return
            # At the end of the file, skipping one byte raises the error.
            self.skip(max(1, len(self._buffer) - start))

    def _fill_buffer(self, size: int) -> int:
        """Make sure that the buffer has the next `size` bytes. Return where in it they begin."""
        buffer_end = self._buffer_position + len(self._buffer)
        if self.position + size > buffer_end:
            read_ahead = min(BUFFER_BYTES, self.bytes_left)
            self._buffer = read_at(self._descriptor, self.position, max(size, read_ahead))
            self._buffer_position = self.position
        return self.position - self._buffer_position
