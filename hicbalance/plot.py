"""The plots of the report, for your own Matplotlib figures.

Each function draws on `ax`, or on a new pyplot figure, and returns the axes. A contact map within
one chromosome has its coordinates in base pairs. The other plots along the genome count bins: bin
``i`` lies between ``i`` and ``i + 1``.
"""

import os
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.colors import Colormap

from hicbalance._balance.result import Result
from hicbalance._balance.zoom import find_region
from hicbalance._errors import OptionError
from hicbalance._python import map_style
from hicbalance._python.arguments import Length, one_matrix, require_resolution_fits
from hicbalance._python.front import public
from hicbalance._report import charts, maps, tracks
from hicbalance._report.subject import open_subject

__all__ = ["contact_map", "convergence", "coverage", "cutoffs", "masked_bins", "weights"]

_MAP_INCHES = (5.6, 5)
_TRACK_INCHES = (10, 2.4)
_CHART_INCHES = (4.5, 3)


@public
def contact_map(
    source: Any,
    result: Result | None = None,
    *,
    resolution: Length | None = None,
    balanced: bool = True,
    region: str | tuple[str, int, int] | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    cmap: str | Colormap | None = None,
    name: str = "weight",
    ax: Axes | None = None,
) -> Axes:
    """Draw a contact map on a log scale, with masked bins in grey.

    In a large map, each dot is the mean of several bins. Within one chromosome the axes are in base
    pairs, so ``ax.axvline(30_000_000)`` marks 30 Mb. Across several chromosomes they count bins.

    Parameters
    ----------
    source
        The path of a .cool, .mcool or .hic file, a URI (``path::group``), a `cooler.Cooler`, or an
        array.
    result
        A `Result` for that matrix, whose weights are used instead of the stored ones.
    resolution
        Which resolution of an .mcool or .hic file to draw, such as ``10000`` or ``"10kb"``.
    balanced
        Give False to draw the raw counts, which needs no weights.
    region
        A chromosome, or a part of one as ``"chr2:10M-15M"`` or ``(chrom, start, end)``. By default,
        the whole genome is drawn.
    vmin, vmax
        The values at the two ends of the colour scale, such as ``1e-4`` and ``0.1``. Both must be
        above 0. By default, they are chosen from the map.
    cmap
        A Matplotlib colormap, or its name.
    name
        The column of stored weights.
    ax
        The axes to draw on. By default, a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
    """
    map_style.require_colour_limits(vmin, vmax)
    colormap = map_style.find_colormap(cmap)
    source = _at_resolution(source, resolution)
    column = name if balanced else None
    with open_subject(source, result, column, weighted=balanced) as subject:
        genome = subject.genome
        window = range(genome.bins) if region is None else find_region(genome, region)
        subject.windows = [window]
        (picture,) = subject.survey.pictures
        ax = ax or _new_axes(_MAP_INCHES)
        maps.draw_map(ax, subject, picture, balanced=balanced)

    image = ax.images[-1]
    if colormap is not None:
        map_style.set_colormap(image, colormap)
    if vmin is not None or vmax is not None:
        map_style.set_colour_limits(image, vmin, vmax)
    if map_style.lies_in_one_chromosome(genome, window):
        map_style.use_base_pairs(ax, image, genome, picture)
    return ax


@public
def coverage(
    source: Any,
    result: Result | None = None,
    *,
    resolution: Length | None = None,
    balanced: bool = False,
    name: str = "weight",
    ax: Axes | None = None,
) -> Axes:
    """Draw the contacts per bin along the genome, with the cutoffs at which bins are masked.

    Parameters
    ----------
    source, result, resolution, name, ax
        As for `contact_map`. If there are no weights, the default cutoffs are drawn.
    balanced
        Draw the row sums of the balanced map instead.

    Returns
    -------
    matplotlib.axes.Axes
    """
    source = _at_resolution(source, resolution)
    with open_subject(source, result, name, weighted=balanced) as subject:
        ax = ax or _new_axes(_TRACK_INCHES)
        if balanced:
            tracks.draw_balanced_sums(ax, subject)
        else:
            tracks.draw_coverage(ax, subject)
    return ax


@public
def cutoffs(
    source: Any,
    result: Result | None = None,
    *,
    resolution: Length | None = None,
    of: Literal["contacts", "partners"] = "contacts",
    name: str = "weight",
    ax: Axes | None = None,
) -> Axes:
    """Draw a histogram of the non-empty bins, with the cutoffs at which bins are masked.

    Parameters
    ----------
    source, result, resolution, name, ax
        As for `contact_map`. If there are no weights, the default cutoffs are drawn.
    of
        ``contacts`` shows the contacts per bin, with the cutoffs of `mad_max`, `min_count` and
        `min_percentile`. ``partners`` shows how many bins each bin has contacts with, and the
        cutoff of `min_nnz`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if of not in ("contacts", "partners"):
        raise OptionError(f"of must be 'contacts' or 'partners', not {of!r}")
    source = _at_resolution(source, resolution)
    with open_subject(source, result, name, weighted=False) as subject:
        ax = ax or _new_axes(_CHART_INCHES)
        charts.draw_cutoffs(ax, subject, of)
    return ax


@public
def masked_bins(
    source: Any, *, resolution: Length | None = None, name: str = "weight", ax: Axes | None = None
) -> Axes:
    """Draw where the masked bins lie along the genome, with one row per reason for masking.

    Parameters
    ----------
    source
        A `Result`, or a path, URI (``path::group``) or `cooler.Cooler` with stored weights.
    resolution, name, ax
        As for `contact_map`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    source = _at_resolution(source, resolution)
    with open_subject(source, None, name, pixels=False) as subject:
        ax = ax or _new_axes(_TRACK_INCHES)
        tracks.draw_masked(ax, subject)
    return ax


@public
def weights(
    source: Any, *, resolution: Length | None = None, name: str = "weight", ax: Axes | None = None
) -> Axes:
    """Draw the weights along the genome, on a log scale.

    Parameters
    ----------
    source, resolution, name, ax
        As for `masked_bins`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    source = _at_resolution(source, resolution)
    with open_subject(source, None, name, pixels=False) as subject:
        ax = ax or _new_axes(_TRACK_INCHES)
        tracks.draw_weights(ax, subject)
    return ax


@public
def convergence(
    source: Any, *, resolution: Length | None = None, name: str = "weight", ax: Axes | None = None
) -> Axes:
    """Draw the largest row error after each Newton step. Other tools' weights do not record it.

    Parameters
    ----------
    source, resolution, name, ax
        As for `masked_bins`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    source = _at_resolution(source, resolution)
    with open_subject(source, None, name, pixels=False) as subject:
        assert subject.record is not None
        ax = ax or _new_axes(_CHART_INCHES)
        charts.draw_convergence(ax, subject.record)
    return ax


def _at_resolution(source: Any, resolution: Length | None) -> Any:
    """Turn a path into the URI of its matrix at this resolution. Other sources have only one."""
    if not isinstance(source, str | os.PathLike):
        require_resolution_fits(source, resolution)
        return source
    address = one_matrix(source, resolution).address
    return f"{address.path}::{address.group}"


def _new_axes(inches: tuple[float, float]) -> Axes:
    # Importing pyplot picks a backend, which a caller who brings axes may not want.
    import matplotlib.pyplot as plt

    return plt.figure(figsize=inches, layout="constrained").add_subplot()
