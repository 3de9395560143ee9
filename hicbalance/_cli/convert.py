"""What `hic` and `hicpro` share: convert to a temporary cooler, balance it, then publish it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click

from hicbalance._api.files import FileJob, Storing
from hicbalance._api.runner import Runner, take
from hicbalance._cli.companions import Companions
from hicbalance._cli.options import open_console
from hicbalance._cli.summary import run_jobs
from hicbalance._contacts.budget import require_room
from hicbalance._formats.cooler.container import Address
from hicbalance._formats.safe import staged
from hicbalance._hic.genome import Genome
from hicbalance._progress import Progress


class Source(NamedTuple):
    """A foreign map: its file, its finest bin table, and what writes it as a cooler."""

    path: Path
    genome: Genome
    convert: Callable[[Path, Progress], None]


def convert_and_balance(
    source: Source,
    arguments: dict[str, Any],
    companions: Companions,
    finish: Callable[[Path], None] | None = None,
) -> None:
    """Write the output unless it fails as a whole, and exit with 1 if any matrix fails.

    `arguments` are the flags of `options.balancing` and `options.verbosity`, and `output`.
    `finish` gets the balanced cooler just before it is published.
    """
    output = arguments.pop("output")
    if "::" in str(output.resolve()):
        raise click.UsageError("--output takes a file, and no ::GROUP")
    storing: Storing = take(Storing, arguments)
    console = open_console(arguments)
    with companions, console, Runner(arguments, console) as runner:
        with staged(output, force=storing.force, inputs=companions.inputs) as temporary:
            # What does not fit the bins is refused now, and not after a long conversion.
            require_room(runner.resources.memory_bytes, source.genome.bins)
            runner.regions.problem(source.genome)
            console.matrix(str(source.path))
            source.convert(temporary, console)
            job = FileJob(runner, Address(temporary), None, storing, known_as=output)
            companions.errors = run_jobs([job], console, companions.observe)
            if not job.succeeded:
                raise click.exceptions.Exit(1)
            if finish:
                finish(temporary)
        companions.draw([Address(output)], None, storing.name, runner)
    if companions.errors:
        raise click.exceptions.Exit(1)
