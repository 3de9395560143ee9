"""Progress and messages: bars on a terminal, plain lines in a log."""

import sys
import time
import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import click

from hicbalance._jit import Numba
from hicbalance._progress import Bars, Item, counted, printable

MOST_WARNINGS = 20  # Hundreds of files can each have the same one.


class Console(Bars):
    """Use it as a context manager. Everything but tables goes to standard error."""

    def __init__(self, *, quiet: bool, verbose: bool, debug: bool) -> None:
        self.quiet, self.verbose, self._debug = quiet, verbose and not quiet, debug
        super().__init__(shown=sys.stderr.isatty() and not quiet and not verbose)
        self.warnings: list[str] = []
        self._announced = set[str]()
        self._started = time.perf_counter()

    def __enter__(self) -> Self:
        self._before, Numba.on_compile = Numba.on_compile, self._compiling
        return self

    def _compiling(self) -> None:
        Numba.on_compile = self._before
        self.note("compiling for this machine, which takes some seconds. Later runs need not.")

    def __exit__(self, *_: object) -> None:
        Numba.on_compile = self._before
        self.close()
        self._detail("finished")
        self.end_warnings()

    def end_warnings(self) -> None:
        """Count the warnings that were not shown, and start anew."""
        unshown = len(self.warnings) - MOST_WARNINGS
        if not self.verbose and unshown > 0:
            self._say(f"warning: and {unshown:,} more; -v shows them all.")
        self.warnings = []

    def matrix(self, label: str) -> None:
        if not self.is_among_many:
            self.announce(f"working on {label}")
        super().matrix(label)

    def announce(self, work: str) -> None:
        if not (self.shown or work in self._announced):
            self.note(work)
            self._announced.add(work)

    def each(self, doing: str, items: Sequence[Item], unit: str = "cells") -> Iterator[Item]:
        return iter(items) if self.verbose else super().each(doing, items, unit)

    def warn_of_all(self, messages: Iterable[str]) -> None:
        """Give the warnings, and count those that many cells have."""
        for message in messages if self.verbose else counted(messages):
            self.warn(message)

    def stage(self, name: str, total: int | None = None, unit: str = "pixels") -> None:
        self._detail(name + (f" {total:,} {unit}" if total else ""))
        super().stage(name, total, unit)

    def step(self, number: int, error: float) -> None:
        self._detail(f"step {number}, worst row error {error:.1e}")
        super().step(number, error)

    def show_warning(self, message: str) -> None:
        self.warnings.append(message)
        if self.verbose or len(self.warnings) <= MOST_WARNINGS:
            self._say(f"warning: {message}")

    def note(self, message: str) -> None:
        if not self.quiet:
            self._say(message)

    def error(self, error: Exception) -> None:
        """Report a failure that does not end the run."""
        if self._debug:
            traceback.print_exception(error)
        self._say(f"error: {error}")

    def table(self, rows: Sequence[Sequence[str]], align: str, *, err: bool = False) -> None:
        """Print a header and its rows, each column aligned by a `<` or `>` in `align`."""
        self.close()
        if self.quiet or len(rows) < 2:
            return
        rows = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = zip(row, align, widths, strict=True)
            click.echo(
                "  ".join(f"{c:{side}{width}}" for c, side, width in cells).rstrip(), err=err
            )

    def _detail(self, message: str) -> None:
        if self.verbose:
            self._say(f"{time.perf_counter() - self._started:8.2f} s  {message}")

    def _say(self, message: str) -> None:
        self.close()
        click.echo(printable(message), err=True)
