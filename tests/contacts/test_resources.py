"""Threads, memory bounds, spilling and Dask."""

import errno
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from maps import rewrite_pixels, stored, write_cool
from scipy import sparse

import hicbalance
from hicbalance._contacts import budget
from hicbalance._jobs import runner
from hicbalance._jobs.request import make_request
from hicbalance._jobs.tasks import Sample
from hicbalance._progress import Progress

pytestmark = pytest.mark.filterwarnings("ignore::hicbalance.HicBalanceWarning")
BINS = 140_000
THIN = {"method": "exact", "min_nnz": 0, "mad_max": 0}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A map with enough bins and pixels for threads, and some bins that cannot be balanced."""
    rng = np.random.default_rng(0)
    rows = rng.integers(0, BINS, 600_000)
    columns = (rows + np.exp(rng.uniform(1, 12, len(rows))).astype(int)) % BINS
    half = sparse.coo_array((rng.geometric(0.3, len(rows)), (rows, columns)), shape=(BINS, BINS))
    folder = tmp_path_factory.mktemp("resources")
    return write_cool(folder / "map.cool", (half + half.T).tocsr(), [50_000, 50_000, 40_000])


@pytest.fixture(scope="module")
def expected(path):
    result = hicbalance.balance(path, nproc=1, chunksize=50_000, **THIN)
    assert result.converged
    assert result.masked["unbalanceable"] > 10
    return result


@pytest.fixture
def spilling(monkeypatch):
    allot = runner.allot
    monkeypatch.setattr(runner, "allot", lambda *a: allot(*a)._replace(resident=1 << 20))


@pytest.mark.slow
@pytest.mark.parametrize("nproc", [2, 5])
def test_any_number_of_threads_gives_the_same_bits(path, expected, nproc, monkeypatch):
    monkeypatch.setattr("hicbalance._engine.solver.blocks.MIN_SHARE_LENGTH", 1 << 14)
    result = hicbalance.balance(path, nproc=nproc, chunksize=50_000, **THIN)
    assert result.weights.tobytes() == expected.weights.tobytes()


@pytest.mark.slow
def test_a_spilled_run_gives_the_same_bits_and_leaves_no_file(path, expected, spilling, tmp_path):
    result = hicbalance.balance(path, chunksize=50_000, tmpdir=tmp_path, **THIN)
    assert result.weights.tobytes() == expected.weights.tobytes()
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_full_temporary_disk_is_one_clear_error(path, spilling, tmp_path, cli, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "pwrite", full)
    ran = cli("cool", path, "--dry-run", "--tmpdir", tmp_path)
    assert ran.code == 1
    assert len(ran.errors) == 1
    assert f"cannot spill pixels to {tmp_path}: No space left" in ran.err


@pytest.mark.slow
def test_a_refused_budget_names_one_that_does(path):
    words = [
        sys.executable,
        "-m",
        "hicbalance",
        "cool",
        path,
        "--dry-run",
        "--min-nnz=0",
        "--memory",
    ]
    refusal = subprocess.run([*words, "50M"], capture_output=True, text=True, check=False)
    assert refusal.returncode == 1
    enough = re.search(r"--memory (\d+M) would do", refusal.stderr)[1]
    assert subprocess.run([*words, enough], capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize(
    ("text", "size"), [("1G", 2**30), ("4000M", 4000 << 20), ("1.5 GiB", 3 << 29), (12345, 12345)]
)
def test_sizes(text, size):
    assert budget.parse_size(text) == size


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=3, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.slow
@pytest.mark.parametrize(
    "mode", [{}, {"cis_only": True}, {"trans_only": True, "min_nnz": 8}, {"method": "shrink"}]
)
def test_dask_gives_the_same_mask_and_weights(path, client, mode):
    local = hicbalance.balance(path, **THIN | mode)
    remote = hicbalance.balance(path, client=client, chunksize=50_000, **THIN | mode)
    assert remote.converged
    np.testing.assert_array_equal(remote.reasons, local.reasons)
    np.testing.assert_allclose(remote.weights, local.weights, rtol=1e-7)


@pytest.mark.slow
def test_the_command_takes_a_scheduler(sample, client, cli):
    assert cli("cool", sample, "--scheduler", client.scheduler.address, "-c", 20_000).code == 0
    uri = f"{sample}::/resolutions/50000"
    np.testing.assert_allclose(stored(uri)[0], hicbalance.balance(uri).weights, rtol=1e-7)


@pytest.mark.slow
def test_a_workers_refusal_and_unsorted_pixels_reach_the_user(tmp_path, client, cli):
    path = write_cool(tmp_path / "a.cool", np.ones((40, 40), dtype=int))
    words = "cool", path, "--dry-run", "--scheduler", client.scheduler.address
    rewrite_pixels(path, lambda table: table[::-1])
    ran = cli(*words)
    assert ran.code == 0
    assert "without Dask: the pixels are not sorted" in ran.err
    rewrite_pixels(path, lambda table: table.assign(count=-1))
    assert "pixel 0 " in cli(*words).errors[0]


@pytest.mark.slow
def test_losing_a_worker_in_mid_solve_costs_no_result(path, expected, client):

    killed = []

    class Saboteur(Progress):
        def step(self, number, error):
            if number == 2:
                killed.append(min(client.run(os.getpid).values()))
                os.kill(killed[0], signal.SIGKILL)

    with runner.Runner(make_request(client=client, chunksize=50_000, **THIN), Saboteur()) as job:
        result = job.balance(Sample.of(path)).result
    assert len(killed) == 1
    np.testing.assert_allclose(result.weights, expected.weights, rtol=1e-7)
