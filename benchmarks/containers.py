"""Time commands as in a fresh container, beside a warm run.

    python benchmarks/containers.py FOLDER COLD_PYTHON

COLD_PYTHON belongs to another installation of this commit, after `hicbalance precompile`.
It gets no home folder and an empty temporary one. FOLDER holds the maps of speed.py. Linux only.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from speed import fresh_copy, table, timed

# The runs are short, and their times scatter.
REPEATS = 11
PAIRS = Path(__file__).resolve().parents[1] / "test_data" / "sample.pairs.gz"
CASES = {
    "`balance` of `medium`": "balance {medium} -f",
    "`convert` to an .mcool": "convert {pairs} -r 4DN -f -o {folder}/a.mcool",
    "`convert` to a .hic": "convert {pairs} -r 4DN -f -o {folder}/b.hic",
    "`match`": "match {folder}/a.mcool {folder}/b.hic -f -o {folder}/matched",
    "`report`": "report {folder}/matched/a.mcool {folder}/matched/b.mcool -o {folder}/a.html",
}


def compare(words: list[str], cold_python: str) -> tuple[str, ...]:
    arguments = ["-P", "-m", "hicbalance", *words, "-p", "2"]
    warm = []
    cold = []
    timed([sys.executable, *arguments])
    for _ in range(REPEATS):
        warm.append(timed([sys.executable, *arguments]))
        with tempfile.TemporaryDirectory() as empty:
            bare = {"HOME": "/dev/null", "XDG_CACHE_HOME": "", "TMPDIR": empty}
            cold.append(timed([cold_python, *arguments], PYTHONDONTWRITEBYTECODE="1", **bare))
    compiled = any("compiling" in run.log for run in cold)
    before = median(run.seconds for run in warm)
    now = median(run.seconds for run in cold)
    return f"{before:.2f} s", f"{now:.2f} s", f"{now / before:.2f}x", "yes" if compiled else "no"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    names = {"folder": folder, "pairs": PAIRS, "medium": fresh_copy(folder, "medium.cool")}
    table(
        ("Job", "Warm", "Fresh container", "Ratio", "Compiled"),
        *(
            (job, *compare(words.format(**names).split(), sys.argv[2]))
            for job, words in CASES.items()
        ),
    )
