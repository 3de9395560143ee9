"""The results of balancing a matrix or a tensor."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._engine.scaling.entries import Axes, Entries
from hicbalance._engine.solver.newton import Step


@dataclass(frozen=True, eq=False)
class Scaling:
    """The factors that balance an array.

    Attributes
    ----------
    margins : tuple of tuple of int
        The axes that each factor runs over.
    log_factors : tuple of numpy.ndarray
        The natural log of each factor: −inf where the target is zero, and NaN at a masked index.
    converged : bool
        Whether every sum is within `rtol` of its target.
    history : tuple of (step, error, passes)
        The worst relative error of any sum at the start and after each step, with the passes
        over the array so far.
    """

    margins: tuple[Axes, ...]
    log_factors: tuple[Vector, ...] = field(repr=False)
    converged: bool
    history: tuple[Step, ...] = field(repr=False)
    _entries: Entries = field(repr=False)

    @property
    def factors(self) -> tuple[Vector, ...]:
        """The factors: inf or 0 where they leave the range of float64."""
        with np.errstate(over="ignore", under="ignore"):
            return tuple(np.exp(logs) for logs in self.log_factors)

    @property
    def error(self) -> float:
        """The worst relative error of any sum."""
        return self.history[-1].error

    def balanced(self) -> Any:
        """Scale the input, which the result refers to and does not copy.

        Returns
        -------
        numpy.ndarray or SciPy sparse array or matrix
            A new float64 array of the input's kind, accurate even if `factors` overflow.
        """
        return self._entries.scaled(self.margins, self.log_factors)


class MatrixScaling(Scaling):
    """A `Scaling` of a matrix: ``row_factors[:, None] * A * col_factors`` is balanced.

    In each connected component, the row and column factors have the same geometric mean.
    """

    @property
    def row_factors(self) -> Vector:
        """The factor of each row."""
        return self.factors[0]

    @property
    def col_factors(self) -> Vector:
        """The factor of each column."""
        return self.factors[1]

    @property
    def log_row_factors(self) -> Vector:
        """The natural logs of `row_factors`, which do not overflow."""
        return self.log_factors[0]

    @property
    def log_col_factors(self) -> Vector:
        """The natural logs of `col_factors`, which do not overflow."""
        return self.log_factors[1]
