"""Keep signals from striking where they would leave a mess.

A command's handler raises nothing. It may run inside a weakref or ctypes callback, where Python
would print an exception and carry on. So no `finally` runs: a temporary file must have no name, or
belong to `removed_afterwards`, and a step that must finish belongs in `deferred_signals`.
"""

import os
import select
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import NoReturn

# With the owning process, because a forked worker inherits both this and the handler.
_temporaries: set[tuple[int, Path]] = set()
_ENDING = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated", signal.SIGHUP: "hung up"}


@contextmanager
def deferred_signals() -> Iterator[None]:
    """Let Ctrl-C, SIGTERM, SIGHUP and any signal that Python handles act only after the block."""
    caught: list[int] = []

    def deliver() -> None:
        for number in caught:
            signal.raise_signal(number)

    with ExitStack() as stack:
        stack.callback(deliver)
        for number in signal.valid_signals() if _in_main_thread() else ():
            handler = signal.getsignal(number)
            if callable(handler) or (handler == signal.SIG_DFL and number in _ENDING):
                stack.callback(signal.signal, number, handler)
                signal.signal(number, lambda number, _: caught.append(number))
        yield


@contextmanager
def removed_afterwards(path: Path) -> Iterator[None]:
    """Remove a file when the block ends, or when Ctrl-C, SIGTERM or SIGHUP ends the process."""
    entry = (os.getpid(), path)
    with ExitStack() as stack:
        _temporaries.add(entry)
        stack.callback(_temporaries.discard, entry)
        for number in _ENDING if _in_main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.SIG_DFL)
                signal.signal(number, _clean_up_and_die)
        stack.callback(_remove, path)
        yield


def _remove_temporaries() -> None:
    for owner, path in tuple(_temporaries):
        if owner == os.getpid():
            _remove(path)


def _clean_up_and_die(number: int, _: FrameType | None) -> None:
    _remove_temporaries()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # A container's first process outlives a signal that it does not handle.


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _in_main_thread() -> bool:
    """Python sets and runs signal handlers in the main thread only."""
    return threading.current_thread() is threading.main_thread()


def stop_on_signals() -> None:
    for number in _ENDING:
        # nohup, and a script's `&`, ask that the terminal's signals be ignored.
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    try:
        for other in _ENDING:
            signal.signal(other, signal.SIG_IGN)
        _remove_temporaries()
        wipe_bar = "\r\x1b[K" if os.isatty(2) else ""
        where = "".join(traceback.format_stack(frame)) if "--debug" in sys.argv else ""
        line = f"{wipe_bar}{where}error: {_ENDING[signal.Signals(number)]}\n"
        if select.select([], [2], [], 1)[1]:  # A pager may have stopped reading.
            os.write(2, line.encode(errors="replace"))  # sys.stderr may be in mid-write.
    finally:
        os._exit(128 + number)
