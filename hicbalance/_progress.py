"""How long jobs tell a front end where they are."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")

# More cells or inputs than this get one bar and a summary, in place of lines for each.
MAX_LISTED = 12
# A warning of one kind is given in full for up to so many cells, and counted for more.
MAX_REPEATS = 3
MAX_NAMED = 10  # The cells that a counted warning names.
# A warning's kind is its first few words, up to any number or name.
_KIND = re.compile(r"[^\d:.'\"(]*")


class Progress:
    """Receives news of a job, and ignores it. Front ends override these methods."""

    def matrix(self, label: str) -> None:
        """Work on a matrix begins."""

    def stage(self, name: str, total: int | None = None, unit: str = "pixels") -> None:
        """A stage begins, with a `total` to go through if that is known."""

    def each(self, doing: str, items: Sequence[Item], unit: str = "cells") -> Iterator[Item]:
        """Go through some cells. For very many, that is one stage, and warnings are counted."""
        return iter(items)

    def advance(self, amount: int) -> None:
        """So much of the total is done. May be called from any thread."""

    def step(self, number: int, error: float) -> None:
        """A Newton step is done."""

    def warn(self, message: str) -> None:
        """Something deserves a look, and the job goes on."""


class WarningTally:
    """Counts warnings of the form `subject: message` by their kind, and keeps only the first."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._first: dict[str, list[str]] = defaultdict(list)

    def add(self, warning: str) -> None:
        message = warning.partition(": ")[2] or warning
        kind = "".join(_KIND.findall(message.lstrip("0123456789,.%"))[:1])
        self._counts[kind] += 1
        if self._counts[kind] <= MAX_NAMED:
            self._first[kind].append(warning)

    def lines(self, unit: str = "cells") -> Iterator[str]:
        for kind, count in self._counts.items():
            first = self._first[kind]
            if count <= MAX_REPEATS:
                yield from first
                continue
            subjects = [warning.partition(": ")[0] for warning in first]
            names = ", ".join(subject.rpartition("::/cells/")[2] for subject in subjects)
            more = f" and {count - len(first):,} more" if count > len(first) else ""
            messages = [warning.partition(": ")[2] for warning in first]
            example = "" if len(set(messages)) == 1 else ", as in the first"
            yield f"{count:,} {unit} ({names}{more}){example}: {messages[0]}"


def counted(warnings: Iterable[str]) -> Iterator[str]:
    """Pass on the warnings, but count those that many cells have."""
    of_cells = WarningTally()
    for warning in warnings:
        if "::/cells/" in warning.partition(": ")[0]:
            of_cells.add(warning)
        else:
            yield warning
    yield from of_cells.lines()


class Bars(Progress):
    """Draws a bar for each stage on standard error, if they are to be `shown`."""

    def __init__(self, *, shown: bool = False) -> None:
        self.shown, self._label = shown, ""
        self._bar: Any = None
        self._lock = threading.Lock()
        self._tally: WarningTally | None = None  # Only while it goes through many cells.

    @property
    def is_among_many(self) -> bool:
        return self._tally is not None

    def matrix(self, label: str) -> None:
        if not self.is_among_many:
            self._label = printable(label)

    def each(self, doing: str, items: Sequence[Item], unit: str = "cells") -> Iterator[Item]:
        if len(items) <= MAX_LISTED or self.is_among_many:
            yield from items
            return
        self.close()
        self.announce(f"{doing} {len(items):,} {unit}")
        self._tally = tally = WarningTally()
        try:
            for done, item in enumerate(items):
                if self.shown and self._bar is None:  # A message takes the bar away.
                    self._draw(desc=doing, total=len(items), unit=f" {unit}", initial=done)
                yield item
                if self._bar is not None:
                    self._bar.update()
        finally:
            self._tally = None
            self.close()
        for line in tally.lines(unit):
            self.warn(line)

    def announce(self, work: str) -> None:
        """Say what is being done, where no bar does."""

    def stage(self, name: str, total: int | None = None, unit: str = "pixels") -> None:
        if self.shown and not self.is_among_many:
            self._draw(
                desc=f"{self._label[-40:]}: {name}".removeprefix(": "),
                total=total,
                unit=f" {unit}",
                unit_scale=True,
                bar_format=None if total else "{desc}{postfix}",
            )

    def advance(self, amount: int) -> None:
        if self._bar is not None and not self.is_among_many:
            with self._lock:
                self._bar.update(amount)

    def step(self, number: int, error: float) -> None:
        if self._bar is not None and not self.is_among_many:
            self._bar.set_postfix_str(f"step {number}, worst row error {error:.1e}")

    def warn(self, message: str) -> None:
        if self._tally is None:
            self.show_warning(message)
        else:
            self._tally.add(message)

    def show_warning(self, message: str) -> None:
        """Front ends override this."""

    def _draw(self, **settings: Any) -> None:
        from tqdm import tqdm

        self.close()
        self._bar = tqdm(leave=False, **settings)

    def close(self) -> None:
        """Take the bar away, until the next stage."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def printable(text: str) -> str:
    """Keep names from files on one line, and their control characters from the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


SILENT = Progress()
