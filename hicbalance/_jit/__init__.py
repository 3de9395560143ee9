"""Compiling loops with Numba. Every compiled function is marked with `kernel` or `inline`.

`cache.py` keeps compiled kernels on disk, and `precompile.py` compiles them ahead of time.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


class Numba:
    """Which parts of Numba this process has loaded. The memory budget must allow for the rest."""

    started = False  # Whether its runtime is loaded, which any kernel needs.
    compiled = False  # Whether its compiler is loaded too.
    # This is called before a kernel is compiled, so that a command can explain the wait.
    on_compile: Callable[[], object] = lambda: None


def kernel(function: Function) -> Function:
    """Mark a function that is compiled on first use, is cached on disk, and releases the GIL.

    Sums may be reordered so that they vectorise. The order is fixed at compile time, so it
    is the same on every run. NaN and infinity keep their meaning.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    dispatcher = numba.njit(function, **options)
    if is_jitted(dispatcher):  # NUMBA_DISABLE_JIT leaves it a plain function.
        # These names are private to Numba. If one moves, kernels are compiled in every run.
        with suppress(ImportError, AttributeError):
            dispatcher.compile = _ctrl_c_afterwards()(dispatcher.compile)
            from hicbalance._jit.cache import KernelCache

            # With `cache=True`, Numba would put its own cache here.
            dispatcher._cache = KernelCache(dispatcher)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Mark a helper that is compiled into the kernels that call it."""
    return cast(Function, numba.njit(function, inline="always"))


@contextmanager
def _ctrl_c_afterwards() -> Iterator[None]:
    """Hold back Ctrl-C until the block ends.

    Loading and compiling run many callbacks, in which a KeyboardInterrupt would be lost.
    """
    has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not has_default_handler or threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = []
    signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            raise KeyboardInterrupt
