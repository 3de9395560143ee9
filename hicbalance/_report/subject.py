"""A matrix and its weights, as the plots see them. Pixels are read only when a plot asks."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hicbalance._arrays import Bytes, Ids, Mask, Vector
from hicbalance._balance.audit import Convention, Tally, row_sums
from hicbalance._balance.filters import FILTERS, Filtered, apply_filters
from hicbalance._balance.genome import Genome
from hicbalance._balance.mad import mad_filter
from hicbalance._balance.options import Options
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import explain
from hicbalance._balance.result import Result
from hicbalance._contacts.base import Coverage
from hicbalance._contacts.layout import Selection
from hicbalance._contacts.pixels import Pixels, PixelSource, stream
from hicbalance._errors import InputError
from hicbalance._formats.address import Address
from hicbalance._formats.arrays import array_matrix
from hicbalance._formats.base import Genomes, Matrix
from hicbalance._formats.record import Record
from hicbalance._jit import kernel
from hicbalance._jobs.check.cooler_check import judge
from hicbalance._jobs.check.verdicts import Verdict
from hicbalance._jobs.request import make_request
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Sample, is_array
from hicbalance._threads import ONE_THREAD, ThreadPool

# A map has at most this many squares along a side, which is about the dots it gets on the page.
MAX_MAP_SQUARES = 360


class Picture(NamedTuple):
    """The map of the bins in `window`, averaged over squares that are `step` bins wide.

    `balanced` averages over kept bins only, and is NaN where a square has none.
    """

    window: range
    step: int
    raw: Vector
    balanced: Vector


class Survey(NamedTuple):
    """All that the plots need of the pixels, which one pass over them gives."""

    coverage: Coverage
    pictures: list[Picture]


@dataclass(eq=False)
class Subject:
    """What a plot is drawn of. It is valid while `matrix` is open.

    Without a matrix, only plots of hicbalance's own weights and their reasons can be drawn.
    """

    genome: Genome
    record: Record | None
    matrix: Matrix | None = None
    # The runs of bins to make maps of.
    windows: Sequence[range] = ()
    # The check of the weights, if that is done already.
    verdict: Verdict | None = None
    threads: ThreadPool = ONE_THREAD
    # Where the matrix lies, since a finer resolution of its file may show that it is a capture.
    sample: Sample | None = None

    @cached_property
    def kept(self) -> Mask:
        if self.record is None:
            return np.zeros(self.genome.bins, dtype=bool)
        return self.record.kept

    @cached_property
    def convention(self) -> Convention:
        """The convention under which the weights balance the map, or else the one they claim."""
        record = self.record
        if record is None:
            return Convention("genome", Options.ignore_diags)
        if record.ours or self.matrix is None:
            return record.conventions[0]
        sum_rows = partial(row_sums, self._pixels(), self.genome, self.threads)
        claimed = record.conventions[0]._replace(divisive=record.divides(self.genome, sum_rows))
        verdict = self.verdict or judge(self.matrix, self.genome, record, None, self.threads)
        nearest = verdict.convention or claimed
        # If no convention fits, the nearest is a matter of luck, and must not invert the weights.
        if verdict.state != "ok" and nearest.divisive != claimed.divisive:
            return claimed
        return nearest

    @cached_property
    def factors(self) -> Vector:
        """The weights as multipliers, with 0 for a masked bin."""
        factors = np.zeros(self.genome.bins)
        if self.record is not None:
            weights = self.record.weights[self.kept]
            with np.errstate(over="ignore"):
                factors[self.kept] = 1 / weights if self.convention.divisive else weights
        return factors

    @cached_property
    def problem(self) -> Problem:
        """The settings stored with the weights, or without weights those that a run would use."""
        if self.record is not None:
            return self.record.problem(self.genome, self.convention)
        sample = self.sample or Sample(Address(Path("the matrix")), self.matrix)
        with Runner(make_request(nproc=self.threads.size), self.threads.progress) as runner:
            return runner.decide(sample)[0]

    @cached_property
    def survey(self) -> Survey:
        selection = self.problem.selection
        return _survey(self._pixels(), selection, self.factors, self.windows, self.threads)

    @cached_property
    def filtered(self) -> Filtered:
        return apply_filters(self.survey.coverage, self.problem)

    @cached_property
    def reasons(self) -> Bytes:
        """Why each bin is masked: as stored, or else as the stored filter settings suggest."""
        if self.record is None:
            return np.zeros(self.genome.bins, dtype=np.uint8)
        if self.record.reasons is None:
            return explain(self.kept, self.filtered.reasons)
        return explain(self.kept, self.record.reasons)

    def mad_cutoffs(self, option: str) -> Vector:
        """Return each bin's cutoff in contacts for mad_max or mad_high, and NaN if it has none."""
        signed_mads = FILTERS[option].side * getattr(self.problem.options, option)
        cutoffs = mad_filter(self.survey.coverage.sums, self.problem, signed_mads).cutoffs
        return np.where(cutoffs > 0, cutoffs, np.nan)

    def balanced_sums(self) -> Vector:
        assert self.record is not None
        weights = self.record.weights
        return row_sums(self._pixels(), self.genome, self.threads, weights, self.convention)

    def _pixels(self) -> PixelSource:
        assert self.matrix
        return self.matrix.pixels()


@contextmanager
def open_subject(
    source: Any,
    result: Result | None,
    name: str | None,
    *,
    weighted: bool = True,
    pixels: bool = True,
) -> Iterator[Subject]:
    """Open what a function of `hicbalance.plot` was given.

    The weights are those of `result`, or else the column `name`, if any. `weighted` and `pixels`
    say whether the plot needs weights and pixels.
    """
    if isinstance(source, Result):
        if pixels:
            raise InputError("a Result holds no pixels: pass the map first, and then the Result")
        yield Subject(source.details.genome, Record.of(source, ""))
        return
    if not isinstance(result, Result | None):
        raise InputError("result must be a Result")

    sample = Sample.of(source)._replace(result=result)
    if result and is_array(source):
        # An array has no bins of its own, but its result knows them.
        sample = sample._replace(held=array_matrix(source, result.details.genome))
    with sample.open() as matrix, ThreadPool() as threads:
        record = None
        if name or result:
            record = matrix.record(name or "")
        if weighted and record is None:
            advice = "Balance the matrix first"
            if matrix.columns():
                advice += f", or set name to one of {', '.join(matrix.columns())}"
            raise InputError(f"there is no column '{name}'. {advice}.")
        yield Subject(Genomes().of(matrix), record, matrix, threads=threads, sample=sample)


def _survey(
    source: PixelSource,
    selection: Selection,
    factors: Vector,
    windows: Sequence[range],
    threads: ThreadPool,
) -> Survey:
    """Measure coverage as the filters do, and make a picture of each window."""
    tally = Tally(selection, source.square)
    canvases = [_Canvas(window, factors) for window in windows]

    def visit(pixels: Pixels) -> None:
        tally.add(pixels)
        rows, columns, counts, _ = pixels
        if source.square:
            upper = rows <= columns
            rows = rows[upper]
            columns = columns[upper]
            counts = counts[upper]
        for canvas in canvases:
            canvas.add(rows, columns, counts)

    threads.progress.stage("drawing", source.size)
    stream(source, selection.bins, visit, threads)
    return Survey(tally.coverage, [canvas.picture() for canvas in canvases])


class _Canvas:
    """Sums the raw and the balanced counts of a window's upper triangle, square by square."""

    def __init__(self, window: range, factors: Vector) -> None:
        self._window = window
        self._factors = factors
        self._step = math.ceil(len(window) / MAX_MAP_SQUARES)
        squares = math.ceil(len(window) / self._step)
        self._totals = np.zeros((squares, squares, 2))

    def add(self, rows: Ids, columns: Ids, counts: Vector) -> None:
        start, stop = self._window.start, self._window.stop
        _paint(rows, columns, counts, self._factors, start, stop, self._step, self._totals)

    def picture(self) -> Picture:
        window = self._window
        square_of_bin = np.arange(len(window)) // self._step
        is_kept = self._factors[window.start : window.stop] > 0
        all_bins = np.bincount(square_of_bin)
        kept_bins = np.bincount(square_of_bin, is_kept)
        with np.errstate(over="ignore", invalid="ignore"):
            mirrored = self._totals + self._totals.transpose(1, 0, 2)
            raw = mirrored[..., 0] / np.outer(all_bins, all_bins)
            balanced = mirrored[..., 1] / np.outer(kept_bins, kept_bins)
        return Picture(window, self._step, raw, balanced)


@kernel
def _paint(
    rows: Ids,
    columns: Ids,
    counts: Vector,
    factors: Vector,
    start: int,
    stop: int,
    step: int,
    totals: Vector,
) -> None:
    """Add to one triangle. The main diagonal is halved, since mirroring will double it."""
    for k in range(len(rows)):
        i = rows[k]
        j = columns[k]
        if start <= i < stop and start <= j < stop:
            count = counts[k] / 2 if i == j else counts[k]
            row = (i - start) // step
            column = (j - start) // step
            totals[row, column, 0] += count
            totals[row, column, 1] += count * factors[i] * factors[j]
