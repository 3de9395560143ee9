"""Writing a new cooler: each level is loaded or coarsened, written, verified and balanced."""

import time
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hicbalance._balance.zoom import lineage, merge_bins
from hicbalance._contacts.budget import require_room
from hicbalance._contacts.coarsen import coarsen
from hicbalance._contacts.extent import Extent
from hicbalance._contacts.level import Level, load_compiler
from hicbalance._contacts.room import Room, overhead
from hicbalance._errors import HicBalanceError, OptionError, flag
from hicbalance._formats.address import Address, naming
from hicbalance._formats.cooler.create import CoolerWriter, creating
from hicbalance._formats.record import Record
from hicbalance._formats.safe import staged
from hicbalance._formats.sources import Heading, Loaded, Source
from hicbalance._jobs.job import FileJob
from hicbalance._jobs.outcome import NoWeights, Outcome
from hicbalance._jobs.policy import Storing, decide
from hicbalance._jobs.runner import Runner

Fields = Mapping[str, np.dtype[Any] | None]  # The columns to sum, and any types asked for them.


class _Made(NamedTuple):
    heading: Heading
    level: Level
    totals: Mapping[str, Extent]  # Of the stored level that it comes from.


@dataclass
class Conversion:
    """A `Job` that writes the levels of these `sizes`, given those that the input has stored.

    Unless `nested`, there is one level and it is the file's root. `export` gets the balanced
    cooler and a draft of each of `texts`, which appear with it.
    """

    runner: Runner
    storing: Storing
    inputs: Sequence[Path]
    stored: Mapping[int, Source]
    sizes: Collection[int]
    nested: bool = True
    balance: bool = True
    fields: Fields = field(default_factory=lambda: {"count": None})
    texts: Sequence[Path] = ()
    export: Callable[..., None] | None = None
    several = succeeded = False

    def __post_init__(self) -> None:
        if "::" in str(self._output.resolve()):
            raise OptionError(f"{flag('output')} takes a file, and no ::GROUP")
        self.several = len(self.sizes) > 1 or not self.balance
        self._finest: tuple[int, Extent] | None = None  # The first stored level, and its total.
        with naming(self.inputs[0]):
            self._parents = lineage(self.stored, self.sizes)
        # What does not fit the bins is refused now, and not after a long conversion.
        base = self._parents[first := min(self.sizes)] or first
        genome = self.stored[base].heading().genome
        bins, memory = genome.bins, self.runner.resources.memory_bytes
        load_compiler()
        with naming(self.inputs[0]):
            require_room(memory, bins, overhead(bins) if self.balance else 0)
        self.runner.regions.problem(
            merge_bins(genome, first // base)[0] if first > base else genome
        )

    @property
    def _output(self) -> Path:
        assert self.storing.output
        return self.storing.output

    def run(self) -> Generator[Outcome]:
        runner, inputs = self.runner, [*self.inputs, *self.runner.regions.paths]
        # Dask's workers read a closed file. Otherwise the solver gets each level as it is made.
        on_workers = runner.on_workers
        with ExitStack() as stack:
            *drafts, cooler = (
                stack.enter_context(staged(target, force=self.storing.force, inputs=inputs))
                for target in (*self.texts, self._output)
            )
            with creating(cooler, runner.threads, runner.progress, nested=self.nested) as writer:
                outcomes = list(self._build(writer, solve=self.balance and not on_workers))
            if self.balance and on_workers:
                in_place = replace(self.storing, output=None)
                yield from FileJob(runner, Address(cooler), None, in_place, self._output).run()
                outcomes = []
            elif self.balance and self._fruitless(outcomes):
                yield from outcomes
                raise NoWeights("no matrix got weights.", self._output)
            if self.export:
                self.export(cooler, *drafts)
            runner.progress.stage("syncing")
        self.succeeded = True
        yield from outcomes  # Only now, since a failure leaves none of them stored.

    def _fruitless(self, outcomes: Sequence[Outcome]) -> bool:
        strict = self.storing.convergence_policy == "auto" or any(o.error for o in outcomes)
        return strict and not any(outcome.has_weights for outcome in outcomes)

    def _build(self, writer: CoolerWriter, *, solve: bool) -> Iterator[Outcome]:
        held: dict[int, _Made] = {}
        try:
            started = time.perf_counter()
            for size in self._parents:
                address = Address(self._output, f"/resolutions/{size}" if self.nested else "/")
                self.runner.progress.matrix(str(address if size in self.sizes else self.inputs[0]))
                self._make(size, address, held, writer)
                parents = {parent for later, parent in self._parents.items() if later > size}
                _release(held, held.keys() - parents - {size})
                if size in self.sizes:
                    binsize = held[size].heading.genome.binsize
                    outcome = Outcome(address, binsize, "built")
                    outcome = self._solve(outcome, held[size], writer) if solve else outcome
                    yield replace(outcome, seconds=time.perf_counter() - started)
                    started = time.perf_counter()
                _release(held, held.keys() - parents)
        finally:
            _release(held, set(held))

    def _make(
        self, size: int, address: Address, held: dict[int, _Made], writer: CoolerWriter
    ) -> None:
        """Add a level to those that are `held`, and write it if it is wanted."""
        runner, group = self.runner, str(address.group)
        with ExitStack() as stack:
            if parent := self._parents[size]:
                held[size] = self._coarsen(held[parent], size // parent, address)
                loaded = Loaded(held[size].level, held[size].totals)
            else:
                # Sorting is beside the output: the system's temporary folder is often small.
                heading, folder = self.stored[size].heading(), self._output.parent
                bins, work = heading.genome.bins, (runner.threads, runner.progress)
                loaded = stack.enter_context(
                    self.stored[size].load(bins, self._room(bins), folder, *work)
                )
                held[size] = _Made(heading, loaded.level, loaded.totals)
                self._compare(size, loaded.totals)
            if size in self.sizes:
                written = writer.write(group, held[size].heading, loaded.level, loaded.copies)
                _verify(address, loaded, written)
                if loaded.carry:
                    writer.edit(loaded.carry, group)

    def _coarsen(self, parent: _Made, factor: int, address: Address) -> _Made:
        fine, progress = parent.level, self.runner.progress
        progress.stage("coarsening", fine.size)
        genome, ids = merge_bins(parent.heading.genome, factor)
        types = {name: fine.types[name] if t is None else t for name, t in self.fields.items()}
        level = Level(genome.bins, fine.square, types, self._room(genome.bins), fine.size)
        coarsen(fine, ids, level, self.runner.threads, progress)
        for name, asked in self.fields.items():
            if asked is not None and asked != (used := level.types[name]):
                progress.warn(
                    f"{address}: {name} is stored as {used}, since {asked} cannot hold it."
                )
        return _Made(parent.heading.for_bins(genome), level, parent.totals)

    def _room(self, bins: int) -> Room:
        resources, nproc = self.runner.resources, self.runner.threads.size
        limits = resources.memory_bytes, resources.spill_dir, nproc, resources.chunksize
        return Room.of(*limits, bins, len(self.fields))

    def _compare(self, size: int, totals: Mapping[str, Extent]) -> None:
        """Mention a stored level that has lost or gained counts."""
        if total := totals.get("count"):
            finest, expected = self._finest = self._finest or (size, total)
            if not expected.agrees(total, 0 if expected.whole and total.whole else 1e-5):
                self.runner.progress.warn(
                    f"the input's counts sum to {total.total:,} at resolution {size}, "
                    f"and to {expected.total:,} at {finest}. Each is used as it is."
                )

    def _solve(self, built: Outcome, made: _Made, writer: CoolerWriter) -> Outcome:
        runner, (address, binsize) = self.runner, (built.address, built.binsize)
        try:
            with naming(address):
                problem = runner.regions.problem(made.heading.genome)
                result = runner.balance_table(made.level, problem)
        except HicBalanceError as error:
            return replace(built, action="failed", error=error)
        policy, alone = self.storing.convergence_policy, len(self.sizes) == 1
        outcome = decide(address, binsize, result, policy, alone=alone)
        if outcome.result and outcome.action in ("stored", "stored NaN"):
            runner.progress.stage("storing")
            writer.store(str(address.group), Record.of(outcome.result, self.storing.name))
        return outcome


def _verify(address: Address, loaded: Loaded, written: Mapping[str, Extent]) -> None:
    for name, extent in written.items():
        dtype, expected = loaded.level.types[name], loaded.totals[name]
        if not expected.agrees(extent, float(np.finfo(dtype).eps) if dtype.kind == "f" else 0):
            raise HicBalanceError(
                f"{name} would sum to {extent.total:,} as {dtype}, and the input's "
                f"sums to {expected.total:,}. Nothing was written.",
                address,
            )


def _release(held: dict[int, _Made], sizes: Iterable[int]) -> None:
    for size in sizes:
        held.pop(size).level.close()
