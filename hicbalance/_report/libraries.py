"""The top of the page: which libraries worked, a row for each, and their curves."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hicbalance._balance.limits import FAR_SOURCE, GOOD_FAR_SHARE, MIN_FAR_SHARE
from hicbalance._jobs.quality.experiment import describe_concerns
from hicbalance._jobs.quality.facts import RowCounts
from hicbalance._jobs.quality.specimens import Specimen
from hicbalance._progress import printable
from hicbalance._report.axes import FONT_POINTS, log_ticks, style_axes
from hicbalance._report.findings import Tone
from hicbalance._report.html_tables import Cell, Table
from hicbalance._report.text import show_if_known, show_length, show_percent

MOST_LISTED = 500
MOST_CURVES = 20  # As many as have distinct looks.
LONGEST_LISTING = 60  # In letters. A sentence counts the samples whose names would take more.
_TONES: dict[str, Tone] = {"poor": "bad", "swapped": "doubt", "departs": "doubt"}
BADGES = {"poor": "poor", "swapped": "may be swapped", "departs": "departs from its group"}
_CAUSES = {"duplicate": "Duplicates", "unmapped": "Unmapped", "low_mapq": "Low MAPQ"}
CONDITION_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
_LINES = ("-", "--", ":", "-.")


class Summary(NamedTuple):
    """`reasons` has a sample's name and a sentence for each thing that it is named for."""

    tone: Tone
    text: str
    reasons: list[tuple[str, str]]


def sum_up(specimens: Sequence[Specimen], labels: Mapping[str, str]) -> Summary:
    named = {kind: [each for each in specimens if each.named_as(kind)] for kind in _TONES}
    reasons = [
        (labels[specimen.name], describe_concerns(specimen, kind))
        for kind, found in named.items()
        for specimen in found
    ]
    poor = named["poor"]
    swapped = [each for each in named["swapped"] if each not in poor]
    departing = [each for each in named["departs"] if each not in poor]
    sentences = []
    if poor:
        why = "its library is" if len(poor) == 1 else "their libraries are"
        sentences.append(f"Repeat {_listing(poor, labels)}: {why} poor.")
    if swapped:
        sentences.append(f"Check the labels of {_listing(swapped, labels)}.")
    if departing:
        verb = "departs" if len(departing) == 1 else "depart"
        sentences.append(f"{_listing(departing, labels)} {verb} from the group.")
    if sentences:
        return Summary("bad" if poor else "doubt", " ".join(sentences), reasons)
    graded = [each for each in specimens if each.grade.word]
    return Summary("good" if graded else "plain", _all_is_well(specimens, graded), reasons)


def _listing(specimens: Sequence[Specimen], labels: Mapping[str, str]) -> str:
    *first, last = (labels[specimen.name] for specimen in specimens)
    if not first:
        return last
    listing = f"{', '.join(first)} and {last}"
    return listing if len(listing) <= LONGEST_LISTING else f"{len(specimens):,} samples"


def _all_is_well(specimens: Sequence[Specimen], graded: Sequence[Specimen]) -> str:
    if len(specimens) == 1:
        word = specimens[0].grade.word
        return f"The library is {word}." if word else "No verdict is given on this library."
    words = Counter(specimen.grade.word for specimen in graded)
    if len(graded) == len(specimens):
        all_of = "Both" if len(graded) == 2 else f"All {len(graded):,}"
        return f"{all_of} libraries are {'usable' if words['usable'] else 'good'}."
    if graded:
        return f"No library is poor. There is a verdict on {len(graded):,} of {len(specimens):,}."
    if len({specimen.library.assembly for specimen in specimens}) == 1:
        return "No library departs from the others."
    return "No verdict is given on these libraries."


def choose_specimens(specimens: Sequence[Specimen], most: int) -> list[Specimen]:
    """Take those that are named and others from every depth, in the order of their conditions."""
    named = [each for each in specimens if each.concerns][:most]
    rest = [each for each in specimens if not each.concerns]
    rest.sort(key=lambda each: each.library.contacts)
    picks = np.linspace(0, len(rest) - 1, min(len(rest), most - len(named)), dtype=int)
    chosen = {*named, *(rest[k] for k in picks)}
    conditions = list(dict.fromkeys(each.condition for each in specimens))
    in_order = [each for each in specimens if each in chosen]
    return sorted(in_order, key=lambda each: conditions.index(each.condition))


def library_table(
    specimens: Sequence[Specimen], labels: Mapping[str, str], colours: Mapping[str, str]
) -> Table:
    rows = [_row(specimen, labels, colours) for specimen in specimens]
    return Table.of(rows, text_columns=("Sample", "Condition", "Verdict"))


def as_text(specimens: Sequence[Specimen]) -> str:
    """List the figures that people filter cells by, in far less room than the table takes."""
    lines = ["sample\tcontacts\tcis_share"]
    for specimen in specimens:
        library = specimen.library
        cis_share = show_if_known(library.cis_share, ".4f")
        lines.append(f"{printable(specimen.name)}\t{library.contacts:.0f}\t{cis_share}")
    return "\n".join(lines)


def depth_table(specimens: Sequence[Specimen], labels: Mapping[str, str]) -> Table | None:
    rows = []
    for specimen in specimens:
        if depths := specimen.depths:
            row: dict[str, Cell | str] = {
                "Sample": Cell(labels[specimen.name], style="name"),
                "Depth before": f"{depths.before:,}",
                "Depth after": f"{depths.after:,}",
                "Contacts kept": show_percent(depths.after, depths.before),
            }
            rows.append(row)
    return Table.of(rows, text_columns=["Sample"]) if rows else None


def _row(
    specimen: Specimen, labels: Mapping[str, str], colours: Mapping[str, str]
) -> dict[str, Cell | str]:
    library = specimen.library
    condition = specimen.condition or ""

    def marked(text: str, *figures: str) -> Cell:
        kinds = [each.kind for each in specimen.concerns if each.figure in figures]
        return Cell(text, style=_TONES[kinds[0]] if kinds else "")

    fates = _fates(specimen.rows)
    far = show_if_known(library.far_share, ".1%")
    if not far and library.least_far_share > 0:
        far = f"≥ {library.least_far_share:.1%}"
    return {
        "Sample": Cell(labels[specimen.name], style="name", title=str(specimen.address)),
        "Condition": Cell(condition, swatch=colours.get(condition, "")),
        "Verdict": _verdict(specimen),
        **fates,
        "Duplicates": marked(fates["Duplicates"], "duplicate_share"),
        "Contacts": marked(f"{library.contacts:,.0f}", "contacts"),
        "Cis": marked(show_if_known(library.cis_share, ".1%"), "cis_share", "trans_share"),
        "Cis beyond 20 kb": marked(far, "share_beyond_20kb", "cis_beyond_20kb"),
        "Slope": marked(show_if_known(library.slope, ".2f"), "slope"),
        "Finest usable resolution": _usable(specimen),
    }


def _verdict(specimen: Specimen) -> Cell:
    for kind, words in BADGES.items():
        if specimen.named_as(kind):
            return Cell(words, badge=_TONES[kind])
    word = specimen.grade.word
    return Cell(
        word or "no verdict", badge="good" if word else "plain", title=specimen.grade.detail
    )


def _fates(rows: RowCounts | None) -> dict[str, str]:
    """Return the rows read, and the share that went each way. A share of nothing is left blank."""
    fates = dict.fromkeys(["Rows read", "Kept", *_CAUSES.values(), "Other"], "")
    if rows is None:
        return fates
    counts = Counter({"Kept": rows.kept})
    for cause, count in rows.dropped.items():
        counts[_CAUSES.get(cause, "Other")] += count
    fates["Rows read"] = f"{rows.read:,}"
    return fates | {
        title: show_percent(count, rows.read) for title, count in counts.items() if count
    }


def _usable(specimen: Specimen) -> str:
    if specimen.usable_resolution:
        return show_length(specimen.usable_resolution)
    coarsest = max(level.binsize or 0 for level in specimen.resolutions)
    return f"coarser than {show_length(coarsest)}" if coarsest else ""


def library_notes(specimens: Sequence[Specimen], labels: Mapping[str, str]) -> list[str]:
    """Say what the table's verdicts and figures rest on."""
    notes = []
    if any(specimen.grade.word for specimen in specimens):
        notes.append(
            f"A mammalian library is poor with under {MIN_FAR_SHARE:.0%} of its contacts in cis "
            f"beyond 20 kb, usable above that, and good from {GOOD_FAR_SHARE:.0%} ({FAR_SOURCE})."
        )
    exempt: dict[str, list[Specimen]] = {}
    for specimen in specimens:
        if not specimen.grade.word:
            exempt.setdefault(specimen.grade.detail, []).append(specimen)
    for why, found in exempt.items():
        whom = "" if len(found) == len(specimens) else f" for {_listing(found, labels)}"
        notes.append(f"No verdict{whom}: {why}.")
    libraries = [specimen.library for specimen in specimens]
    if len({each.assembly for each in libraries}) > 1:
        notes.append("Only samples with the same chromosomes are compared with each other.")
    if any(math.isnan(each.far_share) and each.least_far_share > 0 for each in libraries):
        notes.append("≥ marks bins over 20 kb, which show only a part of the contacts beyond that.")
    ranges = sorted({each.slope_range for each in libraries if not math.isnan(each.slope)})
    if ranges:
        nearest, farthest = ranges[0]
        span = f"{show_length(nearest)} to {show_length(round(farthest, -3))}"
        if len(ranges) > 1:
            span += ", or further out where bins are larger"
        notes.append(f"The slope is fitted from {span}. It is about −1 in interphase.")
    return notes


def curves_sheet(
    specimens: Sequence[Specimen], labels: Mapping[str, str], colours: Mapping[str, str]
) -> Figure:
    """Draw each condition in its colour, or else each sample in its own."""
    sheet = Figure(figsize=(12.6, max(3.8, 0.22 * len(specimens))))
    ax = sheet.add_axes((0.08, 0.13, 0.55, 0.78), xscale="log", yscale="log")
    drawn = Counter[str]()
    for k, specimen in enumerate(specimens):
        colour = colours.get(specimen.condition or "", "0.5") if colours else f"C{k % 10}"
        line = _LINES[drawn[colour] % len(_LINES)]
        drawn[colour] += 1
        library = specimen.library
        ax.plot(library.distances / 1000, library.frequencies, line, color=colour, lw=1.2)
    log_ticks(ax.xaxis, *ax.get_xlim())
    log_ticks(ax.yaxis, *ax.get_ylim())
    names = [labels[specimen.name] for specimen in specimens]
    legend = ax.legend(
        ax.lines,
        names,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize=FONT_POINTS,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set_xlabel("distance (kb)")
    style_axes(ax, "Contact frequency against distance", "share of all contacts in one pixel")
    return sheet


def colours_of(conditions: Sequence[str | None]) -> dict[str, str]:
    distinct = dict.fromkeys(filter(None, conditions))
    return {name: CONDITION_COLOURS[k % len(CONDITION_COLOURS)] for k, name in enumerate(distinct)}
