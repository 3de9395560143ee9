"""One pass over the rows of a pairs file, on threads. It checks each row and counts its fate.

Each thread parses the whole lines of one piece of text at a time. The lines that cross from one
piece into the next, called seams, are parsed together at the end.
"""

import threading
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np

from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.pairs import parser
from hicbalance._formats.pairs.contigs import Binning, Spellings
from hicbalance._formats.pairs.formats import ABSENT, FieldColumns, RowFields, cells_of
from hicbalance._formats.pairs.intervals import SidePlaces
from hicbalance._formats.pairs.joined import FirstPart, require_same_intervals
from hicbalance._formats.pairs.pieces import PIECE_PADDING, TextPiece
from hicbalance._formats.pairs.preview import LINE_TOO_LONG, decode_line
from hicbalance._formats.pairs.scored import ScoredRows, past_the_end
from hicbalance._formats.text.lines import LONGEST_LINE, is_remark
from hicbalance._threads import ThreadPool

# The parser runs twice on a piece: on its text, and on the rows that had to be tidied. Each run
# gives two batches: the sure rows and the doubtful ones. Batches are numbered by their place in the
# file, so that counts are summed in the same order on any number of threads.
_BATCHES_PER_RUN = 2
_BATCHES_PER_PIECE = 2 * _BATCHES_PER_RUN
# A row has at least four fields, each followed by a separator or a newline.
_MIN_ROW_BYTES = 8


class _BadLine(Exception):
    def __init__(self, line: int, cause: str) -> None:
        self.line = line
        self.cause = cause


class _ParsedPiece(NamedTuple):
    """What is left of a piece once its whole lines are parsed."""

    head: bytes  # The text up to and including the first newline.
    lines: int = 0  # How many whole lines follow the head.
    tail: bytes | None = None  # The text after the last newline, or None if there is no newline.
    failure: _BadLine | None = None  # Its line counts from 0, after the head.


class _HandedBack(NamedTuple):
    line: int
    text: str
    fate: int

    @property
    def is_example(self) -> bool:
        """Whether the parser has counted this row already, and only wants its format checked."""
        return self.fate < parser.UNTIDY


class Scan:
    """Reads one file. Read pairs go to the sorter, and rows with a count go to `scored`."""

    def __init__(
        self,
        address: Address,
        first_part: FirstPart,
        binning: Binning,
        spellings: Spellings,
        sorter: Sorter,
        scored: ScoredRows | None,
    ) -> None:
        self.tally = np.zeros(parser.TALLY_SIZE, np.int64)
        self._address = address
        self._first_part = first_part
        self._layout = first_part.layout
        self._binning = binning
        self._spellings = spellings
        self._sorter = sorter
        self._scored = scored
        self._first_batch = sorter.batches
        self._key_layout = parser.KeyLayout(
            binning.ends, binning.offsets, binning.size, sorter.shift
        )
        self._newline = bytes([self._layout.rules.newline])
        self._used_slots = np.zeros(len(spellings.table.hashes), np.uint8)
        self._lock = threading.Lock()
        self._doubtful_batches: list[int] = []
        self._unknown_contigs: dict[int, str] = {}  # The first one in each batch.

    @property
    def first_unknown_contig(self) -> str:
        return self._unknown_contigs[min(self._unknown_contigs)]

    def read(self, pieces: Iterator[TextPiece], threads: ThreadPool, readers: int) -> None:
        """Parse the text, which must begin with the first row, on so many threads."""
        parsed = self._parse_pieces(pieces, threads, readers)
        failures = self._parse_seams(parsed)
        if failures:
            first = min(failures, key=lambda failure: failure.line)
            raise InputError(first.cause, self._address, first.line)
        self._spellings.require_one_each(self._used_slots)
        if self.tally[parser.WITH_REAL_FRAGMENT]:
            self._drop_doubtful_rows()

    def _drop_doubtful_rows(self) -> None:
        """Drop the rows within fragment 0 or 1, now that those numbers have proved to be real."""
        if self._scored:
            self._scored.forget(self._doubtful_batches)
        else:
            self._sorter.forget(self._doubtful_batches)
        self.tally[parser.KEPT] -= self.tally[parser.DOUBTFUL]
        self.tally[parser.SAME_FRAGMENT] += self.tally[parser.DOUBTFUL]
        self.tally[parser.MOVED] -= self.tally[parser.MOVED_DOUBTFUL]

    def _parse_pieces(
        self, pieces: Iterator[TextPiece], threads: ThreadPool, readers: int
    ) -> list[_ParsedPiece]:
        """Parse the pieces until they end or one fails. Return them in the file's order."""
        numbered = enumerate(pieces)
        file_lock = threading.Lock()
        done = threading.Event()
        parsed: dict[int, _ParsedPiece] = {}

        def work(_: int) -> None:
            try:
                while not done.is_set():
                    with file_lock:
                        number, piece = next(numbered, (0, None))
                    if piece is None:
                        return
                    parsed[number] = self._parse_piece(number, piece.padded_text())
                    if parsed[number].failure:
                        return
                    threads.progress.advance(piece.file_bytes)
            finally:
                done.set()

        threads.map(work, range(readers))
        return [parsed[number] for number in sorted(parsed)]

    def _parse_piece(self, number: int, text: bytes) -> _ParsedPiece:
        size = len(text) - len(PIECE_PADDING)
        start = text.find(self._newline) + 1
        stop = text.rfind(self._newline) + 1
        if not start:
            # The piece lies inside one line. Keep no more of it than shows the line to be too long.
            return _ParsedPiece(head=text[: min(size, LONGEST_LINE + 1)])
        head = text[:start]
        try:
            lines = self._parse_lines(number, text, start, stop)
        except _BadLine as failure:
            return _ParsedPiece(head, tail=b"", failure=failure)
        return _ParsedPiece(head, lines, tail=text[stop:size])

    def _parse_seams(self, pieces: list[_ParsedPiece]) -> list[_BadLine]:
        """Parse the lines that cross pieces. Return all failures, with the file's line numbers."""
        seams: dict[int, bytes] = {}  # The keys are line numbers.
        failures = []
        line = self._layout.first_line.number
        unfinished = b""
        for piece in pieces:
            unfinished += piece.head
            if len(unfinished) > LONGEST_LINE:
                failures.append(_BadLine(line, LINE_TOO_LONG))
                break
            if piece.tail is None:
                continue
            seams[line] = unfinished
            if piece.failure:
                failures.append(_BadLine(line + 1 + piece.failure.line, piece.failure.cause))
                break
            line += 1 + piece.lines
            unfinished = piece.tail

        if unfinished and not failures:
            if self._is_cut_short(decode_line(unfinished)):
                failures.append(_BadLine(line, "the last row is cut short. Copy the file again."))
            else:
                seams[line] = unfinished + self._newline

        text = b"".join(seams.values())
        try:
            self._parse_lines(len(pieces), text + PIECE_PADDING, 0, len(text))
        except _BadLine as failure:
            line_numbers = list(seams)
            failures.append(_BadLine(line_numbers[failure.line], failure.cause))
        return failures

    def _is_cut_short(self, last_line: str) -> bool:
        if is_remark(last_line):
            return False
        return len(cells_of(last_line)) < self._layout.complete_fields

    def _parse_lines(self, piece_number: int, text: bytes, start: int, stop: int) -> int:
        """Parse whole lines, and return their number. Raise `_BadLine` for the first bad one."""
        layout = self._layout
        batch = _BATCHES_PER_PIECE * piece_number
        lines, handed_back = self._run_parser(batch, text, start, stop, layout.places, layout.rules)
        tidied: dict[int, str] = {}  # The keys are line numbers.
        failure = None
        for row in handed_back:
            try:
                require_same_intervals(row.fate)
                if self._first_part.is_row(row.text):
                    cells = cells_of(row.text)
                    self._first_part.require_same_format(cells, self._spellings.ids)
                    if not row.is_example:
                        tidied[row.line] = layout.tidy(cells, self._spellings.ids)
            except ValueError as error:
                failure = _BadLine(row.line, f"{error}.")
                break
            if row.fate == parser.OUTSIDE_CONTIG:
                break  # It will fail again among the tidied rows, unless an earlier one does.
        # The tidied rows lie above the failure, so a fault among them is reported first.
        if tidied:
            self._parse_tidied(batch + _BATCHES_PER_RUN, tidied)
        if failure:
            raise failure
        return lines

    def _parse_tidied(self, batch: int, tidied: dict[int, str]) -> None:
        places = self._layout.tidy_places
        rules = self._layout.tidy_rules
        text = "".join(tidied.values()).encode()
        _, handed_back = self._run_parser(batch, text + PIECE_PADDING, 0, len(text), places, rules)
        for row in handed_back:
            if row.is_example:
                continue  # Its format was checked before it was tidied.
            try:
                require_same_intervals(row.fate)
                self._refuse_tidied(row.text.split("\t"), places)
            except ValueError as error:
                line_numbers = list(tidied)
                raise _BadLine(line_numbers[row.line], f"{error}.") from None

    def _run_parser(
        self,
        batch: int,
        text: bytes,
        start: int,
        stop: int,
        places: FieldColumns,
        rules: parser.Rules,
    ) -> tuple[int, Iterator[_HandedBack]]:
        """Pass on the rows that the parser takes. Return the number of lines, and the others."""
        # The system provides memory only once it is written, so room for the worst case is free.
        max_rows = (stop - start) // _MIN_ROW_BYTES + 1
        max_scored = max_rows if self._scored else 0
        out = parser.ParsedRows(
            keys=np.empty(max_rows, np.int64),
            sides=np.empty((max_scored, 6), np.int64),
            scores=np.empty(max_scored),
            tally=np.zeros(parser.TALLY_SIZE, np.int64),
            handed_back=np.empty((stop - start, 3), np.int64),
            used_slots=self._used_slots,
        )
        # The text may be bytes or a bytearray. As a read-only array, both need one compilation.
        data = np.frombuffer(memoryview(text).toreadonly(), np.uint8)
        front, back, handed = parser.parse(
            data, start, stop, places, rules, self._spellings.table, self._key_layout, out
        )
        sure_batch = self._first_batch + batch
        doubtful_batch = sure_batch + 1
        self._pass_on(sure_batch, out, slice(front))
        self._pass_on(doubtful_batch, out, slice(max_rows - back, max_rows))
        with self._lock:
            self.tally += out.tally
            self._doubtful_batches.append(doubtful_batch)

        def handed_back() -> Iterator[_HandedBack]:
            for offset, line, fate in out.handed_back[:handed]:
                end = text.index(rules.newline, offset)
                row = decode_line(bytes(text[offset:end]))
                if fate == parser.UNKNOWN_CONTIG:
                    self._note_unknown_contig(batch, row.split(chr(rules.separator)), places)
                yield _HandedBack(int(line), row, fate)

        return int(out.tally[parser.LINES]), handed_back()

    def _pass_on(self, batch: int, out: parser.ParsedRows, rows: slice) -> None:
        if self._scored:
            self._scored.add(batch, out.sides[rows], out.scores[rows])
        else:
            self._sorter.add_keys(batch, out.keys[rows])

    def _note_unknown_contig(self, batch: int, cells: RowFields, places: FieldColumns) -> None:
        first = cells[places.chrom1]
        second = cells[places.chrom2]
        unknown = second if first in self._spellings.ids else first
        self._unknown_contigs.setdefault(batch, unknown)

    def _refuse_tidied(self, cells: RowFields, places: FieldColumns) -> NoReturn:
        """Raise a ValueError that says why the parser has refused a row that was tidied."""
        rules = self._layout.rules
        side1 = SidePlaces(places.chrom1, places.pos1, places.end1)
        side2 = SidePlaces(places.chrom2, places.pos2, places.end2)
        for side in (side1, side2):
            name = cells[side.contig]
            position = int(cells[side.start])
            end = position if side.end == ABSENT else int(cells[side.end])
            if end < position:
                raise ValueError(f"the end {end:,} lies before its start {position:,}")
            if name not in self._spellings.ids:
                continue
            length = self._binning.ends[self._spellings.ids[name]]
            if position < rules.origin:
                raise ValueError(
                    f"a position is 0. If they count from 0, give {flag('zero_based', True)}"
                )
            if position - rules.origin >= length + rules.overhang:
                raise ValueError(past_the_end(name, position, length))
        raise ValueError("a contig's name or a number cannot be read")
