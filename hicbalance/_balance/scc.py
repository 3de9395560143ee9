"""HiCRep's stratum-adjusted correlation coefficient (SCC), and the ceiling that depth sets on it.

The definition is that of Yang et al. (2017), as the Python package hicrep computes it. Each
chromosome's diagonals are smoothed by a square mean filter. On each diagonal, Pearson's r is taken
over the n pixels where either sample has contacts, and these are averaged with the weights n + 1.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._balance.genome import Genome
from hicbalance._contacts.pixels import Pixels, PixelSource, are_whole, stream
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

# HiCRep is usually run on mammals at 100 kb. Smaller genomes get the same proportions.
USUAL_RESOLUTION_BP = 100_000
BINS_PER_CHROMOSOME = 400  # The fewest that the usual resolution gives a typical chromosome.
USUAL_DIAGONALS = 50  # This is HiCRep's 5 Mb.
MIN_DIAGONALS = 5  # Very coarse bins would otherwise leave hardly a diagonal.
# A diagonal is constant if its variance is this small a share of its mean square.
ROUNDING_SHARE = 1e-12


class Scale(NamedTuple):
    """The settings that an SCC depends on. `smoothing` is HiCRep's h, in bins."""

    resolution: int
    smoothing: int
    max_distance: int

    @classmethod
    def suited(cls, resolution: int, usual: int) -> Self:
        """Choose the rest for a resolution, in a genome that is `usual`ly scored at another."""
        # For mammals this gives HiCRep's h of 20 at 10 kb, 5 at 40 kb and 3 at 100 kb.
        reach = np.interp(resolution, [0.4 * usual, usual], [2 * usual, 3 * usual])
        max_distance = max(USUAL_DIAGONALS * usual, MIN_DIAGONALS * resolution)
        # Unsmoothed sparse maps score below zero, since pixels empty in both are left out.
        smoothing = max(1, round(float(reach) / resolution))
        return cls(resolution, smoothing, max_distance)

    @property
    def diagonals(self) -> int:
        return self.max_distance // self.resolution


def usual_resolution(lengths: Indices) -> int:
    """Return the round bin size that suits a genome's typical chromosome, which is its N50."""
    ordered = np.sort(lengths)
    typical = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]
    largest = min(USUAL_RESOLUTION_BP, typical / BINS_PER_CHROMOSOME)
    round_sizes = [digit * 10**power for power in range(6) for digit in (1, 2, 5)]
    return max((size for size in round_sizes if size <= largest), default=1)


class Strip(NamedTuple):
    """A map's cis pixels on its first diagonals, without the main one, in the narrowest types.

    The pixels of bin i are those from `starts[i]` up to `starts[i + 1]`. A pixel may be repeated.
    """

    starts: Indices
    diagonals: NDArray[Any]
    counts: NDArray[Any]

    @classmethod
    def read(
        cls, table: PixelSource, coarse: Genome, parents: Ids, diagonals: int, threads: ThreadPool
    ) -> Self:
        """Read so many diagonals of the map in which bin k has become the bin `parents[k]`."""
        chromosome_ends = coarse.offsets[1:][coarse.chromosome_ids()]
        diagonals = min(diagonals, int(np.diff(coarse.offsets).max()))
        narrow = np.min_scalar_type(diagonals)
        row_runs = [np.zeros(0, np.int32)]
        diagonal_runs = [np.zeros(0, narrow)]
        count_runs = [np.zeros(0, np.uint8)]

        def visit(pixels: Pixels) -> None:
            found = _near_pixels(*pixels[:3], table.square, parents, chromosome_ends, diagonals)
            row_runs.append(found[0].copy())
            diagonal_runs.append(found[1].astype(narrow))
            count_runs.append(_narrowed(found[2]))

        threads.progress.stage("reading for the SCC", table.size)
        stream(table, len(parents), visit, threads)
        rows = np.concatenate(row_runs)
        is_sorted = (rows[:-1] <= rows[1:]).all()
        order = slice(None) if is_sorted else np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(coarse.bins + 1, dtype=np.int32))
        return cls(starts, np.concatenate(diagonal_runs)[order], np.concatenate(count_runs)[order])

    @property
    def whole(self) -> bool:
        return self.counts.dtype.kind == "u"


class Scores(NamedTuple):
    """A row for each chromosome, and a column for each pair in the order of `np.triu_indices`.

    A value is NaN where one of the two samples has no contacts. So is the ceiling of counts that
    are not whole numbers.
    """

    scc: Vector
    ceiling: Vector


def score(strips: Sequence[Strip], offsets: Indices, scale: Scale, threads: ThreadPool) -> Scores:
    """Score every pair of samples on each chromosome. `offsets` are the chromosomes' first bins."""
    first, second = np.triu_indices(len(strips), 1)
    sizes = np.diff(offsets)
    scc = np.full((len(sizes), len(first)), np.nan)
    ceiling = np.full_like(scc, np.nan)

    def score_chromosome(k: int) -> None:
        size = int(sizes[k])
        smoothing = min(scale.smoothing, size)
        diagonals = min(scale.diagonals, size - 1)
        starts, places, counts = _joined(strips, offsets[k], offsets[k + 1], smoothing)
        sums = _Sums(*_sum_diagonals(starts, places, counts, smoothing, diagonals))
        cumulative = np.append(0, np.cumsum(counts, dtype=np.float64))
        totals = cumulative[starts[:, -1]] - cumulative[starts[:, 0]]
        with np.errstate(divide="ignore", invalid="ignore"):
            scc[k], ceiling[k] = _score_pairs(sums, totals, first, second, smoothing)
        threads.progress.advance(size)

    # A chromosome needs three bins for a diagonal with two pixels.
    scored = [int(k) for k in np.argsort(-sizes) if sizes[k] >= 3]
    threads.progress.stage("scoring the SCC", int(sizes[scored].sum()), "bins")
    threads.map(score_chromosome, scored)
    whole = np.array([strip.whole for strip in strips])
    ceiling[:, ~(whole[first] & whole[second])] = np.nan
    return Scores(scc, ceiling)


def genome_mean(values: Vector, lengths: Indices) -> Vector:
    """Average each pair over the chromosomes that have a value, by their lengths."""
    weights = np.isfinite(values) * lengths[:, None]
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values * weights, axis=0) / weights.sum(axis=0))


def _narrowed(counts: Vector) -> NDArray[Any]:
    largest = counts.max(initial=0)
    if largest < 2**32 and are_whole(counts):
        return counts.astype(np.min_scalar_type(int(largest)))
    return counts.copy()


def _joined(
    strips: Sequence[Strip], lo: int, hi: int, smoothing: int
) -> tuple[Indices, Ids, Indices]:
    """Put one chromosome of every sample in the same arrays, with a row of starts for each."""
    starts = []
    places = []
    counts = []
    taken = 0
    for strip in strips:
        own = strip.starts[lo : hi + 1]
        span = slice(own[0], own[-1])
        starts.append(own - own[0] + taken)
        places.append(strip.diagonals[span])
        values = strip.counts[span]
        counts.append(values if strip.whole else _in_fixed_point(values, smoothing))
        taken += len(values)
    return (
        np.array(starts),
        np.concatenate(places, dtype=np.int32, casting="unsafe"),
        np.concatenate(counts, dtype=np.int64, casting="unsafe"),
    )


def _in_fixed_point(counts: Vector, smoothing: int) -> Indices:
    """Scale fractions to integers, because a sliding sum of floats does not return to zero."""
    if not len(counts):
        return np.zeros(0, np.int64)
    # A correlation ignores the scale. This one leaves room for a window of repeated pixels.
    largest = 2.0**56 / (2 * smoothing + 1) ** 2
    return np.asarray(np.ceil(counts / counts.max() * largest), dtype=np.int64)


class _Sums(NamedTuple):
    """Sums of smoothed pixels. The last axis is the diagonal, and the others are samples."""

    values: Vector
    variances: Vector  # Of the smoothed pixels, if the counts are Poisson.
    products: Vector
    occupied: Vector  # The number of pixels where either sample has contacts.


def _score_pairs(
    sums: _Sums, totals: Vector, first: Indices, second: Indices, smoothing: int
) -> tuple[Vector, Vector]:
    """Return each pair's SCC and ceiling on one chromosome."""
    n = sums.occupied[first, second]

    def centred(one: Indices, other: Indices) -> Vector:
        return np.asarray(sums.products[one, other] - sums.values[one] * sums.values[other] / n)

    def spread(samples: Indices) -> Vector:
        squares = centred(samples, samples)
        varies = squares > ROUNDING_SHARE * sums.products[samples, samples]
        return np.where(varies, squares, 0.0)

    weights = np.where(n > 1, n + 1, 0.0)
    weights[(totals[first] == 0) | (totals[second] == 0)] = 0

    def average(covariance: Vector, one: Vector, other: Vector) -> Vector:
        r = np.where(one * other > 0, covariance / np.sqrt(one * other), 0.0)
        return np.asarray((r * weights).sum(axis=1) / weights.sum(axis=1))

    covariance = centred(first, second)
    spreads = spread(first), spread(second)
    scc = average(covariance, *spreads)

    # The ceiling is the score of a random split of the pair's pool, in the shares p and q. Each
    # part is its share of the pool, and what chance gives to one it takes from the other. So the
    # expected sums of a split follow from those at hand, and no contact need be drawn.
    p = (totals[first] / (totals[first] + totals[second]))[:, None]
    q = 1 - p
    pool = spreads[0] + spreads[1] + 2 * covariance
    chance = p * q * (sums.variances[first] + sums.variances[second])
    chance *= 1 - _shared_noise(n, 2 * smoothing + 1)
    ceiling = average(p * q * pool - chance, p * p * pool + chance, q * q * pool + chance)
    return scc, ceiling


def _shared_noise(n: Vector, side: int) -> Vector:
    """Return the share of the noise of n pixels in a row that goes into their mean.

    Smoothed pixels that are t apart on a diagonal have (1 - t / side)² of their windows in common.
    """
    lags = np.arange(side)
    overlaps = 2 * (1 - lags / side) ** 2
    overlaps[0] = 1
    last = np.clip(n - 1, 0, side - 1).astype(np.int64)
    return np.asarray((np.cumsum(overlaps)[last] - np.cumsum(overlaps * lags)[last] / n) / n)


@kernel
def _near_pixels(
    rows: Ids, columns: Ids, counts: Vector, square: bool,
    parents: Ids, chromosome_ends: Indices, diagonals: int,
) -> tuple[Ids, Ids, Vector]:  # fmt: skip
    """Return the rows, diagonals and counts of the strip. Repeats within one row are summed."""
    found_rows = np.empty(len(rows), np.int32)
    found_diagonals = np.empty(len(rows), np.int32)
    found_counts = np.empty(len(rows), np.float64)
    latest = np.full(diagonals + 1, -1)
    size = 0
    for k in range(len(rows)):
        if square and rows[k] > columns[k]:
            continue
        i = parents[np.uint32(min(rows[k], columns[k]))]
        j = parents[np.uint32(max(rows[k], columns[k]))]
        diagonal = j - i
        if not 0 < diagonal <= diagonals or j >= chromosome_ends[i] or counts[k] == 0:
            continue
        at = latest[diagonal]
        if at >= 0 and found_rows[at] == i:
            found_counts[at] += counts[k]
            continue
        found_rows[size] = i
        found_diagonals[size] = diagonal
        found_counts[size] = counts[k]
        latest[diagonal] = size
        size += 1
    return found_rows[:size], found_diagonals[:size], found_counts[:size]


@kernel
def _sum_diagonals(
    starts: Indices, places: Ids, counts: Indices, h: int, diagonals: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Smooth a chromosome one row at a time, and return the fields of `_Sums`."""
    samples = len(starts)
    bins = starts.shape[1] - 1
    values = np.zeros((samples, diagonals))
    variances = np.zeros((samples, diagonals))
    products = np.zeros((samples, samples, diagonals))
    occupied = np.zeros((samples, samples, diagonals))
    # The sums of rows i - h to i + h, with column j at j + h. Integers keep the zeros exact.
    column_sums = np.zeros((samples, bins + 2 * h + 1), np.int64)
    windows = np.zeros(diagonals, np.int64)
    smoothed = np.zeros((samples, diagonals))
    shares = np.empty(bins)  # One over the side of a window, which is cut at the edges.
    for i in range(bins):
        shares[i] = 1 / (min(i, h) + 1 + min(bins - 1 - i, h))
    for i in range(-h, bins - 1):
        for s in range(samples):
            if i + h < bins:
                for k in range(starts[s, i + h], starts[s, i + h + 1]):
                    column_sums[s, i + h + places[k] + h] += counts[k]
            if i - h > 0:
                for k in range(starts[s, i - h - 1], starts[s, i - h]):
                    column_sums[s, i - 1 + places[k]] -= counts[k]
        if i < 0:
            continue
        width = min(diagonals, bins - 1 - i)
        row_share = shares[i]
        column_shares = shares[i + 1 :]
        for s in range(samples):
            leaving = column_sums[s, i:]
            entering = column_sums[s, i + 2 * h + 1 :]
            window = 0
            for k in range(2 * h + 1):
                window += leaving[k]
            for d in range(width):
                window += entering[d] - leaving[d]
                windows[d] = window
            for d in range(width):
                share = row_share * column_shares[d]
                smoothed[s, d] = windows[d] * share
            for d in range(width):
                values[s, d] += smoothed[s, d]
                variances[s, d] += smoothed[s, d] * row_share * column_shares[d]
        for s in range(samples):
            for d in range(width):
                products[s, s, d] += smoothed[s, d] * smoothed[s, d]
            for t in range(s + 1, samples):
                for d in range(width):
                    products[s, t, d] += smoothed[s, d] * smoothed[t, d]
                    occupied[s, t, d] += 1.0 if smoothed[s, d] + smoothed[t, d] > 0 else 0.0
    return values, variances, products, occupied
