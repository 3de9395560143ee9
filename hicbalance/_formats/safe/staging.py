"""Write a new file under a temporary name, so that the file is either whole or absent."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hicbalance._errors import HicBalanceError, StorageError, cause, flag
from hicbalance._formats.address import rename, require_no_dash
from hicbalance._formats.safe.access import (
    Stamp,
    exclusive,
    require_unchanged,
    shared,
    stamp,
    write_synced,
)
from hicbalance._signals import removed_afterwards

# A temporary name ends with this much of the target's. So it has the same suffix, and it is not
# too long even if the target's name is the longest allowed.
_KEPT_NAME_CHARACTERS = 50
# The copy of a user's file is private until it gets that file's own permissions.
_OWNER_ONLY = 0o600


@contextmanager
def staged(target: Path, *, force: bool, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path for the caller to create. Then sync that file and make it `target`.

    An existing target is replaced only with `force`, and never if it is one of the `inputs`.
    """
    unique = os.urandom(4).hex()
    temporary = target.parent / f".partial-{unique}-{target.name[-_KEPT_NAME_CHARACTERS:]}"
    try:
        _require_free(target, force=force, inputs=inputs)
        with removed_afterwards(temporary):
            # Find out before the work whether the file can be created. It is removed again, because
            # some writers insist on creating it themselves.
            temporary.touch(exist_ok=False)
            temporary.unlink()
            yield temporary
            _sync(temporary)
            _publish(temporary, target, force=force)
        # Not every file system can sync a directory, and the output is whole either way.
        with suppress(OSError):
            _sync(target.parent)
    except HicBalanceError as error:
        rename(error, temporary, target)
        raise
    except OSError as error:
        raise StorageError(f"cannot be written ({cause(error)}).", target) from error


def copy_file(source: Path, destination: Path) -> None:
    """Copy a file's contents, but not its permissions, while no one can write to it."""
    with shared(source):
        try:
            shutil.copyfile(source, destination)
        except OSError as error:
            raise StorageError(f"cannot copy {source} ({cause(error)}).", destination) from error


def change_through_copy(
    path: Path, writes: Iterable[tuple[int, bytes | memoryview]], size: int
) -> Stamp:
    """Replace a file, which the caller has locked, by a copy with these writes and this size.

    Return the stamp that the copy had before anyone else could change it.
    """
    real_path = path.resolve()
    status = path.stat()
    before = stamp(path)
    refusal = "nothing was stored: it can be changed safely only by way of a copy beside it"
    way_out = f"Write a new file with {flag('output')}."
    if status.st_nlink > 1:
        raise StorageError(f"{refusal}, which its other hard links would miss. {way_out}", path)
    try:
        # The copy stays locked until its new name is on the disk.
        with ExitStack() as lock:
            with staged(real_path, force=True) as temporary:
                temporary.touch(_OWNER_ONLY, exist_ok=False)
                descriptor = lock.enter_context(exclusive(temporary))
                os.fchown(descriptor, status.st_uid, status.st_gid)
                shutil.copyfile(real_path, temporary)
                shutil.copystat(real_path, temporary)
                write_synced(descriptor, writes)
                os.ftruncate(descriptor, size)
                require_unchanged(path, before)
            return Stamp.of(os.fstat(descriptor))
    except StorageError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        failure = f"and making one with the same owner failed ({cause(error.__cause__)})"
        raise StorageError(f"{refusal}, {failure}. {way_out}", path) from error


def _require_free(target: Path, *, force: bool, inputs: Sequence[Path] = ()) -> None:
    """Raise unless a new file may be put at `target`."""
    require_no_dash(target)
    if not target.parent.is_dir():
        raise StorageError(f"the directory {target.parent} does not exist.", target)
    if target.exists():
        if any(path.exists() and target.samefile(path) for path in inputs):
            raise StorageError("is also an input. Choose another output.", target)
        if not target.is_file():
            kind = "a directory" if target.is_dir() else "a pipe or a device"
            raise StorageError(f"is {kind}. Name a file for the output.", target)
    if os.path.lexists(target) and not force:
        raise StorageError(f"already exists. Use {flag('force', True)} to replace it.", target)


def _publish(temporary: Path, target: Path, *, force: bool) -> None:
    """Give the finished file its real name."""
    if not force:
        # Unlike a rename, a link never replaces a file that appeared while we worked.
        with suppress(OSError):
            os.link(temporary, target)
            return
        # Either such a file has appeared, or the file system has no hard links.
        _require_free(target, force=False)
    temporary.replace(target)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
