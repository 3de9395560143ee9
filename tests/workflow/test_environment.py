"""A run asks for conda only if it uses it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CONDA = """#!/bin/sh
case "$1" in
info) echo '{"conda_prefix": "/nowhere", "platform": "linux-64"}';;
--version) echo conda 25.1.0;;
config) echo '{"get": {"channel_priority": "strict"}}';;
esac
"""
# Snakemake 8.30 calls conda about whatever this returns, with or without --sdm conda.
ASK = """
include: "workflows/Snakefile"
print("declared:", rules.balance.rule.expand_conda_env({}) is not None)
"""


def ask(folder, *flags):
    for part in ("workflows", "test_data"):
        shutil.copytree(ROOT / part, folder / part)
    (folder / "Snakefile").write_text(ASK)
    (folder / "conda").write_text(CONDA)
    (folder / "conda").chmod(0o755)
    path = f"{folder}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    ran = subprocess.run(
        ["snakemake", "all", "--cores", "1", *flags],
        cwd=folder,
        env=os.environ | {"PATH": path, "XDG_CACHE_HOME": str(folder / "cache")},
        capture_output=True,
        text=True,
        timeout=120,
    )
    return ran.returncode, ran.stdout + ran.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "declared"),
    [(["-n"], False), (["-n", "--sdm", "conda"], True), (["--containerize"], True)],
)
def test_the_environment_is_declared_only_to_runs_that_use_it(tmp_path, flags, declared):
    code, said = ask(tmp_path, *flags)
    assert code == 0, said
    assert f"declared: {declared}" in said
    assert ("envs/hicbalance.yaml" in said) == declared


@pytest.mark.slow
def test_conda_under_a_path_with_a_space_is_refused_before_the_build(tmp_path):
    code, said = ask(tmp_path / "my flow", "--sdm", "conda")
    assert code == 1
    assert "the path has ' '. Name another folder with --conda-prefix." in said
    assert "Creating conda environment" not in said


@pytest.mark.slow
def test_a_plain_conda_prefix_lifts_the_refusal(tmp_path):
    flags = ["-n", "--sdm", "conda", "--conda-prefix", str(tmp_path / "envs")]
    code, said = ask(tmp_path / "my flow", *flags)
    assert code == 0, said
    assert "declared: True" in said
