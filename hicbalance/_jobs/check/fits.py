"""Finding the equation that weights meet, where their file does not record it."""

from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices, Vector
from hicbalance._balance.audit import Convention, RowSums
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import PixelSource, stream
from hicbalance._errors import flag
from hicbalance._formats.juicer.names import FILLABLE, stem
from hicbalance._formats.record import Record
from hicbalance._threads import ThreadPool

POWERS = {"coverage": 1.0, "square root of coverage": 0.5}  # Juicer's VC and VC_SQRT.
# The equation of `shrink` has a free strength, so it counts only if it holds to the single
# precision of a .hic file.
SHRUNK_RTOL = 1e-6


class Fit(NamedTuple):
    """How far each chromosome is from an equation. One with no weights has the error 0."""

    convention: Convention
    equation: str  # Empty for equal row sums.
    errors: Vector
    typical: float  # The error that half of the bins' chromosomes stay within.
    stranded: int  # Other tools leave a weight on a bin whose partners are all masked.

    def __str__(self) -> str:
        text = ", ".join(filter(None, (self.equation, str(self.convention))))
        if self.stranded:
            text += f"; {self.stranded:,} bins have a weight but no kept partner"
        return text


def best_fit(
    record: Record,
    genome: Genome,
    pixels: Callable[[bool], PixelSource],
    rtol: float,
    threads: ThreadPool,
) -> Fit:
    """Try the likeliest first, and stop at one that holds for most of the genome."""
    fits: list[Fit] = []
    for of_coverage, group in _attempts(record):
        table = pixels(all(convention.mode == "cis" for convention in group))
        weights = np.ones(genome.bins) if of_coverage else record.weights
        sums = _row_sums(table, genome, weights, group, threads)
        with np.errstate(all="ignore"):
            for convention in group:
                rows = sums.under(convention)
                for equation, power in POWERS.items() if of_coverage else [("", 1)]:
                    values = rows**power / record.weights if of_coverage else rows
                    fits += _fits(record, genome, values, convention, equation, table.square)
        best = min(fits, key=lambda fit: (fit.errors.max() > rtol, fit.typical))
        if best.typical <= rtol:
            break
    return best


def shrink_errors(weights: Vector, sums: Vector, blocks: Indices) -> Vector:
    """Fit sums + pseudo·weights = total within each block, and return the relative errors."""
    sizes = np.bincount(blocks)[blocks]
    mean_weight = np.bincount(blocks, weights)[blocks] / sizes
    mean_sum = np.bincount(blocks, sums)[blocks] / sizes
    covariance = np.bincount(blocks, (weights - mean_weight) * (sums - mean_sum))[blocks]
    variance = np.bincount(blocks, (weights - mean_weight) ** 2)[blocks]
    slope = np.divide(covariance, variance, out=np.zeros(len(sums)), where=variance > 0)
    pseudo = np.maximum(-slope, 0)
    total = mean_sum + pseudo * mean_weight
    with np.errstate(invalid="ignore"):  # A block may have no contacts.
        errors = np.abs((sums + pseudo * weights) / total - 1)
    return np.where(np.isnan(errors), np.inf, errors)


def shrunk_fit(
    record: Record, genome: Genome, pixels: Callable[[bool], PixelSource], threads: ThreadPool
) -> Fit | None:
    """Return a fit to the equation of `shrink`, if it holds. A .hic file lacks its terms."""
    owners = genome.chromosome_ids()[record.kept]
    for mode, same_mode in groupby(record.conventions, lambda convention: convention.mode):
        conventions = list(same_mode)
        sums = _row_sums(pixels(mode == "cis"), genome, record.weights, conventions, threads)
        blocks = owners if mode == "cis" else np.zeros_like(owners)
        for convention in conventions:
            with np.errstate(over="ignore", invalid="ignore"):
                weights = 1 / record.weights[record.kept]
                by_bin = shrink_errors(weights, sums.under(convention)[record.kept], blocks)
            if by_bin.max() <= SHRUNK_RTOL:
                errors = np.zeros(len(genome.names))
                np.maximum.at(errors, owners, by_bin)
                return Fit(convention, flag("method", "shrink"), errors, float(by_bin.max()), 0)
    return None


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


def _attempts(record: Record) -> Iterator[tuple[bool, list[Convention]]]:
    """Yield what each pass tests: whether a power of the coverage, and under which conventions."""
    if not record.in_hic:  # A cooler's pixels are all read anyway, so one pass tests every mode.
        yield False, record.conventions
        return
    first = stem(record.name).startswith("VC")
    for of_coverage in [False] if stem(record.name) in FILLABLE else [first, not first]:
        for _, group in groupby(record.conventions, lambda convention: convention.mode):
            yield of_coverage, list(group)


def _fits(
    record: Record, genome: Genome, values: Vector,
    convention: Convention, equation: str, square: bool,
) -> Iterator[Fit]:  # fmt: skip
    """Hold the values against each level that the weights' maker may have aimed at."""
    judged, owners = record.kept & (values != 0), genome.chromosome_ids()
    stranded = int(np.count_nonzero(record.kept & ~judged))
    offsets = genome.offsets if convention.mode == "cis" else genome.offsets[[0, -1]]
    levels: list[Vector | float]
    if len(record.scale) == len(sizes := np.diff(offsets)) and not convention.divisive:
        levels = [1.0, np.repeat(record.scale, sizes)]
        levels += [0.5] if square else []  # cooler counts each pixel of a square table twice.
    else:
        parts = (values[lo:hi][judged[lo:hi]] for lo, hi in pairwise(offsets))
        levels = [np.repeat([np.median(part) if len(part) else 1 for part in parts], sizes)]
    for level in levels:
        errors = np.zeros(len(genome.names))
        np.maximum.at(errors, owners[judged], np.abs(values / level - 1)[judged])
        errors[np.isnan(errors) | (stranded >= judged.sum())] = np.inf
        typical = float(np.quantile(errors[owners[record.kept]], 0.5, method="lower"))
        yield Fit(convention, equation, errors, typical, stranded)
