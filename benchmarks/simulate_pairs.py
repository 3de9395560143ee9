"""Print a simulated human pairs file, as pairtools writes it after sorting.

    python benchmarks/simulate_pairs.py MILLIONS | bgzip > OUT.pairs.gz

The model is that of simulate_hic.py at 1 kb. Read names are as long and as random as
Illumina's, because they are most of what a reader must inflate. The same number always
gives the same lines.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from simulate_hic import CHROM_MB, SHORTEST_BP, TRANS_SHARE, visibility

NAMES = [f"chr{k}" for k in [*range(1, 23), "X"]]
SIZES = np.array(CHROM_MB) * 1_000_000
OFFSETS = np.concatenate([[0], np.cumsum(SIZES // 1000)])
ORDER = np.argsort(NAMES)  # pairtools sorts blocks by name, and flips by the header's order.


def contacts(a: int, b: int, drawn: int, seen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted positions, from 1, of the contacts between chromosomes a and b."""
    first = rng.integers(0, SIZES[a], drawn)
    second = rng.integers(0, SIZES[b], drawn)
    if a == b:
        second = first + np.exp(rng.uniform(np.log(SHORTEST_BP), np.log(250e6), drawn)).astype(int)
    first = first[second < SIZES[b]]
    second = second[second < SIZES[b]]
    chance = seen[OFFSETS[a] + first // 1000] * seen[OFFSETS[b] + second // 1000]
    kept = rng.random(len(first)) < chance
    keys = np.sort(first[kept] << 32 | second[kept])
    return np.array(np.divmod(keys, 1 << 32)) + 1


def main(millions: float) -> None:
    rng = np.random.default_rng(2017)
    seen = visibility(OFFSETS, rng)
    share = SIZES / SIZES.sum()
    total = millions * 1e6 / 0.355  # About this share of the drawn pairs survives.
    print("## pairs format v1.0.0\n#sorted: chr1-chr2-pos1-pos2\n#shape: upper triangle")
    print("#genome_assembly: simulated")
    for name, size in zip(NAMES, SIZES, strict=True):
        print(f"#chromsize: {name} {size}")
    print("#columns: readID chrom1 pos1 chrom2 pos2 strand1 strand2 pair_type")
    for a, b in product(ORDER, ORDER):
        if a > b:
            continue
        part = 1 - TRANS_SHARE if a == b else 2 * TRANS_SHARE * share[b]
        first, second = contacts(a, b, int(total * share[a] * part), seen, rng)
        spots = rng.integers([1101, 1000, 1000], [2678, 32000, 37000], (len(first), 3)).tolist()
        strands = rng.choice(["+", "-"], (2, len(first)))
        columns = [[f"A00814:267:HTMH3DRXX:2:{t}:{x}:{y}" for t, x, y in spots]]
        columns += [NAMES[a], first, NAMES[b], second, *strands, "UU"]
        pd.DataFrame(dict(enumerate(columns))).to_csv(
            sys.stdout, sep="\t", header=False, index=False
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(float(sys.argv[1]))
