"""`hicbalance hicpro`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hicbalance._cli import options
from hicbalance._cli.companions import Companions
from hicbalance._cli.convert import Source, convert_and_balance
from hicbalance._formats.safe import reading, staged
from hicbalance._formats.text.hicpro import convert_hicpro, read_bins, write_iced
from hicbalance._progress import Progress

PRESETS = {"hicpro": {"ignore_diags": 0, "min_nnz": 0, "mad_max": 0, "min_percentile": 2}}


@click.command("hicpro", short_help="Convert and balance a HiC-Pro matrix.")
@click.argument("path", metavar="IN.matrix", type=options.FILE)
@click.option("--bins", type=options.FILE, required=True, help="The matrix's _abs.bed file.")
@click.option("-o", "--output", type=options.FILE, required=True, help="The .cool to write.")
@click.option(
    "--iced", type=options.FILE, help="Also write the normalised triplets, and FILE.biases."
)
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS), case_sensitive=False),
    help="Start from HiC-Pro's settings: keep all diagonals, and mask only the lowest 2% of bins.",
)
@options.balancing
@options.companions
@options.verbosity
def command(
    path: Path, bins: Path, iced: Path | None, preset: str | None, **arguments: Any
) -> None:
    """Write HiC-Pro's raw triplets, gzipped or not, to a balanced .cool."""
    for name, value in PRESETS[preset].items() if preset else ():
        if click.get_current_context().get_parameter_source(name) is ParameterSource.DEFAULT:
            arguments[name] = value
    if iced and (policy := arguments["convergence_policy"]) in ("discard", "store_nan"):
        raise click.UsageError(
            f"--iced needs weights, and --convergence-policy {policy} may keep none"
        )
    texts = [iced, Path(f"{iced}.biases")] if iced else []
    companions = Companions(arguments, [path, bins], texts)
    table = read_bins(bins)

    def convert(target: Path, progress: Progress) -> None:
        progress.stage("converting")
        convert_hicpro(path, table, target, progress.warn)

    source = Source(path, table.genome, convert)
    with ExitStack() as stack:
        name, force, inputs = arguments["name"], arguments["force"], companions.inputs
        drafts = [stack.enter_context(staged(text, force=force, inputs=inputs)) for text in texts]

        def export(cooler: Path) -> None:
            with reading(cooler) as file:
                write_iced(file, name, table.ids, *drafts)

        convert_and_balance(source, arguments, companions, export if iced else None)
