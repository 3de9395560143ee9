"""End the process on a signal.

The handler raises nothing. It may run inside a weakref or ctypes callback, where Python would print
an exception and carry on. So no `finally` runs: a temporary file must have no name, or belong to
`removed_afterwards`, and a step that must finish belongs in `deferred_signals`.
"""

import os
import select
import signal
import sys
import traceback
from contextlib import suppress
from types import FrameType
from typing import NoReturn

WORDS = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated", signal.SIGHUP: "hung up"}


def stop_on_signals() -> None:
    for number in WORDS:
        # nohup, and a script's `&`, ask that the terminal's signals be ignored.
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    try:
        for other in WORDS:
            signal.signal(other, signal.SIG_IGN)
        # Not imported here, which would load HDF5. Until it is, there are no temporaries.
        with suppress(KeyError, AttributeError):
            sys.modules["hicbalance._formats.safe.signals"].remove_temporaries()
        wipe_bar = "\r\x1b[K" if os.isatty(2) else ""
        where = "".join(traceback.format_stack(frame)) if "--debug" in sys.argv else ""
        line = f"{wipe_bar}{where}error: {WORDS[signal.Signals(number)]}\n"
        if select.select([], [2], [], 1)[1]:  # A pager may have stopped reading.
            os.write(2, line.encode(errors="replace"))  # sys.stderr may be in mid-write.
    finally:
        os._exit(128 + number)
