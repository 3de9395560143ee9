"""balance_matrix against planted scalings, POT, and linear programming."""

import re

import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog

from hicbalance._engine.scaling.balancing import balance_matrix
from hicbalance._errors import ConvergenceError, HicBalanceWarning, InputError

METHODS = pytest.mark.parametrize("method", ["newton", "sinkhorn"])


def hessenberg(n):
    return np.triu(np.ones((n, n)), -1)


def residual(matrix):
    return np.linalg.norm(np.concatenate([matrix.sum(axis=0), matrix.sum(axis=1)]) - 1)


@METHODS
@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (6, 1), (9, 9), (7, 20), (20, 7)])
def test_agrees_with_pot(shape, method):
    rng = np.random.default_rng(0)
    cost = rng.random(shape)
    rows, columns = (rng.dirichlet(np.ones(side)) for side in shape)
    expected = ot.sinkhorn(rows, columns, cost, 0.2, stopThr=1e-14)
    result = balance_matrix(np.exp(-cost / 0.2), rows, columns, method=method, rtol=1e-12)
    assert result.converged
    assert_allclose(result.balanced(), expected, rtol=1e-9)


def test_default_and_half_given_targets():
    matrix = np.random.default_rng(1).random((4, 6))
    for given, row, column in [({}, 1, 4 / 6), ({"row_sums": 3}, 3, 2), ({"col_sums": 4}, 6, 4)]:
        result = balance_matrix(matrix, **given)
        scaled = result.row_factors[:, None] * matrix * result.col_factors
        assert_allclose(scaled, result.balanced())
        assert_allclose(scaled.sum(axis=1), row, rtol=1e-8)
        assert_allclose(scaled.sum(axis=0), column, rtol=1e-8)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("spread", [1, 20, 340])
@pytest.mark.parametrize("seed", range(4))
def test_recovers_a_planted_scaling(seed, spread, kind):
    rng = np.random.default_rng(seed)
    planted = rng.uniform(0.1, 1, (25, 30)) * (rng.random((25, 30)) < 0.4)
    rows = rng.uniform(-spread, spread, 25)
    columns = rng.uniform(-spread, spread, 30)
    matrix = planted * np.exp(-rows[:, None] - columns)
    result = balance_matrix(kind(matrix), planted.sum(axis=1), planted.sum(axis=0), rtol=1e-11)
    shift = (columns.mean() - rows.mean()) / 2
    assert_allclose(result.log_row_factors, rows + shift, atol=1e-8)
    assert_allclose(result.log_col_factors, columns - shift, atol=1e-8)


@pytest.mark.parametrize(
    "kind", ["csr_array", "csc_matrix", "coo_array", "lil_matrix", "dia_array"]
)
def test_balanced_has_the_kind_of_its_input(kind):
    dense = hessenberg(6).astype(int)
    matrix = getattr(sparse, kind)(dense)
    balanced = balance_matrix(matrix).balanced()
    assert type(balanced) is type(matrix)
    assert_allclose(balanced.toarray(), balance_matrix(dense).balanced(), atol=1e-8)
    assert (matrix.toarray() == dense).all()


def test_duplicates_and_stored_zeros():
    matrix = sparse.coo_array(([1, 2, 0, 4, 5, 6], ([0, 0, 0, 0, 1, 1], [0, 0, 1, 1, 0, 1])))
    expected = balance_matrix(matrix.toarray()).balanced()
    assert_allclose(balance_matrix(matrix).balanced().toarray(), expected)


def test_components_of_a_symmetric_matrix_get_equal_factors():
    rng = np.random.default_rng(2)
    blocks = [scale * rng.random((n, n)) for n, scale in [(1, 7), (4, 1e4), (5, 1e-3)]]
    matrix = sparse.block_diag([block + block.T for block in blocks])
    result = balance_matrix(matrix, rtol=1e-12)
    assert_allclose(result.row_factors, result.col_factors, rtol=1e-9)


def test_zero_targets_get_zero_factors():
    matrix = np.array([[1.0, 2, 3], [0, 0, 0], [4, 5, 6], [7, 8, 9]])
    result = balance_matrix(matrix, [1, 0, 2, 0], [1.5, 0, 1.5])
    expected = np.zeros((4, 3))
    expected[np.ix_([0, 2], [0, 2])] = balance_matrix([[1, 3], [4, 6]], [1, 2]).balanced()
    assert_allclose(result.balanced(), expected)
    assert result.row_factors[1] == result.row_factors[3] == result.col_factors[1] == 0


def test_targets_with_gaussian_tails():
    x = np.arange(100.0)
    rows = np.exp(-((x - 20) ** 2) / 50)
    columns = np.exp(-((x - 60) ** 2) / 200)
    rows = rows / rows.sum()
    columns = columns / columns.sum()
    kernel = np.exp(-((x[:, None] - x) ** 2) / 10)
    assert not kernel.all()
    plan = balance_matrix(kernel, rows, columns).balanced()
    assert_allclose(plan.sum(axis=1), rows, rtol=2e-8)
    assert_allclose(plan.sum(axis=0), columns, rtol=2e-8)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_units(scale):
    matrix = np.random.default_rng(3).random((5, 5))
    balanced = balance_matrix(matrix * scale, 1 / scale).balanced()
    assert_allclose(balanced * scale, balance_matrix(matrix).balanced(), rtol=1e-7)


def test_factors_that_overflow():
    # The cycle's two perfect matchings have equal products, so every entry balances to a half.
    n = 12
    steps = np.repeat([1e200, 1e-200], n // 2)
    matrix = np.eye(n) + np.roll(np.diag(steps), 1, axis=1)
    result = balance_matrix(matrix)
    assert np.isinf(result.row_factors).any()
    assert_allclose(result.balanced(), (matrix > 0) / 2, rtol=1e-6)


@pytest.mark.parametrize("n", [20, 100, 500])
def test_hessenberg_meets_its_closed_form_in_few_steps(n):
    result = balance_matrix(hessenberg(n), rtol=1e-6 / np.sqrt(n))
    i, j = np.indices((n, n))
    exact = hessenberg(n) * 2.0 ** (np.maximum(i, 1) - np.minimum(j, n - 2) - 2)
    assert residual(exact) < 1e-12
    assert residual(result.balanced()) < 1e-6
    assert_allclose(result.balanced(), exact, atol=1e-5)
    assert result.history[-1].step <= 30


@METHODS
def test_running_out_of_passes_warns(method):
    with pytest.warns(HicBalanceWarning, match="Raise max_passes"):
        result = balance_matrix(hessenberg(60), method=method, max_passes=30)
    assert not result.converged
    assert result.error == pytest.approx(np.abs(result.balanced().sum(axis=0) - 1).max())


def largest_entry(pattern, rows, columns, entry):
    """The most that an entry can hold in any matrix with this pattern and these sums."""
    i, j = np.nonzero(pattern)
    sums = np.vstack([i == np.arange(len(rows))[:, None], j == np.arange(len(columns))[:, None]])
    wanted = -1.0 * ((i == entry[0]) & (j == entry[1]))
    answer = linprog(wanted, A_eq=sums, b_eq=np.concatenate([rows, columns]))
    return -answer.fun if answer.success else None


@pytest.mark.slow
def test_verdicts_and_culprits_agree_with_linear_programming():
    verdicts = set()
    for seed in range(80):
        rng = np.random.default_rng(seed)
        pattern = rng.random((4, 5)) < 0.5
        if not (pattern.any(axis=0).all() and pattern.any(axis=1).all()):
            continue
        # Tenths, so that the ties that doom entries hold only to within rounding.
        rows, columns = (0.1 * (1 + rng.multinomial(9 - n, [1 / n] * n)) for n in (4, 5))
        room = {tuple(e): largest_entry(pattern, rows, columns, e) for e in np.argwhere(pattern)}
        if None in room.values():
            verdicts.add("none")
            with pytest.raises(ConvergenceError, match="no scaling") as caught:
                balance_matrix(pattern, rows, columns)
            (side, needy), (_, partners) = re.findall(r"(\w+) \{(.*?)\}", str(caught.value))
            needy, partners = (list(map(int, text.split(","))) for text in (needy, partners))
            lines = pattern if side == "rows" else pattern.T
            ours, theirs = (rows, columns) if side == "rows" else (columns, rows)
            assert list(np.flatnonzero(lines[needy].any(axis=0))) == partners
            assert ours[needy].sum() > theirs[partners].sum() + 0.05
        elif doomed := [f"A[{i}, {j}]" for (i, j), most in room.items() if most < 1e-9]:
            verdicts.add("limit")
            with pytest.raises(ConvergenceError, match="no exact scaling") as caught:
                balance_matrix(pattern, rows, columns)
            assert re.findall(r"A\[.*?\]", str(caught.value)) == doomed[:6]
        else:
            verdicts.add("exact")
            balanced = balance_matrix(pattern, rows, columns).balanced()
            assert_allclose(balanced.sum(axis=0), columns, rtol=2e-8)
    assert verdicts == {"none", "limit", "exact"}


def test_a_long_list_of_culprits_is_cut_short():
    with pytest.raises(ConvergenceError, match=r"zero at A\[0, 1\], .* and 1,219 more"):
        balance_matrix(np.triu(np.ones((50, 50))))


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        ([[1, 2], [-3, 4]], {}, "A[1, 0] is -3"),
        ([[1, np.nan], [3, 4]], {}, "A[0, 1] is nan"),
        (sparse.csr_array([[0, 1], [1, np.inf]]), {}, "A[1, 1] is inf"),
        ([[1, 2], [0, 0]], {}, "A[1, :] has no positive entry"),
        (sparse.csr_array([[0, 1], [0, 1]]), {}, "A[:, 0] has no positive entry"),
        (sparse.csr_array((2, 2)), {}, "A[0, :] has no positive entry"),
        (np.eye(2), {"row_sums": [1, 0]}, "A[:, 1] has no positive entry outside"),
        (np.eye(2), {"row_sums": 1, "col_sums": 2}, "A[:, :] sum to 2, but col_sums makes it 4"),
        (np.eye(2), {"row_sums": [1, 1, 1]}, "row_sums has shape (3,)"),
        (np.eye(2), {"col_sums": [1, -1]}, "col_sums[1] is -1"),
        (np.eye(2), {"row_sums": 0}, "row_sums is all zero"),
        (np.eye(2), {"method": "ice"}, "method is 'ice'"),
        (np.eye(2), {"rtol": 0}, "rtol is 0"),
        (np.eye(2), {"max_passes": 0}, "max_passes is 0"),
        (np.eye(2) * 1j, {}, "real numbers"),
        ([[1, 2], [3]], {}, "rectangular"),
        ([1, 2], {}, "two or more axes"),
        (np.ones((0, 2)), {}, "none empty"),
        (np.ones((2, 2, 2)), {}, "Use balance_tensor"),
    ],
)
def test_bad_input_is_named(matrix, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        balance_matrix(matrix, **options)
