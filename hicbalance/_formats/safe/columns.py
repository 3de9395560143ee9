"""A weight column, and where its parts go in a cooler."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import h5py
import numpy as np

from hicbalance._arrays import Vector
from hicbalance._formats.safe.access import Stamp


@dataclass(frozen=True)
class Column:
    """Weights for `{group}/bins/{name}`, and extras for `{group}/hicbalance/{name}/{key}`."""

    group: str
    name: str
    weights: Vector
    attrs: Mapping[str, object]
    extras: Mapping[str, np.ndarray]
    stamp: Stamp
    verify: Callable[[h5py.File], None]


def write(file: h5py.File, column: Column) -> None:
    """Add or replace the column."""
    group = file[column.group]
    for link in (f"bins/{column.name}", f"hicbalance/{column.name}"):
        if link in group:
            del group[link]
    dataset = group["bins"].create_dataset(column.name, data=column.weights, track_order=True)
    dataset.attrs.update(column.attrs)
    for key, values in column.extras.items():
        group[f"hicbalance/{column.name}/{key}"] = values
