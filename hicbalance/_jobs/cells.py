"""Writing an .scool: each input becomes a cell, and then the cells are balanced as any file's."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from hicbalance._balance.distances import Library
from hicbalance._contacts.budget import Room, overhead, require_room
from hicbalance._contacts.level import Level, load_compiler
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import AllDropped, InputError, NoContacts, OptionError, flag
from hicbalance._formats.address import Address, naming
from hicbalance._formats.cooler.cells import creating_cells
from hicbalance._formats.cooler.container import TABLES
from hicbalance._formats.record import require_column_name
from hicbalance._formats.sources import Heading, Summed
from hicbalance._jobs.files import balance_stores
from hicbalance._jobs.inputs import common_base
from hicbalance._jobs.names import cell_names
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.stores.base import Store
from hicbalance._jobs.stores.choice import in_place, require_no_group
from hicbalance._jobs.tasks import NO_CONTACTS, Job, Outcome


class NewScool(Store):
    """It takes only pixels. The weights are added to its draft, once all the cells are there."""

    def __init__(
        self, runner: Runner, target: Path, inputs: Sequence[Path], names: Sequence[str]
    ) -> None:
        super().__init__(runner, runner.request.storing, target)
        self._inputs = inputs
        self._names = names

    def reserve(self) -> None:
        require_column_name(self.name)
        require_no_group(self.target)
        self.path = self.stage(self.target, self._inputs)
        self._open = self.enter_context(ExitStack())
        creating = creating_cells(self.path, self._names, self.runner.threads)
        self.writer = self._open.enter_context(creating)

    def commit(self) -> None:
        self.runner.progress.stage("syncing")
        self.writer.finish()
        self._open.close()


def convert_cells(runner: Runner, addresses: Sequence[Address]) -> Job:
    storing = runner.request.storing
    _refuse_other_outputs(runner)
    names = _valid_names(addresses)
    inputs = list(dict.fromkeys(address.path for address in addresses))
    with NewScool(runner, storing.output[0], inputs, names) as file:
        cells = dict(zip(names, _plan_cells(runner, addresses), strict=True))
        built = _write_cells(runner, file, cells)
        file.commit()
        if not storing.balance:
            yield from built
            return
        in_draft = replace(storing, output=(), force=True)
        with in_place(runner, in_draft, Address(file.path)) as draft:
            draft.target = file.target
            yield from balance_stores(runner, [draft])


def _refuse_other_outputs(runner: Runner) -> None:
    storing, reading = runner.request.storing, runner.request.reading
    if storing.output[1:]:
        raise OptionError(
            "an .scool must be the only output. Write it first, and convert it to get the sum."
        )
    if not reading.only:
        raise OptionError(
            "an .scool has one resolution, so it cannot be zoomified. Use `hicbalance convert`.",
            storing.output[0],
        )
    if storing.iced:
        raise OptionError(f"{flag('iced')} is for one of HiC-Pro's matrices, and not for cells")


def _valid_names(addresses: Sequence[Address]) -> list[str]:
    owners: dict[str, Address] = {}
    for name, address in zip(cell_names(addresses), addresses, strict=True):
        if name in owners:
            raise OptionError(
                f"would be the cell {name!r}, as {owners[name]} would. Rename one.", address
            )
        # Readers take a group for a matrix by the names in it, and `::` for the end of a path.
        is_reserved = name in ("", ".", *TABLES) or "::" in name or "/" in name
        if is_reserved or not name.isprintable():
            raise OptionError(f"a cell cannot be named {name!r}. Rename it.", address)
        owners[name] = address
    return list(owners)


def _plan_cells(runner: Runner, addresses: Sequence[Address]) -> list[Summed]:
    """Refuse whatever does not fit the inputs before any cell is read."""
    storing = runner.request.storing
    _, parts, sizes = common_base(runner, addresses)
    if len(sizes) > 1:
        raise OptionError(
            f"an .scool holds one resolution, and this would have {len(sizes)}. Choose one with "
            f"{flag('resolutions')}.",
            storing.output[0],
        )
    if runner.options.together and len(parts) < 2:
        raise OptionError(f"{runner.options.together} needs two or more cells")
    genome = Summed(parts).heading().genome
    with naming(addresses[0].path):
        load_compiler()
        more = overhead(genome.bins) if storing.balance else 0
        require_room(runner.resources.memory_bytes, genome.bins, more)
    runner.regions.problem(genome)
    return [Summed([part]) for part in parts]


def _write_cells(runner: Runner, file: NewScool, cells: dict[str, Summed]) -> list[Outcome]:
    """Take each cell out of `cells` as it is written, so that the balancing has their memory."""
    storing = runner.request.storing
    room = runner.room(next(iter(cells.values())).heading().genome.bins)
    outcomes = []
    has_contacts = False
    for name in runner.progress.each("converting", list(cells)):
        started = time.perf_counter()
        heading, level = _load(runner, cells.pop(name), room)
        address = Address(file.target, f"/cells/{name}")
        outcome = Outcome(address, heading.genome.binsize, "built")
        with closing(level):
            file.writer.write_cell(name, heading, level)
            if storing.describes and not storing.balance:
                library = Library.measure(level, heading.genome, runner.threads)
                outcome = replace(outcome, library=library)
        has_contacts |= level.size > 0
        if not level.size:
            outcome = outcome.warned(NO_CONTACTS)
        outcomes.append(replace(outcome, seconds=time.perf_counter() - started))
    if not has_contacts:
        raise InputError("no cell would have a contact, so nothing was written.", file.target)
    return outcomes


def _load(runner: Runner, cell: Summed, room: Room) -> tuple[Heading, Level]:
    heading = cell.heading()
    bins = heading.genome.bins
    try:
        with cell.load(bins, room, runner.threads) as loaded:
            level, facts = loaded.level, loaded.facts
    except NoContacts as error:
        if isinstance(error, AllDropped):  # The cell's own warning does not tell why.
            runner.progress.warn(str(error))
        with Sorter(bins, room) as nothing:
            return heading, nothing.level(runner.threads)
    for title, rows in facts.items():
        runner.facts.setdefault(title, []).extend(rows)
    return heading.noting(facts) if facts else heading, level
