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
from hicbalance._balance.genome import Genome, n50
from hicbalance._contacts.pixels import Pixels, PixelSource, are_whole, stream
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

# HiCRep is usually run on mammals at 100 kb. Smaller genomes get the same proportions.
USUAL_RESOLUTION_BP = 100_000
# The usual resolution gives a typical chromosome at least this many bins.
BINS_PER_CHROMOSOME = 400
# This many diagonals are scored at the usual resolution. For mammals that is HiCRep's 5 Mb.
USUAL_DIAGONALS = 50
# At least this many diagonals are scored, since very coarse bins would otherwise leave hardly any.
MIN_DIAGONALS = 5
# A chromosome needs three bins to have a diagonal with two pixels.
MIN_SCORED_BINS = 3
# A diagonal is constant if its variance is this small a share of its mean square.
ROUNDING_SHARE = 1e-12


class Scale(NamedTuple):
    """The settings that an SCC depends on. `smoothing` is HiCRep's h, in bins."""

    resolution: int
    smoothing: int
    max_distance: int

    @classmethod
    def suited(cls, resolution: int, usual: int) -> Self:
        """Choose the smoothing and the distance for a resolution, given the genome's usual one."""
        # For mammals this gives HiCRep's h of 20 at 10 kb, 5 at 40 kb and 3 at 100 kb.
        smoothed_bp = np.interp(resolution, [0.4 * usual, usual], [2 * usual, 3 * usual])
        max_distance = max(USUAL_DIAGONALS * usual, MIN_DIAGONALS * resolution)
        # Unsmoothed sparse maps score below zero, since pixels empty in both are left out.
        smoothing = max(1, round(float(smoothed_bp) / resolution))
        return cls(resolution, smoothing, max_distance)

    @property
    def diagonals(self) -> int:
        return self.max_distance // self.resolution


def usual_resolution(lengths: Indices) -> int:
    """Return the round bin size that suits a genome's typical chromosome, which is its N50."""
    largest = min(USUAL_RESOLUTION_BP, n50(lengths) / BINS_PER_CHROMOSOME)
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
        """Read the first diagonals of a map, coarsened so that bin k becomes bin `parents[k]`."""
        chromosome_ends = coarse.per_bin(coarse.offsets[1:])
        diagonals = min(diagonals, int(np.diff(coarse.offsets).max()))
        diagonal_type = np.min_scalar_type(diagonals)
        row_runs = [np.zeros(0, np.int32)]
        diagonal_runs = [np.zeros(0, diagonal_type)]
        count_runs = [np.zeros(0, np.uint8)]

        def visit(pixels: Pixels) -> None:
            near_rows, near_diagonals, near_counts = _near_pixels(
                pixels.rows,
                pixels.columns,
                pixels.counts,
                table.square,
                parents,
                chromosome_ends,
                diagonals,
            )
            # Each is copied, since it is a view of an array as long as the whole run.
            row_runs.append(near_rows.copy())
            diagonal_runs.append(near_diagonals.astype(diagonal_type))
            count_runs.append(_narrowed(near_counts))

        threads.progress.stage("reading for the SCC", table.size)
        stream(table, len(parents), visit, threads)
        rows = np.concatenate(row_runs)
        is_sorted = (rows[:-1] <= rows[1:]).all()
        order = slice(None) if is_sorted else np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(coarse.bins + 1, dtype=np.int32))
        return cls(starts, np.concatenate(diagonal_runs)[order], np.concatenate(count_runs)[order])

    @property
    def whole(self) -> bool:
        """Whether the counts are whole numbers."""
        return self.counts.dtype.kind == "u"


class Scores(NamedTuple):
    """The SCC of each pair of samples, and the most that their depth would allow.

    Each has a row per chromosome, and a column per pair in the order of `np.triu_indices`. A value
    is NaN where one of the two samples has no contacts. So is the ceiling of counts that are not
    whole numbers.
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
        starts, pixel_diagonals, counts = _joined(strips, offsets[k], offsets[k + 1], smoothing)
        sums = _Sums(*_sum_diagonals(starts, pixel_diagonals, counts, smoothing, diagonals))
        cumulative = np.append(0, np.cumsum(counts, dtype=np.float64))
        totals = cumulative[starts[:, -1]] - cumulative[starts[:, 0]]
        with np.errstate(divide="ignore", invalid="ignore"):
            scc[k], ceiling[k] = _score_pairs(sums, totals, first, second, smoothing)
        threads.progress.advance(size)

    # The largest go first, so that the threads finish together.
    scored = [int(k) for k in np.argsort(-sizes) if sizes[k] >= MIN_SCORED_BINS]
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
    """Copy counts, into the narrowest unsigned type if they are whole."""
    largest = counts.max(initial=0)
    if largest < 2**32 and are_whole(counts):
        return counts.astype(np.min_scalar_type(int(largest)))
    return counts.copy()


def _joined(
    strips: Sequence[Strip], first_bin: int, stop_bin: int, smoothing: int
) -> tuple[Indices, Ids, Indices]:
    """Put one chromosome of every sample into the same arrays.

    Return the starts of the bins, with a row for each sample, and the pixels' diagonals and counts.
    """
    starts = []
    diagonals = []
    counts = []
    pixels_so_far = 0
    for strip in strips:
        own_starts = strip.starts[first_bin : stop_bin + 1]
        pixels = slice(own_starts[0], own_starts[-1])
        starts.append(own_starts - own_starts[0] + pixels_so_far)
        diagonals.append(strip.diagonals[pixels])
        values = strip.counts[pixels]
        counts.append(values if strip.whole else _in_fixed_point(values, smoothing))
        pixels_so_far += len(values)
    return (
        np.array(starts),
        np.concatenate(diagonals, dtype=np.int32, casting="unsafe"),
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
    """Sums of smoothed pixels along each diagonal, which is the last axis. Others are samples."""

    values: Vector
    variances: Vector  # The smoothed pixels' variances, if the counts are Poisson.
    products: Vector
    occupied: Vector  # The number of pixels where either sample has contacts.


def _score_pairs(
    sums: _Sums, totals: Vector, first: Indices, second: Indices, smoothing: int
) -> tuple[Vector, Vector]:
    """Return each pair's SCC and ceiling on one chromosome.

    `totals` are the samples' contacts. The variances and covariances here are not divided by the
    number of pixels, which cancels in a correlation.
    """
    pixels = sums.occupied[first, second]
    weights = np.where(pixels > 1, pixels + 1, 0.0)
    weights[(totals[first] == 0) | (totals[second] == 0)] = 0

    def covariance_of(one: Indices, other: Indices) -> Vector:
        from_means = sums.values[one] * sums.values[other] / pixels
        return np.asarray(sums.products[one, other] - from_means)

    def variance_of(samples: Indices) -> Vector:
        variance = covariance_of(samples, samples)
        varies = variance > ROUNDING_SHARE * sums.products[samples, samples]
        return np.where(varies, variance, 0.0)

    def mean_correlation(covariance: Vector, variance: Vector, other_variance: Vector) -> Vector:
        product = variance * other_variance
        correlations = np.where(product > 0, covariance / np.sqrt(product), 0.0)
        return np.asarray((correlations * weights).sum(axis=1) / weights.sum(axis=1))

    covariance = covariance_of(first, second)
    first_variance = variance_of(first)
    second_variance = variance_of(second)
    scc = mean_correlation(covariance, first_variance, second_variance)

    # The ceiling is the score of a random split of the pair's pool, in the shares p and q. Each
    # part is its share of the pool, and what chance gives to one it takes from the other. So the
    # expected sums of a split follow from those at hand, and no contact need be drawn.
    p = totals[first] / (totals[first] + totals[second])
    p = p[:, None]
    q = 1 - p
    pool_variance = first_variance + second_variance + 2 * covariance
    noise = p * q * (sums.variances[first] + sums.variances[second])
    noise *= 1 - _shared_noise(pixels, 2 * smoothing + 1)
    ceiling = mean_correlation(
        covariance=p * q * pool_variance - noise,
        variance=p * p * pool_variance + noise,
        other_variance=q * q * pool_variance + noise,
    )
    return scc, ceiling


def _shared_noise(pixels: Vector, side: int) -> Vector:
    """Return the share of the noise of so many consecutive pixels that goes into their mean.

    Smoothed pixels that are t apart on a diagonal have (1 - t / side)² of their windows in common.
    """
    lags = np.arange(side)
    overlaps = 2 * (1 - lags / side) ** 2  # A pixel has a neighbour at each lag on both sides.
    overlaps[0] = 1
    longest_lag = np.clip(pixels - 1, 0, side - 1).astype(np.int64)
    total_overlap = np.cumsum(overlaps)[longest_lag]
    lost_at_ends = np.cumsum(overlaps * lags)[longest_lag] / pixels
    return np.asarray((total_overlap - lost_at_ends) / pixels)


@kernel
def _near_pixels(
    rows: Ids,
    columns: Ids,
    counts: Vector,
    square: bool,
    parents: Ids,
    chromosome_ends: Indices,
    diagonals: int,
) -> tuple[Ids, Ids, Vector]:
    """Return the rows, diagonals and counts of the strip. Repeats within one row are summed."""
    found_rows = np.empty(len(rows), np.int32)
    found_diagonals = np.empty(len(rows), np.int32)
    found_counts = np.empty(len(rows), np.float64)
    latest = np.full(diagonals + 1, -1)  # Where the last pixel of each diagonal was put.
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
    starts: Indices, pixel_diagonals: Ids, counts: Indices, h: int, diagonals: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Smooth a chromosome one row at a time, and return the fields of `_Sums`.

    The window reaches `h` bins to each side. In the loops, s and t are samples and d is a diagonal.
    """
    samples = len(starts)
    bins = starts.shape[1] - 1
    values = np.zeros((samples, diagonals))
    variances = np.zeros((samples, diagonals))
    products = np.zeros((samples, samples, diagonals))
    occupied = np.zeros((samples, samples, diagonals))
    # These sum rows i - h to i + h, with column j at j + h. Integers keep the zeros exact.
    column_sums = np.zeros((samples, bins + 2 * h + 1), np.int64)
    windows = np.zeros(diagonals, np.int64)
    smoothed = np.zeros((samples, diagonals))
    # A share is one over the side of the window, which is cut short at the chromosome's ends.
    shares = np.empty(bins)
    for i in range(bins):
        shares[i] = 1 / (min(i, h) + 1 + min(bins - 1 - i, h))
    for i in range(-h, bins - 1):
        # Move the window down by one row.
        for s in range(samples):
            if i + h < bins:
                for k in range(starts[s, i + h], starts[s, i + h + 1]):
                    column_sums[s, i + h + pixel_diagonals[k] + h] += counts[k]
            if i - h > 0:
                for k in range(starts[s, i - h - 1], starts[s, i - h]):
                    column_sums[s, i - 1 + pixel_diagonals[k]] -= counts[k]
        if i < 0:
            continue
        width = min(diagonals, bins - 1 - i)
        row_share = shares[i]
        column_shares = shares[i + 1 :]
        # Slide the window along row i.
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
        # Add the row to the sums of each pair of samples.
        for s in range(samples):
            for d in range(width):
                products[s, s, d] += smoothed[s, d] * smoothed[s, d]
            for t in range(s + 1, samples):
                for d in range(width):
                    products[s, t, d] += smoothed[s, d] * smoothed[t, d]
                    occupied[s, t, d] += 1.0 if smoothed[s, d] + smoothed[t, d] > 0 else 0.0
    return values, variances, products, occupied
