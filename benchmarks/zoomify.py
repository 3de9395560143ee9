"""Time whole `hicbalance zoomify` processes beside `cooler zoomify -p 2`, both on two cores.

    python benchmarks/zoomify.py FOLDER [SECTION...] [--map NAME] [--large NAME]

Sections: balanced, unbalanced, size, large. Each prints Markdown. The maps, `medium` and `large`
unless others are named, are simulated into FOLDER the first time. `large` needs about 10 GB there
and as much in $TMPDIR. Linux only.
"""

import argparse
import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from speed import COOLER, LEVELS, REPEATS, Run, fresh_copy, megabytes, table, timed

BINSIZES = {"small": 100_000, "medium": 10_000, "sparse": 1000, "large": 1000}
MEMORY_BOUND = "2G"


class Zoomified(NamedTuple):
    run: Run
    size: int  # Of the output, in bytes.

    @property
    def pixels(self) -> int:
        found = re.findall(r"writing ([\d,]+) pixels", self.run.log)
        return sum(int(number.replace(",", "")) for number in found)


def make(command: list, source: Path, *flags: str) -> Zoomified:
    output = source.with_name("scratch.mcool")
    os.sync()  # Or this run would pay for what the last one left unwritten.
    run = timed([*command, "zoomify", "-p", "2", *flags, "-o", output, source])
    size = output.stat().st_size
    output.unlink()
    return Zoomified(run, size)


def source(folder: Path, name: str) -> Path:
    path = folder / f"{name}.cool"
    if not path.exists():
        fresh_copy(folder, path.name).unlink()
    return path


def five_resolutions(name: str) -> str:
    return "-r" + ",".join(str(size * BINSIZES[name] // LEVELS[0]) for size in LEVELS)


@cache
def ours(folder: Path, name: str, *flags: str, repeats: int = REPEATS) -> Zoomified:
    command = [sys.executable, "-m", "hicbalance"]
    runs = [make(command, source(folder, name), "-v", *flags) for _ in range(repeats)]
    return sorted(runs)[len(runs) // 2]


@cache
def both(folder: Path, name: str, balance: bool) -> tuple[Zoomified, Zoomified]:
    """Return cooler's run and ours."""
    their_flags = ["--balance", "--balance-args", "-p 2"] if balance else []
    our_flags = [] if balance else ["--no-balance"]
    theirs = make(COOLER, source(folder, name), five_resolutions(name), *their_flags)
    return theirs, ours(folder, name, five_resolutions(name), *our_flags)


def compare(label: str, theirs: Zoomified, mine: Zoomified) -> None:
    ratio = theirs.run.seconds / mine.run.seconds
    times = f"{theirs.run.seconds:.1f} s", f"{mine.run.seconds:.2f} s", f"{ratio:.1f}x"
    table(
        ("Five resolutions", "cooler", "hicbalance", "Ratio", "Peak memory"),
        (label, *times, megabytes(mine.run.peak)),
    )


def balanced(given: argparse.Namespace) -> None:
    compare(f"`{given.map}`, balanced", *both(given.folder, given.map, True))


def unbalanced(given: argparse.Namespace) -> None:
    compare(f"`{given.map}`, `--no-balance`", *both(given.folder, given.map, False))


def size(given: argparse.Namespace) -> None:
    theirs, mine = (made.size for made in both(given.folder, given.map, True))
    row = f"`{given.map}`, balanced", megabytes(theirs), megabytes(mine), f"{mine / theirs:.2f}"
    table(("Size", "cooler", "hicbalance", "Ratio"), row)


def large(given: argparse.Namespace) -> None:
    flags = "-r", f"{BINSIZES[given.large]}N", "--memory", MEMORY_BOUND
    runs = {
        f"`{given.map}`, five resolutions": ours(
            given.folder, given.map, five_resolutions(given.map)
        ),
        f"`{given.large} {' '.join(flags)}`": ours(given.folder, given.large, *flags, repeats=1),
    }
    rows = [("Run", "Pixels written", "Time", "Time per pixel", "Peak memory")]
    for label, made in runs.items():
        seconds = made.run.seconds
        peak = megabytes(made.run.peak)
        times = f"{seconds:.1f} s", f"{seconds / made.pixels * 1e9:.0f} ns"
        rows.append((label, f"{made.pixels / 1e6:,.0f} M", *times, peak))
    table(*rows)


if __name__ == "__main__":
    sections = {f.__name__: f for f in (balanced, unbalanced, size, large)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--map", choices=BINSIZES, default="medium")
    parser.add_argument("--large", choices=BINSIZES, default="large")
    given = parser.parse_args()
    if not set(given.sections) <= set(sections):
        sys.exit(__doc__)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    given.folder.mkdir(exist_ok=True)
    ours(given.folder, "small", repeats=1)  # Fills the cache of compiled kernels.
    for section in given.sections or sections:
        sections[section](given)
