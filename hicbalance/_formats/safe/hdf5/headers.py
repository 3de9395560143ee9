"""HDF5's object headers, versions 1 and 2: the list of messages that describes an object."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from hicbalance._errors import UnsafeError
from hicbalance._formats.safe.hdf5.checksum import with_checksum
from hicbalance._formats.safe.hdf5.overlay import Source
from hicbalance._formats.safe.hdf5.superblock import Superblock


class Kind(IntEnum):
    """The types of message that we look at. All others are copied unread."""

    PADDING = 0x00
    LINK_INFO = 0x02
    LINK = 0x06
    GROUP_INFO = 0x0A
    SHARED_TABLE = 0x0F
    CONTINUATION = 0x10
    SYMBOL_TABLE = 0x11
    FILE_SPACE = 0x17
    CACHE_IMAGE = 0x18


# The flags of a version 2 header.
_SIZE_WIDTH, _ORDERED, _LIMITS, _TIMES = 0x03, 0x04, 0x10, 0x20


class Message(NamedTuple):
    kind: int
    data: bytes
    flags: int = 0
    order: int = 0


@dataclass(frozen=True)
class ObjectHeader:
    """An object header. The default is an empty one of version 1, with one link to it."""

    prefix: bytes = struct.pack("<BxHI", 1, 0, 1)  # Up to the size of the first chunk.
    messages: tuple[Message, ...] = ()
    room: int = 40  # The bytes it takes at its own address.

    @classmethod
    def read(cls, source: Source, superblock: Superblock, address: int) -> "ObjectHeader":
        """Read a header that HDF5 has already opened, and so checked."""
        start = superblock.base + address
        raw = source(34, start)
        if raw.startswith(b"OHDR\2"):
            prefix = raw[: 6 + 16 * bool(raw[5] & _TIMES) + 4 * bool(raw[5] & _LIMITS)]
            skip = len(prefix) + (1 << (raw[5] & _SIZE_WIDTH))
            size, frame = int.from_bytes(raw[len(prefix) : skip], "little"), 4
        elif raw[0] == 1:
            prefix, skip, size, frame = raw[:8], 16, int.from_bytes(raw[8:12], "little"), 0
        else:
            raise UnsafeError("it has an HDF5 object header of an unknown version")
        blank, chunks, messages = cls(prefix), [(start + skip, size)], []
        for offset, length in chunks:
            for message in blank._unpack(source(length, offset)):
                if message.kind == Kind.CONTINUATION:
                    width = superblock.address_size
                    where = superblock.base + int.from_bytes(message.data[:width], "little")
                    span = int.from_bytes(message.data[width:][: superblock.length_size], "little")
                    chunks.append((where + frame, span - 2 * frame))
                elif message.kind != Kind.PADDING:
                    messages.append(message)
        return cls(prefix, tuple(messages), skip + size + frame)

    def body(self) -> bytes:
        """Return all the messages as one continuation chunk."""
        packed = b"".join(map(self._pack, self.messages))
        return packed if self._old else with_checksum(b"OCHK" + packed)

    def stub(self, superblock: Superblock, address: int, size: int) -> bytes:
        """Return a header of some 40 bytes that only points to a `body` at the given address."""
        pointer = superblock.address(address) + size.to_bytes(superblock.length_size, "little")
        packed = self._pack(Message(Kind.CONTINUATION, pointer))
        if self._old:
            count = struct.pack("<BxH", 1, len(self.messages) + 1)
            return count + self.prefix[4:] + struct.pack("<I4x", len(packed)) + packed
        width = 1 << (self.prefix[5] & _SIZE_WIDTH)
        return with_checksum(self.prefix + len(packed).to_bytes(width, "little") + packed)

    @property
    def _old(self) -> bool:
        return self.prefix[0] == 1

    @property
    def _layout(self) -> struct.Struct:
        """A message's kind, size, flags and, if it is tracked, creation order."""
        if self._old:
            return struct.Struct("<HHB3x")
        return struct.Struct("<BHBH" if self.prefix[5] & _ORDERED else "<BHB")

    def _unpack(self, chunk: bytes) -> Iterator[Message]:
        layout, position = self._layout, 0
        while position + layout.size <= len(chunk):
            kind, size, *rest = layout.unpack_from(chunk, position)
            position += layout.size + size
            yield Message(kind, chunk[position - size : position], *rest)

    def _pack(self, message: Message) -> bytes:
        data = message.data + bytes(-len(message.data) % 8 if self._old else 0)
        order = [message.order] if not self._old and self.prefix[5] & _ORDERED else []
        return self._layout.pack(message.kind, len(data), message.flags, *order) + data
