"""Naming a matrix: to find it, and in messages."""

import os
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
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
        text = os.fspath(uri)
        readings = []
        for cut in [*(found.start() for found in re.finditer("(?=::)", text)), len(text)]:
            group = "/" + text[cut + 2 :].strip("/") if cut < len(text) else None
            # Unlike Path's, this function sees a leading ./ and lets an unknown user pass.
            paths = os.path.expanduser(text[:cut]), text[:cut]  # noqa: PTH111
            readings += [cls(Path(path), group) for path in paths]
        files = (at for at in readings if at.path.is_file())
        folders = (at for at in readings if "::" in str(at.path.parent) and at.path.parent.is_dir())
        with suppress(OSError):  # Opening the file will tell what is wrong.
            return next(chain(files, folders), readings[0])
        return readings[0]

    @property
    def is_cell(self) -> bool:
        return str(self.group).startswith("/cells/")

    def __str__(self) -> str:
        return str(self.path) if self.group in (None, "/") else f"{self.path}::{self.group}"


def require_distinct(addresses: Iterable[Address]) -> None:
    """Refuse a matrix or list that is named twice, by whichever spelling or link."""
    named: set[object] = set()
    for address in addresses:
        file: object = address.path
        with suppress(OSError):
            file = (status := address.path.stat()).st_dev, status.st_ino
        if (identity := (file, address.group or "/")) in named:
            raise OptionError(f"{address} is named twice, and would count twice")
        named.add(identity)


def require_no_dash(output: Path) -> None:
    """Other programs take - for standard output, so nobody means a file of that name."""
    if str(output) == "-":
        raise OptionError("this cannot go to standard output, so - is no output. Name a path.")


def expanded(path: str | os.PathLike[str]) -> Path:
    """Read a leading ~ as the home folder, unless something here has that very name."""
    literal = Path(path)
    exists = os.path.lexists(Path(*literal.parts[:1]))
    return literal if exists else Path(os.path.expanduser(literal))  # noqa: PTH111


class Entry(NamedTuple):
    """A matrix in a file. If it cannot be used, `flaw` says why and `state` sums that up."""

    group: str
    binsize: int | None
    flaw: str | None = None
    state: Literal["half written", "unreadable"] = "half written"


class HalfWritten(InputError):
    """No matrix at an address is whole."""

    flaw = ""


@contextmanager
def naming(thing: object) -> Iterator[None]:
    """Give our errors a subject, and make HDF5's complaints about a damaged file ours."""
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
    """Have an error name a file as the user knows it."""
    for k, subject in enumerate(error.subjects):
        if _file(subject) == temporary:
            group = subject.group if isinstance(subject, Address) else None
            error.subjects[k] = Address(known_as, group)


def _file(subject: object) -> object:
    return subject.path if isinstance(subject, Address) else subject


def _raised_by_h5py(error: BaseException) -> bool:
    *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
    return bool(frame.f_globals.get("__name__", "").startswith("h5py"))
