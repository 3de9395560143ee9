"""A contact list as the base of a new file: its rows are parsed on threads, sorted and summed."""

import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from hicbalance._balance.genome import Genome
from hicbalance._contacts.budget import Room, require_room
from hicbalance._contacts.pixels import MAX_BINS
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import HicBalanceError, InputError, cause, flag
from hicbalance._formats.address import Address, naming
from hicbalance._formats.lists import parser
from hicbalance._formats.lists.formats import declared_size, fields_of, named_columns, read_top
from hicbalance._formats.lists.pieces import PIECE, SLACK, Piece, read_pieces
from hicbalance._formats.sources import Heading, Loaded
from hicbalance._formats.text.columns import Column, is_word
from hicbalance._formats.text.lines import is_remark, split
from hicbalance._formats.text.table import read_batches
from hicbalance._threads import ThreadPool

LONGEST_LINE, LONGEST_HEADER = 1 << 20, 1 << 27  # Bytes.
PER_PIECE_BYTE = 5  # A thread's memory: the text as it is inflated and joined, and its keys.
_SIZE_COLUMNS = (
    Column("chromosome", str, ("chrom", "chr", "name", "contig", "seqnames?", "scaffold")),
    Column("length", int, ("size", "len", "seqlengths?", "bp")),
)
_ROLES = (*["contig", "position"] * 2, "score", "", *["quality"] * 2, *["fragment"] * 2)
_TIDY = dict(zip(parser.Rules._fields, range(len(_ROLES)), strict=False))


class Listing(NamedTuple):
    """The options for reading lists."""

    sizes: dict[str, int]  # They are read once for all lists, so that a pipe will do.
    columns: str | None
    zero_based: bool
    min_mapq: int | None


class _Seen(NamedTuple):
    """A piece without the lines that it shares with its neighbours."""

    head: bytes
    lines: int
    tail: bytes | None  # None if the whole piece lies inside one line.


class _BadLine(Exception):
    """Has the number of a line within its piece, and the cause."""


class ListSource:
    """A `Source`. It reads the top at once and the rest later, so that a pipe will do."""

    binsize = 1

    def __init__(self, address: Address, listing: Listing, closer: ExitStack) -> None:
        self.address, self._first, top = address, list[Piece](), b""
        with naming(address), _reading():
            piped = str(address.path) == "-"
            file = sys.stdin.buffer if piped else closer.enter_context(address.path.open("rb"))
            self._size = None if piped else os.fstat(file.fileno()).st_size
            self._pieces = read_pieces(file)
            for piece in self._pieces:  # Until a good part of one lies below the header.
                text = bytes(piece.text()[: -len(SLACK)])
                text = text if top else text.removeprefix(b"\xef\xbb\xbf")
                self._first.append(Piece([text], [], piece.consumed))
                header = (top := top + text).rfind(b"\n#chrom")
                if len(top) - header > 1 << 18 or len(top) > LONGEST_HEADER:
                    top = top[: top.rfind(b"\n", 0, header + (1 << 18)) + 1 or 1 << 18]
                    break
            if b"\0" in top:
                raise InputError(
                    "is neither plain nor gzipped text. Unpack it, or save it as UTF-8."
                )
            self._newline = b"\r" if b"\n" not in top and b"\r" in top else b"\n"
            lines = [line.decode(errors="replace") for line in top.splitlines()]
            self._top = read_top(lines, listing.columns, listing.min_mapq)
            self.lengths = _lengths(self._top.lengths, listing.sizes)
        origin = int(not listing.zero_based)
        self._rules = self._top.rules._replace(newline=self._newline[0], origin=origin)
        self._titles = set(filter(self._is_title, self._top.titles))

    def _is_title(self, line: str) -> bool:
        """A line at the top that has a contig is a damaged row, unless it names columns."""
        cells = [cell for cell in split(line, chr(self._rules.separator)) if cell]
        return self.lengths.keys().isdisjoint(cells) or sum(map(is_word, cells)) == len(cells) > 3

    def heading(self) -> Heading:
        bins = sum(-(-length // self.binsize) for length in self.lengths.values())
        if bins > MAX_BINS:
            raise InputError(
                f"would have over {MAX_BINS:,} bins at {self.binsize:,} bp, the limit. A list is "
                "binned at the largest size that divides all the resolutions.",
                self.address,
            )
        require_room(None, bins)
        attributes = {"genome-assembly": self._top.assembly or "unknown"}
        return Heading(Genome.even(self.lengths, self.binsize), attributes)

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        lengths = np.fromiter(self.lengths.values(), np.int64)
        offsets = np.r_[0, np.cumsum(-(-lengths // self.binsize))]
        self._genome = *parser.name_table(_spellings([*self.lengths])), lengths, offsets
        self._tallies, self._unknown = list[np.ndarray](), dict[int, str]()
        threads.progress.stage("reading", self._size, "bytes")
        with Sorter(bins, room) as self._sorter:
            with naming(self.address), _reading():
                self._read(threads, min(room.nproc, 1 + room.resident // (PER_PIECE_BYTE * PIECE)))
                account = self._account(threads)
            level = self._sorter.level(threads)
        yield Loaded(level, level.extents, facts={"inputs": [account]})

    def _read(self, threads: ThreadPool, readers: int) -> None:
        pieces, turn = enumerate(chain(self._first, self._pieces)), threading.Lock()
        seen: dict[int, _Seen | _BadLine] = {}
        going = [True]

        def work(_: int) -> None:
            try:
                while going:
                    with turn:
                        number, piece = next(pieces, (0, None))
                    if piece is None:
                        return
                    try:
                        seen[number] = self._take(number, piece.text())
                    except _BadLine as bad:
                        seen[number] = bad
                        return
                    threads.progress.advance(piece.consumed)
            finally:
                going.clear()

        threads.map(work, range(readers))
        self._first.clear()
        # The lines that cross from one piece to the next come last, as one batch.
        seams, numbers, line, open_line = list[bytes](), list[int](), 1, b""
        failure: tuple[int, str] | None = None
        for _, piece in sorted(seen.items()):
            if isinstance(piece, _BadLine):
                failure = line + 1 + piece.args[0], piece.args[1]
                break
            if len(open_line := open_line + piece.head) > LONGEST_LINE:
                raise InputError(
                    f"is over {LONGEST_LINE:,} bytes long, the limit.", self.address, line
                )
            if piece.tail is not None:
                seams.append(open_line)
                numbers.append(line)
                line, open_line = line + 1 + piece.lines, piece.tail
        last = "" if failure else open_line.decode(errors="replace")
        if not is_remark(last) and len(fields_of(last)) < self._top.width:
            failure = line, "the last row is cut short. Copy the file again."
        elif last:
            seams.append(open_line + self._newline)
            numbers.append(line)
        try:
            self._parse(len(seen), text := b"".join([*seams, SLACK]), 0, len(text) - len(SLACK))
        except _BadLine as bad:
            failure = numbers[bad.args[0]], bad.args[1]
        if failure:
            raise InputError(failure[1], self.address, failure[0])

    def _take(self, number: int, text: bytes) -> _Seen:
        start, stop = text.find(self._newline) + 1, text.rfind(self._newline) + 1
        if not start:
            return _Seen(text[: min(len(text) - len(SLACK), LONGEST_LINE + 1)], 0, None)
        return _Seen(text[:start], self._parse(number, text, start, stop), text[stop : -len(SLACK)])

    def _parse(self, number: int, text: bytes, start: int, stop: int) -> int:
        """Give whole lines to the sorter, and count them. Odd ones are tidied, and parsed again."""
        rules, (lines, odd) = self._rules, self._run(2 * number, text, start, stop, self._rules)
        tidied: dict[int, str] = {}
        failure: _BadLine | None = None
        for line, row, state in odd:
            try:
                if state == parser.OUTSIDE:
                    self._refuse_position(fields_of(row), rules)
                if not (is_remark(row) or row in self._titles):
                    tidied[line] = self._tidy(fields_of(row))
                elif (size := declared_size(row)) and self.lengths.get(size[0], size[1]) != size[1]:
                    raise ValueError(f"{size[0]!r} has another size here, so assemblies are mixed")
                elif (named := named_columns(row)) and not self._top.named.items() <= named.items():
                    raise ValueError("the columns change here. Give each list as its own input")
            except ValueError as error:
                failure = _BadLine(line, f"{error}.")
                break
        if tidied:
            rules = rules._replace(separator=9, newline=10, width=0)
            rules = rules._replace(**{k: v for k, v in _TIDY.items() if getattr(rules, k) >= 0})
            text = "".join(tidied.values()).encode()
            for line, row, _ in self._run(2 * number + 1, text + SLACK, 0, len(text), rules)[1]:
                try:
                    self._refuse_position(row.split("\t"), rules)
                except ValueError as error:
                    raise _BadLine([*tidied][line], f"{error}.") from None
        if failure:
            raise failure
        return lines

    def _run(
        self, batch: int, text: bytes, start: int, stop: int, rules: parser.Rules
    ) -> tuple[int, Iterator[tuple[int, str, int]]]:
        """Return the number of lines, and each that is handed back with its number and state."""
        # The system lends pages only once they are written, so room for the most lines is free.
        keys, others = np.empty((stop - start) // 8 + 1, np.int64), np.empty((stop - start, 3), int)
        scores, tally = np.empty(len(keys) if rules.score >= 0 else 0), np.zeros(9, np.int64)
        binning = *self._genome, self.binsize, self._sorter.shift
        data = np.frombuffer(memoryview(text).toreadonly(), np.uint8)  # One kind, to compile once.
        found, handed = parser.parse(
            data, start, stop, rules, *binning, keys, scores, tally, others
        )
        self._sorter.add_keys(batch, keys[:found], *[scores[:found]] if rules.score >= 0 else ())
        self._tallies.append(tally)

        def rows() -> Iterator[tuple[int, str, int]]:
            for at, line, state in others[:handed]:
                row = (
                    text[at : text.index(rules.newline, at)].rstrip(b"\r").decode(errors="replace")
                )
                if state == parser.UNKNOWN:
                    names = (fields_of(row)[place] for place in (rules.chrom1, rules.chrom2))
                    self._unknown[batch] = next((n for n in names if n not in self.lengths), "")
                else:
                    yield int(line), row, state

        return int(tally[-1]), rows()

    def _tidy(self, fields: list[str]) -> str:
        """Write a row's fields in the order of `Rules`, as a program would."""
        cells = []
        for role, place in zip(_ROLES, self._rules, strict=False):
            cell = fields[place] if 0 <= place < len(fields) else ""
            kind = {"contig": str, "score": float}.get(role, int)
            try:
                cells.append(str(Column(role, kind).parse(cell)) if role and place >= 0 else cell)
            except ValueError as error:
                raise ValueError(f"{error} (column {place + 1})") from None
        if len(fields) < self._rules.width:
            raise ValueError("the row is cut short")
        return "\t".join(cells) + "\n"

    def _refuse_position(self, fields: list[str], rules: parser.Rules) -> NoReturn:
        lengths = {name.lower(): length for name, length in self.lengths.items()} | self.lengths
        for name, position in ((fields[c], int(fields[p])) for c, p in (rules[:2], rules[2:4])):
            length = lengths.get(name, lengths.get(name.lower(), np.inf))
            if position < rules.origin:
                raise ValueError(
                    f"a position is 0. If they count from 0, give {flag('zero_based', True)}"
                )
            if position - rules.origin >= length:
                raise ValueError(
                    f"the position {position:,} is past the end of {name!r}, which has {length:,} "
                    "bases. Give the sizes of the assembly that the reads were mapped to"
                )
        raise ValueError("a contig's name or a number cannot be read")

    def _account(self, threads: ThreadPool) -> dict[str, object]:
        counts = dict(zip(parser.CAUSES, np.sum(self._tallies, axis=0).tolist(), strict=False))
        rows, unknown = sum(counts.values()), counts["unknown_contig"]
        example = self._unknown[min(self._unknown)] if unknown else ""
        if unknown and not counts["kept"]:
            raise InputError(
                f"no row lies on contigs that have a size. The list has {example!r}, and the "
                f"sizes have {next(iter(self.lengths))!r}. Spell them alike, or give "
                f"{flag('columns')}."
            )
        dropped = {name: count for name, count in counts.items() if name != "kept"}
        if not counts["kept"]:
            causes = ", ".join(f"{name} {count:,}" for name, count in dropped.items() if count)
            advice = f" Lower {flag('min_mapq')}." if counts["low_mapq"] else ""
            raise InputError(f"no row is a contact ({causes}).{advice}")
        if unknown:
            threads.progress.warn(
                f"{self.address}: dropped {unknown:,} of {rows:,} rows, on contigs that have no "
                f"size, such as {example!r}."
            )
        return {
            "input": self.address.path.name,
            "rows": rows,
            "kept": counts["kept"],
            "dropped": dropped,
        }


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, HicBalanceError):
            raise
        raise InputError(f"cannot be read ({cause(error)}).") from error


def read_sizes(path: Path) -> dict[str, int]:
    lengths = dict[str, int]()
    for rows in read_batches(path, _SIZE_COLUMNS):
        sizes = rows["length"]
        pairs = zip(rows["chromosome"], sizes.tolist(), strict=True)
        twice = [lengths.setdefault(name, length) != length for name, length in pairs]
        rows.refuse(np.array(twice, bool), "{chromosome!r} has a second size. Keep one.")
        rows.refuse((sizes < 1) | (sizes >= 10**15), "{length} is no contig's size.")
    if not lengths:
        raise InputError("holds no sizes. Give each contig's name and length.", path)
    return lengths


def _lengths(declared: dict[str, int], lengths: dict[str, int]) -> dict[str, int]:
    """Return the contigs' sizes, in their order: those of a file, or else the header's."""
    if not (lengths or declared):
        raise InputError(f"has no sizes in its header. Give them with {flag('chromsizes')}.")
    for name in (name for name in lengths if declared.get(name, lengths[name]) != lengths[name]):
        raise InputError(
            f"its header gives {name!r} {declared[name]:,} bases, and {flag('chromsizes')} gives "
            f"it {lengths[name]:,}. They are of different assemblies."
        )
    return lengths or declared


def _spellings(names: list[str]) -> dict[bytes, int]:
    """Number the names. Letter case counts only where it must, as for BED files."""
    alike = Counter(name.lower() for name in names)
    loose = {
        spelling: k
        for k, name in enumerate(names)
        if alike[name.lower()] == 1
        for spelling in (name.lower(), name.upper(), name.capitalize(), name[:1].upper() + name[1:])
    }
    return {name.encode(): k for name, k in (loose | {n: k for k, n in enumerate(names)}).items()}
