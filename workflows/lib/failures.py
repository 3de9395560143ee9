"""Write the MultiQC report of a run in which samples failed.

No rule can do that, since Snakemake skips whatever depends on a failed job.
"""

import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snakemake.logging import logger
from snakemake.shell import shell

if TYPE_CHECKING:  # The Snakefile includes these files in one namespace.
    from messages import show_sample_warnings

# Without --fullnames, MultiQC would trim a_raw and a.txt to a, and merge them.
MULTIQC = "multiqc --force --fullnames --no-version-check --module custom_content"

_RESULT_SUFFIXES = (".json", ".check.txt", ".html", ".hic")


def show_warnings_and_failures(workflow: Any, samples: Iterable[str]) -> None:
    show_sample_warnings(workflow)
    write_failure_report(workflow, samples)


def write_failure_report(workflow: Any, samples: Iterable[str]) -> None:
    """After --keep-going, report the samples that finished, and why the others did not."""
    unfinished = set(workflow.dag.needrun_jobs())
    multiqc_job = next(filter(_is_multiqc_job, unfinished), None)
    if multiqc_job is None or not workflow.execution_settings.keep_going:
        return
    page = Path(multiqc_job.output.page)
    results = page.parents[1]
    job_of_missing = {Path(path): job for job in unfinished for path in job.output}

    summaries = []
    causes = {}
    for name in samples:
        summary = results / f"{name}.json"
        if summary not in job_of_missing:
            summaries.append(str(summary))
        for suffix in _RESULT_SUFFIXES:
            job = job_of_missing.get(results / f"{name}{suffix}")
            if job is not None:
                causes[name] = _cause(job, workflow.dag, unfinished)
                break
    if not causes:
        return

    # Without its content the report is out of date, even if the failed samples leave the sheet.
    shutil.rmtree(multiqc_job.input.folder, ignore_errors=True)
    _run_multiqc(multiqc_job, summaries, causes)
    logger.error(f"Failed samples: {', '.join(causes)}. {page} gives the causes.")


def _is_multiqc_job(job: Any) -> bool:
    """Go by the log, since the user of a module may rename the rules."""
    return any(str(path).endswith("logs/hicbalance/multiqc.log") for path in job.log)


def _run_multiqc(job: Any, summaries: Sequence[str], causes: Mapping[str, str]) -> None:
    """Write the page of the job that was skipped, with that job's log and environment."""
    arguments = []
    for name, cause in causes.items():
        arguments += ["--failed", name, cause]
    arguments += ["--", *summaries]
    log = Path(job.log[0])
    log.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as content:
        shell(
            "(hicbalance multiqc -o {content:q} {arguments:q} && {multiqc} --outdir {target:q}"
            " --filename report.html {content:q}) > {messages:q} 2>&1",
            content=content,
            arguments=arguments,
            multiqc=MULTIQC,
            target=str(Path(job.output.page).parent),
            messages=str(log),
            conda_env=job.conda_env.address if job.conda_env_spec else None,
        )


def _cause(job: Any, dag: Any, unfinished: Collection[Any]) -> str:
    """Return the error of the job that failed: this one, or one that it waited for."""
    for earlier in dag.dependencies[job]:
        if earlier in unfinished:
            return _cause(earlier, dag, unfinished)
    for log in map(Path, job.log):
        if not log.is_file():
            continue
        for line in log.read_text("utf-8", "replace").splitlines():
            if line.startswith("error: "):
                return f"{job.rule.name}: {line.removeprefix('error: ')}"
    logs = " ".join(job.log) or "its output"
    return f"{job.rule.name}: failed with no message from hicbalance. See {logs}."
