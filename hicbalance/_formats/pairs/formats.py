"""The formats of pairs files, and how one line is split. A new format is one entry of the table."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hicbalance._formats.pairs import intervals
from hicbalance._formats.text.lines import separator_of, split

# The place of a field that the rows do not have.
ABSENT = -1
# Every row has two contigs and two positions.
MIN_FIELDS = 4
STRANDS = ("+", "-", ".")
# The kinds of dropped rows that --keep can bring back.
KEEPABLE = ("duplicate", "same-fragment")
# Juicer adds a reverse read's clipped bases to its position, and short reads are at most this long.
MAX_CLIPPED_BASES = 300

# A missing or negative number counts as a number here. It is refused later, when it is read.
_NUMBER = re.compile(r"-?\d[\d.,\xa0\u202f]*([eE][+-]?\d+)?|NA|NaN|nan|inf")
_QUOTED = re.compile('"[^"]*"')
# Juicer's rows begin with a strand, a contig and a position, separated by spaces.
_JUICER_ROW_START = re.compile(r"\d+ \S+ \d+ ")

RowFields = list[str]
Sizes = Mapping[str, int]


class FieldColumns(NamedTuple):
    """The column of each field in a row, counted from 0."""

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

    @property
    def coordinates(self) -> tuple[int, int, int, int]:
        return self.chrom1, self.pos1, self.chrom2, self.pos2


class Format(NamedTuple):
    """A layout of rows. Entries that share a name are variants of one format.

    If `places` has a pair type, duplicates are dropped. If it has fragment numbers, the pairs that
    lie within one restriction fragment are dropped.
    """

    name: str
    shape: str  # A regular expression for what `shape_of` makes of a row.
    places: FieldColumns
    origin: int = 1  # The position of a contig's first base.
    has_pixels: bool = False  # Whether a row is a pixel, and not a read pair.
    min_mapq: int = 0
    overhang: int = 0  # How many bases past a contig's end a position may lie.
    # Where rows may lack the last fields, this is the number in a full row. Otherwise it is 0.
    defined_fields: int = 0
    # A further test of the first rows, for a format that its shape alone does not identify.
    confirms: Callable[[Sequence[RowFields]], bool] | None = None

    def fits(self, shape: str) -> bool:
        return re.fullmatch(self.shape, shape) is not None


# In a shape, n is a number, s is a strand and w is any other word. A contig's name can be numeric.
_CONTIG = "[nw]"
_POINTS_SHAPE = f"({_CONTIG}n){{2}}"
_JUICER_SHAPE = f"(n{_CONTIG}nn){{2}}"
_HICPRO_SHAPE = f".({_CONTIG}ns){{2}}"

_POINTS_PLACES = FieldColumns(0, 1, 2, 3)
_PAIRS_PLACES = FieldColumns(1, 2, 3, 4, pair_type=7, strand1=5, strand2=6)
_HICPRO_PLACES = FieldColumns(1, 2, 4, 5, strand1=3, strand2=6)
_JUICER_PLACES = FieldColumns(1, 2, 5, 6, fragment1=3, fragment2=7)
_INTERVAL_PLACES = FieldColumns(0, 1, 3, 4, end1=2, end2=5)

PAIRS = Format("pairs", f".{_POINTS_SHAPE}ss.*", _PAIRS_PLACES, defined_fields=8)
BG2 = Format(
    "bg2",
    f"({_CONTIG}nn){{2}}n[nw]*",
    _INTERVAL_PLACES._replace(score=6),
    origin=0,
    has_pixels=True,
    confirms=intervals.are_bins,
)
BEDPE = Format("bedpe", "(.nn){2}.*", _INTERVAL_PLACES, origin=0, confirms=intervals.are_ordered)
# A header row or --columns gives the places of this format, so its shape matches no row.
COLUMNS = Format("columns", "(?!)", _POINTS_PLACES)

# If two entries fit a file equally well, the earlier one is taken.
PAIRS_FORMATS = (
    PAIRS,
    Format(
        "validpairs",
        f"{_HICPRO_SHAPE}...nn.*",
        _HICPRO_PLACES._replace(mapq1=10, mapq2=11),
        defined_fields=13,
    ),
    Format(
        "validpairs",
        f"{_HICPRO_SHAPE}..nn",
        _HICPRO_PLACES._replace(mapq1=9, mapq2=10),
        defined_fields=13,
    ),
    Format("validpairs", f"{_HICPRO_SHAPE}.*", _HICPRO_PLACES, defined_fields=13),
    Format(
        "juicer-long",
        f"{_JUICER_SHAPE}n..n.*",
        _JUICER_PLACES._replace(mapq1=8, mapq2=11),
        min_mapq=1,
        overhang=MAX_CLIPPED_BASES,
        defined_fields=16,
    ),
    Format(
        "juicer-medium",
        f".{_JUICER_SHAPE}nn",
        FieldColumns(2, 3, 6, 7, mapq1=9, mapq2=10, fragment1=4, fragment2=8),
        min_mapq=1,
        overhang=MAX_CLIPPED_BASES,
    ),
    Format("juicer-short", _JUICER_SHAPE, _JUICER_PLACES, overhang=MAX_CLIPPED_BASES),
    Format(
        "juicer-scored",
        f"{_JUICER_SHAPE}n",
        _JUICER_PLACES._replace(score=8),
        has_pixels=True,
        overhang=MAX_CLIPPED_BASES,
    ),
    Format("juicer-extra-short", _POINTS_SHAPE, _POINTS_PLACES, overhang=MAX_CLIPPED_BASES),
    # Juicer's extra short format with a score has the same columns as Fit-Hi-C's.
    Format(
        "fithic",
        f"{_POINTS_SHAPE}n",
        _POINTS_PLACES._replace(score=4),
        has_pixels=True,
        overhang=MAX_CLIPPED_BASES,
    ),
    Format("pairs", f".{_POINTS_SHAPE}", _PAIRS_PLACES, defined_fields=8),
    BG2,
    BEDPE,
    COLUMNS,
)
NAMES = tuple(dict.fromkeys(entry.name for entry in PAIRS_FORMATS))


def separator_in(line: str) -> str:
    """Return the character that separates a row's fields."""
    unquoted = _QUOTED.sub("", line) if '"' in line else line
    for separator in ";,":
        # A field may hold a comma, so commas separate fields only if white space gives too few.
        if unquoted.count(separator) >= MIN_FIELDS - 1 and len(unquoted.split()) < MIN_FIELDS:
            return separator
    if _JUICER_ROW_START.match(line):
        return " "  # Juicer allows any white space between the later fields.
    return separator_of(line, MIN_FIELDS)


def cells_of(line: str) -> RowFields:
    """Split a line into its fields, without their padding and quotes."""
    separator = separator_in(line)
    if separator != "\t":
        return split(line, separator)
    # Between tabs, a lone quote may begin a string of base qualities, so it must not join fields.
    cells = [cell.strip() for cell in line.rstrip().split("\t")]
    if '"' in line:
        cells = [_unquoted(cell) for cell in cells]
    return cells


def _unquoted(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].strip() if is_quoted else cell


def cell_at(cells: RowFields, place: int) -> str:
    """Return a field, or an empty string if the row does not have it."""
    return cells[place] if 0 <= place < len(cells) else ""


def is_number(cell: str) -> bool:
    return cell.isdecimal() or _NUMBER.fullmatch(cell) is not None


def has_positions(cells: RowFields, places: FieldColumns) -> bool:
    return is_number(cell_at(cells, places.pos1)) and is_number(cell_at(cells, places.pos2))


def is_on_contigs(cells: RowFields, places: FieldColumns, sizes: Sizes) -> bool:
    """Tell whether both of a row's contigs have a size."""
    return cell_at(cells, places.chrom1) in sizes and cell_at(cells, places.chrom2) in sizes


def shape_of(cells: RowFields) -> str:
    """Write a letter for each field: n for a number, s for a strand, and w for any other word."""
    return "".join(map(_shape_letter, cells))


def _shape_letter(cell: str) -> str:
    if cell in STRANDS:
        return "s"
    return "n" if is_number(cell) else "w"
