"""`hicbalance export`."""

import sys
from pathlib import Path
from typing import Any

import click

from hicbalance._cli import options
from hicbalance._formats.address import Address
from hicbalance._formats.text.exports import FORMS
from hicbalance._jobs.export import export, save


@click.command("export", short_help="Write stored weights as text for other programs.")
@click.argument("uri", metavar="PATH[::GROUP]")
@options.resolutions
@options.column_name
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMS), case_sensitive=False),
    default="tsv",
    show_default=True,
    help="tsv: every bin, with its weight and why it is masked. bedgraph: the weights. "
    "bed: the masked regions. fithic: Fit-Hi-C's biases. juicer: vectors for addNorm. "
    "expected: the table for cooltools.",
)
@click.option("--view", type=options.FILE, help="A BED file of regions, for expected values.")
@click.option("--stderr", is_flag=True, help="Add the standard error of each log weight to a tsv.")
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    help="The file to write, gzipped if it ends in .gz.  [default: standard output]",
)
@click.option("-f", "--force", is_flag=True, help="Replace an existing output file.")
@options.nproc
@options.verbosity
def command(
    uri: str,
    resolutions: list[int] | None,
    name: str,
    form: str,
    stderr: bool,
    view: Path | None,
    output: Path | None,
    force: bool,
    **arguments: Any,
) -> None:
    """Write one matrix's stored weights as text, whoever made them.

    The juicer format takes several resolutions at once.
    """
    address = Address.parse(uri)
    with options.open_reader(arguments) as (threads, _):
        pieces = export(address, resolutions, name, form, threads, stderr=stderr, view=view)
        if output:
            save(pieces, output, force=force, inputs=[address.path, *filter(None, [view])])
        else:
            sys.stdout.writelines(pieces)
