"""balance_tensor against planted scalings, ipfn, and linear programming."""

import re
import tracemalloc
from itertools import combinations, permutations

import numpy as np
import pytest
from ipfn.ipfn import ipfn
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog

from hicbalance._engine.scaling.balancing import balance_tensor
from hicbalance._errors import ConvergenceError, InputError

METHODS = pytest.mark.parametrize("method", ["newton", "sinkhorn"])
KINDS = pytest.mark.parametrize("kind", [np.asarray, sparse.coo_array])


def dense(tensor):
    return tensor.toarray() if sparse.issparse(tensor) else tensor


def margin(tensor, axes, keepdims=False):
    return tensor.sum(axis=tuple(set(range(tensor.ndim)) - set(axes)), keepdims=keepdims)


def symmetrised(tensor):
    return np.mean([tensor.transpose(axes) for axes in permutations(range(tensor.ndim))], axis=0)


@KINDS
@METHODS
@pytest.mark.parametrize("spread", [1, 60])
@pytest.mark.parametrize("order", [2, 3, 4])
def test_recovers_a_planted_scaling(order, spread, method, kind):
    rng = np.random.default_rng(order)
    # A function of the sum of the indices, modulo the side, has the same sum along every fiber.
    weights = np.append(rng.dirichlet(np.full(5, 5)), 0)
    planted = weights[np.indices((6,) * order).sum(axis=0) % 6]
    logs = [rng.uniform(-spread, spread, planted.take([0], axis).shape) for axis in range(order)]
    tensor = planted * np.exp(sum(logs))
    result = balance_tensor(kind(tensor), method=method, rtol=1e-11)
    assert_allclose(dense(result.balanced()), planted, rtol=1e-8)
    found = sum(np.expand_dims(factor, axis) for axis, factor in enumerate(result.log_factors))
    assert_allclose(found[planted > 0], -sum(logs)[planted > 0], atol=1e-8)


@KINDS
@METHODS
@pytest.mark.parametrize("margins", [[(0,), (1,), (2,)], [(0, 1), (2,)], [(1, 2), (0, 2), (0, 1)]])
def test_agrees_with_ipfn(margins, method, kind):
    tensor, other = np.random.default_rng(0).random((2, 3, 4, 5))
    targets = [margin(other, axes) for axes in margins]
    settings = {"convergence_rate": 1e-13, "rate_tolerance": 0}
    expected = ipfn(tensor.copy(), targets, list(map(list, margins)), **settings).iteration()
    result = balance_tensor(kind(tensor), targets, margins=margins, method=method, rtol=1e-12)
    assert_allclose(dense(result.balanced()), expected, rtol=1e-9)


@KINDS
@pytest.mark.parametrize("seed", range(40))
def test_any_margins_recover_what_was_planted(seed, kind):
    rng = np.random.default_rng(seed)
    order = rng.integers(2, 5)
    planted = rng.uniform(0.2, 1, rng.integers(1, 5, order))
    if seed % 2:
        planted.flat[1:] *= rng.random(planted.size - 1) < 0.7
    choices = [axes for size in range(order + 1) for axes in combinations(range(order), size)]
    margins = [choices[k] for k in rng.permutation(len(choices))[: rng.integers(1, 5)]]
    tensor = planted.copy()
    for axes in margins:
        tensor *= rng.lognormal(size=margin(planted, axes, keepdims=True).shape)
    targets = [margin(planted, axes) for axes in margins]
    result = balance_tensor(kind(tensor), targets, margins=margins, rtol=1e-11)
    assert_allclose(dense(result.balanced()), planted, rtol=1e-8)
    assert [factor.shape for factor in result.factors] == [target.shape for target in targets]


@pytest.mark.slow
def test_sparse_memory_follows_the_non_zeros():
    side, count = 100_000, 400_000
    rng = np.random.default_rng(1)
    coords = [np.concatenate([rng.permutation(side) for _ in range(4)]) for _ in range(3)]
    coords = [np.concatenate([axis, axis]) for axis in coords]
    tensor = sparse.coo_array((rng.uniform(0.5, 1, 2 * count), coords), shape=(side,) * 3)
    balance_tensor(sparse.coo_array(np.ones((2, 2, 2))))  # Compile outside the measurement.
    tracemalloc.start()
    try:
        balanced = balance_tensor(tensor, margins=[0, 1, 2]).balanced()
        with pytest.raises(InputError, match=r"T\[:, 0, 0\] has no positive entry"):
            balance_tensor(tensor)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 150 * tensor.nnz
    for axis in balanced.coords:
        assert_allclose(np.bincount(axis, balanced.data), 1, rtol=2e-8)


@KINDS
@METHODS
@pytest.mark.parametrize("spread", [1, 60])
@pytest.mark.parametrize("order", [2, 3, 4])
def test_symmetric_form_recovers_planted_weights(order, spread, method, kind):
    rng = np.random.default_rng(order)
    planted = symmetrised(rng.random((6,) * order))
    logs = rng.uniform(-spread, spread, 6)
    tensor = planted * np.exp(-sum(np.ix_(*[logs] * order)))
    targets = margin(planted, (0,))
    result = balance_tensor(kind(tensor), targets, symmetric=True, method=method, rtol=1e-11)
    assert_allclose(result.log_factors, [logs] * order, atol=1e-9)
    assert_allclose(dense(result.balanced()), planted, rtol=1e-8)


def test_contacts_listed_once_with_empty_and_excluded_bins():
    rng = np.random.default_rng(2)
    triples = np.sort(rng.choice([0, 1, 2, 4, 5, 6], (300, 3)), axis=1)
    once = sparse.coo_array((np.ones(300), triples.T), shape=(8, 8, 8))
    result = balance_tensor(once, [1, 1, 1, 1, 1, 0, 1, 1], symmetric=True)
    assert list(np.flatnonzero(np.isnan(result.factors[0]))) == [3, 7]
    assert result.factors[0][5] == 0
    sums = symmetrised(result.balanced().toarray()).sum(axis=(1, 2))
    assert_allclose(sums, [1, 1, 1, 0, 1, 0, 1, 0], rtol=2e-8)


def best_floor(pattern, symmetric, cell=None):
    """Return the most that every cell, or one, can hold in a balanced tensor, or −1 if none can."""
    cells = np.argwhere(pattern)
    if symmetric:
        sums = (cells == np.arange(len(pattern))[:, None, None]).sum(axis=2) / 3
    else:
        fibers = [np.delete(cells, axis, 1) @ [len(pattern), 1] for axis in range(3)]
        sums = np.vstack([owner == np.arange(len(pattern) ** 2)[:, None] for owner in fibers])
    floor = sums @ (np.ones(len(cells)) if cell is None else (cells == cell).all(axis=1) * 1.0)
    gain = np.append(np.zeros(len(cells)), -1)
    answer = linprog(gain, A_eq=np.column_stack([sums, floor]), b_eq=np.ones(len(sums)))
    return -answer.fun if answer.success else -1


@pytest.mark.slow
@pytest.mark.parametrize(("symmetric", "side", "density"), [(False, 4, 0.68), (True, 6, 0.04)])
def test_run_away_is_detected_as_linear_programming_says(symmetric, side, density):
    verdicts = set()
    for seed in range(150):
        rng = np.random.default_rng(seed)
        pattern = rng.random((side,) * 3) < density
        if symmetric:
            filled = [symmetrised(pattern).any(axis=(1, 2))]
        else:
            filled = [pattern.any(axis) for axis in range(3)]
        if not all(each.all() for each in filled):
            continue
        # A loose tolerance and tiny cells are what would let a run-away pass for converged.
        tensor = pattern * rng.lognormal(0, 5, pattern.shape)
        options = {"rtol": 1e-2}
        floor = best_floor(pattern, symmetric)
        verdicts.add(int(np.sign(round(floor, 9))))
        if floor > 1e-9:
            assert balance_tensor(tensor, symmetric=symmetric, **options).converged
            continue
        with pytest.raises(ConvergenceError, match="run away") as caught:
            balance_tensor(tensor, symmetric=symmetric, **options)
        if floor > -1:
            cell = re.search(r"zero at T\[(\d), (\d), (\d)\]", str(caught.value)).groups()
            assert best_floor(pattern, symmetric, list(map(int, cell))) < 1e-9
    assert verdicts == {-1, 0, 1}


def test_positive_cells_and_positive_targets_can_still_run_away():
    table = np.ones((2, 2, 2))
    table[0, 0, 0] = table[1, 1, 1] = 0
    with pytest.raises(ConvergenceError, match=r"zero at T\[(0, 0, 0|1, 1, 1)\]"):
        balance_tensor(np.ones((2, 2, 2)), [table.sum(axis) for axis in range(3)])


def test_order_two_names_entries_as_a_matrix_does():
    with pytest.raises(ConvergenceError, match=r"zero at T\[0, 1\]\. "):
        balance_tensor([[1, 1], [0, 1]])


CUBE = np.ones((2, 2, 2))
HOLLOW = CUBE * [[[1], [1]], [[0], [1]]]


@pytest.mark.parametrize(
    ("tensor", "options", "message"),
    [
        (HOLLOW, {}, "T[1, 0, :] has no positive entry"),
        (sparse.coo_array(HOLLOW), {}, "T[1, 0, :] has no positive entry"),
        (sparse.coo_array(HOLLOW - CUBE), {}, "T[1, 0, 0] is -1"),
        (sparse.coo_array(([1], [[0]] * 4), shape=(10**7,) * 4), {}, "far more than have a cell"),
        (np.ones((2, 3, 2)), {}, "unequal sides"),
        (np.ones((2, 3, 2)), {"symmetric": True}, "needs equal sides"),
        (CUBE, {"targets": [1, 1]}, "2 items, but there are 3 margins"),
        (CUBE, {"targets": [1, 1, [1, 1]]}, "targets[2] has shape (2,)"),
        (CUBE, {"targets": [1, [[1, 2], [1, 0.5]], 1]}, "T[:, :, 1] sum to 2, but targets[1]"),
        (CUBE, {"margins": [(0,), (3,)]}, "margins[1] is (3,)"),
        (CUBE, {"margins": [(1, 0)]}, "increasing axes"),
        (CUBE, {"margins": []}, "margins must list"),
        (CUBE, {"margins": [0], "symmetric": True}, "give only one"),
        (0 * CUBE, {"symmetric": True}, "no positive entry"),
    ],
)
def test_bad_input_is_named(tensor, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        balance_tensor(tensor, **options)
