"""Finding where a text table has each column, from its first row and the lines above it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from hicbalance._errors import InputError
from hicbalance._formats.text.columns import (
    TableColumn,
    Titles,
    find_columns,
    is_header,
    is_word,
    named_places,
    plain_title,
)
from hicbalance._formats.text.lines import is_remark, separator_of, split

# After so many lines that are neither a row nor a header, a file is not searched any further.
_MAX_STRAY_LINES = 100


@dataclass(frozen=True)
class TableLayout:
    """The columns to read from a table. A blank layout does not know their places yet."""

    path: Path
    columns: Sequence[TableColumn]
    exact: bool  # Whether to refuse further fields that no header names.
    optional: TableColumn | None  # A column of text that is read only if a header names it.
    places: list[int] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)
    width: int = 0  # How many fields a row has, if the header has a title for each.

    @property
    def in_order(self) -> bool:
        """Whether the columns are the first of a row, in their usual order."""
        return self.places == list(range(len(self.columns)))

    @property
    def required_names(self) -> str:
        return ", ".join(column.name for column in self.columns if column is not self.optional)

    def separator(self, line: str) -> str:
        return separator_of(line, len(self.columns))

    def fields(self, line: str) -> list[str]:
        return split(line, self.separator(line))

    def count_named(self, line: str) -> int:
        """Count the columns that a line would name if it were the header."""
        return len(named_places(self.columns, self.fields(line)))

    def is_data(self, line: str) -> bool:
        """Tell a row from a comment, and from a repeat of the header, as joined files have it."""
        if is_remark(line):
            return False
        # Looking for one title first spares most rows from being split.
        if self.titles and self.titles[-1] in line:
            return self.fields(line) != self.titles
        return True

    def record(self, line: str, number: int) -> tuple[str | int | float, ...]:
        """Return the values of a row, or raise an InputError that names the line."""
        separator = self.separator(line)
        fields = split(line, separator)
        values = []
        try:
            self._require_width(len(fields), separator)
            for column, place in zip(self.columns, self.places, strict=True):
                cell = fields[place] if place < len(fields) else ""
                values.append(cell if column is self.optional else column.parse(cell))
        except ValueError as error:
            raise InputError(
                f"{error}. A row needs {self.required_names}. "
                "Correct the line or, if it is a title or a note, put # before it.",
                self.path,
                number,
            ) from None
        return tuple(values)

    def _require_width(self, count: int, separator: str) -> None:
        if self.exact and count > max(self.width, len(self.columns)):
            raise ValueError(f"it has {count} columns")
        if not self.width or count == self.width:
            return
        # A separator inside a field shifts the rest, and so does an empty field between spaces.
        if count > self.width:
            may_be_shifted = separator == "," or not self.in_order
        else:
            may_be_shifted = separator == " " and not self.in_order
        if may_be_shifted:
            raise ValueError(f"it has {count} columns under {self.width} titles")


class FirstRow(NamedTuple):
    layout: TableLayout
    number: int
    line: str


def find_first_row(blank: TableLayout, lines: Iterable[str]) -> FirstRow | None:
    """Read up to the first row. Return None for a table that has no rows."""
    above = _LinesAbove(blank)
    for number, line in enumerate(lines, 1):
        if is_remark(line):
            above.take_remark(line)
            continue
        try:
            layout = _fit_layout(blank, above.titles_for(line), line, number)
        except InputError as error:
            above.take_other(line, error)
            if len(above.stray_errors) > _MAX_STRAY_LINES:
                break
            continue
        if above.stray_errors:
            break
        return FirstRow(layout, number, line)

    if above.stray_errors:
        raise above.stray_errors[0]
    has_text = above.header or above.last_was_prose
    if has_text and not blank.count_named(above.header):
        raise InputError(f"it holds text, but no row of {blank.required_names}.", blank.path)
    return None


class _LinesAbove:
    """What has been seen above a table's first row.

    A stray line is one that is neither a row nor a header. It counts as a damaged row, unless a
    later header, or an empty line after prose, shows that it was a heading.
    """

    def __init__(self, blank: TableLayout) -> None:
        self._blank = blank
        self.header = ""
        self._commented_header = ""
        self.stray_errors: list[InputError] = []
        self.last_was_prose = False

    def take_remark(self, line: str) -> None:
        is_empty = not plain_title(line)
        if is_empty and self.last_was_prose:
            self.stray_errors.clear()
        text = line.lstrip().lstrip("#").lstrip(" ")
        if "#" in line[:2] and self._blank.count_named(text) > 2:
            self._commented_header = text

    def take_other(self, line: str, error: InputError) -> None:
        """Take a line that has failed as a row, with this error."""
        blank = self._blank
        fields = blank.fields(line)
        words = " ".join(fields).split()
        is_prose = len(words) > 1 and all(map(is_word, words))
        self.last_was_prose = is_prose and not self.stray_errors
        if not is_header(blank.columns, fields):
            self.stray_errors.append(error)
            return
        self.stray_errors.clear()
        # A row of units may follow the titles, and must not replace them.
        if blank.count_named(line) >= blank.count_named(self.header):
            self.header = line

    def titles_for(self, line: str) -> list[str]:
        """Choose the titles for a row. Prose may hold a name or two, and must move no column."""
        blank = self._blank
        titles = blank.fields(self.header)
        if len(named_places(blank.columns, titles)) > 1:
            return titles
        if self._commented_header_fits(line):
            return blank.fields(self._commented_header)
        has_same_separator = blank.separator(self.header) == blank.separator(line)
        untitled_fields = len(blank.fields(line)) - len(titles)
        if has_same_separator and untitled_fields in (0, 1):
            return titles
        return []

    def _commented_header_fits(self, line: str) -> bool:
        blank = self._blank
        titles = blank.fields(self._commented_header)
        has_same_separator = blank.separator(self._commented_header) == blank.separator(line)
        begins_with_first_column = named_places(blank.columns, titles).get(0) == 0
        if not (has_same_separator or begins_with_first_column):
            return False
        return len(titles) == len(blank.fields(line)) and not titles[0].endswith(":")


def place_columns(blank: TableLayout, header: Titles) -> TableLayout:
    """Return the layout that has each column's place under a header."""
    try:
        places = find_columns(blank.columns, header, exact=blank.exact)
    except ValueError as error:
        raise InputError(f"{error}.", blank.path) from None
    columns = list(blank.columns)
    if blank.optional:
        place = blank.optional.find(header.words)
        if place is not None and place not in places:
            columns.append(blank.optional)
            places.append(place)
    return replace(blank, columns=columns, places=places)


def _fit_layout(blank: TableLayout, titles: list[str], line: str, number: int) -> TableLayout:
    """Return the layout in which a line is a sound row, or raise an InputError."""
    row = blank.fields(line)

    def layout_under(aligned_titles: list[str]) -> TableLayout:
        layout = place_columns(blank, Titles(aligned_titles, row))
        width = len(aligned_titles) if len(aligned_titles) >= len(row) else 0
        layout = replace(layout, titles=titles, width=width)
        layout.record(line, number)  # This raises if the row is not sound.
        return layout

    if not titles or len(row) != len(titles) + 1:
        return layout_under(titles)

    # One field has no title. It may be the last, or the first: R gives none to its row names.
    layouts = []
    errors = []
    for aligned_titles in (titles, ["", *titles]):
        try:
            layouts.append(layout_under(aligned_titles))
        except InputError as error:
            errors.append(error)
    may_have_row_names = row[0].isdigit()
    if not layouts:
        raise errors[1] if may_have_row_names else errors[0]
    if not may_have_row_names:
        return layouts[0]
    if len(layouts) == 1 and not blank.exact:
        return layouts[0]
    # R puts quotes around row names, and none around numbers.
    if line.startswith('"') and not line.rstrip().endswith('"'):
        return layouts[-1]
    raise InputError(
        "the row has one column more than the header. Name them all, or save the table without "
        "row names.",
        blank.path,
        number,
    )
