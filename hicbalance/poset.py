"""Distributions on a partially ordered set: their coordinates, metric and projections.

This is the geometry of Sugiyama, Nakahara and Tsuda, "Tensor Balancing on Statistical Manifold"
(ICML 2017). Elements are the integers from 0, the bottom ⊥ is 0, and every vector is flat, with
one value per element.
"""

from collections.abc import Callable
from functools import partial
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator
from scipy.special import entr, logsumexp, rel_entr, softmax

from hicbalance._arrays import Indices, Mask, Vector, unambiguous
from hicbalance._engine.posets.orders import GraphOrder, GridOrder, Order
from hicbalance._engine.posets.projection import project
from hicbalance._engine.scaling.entries import real_array, require_nonnegative
from hicbalance._engine.scaling.factors import require_tolerance
from hicbalance._errors import InputError

__all__ = ["Poset", "boolean_lattice", "from_dag", "grid", "kl_divergence"]

# Rounding may take a distribution's sum this far from 1, and a probability this far below 0.
_SUM_TOLERANCE = 1e-9


class Poset:
    """A partially ordered set with a bottom. Make one with `grid`, `boolean_lattice` or `from_dag`.

    A distribution p has the natural coordinates θ, with log p = ζᵀθ, and the expectation
    coordinates η = ζp. The others determine θ(⊥), so wherever θ is an argument θ(⊥) is ignored.

    Attributes
    ----------
    size : int
        The number of elements.
    zeta : scipy.sparse.linalg.LinearOperator
        ζ(x, s) = 1 if x ≤ s. ``zeta @ v`` sums over all above, and ``zeta.T @ v`` over all below.
    mobius : scipy.sparse.linalg.LinearOperator
        The Möbius function μ, the inverse of ζ.
    """

    def __init__(self, order: Order) -> None:
        self._order = order
        self._transform = order.transform
        self.size = order.size
        self.zeta = self._linear_map(inverse=False)
        self.mobius = self._linear_map(inverse=True)

    def __repr__(self) -> str:
        return f"<Poset of {self.size:,} elements>"

    def theta(self, p: ArrayLike) -> Vector:
        """Return the natural coordinates θ of a positive distribution."""
        logs = np.log(self._read_positive_distribution(p))
        return self._transform(logs, inverse=True, transpose=True)

    def eta(self, p: ArrayLike) -> Vector:
        """Return the expectation coordinates η of a distribution."""
        return self._transform(self._read_distribution(p))

    def from_theta(self, theta: ArrayLike) -> Vector:
        """Return the distribution with these natural coordinates."""
        return np.asarray(softmax(self._unnormalised_logs(theta)))

    def from_eta(self, eta: ArrayLike) -> Vector:
        """Return the distribution with these expectation coordinates; η(⊥) must be 1."""
        values = _read_vector(eta, "eta", self.size)
        if abs(values[0] - 1) > _SUM_TOLERANCE:
            raise InputError(f"eta[0] is {values[0]:.12g}, but η of the bottom is always 1.")
        p = self._transform(values, inverse=True)
        if p.min() < -_SUM_TOLERANCE:
            raise InputError(
                f"eta belongs to no distribution: it makes p[{p.argmin()}] = {p.min():g}."
            )
        return np.maximum(p, 0.0)

    def psi(self, theta: ArrayLike) -> float:
        """Return the log partition function ψ(θ), whose gradient is η."""
        return float(logsumexp(self._unnormalised_logs(theta)))

    def phi(self, eta: ArrayLike) -> float:
        """Return the negative entropy φ(η) = Σ p log p, whose gradient is θ."""
        return -float(entr(self.from_eta(eta)).sum())

    def fisher(self, p: ArrayLike) -> LinearOperator:
        """Return the Fisher metric ∂η/∂θ at p, on the elements other than the bottom."""
        probabilities = self._read_distribution(p)

        def multiply(vector: Vector) -> Vector:
            log_changes = self._transform(np.append(0.0, vector), transpose=True)
            log_changes -= probabilities @ log_changes  # This keeps the sum of p at 1.
            return self._transform(probabilities * log_changes)[1:]

        return _operator(self.size - 1, multiply, multiply)

    def inverse_fisher(self, p: ArrayLike) -> LinearOperator:
        """Return ∂θ/∂η at a positive p, on the elements other than the bottom."""
        probabilities = self._read_positive_distribution(p)

        def multiply(vector: Vector) -> Vector:
            changes = self._transform(np.append(0.0, vector), inverse=True)
            return self._transform(changes / probabilities, inverse=True, transpose=True)[1:]

        return _operator(self.size - 1, multiply, multiply)

    def e_project(
        self, p: ArrayLike, subset: ArrayLike, eta: ArrayLike, *, rtol: float = 1e-10
    ) -> Vector:
        """Set η on a subset, and keep θ outside it.

        Parameters
        ----------
        p : array_like
            The distribution to project. Its zeros stay zero.
        subset : array_like of int, or of bool for every element
            Distinct elements, not the bottom.
        eta : float or array_like
            The target for each of them.
        rtol : float
            The largest relative error allowed in any target.

        Returns
        -------
        numpy.ndarray
            The q with these η that minimises KL(q, p). If the targets force some of q to zero,
            a distribution close to that limit.

        Raises
        ------
        ConvergenceError
            If no distribution on the support of p has these η.
        """
        require_tolerance(rtol)
        probabilities = self._read_distribution(p)
        elements = self._read_subset(subset)
        targets = _read_number_or_vector(eta, "eta", len(elements))
        require_nonnegative(targets, "eta")

        # A target of zero is met by giving no probability to anything at or above its element.
        must_be_zero = self._at_or_above(elements[targets == 0])
        probabilities = np.where(must_be_zero, 0.0, probabilities)
        elements = elements[targets > 0]
        targets = targets[targets > 0]

        needs_probability = np.append(0, elements)
        present_eta = self._transform(probabilities)[needs_probability]
        empty = needs_probability[present_eta == 0]
        if len(empty):
            raise InputError(
                f"η at element {empty[0]} cannot be positive: p or a target of zero leaves "
                "nothing at or above it."
            )
        with np.errstate(divide="ignore"):
            base = np.log(probabilities)
        return project(self._order, [base], elements, targets, rtol)

    def m_project(
        self, p: ArrayLike, subset: ArrayLike, theta: ArrayLike = 0.0, *, rtol: float = 1e-10
    ) -> Vector:
        """Set θ on a subset, and keep η outside it.

        Parameters
        ----------
        p : array_like
            The distribution to project. It may have zeros, as an empirical one does.
        subset : array_like of int, or of bool for every element
            Distinct elements, not the bottom.
        theta : float or array_like
            The value for each of them. Zero removes an element from the model.
        rtol : float
            The largest relative error allowed in any η that is kept.

        Returns
        -------
        numpy.ndarray
            The q with these θ that minimises KL(p, q): the maximum likelihood fit to p.
        """
        require_tolerance(rtol)
        probabilities = self._read_distribution(p)
        elements = self._read_subset(subset)
        wanted_theta = _read_number_or_vector(theta, "theta", len(elements))

        # The answer is the e-projection of any q with these θ onto the η that p has elsewhere.
        # The q to start from are the uniform distribution and p itself, each with these θ put in.
        starts = [np.zeros(self.size)]
        if probabilities.all():
            starts.append(self.theta(probabilities))
        for start in starts:
            start[elements] = wanted_theta

        eta = self._transform(probabilities / probabilities.sum())
        keeps_eta = np.ones(self.size, bool)
        keeps_eta[elements] = False
        keeps_eta[0] = False
        must_be_zero = self._at_or_above(np.flatnonzero(keeps_eta & (eta == 0)))
        bases = [np.where(must_be_zero, -np.inf, self._unnormalised_logs(each)) for each in starts]
        others = np.flatnonzero(keeps_eta & (eta > 0))
        return project(self._order, bases, others, eta[others], rtol)

    def _at_or_above(self, elements: Indices) -> Mask:
        """Mark everything that lies at or above any of the elements."""
        indicator = np.zeros(self.size)
        indicator[elements] = 1
        return self._transform(indicator, transpose=True) > 0

    def _linear_map(self, inverse: bool) -> LinearOperator:
        forward = partial(self._transform, inverse=inverse)
        backward = partial(self._transform, inverse=inverse, transpose=True)
        return _operator(self.size, forward, backward)

    def _unnormalised_logs(self, theta: ArrayLike) -> Vector:
        """Return log p up to a constant, by taking θ(⊥) to be 0."""
        above_bottom = _read_vector(theta, "theta", self.size)[1:]
        return self._transform(np.append(0.0, above_bottom), transpose=True)

    def _read_distribution(self, p: ArrayLike) -> Vector:
        return _checked_distribution(_read_vector(p, "p", self.size), "p")

    def _read_positive_distribution(self, p: ArrayLike) -> Vector:
        values = self._read_distribution(p)
        if not values.all():
            raise InputError(f"p[{values.argmin()}] is 0, where θ is not finite. Smooth p first.")
        return values

    def _read_subset(self, subset: ArrayLike) -> Indices:
        given = np.asarray(unambiguous(subset, "subset"))
        if given.dtype == bool and given.shape == (self.size,):
            given = np.flatnonzero(given)
        holds_integers = given.dtype.kind in "iu" or not given.size  # An empty list has floats.
        if given.ndim != 1 or not holds_integers:
            raise InputError(f"subset must be a list of elements, or {self.size} booleans.")
        elements = given.astype(np.int64)
        outside = elements[(elements < 1) | (elements >= self.size)]
        if len(outside):
            raise InputError(
                f"subset has {outside[0]}, but the elements above the bottom are 1 to "
                f"{self.size - 1}."
            )
        counts = np.bincount(elements, minlength=1)
        if counts.max() > 1:
            raise InputError(f"subset has {counts.argmax()} more than once.")
        return elements


def grid(*shape: int) -> Poset:
    """Make the poset of an array's indices, ordered coordinate by coordinate.

    Parameters
    ----------
    *shape : int
        The array's sides. Elements are its flat indices in C order, as in ``A.ravel()``.

    Returns
    -------
    Poset
        Its transforms take one sweep per axis, and ζ is never built.
    """
    if not all(isinstance(side, Integral) and side >= 1 for side in shape):
        raise InputError(f"A grid's sides must be positive integers, as in grid(3, 4): {shape}.")
    return Poset(GridOrder(tuple(map(int, shape))))


def boolean_lattice(n: int) -> Poset:
    """Make the poset of the subsets of n things, ordered by inclusion.

    Parameters
    ----------
    n : int
        How many things. Bit i of an element says whether it holds thing i.

    Returns
    -------
    Poset
        Its transforms take n·2ⁿ⁻¹ additions, and ζ is never built.
    """
    if not (isinstance(n, Integral) and n >= 0):
        raise InputError(f"n is {n!r}, but must be a nonnegative integer.")
    sides = [2] * n
    return grid(*sides)


def from_dag(edges: ArrayLike) -> Poset:
    """Make the poset that a directed acyclic graph generates.

    Parameters
    ----------
    edges : array_like of int, shape (m, 2)
        Pairs (x, y) with x below y; implied pairs may be left out. Everything must be above 0.

    Returns
    -------
    Poset
        Its memory, and the time of a transform, grow with the number of comparable pairs.
    """
    pairs = real_array(edges, "edges")
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError(f"edges has shape {pairs.shape}, but must list pairs (lower, upper).")
    require_nonnegative(pairs, "edges")
    has_fraction = (pairs % 1).any(axis=1)
    if has_fraction.any():
        raise InputError(f"edges[{np.argmax(has_fraction)}] is not a pair of integers.")
    return Poset(GraphOrder(pairs.astype(np.int64)))


def kl_divergence(p: ArrayLike, q: ArrayLike) -> float:
    """Return the Kullback–Leibler divergence Σ p log(p/q) of two distributions, in nats."""
    first = real_array(p, "p")
    second = real_array(q, "q")
    if first.shape != second.shape:
        raise InputError(f"p has shape {first.shape} and q has {second.shape}; they must match.")
    terms = rel_entr(_checked_distribution(first, "p"), _checked_distribution(second, "q"))
    return float(terms.sum())


def _operator(
    size: int, forward: Callable[[Vector], Vector], backward: Callable[[Vector], Vector]
) -> LinearOperator:
    """Wrap the products with a square matrix and with its transpose for SciPy."""
    return LinearOperator(
        (size, size),
        matvec=lambda vector: forward(real_array(vector, "The vector").ravel()),
        rmatvec=lambda vector: backward(real_array(vector, "The vector").ravel()),
        dtype=np.float64,
    )


def _read_vector(data: ArrayLike, name: str, size: int) -> Vector:
    values = real_array(data, name)
    if values.shape != (size,):
        raise InputError(f"{name} has shape {values.shape}, but must be flat, with {size} values.")
    if not np.isfinite(values).all():
        first = np.argmin(np.isfinite(values))
        raise InputError(f"{name}[{first}] is {values[first]}, but must be finite.")
    return values


def _read_number_or_vector(data: ArrayLike, name: str, size: int) -> Vector:
    values = real_array(data, name)
    if not values.ndim:
        values = np.full(size, values)
    return _read_vector(values, name, size)


def _checked_distribution(values: Vector, name: str) -> Vector:
    require_nonnegative(values, name)
    if abs(values.sum() - 1) > _SUM_TOLERANCE:
        raise InputError(f"{name} sums to {values.sum():.12g}, not 1. Divide it by its sum.")
    return values
