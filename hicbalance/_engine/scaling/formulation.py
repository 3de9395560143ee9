"""From an array and its margins to the cells, totals and targets of a scaling problem."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._engine.scaling.cells import Cells, sort_into_groups
from hicbalance._engine.scaling.entries import Entries, Margin, cells_to_scale, summed_axes
from hicbalance._engine.scaling.scaled import NOTHING, ScaledArray
from hicbalance._errors import InputError
from hicbalance._threads import ONE_THREAD, ThreadPool

DENSE = 0.2  # Above this share of non-zeros, contiguous lines beat indexed cells.
BATCH = 1024


@dataclass(frozen=True)
class Formulation:
    """A scaling problem. Its unknowns are the `live` sums of the `free` margins, in order.

    The `exact` margin groups the cells; a symmetric problem has none. Totals and targets are
    in multiples of `unit`, which keeps the solver's products in range.
    """

    cells: Cells
    values: Vector
    exact: Margin | None
    free: Sequence[Margin]
    live: Sequence[Mask]
    locate: Callable[[int], Sequence[int]]  # A cell's index in the user's array.

    @property
    def unit(self) -> float:
        return float((self.exact or self.free[0]).targets.max())

    @property
    def parts(self) -> list[slice]:
        """The unknowns of each free margin."""
        ends = accumulate((np.count_nonzero(live) for live in self.live), initial=0)
        return [slice(*span) for span in pairwise(ends)]

    def model(
        self, values: Vector, power: float | None = None, threads: ThreadPool = ONE_THREAD
    ) -> ScaledArray:
        totals = self.exact.targets[self.exact.targets > 0] if self.exact else NOTHING
        parts = [margin.targets[live] for margin, live in zip(self.free, self.live, strict=True)]
        targets = np.concatenate([NOTHING, *parts])
        return ScaledArray(
            self.cells, values, totals / self.unit, targets / self.unit, power, threads
        )

    def describe(self, unknown: int) -> str:
        """Name an unknown's cells."""
        number = sum(part.stop <= unknown for part in self.parts)
        owner = np.flatnonzero(self.live[number])[unknown - self.parts[number].start]
        return self.free[number].describe(int(owner))


def formulate(entries: Entries, margins: Sequence[Margin]) -> Formulation:
    """Arrange the cells, and refuse a sum that has a positive target but no positive cell."""
    # The largest margin is the best one to take out of the problem.
    exact = max(margins, key=lambda margin: (margin.targets.size, [-axis for axis in margin.axes]))
    free = [margin for margin in margins if margin is not exact]
    order = len(entries.shape)
    if entries.coords is None and len(exact.axes) < order:
        filled = np.count_nonzero(entries.values) / entries.values.size
        if filled > DENSE and all(margin.targets.all() for margin in margins):
            for margin in margins if filled < 1 else ():
                _require_filled(margin, entries.values.any(summed_axes(margin.axes, order)))
            return _dense(entries, exact, free)
    return _sparse(exact, free)


def formulate_symmetric(entries: Entries, margin: Margin) -> Formulation:
    """Put each index below the cells that it takes part in. Empty indices are left out."""
    each_axis = [replace(margin, axes=(axis,)) for axis in range(len(entries.shape))]
    coords, values = cells_to_scale(each_axis)
    if not len(values):
        raise InputError(f"{entries.name} has no positive entry to balance.")
    live = np.zeros(entries.shape[0], bool)
    for axis in coords:
        live[axis] = True
    numbers = _numbers(live, 0)
    groups = np.append(np.arange(0, len(values), BATCH), len(values))
    cells = _single_cells(groups, np.stack([numbers[axis] for axis in coords]))
    values = np.ascontiguousarray(values)
    return Formulation(
        cells, values, None, [margin], [live], lambda k: [axis[k] for axis in coords]
    )


def _dense(entries: Entries, exact: Margin, free: list[Margin]) -> Formulation:
    axes = exact.axes + summed_axes(exact.axes, len(entries.shape))
    values = np.ascontiguousarray(entries.values.transpose(axes))
    *outer, width = values.shape
    grid = np.indices(outer, sparse=True)
    owners = np.zeros((len(free), *outer), np.uint32)
    strides = np.zeros(len(free), np.uint64)
    first = 0
    for number, margin in enumerate(free):
        steps = {a: math.prod(margin.targets.shape[k + 1 :]) for k, a in enumerate(margin.axes)}
        owners[number] = sum(
            (steps.get(axis, 0) * index for axis, index in zip(axes, grid, strict=False)), first
        )
        strides[number] = steps.get(axes[-1], 0)
        first += margin.targets.size
    lines = math.prod(outer)
    each = lines // exact.targets.size
    groups = np.arange(0, lines + 1, each)
    cells = Cells(groups, owners.reshape(len(free), lines), strides, width, each * width)

    def locate(cell: int) -> list[int]:
        index = np.unravel_index(cell, values.shape)
        return [int(index[k]) for k in np.argsort(axes)]

    live = [np.ones(margin.targets.shape, bool) for margin in free]
    return Formulation(cells, values.ravel(), exact, free, live, locate)


def _sparse(exact: Margin, free: list[Margin]) -> Formulation:
    coords, values = cells_to_scale([exact, *free])
    zeroed = not all(margin.targets.all() for margin in (exact, *free))
    order, starts = sort_into_groups(exact.owners(coords), exact.targets.size)
    _require_filled(exact, np.diff(starts) > 0, zeroed)
    owners = np.empty((len(free), len(values)), np.uint32)
    live = [np.asarray(margin.targets > 0) for margin in free]
    first = 0
    for number, margin in enumerate(free):
        flat = margin.owners(coords)
        _require_filled(margin, np.bincount(flat, minlength=margin.targets.size) > 0, zeroed)
        owners[number] = _numbers(live[number], first)[flat][order]
        first += int(live[number].sum())
    cells = _single_cells(np.append(0, starts[1:][np.diff(starts) > 0]), owners)
    return Formulation(
        cells, values[order], exact, free, live, lambda k: [axis[order[k]] for axis in coords]
    )


def _single_cells(groups: Indices, owners: NDArray[np.uint32]) -> Cells:
    return Cells(groups, owners, np.zeros(len(owners), np.uint64), 1, int(np.diff(groups).max()))


def _numbers(live: Mask, first: int) -> NDArray[np.uint32]:
    """Number the live sums from `first`; the others' numbers mean nothing."""
    return (np.cumsum(live) + (first - 1)).astype(np.uint32)


def _require_filled(margin: Margin, filled: Mask | np.bool_, zeroed: bool = False) -> None:
    empty = (margin.targets > 0).ravel() & ~filled.ravel()
    if empty.any():
        raise margin.empty(int(np.argmax(empty)), zeroed)
