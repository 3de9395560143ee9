"""How much memory a run may use, and how it is shared out."""

import math
import os
import re
import resource
import sys
from pathlib import Path
from typing import NamedTuple

from hicbalance._contacts.layout import KINDS, Geometry
from hicbalance._errors import InputError, OptionError

MB = 1 << 20
# Measured peaks, rounded up. The `large` section of benchmarks/speed.py checks them.
COMPILER = 130 * MB  # What compiling or loading the kernels may still add to the process.
PER_BIN = 190  # The solver's vectors, or the balanceability test's graph.
PER_SEGMENT = 160
PER_SHARD_PIXEL = 48  # One thread's buffers while it reads.
WIDEST_PIXEL = 12
DEFAULT_SHARE = 0.85


class Allowance(NamedTuple):
    """Bytes of pixels to hold in memory, threads that may read at once, and where to spill."""

    resident: int
    readers: int
    tmpdir: Path | None


def parse_size(size: int | str) -> int:
    """Read a number of bytes such as `4000M` or `1.5G`. Units are powers of 1,024."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])i?)?b?", str(size).strip().lower())
    if not match or float(match[1]) <= 0:
        raise OptionError(f"--memory must be a size such as 4G or 4000M, not {size!r}")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def require_room(memory: int | None, bins: int, other: int = 0) -> None:
    """Refuse a budget that cannot hold the vectors and `other` bytes, before any is made."""
    allot(memory, bins, 0, Geometry.of(bins, 0, 0), 1, None, other)


def allot(
    memory: int | None,
    bins: int,
    pixels: int,
    geometry: Geometry,
    threads: int,
    tmpdir: Path | None,
    other: int = 0,
) -> Allowance:
    """Share out a bound on the process's resident memory; by default, what is available."""
    used = resident_bytes()
    shards = math.ceil(pixels / geometry.shard)
    segments = min(pixels, (shards + geometry.bands) * geometry.bands)
    reader = PER_SHARD_PIXEL * min(geometry.shard, pixels) + MB
    needed = used + other + COMPILER + PER_BIN * bins + PER_SEGMENT * segments + reader
    limit = memory or used + int(DEFAULT_SHARE * available_bytes())
    if limit < needed:
        given = f"--memory is {limit:,} bytes" if memory else f"{limit / MB:,.0f}M is free"
        enough = math.ceil((1.05 * needed + 64 * MB) / (50 * MB)) * 50
        raise InputError(
            f"too little memory for {bins:,} bins ({given}). "
            f"--memory {enough}M would do, or a coarser resolution."
        )
    readers = min(threads, 1 + (limit - needed) // (2 * reader))
    everything = WIDEST_PIXEL * pixels + 16 * min(pixels, KINDS * shards * geometry.bands**2)
    return Allowance(min(everything, limit - needed - (readers - 1) * reader), readers, tmpdir)


def resident_bytes() -> int:
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # The peak, in bytes on macOS.


def available_bytes(root: Path = Path("/")) -> int:
    """Return how much more this process can take: free memory, within its cgroups' limits."""
    meminfo = root / "proc/meminfo"
    if not meminfo.exists():
        return os.sysconf("SC_PHYS_PAGES") * resource.getpagesize() // 2
    room = [1024 * _field(meminfo, "MemAvailable:")]
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            room += _cgroup_room(
                root / "sys/fs/cgroup", group, ("memory.max", "memory.high"), "anon"
            )
        elif "memory" in controllers.split(","):
            top = root / "sys/fs/cgroup/memory"
            room += _cgroup_room(top, group, ("memory.limit_in_bytes",), "total_rss")
    return max(0, min(room))


def _cgroup_room(top: Path, group: str, limits: tuple[str, ...], usage: str) -> list[int]:
    """List the room under each limit from a group up. Cached files can be dropped, so are free."""
    inner = Path(group.lstrip("/"))
    files = [top / folder / name for folder in (inner, *inner.parents) for name in limits]
    texts = {file: file.read_text().strip() for file in files if os.access(file, os.R_OK)}
    return [
        int(text) - _field(file.with_name("memory.stat"), usage)
        for file, text in texts.items()
        if text.isdigit() and int(text) < 1 << 60
    ]


def _field(file: Path, name: str) -> int:
    words = file.read_text().split()
    return int(words[words.index(name) + 1]) if name in words else 0
