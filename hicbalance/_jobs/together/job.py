"""Balancing the matrices of several files together, in one group for each bin size."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing

from hicbalance._errors import ConvergenceError, HicBalanceError, OptionError, StorageError
from hicbalance._formats.address import Address, Entry
from hicbalance._jobs.job import FileJob
from hicbalance._jobs.outcome import Job, Outcome
from hicbalance._jobs.policy import Storing
from hicbalance._jobs.runner import Balanced, Runner, Sample
from hicbalance._jobs.together.group import Group
from hicbalance._jobs.together.spool import Spool


def plan_files(
    runner: Runner,
    addresses: Sequence[Address],
    resolutions: Sequence[int] | None,
    storing: Storing,
) -> list[Job]:
    """Plan a job for each file, or one for all if they are to be balanced together."""
    jobs = [FileJob(runner, address, resolutions, storing) for address in addresses]
    return [GroupJob(runner, jobs, storing)] if runner.options.together else [*jobs]


def require_company(runner: Runner, largest: int) -> None:
    if largest < 2:
        raise OptionError(
            f"{runner.options.together or 'a group'} needs two or more matrices of one bin size"
        )


class GroupJob:
    """A `Job` that solves every group before it stores any column."""

    several = True

    def __init__(self, runner: Runner, jobs: Sequence[FileJob], storing: Storing) -> None:
        self._runner, self._jobs, self._storing = runner, jobs, storing
        self.succeeded = self._solved = False
        self._failures: dict[Address, HicBalanceError] = {}
        self._owners = {Address(job.path, e.group): job for job in jobs for e in job.whole}
        self._members: dict[object, list[Sample]] = defaultdict(list)
        named: set[object] = set()
        for job in jobs:
            status = job.path.stat()
            for entry in job.whole:
                address = Address(job.path, entry.group)
                if (identity := (status.st_dev, status.st_ino, entry.group)) in named:
                    raise OptionError(f"{address} is named twice, and would count twice")
                named.add(identity)
                self._members[_level(entry)].append(Sample(address))
        require_company(runner, max(map(len, self._members.values())))

    def run(self) -> Generator[Outcome]:
        errors: list[HicBalanceError] = []
        stored, missed = dict[str, None](), dict[str, None]()
        with closing(Spool(self._runner.resources.spill_dir)) as self._spool:
            self._groups = [Group(self._runner, m, self._spool) for m in self._members.values()]
            for job in self._jobs:
                try:
                    for outcome in job.run(self._take):
                        if outcome.action in ("stored", "stored NaN", "up to date"):
                            stored[str(job.path)] = None
                        elif isinstance(outcome.error, StorageError) and outcome.result:
                            missed[str(job.path)] = None
                        yield outcome
                except HicBalanceError as error:
                    errors.append(error)
        if missed and stored:
            whole = ", ".join(path for path in stored if path not in missed) or "no file"
            raise StorageError(
                f"the group is stored in part: {whole} has all the new weights, and "
                f"{', '.join(missed)} has not. Run the same command again to finish."
            )
        if errors:
            raise errors[0]
        self.succeeded = True

    def _take(self, address: Address) -> Balanced:
        if not self._solved:  # Only now, since a job first refuses an output that exists.
            self._solved = True
            for group in self._groups:
                self._solve(group)
        if error := self._failures.get(address):
            raise error
        return self._spool[address]

    def _solve(self, group: Group) -> None:
        """Solve a group. If one of its samples is to get no column, none does."""
        addresses = [sample.address for sample in group.samples]
        if len(addresses) == 1:
            self._runner.progress.warn(f"{addresses[0]}: no other matrix has its bin size.")
        try:
            group.solve()
        except HicBalanceError as error:
            self._failures |= dict.fromkeys(addresses, error)
            return
        outcomes = (self._owners[at].decide(at, None, self._spool[at].result) for at in addresses)
        if failed := {outcome.address: None for outcome in outcomes if outcome.error}:
            error_for_rest = ConvergenceError(
                f"{next(iter(failed))} got no weights, so none are stored for its group."
            )
            self._failures |= {at: error_for_rest for at in addresses if at not in failed}


def _level(entry: Entry) -> object:
    """Variable bins have no size, and their levels are known by name."""
    return entry.binsize or (entry.group if entry.group.startswith("/resolutions/") else None)
