"""Handling Ctrl-C, SIGTERM and SIGHUP, so that they leave no damaged or temporary file behind.

On the command line a signal ends the process at once, without raising an exception. The reason is
that a handler may run inside a weakref or ctypes callback, where Python would print the exception
and carry on. So no `finally` block runs. A temporary file must have no name or be registered with
`removed_afterwards`, and a step that must finish belongs in `deferred_signals`.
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
from typing import NamedTuple, NoReturn

# The signals that end a run, each with the word that its error message uses.
_ENDING_SIGNALS = {
    signal.SIGINT: "interrupted",
    signal.SIGTERM: "terminated",
    signal.SIGHUP: "hung up",
}
_STANDARD_ERROR = 2
# This terminal code wipes the current line, on which a progress bar may stand.
_WIPE_LINE = "\r\x1b[K"
# A pager may have stopped reading standard error, so the last message waits only this long.
MAX_MESSAGE_WAIT_SECONDS = 1


class _Temporary(NamedTuple):
    # A forked worker inherits the list of temporaries and the handler, but must not remove the
    # files of its parent.
    owner_pid: int
    path: Path


_temporaries: set[_Temporary] = set()


def exit_code_for(number: int) -> int:
    """Return the exit code by which a shell reports that this signal ended a process."""
    return 128 + number


@contextmanager
def deferred_signals() -> Iterator[None]:
    """Let Ctrl-C, SIGTERM, SIGHUP and any signal that Python handles act only after the block."""
    if not _in_main_thread():
        yield
        return
    caught: list[int] = []

    def remember(number: int, _: FrameType | None) -> None:
        caught.append(number)

    def deliver() -> None:
        for number in caught:
            signal.raise_signal(number)

    with ExitStack() as stack:
        # Callbacks run in reverse order, so this one runs once the old handlers are back.
        stack.callback(deliver)
        for number in signal.valid_signals():
            handler = signal.getsignal(number)
            would_end_process = handler == signal.SIG_DFL and number in _ENDING_SIGNALS
            if callable(handler) or would_end_process:
                stack.callback(signal.signal, number, handler)
                signal.signal(number, remember)
        yield


@contextmanager
def removed_afterwards(path: Path) -> Iterator[None]:
    """Remove a file when the block ends, or when Ctrl-C, SIGTERM or SIGHUP ends the process."""
    temporary = _Temporary(os.getpid(), path)
    with ExitStack() as stack:
        _temporaries.add(temporary)
        stack.callback(_temporaries.discard, temporary)
        if _in_main_thread():
            for number in _ENDING_SIGNALS:
                # Any handler that the program has set for itself is left in place.
                if signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.SIG_DFL)
                    signal.signal(number, _clean_up_and_die)
        stack.callback(_remove, path)
        yield


def _clean_up_and_die(number: int, _: FrameType | None) -> None:
    """Remove the temporary files, and then let the signal end the process as it would have."""
    _remove_temporaries()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    # The first process of a container survives a signal for which it has no handler.
    os._exit(exit_code_for(number))


def _remove_temporaries() -> None:
    # The loop takes a copy, because another thread may change the set.
    for temporary in tuple(_temporaries):
        if temporary.owner_pid == os.getpid():
            _remove(temporary.path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _in_main_thread() -> bool:
    """Tell whether this is the main thread, the only one in which Python handles signals."""
    return threading.current_thread() is threading.main_thread()


def stop_on_signals() -> None:
    """Make Ctrl-C, SIGTERM and SIGHUP end the command with one line and no temporary files."""
    for number in _ENDING_SIGNALS:
        # `nohup`, and `&` in a script, ask a command to ignore the signals of the terminal.
        is_ignored = signal.getsignal(number) == signal.SIG_IGN
        if number == signal.SIGTERM or not is_ignored:
            signal.signal(number, _stop_command)


def _stop_command(number: int, frame: FrameType | None) -> NoReturn:
    try:
        # A second signal must not cut the cleaning short.
        for other in _ENDING_SIGNALS:
            signal.signal(other, signal.SIG_IGN)
        _remove_temporaries()
        _report_signal(signal.Signals(number), frame)
    finally:
        os._exit(exit_code_for(number))


def _report_signal(number: signal.Signals, frame: FrameType | None) -> None:
    text = ""
    if os.isatty(_STANDARD_ERROR):
        text += _WIPE_LINE
    if "--debug" in sys.argv:
        text += "".join(traceback.format_stack(frame))
    text += f"error: {_ENDING_SIGNALS[number]}\n"
    _, writable, _ = select.select([], [_STANDARD_ERROR], [], MAX_MESSAGE_WAIT_SECONDS)
    if writable:
        # The signal may have come in the middle of a write to `sys.stderr`, so that is bypassed.
        os.write(_STANDARD_ERROR, text.encode(errors="replace"))
