"""Checks for pairs files that were joined with `cat`: later parts must agree with the first."""

from typing import NamedTuple

from hicbalance._errors import flag
from hicbalance._formats.pairs import parser
from hicbalance._formats.pairs.formats import (
    BEDPE,
    BG2,
    PAIRS_FORMATS,
    Format,
    RowFields,
    Sizes,
    cell_at,
    cells_of,
    has_positions,
    is_number,
    is_on_contigs,
    shape_of,
)
from hicbalance._formats.pairs.header import PairsHeader, read_titles
from hicbalance._formats.pairs.row_layout import GIVE_SEPARATELY, PairsLayout, is_row_with_hash
from hicbalance._formats.text.lines import is_remark


class FirstPart(NamedTuple):
    """What the header, titles and rows of a later part must agree with."""

    layout: PairsLayout
    lengths: Sizes
    sizes_are_given: bool  # With --chromsizes, a later part may have further contigs.
    assembly: str | None  # It is None if any assembly will do.
    declares_pairs: bool

    def is_row(self, line: str) -> bool:
        """Tell a row from a line of a later header. Raise a ValueError if that line disagrees."""
        places = self.layout.places
        if line in self.layout.title_lines:
            return False
        if is_remark(line) and not is_row_with_hash(line, places):
            self._require_same_header(line)
            return False
        if has_positions(cells_of(line), places):
            return True
        titles = read_titles(line)
        if titles:
            self.layout.require_same_columns(titles)
        return titles is None

    def require_same_format(self, cells: RowFields, spellings: Sizes) -> None:
        """Raise a ValueError for a row of another format, which would be dropped or miscounted."""
        other = self._other_format(cells, spellings)
        if not other:
            return
        name = self.layout.format.name
        described = f"{other.name}, with a count" if other.has_pixels else other.name
        raise ValueError(
            f"the row has the format {described}, and the first rows have {name}. "
            f"{GIVE_SEPARATELY} or, if all rows are {name}, give {flag('format', name)}"
        )

    def _other_format(self, cells: RowFields, spellings: Sizes) -> Format | None:
        places = self.layout.places
        others = self.layout.other_formats
        count_place = self.layout.rules.count_place
        if is_on_contigs(cells, places, spellings):
            if not is_number(cell_at(cells, count_place)):
                return None
            candidates = [entry for entry in others if entry.places.score == count_place]
        else:
            # A leading point is a read's name if a contig follows, whatever the row's shape.
            if others and cell_at(cells, 0) == ".":
                others = PAIRS_FORMATS
            candidates = [each for each in others if is_on_contigs(cells, each.places, spellings)]
        if not candidates:
            return None
        shape = shape_of(cells)
        return next((entry for entry in candidates if entry.fits(shape)), None)

    def _require_same_header(self, line: str) -> None:
        later = PairsHeader()
        later.take(line)
        for name, length in later.lengths.items():
            self._require_same_size(name, length)
        if later.assembly:
            self._require_same_assembly(later.assembly)
        if later.columns:
            self.layout.require_same_columns(later.columns)
        elif later.comment_titles and self.layout.titles and not self.declares_pairs:
            self.layout.require_same_columns(later.comment_titles)

    def _require_same_size(self, name: str, length: int) -> None:
        if self.lengths.get(name, length) != length:
            raise ValueError(f"{name!r} has a size, and gets a second one: assemblies are mixed")
        if name not in self.lengths and not self.sizes_are_given:
            raise ValueError(
                f"the first header lacks {name!r}. Name the contigs to keep with "
                f"{flag('chromsizes')}"
            )

    def _require_same_assembly(self, assembly: str) -> None:
        if self.assembly and assembly.lower() != self.assembly.lower():
            raise ValueError(
                f"the assembly is {assembly!r} from here on, and was {self.assembly!r}. "
                f"If they are one, name it with {flag('assembly')}"
            )


def require_same_intervals(fate: int) -> None:
    """Raise a ValueError if the parser has found BEDPE's reads and bg2's bins in one file."""
    if fate == parser.BINS_AMONG_READS:
        raise ValueError(
            "the intervals here are bins, so column 7 may be a count, but the first rows are not "
            f"all bins of one size. {GIVE_SEPARATELY} or, if each row is one read pair, give "
            f"{flag('format', BEDPE.name)}"
        )
    if fate == parser.READS_AMONG_BINS:
        raise ValueError(
            "the intervals here are not bins like the first rows', so column 7 may not be a count. "
            f"{GIVE_SEPARATELY} or, if it always is one, give {flag('format', BG2.name)}"
        )
