"""Sorting matrices into the libraries that they come from, and naming and measuring those."""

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
from hicbalance._balance.pipeline import DEEP_BIN
from hicbalance._balance.result import finest_usable
from hicbalance._errors import HicBalanceError, OptionError
from hicbalance._formats.address import Address
from hicbalance._jobs.quality.facts import Depths, RowCounts, read_facts
from hicbalance._jobs.tasks import Sample
from hicbalance._threads import ThreadPool

# The levels of an .mcool, and those of its older layout, which are numbered.
_LEVEL = re.compile(r"/resolutions/.*|^/\d*$")


class Resolution(NamedTuple):
    """One matrix of a specimen, with what is known of it already."""

    sample: Sample
    binsize: int | None
    bins: int = 0
    share_with_1000: float | None = None
    library: Library | None = None


@dataclass(frozen=True, eq=False)
class Specimen:
    """One library's maps: the levels of a file, or a cell. `resolutions` has the finest first."""

    address: Address
    name: str
    condition: str | None
    resolutions: Sequence[Resolution]
    library: Library
    grade: Grade
    usable_resolution: int | None
    rows: RowCounts | None
    depths: Depths | None
    concerns: tuple[Concern, ...]
    mean_scc: float = (
        np.nan
    )  # With the others of its condition or, if there are none, of its group.

    def named_as(self, kind: str) -> list[Concern]:
        return [concern for concern in self.concerns if concern.kind == kind]


def specimen_of(matrix: Address) -> Address:
    return Address(matrix.path, _LEVEL.sub("", matrix.group or "") or None)


def name_specimens(matrices: Iterable[Address]) -> dict[Address, str]:
    """Name the specimens of these matrices after their files or cells, with no name twice."""
    spellings = {at: _spellings(at) for at in map(specimen_of, matrices)}
    for attempt in zip(*spellings.values(), strict=True):
        if len(set(attempt)) == len(attempt):
            return dict(zip(spellings, attempt, strict=True))
    return {}


def _spellings(address: Address) -> list[str]:
    path = address.path
    inner = (address.group or "").rpartition("/")[2]
    files = path.stem, path.name, f"{path.parent.name}/{path.stem}"
    return [inner or path.stem, *(f"{file} {inner}".strip() for file in files), str(address)]


def assign_conditions(
    names: Mapping[Address, str], given: Iterable[tuple[str, str]]
) -> dict[Address, str]:
    """Match each sample's name or path to its specimen. Letter case parts no conditions."""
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
        if conditions.setdefault(address, spelling) != spelling:
            raise OptionError(f"the sample {sample!r} is given two conditions. Keep one.")
    return conditions


def measure_specimens(
    matrices: Sequence[Resolution],
    names: Mapping[Address, str],
    conditions: Mapping[Address, str],
    threads: ThreadPool,
) -> list[Specimen]:
    """Measure each at its finest level. One that cannot be read is left out."""
    levels: dict[Address, list[Resolution]] = {}
    for matrix in matrices:
        levels.setdefault(specimen_of(matrix.sample.address), []).append(matrix)
    specimens = []
    for address in threads.progress.each("measuring", list(levels), "samples"):
        resolutions = levels[address]
        resolutions.sort(key=lambda each: -each.bins)
        finest = resolutions[0]
        try:
            library = finest.library or _measure(finest.sample, threads)
            usable = _usable_resolution(resolutions, threads)
        except HicBalanceError:  # Whoever lists the matrices reports those that are damaged.
            continue
        rows = depths = None
        with suppress(HicBalanceError):  # A run that stores nothing has no file to ask.
            rows, depths = read_facts(finest.sample.address)
        graded = grade(library)
        specimen = Specimen(
            address=address,
            name=names[address],
            condition=conditions.get(address),
            resolutions=resolutions,
            library=library,
            grade=graded,
            usable_resolution=usable,
            rows=rows,
            depths=depths,
            concerns=graded.concerns,
        )
        specimens.append(specimen)
    return specimens


def _measure(sample: Sample, threads: ThreadPool) -> Library:
    threads.progress.matrix(str(sample.address))
    with sample.open() as matrix:
        return Library.measure(matrix.pixels(), matrix.genome(), threads)


def _usable_resolution(resolutions: Sequence[Resolution], threads: ThreadPool) -> int | None:
    """Go from the coarsest level, so that the large ones are read only if they may be usable."""
    usable = None
    for level in reversed(resolutions):
        if not level.binsize:
            continue
        share = level.share_with_1000
        if share is None:
            share = _share_with_1000(level.sample, threads)
        if finest_usable([(level.binsize, share)]):
            usable = level.binsize
        elif level.share_with_1000 is None:
            break
    return usable


def _share_with_1000(sample: Sample, threads: ThreadPool) -> float:
    """Count what only our own weights record."""
    with sample.open() as matrix:
        sums = row_sums(matrix.pixels(), matrix.genome(), threads, np.ones(matrix.bins))
    filled = sums[sums > 0]
    return float(np.mean(filled >= DEEP_BIN)) if len(filled) else 0.0
