"""Measure the SCC and the library verdicts.

    python benchmarks/quality.py FOLDER depth
    python benchmarks/quality.py FOLDER hicrep PYTHON
    python benchmarks/quality.py FOLDER report HICBALANCE

depth   downsamples real replicates, and gives their SCC at each depth.
hicrep  times two halves of a genome at 10 kb beside hicrep 0.2.6, which PYTHON has installed.
report  times a page on 20 samples beside another HICBALANCE command.

Maps are made in FOLDER if they are missing. depth and hicrep read HICBALANCE_CORPUS. Linux only.
"""

import os
import subprocess
import sys
from pathlib import Path

from speed import HERE, megabytes, table, timed

SAMPLES = 20
DRAWS = 10
# Both print the seconds without their imports, and then the scores.
OURS = """
import sys, time, pandas
from hicbalance import scc
start = time.perf_counter()
scores = scc(sys.argv[1:], resolution=10_000)["scc"][1:]
print(time.perf_counter() - start, *scores)
"""
THEIRS = """
import sys, time, cooler, hicrep
start = time.perf_counter()
scores = hicrep.hicrepSCC(*map(cooler.Cooler, sys.argv[1:]), 20, 5_000_000, False)
print(time.perf_counter() - start, *scores)
"""


def corpus(name: str) -> Path:
    return Path(os.environ["HICBALANCE_CORPUS"]) / name


def write_draws(source: Path, targets: list[Path], shares: list[float], seed: int = 0) -> None:
    """Deal the contacts out to the targets at random, or with one target keep its share."""
    import cooler
    import numpy as np

    clr = cooler.Cooler(str(source))
    bins = clr.bins()[["chrom", "start", "end"]][:]
    pixels = clr.pixels()[:]
    dealt = np.random.default_rng(seed).multinomial(pixels["count"], [*shares, 1 - sum(shares)])
    for k, target in enumerate(targets):
        own = pixels.assign(count=dealt[:, k])
        cooler.create_cooler(str(target), bins, own[own["count"] > 0])


def depth(folder: Path) -> None:
    import cooler
    import numpy as np

    import hicbalance

    sources = [corpus(f"human_hct116_rep{k}_chr22_100kb.cool") for k in (1, 2, 4)]
    downsampled = [folder / source.name for source in sources]
    rows = []
    for contacts in (None, 200_000, 50_000):
        scores = []
        draws = DRAWS if contacts else 1
        for draw in range(draws):
            for k, (source, target) in enumerate(zip(sources, downsampled, strict=True)):
                total = cooler.Cooler(str(source)).info["sum"]
                share = contacts / total if contacts else 1.0
                write_draws(source, [target], [share], seed=3 * draw + k)
            frame = hicbalance.scc(downsampled).query("chrom == 'genome'")[:2]
            scores.append([*frame["scc"], *frame["scc_over_ceiling"]])
        means = (f"{value:.3f}" for value in np.mean(scores, axis=0))
        rows.append((f"{contacts:,}" if contacts else "All", *means))
    table(("Contacts", "SCC, 1 and 2", "1 and 4", "Over its ceiling, 1 and 2", "1 and 4"), *rows)


def hicrep(folder: Path, python: str) -> None:
    halves = [folder / "half_a.cool", folder / "half_b.cool"]
    if not halves[1].exists():
        write_draws(corpus("mouse_scc1ctrl_10kb.cool"), halves, [0.5, 0.5])
    timed([sys.executable, "-c", OURS, *halves])  # This compiles.
    rows = []
    scores = []
    for name, program, script in (("hicbalance", sys.executable, OURS), ("hicrep", python, THEIRS)):
        run = timed([program, "-W", "ignore", "-c", script, *halves])
        seconds, *values = map(float, run.log.split())
        rows.append((name, f"{seconds:.2f} s", f"{run.seconds:.2f} s", megabytes(run.peak)))
        scores.append(values)
    table(("Program", "Scoring", "Whole process", "Peak"), *rows)
    print("Largest difference:", max(abs(a - b) for a, b in zip(*scores, strict=True)))


def report(folder: Path, other: str) -> None:
    samples = [folder / f"s{k:02}.cool" for k in range(SAMPLES)]
    if not samples[-1].exists():
        base = folder / "base.cool"
        subprocess.run([sys.executable, HERE / "simulate_hic.py", "small", base], check=True)
        for seed, sample in enumerate(samples):
            write_draws(base, [sample], [0.6], seed)
        timed([other, "cool", *samples])
    seconds = []
    for command in ([other], [sys.executable, "-m", "hicbalance"]):
        timed([*command, "report", *samples[:2], "-o", folder / "page.html"])  # This compiles.
        seconds.append(timed([*command, "report", *samples, "-o", folder / "page.html"]).seconds)
    before, now = seconds
    table(("Before", "Now", "Ratio"), (f"{before:.1f} s", f"{now:.1f} s", f"{now / before:.2f}"))


if __name__ == "__main__":
    sections = {"depth": depth, "hicrep": hicrep, "report": report}
    if len(sys.argv) < 3 or sys.argv[2] not in sections:
        sys.exit(__doc__)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    maps = Path(sys.argv[1])
    maps.mkdir(exist_ok=True)
    sections[sys.argv[2]](maps, *sys.argv[3:])
