"""Encode the links of an HDF5 group, and find where an existing link is stored.

An old-style group keeps its links in a symbol table. A new-style group keeps them in its header,
or if there are many, in a heap with B-trees as indexes.
"""

import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import h5py
from h5py import h5l, h5t

from hicbalance._formats.safe.hdf5.object_header import Message, MessageKind, ObjectHeader
from hicbalance._formats.safe.hdf5.overlay import Overlay, Reader
from hicbalance._formats.safe.hdf5.superblock import Superblock, symbol_entry_bytes

# These messages of a header say what links a group has, and where it keeps them.
_KINDS_ABOUT_LINKS = (
    MessageKind.SYMBOL_TABLE,
    MessageKind.LINK_INFO,
    MessageKind.GROUP_INFO,
    MessageKind.LINK,
)
# This group info message has the version 0 and no flags, so HDF5 uses its defaults.
_DEFAULT_GROUP_INFO = Message(MessageKind.GROUP_INFO, bytes(2))

# A link info message begins with its version and these flags about the order of creation.
_LINK_INFO_VERSION = 0
_LINK_INFO_FLAGS_OFFSET = 1
_ORDER_IS_TRACKED = 0x01
_ORDER_IS_INDEXED = 0x02

# A link message begins with its version and these flags.
_LINK_VERSION = 1
_TWO_BYTE_NAME_LENGTH = 0x01
_HAS_ORDER = 0x04
_HAS_TYPE = 0x08
_HAS_CHARSET = 0x10
# The target of an external link begins with a byte for its version and flags.
_EXTERNAL_LINK_VERSION = b"\0"

# A node of a symbol table has this signature, then its number of entries, and then the entries.
_SYMBOL_NODE_SIGNATURE = b"SNOD"
_SYMBOL_COUNT_OFFSET = 6
_SYMBOL_ENTRIES_OFFSET = 8


class _Link(NamedTuple):
    # This tells whether the link is hard, soft or external.
    kind: int
    # This is encoded as in a link message.
    target: bytes
    creation_order: int
    charset: int


def relinked(
    header: ObjectHeader,
    group: h5py.Group | None,
    changes: Mapping[str, int],
    superblock: Superblock,
) -> ObjectHeader:
    """Return the header of a group with all its links inside, and with some added or replaced.

    `changes` has the address that each of those hard links leads to. `group` is None for a new
    group. The result does not depend on the B-trees and heaps in which the group keeps its links.
    """
    links = {}
    if group is not None:
        links = {name: _read_link(group, name, superblock) for name in group.id}
    next_order = max((link.creation_order for link in links.values()), default=-1) + 1
    for name, address in changes.items():
        target = superblock.pack_address(address)
        charset = h5t.CSET_ASCII if name.isascii() else h5t.CSET_UTF8
        links[name.encode()] = _Link(h5l.TYPE_HARD, target, next_order, charset)
        next_order += 1

    old_messages = {message.kind: message for message in header.messages}
    flags = 0
    if MessageKind.LINK_INFO in old_messages:
        flags = old_messages[MessageKind.LINK_INFO].data[_LINK_INFO_FLAGS_OFFSET]
    messages = [
        _link_info_message(flags, next_order, superblock),
        old_messages.get(MessageKind.GROUP_INFO, _DEFAULT_GROUP_INFO),
    ]
    for encoded_name, link in links.items():
        messages.append(_link_message(encoded_name, link, tracked=bool(flags & _ORDER_IS_TRACKED)))
    messages += [message for message in header.messages if message.kind not in _KINDS_ABOUT_LINKS]
    return replace(header, messages=tuple(messages))


def _read_link(group: h5py.Group, name: bytes, superblock: Superblock) -> _Link:
    info = group.id.links.get_info(name)
    if info.type == h5l.TYPE_HARD:
        # For a hard link, h5py calls the address `u`.
        target = superblock.pack_address(info.u)
    else:
        value = group.id.links.get_val(name)
        if info.type == h5l.TYPE_EXTERNAL:
            filename, path = value
            value = _EXTERNAL_LINK_VERSION + filename + b"\0" + path + b"\0"
        target = struct.pack("<H", len(value)) + value
    creation_order = info.corder if info.corder_valid else 0
    return _Link(info.type, target, creation_order, info.cset)


def _link_info_message(flags: int, next_order: int, superblock: Superblock) -> Message:
    """Encode that a group keeps its links in its header, and so has no heap and no index."""
    data = bytes([_LINK_INFO_VERSION, flags])
    if flags & _ORDER_IS_TRACKED:
        data += struct.pack("<q", next_order)
    no_address = superblock.pack_address(None)
    # These are the addresses of the heap, the index by name, and any index by order of creation.
    data += no_address + no_address
    if flags & _ORDER_IS_INDEXED:
        data += no_address
    return Message(MessageKind.LINK_INFO, data)


def _link_message(name: bytes, link: _Link, *, tracked: bool) -> Message:
    flags = _TWO_BYTE_NAME_LENGTH | _HAS_TYPE | _HAS_CHARSET
    creation_order = b""
    if tracked:
        flags |= _HAS_ORDER
        creation_order = struct.pack("<q", link.creation_order)
    fields = [
        bytes([_LINK_VERSION, flags, link.kind]),
        creation_order,
        struct.pack("<BH", link.charset, len(name)),
        name,
        link.target,
    ]
    return Message(MessageKind.LINK, b"".join(fields))


def find_link(source: Reader, superblock: Superblock, path: str, address: int) -> int | None:
    """Return the offset at which the last link of a path holds `address`, that of its target.

    Only an old-style group has a place that can be changed alone. The others keep their links
    under a checksum, and for them this returns None.
    """
    blocks_read: dict[int, bytes] = {}

    def read_and_note(size: int, offset: int) -> bytes:
        blocks_read[offset] = source(size, offset)
        return blocks_read[offset]

    # HDF5 walks the group's B-tree for us, and on its way reads the node that has the link.
    with Overlay(read_and_note, superblock.end).opened("r") as file:
        file.get(path)

    wanted = superblock.pack_address(address)
    entry_bytes = symbol_entry_bytes(superblock.address_size, superblock.length_size)
    for offset, block in blocks_read.items():
        if not block.startswith(_SYMBOL_NODE_SIGNATURE):
            continue
        entries = int.from_bytes(block[_SYMBOL_COUNT_OFFSET:_SYMBOL_ENTRIES_OFFSET], "little")
        for entry in range(entries):
            # In an entry the address follows a length, which is the place of the link's name.
            at = _SYMBOL_ENTRIES_OFFSET + entry * entry_bytes + superblock.length_size
            if block.startswith(wanted, at):
                return offset + at
    return None
