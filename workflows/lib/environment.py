"""Decide whether the rules declare their conda environment, and what it installs."""

import re
import sys
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

_ENVIRONMENT_FILE = "envs/hicbalance.yaml"


def conda_environment(workflow: Any) -> str | None:
    """Name the environment only to a run that uses it.

    Without `--sdm conda`, Snakemake 8.30 still calls conda about a declared environment after
    each job, and hangs if conda is missing or old.
    """
    methods = {method.name for method in workflow.deployment_settings.deployment_method}
    # These flags pack the environment for use elsewhere, and do not build it.
    if any(word.startswith(("--containerize", "--archive")) for word in sys.argv):
        return _ENVIRONMENT_FILE
    if "CONDA" not in methods:
        return None
    check_conda_prefix(workflow.deployment_settings.conda_prefix or ".snakemake/conda")
    return _ENVIRONMENT_FILE


def check_conda_prefix(prefix: str | Path) -> None:
    """Refuse a folder that would fail after a long build, since Snakemake does not quote it."""
    folder = Path(prefix).absolute()
    if found := re.search(r"""[\s'"`$\\&;|<>()]""", str(folder)):
        raise WorkflowError(
            f"Snakemake cannot build a conda environment in {folder}, because the path has "
            f"{found[0]!r}. Name another folder with --conda-prefix."
        )


def package_source(snakefile: str) -> str:
    """Return what `hicbalance workflow` noted, or else the repository around the Snakefile."""
    folder = Path(snakefile).absolute().parent
    note = folder / "envs" / "source.txt"
    if note.exists():
        return note.read_text(encoding="utf-8").strip()
    return str(folder.parent)
