"""A replacement for cooler's `balance_cooler`, with the same signature."""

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
from hicbalance._balance.result import Result, with_details
from hicbalance._errors import InputError
from hicbalance._formats.cooler.matrix import is_cooler
from hicbalance._formats.record import require_column_name
from hicbalance._formats.safe import require_writable
from hicbalance._jobs.regions import bin_values
from hicbalance._jobs.tasks import Sample
from hicbalance._python.front import PythonProgress, public, start_runner
from hicbalance._python.returning import store_result

# cooler returns these statistics, in this order.
_COOLER_STATS = (
    "tol",
    "min_nnz",
    "min_count",
    "mad_max",
    "cis_only",
    "ignore_diags",
    "scale",
    "converged",
    "var",
    "divisive_weights",
)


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
    """Replace `cooler.balance_cooler`: it has the same arguments and returns the same things.

    `max_iters` counts Newton steps. `map` and `use_lock` are accepted but not needed, since the
    work runs on threads. As in cooler, weights that do not converge are still returned and stored,
    after a ``ConvergenceWarning``, and `store` replaces an existing column.

    Returns
    -------
    bias : numpy.ndarray
        One weight per bin, with NaN for masked bins.
    stats : dict
        The settings that were used, with ``scale``, ``var`` and ``converged``.
    """
    if not is_cooler(clr):
        raise InputError("balance_cooler takes a cooler.Cooler. For a path, use balance.")
    if cis_only and trans_only:
        PythonProgress().warn("trans_only is ignored, as in cooler, since cis_only is set too.")
        trans_only = False
    sample = Sample.of(clr)
    address = sample.address
    if store:
        require_column_name(store_name)
        require_writable(address.path)

    keywords = {
        "preset": "cooler",
        "cis_only": cis_only,
        "trans_only": trans_only,
        "ignore_diags": ignore_diags or 0,
        "mad_max": mad_max,
        "min_nnz": min_nnz,
        "min_count": min_count or 0,
        "blacklist": blacklist,
        "tol": tol,
        "max_iters": max_iters,
        "chunksize": chunksize,
    }
    with start_runner(keywords) as runner:
        with sample.open() as matrix:
            problem = runner.problem(matrix)
            if x0 is not None:
                problem = _starting_at(x0, problem)
        result, origin = runner.balance(sample, problem)
    if not rescale_marginals:
        result = _scaled_to_counts(result, cis_only=cis_only)

    for message in result.warnings:
        runner.progress.warn(f"{address}: {message}")
    if not result.converged:
        warnings.warn(f"{address}: {result.message}", _convergence_warning(), stacklevel=2)
    if store:
        store_result(address, origin, result, store_name, force=True, policy="store_final")
    stats = result.stats
    return result.weights.copy(), {name: stats[name] for name in _COOLER_STATS}


def _starting_at(x0: ArrayLike, problem: Problem) -> Problem:
    """Start the solver at these weights. As in cooler, a bin that starts at 0 or NaN is masked."""
    start = bin_values(x0, problem.genome.bins, "x0")
    blacklist = problem.blacklist
    is_zero = start == 0
    if is_zero.any():
        blacklist = is_zero if blacklist is None else blacklist | is_zero
    return replace(problem, start=start, blacklist=blacklist)


def _scaled_to_counts(result: Result, *, cis_only: bool) -> Result:
    """Rescale the weights, so that the balanced rows sum to their mean count and not to 1."""
    scale = result.details.blocks.scale
    if cis_only:
        bins_per_chromosome = np.diff(result.details.genome.offsets)
        scale = np.repeat(scale, bins_per_chromosome)
    result = replace(result, weights=result.weights * np.sqrt(scale))

    settings = result.details.settings
    assert settings
    asked = replace(settings.asked, scale="counts")
    used = replace(settings.used, scale="counts")
    return with_details(result, settings=replace(settings, asked=asked, used=used))


def _convergence_warning() -> type[Warning]:
    """Return cooler's own class of warning, whose module differs between cooler's releases."""
    import cooler

    module = import_module(cooler.balance_cooler.__module__)
    category: type[Warning] = module.ConvergenceWarning
    return category
