"""Build stand-ins, which are what readers see of a matrix while its own groups are being changed.

A stand-in is a copy of a group's header, placed past the end of the file, with the group's links
written into it. It leads to the same pixels, but through none of the blocks that are rewritten.

One small write over the start of the real header, called a stub, diverts readers to the stand-in.
If that write would cross the boundary of a disk sector, the link to the matrix is pointed to the
stand-in instead.
"""

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import h5py
from h5py import h5f, h5fd, h5p

from hicbalance._errors import UnsafeError
from hicbalance._formats.safe.access import can_tear
from hicbalance._formats.safe.hdf5.links import find_link, relinked
from hicbalance._formats.safe.hdf5.members import hard_member, has_link, header_address, link_count
from hicbalance._formats.safe.hdf5.object_header import MessageKind, ObjectHeader
from hicbalance._formats.safe.hdf5.overlay import Overlay, Reader, Write
from hicbalance._formats.safe.hdf5.superblock import Superblock
from hicbalance._formats.safe.hdf5.weight_column import (
    CHANGED_SUBGROUPS,
    EXTRAS_GROUP,
    WeightColumn,
    arrays_of,
    write_extras,
    write_weights,
)


class MatrixColumns(NamedTuple):
    """The group of a matrix, and the columns that are to be stored in it."""

    group: h5py.Group
    columns: Sequence[WeightColumn]


class _ColumnCopy(NamedTuple):
    """The addresses of a temporary copy of a new column."""

    weights: int
    extras: int


class _Copies(NamedTuple):
    """Temporary copies of some columns. `writes` has their bytes, up to the offset `end`."""

    columns: list[_ColumnCopy]
    writes: list[Write]
    end: int


class StandIns:
    """The stand-ins for some matrices of the unchanged file, laid out from the offset `start`.

    Attributes
    ----------
    appended
        The writes that put the stand-ins into the file.
    end
        The offset at which those writes stop.
    extension
        The address of the superblock extension to use while the stand-ins are part of the file.
    matrix_stubs
        The writes that divert readers from each matrix to its stand-in.
    alias_stubs
        The same for aliases, which are old columns that live on under another hard link. Their
        counts of links drop, and that can make HDF5 rearrange their headers.
    """

    def __init__(
        self, source: Reader, superblock: Superblock, matrices: Sequence[MatrixColumns], start: int
    ) -> None:
        self._source = source
        self._superblock = superblock
        self._matrix_addresses = {header_address(matrix.group) for matrix in matrices}

        # An old column may be overwritten where it lies, so a stand-in cannot show that. It shows
        # a temporary copy of the new column instead.
        replacements = _replacements(matrices)
        copies = _copy_columns([column for _, column in replacements], superblock, start)
        copies_by_matrix: dict[h5py.Group, dict[str, _ColumnCopy]] = defaultdict(dict)
        aliases: set[int] = set()
        for (group, column), copy in zip(replacements, copies.columns, strict=True):
            copies_by_matrix[group][column.name] = copy
            for subgroup in _changed_subgroups(group):
                aliases.update(_aliases(subgroup, column.name))
        aliases -= self._matrix_addresses

        # Each of the next steps appends its headers here, after the copies.
        self._headers = bytearray()
        self._headers_offset = copies.end
        self.matrix_stubs = [
            self._divert_matrix(matrix.group, copies_by_matrix[matrix.group]) for matrix in matrices
        ]
        self.alias_stubs = [self._divert(alias, self._read(alias)) for alias in sorted(aliases)]
        self.extension = self._add_extension()

        headers = Write(self._headers_offset, bytes(self._headers))
        self.appended = [*copies.writes, headers]
        self.end = headers.end

    def _divert_matrix(self, group: h5py.Group, copies: Mapping[str, _ColumnCopy]) -> Write:
        """Append the stand-in for a matrix, and return the write that diverts readers to it."""
        weights = {name: copy.weights for name, copy in copies.items()}
        extras = {name: copy.extras for name, copy in copies.items()}
        subgroups = {"bins": self._add_object(self._relinked(group["bins"], weights))}
        if extras or has_link(group, EXTRAS_GROUP):
            extras_header = self._relinked(hard_member(group, EXTRAS_GROUP), extras)
            subgroups[EXTRAS_GROUP] = self._add_object(extras_header)
        address = header_address(group)
        stub = self._divert(address, self._relinked(group, subgroups))

        # Changing the link to the matrix is enough only if nothing else leads to the real header.
        # A second link would, and so would the stand-in of a parent that is a matrix too.
        has_one_link = link_count(group) == 1
        has_one_route = has_one_link and header_address(group.parent) not in self._matrix_addresses
        if not has_one_route or not can_tear(stub.offset, stub.data):
            return stub
        link_offset = find_link(self._source, self._superblock, group.name, address)
        if link_offset is None:
            return stub
        stub_address = self._append(bytes(stub.data))
        new_link = Write(link_offset, self._superblock.pack_address(stub_address))
        return new_link.trimmed(self._source)

    def _add_extension(self) -> int | None:
        """Append a stand-in for the superblock's extension, if any, and return its address."""
        if self._superblock.extension is None:
            return None
        header = self._read(self._superblock.extension)
        kinds = {message.kind for message in header.messages}
        if MessageKind.SHARED_TABLE in kinds or MessageKind.CACHE_IMAGE in kinds:
            raise UnsafeError(
                "it has an HDF5 shared-message table or cache image, which cannot be changed "
                "safely. Copy the matrix to a new file with `cooler cp`"
            )
        # A stored list of free space is wrong while we work, and HDF5 can do without one.
        kept = [message for message in header.messages if message.kind != MessageKind.FILE_SPACE]
        if not kept:
            return None
        return self._add_object(replace(header, messages=tuple(kept)))

    def _read(self, address: int) -> ObjectHeader:
        return ObjectHeader.read(self._source, self._superblock, address)

    def _relinked(self, group: h5py.Group | None, changes: Mapping[str, int]) -> ObjectHeader:
        header = ObjectHeader() if group is None else self._read(header_address(group))
        return relinked(header, group, changes, self._superblock)

    def _add_object(self, header: ObjectHeader) -> int:
        """Append a new object with this header, and return its address."""
        stub = self._append_body(header)
        return self._append(stub)

    def _divert(self, address: int, header: ObjectHeader) -> Write:
        """Return the write that gives this header to the existing object at an address."""
        stub = self._append_body(header)
        if len(stub) > header.room:
            raise UnsafeError("one of its HDF5 object headers is too small to change safely")
        return Write(self._superblock.base + address, stub)

    def _append_body(self, header: ObjectHeader) -> bytes:
        """Append the messages of a header, and return a stub that points to them."""
        body = header.body()
        body_address = self._append(body)
        return header.stub(self._superblock, body_address, len(body))

    def _append(self, data: bytes) -> int:
        """Append some bytes, and return their address."""
        offset = self._headers_offset + len(self._headers)
        self._headers += data
        return offset - self._superblock.base


def _replacements(matrices: Sequence[MatrixColumns]) -> list[tuple[h5py.Group, WeightColumn]]:
    """List the columns whose names are in use already, each with the group of its matrix."""
    found = []
    for group, columns in matrices:
        for column in columns:
            if any(has_link(subgroup, column.name) for subgroup in _changed_subgroups(group)):
                found.append((group, column))
    return found


def _changed_subgroups(matrix: h5py.Group) -> list[h5py.Group]:
    return [matrix[name] for name in CHANGED_SUBGROUPS if has_link(matrix, name)]


def _aliases(parent: h5py.Group, name: str) -> Iterator[int]:
    """Yield the addresses of the objects at or below a link that have other hard links too."""
    member = hard_member(parent, name)
    if member is not None and link_count(member) > 1:
        yield header_address(member)
    elif isinstance(member, h5py.Group):
        for key in member:
            yield from _aliases(member, key)


def _copy_columns(columns: Sequence[WeightColumn], superblock: Superblock, start: int) -> _Copies:
    """Lay out temporary copies of the columns from the offset `start`, for the stand-ins to show.

    HDF5 builds them in an empty file that claims to end at `start`. So they have the addresses
    that they need in the user's file, yet they neither use nor change anything in it.
    """
    if not columns:
        return _Copies([], [], start)
    empty_file = _empty_file(superblock)

    def read_empty_file(size: int, offset: int) -> bytes:
        return empty_file[offset : offset + size]

    # The scratch file has no user block, so its offsets are the user's file's addresses.
    first_address = start - superblock.base
    scratch = Overlay(read_empty_file, first_address, arrays_of(columns))
    scratch_superblock = Superblock.read(scratch.get)
    scratch.put(scratch_superblock.changed(end=first_address, extension=None))
    copies = []
    with scratch.opened("r+") as file:
        for index, column in enumerate(columns):
            weights = write_weights(file, f"weights{index}", column)
            # Without track_order a group would be a B-tree with the node size of the scratch file,
            # which need not be that of the user's file.
            extras = file.create_group(f"extras{index}", track_order=True)
            write_extras(extras, column)
            copies.append(_ColumnCopy(header_address(weights), header_address(extras)))
    writes = [
        Write(superblock.base + write.offset, write.data)
        for write in scratch.changes(first_address, scratch.size)
    ]
    return _Copies(copies, writes, superblock.base + scratch.size)


def _empty_file(like: Superblock) -> bytes:
    """Return the bytes of an empty HDF5 file whose addresses and lengths have the same sizes."""
    creation = h5p.create(h5p.FILE_CREATE)
    creation.set_sizes(like.address_size, like.length_size)
    buffer = io.BytesIO()
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_fileobj_driver(h5fd.fileobj_driver, buffer)
    access.set_libver_bounds(h5f.LIBVER_EARLIEST, h5f.LIBVER_LATEST)
    h5f.create(b"scratch", fcpl=creation, fapl=access).close()
    return buffer.getvalue()
