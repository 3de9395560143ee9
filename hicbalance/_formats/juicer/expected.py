"""Turn weights into Juicer's vectors, and compute the expected values that go with them.

Juicer divides counts by its vectors. It scales them so that the balanced matrix has the same total
as the raw one. Both that scale and the expected values take a pass over the pixels.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._balance.audit import has_weight
from hicbalance._balance.genome import Genome
from hicbalance._balance.problem import trans_factors
from hicbalance._contacts.layout import Mode
from hicbalance._contacts.level import Level
from hicbalance._contacts.pixels import SHARD_PIXELS, Pixels, PixelSource, read_checked, stream
from hicbalance._formats.juicer.header import Header
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

# The vectors of two runs agree to this share, even if the runs were on different machines.
VECTOR_TOLERANCE = 1e-6
# Juicer averages an expected value over a window of distances with at least so many contacts.
MIN_WINDOW_CONTACTS = 400
# So many pixels stay in the processor's cache while they are summed under every normalisation.
CACHED_PIXELS = 1 << 14

# A pair of totals has the raw counts among the unmasked bins, and the same counts weighted.
RAW_TOTAL = 0
WEIGHTED_TOTAL = 1

UnsignedIds = NDArray[np.uint32]


class Expected(NamedTuple):
    """Readers expect `values[d] / factors[chromosome]` contacts at a distance of d bins."""

    values: Vector
    factors: dict[int, float]


def divisors(
    header: Header, resolution: int, genome: Genome, weights: Vector, mode: Mode
) -> dict[int, Vector]:
    """Split weights into Juicer's vectors of divisors, one per chromosome.

    Juicer has a bin for the position at the very end of a chromosome. If we have none, it gets NaN.
    """
    # Juicer's trans-only vectors give equal row sums as they are. cooler's weights, and so ours,
    # include a factor per chromosome, which is taken out here.
    factors = trans_factors(genome) if mode == "trans" else 1
    values = factors / weights
    lengths = header.whole_bins(resolution) + 1
    vectors = {}
    for chromosome, (lo, hi) in enumerate(pairwise(genome.offsets)):
        vector = np.full(lengths[chromosome], np.nan)
        known = values[lo:hi][: len(vector)]
        vector[: len(known)] = known
        vectors[chromosome] = vector
    return vectors


def vectors_agree(old: dict[int, Vector], new: dict[int, Vector], rtol: float) -> bool:
    """Tell whether the same bins have weights, and the same ones. Padding does not matter."""
    for chromosome, new_vector in new.items():
        old_vector = old.get(chromosome, np.zeros(0))
        kept = np.flatnonzero(has_weight(new_vector))
        if not np.array_equal(np.flatnonzero(has_weight(old_vector)), kept):
            return False
        if not np.allclose(old_vector[kept], new_vector[kept], rtol=rtol, atol=0):
            return False
    return True


def normalise_divisors(
    header: Header,
    resolution: int,
    table: PixelSource,
    genome: Genome,
    readers: int,
    threads: ThreadPool,
    norms: Sequence[tuple[Vector, Mode, Collection[int]]],
) -> Iterator[tuple[Vector, Expected]]:
    """Measure the scale and the expected values of several normalisations, in one pass.

    Each of the `norms` is a divisor per bin, the mode that they were balanced in, and the
    chromosomes whose scale must stay as it is. For each, yield the factor per chromosome by which
    to multiply the divisors, and the expected values after that is done.
    """
    all_divisors = [values for values, _, _ in norms]
    needs_trans = any(mode != "cis" for _, mode, _ in norms)
    sums = _WeightedSums(genome, all_divisors, needs_trans)
    threads.progress.stage("measuring expected values", table.size)
    sums.add_table(table, threads, readers)

    owners = genome.chromosome_ids()
    whole_bins = header.whole_bins(resolution)
    for norm, (_, mode, unchanged) in enumerate(norms):
        raw, weighted = sums.totals(norm, mode)
        ratios = np.divide(weighted, raw, out=np.ones(len(raw)), where=raw > 0)
        ratios[list(unchanged)] = 1
        diagonals = sums.diagonals[norm] / ratios[owners]
        yield np.sqrt(ratios), expected_values(diagonals, genome.offsets, whole_bins)


class _WeightedSums:
    """Sums of the pixels under each of several normalisations.

    A pixel adds only to the sums of its row's chromosome. `diagonals` has a row per normalisation,
    in which the sum of a chromosome's diagonal d is kept at that chromosome's bin d.
    """

    def __init__(self, genome: Genome, all_divisors: Sequence[Vector], with_trans: bool) -> None:
        self._offsets = genome.offsets
        self._with_trans = with_trans
        self._owners = genome.chromosome_ids().astype(np.int32)
        self._weights = np.zeros((len(all_divisors), genome.bins))
        for norm, values in enumerate(all_divisors):
            np.divide(1, values, out=self._weights[norm], where=values > 0)
        self.diagonals = np.zeros(self._weights.shape)
        # These have a pair of totals for each chromosome and normalisation.
        self._cis = np.zeros((len(genome.names), len(all_divisors), 2))
        self._trans = np.zeros(self._cis.shape)

    def add_table(self, table: PixelSource, threads: ThreadPool, readers: int) -> None:
        # With no weights there is nothing to add, and the table must not be read: in a new file
        # such a resolution is stored late, when its pixels have been freed.
        if not self._weights.any():
            return
        if isinstance(table, Level) and not table.square:
            self._add_level(table, threads, readers)
        else:
            add_run = partial(self._add_run, square=table.square)
            stream(table, len(self._owners), add_run, threads, readers)

    def totals(self, norm: int, mode: Mode) -> tuple[Vector, Vector]:
        """Return the raw and the weighted total that decide the scale of each chromosome.

        Unless the mode is cis-only, all the chromosomes share one pair of totals.
        """
        totals = self._cis[:, norm]
        if mode != "cis":
            whole_genome = self._trans[:, norm].sum(axis=0)
            if mode == "genome":
                whole_genome += totals.sum(axis=0)
            totals = np.broadcast_to(whole_genome, totals.shape)
        return totals[:, RAW_TOTAL], totals[:, WEIGHTED_TOTAL]

    def _add_run(self, pixels: Pixels, square: bool = False) -> None:
        _add_pixels(
            pixels.rows,
            pixels.columns,
            pixels.counts,
            square,
            self._with_trans,
            self._owners,
            self._offsets,
            self._weights,
            self.diagonals,
            self._cis,
            self._trans,
        )

    def _add_level(self, level: Level, threads: ThreadPool, readers: int) -> None:
        """Give each thread whole chromosomes, so that none waits and no bit depends on timing."""

        def add_span(span: tuple[int, int]) -> None:
            start, stop = span
            for lo in range(start, stop, SHARD_PIXELS):
                hi = min(lo + SHARD_PIXELS, stop)
                self._add_run(read_checked(level, lo, hi, level.bins)[0])
                threads.progress.advance(hi - lo)

        # Small chromosomes that begin in the same shard of pixels go together.
        first_pixels = level.offsets[self._offsets[:-1]]
        _, first_chromosomes = np.unique(first_pixels // SHARD_PIXELS, return_index=True)
        bounds = [*first_pixels[first_chromosomes].tolist(), level.size]
        threads.map(add_span, list(pairwise(bounds)), readers)


@kernel
def _add_pixels(
    rows: Ids,
    columns: Ids,
    counts: Vector,
    square: bool,
    with_trans: bool,
    owners: Ids,
    offsets: Indices,
    weights: Vector,
    diagonals: Vector,
    cis: Vector,
    trans: Vector,
) -> None:
    """Add pixels to the sums, in batches whose rows all lie on one chromosome.

    A batch has its cis pixels at the front and its trans pixels at the back. The loop over each
    kind then has no branch to mispredict, so its reads from memory overlap.
    """
    batch_rows = np.empty(CACHED_PIXELS, np.uint32)
    batch_columns = np.empty(CACHED_PIXELS, np.uint32)
    batch_counts = np.empty(CACHED_PIXELS)
    done = 0
    while done < len(rows):
        owner = owners[min(rows[done], columns[done])]
        origin = offsets[owner]
        end = offsets[owner + 1]
        front = 0
        back = CACHED_PIXELS
        for k in range(np.uint64(done), np.uint64(min(done + CACHED_PIXELS, len(rows)))):
            i = min(rows[k], columns[k])
            j = max(rows[k], columns[k])
            if not origin <= i < end:
                break
            is_mirror_image = square & (rows[k] > columns[k])
            is_cis = j < end
            at = np.uint64(front if is_cis else back - 1)
            batch_rows[at] = i
            batch_columns[at] = j
            batch_counts[at] = 0.0 if is_mirror_image else counts[k]
            front += is_cis
            back -= not is_cis
        done += front + (CACHED_PIXELS - back)
        for norm in range(len(weights)):
            _add_cis(
                batch_rows[:front],
                batch_columns[:front],
                batch_counts[:front],
                weights[norm],
                diagonals[norm, origin:],
                cis[owner, norm],
            )
            if with_trans:
                _add_trans(
                    batch_rows[back:],
                    batch_columns[back:],
                    batch_counts[back:],
                    weights[norm],
                    trans[owner, norm],
                )


@kernel
def _add_cis(
    rows: UnsignedIds,
    columns: UnsignedIds,
    counts: Vector,
    weights: Vector,
    diagonals: Vector,
    totals: Vector,
) -> None:
    raw = 0.0
    weighted = 0.0
    for k in range(len(rows)):
        weight = weights[rows[k]] * weights[columns[k]]
        distance = np.uint32(columns[k] - rows[k])
        diagonals[distance] += counts[k] * weight
        copies = 1 + (rows[k] != columns[k])
        in_both_triangles = counts[k] * copies
        raw += in_both_triangles * (weight > 0)
        weighted += in_both_triangles * weight
    totals[RAW_TOTAL] += raw
    totals[WEIGHTED_TOTAL] += weighted


@kernel
def _add_trans(
    rows: UnsignedIds, columns: UnsignedIds, counts: Vector, weights: Vector, totals: Vector
) -> None:
    raw = 0.0
    weighted = 0.0
    for k in range(len(rows)):
        weight = weights[rows[k]] * weights[columns[k]]
        raw += counts[k] * (weight > 0)
        weighted += counts[k] * weight
    # A trans pixel is always in both triangles.
    totals[RAW_TOTAL] += 2 * raw
    totals[WEIGHTED_TOTAL] += 2 * weighted


def expected_values(diagonals: Vector, offsets: Indices, whole_bins: Indices) -> Expected:
    """Compute expected values from the sums of each chromosome's diagonals, as Juicer does.

    Juicer counts only a chromosome's whole bins as places where a contact could be.
    """
    diagonals_of = {}
    for chromosome, (lo, hi) in enumerate(pairwise(offsets)):
        if diagonals[lo:hi].any():
            diagonals_of[chromosome] = diagonals[lo:hi]
    longest = max((int(whole_bins[chromosome]) for chromosome in diagonals_of), default=0)

    contacts = np.zeros(longest + 1)
    places = np.zeros(longest + 1)
    for chromosome, sums in diagonals_of.items():
        bins = whole_bins[chromosome]
        contacts[: len(sums)] += sums[: longest + 1]
        places[:bins] += _diagonal_lengths(bins)
    # Readers take an empty list of values for a missing one, so there is always a value.
    values = _smoothed_means(contacts, places) if longest else np.full(1, np.nan)

    factors = {}
    for chromosome, sums in diagonals_of.items():
        bins = whole_bins[chromosome]
        expected_total = (_diagonal_lengths(bins) * values[:bins]).sum()
        factors[chromosome] = float(expected_total / sums.sum())
    return Expected(values, factors)


def _diagonal_lengths(bins: int) -> Indices:
    return np.arange(bins, 0, -1)


@kernel
def _smoothed_means(contacts: Vector, places: Vector) -> Vector:
    """Return the contacts per place at each distance, averaged over a window as Juicer does.

    The window reaches from `lo` to `hi`, both included.
    """
    means = np.empty(len(contacts) - 1)
    lo = 0
    hi = 0
    window_contacts = contacts[0]
    window_places = places[0]
    for distance in range(len(means)):
        if window_contacts < MIN_WINDOW_CONTACTS:
            while window_contacts < MIN_WINDOW_CONTACTS and hi < len(means):
                hi += 1
                window_contacts += contacts[hi]
                window_places += places[hi]
        else:
            while lo < hi and window_contacts - contacts[lo] - contacts[hi] >= MIN_WINDOW_CONTACTS:
                window_contacts -= contacts[lo] + contacts[hi]
                window_places -= places[lo] + places[hi]
                lo += 1
                hi -= 1
        means[distance] = window_contacts / window_places
        # Two more distances at the far end move the middle of the window on by one.
        for _ in range(min(2, len(means) - 1 - hi)):
            hi += 1
            window_contacts += contacts[hi]
            window_places += places[hi]
    return means
