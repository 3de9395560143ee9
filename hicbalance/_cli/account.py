"""Following a job: printing its warnings and errors as they come, and its tables at the end."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hicbalance._balance.result import supported_resolution
from hicbalance._cli import run_tables
from hicbalance._cli.console import Console
from hicbalance._cli.run_tables import CellSummary, MatrixRow
from hicbalance._cli.text_table import TextRow
from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address
from hicbalance._formats.sources import Facts
from hicbalance._jobs.run import NoWeights
from hicbalance._jobs.tasks import STORED, Job, Outcome
from hicbalance._progress import WarningTally

if TYPE_CHECKING:
    from hicbalance._jobs.quality.specimens import Resolution

# A function that prints an outcome's weights to standard output.
Printer = Callable[[Outcome], None]


class Account:
    """What a job has reported so far.

    It keeps only figures and text, because the weights of thousands of cells would fill memory.
    """

    def __init__(self, console: Console, *, for_json: bool, with_cutoffs: bool) -> None:
        self.console = console
        # Whether the job has run to its end, and so has written its output.
        self.finished = False
        # The messages of the errors. They are the keys of a dict, so that each is kept once.
        self.errors: dict[str, None] = {}
        self.addresses: list[Address] = []
        self.facts: Facts = {}
        # The entries of the JSON summary, if one was asked for.
        self.matrices: list[dict[str, Any]] = []
        # The matrices for which the quality of the library has been measured.
        self.measured: list[Resolution] = []

        self._for_json = for_json
        self._with_cutoffs = with_cutoffs
        self._rows: list[MatrixRow] = []
        self._cutoff_rows: dict[Path, list[TextRow]] = defaultdict(list)
        self._cell_summaries: dict[Path, CellSummary] = defaultdict(CellSummary)
        self._cell_warnings = WarningTally()
        # For each file, its resolutions with the share of their bins that have 1,000 contacts.
        self._deep_shares: dict[Path, list[tuple[int | None, float | None]]] = defaultdict(list)

    @property
    def messages(self) -> list[str]:
        return [*self.errors, *self.console.warnings]

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(address.path for address in self.addresses))

    def follow(self, job: Job, facts: Facts, printer: Printer | None) -> None:
        """Run a job to its end, and print its tables. The job fills in `facts` as it runs."""
        self.facts = facts
        try:
            with closing(job):
                for event in job:
                    if isinstance(event, HicBalanceError):
                        self._report_error(event)
                        continue
                    self._add(event)
                    if printer:
                        printer(event)
            self.finished = True
        except HicBalanceError as error:
            self._mark_as_discarded()
            if not self._rows:
                raise
            self._report_error(error)
        for line in self._cell_warnings.lines():
            self.console.warn(line)
        self._print_tables()
        if self.finished:
            self._print_supported_resolutions()

    def _add(self, outcome: Outcome) -> None:
        path = outcome.address.path
        self.addresses.append(outcome.address)

        may_be_summed_up = outcome.address.is_cell and not self.console.verbose
        warn = self._cell_warnings.add if may_be_summed_up else self.console.warn
        for message in outcome.warnings:
            warn(f"{outcome.address}: {message}")
        if outcome.error:
            self._report_error(outcome.error)
        if may_be_summed_up:
            self._cell_summaries[path].add(outcome)

        # The row of a failed cell is kept even if it is not printed, for `_is_explained`.
        if not self._is_summed_up(path) or outcome.action == "failed":
            self._rows.append(run_tables.matrix_row(outcome))
        self._add_figures(outcome)
        if self._for_json:
            from hicbalance._report.summary import describe

            self.matrices.append(describe(outcome))

    def _add_figures(self, outcome: Outcome) -> None:
        path = outcome.address.path
        result = outcome.result
        if result is None:
            return
        if result.details.library:
            from hicbalance._jobs.quality.experiment import resolution_of

            self.measured.append(resolution_of(outcome))
        if result.kept:
            share = result.details.fitted.share_with_1000
            self._deep_shares[path].append((outcome.binsize, share))
        if self._with_cutoffs and not self._is_summed_up(path):
            for cutoff in result.cutoffs:
                self._cutoff_rows[path].append(run_tables.cutoff_row(outcome, cutoff))

    def _is_summed_up(self, path: Path) -> bool:
        """Tell whether this file has so many cells that a summary replaces their rows."""
        summary = self._cell_summaries.get(path)
        return summary is not None and summary.replaces_rows

    def _report_error(self, error: HicBalanceError) -> None:
        if self._is_explained(error) or str(error) in self.errors:
            return
        self.errors[str(error)] = None
        self.console.error(error)

    def _is_explained(self, error: HicBalanceError) -> bool:
        """Tell whether the error only says that a file whose matrices failed has no weights."""
        if not isinstance(error, NoWeights):
            return False
        failed_files = [str(row.path) for row in self._rows if row.action == "failed"]
        return bool(failed_files) and str(error.subjects[0]) in failed_files

    def _mark_as_discarded(self) -> None:
        """Correct what was reported as stored, since a job that raises has written no output."""
        for row in self._rows:
            if row.action in STORED:
                row.action = "discarded"
        for entry in self.matrices:
            if entry["action"] in STORED:
                entry["action"] = "discarded"
        for summary in self._cell_summaries.values():
            summary.discard()

    def _print_tables(self) -> None:
        for title, facts in self.facts.items():
            run_tables.print_facts(self.console, title, facts)

        cutoff_rows = []
        for path, rows in self._cutoff_rows.items():
            if not self._is_summed_up(path):
                cutoff_rows += rows
        run_tables.print_cutoffs(self.console, cutoff_rows)

        matrix_rows = [row for row in self._rows if not self._is_summed_up(row.path)]
        run_tables.print_matrices(self.console, matrix_rows)

        for path, summary in self._cell_summaries.items():
            if summary.replaces_rows:
                summary.print(self.console, path)

    def _print_supported_resolutions(self) -> None:
        for path, shares in self._deep_shares.items():
            sentence = supported_resolution(shares)
            if sentence:
                self.console.note(f"{path}: {sentence}")
