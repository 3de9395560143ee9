"""Time ill-conditioned maps, matrices and tensors, and print a Markdown table.

python benchmarks/hard.py            # every case
python benchmarks/hard.py ring band  # only the cases whose names hold one of these words

A small run loads the kernels first. A case is then timed up to three times, while that takes under
four seconds, and the shortest time counts.
"""

import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from paper import TENSORS, hessenberg
from scipy import sparse

import hicbalance

UNFILTERED = {"method": "exact", "ignore_diags": 0, "min_nnz": 0, "mad_max": 0}
MAX_REPEATS = 3
MAX_SECONDS = 4.0

Job = Callable[[], Any]


class Measurement(NamedTuple):
    seconds: float
    ending: str
    message: str


def chain(bins: int, closed: bool) -> sparse.csr_array:
    """Each bin meets those 1, 3 and 5 further on: round a ring, or along an open band."""
    rng = np.random.default_rng(0)
    rows = np.tile(np.arange(bins), 3)
    columns = rows + np.repeat([1, 3, 5], bins)
    if closed:
        columns %= bins
        bias = rng.lognormal(0, 0.5, bins)
        counts = bias[rows] * bias[columns]
    else:
        rows = rows[columns < bins]
        columns = columns[columns < bins]
        counts = rng.integers(1, 9, len(rows)).astype(float)
    upper = sparse.csr_array((counts, (rows, columns)), shape=(bins, bins))
    return upper + upper.T


def hic(bins: int, closed: bool) -> Job:
    return partial(hicbalance.balance, chain(bins, closed), **UNFILTERED)


def path(bins: int) -> Job:
    """Only two bins can be balanced, and the existence test finds that out a link at a time."""
    ones = np.ones(bins - 1)
    return partial(
        hicbalance.balance, sparse.diags_array([ones, ones], offsets=[1, -1]), **UNFILTERED
    )


def matrix(n: int) -> Job:
    return partial(hicbalance.balance_matrix, hessenberg(n), rtol=1e-6 / n**0.5)


def tensor(name: str, method: str) -> Job:
    return partial(hicbalance.balance_tensor, TENSORS[name](), method=method)


CASES: dict[str, Callable[[], Job]] = {
    **{f"Ring, {n:,}": partial(hic, n, True) for n in (20_000, 200_000)},
    **{f"Open band, {n:,}": partial(hic, n, False) for n in (5_000, 20_000)},
    **{f"Path, {n:,}": partial(path, n) for n in (16_000, 100_000, 1_000_000)},
    **{f"Hessenberg, {n:,}": partial(matrix, n) for n in (2_000, 5_000)},
    **{f"Tensor {name}": partial(tensor, name, "newton") for name in TENSORS},
    **{f"Tensor {name}, Sinkhorn": partial(tensor, name, "sinkhorn") for name in [*TENSORS][:2]},
}


def measure(name: str) -> Measurement:
    job = CASES[name]()
    times = list[float]()
    while len(times) < MAX_REPEATS and sum(times) < MAX_SECONDS:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    status = getattr(result, "status", "converged" if result.converged else "unconverged")
    if result.history:
        status += f", {result.history[-1].passes:,} passes"
    return Measurement(min(times), status, getattr(result, "message", ""))


def main(words: list[str]) -> None:
    warnings.simplefilter("ignore", hicbalance.HicBalanceWarning)
    hicbalance.balance(chain(140_000, True), max_iters=1, **UNFILTERED)
    hic(2_000, False)()
    path(100)()
    matrix(300)()
    hicbalance.balance_tensor(sparse.coo_array(np.arange(1.0, 9).reshape(2, 2, 2) ** 20))
    measured = {}
    for name in CASES:
        if not words or any(word.lower() in name.lower() for word in words):
            measured[name] = measure(name)
    print("| Case | Result | Time, s |\n| --- | --- | --- |")
    for name, case in measured.items():
        print(f"| {name} | {case.ending} | {case.seconds:.2f} |")
    for name, case in measured.items():
        if case.message:
            print(f"\n{name}: {case.message}")


if __name__ == "__main__":
    main(sys.argv[1:])
