"""Signals and standard streams, in real processes."""

import json
import os
import signal
import subprocess
import sys

import pytest
from maps import audit, random_map, write_cool

from hicbalance._cli.main import run

pytestmark = pytest.mark.slow

# This script runs a command, and sends it a signal while it syncs a file. The signal comes from
# a weakref or ctypes callback, in which Python would swallow an exception.
SIGNALLED = """if True:
    import ctypes, fcntl, os, signal, sys, weakref
    from hicbalance._cli.main import main
    number = int(sys.argv.pop(1))
    place = sys.argv.pop(1)
    signal.signal(signal.SIGHUP, signal.SIG_IGN if place == "nohup" else signal.SIG_DFL)
    synced = []

    def send():
        signal.raise_signal(number)

    def fsync(descriptor):
        synced.append(descriptor)
        if "-o" in sys.argv:
            # The copy is synced read-only, outside any store and before it has its name.
            is_time = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        else:
            is_time = len(synced) == 2
        if is_time and place == "ctypes":
            ctypes.CFUNCTYPE(None)(send)()
        elif is_time:
            weakref.finalize(set(), send)

    os.fsync = fsync
    main()
"""


@pytest.fixture
def path(tmp_path):
    write_cool(tmp_path / "a.cool", random_map(60))
    return tmp_path / "a.cool"


def signalled(number, place, *words):
    command = [sys.executable, "-c", SIGNALLED, str(int(number)), place, *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def shell(path, line, **streams):
    command = ["bash", "-c", f'exec "$0" -m hicbalance {line}', sys.executable]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run(command, cwd=path.parent, text=True, timeout=120, **streams)


@pytest.fixture
def broken():
    """A pipe that no one reads."""
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize(
    ("number", "place", "word"),
    [
        (signal.SIGINT, "weakref", "interrupted"),
        (signal.SIGTERM, "ctypes", "terminated"),
        (signal.SIGHUP, "weakref", "hung up"),
    ],
)
def test_a_signal_in_a_callback_ends_the_run_and_leaves_no_temporary(path, number, place, word):
    ran = signalled(number, place, "cool", path, "-q", "-o", path.with_name("b.cool"))
    assert ran.returncode == 128 + number
    assert ran.stderr == f"error: {word}\n"
    assert list(path.parent.iterdir()) == [path]


def test_a_signal_waits_for_a_commit(path, tmp_path_factory):
    twin = tmp_path_factory.mktemp("twin") / path.name
    twin.write_bytes(path.read_bytes())
    assert run(["cool", str(twin), "-q"]) == 0
    assert signalled(signal.SIGTERM, "ctypes", "cool", path).returncode == 143
    assert audit(path)[1] <= 1e-8
    assert path.stat().st_size == twin.stat().st_size


def test_nohup_is_respected(path):
    assert signalled(signal.SIGHUP, "nohup", "cool", path).returncode == 0
    assert audit(path)[1] <= 1e-8


@pytest.mark.parametrize(
    ("rest", "pipe", "code", "said"),
    [
        ("", "stdout", 141, ""),
        ("-v", "stderr", 0, ""),
        ("-v <&- >&- 2>&-", None, 0, ""),
        (">/dev/full", None, 1, "error: standard output cannot be written (No space left"),
    ],
)
def test_a_lost_stream_costs_no_file(path, broken, rest, pipe, code, said):
    if "/dev/full" in rest and sys.platform != "linux":
        pytest.skip("there is no /dev/full")
    streams = {pipe: broken} if pipe else {}
    ran = shell(path, f"cool a.cool --json s.json {rest}", **streams)
    messages = "" if ran.stderr is None else ran.stderr
    assert ran.returncode == code
    assert said in messages
    assert messages.lower().count("error") == (1 if said else 0)
    assert audit(path)[1] <= 1e-8
    assert len(json.loads(path.with_name("s.json").read_text())["matrices"]) == 1


def test_a_closed_pipe_hides_no_failure(path, broken):
    assert shell(path, "check a.cool", stdout=broken).returncode == 1


def test_an_export_stops_quietly_when_its_reader_does(sample, broken):
    assert run(["cool", str(sample), "-q"]) == 0
    ran = shell(sample, "export sample.mcool -q -r 50000", stdout=broken)
    assert ran.returncode == 141
    assert ran.stderr == ""
