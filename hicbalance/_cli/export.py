"""The command `hicbalance export`."""

import sys
from pathlib import Path
from typing import Any

import click

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._cli import flags
from hicbalance._cli.command import Example, add_flag, subcommand
from hicbalance._cli.console import console_and_threads
from hicbalance._formats.address import Address
from hicbalance._formats.text.exports import FORMS
from hicbalance._jobs.export import export, save


@subcommand(
    "export",
    Example(
        "Write each bin's weight, or the reason why it is masked.",
        "hicbalance export map.mcool -r 100kb -o weights.tsv",
    ),
    Example(
        "Write the biases that Fit-Hi-C needs.",
        "hicbalance export map.mcool -r 100kb --format fithic -o biases.gz",
    ),
)
@click.argument("uri", metavar="PATH[::GROUP]")
@flags.stored_resolutions
@add_flag(
    "--format",
    "form",
    group=HelpGroup.EVERYDAY,
    metavar="FORMAT",
    type=click.Choice(list(FORMS), case_sensitive=False),
    default="tsv",
    show_default=True,
    help="tsv lists every bin with its weight, and the reason if it is masked. bedgraph has the "
    "weights, and bed the masked regions. fithic has the biases for Fit-Hi-C, and juicer the "
    "vectors for Juicer's addNorm. expected is the table of expected contacts for cooltools.",
)
@add_flag(
    "-o",
    "--output",
    group=HelpGroup.EVERYDAY,
    type=flags.FILE_PATH,
    help="The file to write. It is gzipped if its name ends in .gz.  [default: standard output]",
)
@flags.column_name
@add_flag(
    "-f",
    "--force",
    group=HelpGroup.EVERYDAY,
    is_flag=True,
    help="Replace the output file if it exists.",
)
@add_flag(
    "--view",
    group=HelpGroup.OUTPUT,
    type=flags.FILE_PATH,
    help="With --format expected, a BED file of the regions to compute it for, such as "
    "chromosome arms.  [default: whole chromosomes]",
)
@add_flag(
    "--stderr",
    group=HelpGroup.OUTPUT,
    is_flag=True,
    help="With --format tsv, add a column with the standard error of each log weight.",
)
@flags.nproc
@flags.verbosity
def command(
    uri: str,
    resolutions: list[int],
    name: str,
    form: str,
    stderr: bool,
    view: Path | None,
    output: Path | None,
    force: bool,
    **_: Any,
) -> None:
    """Write the stored weights of one matrix as text, for other programs.

    The weights may come from any tool. Choose the matrix with -r or ::GROUP. Only the format
    juicer can hold several resolutions.
    """
    address = Address.parse(uri)
    inputs = [address.path]
    if view:
        inputs.append(view)
    with console_and_threads(flags.typed_flags()) as (_console, threads):
        pieces = export(address, resolutions, name, form, threads, stderr=stderr, view=view)
        if output:
            save(pieces, output, force=force, inputs=inputs)
        else:
            sys.stdout.writelines(pieces)
