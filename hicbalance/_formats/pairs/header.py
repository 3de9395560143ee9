"""The lines above the rows of a pairs file: a header of keys and values, or column titles."""

import re
from typing import NamedTuple

from hicbalance._formats.pairs.formats import FieldColumns, cells_of
from hicbalance._formats.sources import known_assembly
from hicbalance._formats.text.columns import plain_title

COORDINATE_FIELDS = ("chrom1", "pos1", "chrom2", "pos2")

# A spreadsheet adds quotes and commas when it saves a header, so all these patterns allow them.
_PADDING = ' \t,;"'
_DECLARATION = re.compile(r'(?i)[\s"]*#+\s*pairs\s+format')
_KEY_AND_VALUE = re.compile(r'[\s"]*#+\s*(?P<key>[A-Za-z_ ]+):(?P<value>.*)')
_NAME_AND_LENGTH = re.compile(r'[\s,;"]*(?P<name>[^\s"]+?)[\s,;"]+(?P<length>\d{1,15})[\s,;"]*')
_ANY_SEPARATOR = re.compile(r'[\s,;"]+')

_CONTIG_TITLE = "(chr(om(osome)?)?|seqnames?)"
_POSITION_TITLE = "(pos(ition)?|start|(fragment)?mid)"
# The titles that each field of `FieldColumns` may have, in lower case and without punctuation.
_FIELD_TITLES = {
    "chrom1": re.compile(f"{_CONTIG_TITLE}1"),
    "chrom2": re.compile(f"{_CONTIG_TITLE}2"),
    "pos1": re.compile(f"{_POSITION_TITLE}1"),
    "pos2": re.compile(f"{_POSITION_TITLE}2"),
    "end1": re.compile("end1"),
    "end2": re.compile("end2"),
    "pair_type": re.compile("(pair)?type"),
    "mapq1": re.compile("mapq1?"),
    "mapq2": re.compile("mapq2?"),
    "score": re.compile("(contact)?counts?|score"),
}


class ColumnTitles(NamedTuple):
    """A line that names the columns of both contigs and both positions."""

    words: list[str]  # Each title, in lower case and without punctuation.
    named: dict[str, int]  # The column of each field of `FieldColumns` that has a title.

    @property
    def places(self) -> FieldColumns:
        return FieldColumns(**self.named)


class PairsHeader:
    """What a header says about sizes, assembly and columns. Any other key is ignored."""

    def __init__(self) -> None:
        self.declares_pairs = False  # Whether it has the line "## pairs format".
        self.lengths: dict[str, int] = {}
        self.assembly: str | None = None
        self.columns: ColumnTitles | None = None  # The titles after "#columns:".
        self.comment_titles: ColumnTitles | None = None  # Titles in a comment that has no key.

    def take(self, line: str) -> None:
        """Read one line of the header. Raise a ValueError if it contradicts an earlier one."""
        keyed = _KEY_AND_VALUE.match(line)
        if not keyed:
            self._take_comment(line)
            return
        key = keyed["key"].replace("_", "").replace(" ", "").lower()
        value = keyed["value"]
        if key in ("chromsize", "chromosome"):
            self._take_size(value)
        elif key == "genomeassembly":
            self.assembly = known_assembly(value.strip(_PADDING)) or self.assembly
        elif key == "columns":
            self.columns = read_titles(value.strip(_PADDING))

    def _take_comment(self, line: str) -> None:
        if _DECLARATION.match(line):
            self.declares_pairs = True
        titles = read_titles(line.lstrip(' \t"#'))
        if titles:
            self.comment_titles = titles

    def _take_size(self, value: str) -> None:
        size = _NAME_AND_LENGTH.fullmatch(value)
        if not size:
            return
        name = size["name"]
        length = int(size["length"])
        if not length:
            raise ValueError(f"the header gives {name!r} the size 0. Correct the line")
        if self.lengths.setdefault(name, length) != length:
            raise ValueError(f"{name!r} has a size, and gets a second one here. Keep one of them")


def read_titles(line: str) -> ColumnTitles | None:
    """Find the columns that a line names, if it names all four coordinates."""
    # A title may hold a space, so the line is split at every space only if the usual split fails.
    usual_split = cells_of(line)
    finest_split = _ANY_SEPARATOR.split(line.strip(' \t"'))
    for cells in (usual_split, finest_split):
        words = [plain_title(cell) for cell in cells]
        named = _named_fields(words)
        if all(field in named for field in COORDINATE_FIELDS):
            return ColumnTitles(words, named)
    return None


def _named_fields(words: list[str]) -> dict[str, int]:
    named = {}
    for field, pattern in _FIELD_TITLES.items():
        matching = [place for place, word in enumerate(words) if pattern.fullmatch(word)]
        # A position is preferred to the start of its fragment, and a count to a score.
        matching.sort(key=lambda place: words[place].startswith(("start", "score")))
        if matching:
            named[field] = matching[0]
    return named
