"""How long jobs tell a front end where they are."""

import threading
from typing import Any


class Progress:
    """Receives news of a job, and ignores it. Front ends override these methods."""

    def matrix(self, label: str) -> None:
        """Work on a matrix begins."""

    def stage(self, name: str, total: int | None = None, unit: str = "pixels") -> None:
        """A stage begins, with a `total` to go through if that is known."""

    def advance(self, amount: int) -> None:
        """So much of the total is done. May be called from any thread."""

    def step(self, number: int, error: float) -> None:
        """A Newton step is done."""

    def warn(self, message: str) -> None:
        """Something deserves a look, and the job goes on."""


class Bars(Progress):
    """Draws a bar for each stage on standard error, if they are to be `shown`."""

    def __init__(self, *, shown: bool = False) -> None:
        self.shown, self._label = shown, ""
        self._bar: Any = None
        self._lock = threading.Lock()

    def matrix(self, label: str) -> None:
        self._label = printable(label)

    def stage(self, name: str, total: int | None = None, unit: str = "pixels") -> None:
        if self.shown:
            from tqdm import tqdm

            self.close()
            self._bar = tqdm(
                desc=f"{self._label[-40:]}: {name}".removeprefix(": "),
                total=total,
                unit=f" {unit}",
                unit_scale=True,
                leave=False,
                bar_format=None if total else "{desc}{postfix}",
            )

    def advance(self, amount: int) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.update(amount)

    def step(self, number: int, error: float) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(f"step {number}, worst row error {error:.1e}")

    def close(self) -> None:
        """Take the bar away, until the next stage."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def printable(text: str) -> str:
    """Keep names from files on one line, and their control characters from the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


SILENT = Progress()
