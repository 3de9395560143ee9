"""Settings and fixtures for all tests."""

import os
import re
import shutil
import signal
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from maps import write_cool
from small_cooler import MATRIX, SIZES

from hicbalance._cli.main import run

SAMPLE = Path(__file__).parents[1] / "test_data" / "sample.mcool"

# The first example may wait for Numba, so there is no deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    # A script's `pytest &` starts with Ctrl-C ignored, and child processes would inherit that.
    # The tests that send the signal need it to act as it does in the foreground.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    # Once imported, hictkpy 1.4 keeps a thread busy, which halves the speed of later tests.
    # So the tests that import it run last.
    items.sort(key=lambda item: item.get_closest_marker("hictkpy") is not None)


class Ran(NamedTuple):
    """The exit code of a command, and what it printed."""

    code: int
    out: str
    err: str

    @property
    def errors(self):
        return [line for line in self.err.splitlines() if line.startswith("error: ")]


@pytest.fixture(scope="session")
def corpus():
    """The folder of real files. Copy one before writing to it."""
    folder = os.environ.get("HICBALANCE_CORPUS")
    if not folder:
        pytest.skip("HICBALANCE_CORPUS is not set")
    return Path(folder)


@pytest.fixture
def sample(tmp_path):
    """A copy of the sample file, with no weights."""
    return Path(shutil.copyfile(SAMPLE, tmp_path / "sample.mcool"))


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    """Work in an empty folder, so that files can have short names."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cool(in_a_folder):
    """The map of `small_cooler.py` as in.cool, with no weights."""
    return write_cool("in.cool", MATRIX, SIZES)


@pytest.fixture
def cli(capsys):
    """Run a command line in this process."""

    def call(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        # Whether kernels are compiled depends on the tests before.
        err = re.sub(r"(?m)^compiling for .*\n", "", err)
        return Ran(code, out, err)

    return call
