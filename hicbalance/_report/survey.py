"""What the plots need from the pixels, gathered in one pass: coverage, and small maps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Mask, Vector
from hicbalance._balance.coverage import Tally
from hicbalance._contacts.base import Coverage
from hicbalance._contacts.layout import Selection
from hicbalance._contacts.pixels import Pixels, PixelSource
from hicbalance._contacts.stream import stream
from hicbalance._jit import kernel
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

SIDE = 360  # The most squares along a map, about the dots that it gets on the page.


class Picture(NamedTuple):
    """The map of the bins in `window`, averaged over squares of `step` bins a side.

    `balanced` averages over kept bins only, and is NaN where a square has none.
    """

    window: range
    step: int
    raw: Vector
    balanced: Vector


class Survey(NamedTuple):
    coverage: Coverage
    pictures: list[Picture]


def survey(
    source: PixelSource,
    selection: Selection,
    factors: Vector,
    windows: Sequence[range],
    threads: ThreadPool,
    progress: Progress,
) -> Survey:
    """Measure coverage as the filters do. `factors` are multiplicative weights, 0 if masked."""
    tally = Tally(selection, source.square)
    steps = [-(-len(window) // SIDE) for window in windows]
    sides = [len(window[::step]) for window, step in zip(windows, steps, strict=True)]
    canvases = list(zip(windows, steps, (np.zeros((n, n, 2)) for n in sides), strict=True))

    def visit(pixels: Pixels) -> None:
        tally.add(pixels)
        rows, columns, counts, _ = pixels
        if source.square:
            upper = rows <= columns
            rows, columns, counts = rows[upper], columns[upper], counts[upper]
        for window, step, totals in canvases:
            _paint(rows, columns, counts, factors, window.start, window.stop, step, totals)

    progress.stage("drawing", source.size)
    stream(source, selection.bins, visit, threads, progress)
    pictures = [_average(*canvas, factors > 0) for canvas in canvases]
    return Survey(tally.coverage, pictures)


def _average(window: range, step: int, totals: Vector, kept: Mask) -> Picture:
    squares = np.arange(len(window)) // step
    sizes = np.bincount(squares)
    usable = np.bincount(squares, kept[window.start : window.stop])
    with np.errstate(over="ignore", invalid="ignore"):
        whole = totals + totals.transpose(1, 0, 2)
        raw = whole[..., 0] / np.outer(sizes, sizes)
        return Picture(window, step, raw, whole[..., 1] / np.outer(usable, usable))


@kernel
def _paint(
    rows: Ids, columns: Ids, counts: Vector,
    factors: Vector, lo: int, hi: int, step: int, totals: Vector,
) -> None:  # fmt: skip
    """Add to one triangle. The main diagonal is halved, since mirroring will double it."""
    for k in range(len(rows)):
        i, j = rows[k], columns[k]
        if lo <= i < hi and lo <= j < hi:
            count = counts[k] / 2 if i == j else counts[k]
            row, column = (i - lo) // step, (j - lo) // step
            totals[row, column, 0] += count
            totals[row, column, 1] += count * factors[i] * factors[j]
