"""The layout that every row of one pairs file must have, and the slow reading of untidy rows.

The parser takes only rows as programs write them. It hands any other row back, and `tidy` either
rewrites that row for a second pass or says what is wrong with it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hicbalance._errors import OptionError, flag
from hicbalance._formats.pairs.detection import (
    PairsOptions,
    choose_format,
    columns_advice,
    find_titles,
)
from hicbalance._formats.pairs.formats import (
    ABSENT,
    BEDPE,
    BG2,
    MIN_FIELDS,
    PAIRS_FORMATS,
    STRANDS,
    FieldColumns,
    Format,
    RowFields,
    Sizes,
    cell_at,
    cells_of,
    has_positions,
    is_number,
    is_on_contigs,
    separator_in,
    shape_of,
)
from hicbalance._formats.pairs.header import COORDINATE_FIELDS, ColumnTitles, read_titles
from hicbalance._formats.pairs.parser import MAX_DIGITS, Rules
from hicbalance._formats.pairs.preview import Line, Preview, Row
from hicbalance._formats.pairs.spacing import sampled_binsize
from hicbalance._formats.text.columns import TableColumn, is_word

GIVE_SEPARATELY = "Give each pairs file as its own input"

_CONTIG = TableColumn("contig", str)
_POSITION = TableColumn("position", int)
_QUALITY = TableColumn("quality", int)
_FRAGMENT = TableColumn("fragment", int)
# How to read each field of `FieldColumns` that has a value.
_FIELD_COLUMNS = {
    "chrom1": _CONTIG,
    "chrom2": _CONTIG,
    "pos1": _POSITION,
    "pos2": _POSITION,
    "end1": _POSITION,
    "end2": _POSITION,
    "mapq1": _QUALITY,
    "mapq2": _QUALITY,
    "fragment1": _FRAGMENT,
    "fragment2": _FRAGMENT,
    "score": TableColumn("score", float),
}
_UNMAPPED_CONTIGS = ("!", ".")
# If a file without a final newline is joined to another, that one's header follows the pair type.
_DUPLICATE_TYPE = re.compile(r"(?i)DD(#.*)?")
_LARGEST_NUMBER = 10**MAX_DIGITS - 1


class PairsLayout(NamedTuple):
    """What the beginning of a file says about its rows. It is small, since thousands may wait."""

    format: Format
    rules: Rules
    first_line: Line  # The first row of data.
    titles: ColumnTitles | None
    title_lines: frozenset[str]  # The lines above that row, which joined files may repeat.
    usual_fields: int  # How many fields most rows have.
    known_fields: int  # How many the first row has, or the titles or the format name.
    complete_fields: int  # A last row with fewer fields and no newline was cut short.
    binsize: int | None  # The bin size that the first rows of a table of pixels show.
    advice: str  # A suggestion for --columns, if other columns would fit better.
    other_formats: tuple[Format, ...]  # A later row of one of these shows that files were joined.

    @property
    def places(self) -> FieldColumns:
        return self.format.places

    @property
    def tidy_places(self) -> FieldColumns:
        """The places in a tidied row, which has one column for each field of `FieldColumns`."""
        columns = []
        for column, place in enumerate(self.places):
            columns.append(ABSENT if place == ABSENT else column)
        return FieldColumns(*columns)._replace(strand1=ABSENT, strand2=ABSENT)

    @property
    def tidy_rules(self) -> Rules:
        return self.rules._replace(
            separator=ord("\t"),
            newline=ord("\n"),
            min_fields=0,
            max_fields=len(self.places),
            is_tidy=True,
            count_place=ABSENT,
        )

    def tidy(self, cells: RowFields, sizes: Sizes) -> str:
        """Rewrite a row for `tidy_places`, or raise a ValueError that says what is wrong."""
        self._require_known_fields(cells, sizes)
        places = self.places
        contigs = {cell_at(cells, places.chrom1), cell_at(cells, places.chrom2)}
        is_unmapped = not contigs.isdisjoint(_UNMAPPED_CONTIGS)
        tidied = []
        for field, place in places._asdict().items():
            cell = cell_at(cells, place)
            column = _FIELD_COLUMNS.get(field)
            if field == "pair_type":
                tidied.append("DD" if _DUPLICATE_TYPE.fullmatch(cell) else "UU")
            elif place == ABSENT or column is None:
                tidied.append("")
            elif is_unmapped and column is not _CONTIG:
                tidied.append("0")
            else:
                tidied.append(_tidy_cell(column, cell, place))
        if len(cells) < self.rules.min_fields:
            raise ValueError("the row is cut short")
        for place in (places.strand1, places.strand2):
            strand = cell_at(cells, place)
            if strand and strand not in STRANDS:
                raise ValueError(f"{strand[:40]!r} is not a strand (column {place + 1})")
        return "\t".join(tidied) + "\n"

    def _require_known_fields(self, cells: RowFields, sizes: Sizes) -> None:
        """Refuse two rows in one line, and numbers in further columns, which could be counts."""
        if _is_two_rows(cells, self.places, self.usual_fields, sizes):
            raise ValueError(
                "two rows run together, as when a file without a final newline is joined to "
                f"another. {GIVE_SEPARATELY}"
            )
        unexpected = list(range(self.known_fields, len(cells)))
        if not self.rules.type_may_be_number:
            unexpected.insert(0, self.places.pair_type)
        for place in unexpected:
            if is_number(cell_at(cells, place)):
                raise ValueError(
                    f"the row has a further column of numbers (column {place + 1}), which the "
                    f"first rows lack, and it may be a count. {GIVE_SEPARATELY}"
                )

    def require_same_columns(self, later: ColumnTitles) -> None:
        """Refuse the titles of a joined file, unless its rows can be read like the first ones."""
        own = self.places._asdict()
        if self.titles:
            own.update(self.titles.named)
        fields_read = [*COORDINATE_FIELDS, "score"]
        if self.places.mapq1 != ABSENT:
            fields_read += ["mapq1", "mapq2"]
        if "pair_type" in later.named:
            fields_read.append("pair_type")
        for field in fields_read:
            if later.named.get(field, ABSENT) != own[field]:
                raise ValueError(f"the columns change here. {GIVE_SEPARATELY}")


def _tidy_cell(column: TableColumn, cell: str, place: int) -> str:
    try:
        value = column.parse(cell)
    except ValueError as error:
        raise ValueError(f"{error} (column {place + 1})") from None
    if isinstance(value, int):
        value = min(value, _LARGEST_NUMBER)
    return str(value).replace("\t", " ")


def read_layout(preview: Preview, sizes: Sizes, options: PairsOptions) -> PairsLayout:
    """Decide from the beginning of a file how all its rows will be read."""
    rows = preview.rows
    titles = find_titles(preview)
    entry = choose_format(preview, titles, sizes, options)

    named_fields = entry.defined_fields
    if titles:
        named_fields = max(named_fields, len(titles.words))
    # With --columns, the names no longer say how wide a row should be.
    expected_fields = 0 if options.columns else named_fields
    usual_fields = _usual_fields(rows, entry.places, expected_fields, sizes)
    first = _first_sound_row(rows, entry.places, usual_fields, sizes)

    places = _present_places(entry, first, titles)
    min_mapq = _mapq_cutoff(entry, places, options)
    if not min_mapq:
        places = places._replace(mapq1=ABSENT, mapq2=ABSENT)
    if "same-fragment" in options.keep:
        places = places._replace(fragment1=ABSENT, fragment2=ABSENT)

    known_fields = max(len(first), named_fields)
    if places.score != entry.places.score:
        known_fields = entry.places.score  # The titles name a count that the first rows lack.
    # The narrowest row may be one that is cut short, so the second narrowest is taken.
    widths = sorted(len(row.cells) for row in rows)
    complete_fields = max(widths[:2])

    # Where the positions of a table of pixels count from is decided once all are known.
    origin = 0 if options.zero_based or entry.has_pixels else entry.origin
    middle_row = rows[len(rows) // 2]
    rules = Rules(
        separator=ord(separator_in(middle_row.line.text)),
        newline=ord(preview.newline),
        min_fields=_min_fields(places, complete_fields),
        max_fields=_max_fields(usual_fields, complete_fields, known_fields),
        origin=origin,
        overhang=entry.overhang,
        min_mapq=min_mapq,
        keeps_duplicates="duplicate" in options.keep,
        type_may_be_number=is_number(cell_at(first, places.pair_type)),
    )
    # With --format, the user has said how all the rows are to be read.
    other_formats: tuple[Format, ...] = ()
    if not options.format:
        other_formats = _other_formats(first, places)
        rules = _watching_for_counts(rules, entry, other_formats, rows, first)

    first_line = _first_data_line(preview, places, sizes)
    lines_above = [row.line for row in preview.rows_above]
    title_lines = frozenset(line.text for line in lines_above if line.number < first_line.number)
    binsize = None
    if entry.has_pixels:
        binsize = sampled_binsize([row.cells for row in rows], places)
    advice = ""
    if not is_on_contigs(first, places, sizes):
        advice = columns_advice(rows, sizes, places)
    return PairsLayout(
        format=entry._replace(places=places),
        rules=rules,
        first_line=first_line,
        titles=titles,
        title_lines=title_lines,
        usual_fields=usual_fields,
        known_fields=known_fields,
        complete_fields=complete_fields,
        binsize=binsize,
        advice=advice,
        other_formats=other_formats,
    )


def _other_formats(first: RowFields, places: FieldColumns) -> tuple[Format, ...]:
    """Return the formats that the first row could not have, whatever its contigs were called."""
    cells = list(first)
    for place in (places.chrom1, places.chrom2):
        if place < len(cells):
            cells[place] = "1"  # A number fits wherever a name does.
    shape = shape_of(cells)
    return tuple(entry for entry in PAIRS_FORMATS if not entry.fits(shape))


def _watching_for_counts(
    rules: Rules, entry: Format, others: Sequence[Format], rows: Sequence[Row], first: RowFields
) -> Rules:
    """Add the rules that find where rows gain or lose a count while their coordinates stay."""
    places = entry.places
    if places.score == ABSENT:
        for other in others:
            if other.has_pixels and other.places.coordinates == places.coordinates:
                rules = rules._replace(count_place=other.places.score)

    # BEDPE with a number in column 7 has the columns of bg2, so only the intervals tell them apart.
    if entry.name in (BEDPE.name, BG2.name) and is_number(cell_at(first, BG2.places.score)):
        binsize = sampled_binsize([row.cells for row in rows], places)
        if binsize and entry.has_pixels:
            rules = rules._replace(expected_binsize=binsize)
        elif not binsize and not entry.has_pixels:
            rules = rules._replace(expects_reads=True)
    return rules


def _min_fields(places: FieldColumns, complete_fields: int) -> int:
    """Return how many fields a row must have."""
    required = places._replace(pair_type=ABSENT, strand1=ABSENT, strand2=ABSENT)
    # If the rows have a field after the last position, it shows that the position is not cut.
    past_positions = max(places.pos1, places.pos2) + 2
    return max(max(required) + 1, min(complete_fields, past_positions))


def _max_fields(usual_fields: int, complete_fields: int, known_fields: int) -> int:
    """Return how many fields a row may have before it needs a closer look."""
    # Two rows that run together share one field.
    two_rows = 2 * min(complete_fields, usual_fields) - 1
    return min(known_fields, max(usual_fields, two_rows - 1))


def _usual_fields(rows: Sequence[Row], places: FieldColumns, expected: int, sizes: Sizes) -> int:
    """Count the fields of most rows. In a file of a few lines, most may be two rows each."""
    widths = Counter(len(row.cells) for row in rows)
    commonest = max(widths, key=lambda width: (widths[width], -width))
    typical = next(row.cells for row in rows if len(row.cells) == commonest)
    if expected and _is_two_rows(typical, places, expected, sizes):
        return expected
    return commonest


def _mapq_cutoff(entry: Format, places: FieldColumns, options: PairsOptions) -> int:
    """Return the lowest mapping quality to keep, which is 0 if the rows have none."""
    if places.mapq1 == ABSENT:
        if options.min_mapq:
            raise OptionError(f"has no mapping qualities, so {flag('min_mapq')} cannot apply.")
        return 0
    return entry.min_mapq if options.min_mapq is None else options.min_mapq


def is_row_with_hash(line: str, places: FieldColumns) -> bool:
    """Tell whether a line that looks like a comment is a row, whose read name begins with #."""
    begins_with_read_name = places.chrom1 == 1 and places.pos2 <= 5
    if not begins_with_read_name or not line.startswith("#"):
        return False
    cells = cells_of(line)
    if len(cells) <= places.pos2:
        return False
    if not (cells[places.pos1].isdecimal() and cells[places.pos2].isdecimal()):
        return False
    name = cells[0]
    is_comment_mark = name == "#" or name.endswith(":")
    return not is_comment_mark and cell_at(cells, places.strand1) in ("", *STRANDS)


def _first_sound_row(
    rows: Sequence[Row], places: FieldColumns, usual_fields: int, sizes: Sizes
) -> RowFields:
    for row in rows:
        is_two_rows = _is_two_rows(row.cells, places, usual_fields, sizes)
        if has_positions(row.cells, places) and not is_two_rows:
            return row.cells
    return rows[0].cells


def _present_places(entry: Format, first: RowFields, titles: ColumnTitles | None) -> FieldColumns:
    """Leave out the optional columns that the first row lacks. Real headers name such columns."""
    places = entry.places
    score_is_titled = titles is not None and titles.named.get("score") == places.score
    if score_is_titled and places.score >= len(first) and not entry.has_pixels:
        places = places._replace(score=ABSENT)

    qualities = (cell_at(first, places.mapq1), cell_at(first, places.mapq2))
    if not all(is_number(quality) for quality in qualities):
        places = places._replace(mapq1=ABSENT, mapq2=ABSENT)

    strands = (cell_at(first, places.strand1), cell_at(first, places.strand2))
    if not all(strand in STRANDS for strand in strands):
        places = places._replace(strand1=ABSENT, strand2=ABSENT)

    if not _may_hold_pair_type(places, first, titles):
        places = places._replace(pair_type=ABSENT)
    return places


def _may_hold_pair_type(
    places: FieldColumns, first: RowFields, titles: ColumnTitles | None
) -> bool:
    """Tell whether DD, in the column where the format has its pair type, marks a duplicate."""
    if places.pair_type in (places.score, places.pos1, places.pos2):
        return False
    cell = cell_at(first, places.pair_type)
    # If the first rows have numbers there, a file that was joined to them may still have types.
    if is_number(cell):
        return True
    if titles and cell_at(titles.words, places.pair_type):
        return "pair_type" in titles.named
    return cell in ("", ".") or is_word(cell)


def _first_data_line(preview: Preview, places: FieldColumns, sizes: Sizes) -> Line:
    """Find where the rows begin. A damaged first row must be refused, not skipped as a title."""
    lines = [preview.rows[0].line]
    for row in preview.rows_above:
        if _is_damaged_row(row, places, sizes):
            lines.append(row.line)
    # A header may have millions of lines, and only its last ones can be rows.
    sampled = len(preview.rows_above) + len(preview.rows)
    for line in preview.remarks[-sampled:]:
        if is_row_with_hash(line.text, places):
            lines.append(line)
    return min(lines)


def _is_damaged_row(row: Row, places: FieldColumns, sizes: Sizes) -> bool:
    cells = row.cells
    has_contig = _is_contig(cells, places.chrom1, sizes) or _is_contig(cells, places.chrom2, sizes)
    if not has_contig and not has_positions(cells, places):
        return False
    is_all_words = len(cells) >= MIN_FIELDS and not any(map(is_number, cells))
    return not is_all_words and read_titles(row.line.text) is None


def _is_contig(cells: RowFields, place: int, sizes: Sizes) -> bool:
    name = cell_at(cells, place)
    if name not in sizes:
        return False
    # A title such as "Lane 1" may hold a contig's name too, but then no position follows it.
    return not is_number(name) or is_number(cell_at(cells, place + 1))


def _is_two_rows(cells: RowFields, places: FieldColumns, usual_fields: int, sizes: Sizes) -> bool:
    """Tell whether a line is unusually wide, and a second row begins in one of its fields."""
    if len(cells) <= usual_fields:
        return False
    last_coordinate = max(places.coordinates)
    # The second row's first field is fused with the first row's last, so test its later contig.
    later_contig = max(places.chrom1, places.chrom2)
    for start in range(last_coordinate, len(cells) - last_coordinate):
        second = cells[start:]
        has_contig = second[later_contig] in sizes or "!" in second
        strand = cell_at(second, places.strand1)
        if has_contig and has_positions(second, places) and strand in ("", *STRANDS):
            return True
    return False
