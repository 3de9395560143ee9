"""The loop that every job ends in: solve each matrix, apply the convergence policy, and store."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hicbalance._balance.result import Result, with_details
from hicbalance._errors import ConvergenceError, HicBalanceError, flag
from hicbalance._formats.address import rename
from hicbalance._jobs.request import Policy
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.spool import Spool
from hicbalance._jobs.stores.base import NameTaken, Store
from hicbalance._jobs.tasks import NO_CONTACTS, STORED, Outcome, Task, is_empty_cell


class NoWeights(ConvergenceError):
    """Every matrix of a file failed or was empty, and each has said why."""


def run_tasks(runner: Runner, tasks: Iterable[Task], store: Store) -> Iterator[Outcome]:
    """Yield each task's outcome once its weights are in the store.

    Under the default policy, a run that gives no weights at all changes nothing. So matrices
    without weights wait until another has some.
    """
    storing = store.storing
    must_give_weights = (
        store.needs_weights and storing.balance and storing.convergence_policy == "auto"
    )
    any_has_weights = False
    any_has_failed = False
    batch = _Batch(store)
    with closing(Spool(runner.resources.spill_dir)) as spool:
        waiting = _Waiting(store, spool)
        for task, outcome in _attempts(runner, tasks, store):
            if outcome.has_weights or outcome.action == "up to date":
                any_has_weights = True
            if outcome.error is not None:
                any_has_failed = True
            if must_give_weights and not any_has_weights:
                waiting.hold(task, outcome)
                continue
            for released in waiting.release():
                batch.append(released)
                yield from batch.commit_if_due()
            batch.append(_add(store, task, outcome))
            yield from batch.commit_if_due()
        yield from batch.commit()
        yield from waiting.withdraw()
    if any_has_weights or not store.needs_weights:
        return
    if must_give_weights or any_has_failed:
        raise NoWeights("no matrix got weights.", store.target)


def is_failure(result: Result, policy: Policy, *, alone: bool = False) -> bool:
    """Tell whether the convergence policy takes a result for an error.

    The default policy excuses an empty matrix, unless that is `alone` in its file.
    """
    if result.converged:
        return False
    if policy == "auto":
        return alone or result.status != "empty"
    return policy == "error"


def _attempts(
    runner: Runner, tasks: Iterable[Task], store: Store
) -> Iterator[tuple[Task, Outcome]]:
    """Solve each task, and turn an error into a failed outcome. Nothing is stored yet."""
    # The clock runs while a task is being made, since that may build a new resolution.
    started = time.perf_counter()
    reported_findings: set[str] = set()
    for task in tasks:
        address = task.sample.address._replace(path=store.target)
        outcome = Outcome(address, task.binsize, "built")
        try:
            outcome = _solve(runner, task, store, outcome)
            if store.storing.describes:
                outcome = _with_library(runner, task, outcome)
        except HicBalanceError as error:
            rename(error, store.path, store.target)
            outcome = outcome.failed(error)
        if task.sample.whole:
            outcome = _without_repeated_findings(outcome, reported_findings)
        if outcome.action in ("discarded", "failed") and store.keeps_old(task):
            outcome = outcome.warned(f"the input's own column '{store.name}' is left in any copy.")
        yield task, replace(outcome, seconds=time.perf_counter() - started)
        started = time.perf_counter()


def _solve(runner: Runner, task: Task, store: Store, outcome: Outcome) -> Outcome:
    """Fill in a task's outcome, and balance its matrix if that is needed."""
    if task.flaw:
        skipped = replace(outcome, action="skipped")
        return skipped.warned(f"skipped, because it is {task.flaw}.")
    if isinstance(task.ready, HicBalanceError):
        raise task.ready
    if not store.storing.balance:
        return outcome
    if not task.ready:
        runner.progress.matrix(str(outcome.address))
    if current := store.current(task, outcome):
        return current

    result, origin = task.ready or runner.balance(task.sample, task.problem)
    outcome = replace(outcome, action="stored", result=result, origin=origin)
    outcome = outcome.warned(*result.warnings)
    if result.converged:
        return outcome
    if is_empty_cell(outcome.address, origin):
        result = replace(result, message=NO_CONTACTS)
    return _apply_policy(task, outcome, result, store)


def _apply_policy(task: Task, outcome: Outcome, result: Result, store: Store) -> Outcome:
    """Apply the convergence policy to a result that has not converged."""
    policy = store.storing.convergence_policy
    if is_failure(result, policy):
        return outcome.failed(ConvergenceError(result.message, outcome.address))
    if policy == "discard":
        return replace(outcome, action="discarded").warned(result.message)
    if policy == "store_final" and result.kept:
        return outcome.warned(result.message)

    # All that is left to store is a column of NaN.
    if policy != "store_nan" and store.has_weights(task):
        erasing = flag("convergence_policy", "store_nan")
        message = f"{result.message} Its old weights stay: only {erasing} erases them."
        return outcome.failed(ConvergenceError(message, outcome.address))
    all_nan = replace(result, weights=np.full(len(result.weights), np.nan))
    all_nan = with_details(all_nan, stderr=None)
    return replace(outcome, action="stored NaN", result=all_nan).warned(result.message)


def _with_library(runner: Runner, task: Task, outcome: Outcome) -> Outcome:
    """Measure the library's figures, if the solve has not done so on its way."""
    if not outcome.result or outcome.result.details.library:
        return outcome
    return replace(outcome, result=runner.described(task.sample, outcome.result))


def _without_repeated_findings(outcome: Outcome, reported: set[str]) -> Outcome:
    """Warn of a finding about a whole map only at the first resolution that shows it.

    The findings that this outcome is the first to report are added to `reported`.
    """
    findings = set(outcome.result.details.findings) if outcome.result else set()
    repeated = findings & reported
    warnings = tuple(warning for warning in outcome.warnings if warning not in repeated)
    reported.update(findings.intersection(warnings))
    return replace(outcome, warnings=warnings)


def _add(store: Store, task: Task, outcome: Outcome) -> Outcome:
    """Give an outcome's weights, if it has any, to the store for its next commit."""
    if outcome.action not in STORED:
        return outcome
    if store.storing.dry_run:
        return replace(outcome, action="dry run")
    started = time.perf_counter()
    try:
        outcome = store.add(task, outcome)
    except HicBalanceError as error:
        # A new file is whole or absent, and a name that is taken stops all of a file's matrices.
        if store.is_staged or isinstance(error, NameTaken):
            raise
        outcome = outcome.failed(error)
    seconds = time.perf_counter() - started
    return replace(outcome, seconds=outcome.seconds + seconds)


class _Batch:
    """The outcomes since the store's last commit. They become final with the next one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._outcomes: list[Outcome] = []

    def append(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)

    def commit_if_due(self) -> Iterator[Outcome]:
        if self._store.is_due:
            yield from self.commit()

    def commit(self) -> Iterator[Outcome]:
        """Commit the store, and yield the outcomes. A failure ends the job only for a new file."""
        started = time.perf_counter()
        failure = None
        try:
            self._store.commit()
        except HicBalanceError as error:
            if self._store.is_staged:
                raise
            failure = error
        seconds = time.perf_counter() - started

        outcomes = self._store.in_order(self._outcomes)
        self._outcomes = []
        stored = sum(outcome.action in STORED for outcome in outcomes)
        for outcome in outcomes:
            if outcome.action in STORED:
                outcome = replace(outcome, seconds=outcome.seconds + seconds / stored)
                if failure:
                    outcome = outcome.failed(failure)
            yield outcome


class _Held(NamedTuple):
    # The outcome's result is in the spool.
    outcome: Outcome
    # The task with which to add the outcome to the store, or None if it has been added.
    task: Task | None


class _Waiting:
    """The matrices without weights that come before the first one with weights."""

    def __init__(self, store: Store, spool: Spool) -> None:
        self._store = store
        self._spool = spool
        self._held: list[_Held] = []

    def hold(self, task: Task, outcome: Outcome) -> None:
        if task.sample.held:
            # These pixels are those of a new file, and are gone with the next task. That file is
            # thrown away unless some matrix gets weights, so it can take the outcome at once.
            outcome = _add(self._store, task, outcome)
            unfinished = None
        else:
            unfinished = task._replace(ready=None)
        self._held.append(_Held(self._spool.take_result(outcome), unfinished))

    def release(self) -> Iterator[Outcome]:
        """Add the waiting matrices to the store, now that another one has weights."""
        released = self._held
        self._held = []
        for held in released:
            outcome = self._spool.restore_result(held.outcome)
            if held.task:
                outcome = _add(self._store, held.task, outcome)
            yield outcome

    def withdraw(self) -> Iterator[Outcome]:
        """Yield the matrices that are still waiting at the end, as not stored."""
        attempted = sum(held.outcome.action != "skipped" for held in self._held)
        for held in self._held:
            outcome = self._spool.restore_result(held.outcome)
            yield _withdrawn(outcome, alone=attempted == 1)


def _withdrawn(outcome: Outcome, *, alone: bool) -> Outcome:
    """Take back a column of NaN. If its matrix is the only one, its warning becomes the error."""
    result = outcome.result
    if outcome.action not in STORED or not result:
        return outcome
    if not alone:
        return replace(outcome, action="discarded")
    error = ConvergenceError(result.message, outcome.address)
    return replace(outcome, warnings=result.warnings).failed(error)
