"""Create HDF5 objects with h5py's low-level calls.

The usual calls make the same objects, but take several times as long. That matters for an .scool
file, in which each of thousands of cells has its own groups, datasets and attributes.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5p, h5s, h5t

# HDF5's cache of object headers would grow to 32 MB as stored, which is many times that in memory.
MAX_CACHED_BYTES = 1 << 20
_TEXT = h5py.string_dtype()
_SCALAR = h5s.create(h5s.SCALAR)


def limit_cache(file: h5py.File, name_bytes: int | None = None) -> None:
    """Limit HDF5's cache of metadata, so that memory does not grow with the cells visited.

    The names of all the cells are one block, which every look-up needs, so the cache gets extra
    room for that. For a file that is still to be written, give its size as `name_bytes`.
    """
    if name_bytes is None:
        name_bytes = _cell_name_bytes(file)
    # The block of names grows by doubling, so it may take twice their bytes.
    wanted = MAX_CACHED_BYTES + 2 * name_bytes
    config = file.id.get_mdc_config()
    size = min(config.max_size, wanted)
    config.set_initial_size = True
    config.initial_size = size
    config.min_size = size
    config.max_size = size
    file.id.set_mdc_config(config)


def _cell_name_bytes(file: h5py.File) -> int:
    cells = file.get("cells")
    if not isinstance(cells, h5py.Group):
        return 0
    return int(h5py.h5o.get_info(cells.id).meta_size.obj.heap_size)


def add_attributes(owner: Any, attributes: Mapping[str, object]) -> None:
    """Add attributes that do not exist yet. `owner` is the id of a group or a dataset."""
    for key, value in attributes.items():
        if type(value) is str:
            array = np.array(value, _TEXT)
        elif isinstance(value, int | float | np.number | np.bool_):
            array = np.asarray(value)
        else:
            # Other values are rare, and are left to the usual call.
            h5py.HLObject(owner).attrs[key] = value
            continue
        stored_type, memory_type = _hdf5_types(array.dtype)
        attribute = h5a.create(owner, key.encode(), stored_type, _SCALAR)
        attribute.write(array, memory_type)
        attribute.close()


def add_dataset(
    group: Any, name: str, size: int, dtype: np.dtype[Any], properties: h5p.PropDCID
) -> h5d.DatasetID:
    """Create a column of `size` unwritten values in `group`, which is the id of a group."""
    is_chunked = properties.get_layout() == h5d.CHUNKED
    max_size = h5s.UNLIMITED if is_chunked else size
    space = h5s.create_simple((size,), (max_size,))
    stored_type, _ = _hdf5_types(dtype)
    link_properties = None if name.isascii() else _utf8_link_properties()
    return h5d.create(
        group, name.encode(), stored_type, space, dcpl=properties, lcpl=link_properties
    )


def dataset_properties() -> h5p.PropDCID:
    """Return new properties for creating a dataset. As in h5py, it will record no times."""
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    return properties


@cache
def _hdf5_types(dtype: np.dtype[Any]) -> tuple[h5t.TypeID, h5t.TypeID]:
    """Return a type as it is stored, and as it is in memory. Objects are taken for text."""
    if dtype.hasobject:
        dtype = _TEXT
    return h5t.py_create(dtype, logical=True), h5t.py_create(dtype)


@cache
def _utf8_link_properties() -> h5p.PropLCID:
    properties = h5p.create(h5p.LINK_CREATE)
    properties.set_char_encoding(h5t.CSET_UTF8)
    return properties
