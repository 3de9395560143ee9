"""Scale a nonnegative tensor of any order to chosen margins."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from hicbalance._engine.scaling.bottleneck import require_scalable
from hicbalance._engine.scaling.entries import Axes, Entries, summed_axes
from hicbalance._engine.scaling.factors import Algorithm, Controls, solve
from hicbalance._engine.scaling.formulation import formulate, formulate_symmetric
from hicbalance._engine.scaling.margins import (
    Margin,
    read_axes,
    require_agreement,
    require_enough_cells,
)
from hicbalance._engine.scaling.results import Scaling
from hicbalance._engine.scaling.runaway import require_bounded_factors
from hicbalance._errors import InputError, OptionError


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
