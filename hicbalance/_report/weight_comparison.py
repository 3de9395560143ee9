"""Compare the weights of samples that were balanced together, and show where they differ.

Weights are compared as the mean of their logarithms over each stretch, which is a run of
neighbouring bins within one chromosome.
"""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hicbalance._arrays import Indices, Vector
from hicbalance._balance.genome import Genome
from hicbalance._formats.base import Genomes
from hicbalance._jit import kernel
from hicbalance._jobs.quality.departures import MAD_TO_DEVIATION
from hicbalance._report.axes import FONT_POINTS, LITERAL, genome_axis, style_axes
from hicbalance._report.figures import FIGURE_WIDTH
from hicbalance._report.findings import Finding, evenly_spaced
from hicbalance._report.html_tables import Cell, Table, TableRow
from hicbalance._report.maps import MASKED_COLOUR
from hicbalance._report.matrices import show_bins_kept
from hicbalance._report.text import show_if_known

# The plot has room for this many rows, and a reader for this many regions.
MAX_COMPARED_SAMPLES = 40
MAX_LISTED_REGIONS = 20
# The search for regions takes time in the square of the stretches, so there are about this many.
TARGET_STRETCHES = 3000
# The mean of fewer bins would follow single outliers.
MIN_STRETCH_BINS = 5
# A region is listed if its weights differ by this factor, and by this many standard errors. So many
# regions are tried that chance alone reaches four standard errors.
MIN_REGION_FACTOR = 1.2
MIN_REGION_STANDARD_ERRORS = 5.0


class DifferingRegion(NamedTuple):
    member: int  # An index into the members of the comparison.
    region: str
    factor: float  # The member's weights divided by those of the rest.
    bins: int

    @property
    def strength(self) -> float:
        return float(abs(np.log(self.factor)) * self.bins**0.5)


class Comparison(NamedTuple):
    """How the weights of a group differ. Of a large group, only some samples are `members`."""

    group_size: int
    members: list[Finding]
    pooled: bool
    genome: Genome
    # Each member's log weight less that of the rest, with a column for each stretch.
    differences: Vector
    stretch_edges: Indices
    regions: list[DifferingRegion]

    @property
    def is_measured(self) -> bool:
        return bool(np.isfinite(self.differences).any())


def find_groups(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Gather the matrices whose weights say that they were balanced together."""
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.membership and finding.verdict.kept:
            groups.setdefault(finding.membership.digest, []).append(finding)
    return [members for members in groups.values() if len(members) > 1]


def compare_weights(group: list[Finding], name: str) -> Comparison:
    """Compare all samples of a group or, of a large one, some from every depth."""
    by_depth = sorted(range(len(group)), key=lambda index: group[index].pixels)
    members = [group[index] for index in sorted(evenly_spaced(by_depth, MAX_COMPARED_SAMPLES))]

    genomes = Genomes()
    rows = []
    for member in members:
        with member.sample.open() as matrix:
            genome = genomes.of(matrix)
            record = matrix.record(name)
        assert record
        edges = _stretch_edges(genome)
        rows.append(_mean_log_weights(record.own_weights, edges))
    means = np.array(rows)

    # NumPy warns of the stretches that are masked in all samples.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        differences = _differences_from_rest(means)
        residuals = _differences_from_mean_of_others(means)

    # Of two samples neither can be blamed, so only the first is set against the second.
    searched = 1 if len(members) == 2 else len(members)
    regions = []
    for index in range(searched):
        regions += _differing_regions(index, differences[index], residuals[index], edges, genome)
    regions.sort(key=lambda region: -region.strength)
    return Comparison(
        group_size=len(group),
        members=members,
        pooled=bool(record and record.pooled),
        genome=genome,
        differences=differences,
        stretch_edges=edges,
        regions=regions[:MAX_LISTED_REGIONS],
    )


def _stretch_edges(genome: Genome) -> Indices:
    """Cut each chromosome into stretches of equal length."""
    width = max(MIN_STRETCH_BINS, math.ceil(genome.bins / TARGET_STRETCHES))
    chromosome_starts = np.repeat(genome.offsets[:-1], np.diff(genome.offsets))
    within_chromosome = np.arange(genome.bins) - chromosome_starts
    return np.append(np.flatnonzero(within_chromosome % width == 0), genome.bins)


def _mean_log_weights(weights: Vector, edges: Indices) -> Vector:
    """Average each stretch, relative to the median bin. One with too few kept bins gets NaN."""
    logs = np.log(weights)
    known = np.isfinite(logs)
    logs = np.where(known, logs - np.median(logs[known]), 0.0)
    sums = np.add.reduceat(logs, edges[:-1])
    counts = np.add.reduceat(known, edges[:-1], dtype=np.int64)
    has_enough = counts >= np.maximum(np.diff(edges), MIN_STRETCH_BINS) / 2
    return np.where(has_enough, sums / counts.clip(min=1), np.nan)


def _differences_from_rest(means: Vector) -> Vector:
    """Subtract the other sample or the median of all, and centre each sample on zero."""
    # Of three samples, the median of only the other two would blame those for the third's gain.
    rest = means[::-1] if len(means) == 2 else np.nanmedian(means, axis=0)
    differences: Vector = means - rest
    differences -= np.nanmedian(differences, axis=1, keepdims=True)
    return differences


def _differences_from_mean_of_others(means: Vector) -> Vector:
    """These measure the noise. Differences from a median cannot, since many are exactly zero."""
    residuals = np.empty_like(means)
    for index, own in enumerate(means):
        others = np.delete(means, index, axis=0)
        residuals[index] = own - np.nanmean(others, axis=0)
    return residuals


def _differing_regions(
    member: int, differences: Vector, residuals: Vector, edges: Indices, genome: Genome
) -> list[DifferingRegion]:
    """Take each chromosome's most significant region, and then search on both sides of it."""
    known = np.flatnonzero(np.isfinite(differences) & np.isfinite(residuals))
    if len(known) < 2:
        return []
    # Steps between neighbours measure the noise, whatever whole chromosomes are off by.
    typical_step = np.median(np.abs(np.diff(residuals[known])))
    deviation = MAD_TO_DEVIATION * typical_step / np.sqrt(2)

    chromosomes = genome.chromosome_ids()[edges[known]]
    to_search = np.split(known, np.flatnonzero(np.diff(chromosomes)) + 1)
    regions = []
    while to_search:
        stretches = to_search.pop()
        run = _significant_run(differences[stretches], deviation)
        if run is None:
            continue
        to_search += [stretches[: run.start], stretches[run.stop :]]
        inside = stretches[run]
        bins = range(edges[inside[0]], edges[inside[-1] + 1])
        factor = float(np.exp(differences[inside].mean()))
        regions.append(DifferingRegion(member, _name_region(genome, bins), factor, len(bins)))
    return regions


def _name_region(genome: Genome, bins: range) -> str:
    chromosome = np.searchsorted(genome.offsets, bins.start, "right") - 1
    return f"{genome.names[chromosome]}:{genome.starts[bins[0]]:,}-{genome.ends[bins[-1]]:,}"


def _significant_run(values: Vector, deviation: float) -> slice | None:
    """Return the run that is most significantly far from zero, if any is."""
    min_score = MIN_REGION_STANDARD_ERRORS * deviation
    start, stop, score = _strongest_run(values, np.log(MIN_REGION_FACTOR))
    if not score > min_score:
        return None
    # In a long region that falls just short of the factor, chance takes some parts past it.
    # The whole region is then given, unless the part stands out from it.
    whole_start, whole_stop, _ = _strongest_run(values, 0.0)
    is_part = whole_start <= start and stop <= whole_stop
    excess = abs(values[start:stop].mean() - values[whole_start:whole_stop].mean())
    stands_out = excess * np.sqrt(stop - start) > min_score
    if is_part and not stands_out:
        return slice(whole_start, whole_stop)
    return slice(start, stop)


@kernel
def _strongest_run(values: Vector, min_mean: float) -> tuple[int, int, float]:
    """Of the runs with a mean this far from 0, find the one with the highest |sum| / √length.

    Return its start, its stop and that score.
    """
    best_start = 0
    best_stop = 0
    best_square = 0.0
    for start in range(len(values)):
        total = 0.0
        for last in range(start, len(values)):
            total += values[last]
            length = last + 1 - start
            if abs(total) >= min_mean * length and total * total > best_square * length:
                best_start = start
                best_stop = last + 1
                best_square = total * total / length
    return best_start, best_stop, best_square**0.5


def member_table(comparison: Comparison, labels: Sequence[str]) -> Table:
    rows = []
    for member, label in zip(comparison.members, labels, strict=True):
        assert member.membership
        row: TableRow = {
            "Sample": Cell(label, style="name"),
            "Contacts per bin": show_if_known(member.depth, ",.0f"),
            "Bins kept": show_bins_kept(member),
            "Masked only here": show_if_known(member.membership.cost, ","),
            "Trust in the prior": show_if_known(member.fitted.shrink_trust, "g"),
        }
        rows.append(row)
    return Table.of(rows, text_columns=["Sample"])


def region_table(comparison: Comparison, labels: Sequence[str]) -> Table | None:
    if not comparison.regions:
        return None
    rows = []
    for found in comparison.regions:
        label = labels[found.member]
        if len(labels) == 2:
            label += f" against {labels[1]}"
        row: TableRow = {
            "Sample": Cell(label, style="name"),
            "Region": Cell(found.region, style="name"),
            "Bins": f"{found.bins:,}",
            "Ratio of weights": f"{found.factor:.2f}",
        }
        rows.append(row)
    return Table.of(rows, text_columns=["Sample", "Region"])


def comparison_figure(comparison: Comparison, labels: list[str]) -> Figure:
    """Draw a coloured row along the genome for each sample."""
    samples = len(labels)
    height = min(8.0, 1.4 + 0.2 * samples)
    figure = Figure(figsize=(FIGURE_WIDTH, height), layout="constrained")
    ax = figure.subplots()
    ax.set_facecolor(MASKED_COLOUR)
    log2_ratios = comparison.differences / np.log(2)
    mesh = ax.pcolormesh(
        comparison.stretch_edges, range(samples + 1), log2_ratios, cmap="RdBu_r", vmin=-1, vmax=1
    )
    bar = figure.colorbar(mesh, ax=ax, pad=0.01, ticks=[-1, 0, 1])
    bar.ax.set_yticklabels(["0.5", "1", "2"], fontsize=FONT_POINTS)
    ax.set_yticks(np.arange(samples) + 0.5, labels, **LITERAL)
    ax.invert_yaxis()
    genome_axis(ax, comparison.genome, range(comparison.genome.bins))
    divisor = "those of the other" if samples == 2 else "the median of all"
    style_axes(ax, f"Each sample's weights divided by {divisor}")
    return figure
