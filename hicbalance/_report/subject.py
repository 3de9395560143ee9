"""A matrix and its weights, as the plots see them. Pixels are read only when a plot asks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Ids, Mask, Vector
from hicbalance._balance.audit import Convention, Tally, row_sums
from hicbalance._balance.filters import FILTERS, Filtered, apply_filters
from hicbalance._balance.genome import Genome
from hicbalance._balance.mad import mad_filter
from hicbalance._balance.options import Options
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import explain
from hicbalance._contacts.base import Coverage
from hicbalance._contacts.layout import Selection
from hicbalance._contacts.pixels import Pixels, PixelSource, stream
from hicbalance._formats.address import Address
from hicbalance._formats.base import Matrix
from hicbalance._formats.record import Record
from hicbalance._jit import kernel
from hicbalance._jobs.check.cooler_check import judge
from hicbalance._jobs.check.verdicts import Verdict
from hicbalance._jobs.request import make_request
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Sample
from hicbalance._threads import ONE_THREAD, ThreadPool


@dataclass(eq=False)
class Subject:
    """Valid while `matrix` is open. Only our own weights, with their reasons, can do without one.

    `windows` are the runs of bins to make maps of. A `verdict` saves judging the column again.
    """

    genome: Genome
    record: Record | None
    matrix: Matrix | None = None
    windows: Sequence[range] = ()
    verdict: Verdict | None = None
    threads: ThreadPool = ONE_THREAD
    sample: Sample | None = None  # Where the matrix lies, since a finer one may show a capture.

    @cached_property
    def kept(self) -> Mask:
        if self.record is None:
            return np.zeros(self.genome.bins, dtype=bool)
        return self.record.kept

    @cached_property
    def convention(self) -> Convention:
        """The convention under which the column balances, or else the one that it claims."""
        if (record := self.record) is None:
            return Convention("genome", Options.ignore_diags)
        if record.ours or self.matrix is None:
            return record.conventions[0]
        threads = self.threads
        sums = partial(row_sums, self._pixels(), self.genome, threads)
        claimed = record.conventions[0]._replace(divisive=record.divides(self.genome, sums))
        verdict = self.verdict or judge(self.matrix, self.genome, record, None, threads)
        nearest = verdict.convention or claimed
        # Among misfits the nearest is luck, and must not turn the weights upside down.
        return nearest if verdict.state == "ok" or nearest.divisive == claimed.divisive else claimed

    @cached_property
    def factors(self) -> Vector:
        """The weights as multipliers, 0 where masked."""
        factors = np.zeros(self.genome.bins)
        if self.record is not None:
            weights = self.record.weights[self.kept]
            with np.errstate(over="ignore"):
                factors[self.kept] = 1 / weights if self.convention.divisive else weights
        return factors

    @cached_property
    def problem(self) -> Problem:
        """The settings on record, with every other filter off; the defaults without a column."""
        if self.record is not None:
            return self.record.problem(self.genome, self.convention)
        sample = self.sample or Sample(Address(Path("the matrix")), self.matrix)
        with Runner(make_request(nproc=self.threads.size), self.threads.progress) as runner:
            return runner.decide(sample)[0]

    @cached_property
    def survey(self) -> "Survey":
        table, selection = self._pixels(), self.problem.selection
        return survey(table, selection, self.factors, self.windows, self.threads)

    @cached_property
    def filtered(self) -> Filtered:
        return apply_filters(self.survey.coverage, self.problem)

    @cached_property
    def reasons(self) -> Bytes:
        """The reasons on record, or those that the recorded filters give for the masked bins."""
        if self.record is None:
            return np.zeros(self.genome.bins, dtype=np.uint8)
        known = self.filtered.reasons if self.record.reasons is None else self.record.reasons
        return explain(self.kept, known)

    def mad_cutoffs(self, option: str) -> Vector:
        """Return each bin's cutoff in contacts, NaN where there is none."""
        sums, problem = self.survey.coverage.sums, self.problem
        mads = FILTERS[option].side * getattr(problem.options, option)
        limits = mad_filter(sums, problem, mads).cutoffs
        return np.where(limits > 0, limits, np.nan)

    def balanced_sums(self) -> Vector:
        assert self.record is not None
        table, weights = self._pixels(), self.record.weights
        return row_sums(table, self.genome, self.threads, weights, self.convention)

    def _pixels(self) -> PixelSource:
        assert self.matrix
        return self.matrix.pixels()


SIDE = 360  # The most squares along a map, about the dots that it gets on the page.


class Picture(NamedTuple):
    """The map of the bins in `window`, averaged over squares of `step` bins a side.

    `balanced` averages over kept bins only, and is NaN where a square has none.
    """

    window: range
    step: int
    raw: Vector
    balanced: Vector


class Survey(NamedTuple):
    coverage: Coverage
    pictures: list[Picture]


def survey(
    source: PixelSource,
    selection: Selection,
    factors: Vector,
    windows: Sequence[range],
    threads: ThreadPool,
) -> Survey:
    """Measure coverage as the filters do. `factors` are multiplicative weights, 0 if masked."""
    tally = Tally(selection, source.square)
    steps = [-(-len(window) // SIDE) for window in windows]
    sides = [len(window[::step]) for window, step in zip(windows, steps, strict=True)]
    canvases = list(zip(windows, steps, (np.zeros((n, n, 2)) for n in sides), strict=True))

    def visit(pixels: Pixels) -> None:
        tally.add(pixels)
        rows, columns, counts, _ = pixels
        if source.square:
            upper = rows <= columns
            rows, columns, counts = rows[upper], columns[upper], counts[upper]
        for window, step, totals in canvases:
            _paint(rows, columns, counts, factors, window.start, window.stop, step, totals)

    threads.progress.stage("drawing", source.size)
    stream(source, selection.bins, visit, threads)
    pictures = [_average(*canvas, factors > 0) for canvas in canvases]
    return Survey(tally.coverage, pictures)


def _average(window: range, step: int, totals: Vector, kept: Mask) -> Picture:
    squares = np.arange(len(window)) // step
    sizes = np.bincount(squares)
    usable = np.bincount(squares, kept[window.start : window.stop])
    with np.errstate(over="ignore", invalid="ignore"):
        whole = totals + totals.transpose(1, 0, 2)
        raw = whole[..., 0] / np.outer(sizes, sizes)
        return Picture(window, step, raw, whole[..., 1] / np.outer(usable, usable))


@kernel
def _paint(
    rows: Ids, columns: Ids, counts: Vector,
    factors: Vector, lo: int, hi: int, step: int, totals: Vector,
) -> None:  # fmt: skip
    """Add to one triangle. The main diagonal is halved, since mirroring will double it."""
    for k in range(len(rows)):
        i, j = rows[k], columns[k]
        if lo <= i < hi and lo <= j < hi:
            count = counts[k] / 2 if i == j else counts[k]
            row, column = (i - lo) // step, (j - lo) // step
            totals[row, column, 0] += count
            totals[row, column, 1] += count * factors[i] * factors[j]
