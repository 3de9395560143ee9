"""Storing a result after it has been looked at."""

from dataclasses import replace
from functools import partial

from hicbalance._balance.result import Result
from hicbalance._errors import ConvergenceError, InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.arrays import ArrayMatrix
from hicbalance._formats.base import Origin, Pending
from hicbalance._formats.files import is_hic, store_columns
from hicbalance._formats.record import Record
from hicbalance._jobs.job import has_column
from hicbalance._jobs.juicer.job import HicJob
from hicbalance._jobs.juicer.settings import HicStoring
from hicbalance._jobs.policy import Storing
from hicbalance._jobs.reruns import is_stored
from hicbalance._jobs.runner import Balanced, Runner, Sample
from hicbalance._python.front import Warner, collect, public


def storable(sample: Sample, balanced: Balanced) -> Result:
    """Return the result for a caller, with the way back to its file if it has one."""
    result = balanced.result
    if isinstance(sample.held, ArrayMatrix):
        return result
    # The caller may change its directory before it stores.
    address = sample.address._replace(path=sample.address.path.absolute())
    return replace(result, _store=partial(_store, address, balanced.origin))


@public
def _store(address: Address, origin: Origin, result: Result, name: str, force: bool) -> None:
    if not result.converged:
        raise ConvergenceError(f"nothing was stored: {result.message}", address)
    record = Record.of(result, name)
    if is_hic(address.path):
        mode = record.conventions[0].mode
        with Runner({"cis_only": mode == "cis", "trans_only": mode == "trans"}, Warner()) as runner:
            job = HicJob(runner, address, None, HicStoring(name=name, force=force))
            job.solved = Balanced(replace(result, warnings=()), origin)
            collect(job, runner.progress)
        return
    if not Storing(name=name, force=force).force and has_column(address, name):
        if is_stored(address, name, result):
            return
        raise InputError(
            f"the column '{name}' exists. Use {flag('force', True)} to replace it, or "
            f"{flag('name')}.",
            address,
        )
    store_columns(address.path, [Pending(address.group or "/", record, origin)])
