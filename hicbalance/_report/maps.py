"""The contact map, before and after balancing."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.font_manager import FontProperties

from hicbalance._arrays import Mask
from hicbalance._balance.genome import Genome
from hicbalance._report.axes import (
    EXTREME,
    FONT,
    Sheet,
    dress,
    genome_axis,
    log_locator,
    log_ticks,
    show_length,
    show_number,
)
from hicbalance._report.subject import Picture, Subject

CLOSE_UP = 150  # Bins; few enough that a single one shows as a stripe.
COLOURS = LinearSegmentedColormap.from_list(
    "contacts", ["#fff3c4", "#fdbf5a", "#f0702e", "#c4211f", "#6b0a1a", "#14040a"]
).with_extremes(under="white", bad="#b9c2cc")


def close_up(genome: Genome, kept: Mask) -> range:
    """Choose bins around the middle of what is kept of the chromosome that keeps most."""
    bins = np.flatnonzero(kept) if kept.any() else np.arange(genome.bins)
    cuts = np.searchsorted(bins, genome.offsets)
    best = int(np.diff(cuts).argmax())
    lo, hi = genome.offsets[best : best + 2].tolist()
    middle = int(bins[(cuts[best] + cuts[best + 1]) // 2])
    start = max(lo, min(middle - CLOSE_UP // 2, hi - CLOSE_UP))
    return range(start, min(hi, start + CLOSE_UP))


def draw_map(ax: Axes, subject: Subject, picture: Picture, *, balanced: bool) -> None:
    window, step = picture[:2]
    values = picture.balanced if balanced else picture.raw
    lo, hi = _colour_limits(picture)
    if balanced and subject.kept.any():
        # The raw map's scale, moved by a typical weight: only real changes change the colours.
        factors = subject.factors[window.start : window.stop]
        typical = np.median(factors[factors > 0]) if factors.any() else 1.0
        lo, hi = np.array([lo, hi]) * np.clip(typical, EXTREME**-0.5, EXTREME**0.5) ** 2
    end = window.start + step * len(values)
    image = ax.imshow(
        values,
        cmap=COLOURS,
        norm=_Scale(lo, hi),
        extent=(window.start, end, end, window.start),
        interpolation="nearest",
        interpolation_stage="rgba",
    )
    ax.apply_aspect()
    genome_axis(ax, subject.genome, window, both=True)
    whole = len(window) == subject.genome.bins
    dress(ax, f"{'Map' if whole else 'Close-up'} {'after' if balanced else 'before'} balancing")
    ax.spines[:].set_visible(True)
    if isinstance(ax.figure, Sheet):
        ax.add_artist(_ColourBar(lo, hi))
        return
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.025, 0, 0.035, 1)))
    log_ticks(bar.ax.yaxis, lo, hi)
    bar.ax.tick_params(labelsize=FONT - 1, length=2, pad=1.5)


def describe_squares(picture: Picture, genome: Genome) -> str:
    if picture.step == 1:
        return "one dot for each pair of bins"
    size = f" ({show_length(picture.step * genome.binsize)})" if genome.binsize else ""
    return f"each dot averages {picture.step:,} × {picture.step:,} bins{size}"


def _colour_limits(picture: Picture) -> tuple[float, float]:
    positive = picture.raw[picture.raw > 0]
    lo, hi = np.quantile(positive, [0.01, 0.999]) if len(positive) else (1.0, 1.0)
    # In a sparse map the least count is most of what there is, and must not be faint.
    sparse = len(positive) < picture.raw.size / 4
    lo /= max(3.0, (hi / lo) ** 0.4) if sparse else 1.2
    return float(lo), float(max(hi, 10 * lo))


class _Scale(LogNorm):
    """A log scale that tells zero from NaN, where Matplotlib's takes both for missing."""

    def __call__(self, value: Any, clip: bool | None = None) -> Any:
        values: Any = np.ma.atleast_1d(value)
        scaled = super().__call__(values.clip(self.vmin, self.vmax))
        scaled[values.filled(1) == 0] = -1  # Under the scale, and so white.
        return scaled if np.ndim(value) else scaled[0]


class _ColourBar(Artist):
    """Stands in for Matplotlib's on a sheet, where those took a sixth of the report's time."""

    def __init__(self, lo: float, hi: float) -> None:
        super().__init__()
        self._limits = lo, hi

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        (lo, hi), box, gc = self._limits, ax.bbox, renderer.new_gc()
        left, width, height = box.x1 + 0.025 * box.width, int(0.035 * box.width), int(box.height)
        dots = np.zeros((height, int(1.35 * width), 4), np.uint8)
        dots[:, :width] = COLOURS(np.linspace(0, 1, height), bytes=True)[:, None]
        font = FontProperties(size=FONT - 1)
        for tick in log_locator(lo, hi).tick_values(lo, hi):
            if lo <= tick <= hi:
                row = round((height - 1) * np.log(tick / lo) / np.log(hi / lo))
                dots[row, width:] = 0, 0, 0, 255
                y = renderer.height - box.y0 - row + renderer.points_to_pixels(FONT / 3)
                renderer.draw_text(gc, left + 1.6 * width, y, show_number(tick), font, 0)
        renderer.draw_image(gc, round(left), round(box.y0), dots)
