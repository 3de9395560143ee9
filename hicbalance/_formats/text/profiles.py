"""Choosing the column of a table that holds the copy-number profile for `--targets`."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from hicbalance._errors import flag
from hicbalance._formats.text.columns import TableColumn, Titles, is_word, plain_title

_VALUE_TITLE = re.compile(r"(data)?value|targets?")
_COPY_NUMBER_TITLE = re.compile(r"(total)?(cn|copynumber)|tcn|n?copies")
# R, pandas and spreadsheets make up such titles for columns that have none.
_AUTOMATIC_TITLE = re.compile(r"(v|x|col|column)?\d+")
# Labels, sizes and logarithms are numbers too, but row sums should follow them only on request.
_NON_PROFILE_TITLE = re.compile(
    r"|x|n|rn|row(names?)?|index|unnamed\d+|(sample|seg|segment|bin|row|region|gene)?(id|name)?"
    r"|sample|gene|bin|segment|strand|width|length|size|(n|num)?(probes|marks?|markers|bins)"
    r"|weight|gc|p(val|value)|.*log(2|r).*|lrr|seg(ment)?mean"
)


def value_column(requested: str | int | None) -> TableColumn:
    """Describe the column with that title or number, or else the one that the header suggests."""
    choose: Callable[[Titles, Sequence[int]], int]
    if requested is None:
        choose = _suggested_place
    else:
        choose = partial(_requested_place, str(requested).strip())
    advice = f" ({flag('targets_column')} chooses another column)"
    return TableColumn("value", float, ("datavalue",), choose=choose, advice=advice)


def _requested_place(requested: str, header: Titles, coordinates: Sequence[int]) -> int:
    if requested.isdecimal():
        places = _places_by_number(requested, header)
    else:
        places = _places_by_title(requested, header)

    if not places:
        fault = "fits no column"
    elif len(places) > 1:
        fault = f"fits {len(places)} columns"
    elif places[0] in coordinates:
        fault = "is a column of coordinates"
    else:
        return places[0]

    if header.titles:
        columns = header.describe()
    else:
        columns = f"It has no header and {len(header.row)} columns"
    raise ValueError(
        f"{flag('targets_column')} {requested!r} {fault}. {columns}. "
        "Give the number of the values' column"
    )


def _places_by_number(number: str, header: Titles) -> list[int]:
    place = int(number) - 1
    width = max(len(header.titles), len(header.row))
    if not 0 <= place < width:
        return []
    if number in header.titles and header.titles.index(number) != place:
        raise ValueError(
            f"{flag('targets_column', number)} is the title of one column and the number of "
            "another. Give the values' column a name, and choose that"
        )
    return [place]


def _places_by_title(title: str, header: Titles) -> list[int]:
    """Find a title as it is spelled, or else without regard to case and punctuation."""
    exact = [place for place, other in enumerate(header.titles) if other == title]
    word = plain_title(title)
    if exact or not word:
        return exact
    return [place for place, other in enumerate(header.words) if other == word]


def _suggested_place(header: Titles, coordinates: Sequence[int]) -> int:
    words = {place: word for place, word in enumerate(header.words) if place not in coordinates}
    after_coordinates = max(coordinates) + 1
    if _is_plain_bedgraph(header, words, after_coordinates):
        return after_coordinates
    place = _place_by_meaning(header, words)
    if place is None:
        raise ValueError(
            f"the header does not tell which column is the profile. {header.describe()}. "
            "Choose one that is proportional to copy number, not a log ratio, with "
            f"{flag('targets_column')}"
        )
    return place


def _is_plain_bedgraph(header: Titles, words: dict[int, str], value_place: int) -> bool:
    """Tell whether no title speaks against taking the column after the coordinates."""
    if not words:
        return True
    if value_place in words:
        return all(_AUTOMATIC_TITLE.fullmatch(word) for word in words.values() if word)
    # The values have no title, as when a BED file's header stands over a bedGraph's rows.
    has_values = value_place < len(header.row)
    return has_values and all(_NON_PROFILE_TITLE.fullmatch(word) for word in words.values())


def _place_by_meaning(header: Titles, words: dict[int, str]) -> int | None:
    """Return the only column of values, or else of copy numbers, or else of any usable numbers."""
    values = [place for place, word in words.items() if _VALUE_TITLE.fullmatch(word)]
    if values:
        return values[0] if len(values) == 1 else None

    usable = [place for place, word in words.items() if not _NON_PROFILE_TITLE.fullmatch(word)]
    if len(usable) > 1:
        text_places = {place for place, field in enumerate(header.row) if is_word(field)}
        usable = [place for place in usable if place not in text_places]

    # A copy-number caller may write several: raw and corrected, or one per allele.
    totals = [place for place in usable if _COPY_NUMBER_TITLE.fullmatch(words[place])]
    related = [place for place in usable if place in totals or "copynumber" in words[place]]
    if len(related) > 1:
        return None
    if totals:
        return totals[0]
    return usable[0] if len(usable) == 1 else None
