"""Time single cells of 20,000 contacts at 1 Mb, from pairs files to an .scool and their sum.

    python benchmarks/cells.py FOLDER lists [CELLS]       Only simulate the cells (0.7 MB each).
    python benchmarks/cells.py FOLDER scool [CELLS]       Only make their unbalanced .scool.
    python benchmarks/cells.py FOLDER convert [CELLS]     Beside pandas and cooler.create_scool.
    python benchmarks/cells.py FOLDER balance OLD [CELLS] Beside OLD, the command of release 0.3.0.
    python benchmarks/cells.py FOLDER scaling [CELLS...]  CPU time and peak memory.

CELLS is 2,000 by default, and 200, 2,000 and 20,000 for the scaling. Linux only.
"""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from speed import megabytes, table, timed

SCRIPT = Path(__file__).resolve()
OURS = [sys.executable, "-m", "hicbalance"]
FLAGS = ["-qf", "-p", "2"]
BIN_BP = 1_000_000
CHROMOSOMES = {f"chr{k + 1}": 150 * BIN_BP for k in range(20)}
DEFAULT_CELLS = 2000
CONTACTS = 20_000  # A cell's contacts vary around this.
TRANS_SHARE = 0.15
POPULATION_ROWS = 2_000_000  # Each cell draws its rows from these, which are formatted once.


class Cost(NamedTuple):
    seconds: float
    cpu_and_memory: str


def simulate_rows() -> list[str]:
    """Draw contacts that fall as 1/distance, between bins of log-normal visibility."""
    import numpy as np

    rng = np.random.default_rng(0)
    length = CHROMOSOMES["chr1"]
    total = length * len(CHROMOSOMES)
    first = rng.integers(0, total, POPULATION_ROWS)
    distances = np.exp(rng.uniform(np.log(20_000), np.log(length), len(first))).astype(int)
    second = first - first % length + (first + distances) % length
    trans = rng.random(len(first)) < TRANS_SHARE
    second[trans] = rng.integers(0, total, trans.sum())
    visibility = np.minimum(rng.lognormal(0, 0.3, total // BIN_BP) / 1.5, 1)
    kept = rng.random(len(first)) < visibility[first // BIN_BP] * visibility[second // BIN_BP]
    ends = zip(first[kept].tolist(), second[kept].tolist(), strict=True)

    def side(place: int) -> str:
        chromosome, position = divmod(place, length)
        return f"chr{chromosome + 1}\t{position + 1}"

    return [f".\t{side(left)}\t{side(right)}\t+\t-\n" for left, right in map(sorted, ends)]


def simulate(cells: int) -> None:
    import numpy as np

    population = np.array(simulate_rows(), dtype=object)
    header = "## pairs format v1.0\n"
    header += "".join(f"#chromsize: {name} {size}\n" for name, size in CHROMOSOMES.items())
    header += "#columns: readID chr1 pos1 chr2 pos2 strand1 strand2\n"
    Path("lists").mkdir(exist_ok=True)
    for seed, path in enumerate(pairs_files(cells)):
        if not path.exists():
            rng = np.random.default_rng(seed)
            contacts = int(CONTACTS * rng.lognormal(-0.045, 0.3))
            picks = rng.integers(0, len(population), contacts)
            path.write_text(header + "".join(population[picks].tolist()))


def with_cooler(cells: int) -> None:
    import cooler
    import numpy as np
    import pandas as pd

    bins = cooler.binnify(pd.Series(CHROMOSOMES), BIN_BP)
    offsets = bins.reset_index().groupby("chrom", observed=True)["index"].min().to_dict()
    pixels = {}
    for path in pairs_files(cells):
        rows = pd.read_csv(path, sep="\t", comment="#", header=None, usecols=[1, 2, 3, 4])
        first = rows[1].map(offsets) + (rows[2] - 1) // BIN_BP
        second = rows[3].map(offsets) + (rows[4] - 1) // BIN_BP
        ids = {"bin1_id": np.minimum(first, second), "bin2_id": np.maximum(first, second)}
        counts = pd.DataFrame(ids).groupby(list(ids)).size()
        pixels[path.stem] = counts.reset_index(name="count")
    cooler.create_scool("cooler.scool", bins, pixels, ordered=True)


def pairs_files(cells: int) -> list[Path]:
    return [Path(f"lists/cell{k}.pairs") for k in range(cells)]


def in_own_process(job: str, cells: int) -> list:
    """Return the command for a job of this script. A child's peak memory starts at its parent's."""
    return [sys.executable, SCRIPT, ".", job, str(cells)]


def convert_command(cells: int) -> list:
    if not pairs_files(cells)[-1].exists():
        subprocess.run(in_own_process("lists", cells), check=True)
    output = ["-o", f"{cells}.scool", "-r", str(BIN_BP), "--no-balance"]
    return [*OURS, "convert", *FLAGS, *pairs_files(cells), *output]


def build(cells: int) -> None:
    if not Path(f"{cells}.scool").exists():
        timed(convert_command(cells))


def balance_command(program: list, cells: int) -> list:
    build(cells)
    shutil.copyfile(f"{cells}.scool", "balanced.scool")
    return [*program, "cool", *FLAGS, "--prior", "pooled", "balanced.scool"]


def sum_command(cells: int) -> list:
    return [*OURS, "convert", *FLAGS, f"{cells}.scool", "-o", "bulk.cool"]


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measured(command: list) -> Cost:
    before = cpu_seconds_of_children()
    run = timed(command)
    cpu_seconds = cpu_seconds_of_children() - before
    return Cost(run.seconds, f"{cpu_seconds:.1f} s of CPU, {megabytes(run.peak)}")


def compare(job: str, ours: Cost, theirs: Cost, target: float) -> None:
    figures = [f"{cost.seconds:.1f} s ({cost.cpu_and_memory})" for cost in (ours, theirs)]
    row = (job, *figures, f"{theirs.seconds / ours.seconds:.2f}", f"{target}")
    table(("Job", "hicbalance", "The other", "Ratio", "Target"), row)


def convert(cells: int) -> None:
    timed(convert_command(2))  # The first run of an installation compiles.
    ours = measured(convert_command(cells))
    theirs = measured(in_own_process("cooler", cells))
    compare(f"{cells:,} pairs files to an unbalanced .scool", ours, theirs, 4)


def balance(old: str, cells: int) -> None:
    runs = []
    for program in (OURS, [old]):
        timed(balance_command(program, 2))  # The first run of an installation compiles.
        runs.append(measured(balance_command(program, cells)))
    compare(f"{cells:,} cells with `--prior pooled`", *runs, 1.5)


def scaling(counts: list[int]) -> None:
    rows = [("Cells", "Pairs files to an .scool", "`--prior pooled`", "Sum of the cells")]
    for cells in counts:
        built = measured(convert_command(cells)).cpu_and_memory
        balanced = measured(balance_command(OURS, cells)).cpu_and_memory
        summed = measured(sum_command(cells)).cpu_and_memory
        rows.append((f"{cells:,}", built, balanced, summed))
    table(*rows)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [folder, "balance", old, *numbers]:
            old = os.path.abspath(shutil.which(old) or old)  # noqa: PTH100
            os.chdir(folder)
            balance(old, int(numbers[0]) if numbers else DEFAULT_CELLS)
        case [folder, "scaling", *numbers]:
            os.chdir(folder)
            scaling([int(number) for number in numbers] or [200, 2000, 20_000])
        case [folder, "lists" | "scool" | "cooler" | "convert" as job, *numbers]:
            os.chdir(folder)
            jobs = {"lists": simulate, "scool": build, "cooler": with_cooler, "convert": convert}
            jobs[job](int(numbers[0]) if numbers else DEFAULT_CELLS)
        case _:
            sys.exit(__doc__)
