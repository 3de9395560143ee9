"""BED and bedGraph files, and the bins that their intervals fall on."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._balance.genome import Genome
from hicbalance._errors import InputError
from hicbalance._formats.text.columns import Column
from hicbalance._formats.text.profiles import SAMPLE, require_one_sample, value_column
from hicbalance._formats.text.table import Rows, Table, read_table

_PLACE = "(chr|chrom|loc|seg|segment|bin|window|region|geno)?{}(pos|position|bp)?"
_NO_PLACE = r".*(id|length|len|width|size|count|ratio|depth|score|value|copynumber)|cn|log.*"
BED_COLUMNS = (
    Column("chromosome", str, ("chrom", "chr", "contig", "seqnames?", "seqid", "scaffold")),
    Column("start", int, ("chromstart", "begin", _PLACE.format("start")), unlike=_NO_PLACE),
    Column("end", int, ("chromend", "stop", _PLACE.format("(end|stop)")), unlike=_NO_PLACE),
)


@dataclass(frozen=True, eq=False)
class Intervals:
    """Zero-based, half-open intervals in any order; number k lies on `names[contigs[k]]`.

    Those of a BED file all have the value 1.
    """

    path: Path
    names: tuple[str, ...]
    contigs: Indices
    starts: Indices
    ends: Indices
    values: Vector

    def covered(self, genome: Genome) -> Mask:
        """Mark the bins that any interval overlaps."""
        placed = self._place(genome)
        return _range_sums(placed.first, placed.stop, np.ones(len(placed.first)), genome.bins) > 0

    def averaged(self, genome: Genome) -> Vector:
        """Return the mean value over the covered part of each bin, by length; 0 if uncovered."""
        placed = self._place(genome)
        bases = placed.integrate(np.ones(len(placed.values)))
        total = placed.integrate(placed.values)
        return np.divide(total, bases, out=np.zeros(genome.bins), where=bases > 0)

    def unknown(self, genome: Genome) -> str | None:
        """Return a warning about the contigs that the map lacks, if there are any."""
        missing = self._match(genome) < 0
        if not missing.any():
            return None
        names = [name for name, lacking in zip(self.names, missing, strict=True) if lacking]
        return (
            f"{self.path}: ignored {missing[self.contigs].sum():,} of {len(self.contigs):,} "
            f"intervals, on contigs that the map lacks: {_some(names)}."
        )

    def _match(self, genome: Genome) -> Indices:
        """Find each name in the genome, or -1. Letter case counts only where it must."""
        spellings = Counter(_folded(name) for name in genome.names)
        exact = {name: k for k, name in enumerate(genome.names)}
        loose = {_folded(name): k for name, k in exact.items() if spellings[_folded(name)] == 1}
        found = [exact.get(name, loose.get(_folded(name), -1)) for name in self.names]
        return np.array(found, np.int64)

    def _place(self, genome: Genome) -> "_Placed":
        matches = self._match(genome)
        if self.names and matches.max() < 0:
            raise InputError(
                f"none of its contigs is in the map. It has {_some(self.names)}; "
                f"the map has {_some(genome.names)}. Rename them to match.",
                self.path,
            )
        # End to end on one axis, all chromosomes are searched at once.
        owners = genome.chromosome_ids()
        lengths = np.zeros(len(genome.names), np.int64)
        np.maximum.at(lengths, owners, genome.ends.astype(np.int64, copy=False))
        origins = np.cumsum(lengths) - lengths
        bin_starts, bin_ends = origins[owners] + genome.starts, origins[owners] + genome.ends
        if (bin_starts[1:] < bin_starts[:-1]).any() or (bin_ends[1:] < bin_ends[:-1]).any():
            raise InputError(
                "cannot be applied, because the map's bins are not in the order "
                "of their coordinates. Rebuild the map from sorted bins.",
                self.path,
            )

        known = matches[self.contigs] >= 0
        on = matches[self.contigs[known]]
        starts = origins[on] + np.minimum(self.starts[known], lengths[on])
        ends = origins[on] + np.minimum(self.ends[known], lengths[on])
        first = np.searchsorted(bin_ends, starts, side="right")
        stop = np.searchsorted(bin_starts, ends, side="left")
        hit = first < stop
        values = self.values[known][hit]
        return _Placed(bin_starts, bin_ends, starts[hit], ends[hit], first[hit], stop[hit], values)


@dataclass(frozen=True, eq=False)
class _Placed:
    """Bins and intervals on one axis. An interval meets the bins from `first` up to `stop`."""

    bin_starts: Indices
    bin_ends: Indices
    starts: Indices
    ends: Indices
    first: Indices
    stop: Indices
    values: Vector

    def integrate(self, values: Vector) -> Vector:
        """Sum value times overlap in each bin."""
        bins, last = len(self.bin_starts), self.stop - 1
        total = _range_sums(self.first + 1, last, values, bins) * (self.bin_ends - self.bin_starts)
        for edge, share in ((self.first, values), (last, values * (last > self.first))):
            left = np.maximum(self.starts, self.bin_starts[edge])
            right = np.minimum(self.ends, self.bin_ends[edge])
            total += np.bincount(edge, share * (right - left), bins)
        return total


def read_bed(table: Table, name: str = "regions") -> Intervals:
    """Read the first three columns of a BED file, or a data frame that goes by `name`."""
    rows = read_table(table, BED_COLUMNS, name=name)
    return to_intervals(rows, np.ones(len(rows.lines)))


def read_bedgraph(table: Table, column: str | int | None = None) -> Intervals:
    """Read intervals with a value each, which is finite and not negative.

    `column` is the values' title, or their place counted from 1.
    """
    rows = read_table(table, (*BED_COLUMNS, value_column(column)), optional=SAMPLE, name="targets")
    intervals = to_intervals(rows, rows["value"].copy())
    require_one_sample(rows, intervals.contigs)
    return intervals


def to_intervals(rows: Rows, values: Vector) -> Intervals:
    """Check rows of `BED_COLUMNS`, and number their contigs in order of appearance."""
    rows.refuse(
        rows["end"] < rows["start"], "the end, {end}, is before the start, {start}. Correct it."
    )
    numbers = {name: k for k, name in enumerate(dict.fromkeys(rows["chromosome"]))}
    contigs = np.fromiter(map(numbers.__getitem__, rows["chromosome"]), np.int64, len(values))
    starts, ends = rows["start"].copy(), rows["end"].copy()
    return Intervals(rows.path, tuple(numbers), contigs, starts, ends, values)


def _range_sums(first: Indices, stop: Indices, values: Vector, size: int) -> Vector:
    """Add each value to the positions from its `first` up to its `stop`.

    Ranges are halved level by level, as in a segment tree. A running sum of differences would
    leave rounding noise where the answer is 0, and 0 masks a bin.
    """
    live = first < stop
    if not live.any():
        return np.zeros(size)
    first, stop, values = first[live], stop[live], values[live]
    pairs = _range_sums((first + 1) // 2, stop // 2, values, (size + 1) // 2)
    sums = np.repeat(pairs, 2)[:size]
    sums += np.bincount(first, values * (first % 2), size)
    sums += np.bincount(stop - 1, values * (stop % 2), size)
    return sums


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(map(repr, names[:3])) + more
