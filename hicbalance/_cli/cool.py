"""`hicbalance cool`."""

import math
import sys
from collections.abc import Iterable
from typing import Any

import click

from hicbalance._cli import options
from hicbalance._cli.running import execute
from hicbalance._errors import InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.files import find_matrices, find_one, is_hic, open_matrix
from hicbalance._formats.safe.foreign import describe_other
from hicbalance._jobs.files import balance_files
from hicbalance._jobs.tasks import Outcome
from hicbalance._progress import printable

_CHECK_OPTIONS = {"addresses", "resolutions", "name", "check", "quiet", "verbose", "debug"}


@click.command("cool", short_help="Balance .cool, .mcool and .scool files. Also: balance.")
@options.paths
@options.resolutions
@click.option(
    "-o", "--output", type=options.FILE, help="Balance a copy, and leave the input alone."
)
@options.balancing
@click.option("--dry-run", is_flag=True, help="Show the cutoffs and the outcome; store nothing.")
@click.option("--stdout", is_flag=True, help="Print one matrix's weights; store nothing.")
@click.option("--check", is_flag=True, help="Only tell whether the column exists.")
@options.companions
@options.verbosity
def command(addresses: list[Address], resolutions: list[int], name: str, **_: Any) -> None:
    """Balance every matrix in each file, and store the weights in it.

    `hicbalance balance` is the same command.
    """
    given = options.given()
    if hic := next((address.path for address in addresses if is_hic(address.path)), None):
        raise InputError(describe_other(hic), hic)
    if "stdout" in given and ("output" in given or addresses[1:]):
        raise click.UsageError(
            "--stdout and --output exclude each other"
            if "output" in given
            else "--stdout takes one matrix"
        )
    if "check" in given:
        _mention_ignored("--check", [option for option in given if option not in _CHECK_OPTIONS])
        present = [_has_column(address, resolutions, name) for address in addresses]
        raise click.exceptions.Exit(0 if all(present) else 1)
    if "dry_run" in given and "output" in given:
        _mention_ignored("--dry-run", ["output"])
    if given.pop("stdout", False):
        execute(balance_files, [find_one(addresses[0], resolutions)], given, _print_weights)
    execute(balance_files, addresses, given)


def _mention_ignored(mode: str, names: Iterable[str]) -> None:
    """Scripts written for cooler pass such flags, so they are no error."""
    if flags := ", ".join("--output" if name == "output" else flag(name) for name in names):
        click.echo(f"warning: with {mode}, these have no effect: {flags}.", err=True)


def _has_column(address: Address, resolutions: list[int], name: str) -> bool:
    missing = 0
    for entry in find_matrices(address, resolutions):
        if not entry.flaw:
            with open_matrix(at := Address(address.path, entry.group)) as matrix:
                absent = name not in matrix.columns()
            verdict = f": No '{name}' column found." if absent else " is balanced."
            click.echo(printable(f"{at}{verdict}"))
            missing += absent
    return not missing


def _print_weights(outcome: Outcome) -> None:
    if outcome.result and outcome.action == "dry run":
        weights = map(float, outcome.result.weights)
        sys.stdout.writelines("\n" if math.isnan(weight) else f"{weight!r}\n" for weight in weights)
