"""Time `ICE_normalization` beside iced's on simulated maps, and print a Markdown table.

python benchmarks/ice_normalization.py  # needs iced
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import hicbalance

with warnings.catch_warnings(action="ignore", category=UserWarning):
    import iced

# Bins, contacts per bin, and whether to pass a dense array instead of a sparse triangle.
MAPS = ((2_000, 2_000, True), (5_000, 500, False), (20_000, 200, False))
SOLVERS: dict[str, Callable[..., Any]] = {
    "hicbalance": hicbalance.ICE_normalization,
    "iced, defaults": iced.normalization.ICE_normalization,
    "iced, as in HiC-Pro": partial(iced.normalization.ICE_normalization, max_iter=100, eps=0.1),
}


def simulate(bins: int, depth: int, dense: bool) -> Any:
    """Draw contacts that fall as 1/distance, between bins of log-normal visibility."""
    rng = np.random.default_rng(0)
    visibility = np.minimum(rng.lognormal(-0.7, 0.4, bins), 1)
    rows = rng.integers(bins, size=4 * bins * depth)
    columns = rows + (bins ** rng.random(len(rows))).astype(int) - 1
    rows = rows[columns < bins]
    columns = columns[columns < bins]
    seen = rng.random(len(rows)) < visibility[rows] * visibility[columns]
    upper = sparse.csr_matrix((np.ones(seen.sum()), (rows[seen], columns[seen])), (bins, bins))
    return symmetric(upper).toarray() if dense else upper


def symmetric(upper: Any) -> Any:
    return upper + sparse.triu(upper, 1).T


def worst_error(result: Any) -> float:
    matrix = symmetric(result) if sparse.issparse(result) else result
    sums = np.asarray(matrix.sum(axis=0))
    return float(np.abs(sums / sums.mean() - 1).max())


def main() -> None:
    hicbalance.ICE_normalization(simulate(200, 200, False))  # Loads the compiled kernels.
    print("| Map | Entries |", " | ".join(f"{name}: time, row error" for name in SOLVERS), "|")
    print("| --- | --- |", " | ".join("---" for _ in SOLVERS), "|")
    for bins, depth, dense in MAPS:
        matrix = simulate(bins, depth, dense)
        storage = "dense" if dense else "sparse"
        entries = matrix.size if dense else matrix.nnz
        cells = [f"{bins:,} bins, {storage}", f"{entries / 1e6:.1f} M"]
        for solver in SOLVERS.values():
            start = time.perf_counter()
            result = solver(matrix)
            cells.append(f"{time.perf_counter() - start:.2f} s, {worst_error(result):.0e}")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
