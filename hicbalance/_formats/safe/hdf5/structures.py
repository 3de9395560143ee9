"""The parts of HDF5's file format that we encode ourselves: superblocks, headers and links."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import h5py
from h5py import h5l

from hicbalance._errors import UnsafeError
from hicbalance._formats.safe.hdf5.overlay import Overlay, Reader, Write

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HEAP = b"GCOL\1\0\0\0"
# By version, where the run of addresses starts. These are its first three.
_ADDRESSES = {0: 24, 1: 28, 2: 12, 3: 12}
_BASE, _EXTENSION, _END = range(3)
# The flags of a version 2 header.
_SIZE_WIDTH, _ORDERED, _LIMITS, _TIMES = 0x03, 0x04, 0x10, 0x20
# The flags of a link info message, then those of a link message.
_TRACKED, _INDEXED = 0x01, 0x02
_TWO_BYTE_LENGTH, _HAS_ORDER, _HAS_TYPE, _HAS_CHARSET = 0x01, 0x04, 0x08, 0x10
_MASK = 0xFFFFFFFF


@dataclass(frozen=True)
class Superblock:
    """A superblock's bytes. Addresses in the file count from `base`, past any user block."""

    base: int
    raw: bytes
    address_size: int
    length_size: int

    @classmethod
    def read(cls, source: Reader) -> "Superblock":
        base = 0
        while not (raw := source(256, base)).startswith(_SIGNATURE):
            if not raw:
                raise UnsafeError("it is not an HDF5 file")
            base = max(512, 2 * base)
        version = raw[8]
        if version not in _ADDRESSES:
            raise UnsafeError(f"its HDF5 superblock has the unknown version {version}")
        address, length = raw[13:15] if version < 2 else raw[9:11]
        # Old versions end with the root's symbol table entry, new ones with a checksum.
        rest = length + address + 24 if version < 2 else 4
        return cls(base, raw[: _ADDRESSES[version] + 4 * address + rest], address, length)

    @property
    def end(self) -> int:
        """The offset at which the data end. HDF5 ignores any bytes after it."""
        return self._get(_END) - self._get(_BASE) + self.base

    @property
    def extension(self) -> int | None:
        """The address of the object header that holds further settings."""
        absent = self.raw[8] < 2 or self.raw[self._field(_EXTENSION)] == self.address(None)
        return None if absent else self._get(_EXTENSION)

    def address(self, value: int | None) -> bytes:
        """Encode an address, or the lack of one."""
        size = self.address_size
        return b"\xff" * size if value is None else value.to_bytes(size, "little")

    def changed(self, end: int, extension: int | None) -> Write:
        """Return the write that gives the file another end and extension."""
        raw = bytearray(self.raw)
        raw[self._field(_END)] = self.address(end - self.base + self._get(_BASE))
        if raw[8] < 2:
            return Write(self.base, bytes(raw))
        raw[self._field(_EXTENSION)] = self.address(extension)
        return Write(self.base, _with_checksum(bytes(raw[:-4])))

    def _field(self, index: int) -> slice:
        start = _ADDRESSES[self.raw[8]] + index * self.address_size
        return slice(start, start + self.address_size)

    def _get(self, index: int) -> int:
        return int.from_bytes(self.raw[self._field(index)], "little")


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
    def read(cls, source: Reader, superblock: Superblock, address: int) -> "ObjectHeader":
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
        return packed if self._old else _with_checksum(b"OCHK" + packed)

    def stub(self, superblock: Superblock, address: int, size: int) -> bytes:
        """Return a header of some 40 bytes that only points to a `body` at the given address."""
        pointer = superblock.address(address) + size.to_bytes(superblock.length_size, "little")
        packed = self._pack(Message(Kind.CONTINUATION, pointer))
        if self._old:
            count = struct.pack("<BxH", 1, len(self.messages) + 1)
            return count + self.prefix[4:] + struct.pack("<I4x", len(packed)) + packed
        width = 1 << (self.prefix[5] & _SIZE_WIDTH)
        return _with_checksum(self.prefix + len(packed).to_bytes(width, "little") + packed)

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


class _Link(NamedTuple):
    kind: int
    target: bytes
    order: int
    charset: int


def relinked(
    header: ObjectHeader,
    group: h5py.Group | None,
    changes: Mapping[str, int],
    superblock: Superblock,
) -> ObjectHeader:
    """Return the header with the group's links inside it, and `changes` as hard links.

    The result is independent of the B-trees and heaps in which a group keeps its links.
    """
    links = {} if group is None else {name: _read(group, name, superblock) for name in group.id}
    order = max((link.order for link in links.values()), default=-1) + 1
    for name, address in changes.items():
        target = superblock.address(address)
        links[name.encode()] = _Link(h5l.TYPE_HARD, target, order, int(not name.isascii()))
        order += 1

    old = {message.kind: message for message in header.messages}
    flags = old[Kind.LINK_INFO].data[1] if Kind.LINK_INFO in old else 0
    info = bytes([0, flags]) + (struct.pack("<q", order) if flags & _TRACKED else b"")
    info += superblock.address(None) * (3 if flags & _INDEXED else 2)
    ours = (Kind.SYMBOL_TABLE, Kind.LINK_INFO, Kind.GROUP_INFO, Kind.LINK)
    messages = (
        Message(Kind.LINK_INFO, info),
        old.get(Kind.GROUP_INFO, Message(Kind.GROUP_INFO, bytes(2))),
        *(_message(name, link, tracked=bool(flags & _TRACKED)) for name, link in links.items()),
        *(message for message in header.messages if message.kind not in ours),
    )
    return replace(header, messages=messages)


def _read(group: h5py.Group, name: bytes, superblock: Superblock) -> _Link:
    info = group.id.links.get_info(name)
    if info.type == h5l.TYPE_HARD:
        target = superblock.address(info.u)
    else:
        value = group.id.links.get_val(name)
        if info.type == h5l.TYPE_EXTERNAL:
            value = b"\0%b\0%b\0" % value
        target = struct.pack("<H", len(value)) + value
    return _Link(info.type, target, info.corder if info.corder_valid else 0, info.cset)


def _message(name: bytes, link: _Link, *, tracked: bool) -> Message:
    flags = _TWO_BYTE_LENGTH | _HAS_TYPE | _HAS_CHARSET | (_HAS_ORDER if tracked else 0)
    data = bytes([1, flags, link.kind]) + (struct.pack("<q", link.order) if tracked else b"")
    data += struct.pack("<BH", link.charset, len(name)) + name + link.target
    return Message(Kind.LINK, data)


def find_link(source: Reader, superblock: Superblock, path: str, address: int) -> int | None:
    """Return the offset at which the last link of a path holds its target's address.

    Only an old-style group has such a place. The others keep their links under a checksum.
    """
    blocks: dict[int, bytes] = {}

    def read(size: int, offset: int) -> bytes:
        blocks[offset] = source(size, offset)
        return blocks[offset]

    # HDF5 walks the group's tree for us, and reads the node of symbols on its way.
    with Overlay(read, superblock.end).opened("r") as file:
        file.get(path)
    step = superblock.length_size + superblock.address_size + 24
    for offset, block in blocks.items():
        entries = int.from_bytes(block[6:8], "little") if block.startswith(b"SNOD") else 0
        for at in range(8 + superblock.length_size, 8 + entries * step, step):
            if block.startswith(superblock.address(address), at):
                return offset + at
    return None


def used_heaps(source: Reader, superblock: Superblock, patches: Iterable[Write]) -> Iterator[Write]:
    """Yield each old heap of strings among the patches, up to the record of its free space."""
    for patch in patches:
        for match in re.finditer(_HEAP, patch.data):
            head = source(8 + superblock.length_size, offset := patch.offset + match.start())
            if head.startswith(_HEAP):
                heap = source(int.from_bytes(head[8:], "little"), offset)
                used = len(heap.rstrip(b"\0"))  # Free space is all zeros, and records are padded.
                yield Write(offset, heap[: used + -used % 8])


def _with_checksum(data: bytes) -> bytes:
    """Return a block of metadata, which is never empty, followed by its lookup3 hash."""
    state = [(0xDEADBEEF + len(data)) & _MASK] * 3
    *body, last = struct.iter_unpack("<3I", data + bytes(-len(data) % 12))
    for words in body:
        a, b, c = ((value + word) & _MASK for value, word in zip(state, words, strict=True))
        for bits in (4, 6, 8, 16, 19, 4):
            a, b, c = b, (c + b) & _MASK, ((a - c) & _MASK) ^ _rotated(c, bits)
        state = [a, b, c]
    a, b, c = ((value + word) & _MASK for value, word in zip(state, last, strict=True))
    for bits in (14, 11, 25, 16, 4, 14, 24):
        a, b, c = b, ((c ^ b) - _rotated(b, bits)) & _MASK, a
    return data + struct.pack("<I", b)


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> (32 - bits)) & _MASK
