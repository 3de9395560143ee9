"""Sorting matrices by the library that they come from, and naming and measuring each library."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from hicbalance._balance.audit import row_sums
from hicbalance._balance.distances import Library
from hicbalance._balance.limits import Concern, Grade, grade
from hicbalance._balance.pipeline import DEEP_BIN_CONTACTS
from hicbalance._balance.result import finest_usable
from hicbalance._errors import HicBalanceError, OptionError
from hicbalance._formats.address import Address
from hicbalance._jobs.quality.facts import Depths, RowCounts, read_facts
from hicbalance._jobs.tasks import Sample
from hicbalance._threads import ThreadPool

# The part of a group that names a resolution. The older layout of an .mcool numbers them instead.
_RESOLUTION_GROUP = re.compile(r"/resolutions/.*|^/\d*$")


class Resolution(NamedTuple):
    """One matrix of a specimen, with what is known of it already."""

    sample: Sample
    binsize: int | None
    bins: int = 0
    # The share of its bins with contacts that have 1,000 or more.
    share_with_1000: float | None = None
    library: Library | None = None


@dataclass(frozen=True, eq=False)
class Specimen:
    """One library's maps: the resolutions of a file, or a cell."""

    address: Address
    name: str
    condition: str | None
    # The finest comes first.
    resolutions: Sequence[Resolution]
    library: Library
    grade: Grade
    usable_resolution: int | None
    rows: RowCounts | None
    depths: Depths | None
    concerns: tuple[Concern, ...]
    # Its mean SCC with the others of its condition or, if there are none, of its group.
    mean_scc: float = np.nan

    def named_as(self, kind: str) -> list[Concern]:
        """Return its concerns of one kind: "poor", "departs" or "swapped"."""
        return [concern for concern in self.concerns if concern.kind == kind]


def specimen_of(matrix: Address) -> Address:
    """Return the address of a matrix without its resolution."""
    group = _RESOLUTION_GROUP.sub("", matrix.group or "")
    return Address(matrix.path, group or None)


def name_specimens(matrices: Iterable[Address]) -> dict[Address, str]:
    """Name the specimens of some matrices, in the shortest style that gives no name twice."""
    specimens = list(dict.fromkeys(map(specimen_of, matrices)))
    candidates = [_candidate_names(specimen) for specimen in specimens]
    for names in zip(*candidates, strict=True):
        if len(set(names)) == len(names):
            return dict(zip(specimens, names, strict=True))
    return {}


def _candidate_names(address: Address) -> list[str]:
    """Return a specimen's name in each style, from the shortest to its whole address."""
    path = address.path
    cell = (address.group or "").rpartition("/")[2]
    names = [cell or path.stem]
    for file in (path.stem, path.name, f"{path.parent.name}/{path.stem}"):
        names.append(f"{file} {cell}".strip())
    names.append(str(address))
    return names


def assign_conditions(
    names: Mapping[Address, str], given: Iterable[tuple[str, str]]
) -> dict[Address, str]:
    """Return each specimen's condition, given pairs of a sample's name or path and a condition.

    Conditions that differ only in letter case are one, spelled as it first appears.
    """
    known = {name: address for address, name in names.items()}
    known |= {str(address): address for address in names}
    conditions: dict[Address, str] = {}
    spellings: dict[str, str] = {}
    for sample, condition in given:
        address = known.get(sample) or known.get(str(Address.parse(sample)))
        if address is None:
            nearest = get_close_matches(sample, list(names.values()), n=3, cutoff=0)
            raise OptionError(
                f"a condition is given for {sample!r}, which is no sample here. "
                f"The nearest names are {', '.join(nearest)}."
            )
        spelling = spellings.setdefault(condition.casefold(), condition)
        if address in conditions and conditions[address] != spelling:
            raise OptionError(f"the sample {sample!r} is given two conditions. Keep one.")
        conditions[address] = spelling
    return conditions


def measure_specimens(
    matrices: Sequence[Resolution],
    names: Mapping[Address, str],
    conditions: Mapping[Address, str],
    threads: ThreadPool,
) -> list[Specimen]:
    """Measure each specimen at its finest resolution. One that cannot be read is left out."""
    by_specimen: dict[Address, list[Resolution]] = {}
    for matrix in matrices:
        address = specimen_of(matrix.sample.address)
        by_specimen.setdefault(address, []).append(matrix)

    specimens = []
    for address in threads.progress.each("measuring", list(by_specimen), "samples"):
        resolutions = sorted(by_specimen[address], key=lambda matrix: -matrix.bins)
        finest = resolutions[0]
        try:
            library = finest.library or _measure(finest.sample, threads)
            usable_resolution = _usable_resolution(resolutions, threads)
        except HicBalanceError:
            # The caller, which lists the matrices, reports those that are damaged.
            continue
        rows = None
        depths = None
        # A run that stores nothing has no file to read these from.
        with suppress(HicBalanceError):
            rows, depths = read_facts(finest.sample.address)
        library_grade = grade(library)
        specimen = Specimen(
            address=address,
            name=names[address],
            condition=conditions.get(address),
            resolutions=resolutions,
            library=library,
            grade=library_grade,
            usable_resolution=usable_resolution,
            rows=rows,
            depths=depths,
            concerns=library_grade.concerns,
        )
        specimens.append(specimen)
    return specimens


def _measure(sample: Sample, threads: ThreadPool) -> Library:
    threads.progress.matrix(str(sample.address))
    with sample.open() as matrix:
        return Library.measure(matrix.pixels(), matrix.genome(), threads)


def _usable_resolution(resolutions: Sequence[Resolution], threads: ThreadPool) -> int | None:
    """Return the finest resolution whose bins have enough contacts.

    The search starts from the coarsest, so that a large matrix is read only if it may be usable.
    """
    usable = None
    for matrix in reversed(resolutions):
        if not matrix.binsize:
            continue
        share = matrix.share_with_1000
        must_be_read = share is None
        if share is None:
            share = _share_with_1000(matrix.sample, threads)
        if finest_usable([(matrix.binsize, share)]):
            usable = matrix.binsize
        elif must_be_read:
            break
    return usable


def _share_with_1000(sample: Sample, threads: ThreadPool) -> float:
    """Measure the share from the pixels. Only our own weights have it on record."""
    with sample.open() as matrix:
        sums = row_sums(matrix.pixels(), matrix.genome(), threads, np.ones(matrix.bins))
    with_contacts = sums[sums > 0]
    if not len(with_contacts):
        return 0.0
    return float(np.mean(with_contacts >= DEEP_BIN_CONTACTS))
