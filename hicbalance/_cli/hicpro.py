"""`hicbalance hicpro`."""

from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hicbalance._cli import options
from hicbalance._cli.companions import Companions
from hicbalance._cli.convert import run_conversion
from hicbalance._jobs.convert import HICPRO_PRESETS, convert_hicpro, iced_files


@click.command("hicpro", short_help="Convert and balance a HiC-Pro matrix.")
@click.argument("path", metavar="IN.matrix", type=options.FILE)
@click.option("--bins", type=options.FILE, required=True, help="The matrix's _abs.bed file.")
@click.option("-o", "--output", type=options.FILE, required=True, help="The cooler to write.")
@click.option(
    "-r",
    "--resolutions",
    metavar="LIST",
    multiple=True,
    help="Write an .mcool with these bin sizes or progressions, as for zoomify.",
)
@click.option(
    "--iced", type=options.FILE, help="Also write the normalised triplets, and FILE.biases."
)
@click.option(
    "--preset",
    type=click.Choice(list(HICPRO_PRESETS), case_sensitive=False),
    help="Start from HiC-Pro's settings: keep all diagonals, and mask only the lowest 2% of bins.",
)
@options.balancing
@options.companions
@options.verbosity
def command(
    path: Path,
    bins: Path,
    iced: Path | None,
    preset: str | None,
    resolutions: tuple[str, ...],
    **arguments: Any,
) -> None:
    """Write HiC-Pro's raw triplets, gzipped or not, to a balanced .cool or .mcool."""
    for name, value in HICPRO_PRESETS[preset].items() if preset else ():
        if click.get_current_context().get_parameter_source(name) is ParameterSource.DEFAULT:
            arguments[name] = value
    plan = partial(convert_hicpro, path=path, bins=bins, iced=iced, resolutions=resolutions)
    run_conversion(plan, arguments, Companions(arguments, [path, bins], iced_files(iced)))
