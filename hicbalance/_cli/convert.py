"""What `hic` and `hicpro` share: convert to a temporary cooler, balance it, then publish it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click

from hicbalance._api.files import FileJob, Storing
from hicbalance._api.runner import Runner, take
from hicbalance._cli.console import Console
from hicbalance._cli.summary import run_jobs
from hicbalance._contacts.budget import require_room
from hicbalance._formats.container import Address
from hicbalance._formats.safe import staged
from hicbalance._hic.genome import Genome
from hicbalance._progress import Progress


class Source(NamedTuple):
    """A foreign map: its files, its finest bin table, and what writes it as a cooler."""

    paths: Sequence[Path]
    genome: Genome
    convert: Callable[[Path, Progress], None]

    def inputs(self, arguments: dict[str, Any]) -> list[Path]:
        """List every file that the command reads, which no output may replace."""
        regions = (arguments[name] for name in ("blacklist", "include", "targets"))
        return [*self.paths, *map(Path, filter(None, regions))]


def convert_and_balance(
    source: Source, arguments: dict[str, Any], finish: Callable[[Path], None] | None = None
) -> None:
    """Write the output unless it fails as a whole, and exit with 1 if any matrix fails.

    `arguments` are the flags of `options.balancing` and `options.verbosity`, and `output`.
    `finish` gets the balanced cooler just before it is published.
    """
    arguments, output, inputs = dict(arguments), arguments["output"], source.inputs(arguments)
    if "::" in str(output.resolve()):
        raise click.UsageError("--output takes a file, and no ::GROUP")
    storing: Storing = take(Storing, arguments)
    verbosity = {name: arguments.pop(name) for name in ("quiet", "verbose", "debug")}
    with (
        staged(output, force=storing.force, inputs=inputs) as temporary,
        _Renaming(temporary, output, **verbosity) as console,
        Runner(arguments, console) as runner,
    ):
        # What does not fit the bins is refused now, and not after a long conversion.
        require_room(runner.resources.memory_bytes, source.genome.bins)
        runner.regions.problem(source.genome)
        console.matrix(str(source.paths[0]))
        source.convert(temporary, console)
        job = FileJob(runner, Address(temporary, None), None, replace(storing, output=None))
        weighted: list[bool] = []
        succeeded = not run_jobs(
            [job], console, lambda outcome: weighted.append(outcome.has_weights)
        )
        if not (succeeded or any(weighted)):
            raise click.exceptions.Exit(1)
        if finish:
            finish(temporary)
    if not succeeded:
        raise click.exceptions.Exit(1)


class _Renaming(Console):
    """Calls the temporary file by the name that the user gave."""

    def __init__(self, temporary: Path, output: Path, **verbosity: bool) -> None:
        super().__init__(**verbosity)
        self._names = str(temporary), str(output)

    def matrix(self, label: str) -> None:
        super().matrix(label.replace(*self._names))

    def table(self, rows: Sequence[Sequence[str]], align: str, *, err: bool = False) -> None:
        renamed = [[cell.replace(*self._names) for cell in row] for row in rows]
        super().table(renamed, align, err=err)

    def _say(self, message: str) -> None:
        super()._say(message.replace(*self._names))
