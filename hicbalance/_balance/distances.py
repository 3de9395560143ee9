"""Sums along the diagonals: for expected values, for .hic files, and for a library's figures."""

import hashlib
import threading
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import Pixels, PixelSource, stream
from hicbalance._errors import InputError
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

FAR = 20_000  # Contacts beyond so many bases are hardly ever artefacts.
STEPS = 8  # Points of the curve for each factor of ten in distance.
# 4DN's pairsqc fits the slope of contact frequency between these distances.
SLOPE_FROM_BP = 10_000
SLOPE_TO_BP = 316_228
MIN_SLOPE_POINTS = 3
# Mammalian genomes run from those of bats to those of marsupials.
MIN_MAMMAL_BP = 1_800_000_000
MAX_MAMMAL_BP = 4_000_000_000
# A draft turns cis contacts into trans ones, so nearly all of it must be in sequences this long.
MIN_CHROMOSOME_BP = 20_000_000
MIN_ASSEMBLED_SHARE = 0.9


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
    least_far_share: float  # The same or, with larger bins, the part of it that they can tell.
    distances: Vector  # In bases.
    frequencies: Vector  # The share of all contacts that one pair of bins has at each distance.
    binsize: int | None
    assembly: str  # A digest of the chromosomes' names and lengths.
    mammalian: bool
    covered_share: float  # Of the genome's length: the chromosomes that have cis contacts.

    @classmethod
    def measure(cls, table: PixelSource, genome: Genome, threads: ThreadPool) -> Self:
        sums = Diagonals.of(genome)
        threads.progress.stage("measuring the library", table.size)
        stream(table, genome.bins, partial(sums.add, square=table.square), threads)
        return cls.of(sums, genome)

    @classmethod
    def of(cls, sums: Diagonals, genome: Genome) -> Self:
        owners = genome.chromosome_ids()
        places = np.arange(genome.bins) - genome.offsets[owners]
        contacts: Vector = np.asarray(np.bincount(places, sums.raw), dtype=np.float64)
        total = float(contacts.sum() + sums.trans[0])
        shares = contacts / (total or np.nan)
        far = least_far = np.nan
        if first_far := first_far_diagonal(genome):
            far = least_far = float(shares[first_far:].sum())
        elif genome.binsize:
            least_far = float(shares[2:].sum())  # A whole bin lies between the ends of these.
        distances, frequencies = _curve(contacts, places, genome.binsize)
        lengths = chromosome_lengths(genome)
        has_cis = np.bincount(owners, sums.raw, len(lengths)) > 0
        chromosomes = ascii([genome.names, lengths.tolist()])
        return cls(
            contacts=total,
            cis_share=float(shares.sum()),
            far_share=far,
            least_far_share=least_far,
            distances=distances,
            frequencies=frequencies / (total or 1),
            binsize=genome.binsize,
            assembly=hashlib.sha256(chromosomes.encode()).hexdigest(),
            mammalian=is_mammalian(genome),
            covered_share=float(lengths[has_cis].sum() / max(1, lengths.sum())),
        )

    @property
    def slope_range(self) -> tuple[int, int]:
        """The distances that the slope is fitted over, which coarse bins push outwards."""
        # The first diagonal also holds pairs that are only a few bases apart.
        nearest = max(SLOPE_FROM_BP, 2 * (self.binsize or 0))
        return nearest, max(SLOPE_TO_BP, 10 * nearest)

    @property
    def slope(self) -> float:
        """The slope of log contact frequency against log distance, or NaN."""
        nearest, farthest = self.slope_range
        fitted = (self.distances >= nearest) & (self.distances <= farthest)
        if fitted.sum() < MIN_SLOPE_POINTS:
            return np.nan
        line = np.polyfit(np.log(self.distances[fitted]), np.log(self.frequencies[fitted]), 1)
        return float(line[0])


def _curve(contacts: Vector, places: Indices, binsize: int | None) -> tuple[Vector, Vector]:
    """Return distances, evenly spaced on a log scale, and the contacts of a pixel at each."""
    if not binsize:
        return np.zeros(0), np.zeros(0)
    pairs = np.cumsum(np.bincount(places)[::-1])[::-1]
    edges = np.unique(np.rint(10 ** np.arange(0, 10, 1 / STEPS)).astype(np.int64))
    edges = edges[edges < len(contacts)]
    seen = np.add.reduceat(contacts, edges)
    possible = np.add.reduceat(pairs, edges)
    spans = np.add.reduceat(pairs * np.arange(len(pairs)), edges)
    return (spans / possible * binsize)[seen > 0], (seen / possible)[seen > 0]


def first_far_diagonal(genome: Genome) -> int | None:
    """Return the first diagonal that is `FAR` out, if the bins are fine enough to tell."""
    if not genome.binsize or genome.binsize > FAR:
        return None
    return -(-FAR // genome.binsize)


def chromosome_lengths(genome: Genome) -> Indices:
    """Where the coordinates are lost, count the bins, since balancing must not need them."""
    bins = np.diff(genome.offsets)
    try:
        return np.where(bins > 0, genome.ends[genome.offsets[1:] - 1], 0)
    except InputError:
        return bins * (genome.binsize or 1)


def is_mammalian(genome: Genome) -> bool:
    """Tell whether a genome has a mammal's size, and is assembled into chromosomes."""
    lengths = chromosome_lengths(genome)
    total = lengths.sum()
    assembled = lengths[lengths >= MIN_CHROMOSOME_BP].sum()
    has_the_size = MIN_MAMMAL_BP <= total <= MAX_MAMMAL_BP
    return bool(has_the_size and assembled >= MIN_ASSEMBLED_SHARE * total)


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
