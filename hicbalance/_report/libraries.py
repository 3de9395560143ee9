"""What each sample's finest matrix says of its library."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hicbalance._balance.distances import Library
from hicbalance._balance.result import supported_resolution
from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address
from hicbalance._report.axes import FONT, dress, log_ticks, shorten_apart
from hicbalance._report.findings import Finding
from hicbalance._threads import ThreadPool

MOST_LIBRARIES = 20  # As many as their curves have distinct looks.


class Described(NamedTuple):
    label: str
    finest: Finding
    library: Library
    supports: str


def find_libraries(findings: Sequence[Finding], threads: ThreadPool) -> list[Described]:
    """Describe each sample or, of very many, some from every depth."""
    samples: dict[Address, list[Finding]] = {}
    for finding in findings:
        path, group = finding.address
        if finding.pixels:
            sample = Address(path, str(group).partition("/resolutions/")[0] or None)
            samples.setdefault(sample, []).append(finding)
    finest = {at: max(levels, key=lambda each: each.bins) for at, levels in samples.items()}
    by_depth = sorted(samples, key=lambda at: finest[at].pixels)
    picks = np.linspace(0, len(samples) - 1, min(len(samples), MOST_LIBRARIES), dtype=int)
    chosen, found = sorted((by_depth[k] for k in picks), key=str), []
    for at, label in zip(chosen, short_names(chosen), strict=True):
        usable = (each for each in samples[at] if each.verdict.kept)
        shares = ((each.binsize, each.fitted.share_with_1000) for each in usable)
        # Where the pixels cannot be read, the matrix's own row says so.
        with suppress(HicBalanceError), finest[at].sample.open() as matrix:
            library = Library.measure(matrix.pixels(), matrix.genome(), threads)
            found.append(Described(label, finest[at], library, supported_resolution(shares)))
    return found


def short_names(addresses: Sequence[Address]) -> list[str]:
    """Give each sample the shortest name that tells it from the others."""
    namings = (
        [str(at.path.name) for at in addresses],
        [str(at.group).rpartition("/")[2] for at in addresses],
    )
    return next((n for n in namings if len(set(n)) == len(n)), list(map(str, addresses)))


def curves_sheet(libraries: Sequence[Described]) -> Figure:
    figure = Figure(figsize=(12.6, 3.8))
    ax = figure.add_axes((0.08, 0.13, 0.55, 0.78), xscale="log", yscale="log")
    for k, (*_, library, _) in enumerate(libraries):
        ax.plot(library.distances / 1000, library.frequencies, "-" if k < 10 else "--", lw=1.2)
    log_ticks(ax.xaxis, *ax.get_xlim())
    log_ticks(ax.yaxis, *ax.get_ylim())
    names = shorten_apart([each.label for each in libraries])
    legend = ax.legend(
        ax.lines, names, loc="upper left", bbox_to_anchor=(1, 1), fontsize=FONT, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set_xlabel("distance (kb)")
    dress(ax, "Contact frequency against distance", "share of all contacts in one pixel")
    return figure
