"""Small tables as text and as HTML, by which results show themselves in Python."""

import html
from collections.abc import Iterable, Mapping, Sequence

# These classes keep Jupyter from reading the dollar signs in a file's name as a formula.
_TABLE_TAG = '<table class="tex2jax_ignore mathjax_ignore">'
_LEFT = 'style="text-align: left"'
# This leaves a gap after the longest label, "weight error".
_LABEL_WIDTH = 14


def unit_for(length: float) -> tuple[int, str]:
    """Return the bases in the largest unit that a length reaches, and that unit's name."""
    if length >= 10**6:
        return 10**6, "Mb"
    if length >= 10**3:
        return 10**3, "kb"
    return 1, "bp"


def show_length(length: int) -> str:
    """Write a number of bases as in ``50 kb``."""
    bases, unit = unit_for(length)
    return f"{length / bases:.10g} {unit}"


def text_fields(fields: Iterable[tuple[str, str]]) -> str:
    """Write one line per label and value."""
    lines = [f"{label:<{_LABEL_WIDTH}} {_printable(value)}" for label, value in fields]
    return "\n".join(lines)


def html_fields(fields: Iterable[tuple[str, str]]) -> str:
    """Write one row per label and value."""
    rows = [f"<tr>{_cell('th', label)}{_cell('td', value)}</tr>" for label, value in fields]
    return f"{_TABLE_TAG}{''.join(rows)}</table>"


def text_table(rows: Sequence[Mapping[str, str]], note: str) -> str:
    """Write rows that have the same keys, under those keys, with any note below."""
    columns = []
    for title in _filled_titles(rows):
        cells = [title] + [_printable(row[title]) for row in rows]
        width = max(len(cell) for cell in cells)
        columns.append([cell.ljust(width) for cell in cells])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    if note:
        lines.append(note)
    return "\n".join(lines)


def html_table(rows: Sequence[Mapping[str, str]], note: str) -> str:
    """Write the same table as `text_table` does."""
    titles = _filled_titles(rows)
    head = "".join(_cell("th", title) for title in titles)
    parts = [_TABLE_TAG, f"<thead><tr>{head}</tr></thead><tbody>"]
    for row in rows:
        cells = "".join(_cell("td", row[title]) for title in titles)
        parts.append(f"<tr>{cells}</tr>")
    parts.append("</tbody></table>")
    if note:
        parts.append(f"<p>{html.escape(note)}</p>")
    return "".join(parts)


def _filled_titles(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """Return the titles of the columns that are not empty throughout."""
    return [title for title in rows[0] if any(row[title] for row in rows)]


def _cell(tag: str, text: str) -> str:
    return f"<{tag} {_LEFT}>{html.escape(_printable(text))}</{tag}>"


def _printable(text: str) -> str:
    """Spell out line breaks, terminal escapes and undecodable bytes, which a path may hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
