"""Show the warnings in the jobs' logs, sample by sample, when a run ends."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from snakemake.logging import logger

_LOG_PATH = re.compile(r"logs/hicbalance/(?P<rule>\w+)/(?P<name>[^/]+)\.log$")
# A warning about one of the workflow's own maps begins with that map's path.
_WARNING_ABOUT_MAP = re.compile(
    r".*?results/hicbalance/(?:unbalanced/(?:groups/[^/]+/)?)?(?P<sample>[^/]+?)\.(?:m?cool|hic)"
    r"(?:::/resolutions/(?P<resolution>\d+))?: (?P<text>.*)"
)
# The input's weights are left behind on purpose, since the workflow makes new ones.
_EXPECTED_WARNING = "not carried over: bins/weight."


def show_sample_warnings(workflow: Any) -> None:
    """Show the warnings of every finished job, also if it was up to date before this run."""
    unfinished = set(workflow.dag.needrun_jobs())
    logs = set()
    for job in workflow.dag.jobs:
        if job not in unfinished:
            logs.update(map(str, job.log))

    by_owner: dict[str, list[str]] = {}
    for log in sorted(logs):
        for owner, message in _warnings_in(Path(log)):
            messages = by_owner.setdefault(owner, [])
            # A .hic file's weights get the same warnings as those of the .mcool.
            if message not in messages:
                messages.append(message)

    for owner, messages in sorted(by_owner.items()):
        logger.warning("\n  ".join([f"Warnings for {owner}:", *messages]))


def _warnings_in(log: Path) -> Iterator[tuple[str, str]]:
    """Yield the sample or group that each warning is about, and its text."""
    job = _LOG_PATH.search(log.as_posix())
    if not job or not log.is_file():
        return
    owner = job["name"]
    if job["rule"].endswith("_group"):
        owner = f"the group {owner}"

    for line in log.read_text("utf-8", "replace").splitlines():
        if not line.startswith("warning: ") or line.endswith(_EXPECTED_WARNING):
            continue
        message = line.removeprefix("warning: ")
        about = _WARNING_ABOUT_MAP.fullmatch(message)
        if not about:
            yield owner, message
        elif about["resolution"]:
            yield about["sample"], f"at {int(about['resolution']):,} bp, {about['text']}"
        else:
            yield about["sample"], about["text"]
