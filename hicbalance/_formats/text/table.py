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
from hicbalance._formats.text.columns import THOUSANDS_POINT, TableColumn, Titles
from hicbalance._formats.text.layout import TableLayout, place, read_top
from hicbalance._formats.text.lines import is_remark, open_text, read_lines, separator_of

TableSource = Path | Any  # A file, or a data frame.

_BATCH_CHARACTERS = 1 << 20
_DTYPES = {str: object, int: np.int64, float: np.float64}
_PLAIN_NAME = re.compile(r'[^\s"]+')


@dataclass(frozen=True, eq=False)
class Rows:
    """Data rows as a record array with a field for each column, and their line numbers."""

    path: Path
    records: NDArray[Any]
    lines: Indices
    in_frame: bool = False  # Then `lines` count its rows from 0.

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.records[name]

    def refuse(self, bad: Mask, cause: str, **names: Sequence[str]) -> None:
        """Raise for the first bad row. `cause` may hold fields in braces; `names` decode them."""
        if bad.any():
            row = int(bad.argmax())
            fields = dict(zip(self.records.dtype.names or (), self.records[row], strict=True))
            fields |= {field: listed[fields[field]] for field, listed in names.items()}
            if self.in_frame:
                raise InputError(cause.format(**fields), f"{self.path}, row {self.lines[row]}")
            raise InputError(cause.format(**fields), self.path, self.lines[row])


def read_batches(
    path: TableSource, columns: Sequence[TableColumn], *,
    exact: bool = False, optional: TableColumn | None = None, name: str = "",
) -> Iterator[Rows]:  # fmt: skip
    """Read a table in bounded memory. With `exact`, refuse columns that no header names.

    Remarks are skipped anywhere, and titles and a header at the top. Any other line is data, or
    an error. An `optional` column is read if the header names it. A frame goes by `name`.
    """
    if not isinstance(path, Path):
        yield _read_frame(path, TableLayout(Path(name), columns, False, optional))
        return
    with open_text(path) as text:
        top = chain.from_iterable(iter(lambda: read_lines(text, path, 0), []))
        if not (start := read_top(TableLayout(path, columns, exact, optional), top)):
            return
        layout, number, first = start
        watches = [
            _PointWatch(layout, k) for k, column in enumerate(columns) if column.kind is float
        ]
        for lines in chain([[first]], iter(lambda: read_lines(text, path, _BATCH_CHARACTERS), [])):
            yield _parse(layout, lines, number)
            for watch in watches:
                watch.look(lines, number)
            number += len(lines)
        for watch in watches:
            watch.conclude()


def _read_frame(frame: Any, blank: TableLayout) -> Rows:
    """Read a data frame as the file that it could have been. As in cooltools, NaN is no value."""
    first = [str(value) for value in frame.iloc[:1].to_numpy(object).ravel()]
    layout = place(blank, Titles([str(title) for title in frame.columns], first))
    if max(layout.places) >= len(frame.columns):
        raise InputError(f"it needs the columns {layout.needs}.", blank.path)
    records = np.empty(len(frame), _dtype(layout.columns))
    present = np.ones(len(frame), dtype=bool)
    for column, at in zip(layout.columns, layout.places, strict=True):
        cells = frame.iloc[:, at]
        doubtful, values = cells.isna().to_numpy(copy=True), cells.to_numpy()
        if column.kind is float or column is blank.optional:
            present &= ~doubtful | (column is blank.optional)
            doubtful[:] = False
        if column.kind is str:
            values = cells.astype(str).to_numpy(object)
        elif values.dtype.kind in "iufb":
            with np.errstate(invalid="ignore"):
                fractions = (column.kind is int) & (values % 1 > 0)
                doubtful |= (values < 0) | (values >= 2.0**63) | fractions
        else:
            doubtful |= cells.notna().to_numpy()
        records[column.name][present & ~doubtful] = values[present & ~doubtful]
        for row in np.flatnonzero(doubtful):
            cell = cells.iloc[row : row + 1]
            text = "" if cell.isna().any() else str(cell.item())
            try:
                records[column.name][row] = column.parse(text)
            except ValueError as error:
                raise InputError(f"{error}.", f"{blank.path}, row {row}") from None
    return Rows(blank.path, records[present], np.flatnonzero(present), in_frame=True)


def _dtype(columns: Sequence[TableColumn]) -> np.dtype[Any]:
    return np.dtype([(column.name, _DTYPES[column.kind]) for column in columns])


def _parse(layout: TableLayout, lines: list[str], first: int) -> Rows:
    """Parse consecutive lines, the first of which has the number `first`."""
    records = _parse_plain(layout, lines)
    if records is not None:
        return Rows(layout.path, records, np.arange(first, first + len(lines)))
    numbers = [number for number, line in enumerate(lines, first) if layout.is_data(line)]
    rows = [layout.record(lines[number - first], number) for number in numbers]
    return Rows(layout.path, np.array(rows, _dtype(layout.columns)), np.array(numbers, np.int64))


def _parse_plain(layout: TableLayout, lines: list[str]) -> NDArray[Any] | None:
    """Parse in C if every line is a sound row as a program writes it."""
    columns, separator = layout.columns, separator_of(lines[0], len(layout.columns))
    bare = layout.exact and layout.in_order and layout.width <= len(columns)
    if not bare and (layout.exact or layout.titles or not layout.in_order):
        # NumPy would not notice what shifts the fields that it skips.
        gaps = (layout.width or len(layout.fields(lines[0]))) - 1
        if any('"' in line or "  " in line or line.count(separator) != gaps for line in lines):
            return None
    try:
        # Older NumPy only warns when it truncates a fraction.
        with warnings.catch_warnings(action="error"):
            records = np.loadtxt(
                lines,
                _dtype(columns),
                comments=None,
                delimiter=separator,
                usecols=None if bare else layout.places,
                ndmin=1,
            )
    except (ValueError, Warning):
        return None
    for column in columns:
        values = records[column.name]
        if column.kind is str:
            if any(is_remark(name) or not _PLAIN_NAME.fullmatch(name) for name in set(values)):
                return None
        elif not np.all((values >= 0) & (values < np.inf)):
            return None
    return records if len(records) == len(lines) else None


class _PointWatch:
    """Catches a column where every point may part thousands: 357 and 1.820, or 0,5 and 1.820."""

    def __init__(self, layout: TableLayout, column: int) -> None:
        self.layout, self.place = layout, layout.places[column]
        self.counts = layout.columns[column].counts
        self.decimal = self.whole = False
        self.suspect: tuple[int, str] | None = None

    def look(self, lines: list[str], first: int) -> None:
        text = "".join(lines)
        if not self.suspect and "." not in text and (self.counts or "," not in text):
            self.whole |= self.counts and not all(map(is_remark, lines))
            return
        if not self.counts and "," not in text and (self.suspect or self.decimal):
            return
        for number, line in enumerate(lines, first):
            if self.decimal:
                return
            if not self.layout.is_data(line):
                continue
            field = self.layout.fields(line)[self.place]
            if THOUSANDS_POINT.fullmatch(field):
                self.suspect = self.suspect or (number, field)
            elif "," in field:
                self.whole = True
            elif field.isdigit() and len(field) <= 3:
                self.whole |= self.counts
            else:
                self.decimal = True

    def conclude(self) -> None:
        if self.suspect and self.whole and not self.decimal:
            number, field = self.suspect
            raise InputError(
                f"the point in {field} may part thousands. "
                f"Remove such points or, if they are decimal, write {field}0.",
                self.layout.path,
                number,
            )
