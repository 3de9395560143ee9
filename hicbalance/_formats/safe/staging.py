"""Write a new file so that it is whole or absent."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hicbalance._errors import StorageError


@contextmanager
def staged(target: Path, *, force: bool, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path to fill, and rename it to `target` afterwards."""
    if target.exists():
        if any(path.exists() and target.samefile(path) for path in inputs):
            raise StorageError(f"{target}: is also an input. Choose another output.")
        if not force:
            raise StorageError(f"{target}: exists. Use --force to replace it.")
    temporary = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def copy_file(source: Path, destination: Path) -> None:
    """Copy a file's contents."""
    shutil.copyfile(source, destination)
