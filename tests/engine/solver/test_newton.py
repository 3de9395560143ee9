"""The Newton solver itself, and the models that it is given."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from hicbalance._engine.posets.orders import GraphOrder, GridOrder
from hicbalance._engine.posets.projection import Projection
from hicbalance._engine.scaling.entries import Entries, Margin
from hicbalance._engine.scaling.formulation import formulate, formulate_symmetric
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.cg import conjugate_gradients
from hicbalance._engine.solver.newton import Ending, Stopping, newton
from hicbalance._engine.solver.sketch import Costs


class PlainModel:
    """Symmetric balancing of diagonal blocks, written straight from the formulas."""

    def __init__(self, *matrices):
        self.matrix = linalg.block_diag(*matrices)
        self.blocks = Blocks(np.cumsum([0, *map(len, matrices)]))
        self.targets = np.ones(len(self.matrix))
        self.costs = Costs(patience=10**9, renewal=0, entries=0, room=lambda: 0)

    def at(self, theta):
        p = self.matrix * np.outer(np.exp(theta), np.exp(theta))
        eta = p.sum(axis=1)
        return SimpleNamespace(
            eta=eta,
            mass=self.blocks.sum(eta) / 2,
            jacobian=lambda vector, out: np.add(eta * vector, p @ vector, out=out),
            precondition=lambda vector, out: np.divide(vector, eta, out=out),
        )

    def reach(self, direction):
        return 2 * self.blocks.peak(direction)


def contacts(n, seed):
    rng = np.random.default_rng(seed)
    noise = rng.random((n, n))
    bias = rng.lognormal(size=n)
    return (noise + noise.T) * np.outer(bias, bias) / (1 + abs(np.arange(n)[:, None] - range(n)))


def run(model, **stopping):
    return newton(model, np.zeros(model.blocks.size), Stopping(**stopping))


def scaled_array(kind, margins, power=None):
    tensor, other = np.random.default_rng(0).random((2, 4, 4, 4))
    entries = Entries.read(kind(tensor), "T")
    sums = [
        Margin.read(entries, axes, other.sum(tuple({0, 1, 2} - set(axes))), "targets")
        for axes in margins or [(0,)]
    ]
    form = formulate(entries, sums) if margins else formulate_symmetric(entries, sums[0])
    return form.model(form.values, power)


def projection(order, subset):
    p, q = np.random.default_rng(0).dirichlet(np.full(order.size, 3), 2)
    targets = order.transform(q, inverse=False, transpose=False)[subset]
    return Projection(order, np.log(p), np.array(subset), targets)


DIAMONDS = np.array([(0, 1), (0, 2), (1, 3), (2, 3), (2, 4), (3, 5), (4, 5)])
MODELS = {
    "plain": lambda: PlainModel(contacts(30, 0)),
    "dense fibers": lambda: scaled_array(np.asarray, [(1, 2), (0, 2), (0, 1)]),
    "dense strided": lambda: scaled_array(np.asarray, [(1, 2), (0, 2), (1,)], power=0.5),
    "dense slices": lambda: scaled_array(np.asarray, [(0,), (1,), (2,)]),
    "sparse fibers": lambda: scaled_array(sparse.coo_array, [(1, 2), (0, 2), (0, 1)]),
    "symmetric": lambda: scaled_array(sparse.coo_array, None),
    "grid, few free": lambda: projection(GridOrder((4, 4)), [0, 1, 2, 3, 4, 8, 12]),
    "grid, most free": lambda: projection(GridOrder((3, 3)), [0, 1, 2, 3, 5, 6, 8]),
    "graph": lambda: projection(GraphOrder(DIAMONDS), [0, 2, 5]),
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]()


def as_matrix(method, size):
    matrix = np.full((size, size), np.nan)
    for vector, row in zip(np.eye(size), matrix, strict=True):
        method(vector, row)
    return matrix


def test_derivatives_match_finite_differences(model):
    size = model.blocks.size
    theta = np.random.default_rng(1).normal(0, 0.3, size)
    point = model.at(theta)
    pairs = [(model.at(theta + move), model.at(theta - move)) for move in 1e-5 * np.eye(size)]
    assert_allclose([(a.mass - b.mass)[0] / 2e-5 for a, b in pairs], point.eta, rtol=1e-6)
    slopes = [(a.eta - b.eta) / 2e-5 for a, b in pairs]
    assert_allclose(as_matrix(point.jacobian, size), slopes, atol=1e-8 * point.eta.max())


def test_preconditioner_is_symmetric_and_positive(model):
    size = model.blocks.size
    matrix = as_matrix(model.at(np.zeros(size)).precondition, size)
    assert_allclose(matrix, matrix.T, atol=1e-10)
    assert np.linalg.eigvalsh(matrix).min() > 0


@pytest.mark.parametrize("name", [*MODELS][1:])
def test_a_whole_sketch_is_the_jacobian(name):
    model = MODELS[name]()
    size = model.blocks.size
    point = model.at(np.random.default_rng(1).normal(0, 0.3, size))
    rows, columns, values, scales, _ = point.sketch(10**6)
    half = sparse.coo_array((values, (rows, columns)), shape=(len(scales),) * 2).toarray()
    whole = (np.eye(len(scales)) + half + half.T) / np.outer(scales, scales)
    ours = whole[:size]
    theirs = whole[size:]
    left = ours[:, :size] - ours[:, size:] @ np.linalg.solve(theirs[:, size:], theirs[:, :size])
    assert_allclose(left, as_matrix(point.jacobian, size), atol=1e-12 * point.eta.max())


def test_tight_inner_solves_converge_quadratically(model):
    solution = run(model, rtol=1e-13, forcing_power=1)
    assert solution.converged
    errors = [step.error for step in solution.history]
    near = [(before, after) for before, after in pairwise(errors) if 1e-7 < before < 0.05]
    assert near
    for before, after in near:
        assert after < 5 * before**2


def test_moving_the_anchor_changes_nothing():
    model = MODELS["dense slices"]()
    theta = np.random.default_rng(2).normal(size=model.blocks.size)
    # Rescaling cancels the constant.
    near = model.at(theta)
    far = model.at(theta + 1000)
    assert_allclose(far.p, near.p, rtol=1e-11)
    assert_allclose(far.mass - near.mass, 1000 * model.targets.sum())


def test_conjugate_gradients_agree_with_a_direct_solve():
    model = PlainModel(contacts(20, 0), contacts(9, 1))
    point = model.at(np.zeros(29))
    wanted = np.random.default_rng(0).normal(size=29)
    found = conjugate_gradients(model, point, wanted.copy(), np.array([1e-12, 1.0]), 100)
    expected = np.linalg.solve(as_matrix(point.jacobian, 29), wanted)
    assert_allclose(found.direction[:20], expected[:20], rtol=1e-9)
    assert not found.direction[20:].any()


def test_blocks_do_not_influence_each_other():
    star = np.array([[0.0, 1, 1], [1, 0, 0], [1, 0, 0]])  # It has no solution.
    matrices = [contacts(25, 0), 1e9 * contacts(8, 1), np.empty((0, 0)), star, contacts(40, 2)]
    model = PlainModel(*matrices)
    together = run(model, max_steps=30)
    for block, (lo, hi) in enumerate(pairwise(model.blocks.offsets)):
        if matrices[block] is star:
            assert together.endings[block] != Ending.CONVERGED
        else:
            assert together.endings[block] == Ending.CONVERGED
            alone = run(PlainModel(matrices[block]))
            assert_allclose(together.theta[lo:hi], alone.theta, atol=1e-7)


def test_a_map_like_hic_takes_few_passes():
    model = PlainModel(contacts(400, 3))
    solution = newton(model, -np.log(model.matrix.sum(axis=1)) / 2, Stopping())
    assert solution.converged
    assert solution.history[-1].passes <= 25


def test_endings_say_what_went_wrong():
    model = PlainModel(contacts(30, 0))
    assert list(run(model, max_steps=1).endings) == [Ending.OUT_OF_STEPS]
    assert list(run(model, rtol=1e-20).endings) == [Ending.STALLED]
