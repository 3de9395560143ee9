"""`hicbalance cool`."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click
from click.core import ParameterSource

from hicbalance._cli import options
from hicbalance._cli.companions import Companions
from hicbalance._cli.console import Console
from hicbalance._cli.summary import run_jobs
from hicbalance._errors import InputError
from hicbalance._formats.address import Address
from hicbalance._formats.files import find_matrices, find_one, is_hic
from hicbalance._formats.safe.foreign import describe_other
from hicbalance._jobs.job import has_column
from hicbalance._jobs.outcome import Outcome
from hicbalance._jobs.policy import Storing
from hicbalance._jobs.runner import Runner, take
from hicbalance._jobs.together.job import plan_files
from hicbalance._progress import printable

_CHECK_OPTIONS = ("addresses", "resolutions", "name", "check", "quiet", "verbose", "debug")


@click.command("cool", short_help="Balance .cool, .mcool and .scool files.")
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
def command(
    addresses: list[Address],
    resolutions: list[int] | None,
    stdout: bool,
    check: bool,
    **arguments: Any,
) -> None:
    """Balance every matrix in each file, and store the weights in it."""
    if hic := next((address.path for address in addresses if is_hic(address.path)), None):
        raise InputError(f"{describe_other(hic)}", hic)
    companions = Companions(arguments, [address.path for address in addresses])
    storing: Storing = take(Storing, arguments)
    cutoffs = storing.dry_run
    if stdout and storing.output:
        raise click.UsageError("--stdout and --output exclude each other")
    if (stdout or storing.output) and len(addresses) > 1:
        raise click.UsageError("--stdout takes one matrix" if stdout else "--output takes one file")
    if companions.report and (stdout or storing.dry_run):
        raise click.UsageError("--report draws stored weights, and this run stores none")
    console = options.open_console(arguments)
    if check:
        _mention_ignored(console, "--check", lambda option: option not in _CHECK_OPTIONS)
        present = [_has_column(address, resolutions, storing.name) for address in addresses]
        raise click.exceptions.Exit(0 if all(present) else 1)
    if stdout:
        addresses, storing = [find_one(addresses[0], resolutions)], replace(storing, dry_run=True)

    def observe(outcome: Outcome) -> None:
        companions.observe(outcome)
        if stdout:
            _print_weights(outcome)

    if storing.dry_run:
        _mention_ignored(console, "--stdout" if stdout else "--dry-run", "output".__eq__)
    with companions, console, Runner(arguments, console, together=True) as runner:
        jobs = plan_files(runner, addresses, resolutions, storing)
        retract = companions.retract if storing.output else None
        companions.errors = run_jobs(
            jobs, console, observe, cutoffs=cutoffs, err=stdout, retract=retract
        )
        if storing.output:
            addresses = [addresses[0]._replace(path=storing.output)]
        if not storing.output or jobs[0].succeeded:
            companions.draw(addresses, resolutions, storing.name, runner)
        elif companions.report:
            console.warn(f"{companions.report}: not written, since there is no output to draw.")
    raise click.exceptions.Exit(1 if companions.errors else 0)


def _mention_ignored(console: Console, mode: str, is_ignored: Callable[[str], bool]) -> None:
    """Scripts written for cooler pass such flags, so they are no error."""
    context = click.get_current_context()
    flags = [
        max(option.opts, key=len)
        for option in context.command.params
        if is_ignored(name := str(option.name))
        and context.get_parameter_source(name) is ParameterSource.COMMANDLINE
    ]
    if flags:
        console.warn(f"with {mode}, these have no effect: {', '.join(flags)}.")


def _has_column(address: Address, resolutions: list[int] | None, name: str) -> bool:
    missing = 0
    for entry in find_matrices(address, resolutions):
        if not entry.flaw:
            absent = not has_column(matrix := Address(address.path, entry.group), name)
            verdict = f": No '{name}' column found." if absent else " is balanced."
            click.echo(printable(f"{matrix}{verdict}"))
            missing += absent
    return not missing


def _print_weights(outcome: Outcome) -> None:
    if outcome.result and outcome.action == "dry run":
        weights = map(float, outcome.result.weights)
        sys.stdout.writelines("\n" if math.isnan(weight) else f"{weight!r}\n" for weight in weights)
