"""Plots along the genome: coverage, masked bins, weights and balanced row sums."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hicbalance._arrays import Bytes, Indices, Vector, median
from hicbalance._balance.filters import FILTERS, Cutoff
from hicbalance._balance.reasons import Reason
from hicbalance._errors import flag
from hicbalance._report.axes import FONT, bars, dress, genome_axis, log_limits, log_ticks, say
from hicbalance._report.subject import Subject

COLUMNS, LEVELS = 1400, 120  # About the dots that a track has on the page.
STRETCHES = 700
LOWEST_BAR = 0.08  # So that one masked bin among thousands still shows.
FEW = 20  # So few low bars would be overlooked, and get a pointer each.
NORMAL_90 = 1.645  # Standard errors on each side.
KEPT_COLOUR = "#4a86b8"
# After Okabe and Ito's palette, which colour-blind readers can tell apart.
LOOKS: dict[int, tuple[str, str]] = {
    Reason.KEPT: ("kept", KEPT_COLOUR),
    Reason.EMPTY: ("no contacts", "#8c8c8c"),
    Reason.FEW_PARTNERS: ("few partners", "#e69f00"),
    Reason.LOW_COUNT: ("low count", "#009e73"),
    Reason.MAD: ("low coverage", "#d5400a"),
    Reason.BLACKLISTED: ("blacklisted", "#000000"),
    Reason.OUTSIDE: ("not included", "#c4bfa0"),
    Reason.UNBALANCEABLE: ("unbalanceable", "#cc79a7"),
    Reason.NO_TARGET: ("no target", "#7a5230"),
    Reason.NO_SOLUTION: ("no solution", "#56b4e9"),
    Reason.IMPROBABLE: ("improbably few", "#b8860b"),
    Reason.SHARED: ("masked in another", "#f0e442"),
    Reason.MAD_HIGH: ("high coverage", "#8b008b"),
    Reason.UNRECORDED: ("unknown reason", "#6a3d9a"),
    Reason.OFF_TARGET: ("off target", "#a0c8c4"),
    Reason.ABSENT: ("absent chromosome", "#2f4f4f"),
    Reason.FAINT: ("too faint for KR", "#006400"),
}


def dashes(cutoff: Cutoff) -> str:
    return {"min_count": "-.", "min_percentile": ":", "mad_high": "-"}.get(cutoff.option, "--")


def name_cutoff(cutoff: Cutoff, subject: Subject) -> str:
    setting = flag(cutoff.option, getattr(subject.problem.options, cutoff.option))
    return f"{'cutoff' if subject.record else 'default'}: {setting}"


def draw_coverage(ax: Axes, subject: Subject) -> None:
    sums = subject.survey.coverage.sums
    cutoffs = [c for c in subject.filtered.cutoffs if FILTERS[c.option].unit == "contacts"]
    marks = [value for cutoff in cutoffs for value in (cutoff.least, cutoff.most)]
    _dots(ax, subject, sums, marks, subject.reasons)
    for cutoff in cutoffs:
        label = name_cutoff(cutoff, subject)
        style: dict[str, Any] = {"color": "k", "lw": 0.9, "ls": dashes(cutoff), "zorder": 3}
        if cutoff.option.startswith("mad_"):
            limits = subject.mad_cutoffs(cutoff.option)
            starts = np.unique(subject.genome.offsets[:-1].clip(max=len(sums) - 1))
            if subject.problem.targets is not None:
                starts = np.arange(len(sums))
            starts = starts[np.unique(starts * STRETCHES // len(sums), return_index=True)[1]]
            ends = np.append(starts[1:], len(sums))
            # Where contigs share a dot, the one in its middle speaks for them.
            ax.hlines(limits[(starts + ends) // 2], starts, ends, label=label, **style)
        else:
            ax.axhline(cutoff.least, label=label, **style)
    if not sums.any():
        say(ax, "No bin has contacts outside the ignored diagonals.")
    _finish(ax, subject, "Coverage before balancing", "contacts per bin")


def draw_weights(ax: Axes, subject: Subject) -> None:
    assert subject.record is not None
    weights = np.where(subject.kept, subject.record.weights, 0)
    band = None if subject.record.stderr is None else _band(ax, weights, subject.record.stderr)
    _dots(ax, subject, weights, band)
    if not subject.kept.any():
        say(ax, "No bin has a weight.")
    _finish(ax, subject, "Weights", "divisive weight" if subject.convention.divisive else "weight")


def _band(ax: Axes, weights: Vector, stderr: Vector) -> list[float]:
    """Shade each weight's 90% interval, or the typical one of a stretch. Return their range."""
    if not (known := (weights > 0) & np.isfinite(stderr)).any():
        return []
    edges = np.append(np.arange(0, len(weights), -(-len(weights) // STRETCHES)), len(weights))
    logs = np.log(weights, np.zeros(len(weights)), where=known)
    sizes, centre, error = (
        np.add.reduceat(np.where(known, values, 0.0), edges[:-1]) for values in (1, logs, stderr)
    )
    with np.errstate(invalid="ignore", over="ignore"):
        low, high = (np.exp((centre + side * NORMAL_90 * error) / sizes) for side in (-1, 1))
    label = "90% interval" if len(sizes) == len(weights) else "90% interval of a typical bin"
    corners = edges.repeat(2)[1:-1], low.repeat(2), high.repeat(2)
    ax.fill_between(*corners, color="#e69f00", alpha=0.45, lw=0, zorder=3, label=label)
    return [float(np.nanmin(low)), float(np.nanmax(high))]


def draw_balanced_sums(ax: Axes, subject: Subject) -> None:
    _dots(ax, subject, subject.balanced_sums(), least_span=1.1)  # An error of 1% must show.
    _finish(ax, subject, "Coverage after balancing", "balanced row sum")


def draw_masked(ax: Axes, subject: Subject) -> None:
    """Draw a lane for each reason, filled by the share of each stretch that it masks."""
    reasons = subject.reasons
    edges = np.append(np.arange(0, len(reasons), -(-len(reasons) // STRETCHES)), len(reasons))
    counts = np.bincount(reasons)
    codes = np.flatnonzero(counts[1:]) + 1
    for lane, code in enumerate(codes[::-1]):
        share = np.add.reduceat(reasons == code, edges[:-1], dtype=np.int64) / np.diff(edges)
        height = 0.85 * np.where(share > 0, np.maximum(share, LOWEST_BAR), 0)
        label, colour = LOOKS[code]
        ax.axhspan(lane, lane + 0.85, color="0.95", lw=0, zorder=0)
        bars(ax, edges, lane, lane + height, color=colour, gid=label)
        if len(hits := np.flatnonzero(share)) <= FEW and share.max() < 0.3:
            middles = (edges[hits] + edges[hits + 1]) / 2
            ax.plot(middles, np.full(len(hits), lane + 0.5), "v", color=colour, ms=4)
    labels = [f"{LOOKS[code][0]} ({counts[code]:,})" for code in codes[::-1]]
    ax.set_yticks(np.arange(len(codes)) + 0.42, labels)
    ax.set_ylim(0, max(1, len(codes)))
    ax.tick_params(axis="y", length=0)
    if not len(codes):
        say(ax, "No bin is masked.")
    masked = int(counts[1:].sum())
    _finish(ax, subject, f"Masked bins by reason: {masked:,} of {len(reasons):,}")


def _dots(
    ax: Axes,
    subject: Subject,
    values: Vector,
    marks: list[float] | None = None,
    codes: Bytes | None = None,
    least_span: float = 4.0,
) -> None:
    """Plot the positive values on a log scale that also holds `marks`, coloured by `codes`."""
    shown = np.flatnonzero(values > 0)
    lo, hi = log_limits(np.append(values[shown], marks or []), least_span)
    size = 3.5 if len(values) < 400 else 2.2 if len(values) < 10_000 else 1.3
    for code in [0] if codes is None else np.unique(codes[shown]):
        bins = shown if codes is None else shown[codes[shown] == code]
        bins = _thin(bins, values, lo, hi)
        label, colour = LOOKS[code]
        (line,) = ax.plot(bins + 0.5, values[bins].clip(lo, hi), "o", color=colour, ms=size, mew=0)
        if codes is not None and subject.record:
            line.set_label(label)
    if len(values) > 20 * COLUMNS and len(shown):
        _trend(ax, values)
    ax.set_yscale("log")
    ax.set_ylim(lo, hi)
    log_ticks(ax.yaxis, lo, hi)


def _thin(bins: Indices, values: Vector, lo: float, hi: float) -> Indices:
    """Drop the dots that others would hide. Unlike a sample, this loses no outlier."""
    if len(values) <= 10 * COLUMNS:
        return bins
    levels = np.log(values[bins].clip(lo, hi) / lo) / np.log(hi / lo) * LEVELS
    grid = np.full((COLUMNS, LEVELS + 1), -1)
    grid[bins * COLUMNS // len(values), levels.astype(np.int64)] = bins
    return grid[grid >= 0]


def _trend(ax: Axes, values: Vector) -> None:
    """Draw a running median, since a crowd of dots hides where most of them lie."""
    edges = np.linspace(0, len(values), STRETCHES + 1).astype(np.int64)
    parts = (part[part > 0] for part in np.split(values, edges[1:-1]))
    medians = [median(part) for part in parts]
    ax.plot((edges[:-1] + edges[1:]) / 2, medians, color="#0b2a4a", lw=0.8, label="median")


def _finish(ax: Axes, subject: Subject, title: str, ylabel: str = "") -> None:
    genome_axis(ax, subject.genome, range(subject.genome.bins))
    dress(ax, title, ylabel)
    if entries := len(ax.get_legend_handles_labels()[1]):
        ax.legend(
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=min(entries, 6),
            fontsize=FONT,
            frameon=False,
            borderaxespad=0,
            markerscale=2.5,
            columnspacing=1,
            handletextpad=0.3,
        )
