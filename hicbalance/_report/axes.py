"""Axes that stay legible for any genome and any range of values."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import StepPatch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from hicbalance._arrays import Indices, Vector
from hicbalance._balance.display import unit_for
from hicbalance._balance.genome import Genome
from hicbalance._report.text import shorten, show_number, valid_unicode

POINTS_PER_INCH = 72
FONT_POINTS = 8.5
DIGIT_WIDTH_POINTS = 0.64 * FONT_POINTS
# Each position along a chromosome needs this much room for its label.
POINTS_PER_POSITION_TICK = 45
# A chromosome with a smaller share of the plot gets no name, and no borders, which would fill it.
MIN_MARKED_CHROMOSOME_SHARE = 1 / 200
# Longer labels on the left of a map would run into the plot beside it.
MAX_SIDE_LABEL_CHARACTERS = 5
# Values are clipped to this and its inverse, since Matplotlib's ticks overflow on a wider range.
MAX_PLOTTED_VALUE = 1e120
# A log axis spans at least this factor, so that rounding errors look as flat as they are.
MIN_LOG_AXIS_FACTOR = 4.0
# Names come from the user's file, and a dollar sign in one starts no formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


class Sheet(Figure):
    """A figure of the report. It is drawn once and never changed, so it can take shortcuts."""


class _Ticks(NamedTuple):
    places: list[float]  # In bins.
    labels: list[str]


def log_limits(values: Vector, min_factor: float = MIN_LOG_AXIS_FACTOR) -> tuple[float, float]:
    """Return the limits of a log axis that holds the values with a margin."""
    logs = np.zeros(1)
    if len(values):
        logs = np.log10(np.clip(values, 1 / MAX_PLOTTED_VALUE, MAX_PLOTTED_VALUE))
    span = max(1.12 * np.ptp(logs), np.log10(min_factor))
    middle = (logs.min() + logs.max()) / 2
    low = 10 ** (middle - span / 2)
    high = 10 ** (middle + span / 2)
    return float(low), float(high)


def log_ticks(axis: Axis, low: float, high: float) -> None:
    """Label a logarithmic axis with plain numbers."""
    axis.set_major_locator(log_locator(low, high))
    axis.set_major_formatter(FuncFormatter(lambda value, _: show_number(value)))
    axis.set_minor_locator(NullLocator())


def log_locator(low: float, high: float) -> MaxNLocator | LogLocator:
    """Choose ticks so that an axis has a few, whether it spans a factor of two or of a million."""
    if high < 8 * low:
        return MaxNLocator(4, steps=[1, 2, 5, 10])
    if high < 40 * low:
        return LogLocator(subs=(1, 2, 5), numticks=6)
    if high < 250 * low:
        return LogLocator(subs=(1, 3), numticks=6)
    return LogLocator(subs=(1,), numticks=6)


def set_log_x(ax: Axes, low: float, high: float) -> None:
    ax.set_xscale("log")
    ax.set_xlim(low, high)
    log_ticks(ax.xaxis, low, high)


def set_log_y(ax: Axes, low: float, high: float) -> None:
    ax.set_yscale("log")
    ax.set_ylim(low, high)
    log_ticks(ax.yaxis, low, high)


def style_axes(ax: Axes, title: str, ylabel: str = "") -> None:
    """Give a plot its title, and the fonts and the frame that all plots share."""
    # With no y given, Matplotlib lays out every tick label again to find the title's height.
    ax.set_title(title, loc="left", y=1, fontsize=FONT_POINTS + 1.5, fontweight="bold", **LITERAL)
    ax.set_ylabel(ylabel, fontsize=FONT_POINTS)
    ax.xaxis.label.set_fontsize(FONT_POINTS)
    ax.tick_params(labelsize=FONT_POINTS)
    ax.spines[["top", "right"]].set_visible(False)


def draw_bars(ax: Axes, edges: Any, bottoms: Any, tops: Vector, **style: Any) -> None:
    """Draw what `ax.stairs` does, without its slow search for limits. The caller sets those."""
    ax.add_artist(StepPatch(tops, edges, baseline=bottoms, lw=0, **style))


def draw_message(ax: Axes, message: str) -> None:
    """Put a sentence where there is nothing to plot."""
    ax.text(
        0.5,
        0.5,
        message,
        transform=ax.transAxes,
        ha="center",
        va="center",
        fontsize=FONT_POINTS + 1,
        color="0.35",
    )
    ax.set_yticks([])


def genome_axis(ax: Axes, genome: Genome, window: range, *, both: bool = False) -> None:
    """Mark positions or chromosomes along x, which counts bins. With `both`, mark y too."""
    edges = np.clip(genome.offsets, window.start, window.stop)
    sizes = np.diff(edges)
    present = np.flatnonzero(sizes)
    width_points = ax.bbox.width * POINTS_PER_INCH / ax.figure.dpi

    if len(present) == 1:
        name = genome.names[present[0]]
        ticks, title = _position_ticks(genome, window, name, width_points)
    else:
        marked = present[sizes[present] >= MIN_MARKED_CHROMOSOME_SHARE * len(window)]
        starts = edges[marked]
        ends = edges[marked + 1]
        names = [_contig_label(genome.names[index]) for index in marked]
        ticks = _name_ticks((starts + ends) / 2, names, len(window) / width_points)
        title = "chromosome"
        if len(ticks.labels) < len(present):
            title = f"{len(present):,} chromosomes or contigs"
        _draw_borders(ax, np.setdiff1d([starts, ends], [window.start, window.stop]), both)

    ax.set_xlim(window.start, window.stop)
    ax.set_xlabel(title, **LITERAL)
    if both:
        ax.set_ylim(window.stop, window.start)
    _set_ticks(ax, ticks, both)


def _contig_label(name: str) -> str:
    return shorten(valid_unicode(name))


def _draw_borders(ax: Axes, borders: Indices, both: bool) -> None:
    style: dict[str, Any] = {"color": "0.3", "alpha": 0.3, "linewidth": 0.4}
    ax.vlines(borders, 0, 1, transform=ax.get_xaxis_transform(), **style)
    if both:
        ax.hlines(borders, 0, 1, transform=ax.get_yaxis_transform(), **style)


def _set_ticks(ax: Axes, ticks: _Ticks, both: bool) -> None:
    longest = max(map(len, ticks.labels), default=0)
    labels_y = both and longest <= MAX_SIDE_LABEL_CHARACTERS
    if isinstance(ax.figure, Sheet):
        ax.add_artist(_QuickLabels(ticks, labels_y))
        ax.xaxis.labelpad = FONT_POINTS + 7
        ticks = _Ticks([], [])
    ax.set_xticks(ticks.places, ticks.labels, **LITERAL)
    if labels_y:
        ax.set_yticks(ticks.places, ticks.labels, **LITERAL)
    elif both:
        ax.set_yticks([], [], **LITERAL)


class _QuickLabels(Artist):
    """Draws the labels of an axis without ticks, each of which takes Matplotlib milliseconds."""

    def __init__(self, ticks: _Ticks, labels_y: bool) -> None:
        super().__init__()
        self._ticks = ticks
        self._labels_y = labels_y

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        context = renderer.new_gc()
        font = FontProperties(size=FONT_POINTS)
        point = renderer.points_to_pixels(1)
        # The renderer counts the y of a text from the top, and the axes count from the bottom.
        below_axes = renderer.height - ax.bbox.y0 + (FONT_POINTS + 3) * point
        left_of_axes = ax.bbox.x0 - 4 * point
        places, labels = self._ticks
        on_diagonal = ax.transData.transform(np.column_stack([places, places]))
        for (x, y), label in zip(on_diagonal, labels, strict=True):
            width, height, _ = renderer.get_text_width_height_descent(label, font, False)
            renderer.draw_text(context, x - width / 2, below_axes, label, font, 0)
            if self._labels_y:
                baseline = renderer.height - y + height / 2
                renderer.draw_text(context, left_of_axes - width, baseline, label, font, 0)


def _position_ticks(
    genome: Genome, window: range, name: str, width_points: float
) -> tuple[_Ticks, str]:
    """Return ticks at round positions within one chromosome, and the title of the axis."""
    bounds = np.append(genome.starts[window.start : window.stop], genome.ends[window.stop - 1])
    first = bounds[0]
    last = bounds[-1]
    if name:
        bp_per_unit, unit = unit_for(last)
        title = f"{_contig_label(name)} ({unit})"
    else:  # A bare array has no coordinates.
        bp_per_unit = 1
        title = "bin"

    max_ticks = max(2, int(width_points / POINTS_PER_POSITION_TICK))
    locator = MaxNLocator(max_ticks, steps=[1, 2, 5, 10], integer=True)
    positions = np.array(locator.tick_values(first, last))
    positions = positions[(positions >= first) & (positions <= last)]
    places = np.interp(positions, bounds, np.arange(window.start, window.stop + 1))
    labels = [f"{position / bp_per_unit:,.10g}" for position in positions]
    return _Ticks(places.tolist(), labels), title


def _name_ticks(middles: Vector, names: list[str], bins_per_point: float) -> _Ticks:
    """Label chromosomes with their names, without "chr" if that lets more of them fit."""
    bare_names = [name.removeprefix("chr") or name for name in names]
    whole = _ticks_that_fit(middles, names, bins_per_point)
    bare = _ticks_that_fit(middles, bare_names, bins_per_point)
    return bare if len(bare.labels) > len(whole.labels) else whole


def _ticks_that_fit(middles: Vector, labels: list[str], bins_per_point: float) -> _Ticks:
    """Go from left to right, and skip each label that would touch the one before it."""
    ticks = _Ticks([], [])
    first_free = -np.inf
    for middle, label in zip(middles.tolist(), labels, strict=True):
        width = (len(label) + 0.8) * DIGIT_WIDTH_POINTS * bins_per_point
        if middle - width / 2 >= first_free:
            ticks.places.append(middle)
            ticks.labels.append(label)
            first_free = middle + width / 2
    return ticks
