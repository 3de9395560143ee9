"""A weight column, the groups that it belongs in, and how h5py puts it there."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import h5py
import numpy as np
from h5py import h5g, h5l, h5p, h5s

from hicbalance._arrays import Vector
from hicbalance._errors import UnsafeError
from hicbalance._formats.safe.access import Stamp
from hicbalance._formats.safe.hdf5.direct import add_attributes, add_dataset, dataset_properties

EXTRAS_GROUP = "hicbalance"
_MAX_SOFT_LINKS = 16  # As in HDF5.
_HEADER_ATTRIBUTES = 1024


@dataclass(frozen=True)
class WeightColumn:
    """Weights for `{group}/bins/{name}`, and extras for `{group}/hicbalance/{name}/{key}`.

    `stamp` is the file's when its pixels were read. `verify` raises if they have changed, and
    `admit` if the matrix, as it is under the lock, must not get the column.
    """

    group: str
    name: str
    weights: Vector
    attrs: Mapping[str, object]
    extras: Mapping[str, np.ndarray]
    stamp: Stamp | None = None
    verify: Callable[[h5py.File], None] = lambda _: None
    admit: Callable[[h5py.Group], None] = lambda _: None


def arrays_of(columns: Iterable[WeightColumn]) -> list[np.ndarray]:
    return [array for column in columns for array in (column.weights, *column.extras.values())]


def write_column(matrix: h5py.Group, column: WeightColumn) -> None:
    """Add or replace the column.

    What is already there is reused where it can be, because HDF5 forgets freed space when it
    closes a file: deleting and creating would make the file grow with every run.
    """
    write_weights(matrix["bins"], column.name, column)
    extras = matrix.require_group(EXTRAS_GROUP)
    if has_link(extras, column.name) and not isinstance(sole(extras, column.name), h5py.Group):
        del extras[column.name]
    write_extras(extras.require_group(column.name), column)


def write_weights(group: h5py.Group, name: str, column: WeightColumn) -> h5py.Dataset:
    dataset = _write_array(group, name, column.weights)
    attrs = dataset.attrs
    old = set(attrs)
    for key in old - set(column.attrs):
        del attrs[key]
    for key, value in column.attrs.items():
        if key in old:
            if _overwrite(attrs, key, value):
                continue
            del attrs[key]
        add_attributes(dataset.id, {key: value})
    return dataset


def write_extras(group: h5py.Group, column: WeightColumn) -> None:
    for key in set(group) - set(column.extras):
        del group[key]
    for key, values in column.extras.items():
        _write_array(group, key, values)


def _write_array(group: h5py.Group, name: str, values: np.ndarray) -> h5py.Dataset:
    old = sole(group, name)
    if isinstance(old, h5py.Dataset) and _fits(old, values):
        old[...] = values
        return old
    del old  # An open dataset keeps its space.
    if has_link(group, name):
        del group[name]
    dataset = add_dataset(group.id, name, len(values), values.dtype, _array_properties())
    dataset.write(h5s.ALL, h5s.ALL, np.ascontiguousarray(values))
    return h5py.Dataset(dataset)


@cache
def _array_properties() -> h5p.PropDCID:
    # Tracking the order of attributes lets one over 64 KiB move them all out of the header.
    # Their number alone must not: HDF5 1.14.2 crashes when it copies such a dataset.
    properties = dataset_properties()
    properties.set_attr_creation_order(h5p.CRT_ORDER_TRACKED | h5p.CRT_ORDER_INDEXED)
    properties.set_attr_phase_change(_HEADER_ATTRIBUTES, 0)
    return properties


def _fits(dataset: h5py.Dataset, values: np.ndarray) -> bool:
    """Is the dataset just what we would create for these values?"""
    properties = dataset.id.get_create_plist()
    return (
        (dataset.shape, dataset.dtype) == (values.shape, values.dtype)
        and properties.get_layout() == h5py.h5d.CONTIGUOUS
        and properties.get_external_count() == 0
        and properties.get_attr_creation_order() != 0
        and properties.get_attr_phase_change()[0] == _HEADER_ATTRIBUTES
    )


def _overwrite(attrs: h5py.AttributeManager, key: str, value: object) -> bool:
    """Give an attribute a new value without allocating, if that is possible."""
    old = attrs.get_id(key)
    if isinstance(value, str):
        # Never in place: that would shift other objects' strings in the heap they share.
        return old.shape == () and old.dtype == object and str(attrs[key]) == value
    array = np.asarray(value, order="C")
    if array.dtype.kind not in "biuf" or (old.shape, old.dtype) != (array.shape, array.dtype):
        return False
    old.write(array)
    return True


def matrix_group(file: h5py.File, path: str) -> h5py.Group:
    """Return a matrix's group, after checking that we may change its subgroups."""
    group = _follow(file, path)
    if not has_link(group, "bins"):
        raise UnsafeError(f"{path} has no bin table")
    for name in ("bins", EXTRAS_GROUP):
        if has_link(group, name) and not isinstance(sole(group, name), h5py.Group):
            raise UnsafeError(
                f"{path.rstrip('/')}/{name} is not a group of that matrix alone, so the weights "
                "would land in another. Give the matrix a file of its own with `cooler cp`"
            )
    return group


def has_link(group: h5py.Group, name: str) -> bool:
    """Is there such a link, even a dangling one?"""
    return bool(group.id.links.exists(name.encode()))


def sole(group: h5py.Group, name: str) -> h5py.HLObject | None:
    """Return the object under `name`, if that is the only hard link to it."""
    member = hard(group, name)
    return member if member is not None and link_count(member) == 1 else None


def hard(group: h5py.Group, name: str) -> h5py.HLObject | None:
    """Return the object under `name`, if that is a hard link."""
    if has_link(group, name) and group.id.links.get_info(name.encode()).type == h5l.TYPE_HARD:
        return group[name]
    return None


def link_count(member: h5py.HLObject) -> int:
    return int(h5g.get_objinfo(member.id).nlink)


def address(member: h5py.HLObject) -> int:
    # Not h5o.get_info, which walks the whole chunk index to add up its size.
    return int(h5g.get_objinfo(member.id).objno[0])


def _follow(file: h5py.File, path: str) -> h5py.Group:
    """Walk the path by hand, because h5py would look for an external link's target in `file`."""
    group, names, hops = file["/"], path.split("/"), 0
    while names:
        name = names.pop(0)
        if name in ("", "."):
            continue
        link = group.get(name, getlink=True) if isinstance(group, h5py.Group) else None
        if link is None or hops > _MAX_SOFT_LINKS:
            raise UnsafeError(f"it has no group {path}")
        if isinstance(link, h5py.ExternalLink):
            raise UnsafeError(f"{path} is a link into {link.filename}. Balance that file instead")
        if isinstance(link, h5py.SoftLink):
            group = file["/"] if link.path.startswith("/") else group
            names, hops = link.path.split("/") + names, hops + 1
        else:
            group = group[name]
    return group
