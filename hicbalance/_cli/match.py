"""The command `hicbalance match`."""

from pathlib import Path
from typing import Any

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._cli import flags
from hicbalance._cli.command import Example, add_flag, subcommand
from hicbalance._cli.running import execute
from hicbalance._formats.address import Address, expanded, require_no_dash
from hicbalance._jobs.match import match, matching
from hicbalance._jobs.request import Reading


@subcommand(
    "match",
    Example(
        "Write matched/wt.mcool and matched/ko.mcool, and a report that compares them.",
        "hicbalance match wt.mcool ko.mcool -o matched --report matched.html",
    ),
    Example(
        "Start from pairs files, and write .hic files too.",
        "hicbalance match wt.pairs.gz ko.pairs.gz -o maps --format mcool,hic",
    ),
)
@flags.inputs
@add_flag(
    "-o",
    "--output",
    group=HelpGroup.EVERYDAY,
    type=flags.FOLDER_PATH,
    required=True,
    help="The folder in which each sample is written, as NAME.mcool or NAME.hic.",
)
@add_flag(
    "--format",
    group=HelpGroup.EVERYDAY,
    metavar="FORMAT",
    multiple=True,
    help="The format to write: mcool, hic, or both as mcool,hic. You can add the format of the "
    "pairs files, as for convert.  [default: mcool]",
)
@flags.new_resolutions
@flags.flags_from(Reading, "contacts", "seed")
@flags.pairs_flags
@flags.assembly
@flags.hic_version
@flags.balance_switch
@flags.balancing
@flags.reports
@flags.verbosity
def command(addresses: list[Address], output: Path, **_: Any) -> None:
    """Downsample each sample to the depth of the shallowest, and balance them with one mask.

    A sample's depth is its number of cis contacts beyond the ignored diagonals, at the finest
    resolution. The inputs can be anything that convert reads, and are not changed.
    """
    given = flags.typed_flags()
    require_no_dash(output)
    for name in ("json", "report"):
        # These files are tested for writing before the job would make their folder.
        if name in given and given[name].parent == output:
            expanded(output).mkdir(parents=True, exist_ok=True)
    execute(match, addresses, matching(given, len(addresses)))
