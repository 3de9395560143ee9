"""The preconditioner of deep maps, against dense linear algebra and the diagonal one."""

import numpy as np
import pytest
from maps import UNFILTERED, random_map, write_cool

import hicbalance
from hicbalance._balance import wavelets
from hicbalance._balance.wavelets import WaveletPreconditioner
from hicbalance._jobs import runner


def as_matrix(preconditioner, x, eta):
    columns = np.eye(len(x))
    for column in columns:
        preconditioner.apply(column.copy(), x, eta, column)
    return columns


def shares_by_tier(matrix):
    rows, columns = np.indices(matrix.shape)
    _, tiers = np.frexp(rows ^ columns)
    return np.bincount(tiers.ravel(), matrix.ravel(), wavelets.TIERS + 1) / matrix.sum()


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(wavelets, "MIN_PIXELS", 0)


def passes(result):
    return result.history[-1].passes


def test_it_inverts_the_jacobian_of_a_map_that_depends_only_on_the_tier():
    rows, columns = np.indices((64, 64))
    _, tiers = np.frexp(rows ^ columns)
    matrix = 0.4**tiers
    eta = matrix.sum(axis=1)
    preconditioner = WaveletPreconditioner(shares_by_tier(matrix), np.array([0, 64]))
    inverse = np.linalg.inv(np.diag(eta) + matrix)
    np.testing.assert_allclose(as_matrix(preconditioner, np.ones(64), eta), inverse, atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_it_is_symmetric_and_positive_and_keeps_blocks_and_masked_bins_apart(seed):
    rng = np.random.default_rng(seed)
    offsets = np.cumsum([0, *rng.integers(0, 30, 4), 1])
    bins = offsets[-1]
    shares = np.zeros(wavelets.TIERS + 1)
    shares[:7] = rng.dirichlet(np.full(7, 0.1))
    kept = rng.random(bins) < 0.8
    found = as_matrix(WaveletPreconditioner(shares, offsets), kept * 1.0, np.ones(bins))
    np.testing.assert_allclose(found, found.T, atol=1e-14)
    eigenvalues = np.linalg.eigvalsh(found[kept][:, kept])
    assert eigenvalues.min() >= 0.5 - 1e-12
    assert eigenvalues.max() <= 2 + 1e-12
    assert not found[~kept].any()
    blocks = np.searchsorted(offsets, np.arange(bins), "right")
    assert not found[np.not_equal.outer(blocks, blocks)].any()


@pytest.mark.parametrize("cis_only", [False, True])
def test_a_deep_map_gets_the_same_weights_in_fewer_passes(cis_only, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    visibility = rng.lognormal(0, 0.3, 900)
    distances = np.abs(np.subtract.outer(np.arange(900), np.arange(900)))
    upper = np.triu(rng.poisson(300 * np.outer(visibility, visibility) / (1 + distances)))
    path = write_cool(tmp_path / "a.cool", upper + upper.T, [500, 400])
    diagonal = hicbalance.balance(path, cis_only=cis_only)
    monkeypatch.setattr(wavelets, "MIN_PIXELS", 0)
    result = hicbalance.balance(path, cis_only=cis_only)
    np.testing.assert_allclose(result.weights, diagonal.weights, rtol=1e-7)
    assert passes(result) < passes(diagonal)


def test_a_map_that_is_nothing_like_the_model_still_converges(always):
    rng = np.random.default_rng(0)
    order = rng.permutation(500)
    matrix = random_map(500, depth=60)[order][:, order]
    # Each bin has most of its contacts with one neighbour, so the narrowest wavelets are very soft.
    matrix[np.arange(0, 500, 2), np.arange(1, 500, 2)] = 3000
    matrix = np.maximum(matrix, matrix.T)
    weights = hicbalance.balance(matrix, **UNFILTERED).weights
    np.testing.assert_allclose(weights * (matrix @ weights), 1, rtol=2e-8)


def test_threads_and_spilling_change_no_bit(always, monkeypatch):
    matrix = random_map(900, depth=60)
    expected = hicbalance.balance(matrix, nproc=1)
    allot = runner.allot
    monkeypatch.setattr(runner, "allot", lambda *a: allot(*a)._replace(resident=0))
    monkeypatch.setattr("hicbalance._contacts.storage.SPILLED_BATCH_BYTES", 50_000)
    assert hicbalance.balance(matrix, nproc=3).weights.tobytes() == expected.weights.tobytes()


def test_only_large_maps_with_many_partners_per_bin_use_it():
    assert wavelets.pays_off(np.full(30_000, 200.0))
    assert wavelets.pays_off(np.repeat([200.0, 0.0], [30_000, 90_000]))
    assert not wavelets.pays_off(np.full(300_000, 20.0))
    assert not wavelets.pays_off(np.full(300, 200.0))
