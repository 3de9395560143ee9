"""Second copies of the new columns, for the stand-ins to show while the first are written."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import h5py

from hicbalance._formats.safe.hdf5.columns import Column, write_extras, write_weights
from hicbalance._formats.safe.hdf5.overlay import Overlay, Write
from hicbalance._formats.safe.hdf5.places import address
from hicbalance._formats.safe.hdf5.superblock import Superblock


class Spare(NamedTuple):
    """The addresses of a column's dataset and of its group of extras."""

    weights: int
    extras: int


def make_spares(
    columns: Sequence[Column], superblock: Superblock, start: int
) -> tuple[list[Spare], list[Write], int]:
    """Lay the columns out from offset `start`. Return them, their bytes and their end.

    HDF5 builds them in an empty file that claims to end at `start`. So they have the addresses
    they need in the user's file, yet they neither use nor change anything in it.
    """
    if not columns:
        return [], [], start
    image, first = _empty_file(superblock), start - superblock.base
    arrays = [array for column in columns for array in (column.weights, *column.extras.values())]
    scratch = Overlay(lambda size, offset: image[offset : offset + size], first, arrays)
    scratch.put(Superblock.read(scratch.get).changed(first, None))
    spares = []
    with scratch.opened("r+") as file:
        for index, column in enumerate(columns):
            weights = write_weights(file, f"weights{index}", column)
            # Without track_order a group is a B-tree whose node size is the scratch file's.
            extras = file.create_group(f"extras{index}", track_order=True)
            write_extras(extras, column)
            spares.append(Spare(address(weights), address(extras)))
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
