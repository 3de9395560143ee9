"""Time whole hicbalance processes beside `cooler balance -p 2`, both on two cores.

    python benchmarks/speed.py FOLDER [SECTION...]

The maps are simulated into FOLDER the first time (3 GB). Sections: ratios, phases, large,
threads, compile, huge. Each prints Markdown. Linux only.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
LEVELS = [10_000, 20_000, 50_000, 100_000, 1_000_000]
REPEATS = 5  # Of hicbalance, whose runs are short; the median counts.
COOLER = [sys.executable, "-m", "cooler"]
# Run apart, because a child's peak memory starts at its parent's.
INFLATE = """
import sys, time, deflate, h5py
seconds = 0.0
with h5py.File(sys.argv[1]) as file:
    for column in file["pixels"].values():
        for lo in range(0, len(column), column.chunks[0]):
            chunk = column.id.read_direct_chunk((lo,))[1] + bytes(64)
            start = time.perf_counter()
            deflate.zlib_decompress(chunk, column.chunks[0] * column.dtype.itemsize)
            seconds += time.perf_counter() - start
print(seconds / 2)
"""


class Run(NamedTuple):
    seconds: float
    peak: int  # Bytes.
    log: str

    @property
    def pixels(self) -> int:
        return sum(int(n.replace(",", "")) for n in re.findall(r"reading ([\d,]+)", self.log))

    @property
    def phases(self) -> Counter[str]:
        """Seconds in each stage, from the log; the rest is start-up and exit."""
        marks = re.findall(r"^ *([\d.]+) s  (?!step)(\w+)", self.log, re.MULTILINE)
        spent: Counter[str] = Counter()
        for (start, stage), (end, _) in pairwise(marks):
            spent[stage] += float(end) - float(start)
        spent["rest"] = self.seconds - spent.total()
        return spent


def timed(command: list, **environment: str) -> Run:
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | environment)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = status
        log.seek(0)
        if status:
            sys.exit(log.read())
        return Run(seconds, 1024 * usage.ru_maxrss, log.read())


def fresh_copy(folder: Path, name: str) -> Path:
    source = folder / name
    if not source.exists():
        if name == "cells.scool":
            timed([sys.executable, HERE / "cells.py", folder, "scool"])
            (folder / "2000.scool").rename(source)
        else:
            timed([sys.executable, HERE / "simulate_hic.py", source.stem, source])
    copy = Path(shutil.copyfile(source, folder / "scratch.h5"))
    os.sync()  # Or our store, which waits for the disk, would pay for the copy.
    return copy


def ours(folder: Path, name: str, *flags: str, repeats: int = REPEATS, **environment: str) -> Run:
    command = [sys.executable, "-P", "-m", "hicbalance", "cool", "-v", "-p", "2", *flags]
    runs = [timed([*command, fresh_copy(folder, name)], **environment) for _ in range(repeats)]
    return sorted(runs)[len(runs) // 2]._replace(peak=max(run.peak for run in runs))


def table(*rows: tuple) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def ratios(folder: Path) -> None:
    rows = [("Map", "Pixels", "cooler", "hicbalance", "Ratio", "Peak memory")]
    maps = ["small.cool", "medium.cool", "sparse.cool", "medium.cool --cis-only"]
    for name, *flags in map(str.split, maps):
        theirs = timed([*COOLER, "balance", "-p", "2", *flags, fresh_copy(folder, name)]).seconds
        run = ours(folder, name, *flags)
        times = f"{theirs:.1f} s", f"{run.seconds:.2f} s", f"{theirs / run.seconds:.1f}x"
        label = f"`{' '.join([name, *flags])}`"
        rows.append((label, f"{run.pixels / 1e6:.0f} M", *times, megabytes(run.peak)))
    table(*rows)


def phases(folder: Path) -> None:
    stages = ["rest", "reading", "filtering", "solving", "proving", "storing"]
    rows = [("Map", "Start-up and exit", *map(str.title, stages[1:]), "Floor")]
    for name in ("small", "medium", "sparse", "large"):
        run = ours(folder, f"{name}.cool", repeats=3)
        floor = float(timed([sys.executable, "-c", INFLATE, folder / f"{name}.cool"]).log)
        shares = [f"{run.phases[stage] / run.seconds:.0%}" for stage in stages]
        rows.append((f"`{name}`", *shares, f"{floor / run.seconds:.0%}"))
    table(*rows)


def large(folder: Path) -> None:
    rows = [("Run", "Pixels", "Time", "Time per pixel", "Peak memory")]
    for name, *flags in map(str.split, ["sparse.cool", "large.cool", "large.cool --memory 1G"]):
        rows.append(size_row(" ".join([name, *flags]), ours(folder, name, *flags, repeats=1)))
    unfiltered = "sparse.cool --method exact --min-nnz 0 --mad-max 0 --memory 1G"
    rows.append(size_row(unfiltered, ours(folder, *unfiltered.split(), repeats=1)))
    table(*rows)


def huge(folder: Path) -> None:
    """Balance over 2³¹ pixels, in memory and spilled, and compare with the planted weights."""
    script = [sys.executable, HERE / "planted.py"]
    path = folder / "planted.cool"
    if not path.exists():
        timed([*script, "write", path])
    rows = [("Run", "Pixels", "Time", "Time per pixel", "Peak memory")]
    for flags in ([], ["--memory", "1G"]):
        run = timed(
            [sys.executable, "-m", "hicbalance", "cool", "-vf", "--mad-max=0", *flags, path]
        )
        rows.append(size_row(" ".join([path.name, *flags]), run))
        print(timed([*script, "compare", path]).log)
    table(*rows)


def size_row(label: str, run: Run) -> tuple:
    times = f"{run.seconds:.1f} s", f"{run.seconds / run.pixels * 1e9:.0f} ns"
    return f"`{label}`", f"{run.pixels / 1e6:,.0f} M", *times, megabytes(run.peak)


def threads(folder: Path) -> None:
    rows = [("Map", "Solving, one thread", "Two threads", "Ratio")]
    for name in ("medium", "sparse", "large"):
        runs = [
            [ours(folder, f"{name}.cool", "-p", n, repeats=1).phases["solving"] for n in "12"]
            for _ in range(REPEATS)
        ]
        one, two = map(median, zip(*runs, strict=True))
        rows.append((f"`{name}`", f"{one:.2f} s", f"{two:.2f} s", f"{one / two:.2f}x"))
    table(*rows)


def compile_time(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        first, second = (ours(folder, "small.cool", repeats=1, NUMBA_CACHE_DIR=cache) for _ in "12")
    print(f"The first run compiles for {first.seconds - second.seconds:.1f} s.\n")


if __name__ == "__main__":
    sections = {f.__name__: f for f in (ratios, phases, large, threads, huge)}
    sections["compile"] = compile_time
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(sections):
        sys.exit(__doc__)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    maps = Path(sys.argv[1])
    maps.mkdir(exist_ok=True)
    ours(maps, "small.cool", "--cis-only", repeats=1)  # Fills the cache of compiled kernels.
    for section in sys.argv[2:] or sections:
        sections[section](maps)
    (maps / "scratch.h5").unlink()
