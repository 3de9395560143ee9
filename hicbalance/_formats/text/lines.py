"""Reading lines of text, gzipped or not, with any line ending and any usual separator."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from hicbalance._errors import InputError
from hicbalance._formats.safe.foreign import GZIP_SIGNATURE

# No table has lines of more characters. The limit keeps a file of another kind out of memory.
LONGEST_LINE = 1 << 20
_FIRST_SEPARATOR = re.compile(r" *(?P<mark>[;,])|[ \t]")
# A row that begins with a spreadsheet's error value is damaged data, not a comment.
_COMMENT = r"#(?!N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!)"
_EMPTY_ROW_OR_RULE = r'[\s,;"-]*$'
_BROWSER_LINE = r"(track|browser)(\s|$)"
_REMARK = re.compile(rf'{_EMPTY_ROW_OR_RULE}|\s*"?({_COMMENT}|```|{_BROWSER_LINE})', re.IGNORECASE)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8 text, gzipped or not. A failure to read it becomes an InputError.

    The file is opened once and never rewound, so a pipe will do.
    """
    try:
        with path.open("rb") as raw:
            is_gzip = raw.peek(len(GZIP_SIGNATURE)).startswith(GZIP_SIGNATURE)
            source = gzip.GzipFile(fileobj=raw) if is_gzip else raw
            with io.TextIOWrapper(source, encoding="utf-8-sig") as text:
                yield text
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text. Save it as plain text, in UTF-8.", path) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("the gzip data is damaged or cut short. Copy it again.", path) from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror or error}).", path) from None


def read_lines(text: TextIO, path: Path, characters: int) -> list[str]:
    """Read so many characters, and on to the end of a line."""
    batch = text.read(characters) + text.readline(LONGEST_LINE + 1)
    lines = io.StringIO(batch).readlines()
    if max(map(len, lines), default=0) > LONGEST_LINE:
        raise InputError(f"a line has over {LONGEST_LINE:,} characters, the limit. Split it.", path)
    return lines


def is_remark(line: str) -> bool:
    """Tell whether a line is empty, dashes, a comment, a code fence or a track or browser line."""
    return _REMARK.match(line) is not None


def separator_of(line: str, fields: int) -> str:
    """Return the separator of a line that should have at least `fields` fields.

    Tabs come first, because fields between tabs may hold spaces and commas.
    """
    if line.count("\t") >= max(fields - 1, 1):
        return "\t"
    found = _FIRST_SEPARATOR.search(line.strip())
    if found and found["mark"]:
        return found["mark"]
    return " "


def split(line: str, separator: str) -> list[str]:
    """Return a line's fields without quotes or padding, and without empty ones at its end."""
    if separator == " ":
        line = line.strip().replace("\t", " ")
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # A field is enormous. The caller will refuse the row for having too few.
        row = [line]
    fields = [field.strip() for field in row]
    while fields and not fields[-1]:
        fields.pop()
    return fields
