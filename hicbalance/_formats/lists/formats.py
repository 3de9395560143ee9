"""The table of formats. A new format of contact list is one entry in `FORMATS`."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hicbalance._formats.lists import intervals
from hicbalance._formats.text.lines import separator_of, split

ABSENT = -1
LEAST_FIELDS = 4
STRANDS = ("+", "-", ".")
KEEPABLE = ("duplicate", "same-fragment")
# Juicer adds a reverse read's clipped bases to its position, and short reads are no longer.
MAX_CLIPPED_BASES = 300
# A missing or negative number takes a number's place too, and is refused where it is read.
_NUMBER = re.compile(r"-?\d[\d.,\xa0\u202f]*([eE][+-]?\d+)?|NA|NaN|nan|inf")
_QUOTED = re.compile('"[^"]*"')
_JUICERS_START = re.compile(r"\d+ \S+ \d+ ")

RowFields = list[str]
Sizes = Mapping[str, int]


class Places(NamedTuple):
    """Where a row has each field, counted from 0."""

    chrom1: int
    pos1: int
    chrom2: int
    pos2: int
    score: int = ABSENT
    end1: int = ABSENT
    end2: int = ABSENT
    pair_type: int = ABSENT
    mapq1: int = ABSENT
    mapq2: int = ABSENT
    fragment1: int = ABSENT
    fragment2: int = ABSENT
    strand1: int = ABSENT
    strand2: int = ABSENT


class Format(NamedTuple):
    """A layout of rows. Entries with one name are the variants of one format.

    A pair type drops duplicates, and fragment numbers drop the pairs within one fragment.
    """

    name: str
    shape: str  # A pattern for what `shape_of` makes of a row.
    places: Places
    origin: int = 1  # The first position of a contig.
    pixels: bool = False  # Whether a row is a pixel, and not a read pair.
    min_mapq: int = 0
    overhang: int = 0  # How many bases past a contig's end a position may lie.
    fields: int = 0  # How many fields the format defines, where rows may lack the last ones.
    confirms: Callable[[Sequence[RowFields]], bool] | None = None  # Where the shape does not tell.


_CONTIG = "[nw]"
_JUICER_SIDES = f"(n{_CONTIG}nn){{2}}"
_HICPRO_SIDES = f".({_CONTIG}ns){{2}}"
_PAIRS = Places(1, 2, 3, 4, pair_type=7, strand1=5, strand2=6)
_HICPRO = Places(1, 2, 4, 5, strand1=3, strand2=6)
_SHORT = Places(1, 2, 5, 6, fragment1=3, fragment2=7)
_INTERVALS = Places(0, 1, 3, 4, end1=2, end2=5)

PAIRS = Format("pairs", f".({_CONTIG}n){{2}}ss.*", _PAIRS, fields=8)
BG2 = Format(
    "bg2",
    f"({_CONTIG}nn){{2}}n[nw]*",
    _INTERVALS._replace(score=6),
    origin=0,
    pixels=True,
    confirms=intervals.are_bins,
)
BEDPE = Format("bedpe", "(.nn){2}.*", _INTERVALS, origin=0, confirms=intervals.are_ordered)
# Its places come from the titles or from the user, so no shape tells it.
COLUMNS = Format("columns", "(?!)", Places(0, 1, 2, 3))

# Of two entries that fit a list equally well, the earlier is taken.
FORMATS = (
    PAIRS,
    Format(
        "validpairs", f"{_HICPRO_SIDES}...nn.*", _HICPRO._replace(mapq1=10, mapq2=11), fields=13
    ),
    Format("validpairs", f"{_HICPRO_SIDES}..nn", _HICPRO._replace(mapq1=9, mapq2=10), fields=13),
    Format("validpairs", f"{_HICPRO_SIDES}.*", _HICPRO, fields=13),
    Format(
        "juicer-long",
        f"{_JUICER_SIDES}n..n.*",
        _SHORT._replace(mapq1=8, mapq2=11),
        min_mapq=1,
        overhang=MAX_CLIPPED_BASES,
        fields=16,
    ),
    Format(
        "juicer-medium",
        f".{_JUICER_SIDES}nn",
        Places(2, 3, 6, 7, mapq1=9, mapq2=10, fragment1=4, fragment2=8),
        min_mapq=1,
        overhang=MAX_CLIPPED_BASES,
    ),
    Format("juicer-short", _JUICER_SIDES, _SHORT, overhang=MAX_CLIPPED_BASES),
    Format(
        "juicer-scored",
        f"{_JUICER_SIDES}n",
        _SHORT._replace(score=8),
        pixels=True,
        overhang=MAX_CLIPPED_BASES,
    ),
    Format(
        "juicer-extra-short", f"({_CONTIG}n){{2}}", Places(0, 1, 2, 3), overhang=MAX_CLIPPED_BASES
    ),
    # Juicer's extra short list with a score has the same columns.
    Format(
        "fithic",
        f"({_CONTIG}n){{2}}n",
        Places(0, 1, 2, 3, score=4),
        pixels=True,
        overhang=MAX_CLIPPED_BASES,
    ),
    Format("pairs", f".({_CONTIG}n){{2}}", _PAIRS, fields=8),
    BG2,
    BEDPE,
    COLUMNS,
)
NAMES = tuple(dict.fromkeys(entry.name for entry in FORMATS))


def separator_in(line: str) -> str:
    """Name what parts a row. A cell between commas may hold a space or a tab."""
    bare = _QUOTED.sub("", line) if '"' in line else line
    for separator in ";,":
        if bare.count(separator) >= LEAST_FIELDS - 1 and len(bare.split()) < LEAST_FIELDS:
            return separator
    if _JUICERS_START.match(line):  # Its lists may have any white space between later fields.
        return " "
    return separator_of(line, LEAST_FIELDS)


def cells_of(line: str) -> RowFields:
    """Split a line as people write it. Between tabs, a quote is only the start of a quality."""
    separator = separator_in(line)
    if separator != "\t":
        return split(line, separator)
    cells = [cell.strip() for cell in line.rstrip().split("\t")]
    if '"' in line:
        cells = [_unquoted(cell) for cell in cells]
    return cells


def _unquoted(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].strip() if is_quoted else cell


def cell_at(cells: RowFields, place: int) -> str:
    return cells[place] if 0 <= place < len(cells) else ""


def is_number(cell: str) -> bool:
    return cell.isdecimal() or _NUMBER.fullmatch(cell) is not None


def has_positions(cells: RowFields, places: Places) -> bool:
    return is_number(cell_at(cells, places.pos1)) and is_number(cell_at(cells, places.pos2))


def is_on_contigs(cells: RowFields, places: Places, sizes: Sizes) -> bool:
    return cell_at(cells, places.chrom1) in sizes and cell_at(cells, places.chrom2) in sizes


def shape_of(cells: RowFields) -> str:
    """Write a letter for each field: n for a number, s for a strand, and w for any other word."""
    return "".join(map(_letter, cells))


def _letter(cell: str) -> str:
    if cell in STRANDS:
        return "s"
    return "n" if is_number(cell) else "w"
