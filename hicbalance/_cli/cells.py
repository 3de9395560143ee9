"""The closing summary of an .scool, which stands for a row of the table for each cell."""

import math
from array import array
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from hicbalance._balance.result import typical_error
from hicbalance._jobs.tasks import STORED, Outcome
from hicbalance._progress import MAX_LISTED

_FORMATS = {
    "bins kept": ",.0f",
    "contacts a bin": ",.0f",
    "weight error": ".1%",
    "trust in prior": "g",
    "row error": ".1e",
}


class CellSummary:
    """Keeps a few numbers for each cell."""

    def __init__(self) -> None:
        self._actions = Counter[str]()
        self._figures: dict[str, array[float]] = defaultdict(lambda: array("d"))

    @property
    def is_needed(self) -> bool:
        return self._actions.total() > MAX_LISTED

    def add(self, outcome: Outcome) -> None:
        self._actions[outcome.action] += 1
        result = outcome.result
        if result is None or not result.kept:
            return
        figures = {
            "bins kept": result.kept,
            "contacts a bin": result.details.fitted.median_contacts,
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

    def table(self, path: Path) -> list[list[str]]:
        titles = ["least", "median", "most"] if self._figures else ["", "", ""]
        rows = [[f"{path}: {self._actions.total():,} cells", *titles]]
        for title, values in self._figures.items():
            spread = np.quantile(values, [0, 0.5, 1], method="lower")
            rows.append([title, *(format(value, _FORMATS[title]) for value in spread)])
        actions = ", ".join(f"{count:,} {action}" for action, count in self._actions.items())
        return [*rows, [actions, "", "", ""]]
