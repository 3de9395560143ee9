"""Time `hicbalance hic` on a .hic file, beside hictkpy only reading the same pixels.

    python benchmarks/hic.py FOLDER

The first run writes medium.hic into FOLDER, from the simulated map of speed.py. Linux only.
"""

import os
import shutil
import sys
from pathlib import Path
from statistics import median

from speed import REPEATS, fresh_copy, table, timed

# Only the fetch is timed. Pair by pair is quicker than all at once, which also sorts.
READ = """
import itertools, sys, time, hictkpy, pyarrow
file, start = hictkpy.File(sys.argv[1], 10_000), time.perf_counter()
for pair in itertools.combinations_with_replacement(file.chromosomes(), 2):
    file.fetch(*pair).to_arrow()
print(time.perf_counter() - start)
"""


def build(folder: Path) -> Path:
    target = folder / "medium.hic"
    if not target.exists():
        source = fresh_copy(folder, "medium.cool")
        timed([sys.executable, "-m", "hicbalance", "convert", source, "--no-balance", "-o", target])
    return target


def main(folder: Path) -> None:
    source = build(folder)
    copy = folder / "scratch.hic"
    reads = [timed([sys.executable, "-c", READ, source]) for _ in range(3)]
    reading = median(float(read.log) for read in reads)
    rows = [("hictkpy, reading only", f"{reading:.1f} s", "1", "")]
    for flags in ([], ["--preset", "juicer"], ["--memory", "600M"]):
        runs = []
        for _ in range(REPEATS):
            shutil.copyfile(source, copy)
            os.sync()
            runs.append(timed([sys.executable, "-m", "hicbalance", "hic", copy, "-p", "2", *flags]))
        seconds = median(run.seconds for run in runs)
        peak = max(run.peak for run in runs)
        name = " ".join(["hicbalance hic", *flags])
        rows.append(
            (f"`{name}`", f"{seconds:.1f} s", f"{seconds / reading:.2f}", f"{peak >> 20} MB")
        )
    copy.unlink()
    table(("Run", "Time", "Ratio", "Peak memory"), *rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
