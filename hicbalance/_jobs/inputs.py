"""From any inputs to a plan: the levels that they have, and those that a new file is to have."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hicbalance._balance.zoom import expand, lineage, merge_bins
from hicbalance._contacts.budget import overhead, require_room
from hicbalance._contacts.level import load_compiler
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.address import Address, naming, require_distinct
from hicbalance._formats.cooler.loading import Taking, cooler_sources
from hicbalance._formats.files import is_hic, is_map
from hicbalance._formats.juicer.matrix import hic_sources
from hicbalance._formats.safe.foreign import may_be_list
from hicbalance._formats.sources import Heading, Source, Summed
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
        require_room(memory, genome.bins, overhead(genome.bins) if storing.balance else 0)
    runner.regions.problem(merge_bins(genome, first // parent)[0] if first > parent else genome)
    nested = bool(reading.resolutions) or not reading.bins
    return Plan([address.path for address in addresses], stored, sizes, fields, nested)


def common_base(
    runner: Runner, addresses: Sequence[Address]
) -> tuple[int, list[tuple[Source, int]], set[int]]:
    """Choose the sizes to make of several inputs, and read each at the largest that divides all.

    Return that base, a source for each input with the factor to coarsen it by, and the sizes.
    """
    reading, lists, fields = runner.request.reading, _lists(runner, addresses), parse_fields(())
    if reading.fields or reading.base_uris:
        name = "fields" if reading.fields else "base_uris"
        raise OptionError(f"{flag(name)} is for one cooler, and not for lists or sums")
    require_distinct(lists)  # Before they are opened, since a pipe can be read only once.
    from hicbalance._formats.lists.source import Listing, ListSource, read_sizes

    lengths = read_sizes(reading.chromsizes) if reading.chromsizes else {}
    listing = Listing(lengths, reading.columns, reading.zero_based, reading.min_mapq)
    read = {at: ListSource(at, listing, runner) for at in lists}
    maps = {at: _sources(runner, at, fields) for at in addresses if at not in read}
    require_distinct(level.address for at in addresses for level in maps.get(at, {}).values())
    base, warn = math.lcm(*map(min, maps.values())) if maps else LIST_BASE, runner.progress.warn
    if maps:
        first = next(iter(maps.values()))
        breadth = first[max(first)].heading().breadth(max(first))
        common = set(first).intersection(*maps.values()) or {base}
    else:
        breadth, common = sum(read[lists[0]].lengths.values()), set()
    sizes = expand(reading.resolutions, base, breadth, warn) or common
    sizes = sizes or expand(["4DN"], base, breadth, warn if reading.resolutions else SILENT.warn)
    root, parts = math.gcd(*sizes), list[tuple[Source, int]]()
    for at in addresses:
        if at in read:
            read[at].binsize, order = root, read[lists[0]].lengths
            if read[at].lengths == order:  # Headers may give the same contigs in other orders.
                read[at].lengths = order
            parts.append((read[at], 1))
        else:
            with naming(at.path):
                size = lineage(maps[at], [root])[root] or root
            runner.regions.require_other_prior(maps[at][size].address)
            parts.append((maps[at][size], root // size))
    return root, parts, sizes


def _lists(runner: Runner, addresses: Sequence[Address]) -> list[Address]:
    reading, given = runner.request.reading, runner.request.given
    lists = [at for at in addresses if not reading.bins and may_be_list(at.path)]
    texts = [at for at in addresses if not is_map(at.path)] if reading.bins else lists
    if reading.bins and not texts:
        raise OptionError(f"{flag('bins')} is for HiC-Pro's matrices, and no input is one")
    if grouped := [at for at in texts if at.group not in (None, "/")]:
        raise OptionError("is text, and has no ::GROUP.", grouped[0].path)
    for name in given.keys() & {"chromsizes", "columns", "zero_based", "min_mapq"}:
        if not lists and given[name] is not False:
            for at in addresses:  # A list that is missing, empty or packed has its own message.
                _sources(runner, at, parse_fields(()))
            raise OptionError(f"{flag(name)} is for contact lists, and no input is one")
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
