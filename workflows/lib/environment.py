"""When the rules declare their conda environment, and what it installs."""

import sys
from pathlib import Path
from typing import Any


def conda_environment(workflow: Any) -> str | None:
    """Name the environment only to a run that uses it.

    Without `--sdm conda`, Snakemake 8.30 still calls conda about a declared environment after
    each job, and hangs if conda is missing or old.
    """
    methods = {method.name for method in workflow.deployment_settings.deployment_method}
    packs = any(word.startswith(("--containerize", "--archive")) for word in sys.argv)
    return "envs/hicbalance.yaml" if "CONDA" in methods or packs else None


def package_source(snakefile: str) -> str:
    """Return what `hicbalance workflow` noted, or else the repository around the Snakefile."""
    folder = Path(snakefile).absolute().parent
    note = folder / "envs" / "source.txt"
    return note.read_text(encoding="utf-8").strip() if note.exists() else str(folder.parent)
