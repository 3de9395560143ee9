"""Write the tutorial's simulated experiment to test_data/experiment.

    python test_data/make_experiment.py

There are two samples, each sequenced on two lanes. The wild type has loops at the corners of its
domains. The knockout has the same domains, much weaker loops and fewer reads. Both samples have
the same bias in each bin, for balancing to remove. loops.bedpe lists the planted loops.
"""

import gzip
from pathlib import Path
from typing import NamedTuple

import cooler
import numpy as np
import pandas as pd

FOLDER = Path(__file__).with_name("experiment")
CHROMSIZES = pd.Series({"chr1": 5_000_000, "chr2": 3_000_000})
BIN_BASES = 10_000
MIN_DOMAIN_BINS = 14
MAX_DOMAIN_BINS = 24
DOMAIN_FOLD = 1.8
# The contact frequency between chromosomes, relative to that within one bin.
TRANS_FREQUENCY = 0.0012
# The standard deviation of a loop's peak.
LOOP_WIDTH_BINS = 1.0
DUPLICATE_SHARE = 0.06
# One gap on each chromosome has no mappable reads.
GAP_BINS = (slice(380, 390), slice(640, 646))


class Sample(NamedTuple):
    name: str
    loop_fold: float  # The enrichment at the centre of a loop.
    pairs_per_lane: tuple[int, ...]


SAMPLES = (
    Sample("wt", loop_fold=4.0, pairs_per_lane=(90_000, 70_000)),
    Sample("ko", loop_fold=1.3, pairs_per_lane=(60_000, 50_000)),
)


def plant_domains(bins: pd.DataFrame, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Return the first and the last bin of each domain. A loop joins those two bins."""
    domains = []
    for _, chromosome in bins.groupby("chrom", observed=True):
        # A margin at each end leaves room for the window of a pileup.
        first = chromosome.index[MIN_DOMAIN_BINS]
        while first + MAX_DOMAIN_BINS + MIN_DOMAIN_BINS < chromosome.index[-1]:
            last = first + rng.integers(MIN_DOMAIN_BINS, MAX_DOMAIN_BINS)
            domains.append((first, last))
            first = last + 1
    return domains


def true_frequencies(
    bins: pd.DataFrame, domains: list[tuple[int, int]], loop_fold: float
) -> np.ndarray:
    """Return the matrix of contact frequencies, before any bias."""
    rows, columns = np.indices((len(bins), len(bins)))
    chrom_ids, _ = pd.factorize(bins["chrom"])
    is_cis = chrom_ids[rows] == chrom_ids[columns]
    distances = np.abs(rows - columns)
    frequencies = np.where(is_cis, 1 / (1 + distances), TRANS_FREQUENCY)
    for first, last in domains:
        inside = slice(first, last + 1)
        frequencies[inside, inside] *= DOMAIN_FOLD
        bins_from_loop = np.hypot(rows - first, columns - last)
        peak = np.exp(-0.5 * (bins_from_loop / LOOP_WIDTH_BINS) ** 2)
        frequencies *= 1 + (loop_fold - 1) * peak
    return np.triu(frequencies)


def draw_pairs(
    bins: pd.DataFrame, frequencies: np.ndarray, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Draw one lane, sorted and with its duplicates marked as pairtools would leave it."""
    chances = frequencies.ravel() / frequencies.sum()
    pixels = rng.choice(len(chances), count, p=chances)
    bin_ids = np.array(np.unravel_index(pixels, frequencies.shape))
    offsets = rng.integers(0, BIN_BASES, bin_ids.shape)
    genome_positions = np.sort(bin_ids * BIN_BASES + offsets, axis=0)

    pairs = pd.DataFrame({"readID": ["."] * count})
    for side, positions in enumerate(genome_positions, start=1):
        side_bins = bins.iloc[positions // BIN_BASES]
        pairs[f"chrom{side}"] = side_bins["chrom"].to_numpy()
        pairs[f"pos{side}"] = side_bins["start"].to_numpy() + positions % BIN_BASES + 1
    pairs["strand1"] = rng.choice(["+", "-"], count)
    pairs["strand2"] = rng.choice(["+", "-"], count)
    pairs["pair_type"] = "UU"

    duplicates = pairs.sample(frac=DUPLICATE_SHARE, random_state=rng).assign(pair_type="DD")
    lane = pd.concat([pairs, duplicates])
    return lane.sort_values(["chrom1", "chrom2", "pos1", "pos2"], kind="stable")


def write_pairs(pairs: pd.DataFrame, path: Path) -> None:
    header = "## pairs format v1.0\n#genome_assembly: simulated\n"
    for name, size in CHROMSIZES.items():
        header += f"#chromsize: {name} {size}\n"
    header += f"#columns: {' '.join(pairs.columns)}\n"
    text = header + pairs.to_csv(sep="\t", header=False, index=False)
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def write_loops(bins: pd.DataFrame, domains: list[tuple[int, int]], path: Path) -> None:
    firsts, lasts = np.transpose(domains)
    left = bins.iloc[firsts].reset_index(drop=True).add_suffix("1")
    right = bins.iloc[lasts].reset_index(drop=True).add_suffix("2")
    left.join(right).to_csv(path, sep="\t", index=False)


def main() -> None:
    rng = np.random.default_rng(3)
    bins = cooler.binnify(CHROMSIZES, BIN_BASES)
    domains = plant_domains(bins, rng)
    bias = rng.lognormal(0, 0.35, len(bins))
    for gap in GAP_BINS:
        bias[gap] = 0

    FOLDER.mkdir(exist_ok=True)
    write_loops(bins, domains, FOLDER / "loops.bedpe")
    for sample in SAMPLES:
        frequencies = true_frequencies(bins, domains, sample.loop_fold) * np.outer(bias, bias)
        for lane, count in enumerate(sample.pairs_per_lane, start=1):
            pairs = draw_pairs(bins, frequencies, count, rng)
            write_pairs(pairs, FOLDER / f"{sample.name}_lane{lane}.pairs.gz")


if __name__ == "__main__":
    main()
