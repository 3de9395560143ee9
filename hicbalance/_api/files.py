"""Balancing the matrices of a file, and deciding what to store for each."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from hicbalance._api.check import judge
from hicbalance._api.runner import Runner
from hicbalance._errors import ConvergenceError, HicBalanceError, InputError, OptionError
from hicbalance._formats.cooler.container import Address, Entry, find_matrices, naming
from hicbalance._formats.cooler.tables import open_matrix
from hicbalance._formats.safe import Column, copy_file, reading, require_writable, staged, store
from hicbalance._formats.weights import (
    is_ours,
    read_attrs,
    read_stored,
    require_valid_name,
    to_column,
    to_result,
)
from hicbalance._hic.result import Result

Policy = Literal["auto", "error", "store_final", "store_nan", "discard"]
Action = Literal["stored", "stored NaN", "up to date", "dry run", "discarded", "failed", "skipped"]

# Small matrices are stored together, since a store waits for the disk. An interrupted run
# loses at most this much finished work.
BATCH_SECONDS = 2.0
BATCH_BINS = 1 << 21


@dataclass(frozen=True, kw_only=True)
class Storing:
    """What to do with the weights."""

    name: str = "weight"
    force: bool = False
    convergence_policy: Policy = "auto"
    dry_run: bool = False
    output: Path | None = None

    def __post_init__(self) -> None:
        require_valid_name(self.name)
        if self.convergence_policy not in get_args(Policy):
            raise OptionError(f"--convergence-policy must be one of {', '.join(get_args(Policy))}")


@dataclass(frozen=True, eq=False)
class Outcome:
    """What became of one matrix. `result` is None if it was not solved."""

    address: Address
    binsize: int | None
    action: Action
    result: Result | None = None
    error: HicBalanceError | None = None
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0

    @property
    def has_weights(self) -> bool:
        return self.result is not None and self.result.kept > 0 and self.error is None


class FileJob:
    """One file's work. Making it refuses what can be refused before any pixel is read.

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
        self.succeeded = False  # Whether the file, or its copy, came through.
        self.entries = find_matrices(address, resolutions)
        self._whole = [entry for entry in self.entries if not entry.flaw]
        self._reruns: set[str] = set()
        if not storing.dry_run and not storing.output:
            if not storing.force:
                self._find_reruns()
            if len(self._reruns) < len(self._whole):
                require_writable(self.path)
        if runner.regions.given:  # A BED file that fits no matrix is one error, not one each.
            with open_matrix(Address(self.path, self._whole[0].group)) as group:
                runner.problem(group)

    def run(self) -> Iterator[Outcome]:
        """Yield each outcome once it is final, then raise if the file as a whole failed."""
        storing, destination = self._storing, self.path
        weights = failures = 0
        with ExitStack() as stack:
            if storing.output and not storing.dry_run:
                inputs = [self.path, *self._runner.regions.paths]
                stage = staged(storing.output, force=storing.force, inputs=inputs)
                destination = stack.enter_context(stage)
                self._runner.progress.matrix(f"{storing.output}, a copy of {self.path}")
                self._runner.progress.stage("copying")
                copy_file(self.path, destination)
            for outcome in self._outcomes(destination):
                weights += outcome.has_weights
                failures += outcome.error is not None
                yield self._renamed(outcome)
            if not weights and (failures or storing.convergence_policy == "auto"):
                raise NoWeights(f"{self._known_as}: no matrix got weights.")
        self.succeeded = True

    def _renamed(self, outcome: Outcome) -> Outcome:
        """Name an outcome after the file that is to hold its weights."""
        if outcome.error:
            outcome.error.args = (str(outcome.error).replace(str(self.path), str(self._known_as)),)
        output = None if self._storing.dry_run else self._storing.output
        if output and outcome.action in ("discarded", "failed") and self._has_column(outcome):
            warning = f"the input's own column '{self._storing.name}' is left in any copy."
            outcome = replace(outcome, warnings=(*outcome.warnings, warning))
        return replace(outcome, address=outcome.address._replace(path=output or self._known_as))

    def _has_column(self, outcome: Outcome) -> bool:
        with open_matrix(outcome.address) as group:
            return self._storing.name in group["bins"]

    def _outcomes(self, destination: Path) -> Iterator[Outcome]:
        pending: list[tuple[Outcome, Column | None]] = []
        since, bins = time.perf_counter(), 0
        for entry in self.entries:
            pending.append(self._balance(entry))
            bins += len(result.weights) if (result := pending[-1][0].result) else 0
            overdue = time.perf_counter() - since > BATCH_SECONDS or bins > BATCH_BINS
            if overdue or entry is self.entries[-1]:
                yield from self._store(destination, pending)
                pending, since, bins = [], time.perf_counter(), 0

    def _store(
        self, destination: Path, pending: list[tuple[Outcome, Column | None]]
    ) -> list[Outcome]:
        columns = [column for _, column in pending if column]
        started, change = time.perf_counter(), dict[str, Any]()
        try:
            if columns:
                self._runner.progress.stage("storing")
                store(destination, columns)
        except HicBalanceError as error:
            if destination != self.path:
                raise  # The copy is to be whole or absent.
            change = {"action": "failed", "error": error}
        share = (time.perf_counter() - started) / max(1, len(columns))
        return [
            replace(outcome, seconds=outcome.seconds + share, **change) if column else outcome
            for outcome, column in pending
        ]

    def _balance(self, entry: Entry) -> tuple[Outcome, Column | None]:
        address = Address(self.path, entry.group)
        if entry.flaw:
            warning = f"skipped, because it is half written: {entry.flaw}."
            return Outcome(address, entry.binsize, "skipped", warnings=(warning,)), None
        self._runner.progress.matrix(str(address._replace(path=self._known_as)))
        started, column = time.perf_counter(), None
        try:
            if entry.group in self._reruns:
                outcome = Outcome(address, entry.binsize, "up to date", self._confirm(address))
            else:
                result, stamp, verify = self._runner.balance_stored(address)
                outcome = self._decide(Outcome(address, entry.binsize, "stored", result), result)
                if outcome.result and outcome.action in ("stored", "stored NaN"):
                    name = self._storing.name
                    column = to_column(outcome.result, entry.group, name, stamp, verify)
                if column and self._storing.dry_run:
                    outcome, column = replace(outcome, action="dry run"), None
        except HicBalanceError as error:
            outcome = Outcome(address, entry.binsize, "failed", error=error)
        return replace(outcome, seconds=time.perf_counter() - started), column

    def _decide(self, outcome: Outcome, result: Result) -> Outcome:
        """Apply the convergence policy."""
        policy, outcome = (
            self._storing.convergence_policy,
            replace(outcome, warnings=result.warnings),
        )
        if result.converged:
            return outcome
        if policy == "auto":
            policy = "store_nan" if result.status == "empty" and len(self._whole) > 1 else "error"
        if policy == "error":
            error = ConvergenceError(f"{outcome.address}: {result.message}")
            return replace(outcome, action="failed", error=error)
        outcome = replace(outcome, warnings=(*result.warnings, result.message))
        if policy == "discard":
            return replace(outcome, action="discarded")
        if policy == "store_final" and result.kept:
            return outcome
        blank = replace(result, weights=np.full(len(result.weights), np.nan))
        return replace(outcome, action="stored NaN", result=blank)

    def _find_reruns(self) -> None:
        """Note the columns that we wrote with these settings, and refuse any other."""
        name = self._storing.name
        with reading(self.path) as file:
            for entry in self._whole:
                with naming(Address(self.path, entry.group)):
                    group = file[entry.group]
                    if (attrs := read_attrs(group, name)) is None:
                        continue
                    if not is_ours(attrs):
                        raise self._refusal("")
                    if difference := _difference(attrs, self._runner.problem(group).settings()):
                        raise self._refusal(f", {difference}")
                self._reruns.add(entry.group)

    def _confirm(self, address: Address) -> Result:
        """Return the stored result if it still holds."""
        runner = self._runner
        with open_matrix(address) as group:
            genome, stored = runner.problem(group).genome, read_stored(group, self._storing.name)
            if stored and stored.reasons is not None and stored.attrs["status"] == "converged":
                if judge(group, genome, stored, None, runner.pool, runner.progress).state == "ok":
                    return to_result(stored, genome)
                raise self._refusal(", and does not balance the present pixels")
        if stored and stored.attrs["status"] == "empty" and np.isnan(stored.weights).all():
            result = runner.balance_stored(address).result
            if result.status == "empty":
                return result
        with naming(address):
            raise self._refusal(", and does not match the present file")

    def _refusal(self, why: str) -> InputError:
        return InputError(
            f"the column '{self._storing.name}' exists{why}. "
            "Use --force to replace it, or --name for a new one."
        )


class NoWeights(ConvergenceError):
    """Every matrix of a file failed or was empty, and each has said why."""


def _difference(attrs: Mapping[str, Any], settings: Mapping[str, Any]) -> str | None:
    for name, value in settings.items():
        if attrs.get(name) != value:
            setting = name.removesuffix("_digest").replace("_", "-")
            return f"made with another --{setting}" + " or --chroms" * (setting == "include")
    if attrs.get("status") not in ("converged", "empty"):
        return "and did not converge"
    return None if attrs.get("rescaled") else "and is not rescaled"
