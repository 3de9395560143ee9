"""How an array's cells belong to its sums, and the compiled passes over them.

A pass takes one group of cells at a time through a buffer that stays in the cache. Indices are
unsigned, because Numba's test for negative ones stops loops from vectorising.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from hicbalance._arrays import Bytes, Indices, Vector
from hicbalance._engine.solver.sketch import OCTAVES, octave
from hicbalance._jit import inline, kernel

# Cells whose log is below this count as zero, since subnormal numbers would slow every later pass.
MIN_LOG_CELL = -450.0


class Cells(NamedTuple):
    """The matrix Z, which says by which unknowns each cell is multiplied.

    Cells come in lines of `width`, and group g is lines `groups[g]` to `groups[g + 1]`. In
    margin m, cell k of a line has the unknown `owners[m, line] + k * strides[m]`. So a dense
    array needs only one index per line, and a sparse one has lines of a single cell.
    """

    groups: Indices
    owners: NDArray[np.uint32]
    strides: NDArray[np.uint64]
    width: int
    largest_group: int  # The number of cells in the largest group.


@inline
def _span(cells: Cells, group: int) -> tuple[uint64, uint64]:
    """Return the first cell of a group, and its number of cells."""
    first_line = cells.groups[group]
    lines = cells.groups[group + 1] - first_line
    return uint64(first_line * cells.width), uint64(lines * cells.width)


@inline
def _gather(cells: Cells, group: int, vector: Vector, buffer: Vector, multiply: bool) -> None:
    """Add to each cell of the buffer its unknowns' entries of `vector`, or multiply it by them.

    The common strides have loops of their own, so that those vectorise.
    """
    first = uint64(cells.groups[group])
    width = uint64(cells.width)
    lines = uint64(cells.groups[group + 1]) - first
    for margin in range(len(cells.owners)):
        if cells.width == 1:
            for k in range(lines):
                x = vector[cells.owners[margin, first + k]]
                buffer[k] = buffer[k] * x if multiply else buffer[k] + x
            continue
        stride = cells.strides[margin]
        for line in range(lines):
            base = uint64(cells.owners[margin, first + line])
            at = line * width
            if stride == 1:
                for k in range(width):
                    x = vector[base + k]
                    buffer[at + k] = buffer[at + k] * x if multiply else buffer[at + k] + x
            else:
                for k in range(width):
                    x = vector[base + k * stride]
                    buffer[at + k] = buffer[at + k] * x if multiply else buffer[at + k] + x


@inline
def _scatter(cells: Cells, group: int, buffer: Vector, out: Vector) -> None:
    """Add each cell of the buffer to its unknowns' entries of `out`."""
    first = uint64(cells.groups[group])
    width = uint64(cells.width)
    lines = uint64(cells.groups[group + 1]) - first
    for margin in range(len(cells.owners)):
        if cells.width == 1:
            for k in range(lines):
                out[cells.owners[margin, first + k]] += buffer[k]
            continue
        stride = cells.strides[margin]
        for line in range(lines):
            base = uint64(cells.owners[margin, first + line])
            at = line * width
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
    cells: Cells, values: Vector, power: float, theta: Vector, out: Vector, log_divisors: Vector
) -> None:
    """Write values**power · exp(Zθ) to `out`, by way of logs so that nothing overflows.

    Unless `log_divisors` is empty, divide each group by its largest cell, whose log goes there.
    """
    buffer = np.empty(cells.largest_group)
    for group in range(len(cells.groups) - 1):
        start, count = _span(cells, group)
        for k in range(count):
            value = values[start + k]
            buffer[k] = power * np.log(value) if value > 0 else -np.inf
        _gather(cells, group, theta, buffer, False)
        log_divisor = 0.0
        if len(log_divisors):
            log_divisor = buffer[:count].max()
            log_divisors[group] = log_divisor
        for k in range(count):
            log_cell = buffer[k] - log_divisor
            out[start + k] = np.exp(log_cell) if log_cell > MIN_LOG_CELL else 0.0


@kernel
def scale_cells(
    cells: Cells,
    values: Vector,
    factors: Vector,
    totals: Vector,
    sums: Vector,
    eta: Vector,
    p: Vector,
) -> None:
    """Multiply the values by their factors, write each group's sum to `sums`, and add to `eta`.

    Unless `totals` is empty, each group is first rescaled to its total. Unless `p` is empty, the
    scaled cells are stored there.
    """
    buffer = np.empty(cells.largest_group)
    for group in range(len(cells.groups) - 1):
        start, count = _span(cells, group)
        for k in range(count):
            buffer[k] = values[start + k]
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
                p[start + k] = buffer[k]
        _scatter(cells, group, buffer, eta)


@inline
def _rates(
    cells: Cells, group: int, p: Vector, totals: Vector, vector: Vector, buffer: Vector
) -> float:
    """Write to the buffer how fast the log of each cell changes as θ moves along `vector`.

    Return the group's mean rate, which rescaling it to its total takes off every cell again.
    """
    start, count = _span(cells, group)
    for k in range(count):
        buffer[k] = 0.0
    _gather(cells, group, vector, buffer, False)
    mean = 0.0
    if len(totals):
        for k in range(count):
            mean += p[start + k] * buffer[k]
        mean /= totals[group]
    return mean


@kernel
def add_jacobian_product(
    cells: Cells, p: Vector, totals: Vector, vector: Vector, out: Vector
) -> None:
    """Add (∂η/∂θ)·vector to `out`."""
    buffer = np.empty(cells.largest_group)
    for group in range(len(cells.groups) - 1):
        start, count = _span(cells, group)
        mean = _rates(cells, group, p, totals, vector, buffer)
        for k in range(count):
            buffer[k] = p[start + k] * (buffer[k] - mean)
        _scatter(cells, group, buffer, out)


@kernel
def steepest_fall(cells: Cells, p: Vector, totals: Vector, vector: Vector) -> tuple[float, int]:
    """Return the fastest rate at which the log of a cell falls along `vector`, and that cell."""
    buffer = np.empty(cells.largest_group)
    fall = 0.0
    cell = 0
    for group in range(len(cells.groups) - 1):
        start, count = _span(cells, group)
        mean = _rates(cells, group, p, totals, vector, buffer)
        for k in range(count):
            if mean - buffer[k] > fall and p[start + k] > 0:
                fall = mean - buffer[k]
                cell = int(np.int64(start + k))
    return fall, cell


@kernel
def rank_cells(
    cells: Cells, p: Vector, totals: Vector, inverse_sums: Vector, out: Bytes
) -> Indices:
    """Rank each cell by its shares in the sums that it belongs to, added up.

    Write to `out` the octave of that total, which is how many halvings it lies below 1. Return the
    number of cells in each octave.
    """
    counts = np.zeros(OCTAVES + 1, np.int64)
    buffer = np.empty(cells.largest_group)
    for group in range(len(cells.groups) - 1):
        start, count = _span(cells, group)
        buffer[:count] = 1 / totals[group] if len(totals) else 0.0
        _gather(cells, group, inverse_sums, buffer, False)
        for k in range(count):
            out[start + k] = octave(p[start + k] * buffer[k])
            counts[out[start + k]] += 1
    return counts


@kernel
def sort_into_groups(labels: Indices, count: int) -> tuple[Indices, Indices]:
    """Sort labels from 0 to `count` − 1. Return their stable order, and where each label starts."""
    starts = np.zeros(count + 1, np.int64)
    for label in labels:
        starts[label + 1] += 1
    starts = np.cumsum(starts)
    order = np.empty(len(labels), np.int64)
    cursors = starts.copy()
    for k, label in enumerate(labels):
        order[cursors[label]] = k
        cursors[label] += 1
    return order, starts
