"""A pool of threads for kernels that release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import Any, Self, TypeVar

from hicbalance._progress import SILENT, Progress

Item = TypeVar("Item")
Value = TypeVar("Value")


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class ThreadPool:
    """Threads that share out lists of jobs. The calling thread is one of them.

    The pool carries the `progress` display, so that any code that gives it work can report there.
    """

    def __init__(self, size: int | None = None, progress: Progress = SILENT) -> None:
        self.size = size or usable_cores()
        self.progress = progress
        self._executor = ThreadPoolExecutor(max(1, self.size - 1), "hicbalance")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()

    def map(
        self, job: Callable[[Item], Value], items: Sequence[Item], width: int | None = None
    ) -> list[Value]:
        """Run `job` on every item, on at most `width` threads, and return the values in order.

        If jobs fail, the earliest item's error is raised, as it would be on one thread.
        """
        if len(items) == 1:  # Small matrices make hundreds of such calls each.
            return [job(items[0])]
        width = min(width or self.size, self.size, len(items))
        if width <= 1:
            return [job(item) for item in items]
        waiting = deque(enumerate(items))
        values: list[Any] = [None] * len(items)
        errors: dict[int, Exception] = {}

        def work() -> None:
            while not errors:
                try:
                    index, item = waiting.popleft()
                except IndexError:
                    return
                try:
                    values[index] = job(item)
                except Exception as error:
                    errors[index] = error

        # Each thread gets the caller's context, which says how errors are to name options.
        others = [self._executor.submit(copy_context().run, work) for _ in range(width - 1)]
        try:
            work()
        finally:
            waiting.clear()  # After Ctrl-C the other threads finish only the job in hand.
            wait(others)
        if errors:
            raise errors[min(errors)]
        return values


ONE_THREAD = ThreadPool(1)
