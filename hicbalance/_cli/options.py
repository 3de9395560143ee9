"""Flags that several commands share. Balancing flags come from their declarations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from hicbalance._balance.options import Options, declared
from hicbalance._balance.zoom import bin_sizes
from hicbalance._cli.console import Console
from hicbalance._formats.address import Address
from hicbalance._jobs.request import Reading, Resources, Storing
from hicbalance._threads import ThreadPool

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Command], Command]
_SHORT = {"nproc": ["-p"], "chunksize": ["-c"], "force": ["-f"]}


def combine(*decorators: Decorator[Any]) -> Decorator[Any]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def flags(declaration: type[Any], *names: str) -> Decorator[Any]:
    """Make a flag of each field of a dataclass, or of those named."""
    decorators = []
    for item in map(declared(declaration).__getitem__, names or declared(declaration)):
        kind, text, _, _, choices = item.metadata["spec"]
        settings: dict[str, Any] = {"default": item.default, "show_default": True}
        if kind is bool:
            settings = {"is_flag": True}
        elif choices:
            settings["type"] = click.Choice(choices, case_sensitive=False)
        else:
            settings |= {"metavar": kind} if isinstance(kind, str) else {"type": kind}
        spellings = [*_SHORT.get(item.name, []), "--" + item.name.replace("_", "-")]
        decorators += [click.option(*spellings, help=text, **settings)] if kind else []
    return combine(*decorators)


def given(context: click.Context | None = None) -> dict[str, Any]:
    """Return the arguments that the command line has, without the defaults of the rest."""
    context = context or click.get_current_context()
    source = context.get_parameter_source
    return {k: v for k, v in context.params.items() if source(k) is ParameterSource.COMMANDLINE}


def open_console(arguments: dict[str, Any]) -> Console:
    """Make the console from the `verbosity` flags, and remove those from the arguments."""
    return Console(**{name: arguments.pop(name, False) for name in ("quiet", "verbose", "debug")})


@contextmanager
def open_reader(arguments: dict[str, Any]) -> Iterator[tuple[ThreadPool, Console]]:
    """Set up a command that only reads, from the `nproc` and `verbosity` flags."""
    with (
        open_console(arguments) as console,
        ThreadPool(Resources(**arguments).nproc, console) as threads,
    ):
        yield threads, console


def _addresses(_: object, __: object, uris: tuple[str, ...]) -> list[Address]:
    return [Address.parse(uri) for uri in dict.fromkeys(uris)]


FILE = click.Path(path_type=Path, dir_okay=False)

paths = click.argument(
    "addresses", metavar="PATH[::GROUP]...", nargs=-1, required=True, callback=_addresses
)
inputs = click.argument(
    "addresses",
    metavar="IN...",
    nargs=-1,
    required=True,
    callback=lambda _, __, uris: [*map(Address.parse, uris)],
)
reading = flags(Reading, "bins", "chromsizes", "columns", "zero_based", "min_mapq", "keep")
list_format = flags(Reading, "format")
cells = flags(Reading, "cells")
assembly = flags(Reading, "assembly")
resolutions = click.option(
    "-r",
    "--resolutions",
    metavar="BP,...",
    multiple=True,
    callback=lambda _, __, lists: bin_sizes(lists or None),
    help="Only the matrices with these bin sizes, such as 5000,10kb.",
)
levels = click.option(
    "-r",
    "--resolutions",
    metavar="LIST",
    multiple=True,
    help="Bin sizes, such as 5000,10kb. A new file also takes progressions: 1000B is 1000, 2000, "
    "4000…; 1000N is 1000, 2000, 5000…; B and N start at the input's size; 4DN is 1000,2000,5000N.",
)
building = click.option(
    "--balance/--no-balance", default=None, help="Balance each new level.  [default: balance]"
)
hic_version = flags(Storing, "hic_version")
column_name = flags(Storing, "name")
nproc = flags(Resources, "nproc")
balancing = combine(
    flags(Options), flags(Storing, "name", "force", "convergence_policy"), flags(Resources)
)
condition = click.option(
    "--condition",
    nargs=2,
    multiple=True,
    metavar="SAMPLE CONDITION",
    help="Give a sample, by its name or path, a condition in the report. Repeat it for each.",
)
companions = combine(
    click.option("--json", type=FILE, help="Also write a summary of the run, as JSON."),
    click.option("--report", type=FILE, help="Also write an HTML report."),
    condition,
)
verbosity = combine(
    click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors."),
    click.option("-v", "--verbose", is_flag=True, help="Print each stage and step."),
    click.option("--debug", is_flag=True, help="Show the traceback of an error."),
)
