"""Time the jobs that make new files, as whole processes on two cores, beside their peers.

    python benchmarks/convert.py FOLDER [SECTION...]

Sections: lists, peer, huge, hic, versions, draft, match, expected. Each prints Markdown. The inputs
are simulated into FOLDER the first time, which needs bgzip; `huge` takes 15 GB there. `versions`
runs beside the command in $HICBALANCE_BEFORE, such as that of an earlier release. Linux only.
"""

import os
import shlex
import sys
from functools import cache
from pathlib import Path

import numpy as np
from speed import COOLER, HERE, LEVELS, Run, fresh_copy, megabytes, table, timed

OURS = [sys.executable, "-P", "-m", "hicbalance"]
TEN_LEVELS = "1000,2000,5000,10000,25000,50000,100000,250000,500000,1000000"
FIVE_LEVELS = ",".join(map(str, LEVELS))
SIMULATE = shlex.join([sys.executable, str(HERE / "simulate_pairs.py")])
ROWS = "zcat bench.pairs.gz | grep -v '^#'"
HEADER = "zcat bench.pairs.gz | head -100 | grep '^#'"
# Each of ten copies is squeezed by another factor, so that their pixels differ.
SQUEEZE = "awk -v k=$k -v OFS='\\t' '{$3 = int($3 * k / 100) + 1; $5 = int($5 * k / 100) + 1} 1'"
RECIPES = {
    "bench.pairs.gz": f"{SIMULATE} 30 | bgzip",
    "plain.pairs.gz": "zcat bench.pairs.gz | gzip -4",
    "shuffled.pairs.gz": f"({HEADER} | grep -v sorted; {ROWS} | shuf) | bgzip -@ 2",
    "huge.pairs.gz": f"({HEADER}; for k in {{90..99}}; do {ROWS} | {SQUEEZE}; done) | bgzip -l 2",
    "bench.sizes": f"{HEADER} | grep chromsize | cut -d ' ' -f 2,3 | tr ' ' '\\t'",
}
# hictkpy takes the finest level, and makes the others from it.
WRITE_HIC = """
import sys, cooler, hictkpy
clr, levels = cooler.Cooler("medium.cool"), [int(size) for size in sys.argv[1].split(",")]
sizes = {name: int(length) for name, length in clr.chromsizes.items()}
writer = hictkpy.hic.FileWriter("scratch.hic", sizes, levels, n_threads=2)
for lo in range(0, clr.info["nnz"], 10**7):
    writer.add_pixels(clr.pixels()[lo : lo + 10**7])
writer.finalize()
"""
SAME_PIXELS = """
import h5py, numpy
with h5py.File("scratch.cool") as a, h5py.File("theirs.cool") as b:
    assert all(numpy.array_equal(a["pixels"][name], b["pixels"][name]) for name in b["pixels"])
"""


def made(name: str) -> str:
    if not Path(name).exists():
        if name in RECIPES:
            timed(["bash", "-c", f"{RECIPES[name]} > draft && mv draft {name}"])
        else:
            fresh_copy(Path(), name)
    return name


def clean(command: list) -> Run:
    for path in Path().glob("scratch.*"):
        path.unlink()
    os.sync()  # Or this run would pay for what the last one left unwritten.
    return timed(command)


def ours(*words: str, repeats: int = 3) -> Run:
    return sorted(clean([*OURS, *words, "-p", "2"]) for _ in range(repeats))[repeats // 2]


def row(label: str, run: Run, beside: Run) -> tuple:
    times = f"{run.seconds:.1f} s", f"{beside.seconds:.1f} s"
    ratios = f"{beside.seconds / run.seconds:.2f}x", f"{run.seconds / beside.seconds:.2f}"
    return label, *times, *ratios, megabytes(run.peak)


def show(*rows: tuple) -> None:
    table(("Job", "Time", "Beside", "As fast", "As long", "Peak memory"), *rows)


@cache
def one_level(name: str, *flags: str, repeats: int = 3) -> Run:
    words = "convert", made(name), "-r", "1000", "--no-balance", "-o", "scratch.cool", *flags
    return ours(*words, repeats=repeats)


def ten_levels(*suffixes: str, flags: tuple[str, ...] = ()) -> Run:
    outputs = [f"--output=scratch.{suffix}" for suffix in suffixes]
    return ours("convert", made("bench.pairs.gz"), "-r", TEN_LEVELS, *outputs, *flags)


def lists() -> None:
    """Other forms of the list, and other outputs, each beside our own plain job."""
    first = one_level("bench.pairs.gz")
    mcool = ten_levels("mcool")
    show(
        *(row(name, one_level(name), first) for name in ("plain.pairs.gz", "shuffled.pairs.gz")),
        row("To a .hic", ten_levels("hic"), mcool),
        row("To both", ten_levels("mcool", "hic"), mcool),
    )


def peer() -> None:
    source = made("bench.pairs.gz")
    bins = f"{made('bench.sizes')}:1000"
    columns = "-c1", "2", "-p1", "3", "-c2", "4", "-p2", "5"
    load = clean([*COOLER, "cload", "pairs", *columns, bins, source, "theirs.cool"])
    rows = [row("To one .cool", one_level.__wrapped__(source), load)]
    timed([sys.executable, "-c", SAME_PIXELS])
    flags = "-p", "2", "-r", TEN_LEVELS, "--balance", "--balance-args", "-p 2"
    zoom = clean([*COOLER, "zoomify", *flags, "-o", "scratch.mcool", "theirs.cool"])
    size = Path("scratch.mcool").stat().st_size
    for method in ("auto", "exact"):
        run = ten_levels("mcool", flags=("--method", method))
        label = (
            f"To ten levels, {method}, {Path('scratch.mcool').stat().st_size / size:.2f} the size"
        )
        rows.append(row(label, run, zoom._replace(seconds=load.seconds + zoom.seconds)))
    show(*rows)


def huge() -> None:
    first = one_level("bench.pairs.gz")
    run = one_level("huge.pairs.gz", "--memory=1G", repeats=1)
    show(row("Ten times the rows, in 1G", run, first._replace(seconds=10 * first.seconds)))


def hic() -> None:
    source = made("medium.cool")
    theirs = clean([sys.executable, "-c", WRITE_HIC, FIVE_LEVELS])
    size = _size("scratch.hic")
    run = ours("convert", source, "-r", FIVE_LEVELS, "--no-balance", "-o", "scratch.hic")
    show(row(f"Beside hictkpy, {_size('scratch.hic') / size:.2f} the size", run, theirs))


def versions() -> None:
    words = "convert", made("bench.pairs.gz"), "-r", TEN_LEVELS, "-o", "scratch.hic"
    before = clean([os.environ["HICBALANCE_BEFORE"], *words, "-p", "2"])
    size = _size("scratch.hic")
    rows = []
    for version in ("9", "8"):
        run = ours(*words, "--hic-version", version, repeats=1)
        label = f"Version {version}, {_size('scratch.hic') / size:.3f} the size"
        rows.append(row(label, run, before))
    show(*rows)


def draft() -> None:
    """Write 20,000 contigs with 500,000 rows, nearly each in a matrix of its own."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(5_000, 60_000, 20_000)
    contigs = rng.integers(0, len(lengths), (500_000, 2))
    contigs[::10, 1] = contigs[::10, 0]
    positions = rng.integers(1, lengths[contigs])
    with Path("draft.pairs").open("w") as file:
        file.write("## pairs format v1.0\n")
        file.writelines(f"#chromsize: c{k} {length}\n" for k, length in enumerate(lengths))
        for (first, second), (x, y) in zip(contigs, positions, strict=True):
            file.write(f".\tc{first}\t{x}\tc{second}\t{y}\t+\t-\n")
    run = ours("convert", "draft.pairs", "--memory=600M", "-o", "scratch.hic", repeats=1)
    table(
        ("Job", "Time", "Peak memory"),
        ("A draft in 600M", f"{run.seconds:.1f} s", megabytes(run.peak)),
    )


def _size(name: str) -> int:
    return Path(name).stat().st_size


def match() -> None:
    source = made("medium.cool")
    if not Path("half/medium.mcool").exists():
        told = timed([*OURS, "match", source, "--contacts=1", "--no-balance", "-o", "half"]).log
        depth = next(line for line in told.splitlines() if line.startswith("medium ")).split()[1]
        half = str(int(depth.replace(",", "")) // 2)
        timed([*OURS, "match", source, "--contacts", half, "--no-balance", "-fo", "half"])
        timed([*OURS, "convert", "half/medium.mcool", "--no-balance", "-fo", "half.cool"])
    both = source, "half.cool"
    apart = [ours("convert", each, "-r", FIVE_LEVELS, "-o", "scratch.mcool") for each in both]
    run = ours("match", *both, "-r", FIVE_LEVELS, "-fo", "matched")
    show(row("Beside converting both", run, run._replace(seconds=sum(r.seconds for r in apart))))


def expected() -> None:
    timed([*OURS, "cool", made("medium.cool"), "-fo", "balanced.cool"])
    words = "expected-cis", "-p", "2", "-o", "scratch.tsv", "balanced.cool"
    theirs = clean([sys.executable, "-m", "cooltools", *words])
    run = ours("export", "balanced.cool", "--format=expected", "-o", "scratch.tsv")
    plain, described = (
        ours("cool", "balanced.cool", "-f", *flags, repeats=7)
        for flags in ([], ["--json=scratch.j"])
    )
    show(row("Beside cooltools", run, theirs), row("--json, beside none", described, plain))


if __name__ == "__main__":
    sections = {f.__name__: f for f in (lists, peer, huge, hic, versions, draft, match, expected)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(sections):
        sys.exit(__doc__)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    Path(sys.argv[1]).mkdir(exist_ok=True)
    os.chdir(sys.argv[1])
    for section in sys.argv[2:] or sections:
        sections[section]()
