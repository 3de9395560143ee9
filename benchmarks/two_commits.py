"""Time whole runs of this checkout beside another commit, in turns on two cores.

    python benchmarks/two_commits.py FOLDER COMMIT [CASE...]

FOLDER holds the maps of speed.py and cells.py, which are made if they are missing. Linux only.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from convert import TEN_LEVELS
from speed import REPEATS, Run, fresh_copy, megabytes, table, timed

ROOT = Path(__file__).resolve().parents[1]
# The map, and the command that it is given to.
CASES = {
    "small": ("small.cool", "cool --method exact"),
    "medium": ("medium.cool", "cool --method exact"),
    "sparse": ("sparse.cool", "cool"),
    "levels": ("sparse.cool", f"zoomify -r {TEN_LEVELS} -f -o {{}}/scratch.mcool"),
    "cells": ("cells.scool", "cool --method shrink --prior pooled"),
}


def compare(folder: Path, other: Path, name: str) -> tuple:
    source, words = CASES[name]
    command = [sys.executable, "-P", "-m", "hicbalance", *words.format(folder).split(), "-p", "2"]
    runs: dict[Path, list[Run]] = {other: [], ROOT: []}
    for _ in range(1 + REPEATS):  # The first turn compiles, and does not count.
        for root, found in runs.items():
            found.append(timed([*command, fresh_copy(folder, source)], PYTHONPATH=str(root)))
    before, now = (sorted(found[1:])[REPEATS // 2] for found in runs.values())
    times = f"{before.seconds:.2f} s", f"{now.seconds:.2f} s"
    peaks = megabytes(before.peak), megabytes(now.peak)
    return f"`{name}`", *times, f"{before.seconds / now.seconds:.2f}x", *peaks


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    maps = Path(sys.argv[1])
    maps.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as unpacked:
        archive = subprocess.check_output(["git", "archive", sys.argv[2], "hicbalance"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", unpacked], input=archive, check=True)
        table(
            ("Case", "Before", "Now", "Ratio", "Peak before", "Peak now"),
            *(compare(maps, Path(unpacked), name) for name in sys.argv[3:] or CASES),
        )
