"""A column of weights, the groups that it belongs in, and how h5py writes it there."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import h5py
import numpy as np
from h5py import h5p, h5s

from hicbalance._arrays import Vector
from hicbalance._errors import UnsafeError
from hicbalance._formats.safe.access import Stamp
from hicbalance._formats.safe.hdf5.direct import add_attributes, add_dataset, dataset_properties
from hicbalance._formats.safe.hdf5.members import follow_path, has_link, unshared_member

# The arrays that go with a column are kept here, because hictk takes any column of the bin table
# for weights.
EXTRAS_GROUP = "hicbalance"
# Storing a column changes these subgroups of a matrix, and no others.
CHANGED_SUBGROUPS = ("bins", EXTRAS_GROUP)
# HDF5 moves a dataset's attributes out of its header once there are more than this. Its default of
# 8 is raised, because HDF5 1.14.2 crashes when it copies such a dataset.
_MAX_ATTRIBUTES_IN_HEADER = 1024


@dataclass(frozen=True)
class WeightColumn:
    """Weights for `{group}/bins/{name}`, and extras for `{group}/hicbalance/{name}/{key}`."""

    group: str
    name: str
    weights: Vector
    attrs: Mapping[str, object]
    extras: Mapping[str, np.ndarray]
    # The file had this stamp when its pixels were read.
    stamp: Stamp | None = None
    # This is called if the file has another stamp by now. It raises if the pixels have changed.
    verify: Callable[[h5py.File], None] = lambda _: None
    # This is called with the matrix while the file is locked. It raises to refuse the column.
    admit: Callable[[h5py.Group], None] = lambda _: None


def arrays_of(columns: Iterable[WeightColumn]) -> list[np.ndarray]:
    arrays: list[np.ndarray] = []
    for column in columns:
        arrays.append(column.weights)
        arrays.extend(column.extras.values())
    return arrays


def write_column(matrix: h5py.Group, column: WeightColumn) -> None:
    """Add or replace the column.

    What is already there is reused where it can be, because HDF5 forgets freed space when it
    closes a file. Deleting and creating would make the file grow with every run.
    """
    name = column.name
    write_weights(matrix["bins"], name, column)
    extras = matrix.require_group(EXTRAS_GROUP)
    if has_link(extras, name) and not isinstance(unshared_member(extras, name), h5py.Group):
        del extras[name]
    write_extras(extras.require_group(name), column)


def write_weights(group: h5py.Group, name: str, column: WeightColumn) -> h5py.Dataset:
    """Write the weights and their attributes, and remove any other attributes."""
    dataset = _write_array(group, name, column.weights)
    attrs = dataset.attrs
    old_keys = set(attrs)
    for key in old_keys - set(column.attrs):
        del attrs[key]
    for key, value in column.attrs.items():
        if key in old_keys:
            if _try_overwrite(attrs, key, value):
                continue
            del attrs[key]
        add_attributes(dataset.id, {key: value})
    return dataset


def write_extras(group: h5py.Group, column: WeightColumn) -> None:
    """Write the column's extra arrays, and remove anything else from the group."""
    for key in set(group) - set(column.extras):
        del group[key]
    for key, values in column.extras.items():
        _write_array(group, key, values)


def _write_array(group: h5py.Group, name: str, values: np.ndarray) -> h5py.Dataset:
    old = unshared_member(group, name)
    if isinstance(old, h5py.Dataset) and _can_reuse(old, values):
        old[...] = values
        return old
    # The old dataset must be closed first, or HDF5 would not free its space.
    del old
    if has_link(group, name):
        del group[name]
    dataset = add_dataset(group.id, name, len(values), values.dtype, _array_properties())
    dataset.write(h5s.ALL, h5s.ALL, np.ascontiguousarray(values))
    return h5py.Dataset(dataset)


@cache
def _array_properties() -> h5p.PropDCID:
    properties = dataset_properties()
    # A header holds no attribute over 64 KiB. If their order is tracked, HDF5 allows such an
    # attribute, and moves them all out of the header.
    properties.set_attr_creation_order(h5p.CRT_ORDER_TRACKED | h5p.CRT_ORDER_INDEXED)
    properties.set_attr_phase_change(_MAX_ATTRIBUTES_IN_HEADER, 0)
    return properties


def _can_reuse(dataset: h5py.Dataset, values: np.ndarray) -> bool:
    """Tell whether the dataset is just what we would create for these values."""
    properties = dataset.id.get_create_plist()
    max_attributes_in_header, _ = properties.get_attr_phase_change()
    return bool(
        dataset.shape == values.shape
        and dataset.dtype == values.dtype
        and properties.get_layout() == h5py.h5d.CONTIGUOUS
        and properties.get_external_count() == 0
        and properties.get_attr_creation_order() != 0
        and max_attributes_in_header == _MAX_ATTRIBUTES_IN_HEADER
    )


def _try_overwrite(attrs: h5py.AttributeManager, key: str, value: object) -> bool:
    """Give an attribute a value without allocating any space. Return whether it has that value."""
    old = attrs.get_id(key)
    if isinstance(value, str):
        # A string is never changed in place, because that would shift other objects' strings in
        # the heap that they share. It can only turn out to be the same already.
        is_text = old.shape == () and old.dtype == object
        return is_text and str(attrs[key]) == value
    array = np.asarray(value, order="C")
    is_numeric = array.dtype.kind in "biuf"
    if not is_numeric or old.shape != array.shape or old.dtype != array.dtype:
        return False
    old.write(array)
    return True


def matrix_group(file: h5py.File, path: str) -> h5py.Group:
    """Return the group of a matrix, after checking that we may change its subgroups."""
    group = follow_path(file, path)
    if not has_link(group, "bins"):
        raise UnsafeError(f"{path} has no bin table")
    for name in CHANGED_SUBGROUPS:
        if has_link(group, name) and not isinstance(unshared_member(group, name), h5py.Group):
            raise UnsafeError(
                f"{path.rstrip('/')}/{name} is not a group of that matrix alone, so the weights "
                "would land in another. Give the matrix a file of its own with `cooler cp`"
            )
    return group
