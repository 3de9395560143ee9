"""Ill-conditioned problems, judged by their sums and by planted solutions."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from maps import audit, stored, write_cool
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import spsolve
from threadpoolctl import threadpool_limits

import hicbalance
from hicbalance import poset
from hicbalance._contacts import budget
from hicbalance._engine.posets import projection
from hicbalance._engine.scaling import factors, scaled
from hicbalance._engine.solver import linear
from hicbalance._jobs import runner
from hicbalance._threads import ThreadPool

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
RAW = {"method": "exact", "ignore_diags": 0, "min_nnz": 0, "mad_max": 0}
FLAGS = "--method=exact", "--ignore-diags=0", "--min-nnz=0", "--mad-max=0"
BINS = 4000
FEW = 400  # Passes. Without a factor these problems take 900 or more.


def symmetric(rows, columns, counts, bins):
    half = sparse.csr_array((counts, (rows, columns)), shape=(bins, bins))
    return half + half.T


def ring(bins=BINS, gaps=(1, 3, 5)):
    """Return the map, and the biases that were planted in it."""
    bias = np.random.default_rng(0).lognormal(0, 0.5, bins)
    rows = np.tile(np.arange(bins), len(gaps))
    columns = (rows + np.repeat(gaps, bins)) % bins
    return symmetric(rows, columns, bias[rows] * bias[columns], bins), bias


def band(bins):
    rows = np.tile(np.arange(bins), 3)
    columns = rows + np.repeat([1, 3, 5], bins)
    rows = rows[columns < bins]
    columns = columns[columns < bins]
    return symmetric(rows, columns, np.random.default_rng(0).integers(1, 9, len(rows)), bins)


def hessenberg(n):
    return np.triu(np.ones((n, n)), -1)


def assert_quick(result, matrix, targets=1.0, passes=FEW):
    assert result.converged
    assert result.history[-1].passes < passes
    x = np.nan_to_num(result.weights)
    assert_allclose((x * (matrix @ x) / targets)[x > 0], 1, rtol=1.01e-8)


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_ring_gives_back_its_planted_biases(shuffled):
    matrix, bias = ring()
    order = np.random.default_rng(1).permutation(BINS) if shuffled else np.arange(BINS)
    matrix = matrix[order][:, order]
    result = hicbalance.balance(matrix, rtol=1e-13, **RAW)
    assert_quick(result, matrix)
    found = result.weights[np.argsort(order)] * bias  # One side may rise as the other falls.
    assert_allclose(found * np.roll(found, 1), 1 / 6, rtol=1e-8)


@pytest.mark.parametrize("mismatch", [0, 1e-11, 2e-9, 8e-9])
def test_targets_whose_sides_nearly_agree(mismatch):
    matrix = ring()[0]
    targets = np.repeat(np.random.default_rng(1).uniform(1, 2, BINS // 2), 2)
    targets[::2] *= 1 + mismatch
    result = hicbalance.balance(matrix, targets=targets, **RAW)
    assert_quick(result, matrix, targets / targets.mean())


def test_masked_bins_and_the_main_diagonal():
    matrix = band(BINS) + sparse.dia_array((np.full(BINS, 1e-5), 0), shape=(BINS, BINS))
    result = hicbalance.balance(matrix, blacklist=np.array([700, 701, 3000, 3001]), **RAW)
    assert result.kept == BINS - 4
    assert_quick(result, matrix)


@pytest.mark.parametrize("extra", ["hub", "noise"])
def test_entries_that_fit_no_band_are_left_out(extra, monkeypatch):
    monkeypatch.setattr(linear, "FREE_FLOPS", 0)
    rows, columns = np.random.default_rng(2).integers(0, BINS, (2, 2 * BINS))
    matrix = ring()[0] + symmetric(
        rows * (extra == "noise"), columns, np.full(2 * BINS, 1e-7), BINS
    )
    assert_quick(hicbalance.balance(matrix, **RAW), matrix)


def test_trans_only_and_shrink(tmp_path):
    order = np.argsort(np.arange(BINS) % 2, kind="stable")
    matrix = ring()[0][order][:, order]
    path = write_cool(tmp_path / "a.cool", matrix, [BINS // 2] * 2)
    trans = hicbalance.balance(path, trans_only=True, **RAW)
    assert_quick(trans, 4 * matrix)  # cooler's factors halve each weight.
    shrunk = hicbalance.balance(band(BINS), shrink_strength=1e-3, **RAW | {"method": "shrink"})
    assert shrunk.converged
    assert np.diff([step.passes for step in shrunk.history])[-1] < 20


def test_the_open_band_converges_while_its_weights_fit():
    result = hicbalance.balance(band(5000), **RAW)
    assert_quick(result, band(5000))
    assert np.isfinite(np.outer(result.weights[::50], result.weights[::50])).all()


def span_by_sparse_lu(matrix):
    """Balance by Newton's method in logs, and return the weights' span in powers of ten."""
    entries = matrix.tocoo()
    theta = np.zeros(matrix.shape[0])
    for _ in range(12):
        values = entries.data * np.exp(theta[entries.row] + theta[entries.col])
        p = sparse.csc_array((values, (entries.row, entries.col)))
        jacobian = p + sparse.dia_array((p.sum(axis=1), 0), shape=p.shape)
        theta[1:] += spsolve(jacobian.tocsc()[1:, 1:], (1 - p.sum(axis=1))[1:])
    theta[::2] -= theta[::2].mean()
    theta[1::2] -= theta[1::2].mean()
    return np.ptp(theta) / np.log(10)


@pytest.mark.parametrize("bins", [9000, 20_000])  # The products overflow, or the weights too.
@pytest.mark.slow
def test_weights_out_of_range_are_named(bins):
    result = hicbalance.balance(band(bins), **RAW)
    assert result.status == "impossible"
    assert result.kept == 0
    assert f"would span a factor of 1e+{span_by_sparse_lu(band(bins)):.0f}," in result.message
    assert "max-iters" not in result.message
    assert hicbalance.balance(band(bins), **RAW | {"method": "shrink"}).converged  # As it advises.


def test_no_policy_stores_weights_that_are_out_of_range(tmp_path, cli):
    path = write_cool(tmp_path / "a.cool", band(9000))
    assert "no usable weights exist" in cli("cool", path, *FLAGS).errors[0]
    cli("cool", path, "--convergence-policy=store_final", *FLAGS)
    weights, attributes = stored(path)
    assert np.isnan(weights).all()
    assert not attributes["converged"]
    assert "no usable weights" in cli("check", path).errors[0]


def test_one_chromosome_out_of_range_spares_the_others(tmp_path, cli):
    matrix = sparse.block_diag([ring()[0], band(9000)], format="csr")
    path = write_cool(tmp_path / "a.cool", matrix, [BINS, 9000])
    ran = cli("cool", path, "--cis-only", "--convergence-policy=store_final", *FLAGS)
    assert "no usable weights exist on chr2" in ran.err
    assert stored(path)[1]["converged"].tolist() == [True, False]
    kept, error = audit(path)
    assert kept == BINS
    assert error < 1e-8


def test_without_room_the_solver_goes_on_and_blames_memory(monkeypatch):
    monkeypatch.setattr(
        "hicbalance._balance.model.factor_bytes", lambda memory, _: memory - (1 << 40)
    )
    matrix = ring()[0]
    result = hicbalance.balance(matrix, memory=1 << 40, **RAW)
    assert_quick(result, matrix, passes=2000)
    assert result.history[-1].passes > FEW
    result = hicbalance.balance(matrix, memory=1 << 40, max_iters=5, **RAW)
    assert result.message.endswith("Raise memory=.")
    assert hicbalance.balance(matrix, memory=1 << 41, max_iters=5, **RAW).message.endswith(
        "iters=."
    )


@pytest.mark.parametrize("room", [1 << 19, 1 << 20, 1 << 22])
def test_a_factor_stays_within_its_room(room, monkeypatch):
    matrix = ring()[0]
    peaks = []
    factorise = linear.LinearSolver._factorise
    hicbalance.balance(matrix, **RAW)  # Imports and compiling are not counted.

    def traced(*arguments):
        tracemalloc.start()
        factorise(*arguments)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    monkeypatch.setattr(linear.LinearSolver, "_factorise", traced)
    monkeypatch.setattr(
        "hicbalance._balance.model.factor_bytes", lambda *_: linear.SCIPY_BYTES + room
    )
    assert_quick(hicbalance.balance(matrix, **RAW), matrix, passes=2000)
    assert max(peaks) < room


def test_under_a_bound_the_factor_does_not_depend_on_what_the_process_holds(monkeypatch):
    matrix = ring()[0]
    results = []
    for held, nproc in [(100, 1), (350, 4), (520, 2)]:
        monkeypatch.setattr(budget, "resident_bytes", lambda held=held: held << 20)
        monkeypatch.setattr(budget, "_compiler_bytes", lambda: 0)
        results.append(hicbalance.balance(matrix, memory="560M", nproc=nproc, **RAW))
        assert_quick(results[-1], matrix)
    assert len({result.weights.tobytes() for result in results}) == 1
    monkeypatch.setattr(budget, "resident_bytes", lambda: 550 << 20)
    with pytest.raises(hicbalance.InputError, match="too little memory for the factor"):
        hicbalance.balance(matrix, memory="560M", **RAW)


def test_threads_and_spilling_change_no_bit(monkeypatch):
    matrix = ring(10_000)[0]
    allot = runner.allot
    expected = hicbalance.balance(matrix, nproc=1, **RAW)
    monkeypatch.setattr(runner, "allot", lambda *a: allot(*a)._replace(resident=0))
    result = hicbalance.balance(matrix, nproc=3, **RAW)
    assert_quick(result, matrix)
    assert result.weights.tobytes() == expected.weights.tobytes()


@pytest.mark.slow
def test_on_dask(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    path = write_cool(tmp_path / "a.cool", band(9000))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    monkeypatch.setattr(
        "hicbalance._balance.model.PRODUCTS_BEFORE_SKETCH", 20
    )  # Each pass is a round trip.
    monkeypatch.setattr("hicbalance._balance.methods.exact.MAX_TRIAL_PASSES", 1)
    with (
        distributed.LocalCluster(
            n_workers=2, processes=False, protocol="tcp", **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        remote = hicbalance.balance(path, client=client, chunksize=10_000, **RAW)
    assert remote.status == "impossible"
    assert remote.message == hicbalance.balance(path, **RAW).message


@pytest.mark.slow
@pytest.mark.parametrize("hard", [True, False])
def test_the_command_imports_scipy_only_for_a_hard_map(tmp_path, hard):
    path = write_cool(tmp_path / "a.cool", ring(gaps=(1, 3, 5) if hard else (1, 2, 3))[0])
    words = [sys.executable, "-m", "hicbalance", "cool", path, *FLAGS]
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    ran = subprocess.run(words, capture_output=True, text=True, check=True, env=environment)
    assert ("scipy.linalg._flapack" in ran.stderr) == hard
    assert audit(path)[1] < 1e-8


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_hessenberg(kind):
    result = hicbalance.balance_matrix(kind(hessenberg(600)))
    assert result.history[-1].passes < FEW
    balanced = result.balanced()
    assert_allclose([balanced.sum(axis=0), balanced.sum(axis=1)], 1, rtol=1.01e-8)


@pytest.mark.parametrize("shared", [False, True])
def test_a_tensor_that_is_a_chain_gives_back_its_planted_cells(shared):
    side = 1000
    steps = np.array([(0, 0, 0), (0, 1, 0), (0, 0, 1), (0, 2, 1), (0, 1, 3)])[: 2 if shared else 5]
    cells = (np.arange(side)[:, None, None] + steps).reshape(-1, 3).T % side
    logs = np.random.default_rng(0).normal(0, 0.5, (3, side))[[0, 0, 0] if shared else [0, 1, 2]]
    values = np.exp(sum(log[axis] for log, axis in zip(logs, cells, strict=True)))
    tensor = sparse.coo_array((values, tuple(cells)), shape=(side,) * 3)
    options = {"symmetric": True} if shared else {"margins": [0, 1, 2]}
    result = hicbalance.balance_tensor(tensor, rtol=1e-12, **options)
    assert result.history[-1].passes < FEW
    assert_allclose(result.balanced().data, 1 / len(steps), rtol=1e-7)


def test_a_skewed_boltzmann_machine_gets_the_dense_solve(monkeypatch):
    lattice = poset.boolean_lattice(10)
    solutions = []
    newton = projection.newton
    data = np.random.default_rng(1).dirichlet(np.full(lattice.size, 0.02)) + 1e-9
    data /= data.sum()
    higher = np.array([element.bit_count() > 3 for element in range(lattice.size)])
    monkeypatch.setattr(
        projection, "newton", lambda *a: solutions.append(newton(*a)) or solutions[0]
    )
    fitted = lattice.m_project(data, higher)
    assert_allclose(lattice.eta(fitted)[~higher], lattice.eta(data)[~higher], rtol=1e-9)
    assert np.diff([step.passes for step in solutions[0].history])[-1] < 20


def test_arrays_have_the_same_bits_on_any_threads(monkeypatch):
    monkeypatch.setattr(scaled, "LEAST_CELLS", 1000)
    arrays = (hessenberg(400), np.random.default_rng(0).random((40,) * 3) ** 9)
    found = set()
    for threads in (1, 3):
        monkeypatch.setattr(factors, "ThreadPool", lambda threads=threads: ThreadPool(threads))
        with threadpool_limits(threads):
            results = [hicbalance.balance_tensor(array) for array in arrays]
        assert_allclose(results[1].balanced().sum(axis=1), 1, rtol=1.01e-8)
        found.add(b"".join(logs.tobytes() for result in results for logs in result.log_factors))
    assert len(found) == 1


def test_a_well_mixed_tensor_takes_no_more_passes_than_sinkhorn():
    tensor = np.random.default_rng(0).random((30,) * 3)
    ours, rival = (hicbalance.balance_tensor(tensor, method=m) for m in ("newton", "sinkhorn"))
    assert ours.converged
    assert ours.history[-1].passes <= rival.history[-1].passes
