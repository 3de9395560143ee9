"""The command `hicbalance report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._cli import flags
from hicbalance._cli.command import Example, add_flag, subcommand
from hicbalance._cli.console import console_and_threads
from hicbalance._cli.fonts import load_font_list
from hicbalance._cli.running import require_writable_texts
from hicbalance._formats.address import Address
from hicbalance._formats.files import staged_text


@subcommand(
    "report",
    Example("Report on one map.", "hicbalance report map.mcool -o map.html"),
    Example(
        "Compare two replicates, and keep the figures as JSON.",
        "hicbalance report rep1.mcool rep2.mcool -o reps.html --json reps.json",
    ),
)
@flags.maps
@add_flag(
    "-o",
    "--output",
    group=HelpGroup.EVERYDAY,
    type=flags.FILE_PATH,
    required=True,
    help="The HTML file to write. An earlier report is replaced.",
)
@flags.stored_resolutions
@flags.column_name
@add_flag(
    "--json",
    group=HelpGroup.OUTPUT,
    type=flags.FILE_PATH,
    help="Also write the verdicts on the libraries, and the correlation of replicates (SCC), as "
    "JSON.",
)
@flags.condition
@flags.nproc
@flags.verbosity
def command(
    addresses: list[Address],
    output: Path,
    json: Path | None,
    condition: Sequence[tuple[str, str]],
    resolutions: list[int],
    name: str,
    **_: Any,
) -> None:
    """Write one HTML page on library quality, the agreement of replicates, and the weights.

    The weights may come from any tool. The exit code is 0 once the page is written, whatever it
    shows. To stop a pipeline on bad weights, use `hicbalance check`.
    """
    # These are imported late, so that --help does not wait for Matplotlib, and so that Matplotlib
    # finds the stored list of fonts.
    load_font_list()
    from hicbalance._cli.library_quality import print_findings
    from hicbalance._report.page import write_report
    from hicbalance._report.summary import write_summary

    inputs = [address.path for address in addresses]
    outputs = [output, json] if json else [output]
    require_writable_texts(outputs, [], inputs)
    with console_and_threads(flags.typed_flags()) as (console, threads):
        with staged_text(output, inputs) as page:
            experiment = write_report(addresses, page, name, threads, resolutions, condition)
        if json:
            with staged_text(json, inputs) as summary:
                write_summary([], summary, [], {}, experiment)
        print_findings(experiment, console)
