#!/usr/bin/env bash
# Snakemake runs this once, inside the new environment.
set -euo pipefail

# pip would look a name that is not a folder up on the index, where anyone could claim it.
if [[ ! -f "${HICBALANCE_SOURCE:-}/hicbalance/_version.py" ]]; then
    echo "error: set HICBALANCE_SOURCE to the folder that holds hicbalance's source." >&2
    exit 1
fi
cd -- "$HICBALANCE_SOURCE"
"$CONDA_PREFIX/bin/python" -m pip install .
