"""The command `hicbalance hic`."""

from typing import Any

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._cli import flags
from hicbalance._cli.command import Example, add_flag, subcommand
from hicbalance._cli.running import execute
from hicbalance._formats.address import Address
from hicbalance._formats.juicer.matrix import find_resolutions
from hicbalance._jobs.building import balance_or_convert


@subcommand(
    "hic",
    Example("Add the genome-wide vector GW_NEWTON to a file.", "hicbalance hic map.hic"),
    Example("Add those of Juicer's own vectors that it lacks.", "hicbalance hic map.hic --fill"),
    Example("Convert it to a balanced .mcool.", "hicbalance hic map.hic -o converted.mcool"),
)
@flags.maps
@add_flag(
    "-o",
    "--output",
    group=HelpGroup.EVERYDAY,
    type=flags.FILE_PATH,
    help="Leave the input unchanged, and write this file: a balanced copy if its name ends in "
    ".hic, and otherwise a .cool or .mcool.",
)
@add_flag(
    "--fill",
    group=HelpGroup.EVERYDAY,
    is_flag=True,
    help="Add those of Juicer's vectors KR, SCALE, VC and VC_SQRT that the file lacks. --name "
    "chooses one of them.",
)
@flags.new_resolutions
@flags.assembly
@flags.balance_switch
@flags.balancing
@flags.reports
@flags.verbosity
def command(addresses: list[Address], **_: Any) -> None:
    """Balance every resolution of Juicer's .hic files, and store the vectors in them.

    Juicebox, straw and Juicer's tools find a vector by its name. Unless you give --name, that is
    GW_NEWTON, or NEWTON with --cis-only, or INTER_NEWTON with --trans-only.
    """
    execute(balance_or_convert, addresses, flags.typed_flags(), check_input=find_resolutions)
