"""A contact list as the base of a new file: its rows are parsed on threads, sorted and summed."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any, BinaryIO, NoReturn

from hicbalance._contacts.budget import Room
from hicbalance._contacts.pixels import MAX_BINS
from hicbalance._contacts.sorting import Sorter
from hicbalance._errors import AllDropped, HicBalanceError, InputError, NoContacts, cause, flag
from hicbalance._formats.address import Address, naming
from hicbalance._formats.lists import parser
from hicbalance._formats.lists.choice import Listing
from hicbalance._formats.lists.contigs import Binning, compare_sizes
from hicbalance._formats.lists.formats import ABSENT
from hicbalance._formats.lists.layout import PairsLayout, read_layout
from hicbalance._formats.lists.pieces import PIECE, Piece, read_pieces, skipping
from hicbalance._formats.lists.scan import JoinedHeaders, Scan
from hicbalance._formats.lists.scored import ScoredRows
from hicbalance._formats.lists.top import Top
from hicbalance._formats.safe import stamp
from hicbalance._formats.sources import ASSEMBLY, UNKNOWN_ASSEMBLY, Facts, Heading, Loaded, Poured
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

# A thread's memory for each byte of a piece: the text as it is inflated and joined, and its keys.
PER_PIECE_BYTE = 5
PER_SCORED_PIECE_BYTE = 16  # Rows with a count are short, and are held as several numbers.
# A failed cell may have its few rows on scaffolds. More than this show contigs spelled otherwise.
MAX_STRAY_ROWS = 20


class ListSource(Poured):
    """Reads the top at once and the rest later. A file is closed between, and a pipe stays open.

    The caller sets `binning` before any use as a `Source`, and may replace `lengths` by an equal
    table, so that many lists share one.
    """

    binning: Binning

    def __init__(
        self, address: Address, listing: Listing, closer: ExitStack, stream: BinaryIO | None = None
    ) -> None:
        """A `stream` is read like a pipe, and `address` then only names it."""
        self.address, self._listing = address, listing
        self._waiting: Iterator[Piece] | None = None
        with naming(address), _reading(), ExitStack() as opened:
            is_file = not stream and str(address.path) != "-" and address.path.is_file()
            self._stamp = stamp(address.path) if is_file else None
            pieces = read_pieces(stream or self._open(opened if is_file else closer))
            top = Top(address, pieces, listing.sizes)
            if not is_file:
                self._waiting = chain(iter(top.pieces), pieces)
            header = top.header
            self.lengths: Mapping[str, int] = listing.sizes or header.lengths
            self._layout = read_layout(top, self.lengths, listing)
            if not self.lengths:
                raise InputError(
                    f"has no sizes in its header. Give them with {flag('chromsizes')}."
                )
            self._distinct = compare_sizes(header.lengths, self.lengths)
        self.assembly = header.assembly
        one_assembly = None if listing.assembly else header.assembly
        self._expected = JoinedHeaders(one_assembly, bool(listing.sizes), header.declares_pairs)

    @property
    def binsize(self) -> int | None:
        """The size of the bins, if it is a table of pixels that shows them."""
        return self._layout.binsize

    def heading(self) -> Heading:
        if self.binning.bins > MAX_BINS:
            raise InputError(
                f"would have over {MAX_BINS:,} bins at {self.binning.size:,} bp, the limit. A list "
                "is binned at the largest size that divides all the resolutions.",
                self.address,
            )
        return Heading(self.binning.genome, {ASSEMBLY: self.assembly or UNKNOWN_ASSEMBLY})

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        with Sorter(bins, room) as sorter:
            facts = self.pour(sorter, threads)
            level = sorter.level(threads)
        yield Loaded(level, level.extents, facts=facts)

    def pour(self, sorter: Sorter, threads: ThreadPool) -> Facts:
        layout = self._binned_layout()
        binning = self.binning
        room = sorter.room
        threads.progress.stage("reading", self._stamp.size if self._stamp else None, "bytes")
        with naming(self.address), _reading(), ExitStack() as stack:
            pieces = skipping(self._waiting or self._reopened(stack), layout.start.offset)
            scored, per_byte = None, PER_PIECE_BYTE
            if layout.places.score != ABSENT:
                scored = ScoredRows(layout, binning, sorter, self._listing.zero_based)
                stack.enter_context(scored)
                per_byte = PER_SCORED_PIECE_BYTE
            spellings = binning.spellings(self._distinct)
            scan = Scan(self.address, layout, self._expected, binning, spellings, sorter, scored)
            scan.read(pieces, threads, min(room.nproc, 1 + room.resident // (per_byte * PIECE)))
            if scored:
                scored.pour(threads)
                scan.tally[parser.MOVED] = scored.moved
            return {"inputs": [self._account(scan, threads.progress)]}

    def _open(self, stack: ExitStack) -> BinaryIO:
        if str(self.address.path) != "-":
            return stack.enter_context(self.address.path.open("rb"))
        if sys.stdin is None or sys.stdin.closed:
            raise InputError("standard input is closed. Pipe a list into it, or name a file.")
        return sys.stdin.buffer

    def _reopened(self, stack: ExitStack) -> Iterator[Piece]:
        file = self._open(stack)
        if stamp(self.address.path) != self._stamp:
            raise InputError("has changed since its header was read. Wait until it is written.")
        file.seek(0)  # On macOS, a file under /dev/fd shares its place with the first reading.
        return read_pieces(file)

    def _binned_layout(self) -> PairsLayout:
        """The midpoint of a contig's last bin may lie past its end. `ScoredRows` looks closer."""
        layout = self._layout
        if not layout.format.pixels or layout.places.end1 != ABSENT:
            return layout
        overhang = layout.rules.overhang + max(layout.binsize or 0, self.binning.size)
        return layout._replace(rules=layout.rules._replace(overhang=overhang))

    def _account(self, scan: Scan, progress: Progress) -> dict[str, Any]:
        dropped = dict(zip(parser.CAUSES, scan.tally.tolist(), strict=False))
        rows = sum(dropped.values())
        kept = dropped.pop("kept")
        unknown = dropped["unknown_contig"]
        if unknown and not kept:
            raise (AllDropped if unknown <= MAX_STRAY_ROWS else InputError)(
                "no row lies on contigs that have a size. The list has "
                f"{scan.unknown_example!r}, and the sizes have {self.binning.names[0]!r}. "
                + (self._layout.advice or "Spell them alike.")
            )
        if not kept:
            causes = ", ".join(f"{name} {count:,}" for name, count in dropped.items() if count)
            advice = f" Lower {flag('min_mapq')}." if dropped["low_mapq"] else ""
            raise AllDropped(f"no row is a contact ({causes}).{advice}")
        if unknown:
            progress.warn(
                f"{self.address}: dropped {unknown:,} of {rows:,} rows, on contigs that have no "
                f"size, such as {scan.unknown_example!r}."
            )
        return {
            "input": self.address.path.name,
            "rows": rows,
            "kept": kept,
            "format": self._layout.format.name,
            "moved_to_end": int(scan.tally[parser.MOVED]),
            "dropped": dropped,
        }


class EmptyList(Poured):
    """A list with no rows. It takes the bins of the others, and raises its error when read."""

    binning: Binning
    assembly: str | None = None

    def __init__(self, address: Address, error: NoContacts) -> None:
        self.address = address
        self.error = error.with_traceback(None)

    def heading(self) -> Heading:
        return Heading(self.binning.genome, {ASSEMBLY: self.assembly or UNKNOWN_ASSEMBLY})

    def load(self, bins: int, room: Room, threads: ThreadPool) -> NoReturn:
        raise self.error

    def pour(self, sorter: Sorter, threads: ThreadPool) -> NoReturn:
        raise self.error


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, HicBalanceError):
            raise
        raise InputError(f"cannot be read ({cause(error)}).") from error
