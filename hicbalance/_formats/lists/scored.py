"""Rows with a count. They wait until all are read, since only then is it known what they are.

Positions that lie on one grid are the bins of a table of pixels. Any others are those of reads.
"""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from typing import NamedTuple, NoReturn

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._contacts.extent import Extent, Values
from hicbalance._contacts.load import measure_skew
from hicbalance._contacts.pixels import MAX_BINS, Pixels
from hicbalance._contacts.sorting import Sorter
from hicbalance._contacts.storage import SegmentStore, Slot
from hicbalance._errors import InputError, flag
from hicbalance._formats.lists.contigs import Binning
from hicbalance._formats.lists.formats import ABSENT, BG2
from hicbalance._formats.lists.grid import PositionGrid, Spacing
from hicbalance._formats.lists.layout import PairsLayout
from hicbalance._formats.text.triangles import Triangles, Unequal
from hicbalance._threads import ThreadPool

# The skew of exact mirror images is rounding, and that of anything else is about one count or more.
MAX_MIRRORED_SKEW = 1e-13


class _Batch(NamedTuple):
    """Each array has a row for each side."""

    contigs: Indices
    positions: Indices
    scores: Vector


class ScoredRows(ExitStack):
    """Use it as a context manager. `moved` counts the rows that were past a contig's end."""

    def __init__(
        self, layout: PairsLayout, binning: Binning, sorter: Sorter, zero_based: bool
    ) -> None:
        super().__init__()
        self._format, self._binsize = layout.format, layout.binsize
        self._binning, self._sorter = binning, sorter
        self._zero_based = zero_based
        self._has_bin_ends = layout.format.name == BG2.name
        self._room = sorter.room._replace(resident=sorter.room.resident // 4)
        self._store = SegmentStore(self._room.resident // 2, self._room.tmpdir)
        self.callback(self._store.close)
        self._held: dict[int, tuple[int, list[Slot]]] = {}
        self.moved = 0

    def add(self, number: int, sides: Indices, scores: Vector) -> None:
        """Take a batch as the parser writes it, from any thread."""
        if not len(scores):
            return
        contigs, positions, ends = (sides[:, [k, k + 3]].T.ravel() for k in range(3))
        if self._has_bin_ends:
            self._require_within_bins(contigs, positions, ends)
        slots = []
        for values in (contigs, positions, scores):
            slots.append(self._store.keep(values, Extent.of(values).narrow(values.dtype)))
        self._held[number] = len(scores), slots

    def forget(self, numbers: Collection[int]) -> None:
        for number in numbers:
            self._held.pop(number, None)

    def pour(self, threads: ThreadPool) -> None:
        """Give the rows to the sorter."""
        grid = self._find_grid() if self._format.pixels else None
        if grid:
            self._pour_pixels(grid, threads)
        else:
            self._pour_reads()

    def _batches(self) -> Iterator[_Batch]:
        for _, (size, slots) in sorted(self._held.items()):
            contigs, positions = (self._store.get(slot, 0, 2 * size) for slot in slots[:2])
            sides = (values.astype(np.int64).reshape(2, size) for values in (contigs, positions))
            scores = self._store.get(slots[2], 0, size).astype(float)
            yield _Batch(next(sides), next(sides), scores)

    def _find_grid(self) -> PositionGrid | None:
        lengths = self._binning.ends
        greatest = np.full(len(lengths), ABSENT)
        for batch in self._batches():
            np.maximum.at(greatest, batch.contigs.ravel(), batch.positions.ravel())
        spacing = Spacing()
        for batch in self._batches():
            spacing.add(batch.positions[batch.positions < greatest[batch.contigs]])
        # A contig's last bin is short, so its midpoint is off the grid.
        counts = greatest >= 0
        if spacing.is_telling:
            counts &= greatest // spacing.step != (lengths - 1) // spacing.step
        spacing.add(greatest[counts])
        grid = spacing.grid(self._binning.size)
        if self._has_bin_ends and grid:
            # The ends have shown that the bins fit, so a coarser grid is chance.
            grid = PositionGrid(int(np.gcd(grid.size, self._binning.size)), 0)
        if grid and (lengths // grid.size + 1).sum() > MAX_BINS:
            return None
        return grid

    def _pour_pixels(self, grid: PositionGrid, threads: ThreadPool) -> None:
        """Sort the table at its own bin size, where a pixel can meet its mirror image."""
        binning = self._binning
        own = Binning(binning.lengths, grid.size, ())
        triangles = Triangles(classes=len(binning.names) + 1)

        def fold(_: int, rows: Ids, columns: Ids, sums: list[Values]) -> None:
            sides = np.array([rows, columns])
            contigs = np.searchsorted(own.offsets, sides, "right") - 1
            starts = (sides - own.offsets[contigs]) * grid.size
            try:
                counts = triangles.fold(rows, columns, sums, self._classes(contigs))
            except Unequal as unequal:
                self._refuse_triangles(own, unequal)
            self._give(contigs, starts, counts)

        with Sorter(own.bins, self._room) as sorter:
            for number, batch in enumerate(self._batches()):
                starts = batch.positions // grid.size * grid.size
                starts = self._inside(batch.contigs, starts) // grid.size * grid.size
                if binning.size % grid.size:
                    self._require_within_bins(batch.contigs, starts, starts + grid.size, grid)
                rows, columns = own.offsets[batch.contigs] + starts // grid.size
                Triangles.add(sorter, number, rows, columns, batch.scores)
            sorter.merge(ThreadPool(1, threads.progress), fold)

    def _pour_reads(self) -> None:
        mirrored = np.zeros(2, bool)
        origin = 0
        if self._format.pixels:
            mirrored = self._mirrored_kinds()
            has_zero = any(batch.positions.min() == 0 for batch in self._batches())
            origin = 0 if self._zero_based or has_zero else self._format.origin
        for batch in self._batches():
            rows, columns, is_trans = self._exact_sides(batch)
            wanted = (rows <= columns) | ~mirrored[is_trans]
            positions = self._inside(batch.contigs, batch.positions - origin)
            self._give(batch.contigs[:, wanted], positions[:, wanted], batch.scores[wanted])

    def _mirrored_kinds(self) -> Values:
        """Tell, for cis and for trans, whether each row has its exact mirror image."""
        sums = np.zeros((2, 2))
        for batch in self._batches():
            rows, columns, is_trans = self._exact_sides(batch)
            for kind in (0, 1):
                own = is_trans == kind
                sums[kind] += measure_skew(Pixels(rows[own], columns[own], batch.scores[own]))
        return np.abs(sums[:, 0]) <= MAX_MIRRORED_SKEW * sums[:, 1]

    def _exact_sides(self, batch: _Batch) -> tuple[Values, Values, Indices]:
        """Return both sides as bases along the genome, and 1 for each row that is trans."""
        starts = np.cumsum(self._binning.ends + 1) - self._binning.ends
        rows, columns = starts[batch.contigs] + batch.positions
        return rows, columns, (batch.contigs[0] != batch.contigs[1]).astype(np.int64)

    def _classes(self, contigs: Indices) -> Indices:
        """Each contig may list one triangle or both, and so may the pixels between contigs."""
        return np.where(contigs[0] == contigs[1], contigs[0], len(self._binning.names))

    def _inside(self, contigs: Indices, positions: Indices) -> Indices:
        """Move what lies a little past a contig's end to that end."""
        last = self._binning.ends[contigs] - 1
        beyond = positions - last
        if beyond.max() > self._format.overhang:
            worst = np.unravel_index(beyond.argmax(), beyond.shape)
            name = self._binning.names[contigs[worst]]
            raise InputError(f"{past_the_end(name, positions[worst], last[worst] + 1)}.")
        self.moved += int((beyond > 0).any(axis=0).sum())
        return np.minimum(positions, last)

    def _give(self, contigs: Indices, positions: Indices, counts: Vector) -> None:
        bins = self._binning.offsets[contigs] + positions // self._binning.size
        self._sorter.add(self._sorter.batches, bins.min(axis=0), bins.max(axis=0), counts)

    def _require_within_bins(
        self, contigs: Indices, starts: Indices, ends: Indices, grid: PositionGrid | None = None
    ) -> None:
        """Refuse a resolution that would cut one of the table's bins in two."""
        lasts = np.maximum(starts, np.minimum(ends, self._binning.ends[contigs]) - 1)
        if (starts // self._binning.size == lasts // self._binning.size).all():
            return
        for size in [*self._binning.resolutions, self._binning.size]:
            cut = np.flatnonzero(starts // size != lasts // size)
            if len(cut):
                break
        name = self._binning.names[contigs.flat[cut[0]]]
        start = starts.flat[cut[0]]
        end = ends.flat[cut[0]]
        width = grid.size if grid else self._binsize
        if width:
            way_out = f"Choose multiples of {width} with {flag('resolutions')}"
        else:
            way_out = "Bins that vary in size need `cooler load`, with their BED file"
        raise InputError(
            f"its bins, such as {name}:{start:,}-{end:,}, cannot give the resolution {size}. "
            f"{way_out}."
        )

    def _refuse_triangles(self, own: Binning, unequal: Unequal) -> NoReturn:
        sides = []
        for index in unequal.args:
            contig = np.searchsorted(own.offsets, index, "right") - 1
            sides.append(f"{own.names[contig]}:{(index - own.offsets[contig]) * own.size:,}")
        raise InputError(
            f"lists both triangles, and they differ, as at {sides[0]} and {sides[1]}. Give one "
            "triangle or, to have the rows summed, put the lower bin first in each."
        ) from None


def past_the_end(name: str, position: int, length: int) -> str:
    return (
        f"the position {position:,} is past the end of {name!r}, which has {length:,} bases. "
        "Give the sizes of the assembly that the reads were mapped to"
    )
