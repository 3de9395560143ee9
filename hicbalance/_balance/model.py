"""A contact matrix as a problem for the Newton solver.

θ is the log weight and η the row sum. With x = exp θ, η = x∘(A·x) and the Jacobian product
is η∘v + x∘A(x∘v). A masked bin has x = 0 and is given its target as η, so it never moves.
With `pseudo` contacts to a bin of fixed weight, η = x∘(A·x + pseudo), and the rest is the same.

On large maps A(x∘v) is taken in single precision. That only steers the steps: the η that
decides convergence is always exact.

A map that proves hard, by asking for a sketch, gets double precision and steps as long as its
pixels allow. Weights too large to multiply are applied in logs, so the solver can find out how
large they would have to be.
"""

import math
from functools import partial, reduce

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._contacts import logs
from hicbalance._contacts.base import CACHED_BINS, Contacts, Operands
from hicbalance._contacts.budget import factor_bytes, require_spare
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.sketch import Costs, Sketch, heaviest_octaves
from hicbalance._jit import kernel

SINGLE_RANGE = 20.0  # With |θ| below this, counts and products fit single precision.
DOUBLE_RANGE = 350.0  # With θ below this, the product of two weights fits double precision.
LINEAR_REACH = 0.7  # Up to here, a step in x is about as good as one in log x.
PATIENCE, RENEWAL = 150, 8
SKETCH_A_BIN, LEAST_SKETCH = 16, 1 << 20


class ContactModel:
    def __init__(
        self,
        contacts: Contacts,
        blocks: Blocks,
        kept: Mask,
        targets: Vector,
        pseudo: Vector | None = None,
        memory: int | None = None,
    ) -> None:
        self.blocks, self.targets, self.kept = blocks, targets, kept
        self.contacts, self.pseudo = contacts, pseudo
        self.operands = np.empty((blocks.size, 2))
        entries = max(SKETCH_A_BIN * blocks.size, LEAST_SKETCH)
        claim = partial(require_spare, memory, what="the factor of this ill-conditioned map")
        room = partial(factor_bytes, memory, blocks.size)
        self.costs = Costs(PATIENCE, RENEWAL, entries, room, claim if memory else None)
        self.hard = False

    def weights(self, theta: Vector) -> Vector:
        """Return x, which is 0 where masked."""
        return self.blocks.compute(_weights, theta, self.kept)

    def at(self, theta: Vector) -> "HicPoint":
        peak = self.blocks.peak(theta).max()
        if peak > DOUBLE_RANGE and self.pseudo is None:
            return LogPoint(self, theta)
        x, eta = self.weights(theta), np.empty(self.blocks.size)
        self.blocks.each(_load, self.operands, x)
        if self.pseudo is not None:
            self.operands[:, 1] = self.pseudo
        self.contacts.multiply(self.operands)
        self.blocks.each(_row_sums, eta, self.operands, self.kept, self.targets)
        return HicPoint(self, theta, x, eta, len(x) > CACHED_BINS and peak < SINGLE_RANGE)

    def reach(self, direction: Vector) -> Vector:
        if not self.hard:
            return 2 * self.blocks.peak(direction)
        # Along a chain, neighbours move far in opposite directions, and their pixel hardly at all.
        rates = self.contacts.ask(logs.steepest, self.masked(0.0), direction)
        reach = self.blocks.peak(reduce(np.maximum, rates))
        return reach if self.pseudo is None else np.maximum(reach, self.blocks.peak(direction))

    def masked(self, theta: Vector | float) -> Vector:
        """Return log x, which is −inf where masked."""
        return np.where(self.kept, theta, -np.inf)


class HicPoint:
    def __init__(
        self, model: ContactModel, theta: Vector, x: Vector, eta: Vector, single: bool
    ) -> None:
        self._model, self._theta, self._x = model, theta, x
        self.eta = eta
        self.mass = model.blocks.sum(eta) / 2
        if model.pseudo is not None:
            self.mass += model.blocks.dot(model.pseudo, x) / 2
        self._operands: Operands = model.operands
        if single and not model.hard:
            self._operands = model.operands.reshape(-1)[: len(x)].view(np.float32).reshape(-1, 2)

    def jacobian(self, vector: Vector, out: Vector) -> None:
        model = self._model
        model.blocks.each(_load_scaled, self._operands, self._x, vector)
        model.contacts.multiply(self._operands)
        model.blocks.each(_finish, out, self._operands, self._x, self.eta, vector)

    def precondition(self, vector: Vector, out: Vector) -> None:
        self._model.blocks.each(np.divide, vector, self.eta, out)

    def foresee(self, direction: Vector, linear: Vector) -> "tuple[Vector, HicPoint] | None":
        """Step to x∘(1 + direction). A·x is linear in x, so the new η needs no pass."""
        model = self._model
        if model.hard or not model.blocks.peak(direction).max() < LINEAR_REACH:
            return None
        theta = model.blocks.compute(lambda t, d: t + np.log1p(d), self._theta, direction)
        model.blocks.each(_advance, x := np.empty(len(theta)), self._x, linear, self.eta, direction)
        return theta, HicPoint(model, theta, x, linear, self._operands is not model.operands)

    def sketch(self, most: int) -> Sketch:
        model, scales = self._model, self.eta**-0.5
        model.hard, self._operands = True, model.operands
        theta = model.masked(self._theta + np.log(scales))
        counts = reduce(np.add, model.contacts.ask(logs.count_octaves, theta))
        parts = model.contacts.ask(logs.heaviest, theta, *heaviest_octaves(counts, most))
        (rows, columns), values = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
        return Sketch(rows, columns, values, scales, passes=2)


class LogPoint(HicPoint):
    """A point whose weights are out of range."""

    def __init__(self, model: ContactModel, theta: Vector) -> None:
        self._model, self._theta = model, model.masked(theta)
        self.eta = np.where(model.kept, self._multiply(np.ones(len(theta))), model.targets)
        self.mass = model.blocks.sum(self.eta) / 2

    def jacobian(self, vector: Vector, out: Vector) -> None:
        np.add(self.eta * vector, self._multiply(vector), out=out)

    def foresee(self, direction: Vector, linear: Vector) -> None:
        return None

    def _multiply(self, vector: Vector) -> Vector:
        return reduce(np.add, self._model.contacts.ask(logs.multiply, self._theta, vector))


def product(contacts: Contacts, x: Vector, *, rough: bool = False) -> Vector:
    """Return A·x; if `rough`, to five digits or so, which is quicker on a large map."""
    single = rough and len(x) > CACHED_BINS and _fits_single(x)
    operands = np.zeros((len(x), 2), np.float32 if single else np.float64)
    operands[:, 0] = x
    contacts.multiply(operands)
    return operands[:, 1].astype(np.float64)


def _fits_single(x: Vector) -> bool:
    limit = math.exp(SINGLE_RANGE)
    return bool(x.max() < limit and x.min(where=x > 0, initial=1.0) > 1 / limit)


def _weights(theta: Vector, kept: Mask) -> Vector:
    # Run-away weights stay finite when squared.
    return np.exp(np.minimum(theta, DOUBLE_RANGE)) * kept


@kernel
def _load(operands: Vector, x: Vector) -> None:
    for i in range(len(x)):
        operands[i, 0], operands[i, 1] = x[i], 0.0


@kernel
def _load_scaled(operands: Operands, x: Vector, vector: Vector) -> None:
    for i in range(len(x)):
        operands[i, 0], operands[i, 1] = x[i] * vector[i], 0.0


@kernel
def _row_sums(eta: Vector, operands: Vector, kept: Mask, targets: Vector) -> None:
    for i in range(len(eta)):
        eta[i] = operands[i, 0] * operands[i, 1] if kept[i] else targets[i]


@kernel
def _finish(out: Vector, operands: Operands, x: Vector, eta: Vector, vector: Vector) -> None:
    for i in range(len(out)):
        out[i] = eta[i] * vector[i] + x[i] * operands[i, 1]


@kernel
def _advance(out: Vector, x: Vector, linear: Vector, eta: Vector, direction: Vector) -> None:
    for i in range(len(out)):
        out[i] = x[i] * (1 + direction[i])
        linear[i] = (linear[i] - eta[i] * direction[i]) * (1 + direction[i])
