"""The errors and warnings of hicbalance, and helpers for wording them.

A message is one line that names the thing, the cause and the way out. It mentions options through
`flag`, which spells them as the reader would type them: as flags on the command line, and as
keywords in Python. So no message has to be edited after it is made.
"""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)
# Messages call these options by a flag that does not follow from their name.
_SPECIAL_FLAGS = {"output": "-o", "resolutions": "-r", "base_uris": "-i", "fields": "--field"}


class HicBalanceError(Exception):
    """The base of every error that hicbalance raises on purpose."""

    def __init__(self, cause: str = "", subject: object = None, line: int | None = None) -> None:
        super().__init__(cause)
        self._cause = cause
        self.line = line
        # The files or matrices that the error is about, with the outermost first.
        self.subjects = [] if subject is None else [subject]

    def __str__(self) -> str:
        return self.without(None)

    def without(self, known: object) -> str:
        """Return the message without a subject that the reader knows already."""
        names = [str(subject) for subject in self.subjects if str(subject) != str(known)]
        if self.line is not None:
            names[-1] += f", line {self.line}"
        return ": ".join([*names, self._cause])


class InputError(HicBalanceError, ValueError):
    """A file, matrix or argument cannot be used."""


class NoContacts(InputError):
    """A pairs file is valid but holds no contact. For one cell among many, that is no error."""


class AllDropped(NoContacts):
    """A pairs file has rows, but every one of them was dropped."""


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
    if ON_COMMAND_LINE.get():
        return _as_flag(name, value)
    return _as_keyword(name, value)


def _as_flag(name: str, value: object) -> str:
    dashed = name.replace("_", "-")
    if name in _SPECIAL_FLAGS:
        spelled = _SPECIAL_FLAGS[name]
    elif value is False:
        spelled = f"--no-{dashed}"
    else:
        spelled = f"--{dashed}"
    if value is None or isinstance(value, bool):
        return spelled
    return f"{spelled} {_show_value(value)}"


def _as_keyword(name: str, value: object) -> str:
    if isinstance(value, str):
        return f'{name}="{value}"'
    return f"{name}={_show_value(value)}"


def _show_value(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:g}"
    return str(value)


def flag_is(name: str, value: object) -> str:
    """State the value that an option has: `--min-nnz is 10`, or `min_nnz=10`."""
    if ON_COMMAND_LINE.get():
        return f"{flag(name)} is {_show_value(value)}"
    return flag(name, value)


@contextmanager
def spelling(*, flags: bool) -> Iterator[None]:
    """Spell options as flags or as keywords within the block, and in its `ThreadPool` tasks."""
    token = ON_COMMAND_LINE.set(flags)
    try:
        yield
    finally:
        ON_COMMAND_LINE.reset(token)


def cause(error: BaseException) -> str:
    """Return the reason for a library's error as a phrase that fits into one of our messages."""
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    text = str(error)
    if isinstance(error, KeyError) and error.args:
        # The text of a KeyError is its argument in quotes.
        text = str(error.args[0])
    # The errors of h5py can run to several lines.
    phrase = " ".join(text.split()).rstrip(".")
    return phrase if phrase else type(error).__name__


def some(things: Collection[Any], most: int, show: Callable[[Any], str] = str) -> str:
    """List at most `most` things and count the rest, as in "chr1, chr2 and 21 more"."""
    listed = ", ".join(show(thing) for thing in islice(things, most))
    unlisted = len(things) - most
    if unlisted > 0:
        return f"{listed} and {unlisted:,} more"
    return listed
