"""`hicbalance zoomify`, which also takes the flags of `cooler zoomify`."""

import shlex
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from hicbalance._cli import options
from hicbalance._cli.companions import Companions
from hicbalance._cli.convert import run_conversion
from hicbalance._errors import flag
from hicbalance._formats.address import Address
from hicbalance._jobs.zoomify import default_output, parse_fields, plan_zoomify


@click.command("zoomify", short_help="Coarsen a .cool to a balanced .mcool.")
@click.argument("uri", metavar="IN[::GROUP]")
@click.option(
    "-r",
    "--resolutions",
    metavar="LIST",
    multiple=True,
    help="Bin sizes and progressions, separated by commas. 1000B is 1000, 2000, 4000…; 1000N is "
    "1000, 2000, 5000…; B and N start at the input's size; 4DN is 1000,2000,5000N.  [default: B]",
)
@click.option(
    "-o",
    "--output",
    "--out",
    metavar="FILE",
    help="The .mcool to write.  [default: IN, with .mcool for .cool]",
)
@click.option("--only", is_flag=True, help="Leave out the input's resolutions unless -r has them.")
@click.option(
    "-i",
    "--base-uri",
    metavar="PATH[::GROUP]",
    multiple=True,
    help="The same map at another resolution, to take levels from.",
)
@click.option(
    "--field",
    metavar="NAME[:dtype=TYPE]",
    multiple=True,
    help="A pixel column to sum. Repeat it for each.  [default: count]",
)
@click.option(
    "--balance/--no-balance", default=None, help="Balance each level.  [default: balance]"
)
@click.option("--balance-args", metavar="FLAGS", default="", help="Balancing flags, in quotes.")
@click.option("-n", type=int, help="The same as -p.")
@click.option("--legacy", is_flag=True, hidden=True)
@options.balancing
@options.companions
@options.verbosity
def command(
    uri: str,
    resolutions: tuple[str, ...],
    only: bool,
    base_uri: tuple[str, ...],
    field: tuple[str, ...],
    balance: bool | None,
    balance_args: str,
    n: int | None,
    legacy: bool,
    **arguments: Any,
) -> None:
    """Write a cooler at several resolutions, and balance each. The input is only read."""
    if legacy:
        raise click.UsageError("--legacy is not supported. `cooler zoomify` writes that layout.")
    if n is not None:
        if arguments["nproc"] not in (None, n):
            raise click.UsageError("-n and -p are the same option, and are given different values")
        arguments["nproc"] = n
    fields, addresses = parse_fields(field), [Address.parse(each) for each in (uri, *base_uri)]
    if balance is None and "count" not in fields:
        click.echo("warning: nothing is balanced, since no --field is count.", err=True)
    balance = "count" in fields if balance is None else balance
    for name, given in (("--balance-args", balance_args), ("--report", arguments["report"])):
        if given and not balance:
            raise click.UsageError(f"{name} is for balancing, and --no-balance does none")
    _merge(balance_args, arguments)
    named = arguments["output"]
    output = Address(default_output(addresses[0])) if named is None else Address.parse(named)
    if output.group not in (None, "/"):
        click.echo("warning: the levels go to /resolutions, whatever group -o names.", err=True)
    arguments["output"] = output.path
    plan = partial(
        plan_zoomify,
        addresses=addresses,
        resolutions=resolutions,
        fields=fields,
        balance=balance,
        only=only,
    )
    run_conversion(plan, arguments, Companions(arguments, [each.path for each in addresses]))


@click.command(add_help_option=False)
@options.balancing
def _balancing() -> None:
    """Parses --balance-args."""


def _merge(text: str, arguments: dict[str, Any]) -> None:
    """Add the flags in --balance-args to the command's own."""
    try:
        inner = _balancing.make_context("--balance-args", shlex.split(text))
    except (click.UsageError, ValueError) as error:
        cause = error.format_message() if isinstance(error, click.UsageError) else error
        raise click.UsageError(f"--balance-args: {cause}") from error
    outer = click.get_current_context()
    for name, value in inner.params.items():
        inside, outside = (context.get_parameter_source(name) for context in (inner, outer))
        # There --force is for a column, which a new file never has. It must not replace a file.
        if name == "force" or inside is ParameterSource.DEFAULT:
            continue
        if name in ("nproc", "chunksize"):  # cooler has one for each step, and we one in all.
            arguments[name] = max(value, arguments[name] or value)
        elif outside is not ParameterSource.COMMANDLINE:
            arguments[name] = value
        elif inside is ParameterSource.COMMANDLINE and value != arguments[name]:
            raise click.UsageError(f"{flag(name)} has another value in --balance-args")
