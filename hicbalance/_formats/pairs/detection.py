"""Choosing the format and columns of a pairs file, from its header, first rows and the options."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hicbalance._errors import InputError, OptionError, flag
from hicbalance._formats.pairs.formats import (
    ABSENT,
    BEDPE,
    BG2,
    COLUMNS,
    PAIRS,
    PAIRS_FORMATS,
    FieldColumns,
    Format,
    Sizes,
    cell_at,
    has_positions,
    is_number,
    is_on_contigs,
)
from hicbalance._formats.pairs.header import ColumnTitles, read_titles
from hicbalance._formats.pairs.preview import Preview, Row
from hicbalance._formats.pairs.spacing import sampled_binsize
from hicbalance._formats.text.columns import is_word

# A greater number in --columns is a typing error, and the parser would reserve memory for it.
MAX_COLUMN = 1000


class PairsOptions(NamedTuple):
    """The options for reading pairs files."""

    sizes: dict[str, int]  # --chromsizes is read once for all inputs, so that it may be a pipe.
    format: str | None = None
    columns: str | None = None
    zero_based: bool = False
    min_mapq: int | None = None
    keep: Sequence[str] = ()
    assembly: str | None = None


def find_titles(preview: Preview) -> ColumnTitles | None:
    """Return the line that names the columns, if there is one and it fits the rows."""
    header = preview.header
    rows = preview.rows
    if header.columns and _any_fits(rows, header.columns.places):
        return header.columns

    candidates = [read_titles(row.line.text) for row in reversed(preview.rows_above)]
    if not header.declares_pairs:
        candidates.append(header.comment_titles)
    for titles in candidates:
        if not titles:
            continue
        if _any_fits(rows, titles.places):
            return titles
        # R gives no title to its column of row names.
        if len(rows[0].cells) == len(titles.words) + 1:
            shifted = _shifted_right(titles)
            if _any_fits(rows, shifted.places):
                return shifted
    return None


def _shifted_right(titles: ColumnTitles) -> ColumnTitles:
    named = {field: place + 1 for field, place in titles.named.items()}
    return ColumnTitles(["", *titles.words], named)


def _any_fits(rows: Sequence[Row], places: FieldColumns) -> bool:
    """Tell whether some row has numbers where the positions belong, and no strand for a contig."""
    for row in rows:
        contigs = {cell_at(row.cells, places.chrom1), cell_at(row.cells, places.chrom2)}
        if has_positions(row.cells, places) and contigs.isdisjoint(("+", "-")):
            return True
    return False


def choose_format(
    preview: Preview, titles: ColumnTitles | None, sizes: Sizes, options: PairsOptions
) -> Format:
    """Return an entry of the table of formats, with the places that this file has."""
    if options.columns is None:
        return _format_of_file(preview, titles, sizes, options.format)
    chosen = _parse_columns_option(options.columns)
    try:
        entry = _format_of_file(preview, titles, sizes, options.format)
    except InputError:
        entry = COLUMNS
    return _with_chosen_columns(entry, chosen, preview.rows)


def _format_of_file(
    preview: Preview, titles: ColumnTitles | None, sizes: Sizes, requested: str | None
) -> Format:
    """Return the format that applies without --columns."""
    rows = preview.rows
    if requested:
        return _requested_format(requested, rows, titles)
    if preview.header.declares_pairs:
        header_names_columns = titles is not None and titles is preview.header.columns
        if header_names_columns or _any_fits(rows, PAIRS.places):
            return _with_titles(PAIRS, titles)

    entry = _format_by_titles(titles, rows, sizes) if titles else _format_by_shape(rows, sizes)
    if not entry:
        example = rows[0].line.text[:80]
        advice = columns_advice(rows, sizes) or "It needs two contigs, each with a position."
        raise InputError(f"its rows, such as {example!r}, have no known format. {advice}")
    return entry


class _Candidate(NamedTuple):
    entry: Format
    rows: list[Row]  # The rows that have its shape.
    rows_on_contigs: int


def _format_by_shape(rows: Sequence[Row], sizes: Sizes) -> Format | None:
    """Return the format of the first row. If several fit it, the names of the contigs decide."""
    shapes = {row.shape for row in rows}
    on_contigs = []
    by_shape_alone = []
    for entry in PAIRS_FORMATS:
        fitting_shapes = {shape for shape in shapes if entry.fits(shape)}
        fitting = [row for row in rows if row.shape in fitting_shapes]
        if not fitting:
            continue
        width = len(fitting[0].cells)
        equally_wide = [row for row in rows if len(row.cells) == width]
        known = sum(is_on_contigs(row.cells, entry.places, sizes) for row in equally_wide)
        if known:
            on_contigs.append(_Candidate(entry, fitting, known))
        elif 2 * len(fitting) >= len(rows):
            by_shape_alone.append(_Candidate(entry, fitting, known))

    on_contigs.sort(key=lambda each: (each.rows[0].line.number, -each.rows_on_contigs))
    by_shape_alone.sort(key=lambda each: -len(each.rows))
    for candidate in on_contigs + by_shape_alone:
        confirms = candidate.entry.confirms
        if confirms is None or confirms([row.cells for row in candidate.rows]):
            return candidate.entry
    return None


def _requested_format(name: str, rows: Sequence[Row], titles: ColumnTitles | None) -> Format:
    """Return the variant of the format that --format names."""
    variants = [entry for entry in PAIRS_FORMATS if entry.name == name]
    fitting = [entry for entry in variants if entry.fits(rows[0].shape)]
    entry = fitting[0] if fitting else variants[-1]
    if entry is COLUMNS and not titles:
        raise OptionError(f"has no titles, so {flag('format', name)} needs {flag('columns')}.")

    titled = _with_titles(entry, titles)
    titles_may_move_columns = name in (COLUMNS.name, PAIRS.name)
    if titled.places.coordinates != entry.places.coordinates and not titles_may_move_columns:
        raise OptionError(
            f"has titles that name other columns than {flag('format', name)} has. Drop that flag."
        )
    return titled


def _format_by_titles(titles: ColumnTitles, rows: Sequence[Row], sizes: Sizes) -> Format | None:
    """Take the columns that the titles name. If those are a known format's, its rules apply."""
    places = titles.places
    score_title = cell_at(titles.words, places.score)
    has_ends = ABSENT not in (places.end1, places.end2)
    has_intervals = has_ends and "start" in titles.words[places.pos1]
    if has_intervals and "count" in score_title:
        return _with_titles(BG2, titles)

    entry = _format_by_shape(rows, sizes)
    if not entry or entry.places.coordinates != places.coordinates:
        entry = BEDPE if has_intervals else COLUMNS
    if entry is BG2 and not score_title:
        if cell_at(titles.words, BG2.places.score) == "name":
            return _with_titles(BEDPE, titles)
        raise InputError(
            f"its column 7 is not titled count. Give {flag('format', 'bg2')} if it is one, or "
            f"{flag('format', 'bedpe')} if each row is one read pair."
        )
    if entry.has_pixels and not score_title:
        return None  # Numbers under an unknown title may be counts, but also distances.
    return _with_titles(entry, titles)


def _with_titles(entry: Format, titles: ColumnTitles | None) -> Format:
    """Move a format's fields to the columns that the titles name."""
    if not titles:
        return entry
    named = dict(titles.named)
    if entry.places.end1 == ABSENT:
        named.pop("end1", None)
        named.pop("end2", None)
    if entry is BEDPE:
        named.pop("score", None)  # BEDPE's score is not a count.
    if titles.places.coordinates == entry.places.coordinates:
        return _with_places(entry, entry.places._replace(**named))
    return _with_places(entry, FieldColumns(**named))


def _with_places(entry: Format, places: FieldColumns) -> Format:
    # A row with a count is a pixel, except in the 4DN format, where it stays a read pair.
    has_pixels = places.score != ABSENT and entry.name != PAIRS.name
    return entry._replace(places=places, has_pixels=has_pixels)


def _parse_columns_option(columns: str) -> FieldColumns:
    words = re.split(r"[\s,]+", columns.strip())
    numbers = [int(word) for word in words if word.isdecimal()]
    are_distinct_numbers = len(set(numbers)) == len(words)
    are_in_range = all(1 <= number <= MAX_COLUMN for number in numbers)
    if len(words) not in (4, 5) or not are_distinct_numbers or not are_in_range:
        raise OptionError(
            f"{flag('columns')} takes the numbers, from 1, of the columns chrom1, pos1, chrom2 and "
            f"pos2, and of any score, as in 2,3,4,5. It is {columns!r}."
        )
    return FieldColumns(*(number - 1 for number in numbers))


def _with_chosen_columns(entry: Format, chosen: FieldColumns, rows: Sequence[Row]) -> Format:
    """Apply --columns. A known format keeps its filters, and a table of pixels its counts."""
    own = entry.places
    same_contigs = {own.chrom1, own.chrom2} == {chosen.chrom1, chosen.chrom2}
    same_positions = {own.pos1, own.pos2} == {chosen.pos1, chosen.pos2}
    if not same_contigs:
        return _with_places(COLUMNS, chosen)

    is_bg2 = entry.name == BG2.name
    score = chosen.score
    if score == ABSENT and entry.has_pixels:
        cells = [row.cells for row in rows]
        if is_bg2 or sampled_binsize(cells, own):
            score = own.score

    # In bg2, either end of a bin stands for that bin.
    if same_positions or is_bg2:
        return _with_places(entry, own._replace(score=score))
    if own.end1 != ABSENT:
        return _with_places(COLUMNS, chosen._replace(score=score))
    moved = own._replace(
        chrom1=chosen.chrom1, pos1=chosen.pos1, chrom2=chosen.chrom2, pos2=chosen.pos2, score=score
    )
    return _with_places(entry, moved)


def columns_advice(rows: Sequence[Row], sizes: Sizes, in_use: FieldColumns | None = None) -> str:
    """Suggest a value for --columns, if the rows show one that differs from the places `in_use`."""

    def is_mostly(place: int, test: Callable[[str], bool]) -> bool:
        passing = sum(test(cell_at(row.cells, place)) for row in rows)
        return 2 * passing > len(rows)

    def is_contig(cell: str) -> bool:
        return cell in sizes if sizes else is_word(cell)

    width = min(len(rows[0].cells), MAX_COLUMN)
    number_places = [place for place in range(width) if is_mostly(place, is_number)]
    before_numbers = [place - 1 for place in number_places if place > 0]
    contig_places = [place for place in before_numbers if is_mostly(place, is_contig)]
    if len(contig_places) != 2:
        return ""
    chrom1, chrom2 = contig_places
    likely = FieldColumns(chrom1, chrom1 + 1, chrom2, chrom2 + 1)
    if likely.pos1 == likely.chrom2:
        return ""
    if in_use and likely.coordinates == in_use.coordinates:
        return ""

    numbers = ",".join(str(place + 1) for place in likely.coordinates)
    advice = f"Its contigs and positions seem to be those of {flag('columns', numbers)}."
    if max(number_places) > likely.pos2:
        advice += " If a row has a count, add the number of that column."
    return advice
