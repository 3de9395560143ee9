"""Judging the libraries of some matrices, alone and against each other."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hicbalance._balance.distances import Library
from hicbalance._balance.limits import grade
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

# The pairs grow with the square of the samples. A plate of them still takes only seconds.
MAX_SCORED_SAMPLES = 96
_OPENINGS = {
    "poor": "poor library",
    "departs": "departs from its group",
    "swapped": "may be swapped",
}

Conditions = Sequence[tuple[str, str]]  # A sample's name or path, and its condition.


class Replicates(NamedTuple):
    """The specimens that share their chromosomes. Of very many, only some are `members`."""

    size: int
    members: list[Specimen]
    agreement: Agreement


class Experiment(NamedTuple):
    specimens: Sequence[Specimen] = ()
    replicates: Sequence[Replicates] = ()
    problems: Sequence[str] = ()  # What could not be done.

    def warnings(self) -> Iterator[str]:
        yield from self.problems
        for kind in _OPENINGS:
            for specimen in self.specimens:
                if sentence := describe_concerns(specimen, kind):
                    yield f"{specimen.address}: {sentence}"


def describe_concerns(specimen: Specimen, kind: str) -> str:
    return _sentence(kind, [concern.message for concern in specimen.named_as(kind)])


def _sentence(kind: str, messages: Sequence[str]) -> str:
    return f"{_OPENINGS[kind]}: {'; '.join(messages)}." if messages else ""


def assess(
    matrices: Sequence[Resolution],
    names: Mapping[Address, str],
    given: Conditions,
    threads: ThreadPool,
) -> Experiment:
    problems = []
    try:
        conditions = assign_conditions(names, given)
    except OptionError as error:  # The work is done by now, and a label must not undo it.
        conditions = {}
        problems.append(f"no condition is used, since {error}")
    specimens = measure_specimens(matrices, names, conditions, threads)
    groups: dict[str, list[Specimen]] = {}
    for specimen in specimens:
        groups.setdefault(specimen.library.assembly, []).append(specimen)
    concerns = {specimen: list(specimen.concerns) for specimen in specimens}
    means: dict[Specimen, float] = {}
    replicates = []
    for group in groups.values():
        if len(group) < 2:
            continue
        for specimen, found in zip(group, find_departures(group), strict=True):
            concerns[specimen] += found
        members = _from_every_depth([each for each in group if each.library.binsize])
        if len(members) < 2:
            continue
        try:
            agreement = score_replicates([member.resolutions for member in members], threads)
        except HicBalanceError as error:
            problems.append(f"no SCC is given, since {error}")
            continue
        replicates.append(Replicates(len(group), members, agreement))
        for member, found in zip(members, find_swaps(members, agreement), strict=True):
            concerns[member] += found
        means |= _mean_scores(members, agreement)
    judged = [
        replace(each, concerns=tuple(concerns[each]), mean_scc=means.get(each, np.nan))
        for each in specimens
    ]
    return Experiment(judged, replicates, problems)


def _mean_scores(members: Sequence[Specimen], agreement: Agreement) -> dict[Specimen, float]:
    conditions = np.array([member.condition or "" for member in members])
    means = {}
    for member, row in zip(members, agreement.square(agreement.scc), strict=True):
        scored = np.isfinite(row)
        alike = scored & (conditions == member.condition)
        if scored.any():
            means[member] = float(row[alike if alike.any() else scored].mean())
    return means


def _from_every_depth(group: list[Specimen]) -> list[Specimen]:
    by_depth = np.argsort([specimen.library.contacts for specimen in group], kind="stable")
    picks = np.linspace(0, len(group) - 1, min(len(group), MAX_SCORED_SAMPLES), dtype=int)
    return [group[k] for k in sorted(by_depth[picks])]


def resolution_of(outcome: Outcome) -> Resolution:
    """Return what a run has measured of a matrix that it has solved."""
    result = outcome.result
    assert result
    share = result.details.fitted.share_with_1000 if result.kept else None
    sample = Sample(outcome.address)
    return Resolution(
        sample, outcome.binsize, len(result.weights), share or 0.0, result.details.library
    )


def poor_library_warnings(matrices: Iterable[Resolution]) -> Iterator[str]:
    """Name the poor libraries among those that a run has measured, without reading anything."""
    finest: dict[Address, Library] = {}
    for matrix in sorted(matrices, key=lambda matrix: matrix.bins):
        if matrix.library:
            finest[specimen_of(matrix.sample.address)] = matrix.library
    for address, library in finest.items():
        messages = [concern.message for concern in grade(library).concerns]
        if messages:
            yield f"{address}: {_sentence('poor', messages)}"
