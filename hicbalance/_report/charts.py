"""Draw the plots that do not follow the genome: the filters' histograms, and convergence."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from hicbalance._arrays import Mask, Vector
from hicbalance._balance.filters import Cutoff
from hicbalance._balance.options import Options
from hicbalance._formats.record import Record
from hicbalance._report.axes import (
    FONT_POINTS,
    draw_bars,
    draw_message,
    log_limits,
    set_log_x,
    set_log_y,
    style_axes,
)
from hicbalance._report.subject import Subject
from hicbalance._report.text import show_number
from hicbalance._report.tracks import KEPT_COLOUR, LOOKS, cutoff_style, cutoffs_in

Measure = Literal["contacts", "partners"]

HISTOGRAM_BARS = 60
# Each line of the legend takes this share of a histogram's height, which the bars leave free.
LEGEND_LINE_SHARE = 0.13


def draw_cutoffs(ax: Axes, subject: Subject, of: Measure) -> None:
    """Draw a histogram of the non-empty bins, stacked by the reason why each is masked."""
    style_axes(ax, f"{of.capitalize()} per bin", "bins")
    if of == "partners":
        values = subject.survey.coverage.partners
        ax.set_xlabel("other bins that a bin has contacts with")
    else:
        values = subject.survey.coverage.sums
        ax.set_xlabel("contacts")
    occupied = values > 0
    if not occupied.any():
        ax.set_xticks([])
        draw_message(ax, "No bin has contacts.")
        return
    values = values[occupied]
    reasons = subject.reasons[occupied]
    are_whole = bool((values == values.round()).all())

    cutoffs = cutoffs_in(subject, of)
    places = [_place_of(cutoff, subject, occupied) for cutoff in cutoffs]
    largest = values.max() + 1 if are_whole else values.max()
    low, high = log_limits(np.array([values.min(), largest, *places]))
    edges = np.geomspace(low, high, HISTOGRAM_BARS + 1)

    tops = np.zeros(HISTOGRAM_BARS)
    for reason in np.unique(reasons)[::-1]:
        bottoms = tops
        tops = bottoms + _histogram(values[reasons == reason], edges, are_whole)
        draw_bars(ax, edges, bottoms, tops, color=LOOKS[reason].colour)

    share_below_legend = 1 - LEGEND_LINE_SHARE * len(cutoffs)
    for cutoff, place in zip(cutoffs, places, strict=True):
        style = cutoff_style(cutoff, subject)
        if _varies(cutoff):
            style["label"] += " (median)"
        ax.axvline(place, 0, share_below_legend, **style)

    set_log_x(ax, low, high)
    ax.set_ylim(0, 1.05 * max(1, tops.max()) / share_below_legend)
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if cutoffs:
        ax.legend(loc="upper left", fontsize=FONT_POINTS, frameon=False, borderaxespad=0)


def _varies(cutoff: Cutoff) -> bool:
    return cutoff.least < cutoff.most


def _place_of(cutoff: Cutoff, subject: Subject, occupied: Mask) -> float:
    """Return a cutoff, or its median. Its range would mislead, as one tiny contig stretches it."""
    if _varies(cutoff):
        return float(np.nanmedian(subject.mad_cutoffs(cutoff.option)[occupied]))
    return cutoff.least


def _histogram(values: Vector, edges: Vector, are_whole: bool) -> Vector:
    """Count the values between edges on a log scale.

    A whole number n is spread from n to n + 1. Otherwise a bar that spans two whole numbers
    would be a spike beside one that spans a single number.
    """
    if not are_whole:
        counts, _ = np.histogram(values, edges)
        return counts.astype(np.float64)
    edges = edges.clip(min=1)
    floors = np.floor(edges)
    ordered = np.sort(values)
    below_floor = np.searchsorted(ordered, floors)
    at_floor = np.searchsorted(ordered, floors + 1) - below_floor
    share_before_edge = np.log(edges / floors) / np.log1p(1 / floors)
    below_edge = below_floor + at_floor * share_before_edge
    return np.asarray(np.diff(below_edge))


def draw_convergence(ax: Axes, record: Record) -> None:
    if not record.history:
        style_axes(ax, "Convergence")
        ax.set_xticks([])
        why = "there was nothing to solve" if record.ours else "another tool wrote these weights"
        draw_message(ax, f"No steps on record:\n{why}.")
        return
    errors = np.array([step.error for step in record.history])
    # An error of exactly zero has no place on a log scale.
    errors = errors.clip(min=np.finfo(float).eps)
    rtol = record.rtol or Options.rtol
    ax.plot(errors, "o-", color=KEPT_COLOUR, ms=4)
    ax.axhline(rtol, color="k", lw=0.9, ls="--", label=f"goal: --rtol {show_number(rtol)}")
    low, high = log_limits(np.append(errors[np.isfinite(errors)], rtol))
    set_log_y(ax, low, high)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    ax.set_xlabel("Newton step")
    ax.legend(fontsize=FONT_POINTS, frameon=False)
    style_axes(ax, "Convergence", "worst row error")
