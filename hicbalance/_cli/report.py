"""`hicbalance report`."""

from pathlib import Path
from typing import Any

import click

from hicbalance._cli import options
from hicbalance._cli.fonts import load_font_list
from hicbalance._cli.running import require_free
from hicbalance._formats.address import Address
from hicbalance._formats.files import staged_text


@click.command("report", short_help="Judge libraries, replicates and weights on one HTML page.")
@options.paths
@click.option(
    "-o", "--output", type=options.FILE, required=True, help="The page to write, or to replace."
)
@click.option("--json", type=options.FILE, help="Also write the verdicts and the SCC, as JSON.")
@options.condition
@options.resolutions
@options.column_name
@options.nproc
@options.verbosity
def command(
    addresses: list[Address],
    output: Path,
    json: Path | None,
    condition: tuple[tuple[str, str], ...],
    resolutions: list[int] | None,
    name: str,
    **arguments: Any,
) -> None:
    """Write a self-contained page on each library, how they agree, and how they are balanced.

    The weights may be any tool's. Exits with 0 once the page is written, whatever it shows.
    Use `check` to stop a pipeline.
    """
    # Here, so that --help needs no Matplotlib.
    load_font_list()
    from hicbalance._cli.experiment import tell
    from hicbalance._report.page import write_report
    from hicbalance._report.summary import write_summary

    inputs = [address.path for address in addresses]
    require_free([output, json] if json else [output], [], inputs)
    with options.open_reader(arguments) as (threads, console):
        with staged_text(output, inputs) as page:
            experiment = write_report(addresses, page, name, threads, resolutions, condition)
        if json:
            with staged_text(json, inputs) as summary:
                write_summary([], summary, [], {}, experiment)
        tell(experiment, console)
