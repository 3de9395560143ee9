"""Scale the rows and columns of any nonnegative matrix."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hicbalance._arrays import Indices, Vector
from hicbalance._engine.scaling.bottleneck import require_scalable
from hicbalance._engine.scaling.entries import Entries
from hicbalance._engine.scaling.factors import Algorithm, Controls, solve
from hicbalance._engine.scaling.formulation import formulate
from hicbalance._engine.scaling.margins import Margin, require_agreement
from hicbalance._engine.scaling.results import MatrixScaling
from hicbalance._errors import InputError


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
    rows, columns = _margins(entries, row_sums, col_sums)
    require_agreement([rows, columns])
    form = formulate(entries, [rows, columns])
    components = require_scalable(rows, columns)
    factors, solution = solve(form, controls)
    logs = _share_equally(factors[rows], factors[columns], components)
    return MatrixScaling(((0,), (1,)), logs, solution.converged, solution.history, entries)


def _margins(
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
