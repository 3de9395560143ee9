"""Turning an array and its margins into the cells, unknowns and targets of a scaling problem."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._engine.scaling.entries import Entries, Margin, cells_to_scale, summed_axes
from hicbalance._engine.scaling.passes import Cells, sort_into_groups
from hicbalance._engine.scaling.scaled import NO_VALUES, ScaledArray
from hicbalance._errors import InputError
from hicbalance._threads import ONE_THREAD, ThreadPool

# With more than this share of non-zeros, a pass over all cells is faster than one by indices.
MIN_DENSE_SHARE = 0.2
# No margin groups the cells of a symmetric array, so they are cut into groups that fit the cache.
SYMMETRIC_GROUP_CELLS = 1024


@dataclass(frozen=True)
class Formulation:
    """A scaling problem, laid out for the solver.

    The cells are grouped by the sums of the `exact` margin, which needs no unknowns because every
    pass rescales the groups to their targets. A symmetric problem has no such margin. The unknowns
    belong to the `free` margins, one margin after the other.
    """

    cells: Cells
    values: Vector
    exact: Margin | None
    free: Sequence[Margin]
    has_unknown: Sequence[Mask]  # For each free margin, the sums that have an unknown.
    locate: Callable[[int], Sequence[int]]  # This returns a cell's index in the user's array.

    @property
    def unit(self) -> float:
        """The solver's targets are in multiples of this, which keeps its products in range."""
        margin = self.exact or self.free[0]
        return float(margin.targets.max())

    @property
    def sums_per_cell(self) -> int:
        """The number of unknowns that each cell is multiplied by."""
        return len(self.cells.owners)

    @property
    def parts(self) -> list[slice]:
        """The unknowns of each free margin."""
        counts = [np.count_nonzero(mask) for mask in self.has_unknown]
        bounds = accumulate(counts, initial=0)
        return [slice(start, stop) for start, stop in pairwise(bounds)]

    def model(
        self, values: Vector, power: float | None = None, threads: ThreadPool = ONE_THREAD
    ) -> ScaledArray:
        """Return the problem of scaling these values, or a power of them, in the same cells."""
        totals = NO_VALUES
        if self.exact:
            totals = self.exact.targets[self.exact.targets > 0] / self.unit
        margin_targets = [NO_VALUES]
        for margin, has_unknown in zip(self.free, self.has_unknown, strict=True):
            margin_targets.append(margin.targets[has_unknown])
        targets = np.concatenate(margin_targets) / self.unit
        return ScaledArray(self.cells, values, totals, targets, power, threads)

    def describe(self, unknown: int) -> str:
        """Name the cells of an unknown's sum, such as T[2, :, 0]."""
        number = sum(part.stop <= unknown for part in self.parts)
        within_margin = unknown - self.parts[number].start
        owner = np.flatnonzero(self.has_unknown[number])[within_margin]
        return self.free[number].describe(int(owner))


def formulate(entries: Entries, margins: Sequence[Margin]) -> Formulation:
    """Lay out the cells, and refuse a sum that has a positive target but no positive cell."""
    exact = max(margins, key=_merit_as_exact_margin)
    free = [margin for margin in margins if margin is not exact]
    order = len(entries.shape)
    if entries.coords is not None or len(exact.axes) == order:
        return _formulate_sparse(exact, free)
    filled_share = np.count_nonzero(entries.values) / entries.values.size
    if filled_share <= MIN_DENSE_SHARE or _has_zero_target(margins):
        return _formulate_sparse(exact, free)
    if filled_share < 1:
        for margin in margins:
            _require_filled(margin, entries.values.any(summed_axes(margin.axes, order)))
    return _formulate_dense(entries, exact, free)


def formulate_symmetric(entries: Entries, margin: Margin) -> Formulation:
    """Give each index one unknown, which all axes share. Empty indices get none."""
    each_axis = [replace(margin, axes=(axis,)) for axis in range(len(entries.shape))]
    coords, values = cells_to_scale(each_axis)
    if not len(values):
        raise InputError(f"{entries.name} has no positive entry to balance.")
    has_unknown = np.zeros(entries.shape[0], bool)
    for indices in coords:
        has_unknown[indices] = True
    unknowns = _number_unknowns(has_unknown, first=0)
    owners = np.stack([unknowns[indices] for indices in coords])
    groups = np.append(np.arange(0, len(values), SYMMETRIC_GROUP_CELLS), len(values))

    def locate(cell: int) -> list[int]:
        return [indices[cell] for indices in coords]

    cells = _single_cells(groups, owners)
    return Formulation(cells, np.ascontiguousarray(values), None, [margin], [has_unknown], locate)


def _merit_as_exact_margin(margin: Margin) -> tuple[int, list[int]]:
    """Prefer the margin that saves most unknowns, and then the one with the earliest axes."""
    return margin.targets.size, [-axis for axis in margin.axes]


def _has_zero_target(margins: Sequence[Margin]) -> bool:
    return not all(margin.targets.all() for margin in margins)


def _formulate_dense(entries: Entries, exact: Margin, free: list[Margin]) -> Formulation:
    """Keep every cell. The exact margin's axes go first, so that each group is contiguous."""
    axes = exact.axes + summed_axes(exact.axes, len(entries.shape))
    values = np.ascontiguousarray(entries.values.transpose(axes))
    # A line runs along the last axis, and the other axes number the lines.
    *line_shape, width = values.shape
    line_indices = np.indices(line_shape, sparse=True)

    owners = np.zeros((len(free), *line_shape), np.uint32)
    strides = np.zeros(len(free), np.uint64)
    first_unknown = 0
    for number, margin in enumerate(free):
        steps = _steps_along_axes(margin)
        owners[number] = first_unknown
        for axis, indices in zip(axes[:-1], line_indices, strict=True):
            owners[number] += (steps[axis] * indices).astype(np.uint32)
        strides[number] = steps[axes[-1]]
        first_unknown += margin.targets.size

    lines = math.prod(line_shape)
    lines_per_group = lines // exact.targets.size
    cells = Cells(
        groups=np.arange(0, lines + 1, lines_per_group),
        owners=owners.reshape(len(free), lines),
        strides=strides,
        width=width,
        largest_group=lines_per_group * width,
    )

    def locate(cell: int) -> list[int]:
        transposed_index = np.unravel_index(cell, values.shape)
        return [int(transposed_index[k]) for k in np.argsort(axes)]

    has_unknown = [np.ones(margin.targets.shape, bool) for margin in free]
    return Formulation(cells, values.ravel(), exact, free, has_unknown, locate)


def _steps_along_axes(margin: Margin) -> list[int]:
    """Tell how far one step along each axis of the array moves among the margin's sums."""
    steps = [0] * len(margin.entries.shape)
    for k, axis in enumerate(margin.axes):
        steps[axis] = math.prod(margin.targets.shape[k + 1 :])
    return steps


def _formulate_sparse(exact: Margin, free: list[Margin]) -> Formulation:
    """Keep only the positive cells, sorted by their sums in the exact margin."""
    margins = [exact, *free]
    coords, values = cells_to_scale(margins)
    has_zero_target = _has_zero_target(margins)
    order, starts = sort_into_groups(exact.owners(coords), exact.targets.size)
    is_filled = np.diff(starts) > 0
    _require_filled(exact, is_filled, has_zero_target)

    owners = np.empty((len(free), len(values)), np.uint32)
    has_unknown = [np.asarray(margin.targets > 0) for margin in free]
    first_unknown = 0
    for number, margin in enumerate(free):
        sum_of_cell = margin.owners(coords)
        has_cells = np.bincount(sum_of_cell, minlength=margin.targets.size) > 0
        _require_filled(margin, has_cells, has_zero_target)
        unknowns = _number_unknowns(has_unknown[number], first_unknown)
        owners[number] = unknowns[sum_of_cell][order]
        first_unknown += int(has_unknown[number].sum())

    def locate(cell: int) -> list[int]:
        return [indices[order[cell]] for indices in coords]

    groups = np.append(0, starts[1:][is_filled])
    cells = _single_cells(groups, owners)
    return Formulation(cells, values[order], exact, free, has_unknown, locate)


def _single_cells(groups: Indices, owners: NDArray[np.uint32]) -> Cells:
    """Describe cells that are each a line of their own."""
    strides = np.zeros(len(owners), np.uint64)
    return Cells(groups, owners, strides, width=1, largest_group=int(np.diff(groups).max()))


def _number_unknowns(has_unknown: Mask, first: int) -> NDArray[np.uint32]:
    """Number the sums that have an unknown, from `first`. The others' numbers mean nothing."""
    return (np.cumsum(has_unknown) + (first - 1)).astype(np.uint32)


def _require_filled(
    margin: Margin, is_filled: Mask | np.bool_, blame_zero_targets: bool = False
) -> None:
    is_empty = (margin.targets > 0).ravel() & ~is_filled.ravel()
    if is_empty.any():
        raise margin.empty_sum_error(int(np.argmax(is_empty)), blame_zero_targets)
