"""The contigs that lists are binned on. All the lists of a job share them, and their tables."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from hicbalance._arrays import Bytes
from hicbalance._balance.genome import Genome
from hicbalance._contacts.budget import require_room
from hicbalance._errors import InputError, flag
from hicbalance._formats.lists import parser
from hicbalance._formats.text.columns import TableColumn
from hicbalance._formats.text.table import read_batches

_SIZE_COLUMNS = (
    TableColumn("chromosome", str, ("chrom", "chr", "name", "contig", "seqnames?", "scaffold")),
    TableColumn("length", int, ("size", "len", "seqlengths?", "bp")),
)


class Binning:
    """Contigs in order, cut into bins of `size`, from which the `resolutions` will be made."""

    def __init__(self, lengths: Mapping[str, int], size: int, resolutions: Collection[int]) -> None:
        self.lengths = lengths
        self.size = size
        self.resolutions = sorted(resolutions)
        self.names = list(lengths)
        self.ends = np.fromiter(lengths.values(), np.int64)
        self.offsets = np.r_[0, np.cumsum(-(-self.ends // size))]
        self._spellings: Spellings | None = None

    @property
    def bins(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def genome(self) -> Genome:
        require_room(None, self.bins)
        return Genome.even(self.lengths, self.size)

    def spellings(self, distinct: frozenset[str]) -> "Spellings":
        """Return the last list's table again, where it will do."""
        if not self._spellings or self._spellings.distinct != distinct:
            self._spellings = Spellings(self.names, distinct)
        return self._spellings


class Spellings:
    """The ways to write each contig. Letter case counts only where it must, as for BED files.

    `distinct` has the names, in lower case, that a header gives to some other contig too.
    """

    def __init__(self, names: list[str], distinct: frozenset[str]) -> None:
        self.distinct = distinct
        alike = Counter(name.lower() for name in names)
        self.ids: dict[str, int] = {}
        for k, name in enumerate(names):
            lower = name.lower()
            if alike[lower] == 1 and lower not in distinct:
                others = (lower, name.upper(), name.capitalize(), name[:1].upper() + name[1:])
                self.ids |= dict.fromkeys(others, k)
        self.ids |= {name: k for k, name in enumerate(names)}
        self.table = parser.name_table(self.ids)
        self._spelled = list(self.ids)

    def require_one_each(self, used: Bytes) -> None:
        """Refuse a list that has both chr1A and chr1a, which may be two contigs.

        No assembly tells contigs apart by the case of a prefix, as in chr1 and Chr1.
        """
        first: dict[int, str] = {}
        for number in sorted(self.table.spellings[np.flatnonzero(used)].tolist()):
            name = self._spelled[number]
            other = first.setdefault(self.ids[name], name)
            if other != name and _ending(other) != _ending(name):
                raise InputError(
                    f"has both {other!r} and {name!r}, and there is a size for only one. Spell "
                    f"them alike if they are one contig, or give both with {flag('chromsizes')}."
                )


def _ending(name: str) -> str:
    return re.sub(r"^\D*", "", name)


def read_sizes(path: Path) -> dict[str, int]:
    lengths = dict[str, int]()
    for rows in read_batches(path, _SIZE_COLUMNS):
        sizes = rows["length"]
        pairs = zip(rows["chromosome"], sizes.tolist(), strict=True)
        twice = [lengths.setdefault(name, length) != length for name, length in pairs]
        rows.refuse(np.array(twice, bool), "{chromosome!r} has a second size. Keep one.")
        rows.refuse((sizes < 1) | (sizes >= 10**15), "{length} is no contig's size.")
    if not lengths:
        raise InputError("holds no sizes. Give each contig's name and length.", path)
    return lengths


def compare_sizes(declared: Mapping[str, int], given: Mapping[str, int]) -> frozenset[str]:
    """Refuse a header that contradicts the given sizes. Return what `Spellings` calls distinct."""
    others = []
    for name, length in declared.items():
        if name not in given:
            others.append(name)
        elif given[name] != length:
            raise InputError(
                f"its header gives {name!r} {length:,} bases, and {flag('chromsizes')} gives "
                f"it {given[name]:,}. They are of different assemblies."
            )
    if not others:
        return frozenset()
    by_lower = {name.lower(): name for name in given}
    distinct = set()
    for name in others:
        twin = by_lower.get(name.lower())
        if twin and (twin in declared or given[twin] != declared[name]):
            distinct.add(name.lower())
    return frozenset(distinct)
