"""When the rules declare their conda environment."""

import sys
from typing import Any


def conda_environment(workflow: Any) -> str | None:
    """Name the environment only to a run that uses it.

    Without `--sdm conda`, Snakemake 8.30 still calls conda about a declared environment after
    each job, and hangs if conda is missing or old.
    """
    methods = {method.name for method in workflow.deployment_settings.deployment_method}
    packs = any(word.startswith(("--containerize", "--archive")) for word in sys.argv)
    return "envs/hicbalance.yaml" if "CONDA" in methods or packs else None
