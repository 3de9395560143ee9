"""The report's plots, on Matplotlib axes.

Each function draws on `ax`, or on a new pyplot figure, and returns the axes. Along the genome
and in maps the coordinates count bins: bin ``i`` lies between ``i`` and ``i + 1``.
"""

from typing import Any, Literal

from matplotlib.axes import Axes

from hicbalance._balance.result import Result
from hicbalance._balance.zoom import find_region
from hicbalance._errors import OptionError
from hicbalance._python.front import public
from hicbalance._report import charts, maps, tracks
from hicbalance._report.sources import open_subject

__all__ = ["contact_map", "convergence", "coverage", "cutoffs", "masked_bins", "weights"]

_TRACK, _CHART = (10, 2.4), (4.5, 3)


@public
def contact_map(
    source: Any,
    result: Result | None = None,
    *,
    balanced: bool = True,
    region: str | tuple[str, int, int] | None = None,
    name: str = "weight",
    ax: Axes | None = None,
) -> Axes:
    """Draw the map on a log scale, with masked bins in grey. A large one is averaged down.

    Parameters
    ----------
    source
        A path or ``path::group`` with one matrix, a `cooler.Cooler`, or an array.
    result
        Weights for that matrix from `hicbalance.balance`, to use instead of a stored column.
    balanced
        Apply the weights. Otherwise draw the raw counts, which needs no column.
    region
        A chromosome, or a part as ``chr2:10M-15M`` or ``(chrom, start, end)``. By default, the
        whole genome.
    name
        The column of weights.
    ax
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes
    """
    with open_subject(source, result, name if balanced else None, weighted=balanced) as subject:
        subject.windows = [
            range(subject.genome.bins) if region is None else find_region(subject.genome, region)
        ]
        (picture,) = subject.survey.pictures
        maps.draw_map(ax := ax or _new((5.6, 5)), subject, picture, balanced=balanced)
    return ax


@public
def coverage(
    source: Any,
    result: Result | None = None,
    *,
    balanced: bool = False,
    name: str = "weight",
    ax: Axes | None = None,
) -> Axes:
    """Draw each bin's contacts along the genome, with the cutoffs of the filters.

    Parameters
    ----------
    source, result, name, ax
        As for `contact_map`. With no weights, the default cutoffs are drawn.
    balanced
        Draw the row sums of the balanced map instead.

    Returns
    -------
    matplotlib.axes.Axes
    """
    draw = tracks.draw_balanced_sums if balanced else tracks.draw_coverage
    with open_subject(source, result, name, weighted=balanced) as subject:
        draw(ax := ax or _new(_TRACK), subject)
    return ax


@public
def cutoffs(
    source: Any,
    result: Result | None = None,
    *,
    of: Literal["contacts", "partners"] = "contacts",
    name: str = "weight",
    ax: Axes | None = None,
) -> Axes:
    """Draw a histogram of the non-empty bins, with the cutoffs of the filters.

    Parameters
    ----------
    source, result, name, ax
        As for `contact_map`. With no weights, the default cutoffs are drawn.
    of
        ``contacts``, which `mad_max`, `min_count` and `min_percentile` judge, or ``partners``,
        which `min_nnz` does.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if of not in ("contacts", "partners"):
        raise OptionError(f"of must be 'contacts' or 'partners', not {of!r}")
    with open_subject(source, result, name, weighted=False) as subject:
        charts.draw_cutoffs(ax := ax or _new(_CHART), subject, of)
    return ax


@public
def masked_bins(source: Any, *, name: str = "weight", ax: Axes | None = None) -> Axes:
    """Draw the masked bins along the genome, in a lane for each reason.

    Parameters
    ----------
    source
        A `Result`, a path or ``path::group`` with one matrix, or a `cooler.Cooler`.
    name, ax
        As for `contact_map`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    with open_subject(source, None, name, pixels=False) as subject:
        tracks.draw_masked(ax := ax or _new(_TRACK), subject)
    return ax


@public
def weights(source: Any, *, name: str = "weight", ax: Axes | None = None) -> Axes:
    """Draw the weights along the genome, on a log scale.

    Parameters
    ----------
    source, name, ax
        As for `masked_bins`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    with open_subject(source, None, name, pixels=False) as subject:
        tracks.draw_weights(ax := ax or _new(_TRACK), subject)
    return ax


@public
def convergence(source: Any, *, name: str = "weight", ax: Axes | None = None) -> Axes:
    """Draw the worst row error after each Newton step. Other tools' columns record none.

    Parameters
    ----------
    source, name, ax
        As for `masked_bins`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    with open_subject(source, None, name, pixels=False) as subject:
        assert subject.record is not None
        charts.draw_convergence(ax := ax or _new(_CHART), subject.record)
    return ax


def _new(size: tuple[float, float]) -> Axes:
    import matplotlib.pyplot as plt  # It picks a backend, which callers with axes may not want.

    return plt.figure(figsize=size, layout="constrained").add_subplot()
