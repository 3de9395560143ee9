"""Balance Hi-C contact maps, matrices and tensors by Newton's method.

The names in `__all__`, and the modules `poset` and `plot`, are the public interface. Names that
begin with an underscore may change in any release.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from hicbalance._errors import (
    ConvergenceError,
    HicBalanceError,
    HicBalanceWarning,
    InputError,
    StorageError,
)
from hicbalance._version import __version__

if _TYPE_CHECKING:
    from hicbalance._balance.reasons import Reason
    from hicbalance._balance.result import Result
    from hicbalance._engine.scaling.balancing import balance_matrix, balance_tensor
    from hicbalance._python.balancing import balance, balance_file, balance_together
    from hicbalance._python.building import convert, match, zoomify
    from hicbalance._python.cooler import balance_cooler
    from hicbalance._python.iced import ICE_normalization, filter_low_counts
    from hicbalance._python.replicates import scc
    from hicbalance._python.stored import check, export, load, report

__all__ = [
    "ConvergenceError",
    "HicBalanceError",
    "HicBalanceWarning",
    "ICE_normalization",
    "InputError",
    "Reason",
    "Result",
    "StorageError",
    "__version__",
    "balance",
    "balance_cooler",
    "balance_file",
    "balance_matrix",
    "balance_tensor",
    "balance_together",
    "check",
    "convert",
    "export",
    "filter_low_counts",
    "load",
    "match",
    "report",
    "scc",
    "zoomify",
]

# Each name is imported on first use, so that a command imports only what it runs.
_MODULE_OF = {
    "ICE_normalization": "_python.iced",
    "Reason": "_balance.reasons",
    "Result": "_balance.result",
    "balance": "_python.balancing",
    "balance_cooler": "_python.cooler",
    "balance_file": "_python.balancing",
    "balance_together": "_python.balancing",
    "balance_matrix": "_engine.scaling.balancing",
    "balance_tensor": "_engine.scaling.balancing",
    "check": "_python.stored",
    "convert": "_python.building",
    "export": "_python.stored",
    "filter_low_counts": "_python.iced",
    "load": "_python.stored",
    "match": "_python.building",
    "report": "_python.stored",
    "scc": "_python.replicates",
    "zoomify": "_python.building",
}


def __getattr__(name: str) -> object:
    if name in ("plot", "poset"):
        return _import_module(f"{__name__}.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _import_module(f"{__name__}.{_MODULE_OF[name]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return [*__all__, "plot", "poset"]
