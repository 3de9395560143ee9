"""Laying out a table as lines of text: whole for a pipe, or fitted to the width of a terminal."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from hicbalance._formats.address import Address
from hicbalance._progress import printable

# A row maps the titles of columns to its text in them. It may lack some, and have others.
TextRow = Mapping[str, str]

# On a terminal, a row's text under this key is a heading for it and the following rows that share
# it. File names go there, so that a long one takes no room from the columns.
HEADING = "heading"
# In fewer characters than this, numbers would be broken across lines.
MIN_TABLE_CHARACTERS = 50

_GAP = "  "


class Column(NamedTuple):
    title: str
    align: Literal["<", ">"] = "<"
    # On a terminal, an optional column is shown only if there is room for it.
    optional: bool = False
    # On a terminal, a column of names that does not fit becomes a heading above each row.
    holds_names: bool = False


class TextTable(NamedTuple):
    columns: Sequence[Column]
    rows: Sequence[TextRow]


def plain_lines(table: TextTable) -> list[str]:
    """Return a line of titles and a line for each row, however long they are."""
    grid = [[printable(column.title) for column in table.columns]]
    for row in table.rows:
        grid.append(_texts(row, table.columns))
    widths = [_longest(texts) for texts in zip(*grid, strict=True)]
    return [_join(texts, table.columns, widths) for texts in grid]


def fitted_lines(table: TextTable, width: int) -> list[str]:
    """Return the table in lines of at most `width` characters.

    Empty columns are left out, and so are optional ones that do not fit. If the rest is still too
    wide, the text of the widest columns is wrapped.
    """
    width = max(width, MIN_TABLE_CHARACTERS)
    full_widths = _full_widths(table)
    heading_keys = [HEADING]
    required = [column for column in full_widths if not column.optional]
    if _line_width([full_widths[column] for column in required]) > width:
        heading_keys += [column.title for column in required if column.holds_names]
    candidates = [column for column in full_widths if column.title not in heading_keys]
    columns = _choose_columns(candidates, full_widths, width)
    widths = _narrowed([full_widths[column] for column in columns], width)

    titles = [column.title for column in columns]
    lines = _wrapped_lines(titles, columns, widths, at_bottom=True)
    previous: TextRow = {}
    for row in table.rows:
        for key in heading_keys:
            heading = row.get(key, "")
            if heading != previous.get(key):
                lines += _wrap(printable(heading), width)
        lines += _wrapped_lines(_texts(row, columns), columns, widths, at_bottom=False)
        previous = row
    return lines


def _full_widths(table: TextTable) -> dict[Column, int]:
    """Return the columns that have any value, each with the width at which none of them wraps."""
    widths = {}
    for column in table.columns:
        texts = [printable(row.get(column.title, "")) for row in table.rows]
        if any(text not in ("", "-") for text in texts):
            widths[column] = max(_longest(texts), _title_width(column.title))
    return widths


def _title_width(title: str) -> int:
    """Return the least width at which a title takes at most two lines."""
    width = _longest(title.split())
    while len(_wrap(title, width)) > 2:
        width += 1
    return width


def _choose_columns(
    candidates: Sequence[Column], full_widths: Mapping[Column, int], width: int
) -> list[Column]:
    """Keep the required columns, and from left to right each optional one that still fits."""
    used = _line_width([full_widths[column] for column in candidates if not column.optional])
    chosen = []
    for column in candidates:
        if column.optional:
            needed = len(_GAP) + full_widths[column]
            if used + needed > width:
                continue
            used += needed
        chosen.append(column)
    return chosen


def _narrowed(full_widths: Sequence[int], width: int) -> list[int]:
    """Take characters from whichever column is widest, until the line fits."""
    widths = list(full_widths)
    while _line_width(widths) > width:
        widest = widths.index(max(widths))
        widths[widest] -= 1
    return widths


def _wrapped_lines(
    texts: Sequence[str], columns: Sequence[Column], widths: Sequence[int], *, at_bottom: bool
) -> list[str]:
    """Return the lines of one row, in which shorter texts stand at the top or at the bottom."""
    stacks = [_wrap(text, width) for text, width in zip(texts, widths, strict=True)]
    height = max((len(stack) for stack in stacks), default=0)
    for stack in stacks:
        while len(stack) < height:
            stack.insert(0 if at_bottom else len(stack), "")
    return [_join(pieces, columns, widths) for pieces in zip(*stacks, strict=True)]


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_on_hyphens=False)


def _texts(row: TextRow, columns: Sequence[Column]) -> list[str]:
    return [printable(row.get(column.title, "")) for column in columns]


def _longest(texts: Sequence[str]) -> int:
    return max(len(text) for text in texts)


def _line_width(widths: Sequence[int]) -> int:
    gaps = len(widths) - 1
    return sum(widths) + gaps * len(_GAP)


def _join(texts: Sequence[str], columns: Sequence[Column], widths: Sequence[int]) -> str:
    padded = []
    for text, column, width in zip(texts, columns, widths, strict=True):
        padded.append(f"{text:{column.align}{width}}")
    return _GAP.join(padded).rstrip()


# On a terminal, a table of matrices begins with these columns, which `identify` fills.
IDENTITY_COLUMNS = (
    Column("cell", holds_names=True),
    Column("group", holds_names=True),
    Column("resolution", ">"),
)


def identify(address: Address, binsize: int | None) -> dict[str, str]:
    """Return the entries of a row that say which matrix it is about.

    A pipe gets the whole address as "matrix". A terminal gets the file as a heading, the
    resolution, and the name of the cell or group if the resolution does not say it all.
    """
    row = {"matrix": str(address), HEADING: str(address.path)}
    row["resolution"] = _show_resolution(binsize)
    if address.is_cell:
        row["cell"] = str(address.group).removeprefix("/cells/")
    elif address.group not in (None, "/", f"/resolutions/{binsize}"):
        row["group"] = str(address.group)
    return row


def _show_resolution(binsize: int | None) -> str:
    if not binsize:
        return "-"
    if binsize < 1000:
        return f"{binsize} bp"
    return f"{binsize / 1000:,.12g} kb"
