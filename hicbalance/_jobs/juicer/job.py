"""Balancing the resolutions of a .hic file, in place or in a copy.

All are stored together at the end, since every store leaves a dead footer behind.
"""

import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hicbalance._balance.result import Result
from hicbalance._errors import HicBalanceError, InputError, flag
from hicbalance._formats.address import Address, Entry, naming
from hicbalance._formats.base import Origin
from hicbalance._formats.juicer.footer import Norm
from hicbalance._formats.juicer.matrix import HicMatrix, find_levels, open_level
from hicbalance._formats.juicer.update import Revision, require_updatable, update
from hicbalance._formats.safe import copy_file, require_writable, staged
from hicbalance._jobs.juicer.gaps import Gaps
from hicbalance._jobs.juicer.revise import agree, complete, divisors
from hicbalance._jobs.juicer.settings import HicStoring, stored_name
from hicbalance._jobs.outcome import Job, NoWeights, Outcome
from hicbalance._jobs.policy import Storing, decide
from hicbalance._jobs.runner import Balanced, Runner

AGREEMENT = 1e-6  # Between the vectors of two runs, which may be on different machines.

Solved = tuple[Outcome, Revision | None]


class Taken(InputError):
    """The name belongs to other vectors."""


def plan_hic(
    runner: Runner, address: Address, resolutions: Sequence[int] | None, storing: Storing
) -> Job:
    """Plan to store in the file or a copy of it, or else to convert it."""
    if isinstance(storing, HicStoring):
        return HicJob(runner, address, resolutions, storing)
    if storing.dry_run:
        nowhere = HicStoring(dry_run=True, convergence_policy=storing.convergence_policy)
        return HicJob(runner, address, resolutions, nowhere)
    from hicbalance._jobs.convert import convert_hic

    if address.group:
        resolutions = [entry.binsize or 0 for entry in find_levels(address, resolutions)]
    return convert_hic(runner, storing, address.path, resolutions)


class HicJob:
    """A `Job`. Making it refuses what can be refused before any pixel is read."""

    def __init__(
        self,
        runner: Runner,
        address: Address,
        resolutions: Sequence[int] | None,
        storing: HicStoring,
    ) -> None:
        self._runner, self._storing, self._path = runner, storing, address.path
        self.solved: Balanced | None = None  # A result at hand, for a job on one resolution.
        self._name = stored_name(storing, runner.options)
        self._entries = find_levels(address, resolutions)
        # A fill may well find nothing to balance, like one matrix among several.
        self.several, self.succeeded = len(self._entries) > 1 or storing.fill, False
        with open_level(Address(self._path, self._entries[-1].group)) as matrix:
            if runner.regions.given:  # A BED file that fits no matrix is one error, not one each.
                runner.problem(matrix)
            if storing.dry_run:
                return
            with naming(self._path):
                require_updatable(matrix.header, matrix.footer)
            present = {norm for norm, _ in matrix.footer.vectors}
        new = any(Norm(self._name, entry.binsize or 0) not in present for entry in self._entries)
        if not storing.output and (new or storing.force):
            require_writable(self._path)

    def run(self) -> Generator[Outcome]:
        runner, output = self._runner, self._storing.output
        if output and not self._storing.dry_run:
            inputs = [self._path, *runner.regions.paths]
            with staged(output, force=self._storing.force, inputs=inputs) as copy:
                runner.progress.matrix(f"{output}, a copy of {self._path}")
                runner.progress.stage("copying")
                copy_file(self._path, copy)
                yield from (outcome.in_file(output) for outcome in self._into(copy))
        else:
            yield from self._into(self._path)
        self.succeeded = True

    def _into(self, destination: Path) -> Iterator[Outcome]:
        # The coarsest first, so that a name that is taken is refused quickly.
        solved = [self._balance(entry) for entry in reversed(self._entries)][::-1]
        outcomes = [outcome for outcome, _ in solved]
        failed = any(outcome.error for outcome in outcomes)
        excused = self._storing.fill or self._storing.convergence_policy != "auto"
        if not any(outcome.has_weights for outcome in outcomes) and (failed or not excused):
            yield from (replace(o, action="discarded") if new else o for o, new in solved)
            raise NoWeights("no matrix got weights.", self._path)
        if revisions := [revision for _, revision in solved if revision]:
            self._runner.progress.stage("storing")
            try:
                update(destination, revisions)
            except HicBalanceError as error:
                if destination != self._path:
                    raise
                change = partial(replace, action="failed", error=error)
                outcomes = [change(outcome) if new else outcome for outcome, new in solved]
        yield from outcomes

    def _balance(self, entry: Entry) -> Solved:
        address, started = Address(self._path, entry.group), time.perf_counter()
        self._runner.progress.matrix(str(address))
        try:
            outcome, revision = self._solve(address, entry.binsize)
        except Taken:
            raise
        except HicBalanceError as error:
            outcome, revision = Outcome(address, entry.binsize, "failed", error=error), None
        return replace(outcome, seconds=time.perf_counter() - started), revision

    def _solve(self, address: Address, binsize: int | None) -> Solved:
        runner, storing, gaps = self._runner, self._storing, None
        if storing.fill:
            with open_level(address) as matrix:
                gaps = Gaps(matrix, self._name, runner.problem(matrix))
            if not gaps.any:
                return Outcome(address, binsize, "up to date"), None
        adjust = gaps.only if gaps else None
        result, origin = self.solved or runner.balance_stored(address, adjust=adjust)
        policy = storing.convergence_policy
        outcome = decide(address, binsize, result, policy, alone=not self.several)
        outcome = gaps.explain(outcome) if gaps else outcome
        if outcome.action not in ("stored", "stored NaN"):
            return outcome, None
        if storing.dry_run:
            return replace(outcome, action="dry run", origin=origin), None
        with open_level(address) as matrix:
            return self._revise(matrix, outcome, outcome.result or result, origin, gaps)

    def _revise(
        self, matrix: HicMatrix, outcome: Outcome, result: Result, origin: Origin, gaps: Gaps | None
    ) -> Solved:
        """Make what is to be stored, unless the file has it already."""
        options, name, force = self._runner.options, self._name, self._storing.force
        if not np.array_equal(matrix.sizes, np.diff(result._genome.offsets)):
            raise InputError("the file was replaced while it was being balanced. Run again.")
        old, new = matrix.vectors(name), divisors(matrix, result, trans_only=options.trans_only)
        staying = matrix.usable(old) if gaps else {}
        if gaps:
            new = {k: new[k] for k in gaps.chromosomes if k not in staying}
        vectors, expected, warnings = complete(matrix, new, staying, self._runner)
        outcome = replace(outcome, warnings=(*dict.fromkeys([*warnings, *outcome.warnings]),))
        same = agree(old, vectors, 0 if force else AGREEMENT)
        if same and vectors.keys() <= old.keys() and matrix.has_expected(name):
            return replace(outcome, action="up to date"), None
        if old and not (same or force or gaps):
            raise Taken(
                f"the vectors '{name}' exist, and differ from those of this run. "
                f"Use {flag('force', True)} to replace them, or {flag('name')} for new ones."
            )
        norm, lengths = Norm(name, matrix.resolution), matrix.header.lengths
        return outcome, Revision(norm, vectors, expected, lengths, options.cis_only, origin)
