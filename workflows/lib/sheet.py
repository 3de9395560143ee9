"""Read the rows of a sample sheet, as spreadsheets save it and as people type it."""

import csv
import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

# An unknown column whose name is this similar to a setting's is taken for a misspelling of it.
_MIN_MISSPELLING_SIMILARITY = 0.8


def plain_name(name: str) -> str:
    """Make `Mad max`, `--mad-max` and `MAD_MAX` one name."""
    return re.sub(r"[\W_]+", "_", name).strip("_").lower()


def read_sheet(path: Path, known: Collection[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row's place, for messages, and its cells in the known columns."""
    lines = _read_lines(path)
    header_index, separator = _find_header(path, lines)
    rows = _split_rows(path, lines, header_index, separator)
    header_place, titles = next(rows)
    columns = _column_names(header_place, titles, known)
    for place, cells in rows:
        if _is_filler(cells) or cells == titles:
            continue
        # Between spaces an empty cell leaves no trace, so the cells after it would shift. A row
        # of two cells is safe, since those must be the sample and its path.
        may_be_shifted = separator == " " and len(cells) < len(columns) and len(cells) != 2
        if len(cells) > len(columns) or may_be_shifted:
            raise WorkflowError(
                f"{place}: {len(cells)} cells under {len(columns)} column names. "
                "Separate cells with tabs, or quote those that hold the separator."
            )
        named_cells = zip(columns, cells, strict=False)
        yield place, {column: cell for column, cell in named_cells if column in known}


def _read_lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise WorkflowError(f"{path}: not UTF-8 text. Save it as CSV UTF-8.") from None
    except OSError as error:
        raise WorkflowError(f"{path}: cannot be read ({error.strerror}).") from None
    # A pasted no-break space would make a file name that no one can type.
    return text.replace("\xa0", " ").split("\n")


def _is_filler(cells: list[str]) -> bool:
    """Tell an empty row, a comment, and the rule or the fence of a table pasted from Markdown."""
    is_blank = not "".join(cells).strip("-")
    return is_blank or cells[0].startswith(("#", "```"))


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """Return the index of the line that names the columns, and the separator that it uses."""
    # Spaces come last, since a title or a comment may well hold both words.
    for separators in ("\t,;|", " "):
        for index, line in enumerate(lines):
            if line.startswith("# "):
                continue
            for separator in separators:
                names = {plain_name(cell) for cell in line.split(separator)}
                if "sample" in names and "path" in names:
                    return index, separator
    raise WorkflowError(f"{path}: no row names the columns 'sample' and 'path'.")


def _split_rows(
    path: Path, lines: list[str], header_index: int, separator: str
) -> Iterator[tuple[str, list[str]]]:
    """Yield the place and the cells of each row, from the header on."""
    text = (line.rstrip(" ") + "\n" for line in lines[header_index:])
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    lines_read = header_index
    for row in reader:
        place = f"{path}, line {lines_read + 1}"
        lines_read = header_index + reader.line_num
        # A note may run over several lines, but an open quote swallows all the rows below it.
        if lines_read == len(lines) and any(cell.endswith("\n") for cell in row):
            raise WorkflowError(f"{place}: a quote is not closed.")
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield place, cells


def _column_names(place: str, titles: list[str], known: Collection[str]) -> list[str]:
    names = [plain_name(title) for title in titles]
    absent = [name for name in known if name not in names]
    ignored = []
    for title, name in zip(titles, names, strict=True):
        if name in known:
            if names.count(name) > 1:
                raise WorkflowError(f"{place}: two columns are named '{name}'.")
            continue
        similar = get_close_matches(name, absent, n=1, cutoff=_MIN_MISSPELLING_SIMILARITY)
        if similar:
            raise WorkflowError(
                f"{place}: the column {title!r} looks like '{similar[0]}' misspelt. Rename it."
            )
        if title:
            ignored.append(title)
    if ignored:
        logger.warning(f"{place}: these columns set nothing: {', '.join(ignored)}")
    return names
