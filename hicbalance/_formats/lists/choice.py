"""Choosing a list's format and columns, from its header, its first rows and the options."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.lists.formats import (
    ABSENT,
    BEDPE,
    BG2,
    COLUMNS,
    FORMATS,
    PAIRS,
    Format,
    Places,
    Sizes,
    cell_at,
    has_positions,
    is_number,
    is_on_contigs,
)
from hicbalance._formats.lists.grid import sampled_binsize
from hicbalance._formats.lists.header import COORDINATE_FIELDS, ColumnTitles, read_titles
from hicbalance._formats.lists.top import Row, Top
from hicbalance._formats.text.columns import is_word

MAX_COLUMN = 1000  # A greater number in --columns is a slip, and would cost memory.


class Listing(NamedTuple):
    """The options for reading lists."""

    sizes: dict[str, int]  # They are read once for all lists, so that a pipe will do.
    format: str | None = None
    columns: str | None = None
    zero_based: bool = False
    min_mapq: int | None = None
    keep: Sequence[str] = ()
    assembly: str | None = None


def find_titles(top: Top) -> ColumnTitles | None:
    """Return the line that names the columns, if there is one and it fits the first row."""
    header = top.header
    row = top.rows[top.first]
    bare = [read_titles(above.line.text) for above in reversed(top.rows[: top.first])]
    comment = None if header.declares_pairs else header.comment
    for titles in (header.columns, *bare, comment):
        if not titles:
            continue
        readings = [titles]
        if titles is not header.columns and len(row.cells) == len(titles.words) + 1:
            readings.append(_shifted(titles))  # R gives no title to its row names.
        for reading in readings:
            if any(_fits(each, Places(**reading.places)) for each in top.rows[top.first :]):
                return reading
    return None


def _shifted(titles: ColumnTitles) -> ColumnTitles:
    places = {role: place + 1 for role, place in titles.places.items()}
    return ColumnTitles(["", *titles.words], places)


def choose_format(top: Top, titles: ColumnTitles | None, sizes: Sizes, listing: Listing) -> Format:
    """Return an entry of the table, with the places that this list has."""
    rows = top.rows[top.first :]
    if listing.columns is None:
        return _own_format(top, titles, sizes, listing.format)
    places = _numbered_places(listing.columns)
    try:
        found = _own_format(top, titles, sizes, listing.format)
    except InputError:
        found = COLUMNS
    return _renumbered(found, places, rows)


def _own_format(top: Top, titles: ColumnTitles | None, sizes: Sizes, name: str | None) -> Format:
    rows = top.rows[top.first :]
    if name:
        return _requested(name, rows, titles)
    if top.header.declares_pairs:
        is_keyed = titles is not None and titles is top.header.columns
        if is_keyed or any(_fits(row, PAIRS.places) for row in rows):
            return _with_titles(PAIRS, titles)
    found = _titled(titles, rows, sizes) if titles else _recognised(rows, sizes)
    if not found:
        advice = columns_advice(rows, sizes) or "It needs two contigs, each with a position."
        raise InputError(
            f"its rows, such as {rows[0].line.text[:80]!r}, have no known format. {advice}"
        )
    return found


def _fits(row: Row, places: Places) -> bool:
    contigs = (cell_at(row.cells, place) for place in (places.chrom1, places.chrom2))
    return has_positions(row.cells, places) and not any(name in ("+", "-") for name in contigs)


def _recognised(rows: Sequence[Row], sizes: Sizes) -> Format | None:
    """Take the format of the first row. Where several fit it, the contigs' names decide."""
    shapes = {row.shape for row in rows}
    candidates = []
    for entry in FORMATS:
        fitting = {shape for shape in shapes if re.fullmatch(entry.shape, shape)}
        own = [row for row in rows if row.shape in fitting]
        if not own:
            continue
        alike = [row for row in rows if len(row.cells) == len(own[0].cells)]
        known = sum(is_on_contigs(row.cells, entry.places, sizes) for row in alike)
        if known:
            candidates.append(((0, own[0].line.number, -known), entry, own))
        elif 2 * len(own) >= len(rows):
            candidates.append(((1, 0, -len(own)), entry, own))
    for _, entry, own in sorted(candidates, key=lambda candidate: candidate[0]):
        if not entry.confirms or entry.confirms([row.cells for row in own]):
            return entry
    return None


def _requested(name: str, rows: Sequence[Row], titles: ColumnTitles | None) -> Format:
    variants = [entry for entry in FORMATS if entry.name == name]
    fitting = (entry for entry in variants if re.fullmatch(entry.shape, rows[0].shape))
    entry = next(fitting, variants[-1])
    if entry is COLUMNS and not titles:
        raise OptionError(f"has no titles, so {flag('format', name)} needs {flag('columns')}.")
    titled = _with_titles(entry, titles)
    # In a pairs file, the titles say where the columns are.
    if name not in (COLUMNS.name, PAIRS.name) and titled.places[:4] != entry.places[:4]:
        raise OptionError(
            f"has titles that name other columns than {flag('format', name)} has. Drop that flag."
        )
    return titled


def _titled(titles: ColumnTitles, rows: Sequence[Row], sizes: Sizes) -> Format | None:
    """Take the columns that titles name. Where those are a known format's, it keeps its rules."""
    named = titles.places
    score_title = titles.words[named["score"]] if "score" in named else ""
    has_intervals = {"end1", "end2"} <= named.keys() and "start" in titles.words[named["pos1"]]
    if has_intervals and "count" in score_title:
        return _with_titles(BG2, titles)
    found = _recognised(rows, sizes)
    if not found or found.places[:4] != Places(**named)[:4]:
        found = BEDPE if has_intervals else COLUMNS
    if found is BG2 and not score_title:
        if cell_at(titles.words, BG2.places.score) == "name":
            return _with_titles(BEDPE, titles)
        raise InputError(
            f"its column 7 is not titled count. Give {flag('format', 'bg2')} if it is one, or "
            f"{flag('format', 'bedpe')} if each row is one read pair."
        )
    if found.pixels and not score_title:
        return None  # Numbers under an unknown title may be counts, or distances.
    return _with_titles(found, titles)


def _with_titles(entry: Format, titles: ColumnTitles | None) -> Format:
    if not titles:
        return entry
    named = dict(titles.places)
    if entry.places.end1 == ABSENT:
        named.pop("end1", None)
        named.pop("end2", None)
    if entry is BEDPE:
        named.pop("score", None)
    if Places(**named)[:4] == entry.places[:4]:
        places = entry.places._replace(**named)
    else:
        places = Places(**named)
    pixels = places.score != ABSENT and entry.name != PAIRS.name
    return entry._replace(places=places, pixels=pixels)


def _numbered_places(columns: str) -> Places:
    words = re.split(r"[\s,]+", columns.strip())
    numbers = [int(word) for word in words if word.isdecimal()]
    is_complete = len(set(numbers)) == len(words) and len(words) in (4, 5)
    if not is_complete or min(numbers) < 1 or max(numbers) > MAX_COLUMN:
        raise OptionError(
            f"{flag('columns')} takes the numbers, from 1, of the columns chrom1, pos1, chrom2 and "
            f"pos2, and of any score, as in 2,3,4,5. It is {columns!r}."
        )
    return Places(*(number - 1 for number in numbers))


def _renumbered(entry: Format, chosen: Places, rows: Sequence[Row]) -> Format:
    """Take the user's columns. A known format keeps its filters, and a table its counts."""
    own, score = entry.places, chosen.score
    same_contigs = {own.chrom1, own.chrom2} == {chosen.chrom1, chosen.chrom2}
    same_positions = {own.pos1, own.pos2} == {chosen.pos1, chosen.pos2}
    if score == ABSENT and entry.pixels and same_contigs:
        cells = [row.cells for row in rows]
        if entry.name == BG2.name or sampled_binsize(cells, own):
            score = own.score
    if same_contigs and entry.name == BG2.name:
        places = own  # Either end of a bin stands for that bin.
    elif not same_contigs or (own.end1 != ABSENT and not same_positions):
        entry, places = COLUMNS, chosen
    elif same_positions:
        places = own
    else:
        places = own._replace(**dict(zip(COORDINATE_FIELDS, chosen, strict=False)))
    pixels = score != ABSENT and entry.name != PAIRS.name
    return entry._replace(places=places._replace(score=score), pixels=pixels)


def columns_advice(rows: Sequence[Row], sizes: Sizes, taken: Places | None = None) -> str:
    """Say how to number the columns, if the rows show two contigs and other ones than `taken`."""

    def is_mostly(place: int, test: Callable[[str], bool]) -> bool:
        return 2 * sum(test(cell_at(row.cells, place)) for row in rows) > len(rows)

    width = min(len(rows[0].cells), MAX_COLUMN)
    numbers = [place for place in range(width) if is_mostly(place, is_number)]
    before_numbers = [place - 1 for place in numbers if place]
    if sizes:
        contigs = [place for place in before_numbers if is_mostly(place, sizes.__contains__)]
    else:
        contigs = [place for place in before_numbers if is_mostly(place, is_word)]
    if len(contigs) != 2 or contigs[1] == contigs[0] + 1:
        return ""
    places = (contigs[0], contigs[0] + 1, contigs[1], contigs[1] + 1)
    if taken and places == taken[:4]:
        return ""
    spelled = ",".join(str(place + 1) for place in places)
    advice = f"Its contigs and positions seem to be those of {flag('columns', spelled)}."
    if max(numbers) > places[-1]:
        advice += " If a row has a count, add the number of that column."
    return advice
