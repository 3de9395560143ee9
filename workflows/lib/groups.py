"""The groups of samples that are balanced together, and those that are only compared."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

if TYPE_CHECKING:  # The Snakefile includes these files in one namespace.
    from samples import Sample
    from settings import differing_settings


def find_groups(samples: Mapping[str, "Sample"]) -> dict[str, list[str]]:
    """Return the samples of each group that is balanced together, by the group's name."""
    named: dict[str, list[str]] = {}
    for name, sample in samples.items():
        if sample.group:
            named.setdefault(sample.group, []).append(name)
    groups = {
        group: sorted(names)
        for group, names in named.items()
        if any(samples[name].together for name in names)
    }
    if idle := [group for group in named if group not in groups]:
        logger.warning(
            "These groups have none of shared_mask, pooled, prior: pooled and match_depth, "
            f"so their samples are balanced apart: {', '.join(idle)}"
        )
    for group, (first, *others) in groups.items():
        if twins := [other for other in named if other != group and other.lower() == group.lower()]:
            raise WorkflowError(f"The groups {group!r} and {twins[0]!r} differ only in case.")
        if not others:
            raise WorkflowError(
                f"group {group!r}: {samples[first].together} needs two or more samples, "
                f"and {first!r} is alone."
            )
        for other in others:
            if keys := differing_settings(samples[first].shared, samples[other].shared):
                raise WorkflowError(
                    f"group {group!r}: {first!r} and {other!r} differ in {', '.join(keys)}. "
                    "The samples of a group share their options."
                )
    return groups


def find_comparisons(
    samples: Mapping[str, "Sample"], groups: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """Return the samples that are balanced apart and share a page, by its path without a suffix.

    Each group has a page, and so have the samples that are in none.
    """
    pages: dict[str, list[str]] = {}
    for name, sample in samples.items():
        if sample.group in groups:
            continue
        # Only a group that is balanced together must have a name that suits a file.
        title = re.sub(r"^\.|[/\\{}<>\x00-\x1f]", "_", sample.group)
        page = f"groups/{title}" if title else "comparison/samples"
        pages.setdefault(page, []).append(name)
    return {page: names for page, names in pages.items() if len(names) > 1}


def condition_flags(samples: Mapping[str, "Sample"], names: Iterable[str]) -> list[str]:
    flags = []
    for name in names:
        if samples[name].condition:
            flags += ["--condition", name, samples[name].condition]
    return flags
