"""The command `hicbalance multiqc`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._cli import flags
from hicbalance._cli.command import Example, add_flag, debug_flag, subcommand
from hicbalance._errors import InputError
from hicbalance._report.summary import FORMAT


@subcommand(
    "multiqc",
    Example(
        "Collect the summaries of two runs in a folder, on which `multiqc qc` can then run.",
        "hicbalance multiqc wt.json ko.json -o qc",
    ),
)
@click.argument("paths", metavar="SAMPLE.json...", nargs=-1, type=flags.FILE_PATH)
@add_flag(
    "-o",
    "--output",
    group=HelpGroup.EVERYDAY,
    type=flags.FOLDER_PATH,
    required=True,
    help="The folder to write, which MultiQC is then to search.",
)
@add_flag(
    "--failed",
    group=HelpGroup.EVERYDAY,
    nargs=2,
    multiple=True,
    metavar="SAMPLE CAUSE",
    help="Also list a sample that failed, with the cause. Repeat the flag for each such sample.",
)
@debug_flag
def command(
    paths: Sequence[Path], output: Path, failed: Sequence[tuple[str, str]], **_: Any
) -> None:
    """Turn the summaries that --json writes into custom content for MultiQC.

    Each sample is named after its file. The summary of a run on several maps gives one sample for
    each map. The summary of `report --json` adds its verdicts on library quality, and the
    correlation of replicates (SCC), to the samples that it names.
    """
    # This is imported late, so that --help does not wait for Matplotlib.
    from hicbalance._report.multiqc import write_multiqc

    if not paths and not failed:
        raise click.UsageError("Missing argument 'SAMPLE.json...'.")
    paths_by_sample: dict[str, Path] = {}
    comparisons = []
    for path in paths:
        summary = _read_summary(path)
        is_from_report = summary.get("samples") and not summary.get("matrices")
        if is_from_report:
            comparisons.append(path)
            continue
        first_path = paths_by_sample.setdefault(path.stem, path)
        if first_path != path:
            raise InputError(f"names the same sample as {first_path}. Rename one.", path)
    write_multiqc(paths_by_sample, output, dict(failed), comparisons)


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
