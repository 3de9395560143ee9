"""What the page says of each matrix: its name, its row of the table, and the notes on its plots."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from hicbalance._balance.display import show_length
from hicbalance._balance.losses import loss_warnings, why_empty
from hicbalance._formats.address import Address
from hicbalance._formats.record import Record
from hicbalance._jobs.quality.specimens import specimen_of
from hicbalance._report.findings import Finding, noisy_weight_warnings
from hicbalance._report.html_tables import Cell, Table, TableRow
from hicbalance._report.subject import Subject
from hicbalance._report.text import shorten, show_if_known, show_percent

# A longer message is shortened, so that thousands of unreadable cells leave the page small.
MAX_CAUSE_CHARACTERS = 200


def matrix_titles(findings: Sequence[Finding], labels: Mapping[Address, str]) -> dict[Address, str]:
    """Name each matrix after its sample, and after its resolution if the sample has several."""
    matrices_of = Counter(specimen_of(finding.address) for finding in findings)
    titles = {}
    for finding in findings:
        specimen = specimen_of(finding.address)
        title = labels[specimen]
        if matrices_of[specimen] > 1:
            title += f", {_resolution_or_group(finding)}"
        titles[finding.address] = title
    return titles


def _resolution_or_group(finding: Finding) -> str:
    if finding.binsize:
        return show_length(finding.binsize)
    return finding.address.group or "/"


def matrix_table(
    findings: Mapping[int, Finding], drawn: Collection[int], labels: Mapping[Address, str]
) -> Table:
    """List findings, given by their indices. A matrix that is `drawn` links to its plots."""
    rows = []
    for index, finding in findings.items():
        label = labels[specimen_of(finding.address)]
        link = f"m{index}" if index in drawn else ""
        is_readable = finding.bins > 0
        has_variable_bins = is_readable and not finding.binsize
        row: TableRow = {
            "Sample": Cell(label, style="name", link=link, title=str(finding.address)),
            "Resolution": "variable" if has_variable_bins else _resolution_or_group(finding),
            "Result": Cell(finding.result, badge=finding.tone),
            "Bins kept": show_bins_kept(finding),
            "Contacts per bin": show_if_known(finding.depth, ",.0f"),
            "Weight error": show_if_known(finding.weight_error, ".1%"),
            "Weights by": Cell(finding.writer, style="name"),
            "Cause": "" if is_readable else shorten(finding.verdict.detail, MAX_CAUSE_CHARACTERS),
        }
        rows.append(row)
    return Table.of(rows, text_columns=("Sample", "Result", "Weights by", "Cause"))


def show_bins_kept(finding: Finding) -> str:
    if not finding.writer:
        return ""
    kept = finding.verdict.kept
    return f"{kept:,} ({show_percent(kept, finding.bins)})"


def matrix_details(finding: Finding) -> list[str]:
    """List the size of a matrix and the solver's figures, for the line above its plots."""
    details = [f"{finding.bins:,} bins"]
    if finding.pixels:
        details.append(f"{finding.pixels:,} pixels")
    if finding.steps is not None:
        noun = "step" if finding.steps == 1 else "steps"
        details.append(f"{finding.steps} {noun}")
    if not math.isnan(finding.verdict.error):
        details.append(f"row error {finding.verdict.error:.1e}")
    details.append(finding.verdict.detail)
    return details


def matrix_notes(subject: Subject) -> list[str]:
    """Say what a reader must know to understand the plots of a matrix."""
    record = subject.record
    if record is None:
        return []
    notes = _notes_on_mask(subject, record)
    notes += noisy_weight_warnings(record)
    notes += _notes_on_row_sums(subject, record)
    # Warnings are written to follow a colon, so they begin in lower case.
    return [note[0].upper() + note[1:] for note in notes]


def _notes_on_mask(subject: Subject, record: Record) -> list[str]:
    notes = []
    if subject.kept.any() and not record.pooled:
        notes += loss_warnings(subject.filtered, subject.reasons, subject.problem)
    if record.reasons is not None:
        if record.status == "empty":
            notes.append(why_empty(subject.filtered, subject.reasons, subject.problem))
    elif not subject.kept.all():
        if subject.filtered.cutoffs:
            notes.append(
                "The file does not say why each bin is masked. The reasons below are worked out "
                "from the filter settings stored with the weights."
            )
        else:
            notes.append("The file says neither why bins are masked nor which cutoffs were used.")
    return notes


def _notes_on_row_sums(subject: Subject, record: Record) -> list[str]:
    notes = []
    if record.pooled:
        notes.append(
            "The weights and the mask were made from the sum of all samples in the group, so this "
            "sample's own rows do not have equal sums."
        )
    if record.trust is not None:
        notes.append(
            f"The trust in the prior is {record.trust:g}, on a scale where 0 ignores the prior's "
            "weights and 1 follows them in full."
        )
    if record.method != "exact":
        notes.append(f"With the method {record.method}, rows are not meant to have equal sums.")
    if record.has_targets:
        notes.append("Rows were balanced to --targets, so their sums differ on purpose.")
    if subject.convention.mode == "cis" and len(subject.genome.names) > 1:
        notes.append(
            "Each chromosome is balanced on its own, so contacts between chromosomes are not."
        )
    return notes
