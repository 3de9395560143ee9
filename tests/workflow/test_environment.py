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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "declared"),
    [(["-n"], False), (["-n", "--sdm", "conda"], True), (["--containerize"], True)],
)
def test_the_environment_is_declared_only_to_runs_that_use_it(tmp_path, flags, declared):
    for part in ("workflows", "test_data"):
        shutil.copytree(ROOT / part, tmp_path / part)
    (tmp_path / "Snakefile").write_text(ASK)
    (tmp_path / "conda").write_text(CONDA)
    (tmp_path / "conda").chmod(0o755)
    path = f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    ran = subprocess.run(
        ["snakemake", "all", "--cores", "1", *flags],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"declared: {declared}" in ran.stdout
    assert ("envs/hicbalance.yaml" in ran.stdout + ran.stderr) == declared
