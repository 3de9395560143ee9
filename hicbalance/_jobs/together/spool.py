"""Results that wait in a temporary file, so that memory does not grow with their number."""

import os
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

from hicbalance._balance.genome import Genome
from hicbalance._errors import StorageError, cause, flag
from hicbalance._formats.address import Address
from hicbalance._jobs.runner import Balanced


class Spool:
    """A mapping from matrices to what balancing them gave. Its file has no name."""

    def __init__(self, tmpdir: Path | None) -> None:
        self._folder = tmpdir or tempfile.gettempdir()
        self._file = tempfile.TemporaryFile(dir=tmpdir, buffering=0)  # noqa: SIM115
        self._places: dict[Address, tuple[int, Genome]] = {}

    def close(self) -> None:
        self._file.close()

    def __setitem__(self, address: Address, balanced: Balanced) -> None:
        # A bin table is shared by the whole group, and stays in memory.
        bare = balanced._replace(result=replace(balanced.result, _genome=Genome.unnamed(1)))
        self._places[address] = self._file.seek(0, os.SEEK_END), balanced.result._genome
        try:
            with open(self._file.fileno(), "wb", closefd=False) as buffered:
                pickle.dump(bare, buffered, pickle.HIGHEST_PROTOCOL)
        except OSError as error:
            raise StorageError(
                f"cannot keep the group's weights in {self._folder} ({cause(error)}). "
                f"Choose a {flag('tmpdir')} with room for about 40 bytes a bin and sample."
            ) from error

    def __getitem__(self, address: Address) -> Balanced:
        place, genome = self._places[address]
        self._file.seek(place)
        with open(self._file.fileno(), "rb", closefd=False) as buffered:
            bare: Balanced = pickle.load(buffered)
        return bare._replace(result=replace(bare.result, _genome=genome))
