"""Vectors in a .hic file that exists.

All resolutions are stored together at the end, since every store leaves a dead footer behind.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.audit import has_weight
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._contacts.budget import affordable_readers
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.address import Address, naming
from hicbalance._formats.juicer.expected import (
    VECTOR_TOLERANCE,
    divisors,
    normalise_divisors,
    vectors_agree,
)
from hicbalance._formats.juicer.footer import Norm
from hicbalance._formats.juicer.matrix import HicMatrix, open_level
from hicbalance._formats.juicer.names import (
    FILLABLE,
    OURS,
    VANILLA,
    name_chromosomes,
    require_vector_name,
    stem,
)
from hicbalance._formats.juicer.update import Revision, require_updatable, update
from hicbalance._formats.safe import require_writable
from hicbalance._jobs.check.hic_check import are_vectors_of, judge_fitted
from hicbalance._jobs.request import Request
from hicbalance._jobs.stores.base import InPlace, Taken, left_as_it_is
from hicbalance._jobs.tasks import Outcome, Task


def vector_name(request: Request) -> str:
    """Return the name that weights get in a .hic file, where Juicer's rules hold."""
    only_hic = all(suffix == ".hic" for suffix in request.storing.suffixes)
    if request.given.get("scale") == "unit" and only_hic:
        raise OptionError(
            f"{flag('scale', 'unit')} is refused: a .hic file's vectors keep the total count"
        )
    name = "KR" if request.storing.fill else OURS[request.options.mode]
    if "name" in request.given:
        require_vector_name(request.storing.name)
        name = request.storing.name.upper()
    method = request.options.method
    if stem(name) in FILLABLE and method in VANILLA.values():
        raise OptionError(f"{name} stands for balanced rows, which {flag('method', method)} lacks")
    if not request.storing.fill and (meant := VANILLA.get(stem(name), method)) != method:
        raise OptionError(f"{name} stands for coverage. Add {flag('method', meant)}, or rename it.")
    return name


class HicStore(InPlace):
    adds_to_old = False  # Whether new vectors may join others of their name without --force.

    def reserve(self) -> None:
        self.name = vector_name(self.runner.request)
        self._added: list[tuple[Address, Outcome]] = []
        self._revisions: list[Revision] = []
        super().reserve()

    @property
    def names(self) -> Sequence[str]:
        """The names that are stored under."""
        return [self.name]

    def refuse(self) -> None:
        with open_level(self.samples[-1].address) as matrix, naming(self.source):
            require_updatable(matrix.header, matrix.footer)
            present = {norm for norm, _ in matrix.footer.vectors}
        new = {Norm(name, e.binsize or 0) for name in self.names for e in self.entries} - present
        if not self.is_copy and (new or self.storing.force):
            require_writable(self.source)

    def tasks(self) -> Iterator[Task]:
        """The coarsest come first, so that a name that is taken is refused quickly."""
        yield from reversed([*super().tasks()])

    def in_order(self, outcomes: list[Outcome]) -> list[Outcome]:
        return outcomes[::-1]

    def current(self, task: Task, outcome: Outcome) -> Outcome | None:
        runner, options = self.runner, self.runner.options
        if task.ready or self.replaces or self.storing.dry_run or not options.adaptive:
            return None
        with open_level(task.sample.address) as matrix:
            old, problem = matrix.vectors(self.name), runner.problem(matrix)
            if not (old and matrix.has_expected(self.name)):
                return None
        # Nothing records who stored them, so see whether they are what earlier releases found.
        method = "exact" if options.method == "auto" else options.method
        earlier = replace(problem, options=replace(options, method=method, adaptive=False))
        result = runner.balance(task.sample, earlier).result
        if are_vectors_of(result, old, matrix):
            return left_as_it_is(outcome, result, runner.balance(task.sample).result)
        if options.method in ("auto", "shrink"):
            with open_level(task.sample.address) as matrix:
                if verdict := judge_fitted(matrix, self.name, runner):
                    return replace(outcome, action="up to date").warned(*verdict.warnings)
        return None

    def has_weights(self, task: Task) -> bool:
        if self.storing.dry_run:
            return False
        with open_level(task.sample.address) as matrix:
            return bool(matrix.usable(matrix.vectors(self.name)))

    def keeps_old(self, task: Task) -> bool:
        return self.is_copy and self.has_weights(task)

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        revised = self._revise(task.sample.address, outcome)
        if revised.action != "up to date":
            self._added.append((task.sample.address, outcome))
        return revised

    def commit(self) -> None:
        while self._revisions:
            self.runner.progress.stage("storing")
            revisions, self._revisions = self._revisions, []
            if not update(self.path, revisions):  # Another job has stored under this name.
                for address, outcome in self._added:
                    self._revise(address._replace(path=self.path), outcome)

    def _revise(self, address: Address, outcome: Outcome) -> Outcome:
        """Queue what is to be stored, unless the file has it already."""
        queued, result = len(self._revisions), outcome.result
        with open_level(address) as matrix:
            problem, weights = self.proposed(address, matrix, outcome)
            if result and not np.array_equal(problem.genome.offsets, result.details.genome.offsets):
                raise InputError("the file was replaced while it was being balanced. Run again.")
            for name in self.names:
                warnings = self._queue(matrix, name, weights.get(name), problem, outcome)
                outcome = outcome.warned(*warnings)
        return outcome if len(self._revisions) > queued else replace(outcome, action="up to date")

    def proposed(
        self, address: Address, matrix: HicMatrix, outcome: Outcome
    ) -> tuple[Problem, dict[str, Vector]]:
        """Return the problem that says which bins were asked for, and the weights by name."""
        assert outcome.result
        # A notebook's result had regions of its own.
        included = outcome.result.reasons != Reason.OUTSIDE
        problem = replace(self.runner.problem(matrix), included=included)
        return problem, {self.name: outcome.result.weights}

    def _queue(
        self,
        matrix: HicMatrix,
        name: str,
        weights: Vector | None,
        problem: Problem,
        outcome: Outcome,
    ) -> list[str]:
        """Queue the vectors of one name with their expected values, and return any warnings."""
        runner, mode, header = self.runner, self.runner.options.mode, matrix.header
        old, new, warnings = matrix.vectors(name), dict[int, Vector](), list[str]()
        if weights is not None:
            new = divisors(header, matrix.resolution, problem.genome, weights, mode)
            new, warnings = self.chosen(matrix, name, new, problem)
        staying = {k: vector for k, vector in matrix.usable(old).items() if k not in new}
        if not new and (not staying or matrix.has_expected(name)):
            return warnings
        genome, values = matrix.lay_out(staying | new)
        table = matrix.pixels(mode == "cis", genome)
        readers = affordable_readers(runner.resources.memory_bytes, table.grain)
        work = matrix.resolution, table, genome, readers, runner.threads
        ((factors, expected),) = normalise_divisors(header, *work, [(values, mode, staying)])
        new = {k: header.rounded(vector * factors[k]) for k, vector in new.items()}
        same = vectors_agree(old, new, 0 if self.storing.force else VECTOR_TOLERANCE)
        if old and not (same or self.replaces or self.adds_to_old):
            raise Taken(
                f"the vectors '{name}' exist, and differ from those of this run. Use "
                f"{flag('force', True)} to replace them, or {flag('name')} for new ones."
            )
        if not (same and new.keys() <= old.keys() and matrix.has_expected(name)):
            norm, basis = Norm(name, matrix.resolution), matrix.basis(name)
            self._revisions.append(Revision(norm, new, expected, basis, mode, outcome.origin))
        return [*warnings, *(table.warnings if genome.bins == matrix.bins else ())]

    def chosen(
        self, matrix: HicMatrix, name: str, new: dict[int, Vector], problem: Problem
    ) -> tuple[dict[int, Vector], list[str]]:
        """Leave out the new vectors that must not replace old ones, and say what comes of that."""
        names, asked = problem.genome.names, chromosomes_of(problem)
        blank = {k for k, vector in new.items() if not has_weight(vector).any()}
        spared = blank & matrix.usable(matrix.vectors(name)).keys()
        if self.storing.convergence_policy == "store_nan" or not spared:
            return new, []
        if self.runner.options.cis_only:
            unbalanced = name_chromosomes(names, spared & asked)
            warnings = [f"{unbalanced} got no weights, so the old ones stay."] if unbalanced else []
            return {k: vector for k, vector in new.items() if k not in spared}, warnings
        if spared - asked:  # Weights that span chromosomes cannot be mixed with older ones.
            raise Taken(
                f"'{name}' would lose its weights for "
                f"{name_chromosomes(names, spared - asked)}. Use "
                f"{flag('name')} for new vectors, or {flag('convergence_policy', 'store_nan')}."
            )
        return new, []


def chromosomes_of(problem: Problem) -> set[int]:
    """Return the chromosomes that have an included bin."""
    owners = problem.genome.chromosome_ids()
    return set(np.unique(owners if problem.included is None else owners[problem.included]).tolist())
