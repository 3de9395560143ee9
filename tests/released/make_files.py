"""Write the small files that pin a release's stored format.

    python tests/released/make_files.py

Run it once, with the release installed. The files go to a folder named after its version, and
are never written again: later releases must open them as they are. It writes what this release has
added, since the folders of earlier ones hold the rest.
"""

import subprocess
import sys
from pathlib import Path

import cooler
import numpy as np
import pandas as pd

import hicbalance

FOLDER = Path(__file__).parent / hicbalance.__version__
BINS = cooler.binnify(pd.Series({"chr1": 16_000, "chr2": 15_000, "chr3": 12_500}), 1000)


def pixels(seed, depth=40.0):
    rng = np.random.default_rng(seed)
    seen = rng.lognormal(0, 0.3, len(BINS))
    seen[[5, 30]] = 0, 0.02
    i, j = np.triu_indices(len(BINS))
    counts = rng.poisson(depth * (0.1 + 1 / (1 + j - i)) * seen[i] * seen[j])
    return pd.DataFrame({"bin1_id": i, "bin2_id": j, "count": counts})[counts > 0]


def cool(name, table):
    cooler.create_cooler(str(FOLDER / name), BINS, table)
    return name


def run(*words):
    subprocess.run([sys.executable, "-m", "hicbalance", *map(str, words)], check=True, cwd=FOLDER)


def write_pairs(name, table):
    """Write each contact of a pixel table as a row of a pairs file."""
    lengths = BINS.groupby("chrom", observed=True)["end"].max()
    lines = ["## pairs format v1.0"]
    lines += [f"#chromsize: {chrom} {length}" for chrom, length in lengths.items()]
    for first, second, count in table.to_numpy():
        one = BINS.iloc[first]
        other = BINS.iloc[second]
        row = f".\t{one.chrom}\t{one.start + 1}\t{other.chrom}\t{other.start + 2}\t+\t-"
        lines += [row] * count
    (FOLDER / name).write_text("\n".join(lines) + "\n")
    return name


def capture():
    """Return the pixels of a shallow map of 3,000 bins, of which 40 are captured."""
    rng = np.random.default_rng(4)
    everywhere = rng.integers(0, 3000, (6000, 2))
    on_target = rng.integers(1000, 1040, (40_000, 2))
    ends = np.sort(np.concatenate([everywhere, on_target]), axis=1)
    return pd.DataFrame(ends, columns=["bin1_id", "bin2_id"]).value_counts(sort=False).reset_index()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    if any(FOLDER.iterdir()):
        sys.exit(f"{FOLDER} is pinned already")
    shallow = pixels(1, depth=3)
    run("balance", cool("shallow.cool", shallow))
    run("balance", cool("cis_only.cool", shallow), "--cis-only")
    run("balance", cool("deep.cool", pixels(1, depth=400)))
    run("balance", cool("prior.cool", shallow), "--prior", "deep.cool")
    run("balance", cool("juicer.cool", pixels(1, depth=400)), "--preset", "juicer")

    scaled = pixels(2, depth=1)
    scaled["count"] *= 0.37
    cooler.create_cooler(str(FOLDER / "scaled.cool"), BINS, scaled, dtypes={"count": float})
    run("balance", "scaled.cool")

    long_bins = cooler.binnify(pd.Series({"chr1": 30_000_000}), 10_000)
    cooler.create_cooler(str(FOLDER / "capture.cool"), long_bins, capture(), ordered=False)
    run("balance", "capture.cool")

    run("convert", "shallow.cool", "-r", "1000,2000", "-o", "both.mcool", "-o", "both.hic")
    run("convert", "deep.cool", "-r", "1000", "--hic-version", "8", "-o", "version8.hic")
    run("match", "shallow.cool", "deep.cool", "--format", "hic", "-o", ".")

    cells = [write_pairs(f"{name}.pairs", pixels(k, depth=2)) for k, name in enumerate("abc")]
    run("convert", *cells, "-r", "1000", "--prior", "pooled", "-o", "cells.scool")
    for name in cells:
        (FOLDER / name).unlink()
