"""Maps with a planted visibility, copy number or capture, on three chromosomes."""

import numpy as np
from maps import bin_table

import hicbalance

SIZES = [300, 200, 100]
BINS = sum(SIZES)


def planted(depth, dose=1.0, seed=0, spread=0.08, cis=np.multiply):
    """Return a map with about `depth` contacts per bin, and each bin's visibility.

    `dose` is each bin's relative copy number, and `cis` combines the doses of a pixel's two bins.
    """
    rng = np.random.default_rng(seed)
    dose = np.ones(BINS) * dose
    seen = rng.lognormal(0, spread, BINS)
    distance = np.abs(np.subtract.outer(np.arange(BINS), np.arange(BINS)))
    decay = 0.002 + 1 / (1 + distance)
    means = depth / 10 * decay * np.outer(seen, seen) * cis.outer(dose, dose)
    upper = np.triu(rng.poisson(means))
    return upper + np.triu(upper, 1).T, seen


def between(lo, hi):
    return (np.arange(BINS) >= lo) & (np.arange(BINS) < hi)


def balance(matrix, sizes=SIZES, **options):
    return hicbalance.balance(matrix, bins=bin_table(sizes), **options)


def captured(baited, depth=200_000, off=0.0005, one_end=0.003, seed=0):
    """Return a map that keeps all contacts among the baited bins, and these shares of the rest."""
    baited = np.asarray(baited, int)
    baited_ends = np.add.outer(baited, baited)
    chances = np.array([off, one_end, 1])[baited_ends]
    upper = np.triu(planted(depth, seed=seed)[0])
    upper = np.random.default_rng(seed).binomial(upper, chances)
    return upper + np.triu(upper, 1).T
