"""Finding the equation that a .hic file's vectors meet, since nothing records it."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.audit import Convention, RowSums
from hicbalance._balance.genome import Genome
from hicbalance._contacts.stream import stream
from hicbalance._formats.juicer.matrix import HicMatrix, Vectors, conventions
from hicbalance._formats.juicer.names import FILLABLE, stem
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

POWERS = {"coverage": 1.0, "square root of coverage": 0.5}  # Juicer's VC and VC_SQRT.


class Fit(NamedTuple):
    """How far each chromosome is from an equation. One with no weights has the error 0."""

    convention: Convention
    equation: str  # A key of `POWERS`, or empty for equal row sums.
    errors: Vector
    typical: float  # The error that half of the bins' chromosomes stay within.

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.equation, str(self.convention))))


def best_fit(
    matrix: HicMatrix,
    name: str,
    vectors: Vectors,
    rtol: float,
    threads: ThreadPool,
    progress: Progress,
) -> Fit:
    """Try the likeliest first, and stop at one that holds for most of the genome."""
    genome, divisors = matrix.lay_out(vectors)
    kept, fits = ~np.isnan(divisors), list[Fit]()
    for of_coverage, group in _attempts(name):
        table = matrix.pixels(group[0].mode == "cis", genome)
        sums = RowSums(genome, False, np.ones(genome.bins) if of_coverage else divisors, group)
        progress.stage("checking", table.size)
        stream(table, genome.bins, sums.add, threads, progress)
        with np.errstate(all="ignore"):
            for convention in group:
                rows = sums.under(convention)
                for equation, power in POWERS.items() if of_coverage else [("", 1)]:
                    values = rows**power / divisors if of_coverage else rows
                    fits.append(
                        Fit(convention, equation, *_errors(values, kept, genome, convention))
                    )
        if (best := min(fits, key=lambda fit: fit.typical)).typical <= rtol:
            break
    return best


def _attempts(name: str) -> Iterator[tuple[bool, list[Convention]]]:
    """Yield what each pass tests: whether a power of the coverage, and under which conventions."""
    first = stem(name).startswith("VC")
    for of_coverage in [False] if stem(name) in FILLABLE else [first, not first]:
        for _, group in groupby(conventions(name), lambda convention: convention.mode):
            yield of_coverage, list(group)


def _errors(
    values: Vector, kept: Mask, genome: Genome, convention: Convention
) -> tuple[Vector, float]:
    """Return how far each chromosome's values are from being equal, and the typical error."""
    # Other tools leave a weight on a bin whose partners are all masked. It multiplies nothing.
    judged = kept & (values != 0)
    errors, overall = np.zeros(len(genome.names)), np.median(values[judged]) if judged.any() else 1
    for k, (lo, hi) in enumerate(pairwise(genome.offsets)):
        part = values[lo:hi][judged[lo:hi]]
        if 2 * len(part) < kept[lo:hi].sum():
            errors[k] = np.inf
        elif len(part):
            level = np.median(part) if convention.mode == "cis" else overall
            errors[k] = np.abs(part / level - 1).max()
    errors[np.isnan(errors)] = np.inf
    return errors, float(np.quantile(errors[genome.chromosome_ids()[kept]], 0.5, method="lower"))
