"""Solving the samples that share a bin table, one in memory at a time."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hicbalance._arrays import Bytes, Indices, Mask
from hicbalance._balance import pipeline
from hicbalance._balance.methods.base import Method
from hicbalance._balance.methods.pooled import Pool, borrowing, leaning
from hicbalance._balance.model import product
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._balance.settings import Membership
from hicbalance._contacts.pixels import PixelSource
from hicbalance._contacts.summed import Summand, load_sum
from hicbalance._errors import InputError, flag
from hicbalance._formats.base import Origin
from hicbalance._jobs.runner import Balanced, Runner, Sample
from hicbalance._jobs.together.spool import Spool

NOTABLE_COST = 0.02  # The share of the other samples' bins from which a sample may be named.


class Group:
    """Making it refuses samples whose bins differ. `solve` puts their results in the spool."""

    def __init__(self, runner: Runner, samples: Sequence[Sample], spool: Spool) -> None:
        self._runner, self._spool = runner, spool
        # In a fixed order, so that no bit depends on the order of the command line.
        self.samples = sorted(samples, key=lambda sample: str(sample.address))
        for sample in self.samples:
            with sample.open() as matrix:
                problem = runner.problem(matrix)
                if sample is self.samples[0]:
                    self._problem = problem
                elif difference := problem.genome.difference(self._problem.genome):
                    raise InputError(
                        f"needs the same bins as {self.samples[0].address} to be balanced with it, "
                        f"but {difference}. Bin both alike, or balance them apart."
                    )

    def solve(self) -> None:
        options, spool = self._runner.options, self._spool
        method, origins = None, None
        if options.pooled or options.prior_is_pool:
            pool, origins = self._pool()
            method = borrowing(pool) if options.pooled else leaning(pool)
        for k, sample in enumerate(self.samples):
            balanced = self._balance(sample, self._problem, method)
            # The pool was read first, and only beside those pixels do its weights hold.
            spool[sample.address] = balanced._replace(origin=origins[k]) if origins else balanced
        costs = self._share_mask(method) if options.shared_mask else None
        self._stamp(costs)

    def _balance(self, sample: Sample, problem: Problem, method: Method | None) -> Balanced:
        self._runner.progress.matrix(str(sample.address))
        return self._runner.balance_stored(*sample, lambda _: problem, method)

    def _pool(self) -> tuple[Pool, list[Origin]]:
        runner, problem, stamps = self._runner, self._problem, {}

        @contextmanager
        def pixels(sample: Sample) -> Iterator[PixelSource]:
            with sample.open() as matrix:
                stamps[sample.address] = sample.stamp()
                yield matrix.pixels(problem.options.cis_only)

        tables = []
        for sample in self.samples:
            with pixels(sample) as table:
                tables.append(Summand(table.size, table.grain, partial(pixels, sample)))
        runner.progress.matrix(f"the pool of {len(tables):,} samples")
        if runner.on_workers:
            runner.progress.warn("the pool is balanced without Dask, and the samples with it.")
        room = runner.resources.memory_bytes, runner.resources.spill_dir
        tiles, seen = load_sum(tables, problem.selection, *room, runner.threads, runner.progress)
        options = problem.options
        if not options.pooled:  # That strength was chosen for the samples.
            options = replace(options, shrink_strength=None)
        whole = all(shard.whole for shards in seen for shard in shards)
        problem = replace(problem, options=options, whole_counts=whole)
        with closing(tiles):
            _, mask, weights = pipeline.weigh(tiles, problem, runner.threads, runner.progress)
            pool = Pool(mask, weights, product(tiles, np.ones(problem.genome.bins)))
        checksums = ([(shard.span, shard.checksum) for shard in shards] for shards in seen)
        return pool, [
            Origin(stamps[s.address], c) for s, c in zip(self.samples, checksums, strict=True)
        ]

    def _share_mask(self, method: Method | None) -> Indices:
        """Mask in all what any masks, until none masks more. Return how many blame each bin.

        Every round starts from the last one's union, so the order of the samples cannot matter.
        """
        while True:
            blamed, uneven = np.zeros(self._problem.genome.bins, dtype=np.int64), []
            for sample in self.samples:
                reasons = self._spool[sample.address].result.reasons
                blamed += _own_losses(reasons)
                uneven.append((sample, np.count_nonzero(reasons)))
            uneven = [(sample, n) for sample, n in uneven if n < np.count_nonzero(blamed)]
            if not uneven:
                return blamed
            for sample, _ in uneven:
                # What the sample masked by itself keeps its reason.
                own = self._spool[sample.address].result.reasons
                excluded = np.where(blamed > 0, np.where(own, own, Reason.SHARED), 0).astype(
                    np.uint8
                )
                problem = replace(self._problem, excluded=excluded)
                self._spool[sample.address] = self._balance(sample, problem, method)

    def _stamp(self, blamed: Indices | None) -> None:
        """Tell each result its group, and how many bins it alone costs the others."""
        digests, costs = [], []
        for sample in self.samples:
            result, origin = self._spool[sample.address]
            digests.append(hashlib.sha256(repr(list(origin.checksums)).encode()).digest())
            alone = None if blamed is None else _own_losses(result.reasons) & (blamed == 1)
            costs.append(None if alone is None else int(np.count_nonzero(alone)))
        digest = hashlib.sha256(b"".join(sorted(digests))).hexdigest()
        names = [str(s.address._replace(path=Path(s.address.path.name))) for s in self.samples]
        total = sum(filter(None, costs))
        for sample, cost in zip(self.samples, costs, strict=True):
            result, origin = self._spool[sample.address]
            result = replace(result, _membership=Membership.among(names, digest, cost))
            if cost and 2 * cost > total and cost > NOTABLE_COST * (result.kept + cost):
                warning = (
                    f"this sample alone costs the others {cost:,} bins, and {result.kept:,} are "
                    "left. Leave it out, or use a coarser resolution or "
                    f"{flag('method', 'shrink')}."
                )
                result = replace(result, warnings=(*result.warnings, warning))
            self._spool[sample.address] = Balanced(result, origin)


def _own_losses(reasons: Bytes) -> Mask:
    return np.asarray((reasons != Reason.KEPT.value) & (reasons != Reason.SHARED.value))
