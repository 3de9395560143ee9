"""Whether a column that exists may stay, is made again, or needs --force."""

import numpy as np

from hicbalance._balance.result import Result
from hicbalance._errors import InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.files import open_matrix
from hicbalance._formats.record import NewerFormat
from hicbalance._jobs.check import judge
from hicbalance._jobs.runner import Runner


def is_rerun(runner: Runner, address: Address, name: str) -> bool:
    """Tell whether we wrote the column with these settings. Refuse any other that exists."""
    with open_matrix(address) as matrix:
        if name not in matrix.columns():
            return False
        problem = runner.problem(matrix)
        try:
            record = matrix.record(name)
        except NewerFormat:
            raise
        except InputError:
            record = None
        if not (record and record.ours):
            raise _refusal(name, "")
        if setting := record.other_setting(problem):
            also = f" or {flag('chroms')}" * (setting == "include")
            also += ", and is not rescaled" * (not record.rescaled and setting == "scale")
            raise _refusal(name, f", made with another {flag(setting)}{also}")
    return True


class Rerun:
    """A column that we wrote with the present settings, judged by one pass over its pixels."""

    def __init__(self, runner: Runner, address: Address, name: str) -> None:
        with open_matrix(address) as matrix:
            self._genome, self._record = runner.problem(matrix).genome, matrix.record(name)
            self._verdict = self._record and judge(
                matrix, self._genome, self._record, None, runner.threads, runner.progress
            )

    def current(self, fresh: Result | None = None) -> Result | None:
        """Return the stored result if it holds. If the pass left doubt, a `fresh` one decides."""
        record, verdict = self._record, self._verdict
        if not (record and verdict) or record.reasons is None:
            return None
        if fresh is None:
            same_mask = verdict.mask_holds
        else:
            same_mask = np.array_equal(fresh.reasons, record.reasons)
        if same_mask and verdict.state == "ok":
            return record.to_result(self._genome)
        return fresh if same_mask and fresh and not fresh.kept and not verdict.kept else None

    @property
    def was_stale(self) -> bool:
        """Whether it was out of date, and not just parted from what we keep beside it."""
        record, verdict = self._record, self._verdict
        return bool(record and verdict and record.reasons is not None and verdict.state == "stale")


def is_stored(address: Address, name: str, fresh: Result) -> bool:
    """Tell whether a column of a group is what has just been found for it, with the same group."""
    with open_matrix(address) as matrix:
        record = matrix.record(name)
    return bool(
        record
        and record.is_whole
        and record.membership == fresh._membership
        and record.reasons is not None
        and np.array_equal(record.reasons, fresh.reasons)
        and np.allclose(
            record.weights, fresh.weights, rtol=record.rtol or 0, atol=0, equal_nan=True
        )
    )


def _refusal(name: str, why: str) -> InputError:
    return InputError(
        f"the column '{name}' exists{why}. Use {flag('force', True)} to replace it, or "
        f"{flag('name')} for a new one."
    )
