"""New files, which take the pixels too, and are whole or absent."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address
from hicbalance._formats.cooler.create import creating
from hicbalance._formats.record import Record, require_valid_name
from hicbalance._formats.sources import Heading, Loaded
from hicbalance._formats.text.hicpro import write_iced
from hicbalance._jobs.inputs import Plan
from hicbalance._jobs.request import Storing
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.stores.base import Store
from hicbalance._jobs.tasks import Outcome, Task


class New(Store):
    def __init__(self, runner: Runner, storing: Storing, target: Path, plan: Plan) -> None:
        super().__init__(runner, storing, target)
        self.plan = plan

    def group(self, size: int) -> str:
        return f"/resolutions/{size}"


class NewCooler(New):
    """An .mcool, or else a .cool whose root is the one level."""

    def reserve(self) -> None:
        require_valid_name(self.name)
        self.path = self.stage(self.target, self.plan.inputs)
        self._open = self.enter_context(ExitStack())
        self._writer = self._open.enter_context(
            creating(self.path, self.runner.threads, nested=self._nested)
        )

    @property
    def _nested(self) -> bool:
        return {".cool": False, ".mcool": True}.get(self.target.suffix.lower(), self.plan.nested)

    def group(self, size: int) -> str:
        return super().group(size) if self._nested else "/"

    def write(self, size: int, heading: Heading, loaded: Loaded) -> None:
        group = self.group(size)
        for name, extent in self._writer.write(group, heading, loaded.level, loaded.copies).items():
            dtype, expected = loaded.level.types[name], loaded.totals[name]
            if not expected.agrees(extent, float(np.finfo(dtype).eps) if dtype.kind == "f" else 0):
                raise HicBalanceError(
                    f"{name} would sum to {extent.total:,} as {dtype}, and the input's "
                    f"sums to {expected.total:,}. Nothing was written.",
                    Address(self.target, group),
                )
        if loaded.carry:
            self._writer.edit(loaded.carry, group)

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        assert outcome.result
        self.runner.progress.stage("storing")
        self._writer.store(self.group(task.size), Record.of(outcome.result, self.name))
        return outcome

    def commit(self) -> None:
        self.runner.progress.stage("syncing")
        self._open.close()


class Iced(New):
    """HiC-Pro's normalised triplets and biases, for the level of its own matrix."""

    def reserve(self) -> None:
        self._drafts = [self.stage(path, self.plan.inputs) for path in self.storing.written[-2:]]
        self._ids = self.plan.stored[min(self.plan.stored)].heading().ids
        self._drafts[0].touch()  # These stand if that level gets no weights.
        np.savetxt(self._drafts[1], np.full(len(self._ids), np.nan))

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        own = outcome.address.group in ("/", self.group(min(self.plan.stored)))
        if own and outcome.result and outcome.result.kept:
            with task.sample.open() as matrix:
                write_iced(matrix, outcome.result.weights, self._ids, *self._drafts)
        return outcome


class Several(Store):
    """Stores that get the same pixels and weights. The first one names the matrices."""

    def __init__(self, first: Store, *others: Store) -> None:
        super().__init__(first.runner, first.storing, first.target)
        self.stores: Sequence[Store] = first, *others
        self.path = first.path

    def write(self, size: int, heading: Heading, loaded: Loaded) -> None:
        for store in self.stores:
            store.write(size, heading, loaded)

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        for store in self.stores:
            outcome = store.add(task, outcome)
        return outcome

    def commit(self) -> None:
        for store in self.stores:
            store.commit()
