"""Sums along the diagonals: for expected values, for .hic files, and for a library's figures."""

import hashlib
import math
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

# Contacts beyond this distance are hardly ever artefacts.
FAR_BP = 20_000
# The curve of contact frequency has so many points for each factor of ten in distance.
POINTS_PER_DECADE = 8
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
    """The sum of each diagonal of each region, such as a chromosome.

    Give `add` every run of pixels once. Only runs that come in order always give the same bits.

    The sums have one row per bin, and diagonal d of a region is kept at the region's d-th bin.
    `raw` has the counts. `weighted` has a column for each vector of `weights`, which must be 0
    where masked. `trans` has the raw sum of all other pixels, and then each weighted sum.
    """

    def __init__(
        self, owners: Indices, starts: Indices, weights: Sequence[Vector] = (), trans: bool = True
    ) -> None:
        """`owners` has each bin's region or −1, and `starts` has each region's first bin.

        Without `trans`, the pixels outside the regions get no weighted sums.
        """
        bins = len(owners)
        self._origins = np.where(owners < 0, -1, starts[owners]).astype(np.int32)
        self._weights = np.column_stack(weights) if len(weights) else np.zeros((bins, 0))
        self.raw = np.zeros(bins)
        self.weighted = np.zeros_like(self._weights)
        self.trans = np.zeros(1 + len(weights) if trans else 1)
        self._lock = threading.Lock()

    @classmethod
    def of(cls, genome: Genome, weights: Sequence[Vector] = (), trans: bool = True) -> Self:
        """Take the chromosomes as the regions."""
        return cls(genome.chromosome_ids(), genome.offsets, weights, trans)

    def add(self, pixels: Pixels, square: bool = False) -> None:
        rows, columns, counts, _ = pixels
        sums = self.raw, self.weighted, self.trans
        with self._lock:
            _add_to_diagonals(rows, columns, counts, square, self._origins, self._weights, *sums)


class Library(NamedTuple):
    """What a map says of its library. Distances are between bins, and need bins of one size."""

    contacts: float
    cis_share: float
    # This share of all contacts is in cis and `FAR_BP` apart or more. It is NaN if bins are larger.
    far_share: float
    # With larger bins, this is the part of that share which they can still tell.
    least_far_share: float
    distances: Vector  # These are in bases.
    frequencies: Vector  # One pair of bins has this share of all contacts, at each distance.
    binsize: int | None
    assembly: str  # This is a digest of the chromosomes' names and lengths.
    mammalian: bool
    covered_share: float  # The chromosomes that have cis contacts are this share of the genome.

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
        far = np.nan
        least_far = np.nan
        first_far = first_far_diagonal(genome)
        if first_far:
            far = float(shares[first_far:].sum())
            least_far = far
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
    # A chromosome has one pixel on diagonal d for each of its bins from the d-th on.
    bins_by_place = np.bincount(places)
    pairs = np.cumsum(bins_by_place[::-1])[::-1]
    exponents = np.arange(0, 10, 1 / POINTS_PER_DECADE)
    edges = np.unique(np.rint(10**exponents).astype(np.int64))
    edges = edges[edges < len(contacts)]
    seen = np.add.reduceat(contacts, edges)
    possible = np.add.reduceat(pairs, edges)
    mean_diagonals = np.add.reduceat(pairs * np.arange(len(pairs)), edges) / possible
    distances = mean_diagonals * binsize
    frequencies = seen / possible
    return distances[seen > 0], frequencies[seen > 0]


def first_far_diagonal(genome: Genome) -> int | None:
    """Return the first diagonal that is `FAR_BP` out, if the bins are fine enough to tell."""
    if not genome.binsize or genome.binsize > FAR_BP:
        return None
    return math.ceil(FAR_BP / genome.binsize)


def chromosome_lengths(genome: Genome) -> Indices:
    """Return each length in bases. If the file has lost its coordinates, go by the bins."""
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
    # This is the mask's autocorrelation. Padding to twice its length keeps it from wrapping round.
    size = 2 << len(kept).bit_length()
    power = np.abs(np.fft.rfft(kept, size)) ** 2
    pairs = np.fft.irfft(power, size)[: len(kept)]
    return np.rint(pairs).astype(np.int64)


@kernel
def _add_to_diagonals(
    rows: Ids,
    columns: Ids,
    counts: Vector,
    square: bool,
    origins: Ids,
    weights: Vector,
    raw: Vector,
    weighted: Vector,
    trans: Vector,
) -> None:
    lanes = np.uint64(weights.shape[1])  # Each vector of weights has a lane.
    elsewhere = 0.0
    for k in range(len(rows)):
        i = np.uint32(min(rows[k], columns[k]))
        j = np.uint32(max(rows[k], columns[k]))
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
