"""The address of a matrix, which finds it in its file and names it in messages."""

import os
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple, Self

from hicbalance._errors import HicBalanceError, InputError, OptionError


class Address(NamedTuple):
    """A file, and perhaps a group in it."""

    path: Path
    group: str | None = None

    @classmethod
    def parse(cls, uri: str | os.PathLike[str]) -> Self:
        """Read `path::group`. A path may hold `::` or begin with `~` too, so what exists wins."""
        readings = cls._possible_readings(os.fspath(uri))
        with suppress(OSError):  # Opening the file will tell what is wrong.
            for reading in readings:
                if reading.path.is_file():
                    return reading
            # An output does not exist yet, but its folder does.
            for reading in readings:
                folder = reading.path.parent
                if "::" in str(folder) and folder.is_dir():
                    return reading
        return readings[0]

    @classmethod
    def _possible_readings(cls, text: str) -> list[Self]:
        """Split the text at each `::` in turn, and then not at all. The usual reading is first."""
        splits: list[tuple[str, str | None]] = []
        for found in re.finditer("(?=::)", text):
            path = text[: found.start()]
            group = text[found.start() + len("::") :]
            splits.append((path, "/" + group.strip("/")))
        splits.append((text, None))

        readings = []
        for path, full_group in splits:
            readings.append(cls(_with_home(path), full_group))
            readings.append(cls(Path(path), full_group))
        return readings

    @property
    def is_cell(self) -> bool:
        return str(self.group).startswith("/cells/")

    def __str__(self) -> str:
        return str(self.path) if self.group in (None, "/") else f"{self.path}::{self.group}"


def require_distinct(addresses: Iterable[Address]) -> None:
    """Refuse a matrix or pairs file that is named twice, by whichever spelling or link."""
    named: set[object] = set()
    for address in addresses:
        file: object = address.path
        with suppress(OSError):
            status = address.path.stat()
            file = (status.st_dev, status.st_ino)
        identity = (file, address.group or "/")
        if identity in named:
            raise OptionError(f"{address} is named twice, and would count twice")
        named.add(identity)


def require_no_dash(output: Path) -> None:
    """Refuse the output -, by which users mean standard output and never a file of that name."""
    if str(output) == "-":
        raise OptionError("this cannot go to standard output, so - is no output. Name a path.")


def expanded(path: str | os.PathLike[str]) -> Path:
    """Read a leading ~ as the home folder, unless something here has that very name."""
    literal = Path(path)
    first_part = Path(*literal.parts[:1])
    if os.path.lexists(first_part):
        return literal
    return _with_home(literal)


def _with_home(path: str | Path) -> Path:
    # Unlike Path's method, this function sees a leading ./ and lets an unknown user name pass.
    return Path(os.path.expanduser(path))  # noqa: PTH111


class Entry(NamedTuple):
    """A matrix in a file. If it cannot be used, `flaw` says why and `state` sums that up."""

    group: str
    binsize: int | None
    flaw: str | None = None
    state: Literal["half written", "unreadable"] = "half written"


class HalfWritten(InputError):
    """Every matrix at an address is incomplete. `flaw` says what one of them lacks."""

    flaw = ""


@contextmanager
def naming(thing: object) -> Iterator[None]:
    """Put `thing` at the head of our error messages, and report h5py's errors as damage to it."""
    try:
        yield
    except HicBalanceError as error:
        if not error.subjects or _file(error.subjects[0]) != _file(thing):
            error.subjects.insert(0, thing)
        raise
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError) as error:
        if not _raised_by_h5py(error):
            raise
        raise InputError(f"the file is damaged ({error}). Restore or rebuild it.", thing) from error


def rename(error: HicBalanceError, temporary: Path, known_as: Path) -> None:
    """Make an error name a temporary file by the path that the user knows."""
    for k, subject in enumerate(error.subjects):
        if _file(subject) == temporary:
            group = subject.group if isinstance(subject, Address) else None
            error.subjects[k] = Address(known_as, group)


def _file(subject: object) -> object:
    return subject.path if isinstance(subject, Address) else subject


def _raised_by_h5py(error: BaseException) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    module: str = frames[-1].f_globals.get("__name__", "")
    return module.startswith("h5py")
