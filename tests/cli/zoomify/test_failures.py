"""A refusal or a failure is one line, and leaves no output."""

import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from zooms import contacts

from hicbalance._formats.safe.hdf5.overlay import Draft
from hicbalance._jobs import building


def files():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--legacy"], 2, "--legacy is not supported"),
        (["--field", "count:agg=mean"], 2, "agg=mean is not supported"),
        (["--field", "count:dtype=text"], 2, "dtype must be"),
        (["--field", "count", "--field", "gc"], 1, "no numbers named 'gc'"),
        (["--field", "gc", "--balance"], 2, "balancing needs the counts"),
        (["-r", "10x"], 2, "'10x' is neither"),
        (["-r", "2,000"], 2, "'000' is neither"),
        (["-r", 2500], 1, "in.cool: the resolution 2500 is not a multiple"),
        (["--no-balance", "--cis-only"], 2, "--cis-only is for balancing"),
        (["--no-balance", "--report", "r.html"], 2, "--report is for balancing"),
        (["--balance-args", "--stdout"], 2, "--stdout"),
        (["--balance-args", "--min-nnz 1", "--min-nnz", 2], 2, "--min-nnz has another value"),
        (["-o", "in.cool"], 1, "is also an input"),
        (["--method", "shrink", "--prior", "in.cool"], 1, "is its own --prior"),
        (["--memory", "1M"], 1, "too little memory"),
        (["--only", "--min-nnz", 500], 1, "in.mcool::/resolutions/1000: no bin passes"),
    ],
)
def test_a_refusal_is_one_line_and_keeps_the_old_output(flags, code, cause, cool, cli):
    Path("in.mcool").write_text("old")
    ran = cli("zoomify", cool, "--force", *flags)
    assert ran.code == code
    assert len(ran.errors) == 1
    assert cause in ran.errors[0]
    assert files() == ["in.cool", "in.mcool"]
    assert Path("in.mcool").read_text() == "old"


def assert_nothing_written(ran, code, cause):
    assert ran.code == code
    assert ran.out == ""
    assert len(ran.errors) == 1
    assert files() == ["in.cool"]
    assert cause in ran.errors[0]


def test_a_damaged_chunk_or_bin_id_is_refused(cool, cli):
    with h5py.File(cool, "r+") as file:
        file["pixels/bin2_id"][3000] = 999
        place = file["pixels/count"].id.get_chunk_info(0).byte_offset
    assert_nothing_written(cli("zoomify", cool, "-r", 2000), 1, "pixel 3,000 (bin1_id")
    with Path(cool).open("r+b") as file:
        file.seek(place + 50)
        file.write(b"damage")
    assert_nothing_written(cli("zoomify", cool, "-r", 2000), 1, "count has a corrupt chunk")


def test_a_resolution_that_lost_a_count_is_not_published(cool, cli, monkeypatch):
    put = building.Level.put_rows

    def lossy(self, number, row, sizes, columns, values):
        if self.bins < 50 and row == 0:
            values[0][0] -= 1
        put(self, number, row, sizes, columns, values)

    monkeypatch.setattr(building.Level, "put_rows", lossy)
    ran = cli("zoomify", cool, "-r", "2000,4000")
    assert_nothing_written(ran, 1, f"4000: count would sum to {np.triu(contacts()).sum() - 1:,}")


@pytest.mark.parametrize("when", [1, 25, 60])
def test_ctrl_c_while_hdf5_writes(when, cool, cli, monkeypatch):
    calls = iter(range(1, 10**6))
    write = Draft.write

    def interrupted(self, buffer):
        if next(calls) == when:
            signal.raise_signal(signal.SIGINT)
        return write(self, buffer)

    monkeypatch.setattr(Draft, "write", interrupted)
    assert_nothing_written(cli("zoomify", cool, "-r", "2000,4000"), 130, "interrupted")


FILL_THE_DISK = """
import os, resource, sys
from hicbalance._cli.main import run
line = ["zoomify", "in.cool", "-q", "-r", "2000,4000"]
run(line)
size = os.path.getsize("in.mcool")
os.remove("in.mcool")
for limit in [*range(0, size, size // 16), size - 1][::-1]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    assert run(line) == 1
    assert os.listdir() == ["in.cool"]
"""


@pytest.mark.slow
@pytest.mark.usefixtures("cool")
def test_a_disk_that_fills_at_any_point():
    """This runs in a process of its own, since HDF5 can crash at exit after a failed write."""
    command = [sys.executable, "-c", FILL_THE_DISK]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stderr
    assert set(ran.stderr.splitlines()) == {"error: in.mcool: cannot be written (file too large)."}
