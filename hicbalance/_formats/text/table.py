"""Reading typed columns from a text table, a batch of lines at a time, or from a data frame."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from hicbalance._arrays import Indices, Mask
from hicbalance._errors import InputError
from hicbalance._formats.text.columns import THOUSANDS_POINT, TableColumn, Titles
from hicbalance._formats.text.lines import is_remark, open_text, read_lines
from hicbalance._formats.text.table_layout import TableLayout, find_first_row, place_columns

TableSource = Path | Any  # A file, or a data frame.

# This many characters are parsed at a time, which bounds the memory.
_BATCH_CHARACTERS = 1 << 20
_DTYPES = {str: object, int: np.int64, float: np.float64}
_PLAIN_NAME = re.compile(r'[^\s"]+')


@dataclass(frozen=True, eq=False)
class Rows:
    """Data rows, as a record array with a field for each column, and their line numbers."""

    path: Path
    records: NDArray[Any]
    lines: Indices
    in_frame: bool = False  # If they come from a data frame, `lines` counts its rows from 0.

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.records[name]

    def refuse(self, bad: Mask, cause: str, **names: Sequence[str]) -> None:
        """Raise an InputError for the first bad row, if there is one.

        `cause` may name the row's fields in braces. For a field that holds an index, `names` has
        the texts to show instead.
        """
        if not bad.any():
            return
        row = int(bad.argmax())
        field_names = self.records.dtype.names or ()
        fields = dict(zip(field_names, self.records[row], strict=True))
        for field, texts in names.items():
            fields[field] = texts[fields[field]]
        message = cause.format(**fields)
        if self.in_frame:
            raise InputError(message, f"{self.path}, row {self.lines[row]}")
        raise InputError(message, self.path, self.lines[row])


def read_batches(
    table: TableSource,
    columns: Sequence[TableColumn],
    *,
    exact: bool = False,
    optional: TableColumn | None = None,
    name: str = "",
) -> Iterator[Rows]:
    """Read a table in bounded memory.

    Comments are skipped anywhere. Title lines and the row of column names are skipped at the top.
    Any other line is data, or an error.

    With `exact`, further columns that no header names are refused. An `optional` column
    is read if the header names it. Messages call a data frame by `name`.
    """
    if isinstance(table, Path):
        yield from _read_file(TableLayout(table, columns, exact, optional))
    else:
        yield _read_frame(table, TableLayout(Path(name), columns, False, optional))


def _read_file(unplaced: TableLayout) -> Iterator[Rows]:
    with open_text(unplaced.path) as text:
        # Lines are read singly at first, so that none past the first row is consumed.
        single_lines = chain.from_iterable(_line_batches(text, unplaced.path, characters=0))
        first = find_first_row(unplaced, single_lines)
        if not first:
            return
        layout = first.layout
        point_checks = []
        for column, place in zip(layout.columns, layout.places, strict=True):
            if column.kind is float:
                point_checks.append(_ThousandsPointCheck(layout, column, place))

        number = first.number
        later_batches = _line_batches(text, unplaced.path, _BATCH_CHARACTERS)
        for lines in chain([[first.line]], later_batches):
            yield _parse_lines(layout, lines, number)
            for check in point_checks:
                check.take(lines, number)
            number += len(lines)
        for check in point_checks:
            check.require_unambiguous()


def _line_batches(text: TextIO, path: Path, characters: int) -> Iterator[list[str]]:
    while lines := read_lines(text, path, characters):
        yield lines


def _read_frame(frame: Any, unplaced: TableLayout) -> Rows:
    """Read a data frame by the rules for files. As in cooltools, a NaN value drops its row."""
    titles = [str(title) for title in frame.columns]
    first_row = [str(value) for value in frame.iloc[:1].to_numpy(object).ravel()]
    layout = place_columns(unplaced, Titles(titles, first_row))
    if max(layout.places) >= len(frame.columns):
        raise InputError(f"it needs the columns {layout.required_names}.", unplaced.path)

    records = np.empty(len(frame), _record_type(layout.columns))
    has_value = np.ones(len(frame), dtype=bool)
    for column, place in zip(layout.columns, layout.places, strict=True):
        cells = frame.iloc[:, place]
        is_missing = cells.isna().to_numpy()
        values = cells.astype(str).to_numpy(object) if column.kind is str else cells.to_numpy()

        # Doubtful cells are parsed one by one as text, which converts or refuses them.
        is_doubtful = _doubtful_values(column, values) & ~is_missing
        if column.kind is float:
            has_value &= ~is_missing
        elif column is not unplaced.optional:
            is_doubtful |= is_missing
        is_ready = has_value & ~is_doubtful
        records[column.name][is_ready] = values[is_ready]
        for row in np.flatnonzero(is_doubtful):
            text = "" if is_missing[row] else str(cells.iloc[row : row + 1].item())
            try:
                records[column.name][row] = column.parse(text)
            except ValueError as error:
                raise InputError(f"{error}.", f"{unplaced.path}, row {row}") from None
    return Rows(unplaced.path, records[has_value], np.flatnonzero(has_value), in_frame=True)


def _doubtful_values(column: TableColumn, values: NDArray[Any]) -> Mask:
    """Mark the values of a data frame's column that cannot be taken as they are."""
    if column.kind is str:
        return np.zeros(len(values), bool)
    if values.dtype.kind not in "iufb":
        return np.ones(len(values), bool)
    with np.errstate(invalid="ignore"):
        is_doubtful: Mask = (values < 0) | (values >= 2.0**63)
        if column.kind is int:
            is_doubtful |= values % 1 > 0
    return is_doubtful


def _record_type(columns: Sequence[TableColumn]) -> np.dtype[Any]:
    return np.dtype([(column.name, _DTYPES[column.kind]) for column in columns])


def _parse_lines(layout: TableLayout, lines: list[str], first_number: int) -> Rows:
    records = _parse_with_numpy(layout, lines)
    if records is not None:
        return Rows(layout.path, records, np.arange(first_number, first_number + len(lines)))

    numbers = []
    rows = []
    for number, line in enumerate(lines, first_number):
        if layout.is_data(line):
            numbers.append(number)
            rows.append(layout.record(line, number))
    records = np.array(rows, _record_type(layout.columns))
    return Rows(layout.path, records, np.array(numbers, np.int64))


def _parse_with_numpy(layout: TableLayout, lines: list[str]) -> NDArray[Any] | None:
    """Parse the lines fast if all are valid rows without quotes or padding, or else return None."""
    columns = layout.columns
    separator = layout.separator(lines[0])
    # NumPy notices a row with extra or missing fields only if it is asked to read them all.
    reads_every_field = layout.exact and layout.in_order and layout.width <= len(columns)
    width_matters = layout.exact or layout.titles or not layout.in_order
    if width_matters and not reads_every_field and not _are_regular(layout, lines, separator):
        return None
    try:
        # Older versions of NumPy only warn when they truncate a fraction.
        with warnings.catch_warnings(action="error"):
            records = np.loadtxt(
                lines,
                _record_type(columns),
                comments=None,
                delimiter=separator,
                usecols=None if reads_every_field else layout.places,
                ndmin=1,
            )
    except (ValueError, Warning):
        return None
    if len(records) != len(lines):
        return None  # NumPy has skipped empty lines, so the line numbers would be wrong.
    if not all(_are_sound(column, records[column.name]) for column in columns):
        return None
    return records


def _are_regular(layout: TableLayout, lines: list[str], separator: str) -> bool:
    """Tell whether all lines have the same number of fields, with no quotes or padding."""
    width = layout.width or len(layout.fields(lines[0]))
    separators = width - 1
    return not any(
        '"' in line or "  " in line or line.count(separator) != separators for line in lines
    )


def _are_sound(column: TableColumn, values: NDArray[Any]) -> bool:
    if column.kind is str:
        return all(_PLAIN_NAME.fullmatch(name) and not is_remark(name) for name in set(values))
    return bool(np.all((values >= 0) & (values < np.inf)))


class _ThousandsPointCheck:
    """Refuses a column of floats in which every point may be a separator of thousands.

    1.820 alone is taken for a fraction. It becomes ambiguous beside a decimal comma, as in 0,5, or
    beside a small whole count, as in 357. Any value such as 0.5 or 1820 settles the question.
    """

    def __init__(self, layout: TableLayout, column: TableColumn, place: int) -> None:
        self._layout = layout
        self._place = place
        self._holds_counts = column.holds_counts
        self._points_are_decimal = False
        self._hints_at_thousands = False
        self._suspect = ""  # The first value like 1.820.
        self._suspect_line = 0

    def take(self, lines: list[str], first_number: int) -> None:
        if self._points_are_decimal:
            return
        # Most batches can be judged without splitting their lines.
        text = "".join(lines)
        may_be_suspect = "." in text
        if self._holds_counts:
            if not may_be_suspect and not self._suspect:
                self._hints_at_thousands |= not all(map(is_remark, lines))
                return
        elif "," not in text and (self._suspect or not may_be_suspect):
            return

        for number, line in enumerate(lines, first_number):
            if self._layout.is_data(line):
                self._take_value(self._layout.fields(line)[self._place], number)
            if self._points_are_decimal:
                return

    def _take_value(self, field: str, number: int) -> None:
        if THOUSANDS_POINT.fullmatch(field):
            if not self._suspect:
                self._suspect = field
                self._suspect_line = number
        elif "," in field:
            self._hints_at_thousands = True
        elif field.isdigit() and len(field) <= 3:
            self._hints_at_thousands |= self._holds_counts
        else:
            self._points_are_decimal = True

    def require_unambiguous(self) -> None:
        if self._suspect and self._hints_at_thousands and not self._points_are_decimal:
            raise InputError(
                f"the point in {self._suspect} may separate thousands. "
                f"Remove such points or, if they are decimal, write {self._suspect}0.",
                self._layout.path,
                self._suspect_line,
            )
