"""What Juicer's conventions take from the pixels: a vector's scale, and its expected values."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices, Vector
from hicbalance._balance.audit import has_weight
from hicbalance._balance.distances import Diagonals
from hicbalance._balance.genome import Genome
from hicbalance._balance.problem import trans_factors
from hicbalance._contacts.layout import Mode
from hicbalance._contacts.pixels import PixelSource, stream
from hicbalance._formats.juicer.header import Header
from hicbalance._jit import kernel
from hicbalance._threads import ThreadPool

AGREEMENT = 1e-6  # Between the vectors of two runs, which may be on different machines.
ENOUGH = 400  # Contacts in the window that gives one expected value.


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


def agree(old: dict[int, Vector], new: dict[int, Vector], rtol: float) -> bool:
    """Tell whether the same bins have weights, and the same ones. Padding does not matter."""
    for k, ours in new.items():
        theirs, kept = old.get(k, np.zeros(0)), np.flatnonzero(has_weight(ours))
        if not np.array_equal(np.flatnonzero(has_weight(theirs)), kept):
            return False
        if not np.allclose(theirs[kept], ours[kept], rtol=rtol, atol=0):
            return False
    return True


def normalise(
    header: Header, resolution: int, table: PixelSource, genome: Genome,
    readers: int, threads: ThreadPool,
    norms: Sequence[tuple[Vector, Mode, Collection[int]]],
) -> Iterator[tuple[Vector, Expected]]:  # fmt: skip
    """Yield each chromosome's factor that makes divisors keep the total, and the expected values.

    Each of the `norms` has a divisor a bin, its mode, and the chromosomes whose scale is to stay.
    """
    # Each needs the sums under its weights, and the raw ones among its bins. Many are the same.
    weights = [np.nan_to_num(1 / values, posinf=0) for values, *_ in norms]
    lanes = {hash(x.tobytes()): x for each in weights for x in (each, np.sign(each))}
    sums = Diagonals.of(genome, [*lanes.values()], any(mode != "cis" for _, mode, _ in norms))
    threads.progress.stage("measuring expected values", table.size)
    stream(table, genome.bins, partial(sums.add, square=table.square), threads, readers)
    owners, whole_bins = genome.chromosome_ids(), header.whole_bins(resolution)
    twice = 2 - np.diff(owners, prepend=-1).clip(max=1)  # The main diagonal has no mirror image.

    def totals(lane: int, mode: Mode) -> Vector:
        cis = np.bincount(owners, twice * sums.weighted[:, lane], len(genome.names))
        if mode == "cis":
            return cis.astype(np.float64)
        return np.full(len(cis), 2 * sums.trans[1 + lane] + (mode == "genome") * cis.sum())

    for x, (_, mode, staying) in zip(weights, norms, strict=True):
        lane, among = ([*lanes].index(hash(each.tobytes())) for each in (x, np.sign(x)))
        raw = totals(among, mode)
        ratios = np.divide(totals(lane, mode), raw, out=np.ones(len(raw)), where=raw > 0)
        ratios[list(staying)] = 1
        diagonals = sums.weighted[:, lane] / ratios[owners]
        yield np.sqrt(ratios), expected_values(diagonals, genome.offsets, whole_bins)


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
