"""What to do with weights, and with the lack of them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from hicbalance._balance.result import Result
from hicbalance._errors import ConvergenceError, OptionError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.record import require_valid_name
from hicbalance._jobs.outcome import Outcome

Policy = Literal["auto", "error", "store_final", "store_nan", "discard"]


@dataclass(frozen=True, kw_only=True)
class Storing:
    """The options that decide what is stored, and where."""

    name: str = "weight"
    force: bool = False
    convergence_policy: Policy = "auto"
    dry_run: bool = False
    output: Path | None = None

    def __post_init__(self) -> None:
        require_valid_name(self.name)
        if self.convergence_policy not in get_args(Policy):
            raise OptionError(
                f"{flag('convergence_policy')} must be one of {', '.join(get_args(Policy))}"
            )


def decide(
    address: Address, binsize: int | None, result: Result, policy: Policy, *, alone: bool
) -> Outcome:
    """Apply the convergence policy to a matrix, which may be `alone` in its job."""
    outcome = Outcome(address, binsize, "stored", result, warnings=result.warnings)
    if result.converged:
        return outcome
    if policy == "auto":
        policy = "store_nan" if result.status == "empty" and not alone else "error"
    if policy == "error":
        error = ConvergenceError(f"{result.message}", address)
        return replace(outcome, action="failed", error=error)
    outcome = outcome.warned(result.message)
    if policy == "discard":
        return replace(outcome, action="discarded")
    if policy == "store_final" and result.kept:
        return outcome
    blank = replace(result, weights=np.full(len(result.weights), np.nan), _stderr=None)
    return replace(outcome, action="stored NaN", result=blank)
