"""Read typed columns from a text table, a batch of lines at a time."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Indices, Mask
from hicbalance._errors import InputError
from hicbalance._formats.text.lines import is_remark, open_text, separator_of, split

_BATCH_CHARACTERS = 1 << 22
_DTYPES = {str: object, int: np.int64, float: np.float64}
_WORD = re.compile(r"(?!(na|n/a|nan|null|none|inf)$)[^\W\d]", re.IGNORECASE)
_PLAIN_NAME = re.compile(r'[^\s"]+')
_THOUSANDS_POINT = re.compile(r"[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True)
class Column:
    """A column of names, or of finite numbers that are not negative.

    A header that calls it `name` or one of `aliases` (lower case, no punctuation) may move it.
    `counts` marks floats that are usually whole and large, where 1.234 may mean 1234.
    """

    name: str
    kind: type
    aliases: tuple[str, ...] = ()
    counts: bool = False

    def parse(self, field: str) -> str | int | float:
        """Return a field's value, or raise a ValueError that says what is wrong with it."""
        if not field:
            raise ValueError(f"the {self.name} is missing")
        if self.kind is str:
            return field
        said = f"the {self.name} {field[:40]!r}"
        try:
            number = float(field)
        except ValueError:
            hint = " (use a decimal point and no thousands separator)" if "," in field else ""
            raise ValueError(f"{said} is not a number{hint}") from None
        if not 0 <= number < np.inf:
            raise ValueError(f"{said} is {'negative' if number < 0 else 'not a finite number'}")
        if self.kind is float:
            return number
        # R writes 100000 as 1e+05 and pandas as 100000.0, but 1.000 may well be a thousand.
        if not number.is_integer() or _THOUSANDS_POINT.fullmatch(field):
            raise ValueError(f"{said} is not a plain whole number")
        # "To the end of the chromosome" is often typed as a row of nines.
        return min(int(number), np.iinfo(np.int64).max)


@dataclass(frozen=True, eq=False)
class Rows:
    """Data rows as a record array with a field for each column, and their line numbers."""

    path: Path
    records: NDArray[Any]
    lines: Indices

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.records[name]

    def refuse(self, bad: Mask, cause: str) -> None:
        """Raise for the first bad row, if any. `cause` may name its fields in braces."""
        if bad.any():
            row = int(bad.argmax())
            fields = dict(zip(self.records.dtype.names or (), self.records[row], strict=True))
            raise InputError(f"{self.path}, line {self.lines[row]}: {cause.format(**fields)}")


def read_table(path: Path, columns: Sequence[Column]) -> Rows:
    """Read a whole table. Further columns are ignored."""
    empty = Rows(path, np.empty(0, _dtype(columns)), np.empty(0, np.int64))
    batches = [empty, *read_batches(path, columns)]
    records = np.concatenate([batch.records for batch in batches])
    return Rows(path, records, np.concatenate([batch.lines for batch in batches]))


def read_batches(path: Path, columns: Sequence[Column], *, exact: bool = False) -> Iterator[Rows]:
    """Read a table in bounded memory. With `exact`, refuse columns that no header names.

    Remarks are skipped anywhere, a header and what is above it at the top. Any other line is
    data, or an error.
    """
    with open_text(path) as text:
        parser = _Parser(path, columns, exact)
        number, first = parser.skip_heading(text)
        if not first:
            return
        watches = [_PointWatch(parser, k) for k, column in enumerate(columns) if column.counts]
        for lines in chain([[first]], iter(lambda: text.readlines(_BATCH_CHARACTERS), [])):
            yield parser.parse(lines, number)
            for watch in watches:
                watch.look(lines, number)
            number += len(lines)
        for watch in watches:
            watch.conclude()


def _dtype(columns: Sequence[Column]) -> np.dtype[Any]:
    return np.dtype([(column.name, _DTYPES[column.kind]) for column in columns])


class _Parser:
    """Knows where one file keeps each column."""

    def __init__(self, path: Path, columns: Sequence[Column], exact: bool) -> None:
        self.path = path
        self.columns = columns
        self.exact = exact
        self.places = list(range(len(columns)))
        self.width = len(columns)

    def skip_heading(self, text: Iterator[str]) -> tuple[int, str]:
        """Return the first data line and its number, or an empty line if there is none."""
        stray = None  # Only a header further down shows it to be a title, not a damaged row.
        header: list[str] = []
        for number, line in enumerate(text, 1):
            if is_remark(line):
                continue
            fields = self.fields(line)
            try:
                self._record(fields, number)
            except InputError as error:
                if self._take_header(fields):
                    stray, header = None, fields
                elif stray is None:
                    stray = error
                continue
            if stray:
                break
            if header and len(fields) == len(header) + 1 and fields[0] == "1":
                raise InputError(
                    f"{self.path}, line {number}: one column more than the header has. "
                    "Name them all, or save the table without row names."
                )
            return number, line
        if stray:
            raise stray
        if header and not self._named(header):
            raise InputError(f"{self.path}: it holds text, but no row of {self._layout()}.")
        return 0, ""

    def parse(self, lines: list[str], first: int) -> Rows:
        """Parse consecutive lines, the first of which has the number `first`."""
        records = self._parse_plain(lines)
        if records is not None:
            return Rows(self.path, records, np.arange(first, first + len(lines)))
        numbers = [number for number, line in enumerate(lines, first) if not is_remark(line)]
        rows = [self._record(self.fields(lines[number - first]), number) for number in numbers]
        return Rows(self.path, np.array(rows, _dtype(self.columns)), np.array(numbers, np.int64))

    def _parse_plain(self, lines: list[str]) -> NDArray[Any] | None:
        """Parse in C if every line is a sound row as a program writes it."""
        bare = self.exact and self.places == list(range(self.width))
        if self.exact and not bare:
            return None
        try:
            # Older NumPy only warns when it truncates a fraction.
            with warnings.catch_warnings(action="error"):
                records = np.loadtxt(
                    lines,
                    _dtype(self.columns),
                    comments=None,
                    delimiter=separator_of(lines[0], len(self.columns)),
                    usecols=None if bare else self.places,
                    ndmin=1,
                )
        except (ValueError, Warning):
            return None
        for column in self.columns:
            values = records[column.name]
            if column.kind is str:
                if any(is_remark(name) or not _PLAIN_NAME.fullmatch(name) for name in set(values)):
                    return None
            elif not np.all((values >= 0) & (values < np.inf)):
                return None
        return records if len(records) == len(lines) else None

    def fields(self, line: str) -> list[str]:
        return split(line, separator_of(line, len(self.columns)))

    def _record(self, fields: list[str], number: int) -> tuple[str | int | float, ...]:
        try:
            if self.exact and len(fields) > self.width:
                raise ValueError(f"it has {len(fields)} columns")
            return tuple(
                column.parse(fields[place] if place < len(fields) else "")
                for column, place in zip(self.columns, self.places, strict=True)
            )
        except ValueError as error:
            raise InputError(
                f"{self.path}, line {number}: {error}. A row needs {self._layout()}. "
                "Correct the line or, if it is a title or a note, put # before it."
            ) from None

    def _layout(self) -> str:
        return ", ".join(column.name for column in self.columns)

    def _named(self, header: list[str]) -> dict[str, int]:
        """Return the places of the columns that a header names."""
        words = [re.sub(r"[\W_]", "", field).lower() for field in header]
        return {
            column.name: place
            for column in self.columns
            for place, word in reversed(list(enumerate(words)))
            if word in (column.name.replace(" ", ""), *column.aliases)
        }

    def _take_header(self, fields: list[str]) -> bool:
        """Adopt a line as the header, if it has words where the numbers belong."""
        named = self._named(fields)
        free = (at for at, field in enumerate(fields) if field and at not in named.values())
        places = [named[c.name] if c.name in named else next(free, -1) for c in self.columns]
        numeric = [at for at, c in zip(places, self.columns, strict=True) if c.kind is not str]
        if -1 in places or not all(_WORD.match(fields[at]) for at in numeric):
            return False
        # A title may happen to hold one such word, and must not reorder the columns.
        if len(named) > 1:
            self.places, self.width = places, len(fields)
        return True


class _PointWatch:
    """Catches a column like 357, 1.820, 19.884, where every point may part thousands."""

    def __init__(self, parser: _Parser, column: int) -> None:
        self.parser, self.place = parser, parser.places[column]
        self.decimal = self.whole = False
        self.suspect: tuple[int, str] | None = None

    def look(self, lines: list[str], first: int) -> None:
        if not self.suspect and "." not in "".join(lines):
            self.whole |= not all(map(is_remark, lines))
            return
        for number, line in enumerate(lines, first):
            if self.decimal:
                return
            if is_remark(line):
                continue
            field = self.parser.fields(line)[self.place]
            if _THOUSANDS_POINT.fullmatch(field):
                self.suspect = self.suspect or (number, field)
            elif field.isdigit() and len(field) <= 3:
                self.whole = True
            else:
                self.decimal = True

    def conclude(self) -> None:
        if self.suspect and self.whole and not self.decimal:
            number, field = self.suspect
            raise InputError(
                f"{self.parser.path}, line {number}: the point in {field} may part thousands. "
                f"Remove such points or, if they are decimal, write {field}0."
            )
