"""What `plot.contact_map` adds to the report's map: a caller's colours, and axes in base pairs."""

import math
from numbers import Real
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, MaxNLocator

from hicbalance._balance.applying import has_coordinates
from hicbalance._balance.display import unit_for
from hicbalance._balance.genome import Genome
from hicbalance._errors import OptionError, flag
from hicbalance._report.axes import log_ticks
from hicbalance._report.subject import Picture

# If one given limit lies beyond the other's default, the colours span this factor instead.
FALLBACK_COLOUR_RATIO = 100
# This many ticks fit along a map that shares its figure with other plots.
MAX_POSITION_TICKS = 6


def require_colour_limits(vmin: float | None, vmax: float | None) -> None:
    for keyword, limit in {"vmin": vmin, "vmax": vmax}.items():
        if limit is not None and not (isinstance(limit, Real) and 0 < limit < math.inf):
            raise OptionError(
                f"{keyword} must be a number above 0, since the colours are on a log scale, and "
                f"not {limit!r}. Give the value itself, such as 1e-4, and not its logarithm."
            )
    if vmin is not None and vmax is not None and vmin >= vmax:
        raise OptionError(f"{flag('vmin', vmin)} must be below {flag('vmax', vmax)}")


def find_colormap(cmap: str | Colormap | None) -> Colormap | None:
    if cmap is None or isinstance(cmap, Colormap):
        return cmap
    if not isinstance(cmap, str) or cmap not in colormaps:
        raise OptionError(
            f"cmap must be a Matplotlib colormap or the name of one, such as 'Reds', not {cmap!r}"
        )
    return colormaps[cmap]


def set_colormap(image: AxesImage, colormap: Colormap) -> None:
    """Recolour a map. Masked bins stay grey, unless the colormap has its own colour for them."""
    *_, opacity = colormap.get_bad()
    if opacity == 0:
        grey = image.get_cmap().get_bad()
        colormap = colormap.with_extremes(bad=tuple(grey))
    image.set_cmap(colormap)


def set_colour_limits(image: AxesImage, vmin: float | None, vmax: float | None) -> None:
    """Change either end of the colour scale, or both."""
    default_min, default_max = image.get_clim()
    low = default_min if vmin is None else float(vmin)
    high = default_max if vmax is None else float(vmax)
    if low >= high and vmin is None:
        low = high / FALLBACK_COLOUR_RATIO
    elif low >= high:
        high = low * FALLBACK_COLOUR_RATIO
    # Set one at a time, the limits could cross, and the colour bar would then swap them.
    with image.norm.callbacks.blocked():
        image.set_clim(low, high)
    image.changed()
    if image.colorbar:
        log_ticks(image.colorbar.ax.yaxis, low, high)


def lies_in_one_chromosome(genome: Genome, window: range) -> bool:
    """Tell whether a map of these bins shows positions, and not chromosome names or bin numbers."""
    borders = genome.offsets
    crosses_a_border = ((window.start < borders) & (borders < window.stop)).any()
    return has_coordinates(genome) and not crosses_a_border


def use_base_pairs(ax: Axes, image: AxesImage, genome: Genome, picture: Picture) -> None:
    """Move the map of one chromosome, which is drawn by bin numbers, to its positions."""
    window = picture.window
    # Each square of the picture averages `step` bins along either side.
    square_starts = genome.starts[window.start : window.stop : picture.step]
    start = int(square_starts[0])
    end = int(genome.ends[window.stop - 1])
    if genome.binsize:
        # The last square may be short. It is drawn whole, and the axes cut it off.
        far_edge = int(square_starts[-1]) + picture.step * genome.binsize
        image.set_extent((start, far_edge, far_edge, start))
    else:
        # An image has squares of one size, so bins of variable size need a mesh.
        edges = np.append(square_starts, end)
        values: Any = image.get_array()
        colours: dict[str, Any] = {"cmap": image.get_cmap(), "norm": image.norm}
        ax.pcolormesh(edges, edges, values, rasterized=True, **colours)
        image.remove()
    ax.set_xlim(start, end)
    ax.set_ylim(end, start)

    bases_per_unit, _ = unit_for(end)

    def label(position: float, _: object) -> str:
        return f"{position / bases_per_unit:,.10g}"

    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(MAX_POSITION_TICKS, steps=[1, 2, 5, 10], integer=True))
        axis.set_major_formatter(FuncFormatter(label))
