"""What `check` says of one matrix, and the rule by which a whole file passes."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from hicbalance._balance.audit import Convention

State = Literal[
    "ok", "missing", "empty", "unconverged", "stale", "unverified", "unreadable", "half written"
]


class Verdict(NamedTuple):
    """Whether the stored weights of one matrix balance it."""

    state: State
    detail: str
    # The number of bins that have a weight.
    kept: int = 0
    # The worst relative error of a row sum.
    error: float = np.nan
    # The way of summing rows under which the error was measured.
    convention: Convention | None = None
    # An excused fault is only a warning, provided that another matrix of the file is ok.
    excused: bool = False
    # Whether the filters, run again, mask exactly the recorded bins for the recorded reasons.
    mask_holds: bool = False
    warnings: tuple[str, ...] = ()


NOTHING_TO_BALANCE = Verdict("empty", "no bin could be balanced at this resolution", excused=True)


def which_pass(verdicts: Collection[Verdict]) -> list[bool]:
    """Given the verdicts on the matrices of one file, tell for each whether it passes."""
    any_is_ok = any(verdict.state == "ok" for verdict in verdicts)
    return [verdict.state == "ok" or (verdict.excused and any_is_ok) for verdict in verdicts]


def file_passes(verdicts: Collection[Verdict]) -> bool:
    """Tell whether `hicbalance check` succeeds on a file whose matrices have these verdicts."""
    return all(which_pass(verdicts))
