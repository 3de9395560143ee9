"""The forecast and the mask of --method shrink, from coverage alone."""

import numpy as np
import pytest

from hicbalance._balance.methods.shrink.visibility import fit_visibility


def fit(c, offsets=None, **options):
    c = np.asarray(c, float)
    return fit_visibility(
        c, np.array([0, len(c)] if offsets is None else offsets), np.ones(len(c), bool), **options
    )


def test_any_coverage_gives_a_sound_equation():
    for seed in range(250):
        rng = np.random.default_rng(seed)
        n = int(rng.choice([1, 2, 3, 5, 20, 300]))
        offsets = np.sort(np.r_[0, rng.integers(0, n + 1, rng.choice([0, 2, n])), n])
        c = np.floor(
            rng.lognormal(0, rng.choice([0, 0.3, 5]), n) * rng.choice([0.7, 5, 1e3, 1e12])
        ) * (rng.random(n) < rng.choice([0.1, 0.9, 1]))
        allowed = rng.random(n) < rng.choice([0.5, 1])
        targets = (
            rng.lognormal(0, 2, n) * (rng.random(n) < 0.9) * rng.choice([1e-9, 1, 1e9])
            if rng.random() < 0.3
            else None
        )
        reference = (
            np.where(
                rng.random(n) < rng.choice([0, 0.2, 1]),
                np.nan,
                rng.lognormal(0, rng.choice([0, 1, 20]), n),
            )
            if rng.random() < 0.5
            else None
        )
        v = fit_visibility(
            c, offsets, allowed, cis_only=rng.random() < 0.5, targets=targets, reference=reference
        )
        allowed &= True if targets is None else targets > 0
        assert (v is None) == (not c[allowed].any()), seed
        if v:
            assert (v.kept.any(), v.kept[~allowed].any()) == (True, False), seed
            for x in v.pseudo, v.totals:
                assert (np.isfinite(x) & ((x > 0) == v.kept)).all(), seed


# At one contact a bin, a shape of 20 adds too little to the Poisson scatter to be told from 60.
@pytest.mark.parametrize("depth", [5, 100, 1e5, 1e12])
@pytest.mark.parametrize("shape", [3, 20])
def test_a_planted_shape_is_recovered(depth, shape):
    rng = np.random.default_rng(0)
    v = fit(rng.poisson(depth * rng.gamma(shape, 1 / shape, 30_000)))
    assert 0.6 < v.strength / shape < 1.7
    assert v.kept.mean() > 0.97


def test_even_coverage_is_trusted_and_kept():
    v = fit(np.random.default_rng(0).poisson(30, 5000))
    assert v.strength > 200
    assert v.kept.all()


def test_a_pile_up_masks_no_neighbour():
    c = np.random.default_rng(0).poisson(100 * np.repeat(np.linspace(0.7, 1.3, 20), 50))
    c[500] = 1e12
    assert fit(c).kept.all()


def test_gaps_stay_out_where_chance_empties_bins():
    c = np.random.default_rng(0).poisson(2, 5000)
    c[1000:1100] = 0
    v = fit(c)
    assert not v.kept[1000:1100].any()
    assert v.kept[1200:].mean() > 0.98


def test_lone_dead_bins_of_a_deep_map_stay_out():
    c = np.random.default_rng(0).poisson(30, 5000)
    c[::8] = 0
    assert (fit(c).kept == (c > 0)).all()


def test_each_chromosome_has_its_own_depth_in_cis():
    c = np.random.default_rng(0).poisson(np.repeat([20, 2000], 1000))
    v = fit(c, [0, 1000, 2000], cis_only=True)
    assert v.kept.all()
    assert v.strength > 100
