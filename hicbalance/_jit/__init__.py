"""The one way this package compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from hicbalance._jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL.

    Sums may be reordered so that they vectorise. The order is fixed at compile time, so it
    is the same on every run. NaN and infinity keep their meaning.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    dispatcher = numba.njit(function, **options)
    dispatcher._cache = KernelCache(dispatcher)  # Where `cache=True` would put Numba's own.
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Mark a helper that is compiled into the kernels that call it."""
    return cast(Function, numba.njit(function, inline="always"))
