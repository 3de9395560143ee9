"""Read HiC-Pro's text matrices, and write its normalised ones."""

import gzip
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from hicbalance._arrays import Indices, Vector
from hicbalance._balance.genome import Genome
from hicbalance._balance.zoom import common_width
from hicbalance._contacts.pixels import Triplets
from hicbalance._errors import InputError
from hicbalance._formats.cooler.create import require_storable
from hicbalance._formats.sorting import PixelSorter
from hicbalance._formats.text.bed import BED_COLUMNS, to_intervals
from hicbalance._formats.text.table import Column, Rows, read_batches, read_table

_BIN_COLUMNS = (*BED_COLUMNS, Column("bin id", int, ("id", "bin", "index")))
_TRIPLET_COLUMNS = (
    Column("first bin", int, ("bin1", "bin1id", "row", "i")),
    Column("second bin", int, ("bin2", "bin2id", "column", "col", "j")),
    Column("count", float, ("counts", "value"), counts=True),
)
_BATCH_PIXELS = 1 << 18


@dataclass(frozen=True, eq=False)
class BinTable:
    """The bins of an _abs.bed file, and the ascending ids by which a matrix refers to them."""

    path: Path
    genome: Genome
    ids: Indices

    def positions(self, rows: Rows, column: str) -> Indices:
        """Translate a column of ids."""
        found: Indices = np.minimum(np.searchsorted(self.ids, rows[column]), len(self.ids) - 1)
        rows.refuse(
            self.ids[found] != rows[column],
            f"bin {{{column}}} is not in the BED file, whose ids run from {self.ids[0]} to "
            f"{self.ids[-1]}. Give the _abs.bed file that was made with this matrix.",
        )
        return found


def read_bins(path: Path) -> BinTable:
    """Read bins that tile each chromosome, counting bases from 0 or, like iced, from 1."""
    table = read_table(path, _BIN_COLUMNS)
    if not len(table.lines):
        raise InputError("holds no bins. Give the matrix's _abs.bed file.", path)
    order = np.argsort(table["bin id"], kind="stable")
    rows = Rows(path, table.records[order], table.lines[order])
    ids = rows["bin id"].copy()
    rows.refuse(np.diff(ids, prepend=-1) == 0, "the bin id {bin id} is used twice. Correct it.")
    bins = to_intervals(rows, np.ones(len(ids)))
    steps = np.diff(bins.contigs, prepend=-1)
    rows.refuse(steps < 0, "the ids of {chromosome} are interrupted by another chromosome's.")
    starts = bins.starts - (bins.starts[0] == 1)
    rows.refuse(
        starts != np.where(steps > 0, 0, np.roll(bins.ends, 1)),
        "bin {bin id}, at {chromosome}:{start}, leaves a gap or overlaps the bin before it. "
        "Bins must cover each chromosome from its start, in the order of their ids.",
    )
    offsets = np.r_[np.flatnonzero(steps), len(ids)]
    last = offsets[1:] - 1
    require_storable(path, dict(zip(bins.names, bins.ends[last].tolist(), strict=True)))
    binsize = common_width(bins.ends - starts, offsets)
    return BinTable(path, Genome(bins.names, offsets, starts, bins.ends, binsize), ids)


def read_pixels(
    source: Path, bins: BinTable, warn: Callable[[str], None], folder: Path
) -> Iterator[Triplets]:
    """Sort triplets, given in any order and in either triangle or both, in a scratch `folder`."""
    size = bins.genome.bins
    with tempfile.TemporaryFile(dir=folder) as scratch:
        sorter = PixelSorter(scratch, size, 2 * size)
        for rows in read_batches(source, _TRIPLET_COLUMNS, exact=True):
            i, j = bins.positions(rows, "first bin"), bins.positions(rows, "second bin")
            keys = 2 * (np.minimum(i, j) * size + np.maximum(i, j)) + (i > j)
            present = rows["count"] > 0
            sorter.add(keys[present], rows["count"][present])
        if not len(sorter):
            raise InputError("holds no contacts. Check the step that wrote it.", source)
        triangle = _UpperTriangle(source, bins.ids, sorter)
        yield from triangle.pixels()
    if triangle.repeats:
        warn(f"{source}: {triangle.repeats:,} rows repeat a pixel; their counts were summed.")


class _UpperTriangle:
    """Folds sorted pixels whose key ends in a bit for "written below the diagonal"."""

    def __init__(self, source: Path, ids: Indices, sorter: PixelSorter) -> None:
        self.source, self.ids, self.sorter = source, ids, sorter
        self.repeats = 0

    def pixels(self) -> Iterator[Triplets]:
        any_mirrored, lone = False, np.empty(0, np.int64)
        for keys, counts in self.sorter.slabs():
            distinct = np.flatnonzero(np.diff(keys, prepend=-1))
            self.repeats += len(keys) - len(distinct)
            cells, counts = keys[distinct] // 2, np.add.reduceat(counts, distinct)
            mirrored = np.diff(cells, append=-1) == 0  # The next one is its mirror image.
            images = np.roll(mirrored, 1)
            unequal = ~np.isclose(counts[mirrored], counts[images], rtol=1e-9, atol=0)
            self._refuse(cells[mirrored][unequal])
            rows, columns = np.divmod(cells, len(self.ids))
            any_mirrored |= bool(mirrored.any())
            lone = np.r_[lone, cells[~mirrored & ~images & (rows != columns)]][:1]
            if any_mirrored:
                self._refuse(lone)
            yield Triplets(rows[~images], columns[~images], counts[~images])

    def _refuse(self, cells: Indices) -> None:
        if len(cells):
            i, j = self.ids[list(divmod(cells[0], len(self.ids)))]
            raise InputError(
                f"has both triangles, but the counts of bins {i}, {j} and "
                f"{j}, {i} differ. Give a symmetric matrix or one triangle "
                "(MATRIX_FORMAT = upper in HiC-Pro).",
                self.source,
            )


def write_iced(cooler: h5py.Group, name: str, ids: Indices, matrix: Path, biases: Path) -> None:
    """Write the balanced triplets and one divisive bias a bin, as HiC-Pro's `ice` step does.

    The biases are scaled so that the triplets keep the total count of the kept bins.
    """
    stored = cooler["bins"].get(name)  # Absent if the convergence policy discarded it.
    weights: Vector = np.full(len(ids), np.nan) if stored is None else stored[:]
    raw = balanced = 0.0
    for rows, columns, counts in _kept(cooler, weights):
        raw += counts.sum()
        balanced += (counts * weights[rows] * weights[columns]).sum()
    if balanced:
        weights *= np.sqrt(raw / balanced)
    np.savetxt(biases, 1 / weights)
    with gzip.open(matrix, "wb", 6) if matrix.suffix == ".gz" else matrix.open("wb") as file:
        for rows, columns, counts in _kept(cooler, weights):
            values = counts * weights[rows] * weights[columns]
            fields = ids[rows].tolist(), ids[columns].tolist(), values.tolist()
            file.write("".join(map("{}\t{}\t{:f}\n".format, *fields)).encode())


def _kept(cooler: h5py.Group, weights: Vector) -> Iterator[Triplets]:
    table = [cooler["pixels"][column] for column in ("bin1_id", "bin2_id", "count")]
    for start in range(0, len(table[0]), _BATCH_PIXELS):
        rows, columns, counts = (column[start : start + _BATCH_PIXELS] for column in table)
        kept = np.isfinite(weights[rows]) & np.isfinite(weights[columns])
        yield Triplets(rows[kept], columns[kept], counts[kept].astype(np.float64))
