"""Flags that several commands share. Balancing flags come from their declarations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from hicbalance._balance.methods import METHODS
from hicbalance._balance.options import Options
from hicbalance._cli.console import Console
from hicbalance._formats.address import Address
from hicbalance._jobs.policy import Policy, Storing
from hicbalance._jobs.resources import Resources
from hicbalance._threads import ThreadPool

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Command], Command]
_SHORT = {"nproc": ["-p"], "chunksize": ["-c"]}


def combine(*decorators: Decorator[Any]) -> Decorator[Any]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _adopt_defaults(context: click.Context, _: object, method: str) -> str:
    context.default_map = {**METHODS[method].defaults, **(context.default_map or {})}
    return method


def declared(declaration: type[Any], *names: str) -> Decorator[Any]:
    """Make a flag of each field of a dataclass, or of those named."""
    decorators = []
    for item in fields(declaration):
        kind, text, _, _, choices = item.metadata["spec"]
        if not kind or (names and item.name not in names):
            continue
        settings: dict[str, Any] = {"type": kind, "default": item.default, "show_default": True}
        if kind is bool:
            settings = {"is_flag": True}
        elif choices:
            settings["type"] = click.Choice(choices, case_sensitive=False)
            if item.name == "method":  # It is read first, since it decides other flags' defaults.
                settings |= {"is_eager": True, "callback": _adopt_defaults}
        elif isinstance(kind, str):
            settings = {"metavar": kind}
        spellings = [*_SHORT.get(item.name, []), "--" + item.name.replace("_", "-")]
        decorators.append(click.option(*spellings, help=text, **settings))
    return combine(*decorators)


def open_console(arguments: dict[str, Any]) -> Console:
    """Make the console from the `verbosity` flags, and remove those from the arguments."""
    return Console(**{name: arguments.pop(name) for name in ("quiet", "verbose", "debug")})


@contextmanager
def open_reader(arguments: dict[str, Any]) -> Iterator[tuple[ThreadPool, Console]]:
    """Set up a command that only reads, from the `nproc` and `verbosity` flags."""
    with open_console(arguments) as console, ThreadPool(Resources(**arguments).nproc) as threads:
        yield threads, console


def _addresses(_: object, __: object, uris: tuple[str, ...]) -> list[Address]:
    return [Address.parse(uri) for uri in dict.fromkeys(uris)]


def _resolutions(_: object, __: object, lists: tuple[str, ...]) -> list[int] | None:
    sizes = [size.strip() for listed in lists for size in listed.split(",")]
    if not all(size.isdecimal() and int(size) for size in sizes):
        raise click.BadParameter("give bin sizes in bp, separated by commas, as in 10000,50000")
    return [int(size) for size in sizes] or None


FILE = click.Path(path_type=Path, dir_okay=False)

paths = click.argument(
    "addresses", metavar="PATH[::GROUP]...", nargs=-1, required=True, callback=_addresses
)
resolutions = click.option(
    "-r",
    "--resolutions",
    metavar="BP,...",
    multiple=True,
    callback=_resolutions,
    help="Only the matrices with these bin sizes.",
)
column_name = click.option(
    "--name", default=Storing.name, show_default=True, help="The column of weights."
)
nproc = declared(Resources, "nproc")
balancing = combine(
    declared(Options),
    column_name,
    click.option("-f", "--force", is_flag=True, help="Replace an existing column or output file."),
    click.option(
        "--convergence-policy",
        type=click.Choice(get_args(Policy)),
        default=Storing.convergence_policy,
        show_default=True,
        help="What to do without convergence. auto is error, but stores NaN for an empty "
        "matrix among several.",
    ),
    declared(Resources),
)
companions = combine(
    click.option("--json", type=FILE, help="Also write a summary of the run, as JSON."),
    click.option("--report", type=FILE, help="Also write an HTML report."),
)
verbosity = combine(
    click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors."),
    click.option("-v", "--verbose", is_flag=True, help="Print each stage and step."),
    click.option("--debug", is_flag=True, help="Show the traceback of an error."),
)
