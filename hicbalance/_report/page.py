"""The report: one HTML page that needs nothing else."""

import math
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2

from hicbalance._arrays import median
from hicbalance._balance.losses import loss_warnings, why_empty
from hicbalance._contacts.pixels import are_whole
from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address, HalfWritten
from hicbalance._formats.base import Genomes
from hicbalance._formats.files import find_matrices, is_hic
from hicbalance._jobs.check.columns import Verdict
from hicbalance._jobs.check.files import file_passes
from hicbalance._jobs.request import Storing
from hicbalance._jobs.tasks import Sample
from hicbalance._report.axes import shorten, show_length, show_number
from hicbalance._report.darkroom import Darkroom
from hicbalance._report.findings import (
    ADVICE,
    Finding,
    choose,
    examine,
    headline,
    unreadable,
    weight_warnings,
)
from hicbalance._report.groups import Comparison, compare, find_groups, group_sheet
from hicbalance._report.libraries import curves_sheet, find_libraries, short_names
from hicbalance._report.maps import close_up
from hicbalance._report.sheet import matrix_sheet, overview_sheet
from hicbalance._report.subject import Subject
from hicbalance._threads import ThreadPool
from hicbalance._version import __version__

# Together these keep a page under 10 MB.
MOST_DRAWN = 24
MOST_ROWS = 5000
PICTURE_BYTES = 7_000_000
MANY = 15  # More matrices than this also get one plot of them all.


class Section(NamedTuple):
    """The plots of one matrix, and what to know when reading them."""

    image: Future[str]
    notes: list[str]


def write_report(
    sources: Sequence[Address | Sample],
    target: Path,
    name: str,
    threads: ThreadPool,
    resolutions: Sequence[int] | None = None,
) -> None:
    """Write the page for the column `name` to exactly `target`.

    A matrix in a bad state is shown as such. An address that leads to no matrix is an error.
    """
    wrecks = [_half_written(source, resolutions) for source in sources]
    by_file = [
        [wreck] if wreck else list(examine(source, resolutions, name, threads))
        for source, wreck in zip(sources, wrecks, strict=True)
    ]
    distinct = {(each.address, each.sample.result): each for found in by_file for each in found}
    findings = list(distinct.values())
    readable = [k for k, finding in enumerate(findings) if finding.bins]
    drawn = [readable[k] for k in choose([findings[k] for k in readable], MOST_DRAWN)]
    groups = find_groups(findings)[:MOST_DRAWN]
    passes = all(file_passes([finding.verdict for finding in found]) for found in by_file)
    with Darkroom(PICTURE_BYTES // (len(drawn) + len(groups) + 2)) as darkroom:
        sections = {}
        for k in drawn:
            try:
                findings[k], sections[k] = _section(findings[k], name, darkroom, threads)
            except HicBalanceError as error:  # Without weights, no pixel has been read until now.
                findings[k] = unreadable(findings[k].address, error)
        overview = partial(overview_sheet, [each for each in findings if each.bins])
        libraries = find_libraries(findings, threads)
        curves = partial(curves_sheet, libraries)
        listed = sorted({*drawn, *choose(findings, MOST_ROWS - len(drawn))})
        page = _template().render(
            headline=headline(findings, passes),
            paths=list(dict.fromkeys(str(each.address.path) for each in findings)),
            rows=[(k, findings[k]) for k in listed],
            total=len(findings),
            undrawn=len(readable) - len(drawn),
            scrolls=len(listed) > MOST_DRAWN,
            sections=sections,
            overview=darkroom.render(overview) if len(readable) > MANY else None,
            libraries=libraries,
            curves=any(len(each.library.distances) for each in libraries)
            and darkroom.render(curves),
            groups=[_group(group, name, darkroom) for group in groups],
            # In a .hic file the default stands for whichever of our vectors it has.
            name="" if name == Storing.name and is_hic(findings[0].address.path) else name,
        )
    # A file name need not be valid Unicode.
    target.write_text(page, encoding="utf-8", errors="replace")


def _group(
    group: list[Finding], name: str, darkroom: Darkroom
) -> tuple[Comparison, list[str], Future[str]]:
    comparison = compare(group, name)
    labels = short_names([member.address for member in comparison.members])
    return comparison, labels, darkroom.render(partial(group_sheet, comparison, labels))


def _half_written(source: Address | Sample, resolutions: Sequence[int] | None) -> Finding | None:
    """Raise for a wrong address before any work. Return a finding if nothing there is whole."""
    if isinstance(source, Address):
        try:
            find_matrices(source, resolutions)
        except HalfWritten as error:
            return Finding(Sample(source), Verdict("half written", error.flaw))
    return None


def _section(
    finding: Finding, name: str, darkroom: Darkroom, threads: ThreadPool
) -> tuple[Finding, Section]:
    """Draw a matrix. That also measures its depth, which other tools' columns do not record."""
    threads.progress.matrix(str(finding.address))
    with finding.sample.open() as matrix:
        genome, record = Genomes().of(matrix), matrix.record(name)
        source = matrix if finding.sample.has_pixels else None
        subject = Subject(genome, record, source, (), finding.verdict, threads)
        subject.windows = list(dict.fromkeys([range(genome.bins), close_up(genome, subject.kept)]))
        # Our exact weights that pass have even rows, and a pass to draw a flat line is wasted.
        exact = record and record.ours and record.method == "exact" and not record.pooled
        with_sums = finding.verdict.state != "ok" or not exact
        image = darkroom.render(partial(matrix_sheet, subject, with_sums=with_sums))
        if not source:
            return finding, Section(image, [])
        if math.isnan(finding.depth) and are_whole(sums := subject.survey.coverage.sums):
            finding = replace(finding, depth=median(sums[sums > 0]))
        return finding, Section(image, _notes(subject))


def _notes(subject: Subject) -> list[str]:
    if (record := subject.record) is None:
        return []
    masking = subject.filtered, subject.reasons, subject.problem
    notes = loss_warnings(*masking) if subject.kept.any() and not record.pooled else []
    if record.reasons is not None and record.status == "empty":
        notes.append(why_empty(*masking))
    if record.reasons is None and not subject.kept.all():
        notes.append(
            "The file does not say why each bin is masked. The reasons below are worked out "
            "from the filter settings stored with the weights."
            if subject.filtered.cutoffs
            else "The file says neither why bins are masked nor which cutoffs were used."
        )
    notes += weight_warnings(record)
    if record.pooled:
        notes.append(
            "These are the weights and the mask of the pool, so the rows here are not even."
        )
    if record.trust is not None:
        notes.append(f"The prior was followed to the power {record.trust:g}, of at most 1.")
    if record.method != "exact":
        notes.append(f"With the method {record.method}, rows are not meant to have equal sums.")
    if record.has_targets:
        notes.append("Rows were balanced to --targets, so their sums differ on purpose.")
    if subject.convention.mode == "cis" and len(subject.genome.names) > 1:
        notes.append("Each chromosome is balanced on its own: contacts between them are not.")
    return [note[0].upper() + note[1:] for note in notes]


def _show_error(error: float) -> str:
    if math.isnan(error):
        return "–"
    return f"{100 * error:.3g}%" if 1e-4 <= error < 10 else show_number(error) if error else "0"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        shorten=shorten, length_of=show_length, commas="{:,}".format, error=_show_error,
        figure=lambda value, form: "–" if math.isnan(value) else format(value, form),
    )  # fmt: skip
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(source, {"advice": ADVICE, "version": __version__})
