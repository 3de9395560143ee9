"""Reading HiC-Pro's text matrices and their bins, and writing its balanced matrices."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._balance.genome import Genome
from hicbalance._balance.zoom import common_width
from hicbalance._contacts.budget import Room, overhead, require_room
from hicbalance._contacts.extent import Values
from hicbalance._contacts.pixels import Pixels, PixelSource
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import InputError
from hicbalance._formats.address import Address, naming
from hicbalance._formats.base import Matrix
from hicbalance._formats.safe.foreign import FileKind, has_graal_titles, looks_like_graal
from hicbalance._formats.sources import Loaded, MapMetadata, require_storable
from hicbalance._formats.text.bed import BED_COLUMNS, Intervals
from hicbalance._formats.text.columns import TableColumn
from hicbalance._formats.text.table import Rows, read_batches
from hicbalance._formats.text.triangles import Triangles, UnequalTriangles
from hicbalance._threads import ThreadPool

_BIN_COLUMNS = (*BED_COLUMNS, TableColumn("bin id", int, ("id", "bin", "index")))
_TRIPLET_COLUMNS = (
    TableColumn("first bin", int, ("bin1", "bin1id", "row", "i")),
    TableColumn("second bin", int, ("bin2", "bin2id", "column", "col", "j")),
    TableColumn("count", float, ("counts", "value"), holds_counts=True),
)
# So many pixels are turned into text at a time, which bounds the memory.
_BATCH_PIXELS = 1 << 18


def read_bins(path: Path, memory: int | None = None, tmpdir: Path | None = None) -> MapMetadata:
    """Read bins that cover each chromosome. Bases may count from 0 or, as iced has them, from 1."""
    bins = Intervals(path, _BIN_COLUMNS, "", memory, tmpdir)
    if not bins.size:
        raise InputError("holds no bins. Give the matrix's _abs.bed file.", path)
    with naming(path):
        require_room(memory, bins.size, overhead(bins.size))
    contig_names = list(bins.names)
    records = bins.rows().records
    records = records[np.argsort(records["bin id"], kind="stable")]
    rows = Rows(path, records, records["line"])

    # Copies let the records be freed afterwards.
    ids = rows["bin id"].copy()
    ends = rows["end"].copy()
    origin = 1 if rows["start"][0] == 1 else 0
    starts = rows["start"] - origin
    rows.refuse(np.diff(ids, prepend=-1) == 0, "the bin id {bin id} is used twice. Correct it.")
    begins_contig = np.diff(rows["contig"], prepend=-1) != 0
    _require_unbroken_contigs(rows, begins_contig, contig_names)
    previous_ends = np.where(begins_contig, 0, np.roll(ends, 1))
    rows.refuse(
        starts != previous_ends,
        "bin {bin id}, at {contig}:{start}, leaves a gap or overlaps the bin before it. "
        "Bins must cover each chromosome from its start, in the order of their ids.",
        contig=contig_names,
    )
    del previous_ends

    offsets = np.r_[np.flatnonzero(begins_contig), len(ids)]
    names = tuple(contig_names[contig] for contig in rows["contig"][begins_contig])
    lengths = ends[offsets[1:] - 1].tolist()
    require_storable(path, dict(zip(names, lengths, strict=True)))
    binsize = common_width(ends - starts, offsets)
    return MapMetadata(Genome(names, offsets, starts, ends, binsize), ids=ids)


def _require_unbroken_contigs(rows: Rows, begins_contig: Mask, contig_names: list[str]) -> None:
    _, first_bins = np.unique(rows["contig"], return_index=True)
    begins_again = begins_contig.copy()
    begins_again[first_bins] = False
    rows.refuse(
        begins_again,
        "the ids of {contig} are interrupted by another chromosome's.",
        contig=contig_names,
    )


class HicProSource:
    """A `Source` of rows with two bin ids and a count, in any order and in one triangle or both."""

    def __init__(
        self, address: Address, bins: Path, memory: int | None = None, tmpdir: Path | None = None
    ) -> None:
        self.address = address
        try:
            self._heading = read_bins(bins, memory, tmpdir)
        except InputError:
            # A GRAAL matrix comes with a table of fragments, which fails as a BED file.
            if looks_like_graal(address.path):
                raise self._graal_error() from None
            raise

    def heading(self) -> MapMetadata:
        return self._heading

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        path = self.address.path
        triangles = Triangles()
        distinct_rows = 0

        def fold(rows: Ids, columns: Ids, sums: list[Values]) -> list[Values]:
            """Take one triangle, given each pixel's sums above and below the diagonal."""
            nonlocal distinct_rows
            distinct_rows += int(np.count_nonzero(sums))
            classes = np.zeros(len(rows), np.int64)
            try:
                return [triangles.fold(rows, columns, sums, classes)]
            except UnequalTriangles as unequal:
                raise self._asymmetry_error(unequal) from None

        threads.progress.stage("converting")
        with Sorter(bins, room) as sorter:
            all_rows = self._add_rows(sorter)
            if not all_rows:
                raise InputError("holds no contacts. Check the step that wrote it.", path)
            level = sorter.level(ThreadPool(1, threads.progress), fold=fold)
        repeats = all_rows - distinct_rows
        if repeats:
            threads.progress.warn(
                f"{path}: {repeats:,} rows repeat a pixel; their counts were summed."
            )
        yield Loaded(level, level.extents)

    def _add_rows(self, sorter: Sorter) -> int:
        """Give the sorter the rows whose count is not 0, and return how many those are."""
        added = 0
        for number, rows in enumerate(self._batches()):
            has_count = rows["count"] > 0
            first_bins = self._bin_numbers(rows, "first bin")[has_count]
            second_bins = self._bin_numbers(rows, "second bin")[has_count]
            Triangles.add(sorter, number, first_bins, second_bins, rows["count"][has_count])
            added += len(first_bins)
        return added

    def _batches(self) -> Iterator[Rows]:
        """Yield the rows, but refuse a GRAAL matrix.

        Its first line looks like a pixel, but has the numbers of bins, of bins again and of pixels.
        """
        path = self.address.path
        ids = self._heading.ids
        if has_graal_titles(path):
            raise self._graal_error()
        announced_pixels = None
        seen_rows = 0
        for rows in read_batches(path, _TRIPLET_COLUMNS, exact=True):
            if not seen_rows:
                first, second, count = rows.records[0]
                if first == second == len(ids):
                    announced_pixels = count
            seen_rows += len(rows.lines)
            if announced_pixels is not None:
                # No BED file fits both ids from 0 and a first line that lies past the last id.
                used_ids = np.r_[rows["first bin"], rows["second bin"]]
                if ((used_ids < ids[0]) | (used_ids > ids[-1])).any():
                    raise self._graal_error()
            yield rows
        if announced_pixels == seen_rows - 1:
            raise self._graal_error()

    def _bin_numbers(self, rows: Rows, column: str) -> Indices:
        """Turn a column of the file's bin ids into places in the bin table."""
        ids = self._heading.ids
        numbers: Indices = np.minimum(np.searchsorted(ids, rows[column]), len(ids) - 1)
        placeholder = "{" + column + "}"
        rows.refuse(
            ids[numbers] != rows[column],
            f"bin {placeholder} is not in the BED file, whose ids run from {ids[0]} to "
            f"{ids[-1]}. Give the _abs.bed file that was made with this matrix.",
        )
        return numbers

    def _graal_error(self) -> InputError:
        path = self.address.path
        return InputError(FileKind.GRAAL_MATRIX.message(path), path)

    def _asymmetry_error(self, unequal: UnequalTriangles) -> InputError:
        row = self._heading.ids[unequal.row]
        column = self._heading.ids[unequal.column]
        return InputError(
            f"has both triangles, but the counts of bins {row}, {column} and {column}, {row} "
            "differ. Give a symmetric matrix or one triangle (MATRIX_FORMAT = upper in HiC-Pro).",
            self.address.path,
        )


def write_iced(matrix: Matrix, weights: Vector, ids: Indices, triplets: Path, biases: Path) -> None:
    """Write the balanced triplets and one divisive bias per bin, as HiC-Pro's `ice` step does.

    The biases are scaled so that the triplets keep the total count of the kept bins.
    """
    table = matrix.pixels()
    raw_total = 0.0
    balanced_total = 0.0
    for pixels in _kept_pixels(table, weights):
        raw_total += pixels.counts.sum()
        balanced_total += _balanced(pixels, weights).sum()
    weights = weights * np.sqrt(raw_total / balanced_total)
    np.savetxt(biases, 1 / weights)

    with _open_output(triplets) as file:
        for pixels in _kept_pixels(table, weights):
            rows = ids[pixels.rows].tolist()
            columns = ids[pixels.columns].tolist()
            values = _balanced(pixels, weights).tolist()
            lines = map("{}\t{}\t{:f}\n".format, rows, columns, values)
            file.write("".join(lines).encode())


def _open_output(path: Path) -> BufferedIOBase:
    if path.suffix == ".gz":
        return gzip.open(path, "wb", compresslevel=6)
    return path.open("wb")


def _balanced(pixels: Pixels, weights: Vector) -> Vector:
    values: Vector = pixels.counts * weights[pixels.rows] * weights[pixels.columns]
    return values


def _kept_pixels(table: PixelSource, weights: Vector) -> Iterator[Pixels]:
    """Yield, in batches, the pixels whose two bins both have a weight."""
    for start in range(0, table.size, _BATCH_PIXELS):
        stop = min(start + _BATCH_PIXELS, table.size)
        pixels = table.read(start, stop)
        kept = np.isfinite(weights[pixels.rows]) & np.isfinite(weights[pixels.columns])
        yield Pixels(pixels.rows[kept], pixels.columns[kept], pixels.counts[kept])
