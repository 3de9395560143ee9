"""Axes that stay legible for any genome and any range of values."""

import re
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import StepPatch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from hicbalance._arrays import Vector
from hicbalance._balance.genome import Genome

FONT = 8.5
LETTER = 0.64 * FONT  # The width of a digit, in points.
LONGEST_NAME = 24
THINNEST = 1 / 200  # Borders between smaller chromosomes would fill the plot.
EXTREME = 1e120  # Matplotlib's ticks overflow on a much wider range.
# Names come from the user's file, and a dollar sign in one starts no formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def shorten(text: str, most: int = LONGEST_NAME) -> str:
    """Cut the middle out of a long name, since either end may tell it from the next."""
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def shorten_apart(texts: list[str], most: int = LONGEST_NAME) -> list[str]:
    """Shorten names that stand side by side, first by the words that all start or end with."""
    if max(map(len, texts)) <= most:
        return texts
    if len(texts) == 1:
        return [shorten(texts[0], most)]
    words = [re.findall(r"[^\W_]+|.", text, re.DOTALL) for text in texts]
    for end in (0, -1):
        while min(map(len, words)) > 1 and len({own[end] for own in words}) == 1:
            for own in words:
                del own[end]
    return [shorten("".join(own), most) for own in words]


def unit_for(length: float) -> tuple[int, str]:
    return (10**6, "Mb") if length >= 1e6 else (10**3, "kb") if length >= 1e3 else (1, "bp")


def show_length(length: int) -> str:
    size, unit = unit_for(length)
    return f"{length / size:.10g} {unit}"


def show_number(value: float, _: object = None) -> str:
    if 1 <= value < 1e6:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    if 1e-4 <= value < 1:
        return f"{value:.3g}"
    return f"{value:.0e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def log_limits(values: Vector, least_span: float = 4.0) -> tuple[float, float]:
    """Return limits with a margin, wide enough that rounding errors look as flat as they are."""
    logs = np.log10(np.clip(values, 1 / EXTREME, EXTREME)) if len(values) else np.zeros(1)
    half = max(1.12 * np.ptp(logs), np.log10(least_span)) / 2
    middle = (logs.min() + logs.max()) / 2
    return float(10 ** (middle - half)), float(10 ** (middle + half))


def log_ticks(axis: Axis, lo: float, hi: float) -> None:
    """Label a logarithmic axis with plain numbers."""
    axis.set_major_locator(log_locator(lo, hi))
    axis.set_major_formatter(FuncFormatter(show_number))
    axis.set_minor_locator(NullLocator())


def log_locator(lo: float, hi: float) -> MaxNLocator | LogLocator:
    if hi < 8 * lo:
        return MaxNLocator(4, steps=[1, 2, 5, 10])
    subs = (1, 2, 5) if hi < 40 * lo else (1, 3) if hi < 250 * lo else (1,)
    return LogLocator(subs=subs, numticks=6)


def dress(ax: Axes, title: str, ylabel: str = "") -> None:
    # With no height given, Matplotlib lays out every tick label again to find one.
    ax.set_title(title, loc="left", y=1, fontsize=FONT + 1.5, fontweight="bold", **LITERAL)
    ax.set_ylabel(ylabel, fontsize=FONT)
    ax.xaxis.label.set_fontsize(FONT)
    ax.tick_params(labelsize=FONT)
    ax.spines[["top", "right"]].set_visible(False)


def bars(ax: Axes, edges: Any, bottoms: Any, tops: Vector, **style: Any) -> None:
    """Draw what `ax.stairs` does, without its slow search for limits. The caller sets those."""
    ax.add_artist(StepPatch(tops, edges, baseline=bottoms, lw=0, **style))


def say(ax: Axes, message: str) -> None:
    """Put a sentence where there is nothing to plot."""
    ax.text(
        0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center", fontsize=FONT + 1
    ).set_color("0.35")
    ax.set_yticks([])


def genome_axis(ax: Axes, genome: Genome, window: range, *, both: bool = False) -> None:
    """Mark positions or chromosomes along x, which counts bins; with `both`, down y too."""
    edges = np.clip(genome.offsets, window.start, window.stop)
    present = np.flatnonzero(np.diff(edges))
    points = ax.bbox.width * 72 / ax.figure.dpi
    if len(present) == 1:
        ticks, labels, title = _positions(genome, window, genome.names[present[0]], points)
    else:
        wide = present[np.diff(edges)[present] >= THINNEST * len(window)]
        middles = (edges[wide] + edges[wide + 1]) / 2
        names = [shorten(genome.names[k]) for k in wide]
        ticks, labels = _fitting(middles, names, len(window) / points)
        title = "chromosome"
        if len(labels) < len(present):
            title = f"{len(present):,} chromosomes or contigs"
        borders = np.setdiff1d([edges[wide], edges[wide + 1]], [window.start, window.stop])
        for lines in (ax.vlines, ax.hlines)[: 1 + both]:
            along = ax.get_xaxis_transform() if lines == ax.vlines else ax.get_yaxis_transform()
            lines(borders, 0, 1, transform=along, color="0.3", alpha=0.3, linewidth=0.4)
    ax.set_xlim(window.start, window.stop)
    ax.set_xlabel(title, **LITERAL)
    if both:
        ax.set_ylim(window.stop, window.start)
    # Long labels would run into the plot on the left.
    down = both and max(map(len, labels), default=0) <= 5
    if isinstance(ax.figure, Sheet):
        ax.add_artist(_Labels(ticks, labels, down))
        ax.xaxis.labelpad, ticks, labels = FONT + 7, [], []
    ax.set_xticks(ticks, labels, **LITERAL)
    if both:
        ax.set_yticks(ticks if down else [], labels if down else [], **LITERAL)


class Sheet(Figure):
    """A figure of the report, which is drawn once and never changed."""


class _Labels(Artist):
    """Stands in for an axis's ticks, each of which takes Matplotlib milliseconds to make."""

    def __init__(self, places: list[float], labels: list[str], down: bool) -> None:
        super().__init__()
        self._places, self._labels, self._down = places, labels, down

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        gc, font, point = renderer.new_gc(), FontProperties(size=FONT), renderer.points_to_pixels(1)
        spots, top = ax.transData.transform(np.c_[self._places, self._places]), renderer.height
        left, below = ax.bbox.x0 - 4 * point, top - ax.bbox.y0 + (FONT + 3) * point
        for (x, y), label in zip(spots, self._labels, strict=True):
            width, height, _ = renderer.get_text_width_height_descent(label, font, False)
            renderer.draw_text(gc, x - width / 2, below, label, font, 0)
            if self._down:
                renderer.draw_text(gc, left - width, top - y + height / 2, label, font, 0)


def _positions(
    genome: Genome, window: range, name: str, points: float
) -> tuple[list[float], list[str], str]:
    bounds = np.append(genome.starts[window.start : window.stop], genome.ends[window.stop - 1])
    size, unit = unit_for(bounds[-1]) if name else (1, "")
    locator = MaxNLocator(max(2, int(points / 45)), steps=[1, 2, 5, 10], integer=True)
    places = np.array(locator.tick_values(bounds[0], bounds[-1]))
    places = places[(places >= bounds[0]) & (places <= bounds[-1])]
    ticks = np.interp(places, bounds, np.arange(window.start, window.stop + 1))
    labels = [f"{place / size:,.10g}" for place in places]
    return ticks.tolist(), labels, f"{shorten(name)} ({unit})" if name else "bin"


def _fitting(
    middles: Vector, names: list[str], bins_a_point: float
) -> tuple[list[float], list[str]]:
    """Choose names that do not touch, without their "chr" if that lets more of them fit."""
    choices = []
    for labels in (names, [name.removeprefix("chr") or name for name in names]):
        chosen, free = {}, -np.inf
        for middle, label in zip(middles.tolist(), labels, strict=True):
            half = (len(label) + 0.8) * LETTER * bins_a_point / 2
            if middle - half >= free:
                chosen[middle], free = label, middle + half
        choices.append(chosen)
    best = max(choices, key=len)
    return list(best), list(best.values())
