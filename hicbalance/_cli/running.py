"""Running a balancing job for a command, and writing its JSON summary and its report."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import click

from hicbalance._cli.account import Account, Printer
from hicbalance._cli.console import Console
from hicbalance._cli.fonts import load_font_list
from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address, expanded
from hicbalance._formats.files import staged_text
from hicbalance._jobs.request import Storing, make_request, require_different
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Job

if TYPE_CHECKING:
    from hicbalance._jobs.quality.experiment import Experiment

# The command line acts on these flags itself. All others go into the job's request.
_OWN_FLAGS = ("json", "report", "condition", "quiet", "verbose", "debug")


class ReportFlags(NamedTuple):
    """The values of --json, --report and --condition."""

    json: Path | None
    report: Path | None
    conditions: Sequence[tuple[str, str]]

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.json, self.report) if path]


def execute(
    start_job: Callable[[Runner, Sequence[Address]], Job],
    addresses: Sequence[Address],
    given: Mapping[str, Any],
    *,
    printer: Printer | None = None,
    check_input: Callable[[Address], object] | None = None,
) -> NoReturn:
    """Run a job with the flags that were `given`, print what it did, and exit.

    With a `printer`, nothing is stored and standard output belongs to the printer. `check_input`
    is called on each address before the job starts, and refuses one by raising an error.
    """
    reports = ReportFlags(
        json=_path_given(given, "json"),
        report=_path_given(given, "report"),
        conditions=given.get("condition", ()),
    )
    job_options = {name: value for name, value in given.items() if name not in _OWN_FLAGS}
    if printer:
        job_options["dry_run"] = True
    request = make_request(**job_options, describes=bool(reports.json))
    inputs = [address.path for address in addresses] + request.side_inputs
    _refuse_useless(reports, request.storing)
    require_writable_texts(reports.paths, request.storing.written, inputs)
    if reports.report:
        load_font_list()

    with Console(given) as console:
        console.tables_to_stderr = printer is not None
        account = Account(console, for_json=bool(reports.json), with_cutoffs="dry_run" in given)
        experiment = None
        try:
            if check_input:
                for address in addresses:
                    check_input(address)
            with Runner(request, console, together=True) as runner:
                account.follow(start_job(runner, addresses), runner.facts, printer)
                experiment = _report_on_libraries(runner, account, addresses, reports, inputs)
        except HicBalanceError as error:
            # `main.run` prints the error. It is noted here for the JSON summary.
            account.errors[str(error)] = None
            raise
        finally:
            if reports.json and (account.errors or account.finished):
                _write_json(account, experiment, reports.json, inputs)
    raise click.exceptions.Exit(1 if account.errors else 0)


def _path_given(given: Mapping[str, Any], name: str) -> Path | None:
    return expanded(given[name]) if name in given else None


def _refuse_useless(reports: ReportFlags, storing: Storing) -> None:
    """Refuse --report and --condition in a run that would have to ignore them."""
    if reports.report and not storing.balance:
        raise click.UsageError("--report is for balancing, and --no-balance does none")
    if reports.report and storing.dry_run:
        raise click.UsageError("--report draws stored weights, and this run stores none")
    if reports.conditions and not reports.paths:
        raise click.UsageError("--condition labels the samples of --report or --json. Give one.")
    if reports.conditions and not storing.balance:
        raise click.UsageError("--condition labels libraries, and --no-balance judges none")


def _report_on_libraries(
    runner: Runner,
    account: Account,
    addresses: Sequence[Address],
    reports: ReportFlags,
    inputs: Sequence[Path],
) -> "Experiment | None":
    """Write any report and warn of poor libraries. Return their comparison, if one was made."""
    if not account.finished:
        if reports.report:
            account.console.warn(
                f"{reports.report}: not written, since there is no output to draw."
            )
        return None
    if not reports.report and not account.measured:
        return None
    # Most runs have returned by now, and need not wait for this slow import.
    from hicbalance._cli import library_quality

    if reports.report:
        if runner.request.storing.output:
            addresses = [Address(path) for path in account.files]
        with staged_text(reports.report, inputs) as page:
            experiment = library_quality.draw_report(
                runner, account, addresses, page, reports.conditions
            )
    elif reports.json:
        experiment = library_quality.compare_libraries(runner, account, reports.conditions)
    else:
        library_quality.warn_of_poor_libraries(account)
        return None
    library_quality.print_findings(experiment, account.console)
    return experiment


def _write_json(
    account: Account, experiment: "Experiment | None", path: Path, inputs: Sequence[Path]
) -> None:
    from hicbalance._report.summary import write_summary

    with staged_text(path, inputs) as temporary:
        write_summary(account.matrices, temporary, list(account.errors), account.facts, experiment)


def require_writable_texts(
    texts: Sequence[Path], other_outputs: Sequence[Path], inputs: Sequence[Path]
) -> None:
    """Refuse a report or summary that could not be written, before any time is spent on the job."""
    require_different([*texts, *other_outputs])
    for path in texts:
        with suppress(_OnlyTrying), staged_text(path, inputs):
            raise _OnlyTrying


class _OnlyTrying(Exception):
    """Raised to leave `staged_text` after its checks, without its publishing a file."""
