"""The range and the total of a column of values, which decide its type and verify its sums."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]


class Extent(NamedTuple):
    """What a column's values come to. NaN is left out, as it is from cooler's sums."""

    least: float = 0
    most: float = 0
    total: float = 0  # Exact, if all are whole.
    magnitude: float = 0  # The total of the absolute values, which bounds every sum.
    whole: bool = True

    @classmethod
    def of(cls, values: Values) -> Self:
        if not len(values):
            return cls()
        if values.dtype.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                sizes = np.abs(values)
                if not (sizes.max() <= 2**53 and (values == np.rint(values)).all()):
                    most = float(np.max(sizes, where=np.isfinite(sizes), initial=0))
                    total, magnitude = (float(np.nansum(v, dtype=float)) for v in (values, sizes))
                    return cls(-most, most, total, magnitude, False)
            values = values.astype(np.int64)
        least, most = int(values.min()), int(values.max())
        safe = max(-least, most) * len(values) < 2**63
        total = int(values.sum(dtype=np.int64)) if safe else sum(values.tolist())
        magnitude = total if least >= 0 else np.abs(values.astype(float)).sum()
        return cls(least, most, total, magnitude)

    @property
    def wide(self) -> np.dtype[Any]:
        """The type to sum in: integers, unless 64 bits could overflow."""
        return np.dtype(np.int64 if self.whole and self.magnitude < 2**63 else np.float64)

    def joined(self, other: "Extent") -> "Extent":
        return Extent(
            min(self.least, other.least),
            max(self.most, other.most),
            self.total + other.total,
            self.magnitude + other.magnitude,
            self.whole and other.whole,
        )

    def fits(self, dtype: np.dtype[Any]) -> bool:
        if dtype.kind == "f":
            return max(-self.least, self.most) <= float(np.finfo(dtype).max)
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return self.whole and least <= self.least and self.most <= most

    def narrow(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Return the smallest type that loses nothing of values that have this one."""
        return next(filter(self.fits, map(np.dtype, ("u1", "u2", "i4", "i8"))), dtype)

    def widened(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Return the type if it holds every value, or else a wider one that does."""
        wider = () if dtype.kind == "f" else map(np.dtype, ("i4", "i8"))
        return next(filter(self.fits, (dtype, *wider)), np.dtype(np.float64))

    def agrees(self, other: "Extent", rtol: float = 0) -> bool:
        """Tell whether the totals are the same, but for rounding."""
        if self.whole and other.whole and not rtol:
            return self.total == other.total
        slack = max(rtol, 1e-9) * self.magnitude
        return not math.isfinite(slack) or abs(self.total - other.total) <= slack
