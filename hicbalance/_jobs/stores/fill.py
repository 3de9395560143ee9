"""Filling in Juicer's own vectors, for the chromosomes of a .hic file that lack them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hicbalance._balance.audit import has_weight
from hicbalance._balance.options import Options, declared
from hicbalance._balance.problem import Problem
from hicbalance._errors import OptionError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.juicer.matrix import HicMatrix, open_resolution
from hicbalance._formats.juicer.names import FILLABLE, JUICERS, VANILLA, name_chromosomes
from hicbalance._jobs.stores.hic_store import (
    HicStore,
    Proposal,
    VectorsByChromosome,
    included_chromosomes,
    vector_name,
)
from hicbalance._jobs.stores.juicers import juicers_weights
from hicbalance._jobs.tasks import Outcome, Sample, Task

# The only options that VC and VC_SQRT can follow, since they are plain coverage.
_COVERAGE_OPTIONS = {"chroms", "cis_only", "preset", "scale"}


class Fill(HicStore):
    """Adds the missing KR, SCALE, VC and VC_SQRT vectors, and leaves usable ones as they are."""

    # A file may lack nothing, so a run that adds no vector has not failed.
    needs_weights = False
    adds_to_old = True

    def reserve(self) -> None:
        request = self.runner.request
        options = request.options
        name = vector_name(request)
        if name not in JUICERS:
            raise OptionError(f"{flag('fill', True)} is for {', '.join(JUICERS)}, not {name}")
        if options.together or not options.cis_only:
            # A fill is cis-only by its preset, so only these two options can change its mode.
            mode_option = "trans_only" if options.trans_only else "preset"
            raise OptionError(
                f"{flag('fill', True)} makes each file's own cis-only vectors, as Juicer does. "
                f"Drop {options.together or flag(mode_option)}."
            )
        given_options = request.given.keys() & declared(Options).keys()
        unusable = given_options - _COVERAGE_OPTIONS
        if name in VANILLA and unusable:
            raise OptionError(f"{name} is filled in as Juicer has it. Drop {flag(min(unusable))}.")
        super().reserve()

    @property
    def names(self) -> Sequence[str]:
        return [self.name] if "name" in self.runner.request.given else JUICERS

    def tasks(self) -> Iterator[Task]:
        """Yield tasks that balance only the chromosomes that lack KR or SCALE."""
        balanced_names = [name for name in self.names if name in FILLABLE]
        for task in super().tasks():
            lacking: set[int] = set()
            with open_resolution(task.sample.address) as matrix:
                problem = self.runner.problem(matrix)
                for name in balanced_names:
                    lacking |= _chromosomes_lacking(matrix, name)
            included = np.isin(problem.genome.chromosome_ids(), list(lacking))
            if problem.included is not None:
                included &= problem.included
            yield task._replace(problem=replace(problem, included=included))

    def current(self, task: Task, outcome: Outcome) -> Outcome | None:
        """Skip the solve if there is no chromosome to balance."""
        assert task.problem
        if np.any(task.problem.included):
            return None
        # The outcome still goes to `add`, since other vectors or expected values may be missing.
        return replace(outcome, action="stored")

    def has_weights(self, task: Task) -> bool:
        """Say no, since a fill never replaces usable weights."""
        return False

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        # The usual warnings advise another method or other regions, which a fill cannot have.
        result = outcome.result
        outcome = replace(outcome, warnings=())
        if result and result.kept and result.message:
            outcome = outcome.warned(result.message)
        return super().add(task, outcome)

    def propose(self, address: Address, matrix: HicMatrix, outcome: Outcome) -> Proposal:
        weights = {}
        if outcome.result:
            weights = dict.fromkeys(self.names, outcome.result.weights)
        coverage_names = [
            name for name in self.names if name in VANILLA and _chromosomes_lacking(matrix, name)
        ]
        if coverage_names:
            weights |= juicers_weights(self.runner, Sample(address, matrix), coverage_names)
        return Proposal(self.runner.problem(matrix), weights)

    def select(
        self, matrix: HicMatrix, name: str, new: VectorsByChromosome, problem: Problem
    ) -> tuple[VectorsByChromosome, list[str]]:
        """Select only the vectors of the chromosomes that lack one."""
        to_fill = sorted(included_chromosomes(problem) & _chromosomes_lacking(matrix, name))
        selected = {number: new[number] for number in to_fill}
        unweighted = [number for number in to_fill if not has_weight(new[number]).any()]
        if failed := name_chromosomes(problem.genome.names, unweighted):
            return selected, [f"no bin of {failed} can be balanced."]
        return selected, []


def _chromosomes_lacking(matrix: HicMatrix, name: str) -> set[int]:
    """Return the chromosomes that have contacts and no usable vector of a name."""
    usable = matrix.usable(matrix.vectors(name))
    return matrix.with_contacts(cis_only=True) - usable.keys()
