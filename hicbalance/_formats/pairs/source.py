"""A pairs file as the source of a new map. Its rows are parsed on threads, sorted and summed."""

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
from hicbalance._formats.pairs import parser
from hicbalance._formats.pairs.contigs import Binning, case_sensitive_names, require_same_sizes
from hicbalance._formats.pairs.detection import PairsOptions
from hicbalance._formats.pairs.formats import ABSENT
from hicbalance._formats.pairs.joined import FirstPart
from hicbalance._formats.pairs.pieces import PIECE_BYTES, TextPiece, read_pieces, skip_bytes
from hicbalance._formats.pairs.preview import Preview
from hicbalance._formats.pairs.row_layout import PairsLayout, read_layout
from hicbalance._formats.pairs.scan import Scan
from hicbalance._formats.pairs.scored import ScoredRows
from hicbalance._formats.safe import stamp
from hicbalance._formats.sources import (
    ASSEMBLY,
    UNKNOWN_ASSEMBLY,
    Facts,
    Loaded,
    MapMetadata,
    Summable,
)
from hicbalance._progress import Progress
from hicbalance._threads import ThreadPool

# A thread holds so many bytes per byte of text: the text as it is inflated and joined, and keys.
MEMORY_PER_TEXT_BYTE = 5
# Rows with a count are short, and each is held as several numbers.
MEMORY_PER_SCORED_TEXT_BYTE = 16
# A failed cell may have all its few rows on scaffolds. If a file has more rows than this and none
# is on a known contig, its contigs are spelled differently.
MAX_STRAY_ROWS = 20


class PairsSource(Summable):
    """A pairs file. Its beginning is read at once, and the rest when it is loaded or poured.

    Until then a file is closed, since thousands may wait, but a pipe stays open. The caller sets
    `binning` before using it as a `Source`, and may replace `lengths` by an equal table so that
    many files share one.
    """

    binning: Binning

    def __init__(
        self,
        address: Address,
        options: PairsOptions,
        closer: ExitStack,
        stream: BinaryIO | None = None,
    ) -> None:
        """A `stream` is read like a pipe, and `address` then only names it."""
        self.address = address
        self._options = options
        self._piped_pieces: Iterator[TextPiece] | None = None
        with naming(address), _reading(), ExitStack() as opened:
            is_file = not stream and not self._is_standard_input and address.path.is_file()
            self._stamp = stamp(address.path) if is_file else None
            file = stream or self._open(opened if is_file else closer)
            pieces = read_pieces(file)
            preview = Preview(address, pieces, options.sizes)
            if not is_file:
                # The iterator lets go of the pieces that were previewed once they are parsed.
                self._piped_pieces = chain(iter(preview.pieces), pieces)

            header = preview.header
            self.lengths: Mapping[str, int] = options.sizes or header.lengths
            self._layout = read_layout(preview, self.lengths, options)
            if not self.lengths:
                raise InputError(
                    f"has no sizes in its header. Give them with {flag('chromsizes')}."
                )
            require_same_sizes(header.lengths, self.lengths)
        self.assembly = header.assembly
        self._case_sensitive = case_sensitive_names(header.lengths, self.lengths)
        self._declares_pairs = header.declares_pairs
        # With --assembly, the headers of joined files may name any assembly.
        self._required_assembly = None if options.assembly else header.assembly

    @property
    def binsize(self) -> int | None:
        """The bin size, if this is a table of pixels whose first rows show one."""
        return self._layout.binsize

    @property
    def _is_standard_input(self) -> bool:
        return str(self.address.path) == "-"

    def heading(self) -> MapMetadata:
        if self.binning.bins > MAX_BINS:
            raise InputError(
                f"would have over {MAX_BINS:,} bins at {self.binning.size:,} bp, the limit. A "
                "pairs file is binned at the largest size that divides all the resolutions.",
                self.address,
            )
        return _heading(self.binning, self.assembly)

    @contextmanager
    def load(self, bins: int, room: Room, threads: ThreadPool) -> Iterator[Loaded]:
        with Sorter(bins, room) as sorter:
            facts = self.add_to(sorter, threads)
            level = sorter.level(threads)
        yield Loaded(level, level.extents, facts=facts)

    def add_to(self, sorter: Sorter, threads: ThreadPool) -> Facts:
        layout = self._layout_for_binning()
        first_part = FirstPart(
            layout=layout,
            lengths=self.binning.lengths,
            sizes_are_given=bool(self._options.sizes),
            assembly=self._required_assembly,
            declares_pairs=self._declares_pairs,
        )
        file_bytes = self._stamp.size if self._stamp else None
        threads.progress.stage("reading", file_bytes, "bytes")
        with naming(self.address), _reading(), ExitStack() as stack:
            pieces = self._piped_pieces or self._reopen(stack)
            pieces = skip_bytes(pieces, layout.first_line.offset)
            scored = None
            if layout.places.score != ABSENT:
                scored = ScoredRows(layout, self.binning, sorter, self._options.zero_based)
                stack.enter_context(scored)
            spellings = self.binning.spellings(self._case_sensitive)
            scan = Scan(self.address, first_part, self.binning, spellings, sorter, scored)
            scan.read(pieces, threads, _affordable_readers(sorter.room, layout))
            if scored:
                scored.add_to(threads)
                scan.tally[parser.MOVED] = scored.moved
            return {"inputs": [self._summarise(scan, threads.progress)]}

    def _open(self, stack: ExitStack) -> BinaryIO:
        if not self._is_standard_input:
            return stack.enter_context(self.address.path.open("rb"))
        if sys.stdin is None or sys.stdin.closed:
            raise InputError("standard input is closed. Pipe a pairs file into it, or name one.")
        return sys.stdin.buffer

    def _reopen(self, stack: ExitStack) -> Iterator[TextPiece]:
        file = self._open(stack)
        if stamp(self.address.path) != self._stamp:
            raise InputError("has changed since its header was read. Wait until it is written.")
        file.seek(0)  # On macOS, a file under /dev/fd keeps its offset from the first reading.
        return read_pieces(file)

    def _layout_for_binning(self) -> PairsLayout:
        """Let the parser accept the midpoint of a contig's last bin, which may lie past its end.

        `ScoredRows` checks such positions again, once it knows the bins.
        """
        layout = self._layout
        if not layout.format.has_pixels or layout.places.end1 != ABSENT:
            return layout
        binsize = max(layout.binsize or 0, self.binning.size)
        rules = layout.rules._replace(overhang=layout.rules.overhang + binsize)
        return layout._replace(rules=rules)

    def _summarise(self, scan: Scan, progress: Progress) -> dict[str, Any]:
        """Return what became of the rows. Raise if none was kept, and warn of unknown contigs."""
        dropped = dict(zip(parser.FATE_NAMES, scan.tally.tolist(), strict=False))
        rows = sum(dropped.values())
        kept = dropped.pop("kept")
        if not kept:
            raise self._lack_of_contacts(scan, dropped)
        unknown = dropped["unknown_contig"]
        if unknown:
            progress.warn(
                f"{self.address}: dropped {unknown:,} of {rows:,} rows, on contigs that have no "
                f"size, such as {scan.first_unknown_contig!r}."
            )
        return {
            "input": self.address.path.name,
            "rows": rows,
            "kept": kept,
            "format": self._layout.format.name,
            "moved_to_end": int(scan.tally[parser.MOVED]),
            "dropped": dropped,
        }

    def _lack_of_contacts(self, scan: Scan, dropped: Mapping[str, int]) -> InputError:
        """Return the error for a file whose rows were all dropped."""
        unknown = dropped["unknown_contig"]
        if unknown:
            advice = self._layout.advice or "Spell them alike."
            message = (
                "no row lies on contigs that have a size. The pairs file has "
                f"{scan.first_unknown_contig!r}, and the sizes have {self.binning.names[0]!r}. "
                f"{advice}"
            )
            return AllDropped(message) if unknown <= MAX_STRAY_ROWS else InputError(message)

        causes = [f"{name} {count:,}" for name, count in dropped.items() if count]
        message = f"no row is a contact ({', '.join(causes)})."
        if dropped["low_mapq"]:
            message += f" Lower {flag('min_mapq')}."
        return AllDropped(message)


class EmptyPairsSource(Summable):
    """A pairs file without rows. It takes the others' bins, and raises its error when read."""

    binning: Binning
    assembly: str | None = None

    def __init__(self, address: Address, error: NoContacts) -> None:
        self.address = address
        self.error = error.with_traceback(None)

    def heading(self) -> MapMetadata:
        return _heading(self.binning, self.assembly)

    def load(self, bins: int, room: Room, threads: ThreadPool) -> NoReturn:
        raise self.error

    def add_to(self, sorter: Sorter, threads: ThreadPool) -> NoReturn:
        raise self.error


def _heading(binning: Binning, assembly: str | None) -> MapMetadata:
    return MapMetadata(binning.genome, {ASSEMBLY: assembly or UNKNOWN_ASSEMBLY})


def _affordable_readers(room: Room, layout: PairsLayout) -> int:
    """Return how many threads may each hold a piece of text."""
    has_scores = layout.places.score != ABSENT
    per_text_byte = MEMORY_PER_SCORED_TEXT_BYTE if has_scores else MEMORY_PER_TEXT_BYTE
    further_readers = room.resident // (per_text_byte * PIECE_BYTES)
    return min(room.nproc, 1 + further_readers)


@contextmanager
def _reading() -> Iterator[None]:
    """Turn the system's errors into an InputError."""
    try:
        yield
    except OSError as error:
        if isinstance(error, HicBalanceError):
            raise
        raise InputError(f"cannot be read ({cause(error)}).") from error
