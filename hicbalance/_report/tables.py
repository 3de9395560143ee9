"""The page's tables, as cells that `parts.html` lays out."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from hicbalance._report.axes import shorten_apart

LONGEST_LABEL = 40  # In letters. A name is never broken over lines, so a longer one is shortened.
# The palette of Okabe and Ito, whose colours those who are colour-blind can tell apart.
CONDITION_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")


class Cell(NamedTuple):
    """`style` is a class of the page, and `title` shows under the pointer."""

    text: str = ""
    style: str = ""
    badge: str = ""  # A tone, if the text is to stand on its colour.
    link: str = ""
    title: str = ""
    swatch: str = ""  # A colour to show before the text.


class Table(NamedTuple):
    titles: list[Cell]
    rows: list[list[Cell]]

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Cell | str]], words: Sequence[str] = ()) -> Self:
        """Leave out the columns that no row fills. Those of `words` are aligned to the left."""
        cells = [{title: _cell(value) for title, value in row.items()} for row in rows]
        titles = [title for title in cells[0] if any(row[title].text for row in cells)]

        def aligned(title: str, cell: Cell) -> Cell:
            return cell._replace(style=f"words {cell.style}".strip()) if title in words else cell

        header = [aligned(title, Cell(title)) for title in titles]
        return cls(header, [[aligned(title, row[title]) for title in titles] for row in cells])


def _cell(value: Cell | str) -> Cell:
    return Cell(value) if isinstance(value, str) else value


def figure(value: float | None, form: str) -> str:
    return "" if value is None or math.isnan(value) else format(value, form)


def percent(part: float, whole: float) -> str:
    """Round a share, but neither to nothing nor to all."""
    share = 100 * part / whole
    if 0 < share < 1:
        return "<1%"
    if 99 < share < 100:
        return ">99%"
    return f"{share:.0f}%"


def labels_of(names: Sequence[str]) -> dict[str, str]:
    """Shorten long names, unless two would then look alike."""
    labels = shorten_apart(list(names), LONGEST_LABEL)
    return dict(zip(names, labels if len(set(labels)) == len(names) else names, strict=True))


def colours_of(conditions: Sequence[str | None]) -> dict[str, str]:
    distinct = dict.fromkeys(filter(None, conditions))
    return {name: CONDITION_COLOURS[k % len(CONDITION_COLOURS)] for k, name in enumerate(distinct)}
