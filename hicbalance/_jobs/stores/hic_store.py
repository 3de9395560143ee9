"""Storing weights as vectors in a .hic file that exists.

Every write leaves the file's old footer behind as dead bytes, so all the resolutions are stored
together at the end.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hicbalance._arrays import Vector
from hicbalance._balance.audit import has_weight
from hicbalance._balance.problem import Problem
from hicbalance._balance.reasons import Reason
from hicbalance._balance.result import Result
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
from hicbalance._formats.juicer.matrix import HicMatrix, open_resolution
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
from hicbalance._jobs.check.hic_check import judge_earlier_shrink
from hicbalance._jobs.request import Request
from hicbalance._jobs.stores.base import InPlace, NameTaken, keep_earlier_weights
from hicbalance._jobs.tasks import Outcome, Task

# The vectors of one name at one resolution, by the chromosome's number.
VectorsByChromosome = dict[int, Vector]


class Proposal(NamedTuple):
    """The weights that a run would store at one resolution."""

    # Its `included` bins are those that the run was asked to balance.
    problem: Problem
    weights_by_name: dict[str, Vector]


def vector_name(request: Request) -> str:
    """Return the name that the weights get in a .hic file, and refuse one that would mislead."""
    storing = request.storing
    only_hic_outputs = all(suffix == ".hic" for suffix in storing.suffixes)
    if request.given.get("scale") == "unit" and only_hic_outputs:
        raise OptionError(
            f"{flag('scale', 'unit')} is refused: a .hic file's vectors keep the total count"
        )
    if "name" in request.given:
        require_vector_name(storing.name)
        name = storing.name.upper()
    elif storing.fill:
        name = "KR"
    else:
        name = OURS[request.options.mode]

    # Readers take Juicer's names to stand for Juicer's methods.
    method = request.options.method
    if stem(name) in FILLABLE and method in VANILLA.values():
        raise OptionError(f"{name} stands for balanced rows, which {flag('method', method)} lacks")
    implied_method = VANILLA.get(stem(name), method)
    if implied_method != method and not storing.fill:
        raise OptionError(
            f"{name} stands for coverage. Add {flag('method', implied_method)}, or rename it."
        )
    return name


class HicStore(InPlace):
    """Adds vectors, and their expected values, to each resolution of a .hic file."""

    # Whether new vectors may join others of their name without --force.
    adds_to_old = False

    def reserve(self) -> None:
        self.name = vector_name(self.runner.request)
        self._revisions: list[Revision] = []
        # The outcomes behind the revisions, from which those can be made again.
        self._added: list[tuple[Address, Outcome]] = []
        super().reserve()

    @property
    def names(self) -> Sequence[str]:
        """The names under which vectors are stored."""
        return [self.name]

    def require_storable(self) -> None:
        with open_resolution(self.samples[-1].address) as matrix, naming(self.source):
            require_updatable(matrix.header, matrix.footer)
            present = {norm for norm, _ in matrix.footer.vectors}
        wanted = {Norm(name, entry.binsize or 0) for name in self.names for entry in self.entries}
        # A file that has all the vectors already may need no write at all.
        will_write = self.storing.force or not wanted <= present
        if will_write and not self.is_copy:
            require_writable(self.source)

    def tasks(self) -> Iterator[Task]:
        """Yield the coarsest first, so that a name that is taken is refused quickly."""
        finest_first = list(super().tasks())
        yield from reversed(finest_first)

    def in_order(self, outcomes: list[Outcome]) -> list[Outcome]:
        return outcomes[::-1]

    def current(self, task: Task, outcome: Outcome) -> Outcome | None:
        """Keep the stored vectors if an earlier release's default made them."""
        runner = self.runner
        options = runner.options
        if task.ready or self.replaces or self.storing.dry_run or not options.adaptive:
            return None
        with open_resolution(task.sample.address) as matrix:
            old = matrix.vectors(self.name)
            problem = runner.problem(matrix)
            if not old or not matrix.has_expected(self.name):
                return None

        # Nothing records who stored the vectors, so solve as earlier releases did, and compare.
        method = "exact" if options.method == "auto" else options.method
        earlier_options = replace(options, method=method, adaptive=False)
        earlier = runner.balance(task.sample, replace(problem, options=earlier_options)).result
        if _are_vectors_of(earlier, old, matrix):
            today = runner.balance(task.sample).result
            return keep_earlier_weights(outcome, earlier, today)
        if options.method in ("auto", "shrink"):
            with open_resolution(task.sample.address) as matrix:
                verdict = judge_earlier_shrink(matrix, self.name, runner)
            if verdict:
                return replace(outcome, action="up to date").warned(*verdict.warnings)
        return None

    def has_weights(self, task: Task) -> bool:
        if self.storing.dry_run:
            return False
        with open_resolution(task.sample.address) as matrix:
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
            revisions = self._revisions
            self._revisions = []
            if update(self.path, revisions):
                return
            # Another job has stored vectors of this name meanwhile, so compare with those.
            for address, outcome in self._added:
                self._revise(address._replace(path=self.path), outcome)

    def propose(self, address: Address, matrix: HicMatrix, outcome: Outcome) -> Proposal:
        """Return the weights that an outcome offers for a matrix."""
        assert outcome.result
        # A Python caller's Result had regions of its own, which its reasons show.
        included = outcome.result.reasons != Reason.OUTSIDE
        problem = replace(self.runner.problem(matrix), included=included)
        return Proposal(problem, {self.name: outcome.result.weights})

    def select(
        self, matrix: HicMatrix, name: str, new: VectorsByChromosome, problem: Problem
    ) -> tuple[VectorsByChromosome, list[str]]:
        """Return the new vectors that are to be stored, and warnings about the others.

        A vector without weights does not replace a usable one, unless the policy says so.
        """
        unweighted = {number for number, vector in new.items() if not has_weight(vector).any()}
        would_erase = unweighted & matrix.usable(matrix.vectors(name)).keys()
        if not would_erase or self.storing.convergence_policy == "store_nan":
            return new, []

        chromosomes = problem.genome.names
        asked_for = included_chromosomes(problem)
        if self.runner.options.cis_only:
            selected = {number: new[number] for number in new if number not in would_erase}
            if failed := name_chromosomes(chromosomes, would_erase & asked_for):
                return selected, [f"{failed} got no weights, so the old ones stay."]
            return selected, []
        # Weights that span chromosomes cannot be mixed with older ones, so none can be spared.
        if left_out := would_erase - asked_for:
            raise NameTaken(
                f"'{name}' would lose its weights for {name_chromosomes(chromosomes, left_out)}. "
                f"Use {flag('name')} for new vectors, or {flag('convergence_policy', 'store_nan')}."
            )
        return new, []

    def _revise(self, address: Address, outcome: Outcome) -> Outcome:
        """Queue the revisions that an outcome calls for. If there are none, it is up to date."""
        queued_before = len(self._revisions)
        with open_resolution(address) as matrix:
            proposal = self.propose(address, matrix, outcome)
            if outcome.result:
                solved_offsets = outcome.result.details.genome.offsets
                if not np.array_equal(proposal.problem.genome.offsets, solved_offsets):
                    raise InputError(
                        "the file was replaced while it was being balanced. Run again."
                    )
            for name in self.names:
                warnings = self._queue(matrix, name, proposal, outcome)
                outcome = outcome.warned(*warnings)
        if len(self._revisions) == queued_before:
            return replace(outcome, action="up to date")
        return outcome

    def _queue(
        self, matrix: HicMatrix, name: str, proposal: Proposal, outcome: Outcome
    ) -> list[str]:
        """Queue the vectors of one name with their expected values, and return any warnings."""
        mode = self.runner.options.mode
        header = matrix.header
        resolution = matrix.resolution
        old = matrix.vectors(name)
        new: VectorsByChromosome = {}
        warnings: list[str] = []
        weights = proposal.weights_by_name.get(name)
        if weights is not None:
            new = divisors(header, resolution, proposal.problem.genome, weights, mode)
            new, warnings = self.select(matrix, name, new, proposal.problem)
        usable = matrix.usable(old)
        staying = {number: usable[number] for number in usable if number not in new}
        has_expected = matrix.has_expected(name)
        lacks_expected = bool(staying) and not has_expected
        if not new and not lacks_expected:
            return warnings

        # One pass over the pixels gives the expected values, and the scale that keeps the total.
        genome, values = matrix.lay_out(staying | new)
        table = matrix.pixels(mode == "cis", genome)
        readers = affordable_readers(self.runner.resources.memory_bytes, table.grain)
        norms = [(values, mode, staying)]
        ((factors, expected),) = normalise_divisors(
            header, resolution, table, genome, readers, self.runner.threads, norms
        )
        new = {number: header.rounded(vector * factors[number]) for number, vector in new.items()}

        tolerance = 0 if self.storing.force else VECTOR_TOLERANCE
        agrees = vectors_agree(old, new, tolerance)
        if old and not agrees and not (self.replaces or self.adds_to_old):
            raise NameTaken(
                f"the vectors '{name}' exist, and differ from those of this run. Use "
                f"{flag('force', True)} to replace them, or {flag('name')} for new ones."
            )
        is_up_to_date = agrees and new.keys() <= old.keys() and has_expected
        if not is_up_to_date:
            norm = Norm(name, resolution)
            revision = Revision(norm, new, expected, matrix.basis(name), mode, outcome.origin)
            self._revisions.append(revision)
        # The table says which pixels it left out. With extra bins, that is not so for the matrix.
        if genome.bins == matrix.bins:
            warnings += table.warnings
        return warnings


def included_chromosomes(problem: Problem) -> set[int]:
    """Return the numbers of the chromosomes that have an included bin."""
    chromosome_ids = problem.genome.chromosome_ids()
    if problem.included is not None:
        chromosome_ids = chromosome_ids[problem.included]
    return set(np.unique(chromosome_ids).tolist())


def _are_vectors_of(result: Result, stored: VectorsByChromosome, matrix: HicMatrix) -> bool:
    """Tell whether stored vectors are a result's weights, at whatever scale."""
    assert result.details.settings
    mode = result.details.settings.used.mode
    new = divisors(matrix.header, matrix.resolution, result.details.genome, result.weights, mode)
    scale = None
    for number, vector in new.items():
        weighted = has_weight(vector)
        if not weighted.any():
            continue
        first = int(weighted.argmax())
        theirs = stored.get(number, np.zeros(0))
        if first < len(theirs) and theirs[first] > 0:
            # Cis-only vectors have a scale for each chromosome. Others have one for all.
            if mode == "cis" or not scale:
                scale = theirs[first] / vector[first]
            new[number] = vector * scale
    return vectors_agree(stored, new, VECTOR_TOLERANCE)
