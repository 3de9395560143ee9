"""Plots that do not follow the genome: the filters' histograms, and convergence."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from hicbalance._arrays import Vector
from hicbalance._balance.filters import FILTERS
from hicbalance._balance.options import Options
from hicbalance._formats.record import Record
from hicbalance._report.axes import FONT, bars, dress, log_limits, log_ticks, say, show_number
from hicbalance._report.subject import Subject
from hicbalance._report.tracks import KEPT_COLOUR, LOOKS, dashes, name_cutoff

Measure = Literal["contacts", "partners"]
BARS = 60


def draw_cutoffs(ax: Axes, subject: Subject, of: Measure) -> None:
    partners = of == "partners"
    values = subject.survey.coverage.partners if partners else subject.survey.coverage.sums
    dress(ax, f"{of.capitalize()} per bin", "bins")
    ax.set_xlabel("other bins that a bin has contacts with" if partners else "contacts")
    if not (occupied := values > 0).any():
        ax.set_xticks([])
        say(ax, "No bin has contacts.")
        return
    cutoffs = [c for c in subject.filtered.cutoffs if FILTERS[c.option].unit == of]
    values, codes = values[occupied], subject.reasons[occupied]
    whole = bool((values == values.round()).all())
    # The range of the chromosomes' cutoffs would mislead: one tiny contig can stretch it.
    places = [
        float(np.nanmedian(subject.mad_cutoffs(c.option)[occupied]))
        if c.least < c.most
        else c.least
        for c in cutoffs
    ]
    lo, hi = log_limits(np.array([values.min(), values.max() + whole, *places]))
    edges = np.geomspace(lo, hi, BARS + 1)
    top, room = np.zeros(BARS), 1 - 0.13 * len(cutoffs)  # The legend has the rest.
    for code in np.unique(codes)[::-1]:
        bottom, top = top, top + _histogram(values[codes == code], edges, whole)
        bars(ax, edges, bottom, top, color=LOOKS[code][1])
    for cutoff, place in zip(cutoffs, places, strict=True):
        label = name_cutoff(cutoff, subject) + " (median)" * (cutoff.least < cutoff.most)
        ax.axvline(place, 0, room, color="k", lw=0.9, ls=dashes(cutoff), label=label)
    ax.set_xscale("log")
    ax.set_xlim(lo, hi)
    log_ticks(ax.xaxis, lo, hi)
    ax.set_ylim(0, 1.05 * max(1, top.max()) / room)
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if cutoffs:
        ax.legend(loc="upper left", fontsize=FONT, frameon=False, borderaxespad=0)


def _histogram(values: Vector, edges: Vector, whole: bool) -> Vector:
    """Spread a whole number n from n to n + 1, or bars that span two of them would be spikes."""
    if not whole:
        return np.histogram(values, edges)[0].astype(np.float64)
    edges = edges.clip(min=1)
    ordered, floors = np.sort(values), np.floor(edges)
    below, through = (np.searchsorted(ordered, floors + extra) for extra in (0, 1))
    passed = np.log(edges / floors) / np.log1p(1 / floors)
    return np.asarray(np.diff(below + (through - below) * passed))


def draw_convergence(ax: Axes, record: Record) -> None:
    if not (history := record.history):
        dress(ax, "Convergence")
        ax.set_xticks([])
        why = "there was nothing to solve" if record.ours else "another tool wrote these weights"
        say(ax, f"No steps on record:\n{why}.")
        return
    # An error of exactly zero has no place on a log scale.
    errors = np.array([step.error for step in history]).clip(min=np.finfo(float).eps)
    rtol = record.rtol or Options.rtol
    ax.plot(errors, "o-", color=KEPT_COLOUR, ms=4)
    ax.axhline(rtol, color="k", lw=0.9, ls="--", label=f"goal: --rtol {show_number(rtol)}")
    lo, hi = log_limits(np.append(errors[np.isfinite(errors)], rtol))
    ax.set_yscale("log")
    ax.set_ylim(lo, hi)
    log_ticks(ax.yaxis, lo, hi)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    ax.set_xlabel("Newton step")
    ax.legend(fontsize=FONT, frameon=False)
    dress(ax, "Convergence", "worst row error")
