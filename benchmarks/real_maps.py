"""Balance real maps with hicbalance and with cooler, and compare the outcomes.

    python benchmarks/real_maps.py outcomes FOLDER
    python benchmarks/real_maps.py agreement FOLDER

FOLDER holds the files and an expected.tsv that lists their matrices, with the columns file,
group, mode (genome or cis), pass_filters and balanceable. Nothing in it is written to.
Both use --preset cooler, so that the equations are the same. `outcomes` runs cooler at its
defaults, and `agreement` to a tight tolerance.
"""

import sys
import warnings
from pathlib import Path

import cooler
import numpy as np
import pandas as pd

import hicbalance


def worst_row_error(clr: cooler.Cooler, weights: np.ndarray, cis_only: bool) -> float:
    """Recompute the row sums, leaving out the rows that have no kept partner."""
    pixels = clr.pixels()[:]
    i = pixels["bin1_id"].to_numpy()
    j = pixels["bin2_id"].to_numpy()
    count = pixels["count"].to_numpy()
    chrom = pd.factorize(clr.bins()["chrom"][:])[0]
    used = j - i >= 2
    if cis_only:
        used &= chrom[i] == chrom[j]
    values = np.nan_to_num(count * weights[i] * weights[j]) * used
    sums = np.bincount(i, values, len(weights)) + np.bincount(j, values, len(weights))
    return float(np.abs(sums[sums > 0] - 1).max(initial=0))


def outcomes(folder: Path, cases: pd.DataFrame) -> None:
    rows = []
    passes = []
    for case in cases[cases["balanceable"] > 0].itertuples():
        clr = cooler.Cooler(f"{folder / case.file}::{case.group}")
        cis_only = case.mode == "cis"
        ours = hicbalance.balance(clr, preset="cooler", cis_only=cis_only)
        theirs, stats = cooler.balance_cooler(clr, cis_only=cis_only)
        assert ours.kept == case.balanceable, case
        passes.append((ours.steps, ours.history[-1].passes))
        for tool, weights, converged in (
            ("hicbalance", ours.weights, ours.converged),
            ("cooler", theirs, np.all(stats["converged"])),
        ):
            error = worst_row_error(clr, weights, cis_only)
            rows.append((tool, converged, error, np.nanmax(weights) / np.nanmin(weights)))
    table = pd.DataFrame(rows, columns=["tool", "converged", "error", "spread"])
    print("| Tool | Cases | Report convergence | A row over 1% off | Worst row error | Span |")
    print("| --- | --- | --- | --- | --- | --- |")
    for tool, runs in table.groupby("tool", sort=False):
        print(
            f"| {tool} | {len(runs)} | {runs['converged'].sum()} | {(runs['error'] > 0.01).sum()} "
            f"| {runs['error'].max():.0e} | {runs['spread'].max():.0e} |"
        )
    steps, passes = np.transpose(passes)
    print(f"\n{steps.min()} to {steps.max()} Newton steps; ", end="")
    print(f"a median of {np.median(passes):g} passes, and at most {passes.max()}")


def agreement(folder: Path, cases: pd.DataFrame) -> None:
    cases = cases[(cases["balanceable"] > 0) & (cases["balanceable"] == cases["pass_filters"])]
    print("| Options | Cases where cooler converges | Equal masks | Largest difference |")
    print("| --- | --- | --- | --- |")
    for options in ({}, {"cis_only": True}, {"trans_only": True}, {"ignore_diags": 0}):
        equal = 0
        differences = []
        mode = "cis" if "cis_only" in options else "genome"
        for case in cases[cases["mode"] == mode].itertuples():
            clr = cooler.Cooler(f"{folder / case.file}::{case.group}")
            ours = hicbalance.balance(clr, preset="cooler", **options)
            if "unbalanceable" in ours.masked:
                continue
            theirs, stats = cooler.balance_cooler(clr, tol=1e-16, max_iters=1000, **options)
            if np.all(stats["converged"]):
                equal += np.array_equal(np.isnan(ours.weights), np.isnan(theirs))
                differences.append(np.nanmax(np.abs(ours.weights / theirs - 1)))
                print(case.file, case.group, f"{differences[-1]:.0e}", file=sys.stderr)
        print(f"| {options} | {len(differences)} | {equal} | {max(differences):.0e} |", flush=True)


if __name__ == "__main__":
    jobs = {"outcomes": outcomes, "agreement": agreement}
    if len(sys.argv) != 3 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    maps = Path(sys.argv[2])
    jobs[sys.argv[1]](maps, pd.read_csv(maps / "expected.tsv", sep="\t"))
