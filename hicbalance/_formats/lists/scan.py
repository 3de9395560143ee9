"""One pass over a list's rows, on threads. It holds each row to the layout, and counts its fate."""

import threading
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

import numpy as np

from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import InputError, flag
from hicbalance._formats.address import Address
from hicbalance._formats.lists import parser
from hicbalance._formats.lists.contigs import Binning, Spellings
from hicbalance._formats.lists.formats import ABSENT, Places, RowFields, cells_of, has_positions
from hicbalance._formats.lists.header import PairsHeader, read_titles
from hicbalance._formats.lists.layout import PairsLayout, is_marked_row
from hicbalance._formats.lists.pieces import PIECE_PADDING, Piece
from hicbalance._formats.lists.scored import ScoredRows, past_the_end
from hicbalance._formats.lists.top import TOO_LONG, decoded
from hicbalance._formats.text.lines import LONGEST_LINE, is_remark
from hicbalance._threads import ThreadPool

# A piece gives plain and tidied rows, and each of those sure and doubtful ones.
_BATCHES_A_PIECE = 4
_SHORTEST_ROW = 8  # Bytes: four fields, and what follows each.


class JoinedHeaders(NamedTuple):
    """What the headers of later parts must agree with, where lists were joined."""

    assembly: str | None  # None if any will do.
    sizes_are_given: bool  # Then a part may have further contigs, whose rows are dropped.
    declares_pairs: bool


class _BadLine(Exception):
    def __init__(self, line: int, cause: str) -> None:
        self.line, self.cause = line, cause


class _Seen(NamedTuple):
    """A piece without the lines that it shares with its neighbours."""

    head: bytes
    lines: int = 0
    tail: bytes | None = None  # None if the whole piece lies inside one line.
    failure: _BadLine | None = None  # Its line counts from the one after the head.


class _Handed(NamedTuple):
    line: int
    text: str
    state: int


class Scan:
    """Gives read pairs to the sorter, or else rows with a count to `scored`."""

    def __init__(
        self, address: Address, layout: PairsLayout, expected: JoinedHeaders,
        binning: Binning, spellings: Spellings, sorter: Sorter, scored: ScoredRows | None,
    ) -> None:  # fmt: skip
        self._address, self._layout, self._expected = address, layout, expected
        self._binning, self._spellings = binning, spellings
        self._sorter, self._scored, self._first_batch = sorter, scored, sorter.batches
        self._bins = parser.Bins(binning.ends, binning.offsets, binning.size, sorter.shift)
        self._newline = bytes([layout.rules.newline])
        self._used = np.zeros(len(spellings.table.hashes), np.uint8)
        self._lock = threading.Lock()
        self._doubtful: list[int] = []
        self._unknown: dict[int, str] = {}
        self.tally = np.zeros(parser.TALLY_SIZE, np.int64)

    @property
    def unknown_example(self) -> str:
        return self._unknown[min(self._unknown)]

    def read(self, pieces: Iterator[Piece], threads: ThreadPool, readers: int) -> None:
        """Take the text from the first row on."""
        numbered = enumerate(pieces)
        turn = threading.Lock()
        done = threading.Event()
        seen: dict[int, _Seen] = {}

        def work(_: int) -> None:
            try:
                while not done.is_set():
                    with turn:
                        number, piece = next(numbered, (0, None))
                    if piece is None:
                        return
                    seen[number] = self._take(number, piece.text())
                    if seen[number].failure:
                        return
                    threads.progress.advance(piece.consumed)
            finally:
                done.set()

        threads.map(work, range(readers))
        failures = self._read_seams([seen[number] for number in sorted(seen)])
        if failures:
            first = min(failures, key=lambda failure: failure.line)
            raise InputError(first.cause, self._address, first.line)
        self._spellings.require_one_each(self._used)
        if self.tally[parser.NUMBERED]:
            (self._scored or self._sorter).forget(self._doubtful)
            self.tally[parser.KEPT] -= self.tally[parser.DOUBTFUL]
            self.tally[parser.SAME_FRAGMENT] += self.tally[parser.DOUBTFUL]
            self.tally[parser.MOVED] -= self.tally[parser.MOVED_DOUBTFUL]

    def _take(self, number: int, text: bytes) -> _Seen:
        size = len(text) - len(PIECE_PADDING)
        start = text.find(self._newline) + 1
        stop = text.rfind(self._newline) + 1
        if not start:
            return _Seen(text[: min(size, LONGEST_LINE + 1)])
        try:
            return _Seen(text[:start], self._parse(number, text, start, stop), text[stop:size])
        except _BadLine as failure:
            return _Seen(text[:start], tail=b"", failure=failure)

    def _read_seams(self, pieces: list[_Seen]) -> list[_BadLine]:
        """Read the lines that cross from one piece to the next. Return all that have failed."""
        seams: dict[int, bytes] = {}
        failures = []
        line, open_line = self._layout.start.number, b""
        for piece in pieces:
            open_line += piece.head
            if len(open_line) > LONGEST_LINE:
                failures.append(_BadLine(line, TOO_LONG))
                break
            if piece.tail is None:
                continue
            seams[line] = open_line
            if piece.failure:
                failures.append(_BadLine(line + 1 + piece.failure.line, piece.failure.cause))
                break
            line = line + 1 + piece.lines
            open_line = piece.tail
        if open_line and not failures:
            last = decoded(open_line)
            if not is_remark(last) and len(cells_of(last)) < self._layout.whole_fields:
                failures.append(_BadLine(line, "the last row is cut short. Copy the file again."))
            else:
                seams[line] = open_line + self._newline
        text = b"".join(seams.values())
        try:
            self._parse(len(pieces), text + PIECE_PADDING, 0, len(text))
        except _BadLine as failure:
            failures.append(_BadLine(list(seams)[failure.line], failure.cause))
        return failures

    def _parse(self, number: int, text: bytes, start: int, stop: int) -> int:
        """Take whole lines, and count them. Odd ones are tidied, and parsed again."""
        layout = self._layout
        batch = _BATCHES_A_PIECE * number
        lines, handed = self._run(batch, text, start, stop, layout.places, layout.rules)
        tidied: dict[int, str] = {}
        failure = None
        for row in handed:
            try:
                if self._is_row(row.text):
                    tidied[row.line] = layout.tidy(cells_of(row.text), self._spellings.ids)
            except ValueError as error:
                failure = _BadLine(row.line, f"{error}.")
                break
            if row.state == parser.OUTSIDE:
                break  # It fails again below, unless an earlier row does.
        if tidied:
            places, rules = layout.tidy_rules()
            text = "".join(tidied.values()).encode()
            for row in self._run(batch + 2, text + PIECE_PADDING, 0, len(text), places, rules)[1]:
                try:
                    self._refuse_position(row.text.split("\t"), places)
                except ValueError as error:
                    raise _BadLine(list(tidied)[row.line], f"{error}.") from None
        if failure:
            raise failure
        return lines

    def _run(
        self, batch: int, text: bytes, start: int, stop: int, places: Places, rules: parser.Rules
    ) -> tuple[int, Iterator[_Handed]]:
        """Return the number of lines, and those that the parser hands back."""
        # The system lends pages only once they are written, so room for the most lines is free.
        most = (stop - start) // _SHORTEST_ROW + 1
        scored = most if self._scored else 0
        out = parser.Found(
            keys=np.empty(most, np.int64),
            sides=np.empty((scored, 6), np.int64),
            scores=np.empty(scored),
            tally=np.zeros(parser.TALLY_SIZE, np.int64),
            others=np.empty((stop - start, 3), np.int64),
            used=self._used,
        )
        data = np.frombuffer(memoryview(text).toreadonly(), np.uint8)  # One kind, to compile once.
        names = self._spellings.table
        front, back, handed = parser.parse(data, start, stop, places, rules, names, self._bins, out)
        self._give(batch, out, slice(front))
        doubtful = self._give(batch + 1, out, slice(most - back, most))
        with self._lock:
            self.tally += out.tally
            self._doubtful.append(doubtful)

        def rows() -> Iterator[_Handed]:
            for at, line, state in out.others[:handed]:
                row = bytes(text[at : text.index(rules.newline, at)])
                if state == parser.UNKNOWN:
                    self._note_unknown(batch, row, places, rules)
                else:
                    yield _Handed(int(line), decoded(row), state)

        return int(out.tally[parser.LINES]), rows()

    def _give(self, batch: int, out: parser.Found, rows: slice) -> int:
        """Pass on some of the rows that were found, and return the number that they got."""
        number = self._first_batch + batch
        if self._scored:
            self._scored.add(number, out.sides[rows], out.scores[rows])
        else:
            self._sorter.add_keys(number, out.keys[rows])
        return number

    def _note_unknown(self, batch: int, row: bytes, places: Places, rules: parser.Rules) -> None:
        cells = decoded(row).split(chr(rules.separator))
        first = cells[places.chrom1]
        second = cells[places.chrom2]
        self._unknown[batch] = second if first in self._spellings.ids else first

    def _is_row(self, line: str) -> bool:
        """Tell a row from a line of a later part's header, and refuse one that does not agree."""
        layout = self._layout
        if line in layout.title_lines:
            return False
        if is_remark(line) and not is_marked_row(line, layout.places):
            self._require_same_header(line)
            return False
        titles = None if has_positions(cells_of(line), layout.places) else read_titles(line)
        if titles:
            layout.require_same_columns(titles)
        return not titles

    def _require_same_header(self, line: str) -> None:
        later = PairsHeader()
        expected = self._expected
        later.take(line)
        for name, length in later.lengths.items():
            if self._binning.lengths.get(name, length) != length:
                raise ValueError(
                    f"{name!r} has a size, and gets a second one: assemblies are mixed"
                )
            if name not in self._binning.lengths and not expected.sizes_are_given:
                raise ValueError(
                    f"the first header lacks {name!r}. Name the contigs to keep with "
                    f"{flag('chromsizes')}"
                )
        both_named = later.assembly and expected.assembly
        if both_named and str(later.assembly).lower() != str(expected.assembly).lower():
            raise ValueError(
                f"the assembly is {later.assembly!r} from here on, and was {expected.assembly!r}. "
                f"If they are one, name it with {flag('assembly')}"
            )
        if later.columns:
            self._layout.require_same_columns(later.columns)
        elif later.comment and self._layout.titles and not expected.declares_pairs:
            self._layout.require_same_columns(later.comment)

    def _refuse_position(self, cells: RowFields, places: Places) -> NoReturn:
        """Say what is wrong with a tidy row."""
        rules = self._layout.rules
        sides = (places.chrom1, places.pos1, places.end1), (places.chrom2, places.pos2, places.end2)
        for contig, start, end in sides:
            position = int(cells[start])
            if end != ABSENT and int(cells[end]) < position:
                raise ValueError(f"the end {int(cells[end]):,} lies before its start {position:,}")
            if cells[contig] not in self._spellings.ids:
                continue
            length = self._binning.ends[self._spellings.ids[cells[contig]]]
            if position < rules.origin:
                raise ValueError(
                    f"a position is 0. If they count from 0, give {flag('zero_based', True)}"
                )
            if position - rules.origin >= length + rules.overhang:
                raise ValueError(past_the_end(cells[contig], position, length))
        raise ValueError("a contig's name or a number cannot be read")
