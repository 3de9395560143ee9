"""Writing the sections of a help page, in which no line ends in the middle of a flag."""

import textwrap
from collections.abc import Sequence

import click

# Longer lines are hard to read, however wide the terminal is.
MAX_HELP_CHARACTERS = 100
HELP_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": MAX_HELP_CHARACTERS}

_INDENT = "  "


def write_definitions(
    formatter: click.HelpFormatter, title: str, entries: Sequence[tuple[str, str]], term_width: int
) -> None:
    """Write a titled list of terms and their meanings, in two columns.

    The first column has `term_width` characters. A longer term gets a line of its own.
    """
    margin = _INDENT + " ".ljust(term_width) + _INDENT
    formatter.write(f"\n{title}:\n")
    for term, meaning in entries:
        if len(term) > term_width:
            formatter.write(f"{_INDENT}{term}\n")
            first_margin = margin
        else:
            first_margin = _INDENT + term.ljust(term_width) + _INDENT
        write_wrapped(formatter, meaning, first_margin, margin)


def write_wrapped(
    formatter: click.HelpFormatter, text: str, first_margin: str, margin: str
) -> None:
    """Write a paragraph. Click's own wrapping would break `--min-nnz` or `Hi-C` at a hyphen."""
    paragraph = textwrap.fill(
        " ".join(text.split()),
        formatter.width,
        initial_indent=first_margin,
        subsequent_indent=margin,
        break_on_hyphens=False,
    )
    formatter.write(f"{paragraph}\n")


def write_description(formatter: click.HelpFormatter, docstring: str) -> None:
    for paragraph in docstring.split("\n\n"):
        formatter.write("\n")
        write_wrapped(formatter, paragraph, _INDENT, _INDENT)
