"""Read the rows of a sample sheet, as spreadsheets save it and as people type it."""

import csv
import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger


def plain_name(name: str) -> str:
    """Make `Mad max`, `--mad-max` and `MAD_MAX` one name."""
    return re.sub(r"[\W_]+", "_", name).strip("_").lower()


def read_sheet(path: Path, known: Collection[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's place, for messages, and its cells in the known columns."""
    try:
        # A pasted no-break space would make a file name that no one can type.
        lines = path.read_text(encoding="utf-8-sig").replace("\xa0", " ").split("\n")
    except UnicodeDecodeError:
        raise WorkflowError(f"{path}: not UTF-8 text. Save it as CSV UTF-8.") from None
    except OSError as error:
        raise WorkflowError(f"{path}: cannot be read ({error.strerror}).") from None
    top, separator = _find_header(path, lines)
    rows = _split_rows(path, lines, top, separator)
    place, titles = next(rows)
    header = _column_names(place, titles, known)
    for place, cells in rows:
        blank = not "".join(cells).strip("-")
        if blank or cells[0].startswith(("#", "```")) or cells == titles:
            continue
        # Between spaces, an empty cell leaves no trace, and the others would shift.
        if len(cells) > len(header) or (separator == " " and 2 != len(cells) < len(header)):
            raise WorkflowError(
                f"{place}: {len(cells)} cells under {len(header)} column names. "
                "Separate cells with tabs, or quote those that hold the separator."
            )
        yield place, {key: cell for key, cell in zip(header, cells, strict=False) if key in known}


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    # Spaces come last, since a title or a comment may well hold both words.
    for separators in ("\t,;|", " "):
        for number, line in enumerate(lines):
            for separator in separators:
                names = [plain_name(cell) for cell in line.split(separator)]
                if {"sample", "path"} <= set(names) and not line.startswith("# "):
                    return number, separator
    raise WorkflowError(f"{path}: no row names the columns 'sample' and 'path'.")


def _split_rows(
    path: Path, lines: list[str], top: int, separator: str
) -> Iterator[tuple[str, list[str]]]:
    text = (line.rstrip(" ") + "\n" for line in lines[top:])
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    first = top + 1
    for row in reader:
        place = f"{path}, line {first}"
        cells = [cell.strip() for cell in row]
        # A note may run over lines, but an open quote swallows the rows below it.
        if any(cell.endswith("\n") for cell in row) and top + reader.line_num == len(lines):
            raise WorkflowError(f"{place}: a quote is not closed.")
        while cells and not cells[-1]:
            cells.pop()
        yield place, cells
        first = top + reader.line_num + 1


def _column_names(place: str, titles: list[str], known: Collection[str]) -> list[str]:
    header = [plain_name(title) for title in titles]
    absent = [name for name in known if name not in header]
    for title, name in zip(titles, header, strict=True):
        if name in known:
            if header.count(name) > 1:
                raise WorkflowError(f"{place}: two columns are named '{name}'.")
        elif near := get_close_matches(name, absent, n=1, cutoff=0.8):
            raise WorkflowError(
                f"{place}: the column {title!r} looks like '{near[0]}' misspelt. Rename it."
            )
    if notes := [title for title in titles if title and plain_name(title) not in known]:
        logger.warning(f"{place}: these columns set nothing: {', '.join(notes)}")
    return header
