"""The command `hicbalance hicpro`."""

from pathlib import Path
from typing import Any

import click

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._cli import flags
from hicbalance._cli.command import Example, add_flag, subcommand
from hicbalance._cli.running import execute
from hicbalance._formats.address import Address, expanded
from hicbalance._jobs.building import convert


@subcommand(
    "hicpro",
    Example(
        "Make a balanced .cool.",
        "hicbalance hicpro raw.matrix --bins abs.bed -o raw.cool",
    ),
    Example(
        "Balance as HiC-Pro does, and also write its iced matrix.",
        "hicbalance hicpro raw.matrix --bins abs.bed -o a.cool --preset hicpro --iced a.matrix",
    ),
)
@click.argument("path", metavar="IN.matrix", type=flags.FILE_PATH)
@add_flag(
    "--bins",
    group=HelpGroup.EVERYDAY,
    type=flags.FILE_PATH,
    required=True,
    help="The _abs.bed file that lists the bins of the matrix.",
)
@add_flag(
    "-o",
    "--output",
    group=HelpGroup.EVERYDAY,
    type=flags.FILE_PATH,
    required=True,
    help="The .cool, .mcool or .hic file to write.",
)
@add_flag(
    "--iced",
    group=HelpGroup.EVERYDAY,
    type=flags.FILE_PATH,
    help="Also write the balanced matrix to FILE in HiC-Pro's format, and its biases to "
    "FILE.biases.",
)
@flags.new_resolutions
@flags.assembly
@flags.hic_version
@flags.balance_switch
@flags.balancing
@flags.reports
@flags.verbosity
def command(path: Path, **_: Any) -> None:
    """Convert a raw HiC-Pro matrix, gzipped or not, to a balanced map."""
    address = Address(expanded(path))
    execute(convert, [address], flags.typed_flags())
