"""The command `hicbalance convert`."""

from typing import Any

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._cli import flags
from hicbalance._cli.command import Example, add_flag, subcommand
from hicbalance._cli.running import execute
from hicbalance._formats.address import Address
from hicbalance._jobs.building import convert
from hicbalance._jobs.request import Reading


@subcommand(
    "convert",
    Example(
        "Sum two lanes into a balanced .mcool and a .hic file.",
        "hicbalance convert lane1.pairs.gz lane2.pairs.gz -o map.mcool -o map.hic",
    ),
    Example(
        "Merge two replicates at one resolution.",
        "hicbalance convert rep1.mcool rep2.mcool -r 100kb -o merged.cool",
    ),
    Example(
        "Put single cells into one file, and balance each with the help of the others.",
        "hicbalance convert cells/*.pairs.gz -r 1Mb -o cells.scool --prior pooled",
    ),
)
@flags.inputs
@add_flag(
    "-o",
    "--output",
    group=HelpGroup.EVERYDAY,
    type=flags.FILE_PATH,
    required=True,
    multiple=True,
    help="The .cool, .mcool, .hic or .scool file to write. Repeat the flag to write several.",
)
@flags.new_resolutions
@flags.flags_from(Reading, "format", "cells")
@flags.pairs_flags
@flags.assembly
@flags.hic_version
@flags.balance_switch
@flags.balancing
@flags.reports
@flags.verbosity
def command(addresses: list[Address], **_: Any) -> None:
    """Sum the inputs, and write them as a balanced map. The inputs are not changed.

    An input is a pairs file, a table of pixels, a cooler, a .hic file or a HiC-Pro matrix. A dash
    reads pairs from standard input. Without -r, pairs get the resolutions 4DN, and a map keeps
    its own.

    If the output ends in .scool, each input becomes one cell, at one resolution. An .scool as
    input stands for all its cells.
    """
    execute(convert, addresses, flags.typed_flags())
