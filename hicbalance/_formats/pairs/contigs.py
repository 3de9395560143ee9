"""The contigs that pairs files are binned on: their sizes, their bins and their spellings."""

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
from hicbalance._formats.pairs import parser
from hicbalance._formats.text.columns import TableColumn
from hicbalance._formats.text.table import read_batches

_SIZE_COLUMNS = (
    TableColumn("chromosome", str, ("chrom", "chr", "name", "contig", "seqnames?", "scaffold")),
    TableColumn("length", int, ("size", "len", "seqlengths?", "bp")),
)
_TOTAL_NAME = re.compile(r"total|sum", re.IGNORECASE)
# The parser bins positions in double precision, which is exact up to this length.
_MAX_CONTIG_BASES = 10**15 - 1


class Binning:
    """Contigs in order, cut into bins of `size`, from which the `resolutions` will be made.

    All the pairs files of a job share one, so that its tables are built only once.
    """

    def __init__(self, lengths: Mapping[str, int], size: int, resolutions: Collection[int]) -> None:
        self.lengths = lengths
        self.size = size
        self.resolutions = sorted(resolutions)
        self.names = list(lengths)
        self.ends = np.fromiter(lengths.values(), np.int64)
        bins_per_contig = -(-self.ends // size)
        self.offsets = np.r_[0, np.cumsum(bins_per_contig)]
        self._spellings: Spellings | None = None

    @property
    def bins(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def genome(self) -> Genome:
        require_room(None, self.bins)
        return Genome.even(self.lengths, self.size)

    def spellings(self, case_sensitive: frozenset[str]) -> "Spellings":
        """Return the table of spellings. The previous file's table is reused if it is the same."""
        if not self._spellings or self._spellings.case_sensitive != case_sensitive:
            self._spellings = Spellings(self.names, case_sensitive)
        return self._spellings


class Spellings:
    """The ways to write each contig. As in BED files, letter case counts only where it must.

    `ids` has the contig's number for each spelling. `case_sensitive` has the names, in lower case,
    that a header gives to more than one contig.
    """

    def __init__(self, names: list[str], case_sensitive: frozenset[str]) -> None:
        self.case_sensitive = case_sensitive
        self.ids: dict[str, int] = {}
        namesakes = Counter(name.lower() for name in names)
        for contig, name in enumerate(names):
            lower = name.lower()
            if namesakes[lower] == 1 and lower not in case_sensitive:
                first_raised = name[:1].upper() + name[1:]
                for spelling in (lower, name.upper(), name.capitalize(), first_raised):
                    self.ids[spelling] = contig
        for contig, name in enumerate(names):
            self.ids[name] = contig
        self.table = parser.name_table(self.ids)
        self._spellings = list(self.ids)

    def require_one_each(self, used_slots: Bytes) -> None:
        """Refuse a file that has both chr1A and chr1a, since these may be two contigs.

        chr1 and Chr1 are accepted, since no assembly tells contigs apart by the case of a prefix.
        """
        used = self.table.spellings[np.flatnonzero(used_slots)]
        first_spellings: dict[int, str] = {}
        for number in sorted(used.tolist()):
            name = self._spellings[number]
            other = first_spellings.setdefault(self.ids[name], name)
            if other != name and _without_prefix(other) != _without_prefix(name):
                raise InputError(
                    f"has both {other!r} and {name!r}, and there is a size for only one. Spell "
                    f"them alike if they are one contig, or give both with {flag('chromsizes')}."
                )


def _without_prefix(name: str) -> str:
    """Return a name from its first digit on."""
    return re.sub(r"^\D*", "", name)


def read_sizes(path: Path) -> dict[str, int]:
    """Read the contigs' names and lengths from a chromsizes or .fai file."""
    lengths: dict[str, int] = {}
    for rows in read_batches(path, _SIZE_COLUMNS):
        sizes = rows["length"]
        conflicts = []
        for name, length in zip(rows["chromosome"], sizes.tolist(), strict=True):
            first_length = lengths.setdefault(name, length)
            conflicts.append(first_length != length)
        rows.refuse(np.array(conflicts, bool), "{chromosome!r} has a second size. Keep one.")
        impossible = (sizes < 1) | (sizes > _MAX_CONTIG_BASES)
        rows.refuse(impossible, "{length} cannot be the size of a contig. Correct the line.")
    if not lengths:
        raise InputError("holds no sizes. Give each contig's name and length.", path)
    _require_no_total(lengths, path)
    return lengths


def _require_no_total(lengths: dict[str, int], path: Path) -> None:
    """Refuse a spreadsheet's last row of totals, which would become a contig."""
    name, length = next(reversed(lengths.items()))
    is_sum_of_others = 2 * length == sum(lengths.values())
    if is_sum_of_others and _TOTAL_NAME.search(name):
        raise InputError(f"its last row, {name!r}, is the sum of the others. Remove it.", path)


def require_same_sizes(declared: Mapping[str, int], given: Mapping[str, int]) -> None:
    """Refuse a header whose `declared` sizes contradict those of --chromsizes."""
    for name, length in declared.items():
        if given.get(name, length) != length:
            raise InputError(
                f"its header gives {name!r} {length:,} bases, and {flag('chromsizes')} gives "
                f"it {given[name]:,}. They are of different assemblies."
            )


def case_sensitive_names(declared: Mapping[str, int], given: Mapping[str, int]) -> frozenset[str]:
    """Return the `given` names, in lower case, that the header has for another contig too."""
    only_declared = [name for name in declared if name not in given]
    if not only_declared:
        return frozenset()
    given_by_lower = {name.lower(): name for name in given}
    found = set()
    for name in only_declared:
        namesake = given_by_lower.get(name.lower())
        if not namesake:
            continue
        if namesake in declared or given[namesake] != declared[name]:
            found.add(name.lower())
    return frozenset(found)
