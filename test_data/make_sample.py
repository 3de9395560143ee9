"""Write the simulated samples: sample.cool, sample.mcool and sample.pairs.gz.

    python test_data/make_sample.py

The two coolers hold one map with no weights, and the .mcool has three resolutions. Contacts decay
with distance and form compartments and domains. Every bin has a visibility for balancing to
remove, and each chromosome has an unmappable gap. The pairs file is of another, smaller genome.
"""

import gzip
from pathlib import Path

import cooler
import numpy as np
import pandas as pd

FOLDER = Path(__file__).parent

MAP_CHROMSIZES = pd.Series(
    {"chr1": 14_000_000, "chr2": 11_000_000, "chr3": 8_500_000, "chrX": 6_520_000}
)
RESOLUTIONS = [50_000, 100_000, 500_000]
GAP_BINS = 6

PAIRS_CHROMSIZES = {"chr1": 900_000, "chr2": 600_000}
DRAWN_PAIRS = 230_000
RANDOM_LIGATION_SHARE = 0.1
MIN_DISTANCE_BASES = 500
# The visibility of the pairs file's genome changes from one stretch of this length to the next.
VISIBILITY_STEP_BASES = 1000


def simulate_pixels(bins: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    size = len(bins)
    chrom_ids, _ = pd.factorize(bins["chrom"])
    visibility = rng.lognormal(0, 0.35, size)
    is_faint = rng.random(size) < 0.03
    visibility[is_faint] *= 0.08
    for chrom_id in range(len(MAP_CHROMSIZES)):
        members = np.flatnonzero(chrom_ids == chrom_id)
        gap = members[len(members) * 2 // 5]
        visibility[gap : gap + GAP_BINS] = 0
    starts_domain = rng.random(size) < 0.07
    domains = np.cumsum(starts_domain)
    compartments = rng.choice([-1, 1], domains.max() + 1)[domains]

    rows, columns = np.triu_indices(size)
    is_cis = chrom_ids[rows] == chrom_ids[columns]
    means = np.where(is_cis, 300 / (1 + columns - rows), 0.4)
    domain_folds = np.where(domains[rows] == domains[columns], 1.6, 1)
    compartment_folds = 1 + 0.4 * compartments[rows] * compartments[columns]
    means *= domain_folds * compartment_folds
    counts = rng.poisson(means * visibility[rows] * visibility[columns])
    pixels = pd.DataFrame({"bin1_id": rows, "bin2_id": columns, "count": counts})
    return pixels[counts > 0]


def simulate_pairs(rng: np.random.Generator) -> np.ndarray:
    """Return a row of positions for each side, counted from 0 along the whole genome."""
    genome_size = sum(PAIRS_CHROMSIZES.values())
    first = rng.integers(0, genome_size, DRAWN_PAIRS)
    log_distances = rng.uniform(np.log(MIN_DISTANCE_BASES), np.log(genome_size), DRAWN_PAIRS)
    near = (first + np.exp(log_distances)).astype(int) % genome_size
    is_random = rng.random(DRAWN_PAIRS) < RANDOM_LIGATION_SHARE
    second = np.where(is_random, rng.permutation(first), near)
    sides = np.sort([first, second], axis=0)

    visibility = rng.lognormal(-0.4, 0.3, genome_size // VISIBILITY_STEP_BASES)
    visibility = np.minimum(1, visibility)
    visibility[400:420] = 0
    chances = visibility[sides // VISIBILITY_STEP_BASES].prod(axis=0)
    return sides[:, rng.random(DRAWN_PAIRS) < chances]


def write_pairs(sides: np.ndarray, path: Path) -> None:
    is_on_chr2 = sides >= PAIRS_CHROMSIZES["chr1"]
    chroms = np.where(is_on_chr2, "chr2", "chr1")
    positions = sides - is_on_chr2 * PAIRS_CHROMSIZES["chr1"] + 1

    lines = ["## pairs format v1.0", "#genome_assembly: simulated"]
    for name, size in PAIRS_CHROMSIZES.items():
        lines.append(f"#chromsize: {name} {size}")
    lines.append("#columns: readID chrom1 pos1 chrom2 pos2 strand1 strand2")
    for chrom1, chrom2, pos1, pos2 in sorted(zip(*chroms, *positions, strict=True)):
        lines.append(f".\t{chrom1}\t{pos1}\t{chrom2}\t{pos2}\t+\t-")
    text = "\n".join(lines) + "\n"
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def main() -> None:
    bins = cooler.binnify(MAP_CHROMSIZES, RESOLUTIONS[0])
    pixels = simulate_pixels(bins, np.random.default_rng(1))
    cool = str(FOLDER / "sample.cool")
    cooler.create_cooler(cool, bins, pixels, assembly="simulated")
    cooler.zoomify_cooler(cool, str(FOLDER / "sample.mcool"), RESOLUTIONS, chunksize=1_000_000)
    write_pairs(simulate_pairs(np.random.default_rng(2)), FOLDER / "sample.pairs.gz")


if __name__ == "__main__":
    main()
