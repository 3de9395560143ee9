"""Time whole runs beside an earlier release, in turns on two cores, and compare their weights.

    python benchmarks/beside_release.py FOLDER OLD [MAP...]

FOLDER holds the maps of speed.py, and OLD is the unpacked release. Linux only.
"""

import os
import sys
from pathlib import Path

from speed import REPEATS, Run, megabytes, ours, table, timed

# Run apart, because a child's peak memory starts at its parent's.
SAVE = """
import sys, h5py, numpy
numpy.save(sys.argv[2], h5py.File(sys.argv[1])["bins/weight"][:])
"""
COMPARE = """
import sys, numpy
old, new = map(numpy.load, sys.argv[1:])
assert (numpy.isnan(old) == numpy.isnan(new)).all(), "the masks differ"
print(numpy.nanmax(abs(new / old - 1)))
"""


def compare(folder: Path, old: Path, name: str) -> tuple:
    roots = {folder / "old.npy": old, folder / "new.npy": Path(__file__).resolve().parents[1]}
    runs: dict[Path, list[Run]] = {saved: [] for saved in roots}
    for turn in range(1 + REPEATS):  # The first turn compiles, and does not count.
        for saved, root in roots.items():
            runs[saved].append(ours(folder, f"{name}.cool", repeats=1, PYTHONPATH=str(root)))
            if not turn:
                timed([sys.executable, "-c", SAVE, folder / "scratch.h5", saved])
    before, now = (sorted(found[1:])[REPEATS // 2] for found in runs.values())
    difference = float(timed([sys.executable, "-c", COMPARE, *roots]).log)
    for file in (*roots, folder / "scratch.h5"):
        file.unlink()
    times = (
        f"{before.seconds:.2f} s",
        f"{now.seconds:.2f} s",
        f"{before.seconds / now.seconds:.2f}x",
    )
    return f"`{name}`", *times, megabytes(before.peak), megabytes(now.peak), f"{difference:.0e}"


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    maps, release = Path(sys.argv[1]), Path(sys.argv[2]).resolve()
    maps.mkdir(exist_ok=True)
    names = sys.argv[3:] or ["small", "medium", "sparse", "large"]
    table(
        ("Map", "Before", "Now", "Ratio", "Peak before", "Peak now", "Weights differ by"),
        *(compare(maps, release, name) for name in names),
    )
