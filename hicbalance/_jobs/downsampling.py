"""Measuring the depth of a sample, and drawing a share of its contacts at random."""

import hashlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._balance.genome import Genome
from hicbalance._balance.zoom import merge_bins
from hicbalance._contacts.budget import BAND_PIXELS, Room
from hicbalance._contacts.counts import as_contacts, one_contact
from hicbalance._contacts.level import Level
from hicbalance._contacts.load import read_shards
from hicbalance._contacts.pixels import Pixels
from hicbalance._contacts.storage import SegmentStore, Slot
from hicbalance._errors import InputError
from hicbalance._formats.address import naming
from hicbalance._formats.sources import Loaded, MapMetadata, Source, Summed
from hicbalance._jit import kernel
from hicbalance._jobs.pixel_cache import keep_narrowed
from hicbalance._jobs.runner import Runner
from hicbalance._threads import ThreadPool

_NOT_COUNTS = "its counts are not whole numbers, so it has no contacts to draw."


class DepthRule(NamedTuple):
    """Which contacts count towards a depth: those in cis, beyond the ignored diagonals.

    The diagonals are those of the finest resolution that is written, which may be coarser than
    the one that is read.
    """

    # For each bin that is read, the bin that it is part of at that finest resolution.
    parents: Ids
    chromosome_ids: Indices
    ignore_diags: int

    @classmethod
    def of(cls, runner: Runner, genome: Genome, factor: int) -> Self:
        """Make the rule for a finest resolution that merges `factor` bins of `genome` into one."""
        finest, parents = merge_bins(genome, factor)
        problem = runner.regions.problem(genome if factor == 1 else finest)
        return cls(parents, genome.chromosome_ids(), problem.ignore_diags)


class _Totals(NamedTuple):
    """The contacts of a pixel table."""

    depth: int
    trans: int
    # The value of one contact, which is not 1 if the counts were multiplied by a constant.
    contact_value: float


class _Run(NamedTuple):
    """Consecutive pixels of a sample, which wait in a store."""

    size: int
    rows: Slot
    columns: Slot
    counts: Slot


class Downsampled:
    """A `Source` that keeps each contact of another source with the probability `chance`.

    `measure` reads the other source, once. Its pixels then wait for `load` in a store that all
    the samples share, because a `Level` for each sample would take memory for each of its bins.
    """

    # These are set by `measure`, and count contacts before any are drawn.
    depth: int
    trans: int
    total: int

    def __init__(self, source: Source, factor: int, name: str, seed: int) -> None:
        self.address = source.address
        self.name = name
        self.chance = 1.0
        self._source = Summed([(source, factor)])
        # The draws depend on the sample's name, and not on its place in the command.
        name_digest = hashlib.sha256(ascii(name).encode()).digest()
        self._seed = [seed, int.from_bytes(name_digest[:16])]

    def heading(self) -> MapMetadata:
        return self._source.heading()

    def measure(self, runner: Runner, rule: DepthRule, store: SegmentStore) -> None:
        """Read the sample, count its contacts, and put its pixels into the store."""
        threads = runner.threads
        self._rule = rule
        self._store = store
        bins = len(rule.parents)
        with self._source.load(bins, runner.room(bins), threads) as loaded:
            level = loaded.level
            self._facts = loaded.facts

        with closing(level), naming(self.address):
            self.depth, self.trans, contact_value = _count_contacts(level, rule, threads)
            self.total = round(level.extents["count"].total / contact_value)
            if contact_value != 1:
                runner.progress.warn(
                    f"{self.address}: its values are contacts times {contact_value:g}, so they "
                    "are divided by that."
                )
            if not self.depth:
                raise InputError("has no cis contacts beyond the ignored diagonals.")
            self._count_type = level.types["count"] if contact_value == 1 else np.dtype(np.int32)
            store_run = partial(self._store_run, level, contact_value)
            self._runs = threads.map(store_run, range(0, level.size, BAND_PIXELS), level.room.nproc)

    def _store_run(self, level: Level, contact_value: float, start: int) -> _Run:
        """Store the run of pixels from `start` on, with their values turned into contacts."""
        stop = min(start + BAND_PIXELS, level.size)
        is_scaled = contact_value != 1
        dtype = np.dtype(float if is_scaled else np.int64)
        contacts = as_contacts(level.values("count", start, stop, dtype), contact_value)
        counts = contacts.astype(np.int64, copy=False)
        if is_scaled and (counts != contacts).any():
            raise InputError(_NOT_COUNTS)
        return _Run(
            size=stop - start,
            rows=keep_narrowed(self._store, level.rows(start, stop)),
            columns=keep_narrowed(self._store, level.columns(start, stop)),
            counts=keep_narrowed(self._store, counts),
        )

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        size = sum(run.size for run in self._runs)
        loses_contacts = self.chance < 1
        dtype = np.dtype(np.int32) if loses_contacts else self._count_type
        level = Level(bins, False, {"count": dtype}, room, size)

        def load_run(number: int) -> None:
            run = self._runs[number]
            rows = self._store.get(run.rows, 0, run.size)
            columns = self._store.get(run.columns, 0, run.size)
            counts = self._store.get(run.counts, 0, run.size).astype(np.int64)
            if loses_contacts:
                counts = self._draw(counts, first_pixel=number * BAND_PIXELS)
                left = np.flatnonzero(counts)
                rows = rows[left]
                columns = columns[left]
                counts = counts[left]
            level.put(number, rows.astype(np.int32), columns.astype(np.int32), [counts])
            threads.progress.advance(run.size)

        threads.progress.stage("downsampling", size)
        with level.filling():
            threads.map(load_run, range(len(self._runs)), room.nproc)
        depth_after = self.depth
        if loses_contacts:
            depth_after = _count_contacts(level, self._rule, threads).depth
        depths = {"sample": self.name, "depth_before": self.depth, "depth_after": depth_after}
        yield Loaded(level, level.extents, facts={**self._facts, "depths": [depths]})

    def close(self) -> None:
        """Let go of the arrays with a value per bin, once the sample has been loaded."""
        del self._rule

    def _draw(self, counts: Indices, first_pixel: int) -> Indices:
        """Draw from each count. Each run of pixels has its own seed, so threads change nothing."""
        random = np.random.default_rng([*self._seed, first_pixel])
        # Most counts are 1, for which one uniform number is several times quicker than a binomial.
        drawn: Indices = (random.random(len(counts)) < self.chance) * counts
        several = counts > 1
        drawn[several] = random.binomial(counts[several], self.chance)
        return drawn


def _count_contacts(level: Level, rule: DepthRule, threads: ThreadPool) -> _Totals:
    sums_by_run: list[tuple[float, float]] = []

    def add(_: int, pixels: Pixels) -> None:
        sums = _far_cis_and_trans(
            pixels.rows,
            pixels.columns,
            pixels.counts,
            rule.parents,
            rule.chromosome_ids,
            rule.ignore_diags,
        )
        sums_by_run.append(sums)

    threads.progress.stage("measuring the depth", level.size)
    spans = [
        (start, min(start + BAND_PIXELS, level.size)) for start in range(0, level.size, BAND_PIXELS)
    ]
    shards = read_shards(level, spans, level.bins, add, threads, level.room.nproc)
    summaries = [shard.values for shard in shards]
    contact_value = one_contact(summaries)
    # Dividing would change the user's counts, and whole counts that are all alike are no proof
    # that they were multiplied.
    if all(run.whole and run.smallest_pixels == run.pixels for run in summaries):
        contact_value = 1.0
    if contact_value is None:
        raise InputError(_NOT_COUNTS)
    far_cis, trans = np.reshape(sums_by_run, (-1, 2)).sum(axis=0) / contact_value
    return _Totals(round(far_cis), round(trans), contact_value)


@kernel
def _far_cis_and_trans(
    rows: Ids,
    columns: Ids,
    counts: Vector,
    parents: Ids,
    chromosome_ids: Indices,
    ignore_diags: int,
) -> tuple[float, float]:
    """Sum the cis counts beyond the ignored diagonals of the parent bins, and the trans counts."""
    far_cis = 0.0
    trans = 0.0
    for k in range(len(rows)):
        i = np.uint32(rows[k])
        j = np.uint32(columns[k])
        is_cis = chromosome_ids[i] == chromosome_ids[j]
        is_far = parents[j] - parents[i] >= ignore_diags
        # Multiplying by the conditions keeps branches out of the loop.
        far_cis += counts[k] * (is_cis & is_far)
        trans += counts[k] * (not is_cis)
    return far_cis, trans
