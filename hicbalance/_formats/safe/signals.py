"""Keep signals from striking where they would leave a mess."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType

# With the owning process, because a forked worker inherits both this and the handler.
_temporaries: set[tuple[int, Path]] = set()


@contextmanager
def deferred_signals() -> Iterator[None]:
    """Run Python's signal handlers, Ctrl-C's among them, only after the block."""
    caught: list[int] = []

    def deliver() -> None:
        for number in caught:
            signal.raise_signal(number)

    with ExitStack() as stack:
        stack.callback(deliver)
        for number in signal.valid_signals() if _in_main_thread() else ():
            handler = signal.getsignal(number)
            if callable(handler):
                stack.callback(signal.signal, number, handler)
                signal.signal(number, lambda number, _: caught.append(number))
        yield


@contextmanager
def removed_afterwards(path: Path) -> Iterator[None]:
    """Remove a file when the block ends, or when SIGTERM or SIGHUP ends the process."""
    entry = (os.getpid(), path)
    with ExitStack() as stack:
        _temporaries.add(entry)
        stack.callback(_temporaries.discard, entry)
        for number in (signal.SIGTERM, signal.SIGHUP) if _in_main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.SIG_DFL)
                signal.signal(number, _clean_up_and_die)
        stack.callback(_remove, path)
        yield


def _clean_up_and_die(number: int, _: FrameType | None) -> None:
    for owner, path in tuple(_temporaries):
        if owner == os.getpid():
            _remove(path)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _in_main_thread() -> bool:
    """Python sets and runs signal handlers in the main thread only."""
    return threading.current_thread() is threading.main_thread()
