"""Draw the plots along the genome: coverage, masked bins, weights and balanced row sums.

A stretch is a run of neighbouring bins that a plot sums up in one value.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from hicbalance._arrays import Bytes, Indices, Vector, median
from hicbalance._balance.filters import FILTERS, Cutoff
from hicbalance._balance.reasons import Reason
from hicbalance._errors import flag
from hicbalance._report.axes import (
    FONT_POINTS,
    MIN_LOG_AXIS_FACTOR,
    draw_bars,
    draw_message,
    genome_axis,
    log_limits,
    set_log_y,
    style_axes,
)
from hicbalance._report.subject import Subject

# A track has room for about this many dots on the page.
TRACK_WIDTH_DOTS = 1400
TRACK_HEIGHT_DOTS = 120
# With no more stretches than this, each is about two dots wide.
MAX_TRACK_STRETCHES = 700
# With more bins than this most dots are hidden, and drawing them only takes time.
MAX_BINS_DRAWN_IN_FULL = 10 * TRACK_WIDTH_DOTS
# With more bins than this the dots hide where most of them lie, so their median is drawn too.
MAX_BINS_WITHOUT_MEDIAN = 20 * TRACK_WIDTH_DOTS

# The lanes of masked bins are 1 apart, and this high.
LANE_HEIGHT = 0.85
# A bar fills at least this share of its lane, so that one masked bin among thousands still shows.
MIN_BAR_SHARE = 0.08
# So few bars that are so low would be overlooked, and get a pointer each.
MAX_POINTED_BARS = 20
MAX_POINTED_BAR_SHARE = 0.3

# A 90% interval reaches this many standard errors to each side.
STANDARD_ERRORS_FOR_90 = 1.645
# The axis of the row sums may span as little as this factor, so that an error of 1% shows.
MIN_ROW_SUM_AXIS_FACTOR = 1.1


class Look(NamedTuple):
    label: str
    colour: str


KEPT_COLOUR = "#4a86b8"
# The colours follow Okabe and Ito's palette, which colour-blind readers can tell apart.
LOOKS: dict[int, Look] = {
    Reason.KEPT: Look("kept", KEPT_COLOUR),
    Reason.EMPTY: Look("no contacts", "#8c8c8c"),
    Reason.FEW_PARTNERS: Look("few partners", "#e69f00"),
    Reason.LOW_COUNT: Look("low count", "#009e73"),
    Reason.MAD: Look("low coverage", "#d5400a"),
    Reason.BLACKLISTED: Look("blacklisted", "#000000"),
    Reason.OUTSIDE: Look("not included", "#c4bfa0"),
    Reason.UNBALANCEABLE: Look("unbalanceable", "#cc79a7"),
    Reason.NO_TARGET: Look("no target", "#7a5230"),
    Reason.NO_SOLUTION: Look("no solution", "#56b4e9"),
    Reason.IMPROBABLE: Look("improbably few", "#b8860b"),
    Reason.SHARED: Look("masked in another", "#f0e442"),
    Reason.MAD_HIGH: Look("high coverage", "#8b008b"),
    Reason.UNRECORDED: Look("unknown reason", "#6a3d9a"),
    Reason.OFF_TARGET: Look("off target", "#a0c8c4"),
    Reason.ABSENT: Look("absent chromosome", "#2f4f4f"),
    Reason.FAINT: Look("too faint for KR", "#006400"),
}
_CUTOFF_DASHES = {"min_count": "-.", "min_percentile": ":", "mad_high": "-"}


def cutoffs_in(subject: Subject, unit: str) -> list[Cutoff]:
    """Return the cutoffs of the filters that count "contacts", or those that count "partners"."""
    return [cutoff for cutoff in subject.filtered.cutoffs if FILTERS[cutoff.option].unit == unit]


def cutoff_style(cutoff: Cutoff, subject: Subject) -> dict[str, Any]:
    """Return the look of a cutoff's line, and its label for the legend."""
    setting = flag(cutoff.option, getattr(subject.problem.options, cutoff.option))
    # A matrix without weights is shown with the cutoffs that balancing it would use.
    kind = "cutoff" if subject.record else "default"
    dashes = _CUTOFF_DASHES.get(cutoff.option, "--")
    return {"label": f"{kind}: {setting}", "color": "k", "lw": 0.9, "ls": dashes}


def draw_coverage(ax: Axes, subject: Subject) -> None:
    sums = subject.survey.coverage.sums
    cutoffs = cutoffs_in(subject, "contacts")
    heights = [height for cutoff in cutoffs for height in (cutoff.least, cutoff.most)]
    _draw_dots(ax, subject, sums, also_show=heights, reasons=subject.reasons)
    for cutoff in cutoffs:
        style = cutoff_style(cutoff, subject) | {"zorder": 3}
        if cutoff.option.startswith("mad_"):
            _draw_mad_cutoff(ax, subject, cutoff, style)
        else:
            ax.axhline(cutoff.least, **style)
    if not sums.any():
        draw_message(ax, "No bin has contacts outside the ignored diagonals.")
    _finish_track(ax, subject, "Coverage before balancing", "contacts per bin")


def _draw_mad_cutoff(ax: Axes, subject: Subject, cutoff: Cutoff, style: dict[str, Any]) -> None:
    """Draw a cutoff that differs between chromosomes, and with targets between bins."""
    bins = subject.genome.bins
    heights = subject.mad_cutoffs(cutoff.option)
    if subject.problem.targets is None:
        starts = np.unique(subject.genome.offsets[:-1].clip(max=bins - 1))
    else:
        starts = np.arange(bins)
    # Where several contigs share a stretch, it gets one line at the height of its middle bin.
    _, first_in_stretch = np.unique(starts * MAX_TRACK_STRETCHES // bins, return_index=True)
    starts = starts[first_in_stretch]
    ends = np.append(starts[1:], bins)
    ax.hlines(heights[(starts + ends) // 2], starts, ends, **style)


def draw_weights(ax: Axes, subject: Subject) -> None:
    record = subject.record
    assert record is not None
    weights = np.where(subject.kept, record.weights, 0)
    band_limits = []
    if record.stderr is not None:
        band_limits = _draw_error_band(ax, weights, record.stderr)
    _draw_dots(ax, subject, weights, also_show=band_limits)
    if not subject.kept.any():
        draw_message(ax, "No bin has a weight.")
    ylabel = "divisive weight" if subject.convention.divisive else "weight"
    _finish_track(ax, subject, "Weights", ylabel)


def _draw_error_band(ax: Axes, weights: Vector, stderr: Vector) -> list[float]:
    """Shade the 90% interval of a typical weight in each stretch. Return the band's extremes."""
    known = (weights > 0) & np.isfinite(stderr)
    if not known.any():
        return []
    edges = _stretch_edges(len(weights))

    def sum_by_stretch(values: Vector | float) -> Vector:
        return np.add.reduceat(np.where(known, values, 0.0), edges[:-1])

    counts = sum_by_stretch(1.0)
    log_sums = sum_by_stretch(np.log(weights, np.zeros(len(weights)), where=known))
    margins = STANDARD_ERRORS_FOR_90 * sum_by_stretch(stderr)
    with np.errstate(invalid="ignore", over="ignore"):
        low = np.exp((log_sums - margins) / counts)
        high = np.exp((log_sums + margins) / counts)

    label = "90% interval" if len(counts) == len(weights) else "90% interval of a typical bin"
    # Each value stands at both ends of its stretch, so the band goes in steps.
    ends = edges.repeat(2)[1:-1]
    style: dict[str, Any] = {"color": "#e69f00", "alpha": 0.45, "lw": 0, "zorder": 3}
    ax.fill_between(ends, low.repeat(2), high.repeat(2), label=label, **style)
    return [float(np.nanmin(low)), float(np.nanmax(high))]


def draw_balanced_sums(ax: Axes, subject: Subject) -> None:
    _draw_dots(ax, subject, subject.balanced_sums(), min_factor=MIN_ROW_SUM_AXIS_FACTOR)
    _finish_track(ax, subject, "Coverage after balancing", "balanced row sum")


def draw_masked(ax: Axes, subject: Subject) -> None:
    """Draw a lane for each reason, filled by the share of each stretch that it masks."""
    reasons = subject.reasons
    edges = _stretch_edges(len(reasons))
    counts = np.bincount(reasons)
    # Lanes count from the bottom, and the first reason is to be at the top.
    lanes = [reason for reason in np.flatnonzero(counts)[::-1] if reason != Reason.KEPT]
    for lane, reason in enumerate(lanes):
        masked = np.add.reduceat(reasons == reason, edges[:-1], dtype=np.int64)
        _draw_lane(ax, lane, edges, masked / np.diff(edges), LOOKS[reason])

    labels = [f"{LOOKS[reason].label} ({counts[reason]:,})" for reason in lanes]
    ax.set_yticks(np.arange(len(lanes)) + 0.42, labels)
    ax.set_ylim(0, max(1, len(lanes)))
    ax.tick_params(axis="y", length=0)
    if not lanes:
        draw_message(ax, "No bin is masked.")
    total = len(reasons) - counts[Reason.KEPT]
    _finish_track(ax, subject, f"Masked bins by reason: {total:,} of {len(reasons):,}")


def _draw_lane(ax: Axes, lane: int, edges: Indices, shares: Vector, look: Look) -> None:
    heights = LANE_HEIGHT * np.where(shares > 0, np.maximum(shares, MIN_BAR_SHARE), 0)
    ax.axhspan(lane, lane + LANE_HEIGHT, color="0.95", lw=0, zorder=0)
    draw_bars(ax, edges, lane, lane + heights, color=look.colour, gid=look.label)
    bars = np.flatnonzero(shares)
    if len(bars) <= MAX_POINTED_BARS and shares.max() < MAX_POINTED_BAR_SHARE:
        middles = (edges[bars] + edges[bars + 1]) / 2
        ax.plot(middles, np.full(len(bars), lane + 0.5), "v", color=look.colour, ms=4)


def _stretch_edges(bins: int) -> Indices:
    width = math.ceil(bins / MAX_TRACK_STRETCHES)
    return np.append(np.arange(0, bins, width), bins)


def _draw_dots(
    ax: Axes,
    subject: Subject,
    values: Vector,
    *,
    also_show: Sequence[float] = (),
    reasons: Bytes | None = None,
    min_factor: float = MIN_LOG_AXIS_FACTOR,
) -> None:
    """Plot the positive values on a log axis that also holds `also_show`, coloured by `reasons`."""
    positive = np.flatnonzero(values > 0)
    low, high = log_limits(np.append(values[positive], also_show), min_factor)
    size = _dot_points(len(values))

    def plot(bins: Indices, colour: str) -> Any:
        bins = _visible_bins(bins, values, low, high)
        (line,) = ax.plot(bins + 0.5, values[bins].clip(low, high), "o", c=colour, ms=size, mew=0)
        return line

    if reasons is None:
        plot(positive, KEPT_COLOUR)
    else:
        for reason in np.unique(reasons[positive]):
            line = plot(positive[reasons[positive] == reason], LOOKS[reason].colour)
            if subject.record:
                line.set_label(LOOKS[reason].label)
    if len(values) > MAX_BINS_WITHOUT_MEDIAN and len(positive):
        _draw_running_median(ax, values)
    set_log_y(ax, low, high)


def _dot_points(bins: int) -> float:
    """Return the size of a dot, which is smaller where there are more of them."""
    if bins < 400:
        return 3.5
    return 2.2 if bins < 10_000 else 1.3


def _visible_bins(bins: Indices, values: Vector, low: float, high: float) -> Indices:
    """Keep one bin for each dot of the page. Unlike a random sample, this loses no outlier."""
    if len(values) <= MAX_BINS_DRAWN_IN_FULL:
        return bins
    heights = np.log(values[bins].clip(low, high) / low) / np.log(high / low) * TRACK_HEIGHT_DOTS
    columns = bins * TRACK_WIDTH_DOTS // len(values)
    bin_at_dot = np.full((TRACK_WIDTH_DOTS, TRACK_HEIGHT_DOTS + 1), -1)
    bin_at_dot[columns, heights.astype(np.int64)] = bins
    return bin_at_dot[bin_at_dot >= 0]


def _draw_running_median(ax: Axes, values: Vector) -> None:
    edges = np.linspace(0, len(values), MAX_TRACK_STRETCHES + 1).astype(np.int64)
    medians = [median(stretch[stretch > 0]) for stretch in np.split(values, edges[1:-1])]
    middles = (edges[:-1] + edges[1:]) / 2
    ax.plot(middles, medians, color="#0b2a4a", lw=0.8, label="median")


def _finish_track(ax: Axes, subject: Subject, title: str, ylabel: str = "") -> None:
    genome_axis(ax, subject.genome, range(subject.genome.bins))
    style_axes(ax, title, ylabel)
    _, labels = ax.get_legend_handles_labels()
    if labels:
        ax.legend(
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=min(len(labels), 6),
            fontsize=FONT_POINTS,
            frameon=False,
            borderaxespad=0,
            markerscale=2.5,
            columnspacing=1,
            handletextpad=0.3,
        )
