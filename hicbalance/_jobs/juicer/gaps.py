"""What --fill has to add at one resolution."""

from dataclasses import replace

import numpy as np

from hicbalance._balance.problem import Problem
from hicbalance._formats.juicer.matrix import HicMatrix
from hicbalance._formats.juicer.names import listed
from hicbalance._jobs.outcome import Outcome


class Gaps:
    """The `chromosomes` that have contacts and no usable vector, among those in the problem."""

    def __init__(self, matrix: HicMatrix, name: str, problem: Problem) -> None:
        self._names, self._owners = problem.genome.names, problem.genome.chromosome_ids()
        usable = matrix.usable(matrix.vectors(name))
        asked = self._owners if problem.included is None else self._owners[problem.included]
        lacking = matrix.with_contacts(cis_only=True) - usable.keys()
        self.chromosomes = sorted(lacking.intersection(np.unique(asked).tolist()))
        self.any = bool(self.chromosomes or (usable and not matrix.has_expected(name)))

    def only(self, problem: Problem) -> Problem:
        chosen = np.isin(self._owners, self.chromosomes)
        included = chosen if problem.included is None else chosen & problem.included
        return replace(problem, included=included)

    def explain(self, outcome: Outcome) -> Outcome:
        """Name what stays without weights. The usual advice would blame the choice of regions."""
        if not self.chromosomes or not (result := outcome.result):
            return Outcome(outcome.address, outcome.binsize, "stored")  # The expected values alone.
        if result.status == "empty":
            outcome = replace(outcome, warnings=())
        filled = np.unique(self._owners[result.reasons == 0]).tolist()
        if hopeless := listed(self._names, {*self.chromosomes}.difference(filled)):
            return outcome.warned(f"no bin of {hopeless} can be balanced.")
        return outcome
