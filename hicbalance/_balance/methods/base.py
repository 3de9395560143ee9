"""What a method is: its stages of the pipeline, and the equation that its weights meet."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from hicbalance._arrays import Bytes, Mask, Vector
from hicbalance._balance.filters import Filtered, apply_filters
from hicbalance._balance.problem import Problem
from hicbalance._balance.settings import Fitted
from hicbalance._contacts.base import Contacts, Coverage
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.newton import Step


class Weights(NamedTuple):
    """Weights under which the kept rows have a mean of 1. They are NaN elsewhere."""

    values: Vector
    kept: Mask
    # These three have one value per block.
    scale: Vector
    variance: Vector
    converged: Mask
    history: tuple[Step, ...] = ()
    message: str = ""  # This says why it did not converge.
    stderr: Vector | None = None
    fitted: Fitted = Fitted()
    # The terms of the equation are stored beside the column, for `Method.errors`.
    terms: Mapping[str, Vector] = {}
    warnings: tuple[str, ...] = ()
    ran_away: bool = False  # This tells whether they span too wide a range to be of use.


class Unsolvable(NamedTuple):
    """No bin can have a weight. That is for lack of contacts, unless a `cause` is given."""

    cause: str | None = None
    ran_away: bool = False
    is_empty: bool = False  # This tells whether the cause is itself a lack of contacts.


class Claim(NamedTuple):
    """Stored weights that are being checked, and the row sums that the pixels give them.

    The weights have been brought to the scale of `Weights`.
    """

    weights: Vector
    sums: Vector
    problem: Problem
    reasons: Bytes | None
    terms: Mapping[str, Vector]
    # This makes another pass, and returns each bin's contacts among the given bins.
    coverage: Callable[[Mask], Vector]


class Method(NamedTuple):
    weigh: Callable[[Contacts, Filtered, Problem, Blocks], Weights | Unsolvable]
    # This returns each bin's relative error in the method's equation.
    errors: Callable[[Claim], Vector]
    # The method takes these options, beyond those that every method takes.
    options: tuple[str, ...] = ()
    # These are the names of the terms that it stores beside a column.
    terms: tuple[str, ...] = ()
    mask: Callable[[Coverage, Problem], Filtered] = apply_filters
