"""Carry out a plan. These are the only writes that a user's file receives."""

import os
from collections.abc import Sequence
from contextlib import suppress

from hicbalance._formats.safe.hdf5.overlay import Write
from hicbalance._formats.safe.hdf5.planning import Plan
from hicbalance._formats.safe.signals import deferred_signals


def append(descriptor: int, plan: Plan) -> None:
    """Claim all the space that the plan needs, or give it back and raise."""
    size = os.fstat(descriptor).st_size
    try:
        _write(descriptor, plan.appended)
    except BaseException:
        with suppress(OSError):
            os.ftruncate(descriptor, size)
        raise


def commit(descriptor: int, plan: Plan) -> None:
    """Bring the appended bytes into use. Stopping halfway is safe, but wastes their space."""
    with deferred_signals():
        for stage in plan.stages:
            _write(descriptor, stage)
        os.ftruncate(descriptor, plan.size)


def _write(descriptor: int, writes: Sequence[Write]) -> None:
    for offset, data in writes:
        view, done = memoryview(data), 0
        while done < len(view):
            done += os.pwrite(descriptor, view[done:], offset + done)
    # Orders the stages on the disk. Network file systems report a full quota only here.
    os.fsync(descriptor)
