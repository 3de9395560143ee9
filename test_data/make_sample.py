"""Write a simulated map with no weights: sample.cool, and sample.mcool with three resolutions.

    python test_data/make_sample.py

Contacts decay with distance and form compartments and domains. Every bin has a visibility
for balancing to remove, and each chromosome has an unmappable gap.
"""

from pathlib import Path

import cooler
import numpy as np
import pandas as pd

SIZES = pd.Series({"chr1": 14_000_000, "chr2": 11_000_000, "chr3": 8_500_000, "chrX": 6_520_000})
RESOLUTIONS = [50_000, 100_000, 500_000]


def simulate(bins: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    n = len(bins)
    chrom = pd.factorize(bins["chrom"])[0]
    visibility = rng.lognormal(0, 0.35, n)
    visibility[rng.random(n) < 0.03] *= 0.08
    for k in range(len(SIZES)):
        members = np.flatnonzero(chrom == k)
        gap = members[len(members) * 2 // 5]
        visibility[gap : gap + 6] = 0
    domain = np.cumsum(rng.random(n) < 0.07)
    compartment = rng.choice([-1, 1], domain.max() + 1)[domain]

    i, j = np.triu_indices(n)
    mean = np.where(chrom[i] == chrom[j], 300 / (1 + j - i), 0.4)
    mean *= np.where(domain[i] == domain[j], 1.6, 1) * (1 + 0.4 * compartment[i] * compartment[j])
    count = rng.poisson(mean * visibility[i] * visibility[j])
    return pd.DataFrame({"bin1_id": i, "bin2_id": j, "count": count})[count > 0]


def main() -> None:
    bins = cooler.binnify(SIZES, RESOLUTIONS[0])
    base, zoomed = (str(Path(__file__).with_name(f"sample.{end}")) for end in ("cool", "mcool"))
    cooler.create_cooler(base, bins, simulate(bins, np.random.default_rng(1)), assembly="simulated")
    cooler.zoomify_cooler(base, zoomed, RESOLUTIONS, chunksize=1_000_000)


if __name__ == "__main__":
    main()
