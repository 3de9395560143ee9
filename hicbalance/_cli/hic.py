"""`hicbalance hic`."""

from pathlib import Path
from typing import Any

import click

from hicbalance._cli import options
from hicbalance._cli.companions import Companions
from hicbalance._cli.convert import Source, convert_and_balance
from hicbalance._formats.juicer.read import read_header


@click.command("hic", short_help="Convert and balance a Juicer .hic file.")
@click.argument("path", metavar="IN.hic", type=options.FILE)
@click.option("-o", "--output", type=options.FILE, required=True, help="The .mcool to write.")
@options.resolutions
@options.balancing
@options.companions
@options.verbosity
def command(path: Path, resolutions: list[int] | None, **arguments: Any) -> None:
    """Write the raw counts of a .hic file to a balanced .mcool. The .hic file is only read."""
    file = read_header(path, resolutions)
    source = Source(path, file.genome(file.resolutions[0]), file.convert)
    convert_and_balance(source, arguments, Companions(arguments, [path]))
