"""The top of a list: its whole header, and enough rows to tell its format by."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from hicbalance._errors import InputError, NoContacts
from hicbalance._formats.address import Address
from hicbalance._formats.lists.formats import LEAST_FIELDS, RowFields, cells_of, is_number, shape_of
from hicbalance._formats.lists.header import PairsHeader
from hicbalance._formats.lists.pieces import Piece
from hicbalance._formats.safe.foreign import describe_start
from hicbalance._formats.text.lines import LONGEST_LINE, is_remark

# These rows only choose the format. Every row is then held to it, so more would only cost time.
SAMPLE_ROWS = 200
MAX_HEADER_BYTES = 1 << 27
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
TOO_LONG = f"is over {LONGEST_LINE:,} bytes long, the limit."


class Line(NamedTuple):
    number: int
    offset: int  # In bytes of text.
    text: str


class Row(NamedTuple):
    """A line that is no remark. It may yet prove to be a title."""

    line: Line
    cells: RowFields
    shape: str


class Top:
    """Reads pieces until it has a sample of rows. `pieces` has those that it took."""

    def __init__(self, address: Address, pieces: Iterator[Piece], sizes: Mapping[str, int]) -> None:
        self.address = address
        self.pieces: list[Piece] = []
        self.newline = b"\n"
        self.rows: list[Row] = []
        self.remarks: list[Line] = []
        self._read(pieces)
        self.header = PairsHeader()
        self.first = self._read_header(sizes)  # The first of `rows` that is surely no title.

    def _read(self, pieces: Iterator[Piece]) -> None:
        for line in self._lines(pieces):
            if is_remark(line.text):
                self.remarks.append(line)
                continue
            cells = cells_of(line.text)
            self.rows.append(Row(line, cells, shape_of(cells)))
            if len(self.rows) == SAMPLE_ROWS:
                break

    def _lines(self, pieces: Iterator[Piece]) -> Iterator[Line]:
        number, offset, rest = 1, 0, b""
        for piece in pieces:
            text = piece.bare_text()
            self.pieces.append(Piece([text], [], piece.consumed))
            text = rest + text
            at = 0
            if not offset:
                self._examine_start(text)
                at = len(BYTE_ORDER_MARK) if text.startswith(BYTE_ORDER_MARK) else 0
            end = text.find(self.newline, at)
            while end >= 0:
                # pairtools copies the BAM's header, which has a line for each contig.
                if not text.startswith(b"#samheader:", at):
                    yield Line(number, offset + at, decoded(text[at:end]))
                number = number + 1
                at = end + 1
                end = text.find(self.newline, at)
            offset = offset + at
            rest = text[at:]
            if len(rest) > LONGEST_LINE:
                raise InputError(TOO_LONG, self.address, number)
            if offset > MAX_HEADER_BYTES:
                raise InputError(f"has a header of over {MAX_HEADER_BYTES:,} bytes, the limit.")
        if rest:
            yield Line(number, offset, decoded(rest))

    def _examine_start(self, text: bytes) -> None:
        other = describe_start(text, self.address.path)
        if other:
            raise InputError(other)
        if b"\0" in text[:4096]:
            raise InputError("is no map, and no text either. Unpack it, or save it as UTF-8.")
        if b"\n" not in text and b"\r" in text[:-1]:
            self.newline = b"\r"

    def _read_header(self, sizes: Mapping[str, int]) -> int:
        """Read the remarks above the first row, and return which of `rows` that is."""
        widths = Counter(len(row.cells) for row in self.rows if _has_two_numbers(row))
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        taken = 0
        for index, row in enumerate(self.rows):
            taken = self._take_remarks(taken, row.line.number)
            names = [cell for cell, after in pairwise(row.cells) if is_number(after)]
            has_contig = any(name in sizes or name in self.header.lengths for name in names)
            if _has_two_numbers(row) and (has_contig or len(row.cells) == usual):
                return index
        self._take_remarks(taken, None)
        raise (InputError if self._has_odd_rows() else NoContacts)(self._why_no_rows())

    def _take_remarks(self, taken: int, above: int | None) -> int:
        while taken < len(self.remarks):
            line = self.remarks[taken]
            if above is not None and line.number > above:
                break
            try:
                self.header.take(line.text)
            except ValueError as error:
                raise InputError(f"{error}.", self.address, line.number) from None
            taken += 1
        return taken

    def _has_odd_rows(self) -> bool:
        """Tell whether there is more than a header. A row of titles has no number."""
        return len(self.rows) > 1 or any("n" in row.shape for row in self.rows)

    def _why_no_rows(self) -> str:
        if not any(line.text.strip() for line in self.remarks) and not self.rows:
            return "is empty, so it holds no contacts. Check the step that wrote it."
        if self.rows and not self.header.columns and not self.header.lengths:
            return "holds no row with two contigs and positions, so it is no contact list or map."
        if self.rows:
            return f"has a header, but no row with two positions: {self.rows[0].line.text[:80]!r}."
        return "has a header and no rows. Check the step that wrote it."


def decoded(line: bytes) -> str:
    """Return a line's text. A list that was appended to another may bring its byte-order mark."""
    return line.removeprefix(BYTE_ORDER_MARK).rstrip(b"\r").decode(errors="replace")


def _has_two_numbers(row: Row) -> bool:
    return len(row.cells) >= LEAST_FIELDS and row.shape.count("n") >= 2
