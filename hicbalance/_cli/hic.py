"""`hicbalance hic`."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hicbalance._cli import options
from hicbalance._cli.companions import Companions
from hicbalance._cli.summary import run_jobs
from hicbalance._formats.address import Address
from hicbalance._jobs.juicer.job import plan_hic
from hicbalance._jobs.juicer.settings import (
    PRESETS,
    HicStoring,
    options_for,
    stored_name,
    storing_for,
)
from hicbalance._jobs.policy import Storing
from hicbalance._jobs.runner import Runner


@click.command("hic", short_help="Balance a Juicer .hic file, or convert it to a balanced .mcool.")
@click.argument("path", metavar="IN.hic", type=options.FILE)
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    help="Leave the input alone: balance a copy if this ends in .hic, and else write an .mcool.",
)
@options.resolutions
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS), case_sensitive=False),
    help="Start from Juicer's settings for KR: cis-only, every diagonal, and no filter.",
)
@click.option(
    "--fill",
    is_flag=True,
    help="With --name KR or SCALE, add only the vectors that are missing. Implies the preset.",
)
@options.balancing
@options.companions
@options.verbosity
def command(
    path: Path, resolutions: list[int] | None, preset: str | None, fill: bool, **arguments: Any
) -> None:
    """Balance every resolution of a .hic file, and store the vectors in it for Juicer's tools.

    Unless --name is given they are called NEWTON if cis-only, GW_NEWTON if genome-wide and
    INTER_NEWTON if trans-only.
    """
    companions, console = Companions(arguments, [path]), options.open_console(arguments)
    source = click.get_current_context().get_parameter_source
    given = {k: v for k, v in arguments.items() if source(k) is ParameterSource.COMMANDLINE}
    about_storing = {f.name: given.pop(f.name) for f in fields(Storing) if f.name in given}
    storing = storing_for(from_hic=True, fill=fill, **about_storing)
    if isinstance(storing, HicStoring) and "name" in about_storing:  # Even the default's.
        storing = replace(storing, name=storing.name.upper())
    with companions, console, Runner(options_for(storing, given, preset), console) as runner:
        job = plan_hic(runner, Address(path), resolutions, storing)
        retract = companions.retract if storing.output else None
        companions.errors = run_jobs([job], console, companions.observe, retract=retract)
        if job.succeeded or not storing.output:
            name = stored_name(storing, runner.options)
            companions.draw([Address(storing.output or path)], resolutions, name, runner)
    raise click.exceptions.Exit(1 if companions.errors else 0)
