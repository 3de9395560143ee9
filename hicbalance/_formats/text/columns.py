"""The columns that a table must have, and where its header puts them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

THOUSANDS_POINT = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:([,\xa0\u202f])\d{3})(?:\1\d{3})*")
_DECIMAL_COMMA = re.compile(r"(?![1-9]\d{0,2},\d{3}$)-?\d+,\d+([eE][+-]?\d+)?")
_PLAINLY = " (use a decimal point and no thousands separator)"
_WORD = re.compile(r"(?!(na|n/a|nan|null|none|inf)$)[^\W\d]", re.IGNORECASE)
# How R, pandas and spreadsheets title a column of row labels.
_ROW_LABELS = re.compile(r"|x|index|unnamed0|rn|rownames?")


@dataclass(frozen=True)
class Titles:
    """A title for each field of a row, and the first row. A file may have no titles."""

    titles: list[str]
    row: list[str]

    @property
    def words(self) -> list[str]:
        return [plain(title) for title in self.titles]

    def listed(self) -> str:
        titles = [f"{k} {title[:40]!r}" for k, title in enumerate(self.titles[:20], 1) if title]
        return "Its columns are " + ", ".join(titles) + ", ..." * (len(self.titles) > 20)


@dataclass(frozen=True)
class TableColumn:
    """A column of names, or of finite numbers that are not negative.

    A header finds it by `name`, or else by the first of `aliases` that it has: patterns for a
    title in lower case without punctuation. Failing that, the column lies next to its neighbour,
    unless the title there matches `unlike`. `choose` replaces that rule, given the places taken.
    `counts` marks floats that are usually whole and large, where 1.234 may mean 1234.
    """

    name: str
    kind: type
    aliases: tuple[str, ...] = ()
    counts: bool = False
    unlike: str = "(?!)"
    choose: Callable[[Titles, Sequence[int]], int] | None = None
    advice: str = ""

    def find(self, words: list[str]) -> int | None:
        patterns = (plain(self.name), *self.aliases)
        found = (at for p in patterns for at, word in enumerate(words) if re.fullmatch(p, word))
        return next(found, None)

    def parse(self, field: str) -> str | int | float:
        """Return a field's value, or raise a ValueError that says what is wrong with it."""
        if not field:
            raise ValueError(f"the {self.name} is missing")
        if self.kind is str:
            return field
        said = f"the {self.name} {field[:40]!r}"
        # 1,500 can only be fifteen hundred where fractions make no sense.
        if (grouped := _THOUSANDS.fullmatch(field)) and (self.kind is int or grouped[1] != ","):
            field = field.replace(grouped[1], "")
        elif self.kind is float and _DECIMAL_COMMA.fullmatch(field):
            field = field.replace(",", ".")
        try:
            number = float(field)
        except ValueError:
            hint = _PLAINLY if "," in field or field.count(".") > 1 else ""
            hint = hint or (self.advice if is_word(field) else "")
            raise ValueError(f"{said} is not a number{hint}") from None
        if not 0 <= number < np.inf:
            raise ValueError(f"{said} is {'negative' if number < 0 else 'not a finite number'}")
        if self.kind is float:
            return number
        # R writes 100000 as 1e+05 and pandas as 100000.0, but 1.000 may well be a thousand.
        if not number.is_integer() or THOUSANDS_POINT.fullmatch(field):
            hint = " (use no thousands point)" if THOUSANDS_POINT.fullmatch(field) else ""
            raise ValueError(f"{said} is not a plain whole number{hint}")
        # "To the end of the chromosome" is often typed as a row of nines.
        return min(int(number), np.iinfo(np.int64).max)


def plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title).lower()


def is_word(field: str) -> bool:
    """Tell text from a number, and from the ways to write a missing one."""
    return _WORD.match(field) is not None


def named(columns: Sequence[TableColumn], titles: list[str]) -> dict[int, int]:
    """Map the columns that the titles name to their places."""
    words = [plain(title) for title in titles]
    return {k: at for k, column in enumerate(columns) if (at := column.find(words)) is not None}


def is_header(columns: Sequence[TableColumn], fields: list[str]) -> bool:
    """Tell a line that names columns, or has words where the numbers belong."""
    titles = [field for field in fields if field]
    if len(fields) > 1 and not fields[0] and titles == list(map(str, range(len(titles)))):
        return True  # pandas numbers the columns that have no names.
    if len(named(columns, fields)) > 1:
        return sum(not is_word(title) for title in titles) < len(titles) / 2
    pairs = zip(columns, titles, strict=False)
    return len(titles) >= len(columns) and all(c.kind is str or is_word(t) for c, t in pairs)


def find_columns(columns: Sequence[TableColumn], header: Titles, *, exact: bool) -> list[int]:
    """Return each column's place in a row, or raise a ValueError that lists the titles.

    With `exact`, a table with columns to spare must name all that are needed.
    """
    words = header.words
    found = named([column for column in columns if not column.choose], header.titles)
    if found:
        first = found[min(found)] - min(found)
    else:
        first = int(len(words) > len(columns) and bool(_ROW_LABELS.fullmatch(words[0])))
    spare = exact and len(words) - bool(words and _ROW_LABELS.fullmatch(words[0])) > len(columns)
    places: list[int] = []
    for k, column in enumerate(columns):
        at = found.get(k, places[-1] + 1 if places else first)
        if column.choose:
            at = column.choose(header, places)
        elif k not in found:
            title = words[at] if 0 <= at < len(words) else ""
            if spare or at < 0 or at in found.values() or re.fullmatch(column.unlike, title):
                raise ValueError(
                    f"no column is named {column.name!r}. {header.listed()}. Add or rename one"
                )
        places.append(at)
    return places
