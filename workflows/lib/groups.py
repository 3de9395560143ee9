"""Find the samples that are balanced together, and those that are only compared."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

if TYPE_CHECKING:  # The Snakefile includes these files in one namespace.
    from sample import Sample
    from settings import differing_settings


def find_groups(samples: Mapping[str, "Sample"]) -> dict[str, list[str]]:
    """Return the samples of each group that is balanced together, by the group's name."""
    members: dict[str, list[str]] = {}
    for name, sample in samples.items():
        if sample.group:
            members.setdefault(sample.group, []).append(name)

    together = {}
    apart = []
    for group, names in members.items():
        if any(samples[name].group_setting for name in names):
            together[group] = sorted(names)
        else:
            apart.append(group)
    if apart:
        logger.warning(
            "These groups have none of shared_mask, pooled, prior: pooled and match_depth, "
            f"so their samples are balanced apart: {', '.join(apart)}"
        )

    for group, names in together.items():
        _require_distinct_name(group, members)
        _require_like_samples(group, names, samples)
    return together


def _require_distinct_name(group: str, all_groups: Iterable[str]) -> None:
    """Refuse two groups whose results would share a file on macOS."""
    for other in all_groups:
        if other != group and other.lower() == group.lower():
            raise WorkflowError(f"The groups {group!r} and {other!r} differ only in case.")


def _require_like_samples(
    group: str, names: Sequence[str], samples: Mapping[str, "Sample"]
) -> None:
    first, *others = names
    if not others:
        raise WorkflowError(
            f"group {group!r}: {samples[first].group_setting} needs two or more samples, "
            f"and {first!r} is alone."
        )
    for other in others:
        keys = differing_settings(samples[first].shared_settings, samples[other].shared_settings)
        if keys:
            raise WorkflowError(
                f"group {group!r}: {first!r} and {other!r} differ in {', '.join(keys)}. "
                "The samples of a group share their options."
            )


def find_comparisons(
    samples: Mapping[str, "Sample"], groups: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """Return the samples that are balanced apart but share a page, by that page's path.

    Each group has a page, and so have the samples that are in no group. The path has no suffix.
    `groups` are those that are balanced together, whose own rule writes their page.
    """
    pages: dict[str, list[str]] = {}
    for name, sample in samples.items():
        if sample.group in groups:
            continue
        # Only a group that is balanced together is required to have a name that suits a file.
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
