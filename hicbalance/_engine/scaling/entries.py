"""A user's dense or sparse array: checked on the way in, and rebuilt on the way out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hicbalance._arrays import Vector, unambiguous
from hicbalance._errors import InputError

Axes = tuple[int, ...]
Coordinates = tuple[NDArray[np.integer[Any]], ...]


def place(index: Iterable[Any]) -> str:
    """Write an index as it would be typed."""
    return f"[{', '.join(map(str, index))}]"


def real_array(data: object, name: str) -> Vector:
    """Convert to float64, copying only if need be."""
    unambiguous(data, name)
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError(f"{name} must be a rectangular array of numbers.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    return array.astype(np.float64, copy=False)


def require_nonnegative(values: Vector, name: str, coords: Coordinates | None = None) -> None:
    """Name the first negative or non-finite value, by its `coords` or else by its index."""
    if values.min(initial=0.0) >= 0 and values.max(initial=0.0) < np.inf:
        return
    first = int(np.argmin((values >= 0) & (values < np.inf)))
    index = [axis[first] for axis in coords] if coords else np.unravel_index(first, values.shape)
    where = name + place(index) if len(index) else name
    raise InputError(f"{where} is {values.flat[first]:g}, but must be finite and nonnegative.")


@dataclass(frozen=True)
class Entries:
    """A dense array, or the stored values of a sparse one with their `coords`."""

    name: str
    shape: tuple[int, ...]
    values: Vector
    coords: Coordinates | None = None
    sparse_class: Any = None
    sparse_format: str = ""

    @classmethod
    def read(cls, data: Any, name: str) -> "Entries":
        if sparse.issparse(data):
            coo = data.tocoo()
            values = real_array(coo.data, name)
            coords = (coo.row, coo.col) if coo.ndim == 2 else coo.coords  # SciPy 1.13 added it.
            entries = cls(name, coo.shape, values, coords, type(coo), data.format)
        else:
            values = real_array(data, name)
            entries = cls(name, values.shape, values)
        if len(entries.shape) < 2 or 0 in entries.shape:
            raise InputError(
                f"{name} has shape {entries.shape}, but needs two or more axes, none empty."
            )
        require_nonnegative(values, name, entries.coords)
        return entries

    def nonzero(self) -> tuple[Coordinates, Vector]:
        """Return the positive cells. A sparse array's duplicates stay apart: they scale alike."""
        if self.coords is None:
            coords = np.nonzero(self.values)
            return coords, self.values[coords]
        if self.values.all():
            return self.coords, self.values
        kept = self.values > 0
        return tuple(axis[kept] for axis in self.coords), self.values[kept]

    def scaled(self, margins: Sequence[Axes], log_factors: Sequence[Vector]) -> Any:
        """Multiply by the factors, in logs because they may overflow where the product does not."""
        with np.errstate(divide="ignore"):
            logs = np.log(self.values)
        for axes, factor in zip(margins, log_factors, strict=True):
            usable = np.where(np.isnan(factor), -np.inf, factor)
            if self.coords is None:
                logs += np.expand_dims(usable, summed_axes(axes, len(self.shape)))
            else:
                logs += usable[tuple(self.coords[axis] for axis in axes)]
        with np.errstate(under="ignore"):
            values = np.exp(logs, out=logs)
        if self.coords is None:
            return values
        coo = self.sparse_class((values, self.coords), shape=self.shape, copy=True)
        return coo.asformat(self.sparse_format)


def summed_axes(kept: Axes, order: int) -> Axes:
    """List the axes that a margin sums over."""
    return tuple(axis for axis in range(order) if axis not in kept)
