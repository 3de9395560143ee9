"""Store weight columns in a user's file."""

from collections.abc import Sequence
from pathlib import Path

import h5py

from hicbalance._formats.safe.access import stamp
from hicbalance._formats.safe.columns import Column, write


def store(path: Path, columns: Sequence[Column]) -> None:
    """Add or replace the columns."""
    now = stamp(path)
    with h5py.File(path, "r+") as file:
        for column in columns:
            if column.stamp != now:
                column.verify(file)
        for column in columns:
            write(file, column)
