"""Columns in a cooler that exists, and whether an old one may stay, is made again or needs --force.

A store waits for the disk, so small matrices are stored together.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from hicbalance._balance.options import Options
from hicbalance._balance.result import Result
from hicbalance._balance.settings import Settings
from hicbalance._errors import InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.base import Matrix
from hicbalance._formats.cooler.matrix import Pending, store_columns
from hicbalance._formats.record import NewerFormat, Record, require_column_name
from hicbalance._formats.safe import Stamp, require_writable
from hicbalance._jobs.check.cooler_check import judge
from hicbalance._jobs.check.verdicts import Verdict
from hicbalance._jobs.stores.base import InPlace, left_as_it_is
from hicbalance._jobs.tasks import Balanced, Outcome, Sample, Task

# An interrupted run loses at most this much finished work.
BATCH_SECONDS = 2.0
BATCH_BINS = 1 << 21
MATRIX_BINS = 1 << 14  # Storing a matrix of any size takes the memory of about this many bins.


class CoolerStore(InPlace):
    def reserve(self) -> None:
        require_column_name(self.name)
        if self.storing.fill:
            raise InputError(f"{flag('fill', True)} is for the vectors of a .hic file", self.source)
        self._reruns: dict[Address, Verdict | None] = {}
        self._pending: list[Pending] = []
        self._moves: dict[Stamp, Stamp] = {}  # The last stamp that our stores led to from each.
        self._since, self._bins = time.perf_counter(), 0
        super().reserve()

    def refuse(self) -> None:
        for sample in () if self.replaces else self.samples:
            with sample.open() as matrix:
                if self.name in matrix.columns():
                    self._require_rerun(sample, matrix)
                    self._reruns[sample.address] = None
        if not self.is_copy and len(self._reruns) < len(self.samples):
            require_writable(self.source)

    def _require_rerun(self, sample: Sample, matrix: Matrix) -> None:
        """Refuse an existing column. The pixels are read only if its settings leave doubt."""
        if self.settings:
            _require_rerun(matrix, self.name, self.settings)
            return
        asked = Settings.asked_in(self.runner.problem(matrix))
        decided = cache(lambda: self.runner.decide(sample)[0].options)
        _require_rerun(matrix, self.name, asked, decided)

    def current(self, task: Task, outcome: Outcome) -> Outcome | None:
        """Judge a column of the same settings by one pass. If that leaves doubt, `add` decides."""
        if task.sample.address not in self._reruns:
            return None
        runner, verdict = self.runner, None
        with task.sample.open() as matrix:
            if (record := matrix.record(self.name)) is None:
                return None
            genome = runner.problem(matrix).genome
            if not task.ready and (record.reasons is not None or record.is_earlier):
                verdict = judge(matrix, genome, record, None, runner.threads)
        self._reruns[task.sample.address] = verdict
        if record.is_earlier:
            return left_as_it_is(
                outcome, record.to_result(genome), self._today(task, record, verdict)
            )
        if verdict and verdict.state == "ok" and verdict.mask_holds:
            return replace(outcome, action="up to date", result=record.to_result(genome))
        return None

    def _today(self, task: Task, old: Record, verdict: Verdict | None) -> Result:
        """Solve a matrix whose column an earlier release stored. Only --force replaces that."""
        today = (
            task.ready if isinstance(task.ready, Balanced) else self.runner.balance(task.sample)
        ).result
        if verdict:
            holds = verdict.state == "ok" or old.status in ("empty", "impossible")
        else:
            same_group = self.settings is None and old.membership == today.details.membership
            holds = same_group or _is_current(old, None, today)
        if not holds:
            raise InputError(
                f"an earlier release stored the column '{self.name}', and it is not what this run "
                f"finds. Use {flag('force', True)} to replace it.",
                task.sample.address,
            )
        return today

    def has_weights(self, task: Task) -> bool:
        with task.sample.open() as matrix:
            return not self.storing.dry_run and _is_usable(matrix, self.name)

    def keeps_old(self, task: Task) -> bool:
        if not self.is_copy:
            return False
        with task.sample.open() as matrix:
            return self.name in matrix.columns()

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        address, result, origin = task.sample.address, outcome.result, outcome.origin
        assert result
        assert origin
        self._bins += MATRIX_BINS + len(result.weights)
        if address in self._reruns:
            with task.sample.open() as matrix:
                old, verdict = matrix.record(self.name), self._reruns[address]
            if old and _is_current(old, verdict, result):
                result = (
                    old.to_result(result.details.genome) if verdict and verdict.kept else result
                )
                return replace(outcome, action="up to date", result=result, warnings=())
            if verdict and verdict.state == "stale":
                outcome = outcome.warned(
                    f"'{self.name}' did not fit the pixels, and is made again."
                )
        record = Record.of(result, self.name)
        offsets = result.details.genome.offsets
        admit = partial(self._admit, record)
        self._pending.append(Pending(str(address.group), record, offsets, origin, admit))
        return outcome

    @property
    def is_due(self) -> bool:  # type: ignore[override]
        return time.perf_counter() - self._since > BATCH_SECONDS or self._bins > BATCH_BINS

    def commit(self) -> None:
        pending, self._pending, self._bins = self._pending, [], 0
        try:
            if pending:
                self.runner.progress.stage("storing")
                moved = store_columns(self.path, [*map(self._restamped, pending)])
                earlier = {old: moved.get(now, now) for old, now in self._moves.items()}
                self._moves = earlier | moved
        finally:
            self._since = time.perf_counter()

    def _restamped(self, pending: Pending) -> Pending:
        """Spare the pixels another check, where only our own stores have changed the file."""
        mark = self._moves.get(pending.origin.stamp, pending.origin.stamp)
        return pending._replace(origin=pending.origin._replace(stamp=mark))

    def _admit(self, new: Record, matrix: Matrix) -> None:
        """Test again, under the lock, what allowed the store. Another job may have come between."""
        if self.name not in matrix.columns():
            return
        if not self.replaces:
            assert new.settings
            _require_rerun(matrix, self.name, new.settings)
        erases = not new.kept.any() and self.storing.convergence_policy != "store_nan"
        if erases and _is_usable(matrix, self.name):
            raise InputError(f"another job has stored weights as '{self.name}', and they stay.")


def _readable(matrix: Matrix, name: str) -> Record | None:
    try:
        return matrix.record(name)
    except NewerFormat:
        raise
    except InputError:
        return None


def _is_usable(matrix: Matrix, name: str) -> bool:
    try:
        record = _readable(matrix, name)
    except NewerFormat:
        return True
    return bool(record and record.converged and record.kept.any())


def _require_rerun(
    matrix: Matrix, name: str, asked: Settings, decided: Callable[[], Options] | None = None
) -> None:
    """Refuse an existing column, unless we wrote it with these settings.

    Those of a result say what was decided. For those of a request, `decided` must find it out.
    """
    why, record = "", _readable(matrix, name)
    if record and record.ours:
        if not (setting := record.other_setting(asked, decided or (lambda: asked.used))):
            return
        why = f", made with another {flag(setting)}"
        if setting == "include":
            why += f" or {flag('chroms')}"
        elif setting == "scale" and not record.rescaled:
            why += ", and is not rescaled"
    raise InputError(
        f"the column '{name}' exists{why}. Use {flag('force', True)} to replace it, or "
        f"{flag('name')} for a new one."
    )


def _is_current(old: Record, verdict: Verdict | None, fresh: Result) -> bool:
    """Tell whether a column has the mask just found, and weights that pass or are the same."""
    same_parts = (
        old.is_whole and old.membership == fresh.details.membership and old.reasons is not None
    )
    if not (same_parts and np.array_equal(old.reasons, fresh.reasons)):  # type: ignore[arg-type]
        return False
    close = np.allclose(old.weights, fresh.weights, rtol=old.rtol or 0, atol=0, equal_nan=True)
    return close or bool(verdict and verdict.state == "ok")
