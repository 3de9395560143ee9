"""The beginning of a pairs file: its whole header, and enough rows to tell its format."""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from hicbalance._errors import InputError, NoContacts
from hicbalance._formats.address import Address
from hicbalance._formats.pairs.formats import (
    MIN_FIELDS,
    RowFields,
    Sizes,
    cells_of,
    is_number,
    shape_of,
)
from hicbalance._formats.pairs.header import PairsHeader
from hicbalance._formats.pairs.pieces import TextPiece
from hicbalance._formats.safe.foreign import foreign_kind
from hicbalance._formats.text.lines import LONGEST_LINE, is_remark

# These rows only choose the format. Every row is then checked against it, so more are not needed.
SAMPLE_ROWS = 200
# The header is held in memory. This is enough for the sizes of millions of contigs.
MAX_HEADER_BYTES = 1 << 27
# Binary data and UTF-16 text have a zero byte within so many bytes.
_BINARY_TEST_BYTES = 4096
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
LINE_TOO_LONG = f"is over {LONGEST_LINE:,} bytes long, the limit."


class Line(NamedTuple):
    number: int
    offset: int  # The bytes of unpacked text before it.
    text: str


class Row(NamedTuple):
    """A line that is neither empty nor a comment. It may still prove to be a title."""

    line: Line
    cells: RowFields
    shape: str


class Preview:
    """Reads a file's header and first rows.

    `rows` begins with the first line that is surely data. `rows_above` are the lines before it that
    are not comments: titles, or damaged rows. `pieces` keeps the text that was read, since a pipe
    cannot be read again.
    """

    def __init__(self, address: Address, pieces: Iterator[TextPiece], sizes: Sizes) -> None:
        self.address = address
        self.pieces: list[TextPiece] = []
        self.newline = b"\n"
        self.remarks: list[Line] = []
        self.header = PairsHeader()
        rows = self._read_rows(pieces)
        first = self._read_header(rows, sizes)
        self.rows_above = rows[:first]
        self.rows = rows[first:]

    def _read_rows(self, pieces: Iterator[TextPiece]) -> list[Row]:
        rows = []
        for line in self._lines(pieces):
            if is_remark(line.text):
                self.remarks.append(line)
                continue
            cells = cells_of(line.text)
            rows.append(Row(line, cells, shape_of(cells)))
            if len(rows) == SAMPLE_ROWS:
                break
        return rows

    def _lines(self, pieces: Iterator[TextPiece]) -> Iterator[Line]:
        number = 1
        offset = 0
        unfinished = b""
        for piece in pieces:
            text = piece.text()
            self.pieces.append(TextPiece([text], [], piece.file_bytes))
            text = unfinished + text
            start = 0
            if not offset:
                self._examine_start(text)
                if text.startswith(BYTE_ORDER_MARK):
                    start = len(BYTE_ORDER_MARK)
            end = text.find(self.newline, start)
            while end >= 0:
                # pairtools copies the BAM's header, which is long and tells us nothing.
                if not text.startswith(b"#samheader:", start):
                    yield Line(number, offset + start, decode_line(text[start:end]))
                number += 1
                start = end + 1
                end = text.find(self.newline, start)
            offset += start
            unfinished = text[start:]
            if len(unfinished) > LONGEST_LINE:
                raise InputError(LINE_TOO_LONG, self.address, number)
            if offset > MAX_HEADER_BYTES:
                raise InputError(f"has a header of over {MAX_HEADER_BYTES:,} bytes, the limit.")
        if unfinished:
            yield Line(number, offset, decode_line(unfinished))

    def _examine_start(self, text: bytes) -> None:
        """Refuse a file of another kind, and note how the lines end."""
        kind = foreign_kind(text, self.address.path)
        if kind:
            raise InputError(kind.message(self.address.path))
        if b"\0" in text[:_BINARY_TEST_BYTES]:
            raise InputError("is neither a map nor text. Unpack it, or save it as UTF-8.")
        if b"\n" not in text and b"\r" in text[:-1]:
            self.newline = b"\r"

    def _read_header(self, rows: list[Row], sizes: Sizes) -> int:
        """Give `header` the comments above the first row of data, and return that row's index."""
        widths = Counter(len(row.cells) for row in rows if _has_two_numbers(row))
        usual_width = max(widths, key=lambda width: (widths[width], width), default=0)
        unread = deque(self.remarks)
        for index, row in enumerate(rows):
            while unread and unread[0].number < row.line.number:
                self._take_remark(unread.popleft())
            if not _has_two_numbers(row):
                continue
            if len(row.cells) == usual_width or self._has_known_contig(row, sizes):
                return index
        for line in unread:
            self._take_remark(line)
        raise self._lack_of_rows(rows)

    def _take_remark(self, line: Line) -> None:
        try:
            self.header.take(line.text)
        except ValueError as error:
            raise InputError(f"{error}.", self.address, line.number) from None

    def _has_known_contig(self, row: Row, sizes: Sizes) -> bool:
        names = [cell for cell, following in pairwise(row.cells) if is_number(following)]
        return any(name in sizes or name in self.header.lengths for name in names)

    def _lack_of_rows(self, rows: list[Row]) -> InputError:
        """Return the error for a file without a row of data."""
        if not rows:
            if any(line.text.strip() for line in self.remarks):
                return NoContacts("has a header and no rows. Check the step that wrote it.")
            return NoContacts("is empty, so it holds no contacts. Check the step that wrote it.")

        if self.header.columns or self.header.lengths:
            message = f"has a header, but no row with two positions: {rows[0].line.text[:80]!r}."
        else:
            message = "has no row with two contigs and positions, so it is not a pairs file or map."
        has_only_titles = len(rows) == 1 and "n" not in rows[0].shape
        return NoContacts(message) if has_only_titles else InputError(message)


def decode_line(line: bytes) -> str:
    """Return a line's text. A file that was appended to another may bring its byte-order mark."""
    return line.removeprefix(BYTE_ORDER_MARK).rstrip(b"\r").decode(errors="replace")


def _has_two_numbers(row: Row) -> bool:
    return len(row.cells) >= MIN_FIELDS and row.shape.count("n") >= 2
