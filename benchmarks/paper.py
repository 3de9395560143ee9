"""Time Newton's method beside Sinkhorn–Knopp on the paper's problems, and print Markdown tables.

python benchmarks/paper.py                  # the tables; needs POT
python benchmarks/paper.py --plot FILE.png  # the convergence plot instead
"""

import argparse
import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import hicbalance

Array = NDArray[np.float64]

SIZES = (20, 50, 100, 200, 500, 1000, 2000, 5000)
RIVALS_UP_TO = 2000  # Beyond about this size, plain Sinkhorn's factors leave the range of float64.
RESIDUAL = 1e-6  # The 2-norm of the errors of all row and column sums.
POT_SECONDS = 6.0  # POT gets the iterations that fit in about this long.
TENSOR_PASSES = 400


def hessenberg(n: int) -> Array:
    return np.triu(np.ones((n, n)), -1)


def residual(matrix: Array) -> float:
    return float(np.linalg.norm(np.concatenate([matrix.sum(axis=0), matrix.sum(axis=1)]) - 1))


def timed(job: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = job()
    return result, time.perf_counter() - start


@numba.njit  # type: ignore[untyped-decorator]
def sinkhorn_iterations(n: int, goal: float) -> int:
    """Count Sinkhorn–Knopp's iterations on a Hessenberg matrix, where products are running sums.

    These are the iterates of the full method at a thousandth of the cost, so no cap is needed.
    """
    rows = np.empty(n)
    columns = np.ones(n)
    iterations = 0
    squares = np.inf
    while squares > goal**2:
        total = columns[n - 1]
        for i in range(n - 1, -1, -1):
            total += columns[i - 1] if i else 0.0
            rows[i] = 1 / total
        total = rows[0]
        squares = 0.0
        for j in range(n):
            total += rows[j + 1] if j + 1 < n else 0.0
            squares += (total * columns[j] - 1) ** 2
            columns[j] = 1 / total
        if not np.isfinite(squares):
            raise OverflowError("The factors left the range of float64.")
        iterations += 1
    return iterations


def run_pot(matrix: Array) -> tuple[Array, int, float]:
    """Return POT's balanced matrix, its iterations and its seconds."""
    import ot  # type: ignore[import-untyped]

    ones = np.ones(len(matrix))
    cost = np.where(matrix > 0, 0.0, np.inf)
    run = partial(ot.sinkhorn, ones, ones, cost, 1.0, stopThr=RESIDUAL, log=True, warn=False)
    # A short run tells how many iterations fit in the time.
    (_, log), seconds = timed(partial(run, numItermax=500))
    cap = int(POT_SECONDS / seconds * (log["niter"] + 1))
    (plan, log), seconds = timed(partial(run, numItermax=cap))
    return plan, log["niter"] + 1, seconds


def hessenberg_table() -> Iterator[list[str]]:
    yield [
        *("n", "Newton steps", "Newton passes", "Residual", "Sinkhorn passes", "Pass ratio"),
        *("Newton, s", "POT, s", "Time ratio", "POT stopped at"),
    ]
    for n in SIZES:
        matrix = hessenberg(n)
        # Rows are met exactly, so this bound on each column bounds the norm.
        result, seconds = timed(partial(hicbalance.balance_matrix, matrix, rtol=RESIDUAL / n**0.5))
        steps, _, passes = result.history[-1]
        ours = [f"{n:,}", f"{steps}", f"{passes:,}", f"{residual(result.balanced()):.0e}"]
        if n > RIVALS_UP_TO:
            yield [*ours, "", "", f"{seconds:.3f}", "", "", "not run"]
            continue
        rival = sinkhorn_iterations(n, RESIDUAL)
        plan, iterations, pot_seconds = run_pot(matrix)
        over = "> " if residual(plan) > RESIDUAL else ""
        yield [
            *ours,
            *(f"{rival:,}", f"{rival / passes:.0f}", f"{seconds:.3f}"),
            *(f"{over}{pot_seconds:.3f}", f"{over}{pot_seconds / seconds:.1f}"),
            f"{iterations:,} iterations, residual {residual(plan):.0e}",
        ]


def uniform_tensor() -> Array:
    return np.random.default_rng(0).random((200, 200, 200))


def decaying_tensor() -> Array:
    i, j, k = np.ogrid[:200, :200, :200]
    return uniform_tensor() * np.exp(-(abs(i - j) + abs(j - k)) / 2)


def sparse_tensor() -> sparse.coo_array:
    rng = np.random.default_rng(0)
    side = 500
    count = 10_000_000
    cells = np.unravel_index(np.sort(rng.choice(side**3, count, replace=False)), (side,) * 3)
    return sparse.coo_array((rng.lognormal(0, 2, count), cells), shape=(side,) * 3)


TENSORS: dict[str, Callable[[], Any]] = {
    "200³, uniform random": uniform_tensor,
    "200³, decaying from the diagonal": decaying_tensor,
    "500³, 10⁷ log-normal non-zeros": sparse_tensor,
}


def tensor_table() -> Iterator[list[str]]:
    yield [
        *("Tensor", "Newton steps", "Newton passes", "Newton, s"),
        *("Sinkhorn passes", "Sinkhorn error", "Sinkhorn, s", "Time ratio"),
    ]
    for name, make in TENSORS.items():
        balance = partial(hicbalance.balance_tensor, make())
        newton, seconds = timed(balance)
        with warnings.catch_warnings(action="ignore", category=hicbalance.HicBalanceWarning):
            rival, slower = timed(partial(balance, method="sinkhorn", max_passes=TENSOR_PASSES))
        steps, _, passes = newton.history[-1]
        over = "" if rival.converged else "> "
        yield [
            *(name, f"{steps}", f"{passes}", f"{seconds:.2f}"),
            *(f"{over}{rival.history[-1].passes}", f"{rival.error:.0e}"),
            *(f"{over}{slower:.2f}", f"{over}{slower / seconds:.1f}"),
        ]


def show(caption: str, table: Iterator[list[str]]) -> None:
    header = next(table)
    print(f"{caption}\n")
    rule = ["---" for _ in header]
    for row in itertools.chain([header, rule], table):
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def plot(path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for n, colour in ((20, "C0"), (200, "C1")):
        for method in ("newton", "sinkhorn"):
            style = "o-" if method == "newton" else "--"
            history = hicbalance.balance_matrix(hessenberg(n), method=method).history
            _, errors, passes = zip(*history, strict=True)
            label = f"{method.title()}, n = {n}"
            axes.loglog(passes, errors, style, color=colour, markersize=4, label=label)
    axes.set(xlabel="Passes over the matrix", ylabel="Worst relative error of a sum")
    axes.legend(frameon=False, loc="lower left")
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", metavar="FILE", help="draw the convergence plot instead")
    path = parser.parse_args().plot
    if path:
        plot(path)
        return
    hicbalance.balance_matrix(hessenberg(300))  # Compile before any timing.
    hicbalance.balance_tensor(sparse.coo_array(np.arange(1.0, 9).reshape(2, 2, 2) ** 20))
    show(f"Hessenberg matrices, to a residual of {RESIDUAL:g}:", hessenberg_table())
    show(f"Tensors, with Sinkhorn stopped after {TENSOR_PASSES} passes:", tensor_table())


if __name__ == "__main__":
    main()
