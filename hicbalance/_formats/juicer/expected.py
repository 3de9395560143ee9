"""What Juicer's conventions take from the pixels: a vector's scale, and its expected values."""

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
from hicbalance._contacts.pixels import SHARD, Pixels, PixelSource, read_checked, stream
from hicbalance._formats.juicer.header import Header
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

VECTOR_TOLERANCE = 1e-6  # Between the vectors of two runs, which may be on different machines.
ENOUGH = 400  # Contacts in the window that gives one expected value.
BATCH_PIXELS = 1 << 14  # They stay in the cache while every lane goes through them.

Bins = NDArray[np.uint32]


class Expected(NamedTuple):
    """Readers expect `values[d] / factors[chromosome]` contacts at a distance of d bins."""

    values: Vector
    factors: dict[int, float]


def divisors(
    header: Header, resolution: int, genome: Genome, weights: Vector, mode: Mode
) -> dict[int, Vector]:
    """Split weights into Juicer's vectors, each with a value for a bin at its very end."""
    # Juicer's trans-only vectors give equal sums as they are, and cooler's only with factors.
    values = (trans_factors(genome) if mode == "trans" else 1) / weights
    lengths = header.whole_bins(resolution) + 1
    return {
        k: np.r_[values[lo:hi], [np.nan] * (lengths[k] - hi + lo)][: lengths[k]]
        for k, (lo, hi) in enumerate(pairwise(genome.offsets))
    }


def vectors_agree(old: dict[int, Vector], new: dict[int, Vector], rtol: float) -> bool:
    """Tell whether the same bins have weights, and the same ones. Padding does not matter."""
    for k, ours in new.items():
        theirs, kept = old.get(k, np.zeros(0)), np.flatnonzero(has_weight(ours))
        if not np.array_equal(np.flatnonzero(has_weight(theirs)), kept):
            return False
        if not np.allclose(theirs[kept], ours[kept], rtol=rtol, atol=0):
            return False
    return True


def normalise_divisors(
    header: Header, resolution: int, table: PixelSource, genome: Genome,
    readers: int, threads: ThreadPool,
    norms: Sequence[tuple[Vector, Mode, Collection[int]]],
) -> Iterator[tuple[Vector, Expected]]:  # fmt: skip
    """Yield each chromosome's factor that makes divisors keep the total, and the expected values.

    Each of the `norms` has a divisor a bin, its mode, and the chromosomes whose scale is to stay.
    """
    sums = _Sums(genome, [values for values, *_ in norms], any(n[1] != "cis" for n in norms))
    threads.progress.stage("measuring expected values", table.size)
    sums.add_table(table, threads, readers)
    owners, whole_bins = genome.chromosome_ids(), header.whole_bins(resolution)
    for lane, (_, mode, staying) in enumerate(norms):
        raw, weighted = sums.totals(lane, mode)
        ratios = np.divide(weighted, raw, out=np.ones(len(raw)), where=raw > 0)
        ratios[list(staying)] = 1
        diagonals = sums.diagonals[lane] / ratios[owners]
        yield np.sqrt(ratios), expected_values(diagonals, genome.offsets, whole_bins)


class _Sums:
    """Sums of the pixels under several vectors of divisors, each in a lane of its own.

    A pixel adds only to the sums of its row's chromosome. Diagonal d of that is kept at its bin d.
    """

    def __init__(self, genome: Genome, divisors: Sequence[Vector], with_trans: bool) -> None:
        self._offsets, self._with_trans = genome.offsets, with_trans
        self._owners = genome.chromosome_ids().astype(np.int32)
        self._weights = np.zeros((len(divisors), genome.bins))
        for lane, values in enumerate(divisors):
            np.divide(1, values, out=self._weights[lane], where=values > 0)
        self.diagonals = np.zeros(self._weights.shape)
        # For each chromosome and lane: the raw total among the unmasked bins, and the weighted one.
        self._cis = np.zeros((len(genome.names), len(divisors), 2))
        self._trans = np.zeros(self._cis.shape)

    def add_table(self, table: PixelSource, threads: ThreadPool, readers: int) -> None:
        # A new level without weights is stored late, when its pixels are gone already.
        if not self._weights.any():
            return
        if isinstance(table, Level) and not table.square:
            self._add_level(table, threads, readers)
        else:
            visit = partial(self._add_run, square=table.square)
            stream(table, len(self._owners), visit, threads, readers)

    def _add_run(self, pixels: Pixels, square: bool = False) -> None:
        _add(
            *pixels[:3], square, self._with_trans, self._owners, self._offsets, self._weights,
            self.diagonals, self._cis, self._trans,
        )  # fmt: skip

    def _add_level(self, level: Level, threads: ThreadPool, readers: int) -> None:
        """Give each thread whole chromosomes, so that none waits and no bit depends on timing."""

        def add_span(span: tuple[int, int]) -> None:
            for lo in range(*span, SHARD):
                hi = min(lo + SHARD, span[1])
                self._add_run(read_checked(level, lo, hi, level.bins)[0])
                threads.progress.advance(hi - lo)

        starts = level.offsets[self._offsets[:-1]]
        _, firsts = np.unique(starts // SHARD, return_index=True)
        threads.map(add_span, list(pairwise([*starts[firsts].tolist(), level.size])), readers)

    def totals(self, lane: int, mode: Mode) -> tuple[Vector, Vector]:
        """Return the raw and the weighted total that decide each chromosome's scale."""
        totals = self._cis[:, lane]
        if mode != "cis":
            everywhere = self._trans[:, lane].sum(axis=0)
            if mode == "genome":
                everywhere += totals.sum(axis=0)
            totals = np.broadcast_to(everywhere, totals.shape)
        return totals[:, 0], totals[:, 1]


@kernel
def _add(
    rows: Ids, columns: Ids, counts: Vector, square: bool, with_trans: bool,
    owners: Ids, offsets: Indices, weights: Vector, diagonals: Vector, cis: Vector, trans: Vector,
) -> None:  # fmt: skip
    """Add pixels to the sums, a batch from the rows of one chromosome at a time.

    A batch has its cis pixels at the front and its trans pixels at the back. The loops over each
    kind then have no branch to miss, so their reads of memory overlap.
    """
    firsts = np.empty(BATCH_PIXELS, np.uint32)
    seconds = np.empty(BATCH_PIXELS, np.uint32)
    values = np.empty(BATCH_PIXELS)
    k = 0
    while k < len(rows):
        owner = owners[min(rows[k], columns[k])]
        origin = offsets[owner]
        end = offsets[owner + 1]
        front, back = 0, BATCH_PIXELS
        for place in range(np.uint64(k), np.uint64(min(k + BATCH_PIXELS, len(rows)))):
            i = min(rows[place], columns[place])
            j = max(rows[place], columns[place])
            if not origin <= i < end:
                break
            is_mirror_image = square & (rows[place] > columns[place])
            at = np.uint64(front if j < end else back - 1)
            firsts[at], seconds[at] = i, j
            values[at] = 0.0 if is_mirror_image else counts[place]
            front += j < end
            back -= j >= end
        k += front + BATCH_PIXELS - back
        for lane in range(len(weights)):
            near = firsts[:front], seconds[:front], values[:front]
            _add_cis(*near, weights[lane], diagonals[lane, origin:], cis[owner, lane])
            if with_trans:
                far = firsts[back:], seconds[back:], values[back:]
                _add_trans(*far, weights[lane], trans[owner, lane])


@kernel
def _add_cis(
    rows: Bins, columns: Bins, counts: Vector, weights: Vector, diagonals: Vector, totals: Vector
) -> None:
    raw = weighted = 0.0
    for k in range(len(rows)):
        weight = weights[rows[k]] * weights[columns[k]]
        diagonals[np.uint32(columns[k] - rows[k])] += counts[k] * weight
        in_both_triangles = counts[k] * (1 + (rows[k] != columns[k]))
        raw += in_both_triangles * (weight > 0)
        weighted += in_both_triangles * weight
    totals[0] += raw
    totals[1] += weighted


@kernel
def _add_trans(rows: Bins, columns: Bins, counts: Vector, weights: Vector, totals: Vector) -> None:
    raw = weighted = 0.0
    for k in range(len(rows)):
        weight = weights[rows[k]] * weights[columns[k]]
        raw += counts[k] * (weight > 0)
        weighted += counts[k] * weight
    totals[0] += 2 * raw
    totals[1] += 2 * weighted


def expected_values(diagonals: Vector, offsets: Indices, whole_bins: Indices) -> Expected:
    """Follow Juicer, which counts only a chromosome's whole bins as places for a contact."""
    parts = {k: diagonals[lo:hi] for k, (lo, hi) in enumerate(pairwise(offsets))}
    parts = {k: part for k, part in parts.items() if part.any()}
    longest = max((int(whole_bins[k]) for k in parts), default=0)
    actual, possible = np.zeros((2, longest + 1))
    for k, part in parts.items():
        actual[: len(part)] += part[: longest + 1]
        possible[: whole_bins[k]] += np.arange(whole_bins[k], 0, -1)
    # Readers take an empty list for a missing one.
    values = _smooth(actual, possible) if longest else np.full(1, np.nan)
    factors = {
        k: float((np.arange(whole_bins[k], 0, -1) * values[: whole_bins[k]]).sum() / part.sum())
        for k, part in parts.items()
    }
    return Expected(values, factors)


@kernel
def _smooth(actual: Vector, possible: Vector) -> Vector:
    """Divide the two within a window, from lo to hi inclusive, that holds enough contacts."""
    values = np.empty(len(actual) - 1)
    lo = hi = 0
    contacts, places = actual[0], possible[0]
    for distance in range(len(values)):
        if contacts < ENOUGH:
            while contacts < ENOUGH and hi < len(values):
                hi += 1
                contacts, places = contacts + actual[hi], places + possible[hi]
        else:
            while lo < hi and contacts - actual[lo] - actual[hi] >= ENOUGH:
                contacts -= actual[lo] + actual[hi]
                places -= possible[lo] + possible[hi]
                lo, hi = lo + 1, hi - 1
        values[distance] = contacts / places
        for _ in range(min(2, len(values) - 1 - hi)):
            hi += 1
            contacts, places = contacts + actual[hi], places + possible[hi]
    return values
