"""Reading fields from a file that is not trusted: no length is used before it is checked."""

import os
import struct
from typing import Any

from hicbalance._errors import InputError, cause

WINDOW = 1 << 14  # Also the longest name.


def damage(what: str) -> InputError:
    return InputError(f"{what}. The file is damaged or cut short: copy or download it again.")


def read_at(descriptor: int, position: int, size: int) -> bytes:
    try:
        data = os.pread(descriptor, size, position)
    except OSError as error:
        raise InputError(f"cannot be read ({cause(error)}).") from error
    if len(data) < size:
        raise damage(f"it ends before byte {position + size:,}")
    return data


class Cursor:
    """A place in the `part` of a file that errors are to name."""

    def __init__(self, descriptor: int, position: int, part: str) -> None:
        self._descriptor, self._part = descriptor, part
        self._size = os.fstat(descriptor).st_size
        self._window, self._origin = b"", 0
        self.position = 0
        self.skip(position)

    @property
    def left(self) -> int:
        return self._size - self.position

    def require(self, condition: object, flaw: str) -> None:
        if not condition:
            raise damage(f"its {self._part} {flaw}")

    def require_inside(self, position: int, size: int) -> None:
        if not 0 <= position <= position + size <= self._size:
            raise damage(f"its {self._part} reaches outside the file's {self._size:,} bytes")

    def skip(self, size: int) -> None:
        self.require_inside(self.position, size)
        self.position += size

    def take(self, size: int) -> bytes:
        self.require_inside(self.position, size)
        at = self._buffer(size)
        self.position += size
        return self._window[at : at + size]

    def numbers(self, codes: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{codes}", self.take(struct.calcsize(f"<{codes}")))

    def count(self, item_bytes: int, code: str = "i", most: int = 1 << 62) -> int:
        """Read the length of a list whose items take at least `item_bytes` each."""
        count: int = self.numbers(code)[0]
        self.require_inside(self.position, count * item_bytes)
        self.require(count <= most, f"has a list of {count:,} items, and the limit is {most:,}")
        return count

    def name(self) -> bytes:
        for reach in (64, WINDOW):
            at = self._buffer(min(reach, self.left))
            if (end := self._window.find(0, at)) >= 0:
                return self.take(end + 1 - at)[:-1]
        raise damage(f"its {self._part} has a name with no end")

    def skip_text(self) -> None:
        """Pass a string of any length."""
        while True:
            at = self._buffer(min(1, self.left))
            if (end := self._window.find(0, at)) >= 0:
                return self.skip(end + 1 - at)
            self.skip(max(1, len(self._window) - at))

    def _buffer(self, size: int) -> int:
        """Have the next `size` bytes in the window, and return where they begin."""
        if self.position + size > self._origin + len(self._window):
            wanted = max(size, min(WINDOW, self.left))
            self._window = read_at(self._descriptor, self.position, wanted)
            self._origin = self.position
        return self.position - self._origin
