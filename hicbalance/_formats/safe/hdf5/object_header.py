"""Read and encode HDF5's object headers, of versions 1 and 2.

Every group and dataset has a header, which is a list of messages. The messages lie in chunks. The
first chunk follows the header's prefix, and a continuation message points to each further chunk.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from hicbalance._errors import UnsafeError
from hicbalance._formats.safe.hdf5.checksum import CHECKSUM_BYTES, with_checksum
from hicbalance._formats.safe.hdf5.overlay import Reader
from hicbalance._formats.safe.hdf5.superblock import Superblock

# A header of version 1 begins with the version, the number of messages and the number of links to
# the object. Then comes the size of the first chunk.
_V1_PREFIX = struct.Struct("<BxHI")
_V1_CHUNK_SIZE = struct.Struct("<I4x")
# Each message begins with its kind, size and flags, and its data are padded to a multiple of 8.
_V1_MESSAGE_START = struct.Struct("<HHB3x")
_V1_ALIGNMENT_BYTES = 8
# This is the least that HDF5 gives a header of version 1. It has room for one continuation.
_V1_MIN_HEADER_BYTES = 40

# A header of version 2 begins with a signature, the version and a byte of flags. Then come two
# optional fields, and the size of the first chunk. Every chunk ends with a checksum.
_V2_START = b"OHDR\2"
_V2_FLAGS_OFFSET = 5
_V2_TIMES_BYTES = 16
_V2_ATTRIBUTE_LIMITS_BYTES = 4
_V2_CONTINUATION_SIGNATURE = b"OCHK"
# Each message begins with its kind, size and flags, and perhaps its place in the order of creation.
_V2_MESSAGE_START = struct.Struct("<BHB")
_V2_ORDERED_MESSAGE_START = struct.Struct("<BHBH")
# These are the flags of version 2. The lowest two bits give the width of the first chunk's size.
_CHUNK_SIZE_WIDTH_BITS = 0x03
_TRACKS_ORDER = 0x04
_HAS_ATTRIBUTE_LIMITS = 0x10
_HAS_TIMES = 0x20

# In either version, the first chunk begins within so many bytes.
_MAX_BYTES_BEFORE_CHUNK = 34


class MessageKind(IntEnum):
    """The kinds of message that we look at. All others are copied unread."""

    PADDING = 0x00
    LINK_INFO = 0x02
    LINK = 0x06
    GROUP_INFO = 0x0A
    SHARED_TABLE = 0x0F
    CONTINUATION = 0x10
    SYMBOL_TABLE = 0x11
    FILE_SPACE = 0x17
    CACHE_IMAGE = 0x18


class Message(NamedTuple):
    kind: int
    data: bytes
    flags: int = 0
    creation_order: int = 0


class _Chunk(NamedTuple):
    """Where the messages of a chunk lie in the file, without any signature or checksum."""

    offset: int
    size: int


@dataclass(frozen=True)
class ObjectHeader:
    """An object header. The default is an empty one of version 1, with one link to it."""

    # These are the bytes that come before the size of the first chunk.
    prefix: bytes = _V1_PREFIX.pack(1, 0, 1)
    # These are the messages of all the chunks, without padding and continuations.
    messages: tuple[Message, ...] = ()
    # The header takes so many bytes at its own address, so a stub of this size may replace it.
    room: int = _V1_MIN_HEADER_BYTES

    @classmethod
    def read(cls, source: Reader, superblock: Superblock, address: int) -> "ObjectHeader":
        """Read a header that HDF5 has already opened, and so has checked."""
        start = superblock.base + address
        raw = source(_MAX_BYTES_BEFORE_CHUNK, start)
        if raw.startswith(_V2_START):
            flags = raw[_V2_FLAGS_OFFSET]
            prefix = raw[: _v2_prefix_bytes(flags)]
            chunk_start = len(prefix) + _v2_chunk_size_width(flags)
            chunk_size = int.from_bytes(raw[len(prefix) : chunk_start], "little")
            room = chunk_start + chunk_size + CHECKSUM_BYTES
        elif raw[0] == 1:
            prefix = raw[: _V1_PREFIX.size]
            chunk_start = len(prefix) + _V1_CHUNK_SIZE.size
            (chunk_size,) = _V1_CHUNK_SIZE.unpack_from(raw, len(prefix))
            room = chunk_start + chunk_size
        else:
            raise UnsafeError("it has an HDF5 object header of an unknown version")
        first_chunk = _Chunk(start + chunk_start, chunk_size)
        messages = cls(prefix)._read_messages(source, superblock, first_chunk)
        return cls(prefix, messages, room)

    def body(self) -> bytes:
        """Encode all the messages as one continuation chunk."""
        packed = b"".join(self._pack(message) for message in self.messages)
        if self._is_version_1:
            return packed
        return with_checksum(_V2_CONTINUATION_SIGNATURE + packed)

    def stub(self, superblock: Superblock, body_address: int, body_size: int) -> bytes:
        """Encode a header of some 40 bytes, whose only message is a continuation to a `body`."""
        pointer = superblock.pack_address(body_address)
        pointer += body_size.to_bytes(superblock.length_size, "little")
        chunk = self._pack(Message(MessageKind.CONTINUATION, pointer))
        if self._is_version_1:
            version, _, links = _V1_PREFIX.unpack(self.prefix)
            # The count is of the messages in all chunks, and the continuation is one of them.
            prefix = _V1_PREFIX.pack(version, len(self.messages) + 1, links)
            return prefix + _V1_CHUNK_SIZE.pack(len(chunk)) + chunk
        width = _v2_chunk_size_width(self.prefix[_V2_FLAGS_OFFSET])
        return with_checksum(self.prefix + len(chunk).to_bytes(width, "little") + chunk)

    @property
    def _is_version_1(self) -> bool:
        return self.prefix[0] == 1

    @property
    def _tracks_order(self) -> bool:
        return not self._is_version_1 and bool(self.prefix[_V2_FLAGS_OFFSET] & _TRACKS_ORDER)

    @property
    def _message_start(self) -> struct.Struct:
        if self._is_version_1:
            return _V1_MESSAGE_START
        return _V2_ORDERED_MESSAGE_START if self._tracks_order else _V2_MESSAGE_START

    def _read_messages(
        self, source: Reader, superblock: Superblock, first_chunk: _Chunk
    ) -> tuple[Message, ...]:
        messages = []
        unread = [first_chunk]
        while unread:
            chunk = unread.pop(0)
            for message in self._unpack(source(chunk.size, chunk.offset)):
                if message.kind == MessageKind.CONTINUATION:
                    unread.append(self._continued_in(message, superblock))
                elif message.kind != MessageKind.PADDING:
                    messages.append(message)
        return tuple(messages)

    def _continued_in(self, continuation: Message, superblock: Superblock) -> _Chunk:
        """Return the chunk that a continuation message points to, by an address and a length."""
        address_end = superblock.address_size
        length_end = address_end + superblock.length_size
        offset = superblock.base + int.from_bytes(continuation.data[:address_end], "little")
        size = int.from_bytes(continuation.data[address_end:length_end], "little")
        if self._is_version_1:
            return _Chunk(offset, size)
        signature_bytes = len(_V2_CONTINUATION_SIGNATURE)
        return _Chunk(offset + signature_bytes, size - signature_bytes - CHECKSUM_BYTES)

    def _unpack(self, chunk: bytes) -> Iterator[Message]:
        message_start = self._message_start
        position = 0
        # A chunk may end in a gap that is too small for a message.
        while position + message_start.size <= len(chunk):
            kind, size, *flags_and_order = message_start.unpack_from(chunk, position)
            position += message_start.size
            yield Message(kind, chunk[position : position + size], *flags_and_order)
            position += size

    def _pack(self, message: Message) -> bytes:
        data = message.data
        if self._is_version_1:
            data += bytes(-len(data) % _V1_ALIGNMENT_BYTES)
        fields = [message.kind, len(data), message.flags]
        if self._tracks_order:
            fields.append(message.creation_order)
        return self._message_start.pack(*fields) + data


def _v2_prefix_bytes(flags: int) -> int:
    size = _V2_FLAGS_OFFSET + 1
    if flags & _HAS_TIMES:
        size += _V2_TIMES_BYTES
    if flags & _HAS_ATTRIBUTE_LIMITS:
        size += _V2_ATTRIBUTE_LIMITS_BYTES
    return size


def _v2_chunk_size_width(flags: int) -> int:
    return 1 << (flags & _CHUNK_SIZE_WIDTH_BITS)
