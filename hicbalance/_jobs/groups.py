"""Solving the samples that share a bin table, one in memory at a time."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from hicbalance._arrays import Bytes, Indices, Mask
from hicbalance._balance import pipeline
from hicbalance._balance.methods.exact import PUT_OFF
from hicbalance._balance.methods.pooled import Pool, borrowing, leaning
from hicbalance._balance.model import product
from hicbalance._balance.pipeline import NO_LEAD, Lead
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._balance.result import Result, with_details
from hicbalance._balance.settings import Membership
from hicbalance._contacts.counts import one_contact
from hicbalance._contacts.level import Level
from hicbalance._contacts.load import pour
from hicbalance._contacts.merging import Merger
from hicbalance._contacts.pixels import SHARD
from hicbalance._contacts.sorting import Sorter
from hicbalance._contacts.storage import SegmentStore
from hicbalance._errors import InputError, OptionError
from hicbalance._formats.address import Address, require_distinct
from hicbalance._formats.base import HeldMatrix, Origin
from hicbalance._jobs.parked import Parked, Parking
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.tasks import Balanced, Sample, Spool, Task, WholeMap, is_empty_cell

POOL_BYTES = 1 << 26  # The rest of a pool waits on disk, so memory does not grow with the samples.
NOTABLE_COST = 0.02  # The share of the other samples' bins from which a sample may be named.

Units = dict[Address, float | None]  # The value of one contact in each sample, if it holds counts.


def by_bin_size(tasks: Sequence[Task]) -> list[list[Sample]]:
    """Sort the matrices into groups. Variable bins have no size, and go by their level's name."""
    groups: dict[object, list[Sample]] = defaultdict(list)
    for task in tasks:
        level = str(task.sample.address.group)
        if not task.flaw:
            groups[task.binsize or (level if "/resolutions/" in level else None)].append(
                task.sample
            )
    return list(groups.values())


def make_groups(runner: Runner, members: Sequence[Sequence[Sample]], spool: Spool) -> list["Group"]:
    require_distinct(sample.address for samples in members for sample in samples)
    if max(map(len, members)) < 2:
        asking = runner.options.together or "a group"
        raise OptionError(f"{asking} needs two or more matrices of one bin size")
    pools: dict[frozenset[object], WholeMap] = {}
    groups = []
    for samples in members:
        wholes = [sample.whole or WholeMap([sample]) for sample in samples]
        parts = [part for whole in wholes for part in whole.parts]
        # The groups of the same files are the resolutions of one pool.
        pool = pools.setdefault(frozenset(wholes), WholeMap(parts))
        groups.append(Group(runner, samples, spool, pool))
    return sorted(groups, key=lambda group: -group.bins)


class Group:
    """Making it refuses samples whose bins differ. Once it is solved, it has their results."""

    def __init__(
        self, runner: Runner, samples: Sequence[Sample], spool: Spool, pool: WholeMap
    ) -> None:
        self._runner, self._spool, self._whole_pool = runner, spool, pool
        self._lead = NO_LEAD
        self._origins: dict[Address, Origin] = {}
        self._methods: dict[Address, str] = {}
        self._converged: dict[Address, bool] = {}
        self._membership: Membership | None = None
        self._costs: dict[Address, int] = {}
        self._parking = SegmentStore(0, runner.resources.spill_dir)
        self._parked: dict[Address, Parked] = {}
        self._pools = runner.options.pooled or runner.options.prior_is_pool
        # In a fixed order, so that no bit depends on the order of the command line.
        self.samples = sorted(samples, key=lambda sample: str(sample.label))
        checked: Hashable = None
        for sample in self.samples:
            with sample.open() as matrix:
                if self._pools and sample.address.is_cell:
                    previous, checked = checked, matrix.genome_key
                    if checked == previous:  # It has the very same table as the cell before.
                        continue
                problem = runner.problem(matrix)
                if sample is self.samples[0]:
                    self._problem = problem
                elif difference := problem.genome.difference(self._problem.genome):
                    raise InputError(
                        f"needs the same bins as {self.samples[0].address} to be balanced with it, "
                        f"but {difference}. Bin both alike, or balance them apart."
                    )
        if runner.options.shared_mask:
            self._problem = replace(self._problem, sharers=len(samples))
        self.bins = self._problem.genome.bins

    def __getitem__(self, address: Address) -> Balanced:
        assert self._membership
        membership = replace(self._membership, cost=self._costs.get(address))
        result = with_details(self._spool[address], membership=membership)
        return Balanced(result, self._origins[address])

    def has_converged(self, address: Address) -> bool:
        return self._converged[address]

    def solve(self) -> None:
        with closing(self._parking):
            self._solve()
        self._parked.clear()

    def _solve(self) -> None:
        options = self._runner.options
        if len(self.samples) == 1:
            self._runner.progress.warn(
                f"{self.samples[0].label}: no other matrix has its bin size."
            )
        if self._pools:
            pool = self._pool()
            # Each sample would see a capture, or pick a method, in its own way.
            self._lead = Lead(
                enrichment=pool.problem.decision.enrichment,
                options=pool.problem.options if options.pooled else None,
                method=borrowing(pool) if options.pooled else leaning(pool),
            )
        blamed, waiting = None, self.samples
        while waiting:
            for sample in self._each("balancing", waiting):
                self._balance(sample, self._problem, mask_first=options.shared_mask)
            if not (waiting := self._dissenters()) and options.shared_mask:
                blamed = self._share_mask()
                waiting = self.samples if self._dissenters() else []
        self._stamp(blamed)

    def _each(self, doing: str, samples: Sequence[Sample]) -> Iterable[Sample]:
        are_cells = all(sample.address.is_cell for sample in samples)
        return self._runner.progress.each(doing, samples) if are_cells else samples

    def _voters(self) -> list[Sample]:
        """List the samples that have a say in the method and the mask. An empty cell has none."""
        origins = self._origins
        return [s for s in self.samples if not is_empty_cell(s.address, origins[s.address])]

    def _dissenters(self) -> list[Sample]:
        """Decide on one method if the samples chose several, and list those that chose another."""
        if len({self._methods[sample.address] for sample in self._voters()}) <= 1:
            return []
        whole = all(origin.whole_counts for origin in self._origins.values())
        decided = replace(self._runner.options, method="shrink" if whole else "exact")
        self._lead = self._lead._replace(options=decided)
        return [each for each in self.samples if self._methods[each.address] != decided.method]

    def _balance(self, sample: Sample, problem: Problem, *, mask_first: bool = False) -> None:
        self._runner.progress.matrix(str(sample.label))
        lead = self._lead._replace(mask_first=mask_first)
        if sample.address in self._parked:
            sample = sample._replace(held=HeldMatrix(problem.genome, self._parked[sample.address]))
        result, origin = self._runner.balance(sample, problem, lead)
        self._spool[sample.address], self._methods[sample.address] = result, result.details.method
        self._converged[sample.address] = result.converged
        # The weights hold only beside the pixels that were read first, for the pool or the mask.
        self._origins.setdefault(sample.address, origin)

    def _pool(self) -> Pool:
        runner, problem, bins = self._runner, self._problem, self._problem.genome.bins
        runner.progress.matrix(f"the pool of {len(self.samples):,} samples")
        runner.progress.stage("pooling")
        level, units = self._sum({})
        if any(unit not in (1, None) for unit in units.values()):
            # A sample that has been multiplied by a constant would outweigh the others.
            level.close()
            level, _ = self._sum(units)
        contact = None if None in units.values() else 1.0
        options = problem.options
        if not options.pooled:  # That strength was chosen for the samples.
            options = replace(options, shrink_strength=None)
        problem = replace(problem, options=options)
        lead = Lead(runner.enrichment(self._whole_pool, problem))
        with closing(level), closing(runner.load(level, problem, None).contacts) as tiles:
            used, mask, weights, _ = pipeline.weigh(tiles, problem, runner.threads, contact, lead)
            self._whole_pool.enrichment = used.decision.enrichment
            return Pool(used, mask, weights, product(tiles, np.ones(bins)))

    def _sum(self, known: Units) -> tuple[Level, Units]:
        """Add up the samples' contacts. Also return the value of one contact in each."""
        runner, genome = self._runner, self._problem.genome
        units: Units = {}
        room = runner.room(genome.bins)
        with Sorter(genome.bins, room._replace(resident=min(room.resident, POOL_BYTES))) as sorter:
            merger = Merger(sorter, runner.threads)
            for sample in self._each("pooling", self.samples):
                with sample.open() as matrix:
                    mark = sample.stamp()
                    table = matrix.pixels(self._problem.options.cis_only)
                    if table.grain > SHARD:
                        runner.problem(matrix)  # That refuses chunks which are beyond the memory.
                    unit = known.get(sample.address) or 1.0
                    # Dask's workers need the file itself.
                    if sample.address.is_cell and not (known or runner.resources.on_workers):
                        table = Parking(table, self._parking)
                    shards = pour(table, sorter, runner.threads, one_contact=unit)
                    if isinstance(table, Parking) and table.parked:
                        self._parked[sample.address] = table.parked
                self._origins[sample.address] = Origin(mark, [shard[:2] for shard in shards])
                units[sample.address] = one_contact([shard.values for shard in shards])
                merger.after_table()
            return sorter.level(runner.threads, {"count": np.dtype(float)}), units

    def _share_mask(self) -> Indices:
        """Mask in all what any masks, until none masks more. Return how many blame each bin.

        Every round starts from the last one's union, so the order of the samples cannot matter.
        """
        while True:
            blamed, uneven = self._compare_masks()
            if not uneven:
                return blamed
            for sample in self._each("masking", uneven):
                # What the sample masked by itself keeps its reason.
                excluded = self._spool[sample.address].reasons.copy()
                excluded[excluded == Reason.KEPT.value] = Reason.SHARED
                excluded[blamed == 0] = Reason.KEPT
                self._balance(sample, replace(self._problem, excluded=excluded))

    def _compare_masks(self) -> tuple[Indices, list[Sample]]:
        """Return how many samples blame each bin, and those that must be solved again."""
        blamed = np.zeros(self._problem.genome.bins, dtype=np.int64)
        counts = []
        for sample in self._voters():
            result = self._spool[sample.address]
            blamed += _own_losses(result.reasons)
            masked = -1 if result.message == PUT_OFF else np.count_nonzero(result.reasons)
            counts.append((sample, masked))
        union = np.count_nonzero(blamed)
        return blamed, [sample for sample, masked in counts if masked < union]

    def _stamp(self, blamed: Indices | None) -> None:
        """Name the group, and count the bins that each sample alone costs the others."""
        tables = (repr(list(origin.checksums)).encode() for origin in self._origins.values())
        digests = sorted(hashlib.sha256(table).digest() for table in tables)
        names = [str(s.label._replace(path=Path(s.label.path.name))) for s in self.samples]
        digest = hashlib.sha256(b"".join(digests)).hexdigest()
        self._membership = Membership.among(names, digest, None)
        if blamed is None:
            return
        for sample in self._voters():
            alone = _own_losses(self._spool[sample.address].reasons) & (blamed == 1)
            self._costs[sample.address] = int(np.count_nonzero(alone))
        total = sum(self._costs.values())
        for address, cost in self._costs.items():
            if 2 * cost <= total:
                continue
            result = self._spool[address]
            if cost > max(4, NOTABLE_COST * (result.kept + cost)):
                warning = _blame(_own_losses(result.reasons) & (blamed == 1), result)
                self._spool[address] = replace(result, warnings=(*result.warnings, warning))


def _own_losses(reasons: Bytes) -> Mask:
    return np.asarray((reasons != Reason.KEPT.value) & (reasons != Reason.SHARED.value))


def _blame(alone: Mask, result: Result) -> str:
    """Explain what only this sample masks: it is a capture, lacks a chromosome, or is shallow."""
    owners, cost = result.details.genome.chromosome_ids(), np.count_nonzero(alone)
    worst = int(np.bincount(owners[alone]).argmax())
    on = owners == worst
    lost, left = np.count_nonzero(alone & on), np.count_nonzero(on & (result.reasons == 0))
    if 2 * np.count_nonzero(alone & (result.reasons == Reason.OFF_TARGET.value)) > cost:
        return (
            f"this sample is a region capture, so the others lose {cost:,} bins. To keep those, "
            "balance the others apart."
        )
    if 2 * lost > cost and lost > 4 * left and result.kept:
        name = result.details.genome.names[worst]
        return (
            f"this sample has hardly any contacts on {name}, so the others lose {lost:,} bins "
            f"there. To compare {name}, balance the samples that have it apart."
        )
    return (
        f"this sample alone costs the others {cost:,} bins, and {result.kept:,} are left. "
        "Leave it out, or use a coarser resolution."
    )
