"""Write the report: one HTML page that needs nothing else. `page.html` is its template."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import jinja2

from hicbalance._arrays import median
from hicbalance._balance.display import show_length
from hicbalance._balance.distances import Library
from hicbalance._contacts.pixels import are_whole
from hicbalance._errors import HicBalanceError
from hicbalance._formats.address import Address, HalfWritten
from hicbalance._formats.base import Genomes
from hicbalance._formats.files import find_matrices, is_hic
from hicbalance._formats.record import Record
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
from hicbalance._report import libraries, weight_comparison
from hicbalance._report.figures import matrix_figure, overview_figure
from hicbalance._report.findings import (
    ADVICE,
    Finding,
    choose_examples,
    examine,
    headline,
    mark_too_fine,
    unreadable,
)
from hicbalance._report.heatmaps import replicate_heatmaps
from hicbalance._report.html_tables import Table
from hicbalance._report.maps import close_up
from hicbalance._report.matrices import matrix_details, matrix_notes, matrix_table, matrix_titles
from hicbalance._report.rendering import ImageMaker
from hicbalance._report.subject import Subject
from hicbalance._report.text import labels_of, shorten, valid_unicode
from hicbalance._threads import ThreadPool
from hicbalance._version import __version__

# Together these keep a page under 10 MB: the most matrices that are drawn, the most rows of a
# table, and the bytes of all images.
MOST_DRAWN = 24
MOST_ROWS = 5000
PICTURE_BYTES = 7_000_000
# More matrices than this are hard to take in from a table, so they also get one plot of them all.
MAX_MATRICES_WITHOUT_OVERVIEW = 15


class Run(NamedTuple):
    """What the run that made the maps has to add: its messages, and the libraries it measured."""

    warnings: Sequence[str] = ()
    libraries: Mapping[Address, Library] = MappingProxyType({})


class _MatrixSection(NamedTuple):
    """The plots of one matrix, and what to know when reading them."""

    finding: Finding
    image: Future[str]
    notes: list[str]


class _GroupSection(NamedTuple):
    """The weights of one group of matrices that were balanced together."""

    comparison: weight_comparison.Comparison
    members: Table
    regions: Table | None
    image: Future[str]


class _ShownWarning(NamedTuple):
    """A warning as the terminal has it, and with the sample's name in place of its path."""

    whole: str
    short: str


def write_report(
    sources: Sequence[Address | Sample],
    target: Path,
    name: str,
    threads: ThreadPool,
    resolutions: Sequence[int] | None = None,
    conditions: Conditions = (),
    run: Run | None = None,
) -> Experiment:
    """Write the page on the weights `name` to exactly `target`, and return what it has found.

    A matrix in a bad state is shown as such. An address that leads to no matrix is an error.
    """
    # A wrong address or condition is refused before any work. A run has checked its conditions.
    half_written = [_half_written(source, resolutions) for source in sources]
    if conditions and run is None and not any(half_written):
        assign_conditions(name_specimens(_matrices_of(sources, resolutions)), conditions)
    run = run or Run()

    by_source = []
    for source, flawed in zip(sources, half_written, strict=True):
        by_source.append([flawed] if flawed else list(examine(source, resolutions, name, threads)))
    passes = all(map(_passes_check, by_source))
    findings = mark_too_fine(_distinct(by_source))

    names = name_specimens(finding.address for finding in findings)
    measurable = [_as_resolution(finding, run) for finding in findings if finding.pixels]
    experiment = assess(measurable, names, conditions, threads)

    page = _Page(findings, names, name, threads)
    html = page.render(experiment, passes, run.warnings)
    target.write_text(valid_unicode(html), encoding="utf-8")
    return experiment


def _half_written(source: Address | Sample, resolutions: Sequence[int] | None) -> Finding | None:
    """Return a finding if no matrix of a source is whole. Raise if its address is wrong."""
    if isinstance(source, Address):
        try:
            find_matrices(source, resolutions)
        except HalfWritten as error:
            return Finding(Sample(source), Verdict("half written", error.flaw))
    return None


def _matrices_of(
    sources: Sequence[Address | Sample], resolutions: Sequence[int] | None
) -> Iterator[Address]:
    for source in sources:
        if isinstance(source, Sample):
            yield source.address
        else:
            for entry in find_matrices(source, resolutions):
                yield Address(source.path, entry.group)


def _passes_check(findings: Sequence[Finding]) -> bool:
    return file_passes([finding.verdict for finding in findings])


def _distinct(by_source: Sequence[Sequence[Finding]]) -> list[Finding]:
    """Take a matrix once, though it may be named both by itself and as a part of its file."""
    distinct = {}
    for findings in by_source:
        for finding in findings:
            distinct[finding.address, finding.sample.result] = finding
    return list(distinct.values())


def _as_resolution(finding: Finding, run: Run) -> Resolution:
    """Hand on what is known of a matrix, so that judging its library need not measure it again."""
    share = finding.fitted.share_with_1000
    if share is not None and not finding.verdict.kept:
        share = 0.0
    library = run.libraries.get(finding.address)
    return Resolution(finding.sample, finding.binsize, finding.bins, share, library)


class _Page:
    """Chooses what to show of the findings, draws it, and fills in the template."""

    def __init__(
        self,
        findings: Sequence[Finding],
        names: Mapping[Address, str],
        column: str,
        threads: ThreadPool,
    ) -> None:
        self._findings = list(findings)
        self._column = column
        self._threads = threads
        self._label_of_name = labels_of(list(names.values()))
        self._label_of_specimen = {
            address: self._label_of_name[name] for address, name in names.items()
        }
        self._titles = matrix_titles(findings, self._label_of_specimen)

        self._readable = [index for index, finding in enumerate(findings) if finding.bins]
        examples = choose_examples([findings[index] for index in self._readable], MOST_DRAWN)
        self._to_draw = [self._readable[example] for example in examples]
        self._groups = weight_comparison.find_groups(findings)[:MOST_DRAWN]

    def render(self, experiment: Experiment, passes: bool, run_warnings: Sequence[str]) -> str:
        # The two other images are the libraries' curves and the overview.
        image_count = len(self._to_draw) + len(self._groups) + 2
        with ImageMaker(PICTURE_BYTES // image_count) as images:
            # This comes first, since drawing a matrix adds to what is known of it.
            sections = self._draw_matrices(images)
            return _template().render(
                **self._header_values(),
                **self._library_values(experiment, images),
                **self._balancing_values(sections, passes, images),
                warnings=self._shown_warnings(run_warnings, experiment),
            )

    def _header_values(self) -> dict[str, Any]:
        paths = list(dict.fromkeys(finding.address.path for finding in self._findings))
        files = paths[0].name if len(paths) == 1 else f"{len(paths):,} files"
        # In a .hic file the default name stands for whichever of hicbalance's vectors it has.
        is_unnamed = self._column == Storing.name and is_hic(paths[0])
        return {"files": files, "column": "" if is_unnamed else self._column}

    def _library_values(self, experiment: Experiment, images: ImageMaker) -> dict[str, Any]:
        """Return the template's values for the libraries and the replicates."""
        specimens = experiment.specimens
        labels = self._label_of_name
        colours = libraries.condition_colours(specimens)
        listed = libraries.choose_specimens(specimens, libraries.MOST_LISTED)
        with_curves = [specimen for specimen in specimens if len(specimen.library.distances)]
        drawn = libraries.choose_specimens(with_curves, libraries.MAX_CURVES)
        curves = None
        if drawn:
            curves = images.render(partial(libraries.curves_figure, drawn, labels, colours))
        return {
            "sample_count": len(specimens),
            "labels": labels,
            "colours": colours,
            "summary": libraries.summarise_libraries(specimens, labels),
            "libraries": libraries.library_table(listed, labels, colours) if listed else None,
            "every_sample": libraries.libraries_as_text(specimens),
            "depths": libraries.depth_table(listed, labels),
            "notes": libraries.library_notes(specimens, labels),
            "replicates": [replicate_heatmaps(group) for group in experiment.replicates],
            "curves": curves,
            "curve_count": len(drawn),
        }

    def _balancing_values(
        self, sections: Mapping[int, _MatrixSection], passes: bool, images: ImageMaker
    ) -> dict[str, Any]:
        """Return the template's values for the matrices and their weights."""
        findings = self._findings
        undrawn_rows = choose_examples(findings, MOST_ROWS - len(self._to_draw))
        listed = {index: findings[index] for index in sorted({*self._to_draw, *undrawn_rows})}
        overview = None
        if len(self._readable) > MAX_MATRICES_WITHOUT_OVERVIEW:
            still_readable = [finding for finding in findings if finding.bins]
            overview = images.render(partial(overview_figure, still_readable))
        return {
            "headline": headline(findings, passes),
            "matrices": matrix_table(listed, sections, self._label_of_specimen),
            "matrix_count": len(findings),
            "some_are_undrawn": len(self._readable) > len(self._to_draw),
            "titles": self._titles,
            "sections": sections,
            "overview": overview,
            "groups": [self._group_section(group, images) for group in self._groups],
        }

    def _shown_warnings(
        self, run_warnings: Sequence[str], experiment: Experiment
    ) -> list[_ShownWarning]:
        messages = [*run_warnings, *_warnings_of(self._findings), *experiment.problems]
        distinct = list(dict.fromkeys(messages))
        names = self._titles | self._label_of_specimen
        name_of_path = {str(address): name for address, name in names.items()}
        shown = []
        for message in distinct[:MOST_ROWS]:
            path, _, rest = message.partition(": ")
            short = f"{name_of_path[path]}: {rest}" if path in name_of_path else message
            shown.append(_ShownWarning(message, short))
        return shown

    def _draw_matrices(self, images: ImageMaker) -> dict[int, _MatrixSection]:
        sections = {}
        for index in self._to_draw:
            finding = self._findings[index]
            try:
                sections[index] = _matrix_section(finding, self._column, images, self._threads)
                self._findings[index] = sections[index].finding
            except HicBalanceError as error:
                # Damage to a matrix without weights shows only now, since no check has read it.
                self._findings[index] = unreadable(finding.address, error)
        return sections

    def _group_section(self, group: list[Finding], images: ImageMaker) -> _GroupSection:
        comparison = weight_comparison.compare_weights(group, self._column)
        specimens = [specimen_of(member.address) for member in comparison.members]
        labels = [self._label_of_specimen[specimen] for specimen in specimens]
        return _GroupSection(
            comparison,
            weight_comparison.member_table(comparison, labels),
            weight_comparison.region_table(comparison, labels),
            images.render(partial(weight_comparison.comparison_figure, comparison, labels)),
        )


def _warnings_of(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        messages = list(finding.verdict.warnings)
        if finding.sample.result:
            messages += finding.sample.result.warnings
        for message in messages:
            yield f"{finding.address}: {message}"


def _matrix_section(
    finding: Finding, column: str, images: ImageMaker, threads: ThreadPool
) -> _MatrixSection:
    """Draw a matrix. That also measures its depth, which other tools do not store."""
    threads.progress.matrix(str(finding.address))
    has_pixels = finding.sample.has_pixels
    with finding.sample.open() as matrix:
        genome = Genomes().of(matrix)
        record = matrix.record(column)
        subject = Subject(
            genome, record, matrix if has_pixels else None, verdict=finding.verdict, threads=threads
        )
        whole = range(genome.bins)
        near = close_up(genome, subject.kept)
        subject.windows = [whole] if near == whole else [whole, near]
        # A flat line is not worth a pass over the pixels.
        with_sums = not _has_even_rows(finding, record)
        image = images.render(partial(matrix_figure, subject, with_sums=with_sums))
        if not has_pixels:
            return _MatrixSection(finding, image, [])

        sums = subject.survey.coverage.sums
        if math.isnan(finding.depth) and are_whole(sums):
            finding = replace(finding, depth=median(sums[sums > 0]))
        return _MatrixSection(finding, image, matrix_notes(subject))


def _has_even_rows(finding: Finding, record: Record | None) -> bool:
    """Tell whether the check has shown that every row has exactly its intended sum."""
    if record is None or not finding.is_balanced:
        return False
    return record.ours and record.method == "exact" and not record.pooled


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(shorten=shorten, in_units=show_length, commas="{:,}".format)
    constants = {
        "advice": ADVICE,
        "matrix_details": matrix_details,
        "min_region_factor": weight_comparison.MIN_REGION_FACTOR,
        "max_unscrolled_rows": MOST_DRAWN,
        "version": __version__,
    }
    return environment.get_template("page.html", globals=constants)
