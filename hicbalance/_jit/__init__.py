"""The one way this package compiles a loop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


class Numba:
    """How much of Numba has taken its memory so far, and whom to tell of a wait for it."""

    started = False  # Its runtime, which any kernel needs.
    compiled = False  # All that compiles.
    on_compile: Callable[[], object] = lambda: None  # Called before a kernel is compiled.


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL.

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

            dispatcher._cache = KernelCache(dispatcher)  # Where `cache=True` puts Numba's own.
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Mark a helper that is compiled into the kernels that call it."""
    return cast(Function, numba.njit(function, inline="always"))


@contextmanager
def _ctrl_c_afterwards() -> Iterator[None]:
    """Loading and compiling run many callbacks, in which a KeyboardInterrupt would be lost."""
    raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not raises or threading.current_thread() is not threading.main_thread():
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
