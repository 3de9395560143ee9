"""How much memory this process holds, and how much more it can take.

Containers and sandboxes leave out parts of /proc and /sys. A limit that cannot be read is no limit.
"""

import ctypes
import os
import resource
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# Where each version of cgroups is mounted, its files of limits, and its prefix for totals.
_CGROUP_2 = "sys/fs/cgroup", ("memory.max", "memory.high"), ""
_CGROUP_1 = "sys/fs/cgroup/memory", ("memory.limit_in_bytes",), "total_"
# Two counts of what a group cannot drop as it can cached files. Old kernels have no `shmem`.
_HELD = ("anon", "rss", "shmem", "slab_unreclaimable"), ("active_anon", "inactive_anon")


def resident_bytes() -> int:
    return _own_bytes()[0]


def return_freed_memory() -> None:
    """Have glibc hand back the freed blocks that it keeps, which count as resident."""
    with suppress(AttributeError):  # Other C libraries have no such call.
        ctypes.CDLL(None).malloc_trim(0)


def available_bytes(root: Path = Path("/")) -> int:
    """Return free memory, within the limits of SLURM, `ulimit -v` and the cgroups below `root`."""
    resident, mapped = _own_bytes()
    rooms = [_free_bytes(), *_cgroup_rooms(root, resident)]
    rooms += [limit - resident for limit in _slurm_limits()]
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        rooms.append(limit - mapped)
    return max(0, min(rooms))


def _own_bytes() -> tuple[int, int]:
    """Return the resident and the mapped size, or else the peak for both."""
    try:
        own = psutil.Process().memory_info()
    except (OSError, psutil.Error):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return (peak if sys.platform == "darwin" else 1024 * peak,) * 2
    return own.rss, own.vms


def _free_bytes() -> int:
    try:
        with warnings.catch_warnings(action="ignore"):  # About other fields that are missing.
            return int(psutil.virtual_memory().available)
    except (OSError, KeyError):
        return os.sysconf("SC_PHYS_PAGES") * resource.getpagesize() // 2


def _slurm_limits() -> list[int]:
    """Not every cluster enforces these with a cgroup. They are in MiB, and 0 is the whole node."""

    def number(name: str) -> int:
        text = os.getenv(f"SLURM_{name}", "")
        return int(text) if text.isdecimal() else 0

    cpus = number("CPUS_PER_TASK") or number("CPUS_ON_NODE") or 1
    return [size << 20 for size in (number("MEM_PER_NODE"), cpus * number("MEM_PER_CPU")) if size]


def _cgroup_rooms(root: Path, resident: int) -> Iterator[int]:
    """Yield the room under each limit, from this process's groups up."""
    # With no list of groups, the top one is still a container's own.
    for line in (_read(root / "proc/self/cgroup") or "0::/\n0:memory:/").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, names, prefix = _CGROUP_1 if controllers else _CGROUP_2
        inner = Path(group.lstrip("/"))
        for folder in (root / mount / part for part in (inner, *inner.parents)):
            for limit in (_read(folder / name) for name in names):
                if limit.isdecimal() and int(limit) < 1 << 60:
                    yield int(limit) - (_held_bytes(folder, prefix) or resident)


def _held_bytes(folder: Path, prefix: str) -> int:
    words = _read(folder / "memory.stat").split()
    stat = dict(zip(words[::2], words[1::2], strict=False))
    return max(sum(int(stat.get(prefix + name, 0)) for name in names) for names in _HELD)


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes()).strip()
    except OSError:
        return ""
