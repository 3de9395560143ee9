"""The report: one HTML page that needs nothing else."""

import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import jinja2

from hicbalance._arrays import median
from hicbalance._balance.distances import Library
from hicbalance._balance.losses import loss_warnings, why_empty
from hicbalance._contacts.pixels import are_whole
from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address, HalfWritten
from hicbalance._formats.base import Genomes
from hicbalance._formats.files import find_matrices, is_hic
from hicbalance._jobs.check.verdicts import Verdict, file_passes
from hicbalance._jobs.quality.experiment import Conditions, Experiment, assess
from hicbalance._jobs.quality.specimens import (
    Resolution,
    assign_conditions,
    name_specimens,
    specimen_of,
)
from hicbalance._jobs.request import Storing
from hicbalance._jobs.tasks import Sample
from hicbalance._report import groups, libraries
from hicbalance._report.figures import matrix_figure, overview_figure
from hicbalance._report.findings import (
    ADVICE,
    Finding,
    choose,
    examine,
    excuse_fine_levels,
    headline,
    unreadable,
    weight_warnings,
)
from hicbalance._report.html_tables import Table
from hicbalance._report.maps import close_up
from hicbalance._report.matrices import details, matrix_table, matrix_titles
from hicbalance._report.rendering import ImageMaker
from hicbalance._report.replicates import cluster
from hicbalance._report.subject import Subject
from hicbalance._report.text import labels_of, shorten, show_length
from hicbalance._threads import ThreadPool
from hicbalance._version import __version__

# Together these keep a page under 10 MB.
MOST_DRAWN = 24
MOST_ROWS = 5000
PICTURE_BYTES = 7_000_000
MANY = 15  # More matrices than this also get one plot of them all.


class Run(NamedTuple):
    """What the run that made the maps has to add: its messages, and the libraries it measured."""

    warnings: Sequence[str] = ()
    libraries: Mapping[Address, Library] = MappingProxyType({})


class Section(NamedTuple):
    """The plots of one matrix, and what to know when reading them."""

    finding: Finding
    image: Future[str]
    notes: list[str]


class Together(NamedTuple):
    """The weights of one group of matrices that were balanced together."""

    comparison: groups.Comparison
    members: Table
    regions: Table | None
    image: Future[str]


def write_report(
    sources: Sequence[Address | Sample],
    target: Path,
    name: str,
    threads: ThreadPool,
    resolutions: Sequence[int] | None = None,
    conditions: Conditions = (),
    run: Run | None = None,
) -> Experiment:
    """Write the page for the column `name` to exactly `target`, and return what it has found.

    A matrix in a bad state is shown as such. An address that leads to no matrix is an error.
    """
    wrecks = [_half_written(source, resolutions) for source in sources]
    if conditions and not run and not any(wrecks):
        assign_conditions(name_specimens(_matrices_of(sources, resolutions)), conditions)
    run = run or Run()
    by_file = [
        [wreck] if wreck else list(examine(source, resolutions, name, threads))
        for source, wreck in zip(sources, wrecks, strict=True)
    ]
    distinct = {(each.address, each.sample.result): each for found in by_file for each in found}
    findings = excuse_fine_levels(list(distinct.values()))
    passes = all(file_passes([finding.verdict for finding in found]) for found in by_file)
    names = name_specimens(finding.address for finding in findings)
    measurable = [_resolution(each, run) for each in findings if each.pixels]
    experiment = assess(measurable, names, conditions, threads)
    labels = labels_of(list(names.values()))
    short_names = {address: labels[whole] for address, whole in names.items()}
    titles = matrix_titles(findings, short_names)

    readable = [k for k, finding in enumerate(findings) if finding.bins]
    drawn = [readable[k] for k in choose([findings[k] for k in readable], MOST_DRAWN)]
    balanced_together = groups.find_groups(findings)[:MOST_DRAWN]
    with ImageMaker(PICTURE_BYTES // (len(drawn) + len(balanced_together) + 2)) as darkroom:
        sections = {}
        for k in drawn:
            try:
                sections[k] = _section(findings[k], name, darkroom, threads)
                findings[k] = sections[k].finding
            except HicBalanceError as error:  # Without weights, no check has read the pixels.
                findings[k] = unreadable(findings[k].address, error)
        overview = partial(overview_figure, [each for each in findings if each.bins])
        listed = sorted({*drawn, *choose(findings, MOST_ROWS - len(drawn))})
        messages = [*run.warnings, *_warnings_of(findings), *experiment.problems]
        paths = list(dict.fromkeys(finding.address.path for finding in findings))
        page = _template().render(
            subject=paths[0].name if len(paths) == 1 else f"{len(paths):,} files",
            **_experiment_parts(experiment, labels, darkroom),
            warnings=_by_name(messages, titles | short_names),
            headline=headline(findings, passes),
            matrices=matrix_table({k: findings[k] for k in listed}, sections, short_names),
            total=len(findings),
            undrawn=len(readable) - len(drawn),
            titles=titles,
            sections=sections,
            overview=darkroom.render(overview) if len(readable) > MANY else None,
            groups=[_together(each, name, short_names, darkroom) for each in balanced_together],
            # In a .hic file the default stands for whichever of our vectors it has.
            name="" if name == Storing.name and is_hic(paths[0]) else name,
        )
    # A file name need not be valid Unicode.
    target.write_text(page, encoding="utf-8", errors="replace")
    return experiment


def _matrices_of(
    sources: Sequence[Address | Sample], resolutions: Sequence[int] | None
) -> Iterable[Address]:
    for source in sources:
        if isinstance(source, Sample):
            yield source.address
        else:
            yield from (Address(source.path, at.group) for at in find_matrices(source, resolutions))


def _resolution(finding: Finding, run: Run) -> Resolution:
    share = finding.fitted.share_with_1000
    if share is not None and not finding.verdict.kept:
        share = 0.0
    library = run.libraries.get(finding.address)
    return Resolution(finding.sample, finding.binsize, finding.bins, share, library)


def _experiment_parts(
    experiment: Experiment, labels: Mapping[str, str], darkroom: ImageMaker
) -> dict[str, Any]:
    """Return the template's values for the libraries and the replicates."""
    specimens = experiment.specimens
    colours = libraries.colours_of([specimen.condition for specimen in specimens])
    listed = libraries.choose_specimens(specimens, libraries.MOST_LISTED)
    with_curves = [specimen for specimen in specimens if len(specimen.library.distances)]
    drawn = libraries.choose_specimens(with_curves, libraries.MOST_CURVES)
    curves = partial(libraries.curves_sheet, drawn, labels, colours)
    return {
        "samples": len(specimens),
        "labels": labels,
        "colours": colours,
        "summary": libraries.sum_up(specimens, labels),
        "libraries": libraries.library_table(listed, labels, colours) if listed else None,
        "every_sample": libraries.as_text(specimens),
        "depths": libraries.depth_table(listed, labels),
        "notes": libraries.library_notes(specimens, labels),
        "replicates": [cluster(group) for group in experiment.replicates],
        "curves": darkroom.render(curves) if drawn else None,
        "curves_drawn": len(drawn),
    }


def _warnings_of(findings: Sequence[Finding]) -> Iterable[str]:
    for finding in findings:
        result = finding.sample.result
        for message in (*finding.verdict.warnings, *(result.warnings if result else ())):
            yield f"{finding.address}: {message}"


def _by_name(messages: Sequence[str], names: Mapping[Address, str]) -> list[tuple[str, str]]:
    """Return each message once: as it is, and with a name in place of the path that opens it."""
    known = {str(address): name for address, name in names.items()}
    pairs = []
    for message in list(dict.fromkeys(messages))[:MOST_ROWS]:
        subject, _, rest = message.partition(": ")
        pairs.append((message, f"{known[subject]}: {rest}" if subject in known else message))
    return pairs


def _together(
    group: list[Finding], name: str, names: Mapping[Address, str], darkroom: ImageMaker
) -> Together:
    comparison = groups.compare(group, name)
    labels = [names[specimen_of(member.address)] for member in comparison.members]
    return Together(
        comparison,
        groups.member_table(comparison, labels),
        groups.region_table(comparison, labels),
        darkroom.render(partial(groups.group_sheet, comparison, labels)),
    )


def _half_written(source: Address | Sample, resolutions: Sequence[int] | None) -> Finding | None:
    """Raise for a wrong address before any work. Return a finding if nothing there is whole."""
    if isinstance(source, Address):
        try:
            find_matrices(source, resolutions)
        except HalfWritten as error:
            return Finding(Sample(source), Verdict("half written", error.flaw))
    return None


def _section(finding: Finding, name: str, darkroom: ImageMaker, threads: ThreadPool) -> Section:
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
        image = darkroom.render(partial(matrix_figure, subject, with_sums=with_sums))
        if not source:
            return Section(finding, image, [])
        if math.isnan(finding.depth) and are_whole(sums := subject.survey.coverage.sums):
            finding = replace(finding, depth=median(sums[sums > 0]))
        return Section(finding, image, _notes(subject))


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


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(shorten=shorten, length_of=show_length, commas="{:,}".format)
    constants = {
        "advice": ADVICE,
        "details": details,
        "least_factor": groups.LEAST_FACTOR,
        "most_unscrolled": MOST_DRAWN,
        "version": __version__,
    }
    return environment.get_template("page.html", globals=constants)
