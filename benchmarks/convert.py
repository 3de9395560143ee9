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
# hictkpy takes the finest resolution, and makes the others from it.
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


def input_file(name: str) -> str:
    """Simulate an input if it is missing, and return its name."""
    if not Path(name).exists():
        if name in RECIPES:
            timed(["bash", "-c", f"{RECIPES[name]} > draft && mv draft {name}"])
        else:
            fresh_copy(Path(), name)
    return name


def time_afresh(command: list) -> Run:
    """Time a command after removing what the last one wrote."""
    for path in Path().glob("scratch.*"):
        path.unlink()
    os.sync()  # Or this run would pay for what the last one left unwritten.
    return timed(command)


def time_ours(*words: str, repeats: int = 3) -> Run:
    """Return the median run of hicbalance with these arguments."""
    runs = [time_afresh([*OURS, *words, "-p", "2"]) for _ in range(repeats)]
    return sorted(runs)[repeats // 2]


def row(label: str, run: Run, beside: Run) -> tuple:
    times = f"{run.seconds:.1f} s", f"{beside.seconds:.1f} s"
    ratios = f"{beside.seconds / run.seconds:.2f}x", f"{run.seconds / beside.seconds:.2f}"
    return label, *times, *ratios, megabytes(run.peak)


def show(*rows: tuple) -> None:
    table(("Job", "Time", "Beside", "As fast", "As long", "Peak memory"), *rows)


@cache
def one_resolution(name: str, *flags: str, repeats: int = 3) -> Run:
    words = "convert", input_file(name), "-r", "1000", "--no-balance", "-o", "scratch.cool", *flags
    return time_ours(*words, repeats=repeats)


def ten_resolutions(*suffixes: str, flags: tuple[str, ...] = ()) -> Run:
    outputs = [f"--output=scratch.{suffix}" for suffix in suffixes]
    return time_ours("convert", input_file("bench.pairs.gz"), "-r", TEN_LEVELS, *outputs, *flags)


def lists() -> None:
    """Time other forms of the pairs file, and other outputs, each beside our own plain job."""
    first = one_resolution("bench.pairs.gz")
    mcool = ten_resolutions("mcool")
    show(
        row("plain.pairs.gz", one_resolution("plain.pairs.gz"), first),
        row("shuffled.pairs.gz", one_resolution("shuffled.pairs.gz"), first),
        row("To a .hic", ten_resolutions("hic"), mcool),
        row("To both", ten_resolutions("mcool", "hic"), mcool),
    )


def peer() -> None:
    source = input_file("bench.pairs.gz")
    bins = f"{input_file('bench.sizes')}:1000"
    columns = "-c1", "2", "-p1", "3", "-c2", "4", "-p2", "5"
    load = time_afresh([*COOLER, "cload", "pairs", *columns, bins, source, "theirs.cool"])
    # A cached run would not do, since the output is compared.
    rows = [row("To one .cool", one_resolution.__wrapped__(source), load)]
    timed([sys.executable, "-c", SAME_PIXELS])
    flags = "-p", "2", "-r", TEN_LEVELS, "--balance", "--balance-args", "-p 2"
    zoom = time_afresh([*COOLER, "zoomify", *flags, "-o", "scratch.mcool", "theirs.cool"])
    size = _size("scratch.mcool")
    load_and_zoom = zoom._replace(seconds=load.seconds + zoom.seconds)
    for method in ("auto", "exact"):
        run = ten_resolutions("mcool", flags=("--method", method))
        label = f"To ten resolutions, {method}, {_size('scratch.mcool') / size:.2f} the size"
        rows.append(row(label, run, load_and_zoom))
    show(*rows)


def huge() -> None:
    first = one_resolution("bench.pairs.gz")
    run = one_resolution("huge.pairs.gz", "--memory=1G", repeats=1)
    show(row("Ten times the rows, in 1G", run, first._replace(seconds=10 * first.seconds)))


def hic() -> None:
    source = input_file("medium.cool")
    theirs = time_afresh([sys.executable, "-c", WRITE_HIC, FIVE_LEVELS])
    size = _size("scratch.hic")
    run = time_ours("convert", source, "-r", FIVE_LEVELS, "--no-balance", "-o", "scratch.hic")
    show(row(f"Beside hictkpy, {_size('scratch.hic') / size:.2f} the size", run, theirs))


def versions() -> None:
    words = "convert", input_file("bench.pairs.gz"), "-r", TEN_LEVELS, "-o", "scratch.hic"
    before = time_afresh([os.environ["HICBALANCE_BEFORE"], *words, "-p", "2"])
    size = _size("scratch.hic")
    rows = []
    for version in ("9", "8"):
        run = time_ours(*words, "--hic-version", version, repeats=1)
        label = f"Version {version}, {_size('scratch.hic') / size:.3f} the size"
        rows.append(row(label, run, before))
    show(*rows)


def draft() -> None:
    """Write 20,000 contigs with 500,000 rows, so that few rows share a pair of contigs."""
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
    run = time_ours("convert", "draft.pairs", "--memory=600M", "-o", "scratch.hic", repeats=1)
    table(
        ("Job", "Time", "Peak memory"),
        ("A draft in 600M", f"{run.seconds:.1f} s", megabytes(run.peak)),
    )


def _size(name: str) -> int:
    return Path(name).stat().st_size


def match() -> None:
    source = input_file("medium.cool")
    if not Path("half/medium.mcool").exists():
        # The first run only tells the map's depth, in the second column of its table.
        log = timed([*OURS, "match", source, "--contacts=1", "--no-balance", "-o", "half"]).log
        line = next(line for line in log.splitlines() if line.startswith("medium "))
        depth = int(line.split()[1].replace(",", ""))
        half = str(depth // 2)
        timed([*OURS, "match", source, "--contacts", half, "--no-balance", "-fo", "half"])
        timed([*OURS, "convert", "half/medium.mcool", "--no-balance", "-fo", "half.cool"])
    both = source, "half.cool"
    apart = [time_ours("convert", each, "-r", FIVE_LEVELS, "-o", "scratch.mcool") for each in both]
    run = time_ours("match", *both, "-r", FIVE_LEVELS, "-fo", "matched")
    converting_both = run._replace(seconds=sum(each.seconds for each in apart))
    show(row("Beside converting both", run, converting_both))


def expected() -> None:
    timed([*OURS, "cool", input_file("medium.cool"), "-fo", "balanced.cool"])
    words = "expected-cis", "-p", "2", "-o", "scratch.tsv", "balanced.cool"
    theirs = time_afresh([sys.executable, "-m", "cooltools", *words])
    run = time_ours("export", "balanced.cool", "--format=expected", "-o", "scratch.tsv")
    plain = time_ours("cool", "balanced.cool", "-f", repeats=7)
    described = time_ours("cool", "balanced.cool", "-f", "--json=scratch.j", repeats=7)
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
