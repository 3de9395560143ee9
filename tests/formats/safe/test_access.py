"""Opening files that are missing, broken or locked."""

import errno
import fcntl
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import h5py
import pytest
from formats.safe.specimens import assert_whole, columns, contents

from hicbalance._errors import InputError, OptionError, StorageError
from hicbalance._formats.safe import copy_file, locks, reading, require_writable, store


@contextmanager
def held(path, mode):
    """Have another process open the file with h5py. Closing its input releases it."""
    code = "import h5py, sys\nwith h5py.File(*sys.argv[1:]): print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", code, path, mode]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process


def read(path):
    with reading(path) as file:
        return len(file["bins/start"])


def refuse(number):
    def call(*_):
        raise OSError(number, os.strerror(number))

    return call


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path, image: None, "no such file"),
        (lambda path, image: path.mkdir(), "is a directory"),
        (lambda path, image: os.mkfifo(path), "is a pipe"),
        (lambda path, image: path.touch(), "is empty"),
        (lambda path, image: path.symlink_to(path), "symbolic links"),
        (lambda path, image: path.write_text("chr1\t0\t100\n"), "not an HDF5 file"),
        (lambda path, image: path.write_bytes(image[:5000]), r"is truncated \(5,000 of"),
        (lambda path, image: path.write_bytes(image[:20]), "truncated"),
    ],
)
def test_a_bad_file_gets_one_line(specimen, tmp_path, make, message):
    path = tmp_path / "bad.cool"
    make(path, specimen().read_bytes())
    with pytest.raises(InputError, match=rf"\A{path}: .*{message}.*\Z"):
        read(path)


def test_a_dead_writers_mark_is_explained(specimen, tmp_path):
    path = specimen("cool", "newest")
    with h5py.File(path, "r+", libver="latest"):
        (tmp_path / "marked").write_bytes(path.read_bytes())
    with pytest.raises(InputError, match="h5clear"):
        read(tmp_path / "marked")


@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS])
def test_no_permission(specimen, monkeypatch, number):
    path = specimen()
    new = columns(path, ["/"], 1)
    require_writable(path)
    monkeypatch.setattr(os, "open", refuse(number))  # Permission bits do not stop root.
    for action in (require_writable, lambda path: store(path, new)):
        with pytest.raises(StorageError, match=f"{os.strerror(number).lower()}.*output="):
            action(path)
    with pytest.raises(InputError, match="cannot be read"):
        read(path)


def test_a_reader_is_waited_for_and_then_explained(specimen, monkeypatch):
    path = specimen()
    before = contents(path)
    new = columns(path, ["/"], 1)
    with held(path, "r") as viewer:
        require_writable(path)
        assert read(path) == 120
        monkeypatch.setenv("HICBALANCE_LOCK_TIMEOUT", "0.1")
        with pytest.raises(StorageError, match=r"locked by another program.*0\.1 s.*output="):
            store(path, new)
        monkeypatch.setenv("HICBALANCE_LOCK_TIMEOUT", "30")
        threading.Timer(0.2, viewer.stdin.close).start()
        store(path, new)
    assert assert_whole(path, before, new) == 1


def test_a_writer_is_waited_for_and_then_explained(specimen, monkeypatch, tmp_path):
    path = specimen()
    with held(path, "r+") as writer:
        monkeypatch.setenv("HICBALANCE_LOCK_TIMEOUT", "0.1")
        for action in (read, lambda path: copy_file(path, tmp_path / "copy")):
            with pytest.raises(StorageError, match="locked by another program"):
                action(path)
        monkeypatch.setenv("HICBALANCE_LOCK_TIMEOUT", "30")
        threading.Timer(0.2, writer.stdin.close).start()
        assert read(path) == 120


def test_a_file_replaced_during_the_wait_is_opened_anew(specimen):
    path = specimen()
    other = specimen("cool", "newest")
    before = contents(other)
    new = columns(path, ["/"], 1)
    with held(path, "r") as viewer:
        threading.Timer(0.2, lambda: (other.replace(path), viewer.stdin.close())).start()
        store(path, new)
    assert assert_whole(path, before, new) == 1


@pytest.mark.parametrize("setting", ["", "FALSE"])
def test_our_own_open_handle_is_named_at_once(specimen, monkeypatch, setting):
    path = specimen()
    monkeypatch.setattr(locks, "OWN_PROCESS_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", setting)
    with h5py.File(path) as file:
        assert read(path) == len(file["bins/start"])
        start = time.monotonic()
        with pytest.raises(StorageError, match="this process has the file open"):
            store(path, columns(path, ["/"], 1))
        assert time.monotonic() - start < 10


def test_our_reader_on_another_thread_is_waited_for(specimen, monkeypatch):
    path = specimen()
    before = contents(path)
    new = columns(path, ["/"], 1)
    monkeypatch.setattr(locks, "OWN_PROCESS_TIMEOUT_SECONDS", 0.01)
    with ThreadPoolExecutor(1) as pool, reading(path):
        storing = pool.submit(store, path, new)
        time.sleep(0.2)
        assert not storing.done()
    storing.result()
    assert assert_whole(path, before, new) == 1


@pytest.mark.parametrize(
    ("number", "setting"), [(errno.ENOLCK, "FALSE"), (errno.ENOSYS, "BEST_EFFORT")]
)
def test_without_locks_we_say_what_to_set(specimen, monkeypatch, number, setting):
    path = specimen()
    before = contents(path)
    new = columns(path, ["/"], 1)
    monkeypatch.setattr(fcntl, "flock", refuse(number))
    actions = [require_writable, lambda path: store(path, new)]
    if number == errno.ENOSYS:
        assert read(path) == 120  # As HDF5 does by default.
    else:
        actions.append(read)
    for action in actions:
        with pytest.raises(StorageError, match="HDF5_USE_FILE_LOCKING=FALSE"):
            action(path)
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", setting)
    for action in actions:
        action(path)
    assert assert_whole(path, before, new) == 1


def test_verify_runs_under_the_exclusive_lock(specimen):
    path = specimen()
    seen = []

    def verify(file):
        with path.open("rb") as other, pytest.raises(BlockingIOError):
            fcntl.flock(other, fcntl.LOCK_SH | fcntl.LOCK_NB)
        seen.append(len(file["bins/start"]))

    new = columns(path, ["/"], 1, verify=verify)
    os.utime(path, (0, 0))
    store(path, new)
    assert seen == [120]


def test_a_writer_that_ignores_locks_is_noticed(specimen):
    path = specimen()
    new = columns(path, ["/"], 1, verify=lambda file: os.utime(path, (1, 1)))
    os.utime(path, (0, 0))
    with pytest.raises(StorageError, match="without a lock"):
        store(path, new)


@pytest.mark.parametrize("text", ["soon", "-1", "nan"])
def test_a_bad_timeout_is_refused(specimen, monkeypatch, text):
    monkeypatch.setenv("HICBALANCE_LOCK_TIMEOUT", text)
    with pytest.raises(OptionError, match="number of seconds"):
        read(specimen())
