"""An output is whole or absent."""

import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hicbalance._errors import StorageError
from hicbalance._formats.safe import copy_file, staged


def write(target, text="new", *, force=False, inputs=(), then=lambda temporary: None):
    with staged(target, force=force, inputs=inputs) as temporary:
        assert temporary.parent == target.parent
        assert temporary.suffix == target.suffix
        with temporary.open("x") as file:
            file.write(text)
        then(temporary)


def listing(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


@pytest.fixture(params=["with hard links", "without"])
def directory(request, tmp_path, monkeypatch):
    def link(*_):
        raise OSError(errno.EPERM, "no links")

    if request.param == "without":
        monkeypatch.setattr(os, "link", link)
    return tmp_path


def test_only_force_replaces(directory):
    target = directory / ("x" * 250 + ".tsv")
    write(target, "old")
    with pytest.raises(StorageError, match="force=True"):
        write(target, then=pytest.fail)
    assert listing(directory) == {target.name: "old"}
    write(target, force=True)
    assert listing(directory) == {target.name: "new"}


def test_a_target_that_appears_meanwhile_is_kept(directory):
    target = directory / "out.tsv"
    with pytest.raises(StorageError, match="already exists"):
        write(target, then=lambda temporary: target.write_text("theirs"))
    assert listing(directory) == {"out.tsv": "theirs"}


@pytest.mark.parametrize("name", ["in.tsv", "soft.tsv", "hard.tsv"])
def test_an_input_is_never_the_target(tmp_path, name):
    source = tmp_path / "in.tsv"
    source.write_text("old")
    (tmp_path / "soft.tsv").symlink_to(source)
    (tmp_path / "hard.tsv").hardlink_to(source)
    with pytest.raises(StorageError, match="also an input"):
        write(tmp_path / name, force=True, inputs=[tmp_path / "absent", source])


@pytest.mark.parametrize(
    ("name", "message"),
    [("folder", "is a directory"), ("pipe", "is a pipe"), ("absent/out", "does not exist")],
)
def test_impossible_targets(tmp_path, name, message):
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(StorageError, match=message):
        write(tmp_path / name, force=True, then=pytest.fail)


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (lambda path: KeyboardInterrupt("stop"), KeyboardInterrupt, "stop"),
        (lambda path: OSError(errno.ENOSPC, "a\nb"), StorageError, r"/out.tsv: .*no space left"),
        (lambda path: StorageError("full", path), StorageError, "/out.tsv: full"),
    ],
)
def test_a_failure_leaves_the_old_target_and_no_temporary(tmp_path, failure, raised, message):
    def fail(temporary):
        raise failure(temporary)

    write(tmp_path / "out.tsv", "old")
    with pytest.raises(raised, match=message):
        write(tmp_path / "out.tsv", force=True, then=fail)
    assert listing(tmp_path) == {"out.tsv": "old"}
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_an_unhandled_sigterm_leaves_no_temporary(tmp_path):
    code = """if True:
        import pathlib, signal
        from hicbalance._formats.safe import staged
        with staged(pathlib.Path("a"), force=False) as a:
            with staged(pathlib.Path("b"), force=False) as b:
                a.touch(), b.touch()
                signal.raise_signal(signal.SIGTERM)
    """
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -signal.SIGTERM
    assert listing(tmp_path) == {}


def test_staging_from_another_thread(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write, tmp_path / "out.tsv").result()
    assert listing(tmp_path) == {"out.tsv": "new"}


def test_the_copy_of_a_read_only_file_follows_the_umask(specimen, tmp_path):
    source = specimen()
    target = tmp_path / "copy.cool"
    source.chmod(0o400)
    umask = os.umask(0o027)
    try:
        with staged(target, force=False, inputs=[source]) as temporary:
            copy_file(source, temporary)
    finally:
        os.umask(umask)
    assert target.read_bytes() == source.read_bytes()
    assert target.stat().st_mode & 0o777 == 0o640
