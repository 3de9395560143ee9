"""`hicbalance workflow`, and what its conda environment would install."""

import json
import os
import runpy
import shutil
import subprocess
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from hicbalance._cli import workflow

PRECOMPILE = "-m|hicbalance|precompile|"
ROOT = Path(__file__).parents[2]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_what_the_wheel_ships_gives_the_same_folder(cli, tmp_path, monkeypatch):
    assert cli("workflow", tmp_path / "clone").code == 0
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    for source, target in build["targets"]["wheel"]["force-include"].items():
        (tmp_path / target).parent.mkdir(parents=True, exist_ok=True)
        copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
        copy(ROOT / source, tmp_path / target)
    monkeypatch.setattr(workflow, "_ROOT", tmp_path / "hicbalance" / "_shipped")
    assert cli("workflow", tmp_path / "wheel").code == 0
    assert contents(tmp_path / "wheel") == contents(tmp_path / "clone")


@pytest.mark.parametrize("name", ["Snakefile", "samples.tsv", "sample.mcool"])
def test_a_file_in_the_way_stops_all_writing(cli, tmp_path, name):
    (tmp_path / name).write_text("mine")
    ran = cli("workflow", tmp_path)
    assert ran.code == 1
    assert len(ran.errors) == 1
    assert f"{name}: exists and differs" in ran.err
    assert contents(tmp_path) == {name: b"mine"}


def test_force_keeps_the_users_files_and_says_what_it_replaced(cli, tmp_path):
    folder = tmp_path / "run"
    elsewhere = tmp_path / "elsewhere"
    assert cli("workflow", folder).code == cli("workflow", folder).code == 0
    fresh = contents(folder)
    own = dict.fromkeys(("config.yaml", "samples.tsv", "sample.mcool", "lib/mine.py"), b"mine")
    for name, content in own.items():
        (folder / name).write_bytes(content)
    elsewhere.write_text("linked")
    (folder / "Snakefile").unlink()
    (folder / "Snakefile").symlink_to(elsewhere)
    ran = cli("workflow", folder, "--force")
    assert ran.code == 0
    assert contents(folder) == fresh | own
    assert elsewhere.read_text() == "linked"
    assert f"Replaced {folder}/Snakefile." in ran.out
    assert f"Kept your {folder}/samples.tsv." in ran.out


@pytest.mark.parametrize(
    ("record", "installed"),
    [
        ({"url": "file:///a%20b/h.whl"}, "hicbalance @ file:///a%20b/h.whl"),
        (
            {"url": "file:///repo", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "hicbalance @ git+file:///repo@abc",
        ),
        ({}, None),
    ],
)
def test_conda_installs_from_where_this_package_came(cli, tmp_path, monkeypatch, record, installed):
    found = SimpleNamespace(read_text=lambda name: json.dumps(record) if record else None)
    monkeypatch.setattr(workflow, "distribution", lambda name: found)
    assert cli("workflow", tmp_path).code == 0
    ran = deploy(tmp_path, tmp_path)
    assert ran.stdout == (f"-m|pip|install|{installed}|{PRECOMPILE}" if installed else "")
    assert ran.returncode == (0 if installed else 1)
    assert ("set HICBALANCE_SOURCE" in ran.stderr) == (not installed)


def test_conda_installs_a_clone_from_its_folder(tmp_path):
    assert deploy(ROOT / "workflows", tmp_path).stdout == f"-m|pip|install|{ROOT}|{PRECOMPILE}"


def deploy(folder, prefix):
    """Run the post-deploy script with a Python that only prints its arguments."""
    (prefix / "bin").mkdir()
    (prefix / "bin" / "python").write_text("#!/bin/sh\nprintf '%s|' \"$@\"\n")
    (prefix / "bin" / "python").chmod(0o755)
    source = runpy.run_path(f"{folder}/lib/environment.py")["package_source"](folder / "Snakefile")
    return subprocess.run(
        ["bash", folder / "envs" / "hicbalance.post-deploy.sh"],
        env=os.environ | {"CONDA_PREFIX": str(prefix), "HICBALANCE_SOURCE": source},
        capture_output=True,
        text=True,
    )
