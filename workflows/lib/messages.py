"""The warnings in the jobs' logs, which a run shows by sample when it ends."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from snakemake.logging import logger

_LOG = re.compile(r"logs/hicbalance/(\w+)/([^/]+)\.log$")
_SUBJECT = re.compile(
    r".*?results/hicbalance/(?:unbalanced/(?:groups/[^/]+/)?)?([^/]+?)\.(?:m?cool|hic)"
    r"(?:::/resolutions/(\d+))?: (.*)"
)
# The levels are built without the input's weights, since they get new ones.
_EXPECTED = "not carried over: bins/weight."


def show_sample_warnings(workflow: Any) -> None:
    """Include the samples that were up to date, but no log of a job that is still to be done."""
    undone = set(workflow.dag.needrun_jobs())
    logs = {str(log) for job in workflow.dag.jobs if job not in undone for log in job.log}
    found: dict[str, dict[str, None]] = {}
    for log in sorted(logs):
        for owner, message in _warnings(Path(log)):
            # A .hic file's weights get the same warnings as those of the .mcool.
            found.setdefault(owner, {})[message] = None
    for owner, messages in sorted(found.items()):
        logger.warning("\n  ".join([f"Warnings for {owner}:", *messages]))


def _warnings(log: Path) -> Iterator[tuple[str, str]]:
    if not ((named := _LOG.search(log.as_posix())) and log.is_file()):
        return
    owner = f"the group {named[2]}" if named[1].endswith("_group") else named[2]
    for line in log.read_text("utf-8", "replace").splitlines():
        if (message := line.removeprefix("warning: ")) == line or line.endswith(_EXPECTED):
            continue
        if subject := _SUBJECT.fullmatch(message):
            name, size, text = subject.groups()
            yield name, f"at {int(size):,} bp, {text}" if size else text
        else:
            yield owner, message
