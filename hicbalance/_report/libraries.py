"""The top of the page: which libraries worked, a row for each, and their curves.

Where a function takes `labels`, they are the names to show, by each specimen's full name.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

from matplotlib.figure import Figure

from hicbalance._balance.display import show_length
from hicbalance._balance.distances import Library
from hicbalance._balance.limits import FAR_SOURCE, GOOD_FAR_SHARE, MIN_FAR_SHARE
from hicbalance._jobs.quality.experiment import describe_concerns
from hicbalance._jobs.quality.facts import RowCounts
from hicbalance._jobs.quality.specimens import Specimen
from hicbalance._progress import printable
from hicbalance._report.axes import FONT_POINTS, log_ticks, style_axes
from hicbalance._report.figures import FIGURE_WIDTH
from hicbalance._report.findings import Tone, evenly_spaced
from hicbalance._report.html_tables import Cell, Table, TableRow
from hicbalance._report.text import all_of, show_if_known, show_percent

# The table lists at most this many samples, which keeps the page small.
MOST_LISTED = 500
# No more curves than this have distinct colours and dashes.
MAX_CURVES = 20
# A sentence counts the samples whose names would take more room than this.
MAX_NAMES_CHARACTERS = 60

# The words and the tone for each kind of concern, with the gravest first.
CONCERN_BADGES = {"poor": "poor", "swapped": "may be swapped", "departs": "departs from its group"}
_CONCERN_TONES: dict[str, Tone] = {"poor": "bad", "swapped": "doubt", "departs": "doubt"}
# These causes of dropped rows have columns of their own.
_CAUSE_TITLES = {"duplicate": "Duplicates", "unmapped": "Unmapped", "low_mapq": "Low MAPQ"}
# This is Okabe and Ito's palette, which colour-blind readers can tell apart.
_CONDITION_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
_CURVE_DASHES = ("-", "--", ":", "-.")


class LibrarySummary(NamedTuple):
    """The box at the top of the page. `reasons` has a label and a sentence for each concern."""

    tone: Tone
    text: str
    reasons: list[tuple[str, str]]


def summarise_libraries(specimens: Sequence[Specimen], labels: Mapping[str, str]) -> LibrarySummary:
    concerned = {}
    reasons = []
    for kind in CONCERN_BADGES:
        concerned[kind] = [specimen for specimen in specimens if specimen.named_as(kind)]
        for specimen in concerned[kind]:
            reasons.append((labels[specimen.name], describe_concerns(specimen, kind)))

    # A library that must be repeated needs no other advice.
    poor = concerned["poor"]
    swapped = [specimen for specimen in concerned["swapped"] if specimen not in poor]
    departing = [specimen for specimen in concerned["departs"] if specimen not in poor]
    sentences = []
    if poor:
        subject = "its library is" if len(poor) == 1 else "their libraries are"
        sentences.append(f"Repeat {_name_or_count(poor, labels)}: {subject} poor.")
    if swapped:
        sentences.append(f"Check the labels of {_name_or_count(swapped, labels)}.")
    if departing:
        verb = "departs" if len(departing) == 1 else "depart"
        sentences.append(f"{_name_or_count(departing, labels)} {verb} from the group.")
    if sentences:
        return LibrarySummary("bad" if poor else "doubt", " ".join(sentences), reasons)

    any_graded = any(specimen.grade.word for specimen in specimens)
    return LibrarySummary("good" if any_graded else "plain", _all_is_well(specimens), reasons)


def _name_or_count(specimens: Sequence[Specimen], labels: Mapping[str, str]) -> str:
    names = [labels[specimen.name] for specimen in specimens]
    if len(names) == 1:
        return names[0]
    listing = f"{', '.join(names[:-1])} and {names[-1]}"
    if len(listing) > MAX_NAMES_CHARACTERS:
        return f"{len(names):,} samples"
    return listing


def _all_is_well(specimens: Sequence[Specimen]) -> str:
    """Sum up libraries about which there is no concern."""
    total = len(specimens)
    grades = [specimen.grade.word for specimen in specimens if specimen.grade.word]
    if total == 1:
        return f"The library is {grades[0]}." if grades else "No verdict is given on this library."
    if len(grades) == total:
        lowest = "usable" if "usable" in grades else "good"
        return f"{all_of(total)} libraries are {lowest}."
    if grades:
        return f"No library is poor. There is a verdict on {len(grades):,} of {total:,}."
    if len({specimen.library.assembly for specimen in specimens}) == 1:
        return "No library departs from the others."
    return "No verdict is given on these libraries."


def choose_specimens(specimens: Sequence[Specimen], max_count: int) -> list[Specimen]:
    """Take those with a concern, and others from every depth. Group them by their conditions."""
    concerned = [specimen for specimen in specimens if specimen.concerns][:max_count]
    others = [specimen for specimen in specimens if not specimen.concerns]
    others.sort(key=lambda specimen: specimen.library.contacts)
    chosen = {*concerned, *evenly_spaced(others, max_count - len(concerned))}

    conditions = list(dict.fromkeys(specimen.condition for specimen in specimens))
    in_given_order = [specimen for specimen in specimens if specimen in chosen]
    return sorted(in_given_order, key=lambda specimen: conditions.index(specimen.condition))


def condition_colours(specimens: Sequence[Specimen]) -> dict[str, str]:
    conditions = dict.fromkeys(specimen.condition for specimen in specimens if specimen.condition)
    return dict(zip(conditions, cycle(_CONDITION_COLOURS)))


def library_table(
    specimens: Sequence[Specimen], labels: Mapping[str, str], colours: Mapping[str, str]
) -> Table:
    rows = [_library_row(specimen, labels, colours) for specimen in specimens]
    return Table.of(rows, text_columns=("Sample", "Condition", "Verdict"))


def _library_row(
    specimen: Specimen, labels: Mapping[str, str], colours: Mapping[str, str]
) -> TableRow:
    library = specimen.library
    condition = specimen.condition or ""
    row: TableRow = {
        "Sample": Cell(labels[specimen.name], style="name", title=str(specimen.address)),
        "Condition": Cell(condition, swatch=colours.get(condition, "")),
        "Verdict": _verdict_cell(specimen),
    }

    def highlighted(text: str, *figures: str) -> Cell:
        """Colour a cell if there is a concern about one of the figures that it shows."""
        for concern in specimen.concerns:
            if concern.figure in figures:
                return Cell(text, style=_CONCERN_TONES[concern.kind])
        return Cell(text)

    row_shares = _row_shares(specimen.rows)
    row.update(row_shares)
    row["Duplicates"] = highlighted(row_shares["Duplicates"], "duplicate_share")
    row["Contacts"] = highlighted(f"{library.contacts:,.0f}", "contacts")
    row["Cis"] = highlighted(show_if_known(library.cis_share, ".1%"), "cis_share", "trans_share")
    far_share = _show_far_share(library)
    row["Cis beyond 20 kb"] = highlighted(far_share, "share_beyond_20kb", "cis_beyond_20kb")
    row["Slope"] = highlighted(show_if_known(library.slope, ".2f"), "slope")
    row["Finest usable resolution"] = _show_usable_resolution(specimen)
    return row


def _verdict_cell(specimen: Specimen) -> Cell:
    for kind, badge in CONCERN_BADGES.items():
        if specimen.named_as(kind):
            return Cell(badge, badge=_CONCERN_TONES[kind])
    grade = specimen.grade
    if grade.word:
        return Cell(grade.word, badge="good", title=grade.detail)
    return Cell("no verdict", badge="plain", title=grade.detail)


def _row_shares(rows: RowCounts | None) -> dict[str, str]:
    """Return the rows of the pairs files, and the shares that were kept and dropped, by title."""
    cells = dict.fromkeys(["Rows read", "Kept", *_CAUSE_TITLES.values(), "Other"], "")
    if rows is None:
        return cells
    cells["Rows read"] = f"{rows.read:,}"
    counts = Counter({"Kept": rows.kept})
    for cause, count in rows.dropped.items():
        counts[_CAUSE_TITLES.get(cause, "Other")] += count
    for title, count in counts.items():
        if count:
            cells[title] = show_percent(count, rows.read)
    return cells


def _far_share_is_bounded(library: Library) -> bool:
    """Tell whether the bins are so large that only a lower bound of the share is known."""
    return math.isnan(library.far_share) and library.least_far_share > 0


def _show_far_share(library: Library) -> str:
    if _far_share_is_bounded(library):
        return f"≥ {library.least_far_share:.1%}"
    return show_if_known(library.far_share, ".1%")


def _show_usable_resolution(specimen: Specimen) -> str:
    if specimen.usable_resolution:
        return show_length(specimen.usable_resolution)
    coarsest = max(resolution.binsize or 0 for resolution in specimen.resolutions)
    return f"coarser than {show_length(coarsest)}" if coarsest else ""


def libraries_as_text(specimens: Sequence[Specimen]) -> str:
    """List the figures that people filter cells by, in far less room than the table takes."""
    lines = ["sample\tcontacts\tcis_share"]
    for specimen in specimens:
        library = specimen.library
        cis_share = show_if_known(library.cis_share, ".4f")
        lines.append(f"{printable(specimen.name)}\t{library.contacts:.0f}\t{cis_share}")
    return "\n".join(lines)


def depth_table(specimens: Sequence[Specimen], labels: Mapping[str, str]) -> Table | None:
    """List the depths before and after downsampling, if any sample was downsampled."""
    rows = []
    for specimen in specimens:
        depths = specimen.depths
        if depths:
            row: TableRow = {
                "Sample": Cell(labels[specimen.name], style="name"),
                "Depth before": f"{depths.before:,}",
                "Depth after": f"{depths.after:,}",
                "Contacts kept": show_percent(depths.after, depths.before),
            }
            rows.append(row)
    return Table.of(rows, text_columns=["Sample"]) if rows else None


def library_notes(specimens: Sequence[Specimen], labels: Mapping[str, str]) -> list[str]:
    """Say what the table's verdicts and figures rest on."""
    notes = _notes_on_verdicts(specimens, labels)
    libraries = [specimen.library for specimen in specimens]
    if len({library.assembly for library in libraries}) > 1:
        notes.append("Only samples with the same chromosomes are compared with each other.")
    if any(map(_far_share_is_bounded, libraries)):
        notes.append(
            "A share marked ≥ is a lower bound: bins larger than 20 kb show only a part of the "
            "contacts beyond that distance."
        )
    slope_ranges = {library.slope_range for library in libraries if not math.isnan(library.slope)}
    if slope_ranges:
        nearest, farthest = min(slope_ranges)
        span = f"{show_length(nearest)} to {show_length(round(farthest, -3))}"
        if len(slope_ranges) > 1:
            span += ", or further out where bins are larger"
        notes.append(
            "The slope says how fast contacts fall with distance, and is about −1 in interphase. "
            f"It is fitted from {span}."
        )
    return notes


def _notes_on_verdicts(specimens: Sequence[Specimen], labels: Mapping[str, str]) -> list[str]:
    notes = []
    if any(specimen.grade.word for specimen in specimens):
        notes.append(
            "A mammalian library is judged by the share of its contacts that are in cis beyond "
            f"20 kb. It is poor under {MIN_FAR_SHARE:.0%}, usable above that, and good from "
            f"{GOOD_FAR_SHARE:.0%} ({FAR_SOURCE})."
        )
    ungraded_by_cause: dict[str, list[Specimen]] = {}
    for specimen in specimens:
        if not specimen.grade.word:
            ungraded_by_cause.setdefault(specimen.grade.detail, []).append(specimen)
    for cause, ungraded in ungraded_by_cause.items():
        if len(ungraded) == len(specimens):
            notes.append(f"No verdict: {cause}.")
        else:
            notes.append(f"No verdict for {_name_or_count(ungraded, labels)}: {cause}.")
    return notes


def curves_figure(
    specimens: Sequence[Specimen], labels: Mapping[str, str], colours: Mapping[str, str]
) -> Figure:
    """Plot contact frequency against distance, in a colour for each condition or each sample."""
    figure = Figure(figsize=(FIGURE_WIDTH, max(3.8, 0.22 * len(specimens))))
    ax = figure.add_axes((0.08, 0.13, 0.55, 0.78), xscale="log", yscale="log")
    curves_in_colour = Counter[str]()
    for index, specimen in enumerate(specimens):
        colour = f"C{index % 10}"
        if colours:
            colour = colours.get(specimen.condition or "", "0.5")
        dashes = _CURVE_DASHES[curves_in_colour[colour] % len(_CURVE_DASHES)]
        curves_in_colour[colour] += 1
        library = specimen.library
        ax.plot(library.distances / 1000, library.frequencies, dashes, color=colour, lw=1.2)
    log_ticks(ax.xaxis, *ax.get_xlim())
    log_ticks(ax.yaxis, *ax.get_ylim())
    legend = ax.legend(
        ax.lines,
        [labels[specimen.name] for specimen in specimens],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize=FONT_POINTS,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set_xlabel("distance (kb)")
    style_axes(ax, "Contact frequency against distance", "share of all contacts in one pixel")
    return figure
