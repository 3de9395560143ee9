"""Lay out the figures on balancing: all the plots of one matrix, and an overview of many."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hicbalance._report import charts, maps, tracks
from hicbalance._report.axes import FONT_POINTS, Sheet, log_limits, set_log_x, style_axes
from hicbalance._report.findings import Finding
from hicbalance._report.subject import Picture, Subject

# These lengths are in inches. The layout is fixed, since Matplotlib's takes longer than drawing.
FIGURE_WIDTH = 12.6
LEFT_MARGIN = 1.65
RIGHT_MARGIN = 0.15
BOTTOM_MARGIN = 0.05
TRACK_WIDTH = FIGURE_WIDTH - LEFT_MARGIN - RIGHT_MARGIN
ROOM_FOR_TITLE = 0.42  # Above each row of plots.
ROOM_FOR_LABELS = 0.42  # Below each row of plots.
MAP_SIDE = 2.15
MAP_LEFT_MARGIN = 0.5
MAP_PITCH = 3.08  # From the left of one map to the left of the next.
ROOM_FOR_MAP_NOTE = 0.35
MAP_NOTE_DROP = 0.58  # From the bottom of a map to the baseline of its note.
TRACK_HEIGHT = 1.15
HEIGHT_PER_LANE = 0.24
CHART_HEIGHT = 1.5
CHART_GAP = 0.9

# With more matrices than this, the dots of the overview are smaller.
MAX_LARGE_DOTS = 299


class _Marker(NamedTuple):
    label: str
    colour: str
    shape: str


_MARKERS = {
    "good": _Marker("balanced", tracks.KEPT_COLOUR, "o"),
    "doubt": _Marker("needs a look", "#e69f00", "s"),
    "plain": _Marker("too fine for its depth", "#8a94a1", "v"),
    "bad": _Marker("not balanced", "#d5400a", "X"),
}


class _Track(NamedTuple):
    draw: Callable[[Axes, Subject], None]
    height: float


class _Rows:
    """A figure that is filled with rows of plots of these heights, from the top down."""

    def __init__(self, heights: Sequence[float]) -> None:
        margins = len(heights) * (ROOM_FOR_TITLE + ROOM_FOR_LABELS) + BOTTOM_MARGIN
        self._height = sum(heights) + margins
        self._heights = iter(heights)
        self._top = self._height - ROOM_FOR_TITLE
        self.figure = Sheet(figsize=(FIGURE_WIDTH, self._height))

    def add_axes(self, left: float, width: float, height: float) -> Axes:
        """Add a plot that hangs from the top of the current row."""
        x = left / FIGURE_WIDTH
        y = (self._top - height) / self._height
        return self.figure.add_axes((x, y, width / FIGURE_WIDTH, height / self._height))

    def add_note(self, left: float, below_top: float, text: str) -> None:
        y = (self._top - below_top) / self._height
        self.figure.text(left / FIGURE_WIDTH, y, text, size=FONT_POINTS, color="0.35")

    def end_row(self) -> None:
        self._top -= next(self._heights) + ROOM_FOR_LABELS + ROOM_FOR_TITLE


def matrix_figure(subject: Subject, *, with_sums: bool) -> Figure:
    """Draw a row of maps, then the tracks, then a row of charts, as far as there are data."""
    pictures = subject.survey.pictures if subject.matrix else []
    chosen_tracks = _choose_tracks(subject, with_sums)
    heights = [track.height for track in chosen_tracks] + [CHART_HEIGHT]
    if pictures:
        heights.insert(0, MAP_SIDE + ROOM_FOR_MAP_NOTE)

    rows = _Rows(heights)
    if pictures:
        _draw_maps(rows, subject, pictures)
        rows.end_row()
    for track in chosen_tracks:
        track.draw(rows.add_axes(LEFT_MARGIN, TRACK_WIDTH, track.height), subject)
        rows.end_row()
    _draw_charts(rows, subject)
    return rows.figure


def _choose_tracks(subject: Subject, with_sums: bool) -> list[_Track]:
    has_weights = bool(subject.kept.any())
    chosen = []
    if subject.matrix:
        chosen.append(_Track(tracks.draw_coverage, TRACK_HEIGHT))
        if has_weights and with_sums:
            chosen.append(_Track(tracks.draw_balanced_sums, TRACK_HEIGHT))
    if subject.record:
        lanes = int(np.count_nonzero(np.bincount(subject.reasons)[1:]))
        chosen.append(_Track(tracks.draw_masked, HEIGHT_PER_LANE * max(2, lanes)))
    if has_weights:
        chosen.append(_Track(tracks.draw_weights, TRACK_HEIGHT))
    return chosen


def _draw_maps(rows: _Rows, subject: Subject, pictures: Sequence[Picture]) -> None:
    left = MAP_LEFT_MARGIN
    for picture in pictures:
        note = maps.describe_squares(picture, subject.genome)
        rows.add_note(left, MAP_SIDE + MAP_NOTE_DROP, note)
        maps.draw_map(rows.add_axes(left, MAP_SIDE, MAP_SIDE), subject, picture, balanced=False)
        left += MAP_PITCH
        if subject.kept.any():
            maps.draw_map(rows.add_axes(left, MAP_SIDE, MAP_SIDE), subject, picture, balanced=True)
            left += MAP_PITCH


def _draw_charts(rows: _Rows, subject: Subject) -> None:
    width = (TRACK_WIDTH - 2 * CHART_GAP) / 3

    def axes_in(column: int) -> Axes:
        return rows.add_axes(LEFT_MARGIN + column * (width + CHART_GAP), width, CHART_HEIGHT)

    if subject.matrix:
        charts.draw_cutoffs(axes_in(0), subject, "contacts")
        charts.draw_cutoffs(axes_in(1), subject, "partners")
    if subject.record and subject.kept.any():
        charts.draw_convergence(axes_in(2), subject.record)


def overview_figure(findings: Sequence[Finding]) -> Figure:
    """Plot the share of bins kept against depth, with a dot for each matrix."""
    figure = Figure(figsize=(FIGURE_WIDTH, 3))
    ax = figure.add_axes((0.06, 0.16, 0.76, 0.73))
    depths = np.array([max(finding.pixels, 1) / finding.bins for finding in findings])
    percent_kept = np.array([100 * finding.verdict.kept / finding.bins for finding in findings])
    tones = np.array([finding.tone for finding in findings])
    size = 6 if len(findings) <= MAX_LARGE_DOTS else 3
    for tone, marker in _MARKERS.items():
        chosen = tones == tone
        if chosen.any():
            ax.plot(
                depths[chosen],
                percent_kept[chosen],
                marker.shape,
                color=marker.colour,
                ms=size,
                mew=0,
                label=f"{marker.label} ({chosen.sum():,})",
            )
    set_log_x(ax, *log_limits(depths))
    ax.set_xlabel("non-zero pixels per bin")
    ax.set_ylim(-4, 104)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=FONT_POINTS + 1, frameon=False)
    style_axes(ax, "Bins kept against depth, a dot for each matrix", "bins kept (%)")
    return figure
