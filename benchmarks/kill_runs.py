"""Kill real runs of `hicbalance cool` around the store, and look for a damaged file.

    python benchmarks/kill_runs.py [--runs 200] [FILE]

Each run works on a fresh copy of FILE, which must have no weights. Every other run replaces
earlier weights. The signal follows the first change to the file, after a random delay.
The judge uses only cooler and h5py. Exits 1 if a file was damaged.
"""

import argparse
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import cooler
import h5py
import numpy as np

SAMPLE = Path(__file__).parents[1] / "test_data" / "sample.mcool"
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)

Contents = dict[str, object]


class Case(NamedTuple):
    """A file to start from, and what an undisturbed run does to it."""

    original: Path
    writing_seconds: float
    final_size: int
    old: Contents
    new: Contents


def start(path: Path, *flags: str) -> subprocess.Popen[bytes]:
    """Start a run, and return once it has changed the file."""
    with path.open("rb") as file:
        os.fsync(file)  # Or the run's first sync would spend the whole window on our copy.
    before = size_and_time(path)
    command = [sys.executable, "-m", "hicbalance", "cool", str(path), "--force", *flags]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None and size_and_time(path) == before:
        time.sleep(5e-5)
    return process


def finish(path: Path, *flags: str) -> float:
    """Run to the end, and return the seconds from the first change of the file to the last."""
    process = start(path, *flags)
    first = last = time.perf_counter()
    seen = size_and_time(path)
    while process.poll() is None:
        now = size_and_time(path)
        if now != seen:
            seen = now
            last = time.perf_counter()
        time.sleep(5e-5)
    if process.returncode != 0:
        sys.exit(f"An undisturbed run failed: {process.args!r}")
    return max(last - first, 1e-3)


def size_and_time(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def contents(path: Path) -> Contents:
    """Every value and attribute in the file, by path."""
    found: Contents = {}

    def visit(where: str, member: h5py.HLObject) -> None:
        for key, value in member.attrs.items():
            found[f"{where}/@{key}"] = np.asarray(value).tobytes()
        if isinstance(member, h5py.Dataset):
            found[where] = np.asarray(member[()]).tobytes()
        else:
            for name in member:
                visit(f"{where}/{name}", member[name])

    with h5py.File(path) as file:
        visit("", file["/"])
    return found


def judge(path: Path, old: Contents, new: Contents) -> str:
    """Say which weights the file has. Raises if it is damaged."""
    now = contents(path)
    expected = dict(old)
    ages = set()
    groups = [key.removesuffix("/pixels/count") for key in old if key.endswith("pixels/count")]
    for group in groups:
        weight = f"{group}/bins/weight"
        if now.get(weight) == old.get(weight):
            ages.add("old")
        else:
            ages.add("new")
            ours = (weight, f"{group}/hicbalance/")
            expected = {key: value for key, value in expected.items() if not key.startswith(ours)}
            expected |= {key: value for key, value in new.items() if key.startswith(ours)}
        matrix = cooler.Cooler(f"{path}::{group or '/'}").matrix(balance=weight in now)
        matrix[:1, :1]  # This raises if cooler cannot read the map.
    wrong = [key for key in now | expected if now.get(key) != expected.get(key)]
    if wrong:
        raise ValueError(f"{len(wrong)} items differ, among them {min(wrong)}")
    return " and ".join(sorted(ages)) + " weights"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path, default=SAMPLE)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    # A shell's background job ignores SIGINT, and our runs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rng = np.random.default_rng(args.seed)
    outcomes = Counter[tuple[str, str]]()
    damaged = 0

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, args.file.name)
        weighted = Path(directory, "weighted")
        finish(shutil.copyfile(args.file, weighted), "--ignore-diags", "1")
        cases = []
        for original in (args.file, weighted):
            seconds = finish(shutil.copyfile(original, path))
            size = path.stat().st_size
            cases.append(Case(original, seconds, size, contents(original), contents(path)))

        rounds = zip(range(args.runs), itertools.cycle(cases), itertools.cycle(SIGNALS))
        for run, case, number in rounds:
            process = start(shutil.copyfile(case.original, path))
            time.sleep(rng.uniform(0, 1.2 * case.writing_seconds))
            process.send_signal(number)
            ended_first = process.wait() == 0
            try:
                outcome = judge(path, case.old, case.new)
            except Exception as error:
                print(f"run {run}, {number.name}: {error!r}", file=sys.stderr)
                outcome = "DAMAGED"
                damaged += 1
            if ended_first:
                outcome += ", ended before the signal"
            elif case.original == weighted and path.stat().st_size > case.final_size:
                outcome += ", stopped inside a replacement"
            outcomes[number.name, outcome] += 1

    for (name, outcome), count in sorted(outcomes.items()):
        print(f"{count:5}  {name:8} {outcome}")
    print(f"{damaged} of {args.runs} files damaged")
    return int(damaged > 0)


if __name__ == "__main__":
    sys.exit(main())
