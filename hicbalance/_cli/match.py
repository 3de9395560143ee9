"""`hicbalance match`."""

from pathlib import Path
from typing import Any

import click

from hicbalance._cli import options
from hicbalance._cli.running import execute
from hicbalance._formats.address import Address, expanded, require_no_dash
from hicbalance._jobs.match import match, matching
from hicbalance._jobs.request import Reading


@click.command("match", short_help="Thin samples to one depth, and balance them together.")
@options.inputs
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, file_okay=False),
    required=True,
    help="The folder that gets NAME.mcool or NAME.hic for each input.",
)
@click.option(
    "--format",
    metavar="FORMAT",
    multiple=True,
    help="mcool or hic. Repeat it for both, or to name the lists' format as for convert.  "
    "[default: mcool]",
)
@options.hic_version
@options.levels
@options.flags(Reading, "contacts", "seed")
@options.reading
@options.assembly
@options.building
@options.balancing
@options.companions
@options.verbosity
def command(addresses: list[Address], output: Path, **_: Any) -> None:
    """Thin each sample at random to the depth of the shallowest, and balance under a shared mask.

    Depth is the cis contacts beyond the ignored diagonals, at the finest level. The inputs are
    those of convert, and are only read.
    """
    given = options.given()
    require_no_dash(output)
    if any(given[name].parent == output for name in given.keys() & {"json", "report"}):
        expanded(output).mkdir(parents=True, exist_ok=True)  # They are tried before the job.
    execute(match, addresses, matching(given, len(addresses)))
