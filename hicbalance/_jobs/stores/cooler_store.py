"""Storing weights as a column of a cooler that exists.

If the column is there already, this module decides whether it is up to date, is made again, or
needs --force. Each write waits for the disk, so small matrices are stored in batches.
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
from hicbalance._jobs.stores.base import InPlace, keep_earlier_weights
from hicbalance._jobs.tasks import Balanced, Outcome, Sample, Task

# A batch is stored after this long, which is the most finished work that an interruption loses.
BATCH_SECONDS = 2.0
# A batch is also stored once it has this many bins, which bounds its memory.
BATCH_BINS = 1 << 21
# Storing a matrix of any size takes about as much memory as this many more bins would.
MATRIX_OVERHEAD_BINS = 1 << 14


class CoolerStore(InPlace):
    """Adds a column to each matrix of a .cool, .mcool or .scool file.

    A rerun is a matrix that has the column already, made with the settings of this run.
    """

    def reserve(self) -> None:
        require_column_name(self.name)
        if self.storing.fill:
            raise InputError(f"{flag('fill', True)} is for the vectors of a .hic file", self.source)
        # The reruns, each with the verdict on its old column once that has been checked.
        self._reruns: dict[Address, Verdict | None] = {}
        self._batch: list[Pending] = []
        self._batch_bins = 0
        self._batch_started = time.perf_counter()
        # For each stamp that the file has had, the stamp that our own writes have led to since.
        self._latest_stamps: dict[Stamp, Stamp] = {}
        super().reserve()

    def require_storable(self) -> None:
        if not self.replaces:
            for sample in self.samples:
                self._note_rerun_or_refuse(sample)
        # A file that has only reruns may need no write at all.
        adds_column = len(self._reruns) < len(self.samples)
        if adds_column and not self.is_copy:
            require_writable(self.source)

    def _note_rerun_or_refuse(self, sample: Sample) -> None:
        """If a matrix has the column, note it as a rerun, or refuse it if its settings differ."""
        with sample.open() as matrix:
            if self.name not in matrix.columns():
                return
            if self.settings:
                _require_same_settings(matrix, self.name, self.settings)
            else:
                asked = Settings.asked_in(self.runner.problem(matrix))

                # This reads the pixels, so it is called only if the asked settings leave doubt.
                @cache
                def decided() -> Options:
                    problem, _ = self.runner.decide(sample)
                    return problem.options

                _require_same_settings(matrix, self.name, asked, decided)
        self._reruns[sample.address] = None

    def current(self, task: Task, outcome: Outcome) -> Outcome | None:
        """Check a rerun's column in one pass. If doubt remains, `add` decides after the solve."""
        address = task.sample.address
        if address not in self._reruns:
            return None
        verdict = None
        with task.sample.open() as matrix:
            record = matrix.record(self.name)
            if record is None:
                return None
            genome = self.runner.problem(matrix).genome
            is_checkable = record.reasons is not None or record.is_earlier
            if is_checkable and not task.ready:
                verdict = judge(matrix, genome, record, None, self.runner.threads)
        self._reruns[address] = verdict
        if record.is_earlier:
            old = record.to_result(genome)
            today = self._todays_result(task)
            self._require_earlier_holds(address, record, verdict, today)
            return keep_earlier_weights(outcome, old, today)
        if verdict and verdict.state == "ok" and verdict.mask_holds:
            return replace(outcome, action="up to date", result=record.to_result(genome))
        return None

    def _todays_result(self, task: Task) -> Result:
        if isinstance(task.ready, Balanced):
            return task.ready.result
        return self.runner.balance(task.sample).result

    def _require_earlier_holds(
        self, address: Address, old: Record, verdict: Verdict | None, today: Result
    ) -> None:
        """Refuse an earlier release's column that no longer holds. Only --force replaces one."""
        if verdict:
            holds = verdict.state == "ok" or old.status in ("empty", "impossible")
        else:
            same_group = self.settings is None and old.membership == today.details.membership
            holds = same_group or _is_up_to_date(old, None, today)
        if not holds:
            raise InputError(
                f"an earlier release stored the column '{self.name}', and it is not what this run "
                f"finds. Use {flag('force', True)} to replace it.",
                address,
            )

    def has_weights(self, task: Task) -> bool:
        with task.sample.open() as matrix:
            return not self.storing.dry_run and _has_usable_weights(matrix, self.name)

    def keeps_old(self, task: Task) -> bool:
        if not self.is_copy:
            return False
        with task.sample.open() as matrix:
            return self.name in matrix.columns()

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        address = task.sample.address
        result = outcome.result
        origin = outcome.origin
        assert result
        assert origin
        genome = result.details.genome
        self._batch_bins += MATRIX_OVERHEAD_BINS + len(result.weights)

        if address in self._reruns:
            verdict = self._reruns[address]
            with task.sample.open() as matrix:
                old = matrix.record(self.name)
            if old and _is_up_to_date(old, verdict, result):
                if verdict and verdict.kept:
                    result = old.to_result(genome)
                return replace(outcome, action="up to date", result=result, warnings=())
            if verdict and verdict.state == "stale":
                warning = f"'{self.name}' did not fit the pixels, and is made again."
                outcome = outcome.warned(warning)

        record = Record.of(result, self.name)
        admit = partial(self._require_still_storable, record)
        pending = Pending(str(address.group), record, genome.offsets, origin, admit)
        self._batch.append(pending)
        return outcome

    @property
    def is_due(self) -> bool:
        seconds = time.perf_counter() - self._batch_started
        return seconds > BATCH_SECONDS or self._batch_bins > BATCH_BINS

    def commit(self) -> None:
        batch = [self._with_latest_stamp(pending) for pending in self._batch]
        self._batch = []
        self._batch_bins = 0
        try:
            if batch:
                self.runner.progress.stage("storing")
                new_stamps = store_columns(self.path, batch)
                self._follow_stamps(new_stamps)
        finally:
            self._batch_started = time.perf_counter()

    def _follow_stamps(self, new_stamps: dict[Stamp, Stamp]) -> None:
        """Note how a write of ours has changed the file's stamp."""
        for first, latest in self._latest_stamps.items():
            self._latest_stamps[first] = new_stamps.get(latest, latest)
        self._latest_stamps.update(new_stamps)

    def _with_latest_stamp(self, pending: Pending) -> Pending:
        """Spare the pixels another check, if only our own writes have changed the file."""
        origin = pending.origin
        latest = self._latest_stamps.get(origin.stamp, origin.stamp)
        return pending._replace(origin=origin._replace(stamp=latest))

    def _require_still_storable(self, new: Record, matrix: Matrix) -> None:
        """Repeat the refusals under the file's lock, since another job may have come between."""
        if self.name not in matrix.columns():
            return
        if not self.replaces:
            assert new.settings
            _require_same_settings(matrix, self.name, new.settings)
        may_erase = self.storing.convergence_policy == "store_nan"
        if not new.kept.any() and not may_erase and _has_usable_weights(matrix, self.name):
            raise InputError(f"another job has stored weights as '{self.name}', and they stay.")


def _record_unless_damaged(matrix: Matrix, name: str) -> Record | None:
    """Read a column, or return None if it is damaged. One from a later release still raises."""
    try:
        return matrix.record(name)
    except NewerFormat:
        raise
    except InputError:
        return None


def _has_usable_weights(matrix: Matrix, name: str) -> bool:
    try:
        record = _record_unless_damaged(matrix, name)
    except NewerFormat:
        # We cannot read it, but it must not be erased.
        return True
    return bool(record and record.converged and record.kept.any())


def _require_same_settings(
    matrix: Matrix, name: str, asked: Settings, decided: Callable[[], Options] | None = None
) -> None:
    """Refuse an existing column, unless we wrote it with the `asked` settings.

    A result's settings say what the default decided. A request's do not, so it must also give
    `decided`, which finds that out.
    """
    record = _record_unless_damaged(matrix, name)
    why = ""
    if record and record.ours:
        setting = record.other_setting(asked, decided or (lambda: asked.used))
        if not setting:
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


def _is_up_to_date(old: Record, verdict: Verdict | None, new: Result) -> bool:
    """Tell whether a column has the mask just found, and weights that pass or are the same."""
    if not old.is_whole or old.membership != new.details.membership:
        return False
    if old.reasons is None or not np.array_equal(old.reasons, new.reasons):
        return False
    if verdict and verdict.state == "ok":
        return True
    return np.allclose(old.weights, new.weights, rtol=old.rtol or 0, atol=0, equal_nan=True)
