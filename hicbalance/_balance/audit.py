"""Measuring coverage and balanced row sums in one pass over a file, without loading its matrix.

`check`, the plots and reruns use this to test stored weights against the pixels.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._balance.genome import Genome
from hicbalance._balance.problem import trans_factors
from hicbalance._contacts.base import Coverage
from hicbalance._contacts.counts import CountSummary, one_contact
from hicbalance._contacts.layout import Mode, Selection
from hicbalance._contacts.pixels import Pixels, PixelSource, stream
from hicbalance._errors import flag
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

MODE_NAMES = {"genome": "genome-wide", "cis": "cis-only", "trans": "trans-only"}

# Each row has three kinds of sum. A pixel adds to the cis sum or to the trans sum. A trans pixel
# also adds to a third sum, for which cooler's trans-only factors are taken out of the weights.
CIS_SUM = 0
TRANS_SUM = 1
TRANS_ONLY_SUM = 2
_SUMS_OF_MODE = {"genome": [CIS_SUM, TRANS_SUM], "cis": [CIS_SUM], "trans": [TRANS_ONLY_SUM]}


class Convention(NamedTuple):
    """Which pixels count in a row sum, and how the weights apply to them. Programs differ."""

    mode: Mode
    ignore_diags: int
    divisive: bool = False  # Counts are divided by the weights, as in Juicer.
    doubled: bool = False  # The main diagonal counts twice.
    plain: bool = False  # Trans-only weights lack cooler's factors.

    def __str__(self) -> str:
        words = [MODE_NAMES[self.mode], flag("ignore_diags", self.ignore_diags)]
        if self.doubled:
            words.append("doubled diagonal")
        if self.divisive:
            words.append("divisive")
        return ", ".join(words)


EVERY_PIXEL = Convention("genome", ignore_diags=0)


def has_weight(weights: Vector) -> Mask:
    return np.isfinite(weights) & (weights > 0)


class RowSums:
    """The balanced row sums under several conventions. Give `add` every run of pixels once.

    The diagonals are cut into bands wherever a convention begins to count. Each band has sums of
    its own, and a convention adds up the bands that it counts.
    """

    def __init__(
        self, genome: Genome, square: bool, weights: Vector, conventions: list[Convention]
    ) -> None:
        self._square = square
        self._chromosome_ids = genome.chromosome_ids().astype(np.int32)
        self._trans_factors = trans_factors(genome)

        band_starts = {each.ignore_diags for each in conventions}
        # A diagonal that counts twice needs a band to itself.
        band_starts |= {each.ignore_diags + 1 for each in conventions if each.doubled}
        self._band_starts = sorted(band_starts)

        # The weights are read as multipliers, as divisors, or both. Each reading has a column.
        self._readings = sorted({each.divisive for each in conventions})
        self._multipliers = np.zeros((genome.bins, len(self._readings)))
        kept = has_weight(weights)
        with np.errstate(over="ignore"):
            for reading, divisive in enumerate(self._readings):
                self._multipliers[kept, reading] = 1 / weights[kept] if divisive else weights[kept]

        self._sums = np.zeros((genome.bins, len(self._band_starts), len(self._readings), 3))

    def add(self, pixels: Pixels) -> None:
        _add(
            pixels.rows,
            pixels.columns,
            pixels.counts,
            self._square,
            self._chromosome_ids,
            np.array(self._band_starts),
            self._multipliers,
            self._trans_factors,
            self._sums,
        )

    def under(self, convention: Convention) -> Vector:
        """Return each bin's row sum under one of the conventions."""
        first_band = self._band_starts.index(convention.ignore_diags)
        reading = self._readings.index(convention.divisive)
        bands = self._sums[:, first_band:, reading]
        kinds = _SUMS_OF_MODE[convention.mode]
        if convention.plain and convention.mode == "trans":
            kinds = [TRANS_SUM]
        with np.errstate(over="ignore"):
            total = np.asarray(sum(bands[..., kind].sum(axis=1) for kind in kinds))
            if convention.doubled:
                total += bands[:, 0, CIS_SUM]
        return total


def row_sums(
    source: PixelSource,
    genome: Genome,
    threads: ThreadPool,
    weights: Vector,
    convention: Convention = EVERY_PIXEL,
) -> Vector:
    """Read the pixels once, and return each bin's balanced row sum."""
    sums = RowSums(genome, source.square, weights, [convention])
    threads.progress.stage("checking", source.size)
    stream(source, genome.bins, sums.add, threads)
    return sums.under(convention)


@kernel
def _add(
    rows: Ids,
    columns: Ids,
    counts: Vector,
    square: bool,
    chromosome_ids: Ids,
    band_starts: Indices,
    x: Vector,
    factors: Vector,
    sums: Vector,
) -> None:
    """Add balanced pixels to sums[bin, band, reading, kind]. `x` has a column per reading."""
    for k in range(len(rows)):
        i = rows[k]
        j = columns[k]
        band = -1
        for start in band_starts:
            band += abs(i - j) >= start
        if band < 0:
            continue
        for reading in range(x.shape[1]):
            value = counts[k] * x[i, reading] * x[j, reading]
            for end in (i, j):
                if chromosome_ids[i] == chromosome_ids[j]:
                    sums[end, band, reading, CIS_SUM] += value
                else:
                    sums[end, band, reading, TRANS_SUM] += value
                    sums[end, band, reading, TRANS_ONLY_SUM] += value / (factors[i] * factors[j])
                if square or i == j:  # A square table lists the mirror pixel itself.
                    break


class Tally:
    """The contacts and the partners of each bin. Give `add` every run of pixels once.

    A pixel that the table lists twice counts as two partners.
    """

    def __init__(self, selection: Selection, square: bool) -> None:
        self._square = square
        self._ignore_diags = selection.ignore_diags
        # A bin's partners count only if they come before this bin.
        if selection.mode == "cis":
            offsets = selection.chrom_offsets
            self._partner_limits = np.repeat(offsets[1:], np.diff(offsets))
        else:
            self._partner_limits = np.full(selection.bins, selection.bins)
        if selection.included is None:
            self._included = np.ones(selection.bins, dtype=bool)
        else:
            self._included = selection.included
        self._totals = np.zeros((selection.bins, 2))

    def add(self, pixels: Pixels) -> None:
        _tally(
            pixels.rows,
            pixels.columns,
            pixels.counts,
            self._square,
            self._ignore_diags,
            self._partner_limits,
            self._included,
            self._totals,
        )

    @property
    def coverage(self) -> Coverage:
        return Coverage(self._totals[:, 0].copy(), self._totals[:, 1].copy())


class Streamed:
    """The sum of some pixel tables, which are read again whenever a coverage is asked for."""

    def __init__(
        self, tables: Callable[[], Iterable[PixelSource]], selection: Selection, threads: ThreadPool
    ) -> None:
        self._tables = tables
        self._selection = selection
        self._threads = threads
        summaries: list[CountSummary] = []

        def summarise(pixels: Pixels) -> None:
            summaries.append(CountSummary.of(pixels))

        self.coverage = self._measure(selection, summarise)
        self.one_contact = one_contact(summaries)

    def tally(self, kept: Mask, *, aside: bool = False) -> Coverage:
        """Return the coverage that the kept bins have among themselves.

        With `aside`, count the cis contacts that trans-only mode sets aside, as the filters do.
        """
        included = self._selection.included
        among = replace(self._selection, included=kept if included is None else kept & included)
        coverage = self.coverage if kept.all() else self._measure(among)
        if among.mode == "trans" and not aside:
            cis = self._measure(replace(among, mode="cis"))
            return Coverage(coverage.sums - cis.sums, coverage.partners - cis.partners)
        return coverage

    def _measure(
        self, selection: Selection, watch: Callable[[Pixels], None] = lambda _: None
    ) -> Coverage:
        """Read every table for its coverage, and show each run of pixels to `watch`."""
        sums = np.zeros(selection.bins)
        partners = np.zeros(selection.bins)
        for table in self._tables():
            tally = Tally(selection, table.square)

            def visit(pixels: Pixels, tally: Tally = tally) -> None:
                tally.add(pixels)
                watch(pixels)

            self._threads.progress.stage("measuring the coverage", table.size)
            stream(table, selection.bins, visit, self._threads)
            sums += tally.coverage.sums
            partners += tally.coverage.partners
        return Coverage(sums, partners)


@kernel
def _tally(
    rows: Ids,
    columns: Ids,
    counts: Vector,
    square: bool,
    ignore_diags: int,
    partner_limits: Indices,
    included: Mask,
    totals: Vector,
) -> None:
    """Add each bin's contacts to the first column of `totals`, and its partners to the second."""
    for k in range(len(rows)):
        i = min(rows[k], columns[k])
        j = max(rows[k], columns[k])
        if square and rows[k] > columns[k]:
            continue
        is_in_range = j - i >= ignore_diags and j < partner_limits[i]
        if counts[k] > 0 and is_in_range and included[i] and included[j]:
            totals[i, 0] += counts[k]
            totals[i, 1] += 1
            if i != j:
                totals[j, 0] += counts[k]
                totals[j, 1] += 1
