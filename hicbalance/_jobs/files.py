"""Balancing the matrices of files that exist, each in place or in a copy."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from hicbalance._balance.zoom import bin_sizes
from hicbalance._contacts.budget import HELD_BYTES_PER_BIN, require_room
from hicbalance._errors import ConvergenceError, HicBalanceError, OptionError, StorageError, flag
from hicbalance._formats.address import Address, naming, rename
from hicbalance._formats.safe.access import kept_open
from hicbalance._jobs.groups import Group, by_bin_size, make_groups
from hicbalance._jobs.run import is_failure, run_tasks
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.spool import Spool
from hicbalance._jobs.stores.base import InPlace
from hicbalance._jobs.stores.choice import in_place
from hicbalance._jobs.tasks import STORED, Job, Outcome, Sample, Task
from hicbalance._progress import MAX_LISTED

# From this many shallow matrices of one bin size in one file, they gain from a pool as their prior.
MIN_CELLS_FOR_POOL = 3
# Opening a file takes as long as reading a cell, so files of many cells are kept open. Each open
# file takes two descriptors and a cache.
MAX_OPEN_FILES = 16

# For each matrix of a group: the solved group, or the error that keeps the matrix from its weights.
SolvedGroups = dict[Address, Group | HicBalanceError]


def balance_files(runner: Runner, addresses: Sequence[Address]) -> Job:
    """Balance the matrices at some addresses, and store their weights beside them."""
    storing = runner.request.storing
    sizes = bin_sizes(runner.request.reading.resolutions or None)
    if storing.output and (len(storing.output) > 1 or len(addresses) > 1):
        raise OptionError(f"{flag('output')} takes one file")
    if not storing.balance:
        raise OptionError(f"{flag('balance', False)} leaves nothing to do without a conversion")
    with ExitStack() as stack:
        stores = []
        for address in addresses:
            store = in_place(runner, storing, address, sizes)
            stores.append(stack.enter_context(store))
        yield from balance_stores(runner, stores)


def balance_stores(runner: Runner, stores: Sequence[InPlace]) -> Job:
    """Run each store's tasks. Groups are all solved before anything is stored."""
    # The base class lists the matrices without reading them, which a fill's own `tasks` would.
    members = by_bin_size([task for store in stores for task in InPlace.tasks(store)])
    runner.regions.require_one_size(len(members))
    if memory := runner.resources.memory_bytes:
        _require_room_for_all(memory, chain.from_iterable(members))

    stored_files = _StoredFiles()
    with closing(Spool(runner.resources.spill_dir)) as spool:
        groups: SolvedGroups = {}
        if runner.options.together:
            with kept_open(_files_of_many_cells(stores)):
                groups = _solve_groups(runner, stores, spool)
        for store in stores:
            yield from _balance_store(runner, store, groups, stored_files)
    if groups and stored_files.stored and stored_files.missed:
        yield stored_files.partial_store_error()


class _StoredFiles:
    """Which files have taken their weights, so that a group that is stored in part can say so."""

    def __init__(self) -> None:
        # These are sets that keep their order. A file can be in both.
        self.stored: dict[str, None] = {}
        self.missed: dict[str, None] = {}

    def note(self, path: Path, outcome: Outcome) -> None:
        if outcome.action in STORED or outcome.action == "up to date":
            self.stored[str(path)] = None
        elif isinstance(outcome.error, StorageError) and outcome.result:
            self.missed[str(path)] = None

    def partial_store_error(self) -> StorageError:
        complete = ", ".join(path for path in self.stored if path not in self.missed)
        incomplete = ", ".join(self.missed)
        return StorageError(
            f"the group is stored in part: {complete or 'no file'} has all the new weights, and "
            f"{incomplete} has not. Run the same command again to finish."
        )


def _balance_store(
    runner: Runner, store: InPlace, groups: SolvedGroups, stored_files: _StoredFiles
) -> Job:
    """Run one store's tasks. If a file fails in place, yield its error, so that others go on."""
    shrunk_by_binsize: Counter[int | None] = Counter()
    try:
        for outcome in run_tasks(runner, _tasks(runner, store, groups), store):
            stored_files.note(store.target, outcome)
            result = outcome.result
            if outcome.action == "stored" and result and result.details.method == "shrink":
                shrunk_by_binsize[outcome.binsize] += 1
            yield outcome
    except HicBalanceError as error:
        if store.is_staged:
            raise
        yield error

    shallow_cells = max(shrunk_by_binsize.values(), default=0)
    borrows_already = runner.options.prior or runner.options.pooled
    if shallow_cells >= MIN_CELLS_FOR_POOL and not borrows_already:
        runner.progress.warn(
            f"{store.target}: its shallow cells would get better weights by learning from "
            f"each other, with {flag('prior', 'pooled')}."
        )


def _tasks(runner: Runner, store: InPlace, groups: SolvedGroups) -> Iterator[Task]:
    """Yield a store's tasks, each with its group's answer if it has one."""
    tasks: Iterable[Task] = store.tasks()
    if store.samples[0].address.is_cell:
        doing = "storing" if groups else "balancing"
        tasks = runner.progress.each(doing, list(tasks))
    for task in tasks:
        address = task.sample.address
        group = groups.get(address)
        if isinstance(group, Group):
            yield task._replace(ready=group[address])
        else:
            yield task._replace(ready=group)


class _Footprint(NamedTuple):
    """The memory that it takes to read a matrix."""

    bytes: int
    address: Address


def _require_room_for_all(memory: int, samples: Iterable[Sample]) -> None:
    """Refuse too small a memory bound once, and advise one that does for every matrix."""
    largest_by_bins: dict[int, _Footprint] = {}
    for sample in samples:
        # If a matrix cannot be opened, its own task will say so.
        with suppress(HicBalanceError), sample.open() as matrix:
            footprint = _Footprint(matrix.footprint, sample.address)
            largest = largest_by_bins.get(matrix.bins, footprint)
            largest_by_bins[matrix.bins] = max(footprint, largest)
    if not largest_by_bins:
        return
    *coarser_bins, finest_bins = sorted(largest_by_bins)
    # The weights of the other resolutions wait in memory while the finest is solved.
    waiting_bytes = HELD_BYTES_PER_BIN * min(sum(coarser_bins), 2 * finest_bins)
    reading_bytes = max(footprint.bytes for footprint in largest_by_bins.values())
    with naming(largest_by_bins[finest_bins].address):
        require_room(memory, finest_bins, reading_bytes + waiting_bytes)


def _files_of_many_cells(stores: Sequence[InPlace]) -> list[Path]:
    paths = []
    for store in stores:
        if len(store.samples) > MAX_LISTED and store.samples[0].address.is_cell:
            paths.append(store.source)
    return paths[:MAX_OPEN_FILES]


def _solve_groups(runner: Runner, stores: Sequence[InPlace], spool: Spool) -> SolvedGroups:
    """Solve a group for each bin size. If one of a group's samples fails, none gets weights."""
    members = by_bin_size([task for store in stores for task in store.tasks()])
    alone_in_file = {store.samples[0].address for store in stores if len(store.samples) == 1}
    policy = runner.request.storing.convergence_policy

    def has_failed(group: Group, address: Address) -> bool:
        if group.has_converged(address):
            return False
        return is_failure(group[address].result, policy, alone=address in alone_in_file)

    solved: SolvedGroups = {}
    for group in make_groups(runner, members, spool):
        addresses = [sample.address for sample in group.samples]
        try:
            group.solve()
        except HicBalanceError as error:
            for store in stores:
                rename(error, store.path, store.target)
            solved |= dict.fromkeys(addresses, error)
            continue
        failed = [sample for sample in group.samples if has_failed(group, sample.address)]
        if not failed:
            solved |= dict.fromkeys(addresses, group)
            continue
        message = f"{failed[0].label} got no weights, so none are stored for its group."
        solved |= dict.fromkeys(addresses, ConvergenceError(message))
        # The samples that failed keep their results, which say why.
        for sample in failed:
            solved[sample.address] = group
    return solved
