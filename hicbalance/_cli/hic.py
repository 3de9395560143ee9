"""`hicbalance hic`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from hicbalance._api.convert import convert_hic
from hicbalance._cli import options
from hicbalance._cli.companions import Companions
from hicbalance._cli.convert import run_conversion


@click.command("hic", short_help="Convert and balance a Juicer .hic file.")
@click.argument("path", metavar="IN.hic", type=options.FILE)
@click.option("-o", "--output", type=options.FILE, required=True, help="The .mcool to write.")
@options.resolutions
@options.balancing
@options.companions
@options.verbosity
def command(path: Path, resolutions: list[int] | None, **arguments: Any) -> None:
    """Write the raw counts of a .hic file to a balanced .mcool. The .hic file is only read."""
    plan = partial(convert_hic, path=path, resolutions=resolutions)
    run_conversion(plan, arguments, Companions(arguments, [path]))
