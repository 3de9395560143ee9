"""Rows that have a count. They are held until all are read, since only all show what they are.

If the positions lie on one grid, they are the bins of a table of pixels. Otherwise they are the
positions of reads. In this module, an array of contigs or positions has one row for each side.
"""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._contacts.extent import Values, ValueSummary
from hicbalance._contacts.load import measure_skew
from hicbalance._contacts.pixels import MAX_BINS, Pixels
from hicbalance._contacts.sorting import Sorter
from hicbalance._contacts.storage import SegmentStore, Slot
from hicbalance._errors import InputError, flag
from hicbalance._formats.pairs.contigs import Binning
from hicbalance._formats.pairs.formats import BG2
from hicbalance._formats.pairs.row_layout import PairsLayout
from hicbalance._formats.pairs.spacing import PositionGrid, Spacing
from hicbalance._formats.text.triangles import Triangles, UnequalTriangles
from hicbalance._threads import ThreadPool

# The relative skew of exact mirror images is rounding error. One unmatched count gives far more.
MAX_MIRRORED_SKEW = 1e-13
_CIS = 0
_TRANS = 1


class _Batch(NamedTuple):
    contigs: Indices
    positions: Indices
    scores: Vector


class _HeldBatch(NamedTuple):
    """Where the store keeps the arrays of a `_Batch`."""

    rows: int
    contigs: Slot
    positions: Slot
    scores: Slot


class _GenomePositions(NamedTuple):
    """Both sides of each row, as bases along the whole genome."""

    first: Values
    second: Values
    kinds: Indices  # Each is `_CIS` or `_TRANS`.


class ScoredRows(ExitStack):
    """Holds the rows of one file, and then pours them into a sorter. It is a context manager.

    `moved` counts the rows that lay past a contig's end.
    """

    def __init__(
        self, layout: PairsLayout, binning: Binning, sorter: Sorter, zero_based: bool
    ) -> None:
        super().__init__()
        self.moved = 0
        self._format = layout.format
        self._sampled_binsize = layout.binsize
        self._binning = binning
        self._sorter = sorter
        self._zero_based = zero_based
        self._has_bin_ends = layout.format.name == BG2.name
        # The job's own sorter is filling meanwhile, so this takes only a share of the memory.
        self._room = sorter.room._replace(resident=sorter.room.resident // 4)
        self._store = SegmentStore(self._room.resident // 2, self._room.tmpdir)
        self.callback(self._store.close)
        self._held: dict[int, _HeldBatch] = {}

    def add(self, number: int, sides: Indices, scores: Vector) -> None:
        """Take a batch as the parser writes it. Any thread may call this."""
        if not len(scores):
            return
        contigs = sides[:, [0, 3]].T.ravel()
        positions = sides[:, [1, 4]].T.ravel()
        if self._has_bin_ends:
            ends = sides[:, [2, 5]].T.ravel()
            self._require_uncut_bins(contigs, positions, ends, self._sampled_binsize)
        self._held[number] = _HeldBatch(
            len(scores), self._keep(contigs), self._keep(positions), self._keep(scores)
        )

    def forget(self, numbers: Collection[int]) -> None:
        for number in numbers:
            self._held.pop(number, None)

    def add_to(self, threads: ThreadPool) -> None:
        """Give all the rows to the sorter."""
        grid = self._find_grid() if self._format.has_pixels else None
        if grid:
            self._pour_pixels(grid, threads)
        else:
            self._pour_reads()

    def _keep(self, values: Values) -> Slot:
        narrowest_type = ValueSummary.of(values).narrow(values.dtype)
        return self._store.keep(values, narrowest_type)

    def _batches(self) -> Iterator[_Batch]:
        for number in sorted(self._held):
            held = self._held[number]
            yield _Batch(
                contigs=self._both_sides(held.contigs, held.rows),
                positions=self._both_sides(held.positions, held.rows),
                scores=self._store.get(held.scores, 0, held.rows).astype(float),
            )

    def _both_sides(self, slot: Slot, rows: int) -> Indices:
        values = self._store.get(slot, 0, 2 * rows)
        return values.astype(np.int64).reshape(2, rows)

    def _find_grid(self) -> PositionGrid | None:
        """Return the bins that all positions lie on, or None if they are positions of reads."""
        lengths = self._binning.ends
        greatest = np.full(len(lengths), -1)
        for batch in self._batches():
            np.maximum.at(greatest, batch.contigs.ravel(), batch.positions.ravel())

        # A contig's last bin is short, so its midpoint is off the grid. The greatest position of
        # each contig is therefore added later, and only if it does not lie in that bin.
        spacing = Spacing()
        for batch in self._batches():
            is_inner = batch.positions < greatest[batch.contigs]
            spacing.add(batch.positions[is_inner])
        is_usable = greatest >= 0
        if spacing.is_conclusive:
            last_bins = (lengths - 1) // spacing.step
            is_usable &= greatest // spacing.step != last_bins
        spacing.add(greatest[is_usable])

        grid = spacing.grid(self._binning.size)
        if not grid:
            return None
        if self._has_bin_ends:
            # The ends have shown that the bins fit the resolution, so a coarser grid is chance.
            grid = PositionGrid(int(np.gcd(grid.size, self._binning.size)), 0)
        bins = (lengths // grid.size + 1).sum()
        return grid if bins <= MAX_BINS else None

    def _pour_pixels(self, grid: PositionGrid, threads: ThreadPool) -> None:
        """Sort the table at its own bin size, where each pixel meets any mirror image of itself."""
        table_bins = Binning(self._binning.lengths, grid.size, ())
        # Each contig may have one triangle or both, and so may the pixels between contigs.
        trans_class = len(table_bins.names)
        triangles = Triangles(classes=trans_class + 1)

        def add_merged(_: int, rows: Ids, columns: Ids, sums: list[Values]) -> None:
            bins = np.array([rows, columns])
            contigs = np.searchsorted(table_bins.offsets, bins, "right") - 1
            starts = (bins - table_bins.offsets[contigs]) * grid.size
            classes = np.where(contigs[0] == contigs[1], contigs[0], trans_class)
            try:
                counts = triangles.fold(rows, columns, sums, classes)
            except UnequalTriangles as unequal:
                raise _unequal_triangles(table_bins, unequal) from None
            self._add_to_sorter(contigs, starts, counts)

        with Sorter(table_bins.bins, self._room) as table_sorter:
            for number, batch in enumerate(self._batches()):
                starts = self._bin_starts(batch, grid.size)
                if self._binning.size % grid.size:
                    self._require_uncut_bins(batch.contigs, starts, starts + grid.size, grid.size)
                rows, columns = table_bins.offsets[batch.contigs] + starts // grid.size
                Triangles.add(table_sorter, number, rows, columns, batch.scores)
            table_sorter.merge(ThreadPool(1, threads.progress), add_merged)

    def _bin_starts(self, batch: _Batch, binsize: int) -> Indices:
        # A midpoint may lie past the contig's end although its bin does not, so round down first.
        starts = batch.positions // binsize * binsize
        starts = self._move_inside(batch.contigs, starts)
        return starts // binsize * binsize

    def _pour_reads(self) -> None:
        is_mirrored = np.zeros(2, bool)
        origin = 0  # In the 4DN format, the parser has subtracted the origin already.
        if self._format.has_pixels:
            is_mirrored = self._mirrored_kinds()
            has_zero = any(batch.positions.min() == 0 for batch in self._batches())
            if not (self._zero_based or has_zero):
                origin = self._format.origin
        for batch in self._batches():
            along = self._along_genome(batch)
            # If every row has its mirror image, only the upper triangle is taken.
            wanted = (along.first <= along.second) | ~is_mirrored[along.kinds]
            positions = self._move_inside(batch.contigs, batch.positions - origin)
            contigs = batch.contigs[:, wanted]
            self._add_to_sorter(contigs, positions[:, wanted], batch.scores[wanted])

    def _mirrored_kinds(self) -> Mask:
        """Tell, for `_CIS` and for `_TRANS`, whether every row has its exact mirror image."""
        sums = np.zeros((2, 2))
        for batch in self._batches():
            along = self._along_genome(batch)
            for kind in (_CIS, _TRANS):
                chosen = along.kinds == kind
                pixels = Pixels(along.first[chosen], along.second[chosen], batch.scores[chosen])
                sums[kind] += measure_skew(pixels)
        skews, scales = sums.T
        is_mirrored: Mask = np.abs(skews) <= MAX_MIRRORED_SKEW * scales
        return is_mirrored

    def _along_genome(self, batch: _Batch) -> _GenomePositions:
        lengths = self._binning.ends
        # One spare base between contigs keeps them apart, whether positions count from 0 or 1.
        contig_starts = np.cumsum(lengths + 1) - lengths
        first, second = contig_starts[batch.contigs] + batch.positions
        kinds = np.where(batch.contigs[0] == batch.contigs[1], _CIS, _TRANS)
        return _GenomePositions(first, second, kinds)

    def _move_inside(self, contigs: Indices, positions: Indices) -> Indices:
        """Move positions that lie a little past a contig's end to that end, and refuse others."""
        last_bases = self._binning.ends[contigs] - 1
        bases_beyond = positions - last_bases
        if bases_beyond.max() > self._format.overhang:
            worst = np.unravel_index(bases_beyond.argmax(), bases_beyond.shape)
            name = self._binning.names[contigs[worst]]
            raise InputError(f"{past_the_end(name, positions[worst], last_bases[worst] + 1)}.")
        is_moved = (bases_beyond > 0).any(axis=0)
        self.moved += int(is_moved.sum())
        return np.minimum(positions, last_bases)

    def _add_to_sorter(self, contigs: Indices, positions: Indices, counts: Vector) -> None:
        bins = self._binning.offsets[contigs] + positions // self._binning.size
        self._sorter.add(self._sorter.batches, bins.min(axis=0), bins.max(axis=0), counts)

    def _require_uncut_bins(
        self, contigs: Indices, starts: Indices, ends: Indices, table_binsize: int | None
    ) -> None:
        """Refuse a resolution that would cut one of the table's bins in two."""
        binning = self._binning
        last_bases = np.minimum(ends, binning.ends[contigs]) - 1
        last_bases = np.maximum(starts, last_bases)
        if (starts // binning.size == last_bases // binning.size).all():
            return

        # If possible, name a resolution that was asked for, and not their common divisor.
        for resolution in [*binning.resolutions, binning.size]:
            cut = np.flatnonzero(starts // resolution != last_bases // resolution)
            if len(cut):
                break
        name = binning.names[contigs.flat[cut[0]]]
        start = starts.flat[cut[0]]
        end = ends.flat[cut[0]]
        if table_binsize:
            way_out = f"Choose multiples of {table_binsize} with {flag('resolutions')}"
        else:
            way_out = "Bins that vary in size need `cooler load`, with their BED file"
        raise InputError(
            f"its bins, such as {name}:{start:,}-{end:,}, cannot give the resolution "
            f"{resolution}. {way_out}."
        )


def _unequal_triangles(binning: Binning, unequal: UnequalTriangles) -> InputError:
    first = _bin_label(binning, unequal.row)
    second = _bin_label(binning, unequal.column)
    return InputError(
        f"has both triangles, and they differ, as at {first} and {second}. Give one "
        "triangle or, to have the rows summed, put the lower bin first in each."
    )


def _bin_label(binning: Binning, bin_id: int) -> str:
    contig = np.searchsorted(binning.offsets, bin_id, "right") - 1
    start = (bin_id - binning.offsets[contig]) * binning.size
    return f"{binning.names[contig]}:{start:,}"


def past_the_end(name: str, position: int, length: int) -> str:
    """Return the message for a position that lies too far past the end of its contig."""
    return (
        f"the position {position:,} is past the end of {name!r}, which has {length:,} bases. "
        "Give the sizes of the assembly that the reads were mapped to"
    )
