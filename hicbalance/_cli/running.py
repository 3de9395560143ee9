"""Running a balancing job for a command: its messages, its table, its JSON and its report."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from hicbalance._balance.filters import FILTERS, Cutoff
from hicbalance._balance.result import supported_resolution, typical_error
from hicbalance._cli.cells import CellSummary
from hicbalance._cli.console import Console
from hicbalance._cli.fonts import load_font_list
from hicbalance._cli.options import open_console
from hicbalance._errors import HicBalanceError, flag
from hicbalance._formats.address import Address, expanded
from hicbalance._formats.files import staged_text
from hicbalance._formats.sources import Facts
from hicbalance._jobs.request import make_request, require_different
from hicbalance._jobs.run import NoWeights
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import STORED, Job, Outcome
from hicbalance._progress import MAX_LISTED, WarningTally

if TYPE_CHECKING:
    from hicbalance._jobs.quality.specimens import Resolution

_COLUMNS = {
    "matrix": "<", "bins kept": ">", "steps": ">", "row error": ">", "seconds": ">", "result": "<",
    "method": "<", "contacts a bin": ">", "weight error": ">", "masked only here": ">",
    "trust in prior": ">", "masked": "<",
}  # fmt: skip
_NOT_FOR_JOB = ("addresses", "json", "report", "condition", "quiet", "verbose", "debug")
_CUTOFF_HEADER = ("matrix", "filter", "cutoff", "non-empty bins beyond it")


def execute(
    job: Callable[[Runner, Sequence[Address]], Job],
    addresses: Sequence[Address],
    given: dict[str, Any],
    printer: Callable[[Outcome], None] | None = None,
    require: Callable[[Address], object] = lambda _: None,
) -> NoReturn:
    """Run a job with the flags that were `given`, on addresses that pass `require`.

    A `printer` takes over standard output, in a run that stores nothing.
    """
    json, report = (expanded(given[name]) if name in given else None for name in ("json", "report"))
    for_job = {name: value for name, value in given.items() if name not in _NOT_FOR_JOB}
    if printer:
        for_job["dry_run"] = True
    request = make_request(**for_job, describes=bool(json))
    storing, inputs = request.storing, [*(at.path for at in addresses), *request.side_inputs]
    if report and not storing.balance:
        raise click.UsageError("--report is for balancing, and --no-balance does none")
    if report and storing.dry_run:
        raise click.UsageError("--report draws stored weights, and this run stores none")
    conditions = given.get("condition", ())
    if conditions and not (json or report):
        raise click.UsageError("--condition labels the samples of --report or --json. Give one.")
    if conditions and not storing.balance:
        raise click.UsageError("--condition labels libraries, and --no-balance judges none")
    require_free([path for path in (json, report) if path], storing.written, inputs)
    if report:
        load_font_list()
    with open_console(given) as console:
        account = Account(console, described=bool(json), cutoffs="dry_run" in given)
        experiment = None
        try:
            for address in addresses:
                require(address)
            with Runner(request, console, together=True) as runner:
                written = account.follow(job(runner, addresses), printer, runner.facts)
                if report and not written:
                    console.warn(f"{report}: not written, since there is no output to draw.")
                # Most runs have no library to speak of, and need not wait for this import.
                if written and (report or account.measured):
                    from hicbalance._cli.experiment import judge_libraries

                    drawn = [*map(Address, account.files)] if storing.output else addresses
                    experiment = judge_libraries(runner, account, drawn, report, inputs, conditions)
        except HicBalanceError as error:
            account.errors[str(error)] = None
            raise
        finally:
            if json and (account.errors or account.finished):
                from hicbalance._report.summary import write_summary

                with staged_text(json, inputs) as temporary:
                    errors = list(account.errors)
                    write_summary(account.matrices, temporary, errors, account.facts, experiment)
    raise click.exceptions.Exit(1 if account.errors else 0)


def require_free(texts: Sequence[Path], others: Sequence[Path], inputs: Sequence[Path]) -> None:
    require_different([*texts, *others])
    for target in texts:
        with suppress(_Rehearsal), staged_text(target, inputs):
            raise _Rehearsal


class _Rehearsal(Exception):
    """Leaves a staging without publishing anything."""


class Account:
    """What a job has told. Outcomes are not kept, since thousands of cells have many weights."""

    def __init__(self, console: Console, *, described: bool, cutoffs: bool) -> None:
        self.console, self._described, self._with_cutoffs = console, described, cutoffs
        self._rows: list[dict[str, str]] = []
        self._cells: dict[Path, CellSummary] = defaultdict(CellSummary)
        self._cell_warnings = WarningTally()
        self._cutoffs: dict[Path, list[Sequence[str]]] = defaultdict(list)
        self.matrices: list[dict[str, Any]] = []
        self.errors: dict[str, None] = {}
        self.facts: Facts = {}
        self._levels: dict[Path, list[tuple[int | None, float | None]]] = defaultdict(list)
        self.finished = False
        self.addresses: list[Address] = []
        self.measured: list[Resolution] = []

    @property
    def messages(self) -> list[str]:
        return [*self.errors, *self.console.warnings]

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(address.path for address in self.addresses))

    def follow(self, job: Job, printer: Callable[[Outcome], None] | None, facts: Facts) -> bool:
        """Go through a job and print its tables. Return whether its output has been written."""
        self.facts = facts
        try:
            with closing(job):
                for event in job:
                    if isinstance(event, HicBalanceError):
                        self._fail(event)
                        continue
                    self._add(event)
                    if printer:
                        printer(event)
            self.finished = True
        except HicBalanceError as error:
            for entry in (*self._rows, *self.matrices):
                entry["action"] = "discarded" if entry["action"] in STORED else entry["action"]
            for cells in self._cells.values():
                cells.discard()
            if not self._rows:
                raise
            self._fail(error)
        for line in self._cell_warnings.lines():
            self.console.warn(line)
        for title, rows in facts.items():
            is_long = title == "inputs" and len(rows) > MAX_LISTED and not self.console.verbose
            table = _facts([_total(rows)] if is_long else rows)
            self.console.table(table, "<".ljust(len(table[0]), ">"))
        cutoffs: list[Sequence[str]] = [_CUTOFF_HEADER]
        for path, own in self._cutoffs.items():
            cutoffs += [] if self._is_summed_up(path) else own
        self.console.table(cutoffs, "<<<>", err=bool(printer))
        self._print_table(err=bool(printer))
        for path, cells in self._cells.items():
            if cells.is_needed:
                self.console.table(cells.table(path), "<>>>", err=bool(printer))
        for path, levels in self._levels.items():
            if self.finished and (verdict := supported_resolution(levels)):
                self.console.note(f"{path}: {verdict}")
        return self.finished

    def _add(self, outcome: Outcome) -> None:
        is_counted = outcome.address.is_cell and not self.console.verbose
        warn = self._cell_warnings.add if is_counted else self.console.warn
        for message in outcome.warnings:
            warn(f"{outcome.address}: {message}")
        if outcome.error:
            self._fail(outcome.error)
        if is_counted:
            self._cells[outcome.address.path].add(outcome)
        is_listed = not self._is_summed_up(outcome.address.path)
        if is_listed or outcome.action == "failed":
            self._rows.append(_row(outcome))
        self.addresses.append(outcome.address)
        if outcome.result and outcome.result.details.library:
            from hicbalance._jobs.quality.experiment import resolution_of

            self.measured.append(resolution_of(outcome))
        if outcome.result and outcome.result.kept:
            share = outcome.result.details.fitted.share_with_1000
            self._levels[outcome.address.path].append((outcome.binsize, share))
        if self._with_cutoffs and outcome.result and is_listed:
            rows = [(str(outcome.address), *_cutoff(c)) for c in outcome.result.cutoffs]
            self._cutoffs[outcome.address.path] += rows
        if self._described:
            from hicbalance._report.summary import describe

            self.matrices.append(describe(outcome))

    def _is_summed_up(self, path: Path) -> bool:
        return path in self._cells and self._cells[path].is_needed

    def _fail(self, error: HicBalanceError) -> None:
        explained = isinstance(error, NoWeights) and any(
            row["action"] == "failed" and row["path"] == str(error.subjects[0])
            for row in self._rows
        )
        if not explained and str(error) not in self.errors:
            self.errors[str(error)] = None
            self.console.error(error)

    def _print_table(self, *, err: bool) -> None:
        listed = [row for row in self._rows if not self._is_summed_up(Path(row["path"]))]
        rows = [row | {"result": row["result"] + row["action"]} for row in listed]
        if len(rows) == 1 and rows[0]["result"] == "failed" and rows[0]["bins kept"] == "-":
            return  # Its error has said all.
        titles = [
            title for title in _COLUMNS if title == "masked" or any(r.get(title) for r in rows)
        ]
        table = [titles, *([row.get(title, "") for title in titles] for row in rows)]
        self.console.table(table, "".join(_COLUMNS[title] for title in titles), err=err)


def show_error(error: float) -> str:
    return "-" if math.isnan(error) else f"{error:.1e}"


def _row(outcome: Outcome) -> dict[str, str]:
    row = dict.fromkeys(("bins kept", "steps", "row error"), "-")
    row |= {"matrix": str(outcome.address), "path": str(outcome.address.path), "result": ""}
    row |= {"seconds": f"{outcome.seconds:.2f}", "action": outcome.action}
    if (result := outcome.result) is None:
        return row
    group, trust = result.details.membership, result.details.fitted.shrink_trust
    depth = result.details.fitted.median_contacts
    error = typical_error(result.stderr)
    return row | {
        "method": result.details.method,
        "contacts a bin": "" if depth is None else f"{depth:,.0f}",
        "weight error": "" if math.isnan(error) else f"{error:.1%}",
        "bins kept": f"{result.kept:,} of {len(result.weights):,}",
        "steps": "-" if outcome.action == "up to date" else str(result.steps),
        "row error": show_error(result.error),
        "result": "" if result.converged else f"{result.status}, ",
        "masked only here": "" if group is None or group.cost is None else f"{group.cost:,}",
        "trust in prior": "" if trust is None else f"{trust:g}",
        "masked": ", ".join(f"{label} {count:,}" for label, count in result.masked.items()),
    }


def _total(inputs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Add up the accounts of many lists."""
    dropped = Counter[str]()
    for row in inputs:
        dropped.update(row["dropped"])
    total = {}
    for title, value in inputs[0].items():
        total[title] = sum(row[title] for row in inputs) if isinstance(value, int) else value
    formats = ", ".join(dict.fromkeys(row["format"] for row in inputs))
    return total | {"input": f"{len(inputs):,} lists", "format": formats, "dropped": dict(dropped)}


def _facts(rows: Sequence[dict[str, Any]]) -> list[list[str]]:
    """Lay out a table of names and counts, with a column for each entry of a nested count."""
    flat = [
        {k: v for k, v in (row | row.get("dropped", {})).items() if k != "dropped"} for row in rows
    ]
    cells = ([f"{v:,}" if isinstance(v, int) else str(v) for v in row.values()] for row in flat)
    return [[title.replace("_", " ") for title in flat[0]], *cells]


def _cutoff(cutoff: Cutoff) -> tuple[str, str, str]:
    least, most = (
        f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
        for value in (cutoff.least, cutoff.most)
    )
    amount = least if least == most else f"{least} to {most}"
    return flag(cutoff.option), f"{amount} {FILTERS[cutoff.option].unit}", f"{cutoff.removes:,}"
