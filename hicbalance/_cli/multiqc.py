"""`hicbalance multiqc`."""

import json
from pathlib import Path
from typing import Any

import click

from hicbalance._cli import options
from hicbalance._errors import InputError
from hicbalance._report.summary import FORMAT


@click.command("multiqc", short_help="Turn JSON summaries into content for MultiQC.")
@click.argument("paths", metavar="SAMPLE.json...", nargs=-1, type=options.FILE)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, file_okay=False),
    required=True,
    help="The folder to write, for MultiQC to search.",
)
@click.option(
    "--failed",
    nargs=2,
    multiple=True,
    metavar="SAMPLE CAUSE",
    help="Also list this sample as failed. Repeat it for each.",
)
@click.option("--debug", is_flag=True, expose_value=False, help="Show the traceback of an error.")
def command(paths: tuple[Path, ...], output: Path, failed: tuple[tuple[str, str], ...]) -> None:
    """Write MultiQC custom content from the files of --json. Each file's name is its sample's.

    A run on several maps gives a sample for each. The file of `report --json` adds its verdicts
    and SCC to the samples that it names.
    """
    from hicbalance._report.multiqc import write_multiqc  # So that --help needs no Matplotlib.

    if not (paths or failed):
        raise click.UsageError("Missing argument 'SAMPLE.json...'.")
    summaries: dict[str, Path] = {}
    comparisons = []
    for path in paths:
        summary = _read_summary(path)
        if summary.get("samples") and not summary.get("matrices"):
            comparisons.append(path)
            continue
        other = summaries.setdefault(path.stem, path)
        if other != path:
            raise InputError(f"names the same sample as {other}. Rename one.", path)
    write_multiqc(summaries, output, dict(failed), comparisons)


def _read_summary(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}).", path) from error
    except ValueError:
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("is not a summary. Give the file that --json wrote.", path)
    return document
