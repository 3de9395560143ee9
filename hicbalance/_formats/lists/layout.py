"""What every row of one list is held to, and the slow reading of rows that are not plain."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hicbalance._errors import OptionError, flag
from hicbalance._formats.lists.choice import Listing, choose_format, columns_advice, find_titles
from hicbalance._formats.lists.formats import (
    ABSENT,
    STRANDS,
    Format,
    Places,
    RowFields,
    Sizes,
    cell_at,
    cells_of,
    has_positions,
    is_number,
    is_on_contigs,
    separator_in,
)
from hicbalance._formats.lists.grid import sampled_binsize
from hicbalance._formats.lists.header import COORDINATE_FIELDS, ColumnTitles, read_titles
from hicbalance._formats.lists.parser import Rules
from hicbalance._formats.lists.top import Line, Row, Top
from hicbalance._formats.text.columns import TableColumn, is_word

ONE_AT_A_TIME = "Give each list as its own input"
_CONTIG = TableColumn("contig", str)
_POSITION = TableColumn("position", int)
_COLUMNS = {
    **dict.fromkeys(("chrom1", "chrom2"), _CONTIG),
    **dict.fromkeys(("pos1", "pos2", "end1", "end2"), _POSITION),
    **dict.fromkeys(("mapq1", "mapq2"), TableColumn("quality", int)),
    **dict.fromkeys(("fragment1", "fragment2"), TableColumn("fragment", int)),
    "score": TableColumn("score", float),
}
# Without a final newline, the header of the next list follows the type at once.
_DUPLICATE = re.compile(r"(?i)DD(#.*)?")
_LARGEST_NUMBER = 10**16 - 1  # The parser reads 16 digits.


class PairsLayout(NamedTuple):
    """All that is kept of a list's top. It is small, since thousands of lists may wait."""

    format: Format
    rules: Rules
    start: Line  # The first row.
    titles: ColumnTitles | None
    title_lines: frozenset[str]  # They come again where lists were joined.
    usual_fields: int
    known_fields: int  # Those that the first row has, or that the titles or the format name.
    whole_fields: int  # A last row without its line end was cut, if it has fewer.
    binsize: int | None  # What the first rows of a table of pixels show.
    advice: str  # On other columns that would fit.

    @property
    def places(self) -> Places:
        return self.format.places

    def tidy(self, cells: RowFields, sizes: Sizes) -> str:
        """Write a row as `tidy_rules` read it, or raise a ValueError that says what is wrong."""
        self.require_known_fields(cells, sizes)
        places = self.places
        is_unmapped = {cell_at(cells, places.chrom1), cell_at(cells, places.chrom2)} & {"!", "."}
        written = []
        for role, place in places._asdict().items():
            cell = cell_at(cells, place)
            if role == "pair_type":
                written.append("DD" if _DUPLICATE.fullmatch(cell) else "UU")
            elif place == ABSENT or role not in _COLUMNS:
                written.append("")
            elif is_unmapped and _COLUMNS[role].kind is not str:
                written.append("0")
            else:
                written.append(_parsed(_COLUMNS[role], cell, place))
        if len(cells) < self.rules.least_fields:
            raise ValueError("the row is cut short")
        for place in (places.strand1, places.strand2):
            strand = cell_at(cells, place)
            if strand and strand not in STRANDS:
                raise ValueError(f"{strand[:40]!r} is no strand (column {place + 1})")
        return "\t".join(written) + "\n"

    def tidy_rules(self) -> tuple[Places, Rules]:
        order = [ABSENT if place == ABSENT else k for k, place in enumerate(self.places)]
        places = Places(*order)._replace(strand1=ABSENT, strand2=ABSENT)
        width = len(places)
        rules = self.rules._replace(separator=9, newline=10, least_fields=0, most_fields=width)
        return places, rules._replace(is_tidy=True)

    def require_known_fields(self, cells: RowFields, sizes: Sizes) -> None:
        """Refuse two rows in one line, and further numbers, which could be counts."""
        if len(cells) > self.usual_fields and _holds_second_row(cells, self.places, sizes):
            raise ValueError(
                "two rows run together, as when a file without a final newline is joined to "
                f"another. {ONE_AT_A_TIME}"
            )
        for place in (self.places.pair_type, *range(self.known_fields, len(cells))):
            if is_number(cell_at(cells, place)):
                raise ValueError(
                    f"the row has a further column of numbers (column {place + 1}), which the "
                    f"first rows lack, and it may be a count. {ONE_AT_A_TIME}"
                )

    def require_same_columns(self, titles: ColumnTitles) -> None:
        """Refuse the titles of a later part, unless its rows can be read as the first were."""
        own = self.places._asdict() | (self.titles.places if self.titles else {})
        roles = [*COORDINATE_FIELDS, "score"]
        if self.places.mapq1 != ABSENT:
            roles += ["mapq1", "mapq2"]
        if "pair_type" in titles.places:
            roles += ["pair_type"]
        if any(titles.places.get(role, ABSENT) != own[role] for role in roles):
            raise ValueError(f"the columns change here. {ONE_AT_A_TIME}")


def read_layout(top: Top, sizes: Sizes, listing: Listing) -> PairsLayout:
    titles = find_titles(top)
    entry = choose_format(top, titles, sizes, listing)
    rows = top.rows[top.first :]
    named = max(entry.fields, len(titles.words) if titles else 0)
    usual = _usual_fields(rows, entry.places, 0 if listing.columns else named, sizes)
    first = _first_sound_row(rows, entry.places, usual, sizes)
    places, min_mapq = _filtered(_present_places(entry, first, titles), entry, listing)
    known = max(len(first), named)
    if places.score != entry.places.score:
        known = entry.places.score  # The first rows lack the count that the titles name.
    # The narrowest row of the sample may be the one that is cut short.
    whole = max(sorted(len(row.cells) for row in rows)[:2])
    needed = max(places._replace(pair_type=ABSENT, strand1=ABSENT, strand2=ABSENT)) + 1
    rules = Rules(
        separator=ord(separator_in(rows[len(rows) // 2].line.text)),
        newline=top.newline[0],
        # A field after the last position shows that the position is whole.
        least_fields=max(needed, min(whole, max(places.pos1, places.pos2) + 2)),
        # Two rows in one line share a field. From that width on, a line is looked at closely.
        most_fields=min(known, max(usual, 2 * min(whole, usual) - 2)),
        # Where a table's positions count from is decided once they are all known.
        origin=0 if listing.zero_based or entry.pixels else entry.origin,
        overhang=entry.overhang,
        min_mapq=min_mapq,
        keeps_duplicates="duplicate" in listing.keep,
    )
    start = _start(top, places, sizes)
    above = [row.line.text for row in top.rows if row.line.number < start.number]
    return PairsLayout(
        format=entry._replace(places=places),
        rules=rules,
        start=start,
        titles=titles,
        title_lines=frozenset(above),
        usual_fields=usual,
        known_fields=known,
        whole_fields=whole,
        binsize=sampled_binsize([row.cells for row in rows], places) if entry.pixels else None,
        advice="" if is_on_contigs(first, places, sizes) else columns_advice(rows, sizes, places),
    )


def _usual_fields(rows: Sequence[Row], places: Places, named: int, sizes: Sizes) -> int:
    """Count the fields of most rows. In a list of a few lines, most may be two rows each."""
    widths = Counter(len(row.cells) for row in rows)
    usual = max(widths, key=lambda width: (widths[width], -width))
    typical = next(row.cells for row in rows if len(row.cells) == usual)
    if 0 < named < usual and _holds_second_row(typical, places, sizes):
        return named
    return usual


def _filtered(places: Places, entry: Format, listing: Listing) -> tuple[Places, int]:
    """Leave out the columns that no filter reads. Also return the least mapping quality."""
    if listing.min_mapq and places.mapq1 == ABSENT:
        raise OptionError(f"has no mapping qualities, so {flag('min_mapq')} cannot apply.")
    if "same-fragment" in listing.keep:
        places = places._replace(fragment1=ABSENT, fragment2=ABSENT)
    min_mapq = entry.min_mapq if listing.min_mapq is None else listing.min_mapq
    if not min_mapq or places.mapq1 == ABSENT:
        return places._replace(mapq1=ABSENT, mapq2=ABSENT), 0
    return places, min_mapq


def is_marked_row(line: str, places: Places) -> bool:
    """Tell a row whose read has a name that begins with # from a comment."""
    if places.chrom1 != 1 or places.pos2 > 5 or not line.startswith("#"):
        return False
    cells = cells_of(line)
    is_plain = len(cells) > places.pos2 and cells[places.pos1].isdecimal()
    if not (is_plain and cells[places.pos2].isdecimal()) or cells[0].endswith(":"):
        return False
    return len(cells[0]) > 1 and cell_at(cells, places.strand1) in ("", *STRANDS)


def _first_sound_row(rows: Sequence[Row], places: Places, usual: int, sizes: Sizes) -> RowFields:
    for row in rows:
        is_joined = len(row.cells) > usual and _holds_second_row(row.cells, places, sizes)
        if has_positions(row.cells, places) and not is_joined:
            return row.cells
    return rows[0].cells


def _present_places(entry: Format, first: RowFields, titles: ColumnTitles | None) -> Places:
    """Leave out the optional columns that the rows lack. Real headers name such columns."""
    places = entry.places
    is_titled = titles is not None and titles.places.get("score") == places.score
    if is_titled and places.score >= len(first) and not entry.pixels:
        places = places._replace(score=ABSENT)
    if not all(is_number(cell_at(first, place)) for place in (places.mapq1, places.mapq2)):
        places = places._replace(mapq1=ABSENT, mapq2=ABSENT)
    if not all(cell_at(first, place) in STRANDS for place in (places.strand1, places.strand2)):
        places = places._replace(strand1=ABSENT, strand2=ABSENT)
    pair_type = cell_at(first, places.pair_type)
    is_other = bool(pair_type) and not is_word(pair_type)
    if titles and cell_at(titles.words, places.pair_type):
        is_other = "pair_type" not in titles.places or is_number(pair_type)
    if is_other:
        places = places._replace(pair_type=ABSENT)
    if places.pair_type in (places.score, places.pos1, places.pos2):
        places = places._replace(pair_type=ABSENT)
    return places


def _start(top: Top, places: Places, sizes: Sizes) -> Line:
    """Find the first row. A line above the sound ones that has a contig is a damaged row."""
    lines = [top.rows[top.first].line]
    for row in top.rows[: top.first]:
        has_contig = any(_is_contig(row.cells, at, sizes) for at in (places.chrom1, places.chrom2))
        are_titles = len(row.cells) > 3 and not any(map(is_number, row.cells))
        is_row = has_contig or has_positions(row.cells, places)
        if is_row and not (are_titles or read_titles(row.line.text)):
            lines.append(row.line)
    lines += [line for line in top.remarks[-len(top.rows) :] if is_marked_row(line.text, places)]
    return min(lines)


def _is_contig(cells: RowFields, place: int, sizes: Sizes) -> bool:
    """A title may hold a number that is a contig's name too, but then no position follows."""
    name = cell_at(cells, place)
    return name in sizes and (not is_number(name) or is_number(cell_at(cells, place + 1)))


def _holds_second_row(cells: RowFields, places: Places, sizes: Sizes) -> bool:
    """Look for a row that begins in the last field of another."""
    for shift in range(max(places[:4]), len(cells) - max(places[:4])):
        tail = cells[shift:]
        has_contig = tail[max(places.chrom1, places.chrom2)] in sizes or "!" in tail
        strand = cell_at(tail, places.strand1)
        if has_contig and has_positions(tail, places) and strand in ("", *STRANDS):
            return True
    return False


def _parsed(column: TableColumn, cell: str, place: int) -> str:
    try:
        value = column.parse(cell)
    except ValueError as error:
        raise ValueError(f"{error} (column {place + 1})") from None
    if isinstance(value, int):
        value = min(value, _LARGEST_NUMBER)
    return str(value).replace("\t", " ")
