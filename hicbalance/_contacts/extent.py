"""The range and the total of a column of values, which decide its type and verify its sums."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]

# Double precision holds every whole number up to this.
MAX_EXACT_FLOAT = 2**53
INT64_LIMIT = 2**63
# Sums of floats in different orders differ by up to this share of their magnitude.
SUM_RTOL = 1e-9
_NARROW_TYPES = [np.dtype(name) for name in ("uint8", "uint16", "int32", "int64")]
_WIDER_TYPES = [np.dtype(name) for name in ("int32", "int64")]


class ValueSummary(NamedTuple):
    """A summary of a column's values. NaN is left out, as it is from cooler's sums."""

    least: float = 0
    most: float = 0
    total: float = 0  # This is exact if the values are whole.
    magnitude: float = 0  # The total of the absolute values, which bounds every sum of them.
    whole: bool = True

    @classmethod
    def of(cls, values: Values) -> Self:
        if not len(values):
            return cls()
        if values.dtype.kind != "f":
            return cls._of_integers(values)
        with np.errstate(over="ignore", invalid="ignore"):
            sizes = np.abs(values)
            if sizes.max() <= MAX_EXACT_FLOAT and (values == np.rint(values)).all():
                return cls._of_integers(values.astype(np.int64))
            largest = float(np.max(sizes, where=np.isfinite(sizes), initial=0))
            total = float(np.nansum(values, dtype=float))
            magnitude = float(np.nansum(sizes, dtype=float))
        return cls(-largest, largest, total, magnitude, whole=False)

    @classmethod
    def _of_integers(cls, values: Values) -> Self:
        least = int(values.min())
        most = int(values.max())
        may_overflow = max(-least, most) * len(values) >= INT64_LIMIT
        # Python's integers are slow, but they cannot overflow.
        total = sum(values.tolist()) if may_overflow else int(values.sum(dtype=np.int64))
        magnitude = total if least >= 0 else np.abs(values.astype(float)).sum()
        return cls(least, most, total, magnitude)

    @property
    def wide(self) -> np.dtype[Any]:
        """The type to sum in: integers, unless there are fractions or 64 bits could overflow."""
        if self.whole and self.magnitude < INT64_LIMIT:
            return np.dtype(np.int64)
        return np.dtype(np.float64)

    def joined(self, other: "ValueSummary") -> "ValueSummary":
        return ValueSummary(
            min(self.least, other.least),
            max(self.most, other.most),
            self.total + other.total,
            self.magnitude + other.magnitude,
            self.whole and other.whole,
        )

    def fits(self, dtype: np.dtype[Any]) -> bool:
        if dtype.kind == "f":
            return max(-self.least, self.most) <= float(np.finfo(dtype).max)
        if not self.whole:
            return False
        if dtype.kind == "b":
            return self.least >= 0 and self.most <= 1
        limits = np.iinfo(dtype)
        return self.least >= limits.min and self.most <= limits.max

    def narrow(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Return the smallest integer type that holds the values, or else their own `dtype`."""
        for candidate in _NARROW_TYPES:
            if self.fits(candidate):
                return candidate
        return dtype

    def widened(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Return `dtype` if it holds every value, or else a wider type that does."""
        candidates = [dtype]
        if dtype.kind != "f":
            candidates += _WIDER_TYPES
        for candidate in candidates:
            if self.fits(candidate):
                return candidate
        return np.dtype(np.float64)

    def agrees(self, other: "ValueSummary", rtol: float = 0) -> bool:
        """Tell whether the totals are the same, but for rounding."""
        if self.whole and other.whole and not rtol:
            return self.total == other.total
        slack = max(rtol, SUM_RTOL) * self.magnitude
        return not math.isfinite(slack) or abs(self.total - other.total) <= slack
