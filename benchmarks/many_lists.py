"""Sum 2,000 small pairs files and match 50, at human 1 kb, in 1G and with 256 open files.

    python benchmarks/many_lists.py FOLDER

It prints each job's time and peak memory as Markdown, and fails if one misses the bound. The files
are simulated into FOLDER the first time. Linux only.
"""

import os
import resource
import sys
from pathlib import Path

import numpy as np
from simulate_hic import CHROM_MB
from speed import megabytes, table, timed

MEMORY_BYTES = 1 << 30
OPEN_FILES = 256
SIZES = np.array(CHROM_MB) * 1_000_000
HEADER = "## pairs format v1.0\n" + "".join(
    f"#chromsize: chr{k} {size}\n" for k, size in enumerate(SIZES, 1)
)


def write_pairs(path: Path, rows: int, seed: int) -> None:
    """The rows lie in the first 2 Mb of each chromosome, so that samples have bins in common."""
    rng = np.random.default_rng(seed)
    contigs = rng.integers(1, len(SIZES) + 1, rows)
    first = rng.integers(1, 2_000_000, rows)
    second = first + np.exp(rng.uniform(np.log(1e3), np.log(1e6), rows)).astype(int)
    sides = zip(contigs.tolist(), first.tolist(), second.tolist(), strict=True)
    lines = [f"r\tchr{k}\t{x}\tchr{k}\t{y}\t+\t-\tUU\n" for k, x, y in sides]
    path.write_text(HEADER + "".join(lines))


def pairs_files(prefix: str, number: int, rows: int) -> list[str]:
    paths = [Path(f"{prefix}{k}.pairs") for k in range(number)]
    for seed, path in enumerate(paths):
        if not path.exists():
            write_pairs(path, rows + seed, seed)
    return [str(path) for path in paths]


def main() -> None:
    jobs = {
        "Sum and balance 2,000 files": [
            "convert",
            *pairs_files("cell", 2000, 100),
            "-o",
            "sum.cool",
        ],
        "Match and balance 50 files": [
            "match",
            *pairs_files("sample", 50, 300_000),
            "-o",
            "matched",
        ],
    }
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    flags = ["-r", "1000", "--memory", str(MEMORY_BYTES), "-p", "2", "-f"]
    runs = {}
    for name, words in jobs.items():
        runs[name] = timed([sys.executable, "-P", "-m", "hicbalance", *words, *flags])
    rows = [(name, f"{run.seconds:.1f} s", megabytes(run.peak)) for name, run in runs.items()]
    table(("Job", "Time", "Peak memory"), *rows)
    if max(run.peak for run in runs.values()) > MEMORY_BYTES:
        sys.exit("A job took more memory than its bound.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(exist_ok=True)
    os.chdir(sys.argv[1])
    main()
