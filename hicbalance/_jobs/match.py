"""Making samples comparable: each is thinned to one depth, built, and balanced with the rest."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hicbalance._arrays import Ids, Indices, Vector
from hicbalance._balance.genome import Genome
from hicbalance._balance.zoom import merge_bins
from hicbalance._contacts.budget import BAND, Room
from hicbalance._contacts.counts import as_contacts, one_contact
from hicbalance._contacts.extent import Extent, Values
from hicbalance._contacts.level import Level
from hicbalance._contacts.load import read_shards
from hicbalance._contacts.pixels import Pixels
from hicbalance._contacts.storage import SegmentStore, Slot
from hicbalance._errors import InputError, OptionError, StorageError, cause, flag
from hicbalance._formats.address import Address, naming, require_no_dash
from hicbalance._formats.sources import Heading, Loaded, Source, Summed
from hicbalance._jit import kernel
from hicbalance._jobs.building import Levels, reopened
from hicbalance._jobs.files import balance_stores
from hicbalance._jobs.inputs import Plan, common_base
from hicbalance._jobs.names import name_of
from hicbalance._jobs.request import split_formats
from hicbalance._jobs.run import run
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.stores.choice import new_file
from hicbalance._jobs.stores.new import New, Several
from hicbalance._jobs.tasks import Job, Outcome
from hicbalance._threads import ThreadPool

# Balanced cis values that differ by more than a tenth can be taken for biology.
MIN_CIS_RATIO = 0.9

_NOT_COUNTS = "its counts are not whole numbers, so it has no contacts to draw."


def sharing_a_mask(given: dict[str, Any], samples: int) -> dict[str, Any]:
    """Ask for a shared mask, unless a pool is asked for or there is nothing to share."""
    pools = given.get("pooled") or str(given.get("prior")) == "pooled"
    shares = samples > 1 and not pools and given.get("balance", True)
    return ({"shared_mask": True} if shares else {}) | given


def matching(given: dict[str, Any], samples: int) -> dict[str, Any]:
    """Return the request of a match, whose depths ignore diagonals even if it balances nothing."""
    formats = split_formats("mcool" if given.get("format") is None else given["format"])
    return sharing_a_mask(given, samples) | formats | {"downsample": True}


def match(runner: Runner, addresses: Sequence[Address]) -> Job:
    storing, reading = runner.request.storing, runner.request.reading
    if len(storing.output) != 1:
        raise OptionError(f"{flag('output')} must name one folder")
    (folder,) = storing.output
    require_no_dash(folder)
    names = _names(addresses, storing.suffixes[0])
    if not (addresses[1:] or reading.contacts):
        raise OptionError(
            f"one sample has no other to match. Name a depth with {flag('contacts')}."
        )
    root, parts, sizes = common_base(runner, addresses)
    genome = Summed(parts).heading().genome
    runner.regions.require_one_size(len(sizes))
    far_cis = _FarCis.of(runner, genome, min(sizes) // root)
    with ExitStack() as stack:
        if not folder.is_dir():
            try:
                folder.mkdir(parents=True)
            except OSError as error:
                raise StorageError(f"cannot be made a folder ({cause(error)}).", folder) from error
            stack.callback(_remove_if_empty, folder)
        samples: list[Thinned] = []
        outputs: list[list[New]] = []  # Each sample's files, one for each format.
        inputs, unbalanced = [at.path for at in addresses], replace(storing, balance=False)
        for name, (source, factor) in zip(names, parts, strict=True):
            samples.append(Thinned(source, factor, name, reading.seed))
            plan = Plan(inputs, {root: samples[-1]}, sizes, {"count": None}, True)
            files = []
            for suffix in storing.suffixes:
                file = new_file(runner, unbalanced, folder / f"{name}{suffix}", plan)
                files.append(stack.enter_context(file))
            outputs.append(files)
        room = runner.room(genome.bins)
        waiting = stack.enter_context(closing(SegmentStore(room.resident // 2, room.tmpdir)))
        for sample in samples:
            sample.measure(runner, far_cis, waiting)
        depth = _common_depth(runner, samples)
        _warn_of_trans_shares(runner, samples)
        for sample, files in zip(samples, outputs, strict=True):
            sample.chance = depth / sample.depth
            store = Several(*files)
            with closing(Levels(runner, files[0].plan)) as levels:
                outcomes = run(runner, levels.tasks(store, files[0]), store)
                yield from (outcome for outcome in outcomes if not storing.balance)
            sample.close()
        # The solver needs all the memory that there is, at a fine resolution.
        waiting.close()
        del far_cis
        if storing.balance:
            yield from _balance_outputs(runner, outputs)


def _balance_outputs(runner: Runner, outputs: Sequence[Sequence[New]]) -> Job:
    """Balance each format's files as a group of their own, so that no sample counts twice.

    As in a conversion, the first format names the matrices. The others report only their failures.
    """
    for place, files in enumerate(zip(*outputs, strict=True)):
        with ExitStack() as stack:
            drafts = [stack.enter_context(reopened(file)) for file in files]
            for event in balance_stores(runner, drafts):
                succeeded = isinstance(event, Outcome) and not event.error
                if place == 0 or not succeeded:
                    yield event


class _FarCis(NamedTuple):
    """The contacts that make a depth: cis, and so many `diagonals` out in the bins of `parents`."""

    parents: Ids
    owners: Indices
    diagonals: int

    @classmethod
    def of(cls, runner: Runner, genome: Genome, factor: int) -> "_FarCis":
        """Depths are measured at the finest resolution that is written, `factor` bins to one."""
        finest, parents = merge_bins(genome, factor)
        diagonals = runner.regions.problem(genome if factor == 1 else finest).ignore_diags
        return cls(parents, genome.chromosome_ids(), diagonals)


class _Band(NamedTuple):
    """A run of a sample's pixels, while it waits: the rows, the columns and the counts."""

    size: int
    slots: list[Slot]


class Thinned:
    """A `Source` that keeps each contact with one `chance`. It is read once, to `measure` it.

    Its pixels then wait in a store that all samples share, since a level takes memory for each bin.
    """

    chance = 1.0

    def __init__(self, source: Source, factor: int, name: str, seed: int) -> None:
        self.address, self.name, self._sum = source.address, name, Summed([(source, factor)])
        # Its name, and not its place in the command, gives a sample draws of its own.
        self._seed = [seed, int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:16])]

    def heading(self) -> Heading:
        return self._sum.heading()

    def close(self) -> None:
        """Let go of what it has for each bin, once it has been loaded."""
        del self._far_cis

    def measure(self, runner: Runner, far_cis: _FarCis, waiting: SegmentStore) -> None:
        threads = runner.threads
        bins = len(far_cis.parents)
        self._far_cis, self._waiting = far_cis, waiting
        with self._sum.load(bins, runner.room(bins), threads) as loaded:
            level, self._facts = loaded.level, loaded.facts

        def keep(lo: int) -> _Band:
            hi = min(lo + BAND, level.size)
            counts = level.values("count", lo, hi, np.dtype(np.int64 if unit == 1 else float))
            contacts = as_contacts(counts, unit)
            counts = contacts.astype(np.int64, copy=False)
            if unit != 1 and (counts != contacts).any():
                raise InputError(_NOT_COUNTS)
            slots = []
            for values in (level.rows(lo, hi), level.columns(lo, hi), counts):
                slots.append(waiting.keep(values, Extent.of(values).narrow(values.dtype)))
            return _Band(hi - lo, slots)

        with closing(level), naming(self.address):
            self.depth, self.trans, unit = self._count(level, threads)
            self.total = round(level.extents["count"].total / unit)
            if unit != 1:
                runner.progress.warn(
                    f"{self.address}: its values are contacts times {unit:g}, so they are divided "
                    "by that."
                )
            if not self.depth:
                raise InputError("has no cis contacts beyond the ignored diagonals.")
            self._type = level.types["count"] if unit == 1 else np.dtype(np.int32)
            self._bands = threads.map(keep, range(0, level.size, BAND), level.room.nproc)

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        size = sum(band.size for band in self._bands)
        thins = self.chance < 1
        dtype = np.dtype(np.int32) if thins else self._type
        level = Level(bins, False, {"count": dtype}, room, size)

        def put(number: int) -> None:
            band = self._bands[number]
            rows, columns, counts = (self._waiting.get(slot, 0, band.size) for slot in band.slots)
            counts = counts.astype(np.int64)
            left: Values | slice = slice(None)
            if thins:
                counts = self._draw(counts, number * BAND)
                left = np.flatnonzero(counts)
            ids = rows[left].astype(np.int32), columns[left].astype(np.int32)
            level.put(number, *ids, [counts[left]])
            threads.progress.advance(band.size)

        threads.progress.stage("thinning", size)
        with level.filling():
            threads.map(put, range(len(self._bands)), room.nproc)
        after = self._count(level, threads)[0] if thins else self.depth
        depths = {"sample": self.name, "depth_before": self.depth, "depth_after": after}
        yield Loaded(level, level.extents, facts={**self._facts, "depths": [depths]})

    def _draw(self, counts: Indices, first: int) -> Indices:
        """Thin the pixels from the `first` on."""
        random = np.random.default_rng([*self._seed, first])
        # Most counts are 1, for which one uniform number is several times quicker.
        drawn: Indices = (random.random(len(counts)) < self.chance) * counts
        several = counts > 1
        drawn[several] = random.binomial(counts[several], self.chance)
        return drawn

    def _count(self, level: Level, threads: ThreadPool) -> tuple[int, int, float]:
        """Return a level's depth, its trans contacts, and the value of one contact in it."""
        totals: list[tuple[float, float]] = []
        threads.progress.stage("measuring the depth", level.size)
        spans = [(lo, min(lo + BAND, level.size)) for lo in range(0, level.size, BAND)]

        def add(_: int, run: Pixels) -> None:
            totals.append(_far_cis_and_trans(*run[:3], *self._far_cis))

        shards = read_shards(level, spans, level.bins, add, threads, level.room.nproc)
        values = [shard.values for shard in shards]
        unit = one_contact(values)
        # Dividing changes the user's counts, and whole ones that are all alike show no constant.
        if all(run.whole and run.smallest_pixels == run.pixels for run in values):
            unit = 1.0
        if unit is None:
            raise InputError(_NOT_COUNTS)
        cis, trans = np.reshape(totals, (-1, 2)).sum(axis=0) / unit
        return round(cis), round(trans), unit


def _names(addresses: Sequence[Address], suffix: str) -> list[str]:
    """Name each sample after its file, or after its cell."""
    names = [name_of(address) for address in addresses]
    seen: dict[str, Address] = {}
    for name, address in zip(names, addresses, strict=True):
        if (other := seen.setdefault(name.casefold(), address)) is not address:
            raise OptionError(f"would be {name}{suffix}, as {other} would. Rename one.", address)
    return names


def _common_depth(runner: Runner, samples: Sequence[Thinned]) -> int:
    shallowest, *others = sorted(samples, key=lambda sample: sample.depth)
    asked, depth = runner.request.reading.contacts, shallowest.depth
    if asked and asked > depth:
        raise InputError(
            f"has a depth of only {depth:,} contacts. Lower {flag('contacts')}, or leave it out.",
            shallowest.address,
        )
    if not asked and 2 * depth < others[0].depth:
        runner.progress.warn(
            f"{shallowest.address}: its depth of {depth:,} costs each of the others "
            f"{1 - depth / others[0].depth:.0%} of its contacts or more. Consider leaving it out."
        )
    return asked or depth


def _warn_of_trans_shares(runner: Runner, samples: Sequence[Thinned]) -> None:
    """Rows that sum to 1 over the whole genome have as much less in cis as they have in trans."""
    options = runner.options
    storing = runner.request.storing
    genome_wide = storing.balance and not (options.cis_only or options.trans_only)
    keeps_totals = options.scale != "unit" or set(storing.suffixes) == {".hic"}
    if keeps_totals or not genome_wide:
        return

    def cis_of_a_row(sample: Thinned) -> float:
        return sample.depth / (sample.depth + sample.trans)

    lowest = min(samples, key=cis_of_a_row)
    highest = max(samples, key=cis_of_a_row)
    ratio = cis_of_a_row(lowest) / cis_of_a_row(highest)
    if ratio < MIN_CIS_RATIO:
        runner.progress.warn(
            f"{lowest.name} has {lowest.trans / lowest.total:.0%} of its contacts in trans, and "
            f"{highest.name} has {highest.trans / highest.total:.0%}. So its balanced cis values "
            f"will be about {1 - ratio:.0%} lower, even at one depth. To compare cis contacts, "
            f"use {flag('cis_only', True)}."
        )


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@kernel
def _far_cis_and_trans(
    rows: Ids, columns: Ids, counts: Vector, parents: Ids, owners: Indices, diagonals: int
) -> tuple[float, float]:
    cis = trans = 0.0
    for k in range(len(rows)):
        i, j = np.uint32(rows[k]), np.uint32(columns[k])
        cis += counts[k] * ((owners[i] == owners[j]) & (parents[j] - parents[i] >= diagonals))
        trans += counts[k] * (owners[i] != owners[j])
    return cis, trans
