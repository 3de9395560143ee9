"""Storing from real processes, which run side by side, hit a size limit or are killed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import cooler
import numpy as np
import pytest
from formats.safe.specimens import contents

ROOT = Path(__file__).parents[3]
COOL = [sys.executable, "-m", "hicbalance", "cool"]

# This sets the limit in a process of its own. `preexec_fn` would run the fork handlers of every
# library that the tests have loaded.
CAPPED = """if True:
    import os, resource, sys
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
    os.execv(sys.argv[2], sys.argv[2:])
"""

# A worker says when it is ready, and waits until its input closes. Then it reads and stores often.
WORKER = """if True:
    import pathlib, sys, numpy
    from hicbalance._formats.safe import WeightColumn, reading, stamp, store
    path, group = pathlib.Path(sys.argv[1]), sys.argv[2]
    print(flush=True)
    sys.stdin.read()
    for turn in range(15):
        with reading(path) as file:
            size = len(file[group]["bins/start"])
            then = stamp(path)
        verify = lambda file: file[group]["pixels/count"][:]
        store(path, [WeightColumn(group, f"w{turn}", numpy.full(size, turn), {}, {}, then, verify)])
"""


@pytest.fixture
def sample(tmp_path):
    return shutil.copyfile(ROOT / "test_data" / "sample.mcool", tmp_path / "sample.mcool")


@pytest.mark.parametrize("setting", ["", "TRUE"])
@pytest.mark.slow
def test_contending_stores_lose_nothing(specimen, setting):
    path = specimen("mcool")
    groups = cooler.fileops.list_coolers(str(path))
    options = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "env": {**os.environ, "HDF5_USE_FILE_LOCKING": setting},
    }
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, path, g], **options) for g in groups]
    for worker in workers:
        worker.stdout.readline()
        worker.stdout.close()
    for worker in workers:
        worker.stdin.close()
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    for group in groups:
        bins = cooler.Cooler(f"{path}::{group}").bins()[:]
        assert all((bins[f"w{turn}"] == turn).all() for turn in range(15))


@pytest.mark.slow
def test_jobs_balance_the_resolutions_of_one_file_at_once(sample):
    uris = [f"{sample}::{group}" for group in cooler.fileops.list_coolers(str(sample))]
    before = contents(sample)
    jobs = [subprocess.Popen([*COOL, uri, "-q"]) for uri in uris]
    assert [job.wait() for job in jobs] == [0] * len(uris)
    assert before.items() <= contents(sample).items()
    for uri in uris:
        matrix = cooler.Cooler(uri).matrix(balance=True)[:]
        sums = np.nansum(np.triu(matrix, 2) + np.tril(matrix, -2), axis=1)
        assert np.count_nonzero(sums) > len(sums) / 2
        np.testing.assert_allclose(sums[sums > 0], 1, rtol=1e-6)


@pytest.mark.slow
def test_forced_reruns_do_not_grow_the_file(sample):
    def size_after(*flags):
        subprocess.run([*COOL, sample, "-q", "--force", *flags], check=True)
        return sample.stat().st_size

    first = size_after()
    assert size_after() == first
    # Other settings resize an attribute, and HDF5 then moves a few bytes of its bookkeeping.
    assert size_after("--ignore-diags", "1") - first < 256


@pytest.mark.parametrize("flags", [[], ["-o", "out.mcool"]])
@pytest.mark.slow
def test_a_size_cap_gets_a_plain_error_and_changes_nothing(sample, flags):
    image = sample.read_bytes()
    command = [sys.executable, "-c", CAPPED, str(len(image) + 1000), *COOL, sample.name, "-q"]
    run = subprocess.run([*command, *flags], cwd=sample.parent, capture_output=True, text=True)
    assert run.returncode == 1
    assert "file too large" in run.stderr
    assert "Traceback" not in run.stderr
    assert sample.read_bytes() == image
    assert list(sample.parent.iterdir()) == [sample]


@pytest.mark.slow
def test_killed_runs_leave_whole_files():
    script = ROOT / "benchmarks" / "kill_runs.py"
    run = subprocess.run([sys.executable, script, "--runs", "5"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.endswith("0 of 5 files damaged\n")
