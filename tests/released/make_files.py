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


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    if any(FOLDER.iterdir()):
        sys.exit(f"{FOLDER} is pinned already")
    run("cool", cool("shallow.cool", pixels(1, depth=3)))
    run("cool", cool("deep.cool", pixels(1)))
    run("cool", cool("preset.cool", pixels(2, depth=10)), "--preset", "cooler")
    stray = pixels(3)
    stray = stray[(stray["bin2_id"] < 31) | (stray.index % 150 == 0)]
    run("cool", cool("absent.cool", stray))
    run("convert", "deep.cool", "-r", "1000,2000", "-o", "levels.mcool", "-o", "levels.hic")
    run("convert", "shallow.cool", "-r", "1000", "-o", "shallow.hic")
    run("match", "deep.cool", "preset.cool", "-o", ".")
