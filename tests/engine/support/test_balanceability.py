"""Which bins are masked because no weights exist for them."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from maps import (
    UNFILTERED,
    brute_force_mask,
    chromosome_slices,
    graph,
    random_map,
    row_sums,
    stored,
    write_contigs,
    write_cool,
)
from scipy import sparse

import hicbalance
from hicbalance import Reason
from hicbalance._balance.methods import exact
from hicbalance._engine.support import symmetric

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")


@st.composite
def sparse_maps(draw, most=8):
    bins = draw(st.integers(1, most))
    ends = st.integers(0, bins - 1)
    edges = draw(st.lists(st.tuples(ends, ends), max_size=3 * bins))
    return graph(bins, [(i, j) for i, j in edges if i != j or draw(st.integers(0, 3)) == 0])


def kept(matrix, **options):
    result = hicbalance.balance(matrix, **UNFILTERED | options)
    assert result.converged or not result.kept
    return np.isfinite(result.weights)


def has_total_support(matrix):
    rows = np.arange(len(matrix))
    covered = np.zeros(matrix.shape, dtype=bool)
    for columns in permutations(rows):
        if matrix[rows, columns].all():
            covered[rows, columns] = True
    return covered.any() and (covered == (matrix > 0)).all()


@pytest.fixture(params=["whole graph", "small sample", "solver first"])
def route(request, monkeypatch):
    if request.param == "small sample":
        monkeypatch.setattr(symmetric, "SMALL_SAMPLE_ENTRIES", 0)
        monkeypatch.setattr(symmetric, "ENTRIES_PER_ROW", 1)
    monkeypatch.setattr(exact, "FEW_PARTNERS", 0 if request.param == "solver first" else 10**9)


@pytest.mark.slow
@settings(max_examples=150)
@given(sparse_maps(most=6))
def test_nothing_is_masked_exactly_when_there_is_total_support(matrix):
    mask = kept(matrix)
    assert mask.all() == has_total_support(matrix)
    if mask.any():
        assert has_total_support(matrix[mask][:, mask])


@pytest.mark.slow
@settings(max_examples=150)
@given(sparse_maps())
def test_the_mask_follows_the_rule(route, matrix):
    result = hicbalance.balance(matrix, **UNFILTERED)
    np.testing.assert_array_equal(np.isfinite(result.weights), brute_force_mask(matrix))
    np.testing.assert_allclose(row_sums(matrix, result.weights, 0), 1, rtol=1e-8)


@pytest.mark.slow
@settings(max_examples=150)
@given(sparse_maps(), st.data())
def test_the_mask_follows_the_rule_with_targets(route, matrix, data):
    targets = np.array([data.draw(st.integers(1, 3)) for _ in matrix])
    mask = kept(matrix, targets=targets / 7)
    np.testing.assert_array_equal(mask, brute_force_mask(matrix, targets))


@pytest.mark.parametrize("seed", range(4))
def test_the_mask_depends_on_neither_bin_order_nor_sample(route, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    matrix = graph(400, rng.integers(0, 400, (700 + 100 * seed, 2)))
    order = rng.permutation(400)
    shuffled = kept(matrix[order][:, order])
    monkeypatch.undo()
    mask = kept(matrix)
    assert 50 < mask.sum() < (matrix.sum(axis=1) > 0).sum()
    np.testing.assert_array_equal(shuffled, mask[order])


@pytest.mark.parametrize(("excess", "bins"), [(0, 4000), (1e-6, 0)])
def test_rounding_does_not_part_two_large_sides_of_equal_targets(excess, bins):
    rng = np.random.default_rng(0)
    rows = np.tile(np.arange(4000), 6)
    columns = 2 * rng.integers(0, 2000, len(rows)) + 1 - rows % 2
    half = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    targets = rng.uniform(1, 2, 4000)
    targets[::2] *= (1 + excess) * targets[1::2].sum() / targets[::2].sum()
    assert kept(half + half.T, targets=targets).sum() == bins


def test_two_bins_that_hang_on_one_are_masked_and_no_others(route):
    matrix = np.ones((32, 32))
    matrix[30:] = matrix[:, 30:] = 0
    matrix[30:, 7] = matrix[7, 30:] = 5
    result = hicbalance.balance(matrix, **UNFILTERED)
    assert result.converged
    assert result.reasons.tolist() == [Reason.KEPT] * 30 + [Reason.UNBALANCEABLE] * 2


def test_a_small_residual_does_not_hide_a_well_connected_dead_end():
    # Twelve bins use up twelve others exactly, so the residual falls while the weights run away.
    matrix = np.ones((60, 60))
    matrix[48:, 12:] = matrix[12:, 48:] = 0
    assert kept(matrix, rtol=1e-2, tol=1e9).tolist() == [True] * 48 + [False] * 12


def test_a_complete_bipartite_map_of_unequal_sides_leaves_nothing(route):
    matrix = graph(60, [(i, j) for i in range(20) for j in range(20, 60)])
    result = hicbalance.balance(matrix, **UNFILTERED)
    assert result.status == "empty"
    assert not result.converged
    assert result.kept == 0
    assert "cannot be balanced" in result.message


def test_a_four_cycle_balances_with_level_sides(route):
    matrix = graph(4, [(0, 1), (1, 2), (2, 3), (3, 0)])
    weights = hicbalance.balance(matrix, **UNFILTERED).weights
    np.testing.assert_allclose(row_sums(matrix, weights, 0), 1, rtol=1e-8)
    assert weights[0] * weights[2] == pytest.approx(weights[1] * weights[3])


def test_a_four_cycle_with_a_chord_keeps_the_chord_alone(route):
    matrix = graph(4, [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)])
    assert kept(matrix).tolist() == [True, False, True, False]


@pytest.mark.parametrize("factor", [1e-6, 2**33])
def test_separate_chromosomes_at_any_depth(tmp_path, factor):
    sizes = [60, 50]
    matrix = sparse.block_diag([random_map(60, 1, 50), random_map(50, 2, 500)]).toarray()
    plain = hicbalance.balance(write_cool(tmp_path / "plain.cool", matrix, sizes))
    scaled = hicbalance.balance(write_cool(tmp_path / "scaled.cool", matrix * factor, sizes))
    assert plain.converged
    assert scaled.converged
    assert all(np.isfinite(plain.weights[part]).sum() > 40 for part in chromosome_slices(sizes))
    np.testing.assert_allclose(row_sums(matrix, plain.weights), 1, rtol=1e-8)
    np.testing.assert_allclose(scaled.weights * factor**0.5, plain.weights, rtol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(("contigs", "mode"), [(10_000, ["--cis-only"]), (50_000, [])])
def test_very_many_contigs(tmp_path, cli, contigs, mode):
    block = np.array([[0, 2, 3], [2, 0, 4], [3, 4, 0]])
    depths = 1 + np.arange(contigs) % 7
    matrix = sparse.kron(sparse.diags_array(depths, dtype=np.int64), block, format="csr")
    path = write_contigs(tmp_path / "many.cool", matrix, 3)
    flags = "--method=exact", "--ignore-diags=1", "--min-nnz=0", "--mad-max=0"
    assert cli("cool", path, *mode, *flags).code == 0
    weights, attrs = stored(path)
    np.testing.assert_allclose(weights * (matrix @ weights), 1, rtol=1e-8)
    np.testing.assert_allclose(attrs["scale"], 6 * (depths if mode else depths.mean()))


def test_empty_and_one_bin_contigs_in_cis_mode(tmp_path):
    sizes = [40, 1, 20, 30]
    matrix = random_map(91, 3, 200)
    matrix[41:61] = matrix[:, 41:61] = 0
    result = hicbalance.balance(write_cool(tmp_path / "a.cool", matrix, sizes), cis_only=True)
    assert result.converged
    assert np.isnan(result.stats["scale"]).tolist() == [False, True, True, False]
    assert result.stats["converged"].all()
    np.testing.assert_allclose(row_sums(matrix, result.weights, 2, sizes, "cis"), 1, rtol=1e-8)


@pytest.mark.parametrize("sizes", [[60], [35, 25], [30, 20, 10], [40, 10, 10]])
def test_trans_only_names_a_chromosome_that_is_too_large(tmp_path, cli, sizes):
    path = write_cool(tmp_path / "a.cool", np.ones((60, 60), dtype=int), sizes)
    ran = cli("cool", path, "--trans-only", "--mad-max=0")
    assert ran.code == 1
    assert f"chr1 holds {sizes[0] / 60:.0%} of the kept bins" in ran.errors[0]


@pytest.mark.parametrize("sizes", [[30, 30], [29, 20, 11]])
def test_trans_only_balances_up_to_that_limit(tmp_path, sizes):
    matrix = random_map(60) + 1
    path = write_cool(tmp_path / "a.cool", matrix, sizes)
    result = hicbalance.balance(path, trans_only=True, mad_max=0)
    assert result.converged
    assert result.kept == 60
    np.testing.assert_allclose(row_sums(matrix, result.weights, 2, sizes, "trans"), 1, rtol=1e-8)
