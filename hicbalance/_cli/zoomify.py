"""The command `hicbalance zoomify`, which also takes the flags of `cooler zoomify`."""

import shlex
from collections.abc import Sequence
from typing import Any

import click

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._cli import flags
from hicbalance._cli.command import Example, add_flag, subcommand
from hicbalance._cli.running import execute
from hicbalance._errors import flag
from hicbalance._formats.address import Address
from hicbalance._jobs.building import convert
from hicbalance._jobs.inputs import default_output, parse_fields


@subcommand(
    "zoomify",
    Example(
        "Write fine.mcool, with bins that are 1, 2, 5, 10… times as large.",
        "hicbalance zoomify fine.cool -r N",
    ),
    Example(
        "Choose the resolutions and the output.",
        "hicbalance zoomify fine.cool -r 100kb,500kb -o coarse.mcool",
    ),
)
@click.argument("uri", metavar="IN[::GROUP]")
@flags.new_resolutions
@add_flag(
    "-o",
    "--output",
    "--out",
    group=HelpGroup.EVERYDAY,
    metavar="FILE",
    help="The .mcool file to write.  [default: the input's name, with .mcool in place of .cool]",
)
@add_flag(
    "--only",
    group=HelpGroup.OUTPUT,
    is_flag=True,
    help="Write only the resolutions that -r names. By default the input's own are written too.",
)
@add_flag(
    "-i",
    "--base-uri",
    "base_uris",
    group=HelpGroup.INPUT,
    metavar="PATH[::GROUP]",
    multiple=True,
    help="The same map at another resolution, from which the multiples of that resolution can "
    "be made. Repeat the flag for several.",
)
@add_flag(
    "--field",
    "fields",
    group=HelpGroup.INPUT,
    metavar="NAME[:dtype=TYPE]",
    multiple=True,
    help="A column of the pixel table to sum. Repeat the flag for several.  [default: count]",
)
@flags.assembly
@flags.hic_version
@flags.balance_switch
@add_flag(
    "--balance-args",
    group=HelpGroup.COOLER,
    metavar="FLAGS",
    default="",
    help="Balancing flags as one quoted string. You can also give them directly.",
)
@add_flag("-n", group=HelpGroup.COOLER, type=int, help="The number of threads, like -p.")
@add_flag("--legacy", group=HelpGroup.COOLER, is_flag=True, hidden=True)
@flags.balancing
@flags.reports
@flags.verbosity
def command(uri: str, fields: Sequence[str], **_: Any) -> None:
    """Coarsen a cooler to an .mcool, and balance each resolution. The input is not changed.

    Without -r, each resolution is twice the one before, as with -r B. The command takes the flags
    of `cooler zoomify`.
    """
    address = Address.parse(uri)
    given = flags.typed_flags()
    given.setdefault("only", False)
    if "legacy" in given:
        raise click.UsageError("--legacy is not supported. `cooler zoomify` writes that layout.")
    if "n" in given:
        threads = given.pop("n")
        if given.get("nproc", threads) != threads:
            raise click.UsageError("-n and -p are the same option, and are given different values")
        given["nproc"] = threads
    if "balance" not in given and "count" not in parse_fields(fields):
        click.echo("warning: nothing is balanced, since no --field is count.", err=True)
        given["balance"] = False

    balance_args = given.pop("balance_args", "")
    if balance_args and not given.get("balance", True):
        raise click.UsageError("--balance-args is for balancing, and --no-balance does none")
    _add_balance_args(given, _parse_balance_args(balance_args))

    if not given.get("output"):
        given["output"] = default_output(address)
    output = Address.parse(given["output"])
    if output.group not in (None, "/"):
        click.echo("warning: the matrices go to /resolutions, whatever group -o names.", err=True)
    given["output"] = output.path
    execute(convert, [address], given)


@click.command(add_help_option=False)
@flags.balancing
def _balancing_parser() -> None:
    """This command is never run. It only serves to parse --balance-args."""


def _parse_balance_args(text: str) -> dict[str, Any]:
    try:
        context = _balancing_parser.make_context("--balance-args", shlex.split(text))
    except click.UsageError as error:
        raise click.UsageError(f"--balance-args: {error.format_message()}") from error
    except ValueError as error:
        raise click.UsageError(f"--balance-args: {error}") from error
    return flags.typed_flags(context)


def _add_balance_args(given: dict[str, Any], balance_args: dict[str, Any]) -> None:
    """Add the flags from --balance-args to those that the command itself was given."""
    for name, value in balance_args.items():
        if name == "force":
            # In --balance-args it replaces a column, which a new file never has. It must not
            # allow a file to be replaced.
            continue
        if name not in given:
            given[name] = value
        elif name in ("nproc", "chunksize"):
            # cooler has one of each for coarsening and one for balancing. Here one serves both.
            given[name] = max(value, given[name])
        elif given[name] != value:
            raise click.UsageError(f"{flag(name)} has another value in --balance-args")
