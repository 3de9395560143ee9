"""Balancing samples together, with a shared mask or a pool. Only one is in memory at a time."""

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
from hicbalance._balance.pipeline import NOTHING_SETTLED, Settled
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._balance.result import Result, with_details
from hicbalance._balance.settings import Membership
from hicbalance._contacts.counts import one_contact
from hicbalance._contacts.level import Level
from hicbalance._contacts.load import add_to_sorter
from hicbalance._contacts.merging import Merger
from hicbalance._contacts.pixels import SHARD_PIXELS
from hicbalance._contacts.sorting import Sorter
from hicbalance._contacts.storage import SegmentStore
from hicbalance._errors import InputError, OptionError
from hicbalance._formats.address import Address, require_distinct
from hicbalance._formats.base import HeldMatrix, Origin
from hicbalance._jobs.pixel_cache import CachedPixels, CachingReader
from hicbalance._jobs.runner import Runner
from hicbalance._jobs.spool import Spool
from hicbalance._jobs.tasks import Balanced, Sample, Task, WholeMap, is_empty_cell

# The rest of a pool waits on disk, so that memory does not grow with the number of samples.
MAX_RESIDENT_POOL_BYTES = 1 << 26
# A sample's cost is the number of bins that it alone masks for its group. A cost up to this share
# of the bins that the others would keep, or up to this number of bins, is not worth a warning.
MAX_UNREMARKED_COST_SHARE = 0.02
MAX_UNREMARKED_COST_BINS = 4
# A sample is said to lack a chromosome if it loses this many times more bins there than it keeps.
MIN_LOST_PER_KEPT_BIN = 4

# The value of one contact in each sample, or None for a sample whose values are not counts.
ContactValues = dict[Address, float | None]


def by_bin_size(tasks: Sequence[Task]) -> list[list[Sample]]:
    """Sort the usable matrices by their bin size."""
    groups: dict[int | str | None, list[Sample]] = defaultdict(list)
    for task in tasks:
        if task.flaw:
            continue
        name = str(task.sample.address.group)
        if task.binsize:
            groups[task.binsize].append(task.sample)
        elif "/resolutions/" in name:
            # Bins of several sizes have no bin size, so the resolution's name stands in for it.
            groups[name].append(task.sample)
        else:
            groups[None].append(task.sample)
    return list(groups.values())


def make_groups(runner: Runner, members: Sequence[Sequence[Sample]], spool: Spool) -> list["Group"]:
    """Make a group of each list of samples, and return the groups finest first."""
    require_distinct(sample.address for samples in members for sample in samples)
    if all(len(samples) < 2 for samples in members):
        subject = runner.options.together or "a group"
        raise OptionError(f"{subject} needs two or more matrices of one bin size")
    pools: dict[frozenset[WholeMap], WholeMap] = {}
    groups = []
    for samples in members:
        wholes = [sample.whole or WholeMap([sample]) for sample in samples]
        parts = [part for whole in wholes for part in whole.parts]
        # Groups that come from the same files are the resolutions of one pool.
        pool = pools.setdefault(frozenset(wholes), WholeMap(parts))
        groups.append(Group(runner, samples, spool, pool))
    return sorted(groups, key=lambda group: -group.bins)


class Group:
    """Samples with the same bins. After `solve`, a sample's address gives its result.

    The constructor refuses samples whose bins differ.
    """

    def __init__(
        self, runner: Runner, samples: Sequence[Sample], spool: Spool, pool: WholeMap
    ) -> None:
        self._runner = runner
        self._results = spool
        self._whole_pool = pool
        self._uses_pool = runner.options.pooled or runner.options.prior_is_pool
        # A fixed order keeps the weights independent of the order on the command line.
        self.samples = sorted(samples, key=lambda sample: str(sample.label))
        self._problem = self._common_problem()
        if runner.options.shared_mask:
            self._problem = replace(self._problem, sharers=len(samples))
        self.bins = self._problem.genome.bins

        # What has been decided for all the samples.
        self._lead = NOTHING_SETTLED
        self._membership: Membership | None = None
        # What is known of each sample without reading its result from the disk.
        self._origins: dict[Address, Origin] = {}
        self._methods: dict[Address, str] = {}
        self._converged: dict[Address, bool] = {}
        self._costs: dict[Address, int] = {}
        # The pixels of small cells, between the pooling and their own solves.
        self._cache_store = SegmentStore(0, runner.resources.spill_dir)
        self._cached: dict[Address, CachedPixels] = {}

    def __getitem__(self, address: Address) -> Balanced:
        assert self._membership
        membership = replace(self._membership, cost=self._costs.get(address))
        result = with_details(self._results[address], membership=membership)
        return Balanced(result, self._origins[address])

    def has_converged(self, address: Address) -> bool:
        return self._converged[address]

    def solve(self) -> None:
        if len(self.samples) == 1:
            label = self.samples[0].label
            self._runner.progress.warn(f"{label}: no other matrix has its bin size.")
        with closing(self._cache_store):
            if self._uses_pool:
                self._follow_pool()
            masked_by = self._balance_until_agreed()
        self._cached.clear()
        self._membership = self._identify()
        if masked_by is not None:
            self._count_costs(masked_by)

    def _common_problem(self) -> Problem:
        """Return the first sample's problem, and refuse any sample with other bins."""
        common = None
        previous_key: Hashable = None
        for sample in self.samples:
            with sample.open() as matrix:
                if self._uses_pool and sample.address.is_cell:
                    key = matrix.genome_key
                    if key == previous_key:
                        # This cell has the very same bin table as the cell before.
                        continue
                    previous_key = key
                problem = self._runner.problem(matrix)
                if common is None:
                    common = problem
                elif difference := problem.genome.difference(common.genome):
                    raise InputError(
                        f"needs the same bins as {self.samples[0].address} to be balanced with it, "
                        f"but {difference}. Bin both alike, or balance them apart."
                    )
        assert common
        return common

    def _balance_until_agreed(self) -> Indices | None:
        """Balance the samples until they have one method and, if that is asked for, one mask.

        With a shared mask, return for each bin how many samples mask it by themselves.
        """
        shares_mask = self._runner.options.shared_mask
        masked_by = None
        unsolved = self.samples
        while unsolved:
            for sample in self._with_progress("balancing", unsolved):
                self._balance(sample, self._problem, mask_first=shares_mask)
            unsolved = self._agree_on_method()
            if shares_mask and not unsolved:
                masked_by = self._share_mask()
                # Under the larger mask a sample may choose another method. Then all start again.
                if self._agree_on_method():
                    unsolved = self.samples
        return masked_by

    def _balance(self, sample: Sample, problem: Problem, *, mask_first: bool = False) -> None:
        address = sample.address
        self._runner.progress.matrix(str(sample.label))
        if address in self._cached:
            sample = sample._replace(held=HeldMatrix(problem.genome, self._cached[address]))
        settled = self._lead._replace(mask_first=mask_first)
        result, origin = self._runner.balance(sample, problem, settled)
        self._results[address] = result
        self._methods[address] = result.details.method
        self._converged[address] = result.converged
        # The weights hold only beside the pixels that were read first, for the pool or the mask.
        self._origins.setdefault(address, origin)

    def _with_progress(self, doing: str, samples: Sequence[Sample]) -> Iterable[Sample]:
        """Give cells one progress bar for all. Other samples show their own stages."""
        if all(sample.address.is_cell for sample in samples):
            return self._runner.progress.each(doing, samples)
        return samples

    def _voters(self) -> list[Sample]:
        """List the samples that have a say in the method and the mask. An empty cell has none."""
        return [
            sample
            for sample in self.samples
            if not is_empty_cell(sample.address, self._origins[sample.address])
        ]

    def _agree_on_method(self) -> list[Sample]:
        """If the samples chose several methods, pick one, and return those that must change."""
        methods = {self._methods[sample.address] for sample in self._voters()}
        if len(methods) <= 1:
            return []
        all_hold_counts = all(origin.whole_counts for origin in self._origins.values())
        method = "shrink" if all_hold_counts else "exact"
        self._lead = self._lead._replace(options=replace(self._runner.options, method=method))
        return [sample for sample in self.samples if self._methods[sample.address] != method]

    def _follow_pool(self) -> None:
        """Have every sample take its captured regions and its method from the pool.

        Otherwise each sample would see a capture, or pick a method, in its own way.
        """
        pool = self._balance_pool()
        enrichment = pool.problem.decision.enrichment
        if self._runner.options.pooled:
            self._lead = Settled(enrichment, options=pool.problem.options, method=borrowing(pool))
        else:
            self._lead = Settled(enrichment, method=leaning(pool))

    def _balance_pool(self) -> Pool:
        runner = self._runner
        runner.progress.matrix(f"the pool of {len(self.samples):,} samples")
        runner.progress.stage("pooling")
        level, contact_values = self._sum_samples(divisors={})
        if any(value not in (1, None) for value in contact_values.values()):
            # A sample that has been multiplied by a constant would outweigh the others.
            level.close()
            level, _ = self._sum_samples(divisors=contact_values)
        pool_contact = None if None in contact_values.values() else 1.0

        options = self._problem.options
        if not options.pooled:
            # The pool is only a prior here, and the given strength is meant for the samples.
            options = replace(options, shrink_strength=None)
        problem = replace(self._problem, options=options)
        settled = Settled(runner.enrichment(self._whole_pool, problem))
        with closing(level), closing(runner.load(level, problem, None).contacts) as contacts:
            decided, mask, weights, _ = pipeline.weigh(
                contacts, problem, runner.threads, pool_contact, settled
            )
            self._whole_pool.enrichment = decided.decision.enrichment
            coverage = product(contacts, np.ones(self.bins))
            return Pool(decided, mask, weights, coverage)

    def _sum_samples(self, divisors: ContactValues) -> tuple[Level, ContactValues]:
        """Add up the samples, each over its divisor. Also return the value of a contact in each."""
        runner = self._runner
        room = runner.room(self.bins)
        room = room._replace(resident=min(room.resident, MAX_RESIDENT_POOL_BYTES))
        # Cells are cached on the first pass. Dask's workers need the file itself.
        caches_cells = not divisors and not runner.resources.on_workers
        contact_values: ContactValues = {}
        with Sorter(self.bins, room) as sorter:
            merger = Merger(sorter, runner.threads)
            for sample in self._with_progress("pooling", self.samples):
                divisor = divisors.get(sample.address) or 1.0
                cache = caches_cells and sample.address.is_cell
                contact_values[sample.address] = self._pour(sample, sorter, divisor, cache=cache)
                merger.after_table()
            level = sorter.level(runner.threads, {"count": np.dtype(float)})
        return level, contact_values

    def _pour(self, sample: Sample, sorter: Sorter, divisor: float, *, cache: bool) -> float | None:
        """Add one sample's pixels to the pool, and return the value of one contact in it."""
        with sample.open() as matrix:
            stamp = sample.stamp()
            table = matrix.pixels(self._problem.options.cis_only)
            if table.grain > SHARD_PIXELS:
                # Making the problem refuses chunks that are too large for the memory.
                self._runner.problem(matrix)
            if cache:
                table = CachingReader(table, self._cache_store)
            shards = add_to_sorter(table, sorter, self._runner.threads, one_contact=divisor)
            if isinstance(table, CachingReader) and table.cached:
                self._cached[sample.address] = table.cached
        checksums = [(shard.span, shard.checksum) for shard in shards]
        self._origins[sample.address] = Origin(stamp, checksums)
        return one_contact([shard.values for shard in shards])

    def _share_mask(self) -> Indices:
        """Mask in every sample what any of them masks, and repeat until none masks more.

        Each round starts from the union of the round before, so the samples' order cannot matter.
        Return for each bin how many samples mask it by themselves.
        """
        while True:
            masked_by, lagging = self._compare_masks()
            if not lagging:
                return masked_by
            for sample in self._with_progress("masking", lagging):
                # A bin that the sample masked by itself keeps its reason.
                excluded = self._results[sample.address].reasons.copy()
                excluded[excluded == Reason.KEPT.value] = Reason.SHARED
                excluded[masked_by == 0] = Reason.KEPT
                self._balance(sample, replace(self._problem, excluded=excluded))

    def _compare_masks(self) -> tuple[Indices, list[Sample]]:
        """Return how many samples mask each bin by themselves, and the samples to solve again."""
        voters = self._voters()
        masked_by = np.zeros(self.bins, dtype=np.int64)
        masked_counts = {}
        not_solved_yet = set()
        for sample in voters:
            result = self._results[sample.address]
            masked_by += _masked_by_itself(result.reasons)
            masked_counts[sample.address] = np.count_nonzero(result.reasons)
            if result.message == PUT_OFF:
                not_solved_yet.add(sample.address)
        union_size = np.count_nonzero(masked_by)
        lagging = [
            sample
            for sample in voters
            if sample.address in not_solved_yet or masked_counts[sample.address] < union_size
        ]
        return masked_by, lagging

    def _identify(self) -> Membership:
        """Identify the group by its samples' file names, and by a digest of all their pixels."""
        digests = []
        for origin in self._origins.values():
            checksums = repr(list(origin.checksums))
            digests.append(hashlib.sha256(checksums.encode()).digest())
        group_digest = hashlib.sha256(b"".join(sorted(digests))).hexdigest()
        names = []
        for sample in self.samples:
            without_folder = sample.label._replace(path=Path(sample.label.path.name))
            names.append(str(without_folder))
        return Membership.among(names, group_digest, None)

    def _count_costs(self, masked_by: Indices) -> None:
        """Count the bins that each sample alone masks, and warn if one causes most of the loss."""

        def masked_only_by(result: Result) -> Mask:
            return np.asarray(_masked_by_itself(result.reasons) & (masked_by == 1))

        for sample in self._voters():
            lost = masked_only_by(self._results[sample.address])
            self._costs[sample.address] = int(np.count_nonzero(lost))
        total_cost = sum(self._costs.values())
        for address, cost in self._costs.items():
            if cost <= total_cost / 2:
                continue
            result = self._results[address]
            kept_without_it = result.kept + cost
            if cost > max(MAX_UNREMARKED_COST_BINS, MAX_UNREMARKED_COST_SHARE * kept_without_it):
                warning = _explain_cost(masked_only_by(result), result)
                self._results[address] = replace(result, warnings=(*result.warnings, warning))


def _masked_by_itself(reasons: Bytes) -> Mask:
    """Find the bins that a sample masks for reasons of its own, and not for another's sake."""
    return np.asarray((reasons != Reason.KEPT.value) & (reasons != Reason.SHARED.value))


def _explain_cost(lost: Mask, result: Result) -> str:
    """Say why a sample alone masks some bins: it is a capture, lacks a chromosome or is shallow."""
    cost = np.count_nonzero(lost)
    off_target = np.count_nonzero(lost & (result.reasons == Reason.OFF_TARGET.value))
    if off_target > cost / 2:
        return (
            f"this sample is a region capture, so the others lose {cost:,} bins. To keep those, "
            "balance the others apart."
        )

    genome = result.details.genome
    chromosome_ids = genome.chromosome_ids()
    worst = int(np.bincount(chromosome_ids[lost]).argmax())
    on_worst = chromosome_ids == worst
    lost_there = np.count_nonzero(on_worst & lost)
    kept_there = np.count_nonzero(on_worst & (result.reasons == Reason.KEPT.value))
    lacks_it = lost_there > MIN_LOST_PER_KEPT_BIN * kept_there
    if lacks_it and lost_there > cost / 2 and result.kept:
        name = genome.names[worst]
        return (
            f"this sample has hardly any contacts on {name}, so the others lose {lost_there:,} "
            f"bins there. To compare {name}, balance the samples that have it apart."
        )
    return (
        f"this sample alone costs the others {cost:,} bins, and {result.kept:,} are left. "
        "Leave it out, or use a coarser resolution."
    )
