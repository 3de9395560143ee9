"""The command `hicbalance check`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import click

from hicbalance._balance.help_groups import HelpGroup
from hicbalance._balance.options import Options
from hicbalance._cli import flags
from hicbalance._cli.command import Example, add_flag, subcommand
from hicbalance._cli.console import Console, console_and_threads
from hicbalance._cli.run_tables import show_row_error
from hicbalance._cli.text_table import IDENTITY_COLUMNS, Column, TextRow, TextTable, identify
from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address
from hicbalance._formats.files import find_matrices
from hicbalance._jobs.check.cooler_check import FOREIGN_RTOL
from hicbalance._jobs.check.files import check_file
from hicbalance._jobs.check.verdicts import Verdict, file_passes, which_pass

_PIPED_COLUMNS = (
    Column("matrix"),
    Column("bins kept", ">"),
    Column("row error", ">"),
    Column("result"),
    Column("detail"),
)
# The detail can be left out, because a warning or an error repeats it unless the result is ok.
_TERMINAL_COLUMNS = (
    *IDENTITY_COLUMNS,
    Column("bins kept", ">"),
    Column("result"),
    Column("row error", ">"),
    Column("detail", optional=True),
)


@subcommand(
    "check",
    Example("Check every resolution of a file.", "hicbalance check map.mcool"),
    Example(
        "Check Juicer's KR vector at one resolution.",
        "hicbalance check map.hic -r 100kb --name KR",
    ),
)
@flags.maps
@flags.stored_resolutions
@flags.column_name
@add_flag(
    "--rtol",
    group=HelpGroup.EVERYDAY,
    type=float,
    help="The largest relative error that any balanced row sum may have.  [default: the "
    f"tolerance stored with the weights, or {FOREIGN_RTOL} for another tool's weights]",
)
@flags.nproc
@flags.verbosity
def command(
    addresses: list[Address], resolutions: list[int], name: str, rtol: float | None, **_: Any
) -> None:
    """Check that stored weights balance their map, by computing the row sums again.

    The weights may come from any tool, and the files are not changed. The exit code is 1 if
    weights are missing, empty or not converged, or if they no longer fit the pixels.
    """
    if rtol is not None:
        # This refuses a tolerance outside the range that balancing allows.
        Options(rtol=rtol)
    rows: list[TextRow] = []
    all_pass = True
    with console_and_threads(flags.typed_flags()) as (console, threads):
        for address in addresses:
            try:
                verdicts = dict(check_file(address, resolutions, name, rtol, threads))
                # Only a terminal shows resolutions, and finding them opens the file again.
                binsizes = _binsizes(address, resolutions) if console.table_width else {}
            except HicBalanceError as error:
                console.error(error)
                all_pass = False
                continue
            if not file_passes(verdicts.values()):
                all_pass = False
            _print_faults(verdicts, console)
            for matrix, verdict in verdicts.items():
                rows.append(_verdict_row(matrix, binsizes.get(matrix.group), verdict))
        console.table(
            piped=TextTable(_PIPED_COLUMNS, rows), on_terminal=TextTable(_TERMINAL_COLUMNS, rows)
        )
    raise click.exceptions.Exit(0 if all_pass else 1)


def _binsizes(address: Address, resolutions: list[int]) -> dict[str | None, int | None]:
    return {entry.group: entry.binsize for entry in find_matrices(address, resolutions)}


def _verdict_row(matrix: Address, binsize: int | None, verdict: Verdict) -> TextRow:
    row = identify(matrix, binsize)
    row["bins kept"] = f"{verdict.kept:,}"
    row["row error"] = show_row_error(verdict.error)
    row["result"] = verdict.state
    row["detail"] = verdict.detail
    return row


def _print_faults(verdicts: Mapping[Address, Verdict], console: Console) -> None:
    """Print the warnings and errors of one file."""
    for warning in _merged_warnings(verdicts):
        console.warn(warning)
    passes = which_pass(verdicts.values())
    for (matrix, verdict), passed in zip(verdicts.items(), passes, strict=True):
        fault = f"{verdict.state}: {verdict.detail}"
        if not passed:
            console.error(HicBalanceError(fault, matrix))
        elif verdict.state != "ok":
            console.warn(f"{matrix}: {fault}")


def _merged_warnings(verdicts: Mapping[Address, Verdict]) -> Iterator[str]:
    """Yield each warning once, as in "a.mcool::/resolutions/1000, 2000, 5000: message"."""
    matrices_by_message = defaultdict(list)
    for matrix, verdict in verdicts.items():
        for message in verdict.warnings:
            matrices_by_message[message].append(matrix)
    for message, matrices in matrices_by_message.items():
        names = [str(matrices[0])]
        for matrix in matrices[1:]:
            _, _, last_part = str(matrix).rpartition("/")
            names.append(last_part)
        yield f"{', '.join(names)}: {message}"
