"""What hicbalance raises. A message names the thing, the cause and the way out, in one line.

A message marks each option with `flag`, which spells it as the reader would type it. So it is right
from the start, on the command line and in Python, and nothing edits it later.
"""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
_FLAGS = {"output": "-o", "resolutions": "-r", "base_uris": "-i", "fields": "--field"}


class HicBalanceError(Exception):
    """The base of every error that hicbalance raises on purpose."""

    def __init__(self, cause: str = "", subject: object = None, line: int | None = None) -> None:
        super().__init__(cause)
        self._cause = cause
        self.line = line
        self.subjects = [] if subject is None else [subject]  # The outermost comes first.

    def __str__(self) -> str:
        return self.without(None)

    def without(self, known: object) -> str:
        """Return the message for a reader who knows already that it is about this subject."""
        names = [str(subject) for subject in self.subjects if str(subject) != str(known)]
        if self.line is not None:
            names[-1] += f", line {self.line}"
        return ": ".join([*names, self._cause])


class InputError(HicBalanceError, ValueError):
    """A file, matrix or argument cannot be used."""


class NoContacts(InputError):
    """A list is sound, but holds no contact. One such cell among many is no error."""


class AllDropped(NoContacts):
    """A list has rows, and none of them is a contact."""


class OptionError(InputError):
    """An option has an impossible value, or contradicts another."""


class StorageError(HicBalanceError, OSError):
    """A file is locked, or cannot be written."""


class UnsafeError(Exception):
    """The file is built in a way that rules out a safe store. The message says why."""


class ConvergenceError(HicBalanceError):
    """There are no balancing weights, or they were not found."""


class HicBalanceWarning(UserWarning):
    """The job went on, but its input or result deserves a look."""


def flag(name: str, value: object = None) -> str:
    """Spell an option, perhaps with a value: `--method shrink`, or `method="shrink"`."""
    if not ON_COMMAND_LINE.get():
        return f'{name}="{value}"' if isinstance(value, str) else f"{name}={_text(value)}"
    spelled = _FLAGS.get(name) or ("--no-" if value is False else "--") + name.replace("_", "-")
    return spelled if value is None or isinstance(value, bool) else f"{spelled} {_text(value)}"


def flag_is(name: str, value: object) -> str:
    """State the value that an option has: `--min-nnz is 10`, or `min_nnz=10`."""
    return f"{flag(name)} is {_text(value)}" if ON_COMMAND_LINE.get() else flag(name, value)


@contextmanager
def spelling(*, flags: bool) -> Iterator[None]:
    """Have options spelled as flags or as keywords. A `ThreadPool` passes the choice on."""
    token = ON_COMMAND_LINE.set(flags)
    try:
        yield
    finally:
        ON_COMMAND_LINE.reset(token)


def cause(error: BaseException) -> str:
    """Return the reason for a library's error as part of a line. h5py's can run to several."""
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    text = error.args[0] if isinstance(error, KeyError) and error.args else error
    return " ".join(str(text).split()).rstrip(".") or type(error).__name__


def some(things: Collection[Any], most: int, show: Callable[[Any], str] = str) -> str:
    """List the first few things, and count the rest."""
    more = f" and {len(things) - most:,} more" if len(things) > most else ""
    return ", ".join(map(show, islice(things, most))) + more


def _text(value: object) -> str:
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
