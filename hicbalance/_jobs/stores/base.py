"""What the loop may ask of the place that weights go to."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from hicbalance._balance.advice import bias_warning
from hicbalance._balance.result import Result
from hicbalance._balance.settings import Settings
from hicbalance._errors import InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.files import find_matrices
from hicbalance._formats.safe import copy_file, staged
from hicbalance._formats.sources import Heading, Loaded
from hicbalance._jobs.request import Storing
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Outcome, Sample, Task, WholeMap, are_resolutions

NOTABLE = 0.005  # The share of the bins from which another mask is worth a run.


class Taken(InputError):
    """The name belongs to other weights, so the file is left as it is."""


class Store(ExitStack):
    """Entering it refuses what can be refused before a pixel is read.

    The bytes go to `path`, and the user knows them as `target`. The two differ while a new file
    is staged. It gets its name when the store is left without an error.
    """

    is_due = False  # Whether to commit now, and not only at the end.
    needs_weights = True  # Whether a run has failed if no matrix got any.

    def __init__(self, runner: Runner, storing: Storing, target: Path) -> None:
        super().__init__()
        self.runner, self.storing, self.name = runner, storing, storing.name
        self.path = self.target = target

    def __enter__(self) -> Self:
        with ExitStack() as on_error:
            on_error.push(self)
            self.reserve()
            on_error.pop_all()
        return self

    @property
    def is_staged(self) -> bool:
        return self.path != self.target

    def stage(self, target: Path, inputs: Sequence[Path]) -> Path:
        inputs = [*inputs, *self.runner.request.side_inputs]
        return self.enter_context(staged(target, force=self.storing.force, inputs=inputs))

    def reserve(self) -> None:
        """Refuse, or else stage the files to be written."""

    def write(self, size: int, heading: Heading, loaded: Loaded) -> None:
        """Take the pixels of a new level, before its task is run."""

    def current(self, task: Task, outcome: Outcome) -> Outcome | None:
        """Return what becomes of a task, if that is known without solving it."""
        return None

    def has_weights(self, task: Task) -> bool:
        """Tell whether storing would replace usable weights."""
        return False

    def keeps_old(self, task: Task) -> bool:
        """Tell whether a copy has the input's weights here, unless it gets new ones."""
        return False

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        """Take weights for the next commit, or find that they are up to date."""
        raise NotImplementedError

    def commit(self) -> None:
        """Store all that has been added since the last time, or raise and store none of it."""

    def in_order(self, outcomes: list[Outcome]) -> list[Outcome]:
        return outcomes


class InPlace(Store):
    """The matrices at an address, whose weights go to their own file or to a copy of it.

    A result that is at hand brings its own `settings`. Otherwise they are the request's.
    """

    def __init__(
        self, runner: Runner, storing: Storing, address: Address,
        sizes: Sequence[int] = (), settings: Settings | None = None,
    ) -> None:  # fmt: skip
        super().__init__(runner, storing, address.path)
        self.source, self.settings = address.path, settings
        self.is_copy = bool(storing.output) and not storing.dry_run
        self.replaces = storing.force or self.is_copy
        self.entries = find_matrices(address, sizes)
        self.samples = [Sample(Address(self.source, e.group)) for e in self.entries if not e.flaw]
        self._whole: WholeMap | None = None
        if are_resolutions(self.source, self.entries):
            self.belong_to(WholeMap(self.samples[:1]))

    def belong_to(self, whole: WholeMap) -> None:
        """Have all its matrices follow what is found of one map."""
        self._whole = whole
        self.samples = [sample._replace(whole=whole) for sample in self.samples]

    def reserve(self) -> None:
        if self.runner.regions.given:  # A BED file that fits no matrix is one error, not one each.
            with self.samples[-1].open() as matrix:
                self.runner.problem(matrix)
        if not self.storing.dry_run:
            self.refuse()
        if self.is_copy:
            (self.target,) = self.storing.output
            self.path = self.stage(self.target, [self.source])
            self.runner.progress.matrix(f"{self.target}, a copy of {self.source}")
            self.runner.progress.stage("copying")
            copy_file(self.source, self.path)

    def refuse(self) -> None:
        """Raise if the file cannot take the weights."""

    def tasks(self) -> Iterator[Task]:
        for entry in self.entries:
            flaw = entry.flaw and f"{entry.state}: {entry.flaw}"
            known_as = self.target if self.source == self.path else None
            sample = Sample(Address(self.source, entry.group), known_as=known_as, whole=self._whole)
            yield Task(sample, entry.binsize, flaw)


def left_as_it_is(outcome: Outcome, old: Result, today: Result) -> Outcome:
    """Keep weights of an earlier release's default, and say if today's would do better."""
    outcome = replace(outcome, action="up to date", result=old)
    if old.kept and old.details.settings and old.details.settings.biases_pileups:
        return outcome.warned(bias_warning())
    method, differing = today.details.method, np.mean((old.reasons > 0) != (today.reasons > 0))
    if today.kept and (method != old.details.method or differing > NOTABLE):
        return outcome.warned(
            f"its weights keep {old.kept:,} bins. Today's default would do better, with the "
            f"method {method} and {today.kept:,} bins. Use {flag('force', True)} to replace them."
        )
    return outcome
