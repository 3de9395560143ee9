"""The bin table of a map."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hicbalance._arrays import Indices


@dataclass(frozen=True, eq=False)
class Genome:
    """Bins in order, chromosome by chromosome.

    Chromosome `names[k]` owns the bins from `offsets[k]` up to `offsets[k + 1]`, possibly
    none. `starts` and `ends` are zero-based and half-open. `binsize` is None for variable bins.
    """

    names: tuple[str, ...]
    offsets: Indices
    starts: Indices
    ends: Indices
    binsize: int | None

    @classmethod
    def unnamed(cls, bins: int) -> Self:
        """Stand in for the table of a bare matrix: one chromosome, one base a bin."""
        return cls(("",), np.array([0, bins]), np.arange(bins), np.arange(1, bins + 1), None)

    @property
    def bins(self) -> int:
        return int(self.offsets[-1])

    def chromosome_ids(self) -> Indices:
        """Return each bin's position in `names`."""
        return np.repeat(np.arange(len(self.names)), np.diff(self.offsets))
