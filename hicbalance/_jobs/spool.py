"""Keeping results on disk until they are stored, so that memory does not grow with their number."""

import os
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

from hicbalance._balance.genome import Genome
from hicbalance._balance.result import Result, with_details
from hicbalance._errors import StorageError, cause, flag
from hicbalance._formats.address import Address
from hicbalance._jobs.tasks import Outcome


class _Spooled(NamedTuple):
    offset: int
    # A bin table is shared by many results, so it stays in memory.
    genome: Genome


class Spool:
    """A mapping from matrices to their results, which it keeps in an unnamed temporary file."""

    def __init__(self, tmpdir: Path | None) -> None:
        self._tmpdir = tmpdir
        self._file: IO[bytes] | None = None
        self._spooled: dict[Address, _Spooled] = {}

    def close(self) -> None:
        if self._file:
            self._file.close()

    def __setitem__(self, address: Address, result: Result) -> None:
        without_bins = with_details(result, genome=Genome.unnamed(1))
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._tmpdir, buffering=0)  # noqa: SIM115
            offset = self._file.seek(0, os.SEEK_END)
            with open(self._file.fileno(), "wb", closefd=False) as buffered:
                pickle.dump(without_bins, buffered, protocol=5)
        except OSError as error:
            folder = self._tmpdir or tempfile.gettempdir()
            raise StorageError(
                f"cannot keep weights in {folder} ({cause(error)}). Choose a {flag('tmpdir')} "
                "with room for about 40 bytes per bin and sample."
            ) from error
        self._spooled[address] = _Spooled(offset, result.details.genome)

    def __getitem__(self, address: Address) -> Result:
        spooled = self._spooled[address]
        assert self._file
        self._file.seek(spooled.offset)
        with open(self._file.fileno(), "rb", closefd=False) as buffered:
            result: Result = pickle.load(buffered)
        return with_details(result, genome=spooled.genome)

    def take_result(self, outcome: Outcome) -> Outcome:
        """Move an outcome's result to the disk, and return the outcome without it."""
        if outcome.result:
            self[outcome.address] = outcome.result
        return replace(outcome, result=None)

    def restore_result(self, outcome: Outcome) -> Outcome:
        """Undo `take_result`."""
        if outcome.address not in self._spooled:
            return outcome
        return replace(outcome, result=self[outcome.address])
