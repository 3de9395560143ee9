"""`hicbalance zoomify`, which also takes the flags of `cooler zoomify`."""

import shlex
from typing import Any

import click

from hicbalance._cli import options
from hicbalance._cli.running import execute
from hicbalance._errors import flag
from hicbalance._formats.address import Address
from hicbalance._jobs.building import convert
from hicbalance._jobs.inputs import default_output, parse_fields


@click.command("zoomify", short_help="Coarsen a .cool to a balanced .mcool.")
@click.argument("uri", metavar="IN[::GROUP]")
@options.levels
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
    "base_uris",
    metavar="PATH[::GROUP]",
    multiple=True,
    help="The same map at another resolution, to take levels from.",
)
@click.option(
    "--field",
    "fields",
    metavar="NAME[:dtype=TYPE]",
    multiple=True,
    help="A pixel column to sum. Repeat it for each.  [default: count]",
)
@options.assembly
@options.hic_version
@options.building
@click.option("--balance-args", metavar="FLAGS", default="", help="Balancing flags, in quotes.")
@click.option("-n", type=int, help="The same as -p.")
@click.option("--legacy", is_flag=True, hidden=True)
@options.balancing
@options.companions
@options.verbosity
def command(uri: str, fields: tuple[str, ...], balance_args: str, **_: Any) -> None:
    """Write a cooler at several resolutions, and balance each. The input is only read.

    Without -r, the levels are those of the progression B.
    """
    given, address = {"only": False, **options.given()}, Address.parse(uri)
    if "legacy" in given:
        raise click.UsageError("--legacy is not supported. `cooler zoomify` writes that layout.")
    if "n" in given and given.setdefault("nproc", given["n"]) != given["n"]:
        raise click.UsageError("-n and -p are the same option, and are given different values")
    if "balance" not in given and "count" not in parse_fields(fields):
        click.echo("warning: nothing is balanced, since no --field is count.", err=True)
        given["balance"] = False
    if balance_args and not given.get("balance", True):
        raise click.UsageError("--balance-args is for balancing, and --no-balance does none")
    _merge(balance_args, given)
    output = Address.parse(given.get("output") or default_output(address))
    if output.group not in (None, "/"):
        click.echo("warning: the levels go to /resolutions, whatever group -o names.", err=True)
    for name in ("uri", "n", "balance_args"):
        given.pop(name, None)
    execute(convert, [address], given | {"output": output.path})


@click.command(add_help_option=False)
@options.balancing
def _balancing() -> None:
    """Parses --balance-args."""


def _merge(text: str, given: dict[str, Any]) -> None:
    """Add the flags in --balance-args to the command's own."""
    try:
        inner = _balancing.make_context("--balance-args", shlex.split(text))
    except (click.UsageError, ValueError) as error:
        cause = error.format_message() if isinstance(error, click.UsageError) else error
        raise click.UsageError(f"--balance-args: {cause}") from error
    for name, value in options.given(inner).items():
        if name in ("nproc", "chunksize"):  # cooler has one for each step, and we one in all.
            given[name] = max(value, given.get(name, value))
        # There --force is for a column, which a new file never has. It must not replace a file.
        elif name != "force" and given.setdefault(name, value) != value:
            raise click.UsageError(f"{flag(name)} has another value in --balance-args")
