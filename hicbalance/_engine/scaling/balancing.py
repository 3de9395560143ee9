"""The public functions that scale a nonnegative matrix, or a tensor, to chosen sums."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hicbalance._arrays import Indices, Vector
from hicbalance._engine.scaling.bottleneck import require_scalable
from hicbalance._engine.scaling.entries import (
    Axes,
    Entries,
    Margin,
    read_axes,
    require_agreement,
    require_enough_cells,
    summed_axes,
)
from hicbalance._engine.scaling.factors import Algorithm, Controls, find_factors
from hicbalance._engine.scaling.formulation import formulate, formulate_symmetric
from hicbalance._engine.scaling.results import MatrixScaling, Scaling
from hicbalance._engine.scaling.runaway import require_bounded_factors
from hicbalance._errors import InputError, OptionError


def balance_matrix(
    A: Any,
    row_sums: ArrayLike | None = None,
    col_sums: ArrayLike | None = None,
    *,
    method: Algorithm = Controls.method,
    rtol: float = Controls.rtol,
    max_passes: int = Controls.max_passes,
) -> MatrixScaling:
    """Find row and column factors that give a matrix the wanted sums.

    Parameters
    ----------
    A : array_like or SciPy sparse array or matrix
        A nonnegative matrix of any shape.
    row_sums, col_sums : float or array_like, optional
        Nonnegative targets with the same total. One that is left out shares the other's total
        equally. If both are, rows sum to 1, so a square matrix becomes doubly stochastic.
    method : {"newton", "sinkhorn"}
        Newton's method, or Sinkhorn–Knopp as a baseline.
    rtol : float
        The largest relative error allowed in any sum.
    max_passes : int
        Give up after about this many passes over the matrix.

    Returns
    -------
    MatrixScaling
        The factors and their logs; ``balanced()`` returns the scaled matrix.

    Raises
    ------
    InputError
        If an entry is negative or not finite, a row or column is empty, or the totals differ.
    ConvergenceError
        If no exact scaling exists. The message names the rows, columns or entries at fault.

    Warns
    -----
    HicBalanceWarning
        If the solver stops short of `rtol`. Then ``converged`` is False.
    """
    controls = Controls(method, rtol, max_passes)
    entries = Entries.read(A, "A")
    if len(entries.shape) != 2:
        raise InputError(f"A has shape {entries.shape}, so it is not a matrix. Use balance_tensor.")
    rows, columns = _rows_and_columns(entries, row_sums, col_sums)
    require_agreement([rows, columns])
    form = formulate(entries, [rows, columns])
    components = require_scalable(rows, columns)
    by_margin, solution = find_factors(form, controls)
    log_factors = _share_equally(by_margin[rows], by_margin[columns], components)
    axes = (rows.axes, columns.axes)
    return MatrixScaling(axes, log_factors, solution.converged, solution.history, entries)


def balance_tensor(
    T: Any,
    targets: Sequence[ArrayLike] | ArrayLike | None = None,
    *,
    margins: Sequence[Sequence[int] | int] | None = None,
    symmetric: bool = False,
    method: Algorithm = Controls.method,
    rtol: float = Controls.rtol,
    max_passes: int = Controls.max_passes,
) -> Scaling:
    """Find factors that give a tensor the wanted sums: by default, 1 along every fiber.

    Parameters
    ----------
    T : array_like or scipy.sparse.coo_array
        A nonnegative tensor of order N ≥ 2. A sparse one is never made dense.
    targets : sequence of float or array_like, optional
        For each margin, the sums to reach: one number, or an array over its axes. The default
        is 1, which needs equal sides. With `symmetric`, just one number or one vector.
    margins : sequence of tuple of int, optional
        The axes that each margin keeps, in increasing order. By default margin k keeps all
        but axis k, so that its targets are those of ``T.sum(axis=k)``.
    symmetric : bool
        Find one weight per index, shared by all axes, so that each slice ``T[i]`` sums to its
        target. T is read as the mean of its transposes, so a contact may be stored once, in any
        order. Empty indices are masked with a weight of NaN.
    method : {"newton", "sinkhorn"}
        Newton's method, or iterative proportional fitting as a baseline.
    rtol : float
        The largest relative error allowed in any sum.
    max_passes : int
        Give up after about this many passes over the tensor.

    Returns
    -------
    Scaling
        One factor per margin, or with `symmetric` the same weights for each axis;
        ``balanced()`` returns the scaled tensor.

    Raises
    ------
    InputError
        If an entry is negative or not finite, a fiber is empty, or targets contradict each other.
    ConvergenceError
        If the factors run away because no exact scaling exists.

    Warns
    -----
    HicBalanceWarning
        If the solver stops short of `rtol`. Then ``converged`` is False.
    """
    controls = Controls(method, rtol, max_passes)
    entries = Entries.read(T, "T")
    if symmetric:
        if margins is not None:
            raise OptionError("margins cannot be chosen with symmetric=True; give only one.")
        shared = _read_symmetric_margin(entries, targets)
        form = formulate_symmetric(entries, shared)
        require_bounded_factors(form)
        axes: list[Axes] = [(axis,) for axis in range(len(entries.shape))]
        factor_margins = [shared] * len(axes)
    else:
        factor_margins = _read_margins(entries, margins, targets)
        form = formulate(entries, factor_margins)
        axes = [margin.axes for margin in factor_margins]
        if len(entries.shape) == 2 and sorted(axes) == [(0,), (1,)]:
            # For a matrix there is an exact test, which also names the entries at fault.
            rows, columns = sorted(factor_margins, key=lambda margin: margin.axes)
            require_scalable(rows, columns)
        else:
            require_bounded_factors(form)
    by_margin, solution = find_factors(form, controls)
    log_factors = tuple(by_margin[margin] for margin in factor_margins)
    return Scaling(tuple(axes), log_factors, solution.converged, solution.history, entries)


def _rows_and_columns(
    entries: Entries, row_sums: ArrayLike | None, col_sums: ArrayLike | None
) -> tuple[Margin, Margin]:
    """Read a matrix's targets. A side that has none shares the other's total equally."""
    height, width = entries.shape
    if row_sums is None and col_sums is None:
        row_sums = 1.0
    elif row_sums is None:
        total = Margin.read(entries, (1,), col_sums, "col_sums").targets.sum()
        row_sums = total / height
    rows = Margin.read(entries, (0,), row_sums, "row_sums")
    if col_sums is None:
        col_sums = rows.targets.sum() / width
    columns = Margin.read(entries, (1,), col_sums, "col_sums")
    return rows, columns


def _share_equally(
    row_logs: Vector, column_logs: Vector, components: Indices
) -> tuple[Vector, Vector]:
    """Give the rows and the columns of each connected component the same mean log factor.

    A component's row factors can be multiplied by any constant, if its column factors are divided
    by it. Fixing that constant makes the factors independent of the solver's path.
    """
    count = int(components.max()) + 1
    row_components, column_components = np.split(components, [len(row_logs)])

    def component_means(logs: Vector, labels: Indices) -> Vector:
        is_finite = np.isfinite(logs)
        sizes = np.bincount(labels[is_finite], minlength=count)
        totals = np.bincount(labels[is_finite], logs[is_finite], count)
        return totals / np.maximum(sizes, 1)

    row_means = component_means(row_logs, row_components)
    column_means = component_means(column_logs, column_components)
    shifts = (column_means - row_means) / 2
    return row_logs + shifts[row_components], column_logs - shifts[column_components]


def _has_equal_sides(entries: Entries) -> bool:
    return len(set(entries.shape)) == 1


def _read_symmetric_margin(entries: Entries, targets: Any) -> Margin:
    if not _has_equal_sides(entries):
        raise InputError(f"T has shape {entries.shape}, but symmetric=True needs equal sides.")
    return Margin.read(entries, (0,), 1.0 if targets is None else targets, "targets")


def _read_margins(
    entries: Entries, margins: Sequence[Sequence[int] | int] | None, targets: Any
) -> list[Margin]:
    """Pair each of a tensor's margins with its targets, and check that they can all be met."""
    order = len(entries.shape)
    if margins is not None:
        kept_axes = read_axes(margins, order)
    elif targets is None and not _has_equal_sides(entries):
        raise InputError(
            f"T has shape {entries.shape}: with unequal sides the fibers cannot all sum to 1. "
            "Give targets."
        )
    else:
        kept_axes = [summed_axes((axis,), order) for axis in range(order)]

    if targets is None:
        targets = 1.0
    try:
        given = list(targets)
    except TypeError:  # One number serves every margin.
        given = [targets] * len(kept_axes)
    if len(given) != len(kept_axes):
        raise InputError(f"targets has {len(given)} items, but there are {len(kept_axes)} margins.")

    checked = []
    for number, axes in enumerate(kept_axes):
        checked.append(Margin.read(entries, axes, given[number], f"targets[{number}]"))
    for margin in checked:
        require_enough_cells(margin)
    require_agreement(checked)
    return checked
