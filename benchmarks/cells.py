"""Balance 200 and 2,000 simulated cells at 1 Mb together, for time and peak memory.

python benchmarks/cells.py FOLDER
"""

import subprocess
import sys
from pathlib import Path

from speed import megabytes, table, timed

CELLS = (200, 2000)
MODES = ("--method shrink --prior pooled", "--pooled")
BINS, CONTACTS = 3000, 20_000  # A cell's contacts vary around this.


def simulate(path: str, cells: int) -> None:
    """Write an .scool with h5py, since cooler takes a tenth of a second a cell."""
    import cooler
    import h5py
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    bins = cooler.binnify(pd.Series({f"chr{k + 1}": BINS // 20 * 10**6 for k in range(20)}), 10**6)
    seen = np.minimum(rng.lognormal(0, 0.3, BINS) / 1.5, 1)
    one = pd.DataFrame({"bin1_id": [0], "bin2_id": [5], "count": [1]})
    cooler.create_scool(path, bins, {"model": one})
    with h5py.File(path, "r+") as file:
        model = file["cells/model"]
        for k in range(cells):
            i = rng.integers(0, BINS, int(2 * CONTACTS * rng.lognormal(0, 0.3)))
            j = (i + np.exp(rng.uniform(0, np.log(BINS), len(i))).astype(int)) % BINS
            keys = (np.minimum(i, j) * BINS + np.maximum(i, j))[
                rng.random(len(i)) < seen[i] * seen[j]
            ]
            keys, counts = np.unique(keys, return_counts=True)
            cell = file.create_group(f"cells/{k}")
            cell.attrs.update({**model.attrs, "nnz": len(keys), "sum": counts.sum()})
            cell["chroms"] = model["chroms"]
            for name in ("bins/chrom", "bins/start", "bins/end", "indexes/chrom_offset"):
                cell[name] = model[name]
            columns = {
                "pixels/bin1_id": keys // BINS,
                "pixels/bin2_id": keys % BINS,
                "pixels/count": counts.astype(np.int32),
                "indexes/bin1_offset": np.searchsorted(keys, np.arange(BINS + 1) * BINS),
            }
            for name, values in columns.items():
                cell.create_dataset(name, data=values, compression="gzip", shuffle=True)
        del file["cells/model"]


if __name__ == "__main__":
    if len(sys.argv) == 3:  # Apart, because a child's peak memory starts at its parent's.
        sys.exit(simulate(sys.argv[1], int(sys.argv[2])))
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    paths = [Path(sys.argv[1], f"cells_{count}.scool") for count in CELLS]
    for path, count in zip(paths, CELLS, strict=True):
        if not path.exists():
            subprocess.run([sys.executable, __file__, path, str(count)], check=True)
    command = [sys.executable, "-m", "hicbalance", "cool", "-qf", "-p", "2"]
    command += ["-o", Path(sys.argv[1], "scratch.h5")]
    rows = [("Flags", *(f"{count:,} cells" for count in CELLS), "Ratio of times", "Of peaks")]
    for mode in MODES:
        _, few, many = (timed([*command, *mode.split(), path]) for path in (paths[0], *paths))
        cells = (f"{run.seconds:.1f} s, {megabytes(run.peak)}" for run in (few, many))
        rows.append(
            (
                f"`{mode}`",
                *cells,
                f"{many.seconds / few.seconds:.1f}",
                f"{many.peak / few.peak:.2f}",
            )
        )
    table(*rows)
    Path(sys.argv[1], "scratch.h5").unlink()
