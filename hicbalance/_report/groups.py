"""How the weights of samples that were balanced together compare."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hicbalance._arrays import Indices, Vector
from hicbalance._balance.genome import Genome
from hicbalance._formats.base import Genomes
from hicbalance._report.axes import FONT, LITERAL, dress, genome_axis, shorten_apart
from hicbalance._report.findings import Finding

MOST_COMPARED, MOST_REGIONS = 40, 20
SAMPLED_BINS, STRETCHES, NARROWEST = 20_000, 3000, 5
# A stretch departs if its weights differ by this factor, and by this many standard deviations.
LEAST_FACTOR, LEAST_SCORE = 1.2, 4.5


class Departure(NamedTuple):
    sample: int
    region: str
    factor: float  # The sample's weights over those of the rest.
    size: int  # In bins.


class Comparison(NamedTuple):
    """`members` are the samples that the arrays have a row for."""

    size: int
    members: list[Finding]
    pooled: bool
    genome: Genome
    correlations: Vector
    differences: Vector  # From the rest, in log weight, for each stretch.
    edges: Indices
    departures: list[Departure]


def find_groups(findings: Sequence[Finding]) -> list[list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.membership and finding.verdict.kept:
            groups.setdefault(finding.membership.digest, []).append(finding)
    return [members for members in groups.values() if len(members) > 1]


def compare(group: list[Finding], name: str) -> Comparison:
    """Compare the samples or, of very many, some from every depth."""
    by_depth = sorted(range(len(group)), key=lambda k: group[k].pixels)
    picks = np.linspace(0, len(group) - 1, min(len(group), MOST_COMPARED), dtype=int)
    members, genomes = [group[k] for k in sorted(by_depth[k] for k in picks)], Genomes()
    sampled, means = [], []
    for member in members:
        with member.sample.open() as matrix:
            genome, record = genomes.of(matrix), matrix.record(name)
        assert record
        logs, edges = np.log(record.own_weights), _stretches(genome)
        known = np.isfinite(logs)
        logs = np.where(known, logs - np.median(logs[known]), 0.0)
        sampled.append(np.where(known, logs, np.nan)[:: 1 + genome.bins // SAMPLED_BINS])
        sizes = np.add.reduceat(known, edges[:-1], dtype=np.int64)
        enough = 2 * sizes >= np.maximum(np.diff(edges), NARROWEST)
        means.append(np.where(enough, np.add.reduceat(logs, edges[:-1]) / sizes.clip(1), np.nan))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Masked in all.
        # A median of all, since that of two others would blame them for a third's gain.
        differences = (
            means - np.nanmedian(means, axis=0)
            if len(means) > 2
            else np.subtract(means, means[::-1])
        )
        noise = np.array(
            [row - np.nanmean(np.delete(means, k, 0), 0) for k, row in enumerate(means)]
        )
    # Of two samples, neither can be blamed, so the first is given against the second.
    rows = range(1 if len(members) == 2 else len(members))
    found = [each for k in rows for each in _departures(k, differences[k], noise[k], edges, genome)]
    found.sort(key=lambda each: -abs(np.log(each.factor)) * each.size**0.5)
    shared = genome, _correlations(np.array(sampled)), differences, edges, found[:MOST_REGIONS]
    return Comparison(len(group), members, bool(record and record.pooled), *shared)


def group_sheet(comparison: Comparison, labels: list[str]) -> Figure:
    _, _, _, genome, correlations, differences, edges, _ = comparison
    count, names = len(labels), shorten_apart(labels)
    height = min(7.0, 2.2 + 0.16 * count)
    figure = Figure(figsize=(12.6, height + 1.4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(1, 2), sharey=True)
    lowest = min(0.9, float(np.nanmin(correlations)))
    extent = (0, count, count, 0)
    image = left.imshow(correlations, "viridis", vmin=lowest, vmax=1, extent=extent, aspect="auto")
    figure.colorbar(image, ax=left).ax.tick_params(labelsize=FONT)
    for (i, j), value in np.ndenumerate(correlations if count <= 8 else np.zeros((0, 0))):
        colour = "k" if value > (lowest + 1) / 2 else "w"
        left.text(j + 0.5, i + 0.5, f"{value:.2f}", ha="center", va="center", size=FONT, c=colour)
    left.set_xticks(np.arange(count) + 0.5, names, rotation=90, **LITERAL)
    left.set_yticks(np.arange(count) + 0.5, names, **LITERAL)
    dress(left, "Correlation of log weights")
    right.set_facecolor("#b9c2cc")
    rows, folds = np.arange(count + 1), differences / np.log(2)
    mesh = right.pcolormesh(edges, rows, folds, cmap="RdBu_r", vmin=-1, vmax=1)
    figure.colorbar(mesh, ax=right, label="log₂ of the ratio").ax.tick_params(labelsize=FONT)
    genome_axis(right, genome, range(genome.bins))
    dress(right, f"Each sample's weights over those of the {'other' if count == 2 else 'rest'}")
    return figure


def _stretches(genome: Genome) -> Indices:
    """Cut each chromosome into stretches of equal length."""
    width = max(NARROWEST, -(-genome.bins // STRETCHES))
    within = np.arange(genome.bins) - np.repeat(genome.offsets[:-1], np.diff(genome.offsets))
    return np.append(np.flatnonzero(within % width == 0), genome.bins)


def _correlations(logs: Vector) -> Vector:
    """Pearson's, each pair over the bins that both keep."""
    known, x = np.isfinite(logs).astype(np.float64), np.nan_to_num(logs)
    with np.errstate(invalid="ignore", divide="ignore"):
        sizes = known @ known.T
        means = x @ known.T / sizes
        variances = x**2 @ known.T / sizes - means**2
        return np.asarray((x @ x.T / sizes - means * means.T) / np.sqrt(variances * variances.T))


def _departures(
    sample: int, differences: Vector, noise: Vector, edges: Indices, genome: Genome
) -> list[Departure]:
    if not (known := np.isfinite(noise)).any():
        return []
    differences = differences - np.median(differences[known])
    deviation = 1.4826 * np.median(np.abs(noise[known] - np.median(noise[known])))
    limit = max(np.log(LEAST_FACTOR), LEAST_SCORE * deviation)
    # A run goes on at half the limit, or noise would cut one region into several.
    sides = np.sign(np.where(np.abs(differences) > limit / 2, differences, 0))
    owners = genome.chromosome_ids()[edges[:-1]]
    cuts = np.flatnonzero((np.diff(sides) != 0) | (np.diff(owners) != 0)) + 1
    found = []
    for run in np.split(np.arange(len(sides)), cuts):
        if sides[run[0]] and np.abs(differences[run]).max() > limit:
            lo, hi = edges[run[0]], edges[run[-1] + 1]
            region = f"{genome.names[owners[run[0]]]}:{genome.starts[lo]:,}-{genome.ends[hi - 1]:,}"
            found.append(Departure(sample, region, float(np.exp(differences[run].mean())), hi - lo))
    return found
