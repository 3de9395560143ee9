"""Finding the equation that weights meet, when their file does not record it."""

from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._balance.audit import Convention, RowSums
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import PixelSource, stream
from hicbalance._errors import flag
from hicbalance._formats.juicer.names import FILLABLE, stem
from hicbalance._formats.record import Record
from hicbalance._threads import ThreadPool

# Juicer's VC and VC_SQRT are these powers of a bin's coverage.
COVERAGE_POWERS = {"coverage": 1.0, "square root of coverage": 0.5}
# The equation of `shrink` has a free strength, so it counts only if it holds to the single
# precision of a .hic file.
SHRUNK_RTOL = 1e-6

# Returns the pixels of a matrix. Its argument says whether the cis pixels would be enough.
PixelOpener = Callable[[bool], PixelSource]


class Fit(NamedTuple):
    """How far some weights are from one equation."""

    convention: Convention
    # The equation's name, which is empty for equal row sums.
    equation: str
    # The worst relative error on each chromosome. One without weights has the error 0.
    errors: Vector
    # Half of the kept bins lie on chromosomes whose error is no larger than this.
    typical_error: float
    # Other tools leave a weight on a bin whose partners are all masked. This counts such bins.
    stranded_bins: int

    @property
    def worst_error(self) -> float:
        return float(self.errors.max())

    def __str__(self) -> str:
        text = str(self.convention)
        if self.equation:
            text = f"{self.equation}, {text}"
        if self.stranded_bins:
            text += f"; {self.stranded_bins:,} bins have a weight but no kept partner"
        return text


class _Attempt(NamedTuple):
    """What one pass over the pixels tests."""

    conventions: list[Convention]
    # Whether it tests for a power of the coverage, instead of for equal row sums.
    tests_coverage: bool


def best_fit(
    record: Record, genome: Genome, open_pixels: PixelOpener, rtol: float, threads: ThreadPool
) -> Fit:
    """Try the likeliest equations first, and stop at one that holds for most of the genome."""

    def rank(fit: Fit) -> tuple[bool, float]:
        misses_somewhere = fit.worst_error > rtol
        return misses_somewhere, fit.typical_error

    fits: list[Fit] = []
    for attempt in _attempts(record):
        cis_only = all(convention.mode == "cis" for convention in attempt.conventions)
        table = open_pixels(cis_only)
        weights = np.ones(genome.bins) if attempt.tests_coverage else record.weights
        sums = _row_sums(table, genome, weights, attempt.conventions, threads)
        with np.errstate(all="ignore"):
            for convention in attempt.conventions:
                rows = sums.under(convention)
                if attempt.tests_coverage:
                    for equation, power in COVERAGE_POWERS.items():
                        ratios = rows**power / record.weights
                        fits += _fits(record, genome, ratios, convention, equation, table.square)
                else:
                    fits += _fits(record, genome, rows, convention, "", table.square)
        best = min(fits, key=rank)
        if best.typical_error <= rtol:
            break
    return best


def _attempts(record: Record) -> Iterator[_Attempt]:
    """Yield the passes that may be needed, likeliest first."""
    if not record.in_hic:
        # A cooler's pixels are all read anyway, so one pass tests every mode.
        yield _Attempt(record.conventions, tests_coverage=False)
        return
    by_mode = _grouped_by_mode(record.conventions)
    equal_sums = [_Attempt(conventions, tests_coverage=False) for conventions in by_mode]
    coverage = [_Attempt(conventions, tests_coverage=True) for conventions in by_mode]
    name = stem(record.name)
    if name in FILLABLE:
        yield from equal_sums
    elif name.startswith("VC"):
        yield from coverage + equal_sums
    else:
        yield from equal_sums + coverage


def _grouped_by_mode(conventions: list[Convention]) -> list[list[Convention]]:
    runs = groupby(conventions, key=lambda convention: convention.mode)
    return [list(same_mode) for _, same_mode in runs]


def _row_sums(
    table: PixelSource,
    genome: Genome,
    weights: Vector,
    conventions: list[Convention],
    threads: ThreadPool,
) -> RowSums:
    sums = RowSums(genome, table.square, weights, conventions)
    threads.progress.stage("checking", table.size)
    stream(table, genome.bins, sums.add, threads)
    return sums


def _fits(
    record: Record,
    genome: Genome,
    values: Vector,
    convention: Convention,
    equation: str,
    square: bool,
) -> Iterator[Fit]:
    """Compare values that should be equal with each target that their maker may have aimed at."""
    chromosome_ids = genome.chromosome_ids()
    judged = record.kept & (values != 0)
    stranded_bins = int(np.count_nonzero(record.kept & ~judged))
    mostly_stranded = stranded_bins >= judged.sum()
    for target in _likely_targets(record, genome, values, judged, convention, square):
        errors = np.zeros(len(genome.names))
        np.maximum.at(errors, chromosome_ids[judged], np.abs(values / target - 1)[judged])
        errors[np.isnan(errors)] = np.inf
        if mostly_stranded:
            errors[:] = np.inf
        typical_error = np.quantile(errors[chromosome_ids[record.kept]], 0.5, method="lower")
        yield Fit(convention, equation, errors, float(typical_error), stranded_bins)


def _likely_targets(
    record: Record,
    genome: Genome,
    values: Vector,
    judged: Mask,
    convention: Convention,
    square: bool,
) -> list[Vector | float]:
    """Return 1 and the recorded scale or, if no scale applies, the median of each block."""
    offsets = genome.offsets if convention.mode == "cis" else genome.offsets[[0, -1]]
    block_sizes = np.diff(offsets)
    if len(record.scale) == len(block_sizes) and not convention.divisive:
        targets: list[Vector | float] = [1.0, np.repeat(record.scale, block_sizes)]
        if square:
            # cooler counts each pixel of a square table twice.
            targets.append(0.5)
        return targets

    medians = np.ones(len(block_sizes))
    for block, (start, stop) in enumerate(pairwise(offsets)):
        in_block = values[start:stop][judged[start:stop]]
        if len(in_block):
            medians[block] = np.median(in_block)
    return [np.repeat(medians, block_sizes)]


def shrunk_fit(
    record: Record, genome: Genome, open_pixels: PixelOpener, threads: ThreadPool
) -> Fit | None:
    """Return a fit to the equation of `shrink`, if that holds.

    A .hic file cannot record the terms of the equation, so they are fitted.
    """
    chromosome_ids = genome.chromosome_ids()[record.kept]
    for conventions in _grouped_by_mode(record.conventions):
        cis_only = conventions[0].mode == "cis"
        sums = _row_sums(open_pixels(cis_only), genome, record.weights, conventions, threads)
        block_ids = chromosome_ids if cis_only else np.zeros_like(chromosome_ids)
        for convention in conventions:
            with np.errstate(over="ignore", invalid="ignore"):
                weights = 1 / record.weights[record.kept]
                bin_errors = shrink_errors(weights, sums.under(convention)[record.kept], block_ids)
            worst_error = float(bin_errors.max())
            if worst_error <= SHRUNK_RTOL:
                errors = np.zeros(len(genome.names))
                np.maximum.at(errors, chromosome_ids, bin_errors)
                equation = flag("method", "shrink")
                return Fit(convention, equation, errors, worst_error, stranded_bins=0)
    return None


def shrink_errors(weights: Vector, sums: Vector, block_ids: Indices) -> Vector:
    """Fit sums + pseudocount · weights = total in each block, and return the relative errors."""

    def block_sum(values: Vector | None) -> Vector:
        """Give each bin the sum over its block. None counts the bins."""
        return np.asarray(np.bincount(block_ids, values)[block_ids])

    # This is a linear regression of the sums on the weights.
    sizes = block_sum(None)
    mean_weight = block_sum(weights) / sizes
    mean_sum = block_sum(sums) / sizes
    covariance = block_sum((weights - mean_weight) * (sums - mean_sum))
    variance = block_sum((weights - mean_weight) ** 2)
    slope = np.divide(covariance, variance, out=np.zeros(len(sums)), where=variance > 0)
    pseudocount = np.maximum(-slope, 0)
    total = mean_sum + pseudocount * mean_weight
    # A block without contacts has a total of 0.
    with np.errstate(invalid="ignore"):
        errors = np.abs((sums + pseudocount * weights) / total - 1)
    return np.where(np.isnan(errors), np.inf, errors)
