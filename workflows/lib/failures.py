"""The MultiQC report of a run in which samples failed.

No rule can make it, since Snakemake skips whatever depends on a failed job.
"""

import shutil
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from snakemake.logging import logger
from snakemake.shell import shell

# Without --fullnames, MultiQC would trim a_raw and a.txt to a, and merge them.
MULTIQC = "multiqc --force --fullnames --no-version-check --module custom_content"


def write_failure_report(workflow: Any, samples: Iterable[str]) -> None:
    """After --keep-going, report the samples that finished, and why the others did not."""
    undone = set(workflow.dag.needrun_jobs())
    last = next((job for job in undone if _logs_to(job, "multiqc.log")), None)
    if not (workflow.execution_settings.keep_going and last):
        return
    page = Path(last.output.page)
    content = Path(last.input.folder)
    makers = {Path(path): job for job in undone for path in job.output}
    summaries = []
    failures = []
    for name in samples:
        kinds = "json", "check.txt", "html", "hic"
        results = [page.parents[1] / f"{name}.{kind}" for kind in kinds]
        if jobs := [makers[path] for path in results if path in makers]:
            failures += ["--failed", name, _cause(jobs[0], workflow.dag, undone)]
        if results[0] not in makers:
            summaries.append(str(results[0]))
    if not failures:
        return
    # Without its content the report is out of date, even if the failed samples leave the sheet.
    shutil.rmtree(content, ignore_errors=True)
    log = Path(last.log[0])
    log.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        shell(
            "(hicbalance multiqc -o {folder:q} {words:q} && {multiqc} --outdir {target:q}"
            " --filename report.html {folder:q}) > {messages:q} 2>&1",
            folder=folder,
            words=[*failures, "--", *summaries],
            multiqc=MULTIQC,
            target=str(page.parent),
            messages=str(log),
            conda_env=last.conda_env.address if last.conda_env_spec else None,
        )
    logger.error(f"Failed samples: {', '.join(failures[1::3])}. {page} gives the causes.")


def _logs_to(job: Any, name: str) -> bool:
    """A module's user may rename the rules, but the logs keep their names."""
    return any(str(path).endswith(f"logs/hicbalance/{name}") for path in job.log)


def _cause(job: Any, dag: Any, undone: Collection[Any]) -> str:
    """Return the error of the job that failed: this one, or one that it waited for."""
    while earlier := [other for other in dag.dependencies[job] if other in undone]:
        job = earlier[0]
    logs = [Path(path) for path in job.log if Path(path).is_file()]
    lines = [line for log in logs for line in log.read_text("utf-8", "replace").splitlines()]
    errors = [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]
    if errors:
        return f"{job.rule.name}: {errors[0]}"
    return (
        f"{job.rule.name}: failed with no message of ours. See {' '.join(job.log) or 'its output'}."
    )
