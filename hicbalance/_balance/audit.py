"""Recomputing coverage and balanced row sums, from pixels that stream past."""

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
# A pixel adds to its rows' cis sums or trans sums. A trans pixel also adds to a third sum,
# with cooler's trans-only factors taken out of the weights.
CIS, TRANS, TRANS_ONLY = range(3)
_CLASSES = {"genome": [CIS, TRANS], "cis": [CIS], "trans": [TRANS_ONLY]}


class Convention(NamedTuple):
    mode: Mode
    ignore_diags: int
    divisive: bool = False
    doubled: bool = False  # The main diagonal counts twice.
    plain: bool = False  # Trans-only weights lack cooler's factors.

    def __str__(self) -> str:
        words = [MODE_NAMES[self.mode], flag("ignore_diags", self.ignore_diags)]
        return ", ".join(words + ["doubled diagonal"] * self.doubled + ["divisive"] * self.divisive)


EVERY_PIXEL = Convention("genome", ignore_diags=0)


def has_weight(weights: Vector) -> Mask:
    return np.isfinite(weights) & (weights > 0)


class RowSums:
    """The balanced row sums under several conventions. Give `add` every run of pixels once."""

    def __init__(
        self, genome: Genome, square: bool, weights: Vector, conventions: list[Convention]
    ) -> None:
        kept = has_weight(weights)
        self._senses = sorted({convention.divisive for convention in conventions})
        self._starts = sorted({c.ignore_diags + k for c in conventions for k in (0, c.doubled)})
        x = np.zeros((genome.bins, len(self._senses)))
        with np.errstate(over="ignore"):
            for k, divisive in enumerate(self._senses):
                x[kept, k] = 1 / weights[kept] if divisive else weights[kept]
        self._sums = np.zeros((genome.bins, len(self._starts), len(self._senses), 3))
        owners = genome.chromosome_ids().astype(np.int32)
        self._state = square, owners, np.array(self._starts), x, trans_factors(genome), self._sums

    def add(self, pixels: Pixels) -> None:
        _add(pixels.rows, pixels.columns, pixels.counts, *self._state)

    def under(self, convention: Convention) -> Vector:
        first = self._starts.index(convention.ignore_diags)
        bands = self._sums[:, first:, self._senses.index(convention.divisive)]
        with np.errstate(over="ignore"):
            plain_trans = convention.plain and convention.mode == "trans"
            kinds = [TRANS] if plain_trans else _CLASSES[convention.mode]
            total = sum(bands[..., kind].sum(axis=1) for kind in kinds)
            return np.asarray(total + bands[:, 0, CIS] if convention.doubled else total)


def row_sums(
    source: PixelSource,
    genome: Genome,
    threads: ThreadPool,
    weights: Vector,
    convention: Convention = EVERY_PIXEL,
) -> Vector:
    sums = RowSums(genome, source.square, weights, [convention])
    threads.progress.stage("checking", source.size)
    stream(source, genome.bins, sums.add, threads)
    return sums.under(convention)


@kernel
def _add(
    rows: Ids, columns: Ids, counts: Vector,
    square: bool, owners: Ids, starts: Indices, x: Vector, factors: Vector, sums: Vector,
) -> None:  # fmt: skip
    """Add to sums[bin, band, sense, class], where band b has the distances from starts[b] up."""
    for k in range(len(rows)):
        i, j = rows[k], columns[k]
        band = -1
        for start in starts:
            band += abs(i - j) >= start
        if band < 0:
            continue
        for sense in range(x.shape[1]):
            value = counts[k] * x[i, sense] * x[j, sense]
            for end in (i, j):
                if owners[i] == owners[j]:
                    sums[end, band, sense, CIS] += value
                else:
                    sums[end, band, sense, TRANS] += value
                    sums[end, band, sense, TRANS_ONLY] += value / (factors[i] * factors[j])
                if square or i == j:
                    break


class Tally:
    """Give `add` every run of pixels once. A repeated pixel counts as another partner."""

    def __init__(self, selection: Selection, square: bool) -> None:
        bins, offsets = selection.bins, selection.chrom_offsets
        ends = np.repeat(offsets[1:], np.diff(offsets))
        reach = ends if selection.mode == "cis" else np.full(bins, bins)
        included = np.ones(bins, dtype=bool) if selection.included is None else selection.included
        self._rule = square, selection.ignore_diags, reach, included
        self._totals = np.zeros((bins, 2))

    def add(self, pixels: Pixels) -> None:
        _tally(pixels.rows, pixels.columns, pixels.counts, *self._rule, self._totals)

    @property
    def coverage(self) -> Coverage:
        return Coverage(self._totals[:, 0].copy(), self._totals[:, 1].copy())


class Streamed:
    """The sum of some pixel tables, which tells its coverage by reading them again each time."""

    def __init__(
        self, tables: Callable[[], Iterable[PixelSource]], selection: Selection, threads: ThreadPool
    ) -> None:
        self._tables, self._selection, self._threads = tables, selection, threads
        values: list[CountSummary] = []
        self.coverage = self._measure(
            selection, lambda pixels: values.append(CountSummary.of(pixels))
        )
        self.one_contact = one_contact(values)

    def tally(self, kept: Mask, *, aside: bool = False) -> Coverage:
        """Measure the matrix of the kept bins; with `aside`, as the filters see it."""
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
    rows: Ids, columns: Ids, counts: Vector,
    square: bool, diagonals: int, reach: Indices, included: Mask, totals: Vector,
) -> None:  # fmt: skip
    for k in range(len(rows)):
        i, j = min(rows[k], columns[k]), max(rows[k], columns[k])
        if square and rows[k] > columns[k]:
            continue
        if counts[k] > 0 and j - i >= diagonals and j < reach[i] and included[i] and included[j]:
            totals[i, 0] += counts[k]
            totals[i, 1] += 1
            if i != j:
                totals[j, 0] += counts[k]
                totals[j, 1] += 1
