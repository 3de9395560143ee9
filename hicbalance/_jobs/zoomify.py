"""From a cooler to a balanced .mcool."""

import dataclasses
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hicbalance._balance.zoom import expand
from hicbalance._contacts.budget import require_room
from hicbalance._contacts.room import overhead
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.cooler.loading import CoolerSource
from hicbalance._formats.files import find_matrices, open_matrix
from hicbalance._formats.sources import Heading
from hicbalance._jobs.building import Conversion, Fields
from hicbalance._jobs.policy import Storing
from hicbalance._jobs.runner import Runner


def plan_zoomify(
    runner: Runner,
    storing: Storing,
    addresses: Sequence[Address],
    resolutions: Sequence[str],
    fields: Fields,
    *,
    balance: bool,
    only: bool,
) -> Conversion:
    if not balance:
        _refuse_balancing(runner, storing)
    elif "count" not in fields:
        raise OptionError(
            f"balancing needs the counts. Add {flag('fields', 'count')}, or "
            f"{flag('balance', False)}."
        )
    found = [_levels(address, runner) for address in addresses]
    # As in cooler, a single matrix is reduced to its fields. A collection is taken as it is.
    settings = list(fields), only or len(found[0]) > 1, {"weight", storing.name}
    stored, memory = dict[int, CoolerSource](), runner.resources.memory_bytes
    for size, address in (pair for levels in found for pair in levels):
        source = CoolerSource(address, *settings, memory)
        if (other := stored.setdefault(size, source).address) != address:
            raise InputError(
                f"has the same resolution as {other}. Give one matrix for each, "
                f"with a path like {other}",
                address,
            )
    base = min(found[0])[0]
    with open_matrix(stored[base].address) as matrix:
        require_room(memory, matrix.bins, matrix.footprint + overhead(matrix.bins) * balance)
    heading = stored[base].heading()
    for size, address in map(min, found[1:]):
        if _chromosomes(stored[size].heading()) != _chromosomes(heading):
            raise InputError(
                f"has other chromosomes than {addresses[0]}. Give {flag('base_uris')} the same "
                "map.",
                address,
            )
    if (prior := runner.regions.prior) and prior.path.exists():
        own, theirs = stored[base].address, find_matrices(prior)
        if own.path.samefile(prior.path) and own.group in [entry.group for entry in theirs]:
            raise InputError(f"is its own {flag('prior')}, so its contacts would count twice.", own)
    terms = resolutions or ([] if only else ["B"])
    sizes = expand(terms, base, heading.breadth(base), runner.progress.warn)
    sizes |= set() if only and sizes else set(stored)
    if storing.output and storing.output.suffix.lower() == ".cool":
        runner.progress.warn(f"{storing.output} gets the layout of an .mcool, despite its name.")
    inputs = [address.path for address in addresses]
    return Conversion(runner, storing, inputs, stored, sizes, balance=balance, fields=fields)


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


def _levels(address: Address, runner: Runner) -> list[tuple[int, Address]]:
    """List the matrices with their sizes. Variable bins have the size 1, as they do for cooler."""
    entries, levels = find_matrices(address), []
    for entry in entries:
        matrix = Address(address.path, entry.group)
        if entry.flaw:
            runner.progress.warn(f"{matrix}: skipped, because it is {entry.state}: {entry.flaw}.")
            continue
        # In an .mcool the name tells: the few bins of a coarse level show no size, or a false one.
        named = re.search(r"/resolutions/([1-9][0-9]{0,17})$", entry.group) if entries[1:] else None
        levels.append((int(named[1]) if named else entry.binsize or 1, matrix))
    return levels


def _chromosomes(heading: Heading) -> list[tuple[str, int]]:
    genome = heading.genome
    table = zip(genome.names, heading.chromosome_lengths, np.diff(genome.offsets), strict=True)
    return [(name, length) for name, length, bins in table if bins]


def _refuse_balancing(runner: Runner, storing: Storing) -> None:
    general = {"force", "output", "nproc", "chunksize", "memory", "tmpdir"}
    for declared in (runner.options, storing, runner.resources):
        for item in dataclasses.fields(declared):
            value = getattr(declared, item.name)
            changed = value is not None if item.default is None else value != item.default
            if changed and item.name not in general:
                raise OptionError(
                    f"{flag(item.name)} is for balancing, and {flag('balance', False)} does none"
                )
