"""Balancing the matrices of files that exist, each in place or in a copy."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from hicbalance._balance.zoom import bin_sizes
from hicbalance._contacts.budget import PER_BIN_HELD, require_room
from hicbalance._errors import ConvergenceError, HicBalanceError, OptionError, StorageError, flag
from hicbalance._formats.address import Address, naming, rename
from hicbalance._formats.safe.access import kept_open
from hicbalance._jobs.groups import Group, by_bin_size, make_groups
from hicbalance._jobs.run import is_failure, run
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.stores.base import InPlace
from hicbalance._jobs.stores.choice import in_place
from hicbalance._jobs.tasks import STORED, Job, Sample, Spool, Task
from hicbalance._progress import MAX_LISTED

CELLS = 3  # Shallow matrices of one bin size in one file, from which a pool of them pays.
# Opening a file takes as long as reading a cell. Each open one takes two descriptors and a cache.
MAX_OPEN_FILES = 16

Found = dict[Address, Group | HicBalanceError]


def balance_files(runner: Runner, addresses: Sequence[Address]) -> Job:
    storing, sizes = runner.request.storing, bin_sizes(runner.request.reading.resolutions or None)
    if storing.output and len(addresses) + len(storing.output) > 2:
        raise OptionError(f"{flag('output')} takes one file")
    if not storing.balance:
        raise OptionError(f"{flag('balance', False)} leaves nothing to do without a conversion")
    with ExitStack() as stack:
        stores = [stack.enter_context(in_place(runner, storing, at, sizes)) for at in addresses]
        yield from balance_stores(runner, stores)


def balance_stores(runner: Runner, stores: Sequence[InPlace]) -> Job:
    """Run each store's tasks. Groups are all solved before anything is stored."""
    members = by_bin_size([task for store in stores for task in InPlace.tasks(store)])
    runner.regions.require_one_size(len(members))
    if memory := runner.resources.memory_bytes:
        _require_room(memory, members)
    stored, missed = dict[str, None](), dict[str, None]()
    with closing(Spool(runner.resources.spill_dir)) as spool:
        found = Found()
        if runner.options.together:
            with kept_open(_files_of_many_cells(stores)):
                found = _solve_groups(runner, stores, spool)
        for store in stores:
            shrunk = Counter[int | None]()
            try:
                for outcome in run(runner, _tasks(runner, store, found), store):
                    if outcome.action in (*STORED, "up to date"):
                        stored[str(store.target)] = None
                    elif isinstance(outcome.error, StorageError) and outcome.result:
                        missed[str(store.target)] = None
                    if outcome.action == "stored" and outcome.result:
                        shrunk[outcome.binsize] += outcome.result.details.method == "shrink"
                    yield outcome
            except HicBalanceError as error:
                if store.is_staged:
                    raise
                yield error
            options = runner.options
            if max(shrunk.values(), default=0) >= CELLS and not (options.prior or options.pooled):
                runner.progress.warn(
                    f"{store.target}: its shallow cells would get better weights by learning from "
                    f"each other, with {flag('prior', 'pooled')}."
                )
    if found and missed and stored:
        whole = ", ".join(path for path in stored if path not in missed) or "no file"
        yield StorageError(
            f"the group is stored in part: {whole} has all the new weights, and "
            f"{', '.join(missed)} has not. Run the same command again to finish."
        )


def _files_of_many_cells(stores: Sequence[InPlace]) -> list[Path]:
    many = [store for store in stores if len(store.samples) > MAX_LISTED]
    paths = [store.source for store in many if store.samples[0].address.is_cell]
    return paths[:MAX_OPEN_FILES]


def _require_room(memory: int, members: Sequence[Sequence[Sample]]) -> None:
    """Refuse a bound once, for the dearest matrix, so that the size advised does for them all."""
    needs: dict[int, tuple[int, Address]] = {}
    for sample in (sample for samples in members for sample in samples):
        with suppress(HicBalanceError), sample.open() as matrix:  # Its own task will tell.
            need = matrix.footprint, sample.address
            needs[matrix.bins] = max(need, needs.get(matrix.bins, need))
    if needs:
        *others, bins = sorted(needs)
        held = PER_BIN_HELD * min(sum(others), 2 * bins)
        with naming(needs[bins][1]):
            require_room(memory, bins, max(needs.values())[0] + held)


def _tasks(runner: Runner, store: InPlace, found: Found) -> Iterator[Task]:
    tasks: Iterable[Task] = store.tasks()
    if store.samples[0].address.is_cell:
        tasks = runner.progress.each("storing" if found else "balancing", list(tasks))
    for task in tasks:
        group = found.get(address := task.sample.address)
        yield task._replace(ready=group[address] if isinstance(group, Group) else group)


def _solve_groups(runner: Runner, stores: Sequence[InPlace], spool: Spool) -> Found:
    """Solve a group for each bin size. If one of its samples fails, none gets weights."""
    found, policy = Found(), runner.request.storing.convergence_policy
    members = by_bin_size([task for store in stores for task in store.tasks()])
    alone = {store.samples[0].address for store in stores if len(store.samples) == 1}
    for group in make_groups(runner, members, spool):
        addresses = [sample.address for sample in group.samples]
        try:
            group.solve()
        except HicBalanceError as error:
            for store in stores:
                rename(error, store.path, store.target)
            found |= dict.fromkeys(addresses, error)
            continue
        doubtful = [at for at in addresses if not group.has_converged(at)]
        failed = [at for at in doubtful if is_failure(group[at].result, policy, alone=at in alone)]
        found |= dict.fromkeys(addresses, group)
        if failed:
            label = group.samples[addresses.index(failed[0])].label
            others = f"{label} got no weights, so none are stored for its group."
            found |= dict.fromkeys({*addresses} - {*failed}, ConvergenceError(others))
    return found
