"""The figures of the page: one sheet of plots for a matrix, and an overview of many."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hicbalance._report import charts, maps, tracks
from hicbalance._report.axes import FONT, Sheet, dress, log_limits, log_ticks
from hicbalance._report.findings import Finding
from hicbalance._report.subject import Subject

# In inches. The layout is fixed, since Matplotlib's own takes longer than the drawing.
WIDTH, LEFT, RIGHT = 12.6, 1.65, 0.15
MAP, MAP_PITCH = 2.15, 3.08
TRACK, LANE, CHART, ABOVE, BELOW = 1.15, 0.24, 1.5, 0.42, 0.42
TONES = {
    "good": ("balanced", tracks.KEPT_COLOUR, "o"),
    "doubt": ("needs a look", "#e69f00", "s"),
    "plain": ("too fine for its depth", "#8a94a1", "v"),
    "bad": ("not balanced", "#d5400a", "X"),
}


def matrix_sheet(subject: Subject, *, with_sums: bool) -> Figure:
    """Draw the maps, then the tracks, then the charts; of each, what there is to show."""
    weighted = bool(subject.kept.any())
    pictures = subject.survey.pictures if subject.matrix else []
    rows = [(tracks.draw_coverage, TRACK)] if pictures else []
    if weighted and with_sums and pictures:
        rows.append((tracks.draw_balanced_sums, TRACK))
    if subject.record:
        lanes = np.count_nonzero(np.bincount(subject.reasons)[1:])
        rows.append((tracks.draw_masked, LANE * max(2, int(lanes))))
    if weighted:
        rows.append((tracks.draw_weights, TRACK))
    heights = [MAP + 0.35 if pictures else -ABOVE - BELOW, *(height for _, height in rows), CHART]
    total = sum(heights) + len(heights) * (ABOVE + BELOW) + 0.05
    figure = Sheet(figsize=(WIDTH, total))
    tops = total - ABOVE - np.cumsum([0, *np.add(heights, ABOVE + BELOW)])

    def place(row: int, left: float, width: float, height: float) -> Axes:
        bottom = (tops[row] - height) / total
        return figure.add_axes((left / WIDTH, bottom, width / WIDTH, height / total))

    states = (False, True)[: 1 + weighted]
    for k, picture in enumerate(pictures):
        left = 0.5 + k * len(states) * MAP_PITCH
        for balanced in states:
            ax = place(0, left + balanced * MAP_PITCH, MAP, MAP)
            maps.draw_map(ax, subject, picture, balanced=balanced)
        note = maps.describe_squares(picture, subject.genome)
        figure.text(left / WIDTH, (tops[0] - MAP - 0.58) / total, note, size=FONT, color="0.35")
    for row, (draw, height) in enumerate(rows, 1):
        draw(place(row, LEFT, WIDTH - LEFT - RIGHT, height), subject)
    width = (WIDTH - LEFT - RIGHT - 1.8) / 3
    lefts = LEFT + np.arange(3) * (width + 0.9)
    if pictures:
        charts.draw_cutoffs(place(len(rows) + 1, lefts[0], width, CHART), subject, "contacts")
        charts.draw_cutoffs(place(len(rows) + 1, lefts[1], width, CHART), subject, "partners")
    if subject.record and weighted:
        charts.draw_convergence(place(len(rows) + 1, lefts[2], width, CHART), subject.record)
    return figure


def overview_sheet(findings: Sequence[Finding]) -> Figure:
    """Plot the share of bins kept against depth, a dot for each matrix."""
    figure = Figure(figsize=(WIDTH, 3))
    ax = figure.add_axes((0.06, 0.16, 0.76, 0.73))
    depths = np.array([max(finding.pixels, 1) / finding.bins for finding in findings])
    shares = np.array([100 * finding.verdict.kept / finding.bins for finding in findings])
    tones = np.array([finding.tone for finding in findings])
    size = 6 if len(findings) < 300 else 3
    for tone, (label, colour, marker) in TONES.items():
        if (chosen := tones == tone).any():
            label = f"{label} ({chosen.sum():,})"
            ax.plot(
                depths[chosen], shares[chosen], marker, color=colour, ms=size, mew=0, label=label
            )
    lo, hi = log_limits(depths)
    ax.set(xscale="log", xlim=(lo, hi), ylim=(-4, 104), xlabel="non-zero pixels per bin")
    log_ticks(ax.xaxis, lo, hi)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=FONT + 1, frameon=False)
    dress(ax, "Bins kept against depth, a dot for each matrix", "bins kept (%)")
    return figure
