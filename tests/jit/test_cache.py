"""The kernel cache never changes or fails a run."""

import errno
import importlib
import os
import pkgutil
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import numba
import pytest
from numba.extending import is_jitted

import hicbalance
from hicbalance._jit.cache import fingerprint

SOURCES = {
    "far": """
from typing import NamedTuple
import numpy as np
from hicbalance._jit import inline
FIRST, SECOND = range(2)
TABLE = np.array([10, 20])
DEEP, DOTTED, UNUSED = 100, 1000, 0

class Pair(NamedTuple):
    left: int
    right: int

@inline
def helper(x):
    return x + DEEP
""",
    "near": """
from hicbalance import far
from hicbalance.far import SECOND, TABLE, helper
from hicbalance._jit import kernel

@kernel
def total(pair):
    return helper(TABLE[SECOND]) + far.DOTTED + pair.left
""",
}


def compiled(value):
    return {"value": value, "code": "compiled"}


def loaded(value):
    return {"value": value, "code": "loaded"}


class Project:
    """Two more modules of the package, imported afresh as a new process would."""

    def __init__(self, root):
        self.root = root
        self.source = root / "source"
        self.source.mkdir()
        for name, text in SOURCES.items():
            (self.source / f"{name}.py").write_text(text)

    def run(self):
        """Return the kernel's value, and where its code came from."""
        importlib.invalidate_caches()
        try:
            near = importlib.import_module("hicbalance.near")
            value = near.total(near.far.Pair(1, 2))
            return compiled(value) if near.total.stats.cache_misses else loaded(value)
        finally:
            for name in SOURCES:
                del sys.modules[f"hicbalance.{name}"]
                delattr(hicbalance, name)

    def edit(self, old, new):
        assert old in SOURCES["far"]
        (self.source / "far.py").write_text(SOURCES["far"].replace(old, new))

    def kernels(self):
        return list(self.root.rglob("*.kernel"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.setattr(hicbalance, "__path__", [*hicbalance.__path__, str(project.source)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return project


@pytest.fixture
def homeless(project):
    """Files stand where the folders would go, since permissions do not stop root."""
    (project.source / "__pycache__").touch()
    (project.root / "home").touch()
    return project.root / "tmp" / f"hicbalance-kernels-{os.getuid()}"


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        ("FIRST, SECOND", "SECOND, FIRST", 1111),
        ("[10, 20]", "[10, 30]", 1131),
        ("x + DEEP", "x - DEEP", 921),
        ("= 100,", "= 200,", 1221),
        ("1000", "2000", 2121),
        ("left: int\n    right", "right: int\n    left", 1122),
    ],
)
@pytest.mark.slow
def test_an_edit_in_another_file_reaches_the_kernel(project, old, new, value):
    assert project.run() == compiled(1121)
    project.edit(old, new)
    assert project.run() == compiled(value)
    assert project.run() == loaded(value)
    assert len(project.kernels()) == 1


def test_an_edit_that_no_kernel_draws_on_compiles_nothing(project):
    project.run()
    project.edit("1000, 0\n", "1000, 5\n# A remark, which moves the lines below.\n")
    assert project.run() == loaded(1121)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:500] + bytes(500) + content[1000:],
    ],
    ids=["empty", "cut", "holed"],
)
def test_a_damaged_file_is_replaced(project, damage):
    project.run()
    (file,) = project.kernels()
    file.write_bytes(damage(file.read_bytes()))
    assert project.run() == compiled(1121)
    assert project.run() == loaded(1121)


def test_a_full_quota_keeps_nothing_and_revives_no_old_code(project, monkeypatch):
    def full(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    project.run()
    project.edit("1000", "2000")
    monkeypatch.setattr(Path, "write_bytes", full)
    assert project.run() == compiled(2121)
    assert project.run() == compiled(2121)
    assert not project.kernels()


def test_a_read_only_install_caches_at_home(project):
    (project.source / "__pycache__").touch()
    assert project.run() == compiled(1121)
    assert project.run() == loaded(1121)
    assert [file.parent for file in project.kernels()] == [project.root / "home/.cache/hicbalance"]


def test_numba_cache_dir_is_followed(project, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(project.root / "chosen"))
    project.run()
    assert [file.parent for file in project.kernels()] == [project.root / "chosen/hicbalance"]


def test_with_no_home_the_cache_is_private_and_temporary(project, homeless):
    assert project.run() == compiled(1121)
    assert project.run() == loaded(1121)
    assert [file.parent for file in project.kernels()] == [homeless]
    assert homeless.stat().st_mode & 0o777 == 0o700
    homeless.chmod(0o777)
    assert project.run() == compiled(1121)


def test_with_nowhere_to_write_kernels_still_run(project, homeless):
    homeless.parent.touch()
    assert project.run() == compiled(1121)


def test_ctrl_c_is_not_lost_in_a_callback_while_a_kernel_loads(project, monkeypatch):
    def load(*_):
        weakref.finalize(set(), signal.raise_signal, signal.SIGINT)

    monkeypatch.setattr("hicbalance._jit.cache.KernelCache.load_overload", load)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            project.run()
    finally:
        assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


@pytest.mark.slow
def test_every_kernel_has_the_same_fingerprint_in_another_process():
    """A kernel whose fingerprint held an address would be compiled on every run."""
    kernels = {}
    for found in pkgutil.walk_packages(hicbalance.__path__, "hicbalance."):
        source = Path(importlib.util.find_spec(found.name).origin).read_text()
        if "@kernel" in source:
            names = vars(importlib.import_module(found.name))
            kernels |= {(found.name, name): k for name, k in names.items() if is_jitted(k)}
    code = f"""if True:
        from importlib import import_module
        from hicbalance._jit.cache import fingerprint
        for module, name in {list(kernels)}:
            print(ascii(fingerprint(getattr(import_module(module), name))))
    """
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert len(kernels) > 40
    assert ran.stdout.splitlines() == [ascii(fingerprint(k)) for k in kernels.values()]


@pytest.mark.slow
def test_a_command_says_once_that_it_compiles(sample, tmp_path):
    words = [sys.executable, "-m", "hicbalance", "export", sample, "-r", "500000"]
    hicbalance.balance_file(sample, resolutions=500_000)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    runs = (
        subprocess.run([*words, "--format=expected"], env=environment, capture_output=True)
        for _ in range(2)
    )
    assert [run.stderr.count(b"compiling") for run in runs] == [1, 0]
