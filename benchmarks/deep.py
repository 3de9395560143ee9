"""Time a deep library, `large` to ten resolutions, beside its floor and beside other programs.

    python benchmarks/deep.py FOLDER [HICBALANCE...]

Each HICBALANCE is the command of another release. It must write the same pixels. The floor is the
time that two cores take only to inflate the input and to deflate the output, estimated from a
hundredth of the chunks. FOLDER holds the maps of speed.py, and needs 10 GB more. Linux only.
"""

import sys
import time
import zlib
from pathlib import Path

import deflate
import h5py
from convert import TEN_LEVELS
from isal import isal_zlib
from speed import HERE, megabytes, table, timed

SAMPLED = 100  # One chunk in so many.


def sampled_chunks(path: Path, groups: list[str]):
    """Yield the stored bytes of some chunks of the pixel tables, and their inflated size."""
    with h5py.File(path) as file:
        for group in groups:
            for column in file[f"{group}/pixels"].values():
                (grain,) = column.chunks
                for lo in range(0, len(column), grain * SAMPLED):
                    yield column.id.read_direct_chunk((lo,))[1], grain * column.dtype.itemsize


def floor(source: Path, output: Path, made: list[str]) -> float:
    seconds = 0.0
    for chunk, size in sampled_chunks(source, [""]):
        start = time.perf_counter()
        deflate.zlib_decompress(chunk, size)
        seconds += time.perf_counter() - start
    for chunk, _ in sampled_chunks(output, made):
        plain = zlib.decompress(chunk)
        start = time.perf_counter()
        isal_zlib.compress(plain, 2)
        seconds += time.perf_counter() - start
    return seconds * SAMPLED / 2


def summary(output: Path, groups: list[str]) -> tuple:
    with h5py.File(output) as file:
        totals = [(file[group].attrs["nnz"], file[group].attrs["sum"]) for group in groups]
    return totals, [zlib.crc32(zlib.decompress(c)) for c, _ in sampled_chunks(output, groups)]


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    source = folder / "large.cool"
    output = folder / "scratch.mcool"
    if not source.exists():
        timed([sys.executable, HERE / "simulate_hic.py", "large", source])
    groups = [f"resolutions/{size}" for size in TEN_LEVELS.split(",")]
    programs = {name: [name] for name in sys.argv[2:]}
    programs["this"] = [sys.executable, "-P", "-m", "hicbalance"]
    rows = []
    summaries = []
    for name, program in programs.items():
        output.unlink(missing_ok=True)
        run = timed([*program, "zoomify", source, "-r", TEN_LEVELS, "-o", output, "-p", "2"])
        rows.append((name, f"{run.seconds:.1f} s", megabytes(run.peak)))
        summaries.append(summary(output, groups))
    assert all(each == summaries[0] for each in summaries), "the pixels differ"
    rows.append(("the floor", f"{floor(source, output, groups[1:]):.1f} s", ""))
    table(("Program", "Time", "Peak memory"), *rows)
    output.unlink()
