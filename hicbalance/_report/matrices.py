"""How the page names each matrix, and what it lists of its balancing."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from hicbalance._formats.address import Address
from hicbalance._jobs.quality.specimens import specimen_of
from hicbalance._report.findings import Finding
from hicbalance._report.html_tables import Cell, Table
from hicbalance._report.text import shorten, show_if_known, show_length, show_percent

LONGEST_CAUSE = 200  # In letters.


def matrix_titles(findings: Sequence[Finding], names: Mapping[Address, str]) -> dict[Address, str]:
    """Name each matrix after its specimen, and after its level if that has several."""
    levels = Counter(specimen_of(finding.address) for finding in findings)
    titles = {}
    for finding in findings:
        specimen = specimen_of(finding.address)
        titles[finding.address] = names[specimen]
        if levels[specimen] > 1:
            titles[finding.address] += f", {_level(finding)}"
    return titles


def _level(finding: Finding) -> str:
    return show_length(finding.binsize) if finding.binsize else finding.address.group or "/"


def matrix_table(
    findings: Mapping[int, Finding], drawn: Collection[int], names: Mapping[Address, str]
) -> Table:
    rows = []
    for k, finding in findings.items():
        name = names[specimen_of(finding.address)]
        link = f"m{k}" if k in drawn else ""
        is_read = bool(finding.bins)
        level = "variable" if is_read and not finding.binsize else _level(finding)
        row: dict[str, Cell | str] = {
            "Sample": Cell(name, style="name", link=link, title=str(finding.address)),
            "Resolution": level,
            "Result": Cell(finding.result, badge=finding.tone),
            "Bins kept": bins_kept(finding),
            "Contacts per bin": show_if_known(finding.depth, ",.0f"),
            "Weight error": show_if_known(finding.weight_error, ".1%"),
            "Weights by": Cell(finding.writer, style="name"),
            "Cause": "" if is_read else shorten(finding.verdict.detail, LONGEST_CAUSE),
        }
        rows.append(row)
    return Table.of(rows, text_columns=("Sample", "Result", "Weights by", "Cause"))


def bins_kept(finding: Finding) -> str:
    if not finding.writer:
        return ""
    return f"{finding.verdict.kept:,} ({show_percent(finding.verdict.kept, finding.bins)})"


def details(finding: Finding) -> list[str]:
    """List the solver's figures, for the line above a matrix's plots."""
    parts = [f"{finding.bins:,} bins"]
    if finding.pixels:
        parts.append(f"{finding.pixels:,} pixels")
    if finding.steps is not None:
        parts.append(f"{finding.steps} {'step' if finding.steps == 1 else 'steps'}")
    if not math.isnan(finding.verdict.error):
        parts.append(f"row error {finding.verdict.error:.1e}")
    return [*parts, finding.verdict.detail]
