"""Read HiC-Pro's text matrices, and write its normalised ones."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._balance.genome import Genome
from hicbalance._balance.zoom import common_width
from hicbalance._contacts.budget import Room, overhead, require_room
from hicbalance._contacts.extent import Values
from hicbalance._contacts.pixels import Pixels, PixelSource
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import InputError
from hicbalance._formats.address import Address, naming
from hicbalance._formats.base import Matrix
from hicbalance._formats.safe.foreign import GRAAL, is_graal
from hicbalance._formats.sources import Heading, Loaded, require_storable
from hicbalance._formats.text.bed import BED_COLUMNS, Intervals
from hicbalance._formats.text.columns import TableColumn
from hicbalance._formats.text.table import Rows, read_batches
from hicbalance._formats.text.triangles import Triangles, Unequal
from hicbalance._threads import ThreadPool

_BIN_COLUMNS = (*BED_COLUMNS, TableColumn("bin id", int, ("id", "bin", "index")))
_TRIPLET_COLUMNS = (
    TableColumn("first bin", int, ("bin1", "bin1id", "row", "i")),
    TableColumn("second bin", int, ("bin2", "bin2id", "column", "col", "j")),
    TableColumn("count", float, ("counts", "value"), counts=True),
)
_BATCH_PIXELS = 1 << 18


def read_bins(path: Path, memory: int | None = None, tmpdir: Path | None = None) -> Heading:
    """Read bins that tile each chromosome, counting bases from 0 or, like iced, from 1."""
    bins = Intervals(path, _BIN_COLUMNS, "", memory, tmpdir)
    if not bins.size:
        raise InputError("holds no bins. Give the matrix's _abs.bed file.", path)
    with naming(path):
        require_room(memory, bins.size, overhead(bins.size))
    records, names = bins.rows().records, [*bins.names]
    records = records[np.argsort(records["bin id"], kind="stable")]
    rows = Rows(path, records, records["line"])
    ids, ends = rows["bin id"].copy(), rows["end"].copy()
    rows.refuse(np.diff(ids, prepend=-1) == 0, "the bin id {bin id} is used twice. Correct it.")
    leads = np.diff(rows["contig"], prepend=-1) != 0
    again = leads.copy()
    again[np.unique(rows["contig"], return_index=True)[1]] = False
    rows.refuse(again, "the ids of {contig} are interrupted by another chromosome's.", contig=names)
    starts = rows["start"] - (rows["start"][0] == 1)
    rows.refuse(
        starts != np.where(leads, 0, np.roll(ends, 1)),
        "bin {bin id}, at {contig}:{start}, leaves a gap or overlaps the bin before it. "
        "Bins must cover each chromosome from its start, in the order of their ids.",
        contig=names,
    )
    offsets = np.r_[np.flatnonzero(leads), len(ids)]
    names = [names[k] for k in rows["contig"][leads]]
    require_storable(path, dict(zip(names, ends[offsets[1:] - 1].tolist(), strict=True)))
    binsize = common_width(ends - starts, offsets)
    return Heading(Genome(tuple(names), offsets, starts, ends, binsize), ids=ids)


class HicProSource:
    """A `Source` of triplets, in any order and in either triangle or both."""

    def __init__(
        self, address: Address, bins: Path, memory: int | None = None, tmpdir: Path | None = None
    ) -> None:
        self.address = address
        try:
            self._heading = read_bins(bins, memory, tmpdir)
        except InputError:
            if is_graal(address.path):  # Its list of fragments is no BED file.
                raise InputError(GRAAL, address.path) from None
            raise

    def heading(self) -> Heading:
        return self._heading

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        path = self.address.path
        self._repeats = 0
        self._triangles = Triangles()
        threads.progress.stage("converting")
        with Sorter(bins, room) as sorter:
            for number, rows in enumerate(self._batches()):
                present = rows["count"] > 0
                i, j = (self._bins(rows, end)[present] for end in ("first bin", "second bin"))
                Triangles.add(sorter, number, i, j, rows["count"][present])
                self._repeats += len(i)
            if not self._repeats:
                raise InputError("holds no contacts. Check the step that wrote it.", path)
            level = sorter.level(ThreadPool(1, threads.progress), fold=self._fold)
        if self._repeats:
            threads.progress.warn(
                f"{path}: {self._repeats:,} rows repeat a pixel; their counts were summed."
            )
        yield Loaded(level, level.extents)

    def _batches(self) -> Iterator[Rows]:
        """Refuse a GRAAL matrix. Its first line has the numbers of bins, bins again and pixels."""
        path, ids = self.address.path, self._heading.ids
        announced, seen = None, 0
        if is_graal(path, titled=True):
            raise InputError(GRAAL, path)
        for rows in read_batches(path, _TRIPLET_COLUMNS, exact=True):
            if not seen:
                first, second, count = rows.records[0]
                announced = count if first == second == len(ids) else None
            seen += len(rows.lines)
            # Ids from 0 and a first line beyond the last id do not both fit any BED file.
            ends = np.r_[rows["first bin"], rows["second bin"]]
            if announced is not None and ((ends < ids[0]) | (ends > ids[-1])).any():
                raise InputError(GRAAL, path)
            yield rows
        if announced == seen - 1:
            raise InputError(GRAAL, path)

    def _bins(self, rows: Rows, column: str) -> Indices:
        ids = self._heading.ids
        found: Indices = np.minimum(np.searchsorted(ids, rows[column]), len(ids) - 1)
        rows.refuse(
            ids[found] != rows[column],
            f"bin {{{column}}} is not in the BED file, whose ids run from {ids[0]} to "
            f"{ids[-1]}. Give the _abs.bed file that was made with this matrix.",
        )
        return found

    def _fold(self, rows: Ids, columns: Ids, sums: list[Values]) -> list[Values]:
        """Take one triangle, given each pixel's sums above and below the diagonal."""
        self._repeats -= int(np.count_nonzero(sums))
        try:
            return [self._triangles.fold(rows, columns, sums, np.zeros(len(rows), np.int64))]
        except Unequal as unequal:
            i, j = self._heading.ids[list(unequal.args)]
            raise InputError(
                f"has both triangles, but the counts of bins {i}, {j} and {j}, {i} differ. "
                "Give a symmetric matrix or one triangle (MATRIX_FORMAT = upper in HiC-Pro).",
                self.address.path,
            ) from None


def write_iced(matrix: Matrix, weights: Vector, ids: Indices, triplets: Path, biases: Path) -> None:
    """Write the balanced triplets and one divisive bias a bin, as HiC-Pro's `ice` step does.

    The biases are scaled so that the triplets keep the total count of the kept bins.
    """
    table, raw, balanced = matrix.pixels(), 0.0, 0.0
    for rows, columns, counts, _ in _kept(table, weights):
        raw += counts.sum()
        balanced += (counts * weights[rows] * weights[columns]).sum()
    weights = weights * np.sqrt(raw / balanced)
    np.savetxt(biases, 1 / weights)
    with gzip.open(triplets, "wb", 6) if triplets.suffix == ".gz" else triplets.open("wb") as file:
        for rows, columns, counts, _ in _kept(table, weights):
            values = counts * weights[rows] * weights[columns]
            fields = ids[rows].tolist(), ids[columns].tolist(), values.tolist()
            file.write("".join(map("{}\t{}\t{:f}\n".format, *fields)).encode())


def _kept(table: PixelSource, weights: Vector) -> Iterator[Pixels]:
    for lo in range(0, table.size, _BATCH_PIXELS):
        rows, columns, counts, _ = table.read(lo, min(lo + _BATCH_PIXELS, table.size))
        kept = np.isfinite(weights[rows]) & np.isfinite(weights[columns])
        yield Pixels(rows[kept], columns[kept], counts[kept])
