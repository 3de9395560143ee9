"""Which column of a table holds the profile for `--targets`."""

import re
from collections.abc import Sequence
from functools import partial

from hicbalance._errors import flag
from hicbalance._formats.text.columns import TableColumn, Titles, is_word, plain

_VALUE = re.compile(r"(data)?value|targets?")
_COPIES = re.compile(r"(total)?(cn|copynumber)|tcn|n?copies")
_UNTITLED = re.compile(r"(v|x|col|column)?\d+")
# Labels, sizes and logarithms: numbers that row sums should not follow unless that is asked for.
_NO_PROFILE = re.compile(
    r"|x|n|rn|row(names?)?|index|unnamed\d+|(sample|seg|segment|bin|row|region|gene)?(id|name)?"
    r"|sample|gene|bin|segment|strand|width|length|size|(n|num)?(probes|marks?|markers|bins)"
    r"|weight|gc|p(val|value)|.*log(2|r).*|lrr|seg(ment)?mean"
)


def value_column(asked: str | int | None) -> TableColumn:
    """Describe the column with that title or number, or else the one that the header suggests."""
    choose = _suggested if asked is None else partial(_asked, str(asked).strip())
    advice = f" ({flag('targets_column')} chooses another column)"
    return TableColumn("value", float, ("datavalue",), choose=choose, advice=advice)


def _asked(asked: str, header: Titles, taken: Sequence[int]) -> int:
    listed = header.listed() if header.titles else f"It has no header and {len(header.row)} columns"
    if asked.isdecimal():
        width = max(len(header.titles), len(header.row))
        found = [int(asked) - 1] if 0 < int(asked) <= width else []
        if found and asked in header.titles and header.titles.index(asked) != found[0]:
            raise ValueError(
                f"{flag('targets_column', asked)} is the title of one column and the number of "
                "another. Give the values' column a name, and choose that"
            )
    else:
        exact = [at for at, title in enumerate(header.titles) if title == asked]
        found = exact or [at for at, word in enumerate(header.words) if word == plain(asked) != ""]
    if len(found) != 1:
        fault = f"fits {len(found)} columns" if found else "fits no column"
    elif found[0] in taken:
        fault = "is a column of coordinates"
    else:
        return found[0]
    raise ValueError(
        f"{flag('targets_column')} {asked!r} {fault}. {listed}. "
        "Give the number of the values' column"
    )


def _suggested(header: Titles, taken: Sequence[int]) -> int:
    words = {at: word for at, word in enumerate(header.words) if at not in taken}
    after = max(taken) + 1
    if after not in words:
        # Nothing but labels has a title, as in a BED file's header over a bedGraph's rows.
        if all(map(_NO_PROFILE.fullmatch, words.values())) and (
            after < len(header.row) or not words
        ):
            return after
    elif all(_UNTITLED.fullmatch(word) for word in words.values() if word):
        return after
    text = {at for at, field in enumerate(header.row) if is_word(field)}
    numbers = [at for at in words if not _NO_PROFILE.fullmatch(words[at])]
    if len(numbers) > 1:
        numbers = [at for at in numbers if at not in text]
    values = [at for at in words if _VALUE.fullmatch(words[at])]
    # A caller may give several copy numbers: raw and corrected, or one an allele.
    copies = [at for at in numbers if _COPIES.fullmatch(words[at]) or "copynumber" in words[at]]
    for found in (values, copies, numbers):
        if len(found) == 1 and (found is not copies or _COPIES.fullmatch(words[found[0]])):
            return found[0]
        if len(found) > 1:
            break
    raise ValueError(
        f"the header does not tell which column is the profile. {header.listed()}. "
        "Choose one that is proportional to copy number, not a log ratio, with "
        f"{flag('targets_column')}"
    )
