"""A contact matrix A as a problem for the Newton solver.

θ is the log weight, x = exp θ is the weight, and η = x∘(A·x) is the balanced row sum. The
Jacobian's product with a vector v is η∘v + x∘A(x∘v). A masked bin has x = 0 and is given its target
as η, so it never moves. With `pseudo` contacts to a bin of fixed weight, η = x∘(A·x + pseudo), and
the rest is the same.

On large maps A(x∘v) is taken in single precision. That only steers the steps: the η that
decides convergence is always exact.

When its inner solves are slow, the solver asks for a *sketch*, which is a sparse approximation of
the Jacobian. The map then counts as hard. It gets double precision, and the length of a step is
limited by how far pixels change, instead of how far weights do. Weights that are too large to
multiply are applied in logs, so the solver can find out how large they would have to be.
"""

import math
from functools import partial, reduce

import numpy as np

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.wavelets import WaveletPreconditioner
from hicbalance._contacts import log_passes
from hicbalance._contacts.base import MAX_CACHED_BINS, Contacts, Operands
from hicbalance._contacts.budget import factor_bytes, require_spare
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.sketch import Costs, Sketch, heaviest_octaves
from hicbalance._jit import kernel

# With |θ| below this, counts and products fit single precision.
MAX_SINGLE_THETA = 20.0
# With θ below this, the product of two weights fits double precision.
MAX_DOUBLE_THETA = 350.0
# Up to this length, a step in x is about as good as one in log x.
MAX_LINEAR_STEP = 0.7
# Ordinary maps need far fewer products than this for one inner solve.
PRODUCTS_BEFORE_SKETCH = 150
# With a factor that is up to date, a solve needs fewer products than this.
PRODUCTS_BEFORE_RENEWAL = 8
SKETCH_ENTRIES_PER_BIN = 16
MIN_SKETCH_ENTRIES = 1 << 20


class ContactModel:
    """It implements the solver's `Model`."""

    def __init__(
        self,
        contacts: Contacts,
        blocks: Blocks,
        kept: Mask,
        targets: Vector,
        pseudo: Vector | None = None,
        memory: int | None = None,
        wavelets: WaveletPreconditioner | None = None,
    ) -> None:
        """Without `wavelets`, the preconditioner is the diagonal η."""
        self.contacts = contacts
        self.blocks = blocks
        self.kept = kept
        self.targets = targets
        self.pseudo = pseudo
        self.wavelets = wavelets
        # In every pass, the first column is the input vector and the second gathers its product.
        self.operands = np.empty((blocks.size, 2))
        self.hard = False
        claim = partial(require_spare, memory, what="the factor of this ill-conditioned map")
        self.costs = Costs(
            patience=PRODUCTS_BEFORE_SKETCH,
            renewal=PRODUCTS_BEFORE_RENEWAL,
            entries=max(SKETCH_ENTRIES_PER_BIN * blocks.size, MIN_SKETCH_ENTRIES),
            room=partial(factor_bytes, memory, blocks.size),
            claim=claim if memory else None,
        )

    def weights(self, theta: Vector) -> Vector:
        """Return x, which is 0 where masked."""
        return self.blocks.compute(_weights, theta, self.kept)

    def at(self, theta: Vector) -> "ContactPoint":
        largest = self.blocks.peak(theta).max()
        if largest > MAX_DOUBLE_THETA and self.pseudo is None:
            return LogPoint(self, theta)
        x = self.weights(theta)
        self.blocks.each(_load, self.operands, x)
        if self.pseudo is not None:
            self.operands[:, 1] = self.pseudo
        self.contacts.multiply(self.operands)
        eta = np.empty(self.blocks.size)
        self.blocks.each(_row_sums, eta, self.operands, self.kept, self.targets)
        single = len(x) > MAX_CACHED_BINS and largest < MAX_SINGLE_THETA
        return ContactPoint(self, theta, x, eta, single)

    def reach(self, direction: Vector) -> Vector:
        if not self.hard:
            return 2 * self.blocks.peak(direction)
        # Along a chain, neighbours move far in opposite directions, and their pixel hardly at all.
        rates = self.contacts.ask(log_passes.steepest, self.masked(0.0), direction)
        reach = self.blocks.peak(reduce(np.maximum, rates))
        if self.pseudo is None:
            return reach
        return np.maximum(reach, self.blocks.peak(direction))

    def masked(self, theta: Vector | float) -> Vector:
        """Return log x, which is −inf where masked."""
        return np.where(self.kept, theta, -np.inf)


class ContactPoint:
    """The model at one θ. With `single`, its Jacobian's products are in single precision."""

    def __init__(
        self, model: ContactModel, theta: Vector, x: Vector, eta: Vector, single: bool
    ) -> None:
        self._model = model
        self._theta = theta
        self._x = x
        self._single = single and not model.hard
        self.eta = eta
        # The mass is ½·xᵀA·x + pseudo·x, whose gradient in θ is η.
        self.mass = model.blocks.sum(eta) / 2
        if model.pseudo is not None:
            self.mass += model.blocks.dot(model.pseudo, x) / 2

    def jacobian(self, vector: Vector, out: Vector) -> None:
        model = self._model
        operands: Operands = model.operands
        if self._single:
            first_half = operands.reshape(-1)[: len(operands)]
            operands = first_half.view(np.float32).reshape(-1, 2)
        model.blocks.each(_load_scaled, operands, self._x, vector)
        model.contacts.multiply(operands)
        model.blocks.each(_finish_product, out, operands, self._x, self.eta, vector)

    def precondition(self, vector: Vector, out: Vector) -> None:
        model = self._model
        if model.wavelets and not model.hard:
            model.wavelets.apply(vector, self._x, self.eta, out)
        else:
            model.blocks.each(np.divide, vector, self.eta, out)

    def predict(
        self, direction: Vector, linear_eta: Vector
    ) -> "tuple[Vector, ContactPoint] | None":
        """Step to x∘(1 + direction). A·x is linear in x, so the new η needs no pass."""
        model = self._model
        is_short = model.blocks.peak(direction).max() < MAX_LINEAR_STEP
        if model.hard or not is_short:
            return None
        theta = model.blocks.compute(_after_linear_step, self._theta, direction)
        x = np.empty(len(theta))
        eta = linear_eta  # The kernel turns the one into the other.
        model.blocks.each(_take_linear_step, x, self._x, eta, self.eta, direction)
        return theta, ContactPoint(model, theta, x, eta, self._single)

    def sketch(self, most: int) -> Sketch:
        model = self._model
        model.hard = True
        self._single = False
        scales = self.eta**-0.5
        theta = model.masked(self._theta + np.log(scales))
        # One pass makes a histogram of the entries by powers of two. The next lists the largest.
        counts = reduce(np.add, model.contacts.ask(log_passes.count_octaves, theta))
        octaves, entries = heaviest_octaves(counts, most)
        parts = model.contacts.ask(log_passes.heaviest, theta, octaves, entries)
        rows, columns = np.hstack([bins for bins, _ in parts])
        values = np.hstack([values for _, values in parts])
        return Sketch(rows, columns, values, scales, passes=2)


class LogPoint(ContactPoint):
    """A point whose weights are too large to multiply."""

    def __init__(self, model: ContactModel, theta: Vector) -> None:
        self._model = model
        self._theta = model.masked(theta)
        row_sums = self._multiply(np.ones(len(theta)))
        self.eta = np.where(model.kept, row_sums, model.targets)
        self.mass = model.blocks.sum(self.eta) / 2

    def jacobian(self, vector: Vector, out: Vector) -> None:
        np.add(self.eta * vector, self._multiply(vector), out=out)

    def precondition(self, vector: Vector, out: Vector) -> None:
        np.divide(vector, self.eta, out)

    def predict(self, direction: Vector, linear_eta: Vector) -> None:
        return None

    def _multiply(self, vector: Vector) -> Vector:
        parts = self._model.contacts.ask(log_passes.multiply_balanced, self._theta, vector)
        return reduce(np.add, parts)


def product(contacts: Contacts, x: Vector, *, rough: bool = False) -> Vector:
    """Return A·x. If `rough`, five digits or so will do, which is quicker on a large map."""
    single = rough and len(x) > MAX_CACHED_BINS and _fits_single(x)
    operands = np.zeros((len(x), 2), np.float32 if single else np.float64)
    operands[:, 0] = x
    contacts.multiply(operands)
    return operands[:, 1].astype(np.float64)


def _fits_single(x: Vector) -> bool:
    limit = math.exp(MAX_SINGLE_THETA)
    smallest = x.min(where=x > 0, initial=1.0)
    return bool(x.max() < limit and smallest > 1 / limit)


def _weights(theta: Vector, kept: Mask) -> Vector:
    # The cap keeps weights that have run away finite when they are squared.
    return np.exp(np.minimum(theta, MAX_DOUBLE_THETA)) * kept


def _after_linear_step(theta: Vector, direction: Vector) -> Vector:
    return theta + np.log1p(direction)


@kernel
def _load(operands: Vector, x: Vector) -> None:
    for i in range(len(x)):
        operands[i, 0] = x[i]
        operands[i, 1] = 0.0


@kernel
def _load_scaled(operands: Operands, x: Vector, vector: Vector) -> None:
    for i in range(len(x)):
        operands[i, 0] = x[i] * vector[i]
        operands[i, 1] = 0.0


@kernel
def _row_sums(eta: Vector, operands: Vector, kept: Mask, targets: Vector) -> None:
    for i in range(len(eta)):
        eta[i] = operands[i, 0] * operands[i, 1] if kept[i] else targets[i]


@kernel
def _finish_product(
    out: Vector, operands: Operands, x: Vector, eta: Vector, vector: Vector
) -> None:
    for i in range(len(out)):
        out[i] = eta[i] * vector[i] + x[i] * operands[i, 1]


@kernel
def _take_linear_step(
    new_x: Vector, x: Vector, linear_eta: Vector, eta: Vector, direction: Vector
) -> None:
    """Write the new x, and turn `linear_eta`, which is η + J·direction, into the new η."""
    for i in range(len(new_x)):
        new_x[i] = x[i] * (1 + direction[i])
        linear_eta[i] = (linear_eta[i] - eta[i] * direction[i]) * (1 + direction[i])
