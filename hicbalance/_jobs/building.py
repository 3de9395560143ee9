"""Writing new files: each resolution is loaded or coarsened, then written, then balanced."""

from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import NamedTuple

from hicbalance._balance.zoom import lineage, merge_bins
from hicbalance._contacts.coarsen import coarsen
from hicbalance._contacts.extent import ValueSummary
from hicbalance._contacts.level import Level
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.base import HeldMatrix
from hicbalance._formats.sources import Loaded, MapMetadata, Summed
from hicbalance._jobs.captures import common_resolutions
from hicbalance._jobs.cells import convert_cells
from hicbalance._jobs.files import balance_files
from hicbalance._jobs.inputs import Plan, make_plan
from hicbalance._jobs.run import run_tasks
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.sample_names import with_cells
from hicbalance._jobs.stores.base import InPlace, Store
from hicbalance._jobs.stores.choice import in_place, needs_converting, new_file
from hicbalance._jobs.stores.new import Iced, NewFile, SeveralStores
from hicbalance._jobs.tasks import Job, Sample, Task, WholeMap

# Where counts are not whole, an input's resolutions may differ in total by this share, since each
# may have been rounded to single precision.
TOTAL_RTOL = 1e-5


def balance_or_convert(runner: Runner, addresses: Sequence[Address]) -> Job:
    """Store weights in each file or its copy, unless the output is a file of another kind."""
    if not needs_converting(addresses[0].path, runner.request.storing):
        if runner.request.reading.assembly:
            raise OptionError(f"{flag('assembly')} is for a new map. Use `hicbalance convert`.")
        return balance_files(runner, addresses)
    if len(addresses) > 1:
        raise OptionError(f"{flag('output')} takes one file. `hicbalance convert` sums several.")
    return convert(runner, addresses)


def convert(runner: Runner, addresses: Sequence[Address]) -> Job:
    """Sum the inputs into each output, at each resolution, and balance those."""
    storing = runner.request.storing
    if storing.fill:
        raise OptionError(
            f"{flag('fill', True)} adds vectors to an existing .hic file, so it cannot be used "
            "to convert one"
        )
    if not storing.output:
        raise OptionError(f"{flag('output')} must name a file")
    if ".scool" in storing.suffixes:
        yield from convert_cells(runner, with_cells(runner, addresses))
        return
    together = runner.options.together
    if together:
        raise OptionError(
            f"{together} needs several samples, and a conversion makes one, unless its output is "
            "an .scool"
        )
    plan = make_plan(runner, with_cells(runner, addresses))
    # Dask's workers can only read a closed file, so with Dask the files are balanced afterwards.
    balances_afterwards = storing.balance and runner.resources.on_workers
    if balances_afterwards:
        storing = replace(storing, balance=False)
    with ExitStack() as stack:
        files = []
        for path in storing.output:
            files.append(stack.enter_context(new_file(runner, storing, path, plan)))
        texts = []
        if storing.iced:
            texts.append(stack.enter_context(Iced(runner, storing, storing.iced, plan)))
        store = SeveralStores(*files, *texts)
        with closing(ResolutionMaker(runner, plan)) as levels:
            for outcome in run_tasks(runner, levels.tasks(store, files[0]), store):
                if not balances_afterwards:
                    yield outcome
        if balances_afterwards:
            for file in files:
                with reopened(file) as draft:
                    yield from run_tasks(runner, draft.tasks(), SeveralStores(draft, *texts))


def reopened(file: NewFile) -> InPlace:
    """Return the store that adds weights to a new file, which is written but has no name yet."""
    storing = replace(file.runner.request.storing, output=(), force=True)
    store = in_place(file.runner, storing, Address(file.path))
    store.target = file.target
    inputs = _inputs(file.plan)
    with suppress(InputError):  # Whatever is damaged in an input was not needed for the file.
        sizes = [size for size in common_resolutions(inputs) if isinstance(size, int)]
        # Capture Hi-C is detected at the finest resolution, and an input may be finer still.
        if sizes and sizes[0] < min(file.plan.sizes):
            store.belong_to(WholeMap(inputs))
    return store


def _inputs(plan: Plan) -> list[Sample]:
    """Return a matrix of each input that is summed. Its file may have finer resolutions."""
    source = plan.stored[min(plan.stored)]
    if isinstance(source, Summed):
        return [Sample(part.address) for part, _ in source.parts]
    return [Sample(source.address)]


class _Held(NamedTuple):
    """One resolution that has been loaded or coarsened."""

    heading: MapMetadata
    level: Level
    totals: Mapping[str, ValueSummary]  # These are of the stored resolution that it comes from.


class ResolutionMaker:
    """Makes the resolutions of a plan, and holds each while a coarser one still needs it."""

    def __init__(self, runner: Runner, plan: Plan) -> None:
        self._runner = runner
        self._plan = plan
        self._held: dict[int, _Held] = {}
        # This is the size of the first resolution that was loaded, and the extent of its counts.
        self._finest: tuple[int, ValueSummary] | None = None

    def close(self) -> None:
        self._keep_only(set())

    def tasks(self, store: Store, first: NewFile) -> Iterator[Task]:
        """Write each wanted resolution to the store, and yield the task of balancing it.

        The tasks have their addresses in the `first` of the new files.
        """
        plan = self._plan
        parents = lineage(plan.stored, plan.sizes)
        whole = WholeMap(_inputs(plan))
        for size, parent in parents.items():
            address = Address(first.target, first.group(size))
            is_wanted = size in plan.sizes
            self._runner.progress.matrix(str(address if is_wanted else plan.inputs[0]))
            with ExitStack() as open_input:
                if parent:
                    loaded = self._coarsen(size, parent, address)
                else:
                    loaded = self._load(size, open_input)
                heading = self._held[size].heading
                if is_wanted:
                    store.write(size, heading, loaded)
                elif loaded.extra_columns:
                    self._runner.progress.warn(
                        f"{plan.stored[size].address}: left out: "
                        f"{', '.join(loaded.extra_columns)}. Only this resolution has these "
                        f"columns, so add {size} to {flag('resolutions')} to keep them."
                    )
            still_needed = {parents[later] for later in parents if later > size}
            self._keep_only(still_needed | {size})
            if is_wanted:
                matrix = HeldMatrix(heading.genome, loaded.level)
                yield Task(Sample(address, matrix, whole=whole), heading.genome.binsize, size=size)
            self._keep_only(still_needed)

    def _load(self, size: int, open_input: ExitStack) -> Loaded:
        source = self._plan.stored[size]
        heading = source.heading()
        bins = heading.genome.bins
        room = self._runner.room(bins, len(self._plan.fields))
        loaded = open_input.enter_context(source.load(bins, room, self._runner.threads))
        if loaded.facts:
            heading = heading.noting(loaded.facts)
        for name, rows in loaded.facts.items():
            self._runner.facts.setdefault(name, []).extend(rows)
        self._held[size] = _Held(heading, loaded.level, loaded.totals)
        if "count" in loaded.totals:
            self._compare_totals(size, loaded.totals["count"])
        return loaded

    def _compare_totals(self, size: int, counts: ValueSummary) -> None:
        """Warn if the stored resolutions of an input do not hold the same contacts."""
        if self._finest is None:
            self._finest = size, counts
        finest_size, expected = self._finest
        rtol = 0 if expected.whole and counts.whole else TOTAL_RTOL
        if not expected.agrees(counts, rtol):
            self._runner.progress.warn(
                f"the input's counts sum to {counts.total:,} at resolution {size}, "
                f"and to {expected.total:,} at {finest_size}. Each is used as it is."
            )

    def _coarsen(self, size: int, parent_size: int, address: Address) -> Loaded:
        parent = self._held[parent_size]
        fine = parent.level
        progress = self._runner.progress
        progress.stage("coarsening", fine.size)
        genome, new_ids = merge_bins(parent.heading.genome, size // parent_size)
        asked_types = self._plan.fields
        types = {}
        for name, asked in asked_types.items():
            types[name] = fine.types[name] if asked is None else asked
        room = self._runner.room(genome.bins, len(types))
        level = Level(genome.bins, fine.square, types, room, fine.size)
        coarsen(fine, new_ids, level, self._runner.threads)
        for name, asked in asked_types.items():
            used = level.types[name]
            if asked is not None and asked != used:
                progress.warn(
                    f"{address}: {name} is stored as {used}, since {asked} cannot hold it."
                )
        self._held[size] = _Held(parent.heading.for_bins(genome), level, parent.totals)
        return Loaded(level, parent.totals)

    def _keep_only(self, sizes: Set[int | None]) -> None:
        for size in list(self._held):
            if size not in sizes:
                self._held.pop(size).level.close()
