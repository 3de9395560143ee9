"""The array types that the package passes around, and what it asks of a caller's arrays."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hicbalance._errors import InputError

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]
Ids = NDArray[np.int32]
Bytes = NDArray[np.uint8]

# Single precision holds every whole number up to this.
MAX_WHOLE_IN_SINGLE = 1 << 24

# Kernels call this in place of `int`, which Numba lets keep a narrow or literal type. A callee
# would be compiled again for each such type.
as_int64 = cast(Callable[[int], int], np.int64)


def unambiguous(value: Any, name: str) -> Any:
    """Return a caller's array, or refuse it if a plain array would lose its mask or its order."""
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries. Say what they stand for, with .filled().")
    index: Any = getattr(value, "index", None)
    if getattr(index, "is_monotonic_increasing", True):
        return value
    # The rows of a frame may have labels in any order, but numbers out of order are ambiguous.
    if value.ndim == 1 or index.dtype.kind in "iu":
        raise InputError(
            f"the index of {name} is not in order. Use .sort_index() to go by the index, or "
            ".to_numpy() to go by position."
        )
    return value


def median(values: Vector) -> float:
    """Return what np.median does, or NaN, several times faster. Reorders `values`."""
    if not len(values):
        return np.nan
    middle = len(values) // 2
    values.partition(middle)
    upper = values[middle]
    if len(values) % 2:
        return float(upper)
    lower = values[:middle].max()
    return float((lower + upper) / 2)
