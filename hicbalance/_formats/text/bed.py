"""Reading BED and bedGraph files, and finding the bins that their intervals overlap."""

import tempfile
import unicodedata
import weakref
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._balance.genome import Genome
from hicbalance._contacts.budget import require_spare
from hicbalance._errors import InputError, StorageError, cause, flag, some
from hicbalance._formats.text.columns import TableColumn, Titles
from hicbalance._formats.text.profiles import value_column
from hicbalance._formats.text.table import Rows, TableSource, read_batches

# Titles such as loc.start or End_Position have a prefix or a suffix around the word that matters.
_COORDINATE_TITLE = "(chr|chrom|loc|seg|segment|bin|window|region|geno)?{}(pos|position|bp)?"
_NON_COORDINATE_TITLE = (
    r".*(id|length|len|width|size|count|ratio|depth|score|value|copynumber)|cn|log.*"
)
BED_COLUMNS = (
    TableColumn("chromosome", str, ("chrom", "chr", "contig", "seqnames?", "seqid", "scaffold")),
    TableColumn(
        "start",
        int,
        ("chromstart", "begin", _COORDINATE_TITLE.format("start")),
        foreign_titles=_NON_COORDINATE_TITLE,
    ),
    TableColumn(
        "end",
        int,
        ("chromend", "stop", _COORDINATE_TITLE.format("(end|stop)")),
        foreign_titles=_NON_COORDINATE_TITLE,
    ),
)
_SAMPLE_COLUMN = TableColumn("sample", str, ("sample(id|name)", "id"))

# This is how an interval is kept. Its contig and sample are numbers, in order of appearance.
_INTERVAL_TYPE = np.dtype(
    [
        ("contig", np.int64),
        ("start", np.int64),
        ("end", np.int64),
        ("bin id", np.int64),
        ("sample", np.int64),
        ("line", np.int64),
        ("value", np.float64),
    ]
)
# Intervals beyond so many bytes go to a temporary file.
_MAX_RESIDENT_BYTES = 1 << 22
# At least so many intervals are placed on the bins at a time.
_BATCH_ROWS = 1 << 17
# These are peaks, which include the spellings of a name and the copies of a row.
_BYTES_PER_NAME = 400
_BYTES_PER_ROW = 200
# So few names fit in any memory, so they need no check.
_MAX_UNCHECKED_NAMES = 1000


class Intervals:
    """Zero-based, half-open intervals in any order. Those of a BED file all have the value 1.

    Many intervals are kept in a temporary file. Only the names of contigs and samples stay in
    memory. Messages call a data frame by `name`.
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
        self.in_frame = not isinstance(table, Path)
        self.path: Path = Path(name) if self.in_frame else table
        self.size = 0
        self.names: Counter[str] = Counter()  # How many intervals each contig has.
        self.samples: dict[str, int] = {}  # The number that stands for each sample.
        folder = str(tmpdir) if tmpdir else None
        self._file = tempfile.SpooledTemporaryFile(_MAX_RESIDENT_BYTES, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

        contigs: dict[str, int] = {}
        for rows in read_batches(table, columns, optional=optional, name=name):
            backwards = rows["end"] < rows["start"]
            rows.refuse(backwards, "the end, {end}, is before the start, {start}. Correct it.")
            records = self._as_records(rows, contigs)
            self.names.update(rows["chromosome"])
            self.size += len(records)
            name_count = len(contigs) + len(self.samples)
            if name_count > _MAX_UNCHECKED_NAMES:
                require_spare(memory, _BYTES_PER_NAME * name_count, "its names", self.path)
            self._keep(records)

    def _as_records(self, rows: Rows, contigs: dict[str, int]) -> NDArray[Any]:
        records = np.ones(len(rows.lines), _INTERVAL_TYPE)
        records["line"] = rows.lines
        for field in rows.records.dtype.names or ():
            if field == "chromosome":
                records["contig"] = _as_numbers(rows[field], contigs)
            elif field == "sample":
                records["sample"] = _as_numbers(rows[field], self.samples)
            else:
                records[field] = rows[field]
        return records

    def _keep(self, records: NDArray[Any]) -> None:
        try:
            self._file.write(records.tobytes())
            self._file.flush()
        except OSError as error:
            raise StorageError(
                f"cannot keep its rows in a temporary file ({cause(error)}). Choose a "
                f"{flag('tmpdir')} with room for {_INTERVAL_TYPE.itemsize} bytes per row.",
                self.path,
            ) from error

    def rows(self, first: int = 0, count: int | None = None) -> Rows:
        """Return `count` intervals from the `first` on, or by default all."""
        if count is None:
            count = self.size
        self._file.seek(first * _INTERVAL_TYPE.itemsize)
        data = self._file.read(count * _INTERVAL_TYPE.itemsize)
        records = np.frombuffer(data, _INTERVAL_TYPE)
        return Rows(self.path, records, records["line"], self.in_frame)

    def covered(self, genome: Genome) -> Mask:
        """Mark the bins that any interval overlaps."""
        covered = np.zeros(genome.bins, bool)
        for placed in self._place(genome):
            ones = np.ones(len(placed.values))
            covered |= _range_sums(placed.first_bins, placed.stop_bins, ones, genome.bins) > 0
        return covered

    def averaged(self, genome: Genome) -> Vector:
        """Return the mean value over the covered bases of each bin, or 0 if it has none."""
        bases = np.zeros(genome.bins)
        total = np.zeros(genome.bins)
        for placed in self._place(genome):
            bases += placed.integrate(np.ones(len(placed.values)))
            total += placed.integrate(placed.values)
        return np.divide(total, bases, out=np.zeros(genome.bins), where=bases > 0)

    def unknown(self, genome: Genome) -> str | None:
        """Return a warning about the contigs that the map lacks, if there are any."""
        chromosomes = self._match_names(genome)
        names = [name for name, found in zip(self.names, chromosomes, strict=True) if found < 0]
        if not names:
            return None
        ignored = sum(self.names[name] for name in names)
        return (
            f"{self.path}: ignored {ignored:,} of {self.size:,} intervals, on contigs that the "
            f"map lacks: {some(names, 3, repr)}."
        )

    def _match_names(self, genome: Genome) -> Indices:
        """Return the map's chromosome for each of `names`, or -1.

        Letter case is ignored, unless the map has names that differ only in that.
        """
        namesakes = Counter(_caseless(name) for name in genome.names)
        exact = {name: number for number, name in enumerate(genome.names)}
        loose = {}
        for name, number in exact.items():
            if namesakes[_caseless(name)] == 1:
                loose[_caseless(name)] = number

        found = []
        for name in self.names:
            loose_match = loose.get(_caseless(name), -1)
            found.append(exact.get(name, loose_match))
        return np.array(found, np.int64)

    def _place(self, genome: Genome) -> Iterator["_PlacedIntervals"]:
        """Find the bins that the intervals overlap, one batch at a time."""
        chromosome_of_contig = self._match_names(genome)
        if self.names and chromosome_of_contig.max() < 0:
            raise InputError(
                f"none of its contigs is in the map. It has {some(self.names, 3, repr)}; "
                f"the map has {some(genome.names, 3, repr)}. Rename them to match.",
                self.path,
            )
        axis = _axis_of(genome)
        if not (_is_sorted(axis.bin_starts) and _is_sorted(axis.bin_ends)):
            raise InputError(
                "cannot be applied, because the map's bins are not in the order "
                "of their coordinates. Rebuild the map from sorted bins.",
                self.path,
            )

        # Each batch costs a pass over the bins, so a large map takes larger batches.
        batch_rows = max(_BATCH_ROWS, genome.bins // 4)
        for first_row in range(0, self.size, batch_rows):
            records = self.rows(first_row, batch_rows).records
            records = records[chromosome_of_contig[records["contig"]] >= 0]
            chromosomes = chromosome_of_contig[records["contig"]]
            starts = axis.positions(chromosomes, records["start"])
            ends = axis.positions(chromosomes, records["end"])
            first_bins = np.searchsorted(axis.bin_ends, starts, side="right")
            stop_bins = np.searchsorted(axis.bin_starts, ends, side="left")
            overlaps = first_bins < stop_bins
            yield _PlacedIntervals(
                axis=axis,
                starts=starts[overlaps],
                ends=ends[overlaps],
                first_bins=first_bins[overlaps],
                stop_bins=stop_bins[overlaps],
                values=records["value"][overlaps],
            )


class _GenomeAxis(NamedTuple):
    """The chromosomes laid end to end, so that one search covers them all."""

    lengths: Indices
    origins: Indices
    bin_starts: Indices
    bin_ends: Indices

    def positions(self, chromosomes: Indices, coordinates: Indices) -> Indices:
        """Put coordinates on the axis. Any that lie past a chromosome's end move to that end."""
        return self.origins[chromosomes] + np.minimum(coordinates, self.lengths[chromosomes])


def _axis_of(genome: Genome) -> _GenomeAxis:
    chromosomes = genome.chromosome_ids()
    lengths = np.zeros(len(genome.names), np.int64)
    np.maximum.at(lengths, chromosomes, genome.ends.astype(np.int64, copy=False))
    origins = np.cumsum(lengths) - lengths
    bin_starts = origins[chromosomes] + genome.starts
    bin_ends = origins[chromosomes] + genome.ends
    return _GenomeAxis(lengths, origins, bin_starts, bin_ends)


def _is_sorted(values: Indices) -> bool:
    return bool((values[:-1] <= values[1:]).all())


@dataclass(frozen=True, eq=False)
class _PlacedIntervals:
    """Intervals on the axis. Each overlaps the bins from its `first_bins` up to its `stop_bins`."""

    axis: _GenomeAxis
    starts: Indices
    ends: Indices
    first_bins: Indices
    stop_bins: Indices
    values: Vector

    def integrate(self, values: Vector) -> Vector:
        """Return, for each bin, the sum of each interval's value times the bases of its overlap."""
        bins = len(self.axis.bin_starts)
        last_bins = self.stop_bins - 1
        # The bins between an interval's first and last are covered whole.
        total = _range_sums(self.first_bins + 1, last_bins, values, bins)
        total *= self.axis.bin_ends - self.axis.bin_starts
        total += np.bincount(self.first_bins, values * self._overlap(self.first_bins), bins)
        # An interval that lies within one bin has just been counted.
        last_values = values * (last_bins > self.first_bins)
        total += np.bincount(last_bins, last_values * self._overlap(last_bins), bins)
        return total

    def _overlap(self, bins: Indices) -> Indices:
        """Return the bases that each interval shares with the bin that is given for it."""
        left = np.maximum(self.starts, self.axis.bin_starts[bins])
        right = np.minimum(self.ends, self.axis.bin_ends[bins])
        return right - left


def read_bed(
    table: TableSource, name: str = "regions", memory: int | None = None, tmpdir: Path | None = None
) -> Intervals:
    """Read the first three columns of a BED file, or of a data frame that messages call `name`."""
    return Intervals(table, BED_COLUMNS, name, memory, tmpdir)


def read_bedgraph(
    table: TableSource,
    column: str | int | None = None,
    memory: int | None = None,
    tmpdir: Path | None = None,
) -> Intervals:
    """Read intervals with a value each, which is finite and not negative.

    `column` is the values' title, or their column's number counted from 1.
    """
    columns = (*BED_COLUMNS, value_column(column))
    intervals = Intervals(table, columns, "targets", memory, tmpdir, optional=_SAMPLE_COLUMN)
    # The mean over a cohort's segments would not be any sample's profile. But if every row has its
    # own id, then the ids do not name samples.
    if 1 < len(intervals.samples) < intervals.size:
        needed = _BYTES_PER_ROW * intervals.size
        require_spare(memory, needed, "the rows of several samples", intervals.path)
        rows = intervals.rows()
        rows.refuse(
            _overlaps_other_sample(rows),
            "the sample {sample!r} overlaps another one. Keep one sample's rows.",
            sample=list(intervals.samples),
        )
    intervals.samples.clear()
    return intervals


def read_view(table: TableSource, genome: Genome) -> dict[str, tuple[int, int]]:
    """Read named regions that do not overlap, as cooltools does.

    Return the first bin of each region, and the bin after its last.
    """
    has_names = True

    def find_name_column(header: Titles, coordinates: Sequence[int]) -> int:
        """Take the column after the coordinates or, if there is none, the chromosome again."""
        nonlocal has_names
        after_coordinates = max(coordinates) + 1
        if after_coordinates < len(header.row):
            return after_coordinates
        has_names = False
        return coordinates[0]

    columns = (*BED_COLUMNS, TableColumn("name", str, choose=find_name_column))
    batches = list(read_batches(table, columns, name="view"))
    region_counts: Counter[str] = Counter()
    for rows in batches:
        region_counts.update(rows["chromosome"])
    if not region_counts:
        raise InputError(f"{flag('view')} has no region.")

    # cooltools names the nameless regions of a file by their coordinates. In a data frame, it does
    # so only where a chromosome has several.
    always_by_coordinates = not has_names and isinstance(table, Path)
    view: dict[str, tuple[int, int]] = {}
    spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for rows in batches:
        rows.refuse(~np.isin(rows["chromosome"], genome.names), "the map has no {chromosome!r}.")
        for index, (chromosome, start, end, name) in enumerate(rows.records.tolist()):
            if always_by_coordinates or (name == chromosome and region_counts[chromosome] > 1):
                name = f"{chromosome}:{start}-{end}"
            this_row = np.arange(len(rows.lines)) == index
            if not start < end <= _chromosome_length(genome, chromosome):
                message = "the region is empty, or reaches past the end of {chromosome!r}."
                rows.refuse(this_row, message)
            for other_start, other_end in spans[chromosome]:
                if start < other_end and other_start < end:
                    rows.refuse(this_row, "the region overlaps another.")
            if name in view:
                rows.refuse(this_row, "the name {name!r} is used twice.")
            spans[chromosome].append((start, end))
            bins = genome.between(chromosome, start, end)
            view[name] = (bins.start, bins.stop)
    return view


def _chromosome_length(genome: Genome, chromosome: str) -> int:
    bins = genome.between(chromosome)
    return int(genome.ends[bins[-1]]) if bins else 0


def _overlaps_other_sample(rows: Rows) -> Mask:
    """Mark each interval that overlaps the one before it along the genome, of another sample."""
    contigs = rows["contig"]
    order = np.lexsort((rows["start"], contigs))
    before = order[:-1]
    after = order[1:]
    is_clash = contigs[before] == contigs[after]
    # If ends are inclusive, neighbours may share one base.
    is_clash &= rows["end"][before] - 1 > rows["start"][after]
    is_clash &= rows["sample"][before] != rows["sample"][after]
    marks = np.zeros(len(contigs), bool)
    marks[after] = is_clash
    return marks


def _as_numbers(names: Collection[str], numbers: dict[str, int]) -> Indices:
    """Replace each name by its number. New names are added to `numbers`, in order of appearance."""
    for name in dict.fromkeys(names):
        numbers.setdefault(name, len(numbers))
    return np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))


def _range_sums(first: Indices, stop: Indices, values: Vector, size: int) -> Vector:
    """Return an array of `size`, with each value added from its `first` up to its `stop`.

    As in a segment tree, the whole pairs of positions in each range are summed by the same function
    at half the size, and any odd position at either end is added here. A running sum of differences
    would be simpler, but leaves rounding noise where the answer is 0, and 0 masks a bin.
    """
    is_filled = first < stop
    if not is_filled.any():
        return np.zeros(size)
    first = first[is_filled]
    stop = stop[is_filled]
    values = values[is_filled]
    pair_sums = _range_sums((first + 1) // 2, stop // 2, values, (size + 1) // 2)
    sums = np.repeat(pair_sums, 2)[:size]
    sums += np.bincount(first, values * (first % 2), size)
    sums += np.bincount(stop - 1, values * (stop % 2), size)
    return sums


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
