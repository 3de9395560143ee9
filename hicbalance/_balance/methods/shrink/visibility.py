"""What a bin's visibility is expected to be before its own contacts are seen, and how surely.

Bin i gets strength·mu[i] further contacts with an imaginary bin of fixed weight. Coverage is
taken to be negative binomial around a forecast, and the strength is that distribution's shape.
The mask follows from the same distribution, and looks at no pixel.
"""

import math
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Indices, Mask, Vector
from hicbalance._balance.methods.shrink.forecast import Evidence, Forecaster, fit_forecast, smooth
from hicbalance._jit import kernel

RARE, RARE_SCORE = 0.002, 2.878  # What is too unlikely to be chance, and its normal score.
MASK_SHAPE = 10.0  # However even a map is, a bin with a third of its forecast is of use.
SPARSE = 0.025  # Once chance empties this share of the bins, masking them is the greater error.
DEEP = 1e6  # Deeper maps are fitted as if this deep, where lgamma has digits to spare.


class Visibility(NamedTuple):
    """The equation x∘(A·x + pseudo) = totals, whose real rows sum to about their targets.

    Both vectors are 0 for the bins that are not kept.
    """

    kept: Mask
    pseudo: Vector
    totals: Vector
    strength: float
    fit: Forecaster


def fit_visibility(
    coverage: Vector,
    chrom_offsets: Indices,
    allowed: Mask,
    *,
    cis_only: bool = False,
    trans_only: bool = False,
    targets: Vector | None = None,
    reference: Vector | None = None,
    strength: float | None = None,
) -> Visibility | None:
    """Forecaster the equation and the mask, or return None if no allowed bin has a contact.

    `reference` is a visibility, or 1/weight, at any scale and NaN where it is masked.
    """
    n = len(coverage)
    blocks = chrom_offsets if cis_only else np.array([0, n])
    ones = np.ones(n)
    targets = ones if targets is None else targets
    allowed = allowed & (targets > 0)
    occupied = allowed & (coverage > 0)
    if not occupied.any():
        return None
    linked = np.ones(n, dtype=np.bool_)
    linked[chrom_offsets[chrom_offsets < n]] = False
    if reference is None:
        relative, hopeful = ones, _enclosed(allowed & ~occupied, occupied, linked)
    else:
        known = allowed & np.isfinite(reference) & (reference > 0)
        if known.any():
            reference = _without_spikes(reference, ones, known)
        means = _ratios(reference, ones, known, blocks)
        relative, hopeful = np.divide(reference, means, np.ones(n), where=known), known & ~occupied
    counts = _without_spikes(coverage, targets, occupied)
    thinning = min(1.0, DEEP / counts.max())
    counts *= thinning

    # A first guess at the live bins. Long gaps hardly change how often a gap begins.
    begins = (np.count_nonzero(occupied[:-1] & hopeful[1:]) + 0.5) / (occupied.sum() + 1)
    live = occupied | _by_chance(hopeful, linked, np.full(n, math.log(begins)))
    depth = targets * _ratios(counts, targets, live, blocks)
    evidence = Evidence(counts, depth * live, relative, linked)
    fit = fit_forecast(evidence, reference is not None)
    base = relative**fit.trust
    local = smooth(evidence, base, fit.width, fit.pull)

    forecast, shape = depth * base * local, min(fit.shape, MASK_SHAPE)
    kept = occupied & ~_too_low(counts, np.minimum(forecast, depth), shape)
    log_empty = -shape * np.log1p(forecast / shape)
    if reference is not None or np.exp(log_empty[live]).mean() > SPARSE:
        kept |= _by_chance(hopeful & (depth > 0), linked, log_empty)

    if not trans_only:
        # Most partners are neighbours, so what a stretch shares shows twice in its coverage.
        # For the same reason the reference's own stretches explain a part of `local`.
        if fit.trust:
            local /= smooth(
                evidence._replace(counts=evidence.depth * base), ones, fit.width, fit.pull
            )
        local = np.sqrt(local)
    mu, alpha = base * local, fit.shape if strength is None else strength
    mean = _ratios(counts, targets, kept, blocks) / thinning
    kept &= mean > 0
    unit = _ratios(mu, ones, kept, blocks) * np.sqrt(mean)
    pseudo = np.divide(alpha * mu, unit, np.zeros(n), where=kept)
    totals = np.divide(mean * targets + alpha, mean, np.zeros(n), where=kept)
    return Visibility(kept, pseudo, totals, alpha, fit)


def _without_spikes(coverage: Vector, targets: Vector, occupied: Mask) -> Vector:
    """Cap coverage at twice its 99th percentile, so that a pile-up moves no mean."""
    rates = coverage[occupied] / targets[occupied]
    rank = (len(rates) - 1) * 99 // 100
    rates.partition(rank)
    return np.minimum(coverage, 2 * float(rates[rank]) * targets)


@kernel
def _ratios(top: Vector, bottom: Vector, among: Mask, blocks: Indices) -> Vector:
    """Give each bin its block's ratio of sums over `among`, or 0 if the block has none."""
    ratios = np.empty(len(top))
    for block in range(len(blocks) - 1):
        a = b = 0.0
        for i in range(blocks[block], blocks[block + 1]):
            if among[i]:
                a, b = a + top[i], b + bottom[i]
        ratios[blocks[block] : blocks[block + 1]] = a / b if b else 0.0
    return ratios


@kernel
def _too_low(counts: Vector, forecast: Vector, k: float) -> Mask:
    """Find the counts below the RARE quantile, by their deviance."""
    low = np.zeros(len(counts), dtype=np.bool_)
    for i in range(len(counts)):
        c, m = counts[i] + 0.5, forecast[i]
        if 2 * c < m:
            deviance = 2 * (c * math.log(c / m) - (c + k) * math.log((c + k) / (m + k)))
            low[i] = deviance > RARE_SCORE**2
    return low


@kernel
def _enclosed(empty: Mask, occupied: Mask, linked: Mask) -> Mask:
    """Find the runs of empty bins that have an occupied bin of their chromosome on each side."""
    enclosed = np.zeros(len(empty), dtype=np.bool_)
    start = -1
    for i in range(len(empty)):
        if not linked[i]:
            start = -1
        if occupied[i] and 0 <= start < i:
            enclosed[start:i] = True
        if not empty[i]:
            start = i + 1 if occupied[i] else -1
    return enclosed


@kernel
def _by_chance(empty: Mask, linked: Mask, log_empty: Vector) -> Mask:
    """Find the runs of empty bins that are not too rare, given each bin's chance to be empty."""
    chance = np.zeros(len(empty), dtype=np.bool_)
    start, total = 0, 0.0
    for i in range(len(empty)):
        if empty[i]:
            total += log_empty[i]
            if i + 1 < len(empty) and empty[i + 1] and linked[i + 1]:
                continue
            chance[start : i + 1] = total > math.log(RARE)
        start, total = i + 1, 0.0
    return chance
