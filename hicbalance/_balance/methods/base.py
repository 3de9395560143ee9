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
    # These three have one value a block.
    scale: Vector
    variance: Vector
    converged: Mask
    history: tuple[Step, ...] = ()
    message: str = ""  # Why it did not converge.
    stderr: Vector | None = None
    fitted: Fitted = Fitted()
    terms: Mapping[str, Vector] = {}  # Stored beside the column, for `Method.errors`.
    warnings: tuple[str, ...] = ()
    ran_away: bool = False  # Whether they span too wide a range to be of use.


class Unsolvable(NamedTuple):
    """No bin can have a weight: for lack of contacts, unless there is another `cause`."""

    cause: str | None = None
    ran_away: bool = False
    is_empty: bool = False  # Whether that cause is itself a lack of contacts.


class Claim(NamedTuple):
    """Stored weights, at the scale of `Weights`, and the row sums that the pixels give them."""

    weights: Vector
    sums: Vector
    problem: Problem
    reasons: Bytes | None
    terms: Mapping[str, Vector]
    coverage: Callable[[Mask], Vector]  # Each bin's contacts among some bins, from another pass.


class Method(NamedTuple):
    weigh: Callable[[Contacts, Filtered, Problem, Blocks], Weights | Unsolvable]
    errors: Callable[[Claim], Vector]  # How far each bin is from its equation, relatively.
    options: tuple[str, ...] = ()  # Those that not every method takes.
    terms: tuple[str, ...] = ()
    mask: Callable[[Coverage, Problem], Filtered] = apply_filters
