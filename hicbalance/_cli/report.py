"""`hicbalance report`."""

from pathlib import Path
from typing import Any

import click

from hicbalance._cli import options
from hicbalance._formats.address import Address
from hicbalance._formats.files import staged_text


@click.command("report", short_help="Draw stored weights and their maps on one HTML page.")
@options.paths
@click.option(
    "-o", "--output", type=options.FILE, required=True, help="The page to write, or to replace."
)
@options.resolutions
@options.column_name
@options.nproc
@options.verbosity
def command(
    addresses: list[Address],
    output: Path,
    resolutions: list[int] | None,
    name: str,
    **arguments: Any,
) -> None:
    """Write a self-contained page on how well each matrix is balanced, whoever balanced it.

    Exits with 0 once the page is written, whatever it shows. Use `check` to stop a pipeline.
    """
    from hicbalance._report.page import write_report  # Here, so that --help needs no Matplotlib.

    with (
        options.open_reader(arguments) as (threads, _),
        staged_text(output, [address.path for address in addresses]) as page,
    ):
        write_report(addresses, page, name, threads, resolutions)
