"""`hicbalance check`."""

from collections.abc import Iterator, Mapping
from typing import Any

import click

from hicbalance._balance.options import Options
from hicbalance._cli import options
from hicbalance._cli.running import show_error
from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address
from hicbalance._jobs.check.cooler_check import FOREIGN_RTOL
from hicbalance._jobs.check.files import check_file
from hicbalance._jobs.check.verdicts import Verdict, file_passes, which_pass


@click.command("check", short_help="Recompute the row sums of stored weights.")
@options.paths
@options.resolutions
@options.column_name
@click.option(
    "--rtol",
    type=float,
    help="The largest relative error allowed in a row sum.  "
    f"[default: the column's own, or {FOREIGN_RTOL} for another tool's]",
)
@options.nproc
@options.verbosity
def command(
    addresses: list[Address],
    resolutions: list[int] | None,
    name: str,
    rtol: float | None,
    **arguments: Any,
) -> None:
    """Check that stored weights balance their matrices, whoever wrote them.

    Exits with 1 if a column is missing, empty, unconverged or stale.
    """
    rtol = None if rtol is None else Options(rtol=rtol).rtol
    rows = [("matrix", "bins kept", "row error", "result", "detail")]
    failed = False
    with options.open_reader(arguments) as (threads, console):
        for address in addresses:
            try:
                verdicts = dict(check_file(address, resolutions, name, rtol, threads))
            except HicBalanceError as error:
                console.error(error)
                failed = True
                continue
            failed |= not file_passes(verdicts.values())
            for warning in _warnings(verdicts):
                console.warn(warning)
            passes = which_pass(verdicts.values())
            for (matrix, verdict), passed in zip(verdicts.items(), passes, strict=True):
                state, detail, worst = verdict.state, verdict.detail, show_error(verdict.error)
                rows.append((str(matrix), f"{verdict.kept:,}", worst, state, detail))
                if not passed:
                    console.error(HicBalanceError(f"{state}: {detail}", matrix))
                elif state != "ok":
                    console.warn(f"{matrix}: {state}: {detail}")
        console.table(rows, "<>><<")
    raise click.exceptions.Exit(int(failed))


def _warnings(verdicts: Mapping[Address, Verdict]) -> Iterator[str]:
    """Say once what holds at several resolutions of a file."""
    places: dict[str, list[Address]] = {}
    for matrix, verdict in verdicts.items():
        for message in verdict.warnings:
            places.setdefault(message, []).append(matrix)
    for message, (first, *others) in places.items():
        more = "".join(f", {str(other).rpartition('/')[2]}" for other in others)
        yield f"{first}{more}: {message}"
