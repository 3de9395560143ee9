"""From any inputs to a plan: the levels that they have, and those that a new file is to have."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hicbalance._balance.zoom import expand, lineage, merge_bins
from hicbalance._contacts.budget import overhead, require_room
from hicbalance._contacts.level import load_compiler
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.address import Address, naming
from hicbalance._formats.cooler.loading import Taking, cooler_sources
from hicbalance._formats.files import is_hic
from hicbalance._formats.juicer.matrix import hic_sources
from hicbalance._formats.sources import Heading, Source
from hicbalance._jobs.runner import Runner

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
    stored = _sources(runner, addresses[0], fields)
    heading = stored[base := min(stored)].heading()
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
    sizes = expand(terms, base, heading.breadth(base), runner.progress.warn)
    sizes |= set() if reading.only and sizes else set(stored)
    if storing.iced and not (reading.bins and base in sizes):
        raise OptionError(
            f"{flag('iced')} needs the matrix's own resolution. Add {base} to "
            f"{flag('resolutions')}."
            if reading.bins
            else f"{flag('iced')} is for HiC-Pro's matrix, which needs {flag('bins')}"
        )
    with naming(addresses[0].path):
        first = min(sizes)
        parent = lineage(stored, sizes)[first] or first
        genome = (heading if parent == base else stored[parent].heading()).genome
        load_compiler()
        memory = runner.resources.memory_bytes
        require_room(memory, genome.bins, overhead(genome.bins) if storing.balance else 0)
    runner.regions.problem(merge_bins(genome, first // parent)[0] if first > parent else genome)
    nested = bool(reading.resolutions) or not reading.bins
    return Plan([address.path for address in addresses], stored, sizes, fields, nested)


def _sources(runner: Runner, address: Address, fields: Fields) -> dict[int, Source]:
    """Return the levels that an input has, by their sizes. Variable bins have the size 1."""
    reading, storing = runner.request.reading, runner.request.storing
    if reading.fields and (reading.bins or is_hic(address.path)):
        raise OptionError(f"{flag('fields')} is for the columns of a cooler", address)
    if reading.bins:
        from hicbalance._formats.text.hicpro import HicProSource

        source = HicProSource(address, reading.bins)
        return {source.heading().genome.binsize or 1: source}
    if is_hic(address.path):
        return hic_sources(address)
    stale, memory = {"weight", storing.name}, runner.resources.memory_bytes
    taking = Taking(list(fields), reading.only, stale, memory, storing.balance)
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
