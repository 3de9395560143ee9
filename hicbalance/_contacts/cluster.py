"""A contact matrix held by Dask workers.

Each worker reads one range of the pixel table and keeps it. Only vectors travel. If a worker
is lost, Dask runs its task elsewhere, where the range is read again.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from time import monotonic, sleep
from typing import Any

import numpy as np

from hicbalance._arrays import Ids, Indices, Mask, Vector
from hicbalance._contacts.base import Answer, Coverage, Operands
from hicbalance._contacts.budget import allot
from hicbalance._contacts.layout import Geometry, Selection
from hicbalance._contacts.load import ShardSummary, load_shards
from hicbalance._contacts.pixels import PixelSource
from hicbalance._contacts.tiles import Tiles
from hicbalance._engine.support.forest import Forest
from hicbalance._errors import (
    ON_COMMAND_LINE,
    HicBalanceError,
    InputError,
    StorageError,
    flag,
    spelling,
)
from hicbalance._threads import ThreadPool

# A run waits this long while the cluster has no worker.
MAX_WAIT_SECONDS = 120.0
# A run uses this share of a worker's memory limit. Dask starts to evict data just above it.
WORKER_SHARE = 0.6

Opener = Callable[[], AbstractContextManager[PixelSource]]


@contextmanager
def open_client(address: str) -> Iterator[Any]:
    """Open a client on a running scheduler."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            f"{flag('scheduler')} needs Dask: install hicbalance's `dask` extra."
        ) from error
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error})") from error
    with client:
        yield client


@dataclass(frozen=True)
class Portion:
    """What one worker is to read."""

    opener: Opener
    spans: Sequence[tuple[int, int]]
    selection: Selection
    geometry: Geometry
    memory: int | None
    tmpdir: Path | None
    # The worker's errors must name options as the client's user gave them: as flags or keywords.
    flags: bool = field(default_factory=ON_COMMAND_LINE.get)

    def read(self, worker: Any) -> tuple[Tiles, list[ShardSummary]]:
        threads = ThreadPool(worker.state.nthreads)
        worker_limit = worker.memory_manager.memory_limit or 0
        limit = self.memory or int(WORKER_SHARE * worker_limit)
        bins = self.selection.bins
        pixels = sum(hi - lo for lo, hi in self.spans)
        tmpdir = self.tmpdir or Path(worker.local_directory)
        with spelling(flags=self.flags), self.opener() as source:
            allowance = allot(limit or None, bins, pixels, self.geometry, threads.size, tmpdir)
            return load_shards(
                source, self.spans, self.selection, self.geometry, allowance, threads
            )


class Holding:
    """A portion's tiles, on a worker. Dask frees them when the client lets go, or dies."""

    def __init__(self, portion: Portion) -> None:
        self._portion = portion
        self._loaded: tuple[Tiles, list[ShardSummary]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Holding, (self._portion,)  # Pixels never travel: a copy reads them again.

    def open(self, worker: Any) -> tuple[Tiles, list[ShardSummary]]:
        if self._loaded is None:
            self._loaded = self._portion.read(worker)
            weakref.finalize(self, self._loaded[0].close)
        return self._loaded


class Cluster:
    """The client's handle on a matrix that the workers hold. It implements `Contacts`."""

    def __init__(self, client: Any, whole: Portion) -> None:
        self._client = client
        self._bins = whole.selection.bins
        # Each holding has a home, which is the address of the worker that last answered for it.
        self._homes = self._workers()[: len(whole.spans)]
        self._holdings = []
        shares = np.array_split(np.arange(len(whole.spans)), len(self._homes))
        for number, share in enumerate(shares):
            portion = replace(whole, spans=[whole.spans[k] for k in share])
            self._holdings.append(self._submit(number, Holding, portion))
        # A holding that is read again, after its worker was lost, must have the same digest.
        self._digests: dict[int, int] = {}
        self.summaries: list[ShardSummary] = self._ask_for_lists(None)

    @property
    def ignored(self) -> Vector:
        return sum(self._ask(attrgetter("ignored")), np.zeros(self._bins))

    def close(self) -> None:
        self._holdings.clear()

    def multiply(self, operands: Operands) -> None:
        for product in self._ask(_multiply, np.ascontiguousarray(operands[:, 0])):
            operands[:, 1] += product

    def tally(self, kept: Mask, *, aside: bool = False) -> Coverage:
        sums = np.zeros(self._bins)
        partners = np.zeros(self._bins)
        for part in self._ask(partial(Tiles.tally, aside=aside), kept):
            sums += part.sums
            partners += part.partners
        return Coverage(sums, partners)

    def connect(self, x: Vector, threshold: float) -> Forest:
        forest = Forest(self._bins)
        for part in self._ask(Tiles.connect, x, threshold):
            forest.merge(_writable(part.parent))
        return forest

    def count_links(self, labels: Ids) -> Indices:
        return sum(self._ask(Tiles.count_links, labels), np.zeros(self._bins, dtype=np.int64))

    def first_links(self, needs: Ids) -> list[Ids]:
        drawn = self._ask_for_lists(Tiles.first_links, needs)
        return [_writable(pairs) for pairs in drawn]

    def sample_links(self, labels: Ids, rates: Vector, seed: int) -> list[Ids]:
        drawn = self._ask_for_lists(Tiles.sample_links, labels, rates, seed)
        return [_writable(pairs) for pairs in drawn]

    def ask(self, question: Callable[..., Answer], *arguments: object) -> list[Answer]:
        return self._ask_for_lists(Tiles.ask, question, *arguments)

    def _ask_for_lists(self, question: Callable[..., Any] | None, *arguments: Any) -> list[Any]:
        """Join the lists that the holdings answer with."""
        return list(chain.from_iterable(self._ask(question, *arguments)))

    def _ask(self, question: Callable[..., Any] | None, *arguments: Any) -> Iterator[Any]:
        """Yield each holding's answer in turn. With no question, that is its shards' summaries."""
        import dask

        # As a task, unlike scattered data, the vectors survive the loss of any worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            shared = self._client.submit(Parcel.unchanged, Parcel(arguments), pure=False)
        futures = []
        for number, holding in enumerate(self._holdings):
            futures.append(self._submit(number, _answer, holding, question, shared))
        for number, future in enumerate(futures):
            worker, digest, answer = self._wait(future)
            self._homes[number] = worker
            first_digest = self._digests.setdefault(number, digest)
            if digest != first_digest:
                raise StorageError("the pixels changed while they were being balanced. Run again.")
            yield answer

    def _submit(self, number: int, *task: Any) -> Any:
        """Run a task at the home of a holding or, if that worker is gone, on any other."""
        home = [self._homes[number]]
        return self._client.submit(*task, workers=home, allow_other_workers=True, pure=False)

    def _wait(self, future: Any) -> Any:
        from distributed import KilledWorker

        while True:
            try:
                return future.result(timeout=5)
            except TimeoutError:
                self._workers()  # This raises if the cluster stays without workers.
            except KilledWorker as error:
                raise HicBalanceError(
                    "Dask workers keep dying on this map. Give them more memory, or lower "
                    f"{flag('memory')}."
                ) from error
            except CancelledError as error:
                raise HicBalanceError(f"the Dask scheduler was lost ({error})") from error

    def _workers(self) -> list[str]:
        """Return the workers' addresses, waiting for a while if there are none."""
        deadline = monotonic() + MAX_WAIT_SECONDS
        while True:
            workers = sorted(self._client.nthreads())
            if workers:
                return workers
            if monotonic() > deadline:
                raise HicBalanceError(
                    f"the Dask cluster has had no worker for {MAX_WAIT_SECONDS:g} s"
                )
            sleep(0.2)


@dataclass(frozen=True)
class Parcel:
    """Arguments, wrapped so that Dask does not search them for tasks."""

    arguments: tuple[Any, ...]

    def unchanged(self) -> "Parcel":
        return self


def _answer(
    holding: Holding, question: Callable[..., Any] | None, parcel: Parcel
) -> tuple[str, int, Any]:
    """Run on a worker. Return its address, a digest of the pixels that it read, and the answer."""
    from distributed import get_worker

    worker = get_worker()
    tiles, summaries = holding.open(worker)
    # Arrays can arrive read-only, for which Numba would compile each kernel again.
    arguments = [_copied(argument) for argument in parcel.arguments]
    answer = question(tiles, *arguments) if question else summaries
    digest = hash(tuple(summary.checksum for summary in summaries))
    return worker.address, digest, answer


def _copied(argument: Any) -> Any:
    return argument.copy() if isinstance(argument, np.ndarray) else argument


def _writable(ids: Ids) -> Ids:
    """An array from a worker can be read-only, for which Numba would compile each kernel again."""
    return np.require(ids, requirements="W")


def _multiply(tiles: Tiles, x: Operands) -> Operands:
    operands = np.column_stack([x, np.zeros_like(x)])
    tiles.multiply(operands)
    return operands[:, 1].copy()
