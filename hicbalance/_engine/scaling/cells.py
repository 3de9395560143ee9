"""The sparse zeta matrix of an array's cells, and the passes over it."""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Indices, Vector
from hicbalance._engine.solver.sketch import OCTAVES, octave
from hicbalance._jit import inline, kernel

# Cells below exp(FLUSH) count as zero: subnormal numbers would slow every later pass.
FLUSH = -450.0


class Cells(NamedTuple):
    """Which unknowns lie below which cells.

    Cells come in lines of `width`, and group g is lines `groups[g]` to `groups[g + 1]`. In
    margin m, cell k of a line lies above unknown `owners[m, line] + k * strides[m]`. So a dense
    array needs one index a line, and a sparse one has lines of a single cell.
    """

    groups: Indices
    owners: NDArray[np.uint32]
    strides: NDArray[np.uint64]
    width: int
    longest: int  # The cells of the largest group.


# A pass takes a group at a time through a buffer that stays in cache. Indices are unsigned
# because Numba's test for negative ones stops loops from vectorising.


@inline
def _span(cells: Cells, group: int) -> tuple[uint64, uint64]:
    first, last = cells.groups[group], cells.groups[group + 1]
    return uint64(first * cells.width), uint64((last - first) * cells.width)


@inline
def _gather(cells: Cells, group: int, vector: Vector, buffer: Vector, multiply: bool) -> None:
    """Add to each cell of the buffer the entries below it, or multiply it by them."""
    first, width = uint64(cells.groups[group]), uint64(cells.width)
    lines = uint64(cells.groups[group + 1]) - first
    for margin in range(len(cells.owners)):
        if cells.width == 1:
            for k in range(lines):
                x = vector[cells.owners[margin, first + k]]
                buffer[k] = buffer[k] * x if multiply else buffer[k] + x
            continue
        stride = cells.strides[margin]
        for line in range(lines):
            base, to = uint64(cells.owners[margin, first + line]), line * width
            if stride == 1:
                for k in range(width):
                    x = vector[base + k]
                    buffer[to + k] = buffer[to + k] * x if multiply else buffer[to + k] + x
            else:
                for k in range(width):
                    x = vector[base + k * stride]
                    buffer[to + k] = buffer[to + k] * x if multiply else buffer[to + k] + x


@inline
def _scatter(cells: Cells, group: int, buffer: Vector, out: Vector) -> None:
    """Add each cell of the buffer to the entries below it."""
    first, width = uint64(cells.groups[group]), uint64(cells.width)
    lines = uint64(cells.groups[group + 1]) - first
    for margin in range(len(cells.owners)):
        if cells.width == 1:
            for k in range(lines):
                out[cells.owners[margin, first + k]] += buffer[k]
            continue
        stride = cells.strides[margin]
        for line in range(lines):
            base, at = uint64(cells.owners[margin, first + line]), line * width
            if stride == 0:
                total = 0.0
                for k in range(width):
                    total += buffer[at + k]
                out[base] += total
            elif stride == 1:
                for k in range(width):
                    out[base + k] += buffer[at + k]
            else:
                for k in range(width):
                    out[base + k * stride] += buffer[at + k]


@kernel
def absorb(
    cells: Cells, values: Vector, power: float, theta: Vector, out: Vector, shifts: Vector
) -> None:
    """Write values**power · exp(Zθ), by way of logs.

    Unless `shifts` is empty, divide each group by its largest cell, whose log goes there.
    """
    buffer = np.empty(cells.longest)
    for group in range(len(cells.groups) - 1):
        at, count = _span(cells, group)
        for k in range(count):
            buffer[k] = power * np.log(values[at + k]) if values[at + k] > 0 else -np.inf
        _gather(cells, group, theta, buffer, False)
        shift = 0.0
        if len(shifts):
            shift = shifts[group] = buffer[:count].max()
        for k in range(count):
            out[at + k] = np.exp(buffer[k] - shift) if buffer[k] - shift > FLUSH else 0.0


@kernel
def weigh(
    cells: Cells,
    values: Vector,
    factors: Vector,
    totals: Vector,
    sums: Vector,
    eta: Vector,
    p: Vector,
) -> None:
    """Multiply the values by their factors, write each group's sum, and add Zᵀp to `eta`.

    Groups are rescaled to their `totals`, and the cells stored in `p`, unless those are empty.
    """
    buffer = np.empty(cells.longest)
    for group in range(len(cells.groups) - 1):
        at, count = _span(cells, group)
        for k in range(count):
            buffer[k] = values[at + k]
        _gather(cells, group, factors, buffer, True)
        total = 0.0
        for k in range(count):
            total += buffer[k]
        sums[group] = total
        if len(totals):
            scale = totals[group] / total
            for k in range(count):
                buffer[k] *= scale
        if len(p):
            for k in range(count):
                p[at + k] = buffer[k]
        _scatter(cells, group, buffer, eta)


@inline
def _rates(
    cells: Cells, group: int, p: Vector, totals: Vector, vector: Vector, buffer: Vector
) -> float:
    """Write the group's Z·vector to the buffer, and return what rescaling takes off it."""
    at, count = _span(cells, group)
    for k in range(count):
        buffer[k] = 0.0
    _gather(cells, group, vector, buffer, False)
    mean = 0.0
    if len(totals):
        for k in range(count):
            mean += p[at + k] * buffer[k]
        mean /= totals[group]
    return mean


@kernel
def product(cells: Cells, p: Vector, totals: Vector, vector: Vector, out: Vector) -> None:
    """Add (∂η/∂θ)·vector to `out`."""
    buffer = np.empty(cells.longest)
    for group in range(len(cells.groups) - 1):
        at, count = _span(cells, group)
        mean = _rates(cells, group, p, totals, vector, buffer)
        for k in range(count):
            buffer[k] = p[at + k] * (buffer[k] - mean)
        _scatter(cells, group, buffer, out)


@kernel
def steepest_fall(cells: Cells, p: Vector, totals: Vector, vector: Vector) -> tuple[float, int]:
    """Return the fastest fall of any log p along `vector`, and its cell."""
    buffer = np.empty(cells.longest)
    fall, cell = 0.0, 0
    for group in range(len(cells.groups) - 1):
        at, count = _span(cells, group)
        mean = _rates(cells, group, p, totals, vector, buffer)
        for k in range(count):
            if mean - buffer[k] > fall and p[at + k] > 0:
                fall, cell = mean - buffer[k], int(np.int64(at + k))
    return fall, cell


@kernel
def rank_cells(cells: Cells, p: Vector, totals: Vector, inverses: Vector, out: Bytes) -> Indices:
    """Write the octave of each cell's shares in its sums, given their `inverses`. Count them."""
    counts = np.zeros(OCTAVES + 1, np.int64)
    buffer = np.empty(cells.longest)
    for group in range(len(cells.groups) - 1):
        at, count = _span(cells, group)
        buffer[:count] = 1 / totals[group] if len(totals) else 0.0
        _gather(cells, group, inverses, buffer, False)
        for k in range(count):
            out[at + k] = octave(p[at + k] * buffer[k])
            counts[out[at + k]] += 1
    return counts


@kernel
def sort_into_groups(labels: Indices, count: int) -> tuple[Indices, Indices]:
    """Return the stable order of labels below `count`, and where each label starts in it."""
    starts = np.zeros(count + 1, np.int64)
    for label in labels:
        starts[label + 1] += 1
    starts = np.cumsum(starts)
    order, free = np.empty(len(labels), np.int64), starts.copy()
    for k, label in enumerate(labels):
        order[free[label]] = k
        free[label] += 1
    return order, starts
