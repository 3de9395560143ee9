"""BED and bedGraph files, and the bins that their intervals fall on."""

import tempfile
import unicodedata
import weakref
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._balance.genome import Genome
from hicbalance._contacts.budget import require_spare
from hicbalance._errors import InputError, StorageError, cause, flag, some
from hicbalance._formats.text.columns import TableColumn, Titles
from hicbalance._formats.text.profiles import value_column
from hicbalance._formats.text.table import Rows, TableSource, read_batches

_PLACE = "(chr|chrom|loc|seg|segment|bin|window|region|geno)?{}(pos|position|bp)?"
_NO_PLACE = r".*(id|length|len|width|size|count|ratio|depth|score|value|copynumber)|cn|log.*"
BED_COLUMNS = (
    TableColumn("chromosome", str, ("chrom", "chr", "contig", "seqnames?", "seqid", "scaffold")),
    TableColumn("start", int, ("chromstart", "begin", _PLACE.format("start")), unlike=_NO_PLACE),
    TableColumn("end", int, ("chromend", "stop", _PLACE.format("(end|stop)")), unlike=_NO_PLACE),
)
_FIELDS = ("contig", "start", "end", "bin id", "sample", "line")
_ROW = np.dtype([*((name, np.int64) for name in _FIELDS), ("value", np.float64)])
_BATCH_ROWS = 1 << 17
_PER_NAME, _PER_ROW = 400, 200  # Bytes at the peak, with a name's spellings and a row's copies.


class Intervals:
    """Zero-based, half-open intervals in any order. Those of a BED file all have the value 1.

    All but a few wait in a temporary file. Only the names of contigs and samples stay in memory.
    """

    def __init__(
        self,
        table: TableSource,
        columns: Sequence[TableColumn],
        name: str = "",
        memory: int | None = None,
        tmpdir: Path | None = None,
        optional: TableColumn | None = None,
    ) -> None:
        self.in_frame, self.size = not isinstance(table, Path), 0
        self.path: Path = Path(name) if self.in_frame else table
        self.names: Counter[str] = Counter()  # With the number of intervals on each.
        self.samples: dict[str, int] = {}
        self._file = tempfile.SpooledTemporaryFile(1 << 22, dir=str(tmpdir) if tmpdir else None)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        contigs: dict[str, int] = {}
        for rows in read_batches(table, columns, optional=optional, name=name):
            backwards = rows["end"] < rows["start"]
            rows.refuse(backwards, "the end, {end}, is before the start, {start}. Correct it.")
            records = np.ones(len(rows.lines), _ROW)
            records["contig"], records["line"] = _numbered(rows["chromosome"], contigs), rows.lines
            for field in {*rows.records.dtype.names} - {"chromosome"}:  # type: ignore[misc]
                values = rows[field]
                records[field] = _numbered(values, self.samples) if field == "sample" else values
            self.names.update(rows["chromosome"])
            self.size += len(records)
            if (count := len(contigs) + len(self.samples)) > 1000:
                require_spare(memory, _PER_NAME * count, "its names", self.path)
            try:
                self._file.write(records.tobytes())
                self._file.flush()
            except OSError as error:
                raise StorageError(
                    f"cannot keep its rows in a temporary file ({cause(error)}). Choose a "
                    f"{flag('tmpdir')} with room for {_ROW.itemsize} bytes a row.",
                    self.path,
                ) from error

    def rows(self, first: int = 0, count: int | None = None) -> Rows:
        self._file.seek(first * _ROW.itemsize)
        records = np.frombuffer(self._file.read((count or self.size) * _ROW.itemsize), _ROW)
        return Rows(self.path, records, records["line"], self.in_frame)

    def covered(self, genome: Genome) -> Mask:
        """Mark the bins that any interval overlaps."""
        covered = np.zeros(genome.bins, bool)
        for each in self._place(genome):
            covered |= _range_sums(each.first, each.stop, np.ones(len(each.first)), genome.bins) > 0
        return covered

    def averaged(self, genome: Genome) -> Vector:
        """Return the mean value over the covered part of each bin, by length; 0 if uncovered."""
        bases, total = np.zeros((2, genome.bins))
        for placed in self._place(genome):
            bases += placed.integrate(np.ones(len(placed.values)))
            total += placed.integrate(placed.values)
        return np.divide(total, bases, out=np.zeros(genome.bins), where=bases > 0)

    def unknown(self, genome: Genome) -> str | None:
        """Return a warning about the contigs that the map lacks, if there are any."""
        missing = self._match(genome) < 0
        if not missing.any():
            return None
        names = [name for name, lacking in zip(self.names, missing, strict=True) if lacking]
        return (
            f"{self.path}: ignored {sum(map(self.names.__getitem__, names)):,} of {self.size:,} "
            f"intervals, on contigs that the map lacks: {some(names, 3, repr)}."
        )

    def _match(self, genome: Genome) -> Indices:
        """Find each name in the genome, or -1. Letter case counts only where it must."""
        spellings = Counter(_folded(name) for name in genome.names)
        exact = {name: k for k, name in enumerate(genome.names)}
        loose = {_folded(name): k for name, k in exact.items() if spellings[_folded(name)] == 1}
        found = [exact.get(name, loose.get(_folded(name), -1)) for name in self.names]
        return np.array(found, np.int64)

    def _place(self, genome: Genome) -> Iterator["_Placed"]:
        matches = self._match(genome)
        if self.names and matches.max() < 0:
            raise InputError(
                f"none of its contigs is in the map. It has {some(self.names, 3, repr)}; "
                f"the map has {some(genome.names, 3, repr)}. Rename them to match.",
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

        # Each batch costs a pass over the bins, so a large map takes larger ones.
        for at in range(0, self.size, step := max(_BATCH_ROWS, genome.bins // 4)):
            rows = self.rows(at, step).records
            rows = rows[matches[rows["contig"]] >= 0]
            on = matches[rows["contig"]]
            starts, ends = (
                origins[on] + np.minimum(rows[k], lengths[on]) for k in ("start", "end")
            )
            first = np.searchsorted(bin_ends, starts, side="right")
            stop = np.searchsorted(bin_starts, ends, side="left")
            parts = starts, ends, first, stop, rows["value"]
            yield _Placed(bin_starts, bin_ends, *(part[first < stop] for part in parts))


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


def read_bed(
    table: TableSource, name: str = "regions", memory: int | None = None, tmpdir: Path | None = None
) -> Intervals:
    """Read the first three columns of a BED file, or a data frame that goes by `name`."""
    return Intervals(table, BED_COLUMNS, name, memory, tmpdir)


def read_bedgraph(
    table: TableSource, column: str | int | None = None, memory: int | None = None,
    tmpdir: Path | None = None,
) -> Intervals:  # fmt: skip
    """Read intervals with a value each, which is finite and not negative.

    `column` is the values' title, or their place counted from 1.
    """
    sample = TableColumn("sample", str, ("sample(id|name)", "id"))
    read = Intervals(table, (*BED_COLUMNS, value_column(column)), "targets", memory, tmpdir, sample)
    # The mean of a cohort's segments would be no sample's profile. Ids of rows are no samples.
    if 1 < len(read.samples) < read.size:
        require_spare(memory, _PER_ROW * read.size, "the rows of several samples", read.path)
        cause = "the sample {sample!r} overlaps another one. Keep one sample's rows."
        (rows := read.rows()).refuse(_overlapping(rows), cause, sample=[*read.samples])
    read.samples.clear()
    return read


def read_view(table: TableSource, genome: Genome) -> dict[str, tuple[int, int]]:
    """Read named regions that do not overlap, as cooltools does. Return each one's run of bins."""
    by_span = False

    def find_name(top: Titles, taken: Sequence[int]) -> int:
        """With no name after its coordinates, cooltools spells those out, but only for a file."""
        nonlocal by_span
        if top.row[max(taken) + 1 :]:
            return max(taken) + 1
        by_span = isinstance(table, Path)
        return taken[0]

    columns = *BED_COLUMNS, TableColumn("name", str, choose=find_name)
    batches = list(read_batches(table, columns, name="view"))
    shares = Counter(chromosome for rows in batches for chromosome in rows["chromosome"])
    if not shares:
        raise InputError(f"{flag('view')} has no region.")
    view: dict[str, tuple[int, int]] = {}
    reached: dict[str, list[tuple[int, int]]] = {}
    for rows in batches:
        rows.refuse(~np.isin(rows["chromosome"], genome.names), "the map has no {chromosome!r}.")
        for k, (chromosome, start, end, name) in enumerate(rows.records.tolist()):
            if by_span or (name == chromosome and shares[chromosome] > 1):
                name = f"{chromosome}:{start}-{end}"
            bins, taken = genome.between(chromosome, start, end), reached.setdefault(chromosome, [])
            this, whole = np.arange(len(rows.lines)) == k, genome.between(chromosome)
            if not (whole and start < end <= genome.ends[whole[-1]]):
                rows.refuse(this, "the region is empty, or reaches past the end of {chromosome!r}.")
            if any(start < b and a < end for a, b in taken):
                rows.refuse(this, "the region overlaps another.")
            if name in view:
                rows.refuse(this, "the name {name!r} is used twice.")
            taken.append((start, end))
            view[name] = bins.start, bins.stop
    return view


def _overlapping(rows: Rows) -> Mask:
    """Mark the intervals that overlap the one before, if that is another sample's."""
    contigs = rows["contig"]
    order = np.lexsort((rows["start"], contigs))
    before, after = order[:-1], order[1:]
    # Where ends are inclusive, neighbours may share a base.
    overlap = (contigs[before] == contigs[after]) & (rows["end"][before] - 1 > rows["start"][after])
    clash = np.zeros(len(contigs), bool)
    clash[after] = overlap & (rows["sample"][before] != rows["sample"][after])
    return clash


def _numbered(names: Collection[str], numbers: dict[str, int]) -> Indices:
    """Number names in order of appearance."""
    for name in dict.fromkeys(names):
        numbers.setdefault(name, len(numbers))
    return np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))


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
