"""The tables that close a balancing run: its inputs, its cutoffs, its matrices and its cells."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hicbalance._balance.filters import FILTERS, Cutoff
from hicbalance._balance.result import Result, typical_error
from hicbalance._cli.console import Console
from hicbalance._cli.text_table import (
    HEADING,
    IDENTITY_COLUMNS,
    Column,
    TextRow,
    TextTable,
    identify,
)
from hicbalance._errors import flag
from hicbalance._jobs.tasks import STORED, Outcome
from hicbalance._progress import MAX_LISTED

_DEPTH = "contacts per bin"
# Scripts know the column of depths by this title.
_PIPED_DEPTH = "contacts a bin"

_PIPED_MATRIX_COLUMNS = (
    Column("matrix"),
    Column("bins kept", ">"),
    Column("steps", ">"),
    Column("row error", ">"),
    Column("seconds", ">"),
    Column("result"),
    Column("method"),
    Column(_PIPED_DEPTH, ">"),
    Column("weight error", ">"),
    Column("masked only here", ">"),
    Column("trust in prior", ">"),
    Column("masked"),
)
# The optional columns are in the order in which they get room.
_TERMINAL_MATRIX_COLUMNS = (
    *IDENTITY_COLUMNS,
    Column("bins kept", ">"),
    Column(_DEPTH, ">"),
    Column("result"),
    Column("method", optional=True),
    Column("weight error", ">", optional=True),
    Column("masked only here", ">", optional=True),
    Column("trust in prior", ">", optional=True),
    Column("masked", optional=True),
    Column("row error", ">", optional=True),
    Column("steps", ">", optional=True),
    Column("seconds", ">", optional=True),
)
_CUTOFF_COLUMNS = (Column("filter"), Column("cutoff"), Column("non-empty bins beyond it", ">"))
_CELL_FIGURE_FORMATS = {
    "bins kept": ",.0f",
    _DEPTH: ",.0f",
    "weight error": ".1%",
    "trust in prior": "g",
    "row error": ".1e",
}


def show_row_error(error: float) -> str:
    return "-" if math.isnan(error) else f"{error:.1e}"


@dataclass
class MatrixRow:
    """What the closing table says of one matrix."""

    path: Path
    # This changes to "discarded" if the file is not written after all.
    action: str
    was_solved: bool
    # The solver's status, if it did not converge.
    failure: str | None
    # The text of every column but "result".
    texts: dict[str, str]

    @property
    def result(self) -> str:
        return f"{self.failure}, {self.action}" if self.failure else self.action


def matrix_row(outcome: Outcome) -> MatrixRow:
    result = outcome.result
    texts = identify(outcome.address, outcome.binsize)
    texts["seconds"] = f"{outcome.seconds:.2f}"
    failure = None
    if result is None:
        texts |= {"bins kept": "-", "steps": "-", "row error": "-"}
    else:
        texts |= _result_texts(result)
        if not result.converged:
            failure = result.status
    if outcome.action == "up to date":
        texts["steps"] = "-"
    return MatrixRow(outcome.address.path, outcome.action, result is not None, failure, texts)


def _result_texts(result: Result) -> dict[str, str]:
    masked = [f"{reason} {count:,}" for reason, count in result.masked.items()]
    texts = {
        "bins kept": f"{result.kept:,} of {len(result.weights):,}",
        "steps": str(result.steps),
        "row error": show_row_error(result.error),
        "method": result.details.method,
        "masked": ", ".join(masked),
    }
    fitted = result.details.fitted
    if fitted.median_contacts is not None:
        texts[_DEPTH] = f"{fitted.median_contacts:,.0f}"
        texts[_PIPED_DEPTH] = texts[_DEPTH]
    if fitted.shrink_trust is not None:
        texts["trust in prior"] = f"{fitted.shrink_trust:g}"
    weight_error = typical_error(result.stderr)
    if not math.isnan(weight_error):
        texts["weight error"] = f"{weight_error:.1%}"
    membership = result.details.membership
    if membership is not None and membership.cost is not None:
        texts["masked only here"] = f"{membership.cost:,}"
    return texts


def print_matrices(console: Console, matrices: Sequence[MatrixRow]) -> None:
    if len(matrices) == 1 and matrices[0].action == "failed" and not matrices[0].was_solved:
        # The error message has said all that there is to say.
        return
    rows = [matrix.texts | {"result": matrix.result} for matrix in matrices]
    piped_columns = []
    for column in _PIPED_MATRIX_COLUMNS:
        has_text = any(row.get(column.title) for row in rows)
        if has_text or column.title == "masked":
            piped_columns.append(column)
    console.table(
        piped=TextTable(piped_columns, rows),
        on_terminal=TextTable(_TERMINAL_MATRIX_COLUMNS, rows),
    )


def cutoff_row(outcome: Outcome, cutoff: Cutoff) -> TextRow:
    least = _show_cutoff(cutoff.least)
    most = _show_cutoff(cutoff.most)
    # A filter can have another cutoff on each chromosome.
    amount = least if least == most else f"{least} to {most}"
    row = identify(outcome.address, outcome.binsize)
    row["filter"] = flag(cutoff.option)
    row["cutoff"] = f"{amount} {FILTERS[cutoff.option].unit}"
    row["non-empty bins beyond it"] = f"{cutoff.removes:,}"
    return row


def _show_cutoff(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def print_cutoffs(console: Console, rows: Sequence[TextRow]) -> None:
    console.table(
        piped=TextTable([Column("matrix"), *_CUTOFF_COLUMNS], rows),
        on_terminal=TextTable([*IDENTITY_COLUMNS, *_CUTOFF_COLUMNS], rows),
    )


def print_facts(console: Console, title: str, facts: Sequence[Mapping[str, Any]]) -> None:
    """Print one of a job's tables of counts, such as the rows that each input had and lost."""
    if title == "inputs" and len(facts) > MAX_LISTED and not console.verbose:
        facts = [_sum_of_inputs(facts)]
    piped_rows = []
    terminal_rows = []
    for fact in facts:
        counts = dict(fact)
        dropped = counts.pop("dropped", {})
        # A pipe gets a column for each reason to drop rows. A terminal has no room for them all.
        piped_rows.append(_fact_texts(counts | dropped))
        reasons = [f"{_spaced(reason)} {count:,}" for reason, count in dropped.items() if count]
        if counts.get("moved_to_end") == 0:
            counts["moved_to_end"] = ""
        terminal_rows.append(_fact_texts(counts | {"dropped": ", ".join(reasons)}))
    console.table(piped=_fact_table(piped_rows), on_terminal=_fact_table(terminal_rows))


def _fact_texts(fact: Mapping[str, Any]) -> TextRow:
    texts = {}
    for key, value in fact.items():
        texts[_spaced(key)] = f"{value:,}" if isinstance(value, int) else str(value)
    return texts


def _spaced(key: str) -> str:
    return key.replace("_", " ")


def _fact_table(rows: Sequence[TextRow]) -> TextTable:
    name_title, *other_titles = rows[0]
    columns = [Column(name_title, holds_names=True)]
    for title in other_titles:
        columns.append(Column(title, "<" if title == "dropped" else ">"))
    return TextTable(columns, rows)


def _sum_of_inputs(inputs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Add up the counts of many pairs files, to one row."""
    total = dict(inputs[0])
    for key, value in inputs[0].items():
        if isinstance(value, int):
            total[key] = sum(counts[key] for counts in inputs)
    dropped = Counter[str]()
    for counts in inputs:
        dropped.update(counts["dropped"])
    formats = dict.fromkeys(counts["format"] for counts in inputs)
    total["input"] = f"{len(inputs):,} files"
    total["format"] = ", ".join(formats)
    total["dropped"] = dict(dropped)
    return total


class CellSummary:
    """Sums up the cells of one .scool, which may be too many for a row each."""

    def __init__(self) -> None:
        self._actions = Counter[str]()
        self._figures: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._resolution = ""

    @property
    def replaces_rows(self) -> bool:
        return self._actions.total() > MAX_LISTED

    def add(self, outcome: Outcome) -> None:
        self._actions[outcome.action] += 1
        if outcome.binsize and not self._resolution:
            self._resolution = identify(outcome.address, outcome.binsize)["resolution"]
        result = outcome.result
        if result is None or not result.kept:
            return
        figures = {
            "bins kept": result.kept,
            _DEPTH: result.details.fitted.median_contacts,
            "weight error": typical_error(result.stderr),
            "trust in prior": result.details.fitted.shrink_trust,
            "row error": result.error,
        }
        for title, value in figures.items():
            if value is not None and math.isfinite(value):
                self._figures[title].append(value)

    def discard(self) -> None:
        """Note that the file has not been written after all."""
        for action in STORED:
            if action in self._actions:
                self._actions["discarded"] += self._actions.pop(action)

    def print(self, console: Console, path: Path) -> None:
        cells = f"{path}: {self._actions.total():,} cells"
        actions = ", ".join(f"{count:,} {action}" for action, count in self._actions.items())
        spread_columns = []
        if self._figures:
            spread_columns = [Column("least", ">"), Column("median", ">"), Column("most", ">")]

        # In a pipe, the file is the title of the first column and the actions are the last row.
        piped_rows = []
        for title in self._figures:
            label = _PIPED_DEPTH if title == _DEPTH else title
            piped_rows.append({cells: label} | self._spread(title))
        piped_rows.append({cells: actions})

        # On a terminal, both are in the heading.
        resolution = f" at {self._resolution}" if self._resolution else ""
        terminal_rows = [{HEADING: f"{cells}{resolution} ({actions})"}]
        for title in self._figures:
            terminal_rows.append({"per cell": title} | self._spread(title))

        console.table(
            piped=TextTable([Column(cells), *spread_columns], piped_rows),
            on_terminal=TextTable([Column("per cell"), *spread_columns], terminal_rows),
        )

    def _spread(self, title: str) -> dict[str, str]:
        least, median, most = np.quantile(self._figures[title], [0, 0.5, 1], method="lower")
        number_format = _CELL_FIGURE_FORMATS[title]
        return {
            "least": format(least, number_format),
            "median": format(median, number_format),
            "most": format(most, number_format),
        }
