"""What a method is: the stages of the pipeline that it fills, and what the last one gives."""

from collections.abc import Callable
from typing import NamedTuple

from hicbalance._arrays import Mask, Vector
from hicbalance._contacts.base import Contacts, Coverage
from hicbalance._engine.solver.blocks import Blocks
from hicbalance._engine.solver.newton import Step
from hicbalance._hic.filters.base import Filtered
from hicbalance._hic.problem import Problem
from hicbalance._progress import Progress


class Weights(NamedTuple):
    """`kept` may be less than the mask allows. `scale` and the next two have a value a block."""

    values: Vector
    kept: Mask
    scale: Vector
    variance: Vector
    converged: Mask
    history: tuple[Step, ...]
    message: str = ""  # Why it did not converge.


class Unsolvable(NamedTuple):
    """No bin can have a weight: for lack of contacts, unless there is another `cause`."""

    cause: str | None = None


class Method(NamedTuple):
    mask: Callable[[Coverage, Problem], Filtered]
    weigh: Callable[[Contacts, Filtered, Problem, Blocks, Progress], Weights | Unsolvable]
