"""Score weights by the analyses that people run, on shallow draws from deep maps.

    python benchmarks/shallow.py PICTURE.png MAP[::GROUP]...

The truth is the whole map under cooler's weights. Each figure is a mean over four draws, and then
the median over the maps.

    kept        the share of the truth's bins that have a weight
    visible     a pileup over pairs of bins that are more visible than their neighbours, as loop
                anchors are, divided by the same pileup of the truth; 1 is right
    faint       the same for bins that are less visible
    insulation  the correlation of insulation scores with the truth's
    error       the standard deviation of log(weight / truth)
    covered     the share of the 90% intervals that cover the truth
"""

import sys
import tempfile
import warnings
from pathlib import Path

import cooler
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import hicbalance

DEPTHS = (3, 5, 10, 20, 47, 53, 100)  # Contacts of the median bin.
DRAWS = 4
IGNORED_DIAGONALS = 2
# The two anchors of a pileup are between these numbers of bins apart.
NEAREST = 8
FARTHEST = 100
INSULATION_WINDOW_BINS = 10
POOLED_DRAWS = 6
RUNS = {
    "default": {},
    "--preset cooler": {"preset": "cooler"},
    "--shrink-strength 10": {"shrink_strength": 10},
}


class DeepMap:
    """A map that serves as the truth, and from which shallow maps are drawn."""

    def __init__(self, uri):
        source = cooler.Cooler(uri)
        self.bins = source.bins()[["chrom", "start", "end"]][:].astype({"chrom": str})
        self.pixels = source.pixels()[["bin1_id", "bin2_id", "count"]][:]
        self.counts = self.pixels["count"].to_numpy(np.int64)
        self.truth = self.balance(self.pixels, preset="cooler").weights
        visibility = pd.Series(-np.log(self.truth))
        neighbours = visibility.rolling(21, center=True, min_periods=5).median()
        relative = (visibility - neighbours).to_numpy()
        self.visible = relative > np.nanquantile(relative, 0.8)
        self.faint = relative < np.nanquantile(relative, 0.2)
        self.band = band(self.bins, self.pixels, self.truth)
        far = self.pixels[self.pixels.bin2_id - self.pixels.bin1_id >= IGNORED_DIAGONALS]
        ends = far.bin1_id, far.bin2_id
        sums = sum(np.bincount(end, far["count"], len(self.bins)) for end in ends)
        self.depth = np.median(sums[sums > 0])

    def balance(self, pixels, **options):
        return hicbalance.balance(pixels, bins=self.bins, **options)

    def table(self, counts):
        return self.pixels.assign(count=counts)[counts > 0]

    def draw(self, depth, seed):
        return np.random.default_rng(seed).binomial(self.counts, depth / self.depth)

    def score(self, pixels, result):
        values = band(self.bins, pixels, result.weights)
        misses = np.log(result.weights / self.truth)
        both = np.isfinite(misses)
        misses = misses[both] - misses[both].mean()
        return {
            "kept": both.sum() / np.isfinite(self.truth).sum(),
            "visible": pileup(values, self.visible) / pileup(self.band, self.visible),
            "faint": pileup(values, self.faint) / pileup(self.band, self.faint),
            "insulation": pd.Series(insulation(values)).corr(pd.Series(insulation(self.band))),
            "error": misses.std(),
            "covered": np.mean(np.abs(misses) < 1.645 * result.stderr[both]),
        }


def band(bins, pixels, weights):
    """Return balanced[i, i + d] at [d, i], with NaN where a bin is masked or across a border."""
    chroms = pd.factorize(bins.chrom)[0]
    near = pixels[pixels.bin2_id - pixels.bin1_id < FARTHEST]
    values = np.zeros((FARTHEST, len(bins)))
    values[near.bin2_id - near.bin1_id, near.bin1_id] = near["count"]
    partners = np.arange(len(bins)) + np.arange(FARTHEST)[:, None]
    inside = partners < len(bins)
    partners[~inside] = 0
    values *= weights * weights[partners]
    values[~inside | (chroms != chroms[partners])] = np.nan
    return values


def pileup(values, anchors):
    """Return observed over expected, for all pairs of anchors together."""
    observed = expected = 0.0
    for distance in range(NEAREST, FARTHEST):
        chosen = values[distance, :-distance][anchors[:-distance] & anchors[distance:]]
        valid = np.isfinite(chosen).sum()
        if valid:
            observed += np.nansum(chosen)
            expected += valid * np.nanmean(values[distance])
    return observed / expected if expected else np.nan


def insulation(values):
    """Return the log mean of the diamond at each bin, or NaN where a third of it is masked."""
    cells = [
        np.roll(values[before + after], before)
        for before in range(INSULATION_WINDOW_BINS)
        for after in range(INSULATION_WINDOW_BINS)
        if before + after >= IGNORED_DIAGONALS
    ]
    means = np.nanmean(cells, axis=0)
    valid = (np.isfinite(cells).mean(axis=0) >= 0.66) & (means > 0)
    return np.log2(np.where(valid, means, np.nan))


def scores(deep, folder):
    """Yield the name of a run, its depth and its scores."""
    for depth in DEPTHS:
        for seed in range(DRAWS):
            drawn = deep.table(deep.draw(depth, seed))
            for name, options in RUNS.items():
                yield name, depth, deep.score(drawn, deep.balance(drawn, **options))
    for depth in (5, 20):
        for seed in range(DRAWS):
            counts = deep.draw(depth, seed)
            prior = folder / "rest.cool"
            cooler.create_cooler(str(prior), deep.bins, deep.table(deep.counts - counts))
            hicbalance.balance_file(prior)
            drawn = deep.table(counts)
            yield "--prior REST", depth, deep.score(drawn, deep.balance(drawn, prior=prior))
        draws = [deep.table(deep.draw(depth, seed)) for seed in range(POOLED_DRAWS)]
        results = hicbalance.balance_together(draws, bins=deep.bins, prior="pooled")
        for drawn, result in zip(draws, results, strict=True):
            yield "--prior pooled", depth, deep.score(drawn, result)


def draw_picture(medians, target):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    labels = {"visible": "pileup over its true value", "insulation": "insulation, correlation"}
    colours = "#0072b2", "#8c8c8c", "#d5400a"
    for ax, (score, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        for name, colour in zip(RUNS, colours, strict=True):
            run = medians.loc[name]
            # With fewer bins, only the luckiest places have a score.
            ax.plot(run[score].where(run["kept"] > 0.8), "o-", color=colour, label=name)
        ax.set(xscale="log", xlabel="contacts per bin", ylabel=label)
        ticks = [3, 5, 10, 20, 50, 100]
        ax.set_xticks(ticks, ticks)
        ax.minorticks_off()
        ax.spines[["top", "right"]].set_visible(False)
    figure.axes[0].axhline(1, color="black", linewidth=0.6)
    figure.axes[0].legend(frameon=False)
    figure.savefig(target, dpi=100)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        rows = []
        for uri in sys.argv[2:]:
            stem = Path(uri.partition("::")[0]).stem
            for name, depth, score in scores(DeepMap(uri), Path(scratch)):
                rows.append({"map": stem, "run": name, "depth": depth, **score})
    means = pd.DataFrame(rows).groupby(["run", "depth", "map"]).mean()
    medians = means.groupby(["run", "depth"]).median()
    print(means.round(3).to_string(), medians.round(3).to_string(), sep="\n\n")
    draw_picture(medians, sys.argv[1])
