"""Stand-ins: what readers see of a matrix while its own groups are being changed.

A stand-in is a copy of a group's header, placed past the end of the file, with the links written
into it. It leads to the same pixels, but through none of the blocks that the store rewrites.
One small write over the start of the real header, a stub, diverts readers to it. Where that
write would cross a sector's boundary, the link to the matrix is pointed to the stand-in instead.
"""

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import h5py

from hicbalance._errors import UnsafeError
from hicbalance._formats.safe.access import can_tear
from hicbalance._formats.safe.hdf5.overlay import Overlay, Reader, Write
from hicbalance._formats.safe.hdf5.structures import (
    Kind,
    ObjectHeader,
    Superblock,
    find_link,
    relinked,
)
from hicbalance._formats.safe.hdf5.weight_column import (
    EXTRAS_GROUP,
    WeightColumn,
    address,
    arrays_of,
    hard,
    has_link,
    link_count,
    write_extras,
    write_weights,
)

Matrices = Sequence[tuple[h5py.Group, Sequence[WeightColumn]]]


class StandIns:
    """The stand-ins for some matrices of the unchanged file, laid out from offset `start`.

    Attributes
    ----------
    appended
        Their bytes, which stop at `end`.
    extension
        The superblock extension to use while they are part of the file.
    matrix_stubs
        The writes that divert each matrix.
    alias_stubs
        The same for old columns that outlive the store under another name. Their link counts
        drop, and that can make HDF5 rearrange their headers.
    """

    def __init__(
        self, source: Reader, superblock: Superblock, matrices: Matrices, start: int
    ) -> None:
        self._source, self._superblock = source, superblock
        self._headers = bytearray()
        self._matrices = {address(group) for group, _ in matrices}

        # An old column may be overwritten where it lies, so its stand-in shows the new one.
        replacing = [
            (group, column)
            for group, columns in matrices
            for column in columns
            if any(has_link(parent, column.name) for parent in _parents(group))
        ]
        spares, writes, self._start = _make_spares([c for _, c in replacing], superblock, start)
        weights: dict[h5py.Group, dict[str, int]] = defaultdict(dict)
        extras: dict[h5py.Group, dict[str, int]] = defaultdict(dict)
        aliases: set[int] = set()
        for (group, column), spare in zip(replacing, spares, strict=True):
            weights[group][column.name], extras[group][column.name] = spare
            for parent in _parents(group):
                aliases |= set(_aliases(parent, column.name)) - self._matrices

        self.matrix_stubs = [self._matrix(g, weights[g], extras[g]) for g, _ in matrices]
        self.alias_stubs = [self._divert(alias, self._read(alias)) for alias in sorted(aliases)]
        self.extension = self._extension()
        self.appended = [*writes, Write(self._start, bytes(self._headers))]
        self.end = self.appended[-1].end

    def _matrix(
        self, group: h5py.Group, weights: Mapping[str, int], extras: Mapping[str, int]
    ) -> Write:
        changes = {"bins": self._add(self._relinked(group["bins"], weights))}
        if extras or has_link(group, EXTRAS_GROUP):
            changes[EXTRAS_GROUP] = self._add(self._relinked(hard(group, EXTRAS_GROUP), extras))
        stub = self._divert(address(group), self._relinked(group, changes))
        # Another link, or a parent's own stand-in, would still lead to the real header.
        alone = link_count(group) == 1 and address(group.parent) not in self._matrices
        if alone and can_tear(*stub):
            link = find_link(self._source, self._superblock, group.name, address(group))
            if link is not None:
                target = self._superblock.address(self._append(bytes(stub.data)))
                return Write(link, target).trimmed(self._source)
        return stub

    def _extension(self) -> int | None:
        if self._superblock.extension is None:
            return None
        header = self._read(self._superblock.extension)
        if any(m.kind in (Kind.SHARED_TABLE, Kind.CACHE_IMAGE) for m in header.messages):
            raise UnsafeError(
                "it has an HDF5 shared-message table or cache image, which cannot be changed "
                "safely. Copy the matrix to a new file with `cooler cp`"
            )
        # A stored list of free space is wrong while we work, and HDF5 can do without one.
        kept = tuple(m for m in header.messages if m.kind != Kind.FILE_SPACE)
        return self._add(replace(header, messages=kept)) if kept else None

    def _read(self, where: int) -> ObjectHeader:
        return ObjectHeader.read(self._source, self._superblock, where)

    def _relinked(self, group: h5py.Group | None, changes: Mapping[str, int]) -> ObjectHeader:
        header = ObjectHeader() if group is None else self._read(address(group))
        return relinked(header, group, changes, self._superblock)

    def _add(self, header: ObjectHeader) -> int:
        """Append a new object, and return its address."""
        return self._append(self._stub(header))

    def _divert(self, where: int, header: ObjectHeader) -> Write:
        """Return the write that gives the object at an address this header."""
        stub = self._stub(header)
        if len(stub) > header.room:
            raise UnsafeError("one of its HDF5 object headers is too small to change safely")
        return Write(self._superblock.base + where, stub)

    def _stub(self, header: ObjectHeader) -> bytes:
        body = header.body()
        return header.stub(self._superblock, self._append(body), len(body))

    def _append(self, data: bytes) -> int:
        self._headers += data
        return self._start + len(self._headers) - len(data) - self._superblock.base


def _parents(matrix: h5py.Group) -> list[h5py.Group]:
    """The groups in which a column's name stands for something that a store replaces."""
    return [matrix[name] for name in ("bins", EXTRAS_GROUP) if has_link(matrix, name)]


def _aliases(parent: h5py.Group, name: str) -> Iterator[int]:
    """The addresses of the objects under a link that have other hard links too."""
    member = hard(parent, name)
    if member is not None and link_count(member) > 1:
        yield address(member)
    elif isinstance(member, h5py.Group):
        for key in member:
            yield from _aliases(member, key)


def _make_spares(
    columns: Sequence[WeightColumn], superblock: Superblock, start: int
) -> tuple[list[tuple[int, int]], list[Write], int]:
    """Lay out second copies of the columns from offset `start`, for the stand-ins to show.

    Return the addresses of each one's weights and extras, then their bytes and their end.
    HDF5 builds them in an empty file that claims to end at `start`. So they have the addresses
    they need in the user's file, yet they neither use nor change anything in it.
    """
    if not columns:
        return [], [], start
    image, first = _empty_file(superblock), start - superblock.base
    scratch = Overlay(lambda size, offset: image[offset : offset + size], first, arrays_of(columns))
    scratch.put(Superblock.read(scratch.get).changed(first, None))
    spares = []
    with scratch.opened("r+") as file:
        for index, column in enumerate(columns):
            weights = write_weights(file, f"weights{index}", column)
            # Without track_order a group is a B-tree whose node size is the scratch file's.
            extras = file.create_group(f"extras{index}", track_order=True)
            write_extras(extras, column)
            spares.append((address(weights), address(extras)))
    writes = [
        Write(write.offset + superblock.base, write.data)
        for write in scratch.changes(first, scratch.size)
    ]
    return spares, writes, scratch.size + superblock.base


def _empty_file(like: Superblock) -> bytes:
    creation, access = (h5py.h5p.create(c) for c in (h5py.h5p.FILE_CREATE, h5py.h5p.FILE_ACCESS))
    creation.set_sizes(like.address_size, like.length_size)
    buffer = io.BytesIO()
    access.set_fileobj_driver(h5py.h5fd.fileobj_driver, buffer)
    access.set_libver_bounds(h5py.h5f.LIBVER_EARLIEST, h5py.h5f.LIBVER_LATEST)
    h5py.h5f.create(b"scratch", fcpl=creation, fapl=access).close()
    return buffer.getvalue()
