"""Going through a pixel table once, without keeping it."""

import threading
from collections.abc import Callable
from itertools import pairwise

from hicbalance._contacts.layout import SHARD
from hicbalance._contacts.pixels import Pixels, PixelSource, read_checked
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

READERS = 4  # More would only wait for their turn.


def stream(
    source: PixelSource,
    bins: int,
    visit: Callable[[Pixels], None],
    threads: ThreadPool,
    progress: Progress,
) -> bool:
    """Give every run of checked pixels to `visit`, one at a time and in any order.

    From square storage come both triangles. Return whether the table is sorted, with no repeats.
    """
    turn, size = threading.Lock(), max(SHARD, 2 * source.grain)

    def work(lo: int) -> tuple[bool, tuple[int, int], tuple[int, int]]:
        pixels, ordered = read_checked(source, lo, min(lo + size, source.size), bins)
        with turn:
            visit(pixels)
        progress.advance(len(pixels.rows))
        first, last = ((int(pixels.rows[k]), int(pixels.columns[k])) for k in (0, -1))
        return ordered, first, last

    runs = threads.map(work, range(0, source.size, size), READERS)
    return all(run[0] for run in runs) and all(a[2] < b[1] for a, b in pairwise(runs))
