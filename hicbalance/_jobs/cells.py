"""Writing an .scool: each input becomes a cell, and the cells are then balanced in the new file."""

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
from hicbalance._formats.sources import MapMetadata, Summed
from hicbalance._jobs.files import balance_stores
from hicbalance._jobs.inputs import common_base
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.sample_names import cell_names
from hicbalance._jobs.stores.base import Store
from hicbalance._jobs.stores.choice import in_place, require_no_group
from hicbalance._jobs.tasks import NO_CONTACTS, Job, Outcome


class NewScool(Store):
    """A new .scool, which takes only pixels. Weights are added to its draft afterwards."""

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
        # The draft is closed at the commit, which is before it gets its name.
        self._open_draft = self.enter_context(ExitStack())
        creating = creating_cells(self.path, self._names, self.runner.threads)
        self.writer = self._open_draft.enter_context(creating)

    def commit(self) -> None:
        self.runner.progress.stage("syncing")
        self.writer.finish()
        self._open_draft.close()


def convert_cells(runner: Runner, addresses: Sequence[Address]) -> Job:
    """Write each input as a cell of the output, and balance the cells."""
    storing = runner.request.storing
    _require_plain_scool(runner)
    names = _valid_names(addresses)
    inputs = list(dict.fromkeys(address.path for address in addresses))
    with NewScool(runner, storing.output[0], inputs, names) as file:
        cells = dict(zip(names, _plan_cells(runner, addresses), strict=True))
        built = _write_cells(runner, file, cells)
        file.commit()
        if not storing.balance:
            yield from built
            return
        into_draft = replace(storing, output=(), force=True)
        with in_place(runner, into_draft, Address(file.path)) as draft:
            draft.target = file.target
            yield from balance_stores(runner, [draft])


def _require_plain_scool(runner: Runner) -> None:
    """Refuse a request for anything besides one .scool."""
    storing = runner.request.storing
    if len(storing.output) > 1:
        raise OptionError(
            "an .scool must be the only output. Write it first, and convert it to get the sum."
        )
    if not runner.request.reading.only:
        raise OptionError(
            "an .scool has one resolution, so it cannot be zoomified. Use `hicbalance convert`.",
            storing.output[0],
        )
    if storing.iced:
        raise OptionError(f"{flag('iced')} is for one of HiC-Pro's matrices, and not for cells")


def _valid_names(addresses: Sequence[Address]) -> list[str]:
    """Return the cells' names, and refuse one that is repeated or that readers would misread."""
    seen: dict[str, Address] = {}
    for name, address in zip(cell_names(addresses), addresses, strict=True):
        if name in seen:
            raise OptionError(
                f"would be the cell {name!r}, as {seen[name]} would. Rename one.", address
            )
        # Readers take a group for a matrix if it holds the names of a cooler's tables.
        is_reserved = name in ("", ".", *TABLES)
        has_separator = "::" in name or "/" in name
        if is_reserved or has_separator or not name.isprintable():
            raise OptionError(f"a cell cannot be named {name!r}. Rename it.", address)
        seen[name] = address
    return list(seen)


def _plan_cells(runner: Runner, addresses: Sequence[Address]) -> list[Summed]:
    """Return each cell's source. Refuse the options that do not fit, before any cell is read."""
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
        # The compiler is loaded first, so that the memory that it takes is counted.
        load_compiler()
        balancing_bytes = overhead(genome.bins) if storing.balance else 0
        require_room(runner.resources.memory_bytes, genome.bins, balancing_bytes)
    # Making the problem refuses regions and priors that do not fit the bins.
    runner.regions.problem(genome)
    return [Summed([part]) for part in parts]


def _write_cells(runner: Runner, file: NewScool, cells: dict[str, Summed]) -> list[Outcome]:
    """Write the cells. Each is taken out of `cells`, which frees its memory for the balancing."""
    storing = runner.request.storing
    names = list(cells)
    bins = cells[names[0]].heading().genome.bins
    room = runner.room(bins)
    outcomes = []
    any_has_contacts = False
    for name in runner.progress.each("converting", names):
        started = time.perf_counter()
        heading, level = _load_cell(runner, cells.pop(name), room)
        address = Address(file.target, f"/cells/{name}")
        outcome = Outcome(address, heading.genome.binsize, "built")
        with closing(level):
            file.writer.write_cell(name, heading, level)
            if storing.describes and not storing.balance:
                library = Library.measure(level, heading.genome, runner.threads)
                outcome = replace(outcome, library=library)
        if level.size:
            any_has_contacts = True
        else:
            outcome = outcome.warned(NO_CONTACTS)
        outcomes.append(replace(outcome, seconds=time.perf_counter() - started))
    if not any_has_contacts:
        raise InputError("no cell would have a contact, so nothing was written.", file.target)
    return outcomes


def _load_cell(runner: Runner, cell: Summed, room: Room) -> tuple[MapMetadata, Level]:
    """Read a cell's pixels. A cell without contacts gets an empty table."""
    heading = cell.heading()
    bins = heading.genome.bins
    try:
        with cell.load(bins, room, runner.threads) as loaded:
            level = loaded.level
            facts = loaded.facts
    except NoContacts as error:
        if isinstance(error, AllDropped):
            # The cell will be reported as empty, but that warning does not say why.
            runner.progress.warn(str(error))
        with Sorter(bins, room) as empty:
            return heading, empty.level(runner.threads)
    for title, rows in facts.items():
        runner.facts.setdefault(title, []).extend(rows)
    if facts:
        heading = heading.noting(facts)
    return heading, level
