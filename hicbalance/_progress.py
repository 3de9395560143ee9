"""How a long job reports its progress and its warnings to the command line or to Python."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")

# More cells or inputs than this get one bar and a summary, in place of lines for each.
MAX_LISTED = 12
# A warning that more cells than this have is given once, with their number.
MAX_REPEATS = 3
# Such a warning names at most this many of the cells.
MAX_NAMED = 10
# A bar shows only this much of the end of a matrix's name, to leave room for the bar itself.
MAX_LABEL_CHARACTERS = 40

# This matches the first words of a message, up to any number, quoted name or punctuation.
_OPENING_WORDS = re.compile(r"[^\d:.'\"(]*")
# In the address of a cell, this stands between the file and the cell's name.
_CELL_SEPARATOR = "::/cells/"


class Progress:
    """Receives the progress of a job, and ignores it. Subclasses show it to the user."""

    def matrix(self, label: str) -> None:
        """Note that work on a matrix begins."""

    def stage(self, name: str, total: int | None = None, unit: str = "pixels") -> None:
        """Note that a stage of the work begins, and its `total` amount if that is known."""

    def each(self, doing: str, items: Sequence[Item], unit: str = "cells") -> Iterator[Item]:
        """Yield the items. Many of them count as one stage, and their warnings are summed up."""
        return iter(items)

    def advance(self, amount: int) -> None:
        """Note that this much more of the stage is done. Any thread may call this."""

    def step(self, number: int, error: float) -> None:
        """Note that a Newton step is done, with this worst error of a row sum."""

    def warn(self, message: str) -> None:
        """Note something that the user should look at, while the job goes on."""


class WarningTally:
    """Counts warnings of the form `subject: message` by kind, and keeps the first few of each."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._examples: dict[str, list[str]] = defaultdict(list)

    def add(self, warning: str) -> None:
        kind = _kind_of(warning)
        self._counts[kind] += 1
        if self._counts[kind] <= MAX_NAMED:
            self._examples[kind].append(warning)

    def lines(self, unit: str = "cells") -> Iterator[str]:
        """Yield rare warnings as they are, and one line for each kind that is common."""
        for kind, count in self._counts.items():
            if count <= MAX_REPEATS:
                yield from self._examples[kind]
            else:
                yield _sum_up(self._examples[kind], count, unit)


def _kind_of(warning: str) -> str:
    """Return the opening words of a warning's message, which all warnings of its kind share."""
    _, _, message = warning.partition(": ")
    if not message:
        message = warning
    # Some messages begin with a count or a percentage.
    words = message.lstrip("0123456789,.%")
    opening = _OPENING_WORDS.match(words)
    assert opening, "the pattern also matches no text"
    return opening.group()


def _sum_up(examples: Sequence[str], count: int, unit: str) -> str:
    """Return one line for `count` warnings of one kind, given the first few of them."""
    names = []
    messages = []
    for warning in examples:
        subject, _, message = warning.partition(": ")
        _, _, name = subject.rpartition(_CELL_SEPARATOR)
        names.append(name)
        messages.append(message)
    named = ", ".join(names)
    if count > len(names):
        named += f" and {count - len(names):,} more"
    subjects = f"{count:,} {unit} ({named})"
    if len(set(messages)) > 1:
        subjects += ", as in the first"
    return f"{subjects}: {messages[0]}"


def counted(warnings: Iterable[str]) -> Iterator[str]:
    """Yield the warnings, with one line for each that many cells have."""
    cell_warnings = WarningTally()
    for warning in warnings:
        subject, _, _ = warning.partition(": ")
        if _CELL_SEPARATOR in subject:
            cell_warnings.add(warning)
        else:
            yield warning
    yield from cell_warnings.lines()


class Bars(Progress):
    """Draws a bar for each stage on standard error, if they are to be `shown`."""

    def __init__(self, *, shown: bool = False) -> None:
        self.shown = shown
        self._label = ""
        self._bar: Any = None
        self._lock = threading.Lock()
        # There is a tally only while `each` goes through many items.
        self._tally: WarningTally | None = None

    @property
    def is_among_many(self) -> bool:
        """Whether the current matrix is one of many that share a bar, and so has none itself."""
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
        tally = WarningTally()
        self._tally = tally
        try:
            for done, item in enumerate(items):
                # Printing a message removes the bar, so it may have to be drawn again.
                if self.shown and self._bar is None:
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
        """Say what is being done. A subclass can print this where no bars are shown."""

    def stage(self, name: str, total: int | None = None, unit: str = "pixels") -> None:
        if not self.shown or self.is_among_many:
            return
        label = self._label[-MAX_LABEL_CHARACTERS:]
        title = f"{label}: {name}" if label else name
        # Without a total there is no bar to fill, so only the text is shown.
        layout = None if total else "{desc}{postfix}"
        self._draw(desc=title, total=total, unit=f" {unit}", unit_scale=True, bar_format=layout)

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
        """Show a warning to the user. Subclasses override this."""

    def _draw(self, **settings: Any) -> None:
        from tqdm import tqdm

        self.close()
        self._bar = tqdm(leave=False, **settings)

    def close(self) -> None:
        """Remove the bar from the screen. The next stage draws a new one."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot break a line or steer the terminal."""
    if text.isprintable():
        return text
    return "".join(_escape(character) for character in text)


def _escape(character: str) -> str:
    if character.isprintable():
        return character
    return character.encode("unicode_escape").decode("ascii")


SILENT = Progress()
