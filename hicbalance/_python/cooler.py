"""cooler's `balance_cooler`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hicbalance._arrays import Vector
from hicbalance._balance.decision import MAX_MADS, MIN_PARTNERS
from hicbalance._balance.options import Options
from hicbalance._balance.problem import Problem
from hicbalance._balance.result import with_details
from hicbalance._errors import InputError
from hicbalance._formats.cooler.matrix import is_cooler
from hicbalance._formats.record import require_column_name
from hicbalance._formats.safe import require_writable
from hicbalance._jobs.regions import bin_values
from hicbalance._jobs.tasks import Sample
from hicbalance._python import front
from hicbalance._python.front import Warner, public, running

_STATS = (
    "tol", "min_nnz", "min_count", "mad_max", "cis_only",
    "ignore_diags", "scale", "converged", "var", "divisive_weights",
)  # fmt: skip


@public
def balance_cooler(
    clr: Any,
    *,
    cis_only: bool = Options.cis_only,
    trans_only: bool = Options.trans_only,
    ignore_diags: int = Options.ignore_diags,
    mad_max: float = MAX_MADS,
    min_nnz: int = MIN_PARTNERS,
    min_count: float = Options.min_count,
    blacklist: ArrayLike | None = None,
    rescale_marginals: bool = True,
    x0: ArrayLike | None = None,
    tol: float = Options.tol,
    max_iters: int = Options.max_iters,
    chunksize: int | None = 10_000_000,
    map: Callable[..., Any] = map,
    use_lock: bool = False,
    store: bool = False,
    store_name: str = "weight",
) -> tuple[Vector, dict[str, Any]]:
    """Stand in for `cooler.balance_cooler`, with its arguments and its return value.

    `max_iters` counts Newton steps. `map` and `use_lock` are accepted and not needed: the work
    runs on threads. As in cooler, weights that do not converge are returned and stored after a
    ``ConvergenceWarning``, and `store` replaces an existing column.

    Returns
    -------
    bias : numpy.ndarray
        One weight a bin, NaN where masked.
    stats : dict
        The settings, with ``scale``, ``var`` and ``converged``.
    """
    if not is_cooler(clr):
        raise InputError("balance_cooler takes a cooler.Cooler. For a path, use balance.")
    if cis_only and trans_only:
        Warner().warn("trans_only is ignored, as in cooler, since cis_only is set too.")
    sample = Sample.of(clr)
    address = sample.address
    if store:
        require_column_name(store_name)
        require_writable(address.path)
    with running(
        preset="cooler",
        cis_only=cis_only, trans_only=trans_only and not cis_only, ignore_diags=ignore_diags or 0,
        mad_max=mad_max, min_nnz=min_nnz, min_count=min_count or 0, blacklist=blacklist,
        tol=tol, max_iters=max_iters, chunksize=chunksize,
    ) as runner:  # fmt: skip
        with sample.open() as matrix:
            problem = _start_at(x0, runner.problem(matrix))
        result, origin = runner.balance(sample, problem)
    if not rescale_marginals:
        settings, scale = result.details.settings, result.details.blocks.scale
        assert settings
        scale = np.repeat(scale, np.diff(result.details.genome.offsets)) if cis_only else scale
        asked, used = (replace(o, scale="counts") for o in (settings.asked, settings.used))
        settings = replace(settings, asked=asked, used=used)
        result = replace(result, weights=result.weights * np.sqrt(scale))
        result = with_details(result, settings=settings)
    for message in result.warnings:
        runner.progress.warn(f"{address}: {message}")
    if not result.converged:
        import cooler

        # The module's name differs between cooler's releases.
        category = import_module(cooler.balance_cooler.__module__).ConvergenceWarning
        warnings.warn(f"{address}: {result.message}", category, stacklevel=2)
    if store:
        front.store(address, origin, result, store_name, True, "store_final")
    return result.weights.copy(), {name: result.stats[name] for name in _STATS}


def _start_at(x0: ArrayLike | None, problem: Problem) -> Problem:
    if x0 is None:
        return problem
    start = bin_values(x0, problem.genome.bins, "x0")
    masked = start == 0 if problem.blacklist is None else problem.blacklist | (start == 0)
    return replace(problem, start=start, blacklist=masked if masked.any() else problem.blacklist)
