"""Draw the contact map, before and after balancing."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.font_manager import FontProperties

from hicbalance._arrays import Mask
from hicbalance._balance.display import show_length
from hicbalance._balance.genome import Genome
from hicbalance._report.axes import (
    FONT_POINTS,
    MAX_PLOTTED_VALUE,
    Sheet,
    genome_axis,
    log_locator,
    log_ticks,
    style_axes,
)
from hicbalance._report.subject import Picture, Subject
from hicbalance._report.text import show_number

# The close-up has few enough bins that a single one shows as a stripe.
CLOSE_UP_BINS = 150
MASKED_COLOUR = "#b9c2cc"
COLOURS = LinearSegmentedColormap.from_list(
    "contacts", ["#fff3c4", "#fdbf5a", "#f0702e", "#c4211f", "#6b0a1a", "#14040a"]
).with_extremes(under="white", bad=MASKED_COLOUR)
# The colour bar's distance from the map and its own width, as shares of the map's width.
BAR_GAP = 0.025
BAR_WIDTH = 0.035


def close_up(genome: Genome, kept: Mask) -> range:
    """Choose the bins around the middle kept bin of the chromosome that keeps most bins."""
    candidates = np.flatnonzero(kept) if kept.any() else np.arange(genome.bins)
    candidate_offsets = np.searchsorted(candidates, genome.offsets)
    chromosome = int(np.diff(candidate_offsets).argmax())
    middle_index = (candidate_offsets[chromosome] + candidate_offsets[chromosome + 1]) // 2
    middle = int(candidates[middle_index])

    first, end = genome.offsets[chromosome : chromosome + 2].tolist()
    start = min(middle - CLOSE_UP_BINS // 2, end - CLOSE_UP_BINS)
    start = max(start, first)
    return range(start, min(end, start + CLOSE_UP_BINS))


def draw_map(ax: Axes, subject: Subject, picture: Picture, *, balanced: bool) -> None:
    window = picture.window
    values = picture.balanced if balanced else picture.raw
    low, high = _colour_limits(picture)
    if balanced and subject.kept.any():
        # The raw map's scale is moved by a typical weight, so only real changes change the colours.
        scale = _typical_weight(subject, window) ** 2
        low *= scale
        high *= scale

    end = window.start + picture.step * len(values)
    image = ax.imshow(
        values,
        cmap=COLOURS,
        norm=_LogScale(low, high),
        extent=(window.start, end, end, window.start),
        interpolation="nearest",
        interpolation_stage="rgba",
    )
    ax.apply_aspect()
    genome_axis(ax, subject.genome, window, both=True)
    what = "Map" if len(window) == subject.genome.bins else "Close-up"
    when = "after" if balanced else "before"
    style_axes(ax, f"{what} {when} balancing")
    ax.spines[:].set_visible(True)

    if isinstance(ax.figure, Sheet):
        ax.add_artist(_QuickColourBar(low, high))
        return
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1 + BAR_GAP, 0, BAR_WIDTH, 1)))
    log_ticks(bar.ax.yaxis, low, high)
    bar.ax.tick_params(labelsize=FONT_POINTS - 1, length=2, pad=1.5)


def describe_squares(picture: Picture, genome: Genome) -> str:
    """Say how many bins a dot of the map stands for."""
    if picture.step == 1:
        return "one dot for each pair of bins"
    text = f"each dot averages {picture.step:,} × {picture.step:,} bins"
    if genome.binsize:
        text += f" ({show_length(picture.step * genome.binsize)})"
    return text


def _typical_weight(subject: Subject, window: range) -> float:
    """Return the median weight, within limits that leave its square fit to plot."""
    factors = subject.factors[window.start : window.stop]
    if not factors.any():
        return 1.0
    typical = np.median(factors[factors > 0])
    return float(np.clip(typical, MAX_PLOTTED_VALUE**-0.5, MAX_PLOTTED_VALUE**0.5))


def _colour_limits(picture: Picture) -> tuple[float, float]:
    """Return the raw counts that get the palest and the darkest colour."""
    positive = picture.raw[picture.raw > 0]
    low = high = 1.0
    if len(positive):
        low, high = np.quantile(positive, [0.01, 0.999])
    is_sparse = len(positive) < picture.raw.size / 4
    if is_sparse:
        # The lowest count is most of what such a map has, and must not be faint.
        low /= max(3.0, (high / low) ** 0.4)
    else:
        low /= 1.2
    return float(low), float(max(high, 10 * low))


class _LogScale(LogNorm):
    """A log scale that tells zero from NaN, where Matplotlib's takes both for missing."""

    def __call__(self, value: Any, clip: bool | None = None) -> Any:
        values: Any = np.ma.atleast_1d(value)
        scaled = super().__call__(values.clip(self.vmin, self.vmax))
        scaled[values.filled(1) == 0] = -1  # That is under the scale, and so white.
        return scaled if np.ndim(value) else scaled[0]


class _QuickColourBar(Artist):
    """Draws a colour bar without axes. Matplotlib's own take a sixth of the report's time."""

    def __init__(self, low: float, high: float) -> None:
        super().__init__()
        self._low = low
        self._high = high

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        box = ax.bbox
        left = box.x1 + BAR_GAP * box.width
        width = int(BAR_WIDTH * box.width)
        height = int(box.height)
        # The image has the colours, and room on their right for the ticks.
        image = np.zeros((height, int(1.35 * width), 4), np.uint8)
        image[:, :width] = COLOURS(np.linspace(0, 1, height), bytes=True)[:, None]

        context = renderer.new_gc()
        font = FontProperties(size=FONT_POINTS - 1)
        low, high = self._low, self._high
        for tick in log_locator(low, high).tick_values(low, high):
            if not low <= tick <= high:
                continue
            row = round((height - 1) * np.log(tick / low) / np.log(high / low))
            image[row, width:] = (0, 0, 0, 255)
            baseline = renderer.height - box.y0 - row + renderer.points_to_pixels(FONT_POINTS / 3)
            renderer.draw_text(context, left + 1.6 * width, baseline, show_number(tick), font, 0)
        renderer.draw_image(context, round(left), round(box.y0), image)
