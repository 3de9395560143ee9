"""How much memory a run may use, and how it is shared out."""

import math
import re
from pathlib import Path
from typing import NamedTuple, Self

from hicbalance._contacts.layout import KINDS, Geometry
from hicbalance._contacts.machine import available_bytes as available_bytes
from hicbalance._contacts.machine import resident_bytes as resident_bytes
from hicbalance._contacts.machine import return_freed_memory
from hicbalance._contacts.pixels import SHARD
from hicbalance._contacts.spares import Spares
from hicbalance._errors import InputError, OptionError, flag, flag_is
from hicbalance._jit import Numba

MB = 1 << 20
# Measured peaks, rounded up. The `large` section of benchmarks/speed.py checks them.
COMPILER = 130 * MB  # What compiling or loading the kernels may still add to the process.
COMPILER_STARTED = 95 * MB  # The same, once a kernel has been loaded from the cache.
COMPILER_IMPORTED = 60 * MB  # The same, once a kernel has been compiled.
PER_BIN = 190  # The solver's vectors, or the balanceability test's graph.
PER_SEGMENT = 160
PER_SHARD_PIXEL = 48  # One thread's buffers while it reads.
WIDEST_PIXEL = 12
DEFAULT_SHARE = 0.85
# What advice allows for, so that it does not depend on how far the run had come.
PROCESS = 350 * MB  # The program with its kernels, and room to compile more.
READING = 45 * MB  # Buffers and segments, up to about half a billion pixels.
PER_BIN_READ = 60  # The bin table and the masks, which later checks find already in memory.
PER_BIN_HELD = 80  # The weights and vectors of other resolutions, while they wait to be stored.
# For the levels of a new file. The `large` section of benchmarks/zoomify.py checks these.
BAND, SMALLEST_BAND = 1 << 18, 1 << 14  # Pixels that a thread works on at a time.
PER_BAND_PIXEL = 64  # One thread's buffers, for each column of values.
PER_BUILT_PIXEL = 200  # The solver's reader, and freed buffers that the process still holds.
PER_BUILT_BIN = 40  # Bin tables, indexes and the weights of finer levels.
PER_LONE_BIN = 8  # The index alone, where there is one level and its bin table is in memory.


class Allowance(NamedTuple):
    """Bytes of pixels to hold in memory, threads that may read at once, and where to spill."""

    resident: int
    readers: int
    tmpdir: Path | None
    spares: Spares | None = None


class Room(NamedTuple):
    """What one level may use: bytes of memory, a folder for the rest, threads, and their bands."""

    resident: int
    tmpdir: Path | None
    nproc: int
    band: int
    spares: Spares | None = None

    @classmethod
    def of(
        cls, memory: int | None, tmpdir: Path | None, nproc: int, chunksize: int | None,
        bins: int, fields: int, balanced: bool = True,
    ) -> Self:  # fmt: skip
        band = min(BAND, max(SMALLEST_BAND, chunksize or BAND))
        free = min(spare_bytes(None), spare_bytes(memory))
        vectors = (PER_BIN if balanced else PER_BIN_READ) * bins
        spare = max(0, free - COMPILER - vectors - overhead(bins))
        spare -= min(factor_bytes(memory, bins) if memory and balanced else 0, spare // 2)
        nproc = min(nproc, 1 + spare // (3 * (PER_BAND_PIXEL * band * fields + bins)))
        # The solver has more use for memory: it goes through its copy many times.
        return cls(spare // 3, tmpdir, nproc, band)


def overhead(bins: int, per_bin: int = PER_BUILT_BIN) -> int:
    """Bound what building a level takes beyond balancing it, with none of it kept in memory."""
    return PER_BUILT_PIXEL * min(SHARD, bins * bins) + per_bin * bins


def affordable_readers(memory: int | None, grain: int) -> int:
    """Count the threads that may stream a pixel table at once."""
    return max(1, spare_bytes(memory) // (2 * PER_SHARD_PIXEL * max(SHARD, 2 * grain)))


def parse_size(size: int | str) -> int:
    """Read a number of bytes such as `4000M` or `1.5G`. Units are powers of 1,024."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])i?)?b?", str(size).strip().lower())
    if not match or float(match[1]) <= 0:
        raise OptionError(f"{flag('memory')} must be a size such as 4G or 4000M, not {size!r}")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def require_room(memory: int | None, bins: int, other: int = 0) -> None:
    """Refuse a budget that cannot hold the vectors and `other` bytes, before any is made."""
    allot(memory, bins, 0, Geometry.of(bins, 0, 0), 1, None, other)


def spare_bytes(memory: int | None) -> int:
    """Return how much more the process may take now."""
    return memory - resident_bytes() if memory else int(DEFAULT_SHARE * available_bytes())


def require_spare(memory: int | None, size: int, what: str, subject: object = None) -> None:
    """Refuse to take `size` more bytes for something that no plan allowed for."""
    if (lacking := size - spare_bytes(memory)) > 0:
        advice = f"Raise {flag('memory')}" if memory else "Give the job more"
        raise InputError(
            f"too little memory for {what}, by {lacking // MB + 1:,}M or more. {advice}.", subject
        )


def factor_bytes(memory: int | None, bins: int) -> int:
    """Return the room for the solver's factor. It decides bits, so a bound gives a fixed share."""
    if not memory:
        return spare_bytes(None)
    return max(0, memory - PROCESS - READING - (PER_BIN + PER_BIN_READ) * bins) // 3


def allot(
    memory: int | None,
    bins: int,
    pixels: int,
    geometry: Geometry,
    nproc: int,
    tmpdir: Path | None,
    other: int = 0,
) -> Allowance:
    """Share out a bound on the process's resident memory; by default, what is available."""
    if memory:
        return_freed_memory()
    used = resident_bytes()
    shards = math.ceil(pixels / geometry.shard)
    segments = min(pixels, (shards + geometry.bands) * geometry.bands)
    reader = PER_SHARD_PIXEL * min(geometry.shard, pixels) + MB
    reading = PER_SEGMENT * segments + reader
    needed = used + other + _compiler_bytes() + PER_BIN * bins + reading
    limit = memory or used + int(DEFAULT_SHARE * available_bytes())
    if limit < needed:
        raise _refusal(memory, limit, used, bins, other + max(READING, reading))
    needed += min(factor_bytes(memory, bins) if memory else 0, (limit - needed) // 2)
    readers = min(nproc, 1 + (limit - needed) // (2 * reader))
    everything = WIDEST_PIXEL * pixels + 16 * min(pixels, KINDS * shards * geometry.bands**2)
    return Allowance(min(everything, limit - needed - (readers - 1) * reader), readers, tmpdir)


def _compiler_bytes() -> int:
    return COMPILER_IMPORTED if Numba.compiled else COMPILER_STARTED if Numba.started else COMPILER


def _refusal(memory: int | None, limit: int, used: int, bins: int, other: int) -> InputError:
    """Name a size that will pass every check of a run, whichever of them refused it."""
    process = PROCESS if used + COMPILER <= PROCESS else used + 2 * COMPILER
    wanted = (process + (PER_BIN + PER_BIN_READ) * bins + other) / (1 if memory else DEFAULT_SHARE)
    enough = f"{math.ceil(wanted / (50 * MB)) * 50}M"
    if not memory:
        given, advice = f"{limit // MB:,}M can be used", f"A job with {enough} would do"
    else:
        size = f"{memory // MB:,}M" if memory >= MB else f"{memory:,} bytes"
        given, advice = flag_is("memory", size), f"{flag('memory', enough)} would do"
    if other > COMPILER + PER_BIN * bins:
        return InputError(
            f"too little memory for the names, chunks or pixels here ({given}). {advice}."
        )
    coarser = ", or a coarser resolution" if limit > process + other else ""
    return InputError(f"too little memory for {bins:,} bins ({given}). {advice}{coarser}.")
