"""Recomputing the row sums of stored weights, under each convention that they may follow."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._contacts.layout import Mode
from hicbalance._contacts.pixels import PixelSource
from hicbalance._contacts.stream import stream
from hicbalance._hic.genome import Genome
from hicbalance._hic.problem import trans_factors
from hicbalance._jit import kernel
from hicbalance._progress import Progress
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

    def __str__(self) -> str:
        words = [MODE_NAMES[self.mode], f"--ignore-diags {self.ignore_diags}"]
        return ", ".join(words + ["doubled diagonal"] * self.doubled + ["divisive"] * self.divisive)


def has_weight(weights: Vector) -> Mask:
    return np.isfinite(weights) & (weights > 0)


def row_sums(
    source: PixelSource,
    genome: Genome,
    weights: Vector,
    conventions: list[Convention],
    pool: ThreadPool,
    progress: Progress,
) -> Iterator[tuple[Convention, Vector]]:
    """Yield the balanced row sums under each convention, from one pass over the pixels."""
    kept = has_weight(weights)
    senses = sorted({convention.divisive for convention in conventions})
    x = np.zeros((genome.bins, len(senses)))
    with np.errstate(over="ignore"):
        for k, divisive in enumerate(senses):
            x[kept, k] = 1 / weights[kept] if divisive else weights[kept]
    starts = sorted({c.ignore_diags + extra for c in conventions for extra in (0, c.doubled)})
    sums = np.zeros((genome.bins, len(starts), len(senses), 3))
    owners = genome.chromosome_ids().astype(np.int32)
    state = source.square, owners, np.array(starts), x, trans_factors(genome), sums
    progress.stage("checking", source.size)
    stream(source, genome.bins, lambda p: _add(p.rows, p.columns, p.counts, *state), pool, progress)
    for convention in conventions:
        bands = sums[:, starts.index(convention.ignore_diags) :, senses.index(convention.divisive)]
        with np.errstate(over="ignore"):
            total = sum(bands[..., kind].sum(axis=1) for kind in _CLASSES[convention.mode])
            total = total + bands[:, 0, CIS] if convention.doubled else total
        yield convention, np.asarray(total)


def whole_row_sums(
    source: PixelSource,
    genome: Genome,
    pool: ThreadPool,
    progress: Progress,
    weights: Vector,
    mode: Mode = "genome",
) -> Vector:
    """Return the row sums under multiplicative weights, with every diagonal."""
    return next(row_sums(source, genome, weights, [Convention(mode, 0)], pool, progress))[1]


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
