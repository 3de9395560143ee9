"""Whether a column that exists may stay, must be made again, or needs --force."""

from hicbalance._api.check import judge
from hicbalance._api.runner import Runner
from hicbalance._errors import InputError
from hicbalance._formats.address import Address, naming
from hicbalance._formats.files import open_matrix
from hicbalance._formats.record import NewerFormat
from hicbalance._hic.options import flag
from hicbalance._hic.result import Result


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
            also = " or --chroms" * (setting == "include")
            raise _refusal(name, f", made with another {flag(setting)}{also}")
        if record.status not in ("converged", "empty"):
            raise _refusal(name, ", and did not converge")
        if not record.rescaled:
            raise _refusal(name, ", and is not rescaled")
    return True


def confirm(runner: Runner, address: Address, name: str) -> Result:
    """Return the stored result if it still holds."""
    with open_matrix(address) as matrix:
        genome, record = runner.problem(matrix).genome, matrix.record(name)
        if record and record.reasons is not None and record.status == "converged":
            if judge(matrix, genome, record, None, runner.pool, runner.progress).state == "ok":
                return record.to_result(genome)
            raise _refusal(name, ", and does not balance the present pixels")
    if record and record.status == "empty" and not record.kept.any():
        result = runner.balance_stored(address).result
        if result.status == "empty":
            return result
    with naming(address):
        raise _refusal(name, ", and does not match the present file")


def _refusal(name: str, why: str) -> InputError:
    return InputError(
        f"the column '{name}' exists{why}. Use --force to replace it, or --name for a new one."
    )
