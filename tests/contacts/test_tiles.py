"""The compact matrix and the Hi-C model, against SciPy."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from maps import random_map
from scipy import sparse

from hicbalance._balance import model as hic_model
from hicbalance._balance.model import ContactModel
from hicbalance._contacts.budget import Allowance
from hicbalance._contacts.layout import Geometry, Selection
from hicbalance._contacts.load import load_shards
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.newton import Stopping, newton
from hicbalance._formats.arrays import ArrayTable
from hicbalance._threads import ONE_THREAD, ThreadPool


def tiles_of(matrix, bands=1, shard=1000, pool=ONE_THREAD, resident=1 << 26):
    source = ArrayTable(matrix)
    bins = matrix.shape[0]
    geometry = Geometry(bands, -(-bins // bands), shard)
    selection = Selection(np.array([0, bins]), 0, "genome")
    spans = geometry.spans(0, source.size)
    allowance = Allowance(resident, pool.size, None)
    return load_shards(source, spans, selection, geometry, allowance, pool)[0]


def product(tiles, x):
    pairs = np.column_stack([x, 0 * x])
    tiles.multiply(pairs)
    return pairs[:, 1]


def scattered(bins, pixels, seed):
    rng = np.random.default_rng(seed)
    counts = rng.choice([1, 7, 255, 256, 0.5, 3e9], pixels)
    half = sparse.coo_array((counts, rng.integers(0, bins, (2, pixels))), shape=(bins, bins))
    return (half + half.T).tocsr(), rng.random(bins)


@settings(max_examples=60)
@given(
    st.sampled_from([(1, 1), (5, 8), (300, 4), (65_536, 2), (200_000, 1024)]),
    st.integers(1, 3000),
    st.sampled_from([0, 4000, 1 << 20]),
)
@pytest.mark.slow
def test_products_and_tallies_are_scipys(shape, pixels, resident):
    matrix, x = scattered(shape[0], pixels, pixels)
    tiles = tiles_of(matrix, shape[1], 700, resident=resident)
    kept = x > 0.3
    np.testing.assert_allclose(product(tiles, x), matrix @ x, rtol=1e-12)
    coverage = tiles.tally(kept)
    tiles.close()
    np.testing.assert_allclose(coverage.sums, kept * (matrix @ kept), rtol=1e-12)
    np.testing.assert_array_equal(coverage.partners, kept * ((matrix > 0) @ (1.0 * kept)))


@pytest.mark.parametrize("size", [1e-60, 1e-6, 1, 1e60])
def test_a_rough_product_has_five_digits_at_any_size(size):
    matrix, x = scattered(200_000, 3000, 0)
    x = size * (0.1 + x) * (x > 0.3)
    found = hic_model.product(tiles_of(matrix, 8), x, rough=True)
    np.testing.assert_allclose(found, matrix @ x, rtol=1e-5)


def test_threads_and_spilling_change_no_bit(monkeypatch):
    monkeypatch.setattr("hicbalance._contacts.schedule.PIXELS_PER_TASK", 1)
    matrix, x = scattered(5000, 200_000, 0)
    products = []
    for threads, resident in [(1, 1 << 26), (2, 1 << 26), (3, 1 << 20), (7, 0), (64, 1 << 26)]:
        with ThreadPool(threads) as pool:
            tiles = tiles_of(matrix, 64, 9000, pool, resident)
            products.append(product(tiles, x).tobytes())
            tiles.close()
    assert len(set(products)) == 1


@pytest.fixture
def model():
    kept = np.arange(80) % 9 > 0
    return ContactModel(tiles_of(random_map(80) + 1, 4), Blocks([0, 80]), kept, np.ones(80))


def test_the_jacobian_and_gradient_match_finite_differences(model):
    rng = np.random.default_rng(0)
    step = 1e-6
    theta = rng.normal(-2, 0.3, 80)
    direction = rng.normal(size=80) * model.kept
    ahead, behind, here = (model.at(theta + k * step * direction) for k in (1, -1, 0))
    out = np.empty(80)
    here.jacobian(direction, out)
    np.testing.assert_allclose(out, (ahead.eta - behind.eta) / (2 * step), rtol=1e-6, atol=1e-8)
    assert (ahead.mass - behind.mass) / (2 * step) == pytest.approx(here.eta @ direction)


def test_convergence_is_quadratic_with_tight_inner_solves(model):
    solution = newton(model, np.zeros(80), Stopping(1e-13, forcing_power=2))
    errors = [step.error for step in solution.history if step.error < 0.1]
    assert solution.converged
    assert len(errors) >= 3
    assert all(after <= max(before**2, 1e-13) for before, after in pairwise(errors))
