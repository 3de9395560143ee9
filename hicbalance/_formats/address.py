"""Naming a matrix: to find it, and in messages."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from hicbalance._errors import HicBalanceError, InputError


class Address(NamedTuple):
    """A file, and perhaps a group in it."""

    path: Path
    group: str | None = None

    @classmethod
    def parse(cls, uri: str | os.PathLike[str]) -> Self:
        path, separator, group = os.fspath(uri).partition("::")
        return cls(Path(path).expanduser(), "/" + group.strip("/") if separator else None)

    def __str__(self) -> str:
        return str(self.path) if self.group in (None, "/") else f"{self.path}::{self.group}"


class Entry(NamedTuple):
    """A matrix in a file. `flaw` says why it is only half written, if it is."""

    group: str
    binsize: int | None
    flaw: str | None = None


class HalfWritten(InputError):
    """No matrix at an address is whole."""

    flaw = ""


@contextmanager
def naming(thing: object) -> Iterator[None]:
    """Put a name before our errors, and make HDF5's complaints about a damaged file ours."""
    try:
        yield
    except HicBalanceError as error:
        if not str(error).startswith(str(thing).partition("::")[0]):
            error.args = (f"{thing}: {error}",)
        raise
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError) as error:
        if not _raised_by_h5py(error):
            raise
        raise InputError(
            f"{thing}: the file is damaged ({error}). Restore or rebuild it."
        ) from error


def _raised_by_h5py(error: BaseException) -> bool:
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    return bool(frame and frame.tb_frame.f_globals.get("__name__", "").startswith("h5py"))
