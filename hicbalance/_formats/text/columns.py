"""The columns that a table must have: how their values are read, and where a header puts them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

# 1.820 may be a fraction, or 1820 as it is written in much of Europe.
THOUSANDS_POINT = re.compile(r"[1-9]\d{0,2}\.\d{3}")
# Digits in groups of three, separated by commas or by no-break spaces.
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}(?P<mark>[,\xa0\u202f])\d{3}(?:(?P=mark)\d{3})*")
# A comma is a decimal mark unless it could also separate thousands, as in 1,500.
_DECIMAL_COMMA = re.compile(r"(?![1-9]\d{0,2},\d{3}$)-?\d+,\d+([eE][+-]?\d+)?")
_WORD = re.compile(r"(?!(na|n/a|nan|null|none|inf)$)[^\W\d]", re.IGNORECASE)
# These are the titles that R, pandas and spreadsheets give to a column of row labels.
_ROW_LABEL_TITLE = re.compile(r"|x|index|unnamed0|rn|rownames?")
# "Column 2" is a title, but "about 1500" is a damaged value, whose row must not pass for a header.
_LONG_NUMBER = re.compile(r"\b\d[\d,.]{2}")
_MATCHES_NOTHING = "(?!)"
# A message lists at most so many titles.
_MAX_TITLES_SHOWN = 20


@dataclass(frozen=True)
class Titles:
    """A table's column titles, which may be none, and the fields of its first row."""

    titles: list[str]
    row: list[str]

    @property
    def words(self) -> list[str]:
        return [plain_title(title) for title in self.titles]

    def describe(self) -> str:
        """Return a sentence, without its full stop, that gives the titles and their numbers."""
        shown = []
        for number, title in enumerate(self.titles[:_MAX_TITLES_SHOWN], 1):
            if title:
                shown.append(f"{number} {title[:40]!r}")
        if len(self.titles) > _MAX_TITLES_SHOWN:
            shown.append("...")
        return "Its columns are " + ", ".join(shown)


@dataclass(frozen=True)
class TableColumn:
    """A column of names, or of finite numbers that are not negative.

    A header places it by its `name`, or else by the first of its `aliases` that matches. Failing
    that, it is taken to follow the previous column. Titles are matched as `plain_title` gives them.
    """

    name: str
    kind: type  # It is str, int or float.
    aliases: tuple[str, ...] = ()  # Patterns for its other titles.
    holds_counts: bool = False  # Counts are usually whole, so 1.234 among them may mean 1234.
    foreign_titles: str = _MATCHES_NOTHING  # A pattern for the titles that it cannot lie under.
    # A function that places it instead, given the header and the places of the earlier columns.
    choose: Callable[[Titles, Sequence[int]], int] | None = None
    advice: str = ""  # What to suggest if it holds a word where a number belongs.

    def find(self, words: list[str]) -> int | None:
        """Return the place of the title that names this column, if there is one."""
        for pattern in (plain_title(self.name), *self.aliases):
            for place, word in enumerate(words):
                if re.fullmatch(pattern, word):
                    return place
        return None

    def parse(self, field: str) -> str | int | float:
        """Return a field's value, or raise a ValueError that says what is wrong with it."""
        if not field:
            raise ValueError(f"the {self.name} is missing")
        if self.kind is str:
            return field
        standard = self._in_standard_notation(field)
        try:
            number = float(standard)
        except ValueError:
            raise self._fault(field, f"is not a number{self._hint(standard)}") from None
        if number < 0:
            raise self._fault(field, "is negative")
        if not number < np.inf:
            raise self._fault(field, "is not a finite number")
        if self.kind is float:
            return number

        # R writes 100000 as 1e+05 and pandas as 100000.0, but 1.000 may well be a thousand.
        if THOUSANDS_POINT.fullmatch(standard):
            raise self._fault(field, "is not a plain whole number (use no thousands point)")
        if not number.is_integer():
            raise self._fault(field, "is not a plain whole number")
        # People often type a long row of nines to mean the end of the chromosome.
        return min(int(number), np.iinfo(np.int64).max)

    def _in_standard_notation(self, field: str) -> str:
        """Remove separators of thousands, and turn a decimal comma into a point."""
        grouped = _GROUPED_DIGITS.fullmatch(field)
        # 1,500 is surely fifteen hundred only in a column that cannot hold fractions.
        if grouped and (self.kind is int or grouped["mark"] != ","):
            return field.replace(grouped["mark"], "")
        if self.kind is float and _DECIMAL_COMMA.fullmatch(field):
            return field.replace(",", ".")
        return field

    def _hint(self, field: str) -> str:
        if "," in field or field.count(".") > 1:
            return " (use a decimal point and no thousands separator)"
        return self.advice if is_word(field) else ""

    def _fault(self, field: str, complaint: str) -> ValueError:
        return ValueError(f"the {self.name} {field[:40]!r} {complaint}")


def plain_title(title: str) -> str:
    """Return a title in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", title).lower()


def is_word(field: str) -> bool:
    """Tell whether a field is text, and neither a number nor a way to write a missing one."""
    return _WORD.match(field) is not None


def named_places(columns: Sequence[TableColumn], titles: list[str]) -> dict[int, int]:
    """Return the place of each column that the titles name, by its index in `columns`."""
    words = [plain_title(title) for title in titles]
    places = {}
    for index, column in enumerate(columns):
        place = column.find(words)
        if place is not None:
            places[index] = place
    return places


def is_header(columns: Sequence[TableColumn], fields: list[str]) -> bool:
    """Tell whether a line names the columns, or has words where the numbers belong."""
    titles = [field for field in fields if field]
    # pandas numbers the columns that have no names, and leaves the index without a title.
    numbering = [str(number) for number in range(len(titles))]
    if len(fields) > 1 and not fields[0] and titles == numbering:
        return True
    if len(named_places(columns, fields)) > 1:
        words = sum(map(is_word, titles))
        return 2 * words > len(titles)
    if len(titles) < len(columns):
        return False
    for column, title in zip(columns, titles, strict=False):
        could_be_value = not is_word(title) or _LONG_NUMBER.search(title)
        if column.kind is not str and could_be_value:
            return False
    return True


def find_columns(columns: Sequence[TableColumn], header: Titles, *, exact: bool) -> list[int]:
    """Return each column's place in a row, or raise a ValueError that lists the titles.

    With `exact`, a table that has more columns than are needed must name all the needed ones.
    """
    words = header.words
    named = named_places([column for column in columns if not column.choose], header.titles)
    has_row_labels = bool(words and _ROW_LABEL_TITLE.fullmatch(words[0]))
    data_columns = len(words) - 1 if has_row_labels else len(words)
    must_be_named = exact and data_columns > len(columns)

    # A column without a known title follows the previous one, so find where the first would lie.
    if named:
        first_named = min(named)
        next_place = named[first_named] - first_named
    elif has_row_labels and len(words) > len(columns):
        next_place = 1
    else:
        next_place = 0

    places: list[int] = []
    for index, column in enumerate(columns):
        if column.choose:
            place = column.choose(header, places)
        elif index in named:
            place = named[index]
        else:
            place = next_place
            title = words[place] if 0 <= place < len(words) else ""
            is_free = place >= 0 and place not in named.values()
            if must_be_named or not is_free or re.fullmatch(column.foreign_titles, title):
                raise ValueError(
                    f"no column is named {column.name!r}. {header.describe()}. Add or rename one"
                )
        places.append(place)
        next_place = place + 1
    return places
