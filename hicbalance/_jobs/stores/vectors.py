"""Vectors in a .hic file that exists.

All resolutions are stored together at the end, since every store leaves a dead footer behind.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.audit import has_weight
from hicbalance._balance.reasons import Reason
from hicbalance._balance.result import Result
from hicbalance._contacts.budget import affordable_readers
from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.address import Address, naming
from hicbalance._formats.juicer.expected import AGREEMENT, agree, divisors, normalise
from hicbalance._formats.juicer.footer import Norm
from hicbalance._formats.juicer.matrix import HicMatrix, open_level
from hicbalance._formats.juicer.names import FILLABLE, OURS, listed, require_valid_name
from hicbalance._formats.juicer.update import Revision, require_updatable, update
from hicbalance._formats.safe import require_writable
from hicbalance._jobs.check.vectors import are_vectors_of
from hicbalance._jobs.request import Request
from hicbalance._jobs.stores.base import InPlace, Taken, left_as_it_is
from hicbalance._jobs.tasks import Outcome, Task


def vector_name(request: Request) -> str:
    """Return the name that weights get in a .hic file, where Juicer's rules hold."""
    if "name" not in request.given:
        return OURS[request.options.mode]
    require_valid_name(request.storing.name)
    return request.storing.name.upper()


class Vectors(InPlace):
    def reserve(self) -> None:
        request, self.name = self.runner.request, vector_name(self.runner.request)
        self._added: list[tuple[Address, Outcome]] = []
        self._revisions: list[Revision] = []
        if request.given.get("scale") == "unit":
            raise OptionError(
                f"{flag('scale', 'unit')} is refused: a .hic file's vectors keep the total count"
            )
        if self.storing.fill and self.name not in FILLABLE:
            raise OptionError(
                f"{flag('fill', True)} needs {' or '.join(flag('name', n) for n in FILLABLE)}"
            )
        if self.storing.fill and (request.options.together or not request.options.cis_only):
            raise OptionError(
                f"{flag('fill', True)} makes each file's own cis-only vectors, as Juicer does. "
                f"Drop {request.options.together or flag('trans_only', True)}."
            )
        super().reserve()

    def refuse(self) -> None:
        with open_level(self.samples[-1].address) as matrix, naming(self.source):
            require_updatable(matrix.header, matrix.footer)
            present = {norm for norm, _ in matrix.footer.vectors}
        new = any(Norm(self.name, entry.binsize or 0) not in present for entry in self.entries)
        if not self.is_copy and (new or self.storing.force):
            require_writable(self.source)

    def tasks(self) -> Iterator[Task]:
        """The coarsest come first, so that a name that is taken is refused quickly."""
        for task in reversed([*super().tasks()]):
            if self.storing.fill:
                with open_level(task.sample.address) as matrix:
                    problem = self.runner.problem(matrix)
                    gaps = np.isin(problem.genome.chromosome_ids(), self._gaps(matrix))
                gaps &= True if problem.included is None else problem.included
                task = task._replace(problem=replace(problem, included=gaps))
            yield task

    def in_order(self, outcomes: list[Outcome]) -> list[Outcome]:
        return outcomes[::-1]

    def current(self, task: Task, outcome: Outcome) -> Outcome | None:
        if task.problem:  # Where a fill has no chromosome to balance, expected values may lack.
            return None if np.any(task.problem.included) else replace(outcome, action="stored")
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
        if not are_vectors_of(result, old, matrix):
            return None
        return left_as_it_is(outcome, result, runner.balance(task.sample).result)

    def has_weights(self, task: Task) -> bool:
        if self.storing.fill or self.storing.dry_run:
            return False
        with open_level(task.sample.address) as matrix:
            return bool(matrix.usable(matrix.vectors(self.name)))

    def keeps_old(self, task: Task) -> bool:
        return self.is_copy and self.has_weights(task)

    def add(self, task: Task, outcome: Outcome) -> Outcome:
        if self.storing.fill and outcome.result and not outcome.result.kept:
            outcome = replace(outcome, warnings=())  # The usual advice would blame the regions.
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

    def _gaps(self, matrix: HicMatrix) -> list[int]:
        """List the chromosomes that have contacts and no usable vector."""
        usable = matrix.usable(matrix.vectors(self.name))
        return sorted(matrix.with_contacts(cis_only=True) - usable.keys())

    def _revise(self, address: Address, outcome: Outcome) -> Outcome:
        """Queue what is to be stored, unless the file has it already."""
        runner, name, mode = self.runner, self.name, self.runner.options.mode
        with open_level(address) as matrix:
            old, new = matrix.vectors(name), dict[int, Vector]()
            if result := outcome.result:
                if not np.array_equal(matrix.sizes, np.diff(result._genome.offsets)):
                    raise InputError("the file was replaced while it was balanced. Run again.")
                new = divisors(
                    matrix.header, matrix.resolution, result._genome, result.weights, mode
                )
                new, warnings = self._chosen(matrix, old, new, result)
                outcome = outcome.warned(*warnings)
            staying = {k: vector for k, vector in matrix.usable(old).items() if k not in new}
            if not new and (not staying or matrix.has_expected(name)):
                return replace(outcome, action="up to date")
            genome, values = matrix.lay_out(staying | new)
            table = matrix.pixels(mode == "cis", genome)
            readers = affordable_readers(runner.resources.memory_bytes, table.grain)
            work = matrix.resolution, table, genome, readers, runner.threads
            ((factors, expected),) = normalise(matrix.header, *work, [(values, mode, staying)])
            new = {k: matrix.header.rounded(vector * factors[k]) for k, vector in new.items()}
            outcome = outcome.warned(*table.warnings if genome.bins == matrix.bins else ())
            same = agree(old, new, 0 if self.storing.force else AGREEMENT)
            if same and new.keys() <= old.keys() and matrix.has_expected(name):
                return replace(outcome, action="up to date")
            if old and not (same or self.replaces or self.storing.fill):
                raise Taken(
                    f"the vectors '{name}' exist, and differ from those of this run. Use "
                    f"{flag('force', True)} to replace them, or {flag('name')} for new ones."
                )
            norm, basis = Norm(name, matrix.resolution), matrix.basis(name)
            self._revisions.append(Revision(norm, new, expected, basis, mode, outcome.origin))
        return outcome

    def _chosen(
        self, matrix: HicMatrix, old: dict[int, Vector], new: dict[int, Vector], result: Result
    ) -> tuple[dict[int, Vector], list[str]]:
        """Leave out the new vectors that must not replace old ones, and say what comes of that."""
        names, owners = result._genome.names, result._genome.chromosome_ids()
        blank = {k for k, vector in new.items() if not has_weight(vector).any()}
        asked = set(np.unique(owners[result.reasons != Reason.OUTSIDE]).tolist())
        if self.storing.fill:
            gaps = asked.intersection(self._gaps(matrix))
            hopeless = listed(names, gaps & blank)
            warnings = [f"no bin of {hopeless} can be balanced."] if hopeless else []
            return {k: new[k] for k in sorted(gaps)}, warnings
        spared = blank & matrix.usable(old).keys()
        if self.storing.convergence_policy == "store_nan" or not spared:
            return new, []
        if self.runner.options.cis_only:
            new = {k: vector for k, vector in new.items() if k not in spared}
            unbalanced = listed(names, spared & asked)
            return new, [
                f"{unbalanced} got no weights, so the old ones stay."
            ] if unbalanced else []
        if spared - asked:  # Weights that span chromosomes cannot be mixed with older ones.
            raise Taken(
                f"'{self.name}' would lose its weights for {listed(names, spared - asked)}. Use "
                f"{flag('name')} for new vectors, or {flag('convergence_policy', 'store_nan')}."
            )
        return new, []
