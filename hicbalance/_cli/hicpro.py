"""`hicbalance hicpro`."""

from pathlib import Path
from typing import Any

import click

from hicbalance._cli import options
from hicbalance._cli.running import execute
from hicbalance._formats.address import Address, expanded
from hicbalance._jobs.building import convert


@click.command("hicpro", short_help="Convert and balance a HiC-Pro matrix.")
@click.argument("path", metavar="IN.matrix", type=options.FILE)
@click.option("--bins", type=options.FILE, required=True, help="The matrix's _abs.bed file.")
@click.option("-o", "--output", type=options.FILE, required=True, help="The file to write.")
@options.levels
@click.option(
    "--iced", type=options.FILE, help="Also write the normalised triplets, and FILE.biases."
)
@options.assembly
@options.hic_version
@options.building
@options.balancing
@options.companions
@options.verbosity
def command(path: Path, **_: Any) -> None:
    """Write HiC-Pro's raw triplets, gzipped or not, to a balanced .cool or .mcool."""
    given = options.given()
    del given["path"]
    execute(convert, [Address(expanded(path))], given)
