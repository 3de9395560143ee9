"""Score the methods on shallow draws from deep maps, and plot their error against depth.

    python benchmarks/methods.py PICTURE.png MAP[::GROUP]...

A draw takes 5, 10, 30 or 100 contacts a bin, and at most half of the map. The truth is exact
balancing of the contacts that were not drawn. An error is the standard deviation of
log(weight / truth), over the bins that the truth and every method keep. Needs cooltools.
"""

import logging
import sys
import tempfile
import warnings
from pathlib import Path

import bioframe
import cooler
import cooltools
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import hicbalance

DEPTHS = (5, 10, 30, 100)
UNFILTERED = {"min_nnz": 0, "mad_max": 0}
RUNS = {
    "shrink": {"method": "shrink"},
    "exact": {"method": "exact", **UNFILTERED},
    "vc-sqrt": {"method": "vc-sqrt", **UNFILTERED},
    "cooler": {"preset": "cooler"},
}
RIVALS = ["exact", "vc-sqrt", "none"]
WINDOW = 10  # Bins, for insulation scores.


def write(path, bins, pixels, counts):
    cooler.create_cooler(str(path), bins, pixels.assign(count=counts)[counts > 0], ordered=True)
    return path


def insulation(path, weights, view):
    clr = cooler.Cooler(str(path))
    with clr.open("r+") as group:
        group["bins"].pop("trial", None)
        group["bins/trial"] = weights
    size = WINDOW * clr.binsize
    table = cooltools.insulation(clr, [size], view, ignore_diags=2, clr_weight_name="trial")
    return table[f"log2_insulation_score_{size}"].replace([np.inf, -np.inf], np.nan)


def score(uri, depth, folder):
    deep = cooler.Cooler(uri)
    bins, pixels = deep.bins()[["chrom", "start", "end"]][:], deep.pixels()[:]
    pixels = pixels[pixels.bin2_id - pixels.bin1_id >= 2]
    counts = pixels["count"].to_numpy(np.int64)
    if (share := depth * len(bins) / 2 / counts.sum()) > 0.5:
        return None
    drawn = np.random.default_rng(0).binomial(counts, share)
    rest = write(folder / "rest.cool", bins, pixels, counts - drawn)
    thin = write(folder / "thin.cool", bins, pixels, drawn)
    truth = hicbalance.balance(rest, preset="cooler").weights
    results = {name: hicbalance.balance(thin, **options) for name, options in RUNS.items()}
    weights = {name: result.weights for name, result in results.items()}
    weights["none"] = np.ones(len(bins))
    on = np.isfinite(truth * weights["exact"] * weights["shrink"])
    dead = np.ones(len(bins), dtype=bool)
    dead[pixels.bin1_id] = dead[pixels.bin2_id] = False
    row = {"map": Path(uri.partition("::")[0]).stem, "depth": depth}
    row |= {name: np.log(weights[name] / truth)[on].std() for name in ("shrink", *RIVALS)}
    for name in ("shrink", "cooler"):
        row[f"kept by {name}"] = np.isfinite(weights[name][np.isfinite(truth)]).mean()
    row["dead kept"] = np.isfinite(weights["shrink"][dead]).sum() / max(1, dead.sum())
    for name in ("shrink", "exact"):
        misses = np.log(weights[name] / truth)[on]
        inside = np.abs(misses - misses.mean()) < 1.645 * results[name].stderr[on]
        row[f"{name} covers"] = inside.mean()
    if depth in (10, 30) and deep.binsize <= 100_000:
        # cooltools fails on a chromosome with next to no contacts.
        sizes = deep.chromsizes[deep.chromsizes > 5 * WINDOW * deep.binsize]
        busy = bins.chrom[pixels.bin1_id[drawn > 0]].value_counts().loc[lambda n: n > 100].index
        sizes = sizes[sizes.index.isin(busy)]
        view = bioframe.make_viewframe(sizes)
        expected = insulation(rest, truth, view)
        names = "cooler", "exact", "shrink", "none"
        scores = pd.DataFrame({name: insulation(thin, weights[name], view) for name in names})
        # A method that masks the hard positions must not be spared them, so all get the same.
        common = scores.assign(truth=expected).dropna().corr("spearman")["truth"]
        for name in names:
            row[f"insulation, {name}"] = common[name]
            row[f"scored, {name}"] = scores[name][expected.notna()].notna().mean()
    return row


def draw(table, target):
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    ax = figure.add_subplot(xscale="log", yscale="log")
    looks = {"exact": "#d5400a", "none": "#8c8c8c", "vc-sqrt": "#009e73", "shrink": "#0072b2"}
    for name, colour in looks.items():
        errors = table.groupby("depth")[name]
        ax.fill_between(
            DEPTHS, errors.quantile(0.25), errors.quantile(0.75), color=colour, alpha=0.15, lw=0
        )
        ax.plot(errors.median(), "o-", color=colour, label=name.replace("none", "no correction"))
    ax.set_xticks(DEPTHS, DEPTHS)
    ax.set_yticks(ticks := [0.1, 0.2, 0.5, 1], ticks)
    ax.minorticks_off()
    ax.set(xlabel="contacts a bin", ylabel="error of log weights")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(target, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        rows = [score(uri, depth, Path(scratch)) for uri in sys.argv[2:] for depth in DEPTHS]
    scores = pd.DataFrame(filter(None, rows))
    scores["over the best rival"] = scores["shrink"] / scores[RIVALS].min(axis=1)
    scores["over exact"] = scores["shrink"] / scores["exact"]
    summary = scores.drop(columns="map").groupby("depth").agg(["min", "median", "max"])
    print(summary.T.round(2).to_string())
    mean = np.exp(np.log(scores["over the best rival"]).mean())
    print(f"geometric mean over the best rival: {mean:.3f}")
    draw(scores, sys.argv[1])
