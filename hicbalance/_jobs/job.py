"""Balancing the matrices of a file, in place or in a copy."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hicbalance._balance.result import Result
from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address, Entry, rename
from hicbalance._formats.base import Pending
from hicbalance._formats.files import find_matrices, open_matrix
from hicbalance._formats.record import Record
from hicbalance._formats.safe import copy_file, require_writable, staged
from hicbalance._jobs.batches import Solved, store_in_batches
from hicbalance._jobs.outcome import NoWeights, Outcome
from hicbalance._jobs.policy import Storing, decide
from hicbalance._jobs.reruns import Rerun, is_rerun, is_stored
from hicbalance._jobs.runner import Balanced, Runner


class FileJob:
    """A `Job`. Making it refuses what can be refused before any pixel is read.

    A temporary file is reported under the name that it will be `known_as`.
    """

    def __init__(
        self,
        runner: Runner,
        address: Address,
        resolutions: Sequence[int] | None,
        storing: Storing,
        known_as: Path | None = None,
    ) -> None:
        self._runner, self._storing = runner, storing
        self.path, self._known_as = address.path, known_as or address.path
        self._entries = find_matrices(address, resolutions)
        self.whole = [entry for entry in self._entries if not entry.flaw]
        whole = [Address(self.path, entry.group) for entry in self.whole]
        self.several, self.succeeded = len(self._entries) > 1, False
        self._reruns: set[Address] = set()
        if not storing.dry_run and not storing.output:
            if not storing.force:
                self._reruns = {at for at in whole if is_rerun(runner, at, storing.name)}
            if len(self._reruns) < len(whole):
                require_writable(self.path)
        if runner.regions.given:  # A BED file that fits no matrix is one error, not one each.
            with open_matrix(whole[0]) as matrix:
                runner.problem(matrix)

    def run(self, together: Callable[[Address], Balanced] | None = None) -> Generator[Outcome]:
        """Solve each matrix, unless it is solved `together` with others, and store."""
        self._together = together
        if self._storing.output and not self._storing.dry_run:
            yield from self._into_copy(self._storing.output)
        else:
            yield from (outcome.in_file(self._known_as) for outcome in self._into(self.path))
        self.succeeded = True

    def decide(self, address: Address, binsize: int | None, result: Result) -> Outcome:
        policy = self._storing.convergence_policy
        return decide(address, binsize, result, policy, alone=len(self.whole) == 1)

    def _into_copy(self, output: Path) -> Iterator[Outcome]:
        runner, name = self._runner, self._storing.name
        inputs = [self.path, *runner.regions.paths]
        with staged(output, force=self._storing.force, inputs=inputs) as copy:
            runner.progress.matrix(f"{output}, a copy of {self.path}")
            runner.progress.stage("copying")
            copy_file(self.path, copy)
            for outcome in self._into(copy):
                if outcome.action in ("discarded", "failed") and has_column(outcome.address, name):
                    outcome = outcome.warned(
                        f"the input's own column '{name}' is left in any copy."
                    )
                yield outcome.in_file(output)

    def _into(self, destination: Path) -> Iterator[Outcome]:
        is_copy = destination != self.path
        spares = self._storing.convergence_policy == "auto" and not is_copy
        solved = self._sparing_old_columns() if spares else map(self._balance, self._entries)
        progress, weights, failures = self._runner.progress, 0, 0
        for outcome in store_in_batches(solved, destination, progress, all_or_nothing=is_copy):
            weights += outcome.has_weights
            if error := outcome.error:
                failures += 1
                rename(error, self.path, self._known_as)
            yield outcome
        if not weights and (failures or self._storing.convergence_policy == "auto"):
            raise NoWeights("no matrix got weights.", self._known_as)

    def _sparing_old_columns(self) -> Iterator[Solved]:
        """Let NaN replace a column only once some matrix has weights, and so the run stands.

        Those that wait are solved again, since thousands of cells would not fit in memory.
        """
        waiting: list[Entry] = []
        entries = iter(self._entries)
        for entry in entries:
            outcome, column = self._balance(entry)
            if outcome.has_weights:
                yield from map(self._balance, waiting)
                yield outcome, column
                yield from map(self._balance, entries)
                return
            if column and has_column(outcome.address, self._storing.name):
                waiting.append(entry)
            else:
                yield outcome, column
        for outcome, column in map(self._balance, waiting):
            yield replace(outcome, action="discarded") if column else outcome, None

    def _balance(self, entry: Entry) -> Solved:
        address = Address(self.path, entry.group)
        if entry.flaw:
            warning = f"skipped, because it is {entry.state}: {entry.flaw}."
            return Outcome(address, entry.binsize, "skipped", warnings=(warning,)), None
        if not self._together:
            self._runner.progress.matrix(str(address._replace(path=self._known_as)))
        started = time.perf_counter()
        try:
            outcome, column = self._solve(address, entry)
        except HicBalanceError as error:
            outcome, column = Outcome(address, entry.binsize, "failed", error=error), None
        return replace(outcome, seconds=time.perf_counter() - started), column

    def _solve(self, address: Address, entry: Entry) -> Solved:
        name, exists, rerun = self._storing.name, address in self._reruns, None
        if self._together:
            result, origin = self._together(address)
            current = result if exists and is_stored(address, name, result) else None
        else:
            rerun = Rerun(self._runner, address, name) if exists else None
            if not (current := rerun.current() if rerun else None):
                result, origin = self._runner.balance_stored(address)
                current = rerun.current(result) if rerun else None
        if current:
            return Outcome(address, entry.binsize, "up to date", current), None
        outcome = self.decide(address, entry.binsize, result)
        if not (final := outcome.result) or outcome.action not in ("stored", "stored NaN"):
            return outcome, None
        if self._storing.dry_run:
            return replace(outcome, action="dry run", origin=origin), None
        if rerun and rerun.was_stale:
            outcome = outcome.warned(f"'{name}' did not fit the pixels, and is made again.")
        return outcome, Pending(entry.group, Record.of(final, name), origin)


def has_column(address: Address, name: str) -> bool:
    with open_matrix(address) as matrix:
        return name in matrix.columns()
