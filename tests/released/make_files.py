"""Write the small files that pin a release's stored format.

    python tests/released/make_files.py

Run it once, with the release installed. The files go to a folder named after its version, and
are never written again: later releases must open them as they are.
"""

import subprocess
import sys
from pathlib import Path

import cooler
import numpy as np
import pandas as pd

import hicbalance

FOLDER = Path(__file__).parent / hicbalance.__version__
BINS = cooler.binnify(pd.Series({"chr1": 24_000, "chr2": 19_500}), 1000)


def pixels(seed, depth=40.0):
    rng = np.random.default_rng(seed)
    seen = rng.lognormal(0, 0.3, len(BINS))
    seen[[5, 30]] = 0, 0.02
    i, j = np.triu_indices(len(BINS))
    counts = rng.poisson(depth * (0.1 + 1 / (1 + j - i)) * seen[i] * seen[j])
    return pd.DataFrame({"bin1_id": i, "bin2_id": j, "count": counts})[counts > 0]


def cool(name, table):
    cooler.create_cooler(str(FOLDER / name), BINS, table)
    return str(FOLDER / name)


def balance(*words):
    subprocess.run([sys.executable, "-m", "hicbalance", "cool", *map(str, words)], check=True)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    if any(FOLDER.iterdir()):
        sys.exit(f"{FOLDER} is pinned already")
    targets = FOLDER / "targets.bedgraph"
    targets.write_text("chr1\t0\t10000\t3\nchr1\t10000\t24000\t2\nchr2\t0\t17000\t2\n")
    balance(cool("genome_wide.cool", pixels(1)))
    balance(cool("cis_only.cool", pixels(2)), "--cis-only")
    balance(cool("targets.cool", pixels(3)), "--targets", targets)
    balance(cool("empty.cool", pixels(4, depth=0.2)), "--convergence-policy", "store_nan")
    unscaled = cooler.Cooler(cool("not_rescaled.cool", pixels(5)))
    hicbalance.balance_cooler(unscaled, rescale_marginals=False, store=True)
    cells = {"deep": pixels(6), "empty": pixels(7, depth=0.2)}
    cooler.create_scool(str(FOLDER / "cells.scool"), BINS, cells)
    balance(FOLDER / "cells.scool")
