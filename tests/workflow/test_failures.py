"""Failures and warnings that a real run cannot cheaply be made to show."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

LIBRARY = Path(__file__).parents[2] / "workflows" / "lib"


class Job:
    def __init__(self, name, log):
        self.rule = SimpleNamespace(name=name)
        self.log = [str(log)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"warning: \xff\nerror: first\nerror: second\n", "zoomify: first"),
        (b"Killed\n", "zoomify: failed with no message from hicbalance. See {log}."),
        (None, "zoomify: failed with no message from hicbalance. See {log}."),
    ],
)
def test_the_cause_is_that_of_the_job_that_failed(tmp_path, text, cause):
    done, failed, waiting = (Job(name, tmp_path / name) for name in ("hic", "zoomify", "balance"))
    for job in (done, waiting):
        Path(job.log[0]).write_text("error: from an earlier run\n")
    if text:
        Path(failed.log[0]).write_bytes(text)
    dag = SimpleNamespace(dependencies={waiting: [failed], failed: [done], done: []})
    found = runpy.run_path(str(LIBRARY / "failures.py"))["_cause"](waiting, dag, {failed, waiting})
    assert found == cause.format(log=failed.log[0])


def test_warnings_are_shown_once_under_their_sample(tmp_path, caplog):
    logs = {
        "balance_group/g": "results/hicbalance/a_hic.mcool::/resolutions/1000: noisy.\n"
        "warning: results/hicbalance/unbalanced/groups/g/b.mcool: shallow.\nwarning: general.",
        "write_hic_group/g": "results/hicbalance/a_hic.hic::/resolutions/1000: noisy.",
        "zoomify/b": "b.cool: not carried over: bins/weight.\nwarning: b.cool: unsorted.\ntable",
        "balance/c": "from an earlier run.",
    }
    jobs = [Job("", tmp_path / f"logs/hicbalance/{name}.log") for name in logs]
    for job, text in zip(jobs, logs.values(), strict=True):
        Path(job.log[0]).parent.mkdir(parents=True)
        Path(job.log[0]).write_text(f"warning: {text}")
    workflow = SimpleNamespace(dag=SimpleNamespace(jobs=jobs, needrun_jobs=lambda: jobs[-1:]))
    show = runpy.run_path(str(LIBRARY / "messages.py"))["show_sample_warnings"]
    show(workflow)
    assert caplog.messages == [
        "Warnings for a_hic:\n  at 1,000 bp, noisy.",
        "Warnings for b:\n  shallow.\n  b.cool: unsorted.",
        "Warnings for the group g:\n  general.",
    ]


def test_failures_alone_make_content_which_a_later_success_removes(cli, sample, tmp_path):
    folder = tmp_path / "content"
    summary = tmp_path / "a.json"
    assert cli("multiqc", "-o", folder).code == 2
    assert cli("multiqc", "-o", folder, "--failed", "-a", "<b>full</b>").code == 0
    table = folder / "hicbalance_failures_mqc.json"
    assert json.loads(table.read_text())["data"] == {"-a": {"cause": "‹b›full‹/b›"}}
    assert cli("cool", sample, "-r", 500_000, "--json", summary).code == 0
    assert cli("multiqc", "-o", folder, summary).code == 0
    assert not table.exists()
