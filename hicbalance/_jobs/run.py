"""The one loop of every job: for each matrix solve, decide, store."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from hicbalance._balance.result import Result, with_details
from hicbalance._errors import ConvergenceError, HicBalanceError, flag
from hicbalance._formats.address import rename
from hicbalance._jobs.request import Policy
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.stores.base import Store, Taken
from hicbalance._jobs.tasks import NO_CONTACTS, STORED, Outcome, Spool, Task, is_empty_cell


class NoWeights(ConvergenceError):
    """Every matrix of a file failed or was empty, and each has said why."""


def run(runner: Runner, tasks: Iterable[Task], store: Store) -> Iterator[Outcome]:
    """Yield each outcome once its weights are in the store.

    A run that gives no weights changes nothing. So matrices without any wait until one has some.
    """
    storing = store.storing
    is_strict = store.needs_weights and storing.balance and storing.convergence_policy == "auto"
    has_weights = False
    has_failed = False
    batch: list[Outcome] = []
    with closing(Spool(runner.resources.spill_dir)) as spool:
        waiting = _Waiting(store, spool)
        for task, outcome in _attempts(runner, tasks, store):
            has_weights |= outcome.has_weights or outcome.action == "up to date"
            has_failed |= outcome.error is not None
            if is_strict and not has_weights:
                waiting.hold(task, outcome)
                continue
            for added in waiting.release():
                batch.append(added)
                yield from _commit_if_due(store, batch)
            batch.append(_add(store, task, outcome))
            yield from _commit_if_due(store, batch)
        yield from _commit(store, batch)
        yield from waiting.withdraw()
    if store.needs_weights and not has_weights and (is_strict or has_failed):
        raise NoWeights("no matrix got weights.", store.target)


class _Waiting:
    """The matrices without weights, from before the first that has some. Results wait on disk."""

    def __init__(self, store: Store, spool: Spool) -> None:
        self._store, self._spool = store, spool
        self._held: list[tuple[Task | None, Outcome]] = []  # With no task, it has been added.

    def hold(self, task: Task, outcome: Outcome) -> None:
        if task.sample.held:
            # These pixels are those of a new file, and are gone with the next task. That file is
            # thrown away unless some matrix gets weights, so it can take them at once.
            added = _add(self._store, task, outcome)
            self._held.append((None, self._spool.park(added)))
        else:
            self._held.append((task._replace(ready=None), self._spool.park(outcome)))

    def release(self) -> Iterator[Outcome]:
        """Add them to the store, now that the run stands."""
        held, self._held = self._held, []
        for task, parked in held:
            outcome = self._spool.fetch(parked)
            yield _add(self._store, task, outcome) if task else outcome

    def withdraw(self) -> Iterator[Outcome]:
        """Yield those that are left, as not stored."""
        alone = sum(outcome.action != "skipped" for _, outcome in self._held) == 1
        for _, parked in self._held:
            yield _fruitless(self._spool.fetch(parked), alone)


def is_failure(result: Result, policy: Policy, *, alone: bool = False) -> bool:
    """Tell whether the policy takes a result for an error. It may be `alone` in its file."""
    excused = policy == "auto" and result.status == "empty" and not alone
    return not (result.converged or excused) and policy in ("auto", "error")


def _attempts(
    runner: Runner, tasks: Iterable[Task], store: Store
) -> Iterator[tuple[Task, Outcome]]:
    started = time.perf_counter()  # The making of a task counts too, since it may build a level.
    said: set[str] = set()
    for task in tasks:
        outcome = Outcome(task.sample.address._replace(path=store.target), task.binsize, "built")
        try:
            outcome = _solve(runner, task, store, outcome)
            if store.storing.describes and outcome.result and not outcome.result.details.library:
                outcome = replace(outcome, result=runner.described(task.sample, outcome.result))
        except HicBalanceError as error:
            rename(error, store.path, store.target)
            outcome = outcome.failed(error)
        if task.sample.whole:
            outcome = _without_repeats(outcome, said)
        if outcome.action in ("discarded", "failed") and store.keeps_old(task):
            outcome = outcome.warned(f"the input's own column '{store.name}' is left in any copy.")
        yield task, replace(outcome, seconds=time.perf_counter() - started)
        started = time.perf_counter()


def _solve(runner: Runner, task: Task, store: Store, outcome: Outcome) -> Outcome:
    if task.flaw:
        return replace(outcome, action="skipped").warned(f"skipped, because it is {task.flaw}.")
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
    if is_empty_cell(outcome.address, origin):
        result = replace(result, message=NO_CONTACTS)
    return outcome if result.converged else _decide(task, outcome, result, store)


def _decide(task: Task, outcome: Outcome, result: Result, store: Store) -> Outcome:
    """Apply the convergence policy to a result that has not converged."""
    policy = store.storing.convergence_policy
    if is_failure(result, policy):
        return outcome.failed(ConvergenceError(result.message, outcome.address))
    if policy == "discard":
        return replace(outcome, action="discarded").warned(result.message)
    if policy == "store_final" and result.kept:
        return outcome.warned(result.message)
    if policy != "store_nan" and store.has_weights(task):
        kept = f"Its old weights stay: only {flag('convergence_policy', 'store_nan')} erases them."
        return outcome.failed(ConvergenceError(f"{result.message} {kept}", outcome.address))
    blank = replace(result, weights=np.full(len(result.weights), np.nan))
    blank = with_details(blank, stderr=None)
    return replace(outcome, action="stored NaN", result=blank).warned(result.message)


def _fruitless(outcome: Outcome, alone: bool) -> Outcome:
    """Withdraw a column of NaN. If it is the only matrix, its warning becomes the error."""
    if outcome.action not in STORED or not (result := outcome.result):
        return outcome
    if not alone:
        return replace(outcome, action="discarded")
    error = ConvergenceError(result.message, outcome.address)
    return replace(outcome, warnings=result.warnings).failed(error)


def _add(store: Store, task: Task, outcome: Outcome) -> Outcome:
    if outcome.action not in STORED:
        return outcome
    if store.storing.dry_run:
        return replace(outcome, action="dry run")
    started = time.perf_counter()
    try:
        outcome = store.add(task, outcome)
    except HicBalanceError as error:
        if store.is_staged or isinstance(error, Taken):
            raise
        outcome = outcome.failed(error)
    return replace(outcome, seconds=outcome.seconds + time.perf_counter() - started)


def _commit_if_due(store: Store, batch: list[Outcome]) -> Iterator[Outcome]:
    if store.is_due:
        yield from _commit(store, batch)


def _commit(store: Store, batch: list[Outcome]) -> Iterator[Outcome]:
    """Store what has been added. A failure ends the job only if its file is whole or absent."""
    started, failure = time.perf_counter(), None
    try:
        store.commit()
    except HicBalanceError as error:
        if store.is_staged:
            raise
        failure = error
    share = (time.perf_counter() - started) / max(1, sum(o.action in STORED for o in batch))
    outcomes = store.in_order(batch.copy())
    batch.clear()
    for outcome in outcomes:
        if outcome.action in STORED:
            outcome = replace(outcome, seconds=outcome.seconds + share)
            outcome = outcome.failed(failure) if failure else outcome
        yield outcome


def _without_repeats(outcome: Outcome, said: set[str]) -> Outcome:
    """Say what has been found of a map only at the first of its resolutions that shows it."""
    findings = set(outcome.result.details.findings) if outcome.result else set()
    warnings = tuple(line for line in outcome.warnings if line not in findings & said)
    said |= findings.intersection(warnings)
    return replace(outcome, warnings=warnings)
