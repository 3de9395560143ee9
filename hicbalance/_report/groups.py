"""How the weights of samples that were balanced together compare."""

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
from hicbalance._report.findings import Finding
from hicbalance._report.html_tables import Cell, Table
from hicbalance._report.matrices import bins_kept
from hicbalance._report.text import show_if_known

MOST_COMPARED = 40
MOST_REGIONS = 20
STRETCHES = 3000
MIN_STRETCH_BINS = 5
# A region departs if its weights differ by this factor, and by this many standard errors. So many
# regions are tried that chance alone reaches four.
LEAST_FACTOR = 1.2
LEAST_SCORE = 5.0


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
    differences: Vector  # From the rest, in log weight, for each stretch.
    edges: Indices
    departures: list[Departure]

    @property
    def is_measured(self) -> bool:
        return bool(np.isfinite(self.differences).any())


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
    means = []
    for member in members:
        with member.sample.open() as matrix:
            genome, record = genomes.of(matrix), matrix.record(name)
        assert record
        logs, edges = np.log(record.own_weights), _stretches(genome)
        known = np.isfinite(logs)
        logs = np.where(known, logs - np.median(logs[known]), 0.0)
        sizes = np.add.reduceat(known, edges[:-1], dtype=np.int64)
        enough = 2 * sizes >= np.maximum(np.diff(edges), MIN_STRETCH_BINS)
        means.append(np.where(enough, np.add.reduceat(logs, edges[:-1]) / sizes.clip(1), np.nan))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Masked in all.
        # A median of all, since that of two others would blame them for a third's gain.
        differences = (
            means - np.nanmedian(means, axis=0)
            if len(means) > 2
            else np.subtract(means, means[::-1])
        )
        differences -= np.nanmedian(differences, axis=1, keepdims=True)
        noise = np.array(
            [row - np.nanmean(np.delete(means, k, 0), 0) for k, row in enumerate(means)]
        )
    # Of two samples, neither can be blamed, so the first is given against the second.
    rows = range(1 if len(members) == 2 else len(members))
    found = [each for k in rows for each in _departures(k, differences[k], noise[k], edges, genome)]
    found.sort(key=lambda each: -abs(np.log(each.factor)) * each.size**0.5)
    pooled = bool(record and record.pooled)
    return Comparison(len(group), members, pooled, genome, differences, edges, found[:MOST_REGIONS])


def member_table(comparison: Comparison, labels: Sequence[str]) -> Table:
    rows = []
    for member, label in zip(comparison.members, labels, strict=True):
        assert member.membership
        row: dict[str, Cell | str] = {
            "Sample": Cell(label, style="name"),
            "Contacts per bin": show_if_known(member.depth, ",.0f"),
            "Bins kept": bins_kept(member),
            "Masked only here": show_if_known(member.membership.cost, ","),
            "Trust in the prior": show_if_known(member.fitted.shrink_trust, "g"),
        }
        rows.append(row)
    return Table.of(rows, text_columns=["Sample"])


def region_table(comparison: Comparison, labels: Sequence[str]) -> Table | None:
    is_pair = len(labels) == 2
    rows = []
    for departure in comparison.departures:
        label = labels[departure.sample]
        row: dict[str, Cell | str] = {
            "Sample": Cell(f"{label} against {labels[1]}" if is_pair else label, style="name"),
            "Region": Cell(departure.region, style="name"),
            "Bins": f"{departure.size:,}",
            "Ratio of weights": f"{departure.factor:.2f}",
        }
        rows.append(row)
    return Table.of(rows, text_columns=["Sample", "Region"]) if rows else None


def group_sheet(comparison: Comparison, labels: list[str]) -> Figure:
    count = len(labels)
    genome = comparison.genome
    sheet = Figure(figsize=(12.6, min(8.0, 1.4 + 0.2 * count)), layout="constrained")
    ax = sheet.subplots()
    ax.set_facecolor("#b9c2cc")
    folds = comparison.differences / np.log(2)
    mesh = ax.pcolormesh(
        comparison.edges, np.arange(count + 1), folds, cmap="RdBu_r", vmin=-1, vmax=1
    )
    bar = sheet.colorbar(mesh, ax=ax, pad=0.01, ticks=[-1, 0, 1])
    bar.ax.set_yticklabels(["0.5", "1", "2"], fontsize=FONT_POINTS)
    ax.set_yticks(np.arange(count) + 0.5, labels, **LITERAL)
    ax.invert_yaxis()
    genome_axis(ax, genome, range(genome.bins))
    against = "those of the other" if count == 2 else "the median of all"
    style_axes(ax, f"Each sample's weights over {against}")
    return sheet


def _stretches(genome: Genome) -> Indices:
    """Cut each chromosome into stretches of equal length."""
    width = max(MIN_STRETCH_BINS, -(-genome.bins // STRETCHES))
    within = np.arange(genome.bins) - np.repeat(genome.offsets[:-1], np.diff(genome.offsets))
    return np.append(np.flatnonzero(within % width == 0), genome.bins)


def _departures(
    sample: int, differences: Vector, noise: Vector, edges: Indices, genome: Genome
) -> list[Departure]:
    """Take each chromosome's most significant region, and then search on both sides of it."""
    known = np.flatnonzero(np.isfinite(differences) & np.isfinite(noise))
    if len(known) < 2:
        return []
    # Steps between neighbours measure the noise, whatever whole chromosomes are off by.
    deviation = MAD_TO_DEVIATION * np.median(np.abs(np.diff(noise[known]))) / np.sqrt(2)
    owners = genome.chromosome_ids()[edges[known]]
    waiting = np.split(known, np.flatnonzero(np.diff(owners)) + 1)
    found = []
    while waiting:
        stretches = waiting.pop()
        start, stop = _departing_run(differences[stretches], deviation)
        if start == stop:
            continue
        waiting += [stretches[:start], stretches[stop:]]
        run = stretches[start:stop]
        lo = int(edges[run[0]])
        hi = int(edges[run[-1] + 1])
        name = genome.names[np.searchsorted(genome.offsets, lo, "right") - 1]
        region = f"{name}:{genome.starts[lo]:,}-{genome.ends[hi - 1]:,}"
        found.append(Departure(sample, region, float(np.exp(differences[run].mean())), hi - lo))
    return found


def _departing_run(values: Vector, deviation: float) -> tuple[int, int]:
    """Return the run that departs most, which is empty if none does."""
    start, stop, score = _strongest_run(values, np.log(LEAST_FACTOR))
    if not score > LEAST_SCORE * deviation:
        return 0, 0
    # In a long region that falls just short of the factor, chance takes some parts past it.
    first, last, _ = _strongest_run(values, 0.0)
    excess = abs(values[start:stop].mean() - values[first:last].mean())
    stands_out = excess * np.sqrt(stop - start) > LEAST_SCORE * deviation
    is_part = first <= start and stop <= last and not stands_out
    return (first, last) if is_part else (start, stop)


@kernel
def _strongest_run(values: Vector, least_mean: float) -> tuple[int, int, float]:
    """Of the runs with a mean this far from 0, find the one with the highest |sum| / √length."""
    best_start = best_stop = 0
    best_square = 0.0
    for start in range(len(values)):
        total = 0.0
        for last in range(start, len(values)):
            total += values[last]
            length = last + 1 - start
            if abs(total) >= least_mean * length and total * total > best_square * length:
                best_start = start
                best_stop = last + 1
                best_square = total * total / length
    return best_start, best_stop, best_square**0.5
