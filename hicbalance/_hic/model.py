"""A contact matrix as a problem for the Newton solver.

θ is the log weight and η the row sum. With x = exp θ, η = x∘(A·x) and the Jacobian product
is η∘v + x∘A(x∘v). A masked bin has x = 0 and is given its target as η, so it never moves.
With `pseudo` contacts to a bin of fixed weight, η = x∘(A·x + pseudo), and the rest is the same.

On large maps A(x∘v) is taken in single precision. That only steers the step: η, which
decides convergence, is always exact.
"""

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._contacts.base import CACHED_BINS, Contacts, Pairs
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._jit import kernel

SINGLE_RANGE = 20.0  # With |θ| below this, counts and products fit single precision.


class HicModel:
    def __init__(
        self,
        contacts: Contacts,
        blocks: Blocks,
        kept: Mask,
        targets: Vector,
        pseudo: Vector | None = None,
    ) -> None:
        self.blocks, self.targets, self.kept = blocks, targets, kept
        self.contacts, self.pseudo = contacts, pseudo
        self.pairs = np.empty((blocks.size, 2))

    def weights(self, theta: Vector) -> Vector:
        """Return x, which is 0 where masked."""
        return self.blocks.compute(_weights, theta, self.kept)

    def at(self, theta: Vector) -> "HicPoint":
        x, eta = self.weights(theta), np.empty(self.blocks.size)
        self.blocks.each(_load, self.pairs, x)
        if self.pseudo is not None:
            self.pairs[:, 1] = self.pseudo
        self.contacts.multiply(self.pairs)
        self.blocks.each(_row_sums, eta, self.pairs, self.kept, self.targets)
        single = len(x) > CACHED_BINS and self.blocks.peak(theta).max() < SINGLE_RANGE
        return HicPoint(self, x, eta, single)

    def reach(self, direction: Vector) -> Vector:
        return 2 * self.blocks.peak(direction)


class HicPoint:
    def __init__(self, model: HicModel, x: Vector, eta: Vector, single: bool) -> None:
        self._model, self._x = model, x
        self.eta = eta
        self.mass = model.blocks.sum(eta) / 2
        if model.pseudo is not None:
            self.mass += model.blocks.dot(model.pseudo, x) / 2
        self._pairs: Pairs = model.pairs
        if single:
            self._pairs = model.pairs.reshape(-1)[: len(x)].view(np.float32).reshape(-1, 2)

    def jacobian(self, vector: Vector, out: Vector) -> None:
        model = self._model
        model.blocks.each(_load_scaled, self._pairs, self._x, vector)
        model.contacts.multiply(self._pairs)
        model.blocks.each(_finish, out, self._pairs, self._x, self.eta, vector)

    def precondition(self, vector: Vector, out: Vector) -> None:
        self._model.blocks.each(np.divide, vector, self.eta, out)


def product(contacts: Contacts, x: Vector) -> Vector:
    """Return A·x."""
    pairs = np.empty((len(x), 2))
    _load(pairs, x)
    contacts.multiply(pairs)
    return pairs[:, 1].copy()


def _weights(theta: Vector, kept: Mask) -> Vector:
    return np.exp(np.minimum(theta, 350.0)) * kept  # Run-away weights stay finite when squared.


@kernel
def _load(pairs: Vector, x: Vector) -> None:
    for i in range(len(x)):
        pairs[i, 0], pairs[i, 1] = x[i], 0.0


@kernel
def _load_scaled(pairs: Pairs, x: Vector, vector: Vector) -> None:
    for i in range(len(x)):
        pairs[i, 0], pairs[i, 1] = x[i] * vector[i], 0.0


@kernel
def _row_sums(eta: Vector, pairs: Vector, kept: Mask, targets: Vector) -> None:
    for i in range(len(eta)):
        eta[i] = pairs[i, 0] * pairs[i, 1] if kept[i] else targets[i]


@kernel
def _finish(out: Vector, pairs: Pairs, x: Vector, eta: Vector, vector: Vector) -> None:
    for i in range(len(out)):
        out[i] = eta[i] * vector[i] + x[i] * pairs[i, 1]
