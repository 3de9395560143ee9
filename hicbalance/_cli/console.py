"""Progress, messages and tables: bars on a terminal, and plain lines in a log."""

import os
import sys
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import click

from hicbalance._cli.text_table import TextTable, fitted_lines, plain_lines
from hicbalance._jit import Numba
from hicbalance._jobs.request import Resources
from hicbalance._progress import Bars, Item, counted, printable
from hicbalance._threads import ThreadPool

# Only this many warnings are shown without -v, since hundreds of files can each have the same one.
MAX_SHOWN_WARNINGS = 20
# Some terminals, such as a container's, report a width of 0. They are taken to have this one.
DEFAULT_TERMINAL_CHARACTERS = 80


class Console(Bars):
    """Prints for a command. It is a context manager, and all but tables go to standard error."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        """Take --quiet, --verbose and --debug from the flags that were given."""
        self.quiet: bool = given.get("quiet", False)
        self.verbose: bool = given.get("verbose", False) and not self.quiet
        self._debug: bool = given.get("debug", False)
        super().__init__(shown=sys.stderr.isatty() and not self.quiet and not self.verbose)
        self.warnings: list[str] = []
        # A command whose standard output is data sets this.
        self.tables_to_stderr = False
        self._announced = set[str]()
        self._has_shown_table = False
        self._start_time = time.perf_counter()

    def __enter__(self) -> Self:
        self._previous_on_compile = Numba.on_compile
        Numba.on_compile = self._mention_compiling
        return self

    def __exit__(self, *_: object) -> None:
        Numba.on_compile = self._previous_on_compile
        self.close()
        self._print_detail("finished")
        self.end_warnings()

    def _mention_compiling(self) -> None:
        # Many kernels may be compiled, and the note is given only for the first.
        Numba.on_compile = self._previous_on_compile
        self.note("compiling for this machine, once for each kind of job. It takes some seconds.")

    def matrix(self, label: str) -> None:
        if not self.is_among_many:
            self.announce(f"working on {label}")
        super().matrix(label)

    def announce(self, work: str) -> None:
        if self.shown or work in self._announced:
            return
        self.note(work)
        self._announced.add(work)

    def each(self, doing: str, items: Sequence[Item], unit: str = "cells") -> Iterator[Item]:
        if self.verbose:
            return iter(items)
        return super().each(doing, items, unit)

    def stage(self, name: str, total: int | None = None, unit: str = "pixels") -> None:
        self._print_detail(f"{name} {total:,} {unit}" if total else name)
        super().stage(name, total, unit)

    def step(self, number: int, error: float) -> None:
        self._print_detail(f"step {number}, worst row error {error:.1e}")
        super().step(number, error)

    def show_warning(self, message: str) -> None:
        self.warnings.append(message)
        if self.verbose or len(self.warnings) <= MAX_SHOWN_WARNINGS:
            self._print(f"warning: {message}")

    def warn_of_all(self, messages: Iterable[str]) -> None:
        """Give the warnings, with one line for each that many cells have."""
        if not self.verbose:
            messages = counted(messages)
        for message in messages:
            self.warn(message)

    def end_warnings(self) -> None:
        """Say how many warnings were not shown, and let the next ones be shown again."""
        unshown = len(self.warnings) - MAX_SHOWN_WARNINGS
        if not self.verbose and unshown > 0:
            self._print(f"warning: and {unshown:,} more; -v shows them all.")
        self.warnings = []

    def note(self, message: str) -> None:
        if not self.quiet:
            self._print(message)

    def error(self, error: Exception) -> None:
        """Report a failure that does not end the run."""
        if self._debug:
            traceback.print_exception(error)
        self._print(f"error: {error}")

    @property
    def table_width(self) -> int | None:
        """The width of the terminal that tables go to, or None if they go to a pipe or a file."""
        stream = sys.stderr if self.tables_to_stderr else sys.stdout
        if not stream.isatty():
            return None
        width = os.get_terminal_size(stream.fileno()).columns
        return width if width else DEFAULT_TERMINAL_CHARACTERS

    def table(self, *, piped: TextTable, on_terminal: TextTable) -> None:
        """Print whichever form of a table suits the stream. Scripts rely on the piped form."""
        self.close()
        if self.quiet or not piped.rows:
            return
        width = self.table_width
        if width is None:
            lines = plain_lines(piped)
        else:
            lines = fitted_lines(on_terminal, width)
            if self._has_shown_table:
                lines.insert(0, "")
        self._has_shown_table = True
        for line in lines:
            click.echo(line, err=self.tables_to_stderr)

    def _print_detail(self, message: str) -> None:
        if self.verbose:
            elapsed = time.perf_counter() - self._start_time
            self._print(f"{elapsed:8.2f} s  {message}")

    def _print(self, message: str) -> None:
        self.close()
        click.echo(printable(message), err=True)


@contextmanager
def console_and_threads(given: Mapping[str, Any]) -> Iterator[tuple[Console, ThreadPool]]:
    """Set up a command that balances nothing, and so has no `Runner` to start its threads."""
    resources = Resources(nproc=given.get("nproc"))
    with Console(given) as console, ThreadPool(resources.nproc, console) as threads:
        yield console, threads
