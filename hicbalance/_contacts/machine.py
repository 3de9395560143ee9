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
from typing import NamedTuple

import psutil


class _CgroupVersion(NamedTuple):
    mount: str
    limit_files: tuple[str, ...]
    total_prefix: str  # The names in memory.stat that include the subgroups begin with this.


_CGROUP_1 = _CgroupVersion("sys/fs/cgroup/memory", ("memory.limit_in_bytes",), "total_")
_CGROUP_2 = _CgroupVersion("sys/fs/cgroup", ("memory.max", "memory.high"), "")
# Where the process's groups are not listed, the top group of each version is a container's own.
_TOP_GROUPS = "0::/\n0:memory:/"
# Version 1 writes "no limit" as a number beyond this.
_UNLIMITED_BYTES = 1 << 60
# These are two ways to count the memory that a group cannot drop, as it can drop cached files.
# The second is for old kernels, which have no `shmem`.
_HELD_STATISTICS = (
    ("anon", "rss", "shmem", "slab_unreclaimable"),
    ("active_anon", "inactive_anon"),
)


def resident_bytes() -> int:
    resident, _ = _own_bytes()
    return resident


def return_freed_memory() -> None:
    """Have glibc hand back the freed blocks that it keeps, which count as resident."""
    with suppress(AttributeError):  # Other C libraries have no such call.
        ctypes.CDLL(None).malloc_trim(0)


def available_bytes(root: Path = Path("/")) -> int:
    """Return free memory, within the limits of SLURM, `ulimit -v` and the cgroups below `root`."""
    resident, mapped = _own_bytes()
    rooms = [_free_bytes()]
    rooms += _cgroup_rooms(root, resident)
    rooms += [limit - resident for limit in _slurm_limits()]
    address_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_limit != resource.RLIM_INFINITY:
        rooms.append(address_limit - mapped)
    return max(0, min(rooms))


def _own_bytes() -> tuple[int, int]:
    """Return the resident and the mapped size, or else the peak for both."""
    try:
        own = psutil.Process().memory_info()
    except (OSError, psutil.Error):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        if sys.platform != "darwin":
            peak *= 1024  # macOS counts bytes, and other systems count KiB.
        return peak, peak
    return own.rss, own.vms


def _free_bytes() -> int:
    try:
        with warnings.catch_warnings(action="ignore"):  # psutil warns of other missing fields.
            return int(psutil.virtual_memory().available)
    except (OSError, KeyError):
        installed = os.sysconf("SC_PHYS_PAGES") * resource.getpagesize()
        return installed // 2


def _slurm_limits() -> list[int]:
    """Return the job's limits, since not every cluster enforces them with a cgroup."""
    cpus = _slurm_number("CPUS_PER_TASK") or _slurm_number("CPUS_ON_NODE") or 1
    per_node = _slurm_number("MEM_PER_NODE")
    per_task = cpus * _slurm_number("MEM_PER_CPU")
    # The sizes are in MiB, and 0 stands for the whole node.
    return [size << 20 for size in (per_node, per_task) if size]


def _slurm_number(name: str) -> int:
    text = os.getenv(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _cgroup_rooms(root: Path, resident: int) -> Iterator[int]:
    """Yield the room under each limit of this process's groups, and of the groups around them."""
    for version, folder in _cgroup_folders(root):
        for name in version.limit_files:
            limit = _read(folder / name)
            if limit.isdecimal() and int(limit) < _UNLIMITED_BYTES:
                held = _held_bytes(folder, version.total_prefix) or resident
                yield int(limit) - held


def _cgroup_folders(root: Path) -> Iterator[tuple[_CgroupVersion, Path]]:
    listing = _read(root / "proc/self/cgroup") or _TOP_GROUPS
    for line in listing.splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        version = _CGROUP_1 if controllers else _CGROUP_2
        own = Path(group.lstrip("/"))
        for path in (own, *own.parents):
            yield version, root / version.mount / path


def _held_bytes(folder: Path, prefix: str) -> int:
    words = _read(folder / "memory.stat").split()
    statistics = dict(zip(words[::2], words[1::2], strict=False))
    totals = []
    for names in _HELD_STATISTICS:
        totals.append(sum(int(statistics.get(prefix + name, 0)) for name in names))
    return max(totals)


def _read(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes()).strip()
    except OSError:
        return ""
