"""Judging the libraries of some matrices, alone and against each other."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hicbalance._balance.distances import Library
from hicbalance._balance.limits import Concern, grade
from hicbalance._errors import HicBalanceError, OptionError
from hicbalance._formats.address import Address
from hicbalance._jobs.quality.departures import find_departures, find_swaps
from hicbalance._jobs.quality.replicates import Agreement, score_replicates
from hicbalance._jobs.quality.specimens import (
    Resolution,
    Specimen,
    assign_conditions,
    measure_specimens,
    specimen_of,
)
from hicbalance._jobs.tasks import Outcome, Sample
from hicbalance._threads import ThreadPool

# The number of pairs grows with the square of the samples. A plate of 96 still takes only seconds.
MAX_SCORED_SAMPLES = 96
# The words that open a warning, for each kind of concern.
_OPENINGS = {
    "poor": "poor library",
    "departs": "departs from its group",
    "swapped": "may be swapped",
}

# Each pair is a sample's name or path, and its condition.
Conditions = Sequence[tuple[str, str]]


class Replicates(NamedTuple):
    """A group of specimens with the same chromosomes, and how well they agree."""

    # The number of specimens in the group.
    size: int
    # The specimens that were scored. In a very large group, these are only some.
    members: list[Specimen]
    agreement: Agreement


class Experiment(NamedTuple):
    """All that has been found about the libraries of a run or a report."""

    specimens: Sequence[Specimen] = ()
    replicates: Sequence[Replicates] = ()
    # Messages about what could not be done.
    problems: Sequence[str] = ()

    def warnings(self) -> Iterator[str]:
        yield from self.problems
        for kind in _OPENINGS:
            for specimen in self.specimens:
                if sentence := describe_concerns(specimen, kind):
                    yield f"{specimen.address}: {sentence}"


def describe_concerns(specimen: Specimen, kind: str) -> str:
    """Put a specimen's concerns of one kind into a sentence, which is empty if it has none."""
    return _sentence(kind, specimen.named_as(kind))


def _sentence(kind: str, concerns: Sequence[Concern]) -> str:
    if not concerns:
        return ""
    messages = "; ".join(concern.message for concern in concerns)
    return f"{_OPENINGS[kind]}: {messages}."


def assess(
    matrices: Sequence[Resolution],
    names: Mapping[Address, str],
    given: Conditions,
    threads: ThreadPool,
) -> Experiment:
    """Measure each library, and compare those that have the same chromosomes."""
    problems = []
    try:
        conditions = assign_conditions(names, given)
    except OptionError as error:
        # The balancing is done by now, and a mistake in a label must not undo it.
        conditions = {}
        problems.append(f"no condition is used, since {error}")
    specimens = measure_specimens(matrices, names, conditions, threads)

    concerns = {specimen: list(specimen.concerns) for specimen in specimens}
    mean_sccs: dict[Specimen, float] = {}
    replicates = []
    for group in _comparable_groups(specimens):
        for specimen, departures in zip(group, find_departures(group), strict=True):
            concerns[specimen] += departures
        members = _members_to_score(group)
        if len(members) < 2:
            continue
        try:
            agreement = score_replicates([member.resolutions for member in members], threads)
        except HicBalanceError as error:
            problems.append(f"no SCC is given, since {error}")
            continue
        replicates.append(Replicates(len(group), members, agreement))
        for member, swaps in zip(members, find_swaps(members, agreement), strict=True):
            concerns[member] += swaps
        mean_sccs |= _mean_sccs(members, agreement)

    judged = []
    for specimen in specimens:
        mean_scc = mean_sccs.get(specimen, np.nan)
        judged.append(replace(specimen, concerns=tuple(concerns[specimen]), mean_scc=mean_scc))
    return Experiment(judged, replicates, problems)


def _comparable_groups(specimens: Sequence[Specimen]) -> list[list[Specimen]]:
    """Return the groups of two or more specimens that have the same chromosomes."""
    by_assembly: dict[str, list[Specimen]] = {}
    for specimen in specimens:
        by_assembly.setdefault(specimen.library.assembly, []).append(specimen)
    return [group for group in by_assembly.values() if len(group) > 1]


def _members_to_score(group: Sequence[Specimen]) -> list[Specimen]:
    """Return the specimens that can have an SCC. Of too many, take some from every depth."""
    scorable = [specimen for specimen in group if specimen.library.binsize]
    by_depth = np.argsort([specimen.library.contacts for specimen in scorable], kind="stable")
    count = min(len(scorable), MAX_SCORED_SAMPLES)
    ranks = np.linspace(0, len(scorable) - 1, count, dtype=int)
    return [scorable[position] for position in sorted(by_depth[ranks])]


def _mean_sccs(members: Sequence[Specimen], agreement: Agreement) -> dict[Specimen, float]:
    """Average each member's SCC over the others of its condition, or else over all the others."""
    conditions = np.array([member.condition or "" for member in members])
    means = {}
    for member, sccs in zip(members, agreement.square(agreement.scc), strict=True):
        is_scored = np.isfinite(sccs)
        in_condition = is_scored & (conditions == member.condition)
        if in_condition.any():
            means[member] = float(sccs[in_condition].mean())
        elif is_scored.any():
            means[member] = float(sccs[is_scored].mean())
    return means


def resolution_of(outcome: Outcome) -> Resolution:
    """Return what a run has measured of a matrix that it has solved."""
    result = outcome.result
    assert result
    share = result.details.fitted.share_with_1000 if result.kept else None
    return Resolution(
        sample=Sample(outcome.address),
        binsize=outcome.binsize,
        bins=len(result.weights),
        share_with_1000=share or 0.0,
        library=result.details.library,
    )


def poor_library_warnings(matrices: Iterable[Resolution]) -> Iterator[str]:
    """Name the poor libraries among those that a run has measured, without reading anything."""
    # The coarsest come first, so each specimen ends up with the figures of its finest matrix.
    libraries: dict[Address, Library] = {}
    for matrix in sorted(matrices, key=lambda matrix: matrix.bins):
        if matrix.library:
            libraries[specimen_of(matrix.sample.address)] = matrix.library
    for address, library in libraries.items():
        if sentence := _sentence("poor", grade(library).concerns):
            yield f"{address}: {sentence}"
