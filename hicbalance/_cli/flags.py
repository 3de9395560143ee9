"""The flags and arguments that several commands share, and reading back which were given.

Most flags are made from the options that `_balance/options.py` and `_jobs/request.py` declare.
"""

from collections.abc import Callable
from dataclasses import Field
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._balance.options import Options, Spec, declared
from hicbalance._balance.zoom import bin_sizes
from hicbalance._cli.command import Decorator, add_flag, debug_flag
from hicbalance._formats.address import Address
from hicbalance._jobs.request import Reading, Resources, Storing

FILE_PATH = click.Path(path_type=Path, dir_okay=False)
FOLDER_PATH = click.Path(path_type=Path, file_okay=False)


def combine(*decorators: Decorator) -> Decorator:
    """Return one decorator that acts like these, written one above the other."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def flags_from(declaration: type[Any], *names: str) -> Decorator:
    """Make flags of the named options of a dataclass, or of all its options."""
    options = declared(declaration)
    if not names:
        # An option with no `kind`, which is its type on the command line, gets no flag.
        names = tuple(name for name, item in options.items() if item.metadata["spec"].kind)
    return combine(*(_flag_for(options[name]) for name in names))


def _flag_for(item: Field[Any]) -> Decorator:
    spec: Spec = item.metadata["spec"]
    spellings = ["--" + item.name.replace("_", "-")]
    if spec.short:
        spellings.insert(0, spec.short)
    if spec.kind is bool:
        return add_flag(*spellings, group=spec.group, help=spec.help, is_flag=True)
    settings: dict[str, Any] = {"default": item.default, "show_default": True}
    if isinstance(spec.kind, str):  # It is the placeholder of a flag that takes text.
        settings["metavar"] = spec.kind
    else:
        settings["type"] = spec.kind
    if spec.choices:
        settings["type"] = click.Choice(spec.choices, case_sensitive=False)
    return add_flag(*spellings, group=spec.group, help=spec.help, **settings)


def typed_flags(context: click.Context | None = None) -> dict[str, Any]:
    """Return the flags that were typed on the command line, without the defaults of the rest."""
    if context is None:
        context = click.get_current_context()
    flag_names = {flag.name for flag in context.command.params if isinstance(flag, click.Option)}
    typed = {}
    for name, value in context.params.items():
        if name in flag_names and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            typed[name] = value
    return typed


def _parse_addresses(_context: object, _flag: object, uris: tuple[str, ...]) -> list[Address]:
    return [Address.parse(uri) for uri in uris]


def _parse_distinct_addresses(
    context: object, flag: object, uris: tuple[str, ...]
) -> list[Address]:
    distinct = tuple(dict.fromkeys(uris))
    return _parse_addresses(context, flag, distinct)


def _parse_bin_sizes(_context: object, _flag: object, terms: tuple[str, ...]) -> list[int]:
    return bin_sizes(terms) if terms else []


# These are existing maps to work on. One that is named twice is done once.
maps = click.argument(
    "addresses",
    metavar="PATH[::GROUP]...",
    nargs=-1,
    required=True,
    callback=_parse_distinct_addresses,
)
# These are the inputs of a new map. Repeats are passed on, for the job to refuse.
inputs = click.argument(
    "addresses", metavar="IN...", nargs=-1, required=True, callback=_parse_addresses
)

stored_resolutions = add_flag(
    "-r",
    "--resolutions",
    group=HelpGroup.EVERYDAY,
    metavar="BP,...",
    multiple=True,
    callback=_parse_bin_sizes,
    help="Use only these resolutions of the file, such as 5000,10kb.",
)
new_resolutions = add_flag(
    "-r",
    "--resolutions",
    group=HelpGroup.EVERYDAY,
    metavar="LIST",
    multiple=True,
    help="The resolutions, such as 5000,10kb. A new file can also have a series: 1000B doubles "
    "(1000, 2000, 4000…), 1000N takes round steps (1000, 2000, 5000…), and 4DN "
    "stands for 1000,2000,5000N. Without a number, B and N start at the input's resolution.",
)
pairs_flags = flags_from(Reading, "chromsizes", "min_mapq", "keep", "columns", "zero_based", "bins")
assembly = flags_from(Reading, "assembly")
hic_version = flags_from(Storing, "hic_version")
column_name = flags_from(Storing, "name")
nproc = flags_from(Resources, "nproc")
balance_switch = add_flag(
    "--balance/--no-balance",
    group=HelpGroup.OUTPUT,
    default=None,
    help="Balance each resolution of a new file, or write only the raw counts.  [default: balance]",
)
balancing = combine(
    flags_from(Options),
    flags_from(Storing, "name", "force", "convergence_policy"),
    flags_from(Resources),
)
condition = add_flag(
    "--condition",
    group=HelpGroup.SAMPLES,
    nargs=2,
    multiple=True,
    metavar="SAMPLE CONDITION",
    help="Label a sample, given by its name or path, with its condition in the report. Repeat "
    "the flag for each sample.",
)
reports = combine(
    add_flag(
        "--report",
        group=HelpGroup.EVERYDAY,
        type=FILE_PATH,
        help="Also write an HTML report on the libraries and their weights.",
    ),
    add_flag(
        "--json",
        group=HelpGroup.OUTPUT,
        type=FILE_PATH,
        help="Also write a summary of the run as JSON.",
    ),
    condition,
)
verbosity = combine(
    add_flag(
        "-q",
        "--quiet",
        group=HelpGroup.MESSAGES,
        is_flag=True,
        help="Print only warnings and errors.",
    ),
    add_flag(
        "-v",
        "--verbose",
        group=HelpGroup.MESSAGES,
        is_flag=True,
        help="Print every stage, Newton step and warning.",
    ),
    debug_flag,
)
