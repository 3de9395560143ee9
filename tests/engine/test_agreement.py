"""The three routes to a balanced matrix agree, and the manual's examples and the benchmark hold."""

import doctest
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hicbalance
from hicbalance import poset

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def paper():
    return runpy.run_path(ROOT / "benchmarks" / "paper.py")


@pytest.mark.slow
@pytest.mark.parametrize("density", [1, 0.4])
@pytest.mark.parametrize("n", [8, 40])
def test_grid_poset_matrix_and_hic_agree(n, density):
    rng = np.random.default_rng(n)
    upper = np.triu(rng.lognormal(size=(n, n)) * (rng.random((n, n)) < density), 1)
    contacts = upper + upper.T + np.diag(rng.lognormal(size=n))

    k = np.arange(1, n)
    edge = np.concatenate([k, k * n])
    remaining = np.tile(1 - k / n, 2)
    projected = poset.grid(n, n).e_project(contacts.ravel() / contacts.sum(), edge, remaining)
    scaled = hicbalance.balance_matrix(contacts, rtol=1e-10)
    weights = hicbalance.balance(contacts, ignore_diags=0, min_nnz=0, mad_max=0).weights

    assert_allclose(n * projected.reshape(n, n), scaled.balanced(), rtol=1e-7)
    assert_allclose(contacts * np.outer(weights, weights), scaled.balanced(), rtol=1e-6)
    assert_allclose(weights, scaled.row_factors, rtol=1e-6)


def test_examples_in_the_manual():
    outcome = doctest.testfile(str(ROOT / "docs" / "beyond-hic.md"), False, encoding="utf-8")
    assert outcome.attempted > 30
    assert outcome.failed == 0


def test_benchmark_counts_sinkhorn_as_pot_does(paper):
    plan, iterations, _ = paper["run_pot"](paper["hessenberg"](30))
    assert paper["residual"](plan) < 1e-6
    assert 0 <= iterations - paper["sinkhorn_iterations"](30, 1e-6) <= 10  # POT looks every tenth.


@pytest.mark.slow
def test_newton_needs_a_hundredth_of_sinkhorns_passes(paper):
    n = 1000
    result = hicbalance.balance_matrix(paper["hessenberg"](n), rtol=1e-6 / np.sqrt(n))
    assert paper["residual"](result.balanced()) < 1e-6
    assert result.history[-1].step <= 30
    assert 100 * result.history[-1].passes < paper["sinkhorn_iterations"](n, 1e-6)
