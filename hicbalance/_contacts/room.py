"""How much of a run's memory the levels of a new file may use, beside the solver."""

import sys
from pathlib import Path
from typing import NamedTuple, Self

from hicbalance._contacts import budget
from hicbalance._contacts.layout import SHARD

BAND = 1 << 18  # Pixels that a thread works on at a time, unless --chunksize is less.
SMALLEST_BAND = 1 << 14
# Measured peaks, rounded up. The `large` section of benchmarks/zoomify.py checks them.
PER_BAND_PIXEL = 64  # One thread's buffers, for each column of values.
PER_SHARD_PIXEL = 200  # The solver's reader, and freed buffers that the process still holds.
PER_BIN = 40  # Bin tables, indexes and the weights of finer levels.


def overhead(bins: int) -> int:
    """Bound what building a level takes beyond balancing it, with none of it kept in memory."""
    return PER_SHARD_PIXEL * min(SHARD, bins * bins) + PER_BIN * bins


class Room(NamedTuple):
    """What one level may use: bytes of memory, a folder for the rest, threads, and their bands."""

    resident: int
    tmpdir: Path | None
    nproc: int
    band: int

    @classmethod
    def of(
        cls, memory: int | None, tmpdir: Path | None, nproc: int, chunksize: int | None,
        bins: int, fields: int,
    ) -> Self:  # fmt: skip
        band = min(BAND, max(SMALLEST_BAND, chunksize or BAND))
        free = int(budget.DEFAULT_SHARE * budget.available_bytes())
        free = min(free, (memory or sys.maxsize) - budget.resident_bytes())
        spare = max(0, free - budget.COMPILER - budget.PER_BIN * bins - overhead(bins))
        nproc = min(nproc, 1 + spare // (3 * (PER_BAND_PIXEL * band * fields + bins)))
        # The solver has more use for memory: it goes through its copy many times.
        return cls(spare // 3, tmpdir, nproc, band)
