"""The geometry of a poset, against dense matrices written from the definitions."""

import re
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hicbalance import poset
from hicbalance._errors import ConvergenceError, InputError
from hicbalance.poset import kl_divergence


def random_dag(seed, size=14):
    rng = np.random.default_rng(seed)
    links = np.triu(rng.random((size, size)) < 0.2, 1)
    links[0, 1:] = True
    names = np.append(0, 1 + rng.permutation(size - 1))  # So that numbers do not follow the order.
    links = links[np.ix_(names, names)]
    zeta = np.linalg.matrix_power(links + np.eye(size), size) > 0
    return poset.from_dag(np.argwhere(links)), zeta


def grid(*shape):
    points = np.array(list(np.ndindex(shape)))
    return poset.grid(*shape), (points[:, None] <= points).all(axis=2)


def lattice(n):
    sets = np.arange(2**n)
    return poset.boolean_lattice(n), sets[:, None] & sets == sets[:, None]


@pytest.fixture(
    params=[(grid, 7), (grid, 3, 1, 4, 2), (lattice, 4), (random_dag, 0), (random_dag, 1)]
)
def case(request):
    make, *arguments = request.param
    return make(*arguments)


def distributions(order, count, seed=0):
    return np.random.default_rng(seed).dirichlet(np.full(order.size, 3), count)


def slopes(function, point, step=1e-7):
    """Central differences in every coordinate but the bottom's."""
    moves = step * np.eye(len(point))[1:]
    return np.array([function(point + move) - function(point - move) for move in moves]) / 2 / step


def test_zeta_is_the_order_and_mobius_its_inverse(case):
    order, zeta = case
    identity = np.eye(order.size)
    assert_array_equal(order.zeta @ identity, zeta)
    assert_array_equal(order.zeta.T @ identity, zeta.T)
    assert_array_equal(zeta @ (order.mobius @ identity), identity)
    assert_array_equal(zeta.T @ (order.mobius.T @ identity), identity)


def test_mobius_of_divisibility_is_the_number_theorists():
    edges = [(a - 1, b - 1) for a in range(1, 13) for b in range(a, 13, a)]
    first_row = poset.from_dag(edges).mobius.T @ np.eye(12)[0]
    assert list(first_row) == [1, -1, -1, 0, -1, 1, -1, 0, 0, 1, -1, 0]


def test_a_million_subsets_need_no_matrix():
    order = poset.boolean_lattice(20)
    assert_array_equal(order.zeta.T @ np.ones(2**20), 2.0 ** np.bitwise_count(np.arange(2**20)))


def test_coordinates(case):
    order, zeta = case
    p, q = distributions(order, 2)
    theta = order.theta(p)
    eta = order.eta(p)
    assert_allclose(theta @ zeta, np.log(p))
    assert_allclose(eta, zeta @ p)
    assert_allclose(order.from_theta(theta), p)
    assert_allclose(order.from_eta(eta), p)
    assert order.psi(theta) == pytest.approx(-theta[0])
    bregman = order.phi(eta) + order.psi(order.theta(q)) - eta[1:] @ order.theta(q)[1:]
    assert kl_divergence(p, q) == pytest.approx(bregman)


def test_gradients_of_the_potentials(case):
    order, _ = case
    (p,) = distributions(order, 1)
    assert_allclose(slopes(order.psi, order.theta(p)), order.eta(p)[1:], atol=1e-7)
    assert_allclose(slopes(order.phi, order.eta(p)), order.theta(p)[1:], atol=1e-6)


def test_metrics_are_the_jacobian_and_its_inverse(case):
    order, _ = case
    (p,) = distributions(order, 1)
    identity = np.eye(order.size - 1)
    jacobian = slopes(lambda theta: order.eta(order.from_theta(theta))[1:], order.theta(p))
    assert_allclose(order.fisher(p) @ identity, jacobian, atol=1e-7)
    assert_allclose(order.inverse_fisher(p) @ order.fisher(p) @ identity, identity, atol=1e-10)


@pytest.mark.parametrize("share", [0, 0.25, 0.5, 0.75, 1])
@pytest.mark.parametrize("seed", range(3))
def test_projections_keep_their_coordinates_and_pythagoras(case, share, seed):
    order, _ = case
    p, r = distributions(order, 2, seed)
    elements = 1 + np.random.default_rng(seed).permutation(order.size - 1)
    inside, outside = np.split(elements, [round(share * len(elements))])

    q = order.e_project(p, inside, order.eta(r)[inside])
    assert_allclose(order.eta(q)[inside], order.eta(r)[inside], rtol=2e-10)
    assert_allclose(order.theta(q)[outside], order.theta(p)[outside], atol=1e-10)
    assert kl_divergence(r, p) == pytest.approx(kl_divergence(r, q) + kl_divergence(q, p))

    q = order.m_project(p, inside, order.theta(r)[inside])
    assert_allclose(order.theta(q)[inside], order.theta(r)[inside], atol=1e-10)
    assert_allclose(order.eta(q)[outside], order.eta(p)[outside], rtol=2e-10)
    assert kl_divergence(p, r) == pytest.approx(kl_divergence(p, q) + kl_divergence(q, r))


@pytest.mark.parametrize("samples", [25, 500])
def test_boltzmann_machine_matches_its_data(samples):
    n = 8
    rng = np.random.default_rng(0)
    data = (rng.normal(size=(samples, n)) + rng.normal(size=(samples, 1)) > 0.3).astype(int)
    data[:, 0] &= 1 - data[:, 1]  # A pair that is never on together.
    sets = np.arange(2**n)
    empirical = np.bincount(data @ 2 ** np.arange(n), minlength=2**n) / samples
    order = poset.boolean_lattice(n)
    fitted = order.m_project(empirical, np.bitwise_count(sets) > 2)
    states = sets[:, None] >> np.arange(n) & 1
    assert_allclose(states.T * fitted @ states, data.T @ data / samples, rtol=1e-9)

    pairs = [states[:, i] * states[:, j] for i, j in combinations(range(n), 2)]
    energy = np.column_stack([np.ones(2**n), states, *pairs])[fitted > 0]
    logs = np.log(fitted[fitted > 0])
    assert_allclose(energy @ np.linalg.lstsq(energy, logs)[0], logs, atol=1e-8)

    low = np.flatnonzero(np.bitwise_count(sets) <= 2)[1:]
    from_uniform = order.e_project(np.full(2**n, 0.5**n), low, order.eta(empirical)[low])
    assert_allclose(from_uniform, fitted, atol=1e-8)


CHAIN = poset.grid(3)
P = [0.5, 0.3, 0.2]


@pytest.mark.parametrize("targets", [[0.2, 0.6], [1.5, 0.1]])
def test_impossible_targets_are_refused(targets):
    with pytest.raises(ConvergenceError, match="No projection found: η at element"):
        CHAIN.e_project(P, [1, 2], targets)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (poset.from_dag, [[(0, 1), (1, 2), (2, 3), (3, 2)]], "Elements 2 and 3 lie on a cycle"),
        (poset.from_dag, [[(0, 1), (2, 3)]], "Element 2 is not above"),
        (poset.from_dag, [[(0, 1), (2, 1)]], "Element 2 is not above"),
        (poset.from_dag, [[(1, 0)]], "must be the bottom"),
        (poset.from_dag, [[(0, 1), (0, 1.5)]], "edges[1] is not a pair of integers"),
        (poset.from_dag, [[(0, -1)]], "edges[0, 1] is -1"),
        (poset.from_dag, [[0, 1]], "must list pairs"),
        (poset.grid, [3, 0], "positive integers"),
        (poset.boolean_lattice, [-1], "n is -1"),
        (kl_divergence, [P, [1]], "must match"),
        (CHAIN.eta, [[1, 1, 1]], "p sums to 3"),
        (CHAIN.eta, [[1, 1, -1]], "p[2] is -1"),
        (CHAIN.eta, [[1]], "with 3 values"),
        (CHAIN.theta, [[0.5, 0, 0.5]], "p[1] is 0"),
        (CHAIN.psi, [[0, np.inf, 0]], "theta[1] is inf"),
        (CHAIN.from_eta, [[1, 0.2, 0.5]], "p[1] = -0.3"),
        (CHAIN.from_eta, [[2, 0.5, 0.2]], "eta[0] is 2"),
        (CHAIN.e_project, [P, [0], 1], "subset has 0"),
        (CHAIN.e_project, [P, [1, 1], 0.5], "more than once"),
        (CHAIN.e_project, [P, [1], -0.5], "eta[0] is -0.5"),
        (CHAIN.e_project, [[0.5, 0.5, 0], [2], 0.1], "element 2 cannot be positive"),
        (CHAIN.m_project, [P, [True]], "or 3 booleans"),
    ],
)
def test_bad_input_is_named(function, arguments, message):
    with pytest.raises(InputError, match=re.escape(message)):
        function(*arguments)
