"""A user's dense or sparse array and the sums that it must meet, checked on the way in."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hicbalance._arrays import Indices, Vector, unambiguous
from hicbalance._errors import InputError

Axes = tuple[int, ...]
Coordinates = tuple[NDArray[np.integer[Any]], ...]

# Targets whose relative difference is below this differ only by rounding.
MAX_TARGET_MISMATCH = 1e-12
# A margin can have at most this many sums, since NumPy cannot describe a larger array.
MAX_SUMS = 2**59


def spell_index(index: Iterable[Any]) -> str:
    """Write an index as it would be typed, such as [2, 0]."""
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
    """Raise for the first negative or non-finite value, named by its `coords` or its index."""
    if values.min(initial=0.0) >= 0 and values.max(initial=0.0) < np.inf:
        return
    is_valid = (values >= 0) & (values < np.inf)
    first = int(np.argmin(is_valid))
    if coords:
        index = [indices[first] for indices in coords]
    else:
        index = list(np.unravel_index(first, values.shape))
    where = name + spell_index(index) if len(index) else name
    raise InputError(f"{where} is {values.flat[first]:g}, but must be finite and nonnegative.")


@dataclass(frozen=True)
class Entries:
    """A dense array, or the stored values of a sparse one with their `coords`."""

    name: str  # The argument that gave the array.
    shape: tuple[int, ...]
    values: Vector
    coords: Coordinates | None = None
    sparse_class: Any = None  # This and the format let a result have the input's own type.
    sparse_format: str = ""

    @classmethod
    def read(cls, data: Any, name: str) -> "Entries":
        if sparse.issparse(data):
            coo = data.tocoo()
            values = real_array(coo.data, name)
            # Before SciPy 1.13 there is no `coords`, and no sparse array with other dimensions.
            coords = (coo.row, coo.col) if coo.ndim == 2 else coo.coords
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
        return tuple(indices[kept] for indices in self.coords), self.values[kept]

    def scaled(self, margins: Sequence[Axes], log_factors: Sequence[Vector]) -> Any:
        """Multiply by the factors, in logs because they may overflow where the product does not."""
        with np.errstate(divide="ignore"):
            logs = np.log(self.values)
        for axes, log_factor in zip(margins, log_factors, strict=True):
            usable = np.where(np.isnan(log_factor), -np.inf, log_factor)  # Masked cells become 0.
            if self.coords is None:
                logs += np.expand_dims(usable, summed_axes(axes, len(self.shape)))
            else:
                sum_of_cell = tuple(self.coords[axis] for axis in axes)
                logs += usable[sum_of_cell]
        with np.errstate(under="ignore"):
            values = np.exp(logs, out=logs)
        if self.coords is None:
            return values
        coo = self.sparse_class((values, self.coords), shape=self.shape, copy=True)
        return coo.asformat(self.sparse_format)


def summed_axes(kept: Axes, order: int) -> Axes:
    """List the axes that a margin sums over."""
    return tuple(axis for axis in range(order) if axis not in kept)


@dataclass(frozen=True, eq=False)
class Margin:
    """The sums of an array over all its axes but the kept `axes`, with a target for each sum.

    A matrix's row sums keep axis 0. A sum is identified by its flat index among the targets.
    """

    axes: Axes
    targets: Vector
    label: str  # The argument that gave the targets.
    entries: Entries

    @classmethod
    def read(cls, entries: Entries, axes: Axes, given: object, label: str) -> "Margin":
        """Check the `given` targets, which are one number or an array over the kept axes."""
        shape = tuple(entries.shape[axis] for axis in axes)
        if math.prod(shape) > MAX_SUMS:
            raise InputError(f"{label} asks for {shape} sums, far more than have a cell to scale.")
        targets = real_array(given, label)
        if targets.ndim and targets.shape != shape:
            raise InputError(f"{label} has shape {targets.shape}; give one number or {shape}.")
        require_nonnegative(targets, label)
        if not targets.any():
            raise InputError(f"{label} is all zero, which leaves nothing to balance.")
        return cls(axes, np.broadcast_to(targets, shape), label, entries)

    def owners(self, coords: Coordinates) -> Indices:
        """Return the flat index of the sum that each cell belongs to."""
        owners = np.zeros(len(coords[0]), np.int64)
        for axis in self.axes:
            owners *= self.entries.shape[axis]
            owners += coords[axis]
        return owners

    def describe(self, owner: int) -> str:
        """Name one sum's cells, such as T[2, :, 0]."""
        index: list[object] = [":"] * len(self.entries.shape)
        positions = np.unravel_index(owner, self.targets.shape)
        for axis, position in zip(self.axes, positions, strict=True):
            index[axis] = position
        return self.entries.name + spell_index(index)

    def empty_sum_error(self, owner: int, blame_zero_targets: bool = False) -> InputError:
        """Return the error for a sum that has nothing to scale."""
        outside = " outside sums whose target is zero" if blame_zero_targets else ""
        return InputError(
            f"{self.describe(owner)} has no positive entry{outside}, so it cannot sum to "
            f"{self.targets.flat[owner]:g}. Remove it, or give it a target of zero."
        )


def read_axes(margins: Sequence[Sequence[int] | int], order: int) -> list[Axes]:
    """Check a user's list of margins, and return the axes that each one keeps."""
    if isinstance(margins, Integral) or not len(margins):
        raise InputError("margins must list the axes that each margin keeps, as in [(0, 1), (2,)].")
    chosen: list[Axes] = []
    for number, margin in enumerate(margins):
        given = np.atleast_1d(margin).tolist()
        axes = tuple(axis for axis in range(order) if axis in given)
        if list(axes) != given:
            raise InputError(
                f"margins[{number}] is {margin}, but must be increasing axes from 0 to {order - 1}."
            )
        chosen.append(axes)
    return chosen


def cells_to_scale(margins: Sequence[Margin]) -> tuple[Coordinates, Vector]:
    """Return the positive cells, without those of any sum whose target is zero."""
    coords, values = margins[0].entries.nonzero()
    for margin in margins:
        if not margin.targets.all():
            kept = margin.targets.ravel()[margin.owners(coords)] > 0
            coords = tuple(indices[kept] for indices in coords)
            values = values[kept]
    return coords, values


def require_enough_cells(margin: Margin) -> None:
    """Raise if one number is the target for more sums than a sparse array has cells.

    Some of those sums must be empty, and an array over all of them might not fit in memory.
    """
    entries = margin.entries
    cells = entries.values.size
    is_one_number = not any(margin.targets.strides)
    if entries.coords is None or margin.targets.size <= cells or not is_one_number:
        return
    # The cells cannot fill all of the first `cells + 1` sums, so only those are looked at.
    coords, _ = entries.nonzero()
    owners = margin.owners(coords)
    is_filled = np.zeros(cells + 1, bool)
    is_filled[owners[owners <= cells]] = True
    raise margin.empty_sum_error(int(np.argmin(is_filled)))


def require_agreement(margins: Sequence[Margin]) -> None:
    """Check that any two margins imply the same sums over the axes that they share."""
    for first, second in combinations(margins, 2):
        shared = tuple(axis for axis in first.axes if axis in second.axes)
        one = _implied_sums(first, shared)
        other = _implied_sums(second, shared)
        differs = np.abs(one - other) > MAX_TARGET_MISMATCH * np.maximum(one, other)
        if differs.any():
            at = int(np.argmax(differs))
            where = Margin(shared, one, "", first.entries).describe(at)
            raise InputError(
                f"{first.label} makes {where} sum to {one.flat[at]:.15g}, but {second.label} makes "
                f"it {other.flat[at]:.15g}. Rescale one of them so that they agree."
            )


def _implied_sums(margin: Margin, shared: Axes) -> Vector:
    """Sum a margin's targets over all of its axes but the `shared` ones."""
    kept = tuple(margin.axes.index(axis) for axis in shared)
    # NumPy sums pairwise, and so to within rounding, only along a contiguous last axis.
    targets = margin.targets.transpose(kept + summed_axes(kept, len(margin.axes)))
    shape = targets.shape[: len(kept)]
    row_per_sum = np.ascontiguousarray(targets).reshape(math.prod(shape), -1)
    sums: Vector = row_per_sum.sum(axis=1)
    return sums.reshape(shape)
