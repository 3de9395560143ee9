"""The command `hicbalance balance`, which is also called `cool`."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import click

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._cli import flags
from hicbalance._cli.command import Example, add_flag, subcommand
from hicbalance._cli.running import execute
from hicbalance._errors import InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.files import find_matrices, find_one, is_hic, open_matrix
from hicbalance._formats.safe.foreign import describe_other
from hicbalance._jobs.files import balance_files
from hicbalance._jobs.tasks import Outcome
from hicbalance._progress import printable

_FLAGS_THAT_CHECK_HEEDS = ("resolutions", "name", "check", "quiet", "verbose", "debug")


@subcommand(
    "balance",
    Example("Balance every resolution of a file.", "hicbalance balance map.mcool"),
    Example(
        "Add cis-only weights at one resolution, as a second column.",
        "hicbalance balance map.mcool -r 100kb --cis-only --name cis_weight",
    ),
    Example(
        "Replace the weights of two samples, with the same bins masked in both.",
        "hicbalance balance wt.mcool ko.mcool --shared-mask --force",
    ),
)
@flags.maps
@flags.stored_resolutions
@add_flag(
    "-o",
    "--output",
    group=HelpGroup.EVERYDAY,
    type=flags.FILE_PATH,
    help="Write a balanced copy to this file, and leave the input unchanged.",
)
@flags.balancing
@add_flag(
    "--dry-run",
    group=HelpGroup.OUTPUT,
    is_flag=True,
    help="Show the cutoffs of the filters and the result, but store nothing.",
)
@add_flag(
    "--stdout",
    group=HelpGroup.COOLER,
    is_flag=True,
    help="Print the weights of one matrix, one per line, and store nothing.",
)
@add_flag(
    "--check",
    group=HelpGroup.COOLER,
    is_flag=True,
    help="Only tell whether the weight column exists. `hicbalance check` tests its values.",
)
@flags.reports
@flags.verbosity
def command(addresses: list[Address], resolutions: list[int], name: str, **_: Any) -> None:
    """Balance .cool, .mcool and .scool files, and store the weights in them.

    Every resolution or cell is balanced, unless -r or ::GROUP chooses some. The command takes all
    the flags of `cooler balance`, and `hicbalance cool` is another name for it.
    """
    given = flags.typed_flags()
    for address in addresses:
        if is_hic(address.path):
            raise InputError(describe_other(address.path), address.path)
    if "stdout" in given and "output" in given:
        raise click.UsageError("--stdout and --output exclude each other")
    if "stdout" in given and len(addresses) > 1:
        raise click.UsageError("--stdout takes one matrix")

    if "check" in given:
        _warn_of_ignored("--check", [key for key in given if key not in _FLAGS_THAT_CHECK_HEEDS])
        missing = sum(_print_presence(address, resolutions, name) for address in addresses)
        raise click.exceptions.Exit(1 if missing else 0)
    if "dry_run" in given and "output" in given:
        _warn_of_ignored("--dry-run", ["output"])
    if "stdout" in given:
        del given["stdout"]
        matrix = find_one(addresses[0], resolutions)
        execute(balance_files, [matrix], given, printer=_print_weights)
    else:
        execute(balance_files, addresses, given)


def _warn_of_ignored(mode: str, names: Sequence[str]) -> None:
    """Warn of flags that have no effect. They are no error, since cooler accepts them too."""
    if not names:
        return
    spelled = ["--output" if name == "output" else flag(name) for name in names]
    click.echo(f"warning: with {mode}, these have no effect: {', '.join(spelled)}.", err=True)


def _print_presence(address: Address, resolutions: list[int], name: str) -> int:
    """Say in cooler's words whether each matrix has the column. Return how many lack it."""
    missing = 0
    for entry in find_matrices(address, resolutions):
        if entry.flaw:
            continue
        matrix_address = Address(address.path, entry.group)
        with open_matrix(matrix_address) as matrix:
            has_column = name in matrix.columns()
        if has_column:
            click.echo(printable(f"{matrix_address} is balanced."))
        else:
            click.echo(printable(f"{matrix_address}: No '{name}' column found."))
            missing += 1
    return missing


def _print_weights(outcome: Outcome) -> None:
    """Print each weight with all its digits, and an empty line for each masked bin."""
    if outcome.result and outcome.action == "dry run":
        weights = map(float, outcome.result.weights)
        sys.stdout.writelines("\n" if math.isnan(weight) else f"{weight!r}\n" for weight in weights)
