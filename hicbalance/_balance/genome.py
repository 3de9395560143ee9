"""The bin table of a map."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Indices, Mask, Vector, median
from hicbalance._errors import InputError

Scalar = TypeVar("Scalar", bound=np.generic)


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
        """Make a table for a bare matrix: one chromosome without a name, and one base per bin."""
        offsets = np.array([0, bins])
        return cls(("",), offsets, np.arange(bins), np.arange(1, bins + 1), None)

    @classmethod
    def even(cls, lengths: Mapping[str, int], binsize: int, bins: Indices | None = None) -> Self:
        """Cut each chromosome into bins of one size, of which the last may be shorter.

        `bins` gives the number on each chromosome, where a file has other numbers than these.
        """
        sizes = np.array(list(lengths.values()), np.int64)
        if bins is None:
            bins = -(-sizes // binsize)  # This rounds up.
        offsets = np.r_[0, np.cumsum(bins)]
        starts = np.arange(offsets[-1]) - np.repeat(offsets[:-1], bins)
        starts *= binsize
        ends = np.minimum(starts + binsize, np.repeat(sizes, bins))
        return cls(tuple(lengths), offsets, starts, ends, binsize)

    @property
    def bins(self) -> int:
        return int(self.offsets[-1])

    def chromosome_ids(self) -> Indices:
        """Return each bin's position in `names`."""
        return self.per_bin(np.arange(len(self.names)))

    def per_bin(self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Take one value per chromosome, and give it to each of that chromosome's bins."""
        return np.repeat(values, np.diff(self.offsets))

    def by_chromosome(self, values: Vector | Mask) -> Vector:
        """Take one value per bin, and sum them over each chromosome."""
        totals = np.zeros(len(self.names))
        has_bins = np.diff(self.offsets) > 0
        first_bins = self.offsets[:-1][has_bins]
        totals[has_bins] = np.add.reduceat(values, first_bins, dtype=np.float64)
        return totals

    def medians(self, values: Vector) -> Vector:
        """Give each bin the median of its chromosome's positive values, or NaN if it has none."""
        medians = []
        for start, stop in pairwise(self.offsets.tolist()):
            part = values[start:stop]
            medians.append(median(part[part > 0]))
        return self.per_bin(np.array(medians))

    def widths(self) -> Vector:
        """Return each bin's width as a share of the bin size, since short bins get few contacts."""
        with suppress(InputError):  # A damaged file may have lost its coordinates.
            if self.binsize:
                return np.asarray(np.maximum(self.ends - self.starts, 1) / self.binsize)
        return np.ones(self.bins)

    def between(self, name: str, start: int = 0, end: int | None = None) -> range:
        """Return the bins that a stretch of a chromosome touches."""
        chromosome = self.names.index(name)
        offset, next_offset = self.offsets[chromosome : chromosome + 2].tolist()
        first = offset + np.searchsorted(self.ends[offset:next_offset], start, "right")
        if end is None:
            return range(first, next_offset)
        stop = offset + np.searchsorted(self.starts[offset:next_offset], end)
        return range(first, stop)

    def difference(self, other: "Genome") -> str | None:
        """Say where this table first differs from another, or return None if it does not."""
        if other is self:
            return None
        # A bare matrix has no names or coordinates, so only its size can differ.
        if ("",) not in (self.names, other.names):
            found = self._different_name(other) or self._different_bin(other)
            if found:
                return found
        if self.bins != other.bins:
            return f"it has {self.bins:,} bins, not {other.bins:,}"
        return None

    def _different_name(self, other: "Genome") -> str | None:
        pairs = zip_longest(self.names, other.names, fillvalue="")
        for number, (ours, theirs) in enumerate(pairs, start=1):
            if ours != theirs:
                return f"its chromosome {number:,} is {_quoted(ours)}, not {_quoted(theirs)}"
        return None

    def _different_bin(self, other: "Genome") -> str | None:
        shared = slice(min(self.bins, other.bins))
        differs = self.chromosome_ids()[shared] != other.chromosome_ids()[shared]
        differs |= self.starts[shared] != other.starts[shared]
        differs |= self.ends[shared] != other.ends[shared]
        if not differs.any():
            return None
        first = int(differs.argmax())
        return f"its bin {first:,} is {self._name_bin(first)}, not {other._name_bin(first)}"

    def _name_bin(self, index: int) -> str:
        name = self.names[self.chromosome_ids()[index]]
        return f"{name}:{self.starts[index]:,}-{self.ends[index]:,}"


def _quoted(name: str) -> str:
    return repr(name) if name else "missing"


def n50(lengths: Indices) -> int:
    """Return the length of the chromosome on which the typical base or bin lies."""
    ascending = np.sort(lengths)
    middle = np.searchsorted(ascending.cumsum(), ascending.sum() / 2)
    return int(ascending[middle])
