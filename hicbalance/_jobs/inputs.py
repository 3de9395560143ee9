"""From any inputs to a plan: the levels that they have, and those that a new file is to have."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hicbalance._balance.zoom import expand, lineage, merge_bins
from hicbalance._contacts.budget import PER_BUILT_BIN, PER_LONE_BIN, overhead, require_room
from hicbalance._contacts.level import load_compiler
from hicbalance._errors import InputError, OptionError, flag, some
from hicbalance._formats.address import Address, naming, require_distinct
from hicbalance._formats.cooler.loading import Taking, cooler_sources
from hicbalance._formats.files import is_hic, is_map
from hicbalance._formats.juicer.matrix import hic_sources
from hicbalance._formats.safe.foreign import may_be_list
from hicbalance._formats.sources import Heading, Named, Source, Summed
from hicbalance._jobs.request import LIST_OPTIONS, Reading
from hicbalance._jobs.runner import Runner
from hicbalance._progress import SILENT

LIST_BASE = 1000  # Where a progression starts for a contact list, which has no bins of its own.

Fields = Mapping[str, np.dtype[Any] | None]  # The columns to sum, and any types asked for them.


class Plan(NamedTuple):
    inputs: Sequence[Path]
    stored: Mapping[int, Source]
    sizes: set[int]
    fields: Fields
    nested: bool  # Whether to write an .mcool, where the output's name does not tell.


def make_plan(runner: Runner, addresses: Sequence[Address]) -> Plan:
    """Refuse whatever does not fit the inputs now, and not after a long conversion."""
    reading, storing = runner.request.reading, runner.request.storing
    fields = parse_fields(reading.fields)
    if storing.balance and "count" not in fields:
        raise OptionError(
            f"balancing needs the counts. Add {flag('fields', 'count')}, or "
            f"{flag('balance', False)}."
        )
    if _lists(runner, addresses) or addresses[1:]:
        root, parts, listed = common_base(runner, addresses)
        stored = {root: Summed(parts) if parts[1:] else parts[0][0]}
    else:
        stored, listed = _sources(runner, addresses[0], fields), set()
    # Any level of a .hic file tells its chromosomes, and the finest may not be wanted.
    base = min(stored)
    shown = max(stored) if is_hic(addresses[0].path) else base
    heading = stored[shown].heading()
    for address in reading.base_uris:
        more = _sources(runner, address, fields)
        if shared := stored.keys() & more.keys():
            _refuse_twins(stored[min(shared)].address, more[min(shared)].address)
        if _chromosomes(more[min(more)].heading()) != _chromosomes(heading):
            raise InputError(
                f"has other chromosomes than {addresses[0]}. Give {flag('base_uris')} the same "
                "map.",
                address,
            )
        stored |= more
    if reading.assembly:
        stored = {size: Named(source, reading.assembly) for size, source in stored.items()}
    for source in stored.values():
        runner.regions.require_other_prior(source.address)
    terms = reading.resolutions or (() if reading.only else ("B",))
    sizes = listed or expand(
        terms, base, heading.breadth(base), runner.progress.warn, not heading.genome.binsize
    )
    sizes |= set() if listed or (reading.only and sizes) else set(stored)
    runner.regions.require_one_size(len(sizes))
    if storing.iced and addresses[1:]:
        raise OptionError(f"{flag('iced')} is for one of HiC-Pro's matrices, and not for a sum")
    if storing.iced and not (reading.bins and base in sizes):
        raise OptionError(
            f"{flag('iced')} needs the matrix's own resolution. Add {base} to "
            f"{flag('resolutions')}."
            if reading.bins
            else f"{flag('iced')} is for HiC-Pro's matrix, which needs {flag('bins')}"
        )
    with naming(addresses[0].path):
        first = min(sizes)
        parent = (parents := lineage(stored, sizes))[first] or first
        if min(parents) < parent:  # The finest level that is read decides the memory.
            stored[min(parents)].heading()
        genome = (heading if parent == shown else stored[parent].heading()).genome
        load_compiler()
        memory = runner.resources.memory_bytes
        per_bin = PER_BUILT_BIN if len(parents) > 1 else PER_LONE_BIN
        require_room(memory, genome.bins, overhead(genome.bins, per_bin) if storing.balance else 0)
    runner.regions.problem(merge_bins(genome, first // parent)[0] if first > parent else genome)
    nested = bool(reading.resolutions) or not reading.bins
    return Plan([address.path for address in addresses], stored, sizes, fields, nested)


def common_base(
    runner: Runner, addresses: Sequence[Address]
) -> tuple[int, list[tuple[Source, int]], set[int]]:
    """Choose the sizes to make of several inputs, and read each at the largest that divides all.

    Return that base, a source for each input with the factor to coarsen it by, and the sizes.
    """
    from hicbalance._formats.lists.contigs import Binning
    from hicbalance._jobs.summands import Summands

    reading = runner.request.reading
    lists = _lists(runner, addresses)
    if reading.fields or reading.base_uris:
        name = "fields" if reading.fields else "base_uris"
        raise OptionError(f"{flag(name)} is for one cooler, and not for lists or sums")
    require_distinct(lists)  # Before they are opened, since a pipe can be read only once.
    summands = Summands(runner)
    is_list = set(lists)
    for at in runner.progress.each("opening", addresses, "inputs"):
        if at in is_list:
            summands.add_list(at)
        else:
            summands.add_map(at, _sources(runner, at, parse_fields(())))
    summands.require_rows()
    require_distinct(level.address for each in summands.maps.values() for level in each.values())
    sizes = _common_sizes(runner, summands.levels, summands.breadth)
    root = math.gcd(*sizes)
    binning = Binning(summands.lengths, root, sizes) if lists else None
    return root, [summands.part(at, root, binning) for at in addresses], sizes


def _common_sizes(runner: Runner, levels: Mapping[Address, set[int]], breadth: int) -> set[int]:
    """Choose the sizes of a sum, given the `levels` of each input that has bins."""
    terms, warn = runner.request.reading.resolutions, runner.progress.warn
    base = math.lcm(*map(min, levels.values())) if levels else LIST_BASE
    asked = expand(terms, base, breadth, warn)
    if asked:
        return asked
    if not levels:
        return expand(["4DN"], base, breadth, warn if terms else SILENT.warn)
    present = set[int]().union(*levels.values())
    sizes = present.intersection(*levels.values()) or {base}
    if ".cool" not in runner.request.storing.suffixes:
        sizes |= {size for size in present if size % base == 0}
    lacking = sorted(present - sizes)
    if lacking:
        warn(f"{_why_lacking(lacking, levels)} The output has {some(sorted(sizes), 20)}.")
    return sizes


def _why_lacking(lacking: Sequence[int], levels: Mapping[Address, set[int]]) -> str:
    noun = "resolutions" if lacking[1:] else "resolution"
    said = f"left out the {noun} {some(lacking, 20)}"
    for address, own in levels.items():
        if all(lacking[0] % size for size in own):
            return f"{said}: {address} cannot give {lacking[0]}."
    return f"{said}, which not every input has."


def _lists(runner: Runner, addresses: Sequence[Address]) -> list[Address]:
    reading = runner.request.reading
    lists = [at for at in addresses if not reading.bins and may_be_list(at.path)]
    texts = [at for at in addresses if not is_map(at.path)] if reading.bins else lists
    if reading.bins and not texts:
        raise OptionError(f"{flag('bins')} is for HiC-Pro's matrices, and no input is one")
    if grouped := [at for at in texts if at.group not in (None, "/")]:
        raise OptionError("is text, and has no ::GROUP.", grouped[0].path)
    unused = [name for name in LIST_OPTIONS if getattr(reading, name) is not getattr(Reading, name)]
    if addresses[1:] and "chromsizes" in unused:
        unused.remove("chromsizes")  # It also chooses the contigs of a sum of maps.
    if unused and not lists:
        for at in addresses:  # A list that is missing has its own message.
            _sources(runner, at, parse_fields(()))
        raise OptionError(f"{flag(unused[0])} is for contact lists, and no input is one")
    return lists


def _sources(runner: Runner, address: Address, fields: Fields) -> dict[int, Source]:
    """Return the levels that an input has, by their sizes. Variable bins have the size 1."""
    reading, storing = runner.request.reading, runner.request.storing
    if reading.fields and (reading.bins or is_hic(address.path)):
        raise OptionError(f"{flag('fields')} is for the columns of a cooler", address)
    if reading.bins and not is_map(address.path):
        from hicbalance._formats.text.hicpro import HicProSource

        source = HicProSource(
            address, reading.bins, runner.resources.memory_bytes, runner.resources.spill_dir
        )
        return {source.heading().genome.binsize or 1: source}
    if is_hic(address.path):
        return hic_sources(address, runner.resources.memory_bytes)
    stale, memory = {"weight", storing.name}, runner.resources.memory_bytes
    taking = Taking(list(fields), not reading.fields, stale, memory, storing.balance)
    found: dict[int, Source] = {}
    for size, cooler in cooler_sources(address, taking, runner.progress):
        _refuse_twins(found.setdefault(size, cooler).address, cooler.address)
    return found


def _refuse_twins(first: Address, second: Address) -> None:
    if first != second and first.is_cell and second.is_cell:
        raise InputError(
            f"holds several cells, where one sample is needed. Name one, as in {first}, or sum "
            "them with `hicbalance convert`.",
            second.path,
        )
    if first != second:
        raise InputError(
            f"has the same resolution as {first}. Give one matrix for each, with a path like "
            f"{first}",
            second,
        )


def default_output(address: Address) -> Path:
    name = address.path.name.replace(".cool", ".mcool")
    if name == address.path.name:
        raise OptionError(
            f"is not named .cool, so name the output with {flag('output')}.", address.path
        )
    return address.path.with_name(name)


def parse_fields(specifiers: Sequence[str]) -> Fields:
    """Read cooler's ``name:dtype=TYPE,agg=sum``."""
    fields: dict[str, np.dtype[Any] | None] = {}
    for specifier in specifiers or ["count"]:
        name, _, listed = specifier.partition(":")
        fields[name] = None
        for key, _, value in (part.strip().partition("=") for part in listed.split(",") if listed):
            if key == "dtype":
                fields[name] = _number_type(specifier, value)
            elif key != "agg":
                raise OptionError(
                    f"{flag('fields')} {specifier}: only dtype= and agg= may follow the name"
                )
            elif value != "sum":
                raise OptionError(
                    f"{flag('fields')} {specifier}: agg={value} is not supported, only sum. "
                    "`cooler zoomify` has the others."
                )
    return fields


def _number_type(specifier: str, name: str) -> np.dtype[Any]:
    with suppress(TypeError, ValueError, SyntaxError):
        if (dtype := np.dtype(name)).kind in "iuf" and dtype.itemsize <= 8:
            return dtype.newbyteorder("=")
    raise OptionError(
        f"{flag('fields')} {specifier}: the dtype must be a number's, such as int64 or float"
    )


def _chromosomes(heading: Heading) -> list[tuple[str, int]]:
    genome = heading.genome
    table = zip(genome.names, heading.chromosome_lengths, np.diff(genome.offsets), strict=True)
    return [(name, length) for name, length, bins in table if bins]
