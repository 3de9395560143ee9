"""Write a simulated map with no weights: sample.cool, and sample.mcool with three resolutions.
Also write sample.pairs.gz, a contact list of a smaller genome.

    python test_data/make_sample.py

Contacts decay with distance and form compartments and domains. Every bin has a visibility
for balancing to remove, and each chromosome has an unmappable gap.
"""

import gzip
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


def write_list(path: Path, rng: np.random.Generator) -> None:
    sizes = {"chr1": 900_000, "chr2": 600_000}
    total, drawn = sum(sizes.values()), 230_000
    first = rng.integers(0, total, drawn)
    near = (first + np.exp(rng.uniform(np.log(500), np.log(total), drawn))).astype(int) % total
    ends = np.sort([first, np.where(rng.random(drawn) < 0.1, rng.permutation(first), near)], axis=0)
    visibility = np.minimum(1, rng.lognormal(-0.4, 0.3, total // 1000))
    visibility[400:420] = 0
    ends = ends[:, rng.random(drawn) < visibility[ends // 1000].prod(axis=0)]
    chroms = (ends >= sizes["chr1"]).astype(int)
    rows = sorted(zip(*(chroms + 1), *(ends - chroms * sizes["chr1"] + 1), strict=True))
    header = ["## pairs format v1.0", "#genome_assembly: simulated"]
    header += [f"#chromsize: {name} {size}" for name, size in sizes.items()]
    header += ["#columns: readID chrom1 pos1 chrom2 pos2 strand1 strand2"]
    lines = [*header, *(f".\tchr{a}\t{x}\tchr{b}\t{y}\t+\t-" for a, b, x, y in rows), ""]
    path.write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


def main() -> None:
    bins = cooler.binnify(SIZES, RESOLUTIONS[0])
    base, zoomed = (str(Path(__file__).with_name(f"sample.{end}")) for end in ("cool", "mcool"))
    cooler.create_cooler(base, bins, simulate(bins, np.random.default_rng(1)), assembly="simulated")
    cooler.zoomify_cooler(base, zoomed, RESOLUTIONS, chunksize=1_000_000)
    write_list(Path(base).with_name("sample.pairs.gz"), np.random.default_rng(2))


if __name__ == "__main__":
    main()
