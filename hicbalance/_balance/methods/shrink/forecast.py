"""Forecast a bin's coverage from its neighbours and a reference, and fit the scatter around it."""

import math
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._jit import kernel

WIDTHS = 2.0 ** np.arange(-1, 7)  # In bins.
PULLS = np.array([1024, 256, 64, 16, 4, 1, 0.25])  # In neighbours of average coverage.
TRUSTS = (0.25, 0.5, 0.75, 1.0)
SHAPES = 2.0 ** np.arange(-1, 8.5, 0.5)  # Up to a spread of 6%: no library is more even.
STRAYS = 0.05  # The share of bins that may follow no forecast, and must not decide the shape.
WINDOW, WINDOWS = 256, 128  # The stretches of a long genome that the fit looks at.


class Evidence(NamedTuple):
    """What is known of each bin."""

    counts: Vector
    depth: Vector  # The coverage at average visibility, or 0 to leave the bin out.
    reference: Vector  # With mean 1.
    linked: Mask  # Whether the bin continues the chromosome of the one before.


class Forecaster(NamedTuple):
    """The smoothing's width and pull, the reference's exponent, the negative binomial's shape."""

    width: float
    pull: float
    trust: float
    shape: float


def fit_forecast(evidence: Evidence, referenced: bool) -> Forecaster:
    """Choose the forecast with the least squared error, then the shape by its likelihood."""
    evidence = _sample(evidence)
    miss, width, pull, trust = _best(evidence, 0.0)
    if referenced:
        trusting = min(_best(evidence, trust) for trust in TRUSTS)
        bins = np.count_nonzero(evidence.depth)
        if trusting[0] * bins ** (1 / bins) < miss:  # Schwarz's price of one more parameter.
            _, width, pull, trust = trusting
    base = evidence.reference**trust
    forecast = evidence.depth * base * smooth(evidence, base, width, pull)
    seen = (forecast > 0) & (evidence.counts > 0)
    values, which = np.unique(evidence.counts[seen], return_inverse=True)
    logs = _log_likelihoods(values, which, forecast[seen], SHAPES)
    # The mean variance, under a flat prior on the spread. The likeliest is often 0 on small maps.
    posterior = np.exp(logs - logs.max()) / np.sqrt(SHAPES)
    return Forecaster(width, pull, trust, float(posterior.sum() / (posterior / SHAPES).sum()))


def smooth(evidence: Evidence, base: Vector, width: float, pull: float) -> Vector:
    """Return the coverage of each bin's neighbours over depth·base, pulled towards 1."""
    seen, expected = _neighbours(evidence.counts, evidence.depth, base, evidence.linked, width)
    return (seen + pull) / (expected + pull)


def _sample(evidence: Evidence) -> Evidence:
    if len(evidence.counts) <= WINDOW * WINDOWS:
        return evidence
    seen = np.flatnonzero((evidence.counts > 0) & (evidence.depth > 0))
    windows = np.unique(seen[np.arange(WINDOWS) * len(seen) // WINDOWS] // WINDOW)
    bins = (windows[:, None] * WINDOW + np.arange(WINDOW)).ravel()
    bins = bins[bins < len(evidence.counts)]
    linked = evidence.linked[bins] & (np.diff(bins, prepend=0) == 1)
    return Evidence(evidence.counts[bins], evidence.depth[bins], evidence.reference[bins], linked)


def _best(evidence: Evidence, trust: float) -> tuple[float, float, float, float]:
    counts, depth, reference, linked = evidence
    base = reference**trust
    base *= counts[depth > 0].sum() / (depth * base).sum()
    misses = np.array(
        [
            _misses(counts, depth, base, *_neighbours(counts, depth, base, linked, width), PULLS)
            for width in WIDTHS
        ]
    )
    row, column = np.unravel_index(misses.argmin(), misses.shape)
    return float(misses[row, column]), float(WIDTHS[row]), float(PULLS[column]), trust


@kernel
def _neighbours(
    counts: Vector, depth: Vector, base: Vector, linked: Mask, width: float
) -> tuple[Vector, Vector]:
    """Sum counts/depth and base under a two-sided exponential, without the bin itself."""
    n, decay = len(counts), math.exp(-1 / width)
    seen, expected = np.zeros(n), np.zeros(n)
    for backwards in range(2):
        a = b = 0.0
        for step in range(n):
            i = n - 1 - step if backwards else step
            # In a long gap the sums would decay into subnormal numbers, which are slow.
            if step and (b < 1e-100 or not linked[i + backwards]):
                a = b = 0.0
            seen[i] += a
            expected[i] += b
            a, b = a * decay, b * decay
            if depth[i] > 0:
                a, b = a + counts[i] / depth[i], b + base[i]
    return seen, expected


@kernel
def _misses(
    counts: Vector, depth: Vector, base: Vector, seen: Vector, expected: Vector, pulls: Vector
) -> Vector:
    misses = np.zeros(len(pulls))
    for p, pull in enumerate(pulls):
        total = 0.0
        for i in range(len(counts)):
            miss = counts[i] - depth[i] * base[i] * (seen[i] + pull) / (expected[i] + pull)
            total += miss * miss / depth[i] if depth[i] > 0 else 0.0
        misses[p] = total
    return misses


@kernel
def _log_likelihoods(values: Vector, which: Indices, forecast: Vector, shapes: Vector) -> Vector:
    """Score each shape on the counts values[which], given that none is 0. Strays are geometric."""
    counts, log_forecast = values[which], np.log(forecast)
    stray = STRAYS * np.exp((1 - counts) * np.log1p(1 / forecast)) / (1 + forecast) + 1e-300
    logs = np.zeros(len(shapes))
    for s, k in enumerate(shapes):
        ways = np.array([math.lgamma(c + k) - math.lgamma(c + 1) for c in values]) - math.lgamma(k)
        log_k = math.log(k)
        for i, c in enumerate(counts):
            log_sum = math.log(k + forecast[i])
            log_empty = k * (log_k - log_sum)
            p = math.exp(ways[which[i]] + log_empty + c * (log_forecast[i] - log_sum))
            logs[s] += math.log((1 - STRAYS) * p / max(1 - math.exp(log_empty), 1e-12) + stray[i])
    return logs
