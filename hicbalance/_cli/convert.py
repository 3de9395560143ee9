"""Running a job that writes a new file."""

from collections.abc import Callable
from typing import Any

import click

from hicbalance._cli.companions import Companions
from hicbalance._cli.options import open_console
from hicbalance._cli.summary import run_jobs
from hicbalance._formats.address import Address
from hicbalance._jobs.outcome import Job
from hicbalance._jobs.policy import Storing
from hicbalance._jobs.runner import Runner, take


def run_conversion(
    plan: Callable[[Runner, Storing], Job], arguments: dict[str, Any], companions: Companions
) -> None:
    """`arguments` are the flags of `options.balancing` and `options.verbosity`, and `output`."""
    storing: Storing = take(Storing, arguments)
    console = open_console(arguments)
    with companions, console, Runner(arguments, console) as runner:
        job = plan(runner, storing)
        companions.errors = run_jobs([job], console, companions.observe, retract=companions.retract)
        if job.succeeded and storing.output:
            companions.draw([Address(storing.output)], None, storing.name, runner)
    raise click.exceptions.Exit(1 if companions.errors else 0)
