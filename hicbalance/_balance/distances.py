"""Sums along the diagonals: for expected values, for .hic files, and for a library's figures."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import Pixels, PixelSource, stream
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

FAR = 20_000  # Contacts beyond so many bases are hardly ever artefacts.
STEPS = 8  # Points of the curve for each factor of ten in distance.


class Diagonals:
    """Give `add` every run of pixels once. Only runs that come in order give the same bits.

    The regions begin at the bins in `starts`, and diagonal d of each is kept at its bin d. `raw`
    has the counts. `weighted` has a column for each of `weights`, which are 0 where masked.
    """

    def __init__(
        self, owners: Indices, starts: Indices, weights: Sequence[Vector] = (), trans: bool = True
    ) -> None:
        """`owners` has each bin's region, or -1. `trans` also sums all that lies in no region."""
        self._origins = np.where(owners < 0, -1, starts[owners]).astype(np.int32)
        self._weights = np.column_stack([*weights] or [np.zeros((len(owners), 0))])
        self.raw, self.weighted = np.zeros(len(owners)), np.zeros_like(self._weights)
        self.trans = np.zeros(1 + len(weights) * trans)  # Raw, and then weighted.
        self._turn = threading.Lock()

    @classmethod
    def of(cls, genome: Genome, weights: Sequence[Vector] = (), trans: bool = True) -> Self:
        return cls(genome.chromosome_ids(), genome.offsets, weights, trans)

    def add(self, pixels: Pixels, square: bool = False) -> None:
        sums = self.raw, self.weighted, self.trans
        with self._turn:
            _add(*pixels[:3], square, self._origins, self._weights, *sums)


class Library(NamedTuple):
    """What a map says of its library. Distances are between bins, and need bins of one size."""

    contacts: float
    cis_share: float
    far_share: float  # Of all contacts: in cis, and `FAR` apart or more. NaN if bins are larger.
    distances: Vector  # In bases.
    frequencies: Vector  # The share of all contacts that one pair of bins has at each distance.

    @classmethod
    def measure(cls, table: PixelSource, genome: Genome, threads: ThreadPool) -> Self:
        sums = Diagonals.of(genome)
        threads.progress.stage("measuring the library", table.size)
        stream(table, genome.bins, partial(sums.add, square=table.square), threads)
        return cls.of(sums, genome)

    @classmethod
    def of(cls, sums: Diagonals, genome: Genome) -> Self:
        places = np.arange(genome.bins) - genome.offsets[genome.chromosome_ids()]
        contacts, size = np.bincount(places, sums.raw), genome.binsize or 0
        total = float(contacts.sum() + sums.trans[0])
        pairs = np.cumsum(np.bincount(places)[::-1])[::-1]
        edges = np.unique(np.rint(10 ** np.arange(0, 10, 1 / STEPS)).astype(np.int64))
        edges = edges[edges < len(contacts)] if size else edges[:0]
        weighted = contacts, pairs, pairs * np.arange(len(pairs))
        seen, possible, spans = (np.add.reduceat(values, edges) for values in weighted)
        shares = contacts / (total or np.nan)
        far = shares[-(-FAR // size) :].sum() if 0 < size <= FAR else np.nan
        curve = (spans / possible * size)[seen > 0], (seen / possible)[seen > 0] / (total or 1)
        return cls(total, float(shares.sum()), float(far), *curve)


def valid_pairs(kept: Mask) -> Indices:
    """Count the pairs of kept bins at each distance."""
    power = np.abs(np.fft.rfft(kept, size := 2 << len(kept).bit_length())) ** 2
    return np.rint(np.fft.irfft(power, size)[: len(kept)]).astype(np.int64)


@kernel
def _add(
    rows: Ids, columns: Ids, counts: Vector, square: bool, origins: Ids, weights: Vector,
    raw: Vector, weighted: Vector, trans: Vector,
) -> None:  # fmt: skip
    lanes, elsewhere = np.uint64(weights.shape[1]), 0.0
    for k in range(len(rows)):
        i, j = np.uint32(min(rows[k], columns[k])), np.uint32(max(rows[k], columns[k]))
        if square and rows[k] > columns[k]:
            continue
        if origins[i] == origins[j] >= 0:
            at = np.uint64(origins[i] + j - i)
            raw[at] += counts[k]
            for lane in range(lanes):
                weighted[at, lane] += counts[k] * weights[i, lane] * weights[j, lane]
        else:
            elsewhere += counts[k]
            for lane in range(np.uint64(len(trans) - 1)):
                trans[lane + np.uint64(1)] += counts[k] * weights[i, lane] * weights[j, lane]
    trans[0] += elsewhere
