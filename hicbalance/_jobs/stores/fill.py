"""Juicer's own vectors, for the chromosomes of a .hic file that lack them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.audit import has_weight
from hicbalance._balance.options import Options, declared
from hicbalance._balance.problem import Problem
from hicbalance._errors import OptionError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.juicer.matrix import HicMatrix, open_level
from hicbalance._formats.juicer.names import FILLABLE, JUICERS, VANILLA, name_chromosomes
from hicbalance._jobs.stores.hic_store import HicStore, chromosomes_of, vector_name
from hicbalance._jobs.stores.juicers import juicers_weights
from hicbalance._jobs.tasks import Outcome, Sample, Task

# The options that a vector of plain coverage can follow.
_VANILLA_OPTIONS = {"chroms", "cis_only", "preset", "scale"}


class Fill(HicStore):
    """Usable vectors stay as they are, so a run that adds none has not failed."""

    needs_weights = False
    adds_to_old = True

    def reserve(self) -> None:
        request = self.runner.request
        name = vector_name(request)
        if name not in JUICERS:
            raise OptionError(f"{flag('fill', True)} is for {', '.join(JUICERS)}, not {name}")
        if request.options.together or not request.options.cis_only:
            cause = "trans_only" if request.options.trans_only else "preset"
            raise OptionError(
                f"{flag('fill', True)} makes each file's own cis-only vectors, as Juicer does. "
                f"Drop {request.options.together or flag(cause)}."
            )
        unheeded = request.given.keys() & (declared(Options).keys() - _VANILLA_OPTIONS)
        if name in VANILLA and unheeded:
            raise OptionError(f"{name} is filled in as Juicer has it. Drop {flag(min(unheeded))}.")
        super().reserve()

    @property
    def names(self) -> Sequence[str]:
        return [self.name] if "name" in self.runner.request.given else JUICERS

    def tasks(self) -> Iterator[Task]:
        """Each task balances only the chromosomes that lack KR or SCALE."""
        solved = [name for name in self.names if name in FILLABLE]
        for task in super().tasks():
            with open_level(task.sample.address) as matrix:
                problem = self.runner.problem(matrix)
                lacking = [k for name in solved for k in _gaps(matrix, name)]
            included = np.isin(problem.genome.chromosome_ids(), lacking)
            if problem.included is not None:
                included &= problem.included
            yield task._replace(problem=replace(problem, included=included))

    def current(self, task: Task, outcome: Outcome) -> Outcome | None:
        """With no chromosome to balance, other vectors or expected values may still be missing."""
        assert task.problem
        return None if np.any(task.problem.included) else replace(outcome, action="stored")

    def has_weights(self, task: Task) -> bool:
        return False

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        # The usual advice is to change the method or the regions, which a fill has fixed.
        result = outcome.result
        warnings = (result.message,) if result and result.kept and result.message else ()
        return super().add(task, replace(outcome, warnings=warnings))

    def proposed(
        self, address: Address, matrix: HicMatrix, outcome: Outcome
    ) -> tuple[Problem, dict[str, Vector]]:
        weights = dict.fromkeys(self.names, outcome.result.weights) if outcome.result else {}
        vanilla = [name for name in self.names if name not in FILLABLE and _gaps(matrix, name)]
        if vanilla:
            weights |= juicers_weights(self.runner, Sample(address, matrix), vanilla)
        return self.runner.problem(matrix), weights

    def chosen(
        self, matrix: HicMatrix, name: str, new: dict[int, Vector], problem: Problem
    ) -> tuple[dict[int, Vector], list[str]]:
        gaps = sorted(chromosomes_of(problem) & _gaps(matrix, name))
        hopeless = name_chromosomes(
            problem.genome.names, {k for k in gaps if not has_weight(new[k]).any()}
        )
        warnings = [f"no bin of {hopeless} can be balanced."] if hopeless else []
        return {k: new[k] for k in gaps}, warnings


def _gaps(matrix: HicMatrix, name: str) -> set[int]:
    """Return the chromosomes that have contacts and no usable vector."""
    return matrix.with_contacts(cis_only=True) - matrix.usable(matrix.vectors(name)).keys()
