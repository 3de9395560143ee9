"""The bin table of a map."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Self

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector, median
from hicbalance._errors import InputError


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

    @classmethod
    def even(cls, lengths: Mapping[str, int], binsize: int, bins: Indices | None = None) -> Self:
        """Cut each chromosome into bins of one size but for its last, or into so many `bins`."""
        sizes = np.array(list(lengths.values()), np.int64)
        bins = -(-sizes // binsize) if bins is None else bins
        offsets = np.r_[0, np.cumsum(bins)]
        starts = (np.arange(offsets[-1]) - np.repeat(offsets[:-1], bins)) * binsize
        ends = np.minimum(starts + binsize, np.repeat(sizes, bins))
        return cls(tuple(lengths), offsets, starts, ends, binsize)

    @property
    def bins(self) -> int:
        return int(self.offsets[-1])

    def chromosome_ids(self) -> Indices:
        """Return each bin's position in `names`."""
        return np.repeat(np.arange(len(self.names)), np.diff(self.offsets))

    def by_chromosome(self, values: Vector | Mask) -> Vector:
        """Sum one value a bin over each chromosome."""
        totals = np.zeros(len(self.names))
        filled = np.diff(self.offsets) > 0
        totals[filled] = np.add.reduceat(values, self.offsets[:-1][filled], dtype=np.float64)
        return totals

    def medians(self, values: Vector) -> Vector:
        """Give each bin the median of its chromosome's positive values, or NaN."""
        parts = (values[lo:hi] for lo, hi in pairwise(self.offsets.tolist()))
        return np.repeat([median(part[part > 0]) for part in parts], np.diff(self.offsets))

    def widths(self) -> Vector:
        """Return each bin's share of the bin size. A contig that is shorter has fewer contacts."""
        with suppress(InputError):  # The coordinates may be lost.
            if self.binsize:
                return np.asarray(np.maximum(self.ends - self.starts, 1) / self.binsize)
        return np.ones(self.bins)

    def between(self, name: str, start: int = 0, end: int | None = None) -> range:
        """Return the bins that a stretch of a chromosome touches."""
        lo, hi = self.offsets[self.names.index(name) :][:2].tolist()
        first = lo + np.searchsorted(self.ends[lo:hi], start, "right")
        return range(first, hi if end is None else lo + np.searchsorted(self.starts[lo:hi], end))

    def difference(self, other: "Genome") -> str | None:
        """Say where this table first differs from another. A bare matrix has only a size."""
        if other is self:
            return None
        if ("",) not in (self.names, other.names):
            for k, pair in enumerate(zip_longest(self.names, other.names, fillvalue="")):
                if pair[0] != pair[1]:
                    ours, theirs = (repr(name) if name else "missing" for name in pair)
                    return f"its chromosome {k + 1:,} is {ours}, not {theirs}"
            size = min(self.bins, other.bins)
            tables = [(g.chromosome_ids(), g.starts, g.ends) for g in (self, other)]
            unequal = np.any([a[:size] != b[:size] for a, b in zip(*tables, strict=True)], axis=0)
            if unequal.any():
                k = int(unequal.argmax())
                ours, theirs = (f"{self.names[on[k]]}:{lo[k]:,}-{hi[k]:,}" for on, lo, hi in tables)
                return f"its bin {k:,} is {ours}, not {theirs}"
        return None if self.bins == other.bins else f"it has {self.bins:,} bins, not {other.bins:,}"
