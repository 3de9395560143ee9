"""`hicbalance hic`."""

from typing import Any

import click

from hicbalance._cli import options
from hicbalance._cli.running import execute
from hicbalance._formats.address import Address
from hicbalance._formats.juicer.matrix import find_levels
from hicbalance._jobs.building import balance_or_convert


@click.command(
    "hic", short_help="Balance Juicer's .hic files, or convert one to a balanced .mcool."
)
@options.paths
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    help="Leave the input alone: balance a copy if this ends in .hic, and else write a cooler.",
)
@options.levels
@click.option(
    "--fill",
    is_flag=True,
    help="Add the KR, SCALE, VC and VC_SQRT vectors that are missing, or those of --name.",
)
@options.assembly
@options.building
@options.balancing
@options.companions
@options.verbosity
def command(addresses: list[Address], **_: Any) -> None:
    """Balance every resolution of each .hic file, and store the vectors in it for Juicer's tools.

    Unless --name is given they are called NEWTON if cis-only, GW_NEWTON if genome-wide and
    INTER_NEWTON if trans-only.
    """
    execute(balance_or_convert, addresses, options.given(), require=find_levels)
