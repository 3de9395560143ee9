"""`hicbalance convert`."""

from typing import Any

import click

from hicbalance._cli import options
from hicbalance._cli.running import execute
from hicbalance._formats.address import Address
from hicbalance._jobs.building import convert


@click.command("convert", short_help="Make a balanced map from contact lists or other maps.")
@options.inputs
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    required=True,
    multiple=True,
    help="The .cool, .mcool, .hic or .scool file to write. Repeat it for each.",
)
@options.levels
@options.list_format
@options.reading
@options.cells
@options.assembly
@options.hic_version
@options.building
@options.balancing
@options.companions
@options.verbosity
def command(addresses: list[Address], **_: Any) -> None:
    """Sum the inputs, and write them as a balanced map. The inputs are only read.

    Each is a contact list, a table of pixels, a cooler, a .hic file or a HiC-Pro matrix; - is a
    list on standard input. Without -r, a list gets the levels 4DN, and a map keeps its own.

    An output that ends in .scool takes each input as a cell, at one resolution. An .scool as
    input stands for all its cells.
    """
    execute(convert, addresses, options.given())
