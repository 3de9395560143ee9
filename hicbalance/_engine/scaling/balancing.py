"""Scale a nonnegative matrix, or a tensor of any order, to chosen sums."""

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
from hicbalance._engine.scaling.factors import Algorithm, Controls, solve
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
        raise InputError(f"A has shape {entries.shape}, which is no matrix. Use balance_tensor.")
    rows, columns = _rows_and_columns(entries, row_sums, col_sums)
    require_agreement([rows, columns])
    form = formulate(entries, [rows, columns])
    components = require_scalable(rows, columns)
    factors, solution = solve(form, controls)
    logs = _share_equally(factors[rows], factors[columns], components)
    return MatrixScaling(((0,), (1,)), logs, solution.converged, solution.history, entries)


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
        Find one weight an index, shared by all axes, so that each slice ``T[i]`` sums to its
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
        One factor a margin, or with `symmetric` the same weights for each axis;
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
        if len(set(entries.shape)) > 1:
            raise InputError(f"T has shape {entries.shape}, but symmetric=True needs equal sides.")
        shared = Margin.read(entries, (0,), 1.0 if targets is None else targets, "targets")
        form = formulate_symmetric(entries, shared)
        axes: list[Axes] = [(axis,) for axis in range(len(entries.shape))]
        sums = [shared] * len(axes)
    else:
        sums = _margins(entries, margins, targets)
        form = formulate(entries, sums)
        axes = [margin.axes for margin in sums]
    if len(entries.shape) == 2 and not symmetric and sorted(axes) == [(0,), (1,)]:
        require_scalable(*sorted(sums, key=lambda margin: margin.axes))
    else:
        require_bounded_factors(form)
    factors, solution = solve(form, controls)
    logs = tuple(factors[margin] for margin in sums)
    return Scaling(tuple(axes), logs, solution.converged, solution.history, entries)


def _rows_and_columns(
    entries: Entries, row_sums: ArrayLike | None, col_sums: ArrayLike | None
) -> tuple[Margin, Margin]:
    height, width = entries.shape
    if row_sums is None:
        row_sums = 1.0
        if col_sums is not None:
            row_sums = Margin.read(entries, (1,), col_sums, "col_sums").targets.sum() / height
    rows = Margin.read(entries, (0,), row_sums, "row_sums")
    if col_sums is None:
        col_sums = rows.targets.sum() / width
    return rows, Margin.read(entries, (1,), col_sums, "col_sums")


def _share_equally(rows: Vector, columns: Vector, components: Indices) -> tuple[Vector, Vector]:
    """Fix the constant that each component's rows can trade with its columns."""
    count = int(components.max()) + 1
    ours, theirs = np.split(components, [len(rows)])

    def means(logs: Vector, labels: Indices) -> Vector:
        live = np.isfinite(logs)
        sizes = np.bincount(labels[live], minlength=count)
        return np.bincount(labels[live], logs[live], count) / np.maximum(sizes, 1)

    shift = (means(columns, theirs) - means(rows, ours)) / 2
    return rows + shift[ours], columns - shift[theirs]


def _margins(
    entries: Entries, margins: Sequence[Sequence[int] | int] | None, targets: Any
) -> list[Margin]:
    order = len(entries.shape)
    fibers = [summed_axes((axis,), order) for axis in range(order)]
    kept = fibers if margins is None else read_axes(margins, order)
    if targets is None:
        if margins is None and len(set(entries.shape)) > 1:
            raise InputError(
                f"T has shape {entries.shape}: with unequal sides the fibers cannot all sum to 1. "
                "Give targets."
            )
        targets = [1.0] * len(kept)
    try:
        given = list(targets)
    except TypeError:
        given = [targets] * len(kept)
    if len(given) != len(kept):
        raise InputError(f"targets has {len(given)} items, but there are {len(kept)} margins.")
    sums = [Margin.read(entries, axes, given[k], f"targets[{k}]") for k, axes in enumerate(kept)]
    for margin in sums:
        require_enough_cells(margin)
    require_agreement(sums)
    return sums
