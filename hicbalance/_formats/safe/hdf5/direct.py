"""h5py's low-level calls, for objects that each of thousands of cells has.

The usual calls make the same objects, and take several times as long over each.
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
    """Keep memory from growing with the cells that are visited.

    Their names are one block, which every look-up needs. So the cache gets room for those: for the
    file's own, or for `name_bytes` that are still to be written.
    """
    if name_bytes is None:
        cells = file.get("cells")
        is_scool = isinstance(cells, h5py.Group)
        name_bytes = h5py.h5o.get_info(cells.id).meta_size.obj.heap_size if is_scool else 0
    config = file.id.get_mdc_config()
    config.set_initial_size = True
    size = min(config.max_size, MAX_CACHED_BYTES + 2 * name_bytes)  # The block grows by doubling.
    config.min_size = config.initial_size = config.max_size = size
    file.id.set_mdc_config(config)


def add_attributes(owner: Any, attributes: Mapping[str, object]) -> None:
    """Give the id of a group or a dataset attributes that it does not have yet."""
    for key, value in attributes.items():
        if type(value) is str:
            array = np.array(value, _TEXT)
        elif isinstance(value, int | float | np.number | np.bool_):
            array = np.asarray(value)
        else:
            h5py.HLObject(owner).attrs[key] = value
            continue
        stored, in_memory = _types(array.dtype)
        h5a.create(owner, key.encode(), stored, _SCALAR).write(array, in_memory)


def add_dataset(
    group: Any, name: str, size: int, dtype: np.dtype[Any], properties: h5p.PropDCID
) -> h5d.DatasetID:
    """Give the id of a group an unwritten column. One with chunks may grow."""
    is_chunked = properties.get_layout() == h5d.CHUNKED
    space = h5s.create_simple((size,), (h5s.UNLIMITED if is_chunked else size,))
    naming = None if name.isascii() else _utf8_links()
    return h5d.create(group, name.encode(), _types(dtype)[0], space, dcpl=properties, lcpl=naming)


def dataset_properties() -> h5p.PropDCID:
    properties = h5p.create(h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    return properties


@cache
def _types(dtype: np.dtype[Any]) -> tuple[h5t.TypeID, h5t.TypeID]:
    """Return a type as it is stored, and as it is in memory. Objects are taken for text."""
    dtype = _TEXT if dtype.hasobject else dtype
    return h5t.py_create(dtype, logical=True), h5t.py_create(dtype)


@cache
def _utf8_links() -> h5p.PropLCID:
    properties = h5p.create(h5p.LINK_CREATE)
    properties.set_char_encoding(h5t.CSET_UTF8)
    return properties
