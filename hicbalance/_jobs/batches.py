"""Storing small matrices together, since a store waits for the disk."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from hicbalance._errors import HicBalanceError
from hicbalance._formats.base import Pending
from hicbalance._formats.files import store_columns
from hicbalance._jobs.outcome import Outcome
from hicbalance._progress import Progress

# An interrupted run loses at most this much finished work.
BATCH_SECONDS = 2.0
BATCH_BINS = 1 << 21
MATRIX_BINS = 1 << 14  # Storing a matrix of any size takes the memory of about this many bins.

Solved = tuple[Outcome, Pending | None]


def store_in_batches(
    solved: Iterable[Solved], path: Path, progress: Progress, *, all_or_nothing: bool
) -> Iterator[Outcome]:
    """Yield outcomes once their columns are stored. A failure raises if `all_or_nothing`."""
    for batch in _batches(solved):
        columns = [column for _, column in batch if column]
        started, change = time.perf_counter(), dict[str, Any]()
        try:
            if columns:
                progress.stage("storing")
                store_columns(path, columns)
        except HicBalanceError as error:
            if all_or_nothing:
                raise
            change = {"action": "failed", "error": error}
        share = (time.perf_counter() - started) / max(1, len(columns))
        for outcome, column in batch:
            yield replace(outcome, seconds=outcome.seconds + share, **change) if column else outcome


def _batches(solved: Iterable[Solved]) -> Iterator[list[Solved]]:
    batch, since, bins = list[Solved](), time.perf_counter(), 0
    for outcome, column in solved:
        batch.append((outcome, column))
        bins += MATRIX_BINS + len(outcome.result.weights) if outcome.result else 0
        if time.perf_counter() - since > BATCH_SECONDS or bins > BATCH_BINS:
            yield batch
            batch, since, bins = [], time.perf_counter(), 0
    yield batch
