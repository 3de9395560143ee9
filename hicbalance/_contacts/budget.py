"""How much memory a run may use, and how that is shared out.

Throughout, `memory` is the user's bound on the whole process in bytes, or None if there is none.
"""

import math
import re
from pathlib import Path
from typing import NamedTuple, Self

from hicbalance._contacts.layout import KINDS, Geometry
from hicbalance._contacts.machine import available_bytes as available_bytes
from hicbalance._contacts.machine import resident_bytes as resident_bytes
from hicbalance._contacts.machine import return_freed_memory
from hicbalance._contacts.pixels import SHARD_PIXELS
from hicbalance._contacts.spares import Spares
from hicbalance._errors import InputError, OptionError, flag, flag_is
from hicbalance._jit import Numba

MB = 1 << 20
# Without a bound, a run uses this share of the available memory.
DEFAULT_SHARE = 0.85

# The next figures are measured peaks in bytes, rounded up. The `large` section of
# benchmarks/speed.py checks them.
# Compiling or loading the kernels may still add this much to the process.
COMPILER_BYTES = 130 * MB
# It adds less once a kernel has been loaded from the cache, or has been compiled.
COMPILER_BYTES_AFTER_LOADING = 95 * MB
COMPILER_BYTES_AFTER_COMPILING = 60 * MB
# The solver's vectors take this much, and so does the graph that finds unbalanceable bins.
SOLVER_BYTES_PER_BIN = 190
# The tables that list and schedule the segments take this much.
BYTES_PER_SEGMENT = 160
# One thread's buffers take this much while it reads a shard.
BYTES_PER_SHARD_PIXEL = 48
# In a segment, a pixel takes at most this much, and the segment's padding this much more.
MAX_PIXEL_BYTES = 12
MAX_PADDING_BYTES = 16

# A refusal names a bound that would do. It allows for these, so that its advice does not depend
# on how far the run had come.
# This is the program with its kernels, and room to compile more.
PROCESS_BYTES = 350 * MB
# These are the buffers and segment tables of up to about half a billion pixels.
READING_BYTES = 45 * MB
# These are the bin table and the masks, which later checks find already in memory.
TABLE_BYTES_PER_BIN = 60
# These are the weights and vectors of other resolutions, while they wait to be stored.
HELD_BYTES_PER_BIN = 80
ADVICE_STEP_MB = 50

# The rest is for the resolutions of a new file. The `large` section of benchmarks/zoomify.py
# checks it.
# A thread works on a band of this many pixels at a time, or on fewer if the user asks.
BAND_PIXELS = 1 << 18
MIN_BAND_PIXELS = 1 << 14
# One thread's buffers take this many bytes for each pixel of its band and each field.
BYTES_PER_BAND_PIXEL = 64
# These bytes are the solver's reader, and freed buffers that the process still holds.
BYTES_PER_BUILT_PIXEL = 200
# These bytes are the bin tables, the indexes and the weights of finer resolutions.
BYTES_PER_BUILT_BIN = 40
# These bytes are the index alone, where there is one resolution whose bin table is in memory.
INDEX_BYTES_PER_BIN = 8

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])i?)?b?")
_BYTES_BY_UNIT = {None: 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


class Allowance(NamedTuple):
    """What the solver's copy of a matrix may use."""

    resident: int  # So many bytes of pixels stay in memory.
    readers: int  # So many threads may read at once.
    tmpdir: Path | None  # The other pixels are spilled here.
    spares: Spares | None = None


class Room(NamedTuple):
    """What the pixel table of one resolution of a new file may use."""

    resident: int  # So many bytes of pixels stay in memory.
    tmpdir: Path | None  # The other pixels are spilled here.
    nproc: int
    band: int  # Each thread works on so many pixels at a time.
    spares: Spares | None = None

    @classmethod
    def of(
        cls,
        memory: int | None,
        tmpdir: Path | None,
        nproc: int,
        chunksize: int | None,
        bins: int,
        fields: int,
        balanced: bool = True,
    ) -> Self:
        band = min(BAND_PIXELS, max(MIN_BAND_PIXELS, chunksize or BAND_PIXELS))
        free = min(spare_bytes(None), spare_bytes(memory))
        bytes_per_bin = SOLVER_BYTES_PER_BIN if balanced else TABLE_BYTES_PER_BIN
        spare = max(0, free - COMPILER_BYTES - bytes_per_bin * bins - overhead(bins))
        if memory and balanced:
            spare -= min(factor_bytes(memory, bins), spare // 2)
        # The table gets a third, and so do the threads' buffers. The solver has more use for the
        # rest, since it goes through its own copy many times.
        third = spare // 3
        bytes_per_thread = BYTES_PER_BAND_PIXEL * band * fields + bins
        nproc = min(nproc, 1 + third // bytes_per_thread)
        return cls(third, tmpdir, nproc, band)


def overhead(bins: int, per_bin: int = BYTES_PER_BUILT_BIN) -> int:
    """Bound what making a resolution takes beyond balancing it, with all its pixels spilled."""
    shard_pixels = min(SHARD_PIXELS, bins * bins)
    return BYTES_PER_BUILT_PIXEL * shard_pixels + per_bin * bins


def affordable_readers(memory: int | None, grain: int) -> int:
    """Count the threads that may stream a pixel table at once, in half of the spare memory."""
    reader_bytes = BYTES_PER_SHARD_PIXEL * max(SHARD_PIXELS, 2 * grain)
    return max(1, spare_bytes(memory) // (2 * reader_bytes))


def parse_size(size: int | str) -> int:
    """Read a number of bytes such as `4000M` or `1.5G`. Units are powers of 1,024."""
    match = _SIZE.fullmatch(str(size).strip().lower())
    if not match or float(match[1]) <= 0:
        raise OptionError(f"{flag('memory')} must be a size such as 4G or 4000M, not {size!r}")
    number, unit = match.groups()
    return int(float(number) * _BYTES_BY_UNIT[unit])


def require_room(memory: int | None, bins: int, other: int = 0) -> None:
    """Refuse a bound that cannot hold the vectors and `other` bytes, before any is made."""
    geometry = Geometry.of(bins, pixels=0, grain=0)
    allot(memory, bins, pixels=0, geometry=geometry, nproc=1, tmpdir=None, other=other)


def spare_bytes(memory: int | None) -> int:
    """Return how much more the process may take now."""
    if memory:
        return memory - resident_bytes()
    return int(DEFAULT_SHARE * available_bytes())


def require_spare(memory: int | None, size: int, what: str, subject: object = None) -> None:
    """Refuse to take `size` more bytes, unless they are free. No plan has allowed for them."""
    lacking = size - spare_bytes(memory)
    if lacking > 0:
        advice = f"Raise {flag('memory')}" if memory else "Give the job more"
        raise InputError(
            f"too little memory for {what}, by {lacking // MB + 1:,}M or more. {advice}.", subject
        )


def factor_bytes(memory: int | None, bins: int) -> int:
    """Return the room for the Cholesky factor that the solver makes of a hard map.

    The factor's size changes the last bits of the weights. So under a bound it gets a fixed share,
    whatever the process happens to hold.
    """
    if not memory:
        return spare_bytes(None)
    bin_bytes = (SOLVER_BYTES_PER_BIN + TABLE_BYTES_PER_BIN) * bins
    return max(0, memory - PROCESS_BYTES - READING_BYTES - bin_bytes) // 3


def allot(
    memory: int | None,
    bins: int,
    pixels: int,
    geometry: Geometry,
    nproc: int,
    tmpdir: Path | None,
    other: int = 0,
) -> Allowance:
    """Share out the memory for balancing one matrix, or refuse if there is too little."""
    if memory:
        return_freed_memory()
    used = resident_bytes()
    limit = memory or used + int(DEFAULT_SHARE * available_bytes())

    shards = math.ceil(pixels / geometry.shard)
    usual_segments = min(pixels, (shards + geometry.bands) * geometry.bands)
    reader_bytes = BYTES_PER_SHARD_PIXEL * min(geometry.shard, pixels) + MB
    reading_bytes = BYTES_PER_SEGMENT * usual_segments + reader_bytes
    needed = used + other + _compiler_bytes() + SOLVER_BYTES_PER_BIN * bins + reading_bytes
    if limit < needed:
        raise _refusal(memory, limit, used, bins, other + max(READING_BYTES, reading_bytes))

    spare = limit - needed
    if memory:
        spare -= min(factor_bytes(memory, bins), spare // 2)
    readers = min(nproc, 1 + spare // (2 * reader_bytes))
    spare -= (readers - 1) * reader_bytes

    most_segments = min(pixels, KINDS * shards * geometry.bands**2)
    most_bytes = MAX_PIXEL_BYTES * pixels + MAX_PADDING_BYTES * most_segments
    return Allowance(min(most_bytes, spare), readers, tmpdir)


def _compiler_bytes() -> int:
    if Numba.compiled:
        return COMPILER_BYTES_AFTER_COMPILING
    if Numba.started:
        return COMPILER_BYTES_AFTER_LOADING
    return COMPILER_BYTES


def _refusal(memory: int | None, limit: int, used: int, bins: int, other: int) -> InputError:
    """Name a size that will pass every check of a run, whichever of them refused it."""
    process = PROCESS_BYTES
    if used + COMPILER_BYTES > PROCESS_BYTES:
        process = used + 2 * COMPILER_BYTES
    wanted: float = process + (SOLVER_BYTES_PER_BIN + TABLE_BYTES_PER_BIN) * bins + other
    if not memory:
        wanted /= DEFAULT_SHARE
    steps = math.ceil(wanted / (ADVICE_STEP_MB * MB))
    enough = f"{steps * ADVICE_STEP_MB}M"

    if memory:
        size = f"{memory // MB:,}M" if memory >= MB else f"{memory:,} bytes"
        given = flag_is("memory", size)
        advice = f"{flag('memory', enough)} would do"
    else:
        given = f"{limit // MB:,}M can be used"
        advice = f"A job with {enough} would do"

    if other > COMPILER_BYTES + SOLVER_BYTES_PER_BIN * bins:
        return InputError(
            f"too little memory for the names, chunks or pixels here ({given}). {advice}."
        )
    if limit > process + other:
        advice += ", or a coarser resolution"
    return InputError(f"too little memory for {bins:,} bins ({given}). {advice}.")
