"""Going through a pixel table once, without keeping it."""

import threading
from collections.abc import Callable

from hicbalance._contacts.layout import SHARD
from hicbalance._contacts.pixels import Pixels, PixelSource, read_checked
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

READERS = 4  # More would only wait for their turn.


def stream(
    source: PixelSource,
    bins: int,
    visit: Callable[[Pixels], None],
    pool: ThreadPool,
    progress: Progress,
) -> None:
    """Give every run of checked pixels to `visit`, one at a time and in any order.

    From square storage come both triangles.
    """
    turn, size = threading.Lock(), max(SHARD, 2 * source.grain)

    def work(lo: int) -> None:
        pixels, _ = read_checked(source, lo, min(lo + size, source.size), bins)
        with turn:
            visit(pixels)
        progress.advance(len(pixels.rows))

    pool.map(work, range(0, source.size, size), READERS)
