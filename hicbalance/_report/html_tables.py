"""The page's tables, as cells that `parts.html` lays out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self


class Cell(NamedTuple):
    text: str = ""
    style: str = ""  # The CSS classes of the cell.
    badge: str = ""  # A tone, if the text is to stand on its colour.
    link: str = ""  # The id of the element that the text leads to.
    title: str = ""  # What shows under the pointer.
    swatch: str = ""  # A colour to show before the text.


# The cells of a row by the titles of their columns. A text stands for a cell with no extras.
TableRow = dict[str, Cell | str]


class Table(NamedTuple):
    titles: list[Cell]
    rows: list[list[Cell]]

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Cell | str]], text_columns: Sequence[str]) -> Self:
        """Leave out the columns that no row fills. The `text_columns` are aligned to the left."""

        def cell_in(title: str, value: Cell | str) -> Cell:
            cell = Cell(value) if isinstance(value, str) else value
            if title in text_columns:
                return cell._replace(style=f"words {cell.style}".strip())
            return cell

        header = []
        columns = []
        for title in rows[0]:
            column = [cell_in(title, row[title]) for row in rows]
            if any(cell.text for cell in column):
                header.append(cell_in(title, title))
                columns.append(column)
        return cls(header, [list(cells) for cells in zip(*columns, strict=True)])
