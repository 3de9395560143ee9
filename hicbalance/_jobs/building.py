"""Writing new files: each level is loaded or coarsened, written, and handed to the loop."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import NamedTuple

from hicbalance._balance.zoom import lineage, merge_bins
from hicbalance._contacts.coarsen import coarsen
from hicbalance._contacts.extent import Extent
from hicbalance._contacts.level import Level
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.base import HeldMatrix
from hicbalance._formats.sources import Heading, Loaded, Summed
from hicbalance._jobs.captures import common_resolutions
from hicbalance._jobs.cells import convert_cells
from hicbalance._jobs.files import balance_files
from hicbalance._jobs.inputs import Plan, make_plan
from hicbalance._jobs.names import with_cells
from hicbalance._jobs.run import run
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.stores.base import InPlace, Store
from hicbalance._jobs.stores.choice import in_place, needs_converting, new_file
from hicbalance._jobs.stores.new import Iced, New, Several
from hicbalance._jobs.tasks import Job, Sample, Task, WholeMap


def balance_or_convert(runner: Runner, addresses: Sequence[Address]) -> Job:
    """Store weights in each file or its copy, unless the output is a file of another kind."""
    if not needs_converting(addresses[0].path, runner.request.storing):
        if runner.request.reading.assembly:
            raise OptionError(f"{flag('assembly')} is for a new map. Use `hicbalance convert`.")
        return balance_files(runner, addresses)
    if addresses[1:]:
        raise OptionError(f"{flag('output')} takes one file. `hicbalance convert` sums several.")
    return convert(runner, addresses)


def convert(runner: Runner, addresses: Sequence[Address]) -> Job:
    storing = runner.request.storing
    if storing.fill:
        raise OptionError(f"{flag('fill', True)} completes a .hic file, and these go to a new file")
    if not storing.output:
        raise OptionError(f"{flag('output')} must name a file")
    if ".scool" in storing.suffixes:
        yield from convert_cells(runner, with_cells(runner, addresses))
        return
    if together := runner.options.together:
        raise OptionError(
            f"{together} needs several samples, and a conversion makes one, unless its output is "
            "an .scool"
        )
    plan = make_plan(runner, with_cells(runner, addresses))
    # Dask's workers read a closed file. Otherwise the solver gets each level as it is made.
    later = storing.balance and runner.resources.on_workers
    now = replace(storing, balance=False) if later else storing
    with ExitStack() as stack:
        files = [stack.enter_context(new_file(runner, now, path, plan)) for path in storing.output]
        texts = [stack.enter_context(Iced(runner, now, storing.iced, plan))] if storing.iced else []
        store = Several(*files, *texts)
        with closing(Levels(runner, plan)) as levels:
            outcomes = run(runner, levels.tasks(store, files[0]), store)
            yield from (outcome for outcome in outcomes if not later)
        for file in files if later else ():
            with reopened(file) as draft:
                yield from run(runner, draft.tasks(), Several(draft, *texts))


def reopened(file: New) -> InPlace:
    """Return the store that adds weights to a new file, which is written but has no name yet."""
    storing = replace(file.runner.request.storing, output=(), force=True)
    store = in_place(file.runner, storing, Address(file.path))
    store.target = file.target
    inputs = _inputs(file.plan)
    with suppress(InputError):  # Whatever is damaged in an input was not needed for the file.
        sizes = [size for size in common_resolutions(inputs) if isinstance(size, int)]
        if sizes and sizes[0] < min(file.plan.sizes):
            store.belong_to(WholeMap(inputs))
    return store


def _inputs(plan: Plan) -> list[Sample]:
    """Return a matrix of each input that is summed. Its file may have a finer one."""
    source = plan.stored[min(plan.stored)]
    parts = [part for part, _ in source.parts] if isinstance(source, Summed) else [source]
    return [Sample(part.address) for part in parts]


class _Made(NamedTuple):
    heading: Heading
    level: Level
    totals: Mapping[str, Extent]  # Of the stored level that it comes from.


class Levels:
    """Holds each level of a plan for as long as a coarser one is still to be made from it."""

    def __init__(self, runner: Runner, plan: Plan) -> None:
        self._runner, self._plan = runner, plan
        self._held: dict[int, _Made] = {}
        self._finest: tuple[int, Extent] | None = None  # The first stored level, and its total.

    def close(self) -> None:
        self._release(set(self._held))

    def tasks(self, store: Store, first: New) -> Iterator[Task]:
        """Write each wanted level to the store, and yield it. The `first` file names it."""
        plan, held = self._plan, self._held
        parents = lineage(plan.stored, plan.sizes)
        whole = WholeMap(_inputs(plan))
        for size, parent in parents.items():
            address, wanted = Address(first.target, first.group(size)), size in plan.sizes
            self._runner.progress.matrix(str(address if wanted else plan.inputs[0]))
            with ExitStack() as stack:
                if parent:
                    held[size] = self._coarsen(held[parent], size // parent, address)
                    loaded = Loaded(held[size].level, held[size].totals)
                else:
                    loaded = self._load(size, stack)
                if wanted:
                    store.write(size, held[size].heading, loaded)
                elif loaded.own:
                    self._runner.progress.warn(
                        f"{plan.stored[size].address}: left out, with the level that has them: "
                        f"{', '.join(loaded.own)}. Add {size} to {flag('resolutions')}."
                    )
            needed = {parent for later, parent in parents.items() if later > size}
            self._release(held.keys() - needed - {size})
            if wanted:
                matrix = HeldMatrix(genome := held[size].heading.genome, loaded.level)
                yield Task(Sample(address, matrix, whole=whole), genome.binsize, size=size)
            self._release(held.keys() - needed)

    def _load(self, size: int, stack: ExitStack) -> Loaded:
        source, progress = self._plan.stored[size], self._runner.progress
        heading = source.heading()
        room = self._runner.room(bins := heading.genome.bins, len(self._plan.fields))
        loaded = stack.enter_context(source.load(bins, room, self._runner.threads))
        heading = heading.noting(loaded.facts) if loaded.facts else heading
        for name, rows in loaded.facts.items():
            self._runner.facts.setdefault(name, []).extend(rows)
        self._held[size] = _Made(heading, loaded.level, loaded.totals)
        if total := loaded.totals.get("count"):
            finest, expected = self._finest = self._finest or (size, total)
            if not expected.agrees(total, 0 if expected.whole and total.whole else 1e-5):
                progress.warn(
                    f"the input's counts sum to {total.total:,} at resolution {size}, "
                    f"and to {expected.total:,} at {finest}. Each is used as it is."
                )
        return loaded

    def _coarsen(self, parent: _Made, factor: int, address: Address) -> _Made:
        fine, progress, fields = parent.level, self._runner.progress, self._plan.fields
        progress.stage("coarsening", fine.size)
        genome, ids = merge_bins(parent.heading.genome, factor)
        types = {name: fine.types[name] if t is None else t for name, t in fields.items()}
        room = self._runner.room(genome.bins, len(fields))
        level = Level(genome.bins, fine.square, types, room, fine.size)
        coarsen(fine, ids, level, self._runner.threads)
        for name, asked in fields.items():
            if asked is not None and asked != (used := level.types[name]):
                progress.warn(
                    f"{address}: {name} is stored as {used}, since {asked} cannot hold it."
                )
        return _Made(parent.heading.for_bins(genome), level, parent.totals)

    def _release(self, sizes: Iterable[int]) -> None:
        for size in sizes:
            self._held.pop(size).level.close()
