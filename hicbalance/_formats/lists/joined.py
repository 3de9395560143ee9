"""Checks for pairs files that were joined with `cat`: later parts must agree with the first."""

from typing import NamedTuple

from hicbalance._errors import flag
from hicbalance._formats.lists.formats import Sizes, cells_of, has_positions
from hicbalance._formats.lists.header import PairsHeader, read_titles
from hicbalance._formats.lists.row_layout import PairsLayout, is_row_with_hash
from hicbalance._formats.text.lines import is_remark


class FirstPart(NamedTuple):
    """What the header and titles of a later part must agree with."""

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
