"""The interface between the loop in `run.py` and the places that weights go to."""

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
from hicbalance._formats.sources import Loaded, MapMetadata
from hicbalance._jobs.request import Storing
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Outcome, Sample, Task, WholeMap, are_resolutions

# If today's default would mask at most this share of the bins differently from an earlier
# release's, balancing again is not worth a warning.
MAX_UNREMARKED_MASK_CHANGE = 0.005


class NameTaken(InputError):
    """The name belongs to other weights, so the file is left as it is."""


class Store(ExitStack):
    """A place that weights go to. Entering it refuses what can be refused before a pixel is read.

    The bytes go to `path`, and the user knows the file as `target`. The two differ while a new
    file is staged. That file gets its name when the store is left without an error.
    """

    # Whether a run has failed if no matrix got weights.
    needs_weights = True

    def __init__(self, runner: Runner, storing: Storing, target: Path) -> None:
        super().__init__()
        self.runner = runner
        self.storing = storing
        self.name = storing.name
        self.target = target
        self.path = target

    def __enter__(self) -> Self:
        # Python does not call __exit__ if __enter__ raises, so a staged file would be left behind.
        with ExitStack() as on_error:
            on_error.push(self)
            self.reserve()
            on_error.pop_all()
        return self

    @property
    def is_staged(self) -> bool:
        return self.path != self.target

    @property
    def is_due(self) -> bool:
        """Whether to commit now, and not only at the end of the run."""
        return False

    def stage(self, target: Path, inputs: Sequence[Path]) -> Path:
        """Return the path of a draft that is to become `target`, which must not be an input."""
        inputs = [*inputs, *self.runner.request.side_inputs]
        return self.enter_context(staged(target, force=self.storing.force, inputs=inputs))

    def reserve(self) -> None:
        """Refuse a request that cannot be met, or else stage the files to be written."""

    def write(self, size: int, heading: MapMetadata, loaded: Loaded) -> None:
        """Take the pixels of a new resolution, before its task is run."""

    def current(self, task: Task, outcome: Outcome) -> Outcome | None:
        """Return a task's outcome if the stored weights settle it, or None to have it solved."""
        return None

    def has_weights(self, task: Task) -> bool:
        """Tell whether storing would replace usable weights."""
        return False

    def keeps_old(self, task: Task) -> bool:
        """Tell whether the output is a copy that keeps the input's weights, if it gets no new."""
        return False

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        """Take weights for the next commit, or find that the stored ones are up to date."""
        raise NotImplementedError

    def commit(self) -> None:
        """Store all that has been added since the last commit, or raise and store none of it."""

    def in_order(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Put the outcomes of one commit into the order in which they are reported."""
        return outcomes


class InPlace(Store):
    """The matrices at an address, whose weights go to their own file or to a copy of it.

    `settings` are those of a result that exists already. Without them, the request's apply.
    """

    def __init__(
        self,
        runner: Runner,
        storing: Storing,
        address: Address,
        sizes: Sequence[int] = (),
        settings: Settings | None = None,
    ) -> None:
        super().__init__(runner, storing, address.path)
        self.source = address.path
        self.settings = settings
        self.is_copy = bool(storing.output) and not storing.dry_run
        # Whether weights of the same name may be replaced.
        self.replaces = storing.force or self.is_copy
        self.entries = find_matrices(address, sizes)
        usable = [entry for entry in self.entries if not entry.flaw]
        self.samples = [Sample(Address(self.source, entry.group)) for entry in usable]
        self._whole: WholeMap | None = None
        if are_resolutions(self.source, self.entries):
            self.belong_to(WholeMap(self.samples[:1]))

    def belong_to(self, whole: WholeMap) -> None:
        """Make its matrices the resolutions of one map, so that they share its captured regions."""
        self._whole = whole
        self.samples = [sample._replace(whole=whole) for sample in self.samples]

    def reserve(self) -> None:
        if self.runner.regions.given:
            # Regions that do not fit the file then give one error, and not one for each matrix.
            with self.samples[-1].open() as matrix:
                self.runner.problem(matrix)
        if not self.storing.dry_run:
            self.require_storable()
        if self.is_copy:
            (self.target,) = self.storing.output
            self.path = self.stage(self.target, [self.source])
            self.runner.progress.matrix(f"{self.target}, a copy of {self.source}")
            self.runner.progress.stage("copying")
            copy_file(self.source, self.path)

    def require_storable(self) -> None:
        """Raise if the file cannot take the weights."""

    def tasks(self) -> Iterator[Task]:
        """Yield a task for each matrix, including those that are to be skipped."""
        # The source itself may be the draft of a new file.
        known_as = self.target if self.source == self.path else None
        for entry in self.entries:
            address = Address(self.source, entry.group)
            sample = Sample(address, known_as=known_as, whole=self._whole)
            flaw = f"{entry.state}: {entry.flaw}" if entry.flaw else None
            yield Task(sample, entry.binsize, flaw)


def keep_earlier_weights(outcome: Outcome, old: Result, today: Result) -> Outcome:
    """Keep the weights of an earlier release's default, and warn if today's would be better."""
    outcome = replace(outcome, action="up to date", result=old)
    settings = old.details.settings
    if old.kept and settings and settings.biases_pileups:
        return outcome.warned(bias_warning())
    method = today.details.method
    mask_change = np.mean((old.reasons > 0) != (today.reasons > 0))
    differs = method != old.details.method or mask_change > MAX_UNREMARKED_MASK_CHANGE
    if today.kept and differs:
        return outcome.warned(
            f"its weights keep {old.kept:,} bins. Today's default would do better, with the "
            f"method {method} and {today.kept:,} bins. Use {flag('force', True)} to replace them."
        )
    return outcome
