"""The lines above a list's rows: a header with its keys, or titles of columns."""

import re
from typing import NamedTuple

from hicbalance._formats.lists.formats import Places, cells_of
from hicbalance._formats.sources import known_assembly
from hicbalance._formats.text.columns import plain

# Quotes and commas are what a spreadsheet adds when it saves a header.
_PADDING = ' \t,;"'
_DECLARATION = re.compile(r'(?i)[\s"]*#+\s*pairs\s+format')
_KEY = re.compile(r'[\s"]*#+\s*([A-Za-z_ ]+):(.*)')
_SIZE = re.compile(r'[\s,;"]*([^\s"]+?)[\s,;"]+(\d{1,15})[\s,;"]*')
_SIDE_TITLES = {
    "chrom": "chr(om(osome)?)?|seqnames?",
    "pos": "pos(ition)?|start|(fragment)?mid",
    "end": "end",
}
_TITLES = {
    **{role + side: f"({words}){side}" for role, words in _SIDE_TITLES.items() for side in "12"},
    "pair_type": "(pair)?type",
    "mapq1": "mapq1?",
    "mapq2": "mapq2?",
    "score": "(contact)?counts?|score",
}
_PATTERNS = {role: re.compile(words) for role, words in _TITLES.items()}
COORDINATE_FIELDS = Places._fields[:4]


class ColumnTitles(NamedTuple):
    """A line that names the columns of both contigs and positions."""

    words: list[str]
    places: dict[str, int]  # By the names in `Places`.


class PairsHeader:
    """What the keys of a header say. A line with any other key means nothing."""

    def __init__(self) -> None:
        self.declares_pairs = False
        self.lengths: dict[str, int] = {}
        self.assembly: str | None = None
        self.columns: ColumnTitles | None = None
        self.comment: ColumnTitles | None = None  # A comment without a key that resembles titles.

    def take(self, line: str) -> None:
        """Read a remark. Raise a ValueError if it contradicts an earlier one."""
        keyed = _KEY.match(line)
        if not keyed:
            self.declares_pairs |= _DECLARATION.match(line) is not None
            self.comment = read_titles(line.lstrip(' \t"#')) or self.comment
            return
        key = keyed[1].replace("_", "").replace(" ", "").lower()
        value = keyed[2]
        if key in ("chromsize", "chromosome"):
            self._take_size(value)
        elif key == "genomeassembly":
            self.assembly = known_assembly(value.strip(_PADDING)) or self.assembly
        elif key == "columns":
            self.columns = read_titles(value.strip(_PADDING))

    def _take_size(self, value: str) -> None:
        size = _SIZE.fullmatch(value)
        if not size:
            return
        name = size[1]
        length = int(size[2])
        if self.lengths.setdefault(name, length) != length or not length:
            raise ValueError(f"{name!r} is given no size, or a second one")


def read_titles(line: str) -> ColumnTitles | None:
    """Find the columns that a line names, if it names all four coordinates."""
    # A title may hold a space, unless the line parts its titles by spaces.
    for cells in (cells_of(line), re.split(r'[\s,;"]+', line.strip(' \t"'))):
        words = [plain(cell) for cell in cells]
        places = _find_roles(words)
        if places.keys() >= set(COORDINATE_FIELDS):
            return ColumnTitles(words, places)
    return None


def _find_roles(words: list[str]) -> dict[str, int]:
    places = {}
    for role, pattern in _PATTERNS.items():
        found = [place for place, word in enumerate(words) if pattern.fullmatch(word)]
        # A position is preferred to the start of its fragment, and a count to a score.
        found.sort(key=lambda place: words[place].startswith(("start", "score")))
        if found:
            places[role] = found[0]
    return places
