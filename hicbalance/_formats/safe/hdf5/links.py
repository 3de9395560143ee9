"""Rewrite a group's header so that it holds all the group's links itself."""

import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import h5py
from h5py import h5l

from hicbalance._formats.safe.hdf5.headers import Kind, Message, ObjectHeader
from hicbalance._formats.safe.hdf5.superblock import Superblock

# The flags of a link info message, then those of a link message.
_TRACKED, _INDEXED = 0x01, 0x02
_TWO_BYTE_LENGTH, _HAS_ORDER, _HAS_TYPE, _HAS_CHARSET = 0x01, 0x04, 0x08, 0x10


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
