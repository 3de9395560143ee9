"""Where one file keeps each column, as the lines above its first row tell."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hicbalance._errors import InputError
from hicbalance._formats.text.columns import (
    TableColumn,
    Titles,
    find_columns,
    is_header,
    is_word,
    named,
    plain,
)
from hicbalance._formats.text.lines import is_remark, separator_of, split

_MOST_STRAYS = 100  # Lines that are neither row nor header, before a file is given up.


@dataclass(frozen=True)
class TableLayout:
    """The places of the columns in a row. `exact` refuses fields that no header names."""

    path: Path
    columns: Sequence[TableColumn]
    exact: bool
    optional: TableColumn | None  # A column of text that joins the others if a header names it.
    places: list[int] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)
    width: int = 0  # Fields in a row, where the header accounts for them all.

    @property
    def in_order(self) -> bool:
        return self.places == list(range(len(self.columns)))

    @property
    def needs(self) -> str:
        return ", ".join(column.name for column in self.columns if column is not self.optional)

    def fields(self, line: str) -> list[str]:
        return split(line, separator_of(line, len(self.columns)))

    def is_data(self, line: str) -> bool:
        """Tell a row from a remark, and from the header again, as joined files have it."""
        if is_remark(line):
            return False
        return not (self.titles and self.titles[-1] in line and self.fields(line) == self.titles)

    def record(self, line: str, number: int) -> tuple[str | int | float, ...]:
        fields = self.fields(line)
        try:
            self._require_width(len(fields), separator_of(line, len(self.columns)))
            cells = (fields[place] if place < len(fields) else "" for place in self.places)
            return tuple(
                cell if column is self.optional else column.parse(cell)
                for column, cell in zip(self.columns, cells, strict=True)
            )
        except ValueError as error:
            raise InputError(
                f"{error}. A row needs {self.needs}. "
                "Correct the line or, if it is a title or a note, put # before it.",
                self.path,
                number,
            ) from None

    def _require_width(self, count: int, separator: str) -> None:
        if self.exact and count > max(self.width, len(self.columns)):
            raise ValueError(f"it has {count} columns")
        # A separator inside a field shifts the rest, and so does an empty field between spaces.
        more = count > self.width and (separator == "," or not self.in_order)
        fewer = count < self.width and separator == " " and not self.in_order
        if self.width and (more or fewer):
            raise ValueError(f"it has {count} columns under {self.width} titles")


def read_top(blank: TableLayout, text: Iterable[str]) -> tuple[TableLayout, int, str] | None:
    """Read up to the first row, if there is one. Return the layout, and that line by number."""
    columns, header, comment = blank.columns, "", ""
    strays: list[InputError] = []  # Damaged rows, unless a header or a gap shows them as titles.
    prose = False
    for number, line in enumerate(text, 1):
        if is_remark(line):
            if prose and not plain(line):
                strays.clear()
            bare = line.lstrip().lstrip("#").lstrip(" ")
            if "#" in line[:2] and len(named(columns, blank.fields(bare))) > 2:
                comment = bare
            continue
        try:
            layout = _fit(blank, _titles(blank, header, comment, line), line, number)
        except InputError as error:
            fields = blank.fields(line)
            words = " ".join(fields).split()
            prose = not strays and len(words) > 1 and all(map(is_word, words))
            if is_header(columns, fields):
                # A row of units may follow the names.
                if len(named(columns, fields)) >= len(named(columns, blank.fields(header))):
                    header = line
                strays.clear()
            else:
                strays.append(error)
            if len(strays) > _MOST_STRAYS:
                break
            continue
        if strays:
            break
        return layout, number, line
    if strays:
        raise strays[0]
    if (header or prose) and not named(columns, blank.fields(header)):
        raise InputError(f"it holds text, but no row of {blank.needs}.", blank.path)
    return None


def place(blank: TableLayout, header: Titles) -> TableLayout:
    """Find each column under a header."""
    try:
        columns, places = blank.columns, find_columns(blank.columns, header, exact=blank.exact)
    except ValueError as error:
        raise InputError(f"{error}.", blank.path) from None
    if blank.optional and (at := blank.optional.find(header.words)) not in (None, *places):
        columns, places = (*columns, blank.optional), [*places, at or 0]
    return replace(blank, columns=columns, places=places)


def _titles(blank: TableLayout, header: str, comment: str, line: str) -> list[str]:
    """Choose the titles for a row. Prose may hold a name or two, and must move no column."""
    row, count = blank.fields(line), len(blank.columns)
    titles, remark = blank.fields(header), blank.fields(comment)
    if len(named(blank.columns, titles)) > 1:
        return titles
    separator, places = separator_of(line, count), named(blank.columns, remark)
    tabular = separator_of(comment, count) == separator or places.get(0) == 0
    if tabular and len(remark) == len(row) and not remark[0].endswith(":"):
        return remark
    alike = separator_of(header, count) == separator
    return titles if alike and 0 <= len(row) - len(titles) <= 1 else []


def _fit(blank: TableLayout, titles: list[str], line: str, number: int) -> TableLayout:
    """Return the layout in which a line is a sound row."""
    row = blank.fields(line)

    def under(all_titles: list[str]) -> TableLayout:
        width = len(all_titles) if len(all_titles) >= len(row) else 0
        layout = replace(place(blank, Titles(all_titles, row)), titles=titles, width=width)
        layout.record(line, number)
        return layout

    if not titles or len(row) != len(titles) + 1:
        return under(titles)
    # R gives no title to its row names. But the field without one may also be the last.
    layouts, errors = [], []
    for attempt in (titles, ["", *titles]):
        try:
            layouts.append(under(attempt))
        except InputError as error:
            errors.append(error)
    numbered = row[0].isdigit()
    if not layouts:
        raise errors[numbered]
    if not numbered or (len(layouts) == 1 and not blank.exact):
        return layouts[0]
    if line.startswith('"') and not line.rstrip().endswith('"'):  # R quotes names, not numbers.
        return layouts[-1]
    raise InputError(
        "one column more than the header has. Name them all, or save the table without row names.",
        blank.path,
        number,
    )
